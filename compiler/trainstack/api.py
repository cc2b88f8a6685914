"""The public functions. Each raises Refusal, with every problem that it found, where it cannot go on."""

from __future__ import annotations

import gc
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from trainstack import checks
from trainstack.diagnostics import Diagnostic, Refusal, refuse_on_error
from trainstack.plan.drafts import Drafter, KnownCode, refuse_too_many
from trainstack.plan.graph import order_stages
from trainstack.plan.locating import locator
from trainstack.plan.model import Locate, Plan
from trainstack.plan.outline import open_experiment, read_outline
from trainstack.plan.stacks import default_stack, short_stack_name
from trainstack.plan.steps import StepBuilder
from trainstack.reading import SpecFile, cluster_or_problems, collecting, in_order, load_cluster
from trainstack.spec.cluster import Cluster
from trainstack.spec.cluster_file import built_in_local
from trainstack.spec.document import Document
from trainstack.spec.overrides import Overrides


def plan_experiment(
    experiment: SpecFile,
    cluster: SpecFile | None = None,
    *,
    overrides: Overrides = (),
    stack: str | None = None,
    check: bool = True,
    code: KnownCode | None = None,
) -> Plan:
    """The steps of an experiment on a cluster.

    With `check=False`, only what prevents a plan is refused. What `code` has is taken as given, and not read from disk.
    """
    problems: list[Diagnostic] = []
    document = plan = None
    with collecting(problems):
        document = open_experiment(experiment, overrides)
    folder = document.folder if document else Path(str(experiment)).parent
    target = cluster_or_problems(cluster, folder, problems)
    if document:
        with collecting(problems), _without_collection():
            plan = _plan(document, target, stack, check, code or {}, problems)
    found = _without_echoes(in_order(problems))
    refuse_on_error(found)
    assert plan is not None
    return replace(plan, warnings=tuple(found))


def check_experiment(
    experiment: SpecFile, cluster: SpecFile | None = None, *, overrides: Overrides = (), stack: str | None = None
) -> list[Diagnostic]:
    """Every error, warning and note. It does not raise."""
    try:
        return list(plan_experiment(experiment, cluster, overrides=overrides, stack=stack).warnings)
    except Refusal as refusal:
        return list(refusal.diagnostics)


def compile_experiment(
    experiment: SpecFile, cluster: SpecFile | None = None, *, overrides: Overrides = (), stack: str | None = None
) -> dict[str, str]:
    """What a first `up` creates, as file name -> text."""
    from trainstack.targets import compile_plan

    with _without_collection():
        return compile_plan(plan_experiment(experiment, cluster, overrides=overrides, stack=stack))


def _plan(
    document: Document,
    target: tuple[Cluster, Locate] | None,
    stack: str | None,
    check: bool,
    code: KnownCode,
    problems: list[Diagnostic],
) -> Plan | None:
    outline, _, lost, faults = read_outline(document)
    problems += faults
    if outline is None:
        return None
    # Without a valid cluster, a stand-in lets the experiment's own problems be found in the same run.
    cluster, locate_in_cluster = target or load_cluster(built_in_local(Path("/")))
    locate = locator(document)
    refuse_too_many(len(outline.stages), locate)
    stack = default_stack(outline.name, cluster.name) if stack is None else short_stack_name(stack)

    drafter = Drafter(outline, lost, document, cluster.env, code, locate)
    drafts, count = {}, 0
    for stage in outline.stages:
        if found := drafter.drafts(stage):
            drafts[stage] = found
            refuse_too_many(count := count + len(found.by_point), locate)
    problems += drafter.problems

    needs = {
        stage: {need: at for draft in found.by_point.values() for need, at in {**draft.after, **draft.needs}.items()}
        for stage, found in drafts.items()
    }
    order, faults = order_stages(needs, {**outline.stages, **outline.upstream}, locate)
    problems += faults
    builder = StepBuilder(outline, stack, cluster, locate, drafter.budget)
    for stage in order:
        builder.add(stage, drafts[stage])
    problems += builder.problems

    plan = Plan(
        outline.name, stack, cluster, builder.workspace, builder.steps, (), locate, locate_in_cluster, document.folder
    )
    if check:
        if len(order) == len(outline.stages) and not drafter.faulty:
            problems += [*checks.unused_sweep(plan, outline.sweep), *checks.unused_upstream(plan, outline.upstream)]
        problems += checks.check_plan(plan, drafter.faulty, cluster_known=target is not None)
    return plan


def _without_echoes(problems: list[Diagnostic]) -> list[Diagnostic]:
    """A warning that many stages get word for word is shown once, with their number."""
    counts = Counter(problem[:4] for problem in problems if problem.severity != "error")
    shown: dict[object, Diagnostic] = {}
    for problem in problems:
        if (count := counts[problem[:4]]) > 3:
            shown.setdefault(problem[:4], problem._replace(message=f"{problem.message} (in {count:,} places)"))
        else:
            shown[problem] = problem
    return list(shown.values())


@contextmanager
def _without_collection() -> Iterator[None]:
    """A large plan is many objects that all stay alive, and the cycle collector would go over them again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
