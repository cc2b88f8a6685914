"""What a user sees of `import launcher`."""

import gzip
import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from trainstack import plan_experiment
from trainstack.diagnostics import Refusal
from trainstack.importers.launcher import shell
from trainstack.importers.launcher.convert import Converter, convert
from trainstack.importers.launcher.tree import Tree
from trainstack.targets import compile_plan
from trainstack_cli.commands.import_launcher import command

CONF = Path(__file__).parent / "conf"
ON_KUBERNETES = ["cluster=k8s_v2", "+cluster.context=test", "base_results_dir=/work/results", "data_dir=/work/data"]


def imported(*overrides, conf=CONF):
    return convert(Tree(conf, ["launcher_scripts_path=/l", *overrides]))


def errors(*overrides):
    with pytest.raises(Refusal) as refusal:
        imported(*overrides)
    return [each for each in refusal.value.diagnostics if each.severity == "error"]


@pytest.fixture
def real(shared):
    return lambda *overrides: imported(*overrides, conf=shared / "data/launcher/conf")


def run_script(step, folder, **variables):
    """Runs a step's script here, with its files in a folder."""
    [role] = step.roles
    for name, text in step.files.items():
        (folder / name).write_text(text)
    env = {name: value.replace(f"{step.output}/.trainstack/files", str(folder)) for name, value in role.env.items()}
    env |= {"PATH": os.environ["PATH"], "TRAINSTACK_OUTPUT": str(folder), **variables}
    return subprocess.run(["bash", "-eo", "pipefail", "-c", role.script], env=env, capture_output=True, text=True)


def test_the_written_spec_is_this_and_plans_as_the_import_did(tmp_path):
    """A change to the text changes identities, so that `launch` would refuse to resume users' runs."""
    overrides = ["launcher_scripts_path=/l", "training.trainer.max_time='00:00:09:00'"]
    result = CliRunner().invoke(command, [str(CONF), *overrides, "--out", str(tmp_path)])
    assert result.exit_code == 0, result.output
    for name in ("experiment.yaml", "cluster.yaml"):
        assert (tmp_path / name).read_text() == (CONF.parent / "expected" / name).read_text()
    step = plan_experiment(tmp_path / "experiment.yaml", tmp_path / "cluster.yaml").steps["training"]
    assert step.identity == imported(*overrides).plan.steps["training"].identity


@pytest.mark.parametrize(
    ("override", "code"),
    [
        ("training.trainer.devices=16", "too-many-gpus"),
        ("training.trainer.num_nodes=0", "launcher-config"),
        ("training.model.global_batch_size=7", "indivisible-batch"),
        ("training.run.time_limit=2days", "bad-duration"),
        ("training.run.time_limit=14400", "launcher-config"),
        ("training.run.name='my run'", "bad-name"),
        ("training.trainer.max_time=4h", "launcher-config"),
        ("+training.run.ntasks_per_node=1", "launcher-task-count"),
        ("training.trainer.devises=4", "launcher-config"),
        ("training=gpt3/tinny", "launcher-config"),
        ("training.run.name=a,b", "launcher-config"),
        ("training.run.name=[", "launcher-config"),
        ("training.run.name=${nothing}", "launcher-config"),
        ("stages=[trianing]", "launcher-unknown-type"),
        ("stages=[data_preparation]", "launcher-config"),
        ("cluster_type=k8s", "launcher-config"),
        ("launcher_scripts_path=???", "fill-in"),
    ],
)
def test_a_mistake_is_shown_in_its_override(override, code):
    assert (code, override) in [(each.code, each.position.source_line) for each in errors(override)]


def test_a_mistyped_key_is_told_the_nearest():
    [problem] = errors("training.trainer.max_step=4")
    assert problem.help.startswith("Did you mean `training.trainer.max_steps`?")


