import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from trainstack.sizing.gpus import GIB, GPUS
from trainstack.sizing.memory import assess
from trainstack.sizing.models import MODELS
from trainstack.sizing.run import Run

from tests.sizing import published
from tests.sizing.specs import LLAMA_8B, codes, megatron, problems

LLAMA = MODELS[LLAMA_8B]
BIG = "meta-llama/Llama-3.1-70B"


def estimate(shape=LLAMA, **values):
    return assess(Run(shape, **{"seq_length": 4096} | values), GPUS["H100-80GB"]).expected


@pytest.fixture(scope="module")
def scored(shared):
    return published.scores(shared / "data/memory.tsv")


def test_the_lower_bound_is_below_every_published_peak(scored):
    fitted = [score for score in scored if score.row["outcome"] == "fits"]
    assert len(fitted) >= 40
    assert [score.row["id"] for score in fitted if score.assessment.least.gib > score.measured] == []
    assert {score.assessment.verdict for score in fitted} == {"fits", "tight"}


def test_every_clear_published_failure_is_flagged(scored):
    failed = [score for score in scored if score.row["outcome"] == "oom" and "BORDERLINE" not in score.row["notes"]]
    assert {score.assessment.verdict for score in failed} == {"tight", "too-large"}


def test_the_median_error_is_at_most_a_tenth(scored):
    assert published.median_error(scored, "allocated") <= 0.1


@pytest.mark.parametrize(
    ("size", "nodes", "tensor", "pipeline", "virtual", "micro_batch", "global_batch"),
    [
        ("126m", 8, 1, 1, 1, 4, 256),
        ("5b", 16, 1, 1, 1, 4, 2048),
        ("20b", 64, 2, 1, 1, 2, 2048),
        ("40b", 128, 2, 4, 1, 2, 2048),
        ("175b", 128, 4, 8, 6, 1, 2048),
    ],
)
def test_nemo_launchers_layouts_pass(tmp_path, size, nodes, tensor, pipeline, virtual, micro_batch, global_batch):
    layout = {"tensor_parallel": tensor, "pipeline_parallel": pipeline, "virtual_pipeline": virtual}
    batch = {"micro_batch": micro_batch, "global_batch": global_batch, "recompute": "none", "loss": "plain"}
    assert set(codes(tmp_path, megatron(f"gpt3-{size}", nodes, sequence_parallel=tensor > 1, **layout, **batch))) <= {
        "tight"
    }


@pytest.mark.parametrize(
    ("values", "each"),
    [
        ({"framework": "megatron", "sharding": "none"}, 18),
        ({"framework": "megatron", "sharding": "zero1"}, 6 + 12 / 8),
        ({"framework": "megatron", "sharding": "zero1", "precision": "fp16-mixed"}, 4 + 16 / 8),
        ({"framework": "megatron", "sharding": "zero1", "precision": "fp32"}, 8 + 8 / 8),
        ({"framework": "megatron", "sharding": "zero1", "offload": "optimizer"}, 6),
        ({"framework": "megatron", "sharding": "zero1", "objective": "dpo"}, 8 + 12 / 8),
        ({"framework": "huggingface", "sharding": "zero2"}, 2 + 18 / 8),
        ({"framework": "huggingface", "sharding": "zero3", "precision": "bf16-pure", "ranks_per_node": 1}, 10),
    ],
)
def test_bytes_of_state_for_each_parameter(values, each):
    assert estimate(**{"seq_length": 1, "ranks_per_node": 8} | values).gib * GIB / LLAMA.parameters == pytest.approx(
        each, 0.01
    )


def test_a_preference_pair_is_two_sequences_and_a_reward_has_no_logits():
    plain, dpo, reward = (estimate(method="lora", objective=objective) for objective in ("lm", "dpo", "reward"))
    assert (dpo.activations, dpo.logits, dpo.weights) == (2 * plain.activations, 2 * plain.logits, plain.weights)
    assert reward.logits == 0 and reward.activations >= dpo.activations


def test_experts_are_dealt_out_and_the_first_stage_is_the_worst():
    mixtral = MODELS["mistralai/Mixtral-8x7B-v0.1"]
    layout = {"framework": "megatron", "nodes": 4, "ranks_per_node": 8, "pipeline_parallel": 4}
    peak = estimate(mixtral, expert_parallel=8, **layout)
    held = 8 * (mixtral.dense_parameters + mixtral.expert_parameters / 8) + 32000 * 4096
    assert (peak.stage, peak.weights) == (0, pytest.approx(2 * held / GIB))


