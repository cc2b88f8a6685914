"""A run is one entry of the launcher's `stages`. Its jobs go one after another, and so do the runs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from trainstack.importers.launcher import stages
from trainstack.importers.launcher.context import Context, Job
from trainstack.importers.launcher.tree import Section

Predecessors = Mapping[str, bool]
"""The jobs of earlier runs that a run waits for, and whether each is shared. At most one is not."""


class Run(NamedTuple):
    name: Section
    stage: str
    settings: Section
    """The config's `run` section."""
    jobs: Mapping[str, Job]
    """By their names in the spec."""


def read_runs(context: Context) -> list[Run]:
    listed = context.tree.section("stages")
    if not listed.entries():
        raise listed.refusal("is empty", "Add `stages=[training]`, or whichever you want to run.")
    runs: list[Run] = []
    for entry in listed.entries():
        chosen, jobs = stages.build(context, entry)
        stage, name = chosen.stage, chosen.config["run.name"]
        if any(run.stage == stage for run in runs):
            raise entry.refusal(f"runs `{stage}` twice", "List it once.")
        named: dict[str, Job] = {}
        for job in jobs:
            if named.setdefault(key := f"{stage}-{job.step}" if job.step else stage, job) is not job:
                raise entry.refusal(f"runs `{key}` twice", "List it once.")
        # Fine-tuning, PEFT and prompt learning of one model ship with the same run.name.
        unique = name.holding(name.text() if stage == "training" else f"{name.text()}.{stage}")
        runs.append(Run(unique, stage, chosen.config["run"], named))
    return runs


def predecessors(earlier: Sequence[Run]) -> Predecessors:
    """The last job, and the last that is not shared: a shared one may have finished long ago, in another stack."""
    jobs = {name: _is_shared(job) for run in earlier for name, job in run.jobs.items()}
    own = [name for name, shared in jobs.items() if not shared]
    return {name: jobs[name] for name in (*own[-1:], *list(jobs)[-1:])}


def order(run: Run, before: Predecessors) -> dict[str, dict[str, list[str]]]:
    """Each job's `needs` and `after`.

    Training keeps its identity whatever is launched before it, so that it can be resumed alone. What only reads a
    result, such as a conversion, needs it, and so is not taken for finished once that changes.
    """
    ordered: dict[str, dict[str, list[str]]] = {}
    source = [name for name, shared in before.items() if not shared]
    waited_for = list(before)
    for name, job in run.jobs.items():
        needs = [] if job.roles or "training" in job.keys or _is_shared(job) else source
        previous = list(ordered)[-1:]
        after = previous if previous and _is_shared(job) else dict.fromkeys([*waited_for, *previous])
        ordered[name] = {"needs": needs, "after": [each for each in after if each not in needs]}
        if not _is_shared(job):
            source = waited_for = [name]
    return ordered


def _is_shared(job: Job) -> bool:
    return "shared" in job.keys
