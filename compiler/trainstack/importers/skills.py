"""A NeMo-Skills cluster config becomes a cluster file."""

import os
import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BeforeValidator, Field

from trainstack.diagnostics import Refusal, Rule
from trainstack.importers.foreign import Foreign, Source
from trainstack.importers.output import Imported, as_yaml, clean_name, escape
from trainstack.importers.secrets import may_hold_secret, showing_no_secret
from trainstack.importers.skills_variables import Variables, expand, read_variables
from trainstack.plan.model import KeyPath
from trainstack.spec.cluster import Cluster
from trainstack.spec.document import load_document
from trainstack.spec.plain import as_written
from trainstack.spec.scalars import duration_text, normal_path
from trainstack.spec.validation import validate

NO_SKILLS_CONFIG = Rule("no-skills-config", "error", "No NeMo-Skills cluster config is where NeMo-Skills would look.")

_PLACEHOLDER = re.compile(r"\?\?\?|<[^<>]+>")
_TIME = re.compile(r"(?:([0-9]{1,5})-)?([0-9]{1,7}(?::[0-9]{1,2}){0,3})")
_SHORT_OPTIONS = {
    "A": "account",
    "C": "constraint",
    "c": "cpus-per-task",
    "J": "job-name",
    "L": "licenses",
    "p": "partition",
    "q": "qos",
    "t": "time",
    "w": "nodelist",
    "x": "exclude",
}
_NO_EFFECT = {
    "num_workers": "it only set how many threads submit jobs",
    "skip_hf_home_check": "recipes keep their models on the workspace, so there is nothing to check",
    "extra_sandbox_args": "a sandbox is a role with `service: true`",
}


def _slurm_seconds(value: object) -> int:
    """Slurm's forms, in which a bare number is minutes, and NeMo-Skills' own `DD:HH:MM:SS`."""
    found = _TIME.fullmatch(str(value).strip())
    parts = [int(part) for part in found[2].split(":")] if found else []
    if not found or (found[1] and len(parts) == 4):
        raise ValueError(f"`{value}` is not a time such as `04:00:00` or `1-00:00:00`")
    if found[1]:
        parts = [int(found[1]), *parts, 0, 0][:4]
    elif len(parts) == 1:
        parts.append(0)
    return sum(part * size for part, size in zip(reversed(parts), (1, 60, 3600, 86400), strict=False))


_Time = Annotated[int, BeforeValidator(_slurm_seconds)]


class _Tunnel(Foreign):
    host: str | None = None
    user: str | None = None
    port: int | None = Field(None, ge=1, le=65535)
    job_dir: str | None = None
    identity: str | None = None
    shell: str | None = None
    pre_command: str | None = None


class _Config(Foreign):
    executor: Literal["slurm", "local", "none"] = Field(validation_alias=AliasChoices("executor", "cluster"))
    containers: dict[str, str] = Field(default_factory=dict)
    mounts: list[str] = Field(default_factory=list)
    env_vars: list[str] = Field(default_factory=list)
    required_env_vars: list[str] = Field(default_factory=list)
    ssh_tunnel: _Tunnel | None = None
    job_dir: str | None = None
    account: str | None = None
    partition: str | None = None
    cpu_partition: str | None = None
    timeouts: dict[str, _Time] = Field(default_factory=dict)
    default_timeout: _Time | None = None
    disable_gpus_per_node: bool = False
    job_name_prefix: str | None = None
    mail_type: str | None = None
    mail_user: str | None = None
    extra_sbatch_args: list[str] = Field(default_factory=list)
    dependency_type: str = "afterok"
    num_workers: Any = None
    skip_hf_home_check: Any = None
    extra_sandbox_args: Any = None


_FOR_ANY_EXECUTOR = {"executor", "containers", "mounts", "env_vars", "required_env_vars", *_NO_EFFECT}


def find_config(name: str | None, config_dir: Path | None, environ: Mapping[str, str] = os.environ) -> Path:
    """A path as it is, or else where NeMo-Skills looks."""
    if name is None:
        path = Path(environ.get("NEMO_SKILLS_CONFIG") or "$NEMO_SKILLS_CONFIG")
    elif Path(name).is_file() or Path(name).suffix in (".yaml", ".yml"):
        path = Path(name)
    else:
        path = Path(config_dir or environ.get("NEMO_SKILLS_CONFIG_DIR") or "cluster_configs", f"{name}.yaml")
    if not path.is_file():
        cure = "give the file's path, or a cluster's name with --config-dir"
        raise Refusal(NO_SKILLS_CONFIG(f"there is no cluster config at {path}", cure))
    return path


