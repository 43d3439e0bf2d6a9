import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose

import bayes_ppl as bp
from bayes_ppl.errors import InputError
from bayes_ppl.model.data import aggregation
from bayes_ppl.model.data.binding import Binder
from models import die, event_rates, product_reviews
from tests.posterior import declarations as declare
from tests.posterior.declarations import assert_same, table


def pieces(frame, *cuts):
    return (frame[start:stop] for start, stop in zip((0, *cuts), (*cuts, None), strict=True))


def test_a_table_replaces_the_data():
    rows = pd.DataFrame({"Site": ["west", "north", "west"], "days": [1, 2, 3], "events": [4, 5, 6]})
    for data in rows, pieces(rows, 1):
        rate = bp.exact(event_rates.model, data=data)["rate"]
        assert_allclose([rate.alpha, rate.beta], [[7, 2, 12], [12, 10, 14]])
    assert_allclose(bp.exact(die.model, data={"roll": [6, 6, 1]})["p"].a, [2, 1, 1, 1, 1, 3])
    assert_allclose(bp.exact(event_rates.model)["rate"].alpha, [9, 3, 21])


def test_no_rows_give_the_prior():
    for data in table()[:0], [table()[:0]], [table().assign(k=np.nan)]:
        assert_allclose(bp.exact(declare.rates(), data=data)["rate"].alpha, 2)


@pytest.mark.parametrize("declaration", declare.WITH_STATISTICS)
def test_chunks_of_any_size_equal_one_table(declaration):
    model, rows = declaration(), table()
    assert_same(bp.exact(model, data=pieces(rows, 1, 1, 3, 4, 25)), bp.exact(model, data=rows))


@pytest.mark.parametrize("declaration", [declare.groups, declare.regression, declare.unknown_noise])
def test_an_offset_costs_no_digits(declaration):
    model, rows = declaration(1e8), table(offset=1e8)
    # Group intercepts near 1e8 are rounded to 1e-8, and a little of that reaches the slope.
    rtol = 1e-9 if declaration is declare.regression else 1e-10
    assert_same(bp.exact(model, data=pieces(rows, 1, 7, 25)), bp.exact(model, data=rows), rtol)


def test_missing_outcomes_are_counted_across_chunks():
    rows = table().astype({"hit": float})
    rows.loc[:4, "hit"] = rows.loc[[2, 40], "x"] = np.nan
    posterior = bp.exact(declare.shares(), data=pieces(rows, 3, 30))
    assert posterior.n_missing == 7
    assert_allclose(posterior["p"].alpha, 1 + rows.groupby("g")["hit"].sum())
    assert_allclose(posterior["top"].alpha, 1 + 58)


def test_the_example_rows_never_pass_for_the_data():
    posterior = bp.exact(declare.rates(), data=pieces(table(), 30))
    draws = posterior.draw(5, random_seed=0)
    assert list(posterior) == list(draws["posterior"]) == ["rate"]
    assert list(draws.children) == ["posterior"]
    for method in posterior.loo, posterior.predictive:
        with pytest.raises(InputError, match="needs the rows"):
            method()


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (declare.logistic(), "no sufficient statistics"),
        (declare.centred(), "as a mean"),
        (product_reviews.model, "an element for each row"),
    ],
)
def test_what_needs_all_rows_is_refused_with_the_reason(model, reason):
    with pytest.raises(bp.BayesPPLError, match=reason):
        bp.exact(model, data=pieces(table(), 30))


def test_a_small_chunk_does_not_pass_for_a_statistic():
    with pm.Model() as model:
        noise = pm.math.exp(pm.Normal("slope") * pm.Data("x", [1.0, 2.0]))
        pm.Normal("obs", 0, noise, observed=pm.Data("y", [1.0, 2.0]))
    with pytest.raises(bp.NotConjugateError, match="no sufficient statistics"):
        bp.exact(model, data=pieces(table(4), 2))


def test_a_bad_value_names_its_chunk_and_row():
    rows = table()
    rows.loc[41, "k"] = -1
    with pytest.raises(InputError, match="Chunk 2: Row 41, column 'k'"):
        bp.exact(declare.rates(), data=pieces(rows, 30))


@pytest.mark.parametrize("offset", [0, 1e8])
@pytest.mark.parametrize("declaration", [declare.groups, declare.regression, declare.unknown_noise])
def test_aggregated_normal_rows_equal_the_rows(declaration, offset, monkeypatch):
    monkeypatch.setattr(aggregation, "FEWEST_ROWS", 1)
    model, rows = declaration(offset), table(600, offset).assign(x=np.arange(600) % 3 - 1)
    rows.loc[(rows["g"] == "north") & (rows["x"] == 0), "y"] = offset + 0.1
    assert_same(bp.exact(model, data=pieces(rows, 250)), bp.exact(model, data=rows))


@pytest.mark.parametrize("declaration", [declare.rates, declare.shares])
def test_aggregated_counts_equal_the_rows(declaration, monkeypatch):
    monkeypatch.setattr(aggregation, "FEWEST_ROWS", 1)
    model, rows = declaration(), table(2000).assign(x=np.arange(2000) % 2 + 1)
    assert_same(bp.exact(model, data=pieces(rows, 900)), bp.exact(model, data=rows))


def test_a_large_grouped_chunk_is_aggregated():
    model = declare.groups()
    binder = Binder(model)
    aggregated, repeats = aggregation.Aggregator(binder)(binder(table(30_000)))
    assert len(aggregated.values["y"]) == 9
    assert_allclose(repeats["obs"].sum(), 30_000)


def test_the_last_known_sd_holds_for_later_rows():
    with pm.Model() as model:
        pm.Normal("obs", pm.Flat("mu"), pm.Data("sd", 2.0), observed=pm.Data("y", [0.0]))
    first, second, third = {"y": [1, 2, 3], "sd": 1}, {"y": [4], "sd": 5}, {"y": [5]}
    for posterior in (
        bp.exact(model, data=[first, second]).update(third),
        bp.exact(model, data=[first, second, third]),
        bp.exact(model, data=first).update(second).update(third),
    ):
        assert_allclose(posterior["mu"].mean(), (6 + 9 / 25) / (3 + 2 / 25))
