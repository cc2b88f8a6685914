"""`decide`, over every mix of records and jobs that a small pipeline can be found in."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
import trainstack
from hypothesis import given, settings
from hypothesis import strategies as st
from trainstack.plan.submission import first_submissions, job_name
from trainstack.spec.document import parse_document
from trainstack_backends.backend import Job, Tag
from trainstack_backends.decide import decide
from trainstack_backends.deployment import Entry
from trainstack_backends.observe import Observed, RunRecord
from trainstack_backends.operations import carry_on, handovers

PLAN = trainstack.plan_experiment(
    parse_document(
        """
        name: decided
        sweep: {n: [1, 2]}
        stages:
          prepare: {command: a, shards: 2}
          train: {command: "b ${{ params.n }}", needs: [prepare]}
          pick: {command: c, needs: [train], gather: true}
          report: {command: d, needs: [pick]}
        """,
        "experiment.yaml",
    ),
    "local",
    stack="dev",
)
ENTRIES = {key: Entry.of(PLAN, step, SimpleNamespace(agent_path=str)) for key, step in PLAN.steps.items()}


def record(key, verdicts, attempt=1, live=False):
    def shard(state):
        verdict = state and {"state": state, "reason": ""}
        progress = {"running": live and not state, "seconds": 1, "restarts": 0}
        return {
            "attempt": attempt,
            "verdict": verdict,
            "progress": progress,
            "holder": "" if live else None,
            "earlier": [],
        }

    header = {"identity": ENTRIES[key].identity, "experiment": "decided", "stack": "dev", "stage": ENTRIES[key].stage}
    return RunRecord(header, [shard(state) for state in verdicts], {})


def job(key, state, attempt=1, **tag):
    step = PLAN.steps[key]
    found = replace(Tag(key, step.identity, attempt, step.revision, "me", "now"), **tag)
    return Job(job_name("decided", "dev", step.stage, found.identity, attempt), found, state, reason="why")


def observed(jobs=(), **records):
    return Observed(list(jobs), {ENTRIES[key].folder: each for key, each in records.items()}, ENTRIES)


@st.composite
def worlds(draw):
    jobs, records = [], {}
    for key, step in PLAN.steps.items():
        attempt = draw(st.integers(1, 2))
        state = draw(st.sampled_from([None, "held", "queued", "running", "ended", "dropped"]))
        if state:
            jobs.append(
                job(key, state, draw(st.integers(1, attempt)), revision=draw(st.sampled_from([step.revision, "old"])))
            )
        if attempt > 1 or draw(st.booleans()):
            verdicts = [
                draw(st.sampled_from([None, None, "finished", "failed", "stopped"])) for _ in range(step.shards)
            ]
            records[key] = record(key, verdicts, attempt, live=state == "running")
    return observed(jobs, **records)


@settings(derandomize=True, max_examples=500, deadline=None)
@given(worlds())
def test_up_never_repeats_ended_work_or_touches_a_running_job_and_a_second_up_does_nothing(world):
    decision = decide(PLAN, ENTRIES, world, "me")

    assert all(each in decision.keep for each in world.jobs if each.state == "running")
    assert not any(each in decision.keep for each in decision.cancel)
    for submission in decision.submit:
        found = world.record_of(ENTRIES[submission.step.key])
        assert submission.shards and not (found and any(found.shard_states[shard] for shard in submission.shards))
        assert set(submission.after) <= decision.pending.keys()

    new = [Job(each.name, Tag.of(each, "me", "later"), "held" if each.after else "queued") for each in decision.submit]
    again = decide(PLAN, ENTRIES, replace(world, jobs=decision.keep + new), "me")
    assert (again.submit, again.cancel) == ([], [])
    assert sorted(each.name for each in again.keep) == sorted(each.name for each in decision.keep + new)


def test_a_first_up_submits_what_compile_prints():
    assert decide(PLAN, ENTRIES, observed(), "me").submit == first_submissions(PLAN)


def test_new_settings_resubmit_a_queued_job_and_the_held_jobs_behind_it_last_first():
    jobs = [job("prepare", "queued", revision="old"), *(job(key, "held") for key in list(PLAN.steps)[1:])]

    decision = decide(PLAN, ENTRIES, observed(jobs), "me")

    assert [each.step.key for each in decision.submit] == list(PLAN.steps)
    assert decision.cancel == jobs[::-1]


def test_a_started_job_that_is_between_nodes_counts_as_running():
    earlier = record("prepare", [None, None])
    earlier = replace(earlier, header={**earlier.header, "identity": "earlier"})
    world = Observed([job("prepare", "queued", identity="earlier")], {"/earlier": earlier}, {})

    with pytest.raises(trainstack.Refusal, match="prepare is running, and this would replace it"):
        decide(PLAN, ENTRIES, world, "me")


def test_continue_cancels_no_job_that_has_started_before_its_target_says_so():
    queued, old = job("report", "queued"), ENTRIES["report"]
    live = record("report", [None], live=True)
    live.shards[0]["holder"] = queued.name
    world = observed([queued], report=live)
    moves = handovers([replace(old, identity="new", folder="/new")], world, unfinished_only=True)

    with pytest.raises(trainstack.Refusal, match="report is running"):
        carry_on(None, moves, world)
