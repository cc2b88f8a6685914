"""`trainstack launch`."""

from __future__ import annotations

import os
from typing import Any

import click

from trainstack_cli import deploy, report
from trainstack_cli.commands.import_launcher import compose, launcher_parameters


@click.command()
@launcher_parameters
@click.option("--continue", "carry_on", is_flag=True, help="Use a run's checkpoints although its config has changed.")
@click.option("--no-wait", is_flag=True, help="Start the first run now, whatever it was last launched after.")
@deploy.up_options
def command(cluster: str | None, carry_on: bool, no_wait: bool, yes: bool, detach: bool, **hydra: Any) -> None:
    """Run a NeMo Launcher command line, with a stack for each run. Launching again resumes what has not finished.

    With NEMO_LAUNCHER_DEBUG=1 it prints the scripts or manifests, and runs nothing.

    \b
    Example:
      trainstack launch conf launcher_scripts_path=$PWD 'stages=[training]' training=gpt3/5b
    """
    from trainstack.importers.launcher.convert import Converter
    from trainstack.importers.launcher.environment import secret_value
    from trainstack.importers.launcher.rules import NEEDS_SECRET

    converter = Converter(compose(**hydra), cluster)
    whole = converter.together()
    report.show(note for note in whole.notes if note.code != NEEDS_SECRET.code)
    if os.environ.get("NEMO_LAUNCHER_DEBUG", "").lower() not in ("", "0", "false", "f", "no"):
        from trainstack.targets import compile_plan

        from trainstack_cli.commands.compile import joined

        plans = [each.plan for each in ([whole] if whole.plan.cluster.bcp else converter.apart({}))]
        files = {f"{plan.stack}/{name}": text for plan in plans for name, text in compile_plan(plan).items()}
        click.echo(joined(files), nl=False)
        return
    if whole.plan.cluster.bcp:
        raise click.UsageError("Base Command has no stacks. Use `trainstack import launcher`, then `compile --out`.")
    os.environ.update({name: value for name, setting in whole.secrets.items() if (value := secret_value(setting))})
    from trainstack_cli.launching import launch, stacks_for

    launch(stacks_for(converter, whole, cluster, no_wait=no_wait), carry_on=carry_on, yes=yes, detach=detach)
