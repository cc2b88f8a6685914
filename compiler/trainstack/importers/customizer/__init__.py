"""NeMo Customizer's configs, job requests and ConfigMaps become fine-tuning stages."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from trainstack.diagnostics import Refusal, Rule
from trainstack.importers.customizer import grpo
from trainstack.importers.customizer.files import Catalogue
from trainstack.importers.customizer.published import TEACHERS, find_target, find_template, short_name
from trainstack.importers.customizer.schema import Config, Distillation, Hyperparameters, Request, Target
from trainstack.importers.customizer.stages import fine_tune, hub_name, pod_options
from trainstack.importers.foreign import Source
from trainstack.importers.output import FILL_IN, Imported, as_yaml, clean_name, escape, not_carried
from trainstack.importers.secrets import showing_no_secret
from trainstack.spec.plain import as_written
from trainstack.spec.suggest import did_you_mean

DATA_TO_COPY = Rule("data-to-copy", "warning", "Customizer reads data from its own store, which a job cannot reach.")
ASSUMED_CONFIG = Rule("assumed-config", "note", "A job request's config was taken from NVIDIA's published templates.")
ASSUMED_TEACHER = Rule("assumed-teacher", "warning", "A distillation option was given a larger model of its family.")
TO_COMPLETE = Rule(
    "to-complete", "warning", "An imported stage lacks its teacher or reward, and is refused until then."
)

_DATASET = "${{ workspace }}/${{ params.dataset }}"
_CURES = {
    "teacher": "set `training.teacher` to a Hub name or a folder, with the tokenizer of `model`",
    "reward": "set `with.reward` to `mcqa`, `math`, or `rewards.py:score` with `code: [rewards.py]`",
}


class Given(NamedTuple):
    """From the command line, for where the files do not say."""

    teacher: str | None
    reward: str | None


@showing_no_secret
def import_customizer(
    paths: Sequence[Path], only: str | None = None, teacher: str | None = None, reward: str | None = None
) -> Imported:
    """With job requests, one stage for each. Otherwise one for each training option of each config, or of `only`."""
    catalogue, given = Catalogue(paths), Given(teacher, reward)
    stages: dict[str, Any] = {}
    datasets = {}
    for source in catalogue.requests:
        request = source.read(Request)
        key = _unique(request.name or request.output_model or "tune", stages)
        stages[key], named = _job(request, source, catalogue, given), request.dataset
        datasets[key] = named if isinstance(named, str) else f"{named.namespace or 'default'}/{named.name}"
    if not catalogue.requests:
        for name, source in _chosen(catalogue, only).items():
            config = source.read(Config)
            for index, option in enumerate(config.training_options):
                job = Hyperparameters(finetuning_type=option.finetuning_type, training_type=option.training_type)
                stage = _stage(name, config, index, job, source, catalogue, given)
                prefix = "" if only or len(catalogue.configs) == 1 else name
                key = _unique(f"{prefix}-{job.training_type}-{job.finetuning_type}", stages)
                stages[key] = _completed(stage, job, given, source.at("training_options", index), may_guess=True)
    if errors := [note for note in catalogue.notes if note.severity == "error"]:
        raise Refusal(*dict.fromkeys(errors))
    if not stages:
        message = "nothing here can be imported as a fine-tune"
        raise Refusal(*catalogue.notes, FILL_IN(message, "give a config or a job request"))
    name = only or (next(iter(catalogue.configs)) if len(catalogue.configs) == 1 else paths[0].stem)
    files = _files(clean_name(short_name(name))[:63], stages, datasets, catalogue)
    return Imported(files, list(dict.fromkeys(catalogue.notes)))


def _files(name: str, stages: dict[str, Any], datasets: dict[str, str], catalogue: Catalogue) -> dict[str, str]:
    """A stage that lacks a value is refused, and its whole file with it, so each such stage has a file to itself."""
    together = {key: stage for key, stage in stages.items() if not _lacks(stage)} or dict([next(iter(stages.items()))])
    files = {"experiment.yaml": _experiment(name, together, datasets, catalogue)}
    for key, stage in stages.items():
        if key not in together:
            # Its name differs too, or the two files would deploy to one stack.
            own_name = f"{name[: 62 - len(key)].rstrip('-')}-{key}"
            files[f"experiment-{key}.yaml"] = _experiment(own_name, {key: stage}, datasets, catalogue)
    return files


def _experiment(name: str, stages: dict[str, Any], datasets: dict[str, str], catalogue: Catalogue) -> str:
    params, written = {}, {}
    comment = "Imported from NeMo Customizer."
    datasets_differ = len({datasets.get(key) for key in stages}) > 1
    for index, (key, stage) in enumerate(stages.items()):
        param = f"dataset-{index + 1}" if datasets_differ else "dataset"
        params[param] = "/".join(["datasets", *([datasets[key]] if datasets else []), "training.jsonl"])
        written[key] = escape(stage)
        written[key]["with"] = {"dataset": _DATASET.replace("dataset", param), **written[key]["with"]}
        if lacking := _lacks(stage):
            comment += f"\nBefore it can run, {_CURES[lacking]}."
    for param, path in params.items():
        cure = f"put the file there, or change `params.{param}`"
        catalogue.notes.append(DATA_TO_COPY(f"the data is read from `{path}` in the workspace", cure))
    name = next(iter(stages)) if datasets and len(stages) == 1 else name
    if len(stages) > 1 and not datasets:
        comment += " Each stage is one training option: run one with `trainstack up --only STAGE`."
    return as_yaml(
        {"name": name, "optional_secrets": ["HF_TOKEN"], "params": escape(params), "stages": written}, comment
    )


def _lacks(stage: dict[str, Any]) -> str | None:
    if stage["recipe"] == "trl/distill" and "teacher" not in stage["training"]:
        return "teacher"
    return "reward" if stage["recipe"] == "trl/grpo" and "reward" not in stage["with"] else None


def _completed(
    stage: dict[str, Any], job: Hyperparameters, given: Given, source: Source, *, may_guess: bool
) -> dict[str, Any]:
    """With its reward or teacher, where one is to be had. `source` is the option, or the job's hyperparameters."""
    at = source.locate(("training_type",))
    if _lacks(stage) == "reward" and (reward := grpo.built_in_reward(job.grpo) or given.reward):
        stage = grpo.with_reward(stage, reward)
    if _lacks(stage) == "teacher" and may_guess and (teacher := TEACHERS.get(stage["model"])):
        stage["training"]["teacher"] = teacher
        message = f"a config names no teacher, so `{stage['model']}` learns from `{teacher}`"
        cure = "for one tuned on your data, change `training.teacher`, or import with --teacher"
        source.notes.append(ASSUMED_TEACHER(message, cure, at))
    if lacking := _lacks(stage):
        why = grpo.why_no_reward(job.grpo) if lacking == "reward" else "none on the Hub is named"
        cure = f"{_CURES[lacking]}; or import with --{lacking}"
        source.notes.append(TO_COMPLETE(f"this stage cannot run until it has a {lacking}, as {why}", cure, at))
    return stage


