"""A stack's steps as they stand: found, and shown as a table or as JSON."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from trainstack.diagnostics import Refusal, Rule
from trainstack_backends.observe import observe
from trainstack_backends.states import ACTIVE, HELD, QUEUED, StepState, deployed_states

from trainstack_cli.selection import Selection
from trainstack_cli.table import coloured, duration_text, pairs, printable, table_lines

NOT_DEPLOYED = Rule("not-deployed", "error", "The stack has deployed nothing on this cluster.")

_METRICS_SHOWN = 4
_MOST_FAILED_LOOKS = 10


def current_states(selection: Selection, *, explained: bool = False) -> dict[str, StepState]:
    """Of what was last deployed, whatever the files say now."""
    observed = observe(selection.backend, selection.label)
    if not observed.deployed:
        message = f"stack `{selection.stack}` has deployed nothing on cluster `{selection.cluster.name}`"
        raise Refusal(NOT_DEPLOYED(message, "Give the --cluster and --stack that `up` had, or run `up` first."))
    states = deployed_states(observed)
    return _explain(selection, states) if explained else states


def watch(selection: Selection) -> Iterator[dict[str, StepState]]:
    """The states, again and again: often at first, then every few seconds. It rides out a lost connection."""
    began, failures = time.monotonic(), None
    while True:
        try:
            states, failures = current_states(selection, explained=True), 0
        except Refusal:
            if failures is None or (failures := failures + 1) > _MOST_FAILED_LOOKS:
                raise
            time.sleep(failures)
            continue
        yield states
        time.sleep(min(5, 0.3 + (time.monotonic() - began) / 30))


def _explain(selection: Selection, states: dict[str, StepState]) -> dict[str, StepState]:
    def is_stuck(found: StepState) -> bool:
        needs_ended = all(states[need].state not in ACTIVE for need in found.entry.needs if need in states)
        return found.state == QUEUED or (found.state == HELD and needs_ended and not found.upstream)

    stuck = {key: found.job for key, found in states.items() if found.job and is_stuck(found)}
    reasons = selection.backend.explain(selection.label, list(stuck.values())) if stuck else {}
    return states | {
        key: replace(states[key], reason=reasons[job.name]) for key, job in stuck.items() if reasons.get(job.name)
    }


def as_json(found: StepState) -> dict[str, Any]:
    entry = found.entry
    return {
        "stage": entry.stage,
        "params": entry.params,
        "state": found.state,
        "attempt": found.attempt,
        "restarts": found.restarts,
        "output": entry.output,
        "reason": found.reason,
        "needs": [*entry.upstream, *entry.needs],
        "identity": entry.identity,
        "job": found.job and found.job.name,
        "seconds": round(max(found.shard_seconds, default=0), 1),
        "gpu_hours": round(_gpu_hours(found), 4),
        "metrics": found.record.metrics if found.record else {},
    }


def status_lines(states: Iterable[StepState]) -> list[str]:
    listed = list(states)
    stages = {found.entry.key: found.entry.stage for found in listed}
    headings = ["STAGE", "PARAMS", "AFTER", "STATE", "TIME", "ATTEMPT", "RESTARTS", "GPU-HOURS", "METRICS", "OUTPUT"]
    heading, *rows = table_lines(headings, [_row(found, stages) for found in listed])
    lines = [heading]
    for found, row in zip(listed, rows, strict=True):
        lines += [row, *(f"    {printable(line)}" for line in found.reason.splitlines())]
    return lines


def _row(found: StepState, stages: dict[str, str]) -> list[str]:
    entry, seconds = found.entry, max(found.shard_seconds, default=0)
    metrics = found.record.metrics if found.record else {}
    simple = [(name, value) for name, value in metrics.items() if not isinstance(value, dict | list)]
    return [
        entry.stage,
        pairs(entry.params.items()),
        ",".join(dict.fromkeys(stages.get(need, need.partition("[")[0]) for need in (*entry.upstream, *entry.needs))),
        coloured(found.state),
        duration_text(seconds) if seconds else "",
        str(found.attempt) if found.attempt > 1 else "",
        str(found.restarts or ""),
        f"{_gpu_hours(found):.2f}" if entry.gpus and seconds else "",
        pairs(simple[:_METRICS_SHOWN]),
        printable(entry.output),
    ]


def _gpu_hours(found: StepState) -> float:
    return found.entry.gpus * sum(found.shard_seconds) / 3600
