"""Where outputs go."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from trainstack.diagnostics import Diagnostic, Position, Rule
from trainstack.spec.scalars import BAD_PATH, is_within

if TYPE_CHECKING:
    from trainstack.plan.model import Locate, Plan, Step
    from trainstack.spec.cluster import Cluster

NOT_WRITABLE = Rule(
    "output-not-writable",
    "error",
    "The workspace or an output is not on a writable volume, so the results would be lost with the container.",
)
SHARED_OUTPUT = Rule("output-clash", "error", "Two jobs have one output folder, and would overwrite each other's work.")
MOUNT_CLASH = Rule("mount-clash", "error", "Two volumes have one mount, or a volume is mounted on `/`.")
JOB_DIR_NOT_KEPT = Rule(
    "job-dir-not-kept",
    "warning",
    "The `curator` recipe's `job_dir` is not on a writable volume, so what is written there may be lost.",
)


def check_cluster(cluster: Cluster, locate: Locate) -> Iterator[Diagnostic]:
    mounts = {"/": "the image"}
    for name, volume in sorted(cluster.volumes.items()):
        if mounts.setdefault(volume.mount, f"`{name}`") != f"`{name}`":
            message = f"`{name}` would hide {mounts[volume.mount]} at {volume.mount}"
            yield MOUNT_CLASH(message, "mount it somewhere else", locate(("volumes", name, "mount")))
    if cure := _why_unwritable(cluster, cluster.job_path(cluster.workspace)):
        yield NOT_WRITABLE(
            f"the workspace {cluster.workspace} is not on a writable volume", cure, locate(("workspace",))
        )


def check(plan: Plan) -> Iterator[Diagnostic]:
    yield from _outputs(plan)
    yield from _job_dirs(plan)


def _job_dirs(plan: Plan) -> Iterator[Diagnostic]:
    """No error, since a site may mount the folder by itself, and the runner does without one that it cannot write."""
    found = {}
    for step in plan.steps.values():
        for role in step.roles:
            # A role no longer names its recipe, but has its variables.
            if role.launcher == "dask" and (text := role.env.get("JOB_DIR")) and "PROFILESDIR" in role.env:
                folder = text if isinstance(text, str) else str(text[0]).removesuffix("/shard-")
                is_elsewhere = folder.startswith("/") and not is_within(folder, plan.workspace)
                if is_elsewhere and folder != step.output and (cure := _why_unwritable(plan.cluster, folder)):
                    found[role.path] = JOB_DIR_NOT_KEPT(
                        f"the job_dir {folder} is not on a writable volume, so its profiles may be lost",
                        f"remove it, to use the stage's output; or {cure}",
                        plan.locate((*role.path, "with", "job_dir")),
                    )
    yield from found.values()


def _outputs(plan: Plan) -> Iterator[Diagnostic]:
    cluster, owners = plan.cluster, dict[str, "Step"]()
    workspace_is_writable = not _why_unwritable(cluster, plan.workspace)
    reported = set()
    for step in plan.steps.values():
        output = step.output
        if step.stage in reported:
            continue
        if not output.startswith("/") or not output.isprintable():
            help = "start it with `${{ workspace }}/` or a volume's mount"
            problem = BAD_PATH(f"the output `{output}` is not an absolute path", help, _at(plan, step))
        elif is_within(plan.workspace, output) or "/.trainstack/" in f"{output.removeprefix(plan.workspace)}/":
            help = "use a folder of its own, such as `${{ workspace }}/NAME`"
            problem = BAD_PATH(f"the output {output} holds trainstack's own files", help, _at(plan, step))
        elif workspace_is_writable and (cure := _why_unwritable(cluster, output)):
            problem = NOT_WRITABLE(f"the output {output} is not on a writable volume", cure, _at(plan, step))
        elif (other := owners.setdefault(output, step)) is not step:
            help = (
                "put the swept params in `output`, or remove it" if other.stage == step.stage else "give each its own"
            )
            problem = SHARED_OUTPUT(f"`{other.key}` and `{step.key}` both write to {output}", help, _at(plan, step))
        else:
            continue
        reported.add(step.stage)
        yield problem


def _at(plan: Plan, step: Step) -> Position:
    return plan.locate(("stages", step.stage, "output"))


def _why_unwritable(cluster: Cluster, path: str) -> str | None:
    """The cure, if there is a fault. Without containers, a job can write wherever its user can."""
    if not cluster.containerised:
        return None
    volume = cluster.volume_at(path)
    if volume is not None and not volume.read_only:
        return None
    mounts = ", ".join(sorted(volume.mount for volume in cluster.volumes.values() if not volume.read_only))
    cure = f"use a path under {mounts}" if mounts else "add a writable volume to the cluster file"
    return f"{volume.mount} is read-only; {cure}" if volume else cure
