"""`trainstack wait`."""

import click

from trainstack_cli.selection import Selection, narrowed, narrowing, selecting


def _seconds(text: str) -> int:
    from trainstack.spec.scalars import parse_duration

    return int(text) if text.isdigit() else parse_duration(text)


@click.command()
@selecting()
@narrowing
@click.option(
    "--timeout", type=_seconds, metavar="TIME", help="Give up after this long, such as 90s or 4h, and exit 3."
)
def command(selection: Selection, stages: tuple[str, ...], point: tuple[str, ...], timeout: float | None) -> None:
    """Wait until every stage has ended. Exits 0 only if all of them finished.

    \b
    Example:
      trainstack up --detach && trainstack wait && echo trained
    """
    from trainstack_cli.follow import follow
    from trainstack_cli.stack_status import current_states

    keys = (
        narrowed((each.entry for each in current_states(selection).values()), stages, point) if stages or point else []
    )
    if not follow(selection, keys=set(keys), timeout=timeout):
        raise click.exceptions.Exit(1)
