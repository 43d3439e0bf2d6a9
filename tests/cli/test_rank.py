import json

import pytest

from bayes_ppl.cli import main

COUNTS = ["--label", "product", "--successes", "good", "--failures", "bad"]


@pytest.fixture
def rank(tmp_path, capsys):
    def run(text, *options):
        path = tmp_path / "table.csv"
        path.write_text(text, encoding="utf-8")
        return main(["rank", str(path), *options]), *capsys.readouterr()

    return run


def test_json_rows_keep_labels_as_text_under_the_given_name(rank):
    code, out, _ = rank("Product;Good;Bad\nNA;60;40\n007;2;1\n", *COUNTS, "--json")
    rows = json.loads(out)
    assert code == 0
    assert [row["product"] for row in rows] == ["007", "NA"]
    assert rows[0]["prob_best"] == pytest.approx(0.526482, abs=1e-6)
    assert rows[0]["prior"] == "Beta(1, 1), uniform"


def test_text_states_the_prior_and_the_plot_is_saved(rank, tmp_path):
    plot = tmp_path / "forest.png"
    _, out, _ = rank("product,good,bad\nA,2,1\nB,60,40\n", *COUNTS, "--prior", "2", "2", "--plot", str(plot))
    assert "0.4635" in out
    assert out.endswith("Prior: Beta(2, 2).\n")
    assert plot.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("options", "winner"),
    [
        ("--stars x --random-seed 1 --draws 500", "b"),
        ("--stars x --levels 1 3 5 --prior pooled", "b"),
        ("--successes x --success-value 1", "a"),
        ("--events x --exposure t", "a"),
        ("--events x --exposure t --lower-is-better --ci-kind hdi --ci-prob 0.5", "b"),
    ],
)
def test_other_kinds_of_data(rank, options, winner):
    _, out, _ = rank(
        "item,x,t\na,1,0.1\nb,5,9\nb,5,9\na,3,0.2\n", "--label", "item", "--json", *options.split()
    )
    assert json.loads(out)[0]["item"] == winner


def test_a_bad_cell_is_named(rank):
    code, out, err = rank("product,good,bad\nA,2,1\nB,60,-40\n", *COUNTS, "--json")
    assert (code, out) == (2, "")
    assert "Row 3, column 'bad'" in err


@pytest.mark.parametrize("name", ["clean", "semicolons", "title_rows"])
def test_tables_as_people_save_them(shared, capsys, name):
    assert main(["rank", str(shared / "cases" / "tables" / f"{name}.csv"), *COUNTS, "--json"]) == 0
    rows = json.loads(capsys.readouterr().out)
    assert [(row["successes"], row["failures"]) for row in rows] == [(2, 1), (60, 40), (1200, 900)]


def test_row_names_label_the_items(rank):
    _, out, _ = rank('"","good","bad"\n"B",90,10\n"A",2,8\n', *COUNTS[2:], "--json")
    assert {row["label"]: row["successes"] for row in json.loads(out)} == {"B": 90, "A": 2}
    code, _, err = rank("product,good,bad\nA,2,1\nB,60,40\n", *COUNTS[2:])
    assert code == 2
    assert "--label" in err
