"""One look at a stack: its jobs on the target, and its records in the workspace."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any

from trainstack.plan.submission import stack_name
from trainstack_runner.record import FINISHED, combined_state, deployment_path

from trainstack_backends.backend import Backend, Job
from trainstack_backends.deployment import Entry, read_deployment
from trainstack_backends.workspace import Workspace


@dataclass(frozen=True, slots=True)
class RunRecord:
    """An output folder's record, as the agent read it."""

    header: Mapping[str, Any]
    shards: Sequence[Mapping[str, Any]]
    """Each has `attempt`, `verdict`, `progress`, `holder` (of a live lease) and `earlier` attempts' seconds."""
    metrics: Mapping[str, Any]

    @property
    def identity(self) -> str:
        return str(self.header["identity"])

    @property
    def shard_states(self) -> list[str | None]:
        return [shard["verdict"] and shard["verdict"]["state"] for shard in self.shards]

    @property
    def state(self) -> str | None:
        return combined_state(self.shard_states)

    @property
    def attempt(self) -> int:
        return max(int(shard["attempt"]) for shard in self.shards)

    @property
    def has_started(self) -> bool:
        """In any attempt."""
        return any(shard["progress"] or shard["earlier"] for shard in self.shards)

    @property
    def attempt_has_started(self) -> bool:
        return any(shard["progress"] for shard in self.shards)

    @property
    def holders(self) -> set[str]:
        return {shard["holder"] for shard in self.shards if shard["holder"] is not None}

    @property
    def is_running(self) -> bool:
        return any(shard["holder"] is not None and (shard["progress"] or {}).get("running") for shard in self.shards)


@dataclass(frozen=True)
class Observed:
    jobs: Sequence[Job]
    records: Mapping[str, RunRecord]
    """By folder."""
    deployed: Mapping[str, Entry]
    others: Mapping[str, Observed] = field(default_factory=dict)
    """By `stack_name`: the stacks whose unfinished steps this one waits for."""

    def record_of(self, entry: Entry) -> RunRecord | None:
        """None also where the folder holds another identity's work."""
        record = self.records.get(entry.folder)
        return record if record and record.identity == entry.identity else None

    def unfinished(self, entries: Mapping[str, Entry]) -> list[str]:
        """Their keys."""
        return [key for key, entry in entries.items() if not self._has_finished(entry.folder, entry.identity)]

    def unfinished_upstream(self, entry: Entry) -> dict[str, Mapping[str, str]]:
        return {name: to for name, to in entry.upstream.items() if not self._has_finished(to["folder"], to["identity"])}

    def _has_finished(self, folder: str, identity: str) -> bool:
        record = self.records.get(folder)
        return record is not None and record.identity == identity and record.state == FINISHED


def deployment_file(backend: Backend, stack: str) -> str:
    """As jobs see it."""
    return deployment_path(backend.cluster.job_path(backend.cluster.workspace), stack)


def observe(backend: Backend, stack: str, planned: Iterable[Entry] = (), *, via: Sequence[str] = ()) -> Observed:
    """Reads the records of what is deployed, and of `planned` too. `via` has the stacks that wait for this one."""
    entries = list(planned)
    observed = _observe_one(backend, stack, entries)
    awaited = {
        stack_name(other["experiment"], other["stack"])
        for entry in (*entries, *observed.deployed.values())
        for other in observed.unfinished_upstream(entry).values()
    }
    others = {name: observe(backend, name, via=(*via, stack)) for name in awaited - {*via, stack}}
    return replace(observed, others=others)


def _observe_one(backend: Backend, stack: str, entries: list[Entry]) -> Observed:
    folders = [entry.folder for entry in entries]
    folders += [other["folder"] for entry in entries for other in entry.upstream.values()]

    def read_records() -> Observed:
        deployment = backend.agent_path(deployment_file(backend, stack))
        reply = Workspace(backend).call("records.observe", deployment=deployment, folders=folders)
        records = {folder: RunRecord(**record) for folder, record in reply["records"].items()}
        return Observed(listing.result(), records, read_deployment(reply["deployment"]))

    with ThreadPoolExecutor(1) as pool:
        listing = pool.submit(backend.jobs, stack)
        observed = read_records()
    # A job that ended between the two looks would seem to have died without a verdict.
    ended = {job.tag.identity for job in observed.jobs if job.state == "ended"}
    records = [
        observed.record_of(entry) for entry in [*entries, *observed.deployed.values()] if entry.identity in ended
    ]
    return observed if all(record and record.state for record in records) else read_records()
