"""Regressions and hierarchies, against Stan's reference draws and against dense grids."""

import re

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayes_ppl as bp
from benchmarks import posteriordb
from models import eight_schools, eight_schools_centred, hierarchical_reviews, regression
from tests.posterior.quadrature.references import Grid, gaussian_fit, gaussian_grid


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("name", posteriordb.DECLARATIONS)
def test_posteriordb_matches_stans_reference_draws(name, shared):
    model, reference = posteriordb.load(shared, name)
    table = bp.exact(model).summary(ci_prob=0.9, ci_kind="eti")
    for label, stan in reference.items():
        ours = table.loc[re.sub(r"\d+", lambda index: str(int(index[0]) - 1), label)]
        assert ours["mean"] == pytest.approx(stan["mean"], abs=0.05 * stan["sd"])
        assert ours["sd"] == pytest.approx(stan["sd"], rel=0.04)
        assert [ours["eti90_lb"], ours["eti90_ub"]] == pytest.approx(
            [stan["q05"], stan["q95"]], abs=0.15 * stan["sd"]
        )


@pytest.mark.parametrize("example", [eight_schools, eight_schools_centred])
def test_eight_schools(example):
    posterior = bp.exact(example.model)
    tau = posterior["tau"]
    assert [tau.mean(), tau.std(), tau.ppf(0.05), tau.mode()] == pytest.approx(
        [3.598, 3.220, 0.246, 0], abs=5e-4
    )
    assert posterior["mu"].mean() == pytest.approx(4.397, abs=5e-4)
    assert posterior.log_evidence == pytest.approx(-31.3113, abs=5e-5)

    y, error = example.effect.get_value(), example.error.get_value()

    def fit(t):
        covariance = 25 + np.exp(2 * t) * np.eye(8)
        gain = np.linalg.solve(covariance + np.diag(error**2), covariance)
        evidence = stats.multivariate_normal(cov=covariance + np.diag(error**2)).logpdf(y)
        return evidence, y @ gain, np.diag(covariance - covariance @ gain)

    prior = stats.halfcauchy(0, 5)
    grid, means, variances = gaussian_grid(fit, lambda t: prior.logpdf(np.exp(t)) + t, (-20, 7), points=150)
    grid.assert_matches(posterior["theta"], means, variances)
    for x in (-10, 3, 25):
        truth = grid.weights @ stats.norm.cdf(x, means, np.sqrt(variances))
        np.testing.assert_allclose(posterior["theta"].cdf(x), truth, atol=1e-6)


def test_joint_draws_keep_the_funnel():
    draws = bp.exact(eight_schools_centred.model).draw(20_000, random_seed=0).posterior
    offsets = ((draws["theta"] - draws["mu"]) / draws["tau"]).values[0, draws["tau"].values[0] < 0.3]
    assert stats.kstest(offsets.ravel(), stats.norm.cdf).pvalue > 0.001


def test_the_regression_example():
    design = np.column_stack([np.ones(16), np.array(regression.TEMPERATURES) - 20])
    grid, means, variances = gaussian_grid(
        lambda s: gaussian_fit(design, np.array(regression.SALES), s, [50, 0], [50, 10]),
        stats.halfnorm(0, 20).logpdf,
        (1, 60),
        points=150,
    )
    posterior = bp.exact(regression.model)
    grid.assert_scalars(posterior, "sigma")
    grid.assert_matches(posterior["per_degree"], means[:, 1], variances[:, 1])
    assert posterior.predictive(10, random_seed=0).posterior_predictive["sold"].shape == (1, 10, 16)


def test_an_autoregression_summed_in_a_loop(rng):
    y = np.cumsum(rng.normal(0, 0.15, 200))
    lags = np.column_stack([y[5 - k : -k] for k in range(1, 6)])
    with pm.Model():
        mu, beta = pm.Normal("alpha", 0, 10), pm.Normal("beta", 0, 10, shape=5)
        for k in range(5):
            mu = mu + beta[k] * lags[:, k]
        pm.Normal("y", mu, pm.HalfCauchy("sigma", 2.5), observed=y[5:])
        posterior = bp.exact()
    design = np.column_stack([np.ones(195), lags])
    grid, means, variances = gaussian_grid(
        lambda s: gaussian_fit(design, y[5:], s, 0, 10), stats.halfcauchy(0, 2.5).logpdf, (0.09, 0.23)
    )
    grid.assert_scalars(posterior, "sigma")
    grid.assert_matches(posterior["beta"], means[:, 1:], variances[:, 1:])


