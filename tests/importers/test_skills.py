import pytest
import yaml
from trainstack import load_cluster
from trainstack.diagnostics import Refusal, as_text
from trainstack.importers.output import write
from trainstack.importers.skills import find_config, import_skills

ENVIRON = {"USER": "ada", "HOME": "/home/ada", "RESULTS_DIR": "/lustre/results"}
SLURM = "executor: slurm\naccount: a\npartition: p\njob_dir: /jobs\n"


@pytest.fixture
def convert(tmp_path):
    def run(text):
        (tmp_path / "mine.yaml").write_text(text)
        imported = import_skills(tmp_path / "mine.yaml", ENVIRON)
        return yaml.safe_load(imported.files["cluster.yaml"]), imported.notes

    return run


def test_every_key_is_carried_over_or_reported(shared, convert):
    cluster, notes = convert((shared / "data/formats/skills/made-ssh-all-keys.yaml").read_text())
    assert cluster["slurm"] == {
        "ssh": {
            "host": "login.cluster.example",
            "port": 2222,
            "identity": "~/.ssh/id_ed25519",
            "pre_command": "module load slurm",
        },
        "setup": "if ! command -v srun >/dev/null; then\nmodule load slurm\nfi\n",
        "job_name_prefix": "nemo_skills:",
        "job_dir": "/lustre/users/ada/jobs",
        "account": "research",
        "partition": "batch",
        "cpu_partition": "cpu",
        "max_time": {"batch": "4h", "cpu": "1d"},
        "container": "pyxis",
        "options": {"mail-type": "FAIL", "mail-user": "team@cluster.example"},
    }
    assert {volume["mount"]: volume["host_path"] for volume in cluster["volumes"].values()} == {
        "/models": "/lustre/models",
        "/data": "/lustre/users/ada/data",
        "/results": "/lustre/results",
    }
    assert (cluster["workspace"], cluster["env"]) == ("/results", {"HF_HOME": "/models/hf-cache"})
    assert cluster["secrets"] == ["HF_TOKEN"]
    assert {"NCCL_DEBUG", "WANDB_API_KEY"} < set(cluster["optional_secrets"]) - {"HF_TOKEN"}
    reported = {note.position.source_line.split(":")[0].strip() for note in notes}
    assert reported == {"shell", "skip_hf_home_check", "num_workers"}


@pytest.mark.parametrize("name", ["example-local", "example-local-2025-06", "made-on-cluster", "made-ssh-all-keys"])
def test_a_whole_config_gives_a_valid_cluster(name, shared, tmp_path):
    [path] = write(import_skills(shared / f"data/formats/skills/{name}.yaml", ENVIRON), tmp_path)
    assert load_cluster(path)[0].name == name


@pytest.mark.parametrize("name", ["example-slurm", "example-slurm-2025-06", "legacy-slurm"])
def test_a_template_names_what_must_be_filled_in(name, shared):
    with pytest.raises(Refusal) as refusal:
        import_skills(shared / f"data/formats/skills/{name}.yaml", ENVIRON)
    messages = {problem.message for problem in refusal.value.diagnostics}
    assert {"`account` must be filled in", "`job_dir` must be filled in"} <= messages


@pytest.mark.parametrize(
    ("written", "meant"),
    [("4:00:00", "4h"), ("240", "4h"), ("4:00", "4m"), ("1-12", "1d12h"), ("1-0:30", "1d30m"), ("02:01:00:00", "2d1h")],
)
def test_times_mean_what_they_meant(written, meant, convert):
    assert convert(f"{SLURM}default_timeout: {written}")[0]["slurm"]["max_time"] == {"p": meant}


def test_the_value_of_a_secret_is_neither_copied_nor_shown(convert):
    cluster, notes = convert(SLURM + "env_vars: [HF_TOKEN=marker, PATH=$PATH:/x, A = b=c, TOKENIZERS_PARALLELISM=no]")
    assert (cluster["secrets"], cluster["env"]) == (["HF_TOKEN"], {"A": "b=c", "TOKENIZERS_PARALLELISM": "no"})
    assert len(notes) == 2
    assert "marker" not in str(cluster) + "".join(map(as_text, notes))


def test_a_pre_command_with_a_secret_is_left_behind(convert):
    cluster, [note] = convert(SLURM + "ssh_tunnel:\n  host: h\n  pre_command: export HF_TOKEN=marker")
    assert note.position.line == 7 and "marker" not in str(cluster) + as_text(note)


def test_a_secret_is_not_shown_by_an_error_on_its_line(convert):
    with pytest.raises(Refusal) as refusal:
        convert(SLURM + "env_vars:\n  - HF_TOKEN: marker")
    assert "marker" not in str(refusal.value)


def test_a_mount_may_be_read_only_and_is_then_not_the_workspace(convert):
    cluster, _ = convert(SLURM + "mounts: ['/a:/workspace:ro']")
    assert (cluster["workspace"], cluster["volumes"]["workspace"]["read_only"]) == ("/jobs", True)


@pytest.mark.parametrize(
    ("mount", "words"), [("$UNSET/a:/a", "`UNSET` is not set"), ("/a", "not a mount"), ("a:/a", "absolute")]
)
def test_a_bad_mount_is_refused_at_its_line(mount, words, convert):
    with pytest.raises(Refusal, match=rf"{words}.*\n.*mine.yaml:6:"):
        convert(f"{SLURM}mounts:\n  - {mount}")


def test_an_unknown_key_is_reported(convert):
    [note] = convert(SLURM + "cpu_partitoin: x")[1]
    assert (note.code, note.help, note.position.line) == ("not-carried", "did you mean `cpu_partition`?", 5)


def test_a_name_is_found_as_nemo_skills_finds_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("cluster_configs", "variable", "flag"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "x.yaml").touch()
    environ = {"NEMO_SKILLS_CONFIG_DIR": "variable", "NEMO_SKILLS_CONFIG": "flag/x.yaml"}
    found = [find_config("x", None, {}), find_config("x", None, environ), find_config("x", "flag", environ)]
    assert [path.parent.name for path in found] == ["cluster_configs", "variable", "flag"]
    assert str(find_config(None, None, environ)) == "flag/x.yaml"
    with pytest.raises(Refusal, match=r"absent/x\.yaml"):
        find_config("x", "absent", environ)


@pytest.mark.parametrize(
    "arguments", ["[-C, h100]", "[-Ch100]", "['-C h100']", "[--constraint, h100]", "[--constraint=h100]"]
)
def test_an_sbatch_option_is_read_in_each_of_its_forms(arguments, convert):
    assert convert(f"{SLURM}extra_sbatch_args: {arguments}")[0]["slurm"]["options"] == {"constraint": "h100"}
