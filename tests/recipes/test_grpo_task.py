"""The rewards and prompts of `trl/grpo`. The expected grades follow NeMo Gym's description of its `mcqa` server."""

import sys

import pytest
from trainstack.recipes.scripts import grpo_task

OPTIONS = [{"A": "Red fox", "B": None}, {"A": None, "B": "Grey  wolf"}]
ROW = {"options": OPTIONS, "expected_answer": " b"}
LENIENT, COLON = {"grading_mode": "lenient_boxed"}, {"grading_mode": "lenient_answer_colon"}
OWN = {"template_metadata": {"output_regex": r"<(.+?)>"}}


@pytest.mark.parametrize(
    ("row", "right", "wrong"),
    [
        ({}, [r"so \boxed{B}", r"\boxed{ [B] }"], ["B", r"\boxed{b}", r"\boxed{A} \boxed{B}", r"\boxed{Grey wolf}"]),
        ({"grading_mode": None, "template_metadata": None}, [r"\boxed{B}"], ["Answer: B"]),
        (LENIENT, [r"\boxed{B}", r"\boxed{\text{a grey wolf}}"], [r"\boxed{red fox, grey wolf}", "grey wolf"]),
        (COLON, ["answer : b", r"Answer: \text{B}", "Answer: GREY WOLF\nbye"], ["Answer: B.", r"\boxed{B}"]),
        (OWN, ["<A> no, <b>", "<grey wolf>", r"\boxed{B}"], ["<B> no, <A>", r"<Z> \boxed{B}", ""]),
    ],
)
def test_a_choice_is_read_as_its_row_says(row, right, wrong):
    texts = right + wrong
    columns = {name: [value] * len(texts) for name, value in (ROW | row).items()}
    for completions in (texts, [[{"role": "assistant", "content": text}] for text in texts]):
        assert grpo_task.mcqa(completions, trainer_state=None, **columns) == [1] * len(right) + [0] * len(wrong)
    assert grpo_task.FAULTS["mcqa"](ROW | row) is None


@pytest.mark.parametrize(
    ("reward", "row", "named"),
    [
        ("mcqa", ROW | {"expected_answer": "C"}, "expected_answer"),
        ("mcqa", {"expected_answer": "A"}, "options"),
        ("mcqa", ROW | {"grading_mode": "novel"}, "grading_mode"),
        ("mcqa", ROW | {"template_metadata": {"output_regex": "("}}, "output_regex"),
        ("mcqa", ROW | {"template_metadata": {"output_regex": "(a)(b)"}}, "output_regex"),
        ("math", {"solution": "1"}, "expected_answer"),
    ],
)
def test_a_row_that_could_never_be_paid_is_named(reward, row, named):
    assert named in grpo_task.FAULTS[reward](row)


STAND_IN = """
ExprExtractionConfig = LatexExtractionConfig = dict
def parse(text, _): return text.removeprefix("\\\\boxed{").removesuffix("}")
def verify(wanted, got): return wanted == (9**9**9 if got == "tower" else got)
"""


def test_an_answer_that_hangs_the_grader_scores_nothing_and_a_broken_grader_stops_the_job(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(grpo_task, "GRADING_SECONDS", 0.5)
    (tmp_path / "math_verify.py").write_text(STAND_IN)
    assert grpo_task.math(["0", "tower", "2", "4"], [0, "1", "2", "3"]) == [1, 0, 1, 0]
    (tmp_path / "math_verify.py").write_text("import absent")
    with pytest.raises(SystemExit, match="absent"):
        grpo_task.math(["1"], ["1"])


def test_a_gym_request_becomes_a_chat():
    turns = [{"role": "developer", "content": "b"}, {"role": "user", "content": [{"text": "c"}, {"text": "d"}]}]
    prompt = grpo_task.gym_prompt({"responses_create_params": {"instructions": "a", "input": turns}})["prompt"]
    assert [(turn["role"], turn["content"]) for turn in prompt] == [("system", "a"), ("system", "b"), ("user", "cd")]


def test_a_reward_of_ones_own_is_found_or_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "json.py").write_text("def score(): return 7")
    assert grpo_task.load_reward("json.py:score", tmp_path)() == 7
    assert grpo_task.load_reward("operator:neg", tmp_path)(7) == -7
    for name, words in [("json.py:absent", "no function `absent`"), ("absent.py:score", "add absent.py to")]:
        with pytest.raises(SystemExit, match=words):
            grpo_task.load_reward(name, tmp_path)
