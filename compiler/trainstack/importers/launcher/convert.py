"""From a composed tree to checked spec files."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from trainstack import load_cluster, plan_experiment
from trainstack.diagnostics import Diagnostic, Refusal, refuse_on_error
from trainstack.importers.launcher.clusters import cluster_file
from trainstack.importers.launcher.context import Context
from trainstack.importers.launcher.drafts import Draft
from trainstack.importers.launcher.environment import SECRET_NAME, read_environment
from trainstack.importers.launcher.experiment import Link, experiment_file
from trainstack.importers.launcher.runs import Run, predecessors, read_runs
from trainstack.importers.launcher.tree import Section, Tree
from trainstack.importers.output import Imported, as_yaml
from trainstack.plan.model import Plan
from trainstack.spec.document import Document
from trainstack.spec.experiment import Upstream
from trainstack.spec.plain import as_written


class Converted(NamedTuple):
    plan: Plan
    notes: list[Diagnostic]
    secrets: dict[str, Section]
    """Variable -> the setting that gives its value, or names the file that does."""
    files: Callable[[], dict[str, Any]]
    """Made on request: writing YAML is slow, and `launch` plans more experiments than it saves."""

    @property
    def imported(self) -> Imported:
        return Imported(self.files(), self.notes)


class Converter:
    def __init__(self, tree: Tree, cluster: str | None = None) -> None:
        """`cluster` names a cluster file to use in place of the launcher's `cluster` group."""
        notes: list[Diagnostic] = []
        self._files: dict[str, Any] = {}
        self._cluster: str | Document
        if cluster is None:
            draft = Draft(tree, cluster_file(tree, notes), {(): "cluster"})
            self._files["cluster.yaml"], self._cluster = draft.spec, _document(draft)
        else:
            self._cluster = cluster
        self._context = Context(tree, load_cluster(self._cluster)[0], notes)
        self._environment = read_environment(self._context)
        self._runs = read_runs(self._context)

    def together(self) -> Converted:
        """One experiment, with every run."""
        return self._convert(self._runs, {})

    def apart(self, first_waits_for: Mapping[str, Link]) -> list[Converted]:
        """An experiment for each run, which waits for the one before it."""
        made: list[Converted] = []
        links: dict[str, Link] = {}
        for index, run in enumerate(self._runs):
            upstream = {name: links[name] for name in predecessors(self._runs[:index])}
            made.append(self._convert([run], upstream or first_waits_for))
            plan = made[-1].plan
            for name, step in plan.steps.items():
                where = Upstream(
                    experiment=plan.experiment, stack=plan.stack, identity=step.identity, output=step.output
                )
                links[name] = Link(where, step.shared)
        return made

    def _convert(self, runs: Sequence[Run], upstream: Mapping[str, Link]) -> Converted:
        context = self._context
        experiment = experiment_file(context, self._environment, runs, upstream)
        try:
            plan = plan_experiment(_document(experiment), self._cluster)
        except Refusal as refusal:
            raise Refusal(*dict.fromkeys((*refusal.diagnostics, *context.notes))) from None
        notes = list(dict.fromkeys((*context.notes, *plan.warnings)))
        refuse_on_error(notes)

        def files() -> dict[str, Any]:
            return self._files | {"experiment.yaml": as_yaml(experiment.spec, _provenance(context.tree))}

        return Converted(plan, notes, self._environment.secrets, files)


def convert(tree: Tree, cluster: str | None = None) -> Converted:
    return Converter(tree, cluster).together()


def _document(draft: Draft) -> Document:
    return Document(as_written(draft.spec), draft.locate, Path.cwd())


def _provenance(tree: Tree) -> str:
    shown = [override for override in tree.overrides if not SECRET_NAME.search(override)]
    return "\n  ".join(["Imported from NeMo Launcher" + (", with:" if shown else "."), *shown])
