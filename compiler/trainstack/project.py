"""A project's folder, and what its stack files say."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from trainstack_runner.record import OWN_FOLDER

from trainstack.diagnostics import Refusal, Rule
from trainstack.spec.document import load_document

if TYPE_CHECKING:
    from trainstack.releases.lock import Release

BAD_STACK_CONFIG = Rule("bad-stack-config", "error", "A stack's config does not say what the stack is.")
REQUEST_VARIABLE = "TRAINSTACK_REQUEST"


class Request(NamedTuple):
    """What a stack is to deploy. Paths are relative to the project. With no experiment, it is the platform."""

    experiment: str | None = None
    cluster: str | None = None
    overrides: tuple[str, ...] = ()
    only: tuple[str, ...] = ()
    warned: bool = False
    """The command has shown the plan's warnings itself."""

    @classmethod
    def from_environment(cls) -> Request | None:
        """The command line passes its own, so that a preview or a refused `up` changes no stack file."""
        text = os.environ.get(REQUEST_VARIABLE)
        if not text:
            return None
        experiment, cluster, overrides, only, warned = json.loads(text)
        return cls(experiment, cluster, tuple(overrides), tuple(only), warned)


def override_texts(mapping: Any) -> tuple[str, ...]:
    """`trainstack:set` as `--set` would have it."""
    if not isinstance(mapping, Mapping):
        cure = "Write it as `trainstack:set: {stages.train.nodes: 4}`."
        raise Refusal(BAD_STACK_CONFIG("`trainstack:set` is not a mapping", cure))
    return tuple(_texts(mapping, ""))


def _texts(mapping: Mapping[str, Any], prefix: str) -> Iterator[str]:
    from trainstack.spec.plain import typed

    for key, value in sorted(mapping.items()):
        if isinstance(value, Mapping) and value:
            yield from _texts(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}={value if isinstance(value, str) else json.dumps(typed(value))}"


class Project(NamedTuple):
    root: Path
    settings: Mapping[str, Any] | None
    """Its Pulumi.yaml. Without one, the command line keeps a Pulumi project of its own in `own_folder`."""

    @classmethod
    def holding(cls, folder: Path) -> Project:
        """The nearest one at or above a folder; else the working directory, if the folder is within it."""
        folder = folder.resolve()
        for candidate in (folder, *folder.parents):
            program = candidate / "__main__.py"
            if (candidate / "Pulumi.yaml").is_file() and program.is_file() and b"deploy(" in program.read_bytes():
                return cls(candidate, load_document(candidate / "Pulumi.yaml").data)
            if (candidate / OWN_FOLDER / "project").is_dir() or any(candidate.glob("stacks/Pulumi.*.yaml")):
                return cls(candidate, None)
        return cls(Path.cwd() if folder.is_relative_to(Path.cwd()) else folder, None)

    @property
    def own_folder(self) -> Path:
        return self.root / OWN_FOLDER

    @property
    def stacks_folder(self) -> Path:
        return self.root / ("stacks" if self.settings is None else str(self.settings.get("stackConfigDir", "")))

    def stack_file(self, stack: str) -> Path:
        return self.stacks_folder / f"Pulumi.{stack.rpartition('/')[2]}.yaml"

    def lock_file(self, stack: str) -> Path:
        """In `stacks` wherever Pulumi keeps its own files, since `code` leaves that folder out."""
        return self.root / "stacks" / f"{stack.rpartition('/')[2]}.lock.yaml"

    def releases_of(self, stack: str) -> list[Release]:
        """Newest first. Empty unless the stack is locked."""
        if not self.lock_file(stack).exists():
            return []
        from trainstack.releases.lock import read_releases

        return read_releases(Path(os.path.relpath(self.lock_file(stack))))

    def request_of(self, stack: str) -> Request:
        """As typed: Pulumi itself would read `1.10` as 1.1, and `010` as 8."""
        path = self.stack_file(stack)
        data = load_document(path).data if path.is_file() else None
        config = data.get("config") if isinstance(data, dict) else None
        if not isinstance(config, dict):
            return Request()
        experiment, cluster = (str(config.get(f"trainstack:{key}") or "") or None for key in ("experiment", "cluster"))
        return Request(experiment, cluster, override_texts(config.get("trainstack:set") or {}))
