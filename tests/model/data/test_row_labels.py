import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import bayes_ppl as bp
from bayes_ppl.errors import InputError
from bayes_ppl.tables import read_table

DAYS = list(pd.date_range("2024-01-01", periods=2))


def products(labels=("A", "B"), alpha=1):
    with pm.Model(coords={"product": labels}) as model:
        n, good = pm.Data("n", [3, 100], dims="product"), pm.Data("good", [2, 60], dims="product")
        pm.Binomial("k", n=n, p=pm.Beta("p", alpha, 1, dims="product"), observed=good)
    return model


def second_first(index):
    return pd.DataFrame({"n": [100, 10], "good": [90, 2]}, index=index)


@pytest.mark.parametrize("alpha", [1, np.array([1, 5])])
@pytest.mark.parametrize("labels", [["A", "B"], [2020, 2021], [1, 2], DAYS])
def test_labels_in_the_index_reach_their_parameters(labels, alpha):
    model, rows = products(labels, alpha), second_first(labels[::-1])
    as_arrays = {name: xr.DataArray(column) for name, column in rows.items()}
    for table in rows, dict(rows), as_arrays:
        assert_allclose(bp.exact(model, data=table)["p"].alpha, alpha + np.array([2, 90]))
    assert_allclose(bp.exact(model).update(rows)["p"].alpha, alpha + np.array([4, 150]))


@pytest.mark.parametrize("alpha", [1, np.array([1, 5])])
def test_a_column_of_any_name_that_holds_the_labels_is_used(alpha):
    rows = second_first(None).assign(item=["B", "A"], note=["fine", "late"])
    assert_allclose(bp.exact(products(alpha=alpha), data=rows)["p"].alpha, alpha + np.array([2, 90]))
    assert_allclose(bp.exact(products(alpha=alpha)).update(rows[:1])["p"].alpha, alpha + np.array([2, 150]))


@pytest.mark.parametrize(
    ("labels", "text"),
    [
        ("AB", '"","n","good"\n"B",100,90\n"A",10,2\n'),
        ([2020, 2021], ",n,good\n2021,100,90\n2020,10,2\n"),
        ("AB", ",n,good\n7,10,2\n3,100,90\n"),
        ([3, 2], "n,good\n10,2\n100,90\n"),  # The spreadsheet's row numbers are 2 and 3.
    ],
)
def test_the_row_names_of_a_file(labels, text, tmp_path):
    (tmp_path / "rows.csv").write_text(text)
    posterior = bp.exact(products(list(labels)), data=read_table(tmp_path / "rows.csv"))
    assert_allclose([posterior["p"].alpha, posterior["p"].beta], [[3, 91], [9, 11]])
    assert posterior.model.coords["product"] == tuple(labels)


@pytest.mark.parametrize(
    ("model", "table", "cause"),
    [
        (products([2020, 2021]), second_first([2021, 2022]), "may just number the rows"),
        (products(alpha=[1, 5]), second_first(["B", "C"]), "'C' is not a label"),
        (products(), second_first(["B", "A"]).assign(rival=["A", "B"]), "Several columns"),
        (
            products(),
            {"n": second_first(["B", "A"])["n"], "good": second_first(["B", "C"])["good"]},
            "other l",
        ),
    ],
)
def test_doubtful_labels_are_refused(model, table, cause):
    with pytest.raises(InputError, match=cause):
        bp.exact(model, data=table)


@pytest.mark.parametrize("groups", [["a", "b"], ["a", "b", "b"]])
def test_a_setting_is_matched_by_its_own_index(groups):
    with pm.Model(coords={"g": ["a", "b"]}) as model:
        g, sd = pm.Data("group", np.array([0])), pm.Data("sd", [1.0, 1.0], dims="g")
        pm.Normal("obs", pm.Flat("mu", dims="g")[g], sd[g], observed=pm.Data("y", [0.0]))
    table = {"group": groups, "g": groups, "y": np.ones(len(groups)), "sd": pd.Series({"b": 5.0, "a": 2.0})}
    assert_allclose(bp.exact(model, data=table)["mu"].std()[0], 2)


def test_a_frame_s_row_of_totals_is_not_data():
    with pm.Model() as model:
        pm.Binomial("k", pm.Data("n", [1]), pm.Beta("p", 1, 1), observed=pm.Data("good", [1]))
    rows = pd.DataFrame({"n": [100, 10, 110], "good": [90, 2, 92]}, index=["B", "A", "Total"])
    for table in rows, rows.reset_index():
        with pytest.warns(UserWarning, match="left out as totals"):
            assert bp.exact(model, data=table)["p"].params == {"alpha": 93, "beta": 19}
    for source in rows.assign(n=200, good=[1, 2, 4]), [rows[:1], rows[1:]]:
        with pytest.raises(InputError, match=r"'Total'.*no sum"):
            bp.exact(model, data=source)
    assert_allclose(bp.exact(products(["A", "Total"]), data=rows[1:])["p"].alpha, [3, 93])
