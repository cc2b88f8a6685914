"""The Experiment component: one resource for each job of an experiment."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pulumi
import trainstack
from trainstack.diagnostics import Refusal, refuse_on_error
from trainstack.plan.submission import stack_name
from trainstack.targets.settings import code_archive, runner_settings
from trainstack_backends.backend import backend_for
from trainstack_backends.code_changes import code_changes
from trainstack_backends.decide import Decision, decide
from trainstack_backends.deployment import Entry, deployment_text
from trainstack_backends.observe import deployment_file, observe
from trainstack_backends.outputs import workspace_folder
from trainstack_backends.release_history import refuse_stale_lock, release_file
from trainstack_backends.workspace import Workspace
from trainstack_runner.record import store_path

import trainstack_pulumi
from trainstack_pulumi.anchor import anchored
from trainstack_pulumi.provenance import Provenance
from trainstack_pulumi.refusing import refusing, show
from trainstack_pulumi.rollout import Registration, Rollout
from trainstack_pulumi.secrets import missing_secret, secret_value, secrets_in_code

if TYPE_CHECKING:
    from trainstack.plan.model import Code, Plan

Stages = dict[str, dict[str, Any]]

_PLATFORM_MISSING = ("no-namespace", "no-claim")


class Experiment(pulumi.ComponentResource):
    """Runs an experiment on a cluster. Creating it submits jobs; it never waits for them."""

    stages: pulumi.Output[Stages]
    """For each step: its `identity`, `output` folder and swept `params`."""

    def __init__(
        self,
        name: str,
        experiment: str | Path = "experiment.yaml",
        cluster: str | Path | None = None,
        *,
        overrides: Mapping[str, Any] | Sequence[str] = (),
        only: Sequence[str] = (),
        lock: str | Path | None = None,
        warnings: bool = True,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        """`overrides` are as for `--set`. With `only`, just those stages and their needs are touched.

        If the file `lock` exists, its first release is deployed in the place of `experiment`. Without `warnings`,
        what `check` warns of is not shown again.
        """
        awaited = _platforms(opts)
        with refusing():
            self._provenance = Provenance(experiment, cluster, overrides, lock)
            self._plan = plan = self._provenance.plan
            self._backend = backend_for(plan.cluster)
            self._stack = stack_name(plan.experiment, plan.stack)
            self._planned = {key: Entry.of(plan, step, self._backend) for key, step in plan.steps.items()}
            if not awaited:
                self._look()
        self._only = tuple(only)
        show(plan.warnings if warnings else ())
        super().__init__("trainstack:index:Experiment", name, None, opts)
        if release := self._provenance.release:
            pulumi.log.info(f"Locked to release {release.number}, from `{release.origin.stack}`.", self)
        stages: pulumi.Output[Any] = (
            pulumi.Output.all(*awaited).apply(lambda _: self._once_ready(name)) if awaited else self._anchored(name)
        )
        self.stages = stages
        self.register_outputs({"stages": self.stages})

    def _look(self) -> None:
        plan, backend = self._plan, self._backend
        with ThreadPoolExecutor(1) as pool:
            observing = pool.submit(observe, backend, self._stack, self._planned.values())
            self._fingerprint = f"{backend.fingerprint()} {workspace_folder(backend)} {plan.experiment}"
            self._observed = observing.result()
        refuse_stale_lock(self._provenance.release, self._observed, plan.stack)

    def _once_ready(self, name: str) -> pulumi.Output[Stages]:
        with refusing():
            try:
                self._look()
            except Refusal as refusal:
                if not pulumi.runtime.is_dry_run() or refusal.diagnostics[0].code not in _PLATFORM_MISSING:
                    raise
                pulumi.log.info("Its jobs can be previewed once the platform exists.", self)
                return pulumi.Output.from_input(_stages(self._planned))
        return self._anchored(name)

    def _anchored(self, name: str) -> pulumi.Output[Stages]:
        at = self._plan.locate_in_cluster((self._plan.cluster.target,))
        return anchored(self, name, self._fingerprint, at, self._roll_out)

    def _roll_out(self, owner: str) -> Stages:
        plan, release = self._plan, self._provenance.release
        decision = decide(plan, self._planned, self._observed, owner, self._only)
        decision = self._provenance.stamped(decision, self._planned, self._observed)
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        secrets = _secrets(plan, decision)
        rollout = Rollout(
            plan, self._backend, self._stack, owner, now, decision.keep, decision.submit, decision.pending, secrets
        )
        resources = _resources(rollout)
        show([*decision.warnings, *code_changes(plan, decision, self._observed, self._backend)])
        if any(each.step.gpus for each in decision.submit):
            pulumi.log.info(str(trainstack.gpu_hours(plan, {each.step.key for each in decision.submit})), self)
        if release:
            from trainstack_backends.release_code import supply_code

            supply_code(release, set(_codes(decision)), Path(), self._backend, send=not pulumi.runtime.is_dry_run())
        if not pulumi.runtime.is_dry_run():
            self._upload(decision, resources.stored)
            if decision.cancel:
                self._backend.cancel(decision.cancel)
        resources.register(self)
        return _stages(decision.deployment)

    def _upload(self, decision: Decision, stored: Mapping[str, str]) -> None:
        plan, release, texts = self._plan, self._provenance.release, dict(stored)
        for submission in decision.submit:
            texts.update(runner_settings(plan, submission).stored)
        if decision.deployment != self._observed.deployed:
            deployment = deployment_text(decision.deployment.values())
            texts[store_path(plan.workspace, self._provenance.name)] = self._provenance.text
            if release:
                texts[release_file(self._backend, self._stack, release.number)] = deployment
            texts[deployment_file(self._backend, self._stack)] = deployment
        used = [] if release else list(_codes(decision).values())
        if texts or used:
            Workspace(self._backend).upload(texts, {code_archive(plan, code.digest): code for code in used})


def _platforms(opts: pulumi.ResourceOptions | None) -> list[pulumi.Output[Any]]:
    """What resolves when each Platform in `depends_on` has been made."""
    listed = opts.depends_on if opts else None
    resources = listed if isinstance(listed, Sequence) else [listed] if listed else []
    return [each.outputs for each in resources if isinstance(each, trainstack_pulumi.Platform)]


def _codes(decision: Decision) -> dict[str, Code]:
    """Of what is submitted, by digest."""
    return {role.code.digest: role.code for each in decision.submit for role in each.step.roles if role.code}


def _stages(entries: Mapping[str, Entry]) -> Stages:
    return {
        key: {"identity": each.identity, "output": each.output, "params": each.params} for key, each in entries.items()
    }


def _secrets(plan: Plan, decision: Decision) -> dict[str, pulumi.Output[str] | None]:
    kept = {name for job in decision.keep for name in job.secrets}
    new = {name for each in decision.submit for name in each.step.secrets}
    values = {name: secret_value(name) for name in sorted(kept | new)}
    required = {name: role for each in decision.submit for role in each.step.roles for name in role.secrets}
    refuse_on_error(
        missing_secret(name, plan.locate((*role.path, "secrets")))
        for name, role in required.items()
        if values[name] is None
    )
    refuse_on_error(secrets_in_code(new, _codes(decision).values()))
    # To the runner, an empty optional secret is one that is not set.
    return {
        name: pulumi.Output.secret("") if value is None and name not in kept else value
        for name, value in values.items()
    }


def _resources(rollout: Rollout) -> Registration:
    if rollout.plan.cluster.kubernetes:
        from trainstack_pulumi import kubernetes

        return kubernetes.Resources(rollout)
    from trainstack_pulumi import dynamic

    return dynamic.Resources(rollout)
