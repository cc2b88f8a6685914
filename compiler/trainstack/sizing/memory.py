"""The peak memory of one GPU, and whether a card holds it.

The parts do not peak together, so the estimate is the largest of a few moments in a step, on the worst pipeline stage.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Literal, NamedTuple

from trainstack.sizing import activations, assumptions
from trainstack.sizing.gpus import GIB, Gpu
from trainstack.sizing.run import Run
from trainstack.sizing.shape import Shape
from trainstack.sizing.state import state

COMFORTABLE = 0.8
"""The share of a card above which the CUDA context, NCCL buffers and fragmentation may not find room."""
PARTS = ("weights", "gradients", "optimizer", "activations", "logits")

Verdict = Literal["fits", "tight", "too-large", "unknown"]


class Peak(NamedTuple):
    """GiB in use at one moment."""

    weights: float
    gradients: float
    optimizer: float
    activations: float
    logits: float
    moment: str
    stage: int

    @property
    def gib(self) -> float:
        return self.weights + self.gradients + self.optimizer + self.activations + self.logits

    @property
    def parts(self) -> dict[str, float]:
        return {part: getattr(self, part) for part in PARTS}


class Assessment(NamedTuple):
    verdict: Verdict
    expected: Peak | None = None
    least: Peak | None = None
    most: Peak | None = None
    """The same as `expected`, unless a common habit of trainers that the spec cannot show would add to it."""


@lru_cache(maxsize=4096)
def assess(run: Run, gpu: Gpu | None) -> Assessment:
    if not run.shape:
        return Assessment("unknown")
    least = _peak(assumptions.thriftiest(run), run.shape, least=True, upcast=False)
    expected = most = None
    if run.seq_length and (run.teacher or run.objective != "distill"):
        most = highest_peak(run, run.shape)
        # Scripts that shard the model mostly leave out PEFT's upcast, but the spec cannot show whether this one does.
        skips_upcast = _may_upcast(run) and run.sharding == "zero3"
        expected = _peak(assumptions.usual(run), run.shape, least=False, upcast=False) if skips_upcast else most
    verdict: Verdict = "unknown"
    if gpu and least.gib > gpu.gib:
        verdict = "too-large"
    elif gpu and most:
        verdict = "fits" if is_comfortable(most, gpu) else "tight"
    return Assessment(verdict, expected, least, most)


def highest_peak(run: Run, shape: Shape) -> Peak:
    return _peak(assumptions.usual(run), shape, least=False, upcast=_may_upcast(run))


def is_comfortable(peak: Peak, gpu: Gpu) -> bool:
    return peak.gib <= COMFORTABLE * gpu.gib


def _may_upcast(run: Run) -> bool:
    return run.framework == "huggingface" and run.method == "qlora" and run.precision != "fp32"


def _peak(run: Run, shape: Shape, *, least: bool, upcast: bool) -> Peak:
    # The second stage stands for the middle ones: it has as many layers, and the most micro-batches in flight.
    stages = sorted({0, min(1, run.pipeline_parallel - 1), run.pipeline_parallel - 1})
    return max((_stage_peak(run, shape, stage, least, upcast) for stage in stages), key=lambda peak: peak.gib)


def _stage_peak(run: Run, shape: Shape, stage: int, least: bool, upcast: bool) -> Peak:
    held = state(run, shape, stage, least=least, upcast=upcast)
    stored = activations.stored(run, shape, stage, least=least, upcast=upcast)
    logits = activations.logits(run, shape, stage, least=least)
    layer = activations.layer(run, shape, least=least)
    scratch = 0 if least else activations.backward_scratch(run, shape)
    recomputed = layer if run.recompute == "full" else 0

    running = held.weights + held.gathered + held.cast
    gradients = held.gradients + held.gradient_copy
    # PyTorch frees gradients after each step, so the forward pass meets them only when they accumulate.
    accumulates = run.is_megatron or (run.micro_batches or run.pipeline_parallel) > 1
    early_gradients = gradients if accumulates else held.gradient_copy
    moments = {
        "the loss": (running, early_gradients, held.optimizer, stored, logits),
        "the start of the backward pass": (running, early_gradients, held.optimizer, stored + recomputed + scratch, 0),
        "the end of the backward pass": (running - held.cast, gradients, held.optimizer, layer + scratch, 0),
        "the optimizer step": (held.weights, gradients, held.optimizer + held.step_scratch, 0, 0),
    }
    if run.objective == "grpo" and not least:
        moments["generation"] = (running, held.gradient_copy, held.optimizer, activations.generation(run, shape), 0)
    moment = max(moments, key=lambda name: sum(moments[name]))
    weights, gradients, optimizer, stored, logits = (size / GIB for size in moments[moment])
    return Peak(weights, gradients, optimizer, stored, logits, moment, stage)
