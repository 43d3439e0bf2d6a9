"""Verdicts on discrete unknowns, with right draws by direct enumeration."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bayes_ppl as bp
from tests.checking.cases import prior_only

COUNTS = np.random.default_rng(3).poisson(np.repeat([3.0, 1.2], 15))
SIZE = (4, 1000)


@pytest.fixture(scope="module")
def change_point():
    with pm.Model() as model:
        day, rates = pm.DiscreteUniform("day", 1, 29), pm.Gamma("rates", 1, 1, shape=2)
        pm.Poisson("y", pm.math.switch(np.arange(30) < day, rates[0], rates[1]), observed=COUNTS)
    return bp.exact(model)


def change_point_draws(seed):
    rng, days = np.random.default_rng(seed), np.arange(1, 30)
    before = COUNTS.cumsum()[:-1]
    shapes, rates = 1 + np.array([before, COUNTS.sum() - before]).T, 1 + np.array([days, 30 - days]).T
    p = special.softmax((special.gammaln(shapes) - shapes * np.log(rates)).sum(axis=1))
    picked = rng.choice(29, SIZE, p=p)
    return {"day": days[picked], "rates": rng.gamma(shapes[picked], 1 / rates[picked])}


def test_right_draws_of_a_change_point_agree(change_point):
    results = [bp.check(change_point, change_point_draws(seed)) for seed in range(20)]
    assert [result.verdict for result in results].count("agree") >= 19
    curve = results[0].plot("day").axes[0].lines[0]
    np.testing.assert_allclose(curve.get_ydata(), change_point["day"].pmf(curve.get_xdata()))
    assert bp.summary(results[0]).loc["day", "exact_mode"] == change_point["day"].mode()


@pytest.mark.parametrize(
    ("change", "statistic"),
    [
        (lambda day: np.minimum(day + 1, 29), "mean"),
        (lambda day: day[::-1], "dependence"),
        (lambda day: day - 0.25 * (day > 1), "support"),
    ],
)
def test_wrong_days_disagree(change_point, change, statistic):
    draws = change_point_draws(0)
    result = bp.check(change_point, draws | {"day": change(draws["day"])})
    assert result.verdict == "disagree"
    assert result.table.loc["day", "statistic"] == statistic


def test_chains_need_not_leave_a_state_that_is_nearly_certain():
    never = np.zeros(SIZE, dtype=int)
    bp.check(prior_only(pm.Bernoulli, 1e-5), {"x": never}).assert_agrees()
    assert bp.check(prior_only(pm.Bernoulli, 0.3), {"x": never}).verdict != "agree"


def test_a_state_without_mass_disagrees():
    posterior = prior_only(pm.Categorical, [0.5, 0, 0.5])
    draws = 2 * np.random.default_rng(0).integers(2, size=SIZE)
    bp.check(posterior, {"x": draws}).assert_agrees()
    draws[1, 5] = 1
    assert bp.check(posterior, {"x": draws}).statistic == "support"


def test_the_assignments_of_a_mixture_are_tested():
    y, rng = np.linspace(-4, 4, 40), np.random.default_rng(0)
    with pm.Model() as model:
        pm.Normal("y", 4 * pm.Bernoulli("z", 0.5, shape=40) - 2, 1, observed=y)
    posterior, log_odds = bp.exact(model), stats.norm.logpdf(y, 2) - stats.norm.logpdf(y, -2)
    for shift, verdict in ((0, "agree"), (0.3, "disagree")):
        assert (
            bp.check(posterior, {"z": rng.random((*SIZE, 40)) < special.expit(log_odds + shift)}).verdict
            == verdict
        )


def test_discrete_truths_rank_uniformly():
    with pm.Model() as model:
        pm.Binomial("y", 5, pm.math.switch(pm.Bernoulli("biased", 0.3), 0.8, 0.5), observed=4)
    bp.calibrate(model, 100, random_seed=0).assert_agrees()
