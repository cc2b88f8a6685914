"""The client for the local target. Each job has a folder, whose lock is held for as long as the job lives."""

from __future__ import annotations

import fcntl
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trainstack.diagnostics import Refusal, Rule
from trainstack.plan.submission import stack_name
from trainstack_runner.record import OWN_FOLDER, read_json, write_json, write_text

from trainstack_backends.backend import Job, SubmittingBackend, Tag
from trainstack_backends.local.gpus import visible_gpus
from trainstack_backends.local.job import container_name

if TYPE_CHECKING:
    from trainstack.plan.model import Plan, Step
    from trainstack.plan.submission import Submission
    from trainstack.spec.cluster import Cluster

MACHINE_UNFIT = Rule("machine-unfit", "error", "This machine lacks something that the local target needs for the job.")

_FEWEST_SLOTS = 4


class LocalBackend(SubmittingBackend):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        if sys.platform != "linux":
            raise Refusal(MACHINE_UNFIT("the local target runs only on Linux", "Give a --cluster, or use WSL or a VM."))
        self._home = Path(cluster.through_mounts(cluster.workspace), OWN_FOLDER)

    def fingerprint(self) -> str:
        return "local"

    def jobs(self, stack: str) -> list[Job]:
        return [job for path in sorted(self._folder(stack).glob("*/job.json")) if (job := _read_job(path.parent))]

    def require(self, plan: Plan, steps: Sequence[Step], *, waits: bool) -> None:
        for step in steps:
            self._gpus_for(plan, step)

    def cancel(self, jobs: Sequence[Job]) -> None:
        _cancel([job.handle for job in jobs])

    def remove(self, stack: str, name: str) -> None:
        _cancel([self._folder(stack) / name])

    def workspace_command(self, arguments: Sequence[str], *, terminal: bool = False) -> list[str]:
        return [sys.executable, *arguments[1:]] if arguments[0] == "python3" else list(arguments)

    def rank_command(
        self, job: Job, place: Mapping[str, Any], arguments: Sequence[str], *, terminal: bool
    ) -> list[str]:
        assert self.cluster.local
        if not self.cluster.containerised:
            return list(arguments)
        name = container_name(job.name, place["role_index"], place["task_index"])
        return [self.cluster.local.container, "exec", "-it" if terminal else "-i", name, *arguments]

    def agent_path(self, path: str) -> str:
        return self.cluster.host_path(path)

    def request(self, plan: Plan, submission: Submission, tag: Tag) -> dict[str, Any]:
        from trainstack.targets.local import local_job

        step, job = submission.step, local_job(plan, submission)
        gpus = self._gpus_for(plan, step)
        slots = self._folder(stack_name(plan.experiment, plan.stack)) / "slots"
        return {
            **job,
            "tag": asdict(tag),
            "gpus": {gpu: str(Path.home() / ".cache/trainstack/gpus" / os.uname().nodename / gpu) for gpu in gpus},
            "slots": {str(n): str(slots / str(n)) for n in range(max(_FEWEST_SLOTS, os.cpu_count() or 0))},
        }

    def submit(self, stack: str, name: str, request: Mapping[str, Any]) -> None:
        folder = self._folder(stack) / name
        if _read_job(folder):
            return
        shutil.rmtree(folder, ignore_errors=True)
        secrets = self._secrets(stack)
        secrets.mkdir(parents=True, exist_ok=True, mode=0o700)
        settings_file = self.agent_path(request["settings"][1:])
        if not request["settings"].startswith("@"):
            write_text(settings_file := str(folder / "settings.json"), request["settings"])
        places = {"runner": self._runner(), "secrets_folder": str(secrets), "settings_file": settings_file}
        write_json(str(folder / "job.json"), {**request, **places})
        # Pulumi's variables hold its passphrase and tokens.
        env = {key: value for key, value in os.environ.items() if not key.startswith(("PULUMI_", "TRAINSTACK_REQ"))}
        with (folder / "lock").open("w") as lock, (folder / "log").open("ab") as log:
            fcntl.flock(lock, fcntl.LOCK_EX)
            subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.job", folder, str(lock.fileno())],
                cwd=folder,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[lock.fileno()],
                start_new_session=True,
            )

    def put_secret(self, stack: str, name: str, value: str | None) -> None:
        if value is None:
            (self._secrets(stack) / name).unlink(missing_ok=True)
        else:
            self._secrets(stack).mkdir(parents=True, exist_ok=True, mode=0o700)
            write_text(str(self._secrets(stack) / name), value, 0o600)

    def _folder(self, stack: str) -> Path:
        return self._home / "jobs" / stack

    def _secrets(self, stack: str) -> Path:
        return self._folder(stack) / "secrets"

    def _gpus_for(self, plan: Plan, step: Step) -> list[str]:
        """Those that the step may choose from. It is refused if this machine cannot run it."""
        assert self.cluster.local
        gpus, engine = self._gpus() if step.gpus else [], self.cluster.local.container
        if step.gpus > len(gpus):
            cure = "Ask for fewer with --set, or give a --cluster. All of a stage's nodes share this machine."
            message = f"`{step.stage}` needs {step.gpus} GPUs, and this machine has {len(gpus)}"
            raise Refusal(MACHINE_UNFIT(message, cure, plan.locate((*step.roles[0].path, "gpus"))))
        if engine != "none" and not shutil.which(engine):
            at = plan.locate_in_cluster(("local", "container"))
            raise Refusal(MACHINE_UNFIT(f"{engine} is not on PATH", "Install it, or use `none`.", at))
        return gpus

    def _gpus(self) -> list[str]:
        declared = self.cluster.nodes.gpus if self.cluster.nodes else 0
        return visible_gpus() or [str(index) for index in range(declared)]

    def _runner(self) -> str:
        """A copy named by content, so that an upgrade touches nothing that is submitted."""
        from trainstack.targets.settings import runner_source

        source = runner_source()
        folder = self._home / "runners" / source.digest
        for name, text in source.files.items():
            if not (folder / name).exists():
                write_text(str(folder / name), text)
        return str(folder)


def _is_alive(folder: Path) -> bool:
    try:
        with (folder / "lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _read_job(folder: Path) -> Job | None:
    """None also for one that was killed, as by a reboot: nothing is left of it but its record."""
    alive = _is_alive(folder)
    request = read_json(str(folder / "job.json"))
    if request is None:
        return None
    report = read_json(str(folder / "state.json")) or {"state": "held" if request["after"] else "queued", "reason": ""}
    moved = Path(request["secrets_folder"]).parent != folder.parent  # with its project, out of its stack's reach
    if not alive and (moved or report["state"] not in ("ended", "dropped")):
        return None
    return Job(folder.name, Tag(**request["tag"]), report["state"], tuple(request["secrets"]), report["reason"], folder)


def _cancel(folders: Sequence[Path]) -> None:
    for folder in folders:
        while _is_alive(folder) and not (folder / "state.json").exists():
            time.sleep(0.02)
        if _is_alive(folder) and (report := read_json(str(folder / "state.json"))):
            with suppress(ProcessLookupError):
                os.killpg(report["group"], signal.SIGTERM)
    for folder in folders:
        while _is_alive(folder):
            time.sleep(0.05)
        shutil.rmtree(folder, ignore_errors=True)
