"""Which stack a command means, from its arguments and the stack's own file."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import trainstack
from trainstack.diagnostics import Refusal, Rule

from trainstack_cli import options

if TYPE_CHECKING:
    from trainstack.plan.model import Plan
    from trainstack.project import Project, Request
    from trainstack.releases.lock import Release
    from trainstack.spec.cluster import Cluster
    from trainstack_backends.backend import Backend
    from trainstack_backends.deployment import Entry

WRONG_STACK = Rule("wrong-stack", "error", "A command does not suit the stack or the cluster that it was given.")


@dataclass(frozen=True)
class Selection:
    project: Project
    stack: str
    request: Request
    cluster: Cluster
    experiment_name: str | None
    """None for a platform stack."""
    arguments: tuple[str, ...]
    """What names this stack again on the command line, for hints."""
    releases: Sequence[Release] = ()
    """Newest first. With any, the stack is locked to the first."""

    @cached_property
    def backend(self) -> Backend:
        from trainstack_backends.backend import backend_for

        return backend_for(self.cluster)

    @property
    def label(self) -> str:
        """What its jobs are found by."""
        from trainstack.plan.stacks import short_stack_name
        from trainstack.plan.submission import stack_name

        if self.experiment_name is None:
            raise Refusal(
                WRONG_STACK(f"`{self.stack}` is a platform stack, which has no jobs", "Name an experiment's.")
            )
        return stack_name(self.experiment_name, short_stack_name(self.stack))

    @property
    def cluster_argument(self) -> str | None:
        return _cluster_from_here(self.project, self.request.cluster)

    def plan(self, release: Release | None = None) -> Plan:
        """What `up` would deploy now, or once the stack is locked to `release`."""
        cluster, overrides = self.cluster_argument, self.request.overrides
        if release := release or next(iter(self.releases), None):
            from trainstack.releases.locked import plan_release

            return plan_release(release, self.project.root, cluster, self.stack, overrides)
        assert self.request.experiment
        experiment = _from_here(self.project, self.request.experiment)
        return trainstack.plan_experiment(experiment, cluster, overrides=overrides, stack=self.stack)

    def hint(self, command: str) -> str:
        import shlex

        return shlex.join(["trainstack", *command.split(), *self.arguments])


def select(
    experiment: str | None,
    cluster: str | None,
    stack: str | None,
    overrides: Sequence[str] = (),
    *,
    platform: bool = False,
    afresh: bool = False,
    release: Release | None = None,
) -> Selection:
    """With `afresh`, a default stack forgets the overrides of its last `up`. A named stack always keeps its own.

    `release` names the experiment of a stack that is about to get its first.
    """
    from trainstack.project import Project, Request

    given = [
        *filter(None, [experiment]),
        *(["--cluster", cluster] if cluster else []),
        *(["--stack", stack] if stack else []),
    ]
    if experiment and not os.path.exists(experiment) and not experiment.endswith((".yaml", ".yml", ".json")):
        meant = "--set" if "=" in experiment else "--stage"
        raise click.UsageError(f"There is no experiment file `{experiment}`. Did you mean `{meant} {experiment}`?")
    project = Project.holding(Path(experiment).parent if experiment else Path())
    saved = project.request_of(stack) if stack else Request()
    is_platform = bool(saved.cluster and not saved.experiment)
    if (platform and (experiment or saved.experiment)) or (experiment and is_platform):
        raise Refusal(WRONG_STACK("a stack is a platform or an experiment, never both", "Use a --stack for each."))
    if not (platform or is_platform):
        experiment = experiment or _from_here(project, saved.experiment) or _default_experiment(project)
        if not given and not os.path.exists(experiment):
            _offer_stacks(project)
    cluster = cluster or _cluster_from_here(project, saved.cluster) or os.environ.get("TRAINSTACK_CLUSTER") or "local"
    # A locked stack's experiment file may be gone.
    beside = Path(experiment).parent if experiment and not os.path.isdir(experiment) else experiment
    loaded, _ = trainstack.load_cluster(cluster, beside=beside)

    merged = _merged(saved.overrides, overrides)
    releases = project.releases_of(stack) if stack and experiment else []
    if release := next(iter(releases), release):
        name: str | None = release.experiment.name(project.root, merged)
    else:
        name = trainstack.experiment_name(experiment, merged) if experiment else None
    if stack is None:
        stack = trainstack.default_stack(name, loaded.name) if name else f"{loaded.name}-platform"
        merged = _merged(() if afresh else project.request_of(stack).overrides, overrides)
        releases = project.releases_of(stack) if experiment else []
    cluster = _from_root(project, cluster) if os.path.isfile(cluster) else cluster
    request = Request(experiment and _from_root(project, experiment), cluster, merged)
    return Selection(project, stack, request, loaded, name, tuple(given), releases)


def selecting(*, afresh: bool = False, platform: bool = False) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command EXPERIMENT, --cluster, --stack and --set, and passes it the Selection that they make."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def run(
            experiment: str | None, cluster: str | None, stack: str | None, overrides: Sequence[str], **rest: Any
        ) -> None:
            command(
                select(experiment, cluster, stack, overrides, platform=rest.pop("platform", False), afresh=afresh),
                **rest,
            )

        decorated: Callable[..., None] = options.platform(run) if platform else run
        return options.experiment(options.cluster(options.stack(options.overrides(decorated))))

    return decorate


def narrowing(command: Callable[..., None]) -> Callable[..., None]:
    stages = click.option("--stage", "stages", multiple=True, metavar="NAME", help="Only this stage. Repeatable.")
    point = click.option("--point", "point", multiple=True, metavar="PARAM=VALUE", help="Only this point of the sweep.")
    return stages(point(command))


def narrowed(entries: Iterable[Entry], stages: Sequence[str], point: Sequence[str]) -> list[str]:
    """The keys of the steps that --stage and --point leave."""
    from trainstack.spec.plain import Plain, typed
    from trainstack_backends.decide import UNKNOWN_STAGE

    known = list(entries)
    wanted: dict[str, list[Any]] = {}
    for name, _, text in (pair.partition("=") for pair in point):
        wanted.setdefault(name, []).extend([text, typed(Plain(text))])
    found = [
        entry
        for entry in known
        if (not stages or entry.stage in stages)
        and all(name in entry.params and entry.params[name] in values for name, values in wanted.items())
    ]
    missing = [stage for stage in stages if all(entry.stage != stage for entry in known)]
    if missing or not found:
        asked = f"stage `{missing[0]}`" if missing else f"step at {', '.join(point)}"
        listed = list(dict.fromkeys(entry.stage if missing else entry.key for entry in known))
        raise Refusal(
            UNKNOWN_STAGE(f"there is no {asked}", f"There are: {', '.join(listed[:12])}{', ...' * (len(listed) > 12)}")
        )
    return [entry.key for entry in found]


def _default_experiment(project: Project) -> str:
    """The one in the working directory, else the project's."""
    here = options.DEFAULT_EXPERIMENT
    return here if os.path.exists(here) or not (project.root / here).exists() else _from_here(project, here)


def _offer_stacks(project: Project) -> None:
    if stacks := sorted(path.stem.removeprefix("Pulumi.") for path in project.stacks_folder.glob("Pulumi.*.yaml")):
        raise click.UsageError(f"There is no {options.DEFAULT_EXPERIMENT}. Give a --stack: {', '.join(stacks)}")


def _merged(saved: Sequence[str], given: Sequence[str]) -> tuple[str, ...]:
    """In the order in which a stack file keeps them, so that `pulumi up` applies them alike."""
    by_path = {override.partition("=")[0]: override for override in (*saved, *given)}
    return tuple(by_path[path] for path in sorted(by_path))


def _from_root(project: Project, path: str) -> str:
    return os.path.relpath(os.path.abspath(path), project.root)


def _from_here(project: Project, path: str | None) -> str:
    return os.path.relpath(project.root / path) if path else ""


def _cluster_from_here(project: Project, cluster: str | None) -> str | None:
    return _from_here(project, cluster) if cluster and (project.root / cluster).is_file() else cluster
