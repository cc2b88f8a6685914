"""One training option of a Customizer config, with a job's hyperparameters, as a stage."""

import re
from typing import Any

from pydantic.alias_generators import to_camel

from trainstack.diagnostics import Rule
from trainstack.importers.customizer import grpo
from trainstack.importers.customizer.published import find_target
from trainstack.importers.customizer.schema import Config, Hyperparameters, PodSpec, Target
from trainstack.importers.foreign import Source
from trainstack.recipes.automodel import is_columns_alone
from trainstack.recipes.recipe import tenth

ODD_GPU_LABEL = Rule("odd-gpu-label", "warning", "A node selector names a GPU product that no driver reports.")
REMOTE_CODE = Rule("remote-code", "warning", "A model comes with Python code, which is not run unless you allow it.")

_PRECISIONS = {"bf16": "bf16-mixed", "bf16-mixed": "bf16-mixed", "fp16": "fp16-mixed", "fp32": "fp32"}
_DEFAULT_BATCH = 16
_DPO_RATE = 9e-6


def hub_name(name: str, target: Target, source: Source) -> str:
    if (target.model_uri or "").startswith("hf://"):
        return (target.model_uri or "").removeprefix("hf://")
    if known := find_target(target.base_model or name):
        if known.has_own_code:
            cure = (
                "if you trust that code, add `trust_remote_code: true` to `with.extra` (for AutoModel, under `model`)"
            )
            source.notes.append(REMOTE_CODE(f"`{known.hub_name}` needs to run code from its own repository", cure))
        return known.hub_name
    cure = "give the target inline, as `{model_uri: hf://ORGANISATION/NAME}`"
    source.lack(("target",), f"the Hugging Face name of the target `{name}` must be filled in", cure)
    return name


def pod_options(pod: PodSpec, source: Source) -> dict[str, Any]:
    product = pod.node_selectors.get("nvidia.com/gpu.product", "")
    if found := re.fullmatch(r"NVIDIA-A100-(\d+GB)", product):
        at = source.locate(("pod_spec", "node_selectors", "nvidia.com/gpu.product"))
        cure = f"unless you set that label yourself, write `NVIDIA-A100-SXM4-{found[1]}` or your PCIe card's name"
        source.notes.append(ODD_GPU_LABEL(f"the GPU Operator labels no node `{product}`", cure, at))
    options = {
        "node_selector": pod.node_selectors,
        "tolerations": _for_kubernetes(pod.tolerations),
        "affinity": pod.node_affinity and {"nodeAffinity": _for_kubernetes(pod.node_affinity)},
        "annotations": pod.annotations,
    }
    return {key: value for key, value in options.items() if value}


def _for_kubernetes(value: Any, key: str = "") -> Any:
    """The Python SDK spells keys in snake case. All scalars here are text, but for two."""
    if isinstance(value, dict):
        return {to_camel(str(name)): _for_kubernetes(item, to_camel(name)) for name, item in value.items()}
    if isinstance(value, list):
        return [_for_kubernetes(item) for item in value]
    is_count = key in ("weight", "tolerationSeconds") and re.fullmatch(r"-?[0-9]{1,18}", value)
    return int(value) if is_count else str(value)


