"""A job's `hyperparameters.grpo`, as the options of `trl/grpo`."""

import math
from typing import Any

from trainstack.importers.customizer.schema import Grpo
from trainstack.importers.foreign import Source
from trainstack.recipes.grpo import GENERATIONS, reward_file

_PROMPTS = 8
"""The fewest in a step that the SDK calls typical."""

_RENAMED = {
    "generation_temperature": "temperature",
    "generation_top_k": "top_k",
    "generation_top_p": "top_p",
    "max_grad_norm": "max_grad_norm",
    "overlong_filtering": "mask_truncated_completions",
    "ratio_clip_min": "epsilon",
    "ratio_clip_max": "epsilon_high",
    # Both cap the ratio where the advantage is negative.
    "ratio_clip_c": "delta",
    "use_on_policy_kl_approximation": "use_bias_correction_kl",
}
_TOOLS = "it runs tools over several turns, and `trl/grpo` generates one"
_NEEDS = {
    "library_judge_math": "it asks a judge model; `math` is the same check without the judge",
    "comp_coding": "it runs the generated code against tests",
    "instruction_following": "it uses NeMo Gym's library of instruction checkers",
    "workbench": _TOOLS,
    "multiverse_math_hard": _TOOLS,
}


def built_in_reward(grpo: Grpo) -> str | None:
    if grpo.environment.should_use_judge:
        return None
    return {"mcqa": "mcqa", "library_judge_math": "math"}.get(grpo.environment.name or "")


def why_no_reward(grpo: Grpo) -> str:
    if not (name := grpo.environment.name):
        return "no environment is named"
    return f"the environment `{name}` cannot run here: {_NEEDS.get(name, 'trainstack does not know it')}"


def global_batch(grpo: Grpo, per_pass: int) -> int:
    generations = grpo.num_generations_per_prompt or GENERATIONS
    unit = math.lcm(per_pass, generations)
    return (grpo.num_prompts_per_step or 0) * generations or math.ceil(_PROMPTS * generations / unit) * unit


def extra(grpo: Grpo) -> dict[str, Any]:
    given = grpo.model_dump(exclude_none=True)
    settings = {name: given[key] for key, name in _RENAMED.items() if key in given}
    if settings.get("top_k", 0) < 0:
        settings["top_k"] = 0  # How each of vLLM and TRL says "all".
    if grpo.ratio_clip_min is not None:
        settings.setdefault("epsilon_high", 0.2)  # Or TRL would take the lower bound for both.
    if grpo.ref_policy_kl_penalty:
        settings.setdefault("use_bias_correction_kl", False)  # On in TRL, and off in Customizer.
    if grpo.normalize_rewards is not None:
        settings["scale_rewards"] = "group" if grpo.normalize_rewards else "none"
    if grpo.token_level_loss is not None:
        settings["loss_type"] = "dapo" if grpo.token_level_loss else "grpo"
    return settings


def with_reward(stage: dict[str, Any], reward: str) -> dict[str, Any]:
    path = reward_file(reward)
    code = {"code": [path]} if path and not path.startswith("/") else {}
    return stage | code | {"with": {"reward": reward, **stage["with"]}}


def report_unused(grpo: Grpo, source: Source) -> None:
    """`source` is the job request."""
    reasons = {
        "generation_batch_size": "each GPU generates its whole share of a step at once",
        "generation_pipeline_parallel_size": "the model that is trained also generates, in the same layout",
        "logprob_chunk_size": "TRL chooses its own chunks",
        "use_importance_sampling_correction": "the model that is trained also generates, so nothing needs correcting",
        "use_rloo": "TRL's baseline is the mean reward of all of a prompt's completions",
    }
    for key, why in reasons.items():
        if getattr(grpo, key):
            source.drop(("hyperparameters", "grpo", key), why)
    at, environment = ("hyperparameters", "grpo", "environment"), grpo.environment
    for key in sorted(
        environment.model_fields_set & type(environment).model_fields.keys() - {"name", "should_use_judge"}
    ):
        source.drop((*at, key), "it configures a NeMo Gym server, and none runs")
    if environment.name == "library_judge_math" and environment.should_use_judge is None:
        why = "the reward `math` asks no judge model about the answers that math-verify rejects"
        source.drop((*at, "should_use_judge"), why)
