import json
import subprocess

import pytest
from click.testing import CliRunner
from trainstack import plan_experiment
from trainstack_cli.main import main

# trainstack starts the cluster, keeps the logs and knows when the command has ended.
REPLACED = {"CONTAINER_ENTRYPOINT", "SCRIPT_COMMAND", "SCHEDULER_LOG", "DONE_MARKER"}


def convert(file, folder):
    result = CliRunner().invoke(main, ["import", "curator", str(file), "--out", str(folder), "--nodes", "2"])
    assert result.exit_code == 0, result.output
    volumes = "volumes: {w: {mount: /lustre, claim: w}}"
    (folder / "c.yaml").write_text(f"name: c\nworkspace: /lustre\n{volumes}\nkubernetes: {{context: c}}")
    return plan_experiment(folder / "experiment.yaml", folder / "c.yaml").steps["curate"].roles[0], result.output


@pytest.mark.parametrize(("device", "gpus"), [("cpu", 0), ("gpu", 8)])
def test_the_command_sees_what_curator_gave_it(device, gpus, shared, tmp_path):
    samples = shared / "data/formats/curator"
    role, said = convert(samples / f"made-{device}.json", tmp_path)
    expected = json.loads((samples / f"made-{device}.expected-env.json").read_text())
    if device == "cpu":
        expected["RMM_WORKER_POOL_SIZE"] = "0.9"
    assert {name: role.env[name] for name in expected.keys() - REPLACED}.items() <= expected.items()
    assert (role.launcher, role.nodes, role.gpus) == ("dask", 2, gpus)
    assert "`container_entrypoint` is not carried over" in said
    assert ("TRAINSTACK_DASK_WORKER_PER_CPU" in role.env) == bool(role.spec.slurm) == (device == "cpu")

    program, *arguments = expected["SCRIPT_COMMAND"].strip('"').split()
    (tmp_path / program).write_text('#!/bin/sh\nprintf "%s\\n" "$@"')
    (tmp_path / program).chmod(0o755)
    env = {**role.env, "PATH": f"{tmp_path}:/usr/bin:/bin", "LOGDIR": tmp_path, "PROFILESDIR": tmp_path}
    assert subprocess.check_output(role.command, env=env, text=True).splitlines() == arguments


@pytest.mark.parametrize("shards", [1, 2])
@pytest.mark.parametrize(
    ("job_dir", "is_kept"),
    [("/lustre/a", True), ("${{ output }}/a", True), ("a", True), ("/lustre2/a", False), ("/data/a", False)],
)
def test_a_job_dir_that_no_volume_keeps_is_found_at_its_line(job_dir, is_kept, shards, tmp_path):
    volumes = "volumes: {w: {mount: /lustre, claim: w}, d: {mount: /data, claim: d, read_only: true}}"
    (tmp_path / "c.yaml").write_text(f"name: c\nworkspace: /lustre\n{volumes}\nkubernetes: {{context: c}}")
    stage = f"recipe: curator\n    shards: {shards}\n    with:\n      script_command: a\n      job_dir: {job_dir}"
    (tmp_path / "e.yaml").write_text(f"name: e\nstages:\n  a:\n    {stage}")
    found = plan_experiment(tmp_path / "e.yaml", tmp_path / "c.yaml").warnings
    assert [(each.code, each.position.line) for each in found] == ([] if is_kept else [("job-dir-not-kept", 8)])


def test_yaml_is_read_as_typed_and_an_unknown_key_is_reported(tmp_path):
    (tmp_path / "in.yaml").write_text(
        "script_command: a ${{x}}\nlibcudf_cufile_policy: OFF\nadd_device: false\nnovel: 1"
    )
    role, said = convert(tmp_path / "in.yaml", tmp_path)
    assert role.env["LIBCUDF_CUFILE_POLICY"] == "OFF"
    assert role.command[4].endswith('a ${{x}} --scheduler-file="$SCHEDULER_FILE"')
    assert "`novel` is not carried over" in said


def test_a_comment_in_json_hides_no_key(tmp_path):
    text = (
        '// mine\n{"script_command": "a http://b /* c */", /* two\n lines */\n // it\'s "big"\n "device": "gpu"} // end'
    )
    (tmp_path / "in.json").write_text(text)
    role, _ = convert(tmp_path / "in.json", tmp_path)
    assert role.env["DEVICE"] == "gpu" and "a http://b /* c */" in role.command[4]
