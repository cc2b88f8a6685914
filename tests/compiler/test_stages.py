import pytest
import trainstack

SWEEP = """
    sweep: {lr: [0.1, 1e-2], seed: [1, 2]}
    stages:
      prepare: {command: run}
      train:
        needs: prepare
        command: run ${{ params.lr }}
      test:
        command: run ${{ stages.train.output }} ${{ params.seed }}
      pick:
        needs: [test]
        gather: true
        command: run ${{ points }}
      publish: {needs: [pick], command: run}
"""


def test_only_stages_that_depend_on_a_swept_param_multiply(project):
    steps = project.plan(SWEEP).steps
    tests = tuple(f"test[lr={lr},seed={seed}]" for lr in ("0.1", "1e-2") for seed in (1, 2))
    assert list(steps) == ["prepare", "train[lr=0.1]", "train[lr=1e-2]", *tests, "pick", "publish"]
    assert (steps[tests[2]].needs, steps[tests[2]].params) == (("train[lr=1e-2]",), {"lr": 0.01, "seed": 1})
    assert steps[tests[2]].roles[0].command == ["run", steps["train[lr=1e-2]"].output, "1"]
    assert steps["pick"].needs == tests
    assert steps["pick"].roles[0].command == ["run", f"{steps['pick'].output}/.trainstack/points.json"]
    assert len({step.identity for step in steps.values()}) == len(steps)


@pytest.mark.parametrize(
    ("override", "code"),
    [
        ("sweep.unused=[1]", "unused-sweep"),
        ("sweep.seed=[1, 1]", "repeated-point"),
        ("sweep.seed=[]", "bad-value"),
        ("stages.pick.env.A=${{ params.lr }}", "swept-gather"),
        ("stages.pick.env.A=${{ stages.train.output }}", "bad-reference"),
        ("stages.pick.needs=[]", "misplaced-key"),
        ("stages.train.output=/ws/one", "output-clash"),
        ("stages.prepare.needs=publish", "cycle"),
        ("stages.prepare.after=nothing", "dangling-reference"),
    ],
)
def test_a_sweep_that_would_not_do_what_it_says_is_refused(project, override, code):
    assert [found for found, _ in project.errors(SWEEP, override)] == [code]


def test_roles_take_defaults_from_the_stage_and_a_service_is_never_first(project):
    step = project.plan("""
        env: {A: top, B: top, C: top}
        secrets: [ONE]
        stages:
          a:
            gpus: 2
            env: {B: stage, C: stage}
            time_limit: 1h
            optional_secrets: [ONE, MAYBE]
            roles:
              critic: {service: true, command: "serve ${{ gpus }}", image: other, gpus: 4}
              learner:
                command: learn ${{ gpus }} at=${{ roles.critic.host }}
                env: {C: role}
                secrets: [TWO]
    """).steps["a"]
    learner, critic = step.roles
    assert learner.command == ["learn", "2", ["at=", {"ref": "roles.critic.host"}]]
    assert (learner.env, learner.image) == ({"A": "top", "B": "stage", "C": "role"}, "img:1")
    assert (learner.secrets, learner.optional_secrets) == (("ONE", "TWO"), ("MAYBE",))
    assert (critic.command, critic.image, critic.processes, step.gpus, step.time_limit) == (
        ["serve", "4"],
        "other",
        4,
        6,
        3600,
    )


@pytest.mark.parametrize(
    ("stage", "code"),
    [
        ("{command: a, script: b}", "not-exactly-one"),
        ("{nodes: 2}", "not-exactly-one"),
        ("{comand: a}", "unknown-key"),
        ("{command: []}", "bad-value"),
        ("", "wrong-type"),
        ("{roles: {}}", "wrong-type"),
        ("{command: a, with: {b: c}}", "misplaced-key"),
        ("{command: a, service: true}", "misplaced-key"),
        ("{command: a, shared: true, output: /ws/a}", "misplaced-key"),
        ("{roles: {r: {command: a, restarts: 1}}}", "misplaced-key"),
        ("{roles: {r: {command: a, service: true}}}", "misplaced-key"),
        ("{roles: {r.s: {command: a}}}", "bad-name"),
        ("{roles: {'': {command: a}}}", "bad-name"),
        ("{command: a, files: {../b: c}}", "bad-name"),
        ("{command: a, env: {A-B: c}}", "bad-name"),
        ("{command: a, done_when: /ws/b}", "bad-path"),
        ("{command: a, output: relative}", "bad-path"),
        ("{command: a, output: /ws}", "bad-path"),
        ("{command: a, output: /ws2/x}", "output-not-writable"),
        ("{command: a, output: /ws/../x}", "output-not-writable"),
        ("{command: a, output: /ws/data/x}", "output-not-writable"),
        ("{command: a, output: '/ws/${{ shard }}'}", "bad-reference"),
        ("{command: a, gpus: 9}", "too-many-gpus"),
        ("{command: a, gpus: 8, nodes: 5}", "too-many-nodes"),
        ("{command: a, memory: 2Ti}", "node-too-small"),
        ("{command: a, memory: 1Gi, shm: 2Gi}", "shm-over-memory"),
        ("{command: a, env: {T: x}, secrets: [T]}", "variable-clash"),
        ("{command: a, env: {TRAINSTACK_OUTPUT: x}}", "variable-clash"),
        ("{command: a, image: null}", "missing-image"),
        ("{command: a, image: 'https://example.com/a'}", "bad-image"),
        ("{command: python a.py, launcher: torchrun}", "launched-twice"),
        (f"{{command: a {'x' * 140_000}}}", "text-too-long"),
    ],
    ids=lambda value: value[:60],
)
def test_each_mistake_gets_one_error(project, stage, code):
    assert project.errors(f"stages:\n  a: {stage}") == [(code, 2)]


