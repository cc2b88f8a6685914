"""A stage that waits for a stage of another stack."""

from tests.testbed import wait_until

FIRST = """
    stages:
      train:
        env: {GATE: "${{ workspace }}/gate"}
        script: |
          until [ -s "$GATE" ]; do sleep 0.2; done
          echo weights > "$TRAINSTACK_OUTPUT/model"
          exit "$(cat "$GATE")"
"""


def test_it_is_held_then_blocked_and_runs_once_the_other_stack_has_finished(project):
    project.experiment(FIRST)
    project.pulumi("up")
    train = project.status()["train"]
    where = f"experiment: {project.name}, stack: dev, identity: {train['identity']}, output: {train['output']}"
    project.write(
        "later.yaml",
        f"""
        name: {project.name}
        image: {project.image}
        upstream:
          train: {{{where}}}
        stages:
          score: {{command: [cp, "${{{{ stages.train.output }}}}/model", "${{{{ output }}}}"]}}
        """,
    )
    project.add_stack("later", experiment="later.yaml")
    project.pulumi("up", stack="later")
    score = project.status("later")["score"]
    assert (score["state"], score["reason"]) == ("held", "it waits for train in stack dev")

    (project.workspace / "gate").write_text("3")
    wait_until(lambda: project.status("later")["score"]["reason"] == "train in stack dev failed", "the failure")
    assert not (project.output(score) / "model").exists()

    (project.workspace / "gate").write_text("")
    project.trainstack("retry", "--detach")
    project.pulumi("up", stack="later")
    (project.workspace / "gate").write_text("0")
    project.trainstack("wait", stack="later")
    assert (project.output(score) / "model").read_text() == "weights\n"
