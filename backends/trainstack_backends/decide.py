"""What `up` does with each step: keep its job, submit one, skip it, or refuse. Pure, and the same for every target."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from trainstack.diagnostics import Diagnostic, Refusal, Rule, refuse_on_error
from trainstack.plan.submission import Submission, job_name
from trainstack_runner.record import FINISHED

from trainstack_backends.backend import Job
from trainstack_backends.deployment import Entry
from trainstack_backends.observe import Observed
from trainstack_backends.states import ACTIVE, BLOCKED, HELD, RUNNING, StepState, step_states
from trainstack_backends.upstream import stuck_upstream, unknown_upstream, waits_wrongly

if TYPE_CHECKING:
    from trainstack.plan.model import Plan

FOREIGN_JOB = Rule("foreign-job", "error", "Another Pulumi state has jobs under this experiment and stack name.")
RUNNING_STAGE = Rule("running-stage", "error", "The change would replace or remove a stage that is running.")
FOLDER_TAKEN = Rule("folder-taken", "error", "A stage's output folder holds the work of another identity.")
UNKNOWN_STAGE = Rule("unknown-stage", "error", "A command names a stage or sweep point that does not exist.")
WORK_LEFT_BEHIND = Rule("work-left-behind", "warning", "A stage starts afresh, although it has unfinished work.")
NEEDS_RETRY = Rule("needs-retry", "warning", "A stage failed or was stopped, and `up` leaves it so.")


@dataclass
class Decision:
    keep: list[Job] = field(default_factory=list)
    submit: list[Submission] = field(default_factory=list)
    cancel: list[Job] = field(default_factory=list)
    """Jobs that have not started, or whose name is wanted again. Each comes before those that it waits for."""
    pending: dict[str, Submission] = field(default_factory=dict)
    deployment: dict[str, Entry] = field(default_factory=dict)
    warnings: list[Diagnostic] = field(default_factory=list)


def decide(
    plan: Plan, planned: Mapping[str, Entry], observed: Observed, owner: str, only: tuple[str, ...] = ()
) -> Decision:
    """`planned` has an entry for each step of the plan. Raises Refusal, with every reason."""
    chosen = _chosen(plan, only)
    states = step_states(planned.values(), observed, submitting=True)
    decision = Decision(deployment=_deployment(planned, chosen, observed, bool(only)))
    names: dict[str, str] = {}
    renewed: set[str] = set()
    for key, found in states.items():
        step, job = plan.steps[key], found.job
        if found.state not in ACTIVE:
            # A shared step may have been run by another stack while this one's job was waiting.
            if job and (job.state not in ACTIVE or job.state == RUNNING or found.state == BLOCKED):
                decision.keep.append(job)
            elif job:
                renewed.add(key)
            continue
        # A scheduler's dependency is on one job, and breaks when that job is replaced.
        outdated = job and job.state != RUNNING and found.state != RUNNING and job.tag.revision != step.revision
        orphaned = job and job.state == HELD and not renewed.isdisjoint(step.needs)
        submitting = key in chosen and bool(found.lacks_job or outdated or orphaned or waits_wrongly(found, observed))
        if submitting:
            names[key] = job_name(plan.experiment, plan.stack, step.stage, step.identity, found.attempt)
            renewed.add(key)
        elif job:
            names[key] = job.name
            decision.keep.append(job)
        else:
            continue
        after = (
            *(names[need] for need in step.needs if need in names),
            *(each.job for each in found.upstream if each.job),
        )
        decision.pending[names[key]] = Submission(step, names[key], found.attempt, _unfinished_shards(found), after)
        if submitting:
            decision.submit.append(decision.pending[names[key]])

    kept = {job.name for job in decision.keep}
    planned_identities = {entry.identity for entry in planned.values()}
    replaced: list[Job] = []
    for job in observed.jobs:
        if job.name not in kept:
            untouched = only and job.tag.key not in chosen and job.tag.identity not in planned_identities
            (decision.keep if untouched else replaced).append(job)
    order = {key: index for index, key in enumerate({**observed.deployed, **planned})}
    replaced.sort(key=lambda job: order.get(job.tag.key, -1), reverse=True)
    decision.cancel = [job for job in replaced if job.state in ACTIVE or job.name in decision.pending]

    refuse_on_error(_foreign_jobs(plan, observed, owner))
    refuse_on_error(dict.fromkeys(unknown_upstream(plan, states, chosen, observed)))
    refuse_on_error(
        [*running_stages(plan, planned, observed, replaced), *_taken_folders(plan, states, chosen, observed)]
    )
    decision.warnings = [*_left_behind(plan, decision, observed), *_awaiting_retry(states, chosen)]
    decision.warnings += stuck_upstream(states, chosen)
    return decision


def _chosen(plan: Plan, only: tuple[str, ...]) -> set[str]:
    stages = list(dict.fromkeys(step.stage for step in plan.steps.values()))
    for stage in only:
        if stage not in stages:
            raise Refusal(UNKNOWN_STAGE(f"there is no stage `{stage}`", f"The stages are: {', '.join(stages)}."))
    chosen = {key for key, step in plan.steps.items() if not only or step.stage in only}
    for key, step in reversed(list(plan.steps.items())):
        if key in chosen:
            chosen.update(step.needs)
    return chosen


def _unfinished_shards(found: StepState) -> tuple[int, ...]:
    states = found.record.shard_states if found.record else [None] * found.entry.shard_count
    return tuple(index for index, state in enumerate(states) if state is None)


def _deployment(planned: Mapping[str, Entry], chosen: set[str], observed: Observed, partial: bool) -> dict[str, Entry]:
    entries = {key: with_earlier(entry, observed) for key, entry in planned.items() if key in chosen}
    others = {key: entry for key, entry in observed.deployed.items() if partial and key not in chosen}
    return {**entries, **others}


def with_earlier(entry: Entry, observed: Observed) -> Entry:
    """Remembers where this step last did work as another identity, for `continue`."""
    previous = observed.deployed.get(entry.key)
    if previous is None:
        return entry
    record = observed.record_of(previous)
    if previous.identity == entry.identity or not (record and record.has_started):
        still_other = previous.earlier and previous.earlier["identity"] != entry.identity
        return replace(entry, earlier=previous.earlier if still_other else None)
    return replace(entry, earlier={key: getattr(previous, key) for key in ("identity", "output", "folder", "shared")})


def _foreign_jobs(plan: Plan, observed: Observed, owner: str) -> Iterator[Diagnostic]:
    foreign = next((job for job in observed.jobs if job.tag.owner != owner), None)
    if foreign:
        yield FOREIGN_JOB(
            f"job {foreign.name} belongs to a stack `{plan.stack}` in another Pulumi state, or was submitted by hand",
            "Run this in the project, or with the backend, that holds that state. Or choose another stack or run name.",
        )


def running_stages(
    plan: Plan, planned: Mapping[str, Entry], observed: Observed, replaced: list[Job]
) -> Iterator[Diagnostic]:
    records = {record.identity: record for record in observed.records.values()}
    wanted = {entry.identity for entry in planned.values()}
    for job in replaced:
        record = records.get(job.tag.identity)
        # One that is between two nodes, after a preemption, is as much under way as one that is on them.
        requeued = job.state in ACTIVE and job.tag.identity not in wanted and record and record.has_started
        if (job.state == RUNNING or requeued) and not (record and record.state):
            stage = job.tag.key.partition("[")[0]
            point = observed.deployed[job.tag.key].params if job.tag.key in observed.deployed else {}
            which = shlex.join(["--stage", stage, *(f"--point={name}={value}" for name, value in point.items())])
            yield RUNNING_STAGE(
                f"{job.tag.key} is running, and this would {'replace' if job.tag.key in planned else 'remove'} it",
                f"Wait for it, or end it with `trainstack stop {which}`. "
                f"After that, `trainstack continue {which}` keeps its checkpoints.",
                plan.locate(("stages", stage)),
            )


def _taken_folders(
    plan: Plan, states: Mapping[str, StepState], chosen: set[str], observed: Observed
) -> Iterator[Diagnostic]:
    for key, found in states.items():
        entry, record = found.entry, observed.records.get(found.entry.folder)
        if key in chosen and record and not found.record:
            owner = "{experiment}/{stack}/{stage}".format_map(record.header)
            yield FOLDER_TAKEN(
                f"{entry.output} holds the work of {owner} with other settings or code",
                f"`trainstack continue --stage {entry.stage}` takes it over. Or change `output` or `version`.",
                plan.locate(("stages", entry.stage, "output")),
            )


def _left_behind(plan: Plan, decision: Decision, observed: Observed) -> Iterator[Diagnostic]:
    for submission in decision.submit:
        entry = decision.deployment[submission.step.key]
        record = observed.records.get(entry.earlier["folder"]) if entry.earlier else None
        own = observed.record_of(entry)
        if own and (own.has_started or own.header.get("continues")):
            continue
        if entry.earlier and record and record.identity == entry.earlier["identity"] and record.state != FINISHED:
            yield WORK_LEFT_BEHIND(
                f"{entry.key} has changed, so it starts afresh and leaves unfinished work in {entry.earlier['output']}",
                f"To carry on from that work, run `trainstack continue --stage {entry.stage}` in place of `up`.",
                plan.locate(("stages", entry.stage)),
            )


def _awaiting_retry(states: Mapping[str, StepState], chosen: set[str]) -> Iterator[Diagnostic]:
    ended = [
        found for key, found in states.items() if key in chosen and found.state not in (*ACTIVE, FINISHED, BLOCKED)
    ]
    if ended:
        more = f" (and {len(ended) - 1} more)" if ended[1:] else ""
        yield NEEDS_RETRY(
            f"{ended[0].entry.key} {ended[0].state}{more}, and is left so", "`trainstack retry` runs it again."
        )