OPEN_CHOICES = {
    "precision": ["bf16-mixed", "fp16-mixed", "fp8-mixed", "fp32"],
    "sharding": ["none", "zero1"],
    "recompute": ["none", "selective", "full"],
    "loss": ["plain", "chunked"],
}
OTHER_CHOICES = {
    "packed": [True, False, None],
    "shape": list(MODELS.values()),
    "framework": ["megatron", "huggingface", "torch", None],
    "method": ["full", "lora", "qlora"],
    "objective": ["lm", "dpo", "reward"],
    "optimizer": ["adam", "adam-8bit", "adafactor", "sgd"],
    "offload": ["none", "optimizer", "all"],
    "seq_length": [16, 4096, 131072],
    "global_batch": [None, 1024],
    **dict.fromkeys(["nodes", "micro_batch", "tensor_parallel", "pipeline_parallel", "virtual_pipeline"], (1, 2, 4)),
}


@settings(derandomize=True, max_examples=200, database=None)
@given(st.fixed_dictionaries({key: st.sampled_from(values) for key, values in (OPEN_CHOICES | OTHER_CHOICES).items()}))
def test_the_lower_bound_holds_whatever_an_unstated_key_turns_out_to_be(values):
    stated = assess(Run(**values, ranks_per_node=8), None)
    unstated = assess(Run(**values | dict.fromkeys(OPEN_CHOICES), ranks_per_node=8), None)
    assert max(stated.least.gib, unstated.least.gib) <= stated.expected.gib + 1e-9


def test_too_large_gives_the_bound_and_can_be_ignored(tmp_path):
    stage = megatron(BIG, tensor_parallel=8, sequence_parallel=True)
    (problem,) = problems(tmp_path, stage)
    assert (problem.code, problem.severity) == ("too-large", "error")
    assert problem.message == (
        "each GPU needs at least 131.8 GiB (weights 16.4, gradients 16.4, optimizer 98.6, activations 0.4), "
        "which is more than the H100-80GB's 79.1 GiB"
    )
    assert codes(tmp_path, stage | {"ignore": ["too-large"]}) == []


@pytest.mark.parametrize(
    ("training", "expected"),
    [
        ({"sharding": "none", "precision": "bf16-mixed"}, ["too-large"]),
        ({"sharding": "none", "precision": "bf16-mixed", "offload": "optimizer"}, ["tight"]),
        ({}, ["tight"]),
        ({"sharding": "zero3"}, []),
        ({"sharding": "zero3", "recompute": "none", "seq_length": 131072}, ["tight"]),
        ({"sharding": "zero3", "recompute": "none", "seq_length": 131072, "packed": True}, ["too-large"]),
    ],
)
def test_only_what_the_spec_states_can_refuse_a_job(tmp_path, training, expected):
    stage = {"model": LLAMA_8B, "training": {"framework": "huggingface", "seq_length": 1024} | training}
    assert codes(tmp_path, stage) == expected


@pytest.mark.parametrize(("batch", "expected"), [(64, []), (128, ["tight"])])
def test_grpo_holds_the_keys_and_values_of_a_whole_step(tmp_path, batch, expected):
    # Each sample has 0.5 GiB: 4096 tokens x 32 layers x 2 x 1024 values x 2 bytes.
    training = {"method": "lora", "seq_length": 4096, "global_batch": batch}
    stage = {"recipe": "trl/grpo", "model": LLAMA_8B, "gpus": 1, "training": training}
    found = problems(tmp_path, stage | {"with": {"dataset": "a/b", "reward": "math"}})
    assert [problem.code for problem in found] == expected
    assert all("activations 64.0" in problem.message for problem in found)


def test_a_model_that_is_not_trained_is_not_sized(tmp_path):
    assert codes(tmp_path, {"model": "Llama-3.1-405B"}) == []


@pytest.mark.parametrize(("gpu", "expected"), [("A100", ["no-fp8"]), ("H100", []), ("MI300X", ["unknown-gpu"])])
def test_fp8_needs_a_card_that_has_it(tmp_path, gpu, expected):
    assert codes(tmp_path, megatron("gpt3-126m", precision="fp8-mixed"), gpu=gpu) == expected


def test_a_sweep_is_estimated_once_for_each_different_run(tmp_path):
    stage = megatron(tensor_parallel=2, micro_batch="${{ params.batch }}") | {"env": {"SEED": "${{ params.seed }}"}}
    assess.cache_clear()
    found = codes(tmp_path, stage, params={"batch": 1, "seed": 0}, sweep={"batch": [1, 16], "seed": list(range(20))})
    assert found == ["tight"]
    assert assess.cache_info()[:2] == (0, 2)
