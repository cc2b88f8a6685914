"""A submission as a batch script, and what the login node needs to submit it."""

from __future__ import annotations

import json
import re
import shlex
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trainstack.plan.submission import stack_name
from trainstack.targets.containers import apptainer_command, pyxis_options
from trainstack.targets.scripts import continued, template
from trainstack.targets.settings import runner_settings, runner_source
from trainstack.targets.slurm.layout import site_of, stack_folder, volume_mounts
from trainstack.targets.slurm.options import (
    Options,
    given_options,
    leaves_cpus_open,
    partition_limit,
    partition_of,
    role_options,
    wanted_seconds,
)

if TYPE_CHECKING:
    from trainstack.plan.model import Plan, Role
    from trainstack.plan.submission import Submission
    from trainstack.targets.containers import Mount

_HERE = Path(__file__).parent
# Container runtimes read these before the runner can set anything.
_RUNTIME_PREFIXES = ("NVIDIA_", "MELLANOX_", "ENROOT_", "APPTAINER_")
# The runner sets these too, but needs the image's own values to start.
_LOADER_VARIABLES = {"PATH", "LD_LIBRARY_PATH", "PYTHONHOME"}


class Scripts:
    """Writes the jobs of one plan."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.site = site_of(plan.cluster)
        self.folder = stack_folder(plan.cluster, stack_name(plan.experiment, plan.stack))
        self.runner = f"runner-{runner_source().digest}"
        self.mounts: list[Mount] = [*volume_mounts(plan.cluster), (self.folder, self.folder, False)]

    def script(self, submission: Submission) -> str:
        return whole_script(self.head(submission))

    def head(self, submission: Submission) -> str:
        """The part of a script that differs between jobs."""
        step = submission.step
        title = f"Stage {json.dumps(step.key)} of {self.plan.experiment}, attempt {submission.attempt}."
        if submission.after:
            title += f"\n# Submit it with --dependency={_condition(submission)} on: {' '.join(submission.after)}"
        return template(_HERE / "job.sbatch.j2").render(
            title=title,
            directives="\n#SBATCH hetjob\n".join(self._directives(submission, role) for role in step.roles),
            setup=f"set -e\n{self.site.setup.rstrip()}\nset +e\n\n" if self.site.setup else "",
            settings=runner_settings(self.plan, submission).variable,
            secrets=shlex.quote(f"{self.folder}/secrets"),
            folder=shlex.quote(f"{self.folder}/{submission.name}"),
            roles="\n".join(self._srun(submission, index) for index in range(len(step.roles))),
        )

    def request(self, submission: Submission) -> dict[str, Any]:
        """The job apart from its script and tag, as `login.submission` reads it."""
        step, cluster = submission.step, self.plan.cluster
        given = [given_options(cluster, role) for role in step.roles]
        time_is_known = partition_limit(cluster, step) or any(options.get("time") for options in given)
        return {
            "runner": self.runner,
            "after": list(submission.after),
            "condition": _condition(submission),
            "dependency": given[0].get("dependency") or None,
            "copies": len(submission.shards),
            "max_parallel": step.max_parallel,
            "stop_grace": step.stop_grace,
            "open_time": None if time_is_known else {"wanted": wanted_seconds(step)},
            "secrets": sorted(step.secrets),
            "roles": [
                {
                    "nodes": role.nodes,
                    "partition": partition_of(cluster, role),
                    "open_cpus": role.gpus if leaves_cpus_open(cluster, role) else 0,
                    "container": self._container(submission, role),
                }
                for role in step.roles
            ],
        }

    def _directives(self, submission: Submission, role: Role) -> str:
        step, folder = submission.step, f"{self.folder}/{submission.name}"
        options: Options = {"job-name": submission.name, "chdir": folder}
        log = "%A_%a" if (is_array := len(submission.shards) > 1 and len(step.roles) == 1) else "%j"
        options["output"] = f"{folder.replace('%', '%%')}/slurm-{log}.log"
        if is_array:
            options["array"] = f"0-{len(submission.shards) - 1}%{step.max_parallel}"
        options |= role_options(self.plan.cluster, step, role)
        options["job-name"] = f"{self.site.job_name_prefix or ''}{options['job-name']}"
        return "\n".join(
            f"#SBATCH --{name}" if value is True else f"#SBATCH --{name}={_directive_text(str(value))}"
            for name, value in options.items()
        )

    def _srun(self, submission: Submission, index: int) -> str:
        step = submission.step
        role = step.roles[index]
        runtime = [
            f"{name}={value}"
            for name, value in role.env.items()
            if name.startswith(_RUNTIME_PREFIXES) and isinstance(value, str)
        ]
        srun = [*(["env", *runtime] if runtime else []), "srun"]
        if len(step.roles) > 1:
            srun.append(f"--het-group={index}")
        srun += [f"--nodes={role.nodes}", f"--ntasks={role.nodes}", "--whole", "--cpu-bind=none", "--mpi=none"]
        # A task that ends must leave the others time to save, but not hold the nodes for ever.
        ending = ["--export=ALL", "--kill-on-bad-exit=0", f"--wait={step.stop_grace + 60}"]
        extra = [*self.site.srun_args, *(role.spec.slurm.srun_args if role.spec.slurm else ())]
        container = self._container(submission, role)
        task = ["python3" if container else self.site.python, f"{self.folder}/{self.runner}/slurm_task.py", str(index)]
        lines = [
            srun,
            ending,
            extra,
            *([[word] for word in container] if self.site.container == "pyxis" else [container]),
        ]
        return f"  role {continued([*lines, task], indent=4)} $((copy * {role.nodes}))"

    def _container(self, submission: Submission, role: Role) -> list[str]:
        """What goes between srun's own options and the program."""
        if not role.image or self.site.container == "none":
            return []
        image = submission.pinned(role.image)
        if self.site.container == "apptainer":
            return apptainer_command(image, mounts=self.mounts, gpus=role.gpus > 0)
        return pyxis_options(image, mounts=self.mounts, variables=sorted(role.env.keys() - _LOADER_VARIABLES))


def whole_script(head: str) -> str:
    return f"{head}\n{_supervision()}"


def _condition(submission: Submission) -> str:
    return "afterany" if submission.step.gather else "afterok"


@cache
def _supervision() -> str:
    return (_HERE / "supervision.sh").read_text(encoding="utf-8")


@cache
def _directive_text(text: str) -> str:
    """sbatch splits these lines itself: it knows quotes, backslashes and `#`, and expands nothing."""
    return text if re.fullmatch(r"[\w@%+=:,./-]+", text) else '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'
