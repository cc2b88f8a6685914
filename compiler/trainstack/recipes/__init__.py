"""Recipes turn `model`, `training` and typed options into ordinary stage keys."""

from __future__ import annotations

import pkgutil
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

from trainstack.diagnostics import Diagnostic, Position, Refusal, Rule
from trainstack.recipes.recipe import CONFLICT, MODEL_CACHE, Job, Recipe
from trainstack.spec.plain import is_null
from trainstack.spec.suggest import did_you_mean
from trainstack.spec.validation import validate

if TYPE_CHECKING:
    from pathlib import Path

    from trainstack.plan.model import Locate

__all__ = ["Job", "Recipe", "expand"]

UNKNOWN_RECIPE = Rule("unknown-recipe", "error", "No recipe has this name and version, or its package does not load.")

ENTRY_POINT_GROUP = "trainstack.recipes"
BUILT_IN = {
    "trl/sft": "trl:Sft",
    "trl/distill": "trl:Distill",
    "trl/dpo": "trl:Dpo",
    "trl/grpo": "grpo:Grpo",
    "trl/reward": "trl:Reward",
    "automodel/sft": "automodel:Sft",
    "automodel/embed": "automodel:Embed",
    "megatron/pretrain": "megatron:Pretrain",
    "nemo/pile": "nemo_data:Pile",
    "nemo/squad": "nemo_data:Squad",
    "nemo/pretrain": "nemo:Pretrain",
    "nemo/peft": "nemo:Peft",
    "nemo/reward": "nemo_aligner:Reward",
    "nemo/ppo": "nemo_aligner:Ppo",
    "curator": "curator:Curator",
}

_MERGED_BY_KEY = ("env", "runtime_env", "files")
_JOINED = ("secrets", "optional_secrets", "ignore", "needs")


def expand(
    stage: Mapping[str, Any],
    locate: Locate,
    set_by_cluster: Collection[str] = (),
    code: Mapping[str, Path] | None = None,
) -> dict[str, Any]:
    """The stage with its recipe spelt out. What is written on the stage wins. `locate` starts at the stage."""
    kind = find(str(stage["recipe"]), locate(("recipe",)))
    written = {key: value for key, value in stage.items() if not is_null(value)}
    refusals: list[Diagnostic] = []
    try:
        recipe = validate(kind, written.pop("with", {}), lambda path: locate(("with", *path)))
    except Refusal as refusal:
        refusals += refusal.diagnostics
    try:
        job = Job(written, locate, code)
    except Refusal as refusal:
        refusals += refusal.diagnostics
    if refusals:
        raise Refusal(*refusals)
    made = recipe.stage(job)
    if written.get("launcher", made.get("launcher")) != made.get("launcher"):
        job.report(CONFLICT, ("launcher",), f"`{job.recipe}` chooses its own launcher", "remove `launcher`")
    if job.problems:
        raise Refusal(*job.problems)
    del written["recipe"]
    if "env" in made:
        own_cache = MODEL_CACHE.keys() & set(set_by_cluster)
        made["env"] = {name: value for name, value in made["env"].items() if name not in own_cache}
    merged = made | written
    for key in made.keys() & written.keys():
        if key in _MERGED_BY_KEY and isinstance(written[key], dict):
            merged[key] = made[key] | written[key]
        elif key in _JOINED:
            merged[key] = [*made[key], *(written[key] if isinstance(written[key], list) else [written[key]])]
    if job.settled:
        merged["training"] = job.settled
    return merged


def find(written: str, at: Position | None = None) -> type[Recipe]:
    """Installed packages are searched only for a name that is not built in, since that is slow."""
    name = written.removesuffix("@1")
    if name in BUILT_IN:
        built_in: type[Recipe] = pkgutil.resolve_name(f"{__name__}.{BUILT_IN[name]}")
        return built_in
    from importlib.metadata import entry_points

    installed = {point.name.removesuffix("@1"): point for point in entry_points(group=ENTRY_POINT_GROUP)}
    if name not in installed:
        known = [*BUILT_IN, *installed]
        cure = did_you_mean(name, known, f"use one of: {', '.join(known)}")
        raise Refusal(UNKNOWN_RECIPE(f"there is no recipe `{written}`", cure, at))
    cure = f"mend `{installed[name].value}`: it must name a subclass of trainstack.recipes.Recipe"
    try:
        found = installed[name].load()
    except Exception as error:
        raise Refusal(UNKNOWN_RECIPE(f"the recipe `{written}` does not load: {error}", cure, at)) from error
    if not (isinstance(found, type) and issubclass(found, Recipe)):
        raise Refusal(UNKNOWN_RECIPE(f"`{written}` is installed, but is not a recipe", cure, at))
    return found