def test_a_mistake_is_shown_in_the_users_own_file():
    [problem] = errors("training.trainer.num_nodes=3")
    assert problem.position[:3] == (str(CONF / "training/gpt3/tiny.yaml"), 20, 22)


@pytest.mark.parametrize(("path", "held"), [("//work/x", True), ("/work2/x", False), ("/work/../x", False)])
def test_paths_are_matched_to_volumes_by_component(path, held):
    overrides = [*ON_KUBERNETES, f"training.model.data.data_prefix=[1,{path}]"]
    if held:
        assert imported(*overrides).plan.cluster.workspace == "/work/results"
    else:
        assert [each.code for each in errors(*overrides)] == ["launcher-off-volume"]


def test_the_current_context_and_its_namespace_are_written_down(tmp_path, monkeypatch):
    contexts = [{"name": "lab", "context": {"namespace": "team"}}]
    (tmp_path / "config").write_text(json.dumps({"current-context": "lab", "contexts": contexts}))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    cluster = imported(ON_KUBERNETES[0], *ON_KUBERNETES[2:]).plan.cluster
    assert (cluster.kubernetes.context, cluster.kubernetes.namespace) == ("lab", "team")


def test_sbatch_lines_are_valid_and_keep_the_name_and_singleton():
    plan = imported("cluster.exclusive=false", "cluster.nodelist=[a,b]", "cluster.mem=1.5", "+cluster.qos=high").plan
    lines = {line for text in compile_plan(plan).values() for line in text.splitlines() if line.startswith("#SBATCH")}
    wanted = ["nodelist=a,b", "mem=1536MB", "qos=high", "job-name=team-tiny"]
    assert {f"#SBATCH --{option}" for option in wanted} <= lines
    assert not any("exclusive" in line for line in lines)
    assert "singleton" in "".join(compile_plan(plan).values())


def test_a_run_has_one_stack_and_is_the_same_work_whatever_it_is_launched_with():
    converter = Converter(Tree(CONF, ["launcher_scripts_path=/l", "stages=[training,peft]"]))
    training, peft = (each.plan for each in converter.apart({}))
    assert converter.together().plan.steps["peft"].needs == ("training",)
    assert [(other.stack, other.identity) for other in peft.steps["peft"].upstream.values()] == [
        (training.stack, training.steps["training"].identity)
    ]
    for stage, plan in (("training", training), ("peft", peft)):
        alone = imported(f"stages=[{stage}]").plan
        works = {(each.stack, each.steps[stage].identity, each.steps[stage].revision) for each in (plan, alone)}
        assert len(works) == 1
    assert training.stack != peft.stack


def test_runs_in_their_own_stacks_keep_the_identities_and_order_of_one_experiment(shared):
    overrides = ["launcher_scripts_path=/l", "stages=[data_preparation,training,conversion,peft,evaluation]"]
    converter = Converter(Tree(shared / "data/launcher/conf", [*overrides, "peft=llama/squad"]))
    together = converter.together().plan.steps
    apart = {key: step for each in converter.apart({}) for key, step in each.plan.steps.items()}
    assert {key: (step.identity, {*step.needs, *step.upstream}) for key, step in apart.items()} == {
        key: (step.identity, {*step.needs}) for key, step in together.items()
    }
    # SQuAD may have been fetched long ago, and then would hold nothing back.
    assert set(together["peft"].needs) == {"conversion", "peft-squad"}
    assert together["training"].needs == ("data_preparation-preprocess",)


def test_a_conversion_is_new_work_when_its_training_or_its_version_changes(real):
    changes = ["debug=false", "training.trainer.max_steps=9", "++conversion.run.version=2"]
    plans = [real("stages=[training,conversion]", change).plan for change in changes]
    assert len({plan.steps["conversion"].identity for plan in plans}) == 3


def test_every_value_to_fill_in_is_named_at_once(real):
    with pytest.raises(Refusal) as refusal:
        real("stages=[peft]", "peft=llama/sft")
    assert "Add `peft.model.data.train_ds.file_names=...`." in [each.help for each in refusal.value.diagnostics]
    assert [each.position.source_line.count("???") for each in refusal.value.diagnostics] == [1, 1]


