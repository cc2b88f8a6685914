"""The release step's object: a Job of one pod, or an Argo Workflow with a task for each stage."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from trainstack_runner import exits
from trainstack_runner.release_failure import NO_PYTHON

from trainstack.plan.submission import object_name
from trainstack.targets.kubernetes import kinds, names, pods
from trainstack.targets.kubernetes.kinds import Kind, Manifest
from trainstack.targets.kubernetes.stack import Stack
from trainstack.targets.kubernetes.workloads import failure_policy, kind_for, release_patch
from trainstack.targets.settings import stored_settings, upstream_folders

if TYPE_CHECKING:
    from trainstack.plan.model import Step
    from trainstack.plan.submission import Submission

_RETRIES = 1000


class Watched(NamedTuple):
    """A job whose step has not ended."""

    submission: Submission
    kind: Kind
    held: bool
    submitted: str

    @classmethod
    def new(cls, stack: Stack, submission: Submission) -> Watched:
        return cls(submission, kind_for(stack, submission), bool(submission.after), stack.submitted)

    @property
    def needs_release_step(self) -> bool:
        return self.held or len(self.submission.step.roles) > 1

    @property
    def token(self) -> str:
        """Short, because one annotation lists those of all the jobs that a release step covers."""
        return hashlib.sha256(f"{self.submission.name} {self.submitted}".encode()).hexdigest()[:8]


def release_object(stack: Stack, jobs: Sequence[Watched]) -> tuple[Manifest, Mapping[str, str]]:
    """The object, and the files that must be in the workspace before it starts."""
    settings = stored_settings(stack.plan, json.dumps(_settings(stack, jobs), separators=(",", ":")))
    annotations = {
        names.SUBMITTED: stack.submitted,
        names.RUNNER: stack.runner,
        names.COVERS: " ".join(job.token for job in jobs) if stack.submitted else "",
    }
    pod = pods.running(
        pods.helper_pod(stack.plan.cluster),
        [pods.RUNNER_FOLDER, "release"],
        labels={names.STACK: stack.name, names.HELPER: "release"},
        env=pods.variables({"TRAINSTACK_SETTINGS": settings.variable}),
        runner=stack.runner,
        serviceAccountName=names.RELEASE_ACCOUNT,
        automountServiceAccountToken=True,
    )
    metadata = stack.metadata(names.release_name(stack.name), pod["metadata"]["labels"], annotations)
    if stack.settings.order == "argo":
        return kinds.WORKFLOW.manifest(metadata, spec=_workflow(stack, jobs, pod)), settings.stored
    spec = {"backoffLimit": _RETRIES, "podFailurePolicy": failure_policy(), "template": pod}
    return kinds.JOB.manifest(metadata, spec=spec), settings.stored


def _settings(stack: Stack, jobs: Sequence[Watched]) -> Manifest:
    """As `trainstack_runner.release` reads them: the jobs and their needs, each after all that it needs."""
    by_key = {job.submission.step.key: job for job in jobs}
    wanted = {*by_key, *(need for job in jobs for need in job.submission.step.needs)}
    steps = []
    for key, step in stack.plan.steps.items():
        if key in wanted:
            entry: Manifest = {"key": key, "output": step.output, "identity": step.identity}
            steps.append(entry | _job_settings(stack, by_key[key]) if key in by_key else entry)
    patches = {kind.name: release_patch(stack, kind) for kind in sorted({job.kind for job in jobs})}
    return {"steps": steps, "held_label": names.HELD, "patches": patches}


def _job_settings(stack: Stack, job: Watched) -> Manifest:
    submission, step = job.submission, job.submission.step
    objects = [
        {
            "path": job.kind.path(stack.settings.namespace, names.role_name(submission.name, role.name, index)),
            "service": role.service,
        }
        for index, role in enumerate(step.roles)
    ]
    return {
        "job": submission.name,
        "task": _task(step.stage),
        "experiment": stack.plan.experiment,
        "stack": stack.plan.stack,
        "stage": step.stage,
        "params": step.params,
        "shard_count": step.shards,
        "attempt": submission.attempt,
        "shards": submission.shards,
        "needs": step.needs,
        "upstream": upstream_folders(step),
        "gather": step.gather,
        "held": job.held,
        "kind": job.kind.name,
        "objects": objects,
    }


def _workflow(stack: Stack, jobs: Sequence[Watched], pod: Manifest) -> Manifest:
    rest = dict(pod["spec"])
    container, *_ = rest.pop("containers")
    stage = {"name": "TRAINSTACK_RELEASE_TASK", "value": "{{inputs.parameters.stage}}"}
    task = {
        "name": "release",
        "inputs": {"parameters": [{"name": "stage"}]},
        "metadata": pod["metadata"],
        "container": {**container, "name": "main", "env": [*container["env"], stage]},
        "retryStrategy": {
            "limit": str(_RETRIES),
            "retryPolicy": "Always",
            "expression": f"lastRetry.exitCode != '{exits.FAILED}' && lastRetry.exitCode != '{NO_PYTHON}'",
            "backoff": {"duration": "2s"},
        },
    }
    return {
        "entrypoint": "stages",
        "serviceAccountName": rest.pop("serviceAccountName"),
        "volumes": rest.pop("volumes"),
        "podSpecPatch": json.dumps(rest),
        "templates": [
            {"name": "stages", "dag": {"failFast": False, "tasks": _tasks(job.submission.step for job in jobs)}},
            task,
        ],
    }


def _tasks(pending: Iterable[Step]) -> list[Manifest]:
    stages: dict[str, list[Step]] = {}
    for step in pending:
        stages.setdefault(step.stage, []).append(step)
    stage_of = {step.key: stage for stage, steps in stages.items() for step in steps}
    tasks = []
    for stage, steps in stages.items():
        name = _task(stage)
        task = {"name": name, "template": "release", "arguments": {"parameters": [{"name": "stage", "value": name}]}}
        # A task waits only for stages that each of its points needs whole, so no point waits for another's needs.
        common = set(steps[0].needs).intersection(*(step.needs for step in steps))
        before = sorted({stage_of[key] for key in common if key in stage_of})
        ends = ("Succeeded", "Failed", "Errored", "Omitted") if steps[0].gather else ("Succeeded",)
        conditions = [
            "(" + " || ".join(f"{_task(need)}.{end}" for end in ends) + ")"
            for need in before
            if all(step.key in common for step in stages[need])
        ]
        tasks.append(task | {"depends": " && ".join(conditions)} if conditions else task)
    return tasks


def _task(stage: str) -> str:
    return stage if names.slug(stage) == stage and stage[0].isalpha() else object_name(stage)