@showing_no_secret
def import_skills(path: Path, environ: Mapping[str, str] = os.environ) -> Imported:
    document = load_document(path)
    source = Source(document.data, document.locate)
    config = source.read(_Config)
    variables = read_variables(source, env_vars=config.env_vars, required_env_vars=config.required_env_vars)
    for key in _NO_EFFECT:
        if key in config.model_fields_set:
            source.drop((key,), _NO_EFFECT[key])
    volumes = _volumes(config, source, environ)
    if config.executor == "slurm":
        target = {"slurm": _slurm(config, source, environ)}
        home = target["slurm"].get("job_dir", "/")
    else:
        target = {"local": {"container": "docker" if config.executor == "local" else "none"}}
        home = str(Path(environ.get("HOME", "/"), "trainstack"))
        for key in sorted(config.model_fields_set & set(_Config.model_fields) - _FOR_ANY_EXECUTOR):
            source.drop((key,), "it has an effect only on Slurm")
    images = _images(config, source)
    source.stop_if_lacking()
    cluster = _cluster(clean_name(path.stem), volumes, home, variables, images) | target
    # What is left to go wrong, such as a host name, has no finer position than the file.
    validate(Cluster, as_written(cluster), lambda _: document.locate(())._replace(source_line=""))
    comment = "Imported from a NeMo-Skills cluster config. Add `nodes: {gpu: H100, gpus: 8}` to have sizes checked."
    return Imported({"cluster.yaml": as_yaml(cluster, comment)}, source.notes)


def _cluster(
    name: str, volumes: dict[str, Any], home: str, variables: Variables, images: dict[str, str]
) -> dict[str, Any]:
    writable = {volume["mount"] for volume in volumes.values() if not volume.get("read_only")}
    workspace = next((mount for mount in ("/workspace", "/results") if mount in writable), home)
    if workspace not in writable:
        volumes = {**volumes, _unused("jobs", volumes): {"mount": home, "host_path": home}}
    cluster = {
        "name": name,
        "workspace": workspace,
        "volumes": volumes,
        "env": escape(variables.env),
        "secrets": variables.required,
        "optional_secrets": variables.optional,
        "images": images,
    }
    return {key: value for key, value in cluster.items() if value}


def _unused(name: str, taken: Mapping[str, Any]) -> str:
    names = (name, *(f"{name}-{number}" for number in range(2, len(taken) + 2)))
    return next(candidate for candidate in names if candidate not in taken)


def _is_filled(text: str | None, source: Source, path: KeyPath, help: str) -> bool:
    if filled := bool(text) and not _PLACEHOLDER.search(text or ""):
        return filled
    source.lack(path, f"`{'.'.join(map(str, path))}` must be filled in", help)
    return False


def _folder(text: str | None, source: Source, path: KeyPath, environ: Mapping[str, str]) -> str:
    if not _is_filled(text, source, path, "give an absolute path on the cluster"):
        return "/"
    folder = expand(text or "", source, path, environ)
    if not folder.startswith("/"):
        source.lack(path, f"`{folder}` is not an absolute path", "start it with `/`")
    return normal_path(folder)


def _volumes(config: _Config, source: Source, environ: Mapping[str, str]) -> dict[str, Any]:
    volumes: dict[str, Any] = {}
    for index, mount in enumerate(config.mounts):
        at = ("mounts", index)
        sides = [re.sub(r"^\{(\w+)\}$", r"${\1}", side.strip()) for side in mount.split(":")]
        if len(sides) < 2 or sides[2:] not in ([], ["ro"], ["rw"]):
            source.lack(at, f"`{mount}` is not a mount", "write `/on/the/host:/in/the/job`, with `:ro` if you like")
            continue
        host, inside = (_folder(side, source, at, environ) for side in sides[:2])
        volume = {"mount": inside, "host_path": host, **({"read_only": True} if sides[2:] == ["ro"] else {})}
        if volume not in volumes.values():
            volumes[_unused(clean_name(PurePosixPath(inside).name)[:50], volumes)] = volume
    return volumes