@pytest.mark.parametrize("heavy_tailed", [False, True])
def test_a_trend_over_years_that_are_not_centred(rng, heavy_tailed):
    year = np.arange(3952.0, 4014)
    y = 9 + 0.02 * (year - 3980) + rng.normal(0, 1.1, 62)
    with pm.Model():
        # With this many degrees of freedom the prior is the Normal, but goes to quadrature.
        alpha = pm.StudentT("alpha", nu=1e12, mu=9, sigma=100) if heavy_tailed else pm.Normal("alpha", 9, 100)
        pm.Normal("y", alpha + pm.Normal("beta", 0, 1 / 30) * year, pm.HalfFlat("sigma"), observed=y)
        posterior = bp.exact()
    design = np.column_stack([np.ones(62), year])
    grid, means, variances = gaussian_grid(
        lambda s: gaussian_fit(design, y, s, [9, 0], [100, 1 / 30]), np.zeros_like, (0.5, 2.6), points=60
    )
    for column, name in enumerate(["alpha", "beta"]):
        grid.assert_matches(posterior[name], means[:, column], variances[:, column])
        x = posterior[name].ppf(0.1)
        assert grid.weights @ stats.norm.cdf(
            x, means[:, column], variances[:, column] ** 0.5
        ) == pytest.approx(0.1, abs=1e-6)


def test_flat_priors_give_the_classical_student_t_and_no_evidence(rng):
    height, male = rng.normal(67, 4, 1192), rng.integers(2, size=1192)
    earnings = -60_000 + 1200 * height + 9000 * male + rng.normal(0, 19_000, 1192)
    with pm.Model():
        b = pm.Flat("b", shape=4)
        mu = b[0] + b[1] * height + b[2] * male + b[3] * height * male
        pm.Normal("y", mu, pm.HalfFlat("sigma"), observed=earnings)
        posterior = bp.exact()
    design = np.column_stack([np.ones(1192), height, male, height * male])
    estimate, [squares], *_ = np.linalg.lstsq(design, earnings)
    law = stats.t(1187, estimate, np.sqrt(squares / 1187 * np.diag(np.linalg.inv(design.T @ design))))
    np.testing.assert_allclose(
        posterior["b"].cdf(law.ppf([[0.01], [0.7]])), [[0.01] * 4, [0.7] * 4], atol=1e-6
    )
    assert posterior["sigma"].cdf(19_000) == pytest.approx(stats.chi2(1187).sf(squares / 19_000**2), abs=1e-6)
    with pytest.raises(ValueError, match="improper"):
        _ = posterior.log_evidence


def test_indicator_columns_and_a_log_scale(rng):
    age, ideology = rng.integers(4, size=300), rng.integers(1, 8, 300)
    y = 1 + 0.6 * ideology - 0.3 * age + rng.normal(0, 1.8, 300)
    with pm.Model():
        by_age, slope = pm.Normal("by_age", 0, 5, shape=4), pm.Normal("slope", 0, 5)
        pm.Normal("y", by_age[age] + slope * ideology, pm.math.exp(pm.Normal("log_sd")), observed=y)
        posterior = bp.exact()
    design = np.column_stack([np.eye(4)[age], ideology])
    grid, means, variances = gaussian_grid(
        lambda t: gaussian_fit(design, y, np.exp(t), 0, 5), stats.norm.logpdf, (0.2, 1)
    )
    grid.assert_scalars(posterior, "log_sd")
    grid.assert_matches(posterior["by_age"], means[:, :4], variances[:, :4])


@pytest.mark.parametrize("centred", [True, False])
def test_varying_intercepts(rng, centred):
    county, floor = rng.integers(12, size=150), rng.integers(2, size=150)
    y = 1.5 + rng.normal(0, 0.6, 12)[county] - 0.7 * floor + rng.normal(0, 0.75, 150)
    with pm.Model():
        mean, spread = pm.Normal("mean", 0, 10), pm.HalfNormal("spread", 1)
        if centred:
            a = pm.Normal("a", mean, spread, shape=12)
        else:
            a = pm.Deterministic("a", mean + spread * pm.Normal("raw", shape=12))
        pm.Normal("y", a[county] + pm.Normal("b", 0, 10) * floor, pm.HalfNormal("sigma", 1), observed=y)
        posterior = bp.exact()
    design = np.column_stack([np.ones(150), floor, np.eye(12)[county]])
    grid, means, variances = gaussian_grid(
        lambda t, s: gaussian_fit(design, y, s, 0, [10, 10, *[t] * 12]),
        lambda t, s: stats.halfnorm.logpdf(t) + stats.halfnorm.logpdf(s),
        (0, 3.5),
        (0.5, 1.2),
        points=50,
    )
    grid.assert_scalars(posterior, "spread", "sigma")
    grid.assert_matches(posterior["b"], means[:, 1], variances[:, 1])
    np.testing.assert_allclose(posterior["a"].mean(), grid.weights @ (means[:, :1] + means[:, 2:]), atol=1e-6)


