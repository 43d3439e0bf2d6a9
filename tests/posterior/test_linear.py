"""Linear-Gaussian closed forms, against the covariance form of the same model."""

import mpmath
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import bayes_ppl as bp

rng = np.random.default_rng(3)
X, GROUP, Y, SD = (
    rng.normal(size=(12, 3)),
    rng.integers(0, 3, 12),
    rng.normal(size=12),
    rng.uniform(0.5, 2, 12),
)
INDICATORS = np.eye(4)[GROUP]
COVARIANCE = np.array([[2, 0.5, 0], [0.5, 1, -0.3], [0, -0.3, 3]])


def conditioned(design, prior, noise, y=Y):
    """Mean, covariance and log evidence by conditioning the joint Normal of coefficients and data."""
    total = design @ prior @ design.T + noise
    gain = prior @ design.T @ np.linalg.inv(total)
    return gain @ y, prior - gain @ design @ prior, stats.multivariate_normal(cov=total).logpdf(y)


def assert_matches(posterior, names, mean, covariance, log_evidence):
    np.testing.assert_allclose(np.hstack([posterior[name].mean() for name in names]), mean, atol=1e-10)
    np.testing.assert_allclose(
        np.hstack([posterior[name].var() for name in names]), np.diag(covariance), atol=1e-10
    )
    assert posterior.log_evidence == pytest.approx(log_evidence, abs=1e-9)
    assert posterior.method == "closed form"


@pytest.mark.parametrize(
    "mean",
    [
        lambda b: X @ b,
        lambda b: pm.math.dot(X, b),
        lambda b: (X * b).sum(1),
        lambda b: sum(b[k] * X[:, k] for k in range(3)),
    ],
)
@pytest.mark.parametrize(
    "spread",
    [{"cov": COVARIANCE}, {"tau": np.linalg.inv(COVARIANCE)}, {"chol": np.linalg.cholesky(COVARIANCE)}],
)
def test_weighted_regression(mean, spread):
    with pm.Model() as model:
        pm.Normal("y", mean(pm.MvNormal("b", np.zeros(3), **spread)) + 5, SD, observed=Y + 5)
    assert_matches(bp.exact(model), ["b"], *conditioned(X, COVARIANCE, np.diag(SD**2)))


def test_varying_intercepts_with_a_hyper_mean_and_an_empty_group():
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 2)
        effect, b = pm.Normal("effect", mu, 0.5, shape=4), pm.Normal("b", 0, 1, shape=3)
        pm.Deterministic("gap", effect[0] - effect[1] + 2 * b[0] + 1)
        pm.Normal("y", effect[GROUP] + X @ b, SD, observed=Y)
    prior = np.diag([0, *[0.25] * 4, 1, 1, 1]) + np.pad(np.full((5, 5), 4), (0, 3))
    mean, covariance, evidence = conditioned(np.c_[np.zeros(12), INDICATORS, X], prior, np.diag(SD**2))
    posterior = bp.exact(model)
    assert_matches(posterior, ["mu", "effect", "b"], mean, covariance, evidence)
    contrast = np.array([0, 1, -1, 0, 0, 2, 0, 0])
    assert_matches(posterior, ["gap"], [contrast @ mean + 1], [[contrast @ covariance @ contrast]], evidence)
    drawn = np.column_stack(list(posterior.draw_values(100_000, 1).values()))
    error = np.sqrt(2 * np.outer(np.diag(covariance), np.diag(covariance)) / len(drawn))
    assert np.all(abs(np.cov(drawn.T) - covariance) < 4 * error)


@settings(max_examples=15)
@given(st.integers(0, 10**6))
def test_random_crossed_designs(seed):
    rng = np.random.default_rng(seed)
    rows, sizes = rng.integers(1, 9), rng.integers(1, 5, 2)
    first, second, x, y = (
        rng.integers(sizes[0], size=rows),
        rng.integers(sizes[1], size=rows),
        *rng.normal(size=(2, rows)),
    )
    with pm.Model() as model:
        u, v = pm.Normal("u", 0, 2, shape=int(sizes[0])), pm.Normal("v", 0, 3, shape=int(sizes[1]))
        pm.Normal("y", u[first] - v[second] * x, 0.7, observed=y)
    design = np.c_[np.eye(sizes[0])[first], -np.eye(sizes[1])[second] * x[:, None]]
    assert_matches(
        bp.exact(model), "uv", *conditioned(design, np.diag(np.repeat([4, 9], sizes)), 0.49 * np.eye(rows), y)
    )


def test_correlated_rows():
    with pm.Model() as model:
        pm.MvNormal("y", pm.Normal("mu", 0, 2, shape=3), COVARIANCE, observed=Y.reshape(4, 3))
    expected = conditioned(np.tile(np.eye(3), (4, 1)), 4 * np.eye(3), np.kron(np.eye(4), COVARIANCE))
    assert_matches(bp.exact(model), ["mu"], *expected)


@pytest.mark.parametrize("spelling", ["variance", "precision", "matrix"])
def test_conjugate_noise_gives_a_student_t(spelling):
    with pm.Model() as model:
        v = 1 / pm.Gamma("v", 3, 2) if spelling == "precision" else pm.InverseGamma("v", 3, 2)
        b = (
            pm.MvNormal("b", 0, 4 * v * np.eye(3))
            if spelling == "matrix"
            else pm.Normal("b", 0, 2 * v**0.5, shape=3)
        )
        pm.Normal("y", X @ b, pm.math.sqrt(v * SD**2), observed=Y)
    posterior = bp.exact(model)
    total = 4 * X @ X.T + np.diag(SD**2)
    mean, covariance, _ = conditioned(X, 4 * np.eye(3), np.diag(SD**2))
    scale = 2 + Y @ np.linalg.solve(total, Y) / 2
    assert posterior["v"].params == pytest.approx({"alpha": 9, "beta": scale})
    assert_matches(
        posterior,
        "b",
        mean,
        covariance * scale / 8,
        stats.multivariate_t(shape=total * 2 / 3, df=6).logpdf(Y),
    )
    assert posterior.draw_values(50_000, 1)["b"].var(axis=0) == pytest.approx(posterior["b"].var(), rel=0.04)


