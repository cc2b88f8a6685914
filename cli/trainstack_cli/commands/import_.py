"""`trainstack import`: another tool's files become spec files."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from trainstack.importers.output import Imported

_SOURCE = click.Path(exists=True, dir_okay=False, path_type=Path)

out_option = click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default=".",
    help="The folder to write in. Default: this one. No file is overwritten.",
)


class _Importers(click.Group):
    """Loads the NeMo Launcher's importer only when it is named."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted([*super().list_commands(ctx), "launcher"])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name != "launcher":
            return super().get_command(ctx, cmd_name)
        from trainstack_cli.commands import import_launcher

        return import_launcher.command


@click.group("import", cls=_Importers)
def command() -> None:
    """Turn a NeMo tool's files into spec files.

    \b
    Example:
      trainstack import skills cluster_configs/slurm.yaml --out clusters
    """


def finish(imported: Imported, out: Path) -> None:
    """Writes the files, and says what was left behind."""
    from trainstack.diagnostics import as_text
    from trainstack.importers.output import write

    written = write(imported, out)
    for note in imported.notes:
        click.echo(as_text(note) + "\n", err=True)
    for path in written:
        click.echo(f"Wrote {path}")


@command.command()
@click.argument("config", required=False)
@click.option(
    "--config-dir", "--config_dir", type=click.Path(path_type=Path), help="Where to look for a cluster's name."
)
@out_option
def skills(config: str | None, config_dir: Path | None, out: Path) -> None:
    """Write cluster.yaml from a NeMo-Skills cluster config.

    CONFIG is a file, or a name to find as NeMo-Skills does. Default: $NEMO_SKILLS_CONFIG.

    \b
    Example:
      trainstack import skills slurm --config-dir cluster_configs
    """
    from trainstack.importers.skills import find_config, import_skills

    finish(import_skills(find_config(config, config_dir)), out)


@command.command()
@click.argument("files", nargs=-1, required=True, type=_SOURCE)
@click.option("--config", "only", help="The one config or template to import. Default: all.")
@click.option("--teacher", help="For distillation that names no teacher: a Hub name or a folder.")
@click.option("--reward", help="For GRPO that has no built-in reward: mcqa, math or FILE.py:FUNCTION.")
@out_option
def customizer(files: tuple[Path, ...], only: str | None, teacher: str | None, reward: str | None, out: Path) -> None:
    """Write experiment.yaml from NeMo Customizer configs, job requests or ConfigMaps.

    \b
    Example:
      trainstack import customizer config.json job.json --out tune
    """
    from trainstack.importers.customizer import import_customizer
    from trainstack.recipes.grpo import check_reward

    try:
        reward = reward and check_reward(reward)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--reward") from error
    finish(import_customizer(files, only, teacher, reward), out)


@command.command()
@click.argument("file", type=_SOURCE)
@click.option("--nodes", type=click.IntRange(min=1), help="Nodes. Default: 1.")
@click.option("--gpus", type=click.IntRange(min=1), help="GPUs on each node. Default: 8 if the device is `gpu`.")
@out_option
def curator(file: Path, nodes: int | None, gpus: int | None, out: Path) -> None:
    """Write experiment.yaml from NeMo Curator's SlurmJobConfig fields, as JSON or YAML.

    \b
    Example:
      trainstack import curator job.json --nodes 2 --out clean
    """
    from trainstack.importers.curator import import_curator

    finish(import_curator(file, nodes, gpus), out)
