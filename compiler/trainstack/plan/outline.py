"""The top level of an experiment: its name, params, sweep and defaults."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from trainstack.diagnostics import Diagnostic, Refusal, Rule
from trainstack.plan.filling import Budget, Filler, Unbound
from trainstack.spec.document import Document, load_document
from trainstack.spec.experiment import Outline
from trainstack.spec.overrides import Overrides, apply_overrides
from trainstack.spec.plain import as_written
from trainstack.spec.positions import KEY, Excerpt
from trainstack.spec.references import BAD_REFERENCE, OPENING, as_text
from trainstack.spec.scalars import BAD_NAME
from trainstack.spec.validation import salvage

REPEATED_POINT = Rule(
    "repeated-point", "error", "A swept param lists one value twice, so the same job would run twice."
)


class TopLevel(NamedTuple):
    outline: Outline | None
    """As much as is valid, if that is enough to look at the stages."""
    name: str | None
    lost: set[str]
    """Keys that were left out for being wrong."""
    problems: list[Diagnostic]


def open_experiment(experiment: Path | str | Document, overrides: Overrides) -> Document:
    if isinstance(experiment, Document):
        document = experiment._replace(data=as_written(experiment.data))
    else:
        path = Path(experiment, "experiment.yaml") if os.path.isdir(experiment) else experiment
        document = load_document(path, tolerant=True)
    return apply_overrides(document, overrides)


def read_outline(document: Document) -> TopLevel:
    data, problems = document.data, list(document.problems)
    if not isinstance(data, dict):
        return TopLevel(
            None, None, set(), problems + [fault.diagnostic for fault in salvage(Outline, data, document.locate)[1]]
        )
    # As in a Compose file, a key that starts with `x-` is a place for anchors.
    data = {key: value for key, value in data.items() if not key.startswith("x-")}
    named = True
    if isinstance(name := data.get("name"), str) and OPENING in name:
        try:
            data["name"] = _filled_name(document)
        except Refusal as refusal:
            problems += refusal.diagnostics
            data["name"], named = "unnamed", False
    outline, faults = salvage(Outline, data, document.locate)
    problems += [fault.diagnostic for fault in faults]
    at_fault = {fault.key for fault in faults}
    known_name = str(data["name"]) if named and "name" not in at_fault else None
    if at_fault & {"params", "sweep", "upstream"}:
        return TopLevel(None, known_name, at_fault, problems)
    if outline is None and isinstance(stages := data.get("stages"), dict) and stages:
        outline = salvage(Outline, data | {"name": "unnamed", "stages": {"stage": {}}}, document.locate)[0]
        outline = outline and outline.model_copy(update={"stages": stages})
    if outline:
        problems += [*_repeated_points(outline, document), *_ambiguous_names(outline, document)]
    return TopLevel(outline, known_name, at_fault, problems)


def _filled_name(document: Document) -> str:
    params, sweep = (
        section if isinstance(section := document.data.get(key), dict) else {} for key in ("params", "sweep")
    )
    filler = Filler(params, sweep, {}, document.locate, Budget())
    try:
        name = as_text(filler.fill([{"name": document.data["name"]}], ())["name"])
    except Unbound as swept:
        at = document.locate(("name", Excerpt(OPENING)))
        help = "the points of a sweep belong to one experiment; take it out of the name"
        raise Refusal(BAD_REFERENCE(f"the name uses the swept `{swept.args[0]}`", help, at)) from None
    if filler.problems:
        raise Refusal(*filler.problems)
    return name


def _repeated_points(outline: Outline, document: Document) -> Iterator[Diagnostic]:
    for name, values in outline.sweep.items():
        seen = set()
        for index, text in enumerate(map(as_text, values)):
            if text in seen:
                yield REPEATED_POINT(
                    f"`{name}` has `{text}` twice", "remove one", document.locate(("sweep", name, index))
                )
                break
            seen.add(text)


def _ambiguous_names(outline: Outline, document: Document) -> Iterator[Diagnostic]:
    for name in outline.upstream.keys() & outline.stages.keys():
        at = document.locate(("upstream", name, KEY))
        yield BAD_NAME(f"`{name}` is also a stage of this experiment", "give it another name here", at)
