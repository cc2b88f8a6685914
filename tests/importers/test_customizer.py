import json

import pytest
import yaml
from trainstack import plan_experiment
from trainstack.diagnostics import Refusal
from trainstack.importers.customizer import import_customizer
from trainstack.importers.customizer.files import Catalogue
from trainstack.spec.document import parse_document

OPTION = {"training_type": "sft", "finetuning_type": "all-weights", "num_gpus": 2, "micro_batch_size": 1}
CONFIG = {"target": {"model_uri": "hf://Qwen/Qwen3-0.6B"}, "max_seq_length": 512, "training_options": [OPTION]}


def plan(imported, gpu="A100-80GB", file="experiment.yaml", overrides=()):
    volumes = "volumes: {w: {mount: /w, claim: w}}"
    cluster = f"name: c\nworkspace: /w\n{volumes}\nnodes: {{gpu: {gpu}, gpus: 8}}\nkubernetes: {{context: c}}"
    return plan_experiment(
        parse_document(imported.files[file], "e.yaml"), parse_document(cluster, "c.yaml"), overrides=overrides
    )


def stages(imported):
    return list(yaml.safe_load(imported.files["experiment.yaml"])["stages"].values())


@pytest.fixture
def samples(shared):
    return shared / "data/formats/customizer"


@pytest.fixture
def convert(tmp_path):
    def run(data, **given):
        (tmp_path / "mine.json").write_text(json.dumps(data, indent=1))
        return import_customizer([tmp_path / "mine.json"], **given)

    return run


@pytest.mark.parametrize(("release", "options"), [("25.04", 11), ("25.06", 34), ("latest", 34)])
def test_no_published_template_is_refused_on_its_own_gpu(release, options, samples):
    paths = [samples / f"configmap-{release}.yaml"]
    assert len(plan(import_customizer(paths)).steps) == options
    for name in Catalogue(paths).configs:
        if name.endswith("+l40"):
            assert plan(import_customizer(paths, name), "L40S").steps


def test_a_config_becomes_a_fine_tune_with_its_pod_spec(samples):
    imported = import_customizer([samples / "create-config-request.json"])
    [step] = plan(imported).steps.values()
    role, passed = step.roles[0], json.loads(step.files["trl.json"])
    assert (role.gpus, role.spec.model, passed["prompt_template"]) == (
        2,
        "meta-llama/Llama-3.1-8B-Instruct",
        "{input} {output}",
    )
    assert (passed["arguments"]["per_device_train_batch_size"], passed["arguments"]["max_length"]) == (8, 2048)
    assert stages(imported)[0]["kubernetes"] == {
        "node_selector": {"nvidia.com/gpu.product": "NVIDIA-A100-80GB"},
        "tolerations": [{"key": "app", "operator": "Equal", "value": "a100-workload", "effect": "NoSchedule"}],
        "annotations": {"sidecar.istio.io/inject": "false"},
    }
    assert {note.code for note in imported.notes} == {"odd-gpu-label", "data-to-copy"}


@pytest.mark.parametrize(
    ("others", "gpus"), [([], 1), (["configmap-latest.yaml"], 1), (["create-config-request.json"], 2)]
)
def test_a_job_request_finds_its_config(others, gpus, samples):
    [step] = plan(import_customizer([samples / name for name in ["made-job-request.json", *others]])).steps.values()
    passed = json.loads(step.files["trl.json"])
    wanted = {"num_train_epochs": 2, "learning_rate": 1e-4, "lora_r": 32, "lora_dropout": 0.1}
    assert {key: passed["arguments"][key] for key in wanted} == wanted
    assert (step.gpus, passed["global_batch"]) == (gpus, 16)
    assert passed["dataset"] == "/w/datasets/default/support-tickets/training.jsonl"


def test_a_layout_is_kept_and_one_that_cannot_be_is_reported_in_the_file(samples):
    imported = import_customizer([samples / "configmap-latest.yaml"], "meta/llama-3.1-8b-instruct@v1.0.0+L40")
    _, full, dpo = stages(imported)
    assert (full["recipe"], full["nodes"], full["gpus"]) == ("automodel/sft", 2, 4)
    assert (full["training"]["tensor_parallel"], full["training"]["pipeline_parallel"]) == (4, 2)
    assert (dpo["recipe"], dpo["training"]["sharding"]) == ("trl/dpo", "zero3")
    [at] = [note.position for note in imported.notes if "tensor_parallel_size" in note.message]
    line = (samples / "configmap-latest.yaml").read_text().split("\n")[at.line - 1]
    assert (line.strip(), line[at.column - 1 :]) == ("tensor_parallel_size: 8", "8")


