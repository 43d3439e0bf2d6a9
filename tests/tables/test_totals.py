import warnings

import numpy as np
import pandas as pd
import pytest

import bayes_ppl as bp
from bayes_ppl.errors import InputError
from bayes_ppl.tables import counts, read_table

pytestmark = pytest.mark.filterwarnings("error")

HEADER, A, B = "product,good,bad\n", "A,2,1\n", "B,60,40\n"


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "table.csv").write_text(content, encoding="utf-8")
        return read_table(tmp_path / "table.csv", **options)

    return read


@pytest.mark.parametrize(
    "content",
    [
        *(
            HEADER + rows
            for label in (
                "Total",
                "TOTAL:",
                "Total Result",
                "Total (2 items)",
                "All",
                "Итого",
                "合計",
                "총합계",
            )
            for rows in (f"{A}{B}{label},62,41\n", f"{label},62,41\n{A}\n{B}")
        ),
        f"{HEADER}{A}A Total,2,1\n{B}B Total,60,40\nGrand Total,62,41\n",
        f"{HEADER}Total,62,41\n{A}Subtotal,2,1\n{B}Subtotal,60,40\n",
        "product,good,bad,rate\nA,2,1,0.667\nB,60,40,0.6\nTotal,62,41,0.602\n",
        "# ---\n# Shop\n\nproduct,good,bad\n,62,41,Grand total\nA,2,1\nB,60,40\n",
        "year,good,bad\n2020,2,1\n2021,60,40\nTotal,62,41\n",
        ",good,bad\nA,2,1\nB,60,40\nAll,62,41\n",
    ],
)
def test_a_labelled_sum_is_left_out_and_reported(read, content):
    with pytest.warns(UserWarning, match="left out as totals: row"):
        assert counts(read(content), "good").tolist() == [2, 60]


@pytest.mark.parametrize("last", ["Total,5,6", "Jumla,70,50", ",70,50"])
def test_a_doubtful_row_is_refused_until_an_option_settles_it(read, last):
    content = f"{HEADER}{A}{B}C,8,9\n{last}\n"
    with pytest.raises(InputError, match=r"row 5.*--totals"):
        read(content)
    assert len(read(content, totals="keep")) == 4
    with pytest.warns(UserWarning, match="left out as totals: row 5"):
        assert len(read(content, totals="drop")) == 3


@pytest.mark.parametrize("grand", ["", "Jumla kuu,64,42\n", "Grand Total,64,42\n"])
@pytest.mark.parametrize(
    "rows",
    [f"{A}{A}Jumla,4,2\n{B}Jumla,60,40\n", f"North,4,2\n{A}{A}South,60,40\n{B}"],
    ids=["below", "above"],
)
def test_subtotals_under_any_word_are_refused(read, rows, grand):
    with pytest.raises(InputError, match=r"row . \('(Jumla|North)'\).*subtotals"):
        read(HEADER + rows + grand)
    with pytest.warns(UserWarning, match="left out as totals"):
        assert counts(read(HEADER + rows + grand, totals="drop"), "good").tolist() == [2, 2, 60]


@pytest.mark.parametrize("rows", [f"{A}Total Recall,2,1\n{B}", f"{A}{B}C,62,41\n", f"All,5,5\n{A}{B}"])
def test_a_weak_sign_keeps_the_row_and_reports_it(read, rows):
    with pytest.warns(UserWarning, match="kept as data"):
        assert len(read(HEADER + rows)) == 3


@pytest.mark.parametrize("seed", range(20))
def test_nested_subtotals_go_and_every_data_row_stays(read, seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.integers(1, 3, (12, 2)), columns=["region", "shop"]).sort_values(
        ["region", "shop"]
    )
    data = data.assign(good=rng.integers(1, 3000, 12), bad=rng.integers(0, 9, 12), rate=rng.random(12))

    def with_total(label, rows, lines):
        total = [f'{label},,"{rows.good.sum():,}",{rows.bad.sum()},{rows.rate.mean()}']
        return total + lines if seed % 2 else lines + total

    lines = []
    for region, shops in data.groupby("region"):
        inner = []
        for shop, rows in shops.groupby("shop"):
            inner += with_total(f"{shop} Total", rows, rows.to_csv(header=False, index=False).split())
        lines += with_total(f"Total for {region}", shops, inner)
    with pytest.warns(UserWarning, match="left out"):
        table = read("\n".join(["region,shop,good,bad,rate", *with_total("Grand Total", data, lines)]))
    assert counts(table, "good").tolist() == data["good"].tolist()


def test_plain_data_loses_no_row(read):
    rng = np.random.default_rng(0)
    for size in rng.integers(2, 12, 60):
        frame = pd.DataFrame(rng.integers(0, 30, (size, 2)), [f"item {row}" for row in range(size)])
        frame = frame.rename({"item 1": "Total Recall"}).add_prefix("n")
        with warnings.catch_warnings(action="ignore"):
            assert len(read(frame.to_csv(index_label="item"))) == size


@pytest.mark.parametrize(
    ("name", "total"),
    [
        ("totals_first_row.csv", 41),
        ("totals_other_name.csv", 41),
        ("totals_subtotals.csv", 42),
        ("totals_with_rate.csv", 41),
        ("analytics_export.csv", 80),
        ("r_write_table.tsv", 200_041),
        ("merged_labels.xlsx", 72),
        ("hidden_sheet.xlsx", 50),
    ],
)
def test_public_samples(shared, name, total):
    with warnings.catch_warnings(action="ignore"):
        table = read_table(shared / "cases/tables" / name)
    assert counts(table, "Key events" if "analytics" in name else "bad").sum() == total
    assert table.notna().all(axis=None)


@pytest.mark.parametrize("levels", [2, 3, 6])
def test_wide_tables_of_small_numbers_have_no_subtotals(read, levels):
    rng = np.random.default_rng(levels)
    for size in rng.integers(4, 40, 8):
        frame = pd.DataFrame(rng.integers(levels, size=(size, 20))).add_prefix("question ")
        assert len(read(frame.to_csv(index=False))) == size


@pytest.mark.parametrize("n_rows", [20, 300])
def test_a_column_of_binary_cells_does_not_hide_a_total(n_rows):
    good = list(range(n_rows))
    table = pd.DataFrame({"item": [*map(str, good), "Total"], "good": [*good, sum(good)]})
    table["key"] = [b"\xff" + bytes([row % 256]) for row in table.index]
    with pytest.warns(UserWarning, match="left out as totals"):
        ranking = bp.rank(table, label="item", events="good")
    assert sorted(ranking["events"]) == good
