"""`preview`, `up` and `destroy`, for the commands that end in one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import click
from trainstack.diagnostics import Refusal

from trainstack_cli.selection import WRONG_STACK, Selection
from trainstack_cli.terminal import is_interactive, require_consent, yes_option

if TYPE_CHECKING:
    from trainstack.spec.cluster import Cluster

    from trainstack_cli.stack import Stack

detach_option = click.option("--detach", "-d", is_flag=True, help="Return once the jobs are submitted.")
only_option = click.option("--only", multiple=True, metavar="STAGE", help="Only this stage and what it needs.")


def up_options(command: Callable[..., None]) -> Callable[..., None]:
    return yes_option(detach_option(command))


def limited_to(selection: Selection, only: tuple[str, ...]) -> Selection:
    return replace(selection, request=selection.request._replace(only=only))


def preview(selection: Selection) -> None:
    open_stack(selection).preview()


def up(selection: Selection, *, yes: bool, detach: bool) -> None:
    """Without a terminal it does not ask: an `up` never repeats, kills or deletes work."""
    stack = open_stack(selection)
    if not yes and is_interactive():
        stack.preview()
        click.confirm("Go ahead?", default=True, abort=True)
    began = datetime.now(UTC)
    stack.up()
    if selection.experiment_name is None:
        return
    if detach:
        click.echo(f"Submitted. Follow it with: {selection.hint('status')}")
        return
    from trainstack_cli.follow import follow

    if not follow(selection, logs_since=began, only=selection.request.only):
        raise click.exceptions.Exit(1)


def destroy(selection: Selection, *, yes: bool) -> None:
    from trainstack_cli.stack import Stack

    what = "jobs" if selection.experiment_name else "accounts and pull secrets"
    require_consent(f"Destroy `{selection.stack}`, and remove its {what}? Data stays.", yes=yes)
    _connect(selection)
    stack = Stack(selection, create=False)
    # Pulumi runs no program for a destroy, so nothing else would notice a context that now leads elsewhere.
    made_on = stack.anchored_to() if selection.cluster.target != "local" else None
    if made_on and not made_on.startswith(_fingerprint(selection)):
        message = f"`{selection.stack}` was made on another cluster or namespace than the cluster file now leads to"
        raise Refusal(WRONG_STACK(message, "Point it back. If that cluster is gone, use `pulumi stack rm --force`."))
    if made_on and not selection.experiment_name:
        _refuse_under_live_jobs(selection.cluster)
    stack.destroy()


def _refuse_under_live_jobs(cluster: Cluster) -> None:
    """Without the platform's accounts and pull secrets, a lost pod could not be made again, nor a stage released."""
    from trainstack.targets.kubernetes import kinds, names
    from trainstack_backends.kubernetes import KubernetesBackend

    unended = "status.phase!=Succeeded,status.phase!=Failed"
    pods = KubernetesBackend(cluster).namespace.items(kinds.POD, labelSelector=names.STACK, fieldSelector=unended)
    if pods:
        message = f"experiments are using this platform, such as the pod {pods[0]['metadata']['name']}"
        raise Refusal(WRONG_STACK(message, "Wait for them, or destroy their stacks first."))


def _fingerprint(selection: Selection) -> str:
    if selection.experiment_name:
        return selection.backend.fingerprint()
    from trainstack_backends.kubernetes.api import Api, context_of
    from trainstack_backends.kubernetes.live_platform import LivePlatform

    return LivePlatform(Api(context_of(selection.cluster))).fingerprint()


def open_stack(selection: Selection) -> Stack:
    if selection.experiment_name:
        selection.plan()  # a mistake is refused before any stack is made
    _connect(selection)
    from trainstack_cli.stack import Stack

    paths = {override.partition("=")[0] for override in selection.request.overrides}
    saved = selection.project.request_of(selection.stack).overrides
    if dropped := [override for override in saved if override.partition("=")[0] not in paths]:
        click.echo(f"Without these overrides of the last `up`: {' '.join(dropped)}")
    if selection.request.overrides:
        click.echo(f"With overrides: {' '.join(selection.request.overrides)}")
    return Stack(selection)


def _connect(selection: Selection) -> None:
    """While there is still a terminal, at which a one-time code can be typed."""
    if selection.cluster.target == "bcp":
        raise Refusal(
            WRONG_STACK("Base Command has no stacks", "Write its scripts with `trainstack compile --out DIR`.")
        )
    if selection.cluster.slurm:
        selection.backend.fingerprint()
