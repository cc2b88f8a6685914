"""What a recipe is, and what it is told about its stage."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trainstack.diagnostics import Diagnostic, Refusal, Rule
from trainstack.spec.base import Spec
from trainstack.spec.experiment import Stage
from trainstack.spec.training import Training
from trainstack.spec.validation import validate

if TYPE_CHECKING:
    from trainstack.plan.model import KeyPath, Locate

NEEDS = Rule("recipe-needs", "error", "A recipe lacks something that it cannot run without.")
UNSUPPORTED = Rule(
    "recipe-unsupported", "error", "`training` asks for something that the recipe cannot pass to its trainer."
)
CONFLICT = Rule(
    "recipe-conflict", "error", "A setting would change what a recipe passes after it was checked, or break resuming."
)

OUTPUT = "${{ output }}"
MODEL_CACHE = {"HF_HOME": "${{ workspace }}/cache/huggingface"}
FINISHED = "finished"
"""The file that the shipped scripts write in the output when training has run to its end."""

_SHOWN_TO_RECIPES = ("nodes", "gpus", "processes", "cpus", "shards", "code", "model", "training")
_PARALLEL = ("tensor_parallel", "pipeline_parallel", "context_parallel")


class Recipe(Spec):
    """Its fields are the `with` options. Once released, it must always give the same stage for the same options."""

    @abstractmethod
    def stage(self, job: Job) -> dict[str, Any]:
        """Ordinary stage keys. Text may hold references."""


class Job:
    """The stage that names a recipe: its size, `model` and `training`."""

    def __init__(self, written: Mapping[str, Any], locate: Locate, code: Mapping[str, Path] | None = None) -> None:
        self.code = code
        """The files of its `code`, by their names in the job. None where they are not at hand."""
        self.recipe = str(written["recipe"])
        self.spec = validate(Stage, {key: written[key] for key in _SHOWN_TO_RECIPES if key in written}, locate)
        self.processes = self.spec.processes or self.spec.gpus or 1
        self.world = self.spec.nodes * self.processes
        self.asked: dict[str, Any] = (self.spec.training or Training()).model_dump(exclude_unset=True)
        """The `training` keys that the user wrote."""
        self.settled: dict[str, Any] = {}
        self.problems: list[Diagnostic] = []
        self.locate = locate

    def report(self, rule: Rule, path: KeyPath, message: str, help: str) -> None:
        """Problems are gathered, and shown together when the recipe returns."""
        self.problems.append(rule(message, help, self.locate(path)))

    def refusal(self, rule: Rule, path: KeyPath, message: str, help: str) -> Refusal:
        """For a problem that leaves nothing to go on with."""
        self.report(rule, path, message, help)
        return Refusal(*self.problems)

    def settle(self, **passed: Any) -> Training:
        """Fixes the stage's `training`, so that the checks see what the trainer gets.

        Each keyword is a key that the recipe passes on. Its value is the default, or a tuple of the values allowed
        with the default first. Any other key is refused. `global_batch=None` means one micro-batch for each replica.
        """
        for key, value in self.asked.items():
            allowed = passed.get(key, (Training.model_fields[key].default,))
            if isinstance(allowed, tuple) and value not in allowed:
                choices = ", ".join(f"`{choice}`" for choice in allowed)
                cure = f"use {choices}" if key in passed else "remove it, or choose another recipe"
                self.report(UNSUPPORTED, ("training", key), f"`{self.recipe}` cannot run `{key}: {value}`", cure)
        values = {key: rule[0] if isinstance(rule, tuple) else rule for key, rule in passed.items()}
        values |= {key: value for key, value in self.asked.items() if key in passed}
        if self.problems:
            raise Refusal(*self.problems)
        if "global_batch" in passed and values["global_batch"] is None:
            replicas = self.world
            for key in _PARALLEL:
                replicas //= values.get(key, 1)
            values["global_batch"] = values["micro_batch"] * max(1, replicas)
        self.settled = {key: value for key, value in values.items() if value is not None}
        return Training.model_validate(self.settled)

    def need_gpus(self) -> None:
        if not self.spec.gpus:
            self.report(NEEDS, ("gpus",), f"`{self.recipe}` runs only on GPUs", "set `gpus`, the number on each node")

    def with_extra(
        self,
        fixed: Mapping[str, Any],
        defaults: Mapping[str, Any],
        extra: Mapping[str, Any],
        path: KeyPath = ("with", "extra"),
        spell: Callable[[str], str] = str,
        options: Mapping[str, str] | None = None,
    ) -> dict[str, Any]:
        """The trainer's settings, by dotted name. `extra` may replace a default, but nothing that is fixed.

        `options` names the recipe's option for each fixed setting that has one.
        """
        given = {}
        for written, value in _leaves(extra):
            key = spell(".".join(written))
            given[key] = value
            if any(f"{name}.".startswith(f"{key}.") or key.startswith(f"{name}.") for name in fixed):
                cure = "remove it; sizes and layout go in the stage's `nodes`, `gpus`, `model` and `training`"
                if options and key in options:
                    cure = f"write it as `with.{options[key]}`"
                self.report(CONFLICT, (*path, *written), f"`{self.recipe}` sets `{key}` itself", cure)
        return {**defaults, **fixed, **given}


def _leaves(settings: Mapping[str, Any]) -> Iterator[tuple[tuple[str, ...], Any]]:
    for key, value in settings.items():
        if isinstance(value, Mapping) and value:
            yield from (((key, *inner), item) for inner, item in _leaves(value))
        else:
            yield (key,), value


def nested(settings: Mapping[str, Any]) -> dict[str, Any]:
    """`{a.b: 1}` as `{a: {b: 1}}`."""
    config: dict[str, Any] = {}
    for key, value in settings.items():
        *parents, name = key.split(".")
        section = config
        for parent in parents:
            if not isinstance(section.get(parent), dict):
                section[parent] = {}
            section = section[parent]
        section[name] = value
    return config


def tenth(rate: float) -> float:
    return float(f"{rate / 10:g}")


@cache
def script(name: str) -> dict[str, str]:
    """The `files` entry that ships one of the programs in `scripts/`."""
    return {name: (Path(__file__).parent / "scripts" / name).read_text(encoding="utf-8")}


def file(name: str) -> str:
    return "${{ files." + name + " }}"
