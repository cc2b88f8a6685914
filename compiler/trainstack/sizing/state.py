"""Bytes of model state on one GPU: weights, gradients and the optimizer's."""

from __future__ import annotations

from typing import NamedTuple

from trainstack.sizing.run import Run
from trainstack.sizing.shape import Shape

NF4_BYTES = 0.5625
"""Four bits a weight, and a 32-bit scale for each 64. A lower bound counts only the four bits."""


class State(NamedTuple):
    weights: float
    gradients: float
    optimizer: float
    gathered: float = 0
    """Whole weights of the layers that are running, where weights are sharded."""
    cast: float = 0
    """Autocast's 16-bit copies of fp32 weights, which the backward pass frees as it goes."""
    gradient_copy: float = 0
    """DistributedDataParallel's buckets, which are never freed."""
    step_scratch: float = 0


class _Held(NamedTuple):
    """Parameters on one GPU before sharding, and the number of GPUs that hold the same ones."""

    dense: float
    experts: float
    dense_copies: float
    expert_copies: float

    def total(self, sharded: bool = False) -> float:
        if sharded:
            return self.dense / self.dense_copies + self.experts / self.expert_copies
        return self.dense + self.experts


def _held(run: Run, dense: float, experts: float) -> _Held:
    stage_ranks = run.world / run.pipeline_parallel
    expert_ways = run.expert_tensor * run.expert_parallel
    return _Held(
        dense / run.tensor_parallel,
        experts / expert_ways,
        max(1, stage_ranks / run.tensor_parallel),
        max(1, stage_ranks / expert_ways),
    )


def _embedding_parameters(run: Run, shape: Shape, stage: int) -> float:
    is_first, is_last = stage == 0, stage == run.pipeline_parallel - 1
    has_output = is_last and run.objective != "reward" and not (shape.tied and is_first)
    return shape.hidden * (shape.vocab * (is_first + has_output) + shape.positions * is_first)


def _model(run: Run, shape: Shape, stage: int, layer_bytes: float = 1, embedding_bytes: float = 1) -> _Held:
    layers = run.stage_layers(shape.layers, stage) * layer_bytes
    embeddings = _embedding_parameters(run, shape, stage) * embedding_bytes
    return _held(run, layers * shape.dense_parameters + embeddings, layers * shape.expert_parameters)


def parameters_on_stage(run: Run, shape: Shape, stage: int) -> float:
    return _model(run, shape, stage).total()


def trained_parameters(run: Run, shape: Shape, stage: int) -> _Held:
    if run.method == "full":
        return _model(run, shape, stage)
    # An adapter has rank x (inputs + outputs) parameters.
    dense: float = 4 * shape.hidden + 2 * shape.head_size * (shape.heads + shape.kv_heads)
    experts = 0.0
    if run.lora_targets == "all":
        dense += shape.mlp_matrices * (shape.hidden + shape.unrouted_ffn)
        experts = shape.mlp_matrices * (shape.hidden + shape.expert_ffn) * shape.experts * shape.expert_share
    scale = (run.lora_rank or 1) * run.stage_layers(shape.layers, stage)
    return _held(run, dense * scale, experts * scale)


def _bytes_per_parameter(run: Run, least: bool) -> tuple[float, float, float, float]:
    """For a trained parameter: its weight, its gradient, the optimizer's state, and scratch during the step."""
    width = 2 if run.precision == "bf16-pure" else 4
    moments = {"adam": 2 * width, "adam-8bit": 2, "adafactor": 0, "sgd": 0 if least else width}[run.optimizer]
    # The multi-tensor AdamW that transformers has long used takes the root of every second moment at once.
    scratch = width if run.framework == "huggingface" and run.optimizer == "adam" else 0
    if run.precision in ("bf16-pure", "fp32"):
        return width, width, moments, scratch
    if run.is_megatron:
        if run.precision == "fp16-mixed" and not least:
            return 2, 2, 8 + moments, 0
        return 2, 2 if least else 4, 4 + moments, 0
    if run.sharding in ("zero1", "zero2"):
        # DeepSpeed keeps 16-bit weights and an fp32 master, and widens its share of the gradients for the step.
        return 2, 2, 4 + moments, 4
    return 4, 4, moments, scratch


def state(run: Run, shape: Shape, stage: int, *, least: bool, upcast: bool) -> State:
    """`upcast` is PEFT's preparation for QLoRA, which widens everything that is not quantized to fp32."""
    level = ("none", "zero1", "zero2", "zero3").index(run.sharding or "none")
    weight, gradient, optimizer, scratch = _bytes_per_parameter(run, least)
    trained = trained_parameters(run, shape, stage)
    plain = 4 if run.precision == "fp32" else 2
    layer_bytes = (0.5 if least else NF4_BYTES) if run.method == "qlora" else plain

    weights = weight * trained.total(level >= 3)
    if run.method != "full":
        embedding_bytes = layer_bytes if least else 4 if upcast else plain
        weights += _model(run, shape, stage, layer_bytes, embedding_bytes).total(level >= 3)
    # A reference model's or teacher's outputs can be computed beforehand, so neither is in the lower bound.
    frozen = shape if run.objective in ("dpo", "grpo") and run.method == "full" else run.teacher
    if frozen and not least:
        weights += _model(run, frozen, stage, plain, plain).total(level >= 3)

    found = State(weights, gradient * trained.total(level >= 2), optimizer * trained.total(level >= 1))
    if not least:
        found = found._replace(step_scratch=scratch * trained.total(level >= 1))
        if level == 3 and (trained.dense_copies > 1 or run.offload == "all"):
            embeddings = plain * _embedding_parameters(run, shape, stage)
            # The layer that is running, and the next, which is being fetched.
            two_layers = 2 * layer_bytes * _held(run, shape.dense_parameters, shape.expert_parameters).total()
            found = found._replace(gathered=two_layers + embeddings / run.tensor_parallel)
        elif weight > plain:
            found = found._replace(cast=plain * trained.total())
        if level == 0 and trained.dense_copies > 1 and not run.is_megatron:
            found = found._replace(gradient_copy=found.gradients)
    if run.offload != "none":
        found = found._replace(optimizer=0, step_scratch=0, gradients=0 if level >= 2 else found.gradients)
    return found._replace(weights=0, gradients=0) if run.offload == "all" else found
