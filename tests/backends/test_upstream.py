"""What `up` does with a step that waits for another stack."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
import trainstack
from trainstack.plan.submission import first_submissions, stack_name
from trainstack.spec.document import parse_document
from trainstack_backends.backend import Job, Tag
from trainstack_backends.decide import decide
from trainstack_backends.deployment import Entry, deployment_text
from trainstack_backends.observe import Observed
from trainstack_backends.outputs import _users
from trainstack_backends.states import step_states

from tests.backends.test_decide import ENTRIES, job, observed, record

PREPARE = ENTRIES["prepare"]
UPSTREAM = {"experiment": "decided", "stack": "dev", "identity": PREPARE.identity, "output": PREPARE.output}


def follower(*overrides, alone=False):
    text = f"{{name: later, upstream: {{prepare: {UPSTREAM}}}, stages: {{use: {{command: a, after: [prepare]}}}}}}"
    text = "{name: later, stages: {use: {command: a}}}" if alone else text
    plan = trainstack.plan_experiment(parse_document(text, "later.yaml"), "local", stack="dev", overrides=overrides)
    return plan, {"use": Entry.of(plan, plan.steps["use"], SimpleNamespace(agent_path=str))}


FOLLOWING, ALONE = follower(), follower(alone=True)
[FIRST] = first_submissions(FOLLOWING[0])
QUEUED = observed([job("prepare", "queued", submitted="1")])
FINISHED = observed(prepare=record("prepare", ["finished"] * 2))


def world(other, state=None, deployed=FOLLOWING, records=None):
    jobs = [Job(FIRST.name, Tag.of(FIRST, "me", "2"), state)] if state else []
    return Observed(jobs, {**other.records, **(records or {})}, deployed[1], {stack_name("decided", "dev"): other})


def test_a_first_up_submits_what_compile_prints():
    assert decide(*FOLLOWING, world(QUEUED), "me").submit == [FIRST]
    assert FIRST.after == (f"../{stack_name('decided', 'dev')}/{QUEUED.jobs[0].name}",)


@pytest.mark.parametrize(
    ("wanted", "found", "waits"),
    [
        (FOLLOWING, world(FINISHED), False),
        (FOLLOWING, world(observed([job("prepare", "queued", submitted="3")]), "held"), True),
        (FOLLOWING, world(QUEUED, "queued", ALONE), True),
        (FOLLOWING, world(QUEUED, "dropped"), True),
        (ALONE, world(QUEUED, "held"), False),
    ],
)
def test_a_job_is_submitted_to_wait_for_what_it_now_must(wanted, found, waits):
    [submission] = decide(*wanted, found, "me").submit
    assert bool(submission.after) == waits


@pytest.mark.parametrize(
    ("wanted", "found"),
    [
        (FOLLOWING, world(QUEUED, "held")),
        (FOLLOWING, world(FINISHED, "held")),
        (FOLLOWING, world(FINISHED, "queued", ALONE)),
        (ALONE, world(FINISHED, "queued")),
        (FOLLOWING, world(QUEUED, "running", ALONE)),
    ],
)
def test_a_job_that_is_right_as_it_is_keeps_its_place(wanted, found):
    decision = decide(*wanted, found, "me")
    assert (decision.keep, decision.submit, decision.cancel) == (found.jobs, [], [])


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        (observed(prepare=record("prepare", ["finished", "failed"])), "failed"),
        (observed(), "has no job"),
        (Observed([], {}, {"prepare": replace(PREPARE, identity="new")}), "now has the identity new"),
    ],
)
def test_nothing_is_submitted_behind_a_step_that_will_not_finish(other, reason):
    decision = decide(*FOLLOWING, world(other), "me")
    assert decision.submit == []
    assert [each.message.partition(", so")[0] for each in decision.warnings] == [f"prepare in stack dev {reason}"]


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        ("stack=other", "no other stack of that name has deployed `decided`"),
        ("identity=aaaaaaaaaaaa", f"now has the identity {PREPARE.identity}"),
        ("output=/elsewhere", f"has the output {PREPARE.output}"),
    ],
    ids=["stack", "identity", "output"],
)
def test_a_new_entry_that_names_nothing_is_refused_with_what_is_wrong(mistake, said):
    with pytest.raises(trainstack.Refusal) as refusal:
        decide(*follower(f"upstream.prepare.{mistake}"), world(QUEUED), "me")
    assert [(each.code, said in each.message) for each in refusal.value.diagnostics] == [("unknown-upstream", True)]


def test_a_run_that_is_between_nodes_does_not_care_what_the_other_stack_has_done_since():
    entry = FOLLOWING[1]["use"]
    started = replace(record("prepare", [None]), header={"identity": entry.identity})
    found = world(Observed([], {}, {}), "queued", records={entry.folder: started})
    assert step_states([entry], found)["use"].state == "queued"

    rerun = observed([job("prepare", "queued", submitted="3")])
    assert decide(*FOLLOWING, world(rerun, "queued", records={entry.folder: started}), "me").submit == []
    [again] = decide(*FOLLOWING, world(rerun, records={entry.folder: started}), "me").submit
    assert again.after


def test_an_upstream_output_is_in_use_while_a_step_waits_to_read_it():
    found = world(FINISHED, "queued")
    assert _users(step_states(found.deployed.values(), found))[PREPARE.folder] == "later/dev/use"


def test_a_deployment_without_upstream_is_stored_as_it_always_was():
    assert "upstream" not in deployment_text(ALONE[1].values())
