"""A stack, through Pulumi's Automation API."""

from __future__ import annotations

import json
import os
import re
import signal
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click
from pulumi import automation
from trainstack.diagnostics import Refusal, Rule
from trainstack.project import REQUEST_VARIABLE, Request

from trainstack_cli import report
from trainstack_cli.pulumi_project import INSTALL_PULUMI, NO_PULUMI, pulumi_environment, work_folder
from trainstack_cli.selection import Selection

PULUMI_FAILED = Rule("pulumi-failed", "error", "Pulumi could not do what was asked.")
STACK_LOCKED = Rule("stack-locked", "error", "Another Pulumi operation is using the stack.")

_LOCK_HOLDER = re.compile(r"created by \S*@(\S+) \(pid (\d+)\)")


class _Workspace(automation.LocalWorkspace):
    def stack_outputs(self, stack_name: str) -> automation.OutputMap:
        """Nothing here reads them, and fetching them after each `up` starts Pulumi twice more."""
        return {}


class Stack:
    def __init__(self, selection: Selection, *, create: bool = True) -> None:
        self._selection = selection
        env = pulumi_environment(selection.project) | {REQUEST_VARIABLE: json.dumps(selection.request)}
        folder = str(work_folder(selection.project))
        with _explained():
            workspace = _Workspace(work_dir=folder, env_vars=env)
            opener = automation.Stack.create_or_select if create else automation.Stack.select
            self._stack = opener(selection.stack, workspace)

    def preview(self) -> None:
        self._run(self._stack.preview)

    def up(self) -> None:
        if self._saved() == Request():  # so that day-two commands find a first `up` that was interrupted
            self.save()
        self._run(self._stack.up, show_secrets=False)
        self.save()

    def destroy(self) -> None:
        self._run(self._stack.destroy, show_secrets=False)

    def anchored_to(self) -> str | None:
        """The fingerprint that the stack was made with."""
        with _explained():
            resources = (self._stack.export_stack().deployment or {}).get("resources", [])
        kept = (each.get("outputs", {}).get("output") for each in resources if each["type"] == "pulumi:index:Stash")
        return next((each["cluster"] for each in kept if isinstance(each, dict) and "cluster" in each), None)

    def _saved(self) -> Request:
        return self._selection.project.request_of(self._selection.stack)

    def save(self) -> None:
        """Writes the request to the stack's config, so that plain `pulumi` does the same from now on."""
        request, saved = self._selection.request._replace(only=(), warned=False), self._saved()
        if request == saved:
            return
        named = {"experiment": request.experiment, "cluster": request.cluster}
        config: dict[str, Any] = {f"trainstack:{key}": {"value": value} for key, value in named.items() if value}
        if request.overrides != saved.overrides:
            mapping = dict(override.split("=", 1) for override in request.overrides)
            config["trainstack:set"] = {"value": json.dumps(mapping), "objectValue": mapping}
        with _explained():
            self._stack.set_all_config_json(json.dumps(config))

    def _run(self, operation: Callable[..., Any], **options: Any) -> None:
        colour = "always" if sys.stdout.isatty() and not os.environ.get("NO_COLOR") else "never"
        with _interruptible() as echo, _explained():
            try:
                operation(on_output=echo, color=colour, suppress_outputs=True, suppress_progress=True, **options)
            except automation.ConcurrentUpdateError as error:
                self._clear_up_after_dead_process(str(error))
                self._run(operation, **options)

    def _clear_up_after_dead_process(self, message: str) -> None:
        holders = _LOCK_HOLDER.findall(message)
        if not holders or any(host != socket.gethostname() or _is_running(int(pid)) for host, pid in holders):
            who = " by process {1} on {0}".format(*holders[0]) if holders else ""
            cure = "Wait for it. If it has died, run `pulumi cancel`."
            raise Refusal(STACK_LOCKED(f"stack `{self._selection.stack}` is being changed{who}", cure))
        click.echo("Clearing up after a Pulumi process that died.", err=True)
        self._stack.cancel()
        # Each of our operations can safely be done again, so Pulumi need not warn about those that were under way.
        state = self._stack.export_stack()
        if state.deployment and state.deployment.get("pending_operations"):
            state.deployment = {key: value for key, value in state.deployment.items() if key != "pending_operations"}
            self._stack.import_stack(state)


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True


@contextmanager
def _interruptible() -> Iterator[Callable[[str], None]]:
    """Pulumi gets a Ctrl-C from the terminal too. Waiting for it lets it save its state and free its lock."""
    interrupts: list[int] = []

    def note(number: int, _: object) -> None:
        interrupts.append(number)
        os.write(2, b"\nWaiting for Pulumi to stop.\n")

    previous = signal.signal(signal.SIGINT, note)
    try:
        # What Pulumi prints after that is the traceback of its Python host.
        yield lambda line: None if interrupts else click.echo(line)
    finally:
        signal.signal(signal.SIGINT, previous)
        if interrupts:
            click.echo(report.INTERRUPTED, err=True)
            raise click.exceptions.Exit(130)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except automation.InvalidVersionError as error:
        raise Refusal(NO_PULUMI(str(error), INSTALL_PULUMI)) from None
    except automation.CommandError as error:
        output, _, complaint = str(error).rpartition("\n stderr: ")
        if "Diagnostics:" in output:  # shown already
            raise click.exceptions.Exit(1) from None
        raise Refusal(PULUMI_FAILED(complaint.strip().removeprefix("error: "), "")) from None
