"""The experiment file: what to run."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from trainstack.spec.base import Spec
from trainstack.spec.kubernetes import PodOptions
from trainstack.spec.scalars import (
    AbsolutePath,
    DataMap,
    Duration,
    Key,
    Name,
    OneOrMore,
    Quantity,
    Variable,
    Variables,
    matching,
)
from trainstack.spec.slurm import StageSlurm
from trainstack.spec.training import Shape, Training

Words = Annotated[list[str], OneOrMore]


class Stage(Spec):
    """One job. It has exactly one of `command`, `script`, `recipe` and `roles`."""

    command: str | list[str] | None = Field(
        None, description="Arguments, or a string that is split into words before references are filled. No shell."
    )
    script: str | None = Field(
        None, description="Shell text, run as it is by `bash -eo pipefail`. It reads values from `env`."
    )
    recipe: str | None = Field(None, description="A built-in trainer, such as `trl/sft`. No `@N` means version 1.")
    with_: DataMap = Field(default_factory=dict, alias="with", description="The recipe's options.")
    roles: "dict[Key, Stage] | None" = Field(
        None, description="Groups of nodes that run together, by name. The stage's keys are their defaults."
    )
    service: bool = Field(False, description="In a role: it is stopped when the other roles end.")
    launcher: Literal["none", "torchrun", "mpi", "dask", "ray"] = Field(
        "none", description="What starts the command. With `none` it runs once on each node."
    )
    image: str | None = Field(None, min_length=1, description="The container image. It needs `python3` 3.8 or later.")
    code: str | list[str] | None = Field(
        None, description="A folder or a list of paths, relative to this file: the working directory."
    )
    files: dict[str, Any] = Field(
        default_factory=dict,
        description="File name -> text, or a mapping to write as YAML or JSON. `${{ files.NAME }}` is its path.",
    )
    env: dict[Variable, str] = Field(default_factory=dict, description="Variables, added to the experiment's.")
    runtime_env: dict[Variable, str] = Field(
        default_factory=dict, description="Variables that do not change the result, such as `NCCL_DEBUG`."
    )
    secrets: Variables = Field(
        default_factory=list, description="Variables whose values come from Pulumi secret config or the environment."
    )
    optional_secrets: Variables = Field(default_factory=list, description="Secrets that are passed only if set.")
    nodes: PositiveInt = Field(1, le=100_000, description="Nodes.")
    gpus: NonNegativeInt = Field(0, le=1024, description="GPUs on each node.")
    processes: PositiveInt | None = Field(
        None, le=4096, description="Processes that the launcher starts on each node. Default: one a GPU, or 1."
    )
    cpus: PositiveFloat | None = Field(None, ge=0.001, le=100_000, description="CPU cores on each node.")
    memory: Quantity | None = Field(None, description="Memory on each node, such as `512Gi`.")
    shm: Quantity | None = Field(None, description="The size of `/dev/shm` on each node.")
    shards: PositiveInt = Field(1, le=100_000, description="Independent copies, each with its own `${{ shard }}`.")
    max_parallel: PositiveInt | None = Field(None, description="The most shards that run at once. Default: all.")
    needs: Words = Field(
        default_factory=list, description="Stages that must finish first. A reference to a stage's output adds it."
    )
    after: Words = Field(
        default_factory=list, description="Like `needs`, for the order only: a change in them does not run this again."
    )
    gather: bool = Field(
        False, description="Runs once, when every sweep point of `needs` has ended. `${{ points }}` lists them."
    )
    output: str | None = Field(
        None, description="The output folder. Default: `<workspace>/<experiment>/<stack>/<stage>-<identity>`."
    )
    shared: bool = Field(
        False, description="Puts the output in `<workspace>/shared/`, so that every stack reuses one run."
    )
    version: str | None = Field(None, description="Any text. Change it to run again after a change outside the spec.")
    done_when: str | None = Field(
        None, description="A file in the output. The stage is finished exactly when it exists as the command ends."
    )
    time_limit: Duration | None = Field(None, description="The longest that it may run, not counting the queue.")
    start_timeout: Duration = Field(1800, description="How long a rank may hold GPUs while it waits for its peers.")
    stall_timeout: Duration | None = Field(None, description="How long all the ranks may go without any output.")
    stop_grace: Duration = Field(120, description="The time that it has to save after SIGTERM.")
    restarts: NonNegativeInt = Field(
        0, le=100_000, description="How often the group restarts after a failure. A lost node does not count."
    )
    priority: str | None = Field(None, description="A Kueue or pod priority class, or a Slurm QOS.")
    model: str | Shape | None = Field(
        None, description="A known model's name, the path of a Hugging Face `config.json`, or a shape."
    )
    training: Training | None = Field(None, description="How the model is trained, for the checks and for references.")
    kubernetes: PodOptions | None = Field(None, description="Settings for the pods. Other targets ignore them.")
    slurm: StageSlurm | None = Field(None, description="Settings for the Slurm job. Other targets ignore them.")
    ignore: Words = Field(default_factory=list, description="Codes of estimates and warnings to silence here.")


class Upstream(Spec):
    """A stage that another stack runs on the same cluster."""

    experiment: Name = Field(description="The `name` of that stack's experiment.")
    stack: Name = Field(description="That stack.")
    identity: Annotated[str, matching("[0-9a-f]{12}", "an identity", "copy it from `status --format json`")] = Field(
        description="The stage's `identity`, from `status --format json`."
    )
    output: AbsolutePath = Field(description="Its `output`, from the same place.")


class Outline(Spec):
    """An experiment whose stages are still as written: they can be validated only once their params are filled in."""

    name: Name = Field(description="Names the jobs, the default stack and the output folder.")
    params: dict[Key, Any] = Field(default_factory=dict, description="Values for `${{ params.NAME }}` and `--set`.")
    sweep: dict[Key, Annotated[list[Any], Field(min_length=1)]] = Field(
        default_factory=dict, description="Param -> its values. Stages that depend on them run at every combination."
    )
    image: str | None = Field(None, min_length=1, description="The image of every stage that names none.")
    code: str | list[str] | None = Field(None, description="The code of every stage that names none.")
    env: dict[Variable, str] = Field(default_factory=dict, description="Variables for every stage.")
    secrets: Variables = Field(default_factory=list, description="Secret variables for every stage.")
    optional_secrets: Variables = Field(default_factory=list, description="Secrets that are passed only if set.")
    upstream: dict[Key, Upstream] = Field(
        default_factory=dict, description="Stages of other stacks, under names that `needs` and `after` can use."
    )
    stages: dict[Key, Any] = Field(min_length=1)


class Experiment(Outline):
    """What to run."""

    stages: dict[Key, Stage] = Field(min_length=1, description="The jobs, by name.")


KINDS = ("command", "script", "recipe", "roles")
"""A stage has exactly one of these keys."""

GROUP_KEYS = frozenset(
    {"roles", "needs", "after", "gather", "shards", "max_parallel", "output", "shared", "version", "done_when", "files"}
    | {"time_limit", "start_timeout", "stall_timeout", "stop_grace", "restarts", "priority"}
)
"""Keys of the whole group, which a role cannot have."""

OUTSIDE_IDENTITY = frozenset(
    {"time_limit", "start_timeout", "stall_timeout", "stop_grace", "restarts", "max_parallel", "priority", "after"}
    | {"cpus", "memory", "shm", "runtime_env", "secrets", "optional_secrets", "ignore", "kubernetes", "slurm"}
)
"""Keys that do not change what a stage computes."""
