"""The way to the cluster: SSH, a login node, and submission by hand."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import trainstack
import yaml
from trainstack.diagnostics import Refusal
from trainstack.importers.skills import import_skills
from trainstack.spec.slurm import Ssh
from trainstack_backends.slurm.discover import discover
from trainstack_backends.slurm.doctor import examine
from trainstack_backends.slurm.login_node import LoginNode

import tools
from tests.slurm.sites import TRAINSTACK, plan_of
from tests.testbed import wait_until

HELD = {"script": "true", "slurm": {"options": {"hold": True}}}


def program(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


@pytest.fixture
def own_ssh(bed, tmp_path):
    """An `ssh` section with a connection of its own. Each login adds a line to the file `logins`."""
    counting = f"  PermitLocalCommand yes\n  LocalCommand echo >> {tmp_path}/logins\n"
    (tmp_path / "ssh_config").write_text((bed.folder / "ssh_config").read_text() + counting)
    return {"host": "login", "config": str(tmp_path / "ssh_config")}


def queued_in(bed, folder):
    return [line for line in bed.on_login(["squeue", "-h", "-o", "%Z"]).stdout.splitlines() if str(folder) in line]


@pytest.mark.parametrize("fault", ["connection drops", "submitter is killed"])
def test_a_submission_that_loses_its_answer_is_not_made_twice(run, bed, own_ssh, tmp_path, fault):
    before, after = ("sleep 1", "") if fault == "connection drops" else ("", "kill -9 $PPID")
    program(tmp_path / "bin/sbatch", f'touch {tmp_path}/began; {before}\n/usr/bin/sbatch "$@"\n{after}')
    python = program(tmp_path / "python", f'PATH={tmp_path}/bin:$PATH exec python3 "$@"')
    trial = run({"a": HELD}, ssh=own_ssh, python=python)
    with ThreadPoolExecutor() as pool:
        submitting = pool.submit(trial.submit)
        if fault == "connection drops":
            wait_until((tmp_path / "began").exists, "sbatch", interval=0.02)
            ssh, *options = trial.backend.workspace_command(["true"])[:-1]
            subprocess.run([ssh, "-O", "exit", *options], check=True)
        submitting.result()
    assert len(queued_in(bed, tmp_path)) == 1
    assert trial.jobs()["a"].state == "queued"
    assert (tmp_path / "logins").read_text().count("\n") == (2 if fault == "connection drops" else 1)


def test_a_jump_host_and_the_oldest_python_serve(run, own_ssh, tmp_path):
    config = tmp_path / "ssh_config"
    inner = config.read_text().replace("Host login", "Host inner")
    config.write_text(f"{config.read_text()}{inner}  ProxyJump login\n")
    python = tools.ensure("oldest-python") / "bin/python3"
    run({"a": {"gpus": 1, "script": "true"}}, ssh={**own_ssh, "host": "inner"}, python=str(python)).submit().succeeds(
        "a"
    )
    assert (tmp_path / "logins").read_text() == "\n\n"


def test_a_nemo_skills_config_keeps_its_prefix_and_its_pre_command(run, bed, tmp_path):
    program(tmp_path / "bin/sbatch", f'touch {tmp_path}/used; exec /usr/bin/sbatch "$@"')
    noisy = f"echo 'it'\\''s loaded!'; cat\nexport PATH={tmp_path}/bin:$PATH  # as a module would\n"
    config = {"executor": "slurm", "account": "a", "job_name_prefix": "nemo_skills: #1 "}
    config["ssh_tunnel"] = {"host": "login", "job_dir": "/jobs", "pre_command": noisy}
    (tmp_path / "skills.yaml").write_text(yaml.safe_dump(config))
    slurm = yaml.safe_load(import_skills(tmp_path / "skills.yaml").files["cluster.yaml"])["slurm"]
    carried = {key: slurm[key] for key in ("ssh", "setup", "job_name_prefix")}
    trial = run({"a": {"script": 'echo "$SLURM_JOB_NAME" > "$NOTES/name"'}}, **carried).submit()
    trial.succeeds("a")
    assert (tmp_path / "name").read_text() == f"nemo_skills: #1 {trial.submissions['a'].name}\n"
    assert (tmp_path / "used").exists()
    assert subprocess.check_output(trial.backend.workspace_command(["cat"]), input=b"data") == b"data"

    with pytest.raises(Refusal, match=r"(?s)no-such-module.*not found.*slurm\.ssh\.pre_command"):
        LoginNode(Ssh(host="login", pre_command="no-such-module"), "python3").call("configuration")


def test_a_changed_host_key_is_refused(run, bed, own_ssh, tmp_path):
    (tmp_path / "known_hosts").write_text(f"127.0.0.1 {(bed.folder / 'client_key.pub').read_text()}")
    config = tmp_path / "ssh_config"
    config.write_text(f"UserKnownHostsFile {tmp_path}/known_hosts\n{config.read_text()}")
    with pytest.raises(Refusal, match="Host key verification failed"):
        run({"a": HELD}, ssh=own_ssh)


def test_a_sweep_of_200_points_goes_over_one_connection(bed, site, own_ssh, pulumi_env, tmp_path):
    stages = {"a": {**HELD, "env": {"N": "${{ params.n }}"}}}
    plan_of(tmp_path, stages, site(ssh=own_ssh), params={"n": 0}, sweep={"n": list(range(200))})
    options = ["experiment.yaml", "--cluster", "cluster.yaml", "--yes"]
    try:
        bed.run([*TRAINSTACK, "up", *options, "--detach"], cwd=tmp_path)
        assert len(set(queued := queued_in(bed, tmp_path))) == len(queued) == 200
    finally:
        bed.run([*TRAINSTACK, "destroy", *options], cwd=tmp_path)
    assert queued_in(bed, tmp_path) == []
    assert (tmp_path / "logins").read_text() == "\n"


def test_on_a_login_node_the_shells_variables_do_not_reach_the_job(bed, site, pulumi_env, tmp_path):
    plan_of(tmp_path, {"a": {"script": f"env > {tmp_path}/seen"}}, site(ssh=None))
    shell = {"MINE": "marker", "SLURM_MINE": "marker", "SBATCH_EXPORT": "ALL", "SBATCH_PARTITION": "nowhere"}
    bed.on_login([*TRAINSTACK, "up", "experiment.yaml", "--cluster", "cluster.yaml", "--yes"], cwd=tmp_path, env=shell)
    seen = (tmp_path / "seen").read_text()
    assert "SLURM_JOB_ID" in seen and "marker" not in seen and "PULUMI" not in seen


def test_compiled_scripts_are_submitted_by_hand(bed, site, tmp_path):
    (tmp_path / "first.py").write_text("import os; print(os.environ['TOKEN'][::-1], file=open(os.environ['TO'], 'w'))")
    stages = {
        "first": {"code": ["first.py"], "command": "python3 first.py", "secrets": ["TOKEN"]},
        "second": {"needs": ["first"], "env": {"LONG": "x" * 70_000}, "script": 'cp "$TO" "$TO.${#LONG}"'},
    }
    plan_of(tmp_path, stages, site(), env={"TO": str(tmp_path / "seen")})
    subprocess.run([*TRAINSTACK, "compile", "--cluster", "cluster.yaml", "--out", "out"], cwd=tmp_path, check=True)
    subprocess.run(["shellcheck", tmp_path / "out/submit.sh"], check=True)
    assert "TOKEN" in bed.on_login([tmp_path / "out/submit.sh"], check=False).stderr
    first, again = (bed.on_login([tmp_path / "out/submit.sh"], env={"TOKEN": "abc"}).stdout for _ in range(2))
    assert first == again and len(first.splitlines()) == 2
    wait_until((tmp_path / "seen.70000").exists, "the second stage")

    def said(*arguments):
        done = bed.run([*TRAINSTACK, *arguments, "--cluster", "cluster.yaml"], cwd=tmp_path, check=False)
        return done.stdout + done.stderr

    assert "has deployed nothing" in said("status")
    assert "nothing to remove" in said("prune", ".", "--outdated", "--yes")


def test_a_prepared_script_needs_only_sbatch(bed, site, tmp_path):
    plan_of(tmp_path, {"a": {"script": f"touch {tmp_path}/ran"}}, site())
    subprocess.run([*TRAINSTACK, "compile", "--cluster", "cluster.yaml", "--out", "out"], cwd=tmp_path, check=True)
    bed.on_login([tmp_path / "out/submit.sh", "--prepare"])
    bed.on_login(["sbatch", *tmp_path.glob("out/*.sbatch")])
    wait_until((tmp_path / "ran").exists, "the job")


def problems(tmp_path, cluster):
    (tmp_path / "cluster.yaml").write_text(yaml.safe_dump(cluster))
    found = list(examine(*trainstack.load_cluster(tmp_path / "cluster.yaml")))
    assert any(each.severity == "note" for each in found)
    return [each.position.source_line.strip() for each in found if each.severity == "error"]


def test_a_discovered_cluster_passes_the_doctor(bed, tmp_path):
    cluster = discover("login")
    assert cluster["nodes"] == {"gpus": 8, "count": 2}
    assert cluster["slurm"] == {
        "ssh": "login",
        "partition": "batch",
        "max_time": {"batch": "4d"},
        "gpu_request": "gpus-per-node",
        "container": "none",
    }
    assert problems(tmp_path, cluster) == []


def test_the_doctor_points_at_each_wrong_line(bed, site, tmp_path):
    cluster = site(partition="batch", cpu_partition="cpus", max_time={"batch": "5d"}, container="pyxis")
    found = problems(tmp_path, {**cluster, "name": "site", "nodes": {"gpus": 16}})
    assert sorted(found) == ["batch: 5d", "container: pyxis", "cpu_partition: cpus", "gpus: 16"]
