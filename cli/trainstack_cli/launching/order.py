"""The order between runs that were launched together once, and are now launched apart."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence

from trainstack.diagnostics import Refusal, Rule
from trainstack.importers.launcher.experiment import Link
from trainstack.plan.submission import stack_name
from trainstack.spec.experiment import Upstream
from trainstack.spec.scalars import is_within
from trainstack_backends.observe import observe
from trainstack_backends.states import ACTIVE, BLOCKED, HELD, StepState, deployed_states
from trainstack_runner.record import FINISHED

from trainstack_cli.launching.run import Run, deployed_spec, launches_folder

EARLIER_RUN_UNFINISHED = Rule(
    "earlier-run-unfinished", "error", "A run is launched alone, and the run that it was to follow ended unfinished."
)


def standing_links(run: Run, launched: Collection[str]) -> dict[str, Link]:
    """What it was last launched after, so that launching it alone neither starts it early nor makes it other work."""
    observed, entries = run.observed, run.observed.deployed.values()
    states = deployed_states(observed).values()
    links = {name: to for entry in entries for name, to in entry.upstream.items() if to["stack"] not in launched}
    unfinished = links.keys() & {name for entry in entries for name in observed.unfinished_upstream(entry)}
    own = [each for each in states if not each.entry.shared] or states
    if not any(each.record and each.record.has_started for each in own):
        links |= {name: _as_it_is_now(run, name, links[name]) for name in unfinished}
    elif unfinished and not any(each.state in ACTIVE for each in states):
        return {}
    shared = f"{run.plan.workspace}/shared"
    return {
        name: Link(Upstream(**{key: to[key] for key in Upstream.model_fields}), is_within(to["output"], shared))
        for name, to in links.items()
    }


def _as_it_is_now(run: Run, name: str, link: Mapping[str, str]) -> Mapping[str, str]:
    """The earlier run may have been resumed since, with another config too."""
    other = run.observed.others[stack_name(link["experiment"], link["stack"])]
    found = deployed_states(other).get(name)
    if found is None or found.state not in (*ACTIVE, FINISHED):
        message = f"`{run.plan.experiment}` was launched after `{link['experiment']}`, which has not finished"
        cure = "Launch both, to resume that run first. Or add --no-wait, to start from what it has saved so far."
        raise Refusal(EARLIER_RUN_UNFINISHED(message, cure))
    return {**link, "identity": found.entry.identity, "output": found.entry.output}


def followers_left_behind(runs: Sequence[Run]) -> Iterator[str]:
    """The names of other runs that waited for jobs which these have now replaced."""
    selection, launched = runs[0].selection, {run.plan.stack for run in runs}
    for stack in sorted({path.name for path in launches_folder(selection.project).iterdir()} - launched):
        spec = deployed_spec(selection.project, stack)
        if any(link["stack"] in launched for link in spec.get("upstream", {}).values()):
            observed = observe(selection.backend, stack_name(spec["name"], stack))
            states = deployed_states(observed).values()
            if any(_is_stranded(each, bool(selection.cluster.kubernetes)) for each in states):
                yield spec["name"]


def _is_stranded(step: StepState, on_kubernetes: bool) -> bool:
    """Kubernetes' release step goes by the record. Elsewhere a dependency is on one job, and ends with it."""
    if step.state == HELD and step.job and not on_kubernetes:
        return step.job_predates_upstream
    return bool(step.upstream) and (step.state == BLOCKED or step.lacks_job)
