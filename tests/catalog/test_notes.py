import pytest

from abgate.cli import main
from tests.harness import make_config, write_config


@pytest.mark.parametrize(
    ("kind", "headers", "lost"),
    [
        ("anthropic", {}, "temperature, seed"),
        ("anthropic", {"Anthropic-Version": "2023-06-01"}, "seed"),
        ("openai", {}, None),
    ],
)
def test_check_names_the_params_that_cannot_arrive(tmp_path, capsys, kind, headers, lost):
    config = make_config("http://127.0.0.1:9/v1", kind=kind)
    config["ai"]["providers"][0]["headers"] = headers
    params = {"temperature": 0, "seed": 1, "max_completion_tokens": 5}
    config["ai"]["experiments"]["ab_tests"]["tone"]["variants"][1]["params"] = params

    assert main(["check", "-c", str(write_config(tmp_path / "abgate.yaml", config))]) == 0

    notes = capsys.readouterr().err
    assert f"'treatment' of 'tone' sets {lost}, which cannot arrive" in notes if lost else not notes
