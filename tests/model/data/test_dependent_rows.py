"""Rows whose likelihood depends on their number, their position or each other are never taken apart."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose

import bayes_ppl as bp
from bayes_ppl.errors import InputError
from bayes_ppl.model.data.binding import Binder
from bayes_ppl.model.data.model_data import without_missing
from bayes_ppl.posterior import updating

# Each takes the array library, x and the number of rows.
PREDICTORS = {
    "trend": lambda m, x, n: m.arange(1, n + 1),
    "root": lambda m, x, n: x * m.sqrt(n - 1),
    "half": lambda m, x, n: x * (n // 2),
    "size": lambda m, x, n: x / x.size,
    "step": lambda m, x, n: m.concatenate([m.ones(n // 2), 2 * m.ones(n - n // 2)]),
    "counted": lambda m, x, n: x * m.ones(n - 1).sum(),
    "late": lambda m, x, n: x * (1 + (n > 150)),
    "first": lambda m, x, n: x - x[0],
    "last": lambda m, x, n: x - x[-1],
    "sorted": lambda m, x, n: x[m.argsort(x)],
}


def declare(name, by_dim=False):
    with pm.Model() as model:
        x, y = pm.Data("x", [1.0, 2.0], dims="row"), pm.Data("y", [1.0, 2.0], dims="row")
        n = model.dim_lengths["row"] if by_dim else y.shape[0]
        pm.Normal("obs", pm.Normal("a") * PREDICTORS[name](pt, x, n), observed=y)
    return model


def rows_of(name, n=200):
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 2, n)
    design = PREDICTORS[name](np, x, n)
    return pd.DataFrame({"x": x, "y": 0.5 * design + rng.normal(size=n)}), design


def slope(design, y):
    return design @ y / (1 + design @ design)


@pytest.mark.parametrize("name", PREDICTORS)
def test_every_route_gives_the_slope_of_the_whole_table_or_refuses(name, tmp_path, monkeypatch):
    monkeypatch.setattr(updating, "MOST_KEPT_ROWS", 0)
    model, (rows, design) = declare(name), rows_of(name)
    for route in bp.exact, bp.sample, bp.check:
        with pytest.raises(InputError, match="combines values"):
            route(model, data=[rows[:100], rows[100:]])
    bp.exact(model, data=rows[:120]).save(tmp_path / "a.nc")
    assert_allclose(
        bp.load(tmp_path / "a.nc", model).update(rows[120:])["a"].mean(), slope(design, rows["y"])
    )
    seen = rows.index % 10 > 0
    gappy = bp.exact(model, data=rows.assign(y=rows["y"].where(seen)))
    assert_allclose(gappy["a"].mean(), slope(design[seen], rows["y"][seen]))
    assert gappy.n_missing == 20


@pytest.mark.parametrize("name", ["trend", "half"])
def test_the_length_of_a_dim_counts_the_rows_too(name):
    assert not Binder(declare(name, by_dim=True)).row_axes[0].is_separable


def test_without_its_rows_such_a_posterior_takes_no_more(tmp_path):
    model, (rows, design) = declare("trend"), rows_of("trend")
    bp.exact(model, data=rows).save(tmp_path / "a.nc", rows=False)
    loaded = bp.load(tmp_path / "a.nc", model)
    assert_allclose(loaded["a"].mean(), slope(design, rows["y"]))
    with pytest.raises(InputError, match="old rows were not kept"):
        loaded.update(rows)


@pytest.mark.parametrize("mean", [lambda y: pt.arange(y.shape[0]), lambda y: y.mean(), pt.cumsum])
def test_what_no_graph_shows_is_found_by_number(mean):
    with pm.Model() as model:
        y = pm.Data("y", [1.0, 2.0])
        pm.CustomDist("obs", pm.Normal("a"), logp=lambda y, a: -((y - a * mean(y)) ** 2), observed=y)
    assert Binder(model).row_axes[0].is_separable
    rows = pd.DataFrame({"y": np.arange(40) % 5})
    for route in bp.exact, bp.sample:
        with pytest.raises(InputError, match="combines values"):
            route(model, data=[rows[:20], rows[20:]])
    with pytest.raises(InputError, match="cannot be left out"):
        bp.exact(model, data=rows.where(rows > 0))


def test_a_gap_in_a_lag_is_refused():
    with pm.Model() as model:
        y = pm.Data("y", [1.0, 2.0])
        pm.Normal("obs", pm.Normal("a") * pt.concatenate([[0], y[:-1]]), observed=y)
    with pytest.raises(InputError, match="cannot be left out"):
        bp.exact(model, data={"y": [1, None, 3]})


@pytest.mark.parametrize(
    "likelihood",
    [
        lambda m, x, y: pm.Normal("obs", pt.broadcast_to(m, x.shape), pt.ones_like(x), observed=y),
        lambda m, x, y: pm.Normal("obs", pt.full(y.shape[0], 2.0) * m, observed=y, shape=x.shape),
        lambda m, x, y: pm.Normal("obs", pt.broadcast_arrays(m, x, y)[0], observed=y),
        lambda m, x, y: pm.Normal(
            "obs", pt.stack([pt.ones(x.shape[0]), x], axis=1) @ pt.stack([m, m]), observed=y
        ),
        lambda m, x, y: pm.Normal("obs", pt.logaddexp(m, x), observed=y),
        lambda m, x, y: pm.Censored("obs", pm.Normal.dist(m * x), lower=0, upper=None, observed=y),
        lambda m, x, y: pm.Truncated("obs", pm.Gamma.dist(2, pt.exp(m * x)), upper=9, observed=y),
        lambda m, x, y: pm.ZeroInflatedPoisson("obs", 0.5, pt.exp(m * x), observed=y),
        lambda m, x, y: pm.NormalMixture("obs", [0.5, 0.5], pt.stack([m * x, x], axis=1), observed=y),
        lambda m, x, y: pm.OrderedLogistic("obs", m * x, [0, 1], observed=y, compute_p=False),
        lambda m, x, y: pm.Categorical("obs", logit_p=pt.stack([x, m * x, -x], axis=1), observed=y),
    ],
)
def test_a_length_that_only_gives_a_shape_ties_nothing(likelihood):
    with pm.Model() as model:
        likelihood(pm.Normal("m"), pm.Data("x", [1.0, 2.0]), pm.Data("y", [1.0, 2.0]))
    binder = Binder(model)
    bound = binder({"x": np.arange(9) / 9, "y": 1 + np.arange(9) % 2})
    assert binder.why_not_separable(bound, binder.row_axes) is None


def test_a_predictor_may_be_set_to_nan_beside_its_outcome():
    with pm.Model():
        pm.Poisson("obs", pm.Gamma("rate", 1, 1) * pm.Data("x", [1.0]), observed=pm.Data("y", [1.0]))
        pm.set_data({"x": [1, np.nan, 3], "y": [4, np.nan, 5]})
        posterior = bp.exact().update({"x": [1], "y": [1]})
    assert (posterior["rate"].params, posterior.n_missing) == ({"alpha": 11, "beta": 6}, 1)


@pytest.mark.parametrize("y", [[4, np.nan, 5], np.ma.masked_values([4.0, 99, 5], 99)])
@pytest.mark.parametrize("x", [lambda: pm.Data("x", [1.0, 2.0, 3.0]), lambda: np.array([1.0, 2.0, 3.0])])
def test_an_outcome_set_to_nan_is_left_out(x, y, tmp_path):
    with pm.Model() as model:
        pm.Poisson("obs", pm.Gamma("rate", 1, 1) * x(), observed=pm.Data("y", [1.0, 2.0, 3.0]))
        pm.set_data({"y": y})
    for_sampler = without_missing(model)
    assert for_sampler.rvs_to_values[for_sampler["obs"]].eval(mode="FAST_COMPILE").tolist() == [4, 5]
    bp.exact(model).save(tmp_path / "a.nc")
    for posterior in bp.exact(model), bp.exact(for_sampler), bp.load(tmp_path / "a.nc", model):
        assert (posterior["rate"].params, posterior.n_missing) == ({"alpha": 10, "beta": 5}, 1)
