"""Following a stack until everything in it has ended."""

from __future__ import annotations

import time
from collections.abc import Collection
from datetime import datetime

import click
from trainstack_backends.states import ACTIVE, StepState
from trainstack_runner.record import FINISHED

from trainstack_cli.rank_logs import Choice, LogPrinter
from trainstack_cli.selection import Selection
from trainstack_cli.stack_status import status_lines, watch
from trainstack_cli.table import coloured, printable

_MOST_LOGS = 8
_OLD_LINES = 10


def follow(
    selection: Selection,
    *,
    logs_since: datetime | None = None,
    only: Collection[str] = (),
    keys: Collection[str] = (),
    timeout: float | None = None,
) -> bool:
    """Prints changes of state, and says whether all finished. `only` has names of stages, and `keys` of steps."""
    began = time.monotonic()
    shown: dict[str, tuple[str, str]] = {}
    logs = _Logs(selection, logs_since) if logs_since else None
    try:
        for states in watch(selection):
            chosen = [
                each
                for key, each in states.items()
                if (not keys or key in keys) and (not only or each.entry.stage in only)
            ]
            if logs:
                logs.show_new(list(states.values()))
            if all(each.state not in ACTIVE for each in chosen):
                break
            for key, each in states.items():
                now = (each.state, printable(each.reason.partition("\n")[0]))
                if shown.get(key) != now:
                    shown[key] = now
                    click.echo(f"{printable(key)}: {coloured(now[0])}{f' ({now[1]})' if now[1] else ''}", err=True)
            if timeout is not None and time.monotonic() - began > timeout:
                click.echo("It has not ended yet, and is left running.", err=True)
                raise click.exceptions.Exit(3)
    except KeyboardInterrupt:
        click.echo(f"\nLeft running. `{selection.hint('status')}` shows it, and `stop` ends it.", err=True)
        raise click.exceptions.Exit(130) from None
    click.echo("\n".join(["", *status_lines(chosen)]))
    return all(each.state == FINISHED for each in chosen)


class _Logs:
    """Shows every rank of a small run, and the first ranks of a large one."""

    def __init__(self, selection: Selection, since: datetime) -> None:
        self._printer = LogPrinter(selection.backend)
        self._since = since
        self._was_active: set[str] = set()

    def show_new(self, states: list[StepState]) -> None:
        self._was_active.update(step.entry.key for step in states if step.state in ACTIVE)
        live = set()
        for step in states:
            is_new = bool(step.job and datetime.fromisoformat(step.job.tag.submitted) >= self._since)
            if is_new or step.entry.key in self._was_active:
                for file, grows in Choice(ranks=[0] if step.entry.ranks > _MOST_LOGS else []).files(step):
                    live.update([file] if grows else [])
                    if len(self._printer.open) < _MOST_LOGS:
                        self._printer.add(file, step.entry, None if is_new else _OLD_LINES)
        self._printer.show_new(live)
