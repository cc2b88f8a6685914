"""The output folders in a workspace, and which of them are in use."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from trainstack_runner.record import STOPPED

from trainstack_backends.backend import Backend
from trainstack_backends.observe import RunRecord, observe
from trainstack_backends.states import ACTIVE, RUNNING, StepState, deployed_states
from trainstack_backends.workspace import Workspace


@dataclass(frozen=True)
class Output:
    names: Sequence[str]
    """Its path as the agent sees it, and then those that `continue` has linked to it."""
    record: RunRecord
    state: str
    is_outdated: bool
    """Its stack has moved on, and no other stack's latest `up` has it."""
    in_use_by: str
    """The step that writes or reads it, or soon will. Empty if there is none."""

    @property
    def owner(self) -> str:
        return "{experiment}/{stack}".format_map(self.record.header)


def list_outputs(backend: Backend) -> list[Output]:
    found = Workspace(backend).call("outputs.find", workspace=workspace_folder(backend))
    states: dict[str, str] = {}
    users: dict[str, str] = {}
    for stack in sorted({stack for each in found for stack in each["stacks"]}):
        observed = observe(backend, stack)
        steps = deployed_states(observed)
        states |= {step.entry.folder: step.state for step in steps.values() if step.state in ACTIVE}
        users |= _users(steps)
    records = [RunRecord(**each["record"]) for each in found]
    # Jobs that no stack here knows of, such as those submitted by hand, show themselves by their leases.
    leased = [record for record in records if record.holders]
    needed = {
        identity: min(each.holders) for each in leased for identity in (each.identity, *each.header.get("needs", ()))
    }
    outputs = []
    for each, record in zip(found, records, strict=True):
        names = each["names"]
        active = next((states[name] for name in names if name in states), RUNNING if record.holders else None)
        user = next((users[name] for name in names if name in users), needed.get(record.identity, ""))
        outputs.append(Output(names, record, record.state or active or STOPPED, each["outdated"], user))
    return outputs


def _users(steps: dict[str, StepState]) -> dict[str, str]:
    """Folder -> a step that has not ended, and that has it as its output or as an input, however indirectly."""
    users: dict[str, str] = {}
    for key, step in reversed(list(steps.items())):
        if step.state in ACTIVE or (step.record and step.record.holders):
            users[key] = f"{step.entry.experiment}/{step.entry.stack}/{key}"
        if key in users:
            users = dict.fromkeys(step.entry.needs, users[key]) | users
    used = {key: steps[key].entry for key in users if key in steps}
    upstream = {other["folder"]: users[key] for key, entry in used.items() for other in entry.upstream.values()}
    return upstream | {entry.folder: users[key] for key, entry in used.items()}


def workspace_folder(backend: Backend) -> str:
    """As the agent sees it."""
    return backend.agent_path(backend.cluster.job_path(backend.cluster.workspace))


def sizes(backend: Backend, outputs: Sequence[Output]) -> list[int]:
    measured: list[int] = Workspace(backend).call("outputs.sizes", folders=[output.names[0] for output in outputs])
    return measured


def remove(backend: Backend, outputs: Sequence[Output]) -> None:
    Workspace(backend).call("outputs.remove", outputs=[output.names for output in outputs])
