import json

import pytest

from abgate.cli import main
from abgate.config.schema import config_schema
from tests.harness import abgate

VALID = "ai:\n  models:\n    small: {provider: openai, provider_model: tiny}\n"
BROKEN = "gateway:\n  workers: many\n" + VALID.replace("openai", "opnai")


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def check(text, *arguments):
        if text is not None:
            (tmp_path / "abgate.yaml").write_text(text)
        return main(["check", *arguments]), *capsys.readouterr()

    return check


async def test_every_problem_goes_to_stderr_with_status_2(tmp_path):
    (tmp_path / "abgate.yaml").write_text(BROKEN)
    assert await abgate("check", cwd=tmp_path) == (
        2,
        "",
        "abgate: 2 problems:\n"
        "  abgate.yaml:2: gateway.workers: must be a whole number, not 'many'\n"
        "  abgate.yaml:5: ai.models.small.provider: there is no provider 'opnai'; did you mean 'openai'?\n",
    )


def test_json_gives_each_problems_place(check):
    status, out, _ = check(BROKEN, "--json")
    places = [(each["file"], each["line"], each["key"]) for each in json.loads(out)["problems"]]
    assert status == 2
    assert places == [("abgate.yaml", 2, "gateway.workers"), ("abgate.yaml", 5, "ai.models.small.provider")]


def test_json_lists_what_a_valid_config_declares(check):
    status, out, _ = check(VALID, "--json")
    assert (status, json.loads(out)["ok"], json.loads(out)["aliases"]) == (0, True, ["small"])


def test_a_missing_file_points_to_init_in_json_too(check):
    status, out, _ = check(None, "--json")
    assert status == 2
    assert "abgate init" in json.loads(out)["problems"][0]["message"]


def test_a_folder_is_no_config(check):
    assert check(None, "-c", ".")[0] == 2


def test_a_missing_key_is_a_note_not_a_problem(check, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL")
    status, _, err = check(VALID)
    assert status == 0
    assert "set OPENAI_API_KEY" in err


def test_embedded_leaves_the_hosts_keys_alone(check):
    assert check(VALID + "listeners: []\n")[0] == 2
    assert check(None, "--embedded")[0] == 0


def test_the_schema_needs_no_config(check):
    status, out, _ = check(None, "--schema")
    assert (status, json.loads(out)) == (0, config_schema())