def _chosen(catalogue: Catalogue, only: str | None) -> dict[str, Source]:
    if only is None:
        return catalogue.configs
    if (name := short_name(only)) not in catalogue.configs:
        cure = did_you_mean(name, catalogue.configs, f"use one of: {', '.join(catalogue.configs)}")
        raise Refusal(FILL_IN(f"there is no config `{only}`", cure))
    return {name: catalogue.configs[name]}


def _unique(name: str, stages: dict[str, Any]) -> str:
    name = clean_name(short_name(name))[-58:].strip("-")
    return f"{name}-{len(stages) + 1}" if name in stages else name


def _job(request: Request, source: Source, catalogue: Catalogue, given: Given) -> dict[str, Any] | None:
    name = request.config if isinstance(request.config, str) else ""
    if not name:
        found = source.at("config")
    elif short_name(name) in catalogue.configs:
        found = catalogue.configs[short_name(name)]
    elif published := find_template(name):
        found = Source(as_written(published), lambda _: source.locate(("config",)), source.notes)
        cure = "if yours differs, import its file together with this one"
        source.notes.append(ASSUMED_CONFIG(f"`{name}` is taken to be the published template", cure, found.locate(())))
    else:
        source.lack(("config",), f"the config `{name}` must be given", "import its file together with this one")
        return None
    config, job = found.read(Config), request.hyperparameters
    if request.output_model:
        source.drop(("output_model",), "the model is written to the stage's output, and is not registered anywhere")
    if job.lora.target_modules:
        why = "adapters go on all the attention matrices, or on every matrix: see `training.lora_targets`"
        source.drop(("hyperparameters", "lora", "target_modules"), why)
    wanted = (job.training_type, job.finetuning_type.removesuffix("_merged"))
    offered = [
        (option.training_type, option.finetuning_type.removesuffix("_merged")) for option in config.training_options
    ]
    if wanted not in offered:
        cure = "use one of: " + ", ".join(" with ".join(pair) for pair in offered)
        source.lack(("hyperparameters", "finetuning_type"), f"the config has no {' with '.join(wanted)}", cure)
        return None
    stage = _stage(name, config, offered.index(wanted), job, found, catalogue, given)
    recipe = stage["recipe"]
    unused = {
        "log_every_n_steps": recipe.startswith("automodel"),
        "sequence_packing_enabled": job.sequence_packing_enabled and not recipe.endswith("sft"),
        "lora": job.finetuning_type == "all_weights",
        "dpo": recipe != "trl/dpo",
        "distillation": recipe != "trl/distill",
        "grpo": recipe != "trl/grpo",
        "batch_size": recipe == "trl/grpo",
    }
    for key in (key for key in unused if unused[key] and key in job.model_fields_set):
        source.drop(("hyperparameters", key), f"it has no effect on this `{recipe}` stage")
    if recipe == "trl/grpo":
        grpo.report_unused(job.grpo, source)
    _check_optimizer(job, recipe, source)
    stage = _completed(stage, job, given, source.at("hyperparameters"), may_guess=False)
    used = {"teacher": stage["training"].get("teacher"), "reward": stage["with"].get("reward")}
    for flag, value in {"teacher": _on_the_hub(given.teacher, catalogue), "reward": given.reward}.items():
        if value and used[flag] not in (None, value):
            source.notes.append(not_carried(f"--{flag}", f"this job names its own, `{used[flag]}`", source.locate(())))
    return stage


