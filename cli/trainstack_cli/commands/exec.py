"""`trainstack exec`."""

from __future__ import annotations

import signal
import subprocess
from pathlib import Path
from typing import TYPE_CHECKING

import click
import trainstack_runner
from trainstack.diagnostics import Refusal, Rule

from trainstack_cli.selection import Selection, narrowed, narrowing, selecting
from trainstack_cli.terminal import is_interactive

if TYPE_CHECKING:
    from trainstack_backends.states import StepState

NO_SUCH_RANK = Rule("no-such-rank", "error", "`exec` needs exactly one running rank.")

_SHELL = ["sh", "-c", 'exec "$(command -v bash || echo sh)"']


class _WithProgram(click.Command):
    """EXPERIMENT is optional, so click could not tell it from the program's first word."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.meta["program"] = args[end + 1 :]
        return super().parse_args(ctx, args[:end])

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- PROGRAM...]"]


@click.command(cls=_WithProgram)
@selecting()
@narrowing
@click.option("--rank", type=click.IntRange(0), metavar="N", help="The node. Default: 0.")
@click.option("--shard", type=click.IntRange(0), metavar="N", help="Default: the first that is running.")
@click.option("--workspace", is_flag=True, help="Run in the workspace, even if a stage is running.")
def command(
    selection: Selection,
    stages: tuple[str, ...],
    point: tuple[str, ...],
    rank: int | None,
    shard: int | None,
    workspace: bool,
) -> None:
    """Run a program, or a shell, beside a running rank, with its variables and in its output folder.

    With nothing running, it runs in the workspace: in a helper pod, or on the login node.

    \b
    Example:
      trainstack exec --stage train --rank 1 -- nvidia-smi
    """
    from trainstack_backends.observe import observe
    from trainstack_backends.outputs import workspace_folder
    from trainstack_backends.states import RUNNING, deployed_states

    backend, terminal = selection.backend, is_interactive()
    program = click.get_current_context().meta["program"] or _SHELL
    running: list[StepState] = []
    if not workspace and selection.experiment_name:
        observed = observe(backend, selection.label)
        states = deployed_states(observed)
        keys = narrowed(observed.deployed.values(), stages, point) if states else []
        running = [states[key] for key in keys if states[key].state == RUNNING and states[key].job]
    if running or (not workspace and (stages or point or rank is not None or shard is not None)):
        step, shard, place = _running_rank(running, rank or 0, shard)
        source = Path(trainstack_runner.__file__).with_name("agent_enter.py").read_text(encoding="utf-8")
        site = selection.cluster.slurm
        python = site.python if site and not selection.cluster.containerised else "python3"
        program = [python, "-I", "-c", source, step.entry.output, str(shard), str(rank or 0), *program]
        assert step.job
        arguments = backend.rank_command(step.job, place, _in_folder(step.entry.output, program), terminal=terminal)
    else:
        if not workspace:
            click.echo("Nothing is running, so this is the workspace.", err=True)
        arguments = backend.workspace_command(_in_folder(workspace_folder(backend), program), terminal=terminal)
    raise click.exceptions.Exit(_run(arguments))


def _run(arguments: list[str]) -> int:
    """This process stays, to close its connections afterwards."""
    with subprocess.Popen(arguments) as process:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the program's
    return process.returncode if process.returncode >= 0 else 128 - process.returncode


def _in_folder(folder: str, program: list[str]) -> list[str]:
    return ["sh", "-c", 'cd "$0" && exec "$@"', folder, *program]


def _running_rank(running: list[StepState], rank: int, shard: int | None) -> tuple[StepState, int, dict[str, object]]:
    if len(running) != 1:
        names = ", ".join(step.entry.key for step in running[:8])
        message = f"several steps are running: {names}" if running else "no such step is running"
        raise Refusal(NO_SUCH_RANK(message, "Choose one with --stage and --point, or use --workspace."))
    (step,) = running
    for index, each in enumerate(step.record.shards if step.record else ()):
        is_running = each["holder"] is not None and (each["progress"] or {}).get("running")
        if is_running and shard in (None, index) and rank < step.entry.ranks:
            return step, index, each["progress"]["places"][rank]
    cure = f"It has ranks 0 to {step.entry.ranks - 1} and shards 0 to {step.entry.shard_count - 1}."
    raise Refusal(NO_SUCH_RANK(f"that rank of {step.entry.key} is not running", cure))
