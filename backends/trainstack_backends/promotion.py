"""Making a release of what a stack ran."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from trainstack.diagnostics import Diagnostic, Refusal, Rule, refuse_on_error
from trainstack.plan.outline import open_experiment
from trainstack.releases.lock import Origin, Release, now
from trainstack.releases.locked import without_own_overrides
from trainstack.releases.source import Deployed, Source
from trainstack.spec.document import value_at
from trainstack.spec.plain import Plain, typed
from trainstack.spec.references import as_text
from trainstack_runner.record import FINISHED

from trainstack_backends.backend import Backend
from trainstack_backends.decide import UNKNOWN_STAGE
from trainstack_backends.observe import Observed
from trainstack_backends.release_code import in_store
from trainstack_backends.states import ACTIVE, StepState, deployed_states
from trainstack_backends.workspace import Workspace

if TYPE_CHECKING:
    from trainstack.plan.model import Step
    from trainstack.reading import SpecFile

NOT_FINISHED = Rule("not-finished", "error", "`promote` was given a stack that has not finished all of its experiment.")
MIXED_IMAGES = Rule("mixed-images", "error", "The points of a swept stage ran at different digests of one image.")


def last_deployed(backend: Backend, observed: Observed, stack: str) -> Deployed:
    name = next((entry.source for entry in observed.deployed.values()), None)  # the last `up` lists its own first
    stored = name and Workspace(backend).call("releases.deployed", path=backend.agent_path(in_store(backend, name)))
    if not stored:
        message = f"the workspace has no record of what stack `{stack}` deployed"
        raise Refusal(NOT_FINISHED(message, f"Run `trainstack up --stack {stack}`. It repeats no finished work."))
    return Deployed.model_validate(stored)


def release_of(
    deployed: Deployed,
    observed: Observed,
    point: Sequence[str],
    *,
    root: Path,
    cluster: SpecFile | None,
    origin: Origin,
    number: int,
) -> Release:
    """Raises Refusal unless every step of the experiment, at that point, has finished."""
    chosen = _point(deployed.source, root, point)
    steps = deployed.source.plan(root, cluster, origin.stack, check=False).steps.values()
    states = deployed_states(observed)
    wanted = [step for step in steps if _is_at(step, chosen)]
    refuse_on_error(list(_unfinished(wanted, states, origin.stack))[:10])

    images: dict[str, dict[str, str | None]] = {}
    for step in wanted:
        found = states[step.key]
        ran = found.record.header.get("images", {}) if found.record else {}
        for name in sorted({role.spec.image for role in step.roles if role.spec.image}):
            # The cluster file may have named another mirror when the step ran.
            digest = ran.get(deployed.images.get(name), found.entry.images.get(name))
            if images.setdefault(step.stage, {}).setdefault(name, digest) != digest:
                cure = "Promote one --point, or give the stage a new `version` so that all run again."
                raise Refusal(MIXED_IMAGES(f"the points of `{step.stage}` ran at different digests of {name}", cure))

    overrides = [f"params.{name}={_as_override(value)}" for name, value in sorted(chosen.items())]
    source = deployed.source.model_copy(update={"point": [*deployed.source.point, *overrides]})
    source = without_own_overrides(source, root, cluster, origin.stack)
    return Release(number=number, time=now(), origin=origin, images=images, experiment=source)


def _point(source: Source, root: Path, point: Sequence[str]) -> dict[str, object]:
    """Each value as the sweep spells it, since `1e-4` and `0.0001` reach a command as typed."""
    sweep = value_at(open_experiment(source.document(root), [*source.overrides, *source.point]).data, ("sweep",)) or {}
    chosen: dict[str, object] = {}
    for name, _, text in (pair.partition("=") for pair in point):
        values = sweep.get(name, [])
        matching = [each for each in values if as_text(each) == text]
        matching += [each for each in values if typed(each) == typed(Plain(text))]
        if not matching or name in chosen:
            listed = "; ".join(f"{param}: {', '.join(map(as_text, each[:12]))}" for param, each in sweep.items())
            cure = f"Give one value for a param. The sweep has {listed}." if sweep else "The stack ran no sweep."
            raise Refusal(UNKNOWN_STAGE(f"there is no step at {', '.join(point)}", cure))
        chosen[name] = matching[0]
    return chosen


def _as_override(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)}: {_as_override(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_as_override, value))}]"
    return str(value) if type(value) is Plain else json.dumps(value, ensure_ascii=False)


def _is_at(step: Step, chosen: Mapping[str, object]) -> bool:
    return all(step.params[name] == typed(value) for name, value in chosen.items() if name in step.params)


def _unfinished(steps: Sequence[Step], states: Mapping[str, StepState], stack: str) -> Iterator[Diagnostic]:
    for step in steps:
        found = states.get(step.key)
        if found is None or found.entry.identity != step.identity:
            yield NOT_FINISHED(f"{step.key} has not run in `{stack}`", f"Run `trainstack up --stack {stack}`.")
        elif found.state != FINISHED:
            command, does = ("wait", "waits for it") if found.state in ACTIVE else ("status", "says why")
            cure = f"`trainstack {command} --stack {stack}` {does}."
            cure += " With --point, only that point must have finished." * bool(step.params)
            yield NOT_FINISHED(f"{step.key} has not finished in `{stack}`: it is {found.state}", cure)
