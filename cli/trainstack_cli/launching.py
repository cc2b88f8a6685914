"""NeMo Launcher's runs as stacks: all are checked, then each is resumed or submitted, and then followed."""

from __future__ import annotations

import hashlib
from collections.abc import Collection
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import click
from trainstack.diagnostics import Refusal, refuse_on_error
from trainstack.importers.launcher.convert import Converted, Converter
from trainstack.importers.launcher.experiment import Link
from trainstack.importers.output import write
from trainstack.project import Project
from trainstack.spec.document import load_document
from trainstack.spec.experiment import Upstream
from trainstack.spec.scalars import is_within
from trainstack_backends import operations
from trainstack_backends.decide import FOLDER_TAKEN, running_stages
from trainstack_backends.deployment import Entry
from trainstack_backends.states import ACTIVE, step_states
from trainstack_runner.record import FINISHED

from trainstack_cli import deploy, resume
from trainstack_cli.follow import follow
from trainstack_cli.selection import select


def launch(
    converter: Converter, whole: Converted, cluster: str | None, *, carry_on: bool, yes: bool, detach: bool
) -> None:
    runs = _runs(converter, whole, cluster)
    for run in runs:
        run.check(carry_on)
    for run in runs:
        run.take_over(yes)
    began = datetime.now(UTC)
    for run in runs:
        run.submit()
        for stack in run.followers_left_behind({each.selection.stack for each in runs}):
            again = f"`trainstack up --stack {stack}`, or launch both runs together"
            click.echo(f"The stack {stack} was waiting for this run's earlier job. To queue it again, use {again}.")
    click.echo("\n  ".join(["Submitted. To look later:", *(run.selection.hint("status") for run in runs)]))
    finished = [] if detach else [follow(run.selection, logs_since=began) for run in runs]
    if not all(finished):
        click.echo("Not everything has finished. The same command resumes it.", err=True)
        raise click.exceptions.Exit(1)


def _runs(converter: Converter, whole: Converted, cluster: str | None) -> list[_Run]:
    project = Project.holding(Path())
    apart = converter.apart({})
    # Splitting a stack that has all these runs would submit its live jobs a second time.
    if len(apart) > 1 and project.request_of(whole.plan.stack).experiment:
        return [_Run(whole, project, cluster)]
    first = _Run(apart[0], project, cluster)
    if kept := first.standing_links({each.plan.stack for each in apart}):
        apart = converter.apart(kept)
        first = _Run(apart[0], project, cluster)
    return [first, *(_Run(each, project, cluster) for each in apart[1:])]


def _launches(project: Project) -> Path:
    """It has a folder for each stack."""
    return project.own_folder / "launches"


class _Run:
    def __init__(self, converted: Converted, project: Project, cluster: str | None) -> None:
        self._plan = plan = converted.plan
        # Named by content, so that a launch which is refused leaves the stack with the spec that it had.
        digest = hashlib.sha256(repr(converted.imported.files).encode()).hexdigest()[:12]
        folder = _launches(project) / plan.stack / digest
        write(converted.imported, folder)
        selection = select(str(folder / "experiment.yaml"), cluster or str(folder / "cluster.yaml"), plan.stack)
        request = selection.request._replace(warned=True)
        self.selection = replace(selection, arguments=("--stack", plan.stack), request=request)
        self._look()

    def standing_links(self, launched: Collection[str]) -> dict[str, Link]:
        """What it was last launched after, unless that would now keep it from running.

        So launching a run alone neither starts it early nor makes it other work.
        """
        deployed, shared = self._observed.deployed.values(), f"{self._plan.workspace}/shared"
        is_active = any(each.state in ACTIVE for each in step_states(deployed, self._observed).values())
        if not is_active and any(map(self._observed.unfinished_upstream, deployed)):
            return {}
        return {
            name: Link(
                Upstream(**{key: other[key] for key in Upstream.model_fields}), is_within(other["output"], shared)
            )
            for entry in deployed
            for name, other in entry.upstream.items()
            if other["stack"] not in launched
        }

    def check(self, carry_on: bool) -> None:
        """What its `up` would refuse, found before an earlier run's has submitted anything."""
        plan, planned = self._plan, {entry.identity for entry in self._entries.values()}
        replaced = [job for job in self._observed.jobs if job.tag.identity not in planned]
        if running := next(running_stages(plan, self._entries, self._observed, replaced), None):
            cure = f"Wait for it, or end it with `{self.selection.hint('stop')}`. Then launch with --continue."
            message = f"`{plan.experiment}` is running with another config"
            refuse_on_error([running._replace(message=message, help=cure)])
        if (taken := self._taken()) and not carry_on:
            message = f"{taken[0].output} holds a run with another config"
            cure = "Add --continue to carry on from what is there, or choose another run name or results folder."
            raise Refusal(FOLDER_TAKEN(message, cure, plan.locate(("stages", taken[0].stage, "output"))))
        waits = any(map(self._observed.unfinished_upstream, self._entries.values()))
        self.selection.backend.require(plan, [plan.steps[key] for key in self._unfinished()], waits=waits)

    def take_over(self, yes: bool) -> None:
        if taken := self._taken():
            resume.carry_on(self.selection, [entry.stage for entry in taken], yes=yes)
            self._look()

    def submit(self) -> None:
        """Frees what failed or was stopped first, since launching again is how the launcher's users resume."""
        entries, observed = self._entries, self._observed
        click.echo(f"Run {self._plan.experiment}, as the stack {self._plan.stack}")
        if not self._unfinished():
            again = f"++{next(iter(entries)).partition('-')[0]}.run.version=NEW --continue"
            click.echo(f"Finished already, and not run again. To repeat it, add: {again}")
        if retried := operations.retry(self.selection.backend, entries, observed, list(entries)):
            click.echo(f"Resuming: {', '.join(retried)}")
        deploy.open_stack(self.selection).up()

    def followers_left_behind(self, launched: Collection[str]) -> list[str]:
        """A scheduler's dependency is on one job, and does not pass to the job that takes its place."""
        project, identities = self.selection.project, {self._entries[key].identity for key in self._unfinished()}

        def follows(stack: str) -> bool:
            path = project.root / (project.request_of(stack).experiment or "")
            links = load_document(path).data.get("upstream", {}).values() if path.is_file() else ()
            return any(link["stack"] == self._plan.stack and link["identity"] in identities for link in links)

        others = (path.name for path in sorted(_launches(project).iterdir()) if path.name not in launched)
        followers = list(filter(follows, others))
        before = [job.tag for job in self._observed.jobs]
        is_new = followers and any(job.tag not in before for job in self.selection.backend.jobs(self.selection.label))
        return followers if is_new else []

    def _look(self) -> None:
        self._entries, self._observed = resume.look(self.selection, self._plan)

    def _unfinished(self) -> list[str]:
        records = {key: self._observed.record_of(entry) for key, entry in self._entries.items()}
        return [key for key, record in records.items() if not record or record.state != FINISHED]

    def _taken(self) -> list[Entry]:
        handovers = operations.handovers(self._entries.values(), self._observed, unfinished_only=False)
        return [each.entry for each in handovers if not each.is_optional]
