"""The state of each step, from its record, its job and the steps before it. Pure."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from trainstack.plan.submission import foreign_job, stack_name
from trainstack_runner.record import FAILED, FINISHED, STOPPED

from trainstack_backends.backend import Job
from trainstack_backends.deployment import Entry
from trainstack_backends.observe import Observed, RunRecord

HELD, QUEUED, RUNNING, BLOCKED = "held", "queued", "running", "blocked"
ACTIVE = (HELD, QUEUED, RUNNING)
"""Both of a step and of a job."""


class Awaited(NamedTuple):
    """A step of another stack that has not finished."""

    title: str
    obstacle: str
    """Why it will not finish as things stand. Empty if it has a job that will do it."""
    is_known: bool = True
    """Whether that stack has the step as it is written."""
    job: str = ""
    """As `Submission.after` names it."""
    submitted: str = ""


@dataclass(frozen=True, slots=True)
class StepState:
    entry: Entry
    state: str
    reason: str
    record: RunRecord | None
    job: Job | None
    lacks_job: bool = False
    """It has work to do and nothing to do it, so `up` submits it."""
    upstream: tuple[Awaited, ...] = ()

    @property
    def attempt(self) -> int:
        return self.record.attempt if self.record else 1

    @property
    def job_predates_upstream(self) -> bool:
        """Then it waits for a job that has since been replaced."""
        job = self.job
        return job is not None and any(other.submitted > job.tag.submitted for other in self.upstream)

    @property
    def restarts(self) -> int:
        return (
            sum(shard["progress"]["restarts"] for shard in self.record.shards if shard["progress"])
            if self.record
            else 0
        )

    @property
    def shard_seconds(self) -> list[float]:
        """How long each shard has run, over all its attempts."""
        shards = self.record.shards if self.record else []
        return [sum(shard["earlier"]) + (shard["progress"] or {}).get("seconds", 0) for shard in shards]


def step_states(entries: Iterable[Entry], observed: Observed, *, submitting: bool = False) -> dict[str, StepState]:
    """With `submitting`, a step that lacks a job counts as queued, as it will be after an `up`."""
    jobs: dict[str, list[Job]] = {}
    for each in observed.jobs:
        jobs.setdefault(each.tag.identity, []).append(each)
    elsewhere = {
        stack: {found.entry.identity: found for found in deployed_states(other).values()}
        for stack, other in observed.others.items()
    }
    states: dict[str, StepState] = {}
    for entry in entries:
        record = observed.record_of(entry)
        job = _current_job(jobs.get(entry.identity, []), record.attempt if record else 1)
        needs = [states[key] for key in entry.needs if key in states]
        awaited = (_awaited(name, other, elsewhere) for name, other in observed.unfinished_upstream(entry).items())
        # Once it is under way, nothing that another stack does can block it.
        under_way = record and record.attempt_has_started and not (job and job.state == HELD)
        upstream = tuple(each for each in awaited if each and not (under_way and each.obstacle))
        states[entry.key] = _state(entry, record, job, needs, upstream, submitting)
    return states


def deployed_states(observed: Observed) -> dict[str, StepState]:
    return step_states(observed.deployed.values(), observed)


def _awaited(name: str, other: Mapping[str, str], elsewhere: Mapping[str, Mapping[str, StepState]]) -> Awaited | None:
    title = f"{name} in stack {other['stack']}"
    steps = elsewhere.get(stack_name(other["experiment"], other["stack"]))
    if not steps:
        return Awaited(title, f"is not there: no other stack of that name has deployed `{other['experiment']}`", False)
    if (found := steps.get(other["identity"])) is None:
        now = [each.entry.identity for each in steps.values() if each.entry.key == name]
        return Awaited(title, f"now has the identity {now[0]}" if now else "has no such identity", False)
    if found.entry.output != other["output"]:
        return Awaited(title, f"has the output {found.entry.output}", False)
    if found.state == FINISHED:
        return None
    if found.lacks_job:
        return Awaited(title, "has no job")
    if found.job is None or found.state not in ACTIVE:
        return Awaited(title, _as_obstacle(found.state))
    job = foreign_job(other["experiment"], other["stack"], found.job.name)
    return Awaited(title, "", job=job, submitted=found.job.tag.submitted)


def _as_obstacle(state: str) -> str:
    return "is blocked" if state == BLOCKED else state


def _current_job(jobs: list[Job], attempt: int) -> Job | None:
    """A job that has not ended takes up whichever attempt is the latest when it starts."""
    current = [job for job in jobs if job.state in ACTIVE or job.tag.attempt == attempt]
    return max(current, key=lambda job: (job.state == RUNNING, job.tag.attempt), default=None)


def _state(
    entry: Entry,
    record: RunRecord | None,
    job: Job | None,
    needs: list[StepState],
    upstream: tuple[Awaited, ...],
    submitting: bool,
) -> StepState:
    def found(state: str, reason: str = "", lacks_job: bool = False) -> StepState:
        return StepState(entry, state, reason, record, job, lacks_job, upstream)

    if record and record.state:
        # Only the target knows for certain that it killed a process for its memory.
        killed = record.state == FAILED and job and job.reason.startswith("it ran out of memory")
        return found(record.state, job.reason if job and killed else _verdict_reason(record))
    pruned = job is not None and job.state == "ended" and not job.reason and record is None
    lacks_job = job is None or job.state == "dropped" or pruned
    # A lease outlives a killed job by a moment, so only another stack's job can vouch for itself.
    if record and record.is_running and (entry.shared if lacks_job else job and job.state != "ended"):
        return found(RUNNING, _last_restart(record), lacks_job)
    ended = [] if entry.gather else [need for need in needs if need.state in (FAILED, STOPPED, BLOCKED)]
    obstacles = [f"{need.entry.key} {_as_obstacle(need.state)}" for need in ended[:1]]
    obstacles += [f"{other.title} {other.obstacle}" for other in upstream if other.obstacle]
    if obstacles and not (job and job.state == RUNNING):
        return found(BLOCKED, obstacles[0])
    if job is None or lacks_job:
        return found(QUEUED if submitting else STOPPED, "it has no job; `trainstack up` submits one", True)
    if job.state == "ended":
        return found(FAILED, job.reason or "its job ended before it could write a verdict")
    if job.state == HELD:
        waiting = [need.entry.key for need in needs if need.state in ACTIVE] + [other.title for other in upstream]
        more = f" and {len(waiting) - 1} more" if waiting[1:] else ""
        return found(HELD, f"it waits for {waiting[0]}{more}" if waiting else job.reason or "it is being released")
    if job.state == RUNNING and record and record.holders - {job.name, ""}:
        return found(QUEUED, f"job {min(record.holders - {job.name, ''})} is writing to its folder")
    return found(QUEUED, job.reason or ("its ranks are starting" if job.state == RUNNING else ""))


def _verdict_reason(record: RunRecord) -> str:
    unfinished = [index for index, state in enumerate(record.shard_states) if state == record.state != FINISHED]
    if not unfinished:
        return ""
    reason: str = record.shards[unfinished[0]]["verdict"]["reason"]
    if len(record.shards) == 1:
        return reason
    return f"{len(unfinished)} of {len(record.shards)} shards {record.state}; shard {unfinished[0]}: {reason}"


def _last_restart(record: RunRecord) -> str:
    if len(record.shards) > 1:
        return f"{record.shard_states.count(FINISHED)} of {len(record.shards)} shards have finished"
    last_end: str = record.shards[0]["progress"].get("last_end", "")
    return last_end and "started again after: " + last_end.partition("\n")[0]


def with_later(keys: Iterable[str], entries: Mapping[str, Entry]) -> set[str]:
    """These steps, and all that need them directly or not."""
    found = set(keys)
    for entry in entries.values():
        if not found.isdisjoint(entry.needs):
            found.add(entry.key)
    return found
