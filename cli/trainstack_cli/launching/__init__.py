"""NeMo Launcher's runs as stacks: all are checked, then each is resumed or submitted, and then followed."""

from __future__ import annotations

from datetime import UTC, datetime
from pathlib import Path

import click
from trainstack.importers.launcher.convert import Converted, Converter
from trainstack.project import Project

from trainstack_cli import report
from trainstack_cli.follow import follow
from trainstack_cli.launching.order import followers_left_behind, standing_links
from trainstack_cli.launching.run import Run


def stacks_for(converter: Converter, whole: Converted, cluster: str | None, *, no_wait: bool) -> list[Run]:
    project = Project.holding(Path())
    apart = converter.apart({})
    # Splitting a stack that has all these runs would submit its live jobs a second time.
    if len(apart) > 1 and project.request_of(whole.plan.stack).experiment:
        return [Run(whole, project, cluster)]
    first = Run(apart[0], project, cluster)
    if not no_wait and (links := standing_links(first, {each.plan.stack for each in apart})):
        apart = converter.apart(links)
        first = Run(apart[0], project, cluster)
    return [first, *(Run(each, project, cluster) for each in apart[1:])]


def launch(runs: list[Run], *, carry_on: bool, yes: bool, detach: bool) -> None:
    for run in runs:
        run.check(carry_on)
    for run in runs:
        run.take_over(yes)
    began = datetime.now(UTC)
    try:
        for run in runs:
            run.submit()
    except KeyboardInterrupt:
        click.echo(f"\n{report.INTERRUPTED}", err=True)
        raise click.exceptions.Exit(130) from None
    for name in followers_left_behind(runs):
        click.echo(f"`{name}` was to follow, and is no longer queued. Launch it again to queue it.")
    click.echo("\n  ".join(["Submitted. To look later:", *(run.selection.hint("status") for run in runs)]))
    finished = [] if detach else [follow(run.selection, logs_since=began) for run in runs]
    if not all(finished):
        click.echo("Not everything has finished. The same command resumes it.", err=True)
        raise click.exceptions.Exit(1)
