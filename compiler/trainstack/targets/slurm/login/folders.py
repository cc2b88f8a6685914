"""A stack's folder: its jobs, its secrets and the runner.

STACK/NAME/job.json    format, request, tag, user, and each part that was submitted
STACK/NAME/history-N   a line for each start and end of the n-th copy, written by the batch script
"""

from __future__ import annotations

import errno
import fcntl
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from .controller import Problem, Row, submitted_id

FORMAT = 1


class JobFolder:
    def __init__(self, stack: str, name: str) -> None:
        self.name = name
        self.path = Path(os.path.normpath(Path(stack, name)))  # the name may lead to another stack
        self.saved: dict[str, Any] = {}
        self.load()

    def load(self) -> None:
        try:
            self.saved = json.loads((self.path / "job.json").read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            self.saved = {}
        if self.saved.get("format", FORMAT) > FORMAT:
            raise Problem("format", f"{self.path} was written by a later trainstack")

    def save(self) -> None:
        write(self.path / "job.json", json.dumps(self.saved))

    def delete(self) -> None:
        """Only trainstack's own files: the batch script starts in this folder, so `setup` may have written here."""
        for pattern in ("history-*", "slurm-*.log", "job.sbatch", "lock", "job.json"):
            for path in list(self.path.glob(pattern)):
                path.unlink(missing_ok=True)
        with suppress(OSError):
            self.path.rmdir()

    @contextmanager
    def locked(self) -> Iterator[int]:
        """Keeps out a second submitter while the first, or its sbatch, is still at work after losing its client."""
        self.path.mkdir(parents=True, exist_ok=True)
        with open(self.path / "lock", "a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX)
            except OSError as error:
                # Lustre may be mounted without locks. A part is still looked for before it is submitted again.
                if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
                    raise
            self.load()
            yield lock.fileno()

    @property
    def parts(self) -> list[dict[str, Any]]:
        """`first` copy, `count`, and `id` once sbatch has answered. A part that is being `sent` may exist without."""
        parts: list[dict[str, Any]] = self.saved.get("parts", [])
        return parts

    @property
    def complete(self) -> bool:
        return bool(self.saved) and all("id" in part for part in self.parts)

    def rows(self, queue: Mapping[str, list[Row]]) -> list[Row]:
        """Its jobs in the queue, including one whose id was lost with the connection."""
        for part in self.parts:
            if part.get("sent") and "id" not in part:
                known = {other.get("id") for other in self.parts}
                found = [row.id for rows in queue.values() for row in rows if row.live and row.folder == str(self.path)]
                found += [line[0] for line in self.history(part["first"])]
                for candidate in map(submitted_id, found):
                    if candidate not in known:
                        part["id"] = candidate
        # Slurm reuses ids, so the folder must match too.
        return [row for part in self.parts for row in queue.get(part.get("id", ""), []) if row.folder == str(self.path)]

    def history(self, copy: int) -> list[list[str]]:
        """Lines of a job id, an event and perhaps an exit code."""
        try:
            lines = (self.path / f"history-{copy}").read_text(encoding="utf-8").splitlines()
        except FileNotFoundError:
            return []
        return [line.split() for line in lines if " " in line.strip()]

    def last_events(self, part: Mapping[str, Any]) -> list[list[str]]:
        """One for each copy; empty for a copy that never started."""
        histories = map(self.history, range(part["first"], part["first"] + part["count"]))
        return [lines[-1][1:] if lines else [] for lines in histories]


def job_folders(stack: str) -> list[JobFolder]:
    names = sorted(os.listdir(stack)) if os.path.isdir(stack) else []
    return [job for job in (JobFolder(stack, name) for name in names if name != "secrets") if job.saved]


def write(path: Path, text: str, mode: int = 0o666) -> None:
    """All or nothing."""
    draft = path.with_name(f".{path.name}.{os.urandom(6).hex()}")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        file.write(text.encode("utf-8", "surrogateescape"))
    draft.replace(path)


def put_runner(stack: str, name: str, files: Mapping[str, str]) -> None:
    draft = Path(stack, f".{name}.{os.urandom(6).hex()}")
    draft.mkdir(parents=True)
    for file, text in files.items():
        (draft / file).write_text(text, encoding="utf-8")
    try:
        draft.rename(Path(stack, name))
    except OSError:
        shutil.rmtree(draft)
        if not Path(stack, name).is_dir():
            raise


def put_secret(stack: str, name: str, value: str | None) -> None:
    folder = Path(stack, "secrets")
    if value is None:
        (folder / name).unlink(missing_ok=True)
        tidy(stack)
    else:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write(folder / name, value, 0o600)


def tidy(stack: str) -> None:
    """Once a stack has no job, its runners go, and with its last secret the folder."""
    folder = Path(stack)
    if any(folder.glob("*/job.json")):
        return
    for main in list(folder.glob("runner-*/slurm_task.py")):
        shutil.rmtree(main.parent)
    for empty in (folder / "secrets", folder):
        with suppress(OSError):
            empty.rmdir()
