"""One connection, through the system's ssh, that every trainstack process of this user shares."""

from __future__ import annotations

import base64
import fcntl
import hashlib
import os
import shlex
import shutil
import stat
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from trainstack.diagnostics import Refusal, Rule

if TYPE_CHECKING:
    from trainstack.spec.slurm import Ssh

SSH_FAILED = Rule("ssh-failed", "error", "The system's `ssh` could not connect to the login node.")

_MASTER_OPTIONS = ("ControlMaster=auto", "ControlPersist=10m", "ServerAliveInterval=15", "ConnectTimeout=30")


class Connection:
    def __init__(self, ssh: Ssh) -> None:
        self.host = ssh.host
        # In the account's own shell, which knows `module`. Standard input and output belong to the command after it.
        text = (ssh.pre_command or "").strip()
        self.pre_command = f"eval {shlex.quote(text)} </dev/null >/dev/null && " if text else ""
        program = shutil.which("ssh")
        if program is None:
            raise Refusal(SSH_FAILED("`ssh` is not installed", "install OpenSSH, or run trainstack on the login node"))
        self._ssh = [program]
        for flag, value in (("-l", ssh.user), ("-p", ssh.port), ("-i", ssh.identity), ("-F", ssh.config)):
            if value:
                self._ssh += [flag, os.path.expanduser(str(value))]
        # %C stands for the host, port and user that the SSH config resolves to.
        self._name = hashlib.sha256(repr([self._ssh, self.host]).encode()).hexdigest()[:8]
        self._ours = self._shared = _options(f"ControlPath={_private_folder()}/{self._name}%C")

    def open(self) -> None:
        """Unless it is open. One that the user's own SSH config keeps open is used as it is."""
        with (_private_folder() / f"{self._name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            for shared in (self._ours, []):
                check = [*self._ssh, *shared, "-O", "check", self.host]
                if subprocess.run(check, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0:
                    self._shared = shared
                    return
            self._shared = self._ours
            self._log_in()

    def command(self, arguments: Sequence[str], *, terminal: bool = False) -> list[str]:
        options = _options("ControlMaster=no", "BatchMode=yes", "RemoteCommand=none", "ClearAllForwardings=yes")
        options.append("-qtt" if terminal else "-T")
        command = self.pre_command + _for_any_shell(f"exec {shlex.join(arguments)}")
        return [*self._ssh, *self._shared, *options, self.host, command]

    def _log_in(self) -> None:
        can_ask = (sys.stdin is not None and sys.stdin.isatty()) or "SSH_ASKPASS_REQUIRE" in os.environ
        options = _options(*_MASTER_OPTIONS, "RemoteCommand=none", "ClearAllForwardings=yes")
        options += [] if can_ask else _options("BatchMode=yes")
        # A file, since a jump host's ssh would keep a pipe open. A terminal must show the instructions for a code.
        with tempfile.TemporaryFile("w+", errors="replace") as errors:
            done = subprocess.run(
                [*self._ssh, *self._shared, *options, "-T", self.host, "true"],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=None if can_ask and sys.stderr.isatty() else errors,
            )
            errors.seek(0)
            said = " ".join(errors.read().strip().splitlines()[-2:])
        if done.returncode:
            by_hand = shlex.join(["ssh", *self._ssh[1:], self.host])
            raise Refusal(
                SSH_FAILED(
                    f"cannot connect to {self.host}{': ' if said else ''}{said}",
                    f"check that `{by_hand}` works. A new host key, a password or a code can be entered only "
                    "when trainstack runs in a terminal",
                )
            )


def _for_any_shell(command: str) -> str:
    """csh and fish, as login shells, do not take these characters literally even in single quotes."""
    if set(command).isdisjoint("\n!\\"):
        return command
    return f"""exec sh -c 'eval "$(echo {base64.b64encode(os.fsencode(command)).decode()} | base64 -d)"'"""


def _options(*settings: str) -> list[str]:
    return [word for setting in settings for word in ("-o", setting)]


def _private_folder() -> Path:
    """Not under $TMPDIR, which can be longer than a socket's path may be, and differs between processes."""
    folder = Path(f"/tmp/trainstack-ssh-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if found.st_uid != os.getuid() or not stat.S_ISDIR(found.st_mode) or found.st_mode & 0o077:
        raise Refusal(SSH_FAILED(f"{folder} is not private, so it cannot hold the SSH connection", "remove it"))
    return folder
