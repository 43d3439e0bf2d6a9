import json
from pathlib import Path

import numpy as np
import pytest

import bayes_ppl as bp
from bayes_ppl.cli import main
from models.sprinkler import network as sprinkler

ROWS = sprinkler.simulate(1500, random_seed=1)
ROWS["depth"] = np.random.default_rng(1).normal(3 + 2 * (ROWS["wet"] == "yes"), 0.5).round(2)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    ROWS.to_csv("rows.csv", index=False)

    def run(line, code=0):
        assert main(line.split()) == code
        out, err = capsys.readouterr()
        return err if code else (json.loads(out) if "--json" in line else out + err)

    return run


def test_the_file_is_discovers_network_and_takes_raw_numbers(run):
    printed = run("learn rows.csv --out net.bif --plot")
    expected = bp.BayesianNetwork.discover(ROWS, random_seed=0)
    assert "wet -> depth" in printed
    assert "cannot decide" in printed
    assert Path("net.png").read_bytes().startswith(b"\x89PNG")
    answer = run("query net.bif rain --given depth=5.25 --json")
    assert answer["yes"] == pytest.approx(expected.query("rain", {"depth": 5.25})["yes"], abs=1e-3)
    assert "could not decide" in run("query net.bif wet --do cloudy=yes")


def test_other_ways_to_save_a_table_give_the_same_network(run):
    gappy = ROWS.assign(depth=ROWS["depth"].mask(ROWS.index % 50 == 0))
    gappy.to_csv("plain.csv", index=False)
    gappy.to_csv("german.csv", index=False, sep=";", decimal=",", na_rep="NA")
    gappy.to_csv("starred.csv", index=False, na_rep="*")
    expected = run("learn plain.csv --out net.nc --json")
    assert run("learn german.csv --out net.nc --json") == expected
    assert run("learn starred.csv --out net.nc --json --missing *") == expected
    assert "'*' is not a number" in run("learn starred.csv --out net.nc", code=2)


def test_options(run):
    line = "learn rows.csv --out net.nc --json --ignore Cloudy --cuts depth=3.5,4.5 --require depth rain"
    result = run(f"{line} --forbid rain wet --probabilities --plot edges.svg")
    assert result["states"]["depth"] == ["(-inf, 3.5]", "(3.5, 4.5]", "(4.5, inf]"]
    assert "cloudy" not in result["states"]
    edges = {(edge["parent"], edge["child"]): edge["probability"] for edge in result["edges"]}
    assert edges["depth", "rain"] == pytest.approx(1)
    assert ("rain", "wet") not in edges
    assert len(run("learn rows.csv --out net.nc --json --bins depth=2")["states"]["depth"]) == 2


def test_a_word_that_may_be_a_gap_is_named(run):
    Path("regions.csv").write_text("region,sold\nNA,yes\nEU,no\nEU,yes\n")
    assert "'NA' is a state of 'region'" in run("learn regions.csv --out net.bif")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--cuts depth", "such as age=18,65"),
        ("--ignore dept", "Did you mean"),
        ("--plot a.csv", "picture file"),
    ],
)
def test_bad_options_write_nothing(run, options, message):
    assert message in run(f"learn rows.csv --out net.bif {options}", code=2)
    assert not Path("net.bif").exists()
