"""Plans as Kubernetes objects."""

from __future__ import annotations

from typing import TYPE_CHECKING

from trainstack.plan.submission import first_submissions
from trainstack.targets.kubernetes.stack import Stack
from trainstack.targets.kubernetes.workloads import job_objects
from trainstack.targets.kubernetes.yaml_text import as_yaml
from trainstack.targets.settings import runner_settings

if TYPE_CHECKING:
    from trainstack.plan.model import Plan


def compile_plan(plan: Plan) -> dict[str, str]:
    stack = Stack(plan)
    submissions = first_submissions(plan)
    secrets = sorted({name for step in plan.steps.values() for role in step.roles for name in role.secrets})
    shared = [stack.service(), stack.runner_config_map(), *(stack.secret(name, "[secret]") for name in secrets)]
    jobs = (made for job in submissions for made in job_objects(stack, job, runner_settings(plan, job).variable))
    files = {"shared.yaml": as_yaml(shared), "jobs.yaml": as_yaml(jobs)}
    if any(job.after or len(job.step.roles) > 1 for job in submissions):
        from trainstack.targets.kubernetes.release import Watched, release_object

        release, _ = release_object(stack, [Watched.new(stack, job) for job in submissions])
        files["release.yaml"] = as_yaml([release])
    return files
