"""No importer copies or shows a secret."""

import json

import pytest
from trainstack.diagnostics import Refusal, as_text
from trainstack.importers.curator import import_curator
from trainstack.importers.customizer import import_customizer
from trainstack.importers.secrets import holds_secret, may_hold_secret

from tests.importers.test_customizer import CONFIG

MARKER = "marker0123456789abcdefgh"


@pytest.mark.parametrize(
    "text",
    [
        f"A=ghp_{MARKER}",
        "DB_PASS=x",
        "MY_PAT=x",
        f"H=Authorization=Bearer {MARKER}",
        "P=http://a:b@c",
        '"api_key": "x"',
    ],
)
def test_a_secret_is_known_by_its_name_or_its_form(text):
    assert may_hold_secret(text)


@pytest.mark.parametrize("text", ["HF_TOKEN_PATH=/a", "MAX_TOKENS=9", "BYPASS=1", "COMPAT=1", "U=http://a:80/b"])
def test_other_variables_are_left_alone(text):
    assert not may_hold_secret(text)


@pytest.mark.parametrize(
    "command",
    [
        "a --id-key=document_identifier",
        'a --api-key "$KEY"',
        "a --token /run/secrets/hub-token",
        "a hf_model",
        "task-x",
    ],
)
def test_an_ordinary_command_holds_none(command):
    assert not holds_secret(command)


@pytest.mark.parametrize("command", [f"HF_TOKEN=hf_{MARKER} a", f"a --api-key {MARKER}", ["a", "--password", MARKER]])
def test_a_curator_command_with_a_secret_is_refused_unseen(command, tmp_path):
    (tmp_path / "a.json").write_text(json.dumps({"script_command": command}))
    with pytest.raises(Refusal, match="holds a secret") as refusal:
        import_curator(tmp_path / "a.json")
    assert "marker" not in str(refusal.value)


def test_a_warning_does_not_show_a_secret_on_its_line(tmp_path):
    job = {"config": CONFIG, "dataset": "a", "hyperparameters": {"finetuning_type": "all_weights"}}
    (tmp_path / "a.json").write_text(json.dumps({"integrations": [{"api_key": "marker"}], **job}))
    imported = import_customizer([tmp_path / "a.json"])
    said = "".join(map(as_text, imported.notes))
    assert "`integrations` is not carried over" in said and "marker" not in said + str(imported.files)
