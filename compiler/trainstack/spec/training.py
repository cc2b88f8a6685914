"""What a stage trains and how: the facts that the parallelism and memory checks need.

Identity leaves out values that equal a field's default, so a released default must never change.
"""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt

from trainstack.spec.base import Spec

Size = Annotated[int, Field(gt=0, le=10**9)]
SizeOrZero = Annotated[int, Field(ge=0, le=10**9)]


class Shape(Spec):
    """A decoder-only transformer that has no known name."""

    layers: Size = Field(description="Transformer layers.")
    hidden: Size = Field(description="Hidden size.")
    heads: Size = Field(description="Attention heads.")
    vocab: Size = Field(description="Vocabulary size.")
    kv_heads: Size | None = Field(None, description="Key and value heads. Default: `heads`.")
    head_size: Size | None = Field(None, description="The width of one head. Default: `hidden` / `heads`.")
    ffn: Size | None = Field(None, description="The width of the MLP. Default: 4 x `hidden`.")
    gated: bool = Field(True, description="Whether the MLP has a gate (SwiGLU), and so three matrices.")
    tied: bool = Field(False, description="Whether the output matrix is the input embedding.")
    experts: SizeOrZero = Field(0, description="Experts in each layer.")
    top_k: Size = Field(2, description="Experts that each token is sent to.")
    expert_ffn: Size | None = Field(None, description="The width of one expert. Default: `ffn`.")
    shared_ffn: SizeOrZero = Field(0, description="The width of the shared experts, taken together.")
    dense_layers: SizeOrZero = Field(0, description="Layers that have an ordinary MLP in place of experts.")
    positions: SizeOrZero = Field(0, description="Learned position embeddings.")
    dropout: bool = Field(False, description="Whether dropout follows attention and the MLP.")


class Training(Spec):
    """How the model is trained. Each value is available as `${{ training.KEY }}`."""

    framework: Literal["megatron", "huggingface", "torch"] | None = Field(
        None, description="Whose rules and habits apply. Without it, only the rules that all of them have."
    )
    method: Literal["full", "lora", "qlora"] = Field("full", description="Which weights are trained.")
    lora_rank: Size | None = Field(None, description="Rank of the adapters.")
    lora_targets: Literal["attention", "all"] | None = Field(None, description="Which matrices have adapters.")
    objective: Literal["lm", "dpo", "reward", "distill", "grpo"] = Field(
        "lm",
        description="`dpo` and `reward` run two sequences a sample; `distill`, and full `dpo` and `grpo`, hold a "
        "second model; `grpo` generates each step's samples at once.",
    )
    teacher: str | Shape | None = Field(None, description="For `distill`: the teacher, given in the way of `model`.")
    precision: Literal["bf16-mixed", "bf16-pure", "fp16-mixed", "fp8-mixed", "fp32"] | None = Field(
        None, description="`mixed` updates fp32 weights; `bf16-pure` keeps weights and moments in 16 bits."
    )
    optimizer: Literal["adam", "adam-8bit", "adafactor", "sgd"] = Field("adam", description="`adam` covers AdamW.")
    offload: Literal["none", "optimizer", "all"] = Field(
        "none", description="What is kept in CPU memory: the optimizer's state, or the weights as well."
    )
    seq_length: Size | None = Field(None, description="Tokens in a sequence, at most.")
    packed: bool | None = Field(None, description="Whether every sequence is `seq_length` long.")
    micro_batch: Size | None = Field(None, description="Samples in one forward pass on one replica.")
    global_batch: Size | None = Field(None, description="Samples in one optimizer step.")
    batch_rampup: tuple[Size, Size, NonNegativeInt] | None = Field(
        None, description="Megatron's ramp-up: the first global batch, its increment, and the samples that it takes."
    )
    tensor_parallel: Size = Field(1, description="GPUs that share each layer.")
    pipeline_parallel: Size = Field(1, description="Pipeline stages.")
    virtual_pipeline: Size = Field(1, description="Interleaved chunks in each pipeline stage. 1 is no interleaving.")
    first_stage_layers: Size | None = Field(None, description="Layers in the first pipeline stage.")
    last_stage_layers: Size | None = Field(None, description="Layers in the last pipeline stage.")
    embedding_in_pipeline_split: bool = Field(False, description="Counts the embedding as a layer of the first stage.")
    loss_in_pipeline_split: bool = Field(False, description="Counts the loss as a layer of the last stage.")
    context_parallel: Size = Field(1, description="GPUs that share each sequence.")
    expert_parallel: Size = Field(1, description="GPUs that the experts are dealt among.")
    expert_tensor_parallel: Size | None = Field(
        None, description="GPUs that share each expert. Megatron's default is `tensor_parallel`."
    )
    sequence_parallel: bool = Field(False, description="Whether tensor parallelism splits the norms' activations too.")
    sharding: Literal["none", "zero1", "zero2", "zero3"] | None = Field(
        None, description="What replicas divide: the optimizer's state (1), gradients too (2), weights too (3, FSDP)."
    )
    recompute: Literal["none", "selective", "full"] | None = Field(
        None, description="Which activations are recomputed."
    )
    loss: Literal["plain", "chunked"] | None = Field(None, description="`plain` holds all the logits at once.")
    compile: bool | None = Field(None, description="Whether `torch.compile` fuses the model.")
