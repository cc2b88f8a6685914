"""Telling a secret in another tool's file, so that it is neither copied nor shown."""

import re
from collections.abc import Callable, Iterable
from functools import wraps
from typing import ParamSpec

from trainstack.diagnostics import Diagnostic, Refusal
from trainstack.importers.output import Imported
from trainstack.plan.locating import without_source

Arguments = ParamSpec("Arguments")

_CERTAIN = re.compile(
    r"""\b(hf_|nvapi-|gh[pousr]_|github_pat_|glpat-|sk-|xox[abp]-)[\w-]{20}  # as their issuers write them
    | ://[^/:\s]{0,99}:[^/\s$]{1,199}@ | \bBearer\ [\w.~+/-]{8}
    | (?i:token|api[-_]key|secret|password)([= ]|['"],\ ?)['"]?\w[\w+=-]{15}""",
    re.VERBOSE,
)
_NAMED_AS_ONE = re.compile(
    r"""(TOKEN|KEY|SECRET|PASSWORD|PASSWD|CREDENTIALS?|AUTHORIZATION|WEBHOOK|(?<![A-Z])(PASS|PAT))
    (?!\w{0,40}_(PATH|FILE|DIR)\s*=\s*/)(_\w{0,40})?["']?\s*[=:]
    | ://[^/:]*:[^/]*@""",
    re.IGNORECASE | re.VERBOSE,
)


def holds_secret(text: str) -> bool:
    return bool(_CERTAIN.search(text))


def may_hold_secret(text: str) -> bool:
    """For where a wrong guess costs little."""
    return holds_secret(text) or bool(_NAMED_AS_ONE.search(text))


def showing_no_secret(importer: Callable[Arguments, Imported]) -> Callable[Arguments, Imported]:
    """Takes the source lines that might show one out of an importer's diagnostics."""

    @wraps(importer)
    def run(*arguments: Arguments.args, **options: Arguments.kwargs) -> Imported:
        try:
            imported = importer(*arguments, **options)
        except Refusal as refusal:
            raise Refusal(*_hidden(refusal.diagnostics)) from None
        return imported._replace(notes=_hidden(imported.notes))

    return run


def _hidden(notes: Iterable[Diagnostic]) -> list[Diagnostic]:
    return [
        note._replace(position=without_source(note.position))
        if note.position and may_hold_secret(note.position.source_line)
        else note
        for note in notes
    ]
