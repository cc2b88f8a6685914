"""A draft: one stage, validated, at one point of the params that it uses itself. Its paths are still symbols."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from trainstack.diagnostics import Diagnostic, Refusal, Rule
from trainstack.plan import identity
from trainstack.plan.filling import Budget, Filler, Point, Unbound
from trainstack.plan.locating import DEFAULT_KEYS, within
from trainstack.plan.model import Code, KeyPath, Locate
from trainstack.plan.structure import check_keys, check_values
from trainstack.spec import limits
from trainstack.spec.document import Document
from trainstack.spec.experiment import GROUP_KEYS, Outline, Stage
from trainstack.spec.plain import as_written, is_null
from trainstack.spec.positions import KEY
from trainstack.spec.references import MARK, as_source, map_text
from trainstack.spec.scalars import BAD_NAME
from trainstack.spec.validation import WRONG_TYPE, salvage

SWEPT_GATHER = Rule(
    "swept-gather", "error", "A `gather` stage runs once for the whole sweep, so a swept param has no value in it."
)


KnownCode = Mapping[str | tuple[str, ...], Code]
"""By the value of `code`, with a list as a tuple."""


class Draft(NamedTuple):
    group: Stage
    """For the keys of the whole group."""
    roles: Mapping[str, Stage]
    code: Mapping[str, Code | None]
    """By role."""
    needs: Mapping[str, KeyPath]
    """Each stage that it needs, and where that is written."""
    after: Mapping[str, KeyPath]
    """Those that it only waits for."""
    symbols: Mapping[str, KeyPath]
    computes: str
    """A digest of its own part of the identity."""
    settings: str
    """A digest of the rest."""
    size: int


class Drafts(NamedTuple):
    """All the drafts of one stage."""

    swept: tuple[str, ...]
    by_point: Mapping[tuple[int, ...], Draft]


class Drafter:
    """Makes drafts. It goes on past a problem wherever it can, so that one run finds them all."""

    def __init__(
        self,
        outline: Outline,
        lost: set[str],
        document: Document,
        cluster_env: Collection[str],
        known_code: KnownCode,
        locate: Locate,
    ) -> None:
        self.problems: dict[Diagnostic, None] = {}
        self.faulty: dict[str, set[str]] = {}
        """Stage -> keys that were left out for being wrong."""
        self.budget = Budget()
        self._outline, self._folder, self._locate = outline, document.folder, locate
        self._cluster_env = cluster_env
        written = document.data
        self._defaults = {key: written[key] for key in DEFAULT_KEYS if getattr(outline, key)}
        self._lost_defaults = lost & set(DEFAULT_KEYS)
        self._code: dict[str | tuple[str, ...], Code | None] = dict(known_code)

    def drafts(self, name: str) -> Drafts | None:
        swept: list[str] = []
        if self._lost_defaults:
            self.faulty[name] = set(self._lost_defaults)
        while True:
            try:
                by_point: dict[tuple[int, ...], Draft] = {}
                for indexes in points(self._outline.sweep, swept, self._locate):
                    draft = self._draft(name, dict(zip(swept, indexes, strict=True)))
                    # In a long sweep, the other points would only repeat a stage's problems.
                    if draft is None or (self.faulty.get(name) and len(by_point) >= limits.PROBLEMS):
                        return None
                    by_point[indexes] = draft
                break
            except Unbound as unbound:
                swept = sorted([*swept, unbound.args[0]])
        if swept and any(draft.group.gather for draft in by_point.values()):
            help = "read the params from `${{ points }}`; if a top-level key uses it, move that into the swept stages"
            at = self._locate(("stages", name, "gather"))
            self._report([SWEPT_GATHER(f"`{name}` gathers the sweep, but uses the swept `{swept[0]}`", help, at)])
            return None
        return Drafts(tuple(swept), by_point)

    def _draft(self, name: str, point: Point) -> Draft | None:
        path, spent = ("stages", name), self.budget.spent
        written = self._outline.stages[name]
        filler = Filler(self._outline.params, self._outline.sweep, point, self._locate, self.budget)
        filled = self._fill(filler, self._defaults, written, path)
        if filled is None:
            return None
        as_given = stage = self._validate(filler, filled, path)
        if stage is not None and any(role.recipe for role in stage[1].values()):
            expanded = self._expand_recipes(filled, stage[1], path)
            filled = None if expanded is None else self._fill(filler, {}, expanded, path)
            stage = None if filled is None else self._validate(filler, filled, path)
        self._report(filler.problems)
        if stage is None or as_given is None:
            return None
        group, roles = stage
        self._report(check_values(group, roles, filler.symbols, path, self._locate))
        code = {role: self._find_code(spec.code, role_path(name, role)) for role, spec in roles.items()}
        needs: dict[str, KeyPath] = {need: (*path, "needs", index) for index, need in enumerate(group.needs)}
        needs |= {symbol.split(".")[1]: at for symbol, at in filler.symbols.items() if symbol.startswith("stages.")}
        after = {stage: (*path, "after", index) for index, stage in enumerate(group.after) if stage not in needs}
        unseen = {param: self._outline.sweep[param][point[param]] for param in point.keys() - filler.swept_in_identity}
        digests = {role: found.digest for role, found in code.items() if found}
        given_group, given_roles = as_given
        if self._outline.upstream:
            # A queued job keeps its place when it is told to follow another stack's finished work.
            own = [stage for stage in given_group.after if stage not in self._outline.upstream]
            without = given_group.model_copy(update={"after": own})
            given_group, given_roles = without, {"": without} if "" in given_roles else given_roles
        computes, settings = identity.stage_digests(name, given_group, given_roles, digests, unseen)
        return Draft(group, roles, code, needs, after, filler.symbols, computes, settings, self.budget.spent - spent)

    def _fill(
        self, filler: Filler, defaults: Mapping[str, Any], written: Any, path: KeyPath
    ) -> dict[str, dict[str, Any]] | None:
        """Role -> its keys. The keys of the group are under the empty name, with those of a lone role."""
        if not self._is_mapping(written, path):
            return None
        self._report(check_keys(written, path, self._locate))
        if is_null(roles := written.get("roles")):
            return {"": filler.fill([defaults, written], path)}
        if not self._is_mapping(roles, (*path, "roles")):
            return None
        shared = {key: value for key, value in written.items() if key not in GROUP_KEYS}
        filled = {}
        for name, role in roles.items():
            if not name:
                self._report(
                    [BAD_NAME("a role needs a name", "give it one", self._locate((*path, "roles", name, KEY)))]
                )
            elif self._is_mapping(role, (*path, "roles", name)):
                own = {key: value for key, value in role.items() if key not in GROUP_KEYS}
                filled[name] = filler.fill([defaults, shared, own], (*path, "roles", name))
        group = {key: value for key, value in written.items() if key != "roles"}
        values = {key: group[key] for key in ("nodes", "gpus", "model", "training") if key in group}
        group = filler.fill([values | {key: group[key] for key in group if key in GROUP_KEYS}], path)
        group = {key: value for key, value in group.items() if key in GROUP_KEYS}
        return filled | {"": group | {"roles": {name: {} for name in roles}}} if len(filled) == len(roles) else None

    def _is_mapping(self, written: Any, path: KeyPath) -> bool:
        if isinstance(written, dict) and written:
            return True
        message = f"`{path[-1]}` is empty" if is_null(written) or not written else f"`{path[-1]}` must be a mapping"
        self._report([WRONG_TYPE(message, "indent its keys under it", self._locate((*path, KEY)))])
        return False

    def _validate(
        self, filler: Filler, filled: Mapping[str, dict[str, Any]], path: KeyPath
    ) -> tuple[Stage, dict[str, Stage]] | None:
        specs = {}
        for role, keys in filled.items():
            at = role_path(str(path[1]), role)
            spec, faults = salvage(Stage, keys, within(self._locate, at))
            self._report(fault.diagnostic for fault in faults if (*at, *fault.path) not in filler.unfilled)
            lost = {fault.key for fault in faults}
            if lost := lost | {str(inner[len(at)]) for inner in filler.unfilled if len(inner) > len(at)}:
                self.faulty.setdefault(str(path[1]), set()).update(lost)
            if spec is None:
                return None
            specs[role] = spec
        group = specs[""]
        if len(specs) > 1:
            del specs[""]
        return group, dict(sorted(specs.items(), key=lambda item: (item[1].service, item[0])))

    def _expand_recipes(
        self, filled: Mapping[str, dict[str, Any]], roles: Mapping[str, Stage], path: KeyPath
    ) -> dict[str, Any] | None:
        """The stage as if its ordinary keys had been written out."""
        from trainstack.recipes import expand

        if self.faulty.get(str(path[1]), set()) & {"with", "model", "training", "gpus", "nodes"}:
            return None
        written = {}
        for role, keys in filled.items():
            at = role_path(str(path[1]), role)
            keys = {key: value for key, value in keys.items() if key in _STAGE_KEYS}
            keys = {key: value for key, value in keys.items() if key not in self.faulty.get(str(path[1]), ())}
            written[role] = map_text(keys, as_source) | {key: keys[key] for key in keys.keys() & {"script"}}
            if not is_null(keys.get("recipe")):
                code = self._find_code(roles[role].code, at) if role in roles else None
                files = code.files if code and code.files else None  # a release's code is known only by its digest
                try:
                    written[role] = as_written(
                        expand(written[role], within(self._locate, at), self._cluster_env, files)
                    )
                except Refusal as refusal:
                    self._report(refusal.diagnostics)
                    return None
        stage: dict[str, Any] = written.pop("")
        for keys in written.values():
            for key in keys.keys() & GROUP_KEYS:
                made = keys.pop(key)
                stage[key] = made | stage.get(key, {}) if key == "files" else stage.get(key, made)
        return stage | {"roles": written} if written else stage

    def _find_code(self, paths: str | list[str] | None, path: KeyPath) -> Code | None:
        if not paths:
            return None
        key = paths if isinstance(paths, str) else tuple(paths)
        if key not in self._code:
            from trainstack.plan.code import find_code

            self._code[key] = None
            try:
                self._code[key] = find_code(paths, self._folder, within(self._locate, (*path, "code")))
            except Refusal as refusal:
                self._report(refusal.diagnostics)
        if self._code[key] is None:
            self.faulty.setdefault(str(path[1]), set()).add("code")
        return self._code[key]

    def _report(self, problems: Iterable[Diagnostic]) -> None:
        for problem in problems:
            self.problems[problem._replace(message=problem.message.replace(MARK, ""))] = None
            if len(self.problems) >= limits.PROBLEMS:
                raise Refusal(*self.problems)


_STAGE_KEYS = frozenset(field.alias or name for name, field in Stage.model_fields.items())


def role_path(stage: str, role: str) -> KeyPath:
    return ("stages", stage, "roles", role) if role else ("stages", stage)


def points(sweep: Mapping[str, list[Any]], swept: Iterable[str], locate: Locate) -> Iterator[tuple[int, ...]]:
    """The grid of some swept params, as indexes of their values."""
    sizes = [len(sweep[name]) for name in swept]
    refuse_too_many(math.prod(sizes), locate)
    return itertools.product(*map(range, sizes))


def refuse_too_many(steps: int, locate: Locate) -> None:
    if steps > limits.STEPS:
        message = f"this makes at least {steps:,} jobs, and the limit is {limits.STEPS:,}"
        raise Refusal(limits.OVER_LIMIT(message, "sweep fewer values, or use `shards`", locate(("sweep",))))
