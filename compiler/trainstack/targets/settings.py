"""What the runner is given: its own source, and its settings as JSON. They are the same on every target."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import trainstack_runner
from trainstack_runner.record import store_path

if TYPE_CHECKING:
    from trainstack.plan.model import Plan, Role, Step
    from trainstack.plan.submission import Submission

# Linux refuses an environment variable of more than 128 KiB, and Kubernetes' escapes can double the text.
_INLINE_BYTES = 60_000


class RunnerSource(NamedTuple):
    digest: str
    files: Mapping[str, str]
    """One flat folder of any name. `python3 FOLDER run` starts it."""


class Settings(NamedTuple):
    variable: str
    """The value of TRAINSTACK_SETTINGS."""
    stored: Mapping[str, str]
    """Path in the workspace -> text that must be there before the job starts."""


@cache
def runner_source() -> RunnerSource:
    paths = sorted(Path(trainstack_runner.__file__).parent.glob("*.py"))
    files = {path.name: path.read_text(encoding="utf-8") for path in paths if not path.name.startswith("agent")}
    return RunnerSource(_digest(json.dumps(files))[:10], files)


def runner_settings(plan: Plan, submission: Submission) -> Settings:
    step = submission.step
    settings = {
        "job": submission.name,
        "experiment": plan.experiment,
        "stack": plan.stack,
        "stage": step.stage,
        "params": step.params,
        "identity": step.identity,
        "output": step.output,
        "shard_count": step.shards,
        "shards": None if len(submission.shards) == step.shards else submission.shards,
        "needs": [_need(plan, plan.steps[key], step.gather) for key in step.needs],
        "upstream": upstream_folders(step),
        "gather": step.gather,
        "roles": [_role(plan, role) for role in step.roles],
        "digests": submission.digests,
        "files": step.files,
        "done_when": step.done_when,
        "time_limit": step.time_limit,
        "start_timeout": step.start_timeout,
        "stall_timeout": step.stall_timeout,
        "stop_grace": step.stop_grace,
        "restarts": step.restarts,
    }
    text = json.dumps(_without_blanks(settings), separators=(",", ":"), sort_keys=True)
    return Settings(text, {}) if len(text) <= _INLINE_BYTES else stored_settings(plan, text)


def stored_settings(plan: Plan, text: str) -> Settings:
    """Settings that travel through the workspace's store, and not in the job itself."""
    path = store_path(plan.workspace, f"{_digest(text)}.json")
    return Settings(f"@{path}", {path: text})


def code_archive(plan: Plan, digest: str) -> str:
    return store_path(plan.workspace, f"{digest}.tar")


def upstream_folders(step: Step) -> list[dict[str, str]]:
    return [{"output": other.output, "identity": other.identity} for other in step.upstream.values()]


def _need(plan: Plan, need: Step, gathered: bool) -> dict[str, Any]:
    folder: dict[str, Any] = {"output": need.output, "identity": need.identity}
    if gathered:
        after = [_need(plan, plan.steps[key], False) for key in need.needs]
        folder.update(stage=need.stage, params=need.params, shard_count=need.shards, needs=after)
    return folder


def _role(plan: Plan, role: Role) -> dict[str, Any]:
    # Only an image has a working directory of its own, and Apptainer ignores it.
    site = plan.cluster.slurm
    has_workdir = plan.cluster.containerised and not (site and site.container == "apptainer")
    return _without_blanks(
        {
            "start_in_output": not has_workdir and not role.code,
            "name": role.name,
            "service": role.service,
            "launcher": role.launcher,
            "command": role.command,
            "script": role.script,
            "image": role.image,
            "code": role.code and code_archive(plan, role.code.digest),
            "env": role.env,
            "secrets": role.secrets,
            "optional_secrets": role.optional_secrets,
            "nodes": role.nodes,
            "gpus": role.gpus,
            "processes": role.processes,
        }
    )


def _without_blanks(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value}


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
