"""The service accounts that an experiment stack relies on, and that the platform stack makes."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from trainstack.diagnostics import Refusal, Rule
from trainstack.targets.kubernetes import kinds, names
from trainstack.targets.kubernetes.access import release_account, release_account_gap
from trainstack.targets.kubernetes.yaml_text import as_yaml

from trainstack_backends.kubernetes.api import Forbidden

if TYPE_CHECKING:
    from trainstack.spec.kubernetes import Kubernetes

    from trainstack_backends.kubernetes.namespace import Namespace

NO_RELEASE_ACCOUNT = Rule(
    "no-release-account", "error", "Stages with needs or roles use a release step, whose service account is missing."
)
NO_JOB_ACCOUNT = Rule("no-service-account", "error", "The cluster file's `service_account` does not exist.")


def require_release_account(namespace: Namespace, settings: Kubernetes) -> None:
    if gap := release_account_gap(_account(namespace, names.RELEASE_ACCOUNT), settings.workload, settings.order):
        wanted = as_yaml(release_account(settings.namespace, settings.workload, settings.order))
        message = f"the namespace `{settings.namespace}` {gap}"
        cure = f"run `trainstack up --platform`, or ask an administrator to apply these objects:\n{wanted}"
        raise Refusal(NO_RELEASE_ACCOUNT(f"{message}, which starts later stages and watches roles", cure))


def require_job_account(namespace: Namespace, settings: Kubernetes) -> None:
    if settings.service_account and _account(namespace, settings.service_account) is None:
        message = f"the namespace `{settings.namespace}` has no service account `{settings.service_account}`"
        raise Refusal(NO_JOB_ACCOUNT(message, "run `trainstack up --platform`, or name an account that exists"))


def _account(namespace: Namespace, name: str) -> kinds.Manifest | None:
    with suppress(Forbidden):
        return namespace.get(kinds.SERVICE_ACCOUNT, name)
    return {"metadata": {}}  # it may well be there
