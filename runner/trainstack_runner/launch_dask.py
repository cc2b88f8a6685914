"""Starts a Dask scheduler on node 0 and workers on every node, and runs the command once they have all joined."""

from __future__ import annotations

import json
import os
import shutil
from contextlib import suppress

from .certificate import key_and_certificate
from .launch_cluster import ClusterFailed, Node, run_node
from .launching import Launch
from .output import say

_DASK = ["python3", "-m", "dask"]
_TLS = "DASK_DISTRIBUTED__COMM__TLS__"
# Dask's web pages show logs and call stacks to anyone. Its servers cannot be turned off, only emptied.
_NO_HTTP = ["--no-dashboard", "--dashboard-address=127.0.0.1:0"]
_WAIT_FOR_WORKERS = """
import sys, distributed
with distributed.Client(sys.argv[1]) as client:
    client.wait_for_workers(int(sys.argv[2]))
"""


def run(launch: Launch) -> int:
    return run_node(launch, _run_first, _run_other)


def _run_first(node: Node) -> int:
    launch = node.launch
    network = _prepare(node)
    scheduler_file = os.path.abspath(_setting("SCHEDULER_FILE") or f"{node.folder}/scheduler.json")
    _start_scheduler(node, scheduler_file, network)
    address = node.wait_for("the Dask scheduler", lambda: _read_address(scheduler_file))
    _start_workers(node, address, network)
    links = [node.give_order(peer, address) for peer in launch.peers[1:]]
    # A node that ends before it answers fails the group itself.
    count = _worker_count(launch) + sum(int(link.makefile("rb").readline() or 1) for link in links)
    node.wait_for_probe(f"{count} Dask workers", _WAIT_FOR_WORKERS, address, str(count))
    os.environ.update(DASK_SCHEDULER_ADDRESS=address, DASK_SCHEDULER_FILE=scheduler_file)
    return node.run(launch.command)


def _run_other(node: Node) -> int:
    network = _prepare(node)
    address, link = node.take_order()
    link.sendall(b"%d\n" % _worker_count(node.launch))
    _start_workers(node, address, network)
    return node.serve()


def _prepare(node: Node) -> list[str]:
    """Sets what the daemons and the command inherit, and returns the daemons' network options."""
    _ensure_job_dir()
    protocol = (_setting("PROTOCOL") or "tcp").rstrip(":/")
    if protocol == "tcp" and _setting("TLS") != "0":
        protocol = "tls"
        if f"{_TLS}SCHEDULER__CERT" not in os.environ:
            _use_own_key(node)
        os.environ.setdefault("DASK_DISTRIBUTED__COMM__DEFAULT_SCHEME", "tls")
    if protocol == "tls":
        _customise_python(node)
    elif protocol != "wss" and node.launch.node == 0:
        say(f"Dask over {protocol} has no authentication: whoever reaches its ports can run code in this job")
    place = _option("--interface", "INTERFACE") or [f"--host={node.launch.me.address}"]
    return [*place, f"--protocol={protocol}"]


def _use_own_key(node: Node) -> None:
    """Dask gets a path, since it shows its settings in logs and reports.

    Encryption is not made a requirement: a TLS port accepts nothing else, and a program may have other clusters too.
    """
    path = f"{node.folder}/dask.pem"
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w", encoding="ascii") as file:
        file.write(key_and_certificate(node.launch.token))
    names = [f"{role}__{part}" for role in ("SCHEDULER", "WORKER", "CLIENT") for part in ("CERT", "KEY")]
    os.environ.update({_TLS + name: path for name in ("CA_FILE", *names)})


def _customise_python(node: Node) -> None:
    folder = f"{node.folder}/site"
    os.mkdir(folder)
    shutil.copyfile(f"{os.path.dirname(__file__)}/dask_site.py", f"{folder}/sitecustomize.py")
    os.environ["PYTHONPATH"] = f"{folder}:{os.environ['PYTHONPATH']}" if os.environ.get("PYTHONPATH") else folder


