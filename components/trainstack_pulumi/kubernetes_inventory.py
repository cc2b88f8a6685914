"""Which objects an experiment stack has after this `up`: those that are left as they are, and those to make."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from trainstack.diagnostics import Refusal, Rule
from trainstack.plan.submission import Submission
from trainstack.targets.kubernetes import kinds, names
from trainstack.targets.kubernetes.kinds import Kind, Manifest, kind_of
from trainstack.targets.kubernetes.release import Watched, release_object
from trainstack.targets.kubernetes.stack import Stack
from trainstack.targets.kubernetes.workloads import job_objects
from trainstack.targets.settings import runner_settings
from trainstack_backends.backend import Job
from trainstack_backends.kubernetes.accounts import require_job_account, require_release_account
from trainstack_backends.kubernetes.jobs import has_ended
from trainstack_backends.kubernetes.namespace import Namespace

from trainstack_pulumi.rollout import Rollout

FOREIGN_OBJECT = Rule("foreign-object", "error", "An object that this stack would make belongs to another state.")
KIND_UNKNOWN = Rule(
    "kind-not-installed", "error", "The cluster file's `workload`, `order` or `queue` needs a missing operator."
)


class Entry(NamedTuple):
    manifest: Manifest
    kept: bool = False


class Inventory:
    """Making it reads the cluster and may refuse, but changes nothing."""

    def __init__(self, rollout: Rollout, namespace: Namespace) -> None:
        self._rollout = rollout
        self._namespace = namespace
        self._stack = Stack(rollout.plan, rollout.owner, rollout.submitted)
        self._runners: set[str] = set()
        self._watched: list[Watched] = []
        self.stored: dict[str, str] = {}
        self.superseded: list[Manifest] = []
        """Live objects whose names are wanted for new ones."""
        self.roles: list[list[Entry]] = []
        """The objects of each role of each job. The last of a role's is its workload."""
        for job in rollout.keep:
            self._keep(job)
        for submission in rollout.submit:
            self.roles += self._new_roles(submission).values()
            self._watched.append(Watched.new(self._stack, submission))
        self.release = self._release()
        self.service = self._unchanging(self._stack.service()) if self.roles else None
        self.shared = [*self._runner_config_maps(), *self._secrets()]
        self._require_operators()

    def _keep(self, job: Job) -> None:
        roles = _by_role([self._kept(found) for found in job.handle.manifests], job.handle.manifests)
        if submission := self._rollout.pending.get(job.name):
            workloads = job.handle.workloads
            held = job.state == "held" or (not workloads and bool(submission.after))
            watched = Watched.new(self._stack, submission)._replace(held=held)
            if len(workloads) == len(submission.step.roles):
                watched = watched._replace(kind=kind_of(workloads[0]), submitted=job.tag.submitted)
            else:  # an `up` was killed between two of its objects
                whole = set(map(_role, workloads))
                self.superseded += [each for each in job.handle.manifests if _role(each) not in whole]
                after = (*submission.step.needs, *submission.step.upstream) if held else ()
                roles = self._new_roles(replace(submission, after=after)) | {role: roles[role] for role in whole}
            self._watched.append(watched)
        self.roles += roles.values()

    def _new_roles(self, submission: Submission) -> dict[str, list[Entry]]:
        self._runners.add(self._stack.runner)
        objects = job_objects(self._stack, submission, runner_settings(self._rollout.plan, submission).variable)
        return _by_role([Entry(made) for made in objects], objects)

    def _release(self) -> Entry | None:
        name = names.release_name(self._stack.name)
        kind = kinds.RELEASE_STEPS[self._stack.settings.order]
        found = self._own(kind, name)
        if not any(job.needs_release_step for job in self._watched):
            return self._kept(found) if found and self.roles and not self._rollout.submit else None
        if found and _serves(found, self._watched):
            return self._kept(found)
        require_release_account(self._namespace, self._stack.settings)
        manifest, stored = release_object(self._stack, self._watched)
        self.stored.update(stored)
        self.superseded += filter(None, [found])
        self._runners.add(self._stack.runner)
        return Entry(manifest)

    def _runner_config_maps(self) -> list[Entry]:
        entries = []
        for name in sorted(self._runners):
            if name == self._stack.runner:
                entries.append(self._unchanging(self._stack.runner_config_map()))
            elif found := self._own(kinds.CONFIG_MAP, name):
                entries.append(self._kept(found))
        return entries

    def _secrets(self) -> list[Entry]:
        entries = []
        for variable, value in self._rollout.secrets.items():
            manifest = self._stack.secret(variable, value)
            found = self._own(kinds.SECRET, manifest["metadata"]["name"])
            if value is not None:
                entries.append(Entry(self._dated(manifest, found)))
            elif found:
                entries.append(self._kept(found))
        return entries

    def _unchanging(self, manifest: Manifest) -> Entry:
        found = self._own(kind_of(manifest), manifest["metadata"]["name"])
        return self._kept(found) if found else Entry(self._dated(manifest, None))

    def _dated(self, manifest: Manifest, found: Manifest | None) -> Manifest:
        """A new time has Pulumi make the object even if its state lists it."""
        time = found["metadata"]["annotations"][names.SUBMITTED] if found else self._rollout.submitted
        manifest["metadata"]["annotations"][names.SUBMITTED] = time
        return manifest

    def _kept(self, found: Manifest) -> Entry:
        """Only its name: if the state has lost the object, applying this takes it back and changes nothing in it."""
        metadata = found["metadata"]
        if runner := metadata["annotations"].get(names.RUNNER):
            self._runners.add(runner)
        name = {"name": metadata["name"], "namespace": metadata["namespace"], "annotations": {names.SKIP_AWAIT: "true"}}
        return Entry(kind_of(found).manifest(name), kept=True)

    def _own(self, kind: Kind, name: str) -> Manifest | None:
        found = self._namespace.get(kind, name)
        if found and found["metadata"].get("annotations", {}).get(names.OWNER) != self._rollout.owner:
            message = f"{kind.name} {name} in the namespace `{self._namespace.name}` was made from another Pulumi state"
            raise Refusal(FOREIGN_OBJECT(message, "use that state, choose another stack name, or have it destroyed"))
        return found

    def _require_operators(self) -> None:
        entries = [*(role[-1] for role in self.roles), *filter(None, [self.release])]
        wanted = {kind_of(entry.manifest) for entry in entries if not entry.kept}
        settings = self._stack.settings
        if wanted:
            require_job_account(self._namespace, settings)
        if wanted and settings.queue:
            wanted.add(kinds.KUEUE_WORKLOAD)
        for kind in sorted(wanted - {kinds.JOB}):
            # Any version of Kueue will do, since a job only names its queue.
            if self._namespace.api.get(f"/apis/{kind.group}") is None:
                message = f"the cluster file needs {kind.group}'s {kind.name}, which this cluster does not have"
                raise Refusal(
                    KIND_UNKNOWN(message, "add its operator to `operators`, and run `trainstack up --platform`")
                )


def _role(manifest: Manifest) -> str:
    return str(manifest["metadata"]["labels"][names.ROLE])


def _by_role(entries: list[Entry], objects: list[Manifest]) -> dict[str, list[Entry]]:
    roles = defaultdict(list)
    for entry, manifest in zip(entries, objects, strict=True):
        roles[_role(manifest)].append(entry)
    return roles


def _serves(release: Manifest, jobs: list[Watched]) -> bool:
    """Whether it is still at work, and knows of all these jobs."""
    metadata = release["metadata"]
    ended = has_ended(release) or release.get("status", {}).get("finishedAt") or "deletionTimestamp" in metadata
    return not ended and {job.token for job in jobs} <= set(metadata["annotations"][names.COVERS].split())
