"""The release step, as one pod and as an Argo Workflow."""

from trainstack.targets.kubernetes import names

from tests.kubernetes.sites import gated
from tests.testbed import wait_until

RELEASE = f"{names.HELPER}=release"
NO_PYTHON = "test.invalid/busybox:1"


def test_argo_runs_stages_in_order_and_a_failure_blocks_the_rest(site):
    site.bed.controller("argo")
    site.configure(order="argo")
    site.write(
        {
            "first": {"script": gated("go", "echo first >> /ws/order")},
            "second": {"needs": "first", "script": "echo 'second {{workflow.name}}' >> /ws/order; false"},
            "third": {"needs": "second", "script": "echo third >> /ws/order"},
            "report": {"needs": "third", "gather": True, "script": "echo report >> /ws/order"},
        }
    )
    site.up()
    site.reach("go")
    wait_until(lambda: [pod for pod in site.items("pods", RELEASE) if pod["status"]["phase"] == "Running"], "a task")
    site.kubectl("delete", "pods", "--selector", RELEASE)
    site.open("go")

    status = wait_until(
        lambda: (found := site.items("workflows")[0]["status"]).get("finishedAt") and found, "Argo", 180, 1
    )
    tasks = {
        node["displayName"]: node["phase"] for node in status["nodes"].values() if node["type"] in ("Retry", "Skipped")
    }
    assert tasks == {"first": "Succeeded", "second": "Failed", "third": "Omitted", "report": "Succeeded"}
    assert (site.workspace / "order").read_text() == "first\nsecond {{workflow.name}}\nreport\n"
    assert site.jobs()["third"].state == "held"
    assert site.changes() == []


def test_a_deleted_release_step_is_made_again_and_records_a_job_that_could_not_start(site):
    site.write(
        {
            "first": {"script": gated("go")},
            "second": {"needs": "first", "image": NO_PYTHON, "script": "true"},
            "third": {"needs": "second", "script": "true"},
            "report": {"needs": ["second", "third"], "gather": True, "script": "true"},
        }
    )
    site.up()
    site.kubectl("delete", "job", names.release_name(site.stack), "--cascade=foreground")
    site.open("go")
    assert site.ended("first") == "finished"
    assert "`trainstack up` makes the release step again" in site.reasons()["second"]
    site.up()

    assert site.ended("report") == "finished"
    assert site.record("second").shard(0).attempt().verdict()["reason"].startswith("its image has no python3")
    assert site.jobs()["third"].state == "held"
    wait_until(lambda: site.items("jobs", RELEASE)[0]["status"].get("succeeded"), "the release step to end")
    assert site.changes() == []


def test_a_service_frees_its_gpus_when_its_clients_job_is_deleted(site):
    roles = {"actor": {"script": gated("go")}, "critic": {"service": True, "gpus": 1, "script": "sleep 600"}}
    site.write({"align": {"roles": roles}})
    site.up()
    site.reach("go")
    site.kubectl("delete", "jobs", "--selector", f"{names.ROLE}=0")
    assert site.ended("align") == "failed"
    wait_until(lambda: site.jobs()["align"].state == "ended", "the critic to end")


def test_up_makes_a_role_that_an_interrupted_up_left_out(site):
    roles = {"actor": {"script": "true"}, "critic": {"service": True, "script": "sleep 600"}}
    site.write({"first": {"script": gated("go")}, "align": {"needs": "first", "roles": roles}})
    site.up()
    site.kubectl("delete", "jobs", "--selector", f"{names.ROLE}=1")
    site.up()
    assert [found["spec"]["suspend"] for found in site.jobs()["align"].handle.manifests] == [True, True]
    site.open("go")
    assert site.ended("align") == "finished"
