import pytest

from abgate.config.problems import ConfigError
from abgate.loading import load_catalog
from tests.config.example import SECRET, VARIABLES


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Loads YAML text or a mapping, beside the files and with the variables that the example needs."""
    for name in VARIABLES:
        monkeypatch.setenv(name, f"{SECRET}-{name.lower()}")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "prompts").mkdir()
    (tmp_path / "prompts/support-v2.txt").write_text("Be brief.\n")
    (tmp_path / "questions.csv").write_text("question,team\nWhere is my parcel?,shipping\n")

    def load(source, **options):
        if isinstance(source, str):
            (tmp_path / "abgate.yaml").write_text(source, encoding="utf-8")
            source = "abgate.yaml"
        return load_catalog(source, **{"read_datasets": True, **options}).config

    return load


@pytest.fixture
def problems(load):
    def problems(source, **options):
        with pytest.raises(ConfigError) as raised:
            load(source, **options)
        assert SECRET not in str(raised.value)
        return raised.value.problems

    return problems
