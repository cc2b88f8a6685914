"""A NeMo Curator command on a Dask cluster. The options are those of Curator's `SlurmJobConfig` and `to_script`."""

import re
from typing import Any, Literal

from pydantic import Field

from trainstack.recipes.recipe import CONFLICT, MODEL_CACHE, NEEDS, OUTPUT, Job, Recipe
from trainstack.spec.scalars import BAD_QUANTITY

# The last image with a Dask-based Curator, 0.8.
IMAGE = "nvcr.io/nvidia/nemo:25.04"
_MEMORY_LIMIT = re.compile(r"(?i)auto|[\d.e+ -]*([kmgtp]i?)?b? *|.*\$\{\{.*")


class Curator(Recipe):
    """Starts a scheduler and workers on the stage's nodes, and runs the command once."""

    script_command: str | list[str] = Field(min_length=1, description="Shell text, or a list of arguments.")
    job_dir: str = Field(OUTPUT, description="A shared folder for `logs/` and `profiles/`.")
    container_entrypoint: str | None = Field(None, description="Not run: trainstack starts the cluster itself.")
    device: Literal["cpu", "gpu"] | None = Field(None, description="Default: `gpu` if the stage has GPUs.")
    interface: str | None = Field(None, description="The network interface. Default: the one that peers reach.")
    protocol: Literal["tcp", "ucx"] = Field("tcp", description="How the workers talk.")
    cpu_worker_memory_limit: str = Field("0", description="For each CPU worker. 0 is no limit.")
    rmm_scheduler_pool_size: str = Field("1GB", description="The scheduler's GPU memory pool.")
    rmm_worker_pool_size: str = Field("0.9", description="Each GPU's memory pool: a size, or a share of the GPU.")
    rapids_no_initialize: str = Field("1", description="`RAPIDS_NO_INITIALIZE`.")
    cudf_spill: str = Field("1", description="Whether cuDF spills to host memory.")
    libcudf_cufile_policy: str = Field("OFF", description="`LIBCUDF_CUFILE_POLICY`.")
    add_scheduler_file: bool = Field(True, description="Adds `--scheduler-file=FILE` to the command.")
    add_device: bool = Field(True, description="Adds `--device=DEVICE` to the command.")

    def stage(self, job: Job) -> dict[str, Any]:
        device = self.device or ("gpu" if job.spec.gpus else "cpu")
        if device == "gpu" and not job.spec.gpus:
            job.report(NEEDS, ("with", "device"), "`device: gpu`, but the stage has no GPUs", "set `gpus`")
        if not _MEMORY_LIMIT.fullmatch(self.cpu_worker_memory_limit):
            at, cure = ("with", "cpu_worker_memory_limit"), "write a size such as `30GB`, `auto`, or 0 for no limit"
            job.report(BAD_QUANTITY, at, f"Dask cannot read `{self.cpu_worker_memory_limit}` as a size", cure)
        folder = self.job_dir.rstrip("/") + ("/shard-${{ shard }}" if job.spec.shards > 1 else "")
        for_curator = {
            **self.model_dump(exclude={"script_command", "add_scheduler_file", "add_device"}, exclude_none=True),
            "job_dir": folder,
            "device": device,
            "logdir": f"{folder}/logs",
            "profilesdir": f"{folder}/profiles",
            "scheduler_file": f"{folder}/logs/scheduler.json",
        }
        for_launcher = {
            "device": device,
            "interface": self.interface,
            "protocol": self.protocol,
            "scheduler_file": for_curator["scheduler_file"],
            "memory_limit": self.cpu_worker_memory_limit,
            "rmm_pool_size": self.rmm_worker_pool_size,
            "scheduler_rmm_pool_size": self.rmm_scheduler_pool_size,
            "cudf_spill": "1" if self.cudf_spill.lower() in ("1", "true", "on") else "0",
        }
        env = {name.upper(): value for name, value in for_curator.items()}
        env |= {f"TRAINSTACK_DASK_{name.upper()}": value for name, value in for_launcher.items() if value}
        stage = {"image": IMAGE, "launcher": "dask", "command": self._command(job), "env": MODEL_CACHE | env}
        return stage | ({"processes": max(1, int(job.spec.cpus))} if device == "cpu" and job.spec.cpus else {})

    def _command(self, job: Job) -> list[str]:
        if isinstance(self.script_command, list):
            text, words = 'exec "$@"', self.script_command
        else:
            text, words = self.script_command.strip(), []
        if "${{" in text.replace("$${{", ""):
            cure = "write the command as a list, or pass the value through `env`"
            job.report(CONFLICT, ("with", "script_command"), "a reference cannot be part of shell text", cure)
        text += (
            ' --scheduler-file="$SCHEDULER_FILE"' * self.add_scheduler_file + ' --device="$DEVICE"' * self.add_device
        )
        return ["bash", "-eo", "pipefail", "-c", f'mkdir -p "$LOGDIR" "$PROFILESDIR"\n{text}', "curator", *words]
