"""Reasons for waiting that a job's own objects do not give: those in events, in Kueue and in the release step."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from trainstack.targets.kubernetes import kinds, names
from trainstack.targets.kubernetes.kinds import Manifest
from trainstack_runner.release_failure import condition

from trainstack_backends.backend import Job
from trainstack_backends.kubernetes import pod_state
from trainstack_backends.kubernetes.jobs import JobObjects, is_suspended
from trainstack_backends.kubernetes.namespace import Namespace


def explain(namespace: Namespace, stack: str, jobs: Sequence[Job], order: str) -> dict[str, str]:
    evidence = Evidence(namespace)
    waiting = [job for job in jobs if job.state == "queued" or (job.state == "running" and _lacks_pods(job.handle))]
    reasons = {job.name: job.reason or evidence.why_queued(job.handle) for job in waiting}
    if held := [job.name for job in jobs if job.state == "held"]:
        reasons |= dict.fromkeys(held, evidence.why_nothing_is_released(stack, order))
    return {name: reason for name, reason in reasons.items() if reason}


def _lacks_pods(objects: JobObjects) -> bool:
    """Whether a role or shard of a job that has begun may still be waiting."""
    roles = {pod["metadata"]["labels"][names.ROLE] for pod in objects.pods if pod_state.is_live(pod)}
    return len(roles) < len(objects.workloads) or any(pod["status"]["phase"] == "Pending" for pod in objects.pods)


class Evidence:
    """Each source is read at most once, however many jobs ask."""

    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace

    def why_queued(self, objects: JobObjects) -> str:
        for workload in objects.workloads:
            if is_suspended(workload):
                return self._why_suspended(workload)
        pending = [pod for pod in objects.pods if pod["status"]["phase"] == "Pending"]
        warnings = filter(None, map(self.warning, [*pending, *objects.workloads]))
        return next(warnings, "its pods are starting" if pending else "")

    def why_nothing_is_released(self, stack: str, order: str) -> str:
        release = self._namespace.get(kinds.RELEASE_STEPS[order], names.release_name(stack))
        if release is None:
            return "nothing is there to release it; `trainstack up` makes the release step again"
        selector = f"{names.STACK}={stack},{names.HELPER}"
        pods = self._namespace.items(kinds.POD, labelSelector=selector, fieldSelector="status.phase=Pending")
        reasons = [pod_state.start_failure(pod) or pod_state.scheduling_failure(pod) for pod in pods]
        if not pods and order != "argo":
            status = release["status"]
            reasons = [] if status.get("active") or status.get("succeeded") else [self.warning(release)]
        return next((f"the pod that releases it cannot start: {reason}" for reason in reasons if reason), "")

    def warning(self, found: Manifest) -> str:
        """From the latest event that says why an object's pods are not made, or a pod's volumes not mounted."""
        name, made = found["metadata"]["name"], found["metadata"]["creationTimestamp"]
        # The second name is that of the Job under a JobSet.
        events = [*self._warnings[name], *self._warnings[f"{name}-{names.REPLICATED_JOB}-0"]]
        events = [event for event in events if (event.get("lastTimestamp") or "") >= made]
        if not events:
            return ""
        message: str = max(events, key=lambda event: event["lastTimestamp"])["message"]
        if "quota" in message:
            return f"the namespace's quota does not allow it: {message.rpartition('is forbidden: ')[2]}"
        return f"it cannot start: {message}"

    def _why_suspended(self, workload: Manifest) -> str:
        queue = workload["metadata"]["labels"].get(names.QUEUE)
        if queue is None:
            return "someone has suspended its job"
        entry = self._kueue_entries.get(workload["metadata"]["uid"])
        if entry is None:
            return (
                f"Kueue has not taken it into the queue `{queue}`; is Kueue running, and managing {workload['kind']}s?"
            )
        if condition(entry, "QuotaReserved"):
            return f"the queue `{queue}` is admitting it"
        conditions = entry.get("status", {}).get("conditions", ())
        details = [f": {found['message']}" for found in conditions if found["type"] == "QuotaReserved"]
        return f"it waits for quota in the queue `{queue}`{''.join(details)}"

    @cached_property
    def _kueue_entries(self) -> dict[str, Manifest]:
        entries = self._namespace.visible_items(kinds.KUEUE_WORKLOAD)
        return {owner["uid"]: entry for entry in entries for owner in entry["metadata"].get("ownerReferences", ())}

    @cached_property
    def _warnings(self) -> dict[str, list[Manifest]]:
        by_name = defaultdict(list)
        for event in self._namespace.visible_items(kinds.EVENT, fieldSelector="type=Warning"):
            if event.get("reason", "").startswith(("FailedCreate", "FailedMount", "FailedAttach")):
                by_name[event["involvedObject"].get("name", "")].append(event)
        return by_name
