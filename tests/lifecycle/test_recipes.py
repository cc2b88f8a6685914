"""Recipes with their real trainers, on CPUs."""

import json
import shutil
import subprocess

import pytest

from tests.lifecycle.project import PROGRAMS
from tests.testbed import wait_until

FETCH = """
from huggingface_hub import snapshot_download
print(snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "*.safetensors"]))
"""
SUMS = [{"q": f"{a} plus {b}", "a": str(a + b)} for a in range(8) for b in range(8)]
OFFLINE = "env: {HF_HUB_OFFLINE: 1, OMP_NUM_THREADS: 1}"


@pytest.fixture(scope="module")
def small_model(workload_python):
    """Fetched before the test bed is joined, since that has no route out."""
    return subprocess.check_output([workload_python, "-c", FETCH], text=True).strip()


@pytest.fixture(scope="module")
def tiny_models(workload_python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    subprocess.run(
        [workload_python, PROGRAMS / "make_tiny_model.py", folder / "student", folder / "teacher"], check=True
    )
    return folder


def write_rows(project, name, rows):
    project.write(name, "".join(json.dumps(row) + "\n" for row in rows))


@pytest.fixture
def train(project, workload_python):
    """Writes an experiment of these stages, with `SUMS` and any other files as its code."""
    write_rows(project, "sums.jsonl", SUMS)
    project.use_workload(workload_python)
    return lambda stages, code=(): project.experiment(f"{OFFLINE}\ncode: {['sums.jsonl', *code]}\nstages:{stages}")


def whole_checkpoints(project):
    return sorted(int(path.parent.name.split("-")[1]) for path in project.workspace.glob("**/checkpoint-*/complete"))


def logged(output, key="loss"):
    last = max(output.glob("checkpoints/checkpoint-*"), key=lambda path: int(path.name.split("-")[1]))
    history = json.loads((last / "trainer_state.json").read_text())["log_history"]
    return [(entry["step"], entry[key]) for entry in history if key in entry]


def logs(output):
    return "".join(path.read_text() for path in output.glob(".trainstack/**/rank-0.log"))


@pytest.mark.parametrize("target", ["kubernetes"])
def test_lora_learns_on_two_nodes_and_resumes_after_a_killed_pod(small_model, project, train):
    shutil.copytree(small_model, project.workspace / "model")
    train("""
          tune:
            recipe: trl/sft
            model: /workspace/model
            nodes: 2
            training: {method: lora, lora_rank: 8, seq_length: 32, micro_batch: 2, recompute: none}
            with:
              dataset: sums.jsonl
              prompt_template: "Q: {q} A: {a}"
              max_steps: 16
              save_steps: 4
              learning_rate: 1e-3
              extra: {logging_steps: 1}
    """)
    project.pulumi("up")
    wait_until(lambda: whole_checkpoints(project), "a checkpoint", timeout=240)
    project.evict(1, abruptly=True)
    project.trainstack("wait")

    output = project.output(project.status()["tune"])
    steps, losses = zip(*logged(output), strict=True)
    assert steps == tuple(range(1, 17))
    assert sum(losses[-4:]) < sum(losses[:4]) / 2, losses
    assert f"Resuming from {project.status()['tune']['output']}/checkpoints/checkpoint-" in logs(output)
    assert logs(output).count("'epoch': '0.0625'") == 1
    assert json.loads((output / "metrics.json").read_text())["loss"] == losses[-1]
    assert (output / "model/adapter_model.safetensors").exists()
    assert (output / "checkpoints/checkpoint-16/rng_state_1.pth").exists()


@pytest.mark.parametrize("target", ["local"])
def test_the_other_trl_recipes_learn(tiny_models, project, train, workload_python):
    write_rows(project, "pairs.jsonl", [{"q": row["q"], "good": " yes", "bad": " no"} for row in SUMS])
    questions = [*(row["q"] for row in SUMS), "too long " * 5]
    write_rows(project, "asked.jsonl", [{"responses_create_params": {"input": text}} for text in questions])
    project.write("rewards.py", "def yes(completions, **_): return [c[0]['content'].count('yes') for c in completions]")
    common = "max_steps: 10, learning_rate: 5e-3, extra: {logging_steps: 1}"
    pairs = f"dataset: pairs.jsonl, prompt_template: 'Q: {{q}} A:', columns: {{chosen: good, rejected: bad}}, {common}"
    stages = f"""
          dpo:
            recipe: trl/dpo
            model: {tiny_models}/student
            training: {{method: lora, micro_batch: 4, global_batch: 8}}
            with: {{{pairs}, merge: true}}
          reward:
            recipe: trl/reward
            model: {tiny_models}/student
            training: {{micro_batch: 8}}
            with: {{{pairs}, eval_dataset: pairs.jsonl}}
          distill:
            recipe: trl/distill
            model: {tiny_models}/student
            training: {{micro_batch: 8, teacher: {tiny_models}/teacher}}
            with: {{dataset: sums.jsonl, prompt_template: "Q: {{q}} A: {{a}}", {common}}}
          grpo:
            recipe: trl/grpo
            model: {tiny_models}/student
            training: {{seq_length: 16, micro_batch: 32, global_batch: 64}}
            with: {{dataset: asked.jsonl, reward: "rewards.py:yes", beta: 0.01, {common}}}
    """
    train(stages, code=["pairs.jsonl", "asked.jsonl", "rewards.py"])
    outputs = {name: project.output(row) for name, row in project.run_through().items()}
    grpo = outputs.pop("grpo")
    (_, first), *_, (step, last) = logged(grpo, "reward")
    assert (step, last > 2 * first) == (10, True), (first, last)
    assert json.loads((grpo / "metrics.json").read_text())["reward"] == last
    assert "64 of 65 prompts fit in 8 tokens" in logs(grpo)
    for name, output in outputs.items():
        (_, first), *_, (step, last) = logged(output)
        assert (step, last < 0.9 * first) == (10, True), (name, first, last)
    assert (outputs["dpo"] / "merged/model.safetensors").exists()
    assert json.loads((outputs["reward"] / "metrics.json").read_text())["eval_accuracy"] == 1

    # As after a kill between the last checkpoint and the model: nothing more is trained.
    files, weights = outputs["reward"] / ".trainstack/files", outputs["reward"] / "model/model.safetensors"
    trained = weights.read_bytes()
    weights.unlink()
    again = [workload_python, files / "train_trl.py", files / "trl.json"]
    alone = {"WORLD_SIZE": "1", "HF_HUB_OFFLINE": "1", "HF_HOME": str(project.workspace / "cache/huggingface")}
    project.run(again, **alone)
    assert (weights.read_bytes(), logged(outputs["reward"])[-1][0]) == (trained, 10)

    # A reward that never gives a number would otherwise run to the end, and count as finished.
    shutil.rmtree(grpo / "checkpoints")
    project.write("rewards.py", "def yes(completions, **_): return [None] * len(completions)")
    again = [workload_python, grpo / ".trainstack/files/train_trl.py", grpo / ".trainstack/files/trl.json"]
    assert "no reward function gave a number" in project.run(again, ok=False, **alone)
    assert not (grpo / "finished").exists()


@pytest.mark.parametrize("target", ["local"])
def test_a_stop_saves_and_a_retry_passes_over_a_half_written_checkpoint(tiny_models, project, train):
    train(f"""
          tune:
            recipe: trl/sft
            model: {tiny_models}/student
            with: {{dataset: sums.jsonl, prompt_template: "{{q}} is {{a}}", max_steps: 1000000}}
    """)
    project.pulumi("up")
    output = project.output(project.status()["tune"])
    wait_until((output / "metrics.json").exists, "training", timeout=120)
    project.trainstack("stop", "--yes")
    wait_until(lambda: project.states() == {"tune": "stopped"}, "the stop")
    [saved] = whole_checkpoints(project)

    (output / "checkpoints/checkpoint-999999").mkdir()
    project.trainstack("retry", "--yes", "--detach")
    wait_until(lambda: f"Resuming from {output}/checkpoints/checkpoint-{saved}\n" in logs(output), "it", timeout=120)
    assert not (output / "checkpoints/checkpoint-999999").exists()
    assert not (output / "finished").exists()


def test_curator_runs_its_command_on_dask(project, workload_python):
    project.add_program("curate.py")
    project.use_workload(workload_python)
    project.experiment("""
        stages:
          curate:
            recipe: curator
            code: [curate.py]
            memory: 2Gi
            nodes: 2
            with:
              script_command: [python3, curate.py, "--out=${{ output }}/it's.json"]
              cpu_worker_memory_limit: 1GB
    """)
    report = json.loads((project.output(project.run_through()["curate"]) / "it's.json").read_text())
    assert report == {"device": "cpu", "sum": 55, "memory_limits": [10**9] * 2, "profiles": True}
