"""Verdicts on real runs of the sampler."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr

import bayes_ppl as bp
from models import die, event_rates, measurement, product_reviews


def test_product_reviews_agree_reproducibly_and_the_trace_saves(tmp_path):
    result = bp.check(product_reviews.model, random_seed=1)
    result.assert_agrees()
    np.testing.assert_allclose(result.table["exact_mean"], [3 / 5, 61 / 102])
    pd.testing.assert_frame_equal(result.table, bp.check(product_reviews.model, random_seed=1).table)
    result.trace.to_netcdf(tmp_path / "fit.nc")
    loaded = bp.check(product_reviews.model, xr.load_datatree(tmp_path / "fit.nc"))
    pd.testing.assert_frame_equal(result.table, loaded.table)


@pytest.mark.parametrize(
    ("example", "name", "expected"),
    [
        (die, "p", {"a": [5, 6, 4, 5, 6, 10]}),
        (event_rates, "rate", {"alpha": [9, 3, 21], "beta": [71, 55, 100]}),
        (measurement, "weight", {"nu": 16, "mu": (2.5 + 121.8) / 12.25}),
    ],
)
def test_the_examples_have_the_posteriors_they_state(example, name, expected):
    marginal = bp.exact(example.model)[name]
    for parameter, values in expected.items():
        np.testing.assert_allclose(marginal.params[parameter], values)


def test_multiindex_coords_and_a_dim_named_sample_work():
    with pm.Model(coords={"sample": pd.MultiIndex.from_product([["a"], [1, 2]])}) as model:
        pm.Bernoulli("y", pm.Beta("p", 1, 1, dims="sample")[[0, 0, 1, 1]], observed=[1, 1, 0, 1])
    result = bp.check(model, random_seed=0)
    result.assert_agrees()
    assert bp.summary(result).index.tolist() == result.table.index.tolist() == ["p[a, 1]", "p[a, 2]"]


def test_draws_that_cannot_reach_the_boundary_disagree_despite_a_perfect_r_hat():
    with pm.Model() as model:
        pm.Binomial("y", 10, pm.Beta("p", 0.01, 0.01), observed=10)
    # With init, pm.sample runs, and its log density ends where p rounds to 1.
    result = bp.check(model, random_seed=0, init="adapt_diag", cores=1)
    assert result.verdict == "disagree"
    assert result.table["r_hat"].item() < 1.02


@pytest.mark.parametrize("form", ["table", "list", "iterator"])
def test_other_data_reach_both_routes(form):
    table = pd.DataFrame({"site": ["north", "south", "west"] * 4, "days": 10.0, "events": [1, 5, 20] * 4})
    chunks = [table[:5], table[:0], table[5:]]
    data = {"table": table, "list": chunks, "iterator": iter(chunks)}[form]
    result = bp.check(event_rates.model, data=data, random_seed=1)
    result.assert_agrees()
    np.testing.assert_allclose(result.table["exact_mean"], np.array([6, 22, 82]) / 50)
