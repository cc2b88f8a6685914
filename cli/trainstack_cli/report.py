"""Prints diagnostics: for a terminal, as JSON, as GitHub annotations, or as a GitLab Code Quality report."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from typing import Any

import click
from trainstack.diagnostics import Diagnostic, as_text

FORMATS = ("text", "json", "github", "gitlab")
INTERRUPTED = "Interrupted. Jobs that were submitted go on, and the same command does the rest."

_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}


def show(diagnostics: Iterable[Diagnostic], format: str = "text", *, err: bool = True) -> None:
    """Text goes to standard error unless `err` is false. The other formats are for programs, on standard output."""
    if convert := {"json": _as_json, "gitlab": _as_code_quality}.get(format):
        click.echo(json.dumps([convert(diagnostic) for diagnostic in diagnostics], indent=2))
        return
    for diagnostic in diagnostics:
        if format == "github":
            click.echo(_printable(_as_annotation(diagnostic)))
        else:
            click.echo(_coloured(diagnostic) + "\n", err=err)


def tally(diagnostics: Iterable[Diagnostic]) -> str:
    """Such as `2 errors, 1 warning`."""
    severities = [diagnostic.severity for diagnostic in diagnostics]
    return ", ".join(counted(severities.count(name), name) for name in _COLOURS if name in severities)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _coloured(diagnostic: Diagnostic) -> str:
    """click takes the colour out again where the output is not a terminal."""
    text = _printable(as_text(diagnostic))
    if os.environ.get("NO_COLOR"):
        return text
    colour = _COLOURS[diagnostic.severity]
    label, _, rest = text.partition(":")
    lines = rest.split("\n")
    for index, line in enumerate(lines):
        if line.endswith("^") and line.strip(" ^") == "|":
            lines[index] = line.rstrip("^") + click.style("^" * line.count("^"), fg=colour, bold=True)
        elif index and line.startswith("help:"):
            lines[index] = click.style("help:", bold=True) + line.removeprefix("help:")
    return click.style(label, fg=colour, bold=True) + ":" + "\n".join(lines)


def _printable(text: str) -> str:
    """A message quotes the user's text, which must not drive the terminal or hide what is in it."""
    return "".join(one if one.isprintable() or one == "\n" else ascii(one)[1:-1] for one in text)


def _as_json(diagnostic: Diagnostic) -> dict[str, Any]:
    file, line, column = diagnostic.position[:3] if diagnostic.position else (None, None, None)
    place = {"file": file, "line": line, "column": column}
    return {
        "code": diagnostic.code,
        "severity": diagnostic.severity,
        **place,
        "message": diagnostic.message,
        "help": diagnostic.help,
    }


def _as_code_quality(diagnostic: Diagnostic) -> dict[str, Any]:
    from hashlib import sha256

    file, line = diagnostic.position[:2] if diagnostic.position else (".", 1)
    return {
        "description": "; ".join(filter(None, (diagnostic.message, diagnostic.help))),
        "check_name": diagnostic.code,
        "fingerprint": sha256(json.dumps([diagnostic.code, file, line, diagnostic.message]).encode()).hexdigest(),
        "severity": {"error": "major", "warning": "minor", "note": "info"}[diagnostic.severity],
        "location": {"path": file, "lines": {"begin": line}},
    }


def _as_annotation(diagnostic: Diagnostic) -> str:
    properties: dict[str, object] = {}
    if at := diagnostic.position:
        properties = {"file": at.file, "line": at.line, "col": at.column, "endColumn": at.column + at.length}
    properties["title"] = diagnostic.code
    listed = ",".join(f"{name}={_escaped(str(value), ':,')}" for name, value in properties.items())
    message = diagnostic.message + (f"\nhelp: {diagnostic.help}" if diagnostic.help else "")
    return f"::{diagnostic.severity.replace('note', 'notice')} {listed}::{_escaped(message)}"


def _escaped(text: str, also: str = "") -> str:
    return text.translate({ord(character): f"%{ord(character):02X}" for character in f"%\r\n{also}"})
