"""Drafts to steps: a stage multiplies by the swept params of its needs too, and then gets its identity and paths."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from trainstack_runner.record import files_folder, points_path

from trainstack.diagnostics import Diagnostic
from trainstack.plan import identity
from trainstack.plan.drafts import Draft, Drafts, points, refuse_too_many, role_path
from trainstack.plan.filling import Budget
from trainstack.plan.model import Locate, Role, Step
from trainstack.plan.structure import MISPLACED_KEY, done_file
from trainstack.plan.texts import file_text, final_text
from trainstack.spec.cluster import Cluster
from trainstack.spec.experiment import Outline, Stage
from trainstack.spec.plain import typed
from trainstack.spec.references import BAD_REFERENCE, MARK, as_text, fill_symbols, map_text
from trainstack.spec.scalars import normal_path

_SECTIONS = frozenset({"model", "training", "kubernetes", "slurm"})


class StepBuilder:
    def __init__(self, outline: Outline, stack: str, cluster: Cluster, locate: Locate, budget: Budget) -> None:
        sweep = outline.sweep
        self.steps: dict[str, Step] = {}
        self.problems: list[Diagnostic] = []
        self.workspace = cluster.job_path(cluster.workspace)
        self._folder, self._upstream = f"{outline.name}/{stack}", outline.upstream
        self._sweep, self._cluster, self._locate, self._budget = sweep, cluster, locate, budget
        self._cluster_digest = identity.cluster_digest(cluster)
        self._labels = {name: [as_text(value) for value in values] for name, values in sweep.items()}
        self._values = typed(dict(sweep))
        self._swept: dict[str, tuple[str, ...]] = {}
        self._by_point: dict[str, dict[tuple[int, ...], Step]] = {}
        self._identities: set[str] = set()

    def add(self, stage: str, drafts: Drafts) -> None:
        """After the stages that it needs."""
        own = drafts.by_point.values()
        inherited = {need for draft in own if not draft.group.gather for need in draft.needs if need in self._swept}
        swept = tuple(sorted({*drafts.swept, *(name for need in inherited for name in self._swept[need])}))
        made = {}
        for indexes in points(self._sweep, swept, self._locate):
            point = dict(zip(swept, indexes, strict=True))
            draft = drafts.by_point[tuple(point[name] for name in drafts.swept)]
            wanted = sorted(need for need in (*draft.needs, *draft.after) if need in self._swept)
            needs = {need: self._steps_of(need, point) for need in wanted}
            cost = sum(map(len, needs.values())) + (draft.size if swept != drafts.swept else 0)
            self._budget.spend(cost, self._locate, ("stages", stage))
            made[indexes] = step = self._step(stage, draft, point, needs)
            self.steps[step.key] = step
        refuse_too_many(len(self.steps), self._locate)
        self._swept[stage], self._by_point[stage] = swept, made

    def _steps_of(self, stage: str, point: Mapping[str, int]) -> list[Step]:
        """The step at this point, or else every step."""
        if all(name in point for name in self._swept[stage]):
            return [self._by_point[stage][tuple(point[name] for name in self._swept[stage])]]
        return list(self._by_point[stage].values())

    def _step(self, stage: str, draft: Draft, point: Mapping[str, int], needs: Mapping[str, list[Step]]) -> Step:
        group = draft.group
        needed = [step for steps in needs.values() for step in steps]
        labels = ",".join(f"{name}={self._labels[name][index]}" for name, index in point.items())
        key = f"{stage}[{labels}]" if point else stage
        if key in self.steps:
            key += f"#{len(self.steps)}"
        upstream = {name: self._upstream[name] for name in (*draft.needs, *draft.after) if name in self._upstream}
        inputs = [step.identity for step in needed if step.stage in draft.needs]
        inputs += [other.identity for name, other in upstream.items() if name in draft.needs]
        digest = identity.step_identity(draft.computes, inputs)
        if digest in self._identities:
            digest = identity.twin_identity(digest, key)
        self._identities.add(digest)
        if group.gather and not draft.needs.keys() - upstream.keys():
            at = self._locate(("stages", stage, "gather"))
            self.problems.append(MISPLACED_KEY("there is nothing to gather", "name the swept stage in `needs`", at))
        paths = self._paths(stage, draft, digest, needs)
        return Step(
            key=key,
            stage=stage,
            params={name: self._values[name][index] for name, index in point.items()},
            identity=digest,
            revision=identity.step_revision(draft.settings, self._cluster_digest),
            output=paths["output"],
            shared=group.shared,
            needs=tuple(step.key for step in needed),
            upstream=upstream,
            gather=group.gather,
            shards=group.shards,
            max_parallel=min(group.max_parallel or group.shards, group.shards),
            roles=tuple(self._role(stage, name, draft, paths) for name in draft.roles),
            files={name: file_text(name, group.files[name], paths) for name in sorted(group.files)},
            done_when=None if group.done_when is None else final_text(done_file(group.done_when), paths),
            time_limit=group.time_limit,
            start_timeout=group.start_timeout,
            stall_timeout=group.stall_timeout,
            stop_grace=group.stop_grace,
            restarts=group.restarts,
            priority=group.priority,
        )

    def _paths(self, stage: str, draft: Draft, digest: str, needs: Mapping[str, list[Step]]) -> dict[str, str]:
        paths = {"workspace": self.workspace}
        for name, at in draft.symbols.items():
            if name.startswith("stages."):
                steps = needs.get(need := name.split(".")[1], [])
                source = steps[0] if steps else self._upstream.get(need)
                paths[name] = source.output if source else f"{self.workspace}/{need}"
                if steps and self._swept[need] and draft.group.gather:
                    help = "`${{ points }}` is the path of a list that has each point's output"
                    self.problems.append(
                        BAD_REFERENCE(f"`{need}` has an output for each point", help, self._locate(at))
                    )
        if (written := draft.group.output) is None:
            folder = "shared" if draft.group.shared else self._folder
            output = f"{self.workspace.rstrip('/')}/{folder}/{stage}-{digest}"
        elif (output := fill_symbols(written, paths)).startswith("/"):
            output = normal_path(output if written.startswith(MARK) else self._cluster.job_path(output))
        paths["output"] = output
        for name in draft.symbols:
            if name == "points":
                paths[name] = points_path(output)
            elif name.startswith("files."):
                paths[name] = f"{files_folder(output)}/{name.removeprefix('files.')}"
        return paths

    def _role(self, stage: str, name: str, draft: Draft, paths: Mapping[str, str]) -> Role:
        spec, cluster = draft.roles[name], self._cluster
        image = spec.image and fill_symbols(spec.image, paths)
        env = cluster.env | spec.env | spec.runtime_env
        secrets = {*cluster.secrets, *spec.secrets}
        return Role(
            name=name,
            service=spec.service,
            launcher=spec.launcher,
            command=None if spec.command is None else [final_text(word, paths) for word in spec.command],
            script=spec.script,
            image=image and cluster.images.get(image, image),
            code=draft.code[name],
            env={variable: final_text(env[variable], paths) for variable in sorted(env)},
            secrets=tuple(sorted(secrets)),
            optional_secrets=tuple(sorted({*cluster.optional_secrets, *spec.optional_secrets} - secrets)),
            nodes=spec.nodes,
            gpus=spec.gpus,
            processes=spec.processes or spec.gpus or 1,
            cpus=spec.cpus,
            memory=spec.memory,
            shm=spec.shm,
            spec=_with_paths(spec, paths) if draft.symbols else spec,
            path=role_path(stage, name),
        )


def _with_paths(spec: Stage, paths: Mapping[str, str]) -> Stage:
    changed = {key: _filled(getattr(spec, key), paths) for key in spec.model_fields_set & _SECTIONS}
    return spec.model_copy(update=changed) if changed else spec


def _filled(value: Any, paths: Mapping[str, str]) -> Any:
    if hasattr(value, "model_copy"):
        return value.model_copy(update={key: _filled(getattr(value, key), paths) for key in value.model_fields_set})
    return map_text(value, lambda text: fill_symbols(text, paths))
