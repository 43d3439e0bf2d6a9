"""Predictions at new rows, against the textbook predictive distributions."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import bayes_ppl as bp

RNG = np.random.default_rng(0)
X, GROUP = RNG.normal(size=30), np.arange(30) % 3
Y = 1 + 2 * X + np.array([-2, 0, 2])[GROUP] + RNG.normal(size=30)
DRAWS = 1500


def assert_normal(draws, mean, variance):
    scores = (np.asarray(draws)[0] - mean) / np.sqrt(variance)
    assert min(stats.kstest(column, "norm").pvalue for column in scores.T) > 1e-3


def gaussian(design, new, prior_covariance):
    covariance = np.linalg.inv(np.linalg.inv(prior_covariance) + design.T @ design)
    return new @ covariance @ design.T @ Y, np.einsum("ij,jk,ik->i", new, covariance, new)


def line(spelling="dims"):
    with pm.Model() as model:
        dims = "row" if spelling == "dims" else None
        x = X if spelling == "plain x" else pm.Data("x", X, dims=dims)
        x = x - x.mean() if spelling == "centred" else x
        mu = pm.Deterministic("mu", pm.Normal("a", 0, 5) + pm.Normal("b", 0, 5) * x, dims=dims)
        y = Y if spelling == "plain y" else pm.Data("seen", Y, dims=dims)
        pm.Normal("y", mu, 1, observed=y, dims=dims, shape=30 if spelling == "shape" else None)
    return model


@pytest.mark.parametrize(
    "spelling", ["dims", "no dims", "plain y", "shape", "statistics", "saved", "weighted"]
)
def test_a_regression(spelling, tmp_path):
    model = line(spelling)
    if spelling == "weighted":
        posterior = bp.reference(model, random_seed=1, method="importance sampling")
    elif spelling == "statistics":
        posterior = bp.exact(model, data=[{"x": X[k::2], "seen": Y[k::2]} for k in (0, 1)])
    else:
        posterior = bp.exact(model)
    if spelling == "saved":
        posterior.save(tmp_path / "line.nc", rows=False)
        posterior = bp.load(tmp_path / "line.nc", model)
    table = pd.DataFrame({"x": [-3.0, 8.0], "note": ["cold", "hot"]}, index=["low", "high"])
    found = posterior.predict(table, DRAWS, random_seed=1).predictions
    mean, variance = gaussian(np.vander(X, 2), np.vander(table["x"], 2), 25 * np.eye(2))
    assert_normal(found["mu"], mean, variance)
    assert_normal(found["y"], mean, variance + 1)
    assert found["y"].dims == found["mu"].dims
    assert list(found["y"].get_index(found["y"].dims[-1])) == ["low", "high"]
    expected = posterior.predict(table, 5, noise=False).predictions
    np.testing.assert_allclose(expected["y"], expected["mu"])


def test_predictions_repeat_ignore_outcomes_and_can_be_saved(tmp_path):
    posterior = bp.exact(line())
    first = posterior.predict({"x": [1.0, 2.0], "seen": [None, 5]}, 5, 1)
    first.to_netcdf(tmp_path / "predictions.nc")
    assert xr.load_datatree(tmp_path / "predictions.nc").equals(posterior.predict({"x": [1.0, 2.0]}, 5, 1))
    assert posterior.predict({"x": 1.0}, 5).predictions["y"].shape == (1, 5, 1)
    assert posterior["mu"].shape == (30,)


@pytest.mark.parametrize(
    ("spelling", "table", "message"),
    [
        ("dims", {"z": [1.0]}, "lacks 'x'"),
        ("dims", {"x": [1.0, None]}, "Row 1, column 'x'"),
        ("dims", {"x": []}, "no rows"),
        ("dims", X, "a bare ndarray"),
        ("plain x", {"x": X + 1}, "plain array"),
        ("centred", {"x": X + 1}, "combines values"),
    ],
)
def test_refusals(spelling, table, message):
    with pytest.raises(ValueError, match=message):
        bp.exact(line(spelling)).predict(table, 5)


def grouped(spelling):
    with pm.Model(coords={"shop": ["x", "y", "z"]}) as model:
        shop, mu = pm.Data("store", GROUP, dims="row"), pm.Normal("mu", 0, 5)
        size = pm.Data("size", [0.0, 0.0, 0.0], dims="shop") if spelling == "predictor" else 0
        size = np.array([0.0, 1.0, 2.0]) if spelling == "plain" else size
        if spelling == "zero sum":
            a = mu + pm.ZeroSumNormal("a", 2, dims="shop")
        elif spelling == "non-centred":
            a = mu + pm.TruncatedNormal("tau", 2, 0.001, lower=0) * pm.Normal("z", dims="shop")
        else:
            a = pm.Normal("a", 0 if spelling == "unpooled" else mu + size, 2, dims="shop")
        a = a - a.mean() if spelling == "centred on the mean" else a
        pm.Normal("y", a[shop], 1, observed=Y, dims="row")
    return bp.reference(model, random_seed=1)


@pytest.mark.parametrize("spelling", ["centred", "non-centred", "predictor"])
def test_an_unseen_group_is_drawn_given_the_hyperparameters(spelling):
    table = pd.DataFrame({"store": ["z", "new", "x", "new", "other"], "size": [0, 0, 0, 0, 10.0]})
    with pytest.warns(UserWarning, match="did not see 'new', 'other' along the dim 'shop'"):
        found = grouped(spelling).predict(table, DRAWS, random_seed=2, noise=False).predictions
    mean, variance = gaussian(np.eye(5)[GROUP], np.eye(5)[[2, 3, 0, 3, 4]], 25 + 4 * np.eye(5))
    assert_normal(found["y"], mean + table["size"].to_numpy() * (spelling == "predictor"), variance)
    np.testing.assert_array_equal(found["y"][..., 1], found["y"][..., 3])
    assert found.attrs["unseen_groups"] == ["new", "other"]


@pytest.mark.parametrize(
    ("spelling", "reason"),
    [
        ("unpooled", "no hyperparameters"),
        ("zero sum", "depend on each other"),
        ("plain", "plain array"),
        ("predictor", "'size' has a value for each group"),
        ("centred on the mean", "combines its groups"),
    ],
)
def test_an_unseen_group_that_the_model_has_no_prior_for(spelling, reason):
    posterior = grouped(spelling)
    assert posterior.predict({"store": ["z", "x"]}, 5).predictions["y"].shape == (1, 5, 2)
    with pytest.raises(ValueError, match=reason) as error:
        posterior.predict({"store": ["x", "new"]}, 5)
    assert "'new'" in str(error.value)


def test_rows_that_are_groups_are_matched_by_label():
    with pm.Model(coords={"arm": ["A", "B", "C"]}):
        p = pm.Beta("p", 1, 1, dims="arm")
        visits = pm.Data("visits", [10, 10, 100], dims="arm")
        pm.Deterministic("gain", (visits * p)[2] - (visits * p)[0])
        pm.Binomial("sales", visits, p, observed=[1, 5, 90], dims="arm")
        posterior = bp.exact()
    sales = posterior.predict({"arm": ["C", "A"], "visits": [5, 4]}, DRAWS, 1).predictions["sales"]
    counts = np.bincount(sales.sel(arm="A").values.ravel(), minlength=5)
    assert stats.chisquare(counts, DRAWS * stats.betabinom(4, 2, 10).pmf(range(5))).pvalue > 1e-3
    with pytest.raises(ValueError, match=r"Check the columns \['visits'\]"):
        posterior.predict({"arm": ["A"], "visits": [-5]})
    with pytest.raises(ValueError, match="'D'"):
        posterior.predict({"arm": ["D"], "visits": [5]})
    with pytest.raises(ValueError, match="column of labels"):
        posterior.predict({"visits": [5, 5, 5]})


def test_a_model_without_predictors_gives_a_value_for_each_row():
    with pm.Model():
        pm.Poisson("count", pm.Gamma("rate", 1, 1), observed=[3, 5])
        found = bp.exact().predict(pd.DataFrame(index=["Mon", "Tue", "Wed"]), DRAWS, 1).predictions["count"]
    assert found.shape == (1, DRAWS, 3)
    assert float(found.var()) == pytest.approx(stats.nbinom(9, 3 / 4).var(), rel=0.1)


def test_a_matrix_by_its_labels_and_an_outcome_that_predicts_another():
    with pm.Model(coords={"feature": ["u", "v"]}):
        design = pm.Data("design", np.vander(X, 2), dims=("row", "feature"))
        first = pm.Normal(
            "first", design @ pm.Normal("b", 0, 5, dims="feature"), 1, observed=pm.Data("m", Y), dims="row"
        )
        pm.Normal("second", pm.Normal("c", 3, 1e-6) * first, 1e-3, observed=3 * Y, dims="row")
        posterior = bp.exact()
    table = pd.DataFrame({"v": [1.0, 1.0], "u": [-3.0, 8.0]})
    found = posterior.predict(table, DRAWS, 1).predictions
    mean, variance = gaussian(np.vander(X, 2), np.vander(table["u"], 2), 25 * np.eye(2))
    assert_normal(found["second"], 3 * mean, 9 * (variance + 1))
    np.testing.assert_allclose(found["second"], 3 * found["first"], atol=0.01)
    given = posterior.predict(table.assign(m=[1.0, 2.0]), 5, 1).predictions
    np.testing.assert_allclose(given["second"][0, 0], [3, 6], atol=0.01)


def test_each_new_row_gets_its_own_latent_value():
    with pm.Model():
        mean = pm.Normal("b", 0, 5) * pm.Data("x", X, dims="row")
        pm.Normal("y", pm.Normal("true", mean, 0.6, dims="row"), 0.8, observed=Y, dims="row")
        posterior = bp.exact()
    with pytest.warns(UserWarning, match="did not see 'row 0', 'row 1'"):
        found = posterior.predict({"x": [0.0, 9.0]}, DRAWS, 1).predictions
    mean, variance = gaussian(X[:, None], np.array([[0], [9]]), [[25]])
    assert_normal(found["y"], mean, variance + 1)


def test_a_grid_that_no_data_depend_on():
    with pm.Model():
        b, grid = pm.Normal("b", 0, 5), pm.Data("grid", [0.0, 1.0, 2.0])
        pm.Normal("y", b * X, 1, observed=Y)
        pm.Normal("future", b * grid, 1, shape=grid.shape)
        found = bp.exact().predict({"grid": [0.0, 9.0]}, DRAWS, 1).predictions
    mean, variance = gaussian(X[:, None], np.array([[0], [9]]), [[25]])
    assert_normal(found["future"], mean, variance + 1)
    assert list(found.data_vars) == ["future"] and "unseen_groups" not in found.attrs
