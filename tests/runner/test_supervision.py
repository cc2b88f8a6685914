"""What the runner does when ranks fail, vanish, wait or are told to leave."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

from trainstack_runner import exits
from trainstack_runner.launching import runner_command
from trainstack_runner.needs import unmet_needs
from trainstack_runner.record import LEASE_SECONDS, new_header

import tools
from tests.testbed import wait_until

RUNNER = Path(exits.__file__).parent
WAITING = "echo $$ >> pids; until [ -e finish ]; do sleep 0.05; done"
SAVING = """
import signal, time
def save(*_):
    time.sleep(0.5); print("saving"); open("saved", "w").write("yes"); raise SystemExit(0)
signal.signal(signal.SIGTERM, save); open("ready", "w").write("yes"); time.sleep(60)
"""


def is_alive(pid):
    return Path(f"/proc/{pid}").exists()


def test_a_finished_stage_exits_at_once(job):
    assert job.start("echo ran >> ran").wait() == exits.ENDED
    assert job.start("echo ran >> ran").wait() == exits.ENDED

    assert job.lines("ran") == ["ran"]
    assert job.verdict()["exits"] == {"0": 0}


def test_a_stage_whose_needs_are_unmet_never_starts(job, tmp_path):
    code = job.start("echo ran >> ran", needs=[{"output": str(tmp_path / "earlier"), "identity": "other"}]).wait()

    assert (code, job.output.exists()) == (exits.NEEDS_UNMET, False)


def test_another_identitys_folder_is_left_alone(job):
    job.start("echo one >> ran").wait()

    assert job.start("echo two >> ran", identity="other").wait() == exits.FAILED
    assert job.lines("ran") == ["one"]


def test_a_script_stops_at_a_failure_inside_a_pipe(job):
    assert job.start("(exit 3) | cat; echo on >> ran").wait() == exits.FAILED

    assert (job.verdict()["reason"], job.lines("ran")) == ("rank 0 exited with code 3", [])


def test_a_rank_without_its_peers_gives_its_node_back(job):
    for task in (0, 1):
        assert job.start(WAITING, task, nodes=2, start_timeout=1).wait() == exits.QUEUE_AGAIN

    assert job.verdict() is None and job.lines("pids") == []


def test_a_second_job_gives_way_to_a_live_lease(job):
    job.start(WAITING)
    wait_until(lambda: job.lines("pids"), "the first job")

    assert job.start(WAITING, job="second").wait() == exits.QUEUE_AGAIN
    assert len(job.lines("pids")) == 1


def test_a_killed_runs_claim_expires(job):
    job.record.claim(
        new_header({"identity": "id", "experiment": "e", "stack": "s", "stage": "train", "shard_count": 1})
    )
    lease = job.record.shard(0).lease().take_over()
    lease.renew({"job": "killed", "address": "127.0.0.1", "port": 1})
    os.utime(lease.folder, (0, time.time() - LEASE_SECONDS))

    assert job.start("true").wait() == exits.ENDED


def test_killing_the_leader_outright_leaves_no_process_and_costs_no_restart(job):
    script = f"setsid sleep 600 & echo $! >> pids; {WAITING}"
    leader, follower = (job.start(script, task, nodes=2) for task in (0, 1))
    wait_until(lambda: len(job.lines("pids")) == 4, "both ranks")

    leader.kill()
    wait_until(lambda: not any(map(is_alive, job.lines("pids"))), "every process to end")
    (job.output / "finish").touch()

    assert (job.start(script, 0, nodes=2).wait(), follower.wait()) == (exits.ENDED, exits.ENDED)
    assert job.record.shard(0).attempt().progress()["restarts"] == 0


def test_a_rank_that_is_killed_again_and_again_fails_the_stage(job):
    leader = job.start(WAITING, 0, nodes=2)
    for round in range(1, 6):
        follower = job.start(WAITING, 1, nodes=2)
        wait_until(lambda count=2 * round: len(job.lines("pids")) == count, "both ranks", interval=0.02)
        follower.kill()

    assert leader.wait() == exits.FAILED
    assert "rank 1 was killed outright 5 times" in job.verdict()["reason"]


def test_sigterm_reaches_a_trainer_inside_a_pipe_and_its_clean_exit_is_not_a_finish(job):
    rank = job.start(f"python3 -c '{SAVING}' | tee log; echo on >> ran")
    wait_until(lambda: job.lines("ready"), "the trainer")

    rank.send_signal(signal.SIGTERM)

    assert (rank.wait(), job.verdict()) == (exits.QUEUE_AGAIN, None)
    assert (job.lines("saved"), job.lines("log"), job.lines("ran")) == (["yes"], ["saving"], [])


def test_a_trainer_that_ignores_sigterm_is_killed_after_its_grace(job):
    rank = job.start(f"trap '' TERM; {WAITING}", stop_grace=1)
    wait_until(lambda: job.lines("pids"), "the trainer")

    job.record.shard(0).attempt().request_stop("asked")

    assert (rank.wait(), job.verdict()["state"], job.verdict()["exits"]) == (exits.FAILED, "stopped", {"0": 137})


def test_the_time_limit_counts_running_time_across_requeues(job):
    rank = job.start(WAITING, time_limit=3)
    wait_until(lambda: job.lines("pids"), "the trainer")
    time.sleep(1)
    rank.send_signal(signal.SIGUSR1)
    rank.wait()
    used = job.record.shard(0).attempt().progress()["seconds"]

    assert used >= 1
    assert job.start(WAITING, time_limit=3).wait() == exits.FAILED
    assert job.record.shard(0).attempt().progress()["seconds"] >= 3


def test_a_failed_shard_fails_the_job_only_once_the_others_have_ended(job):
    script = 'exit "$((TRAINSTACK_SHARD == 0))"'

    assert [job.start(script, task, shard_count=2).wait() for task in (0, 1)] == [exits.ENDED, exits.FAILED]
    assert [shard.state() for shard in job.record.shards()] == ["failed", "finished"]


def test_a_group_of_forty_starts_together(job):
    ranks = [job.start('echo "$NODE_RANK" >> ranks', task, nodes=40) for task in range(40)]

    assert {rank.wait() for rank in ranks} == {exits.ENDED}
    assert sorted(map(int, job.lines("ranks"))) == list(range(40))


def test_a_restart_after_a_stall_has_the_whole_timeout_again(job):
    script = '[ "$TRAINSTACK_RESTARTS" = 1 ] || sleep 600; sleep 0.5'

    assert job.start(script, stall_timeout=2, restarts=1).wait() == exits.ENDED


def test_the_oldest_python_runs_a_group(job):
    job.python = tools.ensure("oldest-python") / "bin/python3"

    ranks = [job.start('[ "$TRAINSTACK_RESTARTS" = 1 ]', task, nodes=2, restarts=1) for task in (0, 1)]

    assert [rank.wait() for rank in ranks] == [exits.ENDED] * 2
    imports = "; ".join(f"import trainstack_runner.{path.stem}" for path in RUNNER.glob("[a-z]*.py"))
    subprocess.run([job.python, "-B", "-S", "-c", imports], cwd=RUNNER.parent, check=True)


def test_a_stop_that_comes_with_the_start_is_not_lost():
    launch = {
        "launcher": "none",
        "env": {},
        "folder": None,
        "command": ["sleep", "600"],
        "is_script": False,
        "token": "",
    }
    launch |= {"nodes": 1, "node": 0, "processes": 1, "gpus": 0, "me": ["", []], "peers": []}

    for _ in range(10):
        with subprocess.Popen(runner_command("keeper"), stdin=subprocess.PIPE) as keeper:
            keeper.stdin.write(f"{json.dumps(launch)}\nstop\n".encode())
            keeper.stdin.flush()
            assert keeper.wait(20) == 128 + signal.SIGTERM


def test_unfinished_upstream_work_stops_a_first_start_and_no_later_one(job, tmp_path):
    upstream = [{"output": str(tmp_path / "elsewhere"), "identity": "other"}]
    assert unmet_needs({"output": str(job.output), "upstream": upstream}) == [upstream[0]["output"]]
    job.start("true").wait()
    assert unmet_needs({"output": str(job.output), "upstream": upstream}) == []
