"""A file's data, with the place that each value came from."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from trainstack.diagnostics import Diagnostic, Position, Refusal, Rule, refuse_on_error
from trainstack.spec import limits
from trainstack.spec.parsing import BAD_YAML, Parser
from trainstack.spec.plain import is_null
from trainstack.spec.positions import KeyPath, Source

UNREADABLE_FILE = Rule("unreadable-file", "error", "A file is missing, cannot be opened, or is not UTF-8 or UTF-16.")

_TEXT_OR_COMMENT = re.compile(r"""(?s)"(?:[^"\\]|\\.)*+"?|'[^'\n]*'|(?<![:\w/])(//[^\r\n]*|/\*.*?(?:\*/|\Z))""")


class Document(NamedTuple):
    """A spec that is ready to plan. A lock file or an importer can make one with no spec file behind it."""

    data: Any
    """Dicts, lists and scalars. From a file, every scalar is a string; see `plain.typed`."""
    locate: Callable[[KeyPath], Position]
    folder: Path = Path()
    """What relative paths start from."""
    problems: tuple[Diagnostic, ...] = ()
    """Faults in the text that did not stop the reading, such as a duplicate key."""


def load_document(path: Path | str, *, tolerant: bool = False) -> Document:
    return parse_document(read_text(path), str(path), tolerant=tolerant)


def load_documents(path: Path | str) -> list[Document]:
    """Each document of a file that has several."""
    documents = _parse(read_text(path), str(path), None)
    refuse_on_error(documents[0].problems)
    return documents


def parse_document(text: str, file: str, folder: Path | None = None, *, tolerant: bool = False) -> Document:
    """With `tolerant`, faults that leave the rest readable are returned in `problems` and not raised."""
    first, *others = _parse(text, file, folder)
    if others:
        raise Refusal(BAD_YAML("the file has a second document", "give each a file of its own", others[0].locate(())))
    if not tolerant:
        refuse_on_error(first.problems)
    return first


def read_text(path: Path | str) -> str:
    start = Position(str(path), 1, 1)
    try:
        with open(path, "rb") as stream:
            content = stream.read(limits.FILE_BYTES + 1)
    except OSError as error:
        raise Refusal(UNREADABLE_FILE(f"cannot read {path}: {error.strerror}", "check the path", start)) from None
    if len(content) > limits.FILE_BYTES:
        message = f"{path} is larger than {limits.FILE_BYTES >> 20} MiB"
        raise Refusal(limits.OVER_LIMIT(message, "keep large data in `code` or on a volume", start))
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        at = Source("", str(path)).after(content[: error.start].decode(errors="replace"))
        raise Refusal(UNREADABLE_FILE(f"{path} is not UTF-8 text", "save it as UTF-8", at)) from None


def value_at(data: Any, path: KeyPath) -> Any:
    """None if it is not written."""
    for part in path:
        if isinstance(data, dict):
            data = data.get(part)
        elif isinstance(data, list) and isinstance(part, int) and 0 <= part < len(data):
            data = data[part]
        else:
            return None
    return data


def _as_yaml_escape(escape: re.Match[str]) -> str:
    character = escape[1] and json.loads(f'"{escape[1]}"')
    return f"\\U{ord(character):08x}" if character else escape[0]


def _blank_if_comment(found: re.Match[str]) -> str:
    return re.sub(r"[^\r\n]", " ", found[0]) if found[1] else found[0]


def _parse(text: str, file: str, folder: Path | None) -> list[Document]:
    if file.lower().endswith((".json", ".jsonc")) and text.lstrip().startswith(("{", "[", "/")):
        # To YAML, a comment would be the start of the next key.
        text = _TEXT_OR_COMMENT.sub(_blank_if_comment, text)
    if text.lstrip().startswith(("{", "[")):
        # JSON escapes an emoji as two surrogates, which YAML refuses.
        text = re.sub(r"(?i)(\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})|\\.", _as_yaml_escape, text)
    source = Source(text, file)
    parser = Parser(source)
    written = [(index, data) for index, data in enumerate(parser.documents()) if not is_null(data)] or [(0, {})]
    folder = folder or Path(file).parent
    return [Document(data, partial(source.locate, index), folder, tuple(parser.problems)) for index, data in written]
