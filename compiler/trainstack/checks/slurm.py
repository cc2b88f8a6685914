"""What Slurm, its container runtimes and Base Command cannot express."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from trainstack.diagnostics import Diagnostic, Position, Rule
from trainstack.spec.scalars import duration_text
from trainstack.targets.containers import is_image_file
from trainstack.targets.slurm.layout import job_dir
from trainstack.targets.slurm.login.timing import slurm_seconds
from trainstack.targets.slurm.options import partition_limit

if TYPE_CHECKING:
    from trainstack.plan.model import KeyPath, Locate, Plan, Role, Step
    from trainstack.spec.cluster import Cluster
    from trainstack.spec.slurm import Slurm, StageSlurm

BAD_SBATCH_OPTION = Rule(
    "bad-sbatch-option", "error", "An sbatch option cannot be written in a script, or is one that trainstack must set."
)
PATH_NOT_MOUNTABLE = Rule(
    "path-not-mountable",
    "error",
    "pyxis, Apptainer and ngc separate mounts with `,` and `:`, so no path can hold them.",
)
BAD_IMAGE_FILE = Rule("bad-image-file", "error", "An image file needs its full path, and a runtime that reads it.")
WRONG_VOLUME_SOURCE = Rule(
    "wrong-volume-source", "error", "Slurm mounts only `host_path` volumes, and Base Command only `workspace_id`."
)
NO_TIME_TO_SAVE = Rule("no-time-to-save", "warning", "A partition's time limit leaves less than `stop_grace` to save.")
NOT_ON_BCP = Rule(
    "not-on-bcp", "error", "Base Command has no `roles`, since a job has one image and size, and no stacks."
)

_RESERVED = {
    "array": "use `shards`",
    "nodes": "use `nodes`",
    "ntasks": "use `processes`",
    "ntasks-per-node": "use `processes`",
    "export": "use `env`",
    "export-file": "use `env`",
    "get-user-env": "use `env`",
    "chdir": "use `code`",
    "signal": "use `stop_grace`",
    "wrap": "use `script`",
    "wait": "use `trainstack wait`",
    "test-only": "use `trainstack preview`",
    "clusters": "set `slurm.ssh` to that cluster's login node",
    "hetjob": "use `roles`",
}


def check_cluster(cluster: Cluster, locate: Locate) -> Iterator[Diagnostic]:
    source = "host_path" if cluster.slurm else "workspace_id"
    for name, volume in cluster.volumes.items():
        if getattr(volume, source) is None:
            message = f"the volume `{name}` has a source that this target cannot mount"
            yield WRONG_VOLUME_SOURCE(message, f"give it a `{source}`", locate(("volumes", name)))
    if cluster.slurm:
        yield from _options(cluster.slurm, locate, ("slurm",))
        if not (cluster.slurm.account or "").isprintable():
            yield BAD_SBATCH_OPTION("the account is not one line", "write its name", locate(("slurm", "account")))
        if "\\" in job_dir(cluster):
            yield PATH_NOT_MOUNTABLE(
                "Slurm cannot log to a path with `\\`", "choose another", _job_dir_at(cluster, locate)
            )
    if not cluster.containerised:
        return
    paths = [(volume.mount, locate(("volumes", name, "mount"))) for name, volume in cluster.volumes.items()]
    if cluster.slurm:
        paths += [
            (cluster.through_mounts(v.mount), locate(("volumes", n, "host_path"))) for n, v in cluster.volumes.items()
        ]
        paths.append((job_dir(cluster), _job_dir_at(cluster, locate)))
    for path, at in paths:
        if found := re.search(r'[,:"\\]', path):
            yield PATH_NOT_MOUNTABLE(f"`{path}` holds `{found[0]}`, so it cannot be mounted", "use a link to it", at)


def check(plan: Plan) -> Iterator[Diagnostic]:
    site = plan.cluster.slurm
    for step in plan.steps.values():
        if site:
            yield from _times(plan, step)
        elif len(step.roles) > 1:
            at = plan.locate(("stages", step.stage, "roles"))
            yield NOT_ON_BCP("Base Command cannot run `roles`", "run this stage on Kubernetes or Slurm", at)
        elif step.upstream:
            yield NOT_ON_BCP("Base Command has no other stacks to wait for", "remove it", plan.locate(("upstream",)))
        if not (step.priority or "").isprintable():
            at = plan.locate(("stages", step.stage, "priority"))
            yield BAD_SBATCH_OPTION("the priority is not one line", "write the name of a QOS", at)
        for role in step.roles:
            if site and role.spec.slurm:
                yield from _options(role.spec.slurm, plan.locate, (*role.path, "slurm"))
            if plan.cluster.containerised:
                yield from _image(plan, site, role)


def _job_dir_at(cluster: Cluster, locate: Locate) -> Position:
    return locate(("slurm", "job_dir") if cluster.slurm and cluster.slurm.job_dir else ("workspace",))


def _options(section: StageSlurm, locate: Locate, path: KeyPath) -> Iterator[Diagnostic]:
    for key in ("partition", "cpu_partition"):
        if not (getattr(section, key, None) or "").isprintable():
            yield BAD_SBATCH_OPTION("the partition is not one line", "write its name", locate((*path, key)))
    for name, value in section.options.items():
        if name in _RESERVED and value is not False:
            message, cure = f"trainstack decides `--{name}` itself", _RESERVED[name]
        elif not re.fullmatch("[a-z][a-z0-9-]+", name):
            message, cure = f"`{name}` is not the long name of an sbatch option", "write it as in `mail-type: END`"
        elif not str(value).isprintable():
            message, cure = f"the value of `{name}` is not one line of text", "remove its line breaks and tabs"
        elif value == "":
            message, cure = f"`{name}` has no value", "give it one, or `true` for a flag"
        elif name == "time" and value is not False and not slurm_seconds(str(value)):
            message, cure = f"`{value}` is not a time that sbatch takes", "write it as `4:00:00` or `1-12:00:00`"
        elif name == "dependency" and "?" in str(value):
            message, cure = "Slurm cannot combine `?` with a stage's own dependencies", "use `,`"
        else:
            continue
        yield BAD_SBATCH_OPTION(message, cure, locate((*path, "options", name)))


def _times(plan: Plan, step: Step) -> Iterator[Diagnostic]:
    limit = partition_limit(plan.cluster, step)
    if limit and limit < 2 * step.stop_grace and (step.time_limit or limit) >= limit // 2:
        yield NO_TIME_TO_SAVE(
            f"the partition's limit of {duration_text(limit)} leaves {duration_text(limit // 2)} to save "
            f"before each requeue, and `stop_grace` is {duration_text(step.stop_grace)}",
            "use a partition with a longer limit, or lower `stop_grace`",
            plan.locate(("stages", step.stage, "stop_grace")),
        )


def _image(plan: Plan, site: Slurm | None, role: Role) -> Iterator[Diagnostic]:
    image = role.image
    if not image or not is_image_file(image):
        return
    if not site:
        message, cure = f"Base Command cannot run the file `{image}`", "name an image in a registry"
    elif not image.startswith("/"):
        message, cure = (
            f"`{image}` is a file, but has no full path",
            f"write its path on the nodes, as in `/images/{image}`",
        )
    elif site.container == "pyxis" and image.endswith(".sif"):
        message, cure = f"pyxis cannot run `{image}`", "set `container: apptainer`, or use a `.sqsh` file"
    else:
        return
    yield BAD_IMAGE_FILE(message, cure, plan.locate((*role.path, "image")))
