"""The plan: an experiment on one cluster, with every default applied and every sweep point spelt out."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trainstack.diagnostics import Diagnostic, Position
    from trainstack.spec.cluster import Cluster
    from trainstack.spec.experiment import Stage, Upstream

Text = str | list[str | dict[str, str]]
"""Plain text, or pieces to join. The runner fills in `{"ref": "shard"}` and `{"ref": "roles.NAME.host"}`."""

KeyPath = tuple[str | int, ...]
Locate = Callable[[KeyPath], "Position"]
"""Finds a key path's value in its file or override, or else the nearest parent that was written."""


@dataclass(frozen=True, slots=True)
class Code:
    """The files of a `code` key. The digest covers their names, contents and modes."""

    digest: str
    files: Mapping[str, Path]
    """Name in the working directory -> the file on this machine."""


@dataclass(frozen=True, slots=True)
class Role:
    """Nodes that run one command. A stage without `roles` has one role, whose name is empty."""

    name: str
    service: bool
    launcher: str
    command: list[Text] | None
    script: str | None
    image: str | None
    """After the cluster's `images` replacements."""
    code: Code | None
    env: Mapping[str, Text]
    """The cluster's, the experiment's and the stage's `env`, then `runtime_env`; the last wins."""
    secrets: tuple[str, ...]
    optional_secrets: tuple[str, ...]
    nodes: int
    gpus: int
    processes: int
    cpus: float | None
    memory: int | None
    """Bytes, as is `shm`."""
    shm: int | None
    spec: Stage
    """The role's keys with references filled in: `model`, `training`, `kubernetes`, `slurm`, `ignore`."""
    path: KeyPath
    """Where the role is written: `("stages", "align", "roles", "actor")`."""


@dataclass(frozen=True, slots=True)
class Step:
    """One stage at one point of the sweep."""

    key: str
    """Unique in the plan and readable: `train`, or `train[lr=0.1]`."""
    stage: str
    params: Mapping[str, Any]
    """The swept params that this step depends on, directly or through its needs."""
    identity: str
    """A digest of what the step computes."""
    revision: str
    """A digest of what the user wrote outside identity, the cluster file included. No trainstack default is in it."""
    output: str
    """As the job sees it."""
    shared: bool
    needs: tuple[str, ...]
    """Keys of steps."""
    upstream: Mapping[str, Upstream]
    """What it waits for in other stacks, by name."""
    gather: bool
    shards: int
    max_parallel: int
    roles: tuple[Role, ...]
    """The first is never a service. Ranks, one a node, are numbered through the roles in this order."""
    files: Mapping[str, Text]
    done_when: Text | None
    time_limit: int | None
    """Seconds, as are the other times."""
    start_timeout: int
    stall_timeout: int | None
    stop_grace: int
    restarts: int
    priority: str | None

    @property
    def ranks(self) -> int:
        return sum(role.nodes for role in self.roles)

    @property
    def secrets(self) -> frozenset[str]:
        """Of every role, optional or not."""
        return frozenset(name for role in self.roles for name in (*role.secrets, *role.optional_secrets))

    @property
    def gpus(self) -> int:
        """For one shard."""
        return sum(role.nodes * role.gpus for role in self.roles)


@dataclass(frozen=True, slots=True)
class Plan:
    experiment: str
    stack: str
    cluster: Cluster
    workspace: str
    """As jobs see it."""
    steps: Mapping[str, Step]
    """By key. A step comes after all that it needs."""
    warnings: tuple[Diagnostic, ...]
    locate: Locate
    locate_in_cluster: Locate
    folder: Path = Path()
    """Where the experiment's relative paths start."""
