"""What each recipe gives, and what it refuses."""

import json
import sys
from pathlib import Path

import pytest
import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given, settings
from hypothesis import strategies as st
from trainstack import plan_experiment
from trainstack.diagnostics import Refusal
from trainstack.recipes import BUILT_IN, expand
from trainstack.recipes.hydra import overrides
from trainstack.spec.document import load_document, parse_document

HERE = Path(__file__).parent
PINNED = load_document(HERE / "pinned.yaml")
CLUSTER = """
name: test
workspace: /workspace
nodes: {gpu: H100, gpus: 8}
volumes: {workspace: {mount: /workspace, claim: workspace}}
kubernetes: {context: test}
"""
SFT = "recipe: trl/sft\nmodel: Qwen/Qwen3-0.6B\ngpus: 2\n"
GRPO = SFT.replace("sft", "grpo") + "with:\n  dataset: a/b\n"
MCQA = GRPO + "  reward: mcqa\n"


def plan(stage, cluster=CLUSTER, top=""):
    text = "name: test\nstages:\n  s:\n" + "".join(f"    {line}\n" for line in stage.splitlines()) + top
    return plan_experiment(parse_document(text, "e.yaml"), parse_document(cluster, "c.yaml"))


def expansion(name):
    stage = expand(PINNED.data["stages"][name], lambda path: PINNED.locate(("stages", name, *path)))
    # A shipped program may be mended; what it is told may not change.
    stage["files"] = {key: "..." if key.endswith(".py") else value for key, value in stage.get("files", {}).items()}
    return json.loads(json.dumps(stage))


@pytest.mark.parametrize("name", PINNED.data["stages"])
def test_a_released_recipe_never_changes(name):
    assert expansion(name) == json.loads((HERE / "pinned" / f"{name}.json").read_text())


def test_every_recipe_is_pinned_and_passes_the_checks():
    assert {stage["recipe"].removesuffix("@1") for stage in PINNED.data["stages"].values()} == set(BUILT_IN)
    assert len(plan_experiment(PINNED, parse_document(CLUSTER, "c.yaml")).steps) == len(PINNED.data["stages"])


def test_the_numbers_checked_are_the_numbers_passed():
    step = plan(SFT + "training: {method: lora, micro_batch: 4}\nwith: {dataset: a/b, learning_rate: 5e-5}").steps["s"]
    checked, passed = step.roles[0].spec.training, json.loads(step.files["trl.json"])
    arguments = passed["arguments"]
    assert (checked.global_batch, checked.seq_length, checked.lora_rank, checked.recompute) == (8, 1024, 16, "full")
    assert (passed["global_batch"], arguments["max_length"], arguments["lora_r"]) == (8, 1024, 16)
    assert (arguments["activation_checkpointing"], arguments["learning_rate"]) == (True, 5e-5)


def test_what_the_user_writes_wins():
    stage = SFT + "env: {HF_HOME: /workspace/mine}\nfiles: {a.txt: b}\nwith: {dataset: a/b, extra: {seed: 7}}"
    step = plan(stage, top="image: mine:1").steps["s"]
    assert (step.roles[0].image, step.roles[0].env["HF_HOME"]) == ("mine:1", "/workspace/mine")
    assert set(step.files) == {"a.txt", "trl.json", "train_trl.py"}
    assert json.loads(step.files["trl.json"])["arguments"]["seed"] == 7


@pytest.mark.parametrize(
    ("env", "cache"), [("", "/workspace/cache/huggingface"), ("env: {HF_HOME: /models}", "/models")]
)
def test_the_model_cache_is_on_the_workspace_unless_the_cluster_has_one(env, cache):
    assert plan(SFT + "with: {dataset: a/b}", CLUSTER + env).steps["s"].roles[0].env["HF_HOME"] == cache


def test_no_suffix_means_version_one():
    stage = SFT + "with: {dataset: a/b}"
    assert plan(stage).steps["s"].identity == plan(stage.replace("sft", "sft@1")).steps["s"].identity


def test_the_critic_serves_the_actor():
    files = "checkpoint: /workspace/m, reward_model: /workspace/r, dataset: /workspace/a, eval_dataset: /workspace/b"
    actor, critic = (
        plan(f"recipe: nemo/ppo\nnodes: 2\ngpus: 8\nwith: {{{files}, critic: {{gpus: 4}}}}").steps["s"].roles
    )
    assert [(role.nodes, role.gpus, role.service) for role in (actor, critic)] == [(2, 8, False), (1, 4, True)]
    assert ["++remote_critic_rm.critic.ip='", {"ref": "roles.critic.host"}, "'"] in actor.command
    assert "++trainer.devices=4" in critic.command


def test_curator_has_a_cpu_worker_for_each_core():
    assert plan("recipe: curator\ncpus: 12\nwith: {script_command: a}").steps["s"].roles[0].processes == 12


GPT = "gpus: 8\nmodel: gpt3-126m\nwith:\n  data: mock\n  max_steps: 1\n"
MEGATRON = "recipe: megatron/pretrain\n" + GPT


