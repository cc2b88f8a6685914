"""The variables of a NeMo-Skills config. Names are carried over; the value of a secret never is."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from trainstack.importers.foreign import Source
from trainstack.importers.output import NOT_CARRIED
from trainstack.importers.secrets import may_hold_secret
from trainstack.plan.model import KeyPath

# NeMo-Skills forwards these whether or not they are listed.
_ALWAYS_FORWARDED = (
    *("HF_TOKEN", "WANDB_API_KEY", "NGC_API_KEY"),
    *("NVIDIA_API_KEY", "OPENAI_API_KEY", "AZURE_OPENAI_API_KEY"),
)
_NAME = "[A-Za-z_][A-Za-z0-9_]*"


@dataclass
class Variables:
    env: dict[str, str] = field(default_factory=dict)
    required: list[str] = field(default_factory=list)
    optional: list[str] = field(default_factory=list)


def read_variables(source: Source, **lists: list[str]) -> Variables:
    found = Variables(optional=list(_ALWAYS_FORWARDED))
    for key, entries in lists.items():
        for index, entry in enumerate(entries):
            name, equals, value = (part.strip() for part in entry.partition("="))
            at = source.locate((key, index))
            if not re.fullmatch(_NAME, name):
                source.lack((key, index), f"an entry of `{key}` has no variable's name", "write `NAME` or `NAME=value`")
            elif not equals or value in (f"${name}", f"${{{name}}}"):
                (found.optional if key == "env_vars" else found.required).append(name)
            elif value and may_hold_secret(entry):
                found.required.append(name)
                cure = f"export {name} before `up`, or set `trainstack:secrets.{name}` as Pulumi secret config"
                source.notes.append(NOT_CARRIED(f"`{name}` is now a secret, and its value is not copied", cure, at))
            elif "$" in value:
                cure = "a job inherits nothing from your shell; add the full value to `env`"
                source.notes.append(NOT_CARRIED(f"`{name}` is not carried over, since its value has a `$`", cure, at))
            else:
                found.env[name] = value
    found.required = [name for name in dict.fromkeys(found.required) if name not in found.env]
    found.optional = [name for name in dict.fromkeys(found.optional) if name not in (*found.env, *found.required)]
    return found


def expand(text: str, source: Source, path: KeyPath, environ: Mapping[str, str]) -> str:
    """`$VAR` and `${VAR}` from this shell. An unset one would name the wrong folder, so it must be filled in."""

    def value(found: re.Match[str]) -> str:
        name = found[1] or found[2]
        if not environ.get(name):
            source.lack(path, f"the variable `{name}` is not set", f"export {name} and import again")
        return environ.get(name) or "/"

    return re.sub(rf"\$(?:({_NAME})|\{{({_NAME})\}})", value, text)
