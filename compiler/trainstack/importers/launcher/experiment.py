"""Some of the launcher's runs, as an experiment file."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from trainstack.importers.launcher import clusters
from trainstack.importers.launcher.context import Context, Job
from trainstack.importers.launcher.drafts import Draft
from trainstack.importers.launcher.environment import Environment
from trainstack.importers.launcher.runs import Run, order, predecessors
from trainstack.importers.launcher.tree import Section
from trainstack.plan.model import KeyPath
from trainstack.spec.experiment import Upstream

_LONGEST_NAME = 60
_LEFT_OUT = {
    "enable_vboost": "It needs root outside the container. Run `nvidia-smi boost-slider --vboost 1` in Slurm's prolog.",
    "api_log": "Put `apiLog.sh` before the command in the spec's script.",
}


class Link(NamedTuple):
    """A job of an earlier run, in that run's own stack."""

    upstream: Upstream
    shared: bool


def experiment_file(
    context: Context, environment: Environment, runs: Sequence[Run], upstream: Mapping[str, Link]
) -> Draft:
    """`upstream` has what the first of the runs waits for."""
    tree = context.tree
    for key, why in _LEFT_OUT.items():
        if setting := tree.section(key):
            context.leave_out(setting, why)
    specs: dict[str, Any] = {}
    origins: dict[KeyPath, str] = {(): "stages"}
    for index, run in enumerate(runs):
        before = predecessors(runs[:index]) or {name: link.shared for name, link in upstream.items()}
        for name, waits in order(run, before).items():
            specs[name] = waits | _stage(context, environment, run.jobs[name], run.settings)
            origins["stages", name] = run.stage
            origins["stages", name, "training"] = origins["stages", name, "model"] = f"{run.stage}.model"
    spec = {
        "name": _name(runs),
        "image": tree.section("container") if context.cluster.containerised else None,
        "env": environment.values,
        "secrets": list(environment.secrets),
        "upstream": {name: link.upstream.model_dump() for name, link in upstream.items()},
        "stages": specs,
    }
    return Draft(tree, spec, origins)


def _name(runs: Sequence[Run]) -> Section:
    """The stack is named after the experiment, so each run, or each list of runs, has its own."""
    name = ".".join(run.name.text() for run in runs)
    if len(name) > _LONGEST_NAME:
        name = f"{name[: _LONGEST_NAME - 9]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
    return runs[0].name.holding(name)


def _job_name(context: Context, run_name: Section) -> str:
    prefix = context.tree.section("cluster.job_name_prefix").value if context.cluster.slurm else None
    return f"{prefix or ''}{run_name.text()}"


def _stage(context: Context, environment: Environment, job: Job, stage_run: Section) -> dict[str, Any]:
    run, keys = job.run or stage_run, dict(job.keys)
    spec = {
        "time_limit": _time_limit(run["time_limit"]),
        "version": stage_run["version"],
        "output": keys.pop("output", None),
    }
    with_gpus = any(part.keys.get("gpus") for part in (job, *job.roles.values()))
    if context.cluster.slurm:
        spec |= {"cpus": job.slurm_cpus, "slurm": keys.pop("slurm", {}) | _slurm(context, job, run, with_gpus)}
    if context.cluster.kubernetes and with_gpus:
        spec["shm"] = clusters.shared_memory(context.tree)
    roles = {name: _process(environment, role, role.keys) for name, role in job.roles.items()}
    files = job.files | {name: file for role in job.roles.values() for name, file in role.files.items()}
    return spec | _process(environment, job, keys) | {"roles": roles, "files": files}


def _process(environment: Environment, job: Job, keys: dict[str, Any]) -> dict[str, Any]:
    if not job.script:
        return keys
    said = {key: value for key, value in keys.items() if (key, value) not in (("nodes", 1), ("shards", 1))}
    script = "".join(f"{line}\n" for line in (*environment.exports, *job.script))
    return said | {"runtime_env": environment.tuning, "script": script}


def _time_limit(limit: Section) -> Section:
    if isinstance(limit.value, int):
        cure = 'Write it in quotes, as "4:00:00". Unquoted, YAML reads 4:00:00 as 14400, which Slurm takes for minutes.'
        raise limit.refusal(f"is the number {limit.value}", cure)
    return limit


def _slurm(context: Context, job: Job, run: Section, with_gpus: bool) -> dict[str, Any]:
    cluster = context.tree.section("cluster")
    settings = cluster.pick(*clusters.WHOLE_NODE_OPTIONS) if with_gpus else {}
    settings |= {"job_name": run["name"].holding(_job_name(context, run["name"])), "dependency": run["dependency"]}
    settings |= {key: value for key, value in (job.node_options.items() if job.node_options else {}).items() if value}
    if job.roles and run["dependency"].value == "singleton":
        # Its parts share one name, and could wait for each other. The lease on its folder keeps two runs apart.
        del settings["dependency"]
    partition = settings.pop("partition", None)
    if partition and partition.value == "luna" and cluster["partition"].value != "luna":
        context.leave_out(partition, "`luna` is a partition of NVIDIA's own, so the cluster's is used.")
        partition = None
    return {"partition": partition, "options": clusters.sbatch_options(settings)}