def fine_tune(config: Config, index: int, model: str, job: Hyperparameters, source: Source) -> dict[str, Any]:
    """AutoModel keeps a tensor or pipeline layout. TRL runs the rest, and shards the weights in place of one."""
    option = config.training_options[index]
    layout = {
        "tensor_parallel": option.tensor_parallel_size,
        "pipeline_parallel": option.pipeline_parallel_size,
        "expert_parallel": option.expert_model_parallel_size,
    }
    layout = {key: size for key, size in layout.items() if size > 1}
    template, merged = config.prompt_template, job.finetuning_type == "lora_merged"
    if "embed" in model.lower() and option.training_type not in ("distillation", "grpo"):
        recipe = "automodel/embed"
    elif layout and option.training_type == "sft" and not merged and (not template or is_columns_alone(template)):
        recipe = "automodel/sft"
    else:
        recipe = "trl/distill" if option.training_type == "distillation" else f"trl/{option.training_type}"
    micro_batch = option.micro_batch_size or config.micro_batch_size
    replicas = option.num_gpus * option.num_nodes
    training: dict[str, Any] = {
        "method": "full" if option.finetuning_type == "all_weights" else "lora",
        "precision": _precision(config, recipe, source),
        "seq_length": config.max_seq_length,
        "micro_batch": micro_batch,
        "global_batch": None,
        # The format has no such field, and some published sizes fit only with it.
        "recompute": "full",
    }
    if recipe == "automodel/sft":
        training |= layout | ({"sequence_parallel": True} if option.use_sequence_parallel else {})
        replicas = max(1, replicas // (option.tensor_parallel_size * option.pipeline_parallel_size))
    elif layout:
        training["sharding"] = "zero3"
        why = f"`{recipe}` divides the weights among the same GPUs with `sharding: zero3`"
        source.drop(("training_options", index, "tensor_parallel_size"), why)
    per_pass = micro_batch * replicas
    training["global_batch"] = job.batch_size or -(-_DEFAULT_BATCH // per_pass) * per_pass
    if recipe == "trl/grpo":
        training["global_batch"] = grpo.global_batch(job.grpo, per_pass)
    if job.sequence_packing_enabled and recipe.endswith("sft"):
        training["packed"] = True
    options = _options(job, recipe)
    if training["method"] == "lora":
        training |= _adapters(job, options)
    if recipe == "trl/distill" and job.distillation.teacher:
        training["teacher"] = job.distillation.teacher
    if recipe.endswith(("sft", "distill")) and template:
        options["prompt_template"] = template
    elif template and not is_columns_alone(template):
        source.drop(("prompt_template",), f"`{recipe}` takes each row's prompt as it is")
    if merged and recipe.startswith("trl"):
        options["merge"] = True
    size = {"nodes": option.num_nodes} if option.num_nodes > 1 else {}
    return {"recipe": recipe, "model": model, **size, "gpus": option.num_gpus, "training": training, "with": options}


def _precision(config: Config, recipe: str, source: Source) -> str:
    written = config.training_precision or config.precision or "bf16"
    precision = _PRECISIONS.get(written.lower())
    if precision is None or (precision != "bf16-mixed" and recipe.startswith("automodel")):
        source.drop(("training_precision",), f"`{recipe}` cannot run `{written}`, so the stage has `bf16-mixed`")
        return "bf16-mixed"
    return precision


def _adapters(job: Hyperparameters, options: dict[str, Any]) -> dict[str, Any]:
    lora = job.lora
    options |= _given(lora_alpha=lora.alpha, lora_dropout=lora.adapter_dropout)
    attention = lora.target_modules and set(lora.target_modules) <= {"linear_qkv", "linear_proj"}
    return _given(lora_rank=lora.adapter_dim, lora_targets="attention" if attention else None)


def _options(job: Hyperparameters, recipe: str) -> dict[str, Any]:
    options = job.model_dump(
        include={"epochs", "learning_rate", "warmup_steps", "weight_decay", "seed"}, exclude_none=True
    )
    if job.max_steps and job.max_steps > 0:
        options["max_steps"] = job.max_steps
    if recipe == "trl/dpo":
        options = {"learning_rate": _DPO_RATE, **options, **_given(beta=job.dpo.ref_policy_kl_penalty)}
        options["columns"] = {"chosen": "chosen_response", "rejected": "rejected_response"}
    flat = (job.optimizer or "").endswith("flat_lr")
    floor = job.learning_rate and tenth(job.learning_rate) if job.min_learning_rate is None else job.min_learning_rate
    if recipe.startswith("trl"):
        extra = _given(
            adam_beta1=job.adam_beta1,
            adam_beta2=job.adam_beta2,
            logging_steps=job.log_every_n_steps,
            max_grad_norm=job.dpo.max_grad_norm if recipe == "trl/dpo" else None,
        )
        if recipe == "trl/grpo":
            options |= _given(generations=job.grpo.num_generations_per_prompt, beta=job.grpo.ref_policy_kl_penalty)
            extra |= grpo.extra(job.grpo)
        if flat:
            extra["lr_scheduler_type"] = "constant_with_warmup"
        elif floor:
            extra |= {"lr_scheduler_type": "cosine_with_min_lr", "lr_scheduler_kwargs": {"min_lr": floor}}
    else:
        extra = {"lr_scheduler.lr_decay_style": "constant"} if flat else _given(**{"lr_scheduler.min_lr": floor})
        if job.adam_beta1 or job.adam_beta2:
            extra["optimizer.betas"] = [job.adam_beta1 or 0.9, job.adam_beta2 or 0.999]
    return options | ({"extra": extra} if extra else {})


def _given(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}