def test_an_output_is_compared_by_path_component(project):
    assert project.step("command: a\noutput: //ws/x/").output == "/ws/x"
    assert project.step("command: a\noutput: /ws/database").output == "/ws/database"


def test_every_problem_of_both_files_is_found_in_one_run(project):
    spec = """
        stages:
          a:
            command: run ${{ params.x }}
            gpus: 16
            memory: 1GB
            restart: 1
            needs: [b]
            needs: [b]
          b: {command: a | b, needs: [a, c]}
    """
    own = [("dangling-reference", 3), ("bad-quantity", 5), ("unknown-key", 6), ("cycle", 7), ("duplicate-key", 8)]
    own += [("shell-syntax", 9), ("dangling-reference", 9)]
    assert set(project.errors(spec)) == {*own, ("too-many-gpus", 4)}
    project.write("clusters/bad.yaml", "name: bad\nworkspace: /ws\nkubernets: {}")
    assert set(project.errors(spec, cluster="bad")) == {*own, ("unknown-key", 3)}


def test_a_problem_at_every_point_is_reported_once(project):
    assert [code for code, _ in project.errors(SWEEP, "stages.test.gpus=9")] == ["too-many-gpus"]


def test_a_warning_that_every_stage_gets_is_shown_once(project):
    stages = "".join(f"  s{n}: {{command: run, ignore: nonsense}}\n" for n in range(9))
    assert [one.message[-13:] for one in project.problems(f"stages:\n{stages}")] == ["(in 9 places)"]


def test_ignore_silences_warnings_and_estimates_of_its_own_stage_only(project):
    found = project.problems("""
        x-big: &big {command: a, memory: 2Ti, gpus: 9}
        stages:
          a: {<<: *big, ignore: [node-too-small, too-many-gpus]}
          b: {command: a, memory: 3Ti}
    """)
    codes = [(one.code, one.position.line) for one in found if one.code.endswith(("small", "gpus", "ignore"))]
    assert codes == [("too-many-gpus", 1), ("bad-ignore", 3), ("node-too-small", 4)]


def test_a_credential_in_env_is_pointed_out_and_not_printed(project):
    (problem,) = project.problems("env: {HF_TOKEN: hf_0123456789abcdefgh}\nstages: {a: {command: run}}")
    assert problem.code == "secret-in-env"
    assert "hf_0123" not in str(trainstack.Refusal(problem))


def test_a_script_that_the_job_will_not_have_is_pointed_out(project):
    project.write("train.py")
    for keys, cure in [("python train.py", "add `code: .`"), ("python trian.py, code: .", "did you mean `train.py`?")]:
        assert [one.help for one in project.problems(f"stages: {{a: {{command: {keys}}}}}")] == [cure]
    assert project.problems("stages: {a: {command: python ./train.py, code: .}}") == []


def test_gpu_hours(project):
    plan = project.plan(SWEEP, "stages.test.gpus=4", "stages.test.shards=3", "stages.test.time_limit=90m")
    assert str(trainstack.gpu_hours(plan)) == "at most 72 GPU-hours"
    assert trainstack.gpu_hours(project.plan(SWEEP, "stages.train.gpus=1")) == (0, ("train",))


@pytest.mark.parametrize("cluster", ["plain", "dgx", "hpc", "local"])
@pytest.mark.parametrize("example", ["hello", "llama", "pipeline", "ppo"])
def test_the_reference_examples_compile(shared, example, cluster):
    files = trainstack.compile_experiment(shared / "design/examples" / example / "experiment.yaml", cluster)
    assert files
    assert all(files.values())


FOLLOWER = """
    upstream:
      train: {experiment: base, stack: main, identity: 012345678901, output: /ws/base}
    stages:
      score: {command: "run ${{ stages.train.output }}"}
      tidy: {command: run, after: [train]}
"""


def test_an_upstream_stage_is_part_of_identity_only_where_it_is_needed(project):
    steps = project.plan(FOLLOWER).steps
    changed = project.plan(FOLLOWER, "upstream.train.identity=aaaaaaaaaaaa").steps
    alone = project.plan(FOLLOWER, "stages.tidy.after=[]").steps["tidy"]

    assert steps["score"].roles[0].command == ["run", "/ws/base"]
    assert [(step.needs, list(step.upstream)) for step in steps.values()] == [((), ["train"])] * 2
    assert steps["score"].identity != changed["score"].identity
    assert len({(step.identity, step.revision) for step in (steps["tidy"], changed["tidy"], alone)}) == 1


@pytest.mark.parametrize(
    ("override", "code"),
    [
        ("upstream.train.identity=latest", "bad-name"),
        ("upstream.train.output=base", "bad-path"),
        ("upstream.train.stack=../main", "bad-name"),
        ("stages={train: {command: run}, next: {command: run, after: train}}", "bad-name"),
        ("stages.score.gather=true", "misplaced-key"),
        ("stages={alone: {command: run}}", "unused-upstream"),
    ],
)
def test_a_mistake_in_upstream_is_refused(project, override, code):
    assert [found for found, _ in project.errors(FOLLOWER, override)] == [code]
