"""Reinforcement learning with TRL's GRPO."""

import ast
import math
import posixpath
import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, NonNegativeFloat, PositiveInt

from trainstack.diagnostics import Rule
from trainstack.recipes.recipe import CONFLICT, NEEDS, Job, script
from trainstack.recipes.trl import Trl
from trainstack.spec.scalars import OneOrMore
from trainstack.spec.suggest import did_you_mean
from trainstack.spec.training import Training

SPLIT_GROUP = Rule(
    "indivisible-generations", "error", "GRPO: a batch does not hold all the generations of its prompts."
)

BUILT_IN_REWARDS = ("mcqa", "math")
GENERATIONS = 8
_NAME_A_REWARD = "write `mcqa`, `math`, or your own function as `rewards.py:score`"


def reward_file(reward: str) -> str | None:
    source = reward.rpartition(":")[0]
    return source if source.endswith(".py") else None


def check_reward(reward: str) -> str:
    if reward not in BUILT_IN_REWARDS and not re.fullmatch(r"([^,]+\.py|\w+(\.\w+)*):\w+", reward):
        raise ValueError(f"`{reward}` is not a reward: {_NAME_A_REWARD}; several go in a list")
    return reward


Rewards = Annotated[list[Annotated[str, AfterValidator(check_reward)]], OneOrMore]


def _check_function(job: Job, file: Path, name: str) -> None:
    """As far as reading shows. The file is not run here, and may be written for a later Python."""
    try:
        module = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError, RecursionError):
        return
    functions = {each.name: each for each in module.body if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef)}
    if function := functions.get(name):
        if not function.args.kwarg and not function.decorator_list:
            message = f"TRL passes a reward more arguments than `{name}` in {file.name} takes"
            job.report(NEEDS, ("with", "reward"), message, "end its parameters with `**columns`")
    elif not {name, "*"} & {getattr(each, key, None) for each in ast.walk(module) for key in ("id", "name", "asname")}:
        job.report(
            NEEDS, ("with", "reward"), f"{file.name} has no `{name}`", did_you_mean(name, functions, "define it there")
        )


class Grpo(Trl):
    """Samples several completions of each `prompt`, and moves towards those with the higher reward."""

    reward: Rewards = Field(
        default_factory=list, description="`mcqa`, `math`, `FILE.py:FUNCTION` or `MODULE:FUNCTION`. A list is summed."
    )
    generations: int = Field(GENERATIONS, ge=2, description="Completions of each prompt.")
    completion_length: PositiveInt | None = Field(
        None, description="The tokens of `seq_length` that are kept for the completion. Default: half."
    )
    beta: NonNegativeFloat = Field(0.0, description="How strongly the model is held to its reference.")
    merge: bool = Field(False, description="Also writes the base model with the adapters merged in, as `merged/`.")

    trainer = "GRPO"
    objective = "grpo"
    rates = (1e-6, 1e-5)
    reserved = (
        *Trl.reserved,
        *("max_length", "generation_batch_size", "steps_per_generation", "generation_kwargs.max_new_tokens"),
    )

    def own_rules(self, job: Job) -> dict[str, Any]:
        return super().own_rules(job) | {"global_batch": self._smallest_batch(job)}

    def own_defaults(self) -> dict[str, Any]:
        return {"num_generations_eval": 1} if self.eval_dataset else {}

    def own_arguments(self, training: Training) -> dict[str, Any]:
        return {
            "num_generations": self.generations,
            "max_completion_length": self.completion_length or (training.seq_length or 0) // 2,
            "beta": self.beta,
        }

    def stage(self, job: Job) -> dict[str, Any]:
        if not self.reward:
            job.report(NEEDS, ("recipe",), "GRPO needs `with.reward`", _NAME_A_REWARD)
        for reward in self.reward:
            self.check_file_travels(job, "reward", reward_file(reward))
            if job.code and (file := job.code.get(posixpath.normpath(reward_file(reward) or ""))):
                _check_function(job, file, reward.rpartition(":")[2])
        stage = super().stage(job)
        settings = stage["files"]["trl.json"]
        self._check_batches(job, settings["arguments"])
        length, completion = job.settled["seq_length"], settings["arguments"]["max_completion_length"]
        if not 0 < completion < length:
            at = ("with", "completion_length") if self.completion_length else ("training", "seq_length")
            message = f"seq_length {length} has no room for a prompt and {completion or 'more'} tokens of completion"
            job.report(CONFLICT, at, message, "raise `seq_length`, which counts both")
        settings |= {"rewards": self.reward, "prompt_length": length - completion}
        stage["files"] |= script("grpo_task.py")
        return stage

    def _smallest_batch(self, job: Job) -> int:
        return math.lcm((job.asked.get("micro_batch") or 1) * job.world, self.generations)

    def _check_batches(self, job: Job, arguments: dict[str, Any]) -> None:
        batch, unit = job.settled["global_batch"], self._smallest_batch(job)
        if batch % unit:
            nearest = " or ".join(str(count * unit) for count in (batch // unit, batch // unit + 1) if count)
            factors = f"generations {self.generations} and of micro_batch x ranks"
            message = f"global_batch {batch} counts completions, and is not a multiple of {factors}"
            job.report(SPLIT_GROUP, ("training", "global_batch"), message, f"set global_batch to {nearest}")
        group, each = (
            arguments.get("num_generations_eval") or self.generations,
            arguments.get("per_device_eval_batch_size"),
        )
        if self.eval_dataset and isinstance(group, int) and isinstance(each, int) and each * job.world % group:
            message = f"an evaluation batch of {each} x {job.world} ranks is not a multiple of {group} generations"
            cure = f"add `per_device_eval_batch_size: {math.lcm(group, job.world) // job.world}` to `extra`"
            job.report(SPLIT_GROUP, ("with", "extra", "num_generations_eval"), message, cure)
