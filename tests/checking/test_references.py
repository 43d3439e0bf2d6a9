"""The verdict with each kind of reference."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayes_ppl as bp


@pytest.fixture(scope="module")
def gumbels():
    with pm.Model() as model:
        pm.Deterministic("total", pm.Gumbel("x", 0, 1, shape=5).sum())
    return model


def test_a_model_without_an_exact_posterior_is_held_against_weighted_draws(gumbels):
    x = stats.gumbel_r.rvs(size=(4, 1000, 5), random_state=0)
    result = bp.check(gumbels, {"x": x, "total": x.sum(axis=2)})
    assert (result.verdict, result.method) == ("agree", "importance sampling")
    assert bp.summary(result).attrs["method"] == "importance sampling"
    assert "exact" not in repr(result)
    assert result.reason == bp.check(gumbels, result.trace).reason
    assert bp.check(result.posterior, {"x": x + np.eye(5)[2] * 0.25}).parameter == "x[2]"
    result.plot().canvas.draw()


def test_the_error_of_the_reference_is_counted(gumbels):
    rough = bp.reference(gumbels, random_seed=0, ess=1000)
    result = bp.check(rough, {"x": stats.gumbel_r.rvs(size=(4, 25_000, 5), random_state=0)})
    result.assert_agrees()
    assert result.unseen_shift > 4 * rough.error


def test_draws_are_not_blamed_for_a_peak_that_the_integral_missed():
    with pm.Model() as model:
        x = pm.Normal("x")
        # A spike this narrow cannot be found by searching, and holds half the mass.
        pm.Potential("spike", pm.math.log(1 + 1e7 * pm.math.exp(x**2 / 2 - ((x - 1.2345) / 1e-7) ** 2 / 2)))
    rng = np.random.default_rng(0)
    draws = np.where(
        rng.random((4, 1000)) < 0.5, rng.normal(1.2345, 1e-7, (4, 1000)), rng.normal(size=(4, 1000))
    )
    result = bp.check(model, {"x": draws})
    assert result.verdict != "disagree"
    assert result.posterior is None or result.posterior["x"].mean() == pytest.approx(1.2345 / 2, abs=1e-3)