def _images(config: _Config, source: Source) -> dict[str, str]:
    images = {}
    for role, image in config.containers.items():
        if image.startswith("dockerfile:") or _PLACEHOLDER.search(image):
            source.drop(("containers", role), f"build or find the image, and add it to `images` as `{role}`")
        else:
            images[role] = image
    return images


def _slurm(config: _Config, source: Source, environ: Mapping[str, str]) -> dict[str, Any]:
    _is_filled(config.account, source, ("account",), "name the Slurm account to charge")
    if config.partition:
        _is_filled(config.partition, source, ("partition",), "name the partition for GPU jobs")
    if config.dependency_type != "afterok":
        source.drop(("dependency_type",), "a stage runs only if its needs finished; `gather: true` runs after any end")
    if config.ssh_tunnel and config.ssh_tunnel.job_dir:
        job_dir = _folder(config.ssh_tunnel.job_dir, source, ("ssh_tunnel", "job_dir"), environ)
        if config.job_dir:
            source.drop(("job_dir",), "`ssh_tunnel.job_dir` is used, as in NeMo-Skills")
    else:
        job_dir = _folder(config.job_dir, source, ("job_dir",), environ)
    partitions = [name for name in (config.partition, config.cpu_partition) if name]
    if config.default_timeout and not partitions:
        source.drop(("default_timeout",), "limits go by partition, and none is named")
    limits = dict.fromkeys(partitions, config.default_timeout) | config.timeouts
    options: dict[str, Any] = {"mail-type": config.mail_type, "mail-user": config.mail_user}
    options |= _sbatch_options(config.extra_sbatch_args, source)
    if config.job_name_prefix:
        _is_filled(config.job_name_prefix, source, ("job_name_prefix",), "or remove it")
    ssh = _ssh(config.ssh_tunnel, source, environ) if config.ssh_tunnel else {}
    slurm = {
        "ssh": ssh,
        # NeMo-Skills' jobs inherited the PATH that it made. Ours start from the login environment.
        "setup": "pre_command" in ssh and f"if ! command -v srun >/dev/null; then\n{ssh['pre_command']}\nfi\n",
        "job_name_prefix": config.job_name_prefix,
        "job_dir": job_dir,
        "account": config.account,
        "partition": config.partition,
        "cpu_partition": config.cpu_partition,
        "max_time": {name: duration_text(seconds) for name, seconds in limits.items() if seconds},
        "gpu_request": config.disable_gpus_per_node and "none",
        "container": "pyxis",
        "options": {name: value for name, value in options.items() if value},
    }
    return {key: value for key, value in slurm.items() if value}


def _sbatch_options(arguments: list[str], source: Source) -> dict[str, Any]:
    """An option's value may follow it in the same entry or in the next."""
    options: dict[str, Any] = {}
    name = None
    for index, argument in enumerate(argument.strip() for argument in arguments):
        if found := re.fullmatch(r"(?s)(?:--([\w-]+)|-(\w))[= ]?\s*(.*)", argument):
            name = found[1] or _SHORT_OPTIONS.get(found[2], found[2])
            options[name] = found[3] or True
        elif name and options[name] is True:
            options[name] = argument
        else:
            source.lack(("extra_sbatch_args", index), f"`{argument}` is not an option", "write it as `--name=value`")
    return options


def _ssh(tunnel: _Tunnel, source: Source, environ: Mapping[str, str]) -> dict[str, Any]:
    _is_filled(tunnel.host, source, ("ssh_tunnel", "host"), "name the login node")
    ssh: dict[str, Any] = {"host": tunnel.host, **({"port": tunnel.port} if tunnel.port else {})}
    for key in ("user", "identity"):
        at = ("ssh_tunnel", key)
        if (text := getattr(tunnel, key)) and _is_filled(text, source, at, "or remove it, to use your SSH config"):
            ssh[key] = expand(re.sub(r"^\$(HOME|\{HOME\})/", "~/", text), source, at, environ)
    if tunnel.shell:
        source.drop(
            ("ssh_tunnel", "shell"), "commands run in the account's own shell, as they did: NeMo-Run ignores it"
        )
    if may_hold_secret(text := (tunnel.pre_command or "").strip()):
        why = "it seems to hold a secret; name that in `secrets`, and put the rest in `slurm.ssh.pre_command`"
        source.drop(("ssh_tunnel", "pre_command"), why)
    elif text:
        ssh["pre_command"] = text
    return ssh
