"""Mistakes that a job would find only after its wait in the queue."""

import pytest
from trainstack.diagnostics import Refusal

from tests.recipes.test_expansions import GRPO, MCQA, SFT, plan

REWARDS = "from math import pi as imported\ndef good(completions, **columns): ...\ndef strict(completions): ...\n"
WITH_CODE = "code: [rewards.py, a.jsonl]\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rewards.py").write_text(REWARDS)
    (tmp_path / "a.jsonl").touch()


@pytest.mark.parametrize(
    ("stage", "said"),
    [
        (WITH_CODE + GRPO + "  reward: other.py:good", "no copy of `other.py`"),
        (WITH_CODE + GRPO + "  reward: rewards.py:god", "did you mean `good`"),
        (WITH_CODE + GRPO + "  reward: ./rewards.py:strict", "`**columns`"),
        (WITH_CODE + GRPO + "  reward: math,rewards.py:good", "several go in a list"),
        (WITH_CODE + SFT + "with: {dataset: b.jsonl}", "no copy of `b.jsonl`"),
        (MCQA + "  extra: {num_generations: 4}", "`with.generations`"),
        (MCQA + "  generations: 3\ntraining: {micro_batch: 1, global_batch: 9}", "set global_batch to 6 or 12"),
        (SFT.replace("sft", "distill") + "training: {teacher: Qwen/Qwen2.5-7B}\nwith: {dataset: a/b}", "vocabulary"),
        ("recipe: curator\nwith: {script_command: a, cpu_worker_memory_limit: 1 gig}", "such as `30GB`"),
    ],
)
def test_it_is_refused_with_its_cure(stage, said):
    with pytest.raises(Refusal) as refusal:
        plan(stage)
    assert said in str(refusal.value)


@pytest.mark.parametrize(
    "stage",
    [
        WITH_CODE + GRPO + "  reward: [rewards.py:good, rewards.py:imported]",
        WITH_CODE + SFT + "with: {dataset: ./a.jsonl, eval_dataset: '*.jsonl'}",
        SFT.replace("sft", "distill") + "training: {teacher: /workspace/Qwen2.5-7B}\nwith: {dataset: a/b}",
        *(
            f"recipe: curator\nwith: {{script_command: a, cpu_worker_memory_limit: {size}}}"
            for size in ("2 GiB", "1e9", "auto")
        ),
    ],
)
def test_what_can_run_is_accepted(stage):
    assert plan(stage).steps
