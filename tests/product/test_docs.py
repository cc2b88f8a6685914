"""The examples in the README and the docs."""

import re
import subprocess
import sys
from pathlib import Path

import click
import pytest
import trainstack
import yaml
from trainstack_cli.main import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(language, pages=PAGES):
    found = ((page, re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)) for page in pages)
    return [pytest.param(text, id=f"{page.stem}-{n}") for page, texts in found for n, text in enumerate(texts)]


def with_key(key):
    return [block for block in blocks("yaml") if re.search(rf"^{key}:", block.values[0], re.M)]


def run(*argv, cwd):
    done = subprocess.run(argv, cwd=cwd, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert done.returncode == 0, done.stdout
    return done.stdout


@pytest.mark.parametrize("text", with_key("stages"))
def test_an_experiment_compiles_for_kubernetes(text, tmp_path):
    defaults = {"name": "example", "image": "example.invalid/trainer:1"}
    text += "".join(f"{key}: {value}\n" for key, value in defaults.items() if key not in yaml.safe_load(text))
    (tmp_path / "experiment.yaml").write_text(text)
    for name in re.findall(r"\w+\.py", text):
        (tmp_path / name).write_text("".join(f"def {each}(**_): ...\n" for each in re.findall(r"\.py:(\w+)", text)))

    assert trainstack.compile_experiment(tmp_path / "experiment.yaml", ROOT / "clusters/example.yaml")


@pytest.mark.parametrize("text", with_key("workspace"))
def test_a_cluster_takes_an_experiment(text, tmp_path):
    (tmp_path / "cluster.yaml").write_text(text)

    assert trainstack.compile_experiment(ROOT / "examples/hello/experiment.yaml", tmp_path / "cluster.yaml")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_commands_have_the_options_shown_and_links_lead_somewhere(page):
    text = page.read_text()
    shown = re.findall(r"^(?:\$ )?trainstack ([a-z].*)", "".join(text.split("```")[1::2]), re.M) + re.findall(
        r"`trainstack ([a-z][^`]*)`", text
    )
    for line in shown:
        command, words = main, line.partition("#")[0].split()
        while isinstance(command, click.Group) and words and words[0].isalpha():
            command = command.get_command(click.Context(command), words.pop(0))
            assert command, line
        known = {option for param in command.params for option in param.opts} | {"--help"}
        own = words[: words.index("--")] if "--" in words else words
        assert {word.partition("=")[0] for word in own if re.match(r"--\w", word)} <= known, line
    for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", text):
        assert (page.parent / link).exists(), link


def test_the_first_run(tmp_path, pulumi_env):
    (script,) = (block.values[0] for block in blocks("sh", [ROOT / "docs/first-run.md"]))

    assert run("bash", "-ec", script, cwd=tmp_path).count(" finished ") >= 2


@pytest.mark.parametrize(
    "text", [block for block in blocks("yaml", [ROOT / "docs/pipelines.md"]) if block not in with_key("upstream")]
)
def test_a_pipeline_runs(text, tmp_path, pulumi_env):
    (tmp_path / "experiment.yaml").write_text(text)

    assert " finished " in run("trainstack", "up", cwd=tmp_path)


@pytest.mark.parametrize("text", blocks("python", [ROOT / "docs/python-api.md"]))
def test_a_python_example_runs(text, tmp_path):
    (tmp_path / "experiment.yaml").write_text(
        "name: a\nparams: {lr: 1}\nstages: {a: {command: 'a ${{ params.lr }}'}}\n"
    )

    assert run(sys.executable, "-c", text, cwd=tmp_path)


@pytest.mark.parametrize("text", blocks("python", [ROOT / "docs/pulumi-api.md"]))
def test_a_pulumi_example_deploys(text, tmp_path, pulumi_env, kubernetes_bed, namespace):
    cluster = yaml.safe_load((ROOT / "clusters/example.yaml").read_text())
    cluster["kubernetes"] = {"context": "testbed", "namespace": namespace, "helper_image": "test.invalid/python:1"}
    cluster["volumes"]["workspace"]["create"] = {"size": "1Gi", "storage_class": namespace}
    kubernetes_bed.new_volume(namespace)
    (tmp_path / "clusters").mkdir()
    (tmp_path / "clusters/lab.yaml").write_text(yaml.safe_dump(cluster))
    (tmp_path / "experiment.yaml").write_text(
        "name: a\nimage: test.invalid/python:1\nstages: {train: {command: 'true'}}\n"
    )
    (tmp_path / "Pulumi.yaml").write_text("name: own\nruntime: python\n")
    (tmp_path / "__main__.py").write_text(text)
    kubernetes_bed.run(["pulumi", "stack", "init", "dev"], cwd=tmp_path)

    for command in (["preview"], ["up", "--yes", "--skip-preview"], ["preview", "--expect-no-changes"]):
        kubernetes_bed.run(["pulumi", *command], cwd=tmp_path)

    assert kubernetes_bed.run(["pulumi", "stack", "output", "model"], cwd=tmp_path).stdout.startswith(
        "/workspace/a/dev/train-"
    )
