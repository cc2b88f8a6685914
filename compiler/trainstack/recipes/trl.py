"""Fine-tuning with Hugging Face's TRL."""

from typing import Any, ClassVar

from pydantic import Field, PositiveFloat, PositiveInt

from trainstack.recipes.fine_tuning import FineTuning, Template, lora_rules
from trainstack.recipes.recipe import (
    CONFLICT,
    FINISHED,
    MODEL_CACHE,
    NEEDS,
    OUTPUT,
    UNSUPPORTED,
    Job,
    file,
    nested,
    script,
)
from trainstack.sizing.models import MODELS, find_model
from trainstack.sizing.shape import Shape
from trainstack.spec.training import Training

IMAGE = "huggingface/trl:1.21.0"

_OPTIONS = {"beta": "beta", "num_generations": "generations", "max_completion_length": "completion_length"}
_OPTIMIZERS = {"adam": "adamw_torch", "adam-8bit": "adamw_bnb_8bit", "adafactor": "adafactor", "sgd": "sgd"}


class Trl(FineTuning):
    dataset_config: str | None = Field(None, description="The subset of a data set on the Hub.")
    split: str = Field("train", description="The split to train on, such as `train[:10%]`. A file has none.")
    eval_dataset: str | None = Field(None, description="Held-out data, scored after each epoch.")
    eval_split: str = Field("test", description="The split of `eval_dataset`.")
    columns: dict[str, str] = Field(
        default_factory=dict, description="The column that TRL expects -> the one you have."
    )
    prompt_template: Template | None = Field(None, description="Builds each prompt from the columns in its braces.")
    save_minutes: PositiveFloat = Field(10, description="Minutes between checkpoints.")
    save_steps: PositiveInt | None = Field(None, description="Also saves after each so many steps.")

    trainer: ClassVar[str]
    objective: ClassVar[str]
    rates: ClassVar[tuple[float, float]]
    """The default learning rates of full tuning and of adapters."""
    reserved: ClassVar[tuple[str, ...]] = (
        *("gradient_accumulation_steps", "gradient_checkpointing", "auto_find_batch_size", "load_in_8bit", "deepspeed"),
        *("parallelism_config", "resume_from_checkpoint", "save_only_model", "model_init_kwargs.dtype"),
    )
    """Never passed: other names for what `training` decides, and settings that would leave nothing to resume from."""

    def own_rules(self, job: Job) -> dict[str, Any]:
        return {"loss": ("chunked",), "packed": (False,)}

    def own_arguments(self, training: Training) -> dict[str, Any]:
        return {}

    def own_defaults(self) -> dict[str, Any]:
        return {}

    def stage(self, job: Job) -> dict[str, Any]:
        self.check_files_travel(job, dataset=self.dataset, eval_dataset=self.eval_dataset)
        training = self._settle(job)
        fixed = {
            "model_name_or_path": self.source(job),
            "output_dir": f"{OUTPUT}/checkpoints",
            **_layout(training, job),
            **self.own_arguments(training),
        }
        arguments = job.with_extra(
            fixed | dict.fromkeys(self.reserved), self._defaults(training), self.extra, options=_OPTIONS
        )
        settings = {
            "trainer": self.trainer,
            "teacher": training.teacher,
            "output": OUTPUT,
            "global_batch": training.global_batch,
            "merge": getattr(self, "merge", False) and training.method != "full",
            **self.model_dump(include={"dataset", "dataset_config", "split", "eval_dataset", "eval_split"}),
            **self.model_dump(include={"columns", "prompt_template", "save_minutes"}),
            "arguments": nested({key: value for key, value in arguments.items() if key not in self.reserved}),
        }
        return {
            "image": IMAGE,
            "launcher": "torchrun",
            "command": [file("train_trl.py"), file("trl.json")],
            "files": {**script("train_trl.py"), "trl.json": settings},
            "env": MODEL_CACHE,
            "done_when": FINISHED,
        }

    def _settle(self, job: Job) -> Training:
        on_gpus = job.spec.gpus > 0
        method = job.asked.get("method", "full")
        if not on_gpus and job.asked.get("sharding", "none") != "none":
            job.report(UNSUPPORTED, ("training", "sharding"), "sharding needs GPUs", "set `gpus`, or remove it")
        shards = on_gpus and job.world > 1 and method == "full"
        return job.settle(
            framework=("huggingface",),
            objective=(self.objective,),
            **lora_rules(job, ("full", "lora", "qlora")),
            precision=("bf16-mixed", "bf16-pure", "fp16-mixed", "fp32") if on_gpus else ("fp32", "bf16-mixed"),
            optimizer=tuple(_OPTIMIZERS),
            seq_length=1024,
            micro_batch=1,
            sharding=("zero3", "zero2", "none") if shards else ("none", "zero2", "zero3"),
            recompute=("full", "none"),
            compile=(False, True),
            **{"global_batch": None, **self.own_rules(job)},
        )

    def _defaults(self, training: Training) -> dict[str, Any]:
        values = {
            "learning_rate": self.learning_rate or self.rates[training.method != "full"],
            "lr_scheduler_type": "cosine",
            "warmup_steps": self.warmup_steps,
            "weight_decay": self.weight_decay,
            "num_train_epochs": self.epochs,
            "max_steps": self.max_steps or -1,
            "seed": self.seed,
            "logging_steps": 10,
            "disable_tqdm": True,
            "report_to": "none",
            "save_total_limit": 2,
            "ddp_find_unused_parameters": False,
            **(
                {"save_strategy": "steps", "save_steps": self.save_steps}
                if self.save_steps
                else {"save_strategy": "no"}
            ),
        }
        if training.sharding != "none":
            values["fsdp_config.cpu_ram_efficient_loading"] = True
        if self.eval_dataset:
            values |= {"eval_strategy": "epoch", "per_device_eval_batch_size": training.micro_batch}
        if training.lora_rank:
            attention = ["q_proj", "k_proj", "v_proj", "o_proj", "qkv_proj", "c_attn", "query_key_value"]
            values |= {
                "lora_alpha": self.lora_alpha or 2 * training.lora_rank,
                "lora_dropout": self.lora_dropout,
                "lora_target_modules": "all-linear" if training.lora_targets == "all" else attention,
            }
        return values | self.own_defaults()


