"""The kinds of object that an experiment stack makes or reads."""

from __future__ import annotations

from typing import Any, NamedTuple

Manifest = dict[str, Any]


class Kind(NamedTuple):
    api_version: str
    name: str
    plural: str

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def path(self, namespace: str, name: str = "") -> str:
        """In the API server, of one object or of all in the namespace."""
        root = "apis" if self.group else "api"
        return f"/{root}/{self.api_version}/namespaces/{namespace}/{self.plural}/{name}".rstrip("/")

    def manifest(self, metadata: Manifest, **fields: Any) -> Manifest:
        return {"apiVersion": self.api_version, "kind": self.name, "metadata": metadata, **fields}


JOB = Kind("batch/v1", "Job", "jobs")
JOBSET = Kind("jobset.x-k8s.io/v1alpha2", "JobSet", "jobsets")
PYTORCH_JOB = Kind("kubeflow.org/v1", "PyTorchJob", "pytorchjobs")
TRAIN_JOB = Kind("trainer.kubeflow.org/v1alpha1", "TrainJob", "trainjobs")
TRAINING_RUNTIME = Kind("trainer.kubeflow.org/v1alpha1", "TrainingRuntime", "trainingruntimes")
WORKFLOW = Kind("argoproj.io/v1alpha1", "Workflow", "workflows")
KUEUE_WORKLOAD = Kind("kueue.x-k8s.io/v1beta2", "Workload", "workloads")
CLAIM = Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims")
CONFIG_MAP = Kind("v1", "ConfigMap", "configmaps")
EVENT = Kind("v1", "Event", "events")
POD = Kind("v1", "Pod", "pods")
SECRET = Kind("v1", "Secret", "secrets")
SERVICE = Kind("v1", "Service", "services")
SERVICE_ACCOUNT = Kind("v1", "ServiceAccount", "serviceaccounts")

WORKLOADS = {"job": JOB, "jobset": JOBSET, "kubeflow": PYTORCH_JOB, "trainer": TRAIN_JOB}
"""By the cluster file's `workload`."""
RELEASE_STEPS = {"builtin": JOB, "argo": WORKFLOW}
"""By the cluster file's `order`."""

_BY_NAME = {kind.name: kind for kind in list(globals().values()) if isinstance(kind, Kind)}


def kind_of(manifest: Manifest) -> Kind:
    return _BY_NAME[manifest["kind"]]
