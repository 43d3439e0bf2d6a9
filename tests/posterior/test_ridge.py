"""Wide regressions, which are solved along singular vectors, against their covariance form."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import bayes_ppl as bp
from bayes_ppl.conjugate.ridge import RotatedFit
from bayes_ppl.posterior.factorized import FactorizedModel
from bayes_ppl.posterior.joint import JointPosterior

P = 48
SDS = np.linspace(0.5, 2, P)


def table(kind):
    rng = np.random.default_rng(3)
    x = rng.normal(size=(30 if kind == "more columns than rows" else 90, P))
    if kind == "collinear":
        x[:, 1], x[:, 2] = x[:, 0], 0
    if kind == "other units":
        x[:, :3] *= [1e-6, 1e3, 20]
    return x, rng.normal(1 + x[:, 3:] @ rng.normal(0, 0.3, P - 3))


def declare(form, x, y, offset=0):
    """The model, in which b has a scale t and a mean m, and y has an intercept a and noise s."""
    with pm.Model() as model:
        t, s, m = pm.HalfNormal("t"), pm.HalfNormal("s"), pm.Normal("m", 0, 0.5)
        if form == "centred":
            b = pm.Normal("b", m, t * SDS)
        else:
            b = pm.Deterministic("b", m + t * SDS * pm.Normal("z", shape=P))
        mean = pm.Normal("a", offset, 3) + pm.Data("x", x) @ b
        pm.Normal("y", mean, s, observed=pm.Data("seen", y + offset))
    return model


def covariances(x, t, s):
    """Those of b and of y."""
    prior = 0.25 + np.diag(t * SDS) ** 2
    return prior, 9 + x @ prior @ x.T + s**2 * np.eye(len(x))


def conditional_moments(x, y, t, s):
    prior, outcome = covariances(x, t, s)
    gain = np.linalg.solve(outcome, x @ prior).T
    return gain @ y, prior - gain @ x @ prior


@pytest.mark.parametrize("offset", [0, 1e8])
@pytest.mark.parametrize("kind", ["plain", "more columns than rows", "collinear", "other units"])
def test_evidence_marginals_and_draws_at_a_node(kind, offset):
    x, y = table(kind)
    factorized, nodes = FactorizedModel.read(declare("centred", x, y, offset)), np.array([[0.3, 1], [2, 0.4]])
    joint, [block] = JointPosterior(factorized, factorized.summarise()), factorized.scored
    found = joint.conditional(block, nodes)
    assert isinstance(found.fit, RotatedFit)
    assert found.fit.has_anchor or not offset
    drawn = found.draw(np.random.default_rng(0), (4000,))["b"]
    for k, node in enumerate(nodes):
        mean, covariance = conditional_moments(x, y, *node)
        sd, outcome = np.sqrt(np.diag(covariance)), covariances(x, *node)[1]
        expected = -(y @ np.linalg.solve(outcome, y) + np.linalg.slogdet(2 * np.pi * outcome)[1]) / 2
        assert found.log_evidence()[k] == pytest.approx(expected, abs=1e-5)
        assert_allclose((found.marginal("b").mean()[k] - mean) / sd, 0, atol=1e-5)
        assert_allclose(found.marginal("b").std()[k], sd, rtol=1e-5)
        assert_allclose(np.corrcoef(drawn[:, k].T), covariance / np.outer(sd, sd), atol=0.08)
        assert_allclose(drawn[:, k].std(axis=0), sd, rtol=0.05)


@pytest.mark.parametrize("form", ["centred", "non-centred"])
def test_the_posterior_and_leave_one_out(form):
    x, y = table("plain")
    posterior = bp.exact(declare(form, x[:60], y[:60])).update({"x": x[60:], "seen": y[60:]})
    logs, means, variances, left_out = [], [], [], []
    for t, s in (grid := np.exp(np.mgrid[-3.6:0.4:40j, -1:1:28j]).reshape(2, -1).T):
        precision = np.linalg.inv(covariances(x, t, s)[1])
        logs.append((np.linalg.slogdet(precision)[1] - y @ precision @ y - t**2 - s**2) / 2 + np.log(t * s))
        mean, covariance = conditional_moments(x, y, t, s)
        means.append(mean)
        variances.append(np.diag(covariance))
        left_out.append(stats.norm.pdf(precision @ y / np.diag(precision), 0, np.diag(precision) ** -0.5))
    weights = special.softmax(logs)
    mean = weights @ means
    assert posterior["t"].mean() == pytest.approx(weights @ grid[:, 0], abs=1e-6)
    assert_allclose(posterior["b"].mean(), mean, atol=1e-6)
    assert_allclose(posterior["b"].var(), weights @ (variances + (means - mean) ** 2), rtol=1e-5)
    assert_allclose(
        bp.exact(declare(form, x, y)).loo().elpd_i, -np.log(weights @ (1 / np.array(left_out))), 1e-5
    )


def test_a_sum_of_coefficients_with_unlike_scales():
    x, y = table("plain")
    with pm.Model():
        s, b = pm.Uniform("s", 0.9, 1.1), pm.Normal("b", 0, 0.3, shape=P)
        pm.Deterministic("sum", b[0] + s * b[1])
        pm.Normal("y", x @ b, s, observed=y)
        posterior = bp.exact()
    places, weights = special.roots_legendre(20)
    moments = []
    for k, s in enumerate(1 + places / 10):
        covariance, row = np.linalg.inv(x.T @ x / s**2 + np.eye(P) / 0.09), np.r_[1, s, np.zeros(P - 2)]
        weights[k] *= 1e60 * stats.multivariate_normal(cov=0.09 * x @ x.T + s**2 * np.eye(len(y))).pdf(y)
        mean = row @ covariance @ x.T @ y / s**2
        moments.append([mean, mean**2 + row @ covariance @ row])
    first, second = weights @ moments / weights.sum()
    assert_allclose([posterior["sum"].mean(), posterior["sum"].var()], [first, second - first**2], 1e-6)
