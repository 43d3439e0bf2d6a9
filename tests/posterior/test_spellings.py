"""Equivalent spellings give one posterior."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bayes_ppl as bp

FLIPS = np.array([1, 1, 0, 1, 0, 1, 1])


def assert_params(distribution, **expected):
    assert distribution.params.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_allclose(distribution.params[name], value, rtol=1e-13)


def test_the_two_products():
    with pm.Model(coords={"product": ["A", "B"]}) as model:
        p = pm.Beta("p", 1, 1, dims="product")
        pm.Binomial("good", n=[3, 100], p=p, observed=[2, 60])
    posterior = bp.exact(model)
    assert repr(posterior["p"]) == "Beta(alpha=[3, 61], beta=[2, 41])"
    assert posterior.log_evidence == pytest.approx(np.log(1 / 4 / 101))
    assert list(posterior.summary().index) == ["p[A]", "p[B]"]
    assert list(posterior.draw(5).posterior["product"].values) == ["A", "B"]


BETA_SPELLINGS = {
    "uniform": lambda: pm.Bernoulli("y", pm.Uniform("p", 0, 1), observed=FLIPS),
    "mean and sd": lambda: pm.Bernoulli("y", pm.Beta("p", mu=0.5, sigma=12**-0.5), observed=FLIPS),
    "complement": lambda: pm.Bernoulli("y", 1 - pm.Beta("p", 1, 1), observed=1 - FLIPS),
    "complement twice": lambda: pm.Bernoulli("y", 1 - (1 - pm.Beta("p", 1, 1)), observed=FLIPS),
    "deterministic": lambda: pm.Bernoulli("y", pm.Deterministic("q", pm.Beta("p", 1, 1)), observed=FLIPS),
    "data": lambda: pm.Bernoulli("y", pm.Beta("p", pm.Data("a", 1.0), 1), observed=pm.Data("x", FLIPS * 1.0)),
    "booleans": lambda: pm.Bernoulli("y", pm.Beta("p", 1, 1), observed=FLIPS == 1),
    "scalar count": lambda: pm.Binomial("y", 7, pm.Beta("p", 1, 1), observed=5),
    "matrix": lambda: pm.Binomial("y", [[1, 2], [3, 1]], pm.Beta("p", 1, 1), observed=[[1, 2], [1, 1]]),
    "no transform": lambda: pm.Bernoulli("y", pm.Beta("p", 1, 1, default_transform=None), observed=FLIPS),
    "switch": lambda: pm.Bernoulli(
        "y", pt.switch(FLIPS, p := pm.Beta("p", 1, 1), 1 - p), observed=np.ones(7)
    ),
    "two likelihoods": lambda: (
        pm.Binomial("a", 4, p := pm.Beta("p", 1, 1), observed=4),
        pm.Geometric("b", p, observed=3),
    ),
}


@pytest.mark.parametrize("name", BETA_SPELLINGS)
def test_five_successes_and_two_failures(name):
    with pm.Model() as model:
        BETA_SPELLINGS[name]()
    assert_params(bp.exact(model)["p"], alpha=6, beta=3)


@pytest.mark.parametrize(
    "prior",
    [
        lambda: pm.Exponential("rate", 3),
        lambda: pm.Exponential("rate", scale=1 / 3),
        lambda: pm.Gamma("rate", 1, 3),
        lambda: pm.Gamma("rate", mu=1 / 3, sigma=1 / 3),
    ],
)
def test_gamma_priors(prior):
    with pm.Model() as model:
        pm.Poisson("y", prior() * pm.Data("hours", [2.0, 0.0, 4.0]) / 2, observed=[3, 0, 1])
    assert_params(bp.exact(model)["rate"], alpha=5, beta=6)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 1)), min_size=1, max_size=12))
def test_groups_count_their_own_rows(rows):
    group, y = np.array(rows).T
    with pm.Model() as model:
        pm.Bernoulli("y", pm.Beta("p", 1, 2, shape=4)[group], observed=y)
    counted = [[rows.count((g, outcome)) for g in range(4)] for outcome in (1, 0)]
    assert_params(bp.exact(model)["p"], alpha=np.add(counted[0], 1), beta=np.add(counted[1], 2))


def test_a_stack_of_parameters_and_a_matrix_of_them():
    with pm.Model() as model:
        arms = pt.stack([pm.Beta("a", 1, 1), pm.Beta("b", 2, 2)])
        pm.Bernoulli("y", arms[[0, 1, 1, 0, 1]], observed=[1, 1, 1, 0, 0])
        pm.Poisson("n", pm.Gamma("g", 1, 1, shape=(2, 2))[[0, 1, 1], [1, -1, 1]], observed=[4, 5, 6])
    posterior = bp.exact(model)
    assert_params(posterior["a"], alpha=2, beta=2)
    assert_params(posterior["b"], alpha=4, beta=3)
    assert_params(posterior["g"], alpha=[[1, 5], [1, 12]], beta=[[1, 2], [1, 3]])


def test_no_data_gives_the_priors():
    with pm.Model() as model:
        pm.Beta("p", 2, 3)
        pm.Normal("mu", [1, 2], 3)
        pm.Dirichlet("d", [1, 2, 3])
        pm.Bernoulli("y", model["p"], observed=np.zeros(0))
    posterior = bp.exact(model)
    assert_params(posterior["p"], alpha=2, beta=3)
    assert_params(posterior["mu"], mu=[1, 2], sigma=3)
    assert_params(posterior["d"], a=[1, 2, 3])
    assert posterior.log_evidence == pytest.approx(0, abs=1e-12)


def test_a_point_null_has_an_evidence():
    with pm.Model() as model:
        pm.Binomial("y", 100, 0.4, observed=60)
    assert bp.exact(model).log_evidence == pytest.approx(stats.binom.logpmf(60, 100, 0.4))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("imputed", [True, False])
def test_missing_outcomes_drop_out_and_are_counted(imputed):
    y = np.array([1, np.nan, 0, np.nan, 1])
    with pm.Model() as model:
        pm.Bernoulli("y", pm.Beta("p", 1, 1), observed=y if imputed else pm.Data("x", np.zeros(5)))
        if not imputed:
            model["x"].set_value(y)
    posterior = bp.exact(model)
    assert_params(posterior["p"], alpha=3, beta=2)
    assert (posterior.n_missing, posterior.parameters) == (2, ("p",))
    assert "2 missing" in repr(posterior)
    if imputed:
        filled = posterior.draw(2000, random_seed=1).posterior["y"].mean(["chain", "draw"])
        np.testing.assert_allclose(filled, [1, 0.6, 0, 0.6, 1], atol=0.05)


def test_an_observed_variable_may_be_a_predictor():
    with pm.Model() as model:
        x = pm.Poisson("x", pm.Gamma("rate", 1, 1), observed=[4, 6])
        pm.Binomial("y", x, pm.Beta("p", 1, 1), observed=[1, 2])
    assert_params(bp.exact(model)["p"], alpha=4, beta=8)


@pytest.mark.parametrize(("a", "successes", "failures"), [(1e12, 7, 3), (0.01, 10, 0), (1, 900000, 2100000)])
def test_extreme_counts_pass_the_guard_and_keep_their_evidence(a, successes, failures):
    mpmath = pytest.importorskip("mpmath")
    with pm.Model() as model:
        pm.Binomial("y", successes + failures, pm.Beta("p", a, a), observed=successes)
    with mpmath.workdps(50):
        a = mpmath.mpf(a)
        ratio = mpmath.beta(a + successes, a + failures) / mpmath.beta(a, a)
        expected = float(mpmath.log(ratio * mpmath.binomial(successes + failures, successes)))
    assert bp.exact(model).log_evidence == pytest.approx(expected, abs=1e-7)


def test_vague_priors_pass_the_guard():
    with pm.Model() as model:
        tau = pm.Gamma("tau", 0.001, 0.001)
        pm.Normal("y", pm.Normal("mu", 0, tau=1e-6 * tau), tau=tau, observed=[1.0, 2.0, 3.0])
        pm.Categorical("c", pm.Dirichlet("d", np.full(3, 0.001)), observed=[0])
    posterior = bp.exact(model)
    assert posterior["tau"].params["alpha"] == pytest.approx(1.501)
    assert np.isfinite(posterior.draw_values(500, 1)["d"]).all()