def _layout(training: Training, job: Job) -> dict[str, Any]:
    """The settings that decide memory and the batch."""
    adapters = training.method != "full"
    half = {"bf16-mixed": "bfloat16", "bf16-pure": "bfloat16", "fp16-mixed": "float16"}.get(training.precision or "")
    # Mixed precision updates fp32 weights. A frozen base is not updated, and PEFT keeps its adapters in fp32.
    dtype = half if half and (adapters or training.precision == "bf16-pure") else "float32"
    values = {
        "use_cpu": not job.spec.gpus,
        "dtype": dtype,
        "bf16": half == "bfloat16",
        "fp16": half == "float16",
        "optim": _OPTIMIZERS[training.optimizer],
        "max_length": training.seq_length,
        "per_device_train_batch_size": training.micro_batch,
        "activation_checkpointing": training.recompute == "full",
        "torch_compile": training.compile,
        "use_peft": adapters,
        "load_in_4bit": training.method == "qlora",
        "fsdp": training.sharding != "none",
    }
    if adapters:
        values["lora_r"] = training.lora_rank
    if training.method == "qlora":
        # FSDP can shard only floating-point storage.
        values |= {"use_bnb_nested_quant": True, "bnb_4bit_quant_storage": dtype}
    if values["fsdp"]:
        values |= {"fsdp_config.version": 2, "fsdp_config.reshard_after_forward": training.sharding == "zero3"}
    return values


def _published(name: str) -> Shape | None:
    """Someone's own model of the same name may have more tokens."""
    return find_model(name) if name.partition("/")[0] in {known.partition("/")[0] for known in MODELS} else None


class Sft(Trl):
    """Supervised fine-tuning on `text`, `messages`, or `prompt` and `completion`."""

    merge: bool = Field(False, description="Also writes the base model with the adapters merged in, as `merged/`.")

    trainer = "SFT"
    objective = "lm"
    rates = (2e-5, 1e-4)

    def own_rules(self, job: Job) -> dict[str, Any]:
        return {"loss": ("chunked",), "packed": (False, True)}

    def own_arguments(self, training: Training) -> dict[str, Any]:
        return {"packing": training.packed}


class Distill(Sft):
    """Trains the model towards the predictions of `training.teacher`, on data as for SFT."""

    objective = "distill"

    def own_rules(self, job: Job) -> dict[str, Any]:
        return {"loss": ("plain",), "packed": (False,), "teacher": None}

    def stage(self, job: Job) -> dict[str, Any]:
        teacher = job.asked.get("teacher")
        if not isinstance(teacher, str) or teacher.endswith(".json"):
            cure = "set `training.teacher` to a Hub name or a folder, with the vocabulary of `model`"
            job.report(NEEDS, ("training", "teacher"), "distillation needs a teacher's weights", cure)
        elif isinstance(job.spec.model, str) and not self.weights:
            sizes = [shape.vocab for name in (job.spec.model, teacher) if (shape := _published(name))]
            if len(set(sizes)) > 1:
                message = f"the teacher has a vocabulary of {sizes[1]:,}, and the student one of {sizes[0]:,}"
                job.report(CONFLICT, ("training", "teacher"), message, "choose a teacher with the student's vocabulary")
        return super().stage(job)


class Dpo(Trl):
    """Direct preference optimization on `prompt`, `chosen` and `rejected`."""

    beta: PositiveFloat = Field(0.1, description="How strongly the model is held to its reference.")
    merge: bool = Field(False, description="Also writes the base model with the adapters merged in, as `merged/`.")

    trainer = "DPO"
    objective = "dpo"
    rates = (1e-6, 1e-5)

    def own_arguments(self, training: Training) -> dict[str, Any]:
        return {"beta": self.beta}


class Reward(Trl):
    """A reward model, from `chosen` and `rejected`."""

    trainer = "Reward"
    objective = "reward"
    rates = (1e-5, 1e-4)

    def own_rules(self, job: Job) -> dict[str, Any]:
        return {"packed": (False,)}

    def own_arguments(self, training: Training) -> dict[str, Any]:
        return {"lora_task_type": "SEQ_CLS"}
