"""The prompts and rewards of a GRPO run. Rows are TRL's or NeMo Gym's."""

from __future__ import annotations

import faulthandler
import importlib.util
import json
import os
import pkgutil
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

GYM_REQUEST = "responses_create_params"
GRADING_SECONDS = 30
MATH_PACKAGES = ("math-verify==0.9.0", "latex2sympy2-extended==1.11.0", "antlr4-python3-runtime==4.13.2")

Row = dict[str, Any]
Options = dict[str, str]
"""A choice's letter -> its text, as `_plain` gives it."""


def gym_prompt(row: Row) -> Row:
    """A request to OpenAI's Responses API, as chat messages."""
    request = row[GYM_REQUEST]
    turns = request["input"]
    messages = [{"role": "system", "content": request["instructions"]}] if request.get("instructions") else []
    for turn in [{"role": "user", "content": turns}] if isinstance(turns, str) else turns:
        content = turn["content"]
        text = content if isinstance(content, str) else "".join(part["text"] for part in content)
        messages.append({"role": "system" if turn["role"] == "developer" else turn["role"], "content": text})
    return {"prompt": messages}


def with_prompts(data: Any, rewards: list[str], source: str) -> Any:
    """Stops at a row that a built-in reward could never pay, since training on it would look like any other run."""
    if "prompt" not in data.column_names:
        if GYM_REQUEST not in data.column_names:
            sys.exit(f"GRPO needs a column `prompt` or `{GYM_REQUEST}`, but {source} has only {data.column_names}")
        if any(request.get("tools") for request in data[GYM_REQUEST]):
            print(f"{source} lists tools. The model is not given them, and answers in one turn.", flush=True)
        data = data.map(gym_prompt)
    for name in FAULTS.keys() & set(rewards):
        for number, row in enumerate(data, 1):
            if fault := FAULTS[name](row):
                sys.exit(f"the reward `{name}` cannot grade row {number} of {source}: {fault}")
    return data


def short_prompts(data: Any, trainer: Any, limit: int, least: int) -> Any:
    """TRL takes a prompt of any length, and cutting one would change its question."""
    tokenizer, template_options = trainer.processing_class, trainer.args.chat_template_kwargs or {}

    def length(prompt: Any) -> int:
        if isinstance(prompt, str):
            return len(tokenizer(text=prompt)["input_ids"])
        text = tokenizer.apply_chat_template(prompt, add_generation_prompt=True, tokenize=False, **template_options)
        return len(tokenizer(text=text, add_special_tokens=False)["input_ids"])

    kept = [index for index, prompt in enumerate(data["prompt"]) if length(prompt) <= limit]
    count = f"{len(kept)} of {len(data)} prompts fit in {limit} tokens (seq_length less completion_length)"
    if len(kept) < least:
        sys.exit(f"{count}, and a step needs {least}")
    if len(kept) < len(data) and trainer.is_world_process_zero():
        print(f"{count}. The others are left out.", flush=True)
    return data.select(kept, keep_in_memory=True)


def load_reward(name: str, packages: Path) -> Any:
    """`packages` is a folder for what the image lacks."""
    if name == "mcqa":
        return mcqa
    if name == "math":
        _provide_math_verify(packages)
        return math
    source, _, function = name.rpartition(":")
    sys.path.append(os.getcwd())
    if not source.endswith(".py"):
        return pkgutil.resolve_name(name)
    path = Path(source).absolute()
    spec = importlib.util.spec_from_file_location(f"reward_{path.stem}", path)
    if not (path.is_file() and spec and spec.loader):
        sys.exit(f"the reward `{name}` is not there: add {source} to the stage's `code`")
    sys.path.append(str(path.parent))
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    if not callable(found := getattr(module, function, None)):
        sys.exit(f"{source} has no function `{function}`")
    return found


def _provide_math_verify(folder: Path) -> None:
    """TRL's own image leaves it out."""
    if importlib.util.find_spec("math_verify"):
        return
    if not folder.exists():
        draft = folder.with_suffix(".partial")
        install = [sys.executable, "-m", "pip", "install", "--no-deps", "--upgrade", f"--target={draft}"]
        if subprocess.run([*install, *MATH_PACKAGES], check=False).returncode:
            sys.exit("the reward `math` needs math-verify, and pip could not install it: use an `image` that has it")
        draft.rename(folder)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))


def _text(completion: Any) -> str:
    return completion if isinstance(completion, str) else completion[-1].get("content") or ""


def _expected(answer: Any) -> str:
    return "" if answer is None else str(answer).strip()


