"""A submission: one attempt at a step, as it is handed to a target."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from trainstack.plan.model import Plan, Step

# Leaves room for a role's suffix within 45 characters, the most that every Kubernetes workload kind accepts.
_READABLE_LENGTH = 24


@dataclass(frozen=True, slots=True)
class Submission:
    step: Step
    name: str
    attempt: int
    shards: tuple[int, ...]
    """The shards that have not finished. The job's n-th copy runs `shards[n]`."""
    after: tuple[str, ...]
    """Names of the jobs that it must wait for. With none, it may start at once. See also `foreign_job`."""
    digests: Mapping[str, str] = field(default_factory=dict)
    """Image -> the `sha256:...` that it is pinned to."""

    def pinned(self, image: str) -> str:
        return f"{image}@{self.digests[image]}" if image in self.digests and "@" not in image else image


def object_name(readable: str, *unique: object) -> str:
    """A name that every target accepts. Jobs are found by it, so its form is a stored format."""
    words = re.sub("[^a-z0-9]+", "-", readable.lower()).lstrip("-0123456789")[:_READABLE_LENGTH].rstrip("-")
    digest = hashlib.sha256(json.dumps([readable, *unique]).encode()).hexdigest()
    return f"{words or 'job'}-{digest[:10]}"


def stack_name(experiment: str, stack: str) -> str:
    """Names, or labels, what all the jobs of one experiment stack share."""
    return object_name(experiment, stack)


def job_name(experiment: str, stack: str, stage: str, identity: str, attempt: int) -> str:
    return object_name(f"{experiment[:11]}-{stage}", experiment, stack, identity, attempt)


def foreign_job(experiment: str, stack: str, job: str) -> str:
    """Names a job of another stack, as the path to its folder from this stack's."""
    return f"../{stack_name(experiment, stack)}/{job}"


def first_submissions(plan: Plan) -> list[Submission]:
    """What a first `up` submits. It takes an `upstream` stage to have the same name in its own stack."""
    names = {
        key: job_name(plan.experiment, plan.stack, step.stage, step.identity, 1) for key, step in plan.steps.items()
    }

    def after(step: Step) -> Iterator[str]:
        yield from (names[need] for need in step.needs)
        for stage, other in step.upstream.items():
            job = job_name(other.experiment, other.stack, stage, other.identity, 1)
            yield foreign_job(other.experiment, other.stack, job)

    return [
        Submission(step, names[key], 1, tuple(range(step.shards)), tuple(after(step)))
        for key, step in plan.steps.items()
    ]
