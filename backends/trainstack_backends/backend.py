"""What trainstack asks of a target."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from trainstack.plan.model import Plan, Step
    from trainstack.plan.submission import Submission
    from trainstack.spec.cluster import Cluster

JobState = Literal["held", "queued", "running", "ended", "dropped"]
"""`held` waits for its needs. `running` has a live process. `dropped` ended because its needs were unmet."""


@dataclass(frozen=True, slots=True)
class Tag:
    """What a job carries, so that any machine can tell whose it is and what it runs. A stored format."""

    key: str
    identity: str
    attempt: int
    revision: str
    owner: str
    submitted: str
    """An ISO time."""

    @classmethod
    def of(cls, submission: Submission, owner: str, submitted: str) -> Tag:
        step = submission.step
        return cls(step.key, step.identity, submission.attempt, step.revision, owner, submitted)


@dataclass(frozen=True, slots=True)
class Job:
    """A submission as found on the target. It may be several objects there: one a role, or the parts of an array."""

    name: str
    tag: Tag
    state: JobState
    secrets: tuple[str, ...] = ()
    """Names of those that it reads."""
    reason: str = ""
    """Why it waits or ended, in a sentence, where the target says."""
    handle: Any = None
    """Whatever its backend needs to act on it."""


class Backend(ABC):
    """A client for one cluster. Its methods are thread-safe, and raise Refusal when it cannot be reached."""

    umask: int | None = None
    """For what the agent writes, where jobs may run as another user than it does."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster

    @abstractmethod
    def fingerprint(self) -> str:
        """The same from every machine, and different for another cluster."""

    @abstractmethod
    def jobs(self, stack: str) -> list[Job]:
        """Every job, whoever owns it, that is labelled with this `stack_name`."""

    def require(self, plan: Plan, steps: Sequence[Step], *, waits: bool) -> None:  # noqa: B027
        """Raises Refusal if the target lacks something that these steps need, as `up` would on submitting them.

        They are to run one after another. With `waits`, the first follows a job of another stack.
        """

    def explain(self, stack: str, jobs: Sequence[Job]) -> dict[str, str]:
        """Job name -> a better reason than `Job.reason`, for targets where finding one costs another query."""
        return {}

    @abstractmethod
    def cancel(self, jobs: Sequence[Job]) -> None:
        """Ends these jobs, with time to save, and returns when `jobs` no longer lists them."""

    @abstractmethod
    def workspace_command(self, arguments: Sequence[str], *, terminal: bool = False) -> list[str]:
        """A command that runs `arguments` where the workspace is mounted, with their streams and exit code."""

    @abstractmethod
    def rank_command(
        self, job: Job, place: Mapping[str, Any], arguments: Sequence[str], *, terminal: bool
    ) -> list[str]:
        """Likewise, beside a running rank. `place` has its role_index, task_index, host and address."""

    def agent_path(self, path: str) -> str:
        """A path in a job, as a `workspace_command` sees it."""
        return path


class SubmittingBackend(Backend):
    """A target that has no Pulumi provider, so trainstack's own resources submit to it."""

    @abstractmethod
    def request(self, plan: Plan, submission: Submission, tag: Tag) -> dict[str, Any]:
        """What `submit` needs, as JSON values, with no secret and no runner source. It touches nothing."""

    @abstractmethod
    def submit(self, stack: str, name: str, request: Mapping[str, Any]) -> None:
        """Starts the job unless it exists, however an earlier call ended. Those that it waits for come first."""

    @abstractmethod
    def remove(self, stack: str, name: str) -> None:
        """Cancels the job if it exists."""

    @abstractmethod
    def put_secret(self, stack: str, name: str, value: str | None) -> None:
        """Writes the owner-only file that delivers a secret, or with None removes it."""


def backend_for(cluster: Cluster) -> Backend:
    backend: Backend = import_module(f"{__package__}.{cluster.target}").connect(cluster)
    return backend