def test_secrets_stay_out_of_what_is_written():
    result = imported("+env_vars.HF_TOKEN=hunter2", "++env_vars={MY_API_KEY: hunter2}", "wandb_api_key_file=/key")
    assert set(result.plan.steps["training"].roles[0].secrets) == {"HF_TOKEN", "MY_API_KEY", "WANDB_API_KEY"}
    assert "hunter2" not in str([result.imported, compile_plan(result.plan)])


def test_c_job_prints_what_hydra_does():
    result = CliRunner().invoke(command, [str(CONF), "-c", "job", "-p", "training.model.optim"])
    assert result.output == "# @package training.model.optim\nlr: 0.0001\nbetas:\n- 0.9\n- 0.95\n"
    result = CliRunner().invoke(command, [str(CONF), "launcher_scripts_path=/l", "-c", "job", "--resolve"])
    assert yaml.safe_load(result.output)["peft"]["run"]["results_dir"] == "/l/results/lora_tiny"


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.sampled_from([*"'\"\\ \n$`;#{}é*", "${{", "$(id)"])).map("".join))
def test_any_text_is_one_argument_of_a_script(text):
    line = shell.call("printf", "%s", text * 9)
    assert "${{" not in line
    assert subprocess.run(["bash", "-c", line], capture_output=True, text=True).stdout == text * 9


KEYS = "training training.run training.run.name training.trainer training.trainer.devices training.model stages cluster"
KEYS += " training.model.tensor_model_parallel_size training.exp_manager.explicit_log_dir training.trainer.max_time"
KEYS += " env_vars env_vars.X container container_mounts cluster.mem cluster.volumes cluster.srun_args data_dir"


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.sampled_from(KEYS.split()), st.sampled_from(["null", "0", "-1", "true", "x", "[a]", "/"]), st.booleans())
def test_any_wrong_value_gives_a_spec_or_a_diagnostic(key, value, on_kubernetes):
    try:
        assert imported(*ON_KUBERNETES * on_kubernetes, f"++{key}={value}").plan.steps
    except Refusal as refusal:
        assert all(each.help for each in refusal.diagnostics)


def test_another_stage_neither_follows_nor_needs_the_training_group(real):
    for training in ("training=gpt3/175b_mlperf", "~training"):
        [role] = real("stages=[rlhf_rm]", training).plan.steps["rlhf_rm"].roles
        assert "NVTE" not in role.script and not role.spec.slurm.srun_args


def test_the_helm_cluster_needs_no_cluster_type(real):
    nfs = ["cluster=k8s", "+cluster.context=test", "cluster.nfs_server=nas", "cluster.nfs_path=/l"]
    plan = real("stages=[training]", "training=gpt3/175b", "cluster.dns_policy=Default", *nfs).plan
    manifests = "".join(compile_plan(plan).values())
    assert all(text in manifests for text in ("server: nas", "nvidia.com/hostdev", "IPC_LOCK", "dnsPolicy: Default"))


def test_every_curation_sub_step_imports_and_later_stages_read_its_output(real):
    groups = "[lang_separation_and_cleaning,filter_quality,fuzzy_deduplication,task_decontamination]"
    retained = "++data_curation.common_crawl.quality_filtering.output_retained_document_dir=/l/good"
    steps = real("stages=[data_curation,training]", f"data_curation.stages={groups}", retained).plan.steps
    assert len(steps) == 17
    assert "lang_separated/EN" in steps["data_curation-text_cleaning"].files["tool.sh"]
    assert "--input-data-dir=/l/good" in steps["data_curation-find_matching_ngrams"].files["tool.sh"]
    assert steps["data_curation-jaccard_compute"].roles[0].spec.slurm.partition is None
    assert "/l/data/task_deduped/" in steps["training"].files["config.yaml"]