@pytest.mark.parametrize(
    ("stage", "code", "at"),
    [
        ("recipe: trl/stf", "unknown-recipe", "trl/stf"),
        ("recipe: trl/sft@9", "unknown-recipe", "trl/sft@9"),
        (SFT + "with: {dataset: a/b, learning_rat: 1}", "unknown-key", "learning_rat"),
        (SFT + "with: {dataset: a/b, epochs: many}", "wrong-type", "many"),
        (SFT + "with: {dataset: a/b, prompt_template: none}", "bad-value", "none"),
        (SFT + "with: {dataset: rows.jsonl}", "recipe-needs", "rows.jsonl"),
        (SFT + "with: {dataset: a/b, extra: {max_length: 77}}", "recipe-conflict", "77"),
        (SFT + "with: {dataset: a/b, extra: {gradient_accumulation_steps: 77}}", "recipe-conflict", "77"),
        (SFT + "with: {dataset: a/b, extra: {model_init_kwargs: {dtype: float16}}}", "recipe-conflict", "float16"),
        (SFT + "with: {dataset: a/b}\nlauncher: mpi", "recipe-conflict", "mpi"),
        (SFT + "with: {dataset: a/b}\ntraining: {tensor_parallel: 2}", "recipe-unsupported", "2"),
        (SFT + "with: {dataset: a/b}\ntraining: {recompute: selective}", "recipe-unsupported", "selective"),
        (GRPO, "recipe-needs", "trl/grpo"),
        (GRPO + "  reward: maths", "bad-value", "maths"),
        (GRPO + "  reward: mine.py:score", "recipe-needs", "mine.py:score"),
        (MCQA + "  generations: 1", "bad-value", "1"),
        (MCQA + "training: {global_batch: 12}", "indivisible-generations", "12"),
        (MCQA + "training: {global_batch: 8, micro_batch: 3}", "indivisible-generations", "8"),
        (MCQA + "  eval_dataset: a/b\n  extra: {num_generations_eval: 4}", "indivisible-generations", "4"),
        (MCQA + "  completion_length: 1024", "recipe-conflict", "1024"),
        (MCQA + "  extra: {steps_per_generation: 77}", "recipe-conflict", "77"),
        (MCQA + "  extra: {generation_kwargs: {max_new_tokens: 77}}", "recipe-conflict", "77"),
        ("recipe: trl/sft\nmodel: m/config.json\nwith: {dataset: a/b}", "recipe-needs", "m/config.json"),
        (MEGATRON.replace("gpt3-126m", "a/novel"), "recipe-needs", "a/novel"),
        (MEGATRON + "  extra: {--seq_length: 77}", "recipe-conflict", "77"),
        ("recipe: nemo/pretrain\n" + GPT + "  extra: {trainer: {devices: 77}}", "recipe-conflict", "77"),
        ("recipe: trl/sft\nmodel: llama-3.1-8b\nwith: {dataset: a/b}", "recipe-needs", "llama-3.1-8b"),
        ("recipe: nemo/pile\nshards: 31", "recipe-unsupported", "31"),
        ("recipe: curator\nwith: {script_command: a, device: gpu}", "recipe-needs", "gpu"),
        ("recipe: curator\nwith:\n  script_command: a ${{ output }}", "recipe-conflict", "a ${{ output }}"),
    ],
)
def test_a_mistake_is_refused_where_it_is_written(stage, code, at):
    with pytest.raises(Refusal) as refusal:
        plan(stage)
    [problem] = [found for found in refusal.value.diagnostics if found.severity == "error"]
    place = problem.position
    assert (problem.code, place.source_line[place.column - 1 :][: place.length]) == (code, at)


def test_an_option_keeps_its_type_in_a_yaml_config():
    stage = (
        "recipe: automodel/sft\nmodel: Qwen/Qwen3-0.6B\ngpus: 1\nwith: {dataset: a/b, extra: {optimizer: {eps: 1e-8}}}"
    )
    optimizer = yaml.safe_load(plan(stage).steps["s"].files["automodel.yaml"])["optimizer"]
    assert optimizer == {"_target_": "torch.optim.AdamW", "lr": 1e-5, "weight_decay": 0.0, "eps": 1e-8}


SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text("a1 '\"\\,:{}[]=$\n#é")
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["a", "b_c"]), inner))


@settings(derandomize=True, max_examples=150, deadline=None)
@given(VALUES)
def test_hydra_reads_back_any_value(value):
    [parsed] = OverridesParser.create().parse_overrides(overrides({"a.b": value}))
    assert parsed.value() == value


def test_a_team_adds_its_own_recipe(tmp_path, monkeypatch):
    example = (HERE.parents[1] / "docs/recipes.md").read_text().split("```python\n")[-1].split("```")[0]
    (tmp_path / "team_recipes.py").write_text(example)
    (tmp_path / "team-1.dist-info").mkdir()
    (tmp_path / "team-1.dist-info/METADATA").write_text("Name: team\nVersion: 1\n")
    points = "[trainstack.recipes]\nteam/evaluate = team_recipes:Evaluate\nteam/broken = team_recipes:Absent\n"
    (tmp_path / "team-1.dist-info/entry_points.txt").write_text(points)
    monkeypatch.syspath_prepend(tmp_path)
    role = plan("recipe: team/evaluate\nwith: {tasks: [a, b]}").steps["s"].roles[0]
    assert role.command == ["lm_eval", "--tasks", "a,b", "--batch_size", "8"]
    with pytest.raises(Refusal, match="team/broken` does not load"):
        plan("recipe: team/broken")
    del sys.modules["team_recipes"]
