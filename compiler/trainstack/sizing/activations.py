"""Bytes on one GPU that grow with the number of tokens: activations and logits."""

from __future__ import annotations

from trainstack.sizing.run import Run
from trainstack.sizing.shape import Shape

EAGER = 1.3
"""Unfused PyTorch also keeps the fp32 inputs of its norms and the output of the gate."""
SELECTIVE = 0.55
"""What per-operator checkpointing keeps. Megatron's selective mode saves nothing once attention is fused."""


def tokens(run: Run) -> float:
    """In one micro-batch on one GPU. A preference pair is two sequences."""
    sequences = (run.micro_batch or 1) * (2 if run.objective in ("dpo", "reward") else 1)
    return sequences * (run.seq_length or 0) / run.context_parallel


def _values(run: Run, whole: float, split: float) -> float:
    """Bytes for so many values a token. Tensor parallelism divides the `whole` ones only with sequence parallelism."""
    each = whole / (run.tensor_parallel if run.sequence_parallel else 1) + split / run.tensor_parallel
    return (4 if run.precision == "fp32" else 2) * tokens(run) * each


def layer(run: Run, shape: Shape, *, least: bool) -> float:
    """What one layer keeps of one micro-batch for the backward pass, with fused attention."""
    attention = 2 * shape.head_size * (shape.heads + shape.kv_heads)
    if least:
        # Only the inputs of the norms, attention and the activation function: a frozen matrix keeps nothing.
        return _values(run, 2 * shape.hidden, attention + (shape.mlp_matrices - 1) * shape.active_ffn)
    routed_copies = 2 * shape.top_k * shape.expert_share
    whole = shape.hidden * (4 + shape.dropout + routed_copies)
    kept = _values(run, whole, attention + shape.mlp_matrices * shape.active_ffn)
    return kept if run.is_megatron or run.compile else EAGER * kept


def backward_scratch(run: Run, shape: Shape) -> float:
    """The gradients that flow through one MLP."""
    return _values(run, shape.hidden, shape.mlp_matrices * shape.active_ffn)


def stored(run: Run, shape: Shape, stage: int, *, least: bool, upcast: bool) -> float:
    """What a pipeline stage holds when the most micro-batches are in flight."""
    if run.recompute == "full":
        each = _values(run, shape.hidden, 0) * (2 if upcast else 1)
    elif run.recompute == "selective" and not run.is_megatron:
        each = SELECTIVE * layer(run._replace(compile=True), shape, least=least)
    else:
        each = layer(run, shape, least=least)
    return each * run.stage_layers(shape.layers, stage) * _in_flight(run, stage, least)


def _in_flight(run: Run, stage: int, least: bool) -> float:
    """Forward passes that run before the first backward pass, in the one-forward-one-backward schedules."""
    stages, virtual = run.pipeline_parallel, run.virtual_pipeline
    ahead: float = stages - stage
    if virtual > 1 and stages > 1 and not least:
        ahead = (2 * (stages - stage - 1) + (virtual - 1) * stages + 1) / virtual
    return min(ahead, run.micro_batches or (1 if least else ahead))


def generation(run: Run, shape: Shape) -> float:
    """The keys and values of a GPU's share of one step's samples, which transformers generates together."""
    together = run._replace(micro_batch=(run.micro_batch or 1) * (run.micro_batches or 1))
    # Under autocast the rotary embedding widens keys to the type of the weights.
    widened = 2 if run.method == "full" and run.precision in ("bf16-mixed", "fp16-mixed") else 1
    return widened * _values(together, 0, 2 * shape.layers * shape.kv_heads * shape.head_size)


def logits(run: Run, shape: Shape, stage: int, *, least: bool) -> float:
    if stage < run.pipeline_parallel - 1 or run.objective == "reward":
        return 0
    if run.loss == "chunked":
        width = 0 if least else 1
    elif least:
        width = 2
    elif run.is_megatron:
        width = 6  # The 16-bit logits, and one fp32 copy that the loss works on in place.
    elif run.compile:
        width = 8  # The 16-bit logits and their gradient, and one fp32 buffer.
    else:
        width = 14  # The 16-bit logits, and in fp32 the log-probabilities and two gradients.
    if run.objective == "distill" and not least:
        width *= 2
    return width * tokens(run) * shape.vocab / run.tensor_parallel
