import pytest

from tests.harness import abgate, make_config, write_config

COMMANDS = [
    ["status"],
    ["run", "--resume", "1"],
    ["dataset", "--experiment", "tone", "--output", "cases.jsonl"],
    ["copy-store", "--to", "postgresql://127.0.0.1:1/unused"],
]


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
async def test_a_command_that_needs_past_traffic_names_a_missing_store(tmp_path, command):
    config = make_config("http://127.0.0.1:1", store="dtaa/abgate.db", test={"capture": {"sample": 1}})
    write_config(tmp_path / "abgate.yaml", config)

    status, _, error = await abgate(*command, cwd=tmp_path)

    assert status == 2
    assert "dtaa/abgate.db: no such store" in error
    assert [path.name for path in tmp_path.iterdir()] == ["abgate.yaml"]
