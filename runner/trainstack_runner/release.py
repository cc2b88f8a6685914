"""`release`: resumes held Kubernetes jobs as their needs allow, and ends steps whose jobs have died.

It keeps no state: each round reads the records and the objects afresh, so it can be killed at any time.
"""

from __future__ import annotations

import os
import signal
import sys
import time
from collections import deque
from http.client import HTTPException

from . import exits
from .needs import BLOCKED, state_of, unfinished
from .output import say
from .record import FAILED, FINISHED, Json, Record, new_header
from .release_api import Api
from .release_failure import failure_of
from .settings import read_settings

_ROUND_SECONDS = 0.5
_PROBE_SECONDS = 2
# It may not list, so each job costs a request.
_PROBES_AT_ONCE = 20
_GONE = "gone"
"""Its job was deleted or dropped before it ended. The next `up` submits it again."""


def main() -> int:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(exits.QUEUE_AGAIN))
    release = Release(read_settings(), Api(), os.environ.get("TRAINSTACK_RELEASE_TASK"))
    last_probe = 0.0
    while True:
        began = time.monotonic()
        try:
            if (code := release.advance()) is not None:
                return code
            spent = time.monotonic() - began
            if began - last_probe > _PROBE_SECONDS:
                last_probe = began
                release.probe()
        except (OSError, HTTPException) as error:
            say(f"trying again after: {error}")
            spent = 1
        time.sleep(max(_ROUND_SECONDS, min(30, 5 * spent)))


class Release:
    """With a `task`, it serves one stage of an Argo Workflow, and ends when and as that stage does."""

    def __init__(self, settings: Json, api: Api, task: str | None = None) -> None:
        self._settings = settings
        self._api = api
        self._task = task
        self._jobs = [step for step in settings["steps"] if "objects" in step]
        self._own = [job for job in self._jobs if task in (None, job["task"])]
        self._held = {job["key"] for job in self._own if job["held"]}
        self._states: dict[str, str | None] = {}
        self._suspects: set[str] = set()
        self._gone: set[str] = set()
        self._unprobed: deque[Json] = deque()

    def advance(self) -> int | None:
        """Releases what can be. Returns an exit code once there is nothing left to do."""
        for step in self._settings["steps"]:
            if self._states.get(step["key"]) != FINISHED:
                self._states[step["key"]] = self._state(step)
        for job in self._own:
            if job["key"] in self._held and self._states[job["key"]] is None and self._may_start(job):
                self._release(job)

        unended = [job for job in self._own if self._states[job["key"]] is None]
        if self._task is None:
            busy = any(job["key"] in self._held or len(job["objects"]) > 1 for job in unended)
            return None if busy else exits.ENDED
        if unended:
            return None
        return exits.ENDED if all(self._states[job["key"]] == FINISHED for job in self._own) else exits.FAILED

    def probe(self) -> None:
        """Looks at the next few jobs' objects, for any that ended without a word in the record."""
        if not self._unprobed:
            self._unprobed.extend(job for job in self._jobs if self._states[job["key"]] in (None, _GONE))
        for _ in range(min(_PROBES_AT_ONCE, len(self._unprobed))):
            self._probe(self._unprobed.popleft())

    def _state(self, step: Json) -> str | None:
        if state := state_of(step):
            return state
        if "objects" not in step:
            return BLOCKED
        needs = {self._states[key] for key in step["needs"]} if step["held"] else set()
        if step["key"] in self._gone or _GONE in needs:
            return _GONE
        return BLOCKED if not step["gather"] and needs - {None, FINISHED} else None

    def _may_start(self, job: Json) -> bool:
        needs = {self._states[key] for key in job["needs"]}
        met = None not in needs if job["gather"] else needs <= {FINISHED}
        return met and not unfinished(job.get("upstream", []))

    def _release(self, job: Json) -> None:
        for role in job["objects"]:
            found = self._api.get(role["path"])
            if found and self._settings["held_label"] in found["metadata"]["labels"]:
                self._api.patch(role["path"], self._settings["patches"][job["kind"]])
        self._held.remove(job["key"])
        say(f"released {job['key']}")

    def _probe(self, job: Json) -> None:
        key = job["key"]
        found = [self._api.get(role["path"]) for role in job["objects"]]
        failures = [failure for each in found if each and (failure := failure_of(each))]
        missing = any(each is None and not role["service"] for each, role in zip(found, job["objects"]))
        if not failures and not missing:
            self._suspects.discard(key)
            self._gone.discard(key)
        elif key not in self._suspects:  # a verdict may be on its way through the file system
            self._suspects.add(key)
        elif failures and not failures[0].dropped:
            _fail(job, failures[0].reason)
        elif missing and any(found) and _has_started(job):
            _fail(job, "the job of one of its roles was deleted")
        else:
            self._gone.add(key)


def _has_started(job: Json) -> bool:
    record = Record(job["output"])
    return any(record.shard(index).attempt(job["attempt"]).progress() for index in job["shards"])


def _fail(job: Json, reason: str) -> None:
    """The job's other ranks exit when they see the verdict."""
    record = Record(job["output"])
    if record.claim(new_header(job))["identity"] != job["identity"]:
        return
    for index in job["shards"]:
        shard = record.shard(index)
        lease = shard.lease()
        # Another stack's job may be running a shared stage.
        if not lease.is_live() or (lease.holder() or {}).get("job") == job["job"]:
            shard.attempt(job["attempt"]).end(FAILED, reason)
    say(f"{job['key']} has failed: {reason}")