@pytest.mark.parametrize("status", [0, 3])
def test_a_curation_tool_decides_its_jobs_result(real, tmp_path, status):
    folder = tmp_path / "nemo_launcher/collections"
    folder.mkdir(parents=True)
    (folder / "run_dask_stage.sh").write_text(f'prepare_task_data() {{ return {status}; }}; . "$RUNSCRIPT"; true')
    plan = real("stages=[data_curation]", "data_curation=sft/curate_sft", f"launcher_scripts_path={tmp_path}").plan
    result = run_script(plan.steps["data_curation-prepare_task_data"], tmp_path, NODE_RANK="0")
    assert bool(result.returncode) == bool(status)


def test_human_eval_is_fetched_whole_or_not_at_all_and_split_without_loss(real, tmp_path):
    archive = tmp_path / "source.gz"
    choice = ["stages=[data_preparation]", "data_preparation=code_llama/download_human_eval", f"data_dir={tmp_path}"]
    [step] = real(*choice, f"data_preparation.human_eval_url=file://{archive}").plan.steps.values()
    assert run_script(step, tmp_path).returncode and not list(tmp_path.glob("human_eval/*.gz"))
    problems = [json.dumps({"prompt": n, "canonical_solution": n}) for n in range(13)]
    archive.write_bytes(gzip.compress("\n".join(problems).encode()))
    assert run_script(step, tmp_path).returncode == 0
    parts = [
        (tmp_path / f"human_eval/{name}.jsonl").read_text().splitlines() for name in ("train", "test", "validation")
    ]
    assert list(map(len, parts)) == [9, 2, 2] and len({line for part in parts for line in part}) == 13


def test_a_custom_data_set_is_balanced_among_workers(real, tmp_path):
    for name, size in {"a": 5, "b": 3, "c": 2}.items():
        (tmp_path / f"{name}.jsonl").write_text("x" * size)
    values = {"raw_dataset_files": f"[{tmp_path}]", "train_tokenizer_args.input": "/l/text"}
    values |= {"run.node_array_size": 1, "run.workers_per_node": 2}
    choice = ["stages=[data_preparation]", "data_preparation=generic/custom_dataset", f"data_dir={tmp_path}"]
    steps = real(*choice, *(f"data_preparation.{key}={value}" for key, value in values.items())).plan.steps
    assert "\nspm_train" in steps["data_preparation-train_tokenizer"].roles[0].script
    assert run_script(steps["data_preparation-balance"], tmp_path).returncode == 0
    mapping = (tmp_path / "custom_dataset/preprocess_mapping").read_text().replace(f"{tmp_path}/", "")
    assert mapping == "a.jsonl\nb.jsonl,c.jsonl\n"


def test_pile_shards_take_the_listed_file_numbers(real, tmp_path):
    folder = tmp_path / "nemo_launcher/collections/dataprep_scripts/pile_dataprep"
    folder.mkdir(parents=True)
    (folder / "extract.py").write_text("import os; print(os.environ['SLURM_ARRAY_TASK_ID'])")
    overrides = [
        "stages=[data_preparation]",
        f"launcher_scripts_path={tmp_path}",
        "data_preparation.file_numbers='3,7-8'",
    ]
    step = real(*overrides).plan.steps["data_preparation-extract"]
    assert [run_script(step, tmp_path, TRAINSTACK_SHARD=str(n)).stdout for n in range(step.shards)] == [
        "3\n",
        "7\n",
        "8\n",
    ]


def test_multimodal_steps_have_their_own_sizes(real):
    choice = ["data_preparation=multimodal/download_multimodal", "data_preparation.dataset_repo_id=a/b"]
    steps = real("stages=[data_preparation]", *choice).plan.steps.values()
    assert [(step.shards, step.gpus) for step in steps] == [(1, 0), (3, 0), (2, 0), (4, 8), (1, 0)]
