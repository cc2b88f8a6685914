"""The steps that a stack last deployed. Day-two commands read this, so edits since then do not mislead them."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from trainstack_runner.record import FORMAT

if TYPE_CHECKING:
    from trainstack.plan.model import Plan, Step

    from trainstack_backends.backend import Backend


@dataclass(frozen=True, slots=True)
class Entry:
    """What the workspace keeps of a step. A stored format."""

    experiment: str
    stack: str
    key: str
    stage: str
    params: Mapping[str, Any]
    identity: str
    output: str
    folder: str
    """`output`, as the agent sees it."""
    needs: list[str]
    gather: bool
    shared: bool
    shard_count: int
    ranks: int
    gpus: int
    earlier: Mapping[str, Any] | None = None
    """`identity`, `output`, `folder` and `shared` of the last other identity of this step that ran."""
    images: Mapping[str, str] = field(default_factory=dict)
    """Image as written -> the digest that it was submitted at."""
    source: str | None = None
    """The name, in the store, of what it was planned from."""
    release: int | None = None
    """Its number, if the stack was locked."""
    upstream: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """Name -> `experiment`, `stack`, `identity`, `output` and `folder` of a step that it waits for in another stack."""

    @classmethod
    def of(cls, plan: Plan, step: Step, backend: Backend) -> Entry:
        return cls(
            plan.experiment,
            plan.stack,
            step.key,
            step.stage,
            dict(step.params),
            step.identity,
            step.output,
            backend.agent_path(step.output),
            list(step.needs),
            step.gather,
            step.shared,
            step.shards,
            step.ranks,
            step.gpus,
            upstream={
                name: {**other.model_dump(), "folder": backend.agent_path(other.output)}
                for name, other in step.upstream.items()
            },
        )


def read_deployment(stored: Mapping[str, Any] | None) -> dict[str, Entry]:
    return {entry["key"]: Entry(**entry) for entry in (stored or {}).get("steps", [])}


def deployment_text(entries: Iterable[Entry]) -> str:
    # Without an empty `upstream`, a colleague's earlier release can read it too.
    steps = [{key: value for key, value in asdict(entry).items() if value or key != "upstream"} for entry in entries]
    return json.dumps({"format": FORMAT, "steps": steps}, sort_keys=True) + "\n"