def test_a_flat_prior_gives_least_squares_and_no_evidence():
    with pm.Model() as model:
        pm.Normal("y", X @ pm.Flat("b", shape=3), 1, observed=Y)
    posterior = bp.exact(model)
    np.testing.assert_allclose(posterior["b"].mean(), np.linalg.lstsq(X, Y)[0])
    with pytest.raises(bp.BayesPPLError, match=r"\['b'\] is improper"):
        _ = posterior.log_evidence


@pytest.mark.parametrize("mean", [lambda b: np.c_[X, X[:, 0] / 3] @ b, lambda b: b[GROUP], lambda b: 0 * Y])
def test_a_flat_prior_on_what_the_data_leave_open_is_an_error(mean):
    with pm.Model() as model:
        pm.Normal("y", mean(pm.Flat("b", shape=4)), 1, observed=Y)
    with pytest.raises(bp.BayesPPLError, match="improper"):
        bp.exact(model)


@pytest.mark.parametrize("offset", [0, 1e8, 1e12])
def test_an_offset_changes_nothing(offset):
    with pm.Model() as model:
        v = pm.InverseGamma("v", 2, 1)
        pm.Normal(
            "y", pm.Normal("mu", offset, pt.sqrt(v)), pt.sqrt(v), observed=offset + np.array([1.0, 2, 3])
        )
    posterior = bp.exact(model)
    assert posterior["v"].params == pytest.approx({"alpha": 3.5, "beta": 3.5}, rel=1e-12)
    assert posterior["mu"].mean() - offset == pytest.approx(1.5, abs=1e-3)


@pytest.mark.parametrize("in_chunks", [False, True])
def test_crossed_effects_that_dwarf_the_noise_are_refused_but_a_common_mean_is_not(in_chunks):
    first, second, noise = np.arange(12) % 3, np.arange(12) % 4, np.round(Y * 64) / 64

    def fit(offset, spread):
        table = {"i": first, "j": second, "y": noise + offset + spread * first}
        with pm.Model() as model:
            i, j, y = (pm.Data(name, values) for name, values in table.items())
            a, b = pm.Normal("a", 0, 1 + spread, shape=3), pm.Normal("b", shape=4)
            pm.Normal("obs", pm.Normal("m", offset) + a[i] + b[j], 1, observed=y)
        return bp.exact(model, data=iter([table]) if in_chunks else None)["b"].mean()

    assert_allclose(fit(1e12, 0), fit(0, 0), atol=1e-9)
    assert_allclose(fit(0, 1e8), fit(0, 1e6), atol=1e-5)
    with pytest.raises(bp.NotConjugateError, match=r"'a' are 2e\+12 times the noise"):
        fit(0, 1e12)


@pytest.mark.parametrize("constant", [0, 3])
def test_refits_in_turn_match_new_fits(constant):
    def fit(y):
        with pm.Model() as model:
            mean = X[:, :2] @ pm.Normal("b", shape=2)
            pm.Normal("y", mean + constant if constant else mean, 0.5, observed=y)
        return bp.exact(model)

    posterior = fit(Y)
    for y in (Y[::-1], np.arange(12), Y + 1):
        posterior = posterior.refit({"y": y})
        assert posterior.log_evidence == pytest.approx(fit(y).log_evidence)


def test_a_badly_scaled_collinear_design_stays_accurate():
    year = np.arange(2000.0, 2012)
    design = np.c_[np.ones(12), year, year**2, 1e-9 * X[:, 0], 2 * year]
    with pm.Model() as model:
        pm.Normal("y", design @ pm.Normal("b", 0, 1e5, shape=5), 1, observed=Y)
    with mpmath.workdps(60):
        a = mpmath.matrix(design.tolist())
        covariance = (a.T * a + mpmath.eye(5) / 10**10) ** -1
        mean = np.array(list(covariance * a.T * mpmath.matrix(Y.tolist())), float)
        sd = np.array([covariance[k, k] for k in range(5)], float) ** 0.5
    posterior = bp.exact(model)["b"]
    assert np.all(abs(posterior.mean() - mean) < 1e-6 * sd)
    np.testing.assert_allclose(posterior.std(), sd, rtol=1e-8)


def test_many_groups_need_no_large_matrix():
    group = np.arange(200_000) % 50_000
    y = np.random.default_rng(0).normal(size=len(group))
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", shape=50_000)[group], 1, observed=y)
    np.testing.assert_allclose(bp.exact(model)["mu"].mean(), y.reshape(4, -1).sum(axis=0) / 5, atol=1e-12)


def test_a_very_tight_group_prior_is_not_taken_for_collinearity():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("effect", pm.Normal("mu", 0, 2), 1e-20, shape=3)[GROUP], SD, observed=Y)
    assert_matches(bp.exact(model), ["mu"], *conditioned(np.ones((12, 1)), 4 * np.eye(1), np.diag(SD**2)))


def test_a_flat_intercept_beside_flat_groups_is_an_error():
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("a") + pm.Flat("effect", shape=3)[GROUP], SD, observed=Y)
    with pytest.raises(bp.BayesPPLError, match="improper"):
        bp.exact(model)