def math(completions: list[Any], expected_answer: list[Any], **_: Any) -> list[float]:
    """1 where math-verify finds the value of `expected_answer`. TRL's `accuracy_reward` pays fewer forms of it.

    A tower of powers can keep SymPy in C for ever, out of reach of math-verify's alarm, so another process grades.
    """
    pairs = [[_expected(answer), _text(reply)] for answer, reply in zip(expected_answer, completions, strict=True)]
    grades: list[float] = []
    while len(grades) < len(pairs):
        command, rest = [sys.executable, __file__, str(GRADING_SECONDS)], json.dumps(pairs[len(grades) :])
        # In a session of its own, it outlives a SIGTERM to the trainer's group, and the step can end and be saved.
        grader = subprocess.run(
            command, input=rest, capture_output=True, text=True, check=False, start_new_session=True
        )
        if not (lines := grader.stdout.split()):
            sys.exit(f"math-verify does not start:\n{grader.stderr}")
        grades += map(float, lines[1:])
        if len(grades) < len(pairs):
            print(f"An answer could not be graded, and scores 0: {grader.stderr[-300:]}", flush=True)
            grades.append(0.0)
    return grades


def _grade_math(seconds: float) -> None:
    from math_verify import (  # type: ignore[import-not-found]
        ExprExtractionConfig,
        LatexExtractionConfig,
        parse,
        verify,
    )

    print("ready", flush=True)
    for expected, reply in json.load(sys.stdin):
        faulthandler.dump_traceback_later(seconds, exit=True)
        wanted = parse(f"\\boxed{{{expected}}}", [LatexExtractionConfig()])
        print(float(verify(wanted, parse(reply, [ExprExtractionConfig(), LatexExtractionConfig()]))), flush=True)


def mcqa(completions: list[Any], **columns: Any) -> list[float]:
    """1 where the completion picks the letter in `expected_answer`, read as the row says."""
    names = columns.keys() & {"expected_answer", "options", "grading_mode", "template_metadata"}
    rows = [{name: columns[name][index] for name in names} for index in range(len(completions))]
    return [
        float(_choice(_text(completion), row) == _expected(row["expected_answer"]).upper())
        for completion, row in zip(completions, rows, strict=True)
    ]


def _choice(text: str, row: Row) -> str | None:
    options = _options(row)
    if (pattern := _own_pattern(row)) and (found := re.findall(pattern, text, re.IGNORECASE)):
        last: str = found[-1].strip()
        if letter := last.upper() if len(last) == 1 and last.isalpha() else _with_text(last, options):
            return letter
    return GRADING_MODES[row.get("grading_mode") or STRICT](text, options)


def _options(row: Row) -> Options:
    # In Arrow each entry has the letters of all the others too, as nulls.
    pairs = (pair for entry in row.get("options") or () for pair in entry.items())
    return {letter.upper(): _plain(str(text)) for letter, text in pairs if text is not None}


def _own_pattern(row: Row) -> Any:
    return (row.get("template_metadata") or {}).get("output_regex")


def _plain(text: str) -> str:
    return " ".join(text.lower().split())


def _with_text(text: str, options: Options) -> str | None:
    return next((letter for letter in options if options[letter] == _plain(text)), None)


def _boxed_letter(text: str, options: Options) -> str | None:
    found = re.search(r"\\boxed\{[^A-Za-z]*([A-Z])[^A-Za-z]*\}", text)
    return found[1] if found and found[1] in options else None


def _boxed_letter_or_text(text: str, options: Options) -> str | None:
    box = re.search(r"(?s)\\boxed\{(.*?)\}", text)
    named = [letter for letter, words in options.items() if box and words and words in _plain(box[1])]
    return _boxed_letter(text, options) or (named[0] if len(named) == 1 else None)


def _after_answer(text: str, options: Options) -> str | None:
    found = re.search(r"(?i)answer\s*:\s*(.+)", text.strip())
    if not found:
        return None
    answer = found[1]
    while wrapped := re.fullmatch(r"\\text\{\s*(.*?)\s*\}", answer):
        answer = wrapped[1]
    answer = answer.strip().upper()
    return answer if answer in options else _with_text(answer, options)


STRICT = "strict_single_letter_boxed"
GRADING_MODES = {STRICT: _boxed_letter, "lenient_boxed": _boxed_letter_or_text, "lenient_answer_colon": _after_answer}


def _math_fault(row: Row) -> str | None:
    return None if _expected(row.get("expected_answer")) else "it has no `expected_answer`"


def _mcqa_fault(row: Row) -> str | None:
    if (row.get("grading_mode") or STRICT) not in GRADING_MODES:
        return f"its `grading_mode` is not one of {', '.join(GRADING_MODES)}"
    letter = _expected(row.get("expected_answer")).upper()
    if not (pattern := _own_pattern(row)):
        return None if letter in _options(row) else "its `expected_answer` is not a letter of its `options`"
    try:
        if re.compile(pattern).groups > 1:
            return "its `output_regex` has more than one group"
    except (re.error, TypeError) as error:
        return f"its `output_regex` is not a pattern: {error}"
    return None if len(letter) == 1 else "its `expected_answer` is not a letter"


FAULTS: dict[str, Callable[[Row], str | None]] = {"math": _math_fault, "mcqa": _mcqa_fault}

if __name__ == "__main__":
    _grade_math(float(sys.argv[1]))
