from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from rich.cells import cell_len

from bayes_ppl.errors import InputError
from bayes_ppl.tables import column, counts, format_table, numbers


def test_an_exact_name_wins_and_two_near_ones_are_an_error():
    table = {"X": 1, "x": 2, "Good reviews": 3}
    assert [column(table, name) for name in ("X", "x", "good_reviews")] == [1, 2, 3]
    with pytest.raises(InputError, match="More than one"):
        column(table, " x")
    with pytest.raises(InputError, match="Did you mean 'Good reviews'"):
        column(table, "good review")


@pytest.mark.parametrize(
    "cells",
    [
        [1, None, "3"],
        [True, pd.NA, Decimal(3)],
        pd.Series([1, None, 3], dtype="Int64"),
        pd.Series([1, None, 3], dtype="int64[pyarrow]"),
        pd.Series(["1", "NA", "3.0"]),
        pd.Series(["1", None, "3"], dtype="category"),
        np.ma.masked_equal([1, -9, 3], -9),
    ],
)
def test_gaps_are_nan_only_when_allowed(cells):
    assert_array_equal(counts({"y": cells}, "y", missing=True), [1, np.nan, 3])
    with pytest.raises(InputError, match="Row 1, column 'y'"):
        numbers({"y": cells}, "y")


@pytest.mark.parametrize("bad", [0.9, -1, np.inf, "many", "1,2,3", pd.Timestamp("2024-01-01")])
def test_what_is_no_count_is_named(bad):
    with pytest.raises(InputError, match="Row b, column 'y'"):
        counts(pd.DataFrame({"y": [1, bad]}, index=["a", "b"]), "y", missing=True)


def test_korean_labels_line_up():
    table = pd.DataFrame({"평균": [0.5, 123456.7], "note": ["좋음", "x"]}, index=["사과", "pear"])
    lines = format_table(table).splitlines()
    assert len(set(map(cell_len, lines))) == 1
    assert "123457" in lines[-1]


def test_full_width_digits_are_numbers_and_superscripts_are_not():
    assert list(numbers(pd.DataFrame({"x": ["\uff16\uff10", "\u22122"]}), "x")) == [60, -2]
    with pytest.raises(InputError, match="not a number"):
        numbers(pd.DataFrame({"x": ["10\u00b2"]}), "x")
