import re
from pathlib import Path

import pytest
from click.testing import CliRunner
from trainstack import plan_experiment
from trainstack_cli.main import main

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("cluster", ["plain", "hpc"])
@pytest.mark.parametrize("example", ["nemo-guide", "llama"])
def test_an_example_compiles(example, cluster, shared):
    examples = shared / "design/examples"
    experiment = (ROOT / "examples" if example == "nemo-guide" else examples) / example / "experiment.yaml"
    arguments = ["compile", str(experiment), "--cluster", str(examples / "clusters" / f"{cluster}.yaml")]
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 0, result.output


def test_the_guides_stages_wait_for_their_inputs(shared):
    plan = plan_experiment(ROOT / "examples/nemo-guide/experiment.yaml", shared / "design/examples/clusters/plain.yaml")
    assert {key: set(step.needs) for key, step in plan.steps.items() if step.needs} == {
        "pretrain": {"pile"},
        "peft": {"llama", "squad"},
        "reward": {"gpt", "conversations"},
        "ppo": {"gpt", "conversations", "reward"},
    }


@pytest.mark.parametrize("page", ["recipes.md", "from-curator.md"])
def test_the_examples_in_the_docs_pass_the_checks(page, shared, tmp_path):
    text = (ROOT / "docs" / page).read_text()
    examples = re.findall(r"```yaml\n(name: .*?)```", text, re.S)
    (tmp_path / "rewards.py").write_text("".join(re.findall(r"```python\n(def .*?)```", text, re.S)))
    assert examples
    for example in examples:
        (tmp_path / "experiment.yaml").write_text(example)
        assert plan_experiment(tmp_path, shared / "design/examples/clusters/plain.yaml").steps
