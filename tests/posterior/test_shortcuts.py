"""Gaussian models whose cost at each node is cut, against SciPy's density of all their rows."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import bayes_ppl as bp
from bayes_ppl.posterior.blocks import change_points
from bayes_ppl.posterior.factorized import FactorizedModel
from bayes_ppl.posterior.joint import JointPosterior

N = 30
rng = np.random.default_rng(2)
T = rng.permutation(N)
Y, X = rng.normal(T > 12, 0.5), rng.normal(size=(N, 20))
GAPS = abs(T[:, None] - T) / 5


def log_likelihood(model, nodes):
    """With the conjugate variables integrated out."""
    factorized = FactorizedModel.read(model)
    joint, [block] = JointPosterior(factorized, factorized.summarise()), factorized.scored
    return block, joint.conditional(block, nodes).log_evidence()


KERNELS = {
    pm.gp.cov.ExpQuad: lambda r: np.exp(-(r**2) / 2),
    pm.gp.cov.Matern32: lambda r: (1 + 3**0.5 * r) * np.exp(-(3**0.5) * r),
}


@pytest.mark.parametrize("form", ["marginal", "centred", "non-centred"])
@pytest.mark.parametrize("kernel", KERNELS)
def test_a_process_under_white_noise(kernel, form):
    with pm.Model() as model:
        height, length, noise = (pm.HalfNormal(name) for name in ("height", "length", "noise"))
        functions = {"mean_func": pm.gp.mean.Constant(0.5), "cov_func": height**2 * kernel(1, length)}
        if form == "marginal":
            pm.gp.Marginal(**functions).marginal_likelihood("y", T[:, None] / 5, Y, noise)
        else:
            f = pm.gp.Latent(**functions).prior("f", T[:, None] / 5, reparameterize=form != "centred")
            pm.Normal("y", f, noise, observed=Y)
    nodes = np.array([[1, 2, 0.5], [30, 2, 0.01], [1e-9, 2, 1], [0.5, 1e-3, 2], [2, 1e3, 0.3]])
    block, found = log_likelihood(model, nodes)
    covariances = (h**2 * KERNELS[kernel](GAPS / x) + (s**2 + 1e-6) * np.eye(N) for h, x, s in nodes)
    assert block.equations[-1].stand_in
    assert_allclose(found, [stats.multivariate_normal(cov=c).logpdf(Y - 0.5) for c in covariances], 1e-6)


def test_a_process_about_a_line():
    with pm.Model() as model:
        kernel = pm.HalfNormal("height") * pm.math.exp(-GAPS / pm.HalfNormal("length"))
        mean = pm.Normal("a", 1, 2) + X[:, :2] @ pm.Normal("b", shape=2)
        pm.MvNormal("y", mean, kernel + np.eye(N) / 4, observed=Y)
    factorized = FactorizedModel.read(model)
    [block], nodes = factorized.blocks, np.array([[1, 2], [5, 2], [0.1, 0.3]])
    found = JointPosterior(factorized, factorized.summarise()).conditional(block, nodes)
    [scores], design = found.pointwise("y"), np.column_stack([np.full(N, 2), X[:, :2]])
    assert block.equations[-1].stand_in
    for k, (height, length) in enumerate(nodes):
        covariance = height * np.exp(-GAPS / length) + np.eye(N) / 4 + design @ design.T
        evidence = stats.multivariate_normal(cov=covariance).logpdf(Y - 1)
        assert_allclose([found.log_evidence()[k], scores.left_out[k, 0]], evidence)
        assert_allclose(found.marginal("b").mu[k], X[:, :2].T @ np.linalg.solve(covariance, Y - 1))


def test_a_process_without_outcomes_keeps_its_prior():
    with pm.Model():
        covariance = pm.math.exp(-GAPS / pm.Gamma("length", 4, 2)) + np.eye(N)
        pm.MvNormal("y", np.zeros(N), covariance, observed=Y)
        empty = bp.exact().refit({"y": np.full(N, np.nan)})
    assert_allclose([empty["length"].mean(), empty.log_evidence], [2, 0], atol=1e-6)


def test_a_covariance_that_is_not_positive_definite_has_no_density():
    with pm.Model() as model:
        covariance = pm.math.exp(-GAPS / pm.HalfNormal("length")) + pm.Uniform("b", -1, 1) * np.eye(N)
        pm.MvNormal("y", np.zeros(N), covariance, observed=Y)
    with np.errstate(all="ignore"):
        assert np.isfinite(log_likelihood(model, np.array([[1, -0.9], [1, -0.01]]))[1]).tolist() == [0, 1]


@pytest.mark.filterwarnings("ignore:Data in y contains missing")
@pytest.mark.parametrize(("offset", "longest"), [(0, 2048), (1e8, 4)])
def test_a_change_in_level_slope_and_noise(offset, longest, monkeypatch):
    monkeypatch.setattr(change_points, "_LONG", longest)
    y = np.where(T == 3, np.nan, Y + offset)
    with pm.Model() as model:
        day, level, slope = (
            pm.DiscreteUniform("day", 0, N),
            pm.Normal("level", offset, shape=2),
            pm.Normal("b"),
        )
        mean = pm.math.switch(day > T, level[0], level[1] + slope * (T - day))
        pm.Normal("y", mean, pm.math.switch(day > T, 0.4, 0.7), observed=np.ma.masked_invalid(y))

    def evidences(kept):
        for day in range(N + 1):
            design = np.column_stack([day > T, day <= T, np.maximum(T - day, 0)])[kept]
            covariance = design @ design.T + np.diag(np.where(day > T, 0.4, 0.7)[kept] ** 2)
            yield stats.multivariate_normal(cov=covariance).logpdf(y[kept] - offset) - np.log(N + 1)

    assert FactorizedModel.read(model).blocks[0].equations[-1].stand_in
    posterior, expected = bp.exact(model), list(evidences(T != 3))
    assert_allclose(posterior["day"].pmf(np.arange(N + 1)), special.softmax(expected), atol=1e-6)
    assert_allclose(posterior.log_evidence, special.logsumexp(expected), atol=1e-6)
    for row in np.flatnonzero((T == 0) | (T == 13)):
        without = special.logsumexp(list(evidences((T != 3) & (T[row] != T))))
        left_out = posterior.loo().elpd_i[np.sum(T[:row] != 3)]
        assert_allclose(left_out, posterior.log_evidence - without, atol=1e-5)


def test_two_changes_under_a_conjugate_variance():
    with pm.Model() as model:
        first, second = pm.DiscreteUniform("first", 0, 15), pm.DiscreteUniform("second", 10, N)
        sd = pm.math.sqrt(pm.InverseGamma("variance", 3, 2))
        pm.Normal("y", pm.Normal("level", 0, sd, shape=3)[(first <= T) * 1 + (second <= T)], sd, observed=Y)
    nodes = np.array([[0, 10], [14, 11], [5, N], [12, 12]], float)
    block, found = log_likelihood(model, nodes)
    levels = ((first <= T) * 1 + (second <= T) for first, second in nodes)
    shapes = ((np.equal.outer(x, x) + np.eye(N)) * 2 / 3 for x in levels)
    assert all(equation.stand_in for equation in block.equations if equation.outcome)
    assert_allclose(found, [stats.multivariate_t(shape=shape, df=6).logpdf(Y) for shape in shapes])


def test_rows_compress_under_a_scale_for_each_coefficient():
    with pm.Model() as model:
        scales = pm.math.exp(-pm.HalfNormal("decay") * np.arange(20))
        mean = pm.Normal("a") + pm.Data("x", X) @ (scales * pm.Normal("z", shape=20) * pm.HalfNormal("size"))
        pm.Normal("obs", mean, 0.5, observed=pm.Data("y", Y))
    block, found = log_likelihood(model, np.array([[0.1, 1], [2, 1]]))
    designs = (X * np.exp(-decay * np.arange(20)) for decay in (0.1, 2))
    assert block.has_statistics
    assert_allclose(
        found, [stats.multivariate_normal(cov=1 + x @ x.T + np.eye(N) / 4).logpdf(Y) for x in designs]
    )
    chunks = ({"x": X[rows], "y": Y[rows]} for rows in np.split(np.arange(N), [1, 12]))
    assert_allclose(bp.exact(model, data=chunks)["z"].mean(), bp.exact(model)["z"].mean(), atol=1e-6)


def test_latent_values_whose_noise_may_be_zero():
    """Each density has a spike at its outcome, which the estimate of the CDF's error must see through."""
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x", 0, pm.HalfNormal("s"), shape=N), pm.HalfNormal("n"), observed=Y)
    x, places = bp.exact(model)["x"], Y + np.array([-0.3, -0.01, 1e-4, 0.05])[:, None]
    # In polar coordinates the likelihood depends on the radius alone.
    radius, angle = np.linspace(0.2, 3, 80)[:, None], special.expit(np.linspace(-20, 20, 401)) * np.pi / 2
    log_density = stats.norm.logpdf(Y, 0, radius).sum(axis=1)[:, None] - radius**2 / 2
    weights = special.softmax(log_density + np.log(radius * angle * (np.pi / 2 - angle)))
    for k in range(0, N, 6):
        given = stats.norm(Y[k] * np.cos(angle) ** 2, radius * np.sin(2 * angle) / 2)
        expected = [np.sum(weights * given.cdf(place)) for place in places[:, k]]
        assert_allclose(x.cdf(places)[:, k], expected, atol=1e-6)
