"""What `promote` and `rollback` share: checking a release against its stack, showing it, and locking it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click
from trainstack.diagnostics import Refusal, Rule
from trainstack.releases.difference import difference
from trainstack.releases.lock import Release, write_releases
from trainstack_backends.deployment import Entry
from trainstack_backends.observe import Observed, observe
from trainstack_backends.pinning import pin
from trainstack_backends.registry import look_up
from trainstack_backends.registry_logins import logins
from trainstack_backends.release_code import supply_code
from trainstack_backends.release_history import deployed_number, refuse_stale_lock

from trainstack_cli import report
from trainstack_cli.selection import WRONG_STACK, Selection, select
from trainstack_cli.table import printable

if TYPE_CHECKING:
    from trainstack.plan.model import Plan

NO_SUCH_RELEASE = Rule("no-such-release", "error", "The stack's lock file does not have the release that was meant.")
TARGET_NOT_SEEN = Rule(
    "target-not-seen", "warning", "A release is locked for a cluster that cannot be reached from this machine."
)


def locked_stack(stack: str | None, option: str | None) -> Selection:
    """The stack may be an argument or --stack."""
    if stack and option and stack != option:
        raise click.UsageError("name one stack")
    selection = select(None, None, stack or option)
    if not selection.releases:
        cure = f"`trainstack promote FROM {selection.stack}` makes the first."
        raise Refusal(NO_SUCH_RELEASE(f"stack `{selection.stack}` has no releases", cure))
    return selection


def review(target: Selection, release: Release, notes: Sequence[str] = ()) -> tuple[Release, bool]:
    """Refuses what the next `up` would refuse of the release itself, and shows the rest.

    Returns the release with its final number, and whether the cluster was reached.
    """
    if target.cluster.target == "bcp":
        raise Refusal(WRONG_STACK("Base Command has no stacks", "Choose another --cluster."))
    plan, current = target.plan(release), next(iter(target.releases), None)
    problems = list(plan.warnings)
    entries = {key: Entry.of(plan, step, target.backend) for key, step in plan.steps.items()}
    observed, reached = Observed([], {}, {}), True
    try:
        observed = observe(target.backend, target.label, entries.values())
    except Refusal as refusal:
        message = f"cluster `{target.cluster.name}` was not looked at: {refusal.diagnostics[0].message}"
        problems.append(TARGET_NOT_SEEN(message, "`up` compares its records with the release, and fetches the code."))
        reached = False
    if current:
        refuse_stale_lock(current, observed, target.stack)
    else:  # A lock file that was lost must not leave the stack unusable.
        release = release.model_copy(update={"number": deployed_number(observed) + 1})
    _refuse_other_experiment(target, plan, current)
    to_run = observed.unfinished(entries)
    login = logins(target.cluster)
    problems += pin(plan, entries, observed, set(to_run), release, lambda asked: look_up(asked, login)).warnings

    lines = [*difference(current, release), *notes]
    lines += [f"Override of `{target.stack}`, which stays: {each}" for each in target.request.overrides]
    for heading, keys in (("To run", to_run), ("Finished here, and reused", sorted(entries.keys() - {*to_run}))):
        lines += [f"{heading}: {', '.join(keys[:12])}{', ...' * (len(keys) > 12)}"] if keys else []
    click.echo(f"Release {release.number} of `{target.stack}`, on cluster `{target.cluster.name}`:")
    for line in lines:
        click.echo(f"  {printable(line)}")
    report.show(problems)
    return release, reached


def store_code(target: Selection, release: Release) -> None:
    """From then on the release needs neither the working tree nor the stack that it came from."""
    digests = {code.digest for code in release.experiment.code}
    supply_code(release, digests, target.project.root, target.backend, send=True)


def lock(target: Selection, release: Release) -> None:
    path = target.project.lock_file(target.stack)
    write_releases(path, [release, *target.releases])
    click.echo(f"Wrote {os.path.relpath(path)}. Commit it, and run: trainstack up --stack {target.stack}")


def _refuse_other_experiment(target: Selection, plan: Plan, current: Release | None) -> None:
    if current and plan.experiment != target.experiment_name:
        message = f"stack `{target.stack}` runs experiment `{target.experiment_name}`, and this is `{plan.experiment}`"
        raise Refusal(WRONG_STACK(message, "Promote it to a new stack."))