def test_the_sdks_spelling_of_a_pod_spec_is_accepted(convert):
    terms = [{"match_expressions": [{"key": "a_b", "operator": "Gt", "values": [1]}]}]
    affinity = {"required_during_scheduling_ignored_during_execution": {"node_selector_terms": terms}}
    pod = {"tolerations": [{"key": "a", "toleration_seconds": 60}], "node_affinity": affinity}
    wanted = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "a_b", "operator": "Gt", "values": ["1"]}]}]}
    assert stages(convert(CONFIG | {"pod_spec": pod}))[0]["kubernetes"] == {
        "tolerations": [{"key": "a", "tolerationSeconds": 60}],
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": wanted}},
    }


def test_what_is_left_behind_is_reported(convert):
    options = [OPTION | {"novel": 1}]
    imported = convert(CONFIG | {"training_options": options, "dataset_schemas": [{}], "training_precision": "int8"})
    assert {note.message.split("`")[1] for note in imported.notes if note.code == "not-carried"} == {
        "dataset_schemas",
        "training_options.0.novel",
        "training_precision",
    }


def test_a_published_student_is_given_a_larger_teacher_unless_one_is_named(samples):
    arguments = [samples / "configmap-25.06.yaml"], "llama-3.2-3b-instruct@v1.0.0+A100"
    for teacher, wanted in [(None, "meta-llama/Llama-3.1-8B-Instruct"), ("team/tuned", "team/tuned")]:
        imported = import_customizer(*arguments, teacher)
        assert stages(imported)[-1]["training"]["teacher"] == wanted
        assert any(note.code == "assumed-teacher" for note in imported.notes) == (teacher is None)


def test_an_option_that_lacks_a_value_waits_in_a_file_of_its_own(convert):
    options = [OPTION | {"training_type": kind} for kind in ("grpo", "sft", "distillation")]
    config = CONFIG | {"training_options": options, "pod_spec": {"annotations": {"a": "b"}}}
    imported = convert(config)
    assert list(plan(imported).steps) == ["sft-all-weights"]
    assert len({yaml.safe_load(text)["name"] for text in imported.files.values()}) == 3
    assert [note.code for note in imported.notes].count("to-complete") == 2
    for kind, key, value in [("grpo", "with.reward", "math"), ("distillation", "training.teacher", "Qwen/Qwen3-4B")]:
        name = f"{kind}-all-weights"
        with pytest.raises(Refusal, match=key.partition(".")[2]):
            plan(imported, file=f"experiment-{name}.yaml")
        filled = plan(imported, file=f"experiment-{name}.yaml", overrides=[f"stages.{name}.{key}={value}"])
        assert filled.steps[name].roles[0].spec.kubernetes.annotations == {"a": "b"}
    assert len(plan(convert(config, teacher="Qwen/Qwen3-4B", reward="mcqa")).steps) == 3


@pytest.mark.parametrize(
    ("teacher", "wanted"),
    [
        ("meta/llama-3.1-8b-instruct@2.0", "meta-llama/Llama-3.1-8B-Instruct"),
        ("team/listed@1", "Qwen/Qwen3-8B"),
        ("team/on-ngc", None),
        ("team/unlisted@1", None),
    ],
)
def test_a_teacher_that_only_customizer_has_is_not_taken_for_a_hub_name(teacher, wanted, tmp_path):
    targets = {"team/listed@1": {"model_uri": "hf://Qwen/Qwen3-8B"}, "team/on-ngc": {"model_uri": "ngc://team/big"}}
    config_map = {"kind": "ConfigMap", "data": {"customizationTargets": {"targets": targets}}}
    job = {"training_type": "distillation", "finetuning_type": "all_weights", "distillation": {"teacher": teacher}}
    config = CONFIG | {"training_options": [OPTION | {"training_type": "distillation"}]}
    request = {"config": config, "dataset": "a", "hyperparameters": job}
    (tmp_path / "both.yaml").write_text(yaml.safe_dump_all([config_map, request]))
    assert stages(import_customizer([tmp_path / "both.yaml"]))[0]["training"].get("teacher") == wanted


def grpo_job(grpo, **others):
    config = CONFIG | {"training_options": [OPTION | {"training_type": "grpo"}]}
    job = {"training_type": "grpo", "finetuning_type": "all_weights", "grpo": grpo, **others}
    return {"config": config, "dataset": "a", "hyperparameters": job}


