"""Who may use a job's Dask cluster."""

import http.client
import json
import os
import socket
import ssl
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
import trainstack_runner
from hypothesis import given, settings
from hypothesis import strategies as st
from trainstack_runner.certificate import key_and_certificate
from trainstack_runner.launch_dask import _prepare
from trainstack_runner.launching import Launch, Peer

import tools
from tests.lifecycle.project import PROGRAMS
from tests.testbed import wait_until

HANDSHAKE = """
import ssl, sys
def end(purpose, server_side, incoming, outgoing):
    context = ssl.create_default_context(purpose, cafile=sys.argv[1])
    context.load_cert_chain(sys.argv[1])
    context.check_hostname, context.verify_mode = False, ssl.CERT_REQUIRED
    context.verify_flags |= ssl.VERIFY_X509_STRICT | 0x4000  # which checks a root's own signature
    return context.wrap_bio(incoming, outgoing, server_side)
up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
client, server = end(ssl.Purpose.SERVER_AUTH, False, down, up), end(ssl.Purpose.CLIENT_AUTH, True, up, down)
for side in (client, server) * 3:
    try:
        side.do_handshake()
    except ssl.SSLWantReadError:
        pass
assert client.getpeercert() and server.getpeercert()
"""


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.uuids())
def test_any_token_gives_a_key_that_passes_strict_checks(tmp_path_factory, token):
    path = tmp_path_factory.getbasetemp() / "dask.pem"
    path.write_text(key_and_certificate(token.hex))
    exec(HANDSHAKE.replace("sys.argv[1]", repr(str(path))), {})


@pytest.mark.parametrize("python", ["oldest-python", "python313"])
def test_each_python_makes_the_same_key_and_accepts_it(python, tmp_path):
    path, runner = tmp_path / "dask.pem", Path(trainstack_runner.__file__).parent
    making = (
        "import certificate, sys, pathlib; pathlib.Path(sys.argv[1]).write_text(certificate.key_and_certificate('a'))"
    )
    subprocess.run([tools.ensure(python) / "bin/python3", "-B", "-c", making + HANDSHAKE, path], cwd=runner, check=True)
    assert path.read_text() == key_and_certificate("a") != key_and_certificate("b")


def prepare(folder):
    peer = Peer("127.0.0.1", [])
    launch = Launch([], False, 1, 0, 1, 0, peer, [peer], "token", str(folder))
    return _prepare(SimpleNamespace(launch=launch, folder=launch.scratch))


def test_a_broken_connection_takes_no_other_with_it(workload_python, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("print('the image has its own')")
    monkeypatch.setattr(os, "environ", {"PYTHONPATH": str(tmp_path)})
    prepare(tmp_path)
    command = [workload_python, PROGRAMS / "break_beside_dask.py", tmp_path / "dask.pem"]
    assert subprocess.check_output(command, env=os.environ, text=True) == "the image has its own\nstill open\n"


def greets(address, key):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if key:
        context.load_cert_chain(key)
    host, port = address.removeprefix("tls://").split(":")
    assert host == "127.0.0.1"
    try:
        with context.wrap_socket(socket.create_connection((host, int(port)), 30)) as link:
            return bool(link.recv(1))
    except (ssl.SSLError, ConnectionResetError):
        return False


def test_only_the_job_can_use_its_cluster(job, workload_python, tmp_path):
    """As a Curator stage whose `job_dir` cannot be written, and to which Slurm gave two CPUs on one node."""
    folder = tmp_path / "file/job"
    folder.parent.touch()
    env = dict.fromkeys(("SCHEDULER_FILE", "TRAINSTACK_DASK_SCHEDULER_FILE"), f"{folder}/logs/scheduler.json")
    env |= {"JOB_DIR": str(folder), "PROFILESDIR": f"{folder}/profiles", "PATH": f"{workload_python.parent}:/bin"}
    env |= {"TRAINSTACK_DASK_PROTOCOL": "tcp", "TRAINSTACK_DASK_WORKER_PER_CPU": "1", "SLURM_CPUS_ON_NODE": "2"}
    command = ["python3", str(PROGRAMS / "describe_dask.py")]
    role = {"launcher": "dask", "command": command, "nodes": 1, "processes": 1, "start_in_output": True, "env": env}
    runner = job.start("", roles=[role])
    wait_until(lambda: (job.output / "report.json").exists() or runner.poll() is not None, "the report", timeout=120)
    report = json.loads((job.output / "report.json").read_text())
    assert (report["sums"], report["plain_client"]) == ([3, 3, 3], "refused")
    assert report["profiles"] == f"{job.output}/shard-0/profiles"
    assert len(report["servers"]) == 1 + 2 * min(2, len(os.sched_getaffinity(0)))

    key, other_key = Path(report["key"]), tmp_path / "other.pem"
    other_key.write_text(key_and_certificate("another job's token"))
    for address in report["servers"]:
        assert [greets(address, each) for each in (key, other_key, None)] == [True, False, False]
    for port in report["web_ports"]:
        for page in ("/info/main/logs.html", "/metrics"):
            web = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
            web.request("GET", page)
            assert web.getresponse().status == 404
            web.close()
    assert (key.stat().st_mode & 0o777, key.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    secret = key.read_text().partition("PRIVATE KEY-----\n")[2][:60]
    assert not [path for path in job.output.rglob("*") if path.is_file() and secret in path.read_text()]

    (job.output / "done").touch()
    assert runner.wait(60) == 0 and not key.exists()


@pytest.mark.parametrize(
    ("env", "protocol", "warned"),
    [
        ({"TRAINSTACK_DASK_TLS": "0"}, "tcp", True),
        ({"TRAINSTACK_DASK_PROTOCOL": "ucx"}, "ucx", True),
        ({"TRAINSTACK_DASK_PROTOCOL": "tls"}, "tls", False),
        ({"DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT": "mine.pem"}, "tls", False),
    ],
)
def test_a_stage_can_do_without_the_key(env, protocol, warned, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(os, "environ", dict(env))
    assert prepare(tmp_path) == ["--host=127.0.0.1", f"--protocol={protocol}"]
    assert not [name for name in os.environ.keys() - env.keys() if "__TLS__" in name]
    assert ("no authentication" in capsys.readouterr().err) == warned
