"""Calls `trainstack.targets.slurm.login` where Slurm's commands are.

One process there serves all the threads here, so 200 submissions take one SSH session and never crowd the controller.
"""

from __future__ import annotations

import json
import subprocess
import tempfile
import threading
import weakref
from collections.abc import Sequence
from contextlib import suppress
from typing import IO, TYPE_CHECKING, Any

from trainstack.diagnostics import Refusal, Rule
from trainstack.targets.slurm.login import MARK, sources

from trainstack_backends.bootstrap import bootstrap
from trainstack_backends.slurm.ssh import Connection

if TYPE_CHECKING:
    from trainstack.spec.slurm import Ssh

SLURM_REFUSED = Rule("slurm-refused", "error", "A Slurm command, or a write to `job_dir`, failed on the login node.")
LOGIN_NODE_LOST = Rule("login-node-lost", "error", "The login node stopped answering, or has no usable Python.")

_TRIES = 3
_CURES = {
    "sbatch": "check the account, partition, time limit and GPU request in the cluster file; "
    "`trainstack doctor` compares them with the cluster",
    "missing": "set `slurm.ssh` to a login node, or run trainstack on one. "
    "If Slurm must be loaded there first, set `slurm.ssh.pre_command`",
    "files": "check that you can write to `slurm.job_dir`, and that it has room",
    "foreign": "use another stack name, or ask its owner to destroy it",
    "format": "upgrade trainstack",
}
_PACKAGE = "trainstack_login"


class LoginNode:
    def __init__(self, ssh: Ssh | None, python: str) -> None:
        self.python = python
        self.connection = Connection(ssh) if ssh else None
        self._lock = threading.Lock()
        self._server: _Server | None = None

    def open(self) -> None:
        if self.connection:
            self.connection.open()

    def command(self, arguments: Sequence[str], *, terminal: bool = False) -> list[str]:
        return self.connection.command(arguments, terminal=terminal) if self.connection else list(arguments)

    def call(self, name: str, *arguments: object) -> Any:
        """Every call is safe to repeat, so a dropped connection is opened again."""
        with self._lock:
            for attempt in range(_TRIES):
                if attempt:
                    self.open()
                self._server = self._server or _Server(self.command(bootstrap(f"{_PACKAGE}.server", self.python)))
                server, self._server = self._server, None
                if (reply := server.ask([name, *arguments])) is not None:
                    self._server = server
                    break
            else:
                cure = "run the command again. If Python is missing or too old there, set `slurm.python`"
                if self.connection and self.connection.pre_command:
                    cure = f"check that `slurm.ssh.pre_command` succeeds there, and {cure}"
                raise Refusal(LOGIN_NODE_LOST(f"the login node does not answer: {server.last_words()}", cure))
        if "problem" in reply:
            kind, message = reply["problem"]
            raise Refusal(SLURM_REFUSED(message, _CURES.get(kind, "check that `squeue` works on the login node")))
        return reply["result"]


class _Server:
    def __init__(self, command: Sequence[str]) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            # In a session of its own, so that Ctrl-C does not cut a submission short.
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._errors, start_new_session=True
            )
        except FileNotFoundError:
            self._errors.close()
            raise Refusal(LOGIN_NODE_LOST(f"`{command[0]}` is not installed", "set `slurm.python`")) from None
        weakref.finalize(self, _close, self._process, self._errors)
        modules = {f"{_PACKAGE}.{name.removesuffix('.py')}": text for name, text in sources().items()}
        self._send({"sources": {name.removesuffix(".__init__"): text for name, text in modules.items()}})

    def ask(self, call: object) -> dict[str, Any] | None:
        self._send(call)
        for line in self._process.stdout or ():
            if line.startswith(MARK.encode()) and line.endswith(b"\n"):
                reply: dict[str, Any] = json.loads(line[len(MARK) :])
                return reply
        return None

    def last_words(self) -> str:
        self._process.wait()
        self._errors.seek(0)
        return (self._errors.read().decode(errors="replace").strip().splitlines() or ["the connection closed"])[-1]

    def _send(self, message: object) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps(message).encode() + b"\n")
            self._process.stdin.flush()


def _close(process: subprocess.Popen[bytes], errors: IO[bytes]) -> None:
    for stream in filter(None, (process.stdin, process.stdout, errors)):
        with suppress(BrokenPipeError):
            stream.close()
    with suppress(subprocess.TimeoutExpired):
        process.wait(1)
