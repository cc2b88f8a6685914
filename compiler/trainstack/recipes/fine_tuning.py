"""The options that the recipes for Hugging Face models share."""

import posixpath
import re
import string
from typing import Annotated, Any

from pydantic import AfterValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from trainstack.recipes.recipe import NEEDS, Job, Recipe
from trainstack.sizing.models import find_model
from trainstack.spec.scalars import DataMap


def template_fields(template: str) -> list[str]:
    return [field for _, field, _, _ in string.Formatter().parse(template) if field is not None]


def _names_columns(template: str) -> str:
    fields = template_fields(template)
    if not fields or not all(fields):
        raise ValueError("a template names columns in braces, such as `Question: {question} Answer: {answer}`")
    return template


Template = Annotated[str, AfterValidator(_names_columns)]


class FineTuning(Recipe):
    dataset: str = Field(min_length=1, description="A data set on the Hub, a JSONL file, or a folder of them.")
    weights: str | None = Field(None, description="A Hub name or folder to load, if not the stage's `model`.")
    weight_decay: NonNegativeFloat = Field(0.0, description="AdamW's weight decay.")
    warmup_steps: NonNegativeInt = Field(0, description="Steps over which the rate rises.")
    epochs: PositiveInt = Field(1, description="Passes over the data, unless `max_steps` is given.")
    max_steps: PositiveInt | None = Field(None, description="Optimizer steps.")
    seed: NonNegativeInt = Field(42, description="The random seed.")
    lora_alpha: PositiveInt | None = Field(None, description="The adapters' scale. Default: twice their rank.")
    lora_dropout: float = Field(0.05, ge=0, lt=1, description="Dropout on the adapters' input.")
    learning_rate: PositiveFloat | None = Field(None, description="The peak rate. Its default depends on the recipe.")
    extra: DataMap = Field(default_factory=dict, description="More settings, passed to the trainer as they are.")

    def source(self, job: Job) -> str:
        """Where the weights come from. A shape or a config.json serves the checks, but has none."""
        model = job.spec.model
        if self.weights:
            return self.weights
        if model is None:
            raise job.refusal(NEEDS, ("recipe",), f"`{job.recipe}` needs a `model`", "name one from the Hub")
        if not isinstance(model, str) or model.endswith(".json"):
            cure = "add `with.weights`: a name on the Hub, or a folder that the job can read"
            raise job.refusal(NEEDS, ("model",), "this `model` gives a shape, but no weights to load", cure)
        if "/" not in model and not job.spec.code and find_model(model):
            cure = "write it with its organisation, as in `meta-llama/Llama-3.1-8B`"
            raise job.refusal(NEEDS, ("model",), f"`{model}` is not a name on the Hub", cure)
        return model

    def check_files_travel(self, job: Job, **options: str | None) -> None:
        for key, path in options.items():
            if path and path.endswith((".jsonl", ".json", ".jsonl.gz")) and "://" not in path:
                self.check_file_travels(job, key, path)

    def check_file_travels(self, job: Job, key: str, path: str | None) -> None:
        if not path or path.startswith(("/", "${{")):
            return
        is_one_file = not re.search(r"[*?\[{]|\.\.|^~", path)
        if not job.spec.code or (job.code and is_one_file and posixpath.normpath(path) not in job.code):
            cure = f"add {path} to the stage's `code`, or give its absolute path on a volume"
            job.report(NEEDS, ("with", key), f"the job has no copy of `{path}`", cure)


def lora_rules(job: Job, methods: tuple[str, ...]) -> dict[str, Any]:
    """For `Job.settle`."""
    adapters = job.asked.get("method", "full") != "full"
    return {
        "method": methods,
        "lora_rank": 16 if adapters else None,
        "lora_targets": ("all", "attention") if adapters else None,
    }
