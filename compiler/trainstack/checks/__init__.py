"""Runs the checks. Each module has one subject and a `check(plan)`, and is imported only if the plan concerns it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from importlib import import_module
from typing import TYPE_CHECKING

from trainstack.diagnostics import Diagnostic, Rule
from trainstack.spec.positions import KEY

if TYPE_CHECKING:
    from trainstack.plan.model import KeyPath, Locate, Plan
    from trainstack.spec.cluster import Cluster

UNUSED_UPSTREAM = Rule(
    "unused-upstream", "error", "No stage waits for an `upstream` entry, so all would start at once."
)
UNUSED_SWEEP = Rule("unused-sweep", "error", "No stage refers to a swept param, so its values would never be tried.")

_GENERAL = ("names", "commands", "paths", "resources")
_SIZING = ("parallelism", "memory", "performance")
_BY_TARGET = {"kubernetes": ("kubernetes", "platform", "pod_security"), "slurm": ("slurm",), "bcp": ("slurm",)}
_SIZED_BY = frozenset({"nodes", "gpus", "processes", "launcher", "model", "training"})


def check_cluster(cluster: Cluster, locate: Locate) -> Iterator[Diagnostic]:
    for subject in ("paths", *_BY_TARGET.get(cluster.target, ())):
        if check := getattr(import_module(f"{__name__}.{subject}"), "check_cluster", None):
            yield from check(cluster, locate)


def check_plan(plan: Plan, faulty: Mapping[str, set[str]], *, cluster_known: bool) -> Iterator[Diagnostic]:
    """`faulty` has each stage's keys that were left out for being wrong. What follows from that is not reported."""
    roles = [role for step in plan.steps.values() for role in step.roles]
    subjects = [*_GENERAL, *(_BY_TARGET.get(plan.cluster.target, ()) if cluster_known else ())]
    if any(role.gpus or role.spec.model or role.spec.training for role in roles):
        subjects += _SIZING
    ignored: dict[KeyPath, set[str]] = {}
    for role in roles:
        for owner in (role.path, role.path[:2]) if role.spec.ignore else ():
            ignored.setdefault(owner, set()).update(role.spec.ignore)
    ignorable: set[str] = set()
    if ignored:
        from trainstack.checks.ignoring import check_ignore

        ignorable, problems = check_ignore(ignored, plan.locate)
        yield from problems
    for subject in subjects:
        for problem in import_module(f"{__name__}.{subject}").check(plan):
            path: KeyPath = getattr(problem.position, "path", ())
            lost = faulty.get(str(path[1]), set()) if len(path) > 1 else set()
            if lost & {*path[2:5], *(_SIZED_BY if subject in _SIZING else ())}:
                continue
            if ignored and (problem.severity != "error" or problem.code in ignorable):
                owner = path[:4] if path[2:3] == ("roles",) and len(path) > 3 else path[:2]
                if problem.code in ignored.get(owner, ()):
                    continue
            yield problem


def unused_sweep(plan: Plan, swept: Iterable[str]) -> Iterator[Diagnostic]:
    for name in sorted(set(swept) - {name for step in plan.steps.values() for name in step.params}):
        help = f"use `${{{{ params.{name} }}}}` in a stage, or take it out of `sweep`"
        yield UNUSED_SWEEP(f"no stage uses the swept `{name}`", help, plan.locate(("sweep", name)))


def unused_upstream(plan: Plan, written: Iterable[str]) -> Iterator[Diagnostic]:
    for name in sorted(set(written) - {name for step in plan.steps.values() for name in step.upstream}):
        help = f"add `after: [{name}]` to the stages that must wait for it, or take it out"
        yield UNUSED_UPSTREAM(f"no stage waits for the upstream `{name}`", help, plan.locate(("upstream", name, KEY)))
