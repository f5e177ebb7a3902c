import pytest

from abgate.config.document import read_document
from abgate.config.problems import ConfigError


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "file.yaml").write_text(text, encoding="utf-8")
        tree, problems = read_document(tmp_path / "file.yaml")
        if problems:
            raise ConfigError(problems)
        return tree

    return read


def test_every_scalar_stays_text(read):
    texts = ["1.10", "no", "007", "1:30", "2024-13-45", "null"]
    assert read(f"[{', '.join(texts)}]") == texts


def test_own_keys_win_over_merged_ones_and_earlier_merges_over_later(read):
    tree = read("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2, w: 2}\nc: {x: 3, <<: [*a, *b], w: 3}")
    assert tree["c"] == {"x": "3", "y": "1", "z": "2", "w": "3"}


def test_document_markers_around_the_content_change_nothing(read):
    assert read("---\n# title\n---\na: b\n---\n") == {"a": "b"}


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(20))
TOWER = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(100))


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        ("a: 1\nb: 2\na: 3", 3, "given twice, first on line 1"),
        ("a:\n\tb: 1", 2, "not tabs"),
        ("a: 1\nb: Note: this", 2, "quote text that holds ': '"),
        ("a: {key: ${KEY}}", 1, "between brackets, quote"),
        ('a: "\\d+"', 1, "single quotes"),
        ('a: "open\nb: 1\n', 3, "starts on line 1"),
        ("a: {{name}}", 1, "in quotes"),
        ("a: 1\nb: !include other.yaml", 2, "no YAML tags"),
        ("a: 1\nb: \x1b[0m", 2, "not valid YAML"),
        ("```yaml\na: 1\n```", 1, "Markdown"),
        ("a: 1\nb:\xa0{c: 1, d: 2}", 2, "no-break spaces"),
        ("a: &a [*a]", 1, "names no anchor"),
        ("a: {<<: text}", 1, "takes a mapping"),
        ("a: 1\n---\nb: 2", 2, "second YAML document"),
        pytest.param("[" * 100_000, 1, "levels deep", id="deep"),
        pytest.param(TOWER, 64, "levels deep", id="deep by aliases"),
        pytest.param(BOMB, 7, "aliases add more than", id="bomb"),
    ],
)
def test_broken_yaml_is_explained_at_its_line(read, text, line, said):
    with pytest.raises(ConfigError, match=said) as raised:
        read(text)
    assert [problem.line for problem in raised.value.problems] == [line]