def left_behind(imported):
    return {note.message.split("`")[1].rpartition(".")[2] for note in imported.notes if note.code == "not-carried"}


def test_each_key_of_a_grpo_job_is_passed_or_reported(convert):
    carried = {
        "num_generations_per_prompt": (4, "num_generations", 4),
        "ref_policy_kl_penalty": (0.02, "beta", 0.02),
        "generation_temperature": (0.7, "temperature", 0.7),
        "generation_top_k": (-1, "top_k", 0),
        "generation_top_p": (0.9, "top_p", 0.9),
        "max_grad_norm": (0.5, "max_grad_norm", 0.5),
        "normalize_rewards": (False, "scale_rewards", "none"),
        "overlong_filtering": (True, "mask_truncated_completions", True),
        "ratio_clip_min": (0.1, "epsilon", 0.1),
        "ratio_clip_max": (0.3, "epsilon_high", 0.3),
        "ratio_clip_c": (3, "delta", 3),
        "token_level_loss": (False, "loss_type", "grpo"),
        "use_on_policy_kl_approximation": (True, "use_bias_correction_kl", True),
    }
    left = dict.fromkeys(["generation_batch_size", "generation_pipeline_parallel_size", "logprob_chunk_size"], 2)
    left |= {"use_rloo": True, "use_importance_sampling_correction": True}
    grpo = {key: value for key, (value, _, _) in carried.items()} | left
    imported = convert(grpo_job(grpo | {"environment": {"name": "mcqa"}, "num_prompts_per_step": 3}, batch_size=8))
    [step] = plan(imported).steps.values()
    passed, wanted = json.loads(step.files["trl.json"]), {name: value for _, name, value in carried.values()}
    assert {name: passed["arguments"][name] for name in wanted} == wanted
    assert (passed["global_batch"], passed["rewards"]) == (12, ["mcqa"])
    assert left_behind(imported) == {*left, "batch_size"}


@pytest.mark.parametrize(
    ("environment", "reward", "left"),
    [
        ({"name": "library_judge_math", "should_use_judge": False}, "math", set()),
        ({"name": "library_judge_math"}, "math", {"should_use_judge"}),
        ({"name": "library_judge_math", "should_use_judge": True, "judge_top_p": 1}, None, {"judge_top_p"}),
        ({"name": "comp_coding", "num_processes": 2}, None, {"num_processes"}),
        ({"name": "workbench"}, None, set()),
    ],
)
def test_no_reward_stands_in_for_an_environment(environment, reward, left, convert):
    job = grpo_job({"environment": environment})
    imported = convert(job)
    assert (stages(imported)[0]["with"].get("reward"), left_behind(imported)) == (reward, left)
    if not reward:
        [note] = [note for note in imported.notes if note.code == "to-complete"]
        assert environment["name"] in note.message
        [stage] = stages(convert(job, reward="mine.py:score"))
        assert (stage["with"]["reward"], stage["code"]) == ("mine.py:score", ["mine.py"])


def test_text_that_looks_like_a_reference_stays_text(convert):
    [step] = plan(convert(CONFIG | {"prompt_template": "${{ output }} {a} {b}"})).steps.values()
    assert json.loads(step.files["trl.json"])["prompt_template"] == "${{ output }} {a} {b}"


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (CONFIG | {"target": "team/novel@1"}, "Hugging Face name of the target `team/novel@1`"),
        ({"config": "team/novel", "dataset": "a", "hyperparameters": {"finetuning_type": "lora"}}, "must be given"),
        ({"config": CONFIG, "dataset": "a", "hyperparameters": {"finetuning_type": "lora"}}, "has no sft with lora"),
        ([1], "not a Customizer config"),
        ({}, "`training_options` is required"),
    ],
)
def test_what_is_missing_is_named(data, words, convert):
    with pytest.raises(Refusal, match=words):
        convert(data)


def test_what_would_change_in_silence_is_reported(convert):
    job = grpo_job({"environment": {"name": "mcqa"}}, optimizer="adam_with_flat_lr", weight_decay=0.1)
    job["config"] = job["config"] | {"prompt_template": "Q: {prompt} A: {completion}"}
    assert left_behind(convert(job, reward="math")) == {"prompt_template", "optimizer", "--reward"}
    with pytest.raises(Refusal, match="the rate would rise"):
        convert(grpo_job({}, learning_rate=1e-5, min_learning_rate=1e-3))
