"""NeMo Curator's `SlurmJobConfig`, saved as JSON or YAML, becomes a stage with the `curator` recipe."""

from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import ConfigDict, Field, NonNegativeInt, PositiveInt

from trainstack.diagnostics import Rule
from trainstack.importers.foreign import Source
from trainstack.importers.output import Imported, as_yaml, clean_name, escape
from trainstack.importers.secrets import holds_secret, showing_no_secret
from trainstack.recipes.curator import Curator
from trainstack.spec.document import load_document

ASSUMED_SIZE = Rule("assumed-size", "warning", "Curator's settings do not say how many nodes and GPUs to use.")
ASSUMED_INTERFACE = Rule("assumed-interface", "note", "Curator's settings name no network interface.")


class _Settings(Curator):
    model_config = ConfigDict(extra="allow")

    nodes: PositiveInt | None = Field(None, description="From NeMo-Run's executor, as are the next two.")
    gpus_per_node: NonNegativeInt | None = None
    container_image: str | None = None


@showing_no_secret
def import_curator(path: Path, nodes: int | None = None, gpus: int | None = None) -> Imported:
    document = load_document(path)
    source = Source(document.data, document.locate)
    settings = source.read(_Settings)
    command = settings.script_command
    if holds_secret(command if isinstance(command, str) else " ".join(command)):
        cure = "write `$NAME` in its place, in a command that is text; import again, and add `secrets: [NAME]`"
        source.lack(("script_command",), "`script_command` holds a secret, which would be in every manifest", cure)
    source.stop_if_lacking()
    if not settings.interface:
        cure = "if the nodes have no `eth0`, remove `with.interface`, and the one that peers reach is used"
        source.notes.append(ASSUMED_INTERFACE("the network interface is Curator's default, `eth0`", cure))
    if settings.container_entrypoint:
        source.drop(("container_entrypoint",), "trainstack starts the scheduler and the workers itself")
    options = settings.model_dump(include=set(Curator.model_fields) - {"container_entrypoint"}, exclude_unset=True)
    # Curator's defaults, where the recipe's differ.
    options |= {"device": settings.device or "cpu", "interface": settings.interface or "eth0"}
    nodes, gpus = nodes or settings.nodes, gpus or settings.gpus_per_node
    if not nodes or (settings.device == "gpu" and not gpus):
        nodes, gpus = nodes or 1, gpus or (8 if settings.device == "gpu" else 0)
        message = f"the size is not in the file, so the stage has `nodes: {nodes}` and `gpus: {gpus}`"
        source.notes.append(ASSUMED_SIZE(message, "edit them, or pass --nodes and --gpus"))
    stage: dict[str, Any] = {"recipe": "curator", "image": settings.container_image, "nodes": nodes, "gpus": gpus}
    stage = {key: value for key, value in stage.items() if value} | {"with": options}
    if options["device"] == "cpu":
        stage["runtime_env"] = {"TRAINSTACK_DASK_WORKER_PER_CPU": "1"}
        stage["slurm"] = {"options": {"exclusive": True}}
        message = "the stage takes whole nodes on Slurm, with a worker for each CPU; elsewhere it has one worker a node"
        cure = "to choose the number, set the stage's `cpus` and remove `exclusive`"
        source.notes.append(ASSUMED_SIZE(message, cure))
    name = PurePosixPath(options.get("job_dir", "curator")).name
    experiment = {"name": clean_name(name)[:63], "stages": {"curate": escape(stage)}}
    return Imported({"experiment.yaml": as_yaml(experiment, "Imported from NeMo Curator's settings.")}, source.notes)
