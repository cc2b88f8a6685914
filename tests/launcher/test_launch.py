"""`launch` with real Pulumi and torchrun, and a stand-in for NeMo."""

import json
import os
import subprocess
from pathlib import Path

from click.testing import CliRunner
from trainstack_cli.commands.launch import command

HERE = Path(__file__).parent


def launch_line(folder, workload_python, *arguments):
    overrides = [f"launcher_scripts_path={folder}", f"+nemo_path={HERE / 'nemo'}"]
    overrides.append(f"+env_vars.PATH={workload_python.parent}:/usr/bin:/bin")
    return ["trainstack", "launch", str(HERE / "conf"), *overrides, *arguments]


def runs(folder, name):
    return json.loads((folder / f"results/{name}/results/checkpoint.json").read_text())


def stacks(folder):
    return sorted(path.name.removeprefix("Pulumi.").partition("-")[0] for path in folder.glob("stacks/Pulumi.*"))


def test_a_dry_run_prints_the_script_and_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    line = [str(HERE / "conf"), f"launcher_scripts_path={tmp_path}"]
    result = CliRunner().invoke(command, line, env={"NEMO_LAUNCHER_DEBUG": "1"})
    assert result.exit_code == 0 and "#SBATCH --job-name=team-tiny" in result.output
    assert not list(tmp_path.iterdir())


def test_a_half_trained_run_resumes_and_a_changed_one_needs_continue(tmp_path, pulumi_env, workload_python):
    (tmp_path / "key").write_text("hunter2\nsecond line\n")
    common = ["cluster_type=interactive", "training.trainer.accelerator=cpu", f"wandb_api_key_file={tmp_path}/key"]
    common += ["training.trainer.devices=1", "training.trainer.max_time='00:00:00:03'"]
    env = {**os.environ, "SLURM_NTASKS": "1"}

    def launch(*arguments):
        line = launch_line(tmp_path, workload_python, *common, *arguments)
        result = subprocess.run(line, cwd=tmp_path, env=env, capture_output=True, text=True)
        return result.returncode, result.stdout + result.stderr

    status, said = launch("stages=[training,peft]")
    assert status == 1 and "Stopped at max_time" in said and "training in stack tiny-" in said, said
    assert not (tmp_path / "results/lora_tiny/results/checkpoint.json").exists()

    status, said = launch("stages=[peft]")
    assert status == 1 and "--no-wait" in said, said
    status, said = launch()
    assert status == 0 and "`lora_tiny.peft` was to follow" in said, said
    assert [(run["step"], run["key"]) for run in runs(tmp_path, "tiny")] == [(2, 7), (4, 7)]

    status, said = launch("stages=[peft,training]", "training.trainer.max_steps=6")
    assert status == 1 and "(changed: trainer.max_steps)" in said and "Run lora_tiny" not in said, said
    assert "--continue" in said, said
    (hold := tmp_path / "results/tiny.hold").touch()
    try:
        assert launch("training.trainer.max_steps=6", "training.trainer.max_time=null", "--continue", "-d")[0] == 0
        assert launch("stages=[peft]", "--detach")[0] == 0
        [stack] = tmp_path.glob(".trainstack/launches/lora_tiny*")
        shown = subprocess.check_output(["trainstack", "status", "--stack", stack.name], cwd=tmp_path, text=True)
        assert "it waits for training in stack tiny-" in shown
    finally:
        hold.unlink()
    subprocess.run(["trainstack", "wait", "--stack", stack.name], cwd=tmp_path, check=True)
    assert [run["step"] for run in runs(tmp_path, "tiny")] == [2, 4, 6]
    assert len(runs(tmp_path, "lora_tiny")) == 1
    assert stacks(tmp_path) == ["lora_tiny.peft", "tiny"]
    assert stack.name in subprocess.run(["trainstack", "status"], cwd=tmp_path, capture_output=True, text=True).stderr
    assert not any(b"hunter2" in file.read_bytes() for file in tmp_path.rglob("*.*") if file.is_file())


def test_no_wait_starts_a_run_from_what_an_unfinished_one_has_saved(tmp_path, pulumi_env, workload_python):
    line = launch_line(tmp_path, workload_python, "cluster_type=interactive", "training.trainer.accelerator=cpu")
    line += ["training.trainer.devices=1", "training.trainer.max_time='00:00:00:03'"]
    assert subprocess.run([*line, "stages=[training,peft]"], cwd=tmp_path).returncode == 1
    assert not (tmp_path / "results/lora_tiny/results/checkpoint.json").exists()

    subprocess.run([*line, "stages=[peft]", "--no-wait"], cwd=tmp_path, check=True)
    assert ([run["step"] for run in runs(tmp_path, "tiny")], len(runs(tmp_path, "lora_tiny"))) == ([2], 1)


def test_runs_that_share_a_stack_stay_in_it(tmp_path, pulumi_env, workload_python):
    line = launch_line(tmp_path, workload_python, "cluster_type=interactive", "stages=[training,peft]")
    line += ["training.trainer.accelerator=cpu", "training.trainer.devices=1"]
    (tmp_path / "results").mkdir()
    (hold := tmp_path / "results/tiny.hold").touch()
    try:
        subprocess.run(["trainstack", "import", "launcher", *line[2:], "--out", "."], cwd=tmp_path, check=True)
        subprocess.run(["trainstack", "up", "--cluster", "cluster.yaml", "--detach"], cwd=tmp_path, check=True)
        jobs = {path: path.read_text() for path in tmp_path.glob("results/.trainstack/jobs/*/*/job.json")}
        subprocess.run([*line, "--detach"], cwd=tmp_path, check=True)
        assert {path: path.read_text() for path in tmp_path.glob("results/.trainstack/jobs/*/*/job.json")} == jobs
        assert (len(jobs), stacks(tmp_path)) == (2, ["tiny.lora_tiny.peft"])
    finally:
        subprocess.run(["trainstack", "destroy", "--cluster", "cluster.yaml", "--yes"], cwd=tmp_path)
        hold.unlink()


def test_runs_keep_their_order_on_slurm_when_one_is_launched_again_alone(
    tmp_path, pulumi_env, workload_python, slurm_bed
):
    overrides = ["container=null", "training.trainer.num_nodes=2"]
    overrides += ["training.trainer.devices=1", "cluster.exclusive=false", "cluster.mem=1"]

    def launch(*arguments):
        slurm_bed.on_login(launch_line(tmp_path, workload_python, *overrides, *arguments), cwd=tmp_path, timeout=120)
        return {path: json.loads(path.read_text())["parts"] for path in tmp_path.glob("results/**/job.json")}

    (tmp_path / "results").mkdir()
    (hold := tmp_path / "results/tiny.hold").touch()
    jobs = launch("stages=[training,peft]", "--detach")
    assert len(jobs) == 2 and launch("stages=[peft]", "--detach") == jobs
    hold.unlink()
    assert launch("stages=[training,peft]") == jobs
    assert [run["job"] for name in ("tiny", "lora_tiny") for run in runs(tmp_path, name)] == [
        "team-tiny",
        "team-lora_tiny",
    ]
