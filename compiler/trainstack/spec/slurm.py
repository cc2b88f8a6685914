"""The `slurm` sections of a cluster and of a stage."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from trainstack.spec.base import Spec
from trainstack.spec.scalars import AbsolutePath, Duration, Switch, matching


def _option_names(options: dict[str, str | bool]) -> dict[str, str | bool]:
    """`--mail-type`, `mail-type` and `mail_type` are one option."""
    return {name.lstrip("-").replace("_", "-"): value for name, value in options.items()}


class StageSlurm(Spec):
    """Settings for a stage's Slurm job. Other targets ignore them."""

    partition: str | None = Field(None, description="The partition.")
    options: Annotated[dict[str, Switch], AfterValidator(_option_names)] = Field(
        default_factory=dict, description="Any sbatch option by its long name. `true` is a flag; `false` leaves it out."
    )
    srun_args: list[str] = Field(default_factory=list, description="More arguments for srun.")


class Ssh(Spec):
    """How to reach the login node."""

    host: Annotated[
        str, matching(r"[\w\[][\w.@:%\[\]-]*", "a host", "write a name, `user@name` or an alias, with no options")
    ] = Field(description="A host name, or an alias from your SSH config.")
    user: str | None = Field(None, description="The user to log in as.")
    port: int | None = Field(None, ge=1, le=65535, description="The port.")
    identity: str | None = Field(None, description="Path of the private key.")
    config: str | None = Field(None, description="Path of an SSH config file to use in place of `~/.ssh/config`.")
    pre_command: str | None = Field(
        None, description="Shell text to run before each command on the login node, such as `module load slurm`."
    )


def _host_alone(value: object) -> object:
    return {"host": value} if isinstance(value, str) else value


class Slurm(StageSlurm):
    """A Slurm cluster."""

    ssh: Annotated[Ssh, BeforeValidator(_host_alone, json_schema_input_type=str | Ssh)] | None = Field(
        None, description="The login node. Leave it out when trainstack runs there."
    )
    job_dir: AbsolutePath | None = Field(
        None,
        description="A folder that the login node and the nodes share, for scripts, the runner and secrets. "
        "Default: `.trainstack/slurm` in the workspace.",
    )
    account: str | None = Field(None, description="The account to charge.")
    job_name_prefix: (
        Annotated[str, matching(r"[^\x00-\x1f\x7f]{0,200}", "a prefix", "write one line of up to 200 characters")]
        | None
    ) = Field(None, description="Text to put before the name of each job in Slurm's queue.")
    cpu_partition: str | None = Field(None, description="The partition for stages without GPUs.")
    max_time: dict[str, Duration] = Field(default_factory=dict, description="Each partition's time limit.")
    gpu_request: Literal["gpus-per-node", "gres", "none"] = Field("gpus-per-node", description="How to ask for GPUs.")
    container: Literal["pyxis", "apptainer", "none"] = Field("pyxis", description="What runs images.")
    python: str = Field("python3", description="Python 3.8 or later on the login node, and on nodes outside images.")
    setup: str | None = Field(None, description="Shell text that each job runs first, such as `module load apptainer`.")
