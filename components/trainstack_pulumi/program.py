"""The Pulumi program: a platform or an experiment, as the stack's config says."""

from __future__ import annotations

import atexit
import gc
from pathlib import Path

import pulumi
from trainstack.diagnostics import Refusal
from trainstack.project import BAD_STACK_CONFIG, Project, Request, override_texts

import trainstack_pulumi
from trainstack_pulumi.anchor import WHOLE_STACK
from trainstack_pulumi.refusing import refusing


def deploy() -> None:
    """Reads `trainstack:cluster`, `trainstack:experiment` and `trainstack:set`."""
    # The process is short, and the collector's passes over Pulumi's modules and manifests only slow it.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    with refusing():
        request = Request.from_environment() or _configured()
    if request.experiment:
        lock = Project(Path(), None).lock_file(pulumi.get_stack())
        experiment = trainstack_pulumi.Experiment(
            WHOLE_STACK,
            request.experiment,
            request.cluster,
            overrides=request.overrides,
            only=request.only,
            lock=lock,
            warnings=not request.warned,
        )
        pulumi.export("stages", experiment.stages)
    else:
        assert request.cluster
        pulumi.export("platform", trainstack_pulumi.Platform(WHOLE_STACK, cluster=request.cluster).outputs)


def _configured() -> Request:
    config = pulumi.Config("trainstack")
    experiment, cluster = config.get("experiment"), config.get("cluster")
    if not experiment and not cluster:
        cure = "Run `pulumi config set trainstack:experiment FILE`, or for a platform stack set `trainstack:cluster`."
        raise Refusal(BAD_STACK_CONFIG(f"stack `{pulumi.get_stack()}` names no experiment and no cluster", cure))
    try:
        overrides = override_texts(config.get_object("set") or {})
    except pulumi.ConfigTypeError:
        overrides = override_texts(config.get("set"))
    as_typed = Project.holding(Path()).request_of(pulumi.get_stack()).overrides if overrides else ()
    # They differ where the config came from elsewhere, such as --config-file.
    return Request(experiment, cluster, as_typed if _meaning(as_typed) == _meaning(overrides) else overrides)


def _meaning(overrides: tuple[str, ...]) -> list[tuple[str, str]]:
    """What is left of them after Pulumi has read them: a number or a switch may have been spelt another way."""
    pairs = (override.partition("=") for override in overrides)
    return [(path, _as_pulumi_reads(text)) for path, _, text in pairs]


def _as_pulumi_reads(text: str) -> str:
    for read in (lambda: int(text, 8) if text.startswith("0") else int(text, 0), lambda: int(text, 0), lambda: text):
        try:
            return repr(float(read()))
        except (ValueError, OverflowError):
            continue
    return text.lower() if text.lower() in ("true", "false") else text
