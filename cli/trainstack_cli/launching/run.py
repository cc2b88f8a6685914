"""One of the launcher's runs, and its stack."""

from __future__ import annotations

import hashlib
import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
from trainstack.diagnostics import Refusal
from trainstack.importers.launcher.convert import Converted
from trainstack.importers.output import write
from trainstack.project import Project
from trainstack.spec.document import load_document
from trainstack_backends import operations
from trainstack_backends.decide import FOLDER_TAKEN, RUNNING_STAGE, running_stages
from trainstack_backends.deployment import Entry

from trainstack_cli import deploy, resume
from trainstack_cli.selection import select

_KEYS_SHOWN = 3


def launches_folder(project: Project) -> Path:
    """It has a folder for each stack."""
    return project.own_folder / "launches"


def deployed_spec(project: Project, stack: str) -> dict[str, Any]:
    path = project.root / (project.request_of(stack).experiment or "")
    return load_document(path).data if path.is_file() else {}


class Run:
    def __init__(self, converted: Converted, project: Project, cluster: str | None) -> None:
        self.plan = plan = converted.plan
        imported = converted.imported
        # Named by content, so that a launch which is refused leaves the stack with the spec that it had.
        digest = hashlib.sha256(repr(imported.files).encode()).hexdigest()[:12]
        folder = launches_folder(project) / plan.stack / digest
        write(imported, folder)
        self._spec = folder / "experiment.yaml"
        selection = select(str(self._spec), cluster or str(folder / "cluster.yaml"), plan.stack)
        request = selection.request._replace(warned=True)
        self.selection = replace(selection, arguments=("--stack", plan.stack), request=request)
        self._look()

    def check(self, carry_on: bool) -> None:
        """What its `up` would refuse, found before an earlier run's has submitted anything."""
        plan, planned = self.plan, {entry.identity for entry in self._entries.values()}
        replaced = [job for job in self.observed.jobs if job.tag.identity not in planned]
        if next(running_stages(plan, self._entries, self.observed, replaced), None):
            cure = f"Wait for it, or end it with `{self.selection.hint('stop')}`. Then launch with --continue."
            raise Refusal(RUNNING_STAGE(f"`{plan.experiment}` is running with another config{self._changes()}", cure))
        if (taken := self._taken()) and not carry_on:
            message = f"{taken[0].output} holds a run with another config{self._changes()}"
            cure = "Add --continue to carry on from what is there, or choose another run name or results folder."
            raise Refusal(FOLDER_TAKEN(message, cure, plan.locate(("stages", taken[0].stage, "output"))))
        to_run = [plan.steps[key] for key in self.observed.unfinished(self._entries)]
        try:
            self.selection.backend.require(plan, to_run, waits=self._waits())
        except Refusal as refusal:
            # The cluster file is one that the user has never seen.
            whole = shlex.join(["up", "--platform", "--cluster", self.selection.cluster_argument or ""])
            cured = (each._replace(help=each.help.replace("up --platform", whole)) for each in refusal.diagnostics)
            raise Refusal(*cured) from None

    def take_over(self, yes: bool) -> None:
        if taken := self._taken():
            resume.carry_on(self.selection, [entry.stage for entry in taken], yes=yes)
            self._look()

    def submit(self) -> None:
        """Frees what failed or was stopped first, since launching again is how the launcher's users resume."""
        entries = self._entries
        click.echo(f"Run {self.plan.experiment}, as the stack {self.plan.stack}")
        if not self.observed.unfinished(entries):
            when = "before the run ahead of it" if self._waits() else "already"
            again = f"++{next(iter(entries)).partition('-')[0]}.run.version=NEW --continue"
            click.echo(f"Finished {when}, and not run again. To repeat it, add: {again}")
        if retried := operations.retry(self.selection.backend, entries, self.observed, list(entries)):
            click.echo(f"Resuming: {', '.join(retried)}")
        deploy.open_stack(self.selection).up()

    def _look(self) -> None:
        self._entries, self.observed = resume.look(self.selection, self.plan)

    def _waits(self) -> bool:
        return any(map(self.observed.unfinished_upstream, self._entries.values()))

    def _taken(self) -> list[Entry]:
        handovers = operations.handovers(self._entries.values(), self.observed, unfinished_only=False)
        return [each.entry for each in handovers if not each.is_optional]

    def _changes(self) -> str:
        """Names the keys of the job's config that differ from those of the stack's last launch."""
        old, new = deployed_spec(self.selection.project, self.plan.stack), load_document(self._spec).data
        keys = [
            key
            for name, stage in old.get("stages", {}).items()
            for file, config in stage.get("files", {}).items()
            for key in _differing(config, new["stages"].get(name, {}).get("files", {}).get(file), ())
            if key
        ]
        return f" (changed: {', '.join(keys[:_KEYS_SHOWN])}{', ...' * (len(keys) > _KEYS_SHOWN)})" if keys else ""


def _differing(old: Any, new: Any, path: tuple[str, ...]) -> list[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        return [each for key in old | new for each in _differing(old.get(key), new.get(key), (*path, key))]
    return [] if old == new else [".".join(path)]