def _check_optimizer(job: Hyperparameters, recipe: str, source: Source) -> None:
    if (job.optimizer or "").startswith("adam_") and job.weight_decay:
        why = f"`{recipe}` has AdamW, which applies `weight_decay` apart from the gradient"
        source.drop(("hyperparameters", "optimizer"), why)
    if job.learning_rate and (job.min_learning_rate or 0) > job.learning_rate:
        message = "`min_learning_rate` is above `learning_rate`, so the rate would rise"
        source.lack(("hyperparameters", "min_learning_rate"), message, "lower it, or remove it")


def _stage(
    name: str, config: Config, index: int, job: Hyperparameters, source: Source, catalogue: Catalogue, given: Given
) -> dict[str, Any]:
    teacher = _on_the_hub(job.distillation.teacher, catalogue) or _on_the_hub(given.teacher, catalogue)
    job = job.model_copy(update={"distillation": Distillation(teacher=teacher)})
    target: Target = config
    if isinstance(config.target, Target):
        name, target = config.target.name or name, config.target
    elif config.target:
        name = config.target
        if listed := catalogue.targets.get(short_name(name)):
            target = listed.read(Target)
    stage = fine_tune(config, index, hub_name(name, target, source), job, source)
    if pod := pod_options(config.pod_spec, source):
        stage["kubernetes"] = pod
    return stage


def _on_the_hub(teacher: str | None, catalogue: Catalogue) -> str | None:
    """None for a target that only Customizer has."""
    if not teacher:
        return None
    listed = catalogue.targets.get(short_name(teacher))
    uri = listed and listed.read(Target).model_uri
    if uri and uri.startswith("hf://"):
        return uri.removeprefix("hf://")
    if known := find_target(teacher):
        return known.hub_name
    return None if listed or ("@" in teacher and not teacher.startswith("/")) else teacher
