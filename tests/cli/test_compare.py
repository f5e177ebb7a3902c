import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from abgate.cli import main

COMPARE = ["compare", "--inputs", "baseline.csv", "improved.csv"]


@pytest.fixture(autouse=True)
def results(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parents[2] / "fixtures" / "results", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        ([], 0),
        (["--fail-on-regression"], 0),
        (["--max-broken", "2"], 0),
        (["--max-broken", "0"], 1),
        (["--min-pass-rate", "60%"], 0),
        (["--min-pass-rate", "0.7"], 1),
    ],
)
def test_gates_set_the_exit_status(flags, status):
    assert main([*COMPARE, *flags]) == status


def test_a_significant_regression_fails(capsys):
    assert main(["compare", "--inputs", "improved.csv", "baseline.csv", "--fail-on-regression"]) == 1
    assert "FAILED no-regression (labels), baseline: significantly worse" in capsys.readouterr().out


def test_errors_that_could_turn_a_gate_are_inconclusive():
    Path("improved.csv").write_bytes(Path("improved.csv").read_bytes().replace(b",correct\n", b",\n"))
    assert main([*COMPARE, "--fail-on-regression"]) == 3


def test_json_is_all_that_stdout_holds(capsys):
    main([*COMPARE, "--json", "--output", "out/both.csv", "--html", "report.html", "--max-broken", "0"])
    result = json.loads(capsys.readouterr().out)
    assert result["output"] == str(Path("out/both.csv").absolute())
    assert [(each["score"], each["finding"]) for each in result["changes"]] == [
        ("labels", "better"),
        ("priority", "unclear"),
    ]
    assert result["gates"][0]["status"] == "failed"
    assert "improved is better on labels" in Path("report.html").read_text(encoding="utf-8")


def test_junit_fails_the_broken_cases_and_the_gate():
    main([*COMPARE, "--junit", "junit.xml", "--max-broken", "0"])
    root = ElementTree.parse("junit.xml").getroot()
    assert [test.get("name") for test in root.findall(".//testcase[failure]")] == [
        "8",
        "10",
        "max-broken, improved",
    ]
    assert [root.get(total) for total in ("tests", "failures", "skipped")] == ["13", "3", "2"]


def test_a_spreadsheets_copy_gives_the_same_sheet():
    main([*COMPARE, "--output", "clean.csv"])
    header, rest = Path("baseline.csv").read_text(encoding="utf-8").split("\n", 1)
    restyled = f"Results\n\n{header.replace('_', ' ').upper()}\n{rest}"
    Path("baseline.csv").write_text(restyled, encoding="cp1252", newline="\r\n")
    main([*COMPARE, "--output", "saved.csv"])
    assert Path("saved.csv").read_bytes() == Path("clean.csv").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (COMPARE[:3], "At least two"),
        ([*COMPARE, "absent.csv"], "absent.csv: No such file"),
        ([*COMPARE, "--output", "./improved.csv"], "is one of the inputs"),
        ([*COMPARE, "--html", "baseline.csv"], "is one of the inputs"),
        ([*COMPARE, "--output", "."], "Is a directory"),
    ],
)
def test_bad_input_is_explained_and_writes_nothing(arguments, message, capsys):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert main(arguments) == 2
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    "flags", [["--min-pass-rate", "90"], ["--min-pass-rate", "nan"], ["--max-broken", "-1"]]
)
def test_a_gate_that_makes_no_sense_is_refused(flags):
    with pytest.raises(SystemExit, match="2"):
        main([*COMPARE, *flags])


def test_two_outputs_may_not_share_a_file(capsys):
    assert main([*COMPARE, "--output", "both", "--html", "./both"]) == 2
    assert "written twice" in capsys.readouterr().err and not Path("both").exists()


@pytest.mark.parametrize(("margin", "status"), [("5%", 1), ("0.9", 0), ("5", 3)])
def test_not_worse_by_sets_the_exit_status(margin, status):
    assert main([*COMPARE, "--not-worse-by", margin]) == status


def test_common_only_says_what_it_left_out(capsys):
    lines = Path("improved.csv").read_bytes().splitlines(keepends=True)
    Path("improved.csv").write_bytes(b"".join(lines[:-2]))
    assert main(COMPARE) == 2
    assert "--common-only" in capsys.readouterr().err
    assert main([*COMPARE, "--common-only"]) == 0
    out = capsys.readouterr().out
    assert "erred of 10" in out and "Note: Left out 2 cases missing from improved.csv: 11, 12" in out
