"""The part of `decide` that concerns steps which wait for another stack. Pure."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from trainstack.diagnostics import Diagnostic, Rule

from trainstack_backends.observe import Observed
from trainstack_backends.states import BLOCKED, HELD, RUNNING, StepState

if TYPE_CHECKING:
    from trainstack.plan.model import Plan

UNKNOWN_UPSTREAM = Rule(
    "unknown-upstream", "error", "A new `upstream` entry names a stage that its stack does not have."
)
UPSTREAM_UNFINISHED = Rule(
    "upstream-unfinished", "warning", "An `upstream` stage has not finished, and is not under way."
)


def waits_wrongly(found: StepState, observed: Observed) -> bool:
    """Whether a job that has not started was submitted to wait for other `upstream` jobs than it now must."""
    job, deployed = found.job, observed.deployed.get(found.entry.key)
    if job is None or RUNNING in (job.state, found.state):
        return False
    if job.state != HELD and found.record and found.record.attempt_has_started:
        return False
    if deployed and deployed.upstream != found.entry.upstream:
        return job.state == HELD or bool(found.upstream)
    return found.job_predates_upstream


def unknown_upstream(
    plan: Plan, states: Mapping[str, StepState], chosen: set[str], observed: Observed
) -> Iterator[Diagnostic]:
    """An entry that was right once is no error: the stack's other steps must stay within reach."""
    for key, found in states.items():
        deployed = observed.deployed.get(key)
        if key in chosen and found.state == BLOCKED and not (deployed and deployed.upstream == found.entry.upstream):
            cure = "Run `up` on that stack first, and copy `identity` and `output` from its `status --format json`."
            for other in (other for other in found.upstream if not other.is_known):
                yield UNKNOWN_UPSTREAM(f"{other.title} {other.obstacle}", cure, plan.locate(("upstream",)))


def stuck_upstream(states: Mapping[str, StepState], chosen: set[str]) -> Iterator[Diagnostic]:
    blocked = (found for key, found in states.items() if key in chosen and found.state == BLOCKED)
    for other in dict.fromkeys(other for found in blocked for other in found.upstream if other.obstacle):
        cure = (
            "Get it running, and run this again."
            if other.is_known
            else "Bring `upstream` up to date, or `launch` again."
        )
        yield UPSTREAM_UNFINISHED(f"{other.title} {other.obstacle}, so what waits for it is blocked", cure)