def _ensure_job_dir() -> None:
    """Curator's `job_dir` holds only the scheduler file and profiles, so any folder serves."""
    old = os.environ.get("JOB_DIR", "")
    if _setting("SCHEDULER_FILE") != f"{old}/logs/scheduler.json":
        return
    with suppress(OSError):
        os.makedirs(f"{old}/logs", exist_ok=True)
    if not os.access(f"{old}/logs", os.W_OK):
        new = f"{os.environ['TRAINSTACK_OUTPUT']}/shard-{os.environ['TRAINSTACK_SHARD']}"
        say(f"cannot write to {old}, so the job_dir is {new}")
        for name in ("JOB_DIR", "LOGDIR", "PROFILESDIR", "SCHEDULER_FILE", "TRAINSTACK_DASK_SCHEDULER_FILE"):
            if name in os.environ and os.environ[name].startswith(old):
                os.environ[name] = new + os.environ[name][len(old) :]


def _start_scheduler(node: Node, scheduler_file: str, network: list[str]) -> None:
    os.makedirs(os.path.dirname(scheduler_file), exist_ok=True)
    with suppress(FileNotFoundError):
        os.remove(scheduler_file)
    options = [f"--scheduler-file={scheduler_file}", f"--port={node.launch.me.ports[2]}", *network]
    options += _option("--dashboard-address", "DASHBOARD") or _NO_HTTP
    env = {} if _setting("DASHBOARD") else {"DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES": "[]"}
    if _uses_gpus(node.launch):
        env["DASK_DISTRIBUTED__COMM__UCX__CREATE_CUDA_CONTEXT"] = "True"
        if pool := _setting("SCHEDULER_RMM_POOL_SIZE"):
            env["DASK_DISTRIBUTED__RMM__POOL_SIZE"] = pool
    node.start("the Dask scheduler", [*_DASK, "scheduler", *options], env)


def _start_workers(node: Node, address: str, network: list[str]) -> None:
    launch = node.launch
    options = [f"--name=node-{launch.node}", f"--local-directory={node.folder}", *network]
    options += _option("--memory-limit", "MEMORY_LIMIT")
    options += ["--no-dashboard"] if _setting("DASHBOARD") else _NO_HTTP
    env = {} if _setting("DASHBOARD") else {"DASK_DISTRIBUTED__WORKER__HTTP__ROUTES": "[]"}
    if _uses_gpus(launch):
        command = ["dask-cuda-worker"]
        if pool := _option("--rmm-pool-size", "RMM_POOL_SIZE"):
            options += [*pool, "--rmm-async"]
        if _setting("CUDF_SPILL") == "1":
            options.append("--enable-cudf-spill")
    else:
        command = [*_DASK, "worker", f"--nworkers={_worker_count(launch)}"]
    node.start("the Dask worker", [*command, address, *options], env)


def _worker_count(launch: Launch) -> int:
    """On this node. Only Slurm gives a job CPUs that its `cpus` did not ask for."""
    if _uses_gpus(launch):
        return launch.gpus
    if launch.processes == 1 and _setting("WORKER_PER_CPU") == "1":
        return min(int(os.environ.get("SLURM_CPUS_ON_NODE", "1")), len(os.sched_getaffinity(0)))
    return launch.processes


def _read_address(scheduler_file: str) -> str | None:
    with suppress(FileNotFoundError, ValueError), open(scheduler_file, encoding="utf-8") as file:
        return str(json.load(file)["address"])
    return None


def _uses_gpus(launch: Launch) -> bool:
    device = _setting("DEVICE") or ("gpu" if launch.gpus else "cpu")
    if device not in ("cpu", "gpu"):
        raise ClusterFailed(f"TRAINSTACK_DASK_DEVICE is {device!r}; it must be cpu or gpu")
    if device == "gpu" and not launch.gpus:
        raise ClusterFailed("TRAINSTACK_DASK_DEVICE is gpu, but the stage has no `gpus`")
    return device == "gpu"


def _setting(name: str) -> str:
    return os.environ.get(f"TRAINSTACK_DASK_{name}", "")


def _option(flag: str, name: str) -> list[str]:
    return [f"{flag}={_setting(name)}"] if _setting(name) else []
