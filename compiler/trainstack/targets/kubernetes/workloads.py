"""The objects that run one submission: for each role, one of the cluster's workload kind."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from trainstack_runner import exits
from trainstack_runner.release_failure import NO_PYTHON

from trainstack.targets.kubernetes import kinds, names, pods
from trainstack.targets.kubernetes.kinds import Kind, Manifest
from trainstack.targets.kubernetes.stack import Stack

if TYPE_CHECKING:
    from trainstack.plan.model import Role
    from trainstack.plan.submission import Submission

FINAL_EXITS = (exits.FAILED, exits.NEEDS_UNMET, NO_PYTHON)
"""A pod that exits with one of these fails its job. After any other failure it is made again."""

# training-operator makes a pod again only if its exit code is 128 or more.
_RETRYABLE_EXIT = f"""\
import signal, subprocess, sys
runner = subprocess.Popen([sys.executable, *sys.argv[1:]])
signal.signal(signal.SIGTERM, lambda *_: runner.terminate())
code = runner.wait()
sys.exit(code if code in {(exits.ENDED, *FINAL_EXITS)} else 128 + abs(code) % 128)
"""


class _Group(NamedTuple):
    """The pods of one role."""

    metadata: Manifest
    pod: Manifest
    completions: int
    parallelism: int
    suspended: bool


def kind_for(stack: Stack, submission: Submission) -> Kind:
    kind = kinds.WORKLOADS[stack.settings.workload]
    # These two run all their pods at once, and take one pod's end for the group's.
    return kinds.JOB if submission.step.shards > 1 and kind in (kinds.PYTORCH_JOB, kinds.TRAIN_JOB) else kind


def job_objects(stack: Stack, submission: Submission, runner_settings: str) -> list[Manifest]:
    """In the order in which to make them. `runner_settings` is the value of TRAINSTACK_SETTINGS."""
    step = submission.step
    kind = kind_for(stack, submission)
    objects = []
    for index, role in enumerate(step.roles):
        labels = {names.STACK: stack.name, names.JOB: submission.name, names.ROLE: str(index)}
        pod = _runner_pod(stack, submission, role, kind, labels, runner_settings)
        metadata = stack.metadata(
            names.role_name(submission.name, role.name, index),
            {**pod["metadata"]["labels"], **_queue_labels(stack, submission)},
            _tag(stack, submission),
        )
        copies = len(submission.shards)
        suspended = bool(submission.after or stack.settings.queue)
        group = _Group(metadata, pod, copies * role.nodes, min(copies, step.max_parallel) * role.nodes, suspended)
        objects += _BUILDERS[kind](group)
    return objects


def release_patch(stack: Stack, kind: Kind) -> Manifest:
    """The one edit that a submitted job ever gets. Under Kueue it joins the queue, and Kueue resumes it."""
    if stack.settings.queue:
        return {"metadata": {"labels": {names.HELD: None, names.QUEUE: stack.settings.queue}}}
    spec: Manifest = {"runPolicy": {"suspend": False}} if kind is kinds.PYTORCH_JOB else {"suspend": False}
    return {"metadata": {"labels": {names.HELD: None}}, "spec": spec}


def failure_policy() -> Manifest:
    return {
        "rules": [
            {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]},
            {"action": "FailJob", "onExitCodes": _exit_codes(*FINAL_EXITS)},
            {"action": "Ignore", "onExitCodes": _exit_codes(exits.QUEUE_AGAIN)},
        ]
    }


def _exit_codes(*codes: int) -> Manifest:
    return {"containerName": names.CONTAINER, "operator": "In", "values": list(codes)}


def _runner_pod(
    stack: Stack, submission: Submission, role: Role, kind: Kind, labels: dict[str, str], runner_settings: str
) -> Manifest:
    template = pods.role_pod(stack.plan, submission.step, role)
    template["spec"]["containers"][0]["image"] = submission.pinned(role.image or "")
    arguments = [pods.RUNNER_FOLDER, "run"]
    index = f"metadata.annotations['{names.JOB_INDEX}']"
    if kind is kinds.PYTORCH_JOB:
        arguments = ["-c", _RETRYABLE_EXIT, *arguments]
        index = f"metadata.labels['{names.REPLICA_INDEX}']"
    env = [
        *pods.variables({"TRAINSTACK_SETTINGS": runner_settings, "TRAINSTACK_ROLE_INDEX": labels[names.ROLE]}),
        {"name": "TRAINSTACK_TASK_INDEX", "valueFrom": {"fieldRef": {"fieldPath": index}}},
        {"name": "TRAINSTACK_ADDRESS", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
        *(stack.secret_variable(name, optional=False) for name in role.secrets),
        *(stack.secret_variable(name, optional=True) for name in role.optional_secrets if name not in role.secrets),
    ]
    return pods.running(template, arguments, labels=labels, env=env, runner=stack.runner, subdomain=stack.name)


def _queue_labels(stack: Stack, submission: Submission) -> dict[str, str]:
    labels = {names.HELD: "true"} if submission.after else {}
    if queue := stack.settings.queue:
        labels[names.QUEUE] = names.HELD_QUEUE if submission.after else queue
        if submission.step.priority:
            labels[names.QUEUE_PRIORITY] = submission.step.priority
    return labels


def _tag(stack: Stack, submission: Submission) -> dict[str, str]:
    step = submission.step
    return {
        names.STEP: step.key,
        names.IDENTITY: step.identity,
        names.ATTEMPT: str(submission.attempt),
        names.REVISION: step.revision,
        names.SUBMITTED: stack.submitted,
        names.RUNNER: stack.runner,
        names.SECRETS: " ".join(sorted(step.secrets)),
    }


def _indexed(group: _Group) -> Manifest:
    return {
        "completionMode": "Indexed",
        "completions": group.completions,
        "parallelism": group.parallelism,
        # Only a net under the runner, which bounds restarts and lost nodes itself.
        "backoffLimit": 50 + 10 * group.completions,
        "podFailurePolicy": failure_policy(),
        "template": group.pod,
    }


def _set_of_one(group: _Group) -> Manifest:
    return {
        # The stack has its own Service.
        "network": {"enableDNSHostnames": False},
        "replicatedJobs": [{"name": names.REPLICATED_JOB, "replicas": 1, "template": {"spec": _indexed(group)}}],
    }


def _job(group: _Group) -> list[Manifest]:
    return [kinds.JOB.manifest(group.metadata, spec={"suspend": group.suspended, **_indexed(group)})]


def _jobset(group: _Group) -> list[Manifest]:
    return [kinds.JOBSET.manifest(group.metadata, spec={"suspend": group.suspended, **_set_of_one(group)})]


def _pytorch_job(group: _Group) -> list[Manifest]:
    main, *others = group.pod["spec"]["containers"]
    pod_spec = {**group.pod["spec"], "containers": [{**main, "name": names.PYTORCH_CONTAINER}, *others]}
    del pod_spec["restartPolicy"]
    # With no Master the job ends when every pod has, and gets no init container from another registry.
    workers = {"replicas": group.completions, "restartPolicy": "ExitCode", "template": {**group.pod, "spec": pod_spec}}
    spec = {
        "runPolicy": {"suspend": group.suspended, "cleanPodPolicy": "Running"},
        "pytorchReplicaSpecs": {"Worker": workers},
    }
    return [kinds.PYTORCH_JOB.manifest(group.metadata, spec=spec)]


def _train_job(group: _Group) -> list[Manifest]:
    reference = {"apiGroup": kinds.TRAINING_RUNTIME.group, "kind": "TrainingRuntime", "name": group.metadata["name"]}
    runtime_metadata = {**group.metadata, "labels": group.pod["metadata"]["labels"]}
    return [
        kinds.TRAINING_RUNTIME.manifest(runtime_metadata, spec={"template": {"spec": _set_of_one(group)}}),
        kinds.TRAIN_JOB.manifest(group.metadata, spec={"suspend": group.suspended, "runtimeRef": reference}),
    ]


_BUILDERS: dict[Kind, Callable[[_Group], list[Manifest]]] = {
    kinds.JOB: _job,
    kinds.JOBSET: _jobset,
    kinds.PYTORCH_JOB: _pytorch_job,
    kinds.TRAIN_JOB: _train_job,
}