def test_a_gaussian_process(rng):
    x = np.linspace(-10, 10, 11)
    y = 2 * np.sin(x / 4) + rng.normal(size=11)
    with pm.Model():
        rho, alpha, noise = pm.Gamma("rho", 25, 4), pm.HalfNormal("alpha", 2), pm.Gamma("noise", 10, 10)
        covariance = (alpha**2 * pm.gp.cov.ExpQuad(1, rho))(x[:, None]) + noise * np.eye(11)
        pm.MvNormal("y", np.zeros(11), cov=covariance, observed=y)
        posterior = bp.exact()

    def log_density(r, a, s):
        k = a[..., None] ** 2 * np.exp(-0.5 * ((x[:, None] - x) / r[..., None]) ** 2) + s[..., None] * np.eye(
            11
        )
        fit = -0.5 * (np.linalg.slogdet(2 * np.pi * k)[1] + np.linalg.solve(k, y) @ y)
        priors = stats.gamma(25, 0, 1 / 4).logpdf(r) + stats.halfnorm(0, 2).logpdf(a)
        return fit[:, None] + priors + stats.gamma(10, 0, 0.1).logpdf(s)

    Grid(log_density, (1.2, 16), (0, 11), (0.08, 3.8), points=40).assert_scalars(
        posterior, "rho", "alpha", "noise"
    )


def test_the_hierarchical_reviews_example():
    good, bad = hierarchical_reviews.good.get_value(), hierarchical_reviews.bad.get_value()

    def log_density(m, k):
        data = stats.betabinom.logpmf(good, good + bad, m * k, (1 - m) * k).sum(axis=1, keepdims=True)
        return data + stats.beta(2, 2).logpdf(m) + stats.gamma(3, 0, 1 / 0.15).logpdf(k)

    grid, posterior = (
        Grid(log_density, (0.2, 0.97), (0, 140), points=120),
        bp.exact(hierarchical_reviews.model),
    )
    grid.assert_scalars(posterior, "mean", "concentration")
    m, k = (column[:, None] for column in grid.columns)
    given = stats.beta(m * k + good, (1 - m) * k + bad)
    grid.assert_matches(posterior["p"], given.mean(), given.var())
    np.testing.assert_allclose(posterior["p"].cdf(0.7), grid.weights @ given.cdf(0.7), atol=1e-6)


def test_gamma_poisson_with_thousands_of_groups(rng):
    hours = rng.uniform(0.5, 5, 2000)
    events = rng.poisson(hours * rng.gamma(3, 1, 2000))
    with pm.Model():
        rate = pm.Gamma("rate", pm.Exponential("a", 1), pm.HalfNormal("b", 5), shape=2000)
        pm.Poisson("events", rate * hours, observed=events)
        posterior = bp.exact()

    def log_density(a, ratio):
        data = stats.nbinom.logpmf(events, a, ratio * a / (ratio * a + hours)).sum(axis=1, keepdims=True)
        return data - a + stats.halfnorm(0, 5).logpdf(ratio * a) + np.log(a)

    grid = Grid(log_density, (2.1, 4), (0.295, 0.365), points=32)
    assert posterior.log_evidence == pytest.approx(grid.log_mass, rel=0, abs=2e-6)
    a, b = grid.columns[0][:, None], np.prod(grid.columns, axis=0)[:, None]
    given = stats.gamma(a + events[:50], 0, 1 / (b + hours[:50]))
    np.testing.assert_allclose(posterior["rate"].mean()[:50], grid.weights @ given.mean(), rtol=1e-6)
    np.testing.assert_allclose(grid.weights @ given.cdf(posterior["rate"].ppf(0.05)[:50]), 0.05, atol=1e-6)


def test_data_far_from_zero(rng):
    y = np.round(rng.normal(size=20), 3)
    posteriors = []
    for offset in (0, 1e9):
        with pm.Model():
            pm.Normal("y", pm.Normal("mu", 0, 1e10), pm.HalfNormal("sigma", 10), observed=offset + y)
            posteriors.append(bp.exact())
    assert posteriors[1]["sigma"].mean() == pytest.approx(posteriors[0]["sigma"].mean(), rel=1e-6)
    assert posteriors[1]["mu"].mean() == pytest.approx(1e9 + y.mean(), rel=0, abs=1e-6)


def test_too_few_rows_for_flat_priors_is_improper():
    with pm.Model(), pytest.raises(bp.NotConjugateError, match=r"improper.*'sigma'"):
        pm.Normal("y", pm.Flat("mu"), pm.HalfFlat("sigma"), observed=[1.0, 2.0])
        bp.exact()


@pytest.mark.parametrize("prior", [lambda: pm.Flat("log_tau"), lambda: pm.Normal("log_tau", 0, 1000)])
def test_a_scale_that_underflows_is_not_taken_for_the_end_of_the_support(prior):
    with pm.Model(), pytest.raises(bp.NotConjugateError, match=r"'log_tau'.*improper"):
        theta = pm.Normal("theta", 0, pm.math.exp(prior()), shape=3)
        pm.Normal("y", theta, 10, observed=[28, 8, -3])
        bp.exact()
