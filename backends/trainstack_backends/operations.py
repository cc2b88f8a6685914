"""`stop`, `retry` and `continue`. They change records, never Pulumi's state, so they need no lock on it."""

from __future__ import annotations

import time
from collections.abc import Collection, Mapping
from dataclasses import asdict
from typing import Any, NamedTuple

from trainstack.diagnostics import Refusal, Rule
from trainstack_runner.record import FAILED, FINISHED, STOPPED

from trainstack_backends.backend import Backend
from trainstack_backends.decide import RUNNING_STAGE, with_earlier
from trainstack_backends.deployment import Entry
from trainstack_backends.observe import Observed, observe
from trainstack_backends.states import ACTIVE, BLOCKED, HELD, RUNNING, StepState, step_states, with_later
from trainstack_backends.workspace import Workspace

CHANGED_SINCE = Rule("changed-since", "error", "`retry` was asked for a stage whose identity has changed since it ran.")
NOTHING_TO_CONTINUE = Rule("nothing-to-continue", "error", "`continue` found no earlier work that the stage may take.")


def stop(backend: Backend, stack: str, states: Mapping[str, StepState], keys: Collection[str]) -> list[str]:
    """Returns the keys of the steps that it stopped, once they have saved and freed their GPUs."""
    active = {key: states[key] for key in keys if states[key].state in ACTIVE}
    # A step that waits for another of these needs no verdict: it is blocked, and `retry` of that one frees it.
    blockers = {key for key, found in active.items() if not found.entry.shared}
    stopping = {
        key: found
        for key, found in active.items()
        if found.entry.gather or found.state != HELD or blockers.isdisjoint(found.entry.needs)
    }
    # Other stacks may be running or waiting for a shared step, so unless it runs here only this stack's job goes.
    own = [
        found
        for found in stopping.values()
        if not found.entry.shared or (found.record and found.job and found.job.name in found.record.holders)
    ]
    # Later steps first, so that no gather step starts when its points end.
    Workspace(backend).call("records.stop", steps=[asdict(found.entry) for found in reversed(own)])
    entries = [found.entry for found in stopping.values()]
    while True:
        observed = observe(backend, stack, entries)
        if not any(record.holders for found in own if (record := observed.record_of(found.entry))):
            break
        time.sleep(0.5)
    Workspace(backend).call("records.stop", steps=[asdict(found.entry) for found in own])  # one may have been killed
    identities = {entry.identity for entry in entries}
    backend.cancel([job for job in observed.jobs if job.tag.identity in identities and job.state in ACTIVE])
    return list(stopping)


def retry(backend: Backend, entries: Mapping[str, Entry], observed: Observed, keys: Collection[str]) -> list[str]:
    """Begins a new attempt of those that failed or were stopped, and of the gather steps that have seen them so."""
    states = step_states(entries.values(), observed, submitting=True)
    again = [key for key in keys if states[key].state in (FAILED, STOPPED)]
    gathers = [
        key for key in with_later(again, entries) if entries[key].gather and not _is_only_root(key, again, entries)
    ]
    stale = [key for key in with_later(gathers, entries) if states[key].state not in (HELD, BLOCKED)]
    stale = [key for key in stale if states[key].record or states[key].job]
    for key in stale:
        if states[key].state == RUNNING:
            cure = f"Wait for it, or end it with `trainstack stop --stage {entries[key].stage}`."
            raise Refusal(RUNNING_STAGE(f"{key} is running, and would have to run again", cure))
    retried = [key for key in entries if key in again or key in stale]
    _cancel_jobs(backend, observed, {entries[key].identity for key in retried})
    steps = [dict(asdict(entries[key]), afresh=key in stale) for key in retried]
    Workspace(backend).call("records.retry", steps=steps)
    return retried


def _is_only_root(key: str, again: list[str], entries: Mapping[str, Entry]) -> bool:
    """Whether a gather step is retried for its own failure alone, so that its finished shards stand."""
    return key in again and key not in with_later(set(again) - {key}, entries)


class Handover(NamedTuple):
    entry: Entry
    earlier: Mapping[str, Any]
    """As `Entry.earlier`."""
    had_finished: bool

    @property
    def is_optional(self) -> bool:
        """Whether the step has a folder of its own to start afresh in."""
        return bool(self.earlier["folder"] != self.entry.folder)


def handovers(entries: Collection[Entry], observed: Observed, *, unfinished_only: bool) -> list[Handover]:
    """For each step that has not run yet, the folder in which it last worked as another identity."""
    found = []
    for entry in entries:
        own, earlier = observed.records.get(entry.folder), with_earlier(entry, observed).earlier
        if own and own.identity != entry.identity:
            earlier = {"identity": own.identity, "folder": entry.folder, "output": entry.output, "shared": entry.shared}
        elif own and own.has_started:
            continue
        record = observed.records.get(earlier["folder"]) if earlier else None
        if earlier and record and not (unfinished_only and (record.state == FINISHED or earlier["shared"])):
            found.append(Handover(entry, earlier, record.state == FINISHED))
    return found


def carry_on(backend: Backend, moves: Collection[Handover], observed: Observed) -> None:
    for entry, earlier, _ in moves:
        if earlier["shared"] or entry.shared:
            message = f"{entry.key} is `shared`, so other stacks may rely on its folder"
            raise Refusal(NOTHING_TO_CONTINUE(message, "Let `trainstack up` run it afresh."))
    superseded = {identity for entry, earlier, _ in moves for identity in (entry.identity, earlier["identity"])}
    ended = {record.identity for record in observed.records.values() if record.state}
    # A target can be seconds late in reporting that a job has started.
    writing = {name for record in observed.records.values() for name in record.holders}
    for job in observed.jobs:
        is_running = job.state == RUNNING or (job.state in ACTIVE and job.name in writing)
        if job.tag.identity in superseded - ended and is_running:
            raise Refusal(RUNNING_STAGE(f"{job.tag.key} is running", "End it first with `trainstack stop`."))
    _cancel_jobs(backend, observed, superseded)
    Workspace(backend).call(
        "records.hand_over", moves=[{"old": each.earlier["folder"], "step": asdict(each.entry)} for each in moves]
    )


def _cancel_jobs(backend: Backend, observed: Observed, identities: Collection[str]) -> None:
    """One that lingered would take up the new attempt with its old settings."""
    backend.cancel([job for job in observed.jobs if job.tag.identity in identities and job.state in ACTIVE])
