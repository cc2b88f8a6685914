"""NeMo Customizer's targets, configs and job requests."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from trainstack.importers.foreign import Foreign
from trainstack.recipes.fine_tuning import Template
from trainstack.spec.scalars import DataMap

_Word = BeforeValidator(lambda value: str(value).lower().replace("-", "_"))
TrainingType = Annotated[Literal["sft", "dpo", "distillation", "grpo"], _Word]
FinetuningType = Annotated[Literal["lora", "lora_merged", "all_weights"], _Word]


class _Entity(Foreign):
    """The keys with which the service files a thing. They have no bearing on training."""

    name: str | None = None
    namespace: str | None = None
    description: str | None = None
    created_at: Any = None
    updated_at: Any = None


class Target(_Entity):
    base_model: str | None = None
    model_uri: str | None = None
    precision: str | None = None
    # Where the service keeps its copy, and a count that is wrong in a published target.
    model_path: Any = None
    enabled: Any = None
    version: Any = None
    num_parameters: Any = None


class Option(Foreign):
    training_type: TrainingType
    finetuning_type: FinetuningType
    num_gpus: PositiveInt
    num_nodes: PositiveInt = 1
    micro_batch_size: PositiveInt | None = None
    tensor_parallel_size: PositiveInt = 1
    pipeline_parallel_size: PositiveInt = 1
    data_parallel_size: PositiveInt | None = None
    expert_model_parallel_size: PositiveInt = 1
    use_sequence_parallel: bool = False


class PodSpec(Foreign):
    node_selectors: dict[str, str] = Field(default_factory=dict)
    annotations: dict[str, str] = Field(default_factory=dict)
    tolerations: list[dict[str, str]] = Field(default_factory=list)
    node_affinity: dict[str, Any] = Field(default_factory=dict)


class Config(Target):
    """In release 25.04 one entry is both the target and its config."""

    target: Target | str | None = None
    training_options: list[Option] = Field(min_length=1)
    max_seq_length: PositiveInt
    micro_batch_size: PositiveInt = 1
    training_precision: str | None = None
    prompt_template: Template | None = None
    pod_spec: PodSpec = Field(default_factory=PodSpec)


class Lora(Foreign):
    adapter_dim: PositiveInt | None = None
    alpha: PositiveInt | None = None
    adapter_dropout: float | None = Field(None, ge=0, lt=1)
    target_modules: list[str] = Field(default_factory=list)


class Dpo(Foreign):
    ref_policy_kl_penalty: PositiveFloat | None = None
    max_grad_norm: PositiveFloat | None = None


class Distillation(Foreign):
    teacher: str | None = None


class Environment(Foreign):
    name: str | None = None
    should_use_judge: bool | None = None
    judge_temperature: Any = None
    judge_top_p: Any = None
    num_processes: Any = None
    unit_test_timeout_secs: Any = None


class Grpo(Foreign):
    environment: Environment = Field(default_factory=Environment)
    num_prompts_per_step: PositiveInt | None = None
    num_generations_per_prompt: int | None = Field(None, ge=2)
    ref_policy_kl_penalty: NonNegativeFloat | None = None
    generation_temperature: PositiveFloat | None = None
    generation_top_k: int | None = None
    generation_top_p: float | None = Field(None, gt=0, le=1)
    max_grad_norm: PositiveFloat | None = None
    normalize_rewards: bool | None = None
    overlong_filtering: bool | None = None
    ratio_clip_min: NonNegativeFloat | None = None
    ratio_clip_max: NonNegativeFloat | None = None
    ratio_clip_c: float | None = Field(None, gt=1)
    token_level_loss: bool | None = None
    use_on_policy_kl_approximation: bool | None = None
    use_importance_sampling_correction: bool = False
    use_rloo: bool = False
    generation_batch_size: PositiveInt | None = None
    generation_pipeline_parallel_size: PositiveInt | None = None
    logprob_chunk_size: PositiveInt | None = None


class Hyperparameters(Foreign):
    finetuning_type: FinetuningType
    training_type: TrainingType = "sft"
    batch_size: PositiveInt | None = None
    epochs: PositiveInt | None = None
    max_steps: int | None = None
    learning_rate: PositiveFloat | None = None
    warmup_steps: NonNegativeInt | None = None
    weight_decay: NonNegativeFloat | None = None
    seed: NonNegativeInt | None = None
    sequence_packing_enabled: bool = False
    min_learning_rate: NonNegativeFloat | None = None
    adam_beta1: float | None = None
    adam_beta2: float | None = None
    optimizer: str | None = None
    log_every_n_steps: PositiveInt | None = None
    lora: Lora = Field(default_factory=Lora)
    distillation: Distillation = Field(default_factory=Distillation)
    dpo: Dpo = Field(default_factory=Dpo)
    grpo: Grpo = Field(default_factory=Grpo)


class Request(_Entity):
    config: str | DataMap
    dataset: str | _Entity
    hyperparameters: Hyperparameters
    output_model: str | None = None
