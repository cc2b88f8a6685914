"""Composition and interpolation by Hydra itself, for whatever `quick` leaves, and for every error message."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import yaml
from hydra import initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.core.utils import setup_globals
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import OmegaConf
from omegaconf.errors import InterpolationToMissingValueError, MissingMandatoryValue, OmegaConfBaseException

from trainstack.diagnostics import Diagnostic, Position, Refusal
from trainstack.importers.launcher.positions import in_override
from trainstack.importers.launcher.quick import RESOLVERS, Composed
from trainstack.importers.launcher.rules import BAD_CONFIG
from trainstack.importers.output import FILL_IN
from trainstack.spec.suggest import nearest


def compose(folder: Path, overrides: Sequence[str]) -> Composed:
    _register_resolvers()
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            initialize_config_dir(str(folder.absolute()), version_base="1.2"),
        ):
            loader = GlobalHydra.instance().config_loader()
            config = loader.load_configuration("config", list(overrides), RunMode.RUN)
            defaults = loader.compute_defaults_list("config", list(overrides), RunMode.RUN).defaults
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        at = Position(mark.name, mark.line + 1, mark.column + 1) if mark else None
        raise Refusal(BAD_CONFIG(f"This is not valid YAML: {error.problem}", "Correct the file.", at)) from None
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError, OSError, RecursionError) as error:
        raise Refusal(_explain(error, folder, overrides)) from None
    plain = cast(dict[str, Any], OmegaConf.to_container(config))
    files = [(entry.package or "", entry.config_path or "") for entry in defaults]
    return Composed(plain, plain.pop("hydra")["runtime"]["choices"], files)


def resolve(composed: Composed, key: str, locate: Callable[[str], Position]) -> Any:
    _register_resolvers()
    try:
        config = OmegaConf.create({**composed.config, "hydra": {"runtime": {"choices": composed.choices}}})
        value = OmegaConf.select(config, key, throw_on_missing=True)
        if not OmegaConf.is_config(value):
            return value
        return OmegaConf.to_container(value, resolve=True, throw_on_missing=True)
    except (MissingMandatoryValue, InterpolationToMissingValueError) as error:
        unset = list(_unset(composed.config, ""))
        # An interpolation's error names only the last part of the key that it leads to.
        reached = str(error).splitlines()[0].rpartition(" ")[2]
        missing = [each for each in unset if f"{each}.".startswith(f"{key}.")]
        missing = missing or [each for each in unset if f".{each}".endswith(f".{reached}")] or [str(error.full_key)]
        raise Refusal(
            *(FILL_IN(f"`{each}` has no value", f"Add `{each}=...`.", locate(each)) for each in missing)
        ) from None
    except OmegaConfBaseException as error:
        where = str(error.full_key or key)
        message = f"`{where}` cannot be resolved: {str(error).splitlines()[0]}"
        cure = "Correct the interpolation, or choose the group that it refers to."
        raise Refusal(BAD_CONFIG(message, cure, locate(where))) from None


def show(composed: Composed, package: str, resolved: bool, locate: Callable[[str], Position]) -> str:
    """What Hydra prints for `-c job`."""
    value: Any = composed.config
    for key in filter(None, package.split(".")):
        if not isinstance(value, dict) or key not in value:
            raise Refusal(BAD_CONFIG(f"The config has no `{package}`", "Leave out -p to see its keys."))
        value = value[key]
    if resolved:
        value = resolve(composed, package, locate) if package else {k: resolve(composed, k, locate) for k in value}
    text = OmegaConf.to_yaml(value) if isinstance(value, dict | list) else f"{value}\n"
    return f"# @package {package}\n{text}" if package else text


def _unset(value: Any, key: str) -> Iterator[str]:
    if value == "???":
        yield key.removeprefix(".")
    elif isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _unset(item, f"{key}.{name}")


def _register_resolvers() -> None:
    setup_globals()
    for name, resolver in RESOLVERS.items():
        OmegaConf.register_new_resolver(name, resolver, replace=True)
    # Hydra's own works only inside a running application.
    OmegaConf.register_new_resolver("hydra", lambda key, _root_: OmegaConf.select(_root_.hydra, key), replace=True)


def _explain(error: Exception, folder: Path, overrides: Sequence[str]) -> Diagnostic:
    """Hydra's words, at the override that they mention."""
    text = str(error) or str(error.__cause__)
    message, _, rest = text.partition("Config search path:")[0].strip().partition("\n")
    at = Position(str(folder / "config.yaml"), 1, 1)
    for number, override in enumerate(overrides, 1):
        key, _, value = override.lstrip("+~").partition("=")
        mentions = (override, f"'{key}'", f"'{key}/{value}'")
        if override == getattr(error, "override", None) or any(mention in text for mention in mentions):
            at = in_override(number, override)
            if "To append to your config" in rest and (meant := _nearest_key(folder, overrides[: number - 1], key)):
                rest = f"Did you mean `{meant}`? {rest}"
    return BAD_CONFIG(message, " ".join(rest.split()) or "Correct it as you would for NeMo Launcher.", at)


def _nearest_key(folder: Path, earlier: Sequence[str], key: str) -> str | None:
    """Hydra only offers to add a mistyped key, and the trainer would then ignore it."""
    with suppress(Refusal):
        section, parts = compose(folder, earlier).config, key.split(".")
        for index, part in enumerate(parts):
            if not isinstance(section, dict):
                break
            if part not in section:
                close = nearest(part, map(str, section))
                return close and ".".join([*parts[:index], close, *parts[index + 1 :]])
            section = section[part]
    return None
