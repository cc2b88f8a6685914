"""The client for a Kubernetes cluster."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from trainstack.diagnostics import Refusal, Rule
from trainstack.targets.kubernetes import kinds, names, pods

from trainstack_backends.backend import Backend, Job
from trainstack_backends.kubernetes.api import Api, context_of
from trainstack_backends.kubernetes.helper import Helper
from trainstack_backends.kubernetes.jobs import JobObjects, read_jobs
from trainstack_backends.kubernetes.namespace import Namespace
from trainstack_backends.kubernetes.pod_state import is_live

if TYPE_CHECKING:
    from trainstack.plan.model import Plan, Step
    from trainstack.spec.cluster import Cluster

NO_NAMESPACE = Rule("no-namespace", "error", "The cluster file's namespace does not exist.")
NO_POD = Rule("no-running-pod", "error", "The rank has no running pod to enter.")


def connect(cluster: Cluster) -> KubernetesBackend:
    return KubernetesBackend(cluster)


class KubernetesBackend(Backend):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.settings = pods.settings_of(cluster)
        self.context = context_of(cluster)
        self.namespace = Namespace(Api(self.context), self.settings.namespace)
        self._helper = Helper(self.namespace, cluster)
        if pods.user_of(self._helper.pod) is None:  # then each image chooses its own
            self.umask = 0

    @cached_property
    def anchor(self) -> kinds.Manifest:
        """A ConfigMap that Kubernetes makes with each namespace, and that its members can read."""
        found = self.namespace.get(kinds.CONFIG_MAP, "kube-root-ca.crt")
        if found is None:
            message = f"the cluster of the context `{self.context}` has no namespace `{self.namespace.name}`"
            raise Refusal(NO_NAMESPACE(message, "make it with `trainstack up --platform`, or name one that exists"))
        return found

    def fingerprint(self) -> str:
        return str(self.anchor["metadata"]["uid"])

    def jobs(self, stack: str) -> list[Job]:
        return read_jobs(self.namespace, stack, kinds.WORKLOADS[self.settings.workload])

    def require(self, plan: Plan, steps: Sequence[Step], *, waits: bool) -> None:
        from trainstack_backends.kubernetes.accounts import require_release_account

        if len(steps) > 1 or any(waits or len(step.roles) > 1 for step in steps):
            require_release_account(self.namespace, self.settings)

    def explain(self, stack: str, jobs: Sequence[Job]) -> dict[str, str]:
        from trainstack_backends.kubernetes.explain import explain

        return explain(self.namespace, stack, jobs, self.settings.order)

    def cancel(self, jobs: Sequence[Job]) -> None:
        grace = max(
            (pod["spec"]["terminationGracePeriodSeconds"] for job in jobs for pod in job.handle.pods), default=0
        )
        self.namespace.delete_and_wait([found for job in jobs for found in job.handle.manifests], grace)

    def workspace_command(self, arguments: Sequence[str], *, terminal: bool = False) -> list[str]:
        self.fingerprint()  # a missing namespace has its own message
        return self._exec(self._helper.running_pod(), arguments, terminal)

    def rank_command(
        self, job: Job, place: Mapping[str, Any], arguments: Sequence[str], *, terminal: bool
    ) -> list[str]:
        objects: JobObjects = job.handle
        for pod in filter(is_live, objects.pods):
            marks = pod["metadata"].get("annotations", {}) | pod["metadata"]["labels"]
            task = marks.get(names.JOB_INDEX, marks.get(names.REPLICA_INDEX))
            if (marks[names.ROLE], task) == (str(place["role_index"]), str(place["task_index"])):
                return self._exec(pod, arguments, terminal)
        raise Refusal(NO_POD(f"that rank of `{job.tag.key}` has no running pod", "`trainstack status` says why"))

    def _exec(self, pod: kinds.Manifest, arguments: Sequence[str], terminal: bool) -> list[str]:
        place = [f"--context={self.context}", f"--namespace={self.namespace.name}"]
        container = f"--container={pod['spec']['containers'][0]['name']}"
        streams = ["--stdin", "--tty"] if terminal else ["--stdin"]
        return ["kubectl", *place, "exec", *streams, container, pod["metadata"]["name"], "--", *arguments]
