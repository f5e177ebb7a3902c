from abgate.cli import main


def test_the_starter_config_passes_check(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["init"]) == 0
    assert main(["check"]) == 0
    assert "abgate.yaml is valid. Aliases: 2, prompts: 1, tests: 1, evals: 1." in capsys.readouterr().out


def test_the_next_steps_name_another_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["init", "-c", "new folder/mine.yaml"]) == 0
    assert "abgate serve -c 'new folder/mine.yaml'" in capsys.readouterr().out
    assert (tmp_path / "new folder/mine.yaml").is_file()


def test_an_existing_file_is_never_overwritten(tmp_path, capsys):
    path = tmp_path / "abgate.yaml"
    path.write_text("mine")
    assert main(["init", "-c", str(path)]) == 2
    assert "exists already" in capsys.readouterr().err
    assert path.read_text() == "mine"
