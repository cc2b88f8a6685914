"""What the records say of the steps that a job needs."""

from __future__ import annotations

from .record import FAILED, FINISHED, Json, Record, new_header

BLOCKED = "blocked"


def state_of(need: Json) -> str | None:
    return Record(need["output"]).state(need["identity"])


def unmet_needs(settings: Json) -> list[str]:
    """Their folders. A gather step trusts the scheduler that a point with no verdict and no runner has ended."""
    needs = settings.get("needs", [])
    if settings.get("gather"):
        unmet = [need["output"] for need in needs if state_of(need) is None and Record(need["output"]).is_live()]
    else:
        unmet = unfinished(needs)
    upstream = unfinished(settings.get("upstream", []))
    # What another stack does later, such as training on, must not end a run that is only between two nodes.
    if upstream and not any(shard.attempt().progress() for shard in Record(settings["output"]).shards()):
        unmet += upstream
    return unmet


def unfinished(needs: list[Json]) -> list[str]:
    return [need["output"] for need in needs if state_of(need) != FINISHED]


def points(settings: Json) -> list[Json]:
    """How each point that a gather step needs has ended."""
    return [
        {"stage": need["stage"], "params": need["params"], "state": _settle(settings, need), "output": need["output"]}
        for need in settings.get("needs", [])
    ]


def _settle(settings: Json, need: Json) -> str:
    state = state_of(need)
    if state:
        return state
    if any(state_of(earlier) != FINISHED for earlier in need["needs"]):
        return BLOCKED
    # Recorded, so that only `retry` runs the point again, and with it this step.
    record = Record(need["output"])
    if record.claim(new_header(dict(settings, **need)))["identity"] == need["identity"]:
        record.end_unended(FAILED, "its job ended before it could write a verdict")
    return FAILED
