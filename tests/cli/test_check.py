import json
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import arviz as az
import pytest

from bayes_ppl.cli import main
from models import product_reviews
from tests.checking.cases import normal_chains, review_draws

REVIEWS = product_reviews.__file__


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())


def saved(**draws):
    az.from_dict({"posterior": draws}).to_netcdf("fit.nc")
    return ["--trace", "fit.nc"]


def test_the_demo_prints_both_posteriors_and_the_verdict(capsys):
    assert main(["check", REVIEWS, "--seed", "1", "--plot", "out.png"]) == 0
    out = capsys.readouterr().out
    assert all(text in out for text in ("Beta(3, 2)", "Beta(61, 41)", "histogram", "Verdict: agree"))
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("draws", "code", "verdict"),
    [
        (review_draws(), 0, "agree"),
        (review_draws() ** 2, 1, "disagree"),
        (review_draws()[:, :60], 3, "inconclusive"),
    ],
)
def test_the_exit_code_follows_the_verdict(capsys, draws, code, verdict):
    assert main(["check", REVIEWS, *saved(p=draws), "--json"]) == code
    record = json.loads(capsys.readouterr().out)
    assert record["verdict"] == verdict
    assert record["exact"]["p"] == {"family": "Beta", "alpha": [3, 61], "beta": [2, 41]}


def test_data_come_from_a_table(capsys):
    Path("table.csv").write_text("Product;Good;Bad\nB;60;40\nA;20;1\n")
    assert main(["check", REVIEWS, "--data", "table.csv", *saved(p=review_draws()), "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["exact"]["p"]["alpha"] == [21, 61]


def test_standard_output_is_strict_json_whatever_the_model_prints(capfd):
    Path("beside.py").write_text("SHAPE = 0.5")
    Path("model.py").write_text(
        "import os, pymc as pm, beside\n"
        "print('from Python'); os.write(1, b'from C'); os.chdir('..')\n"
        "with pm.Model() as model: pm.InverseGamma('x', beside.SHAPE, 1)\n"
        "if __name__ == '__main__': raise SystemExit(1)\n"
    )
    assert (
        main(["check", "model.py", *saved(x=2 / normal_chains(0) ** 2), "--json", "--report", "out.html"])
        == 0
    )
    out, err = capfd.readouterr()
    assert json.loads(out, parse_constant=pytest.fail)["table"][0]["exact_mean"] is None
    assert "from Python" in err
    assert "from C" in err
    assert Path("out.html").exists()


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("x = 1\n1 / 0", [], "model.py, line 2: ZeroDivisionError"),
        ("def (", [], "SyntaxError"),
        ("import sys; sys.exit(1)", [], "SystemExit"),
        ("model = 3", [], "not a pm.Model"),
        ("import pymc as pm\nm = pm.Model()", [], "Add `model = m`"),
        ("", ["--trace", "model.py"], "as netCDF"),
        ("", ["--data", "absent.csv"], "absent.csv does not exist"),
        ("good,bad", ["--data", "table.csv"], "has no rows"),
        ("", ["--plot", "out.txt"], "--plot must end in"),
        ("", ["--report", "nowhere/out.html"], "does not exist"),
        ("", ["--report", "model.py"], "another file of this command"),
        ("", ["--draws", "0"], "--draws must be at least 1"),
    ],
)
def test_bad_input_is_one_message_and_exit_code_2(capsys, source, options, message):
    Path("model.py").write_text(source)
    Path("table.csv").write_text(source)
    assert main(["check", "model.py", *options]) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert message in err
    assert Path("model.py").read_text() == source


def test_a_crash_does_not_look_like_a_verdict(monkeypatch, capsys):
    monkeypatch.setattr("bayes_ppl.checking.verdict.check", lambda *_, **__: 1 / 0)
    assert main(["check", REVIEWS]) == 2
    assert "ZeroDivisionError" in capsys.readouterr().err


def test_the_report_is_self_contained_and_keeps_names_as_text():
    name = '<b>&"'
    Path("model.py").write_text(f"import pymc as pm\nwith pm.Model() as model: pm.Normal({name!r})")
    assert main(["check", "model.py", *saved(**{name: normal_chains(0) + 1}), "--report", "out.html"]) == 1
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed(Path("out.html").read_text(encoding="utf-8"))
    assert not {"b", "script", "link", "a"} & {tag for tag, _ in tags}
    assert [found["src"][:14] for _, found in tags if "src" in found] == ["data:image/png"]
    assert sum(name in text for text in texts) == 4  # The reason, the model and two tables.


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "bayes_ppl.cli", "--help"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(command in run.stdout for command in ("check", "rank", "query"))
    assert not any(module in run.stderr for module in ("numpy", "pandas", "pymc"))


def test_a_zarr_store_is_read_and_other_formats_are_named(capsys):
    trace = az.from_dict({"posterior": {"p": review_draws()}})
    trace["posterior"].to_dataset().drop_attrs().to_netcdf("old.nc", engine="scipy")
    Path("stan.csv").write_text("# stan_version_major = 2\nlp__,p.1,p.2\n-1,0.5,0.6\n")
    for file, name in {"old.nc": "netCDF3", "stan.csv": "CmdStan CSV", ".": "zarr"}.items():
        assert main(["check", REVIEWS, "--trace", file]) == 2
        assert name in capsys.readouterr().err
    pytest.importorskip("zarr")
    trace.to_zarr("fit.zarr", consolidated=False)
    assert main(["check", REVIEWS, "--trace", "fit.zarr"]) == 0
