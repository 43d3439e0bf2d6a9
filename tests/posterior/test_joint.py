"""Vector and matrix families. The reference weights draws from SciPy's prior by SciPy's likelihood."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayes_ppl as bp

N = 400_000


def assert_matches(posterior, draws, log_likelihood):
    weights = np.exp(log_likelihood)
    error = weights.std() / weights.mean() / np.sqrt(N)
    assert posterior.method == "closed form"
    assert posterior.log_evidence == pytest.approx(np.log(weights.mean()), abs=4 * error)
    for name, values in draws.items():
        mean, sd = np.average(values, 0, weights), posterior[name].std()
        assert np.all(abs(posterior[name].mean() - mean) < 6 * error * sd)
        np.testing.assert_allclose(sd, np.average((values - mean) ** 2, 0, weights) ** 0.5, rtol=12 * error)
        assert np.all(abs(posterior.draw_values(10_000, 1)[name].mean(axis=0) - mean) < 0.06 * sd)


def test_categorical_rows_by_group():
    group, y = np.array([0, 1, 1, 0]), np.array([2, 0, 0, 1])
    with pm.Model() as model:
        pm.Categorical("y", pm.Dirichlet("d", [1, 2, 3], shape=(2, 3))[group], observed=y)
    d = np.random.default_rng(0).dirichlet([1, 2, 3], (N, 2))
    assert_matches(bp.exact(model), {"d": d}, np.log(d[:, group, y]).sum(axis=1))


@pytest.mark.parametrize("y", [np.array([2, 0, 1]), np.array([[2, 0, 1], [1, 1, 0]])])
def test_multinomial_rows_in_another_order(y):
    with pm.Model() as model:
        pm.Multinomial("y", y.sum(axis=-1), pm.Dirichlet("d", [1, 2, 3])[::-1], observed=y)
    d = np.random.default_rng(0).dirichlet([1, 2, 3], N)
    rows = [stats.multinomial.logpmf(row, row.sum(), d[:, ::-1]) for row in np.atleast_2d(y)]
    assert_matches(bp.exact(model), {"d": d}, np.sum(rows, axis=0))


@pytest.mark.parametrize("precision", [False, True])
def test_groups_with_their_own_mean_and_variance(precision):
    group, y = np.array([0, 1, 1, 0]), np.array([0.5, 2.0, 1.0, -1.0])
    with pm.Model() as model:
        sd = (1 / pm.Gamma("v", 6, 5, shape=2) if precision else pm.InverseGamma("v", 6, 5, shape=2)) ** 0.5
        pm.Normal("y", 1 + 2 * pm.Normal("mu", [0, 1], sd / 2)[group], 1.5 * sd[group], observed=y)
    rng = np.random.default_rng(0)
    v = stats.invgamma(6, scale=5).rvs((N, 2), rng)
    mu = rng.normal([0, 1], v**0.5 / 2)
    log_likelihood = stats.norm.logpdf(y, 1 + 2 * mu[:, group], 1.5 * v[:, group] ** 0.5).sum(axis=1)
    assert_matches(bp.exact(model), {"mu": mu, "v": 1 / v if precision else v}, log_likelihood)


@pytest.mark.parametrize("known_mean", [True, False])
def test_wishart_precision(known_mean):
    scale, centre, y = (
        np.array([[0.2, 0.05], [0.05, 0.1]]),
        np.array([0.5, 1]),
        np.array([[1, 2], [0, 0.5], [-1, 1]]),
    )
    with pm.Model() as model:
        tau = pm.Wishart("tau", nu=7, V=scale)
        pm.MvNormal(
            "y", centre if known_mean else pm.MvNormal("mu", centre, tau=2 * tau), tau=tau, observed=y
        )
    rng = np.random.default_rng(0)
    draws = {"tau": (tau := stats.wishart(7, scale).rvs(N, rng))}
    if not known_mean:
        draws["mu"] = centre + np.matvec(np.linalg.cholesky(np.linalg.inv(2 * tau)), rng.normal(size=(N, 2)))
    gaps = y[:, None] - draws.get("mu", centre)
    rows = np.log(np.linalg.det(tau)) / 2 - np.vecdot(gaps, np.matvec(tau, gaps)) / 2 - np.log(2 * np.pi)
    assert_matches(bp.exact(model), draws, rows.sum(axis=0))
