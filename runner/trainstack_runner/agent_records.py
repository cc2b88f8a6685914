"""Reading and changing run records for a client. A `step` is an entry of a deployment."""

from __future__ import annotations

import json
import os
import shutil
from contextlib import suppress
from typing import Any

from .agent import Declined
from .record import FINISHED, OWN_FOLDER, STOPPED, Json, Record, Shard, new_header, read_json

_METRICS_BYTES = 65_536


def observe(deployment: str, folders: list[str]) -> Json:
    """The deployment, and the records of its steps, of their upstream steps and of these folders."""
    deployed = read_json(deployment)
    steps = (deployed or {}).get("steps", [])
    known = [each["folder"] for step in steps for each in (step, step["earlier"]) if each]
    known += [each["folder"] for step in steps for each in step.get("upstream", {}).values()]
    records = {folder: read_record(Record(folder)) for folder in {*folders, *known}}
    return {"deployment": deployed, "records": {folder: record for folder, record in records.items() if record}}


def read_record(record: Record) -> Json | None:
    header = record.header()
    if header is None:
        return None
    shards = [_read_shard(record.shard(index)) for index in range(header["shards"])]
    return {"header": header, "shards": shards, "metrics": _metrics(record.output)}


def _read_shard(shard: Shard) -> Json:
    attempt, lease = shard.attempt(), shard.lease()
    holder = (lease.holder() or {}).get("job", "") if lease.is_live() else None
    verdict, progress = attempt.verdict(), attempt.progress()
    earlier = [shard.attempt(number).progress() for number in range(1, attempt.number)]
    earlier_seconds = [each["seconds"] for each in earlier if each]
    return {
        "attempt": attempt.number,
        "verdict": verdict,
        "progress": progress,
        "holder": holder,
        "earlier": earlier_seconds,
    }


def _metrics(output: str) -> Json:
    """The trainer writes this file, so it may be anything, or half written. Text could hold a secret."""
    with suppress(OSError, ValueError, RecursionError), open(f"{output}/metrics.json", "rb") as file:
        metrics = json.loads(file.read(_METRICS_BYTES), parse_constant=_NotFinite)
        if isinstance(metrics, dict):
            return dict(_without_text(metrics))
    return {}


class _NotFinite(str):
    """NaN or an infinity, for which JSON has no number."""


def _without_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _without_text(each) for name, each in value.items() if type(each) is not str}
    return [_without_text(each) for each in value if type(each) is not str] if isinstance(value, list) else value


def stop(steps: list[Json]) -> None:
    """Asks running shards to stop, and ends the others at once."""
    for step in steps:
        record = Record(step["folder"])
        if record.claim(new_header(step))["identity"] != step["identity"]:
            continue
        for shard in record.shards():
            attempt = shard.attempt()
            if attempt.verdict() is None:
                attempt.request_stop("it was stopped with `trainstack stop`")
                if not shard.lease().is_live():
                    attempt.end(STOPPED, "it was stopped with `trainstack stop`")


def retry(steps: list[Json]) -> None:
    """Begins the next attempt of each unfinished shard, or of all where the step has `afresh`."""
    records = [(Record(step["folder"]), step) for step in steps]
    for record, _ in records:
        require_idle(record)
    for record, step in records:
        if record.claim(new_header(step))["identity"] == step["identity"]:
            record.begin_attempt([each for each in record.shards() if step["afresh"] or each.state() != FINISHED])


def hand_over(moves: list[Json]) -> None:
    """Gives each `old` folder to a new identity, whose own path becomes a link to it."""
    for move in moves:
        require_idle(Record(move["old"]))
        if os.path.realpath(move["old"]) != os.path.realpath(move["step"]["folder"]):
            _require_unused(move["step"]["folder"])
    for move in moves:
        old, new = os.path.realpath(move["old"]), move["step"]["folder"]
        record, header = Record(old), new_header(move["step"])
        previous = record.header() or {}
        # In this order, an interruption leaves something that the same command completes.
        record.begin_attempt([record.shard(index) for index in range(header["shards"])])
        if os.path.realpath(new) != old:
            shutil.rmtree(new, ignore_errors=True)
            os.makedirs(os.path.dirname(new), exist_ok=True)
            # Relative, since jobs may have the volume mounted elsewhere.
            os.symlink(os.path.relpath(old, os.path.realpath(os.path.dirname(new))), new)
        record.save_header(dict(header, continues=[*previous.get("continues", []), previous.get("identity")]))


def require_idle(record: Record) -> None:
    if record.is_live():
        raise Declined(f"a job is writing to {record.output}", "Wait for it, or end it with `trainstack stop`.")


def _require_unused(folder: str) -> None:
    has_run = "code" in (Record(folder).header() or {})
    if os.path.lexists(folder) and (has_run or set(os.listdir(folder)) - {OWN_FOLDER}):
        raise Declined(
            f"{folder} has work of its own",
            "`trainstack retry` carries on with that. To go back to the older work, `trainstack prune` it first.",
        )
