"""Draws made without compiling, against the moments of their distributions."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

from bayes_ppl.graph.forward import ForwardFunction

SHARES = np.array([[0.0, 0.25, 0.75], [0.5, 0.5, 0.0]])
CUT_GAMMA = stats.gamma(2).expect(ub=1, conditional=True)


@pytest.mark.parametrize(
    ("declare", "mean", "is_thread_safe"),
    [
        (lambda one: pm.Categorical.dist(one * SHARES), [1.75, 0.5], True),
        (lambda one: pm.Categorical.dist(one * SHARES[0], shape=2), 1.75, True),
        (lambda one: pm.ZeroInflatedPoisson.dist(0.25, 4 * one, shape=2), 1, True),
        (lambda one: pm.Censored.dist(pm.Normal.dist(0, one), 0, None, shape=2), stats.norm.pdf(0), True),
        (lambda one: pm.Truncated.dist(pm.Gamma.dist(2, one), 0, 1, shape=2), CUT_GAMMA, True),
        (lambda one: pm.AR.dist([0.5], one, init_dist=pm.Normal.dist(4), shape=3)[1:], [2, 1], False),
        (
            lambda one: pm.CustomDist.dist(one, random=lambda x, rng, size: rng.normal(x, 1, size), shape=2),
            1,
            False,
        ),
    ],
)
@np.errstate(divide="ignore")
def test_draws_are_independent_and_have_the_right_mean(declare, mean, is_thread_safe):
    one, rng = pt.scalar(), np.random.default_rng(0)
    function = ForwardFunction([one], [declare(one)])
    draws = np.array([function(rng, np.array(1.0))[0] for _ in range(1000)])
    assert (abs(draws.mean(axis=0) - mean) < 4 * stats.sem(draws)).all()
    assert abs(np.corrcoef(draws[1:, 0], draws[:-1, 0])[0, 1]) < 0.13
    assert function.is_thread_safe == is_thread_safe


def test_the_imputed_part_of_a_vector_keeps_its_given_value():
    with pm.Model() as model, pytest.warns(pm.exceptions.ImputationWarning):
        x = pm.MvNormal("x", pm.Normal("mu", shape=2), np.eye(2), observed=np.array([[0, 1], [np.nan, 2]]))
        pm.Normal("y", x[1, 0], 1e-6, observed=7.0)
    function = ForwardFunction(model.free_RVs, model.observed_RVs)
    assert function(np.random.default_rng(0), np.zeros(2), np.array([7.0]))[1] == pytest.approx(7, abs=1e-4)


@np.errstate(all="ignore")
def test_a_steep_softplus_stays_finite_and_an_overflow_gives_no_category():
    x, rng = pt.vector(), np.random.default_rng(0)
    hinge = ForwardFunction([x], [pm.Normal.dist(pt.log(1 + pt.exp(x)), 1e-9)])
    np.testing.assert_allclose(hinge(rng, np.array([0, 800.0]))[0], [np.log(2), 800])
    with pytest.raises(ValueError, match="not finite"):
        ForwardFunction([x], [pm.Categorical.dist(pt.exp(x) / pt.exp(x).sum())])(rng, np.array([0, 800.0]))
