"""Draws, Deterministics and predictions of an exact posterior."""

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import bayes_ppl as bp


@pytest.fixture(scope="module")
def posterior():
    with pm.Model(coords={"product": ["A", "B"]}) as model:
        p = pm.Beta("p", 1, 1, dims="product")
        pm.Deterministic("percent bad", 100 * (1 - p), dims="product")
        pm.Deterministic("gap", p[0] - p[1])
        pm.Bernoulli("next", p, dims="product")
        pm.Binomial("good", n=[3, 100], p=p, observed=[2, 60], dims="product")
    return bp.exact(model)


def test_draws_hold_deterministics_and_predictions_and_survive_saving(posterior, tmp_path):
    tree = posterior.draw(3000, random_seed=1)
    drawn = tree.posterior
    assert drawn["p"].dims == ("chain", "draw", "product")
    assert stats.kstest(drawn["p"].sel(product="B").values.ravel(), stats.beta(61, 41).cdf).pvalue > 1e-3
    np.testing.assert_allclose(drawn["gap"], drawn["p"][..., 0] - drawn["p"][..., 1])
    np.testing.assert_allclose(drawn["next"].mean(["chain", "draw"]), [3 / 5, 61 / 102], atol=0.035)
    tree.to_netcdf(tmp_path / "draws.nc")
    assert xr.load_datatree(tmp_path / "draws.nc").equals(posterior.draw(3000, random_seed=1))


def test_the_predictive_is_beta_binomial(posterior):
    good = (
        posterior.predictive(3000, random_seed=2).posterior_predictive["good"].sel(product="A").values.ravel()
    )
    assert stats.chisquare(np.bincount(good), 3000 * stats.betabinom(3, 3, 2).pmf(range(4))).pvalue > 1e-3


def test_a_rescaled_variable_has_a_marginal(posterior):
    reference, marginal = stats.beta([2, 41], [3, 61], scale=100), posterior["percent bad"]
    for method in ("pdf", "cdf"):
        np.testing.assert_allclose(getattr(marginal, method)(35), getattr(reference, method)(35))
    np.testing.assert_allclose(marginal.eti(0.9), np.transpose(reference.interval(0.9)))
    np.testing.assert_allclose(marginal.std(), reference.std())


def test_other_names_say_where_to_look(posterior):
    assert list(posterior) == ["p", "next", "percent bad", "gap"]
    with pytest.raises(KeyError, match="Did you mean 'p'"):
        posterior["P"]


def test_refit_takes_other_outcomes(posterior):
    assert repr(posterior.refit({"good": np.array([0, 1])})["p"]) == "Beta(alpha=[1, 2], beta=[4, 100])"


def test_later_changes_to_the_model_do_not_reach_the_posterior():
    with pm.Model() as model:
        line = pm.Deterministic("line", pm.Normal("b") * pm.Data("x", [1.0, 2.0]))
        pm.Normal("y", line, observed=pm.Data("seen", [3.0, 0.0]))
        posterior = bp.exact()
        pm.set_data({"x": [5.0, 6.0, 7.0], "seen": [0.0, 0.0, 0.0]})
        pm.Normal("later")
    np.testing.assert_allclose(posterior["line"].mean(), [0.5, 1])
    assert posterior.predictive(5).posterior_predictive["y"].shape == (1, 5, 2)
    assert model["x"].get_value().shape == (3,)


def test_refit_follows_an_outcome_that_is_also_a_predictor():
    with pm.Model() as model:
        x = pm.Poisson("x", pm.Gamma("rate", 1, 1), observed=[4, 6])
        pm.Binomial("y", x, pm.Beta("p", 1, 1), observed=[1, 2])
    assert repr(bp.exact(model).refit({"x": np.array([10, 10])})["p"]) == "Beta(alpha=4, beta=18)"


def test_a_datatree_has_the_groups_that_arviz_needs(posterior):
    tree = posterior.to_datatree(500, random_seed=1)
    p = tree.posterior["p"]
    assert p.shape == (4, 500, 2)
    np.testing.assert_allclose(tree.log_likelihood["good"], stats.binom.logpmf([2, 60], [3, 100], p))
    np.testing.assert_allclose(tree.log_prior["next"], stats.bernoulli.logpmf(tree.posterior["next"], p))
    assert stats.kstest(tree.prior["p"].values.ravel(), "uniform").pvalue > 1e-3
    assert float(tree.prior_predictive["good"].sel(product="B").mean()) == pytest.approx(50, abs=3)
    assert float(tree.posterior_predictive["good"].sel(product="B").mean()) == pytest.approx(59.8, abs=1)
    assert set(posterior.to_datatree(2, groups="prior").children) == {"posterior", "prior"}


def test_a_flat_prior_leaves_its_groups_out():
    with pm.Model():
        pm.Normal("y", pm.Flat("mu"), observed=[1.0, 2.0])
        posterior = bp.exact()
    with pytest.warns(UserWarning, match="The prior of 'mu' is flat"):
        assert "prior" not in posterior.to_datatree(5).children
    assert str(posterior.loo()).startswith("Computed exactly, by leaving out each of 2 observations")


def test_the_plot_draws_each_density(posterior):
    axes = posterior.plot(var_names="~next").axes
    assert [ax.get_title() for ax in axes] == ["p", "percent bad", "gap"]
    x, density = axes[0].lines[0].get_data()
    np.testing.assert_allclose(density, stats.beta(3, 2).pdf(x))
    assert [text.get_text() for text in axes[0].get_legend().get_texts()] == ["A", "B"]
