import json
import subprocess
import sys

import pytest

import bayes_ppl as bp
from bayes_ppl.cli import main
from models.asia import network as asia
from models.sprinkler import network as sprinkler


@pytest.fixture
def query(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    asia.write("asia.bif")
    sprinkler.write("sprinkler.xmlbif.gz")
    (tmp_path / "cases.csv").write_text("id;XRAY;smoke\na;yes;\nb;;no\n\n;;\n")
    (tmp_path / "impossible.csv").write_text("either,tub\nyes,yes\nno,yes\n")

    def run(line, code=0):
        assert main(["query", *line.split()]) == code
        out, err = capsys.readouterr()
        if code:
            assert not out
        return err if code else json.loads(out) if "--json" in line else out

    return run


def test_the_printed_answer(query):
    assert query("asia.bif lung --given xray=yes") == "P(lung | xray=yes)\nyes  0.488711\nno   0.511289\n"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("asia.bif lung", 0.055),
        ("asia.bif lung --given xray=YES", 0.4887),
        ("asia.bif lung --given lung=yes", 1),
        ("sprinkler.xmlbif.gz sprinkler --given wet=yes rain=yes", 0.1945),
        ("sprinkler.xmlbif.gz sprinkler --given wet=yes --given rain=yes", 0.1945),
        ("sprinkler.xmlbif.gz wet --do sprinkler=on --given rain=yes", 0.99),
        ("sprinkler.xmlbif.gz cloudy --do sprinkler=on", 0.5),
    ],
)
def test_published_answers(query, line, expected):
    assert list(query(f"{line} --json").values()) == pytest.approx([expected, 1 - expected], abs=1e-4)


@pytest.mark.parametrize("path", ["signs.bif", "signs.nc"])
def test_names_with_equals_signs_and_states_that_are_numbers(query, path):
    bp.BayesianNetwork(
        {"a=b": ["<7.5", ">=7.5"], "n": [1, 0]},
        {"n": ["a=b"]},
        {"a=b": [0.5, 0.5], "n": {"<7.5": [0.9, 0.1], ">=7.5": [0.2, 0.8]}},
    ).write(path)
    assert query(f"{path} n --given a=b=>=7.5 --json") == pytest.approx({"1": 0.2, "0": 0.8})
    assert query(f"{path} a=b --given n=0 --json")["<7.5"] == pytest.approx(1 / 9)


def test_a_table_of_cases(query):
    def lung(options):
        return [row["yes"] for row in query(f"asia.bif lung --cases cases.csv --json {options}")]

    assert lung("") == pytest.approx([0.4887, 0.01, 0.055], abs=1e-4)
    assert lung("--given tub=yes") == pytest.approx([0.055, 0.01, 0.055])
    assert lung("--do either=yes") == pytest.approx([0.055, 0.01, 0.055])
    assert query("asia.bif lung --cases cases.csv").splitlines()[2].split() == ["3", "0.01", "0.99"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("absent.bif lung", "absent.bif"),
        ("cases.csv lung", "line 1"),
        ("asia.bif lungs", "Did you mean 'lung'"),
        ("asia.bif lung --given xrey=yes", "Did you mean 'xray'"),
        ("asia.bif lung --given xray=0", "Unknown state of 'xray'"),
        ("asia.bif lung --given xray=", "NAME=STATE"),
        ("asia.bif lung --given xray=yes xray=no", "both 'yes' and 'no'"),
        ("asia.bif lung --given xray=yes --do xray=no", "another state"),
        ("asia.bif smoke --given either=no lung=yes", "probability zero"),
        ("asia.bif lung --cases impossible.csv", "row 3"),
        ("asia.bif lung --cases cases.csv --given xray=no", "clashes"),
        ("sprinkler.xmlbif.gz wet --cases cases.csv --given rain=yes", "None of the columns"),
    ],
)
def test_bad_input_gets_one_message(query, line, message):
    [printed] = query(line, code=2).splitlines()
    assert message in printed


@pytest.mark.parametrize(("options", "n_queries"), [("--given xray=yes", 1), ("--cases cases.csv", 3)])
def test_pgmpy_answers_on_request(query, monkeypatch, options, n_queries):
    from bayes_ppl.networks.pgmpy_bridge import VariableElimination

    calls, original = [], VariableElimination.query
    monkeypatch.setattr(VariableElimination, "query", lambda *a, **k: calls.append(a) or original(*a, **k))
    ours = query(f"asia.bif lung {options}")
    assert not calls
    assert query(f"asia.bif lung {options} --engine pgmpy") == ours
    assert len(calls) == n_queries


def test_a_plain_question_loads_no_heavy_library(query):
    script = (
        "import sys; from bayes_ppl.cli import main;"
        "code = main('query asia.bif lung --given xray=yes'.split());"
        "sys.exit(code or sorted({'pandas', 'numba', 'scipy', 'pgmpy'} & set(sys.modules)) or 0)"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr == ""
