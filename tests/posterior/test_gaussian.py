"""Every Gaussian that is read as one, against the covariance form of the same model."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from pymc.distributions.transforms import ordered
from scipy import stats

import bayes_ppl as bp
from bayes_ppl.posterior.blocks import equations
from benchmarks.gaussian_models import radon
from benchmarks.timing import SHARED
from tests.posterior.quadrature.references import Grid

N = 24
rng = np.random.default_rng(5)
Y, T = rng.normal(size=N).cumsum() / 2, np.arange(N)
STEP, SUM, START = np.eye(N) - np.eye(N, k=-1), np.tri(N), pm.Normal.dist(0, 2)
CORRELATED = np.array([[1, 0.6], [0.6, 2]])
GRAM = np.exp(-((T[:, None] - T) ** 2) / 18)


def centring(n):
    return np.eye(n) - 1 / n


def from_rows(rows, sd):
    """The covariance of x if ``rows @ x`` are independent with these sds."""
    root = np.linalg.inv(rows) * sd
    return root @ root.T


def first_then(first, rest, count=1):
    return np.where(count > T, first, rest)


def ar_rows(*rho):
    return np.eye(N) - sum(r * np.eye(N, k=-1 - lag) for lag, r in enumerate(rho)) * (len(rho) <= T)[:, None]


def summed(value):
    return pm.Deterministic("x", value)


def z(*shape):
    return pm.Normal("z", shape=shape)


def kernel(s):
    return pm.gp.cov.ExpQuad(1, ls=3 * s)


#: By name: a declaration of "x", with N elements, from a scale s; and its covariance from the same.
LATENT = {
    "walk": (
        lambda s: pm.GaussianRandomWalk("x", sigma=s, init_dist=START, shape=N),
        lambda s: from_rows(STEP, first_then(2, s)),
    ),
    "walk with drift": (
        lambda s: pm.GaussianRandomWalk("x", pm.Normal("drift"), s, init_dist=START, steps=N - 1),
        lambda s: from_rows(STEP, first_then(2, s)) + np.outer(T, T),
    ),
    "two walks": (
        lambda s: pm.GaussianRandomWalk("x", sigma=s * np.array([1, 3]), init_dist=START, shape=(2, 12)),
        lambda s: (
            np.kron(np.diag([1, 9]), s**2 * np.minimum(T[:12, None], T[:12]))
            + np.kron(np.eye(2), np.full((12, 12), 4))
        ),
    ),
    "walk of vectors": (
        lambda s: pm.MvGaussianRandomWalk(
            "x", mu=np.zeros(2), cov=s**2 * CORRELATED, init_dist=pm.MvNormal.dist(0, np.eye(2)), steps=11
        ),
        lambda s: (
            np.kron(np.minimum(T[:12, None], T[:12]), s**2 * CORRELATED)
            + np.kron(np.ones((12, 12)), np.eye(2))
        ),
    ),
    "AR(1)": (
        lambda s: pm.AR("x", rho=pt.stack([s / (1 + s)]), sigma=0.7, init_dist=START, shape=N),
        lambda s: from_rows(ar_rows(s / (1 + s)), first_then(2, 0.7)),
    ),
    "AR(2)": (
        lambda s: pm.AR("x", rho=[0.9, -0.3], sigma=s, init_dist=START, shape=N),
        lambda s: from_rows(ar_rows(0.9, -0.3), first_then(2, s, 2)),
    ),
    "cumsum": (lambda s: summed(pt.cumsum(s * z(N))), lambda s: s**2 * SUM @ SUM.T),
    "cumsum with a start": (
        lambda s: summed(pt.concatenate([[pm.Normal("start", 0, 2)], z(N - 1) * s]).cumsum()),
        lambda s: from_rows(STEP, first_then(2, s)),
    ),
    "cumsum of a slice": (
        lambda s: summed((pm.Normal("drift") + s * z(N + 3)[2:-1]).cumsum()),
        lambda s: s**2 * SUM @ SUM.T + np.outer(T + 1, T + 1),
    ),
    "cumsum twice": (
        lambda s: summed(s * z(N).cumsum().cumsum() / 5),
        lambda s: s**2 * SUM @ SUM @ (SUM @ SUM).T / 25,
    ),
    "cumsum of columns": (
        lambda s: summed((s * z(12, 2)).cumsum(axis=0)),
        lambda s: s**2 * np.kron(np.tri(12) @ np.tri(12).T, np.eye(2)),
    ),
    "uneven steps": (
        lambda s: summed((s * z(N) * np.sqrt(1 + T % 3)).cumsum()),
        lambda s: s**2 * SUM * (1 + T % 3) @ SUM.T,
    ),
    "uneven steps from data": (
        lambda s: summed((s * z(N) * pm.Data("length", np.sqrt(1 + T % 3))).cumsum()),
        lambda s: s**2 * SUM * (1 + T % 3) @ SUM.T,
    ),
    "two sums of the same steps": (
        lambda s: summed(s * ((steps := z(N)) * np.cos(T)).cumsum() + steps.cumsum() - steps[::-1]),
        lambda s: (root := s * SUM * np.cos(T) + SUM - np.eye(N)[::-1]) @ root.T,
    ),
    "zero sum": (lambda s: pm.ZeroSumNormal("x", s, shape=N), lambda s: s**2 * centring(N)),
    "zero sums by row": (
        lambda s: pm.ZeroSumNormal("x", s, shape=(4, 6)),
        lambda s: s**2 * np.kron(np.eye(4), centring(6)),
    ),
    "zero sums both ways": (
        lambda s: pm.ZeroSumNormal("x", s, shape=(4, 6), n_zerosum_axes=2),
        lambda s: s**2 * np.kron(centring(4), centring(6)),
    ),
    "zero sum of a few": (
        lambda s: summed(pm.Normal("a") + s * pm.ZeroSumNormal("z", shape=3)[T % 3]),
        lambda s: 1 + s**2 * centring(3)[T % 3][:, T % 3],
    ),
    **{
        f"vectors by {key}": (
            lambda s, key=key, f=f: pm.MvNormal(
                "x", 0, **{key: f(CORRELATED + s * np.eye(2))}, shape=(12, 2)
            ),
            lambda s: np.kron(np.eye(12), CORRELATED + s * np.eye(2)),
        )
        for key, f in {"cov": pt.as_tensor, "chol": pt.linalg.cholesky, "tau": pt.linalg.inv}.items()
    },
    **{
        f"latent process {rotated}": (
            lambda s, rotated=rotated: pm.gp.Latent(cov_func=kernel(s)).prior(
                "x", T[:, None], reparameterize=rotated, jitter=1e-4
            ),
            lambda s: GRAM ** (1 / s**2) + 1e-4 * np.eye(N),
        )
        for rotated in (False, True)
    },
}


def conditioned(prior, noise=0.25):
    """The log evidence, and the mean and variances of x, for ``Y = x + Normal(0, sqrt(noise))``."""
    total = prior + noise * np.eye(N)
    gain = np.linalg.solve(total, prior).T
    return stats.multivariate_normal(cov=total).logpdf(Y), gain @ Y, np.diag(prior - gain @ prior)


def fitted(name, scale, y=Y):
    with pm.Model() as model:
        pm.Normal("y", LATENT[name][0](scale()).ravel(), 0.5, observed=y)
    return bp.exact(model)


@pytest.mark.parametrize("name", LATENT)
def test_a_known_scale_gives_a_closed_form(name):
    posterior = fitted(name, lambda: pt.constant(0.8, dtype="float64"))
    prior = LATENT[name][1](0.8)
    evidence, mean, variance = conditioned(prior)
    assert posterior.method == "closed form"
    assert posterior.log_evidence == pytest.approx(evidence, abs=1e-7)
    assert_allclose(posterior["x"].mean().ravel(), mean, atol=1e-7)
    assert_allclose(posterior["x"].var().ravel(), variance, atol=1e-7)
    precision = np.linalg.inv(prior + 0.25 * np.eye(N))
    left_out = stats.norm(0, np.diag(precision) ** -0.5).logpdf(precision @ Y / np.diag(precision))
    assert_allclose(posterior.loo().elpd_i, left_out, atol=1e-6)
    drawn = posterior.draw(4000, random_seed=1).posterior["x"].to_numpy().reshape(4000, N)
    assert_allclose((drawn.mean(axis=0) - mean) / np.sqrt(variance), 0, atol=0.07)
    assert_allclose(drawn.var(axis=0), variance, rtol=0.1)


@pytest.mark.parametrize("name", LATENT)
def test_an_unknown_scale_is_the_one_scalar_integrated(name):
    posterior = fitted(name, lambda: pm.LogNormal("s", 0, 0.3))
    logs = np.linspace(-3, 3, 121)
    evidence, mean, variance = map(
        np.array, zip(*(conditioned(LATENT[name][1](s)) for s in np.exp(logs)), strict=True)
    )
    weights = np.exp(evidence) * stats.norm(0, 0.3).pdf(logs) * 0.05
    assert posterior.log_evidence == pytest.approx(np.log(weights.sum()), abs=1e-6)
    weights /= weights.sum()
    assert_allclose(posterior["x"].mean().ravel(), weights @ mean, atol=1e-6)
    assert_allclose(
        posterior["x"].var().ravel(), weights @ (variance + mean**2) - (weights @ mean) ** 2, atol=1e-6
    )


def test_a_conjugate_variance_counts_the_freedom_of_a_zero_sum():
    with pm.Model() as model:
        sd = pt.sqrt(pm.InverseGamma("v", 3, 2))
        pm.Normal("y", pm.ZeroSumNormal("x", sd, shape=N), sd, observed=Y)
    expected = stats.multivariate_t(shape=(centring(N) + np.eye(N)) * 2 / 3, df=6).logpdf(Y)
    assert bp.exact(model).log_evidence == pytest.approx(expected)


def test_a_deterministic_that_the_constraint_fixes_does_not_stop_the_summary():
    with pm.Model() as model:
        x = pm.ZeroSumNormal("x", shape=N)
        pm.Deterministic("total", x.sum())
        pm.Deterministic("running", x.cumsum()[:-1])
        pm.Normal("y", x, 0.5, observed=Y)
    posterior = bp.exact(model)
    assert np.isfinite(posterior.summary()["sd"]).all()
    assert_allclose(posterior["running"].mean(), conditioned(centring(N))[1].cumsum()[:-1])


@pytest.mark.parametrize("series", [1, 3])
def test_an_observed_autoregression_is_a_regression_on_its_lags(series):
    y = Y.reshape(series, -1)

    def declare(rows):
        with pm.Model() as model:
            pm.AR("y", pm.Normal("rho", shape=3), 0.6, constant=True, init_dist=START, observed=rows)
        return bp.exact(model)

    posterior = declare(y)
    lags = np.c_[np.ones(y[:, 2:].size), y[:, 1:-1].ravel(), y[:, :-2].ravel()]
    steps = stats.multivariate_normal(cov=lags @ lags.T + 0.36 * np.eye(len(lags))).logpdf(y[:, 2:].ravel())
    assert posterior.log_evidence == pytest.approx(steps + stats.norm(0, 2).logpdf(y[:, :2]).sum())
    expected = np.linalg.solve(lags.T @ lags + 0.36 * np.eye(3), lags.T @ y[:, 2:].ravel())
    assert_allclose(posterior["rho"].mean(), expected)
    rest = declare(y[1:]).log_evidence if series > 1 else 0
    assert posterior.loo().elpd_i[0] == pytest.approx(posterior.log_evidence - rest)


def test_an_observed_walk():
    with pm.Model() as model:
        pm.GaussianRandomWalk("y", pm.Normal("drift"), pm.HalfNormal("s"), init_dist=START, observed=Y)

    def log_density(drift, s):
        steps = stats.norm(drift, s).logpdf(np.diff(Y)).sum(axis=1, keepdims=True)
        return steps + stats.norm(0, 2).logpdf(Y[0]) + stats.norm.logpdf(drift) + stats.halfnorm.logpdf(s)

    Grid(log_density, (-1.2, 1.2), (0.15, 2), points=120).assert_scalars(bp.exact(model), "drift", "s")


def test_a_marginal_process_with_a_linear_mean():
    with pm.Model() as model:
        mean = pm.gp.mean.Linear(pm.Normal("slope", shape=1), pm.Normal("level"))
        process = pm.gp.Marginal(mean_func=mean, cov_func=kernel(pm.LogNormal("s", 0, 0.3)))
        process.marginal_likelihood("y", T[:, None], Y, sigma=0.5, jitter=0)
    logs = np.linspace(-3, 3, 121)
    evidence = [conditioned(GRAM ** np.exp(-2 * s) + 1 + np.outer(T, T))[0] for s in logs]
    expected = np.log(np.exp(evidence) @ stats.norm(0, 0.3).pdf(logs) * 0.05)
    assert bp.exact(model).log_evidence == pytest.approx(expected, abs=1e-6)


def test_a_long_series_is_not_left_out_as_one_observation():
    with pm.Model() as model:
        pm.GaussianRandomWalk("y", pm.Normal("drift"), init_dist=START, observed=np.tile(Y, 10))
    with pytest.raises(bp.NotConjugateError, match="240 values of 'y' as one observation"):
        bp.exact(model).loo()


@pytest.mark.parametrize("name", ["walk", "cumsum", "zero sum"])
def test_missing_outcomes_are_filled_in(name):
    y, prior = np.where(T % 5 == 2, np.nan, Y), LATENT[name][1](0.8)
    with pm.Model() as model:
        pm.Normal("y", LATENT[name][0](0.8), 0.5, observed=pm.Data("seen", Y))
    seen = ~np.isnan(y)
    expected = prior[:, seen] @ np.linalg.solve(prior[seen][:, seen] + 0.25 * np.eye(seen.sum()), y[seen])
    assert_allclose(bp.exact(model, data={"seen": y})["x"].mean(), expected, atol=1e-7)


@pytest.mark.parametrize("name", ["walk", "cumsum", "uneven steps", "zero sum", "AR(2)"])
def test_chunks_updates_and_files_hold_a_latent_series(name, tmp_path):
    with pm.Model() as model:
        day, y = pm.Data("day", np.zeros(2, int)), pm.Data("y", np.zeros(2))
        pm.Normal("obs", LATENT[name][0](0.8)[day], 0.5, observed=y)
    first, second, third = ({"day": T[k::3], "y": Y[k::3]} for k in range(3))
    bp.exact(model, data=[first, second]).save(tmp_path / "fit.nc")
    posterior = bp.load(tmp_path / "fit.nc", model).update(third)
    evidence, mean, _ = conditioned(LATENT[name][1](0.8))
    assert posterior.log_evidence == pytest.approx(evidence, abs=1e-6)
    assert_allclose(posterior["x"].mean(), mean, atol=1e-6)


def test_correlated_effects_are_the_same_centred_or_not():
    rng = np.random.default_rng(0)
    group, x = np.arange(300) % 30, rng.normal(size=300)
    design = np.c_[np.eye(30)[group], np.eye(30)[group] * x[:, None]]
    y = rng.normal(design @ rng.normal(0, 0.6, 60), 0.7)

    def declare(effects):
        with pm.Model() as model:
            chol, _, _ = pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.HalfNormal.dist())
            both = effects(chol)
            pm.Normal("y", both[group, 0] + both[group, 1] * x, 0.7, observed=y)
        return bp.exact(model)

    centred = declare(lambda chol: pm.MvNormal("x", 0, chol=chol, shape=(30, 2)))
    other = declare(lambda chol: summed((chol @ z(2, 30)).T))
    assert centred.log_evidence == pytest.approx(other.log_evidence, abs=1e-6)
    assert_allclose(centred["x"].std(), other["x"].std(), rtol=1e-6)

    # Gauss-Legendre in the two sds and the correlation, whose LKJ(2) density is 3 (1 - r²) / 4.
    points, weights = np.polynomial.legendre.leggauss(32)
    first, second, r = np.meshgrid(0.8 + 0.65 * points, 0.8 + 0.65 * points, points, indexing="ij")
    prior = np.moveaxis(
        np.array([[first**2, r * first * second], [r * first * second, second**2]]), (0, 1), (-2, -1)
    )
    log_density = stats.norm(0, 0.7).logpdf(y).sum() + np.log(0.75 * (1 - r**2))
    for g in range(30):
        rows = np.c_[np.ones(10), x[group == g]]
        gram, score = rows.T @ rows / 0.49, rows.T @ y[group == g] / 0.49
        growth = np.eye(2) + prior @ gram
        log_density += (score @ np.linalg.solve(growth, prior) @ score - np.log(np.linalg.det(growth))) / 2
    density = (
        np.exp(log_density - centred.log_evidence) * stats.halfnorm.pdf(first) * stats.halfnorm.pdf(second)
    )
    assert density @ weights @ weights @ weights * 0.65**2 == pytest.approx(1, abs=1e-4)


def test_a_file_of_version_1_with_its_cumulative_sums_written_out():
    rng = np.random.default_rng(0)
    rows = {"g": rng.integers(40, size=300), "h": rng.integers(3, size=300), "y": rng.normal(size=300)}
    with pm.Model() as model:
        g, h = pm.Data("g", np.zeros(2, int)), pm.Data("h", np.zeros(2, int))
        level = (pm.Normal("d") + pm.HalfNormal("s") * z(40) * 1).cumsum()
        pm.Normal("o", level[g] + pm.Normal("a", shape=3)[h], 1, observed=pm.Data("y", np.zeros(2)))
    posterior = bp.load(Path(__file__).with_name("cumulative_sums_1.nc"), model)
    # What the release that wrote the file gives.
    assert posterior.log_evidence == pytest.approx(-429.5888004, abs=1e-6)
    assert posterior.update(rows).log_evidence == pytest.approx(-843.0860348, abs=1e-6)


@pytest.mark.skipif(not (SHARED / "posteriordb").exists(), reason="needs the posteriordb data")
def test_radon_matches_a_long_run_of_nuts():
    model, reference = radon()
    posterior = bp.exact(model)
    for name, run in reference.items():
        error = run["sd"] / np.sqrt(run["ess"])
        assert posterior[name].mean() == pytest.approx(run["mean"], abs=4 * error)
        assert posterior[name].std() == pytest.approx(run["sd"], abs=4 * error)


@pytest.mark.parametrize("name", ["walk", "cumsum", "zero sum", "AR(2)", "vectors by chol"])
def test_the_guard_catches_misread_rows(name, monkeypatch):
    read = equations.normal_rows

    def misread(view, variable):
        *rest, last = read(view, variable)
        wider = replace(last.sd, coefficient=last.sd.coefficient * (1 if variable.name == "y" else 1.001))
        return [*rest, replace(last, sd=wider)]

    monkeypatch.setattr(equations, "normal_rows", misread)
    with pytest.raises(bp.NotConjugateError, match="logp"):
        fitted(name, lambda: pm.LogNormal("s", 0, 0.3))


NOT_GAUSSIAN = {
    "heavy steps": lambda: pm.RandomWalk("x", init_dist=START, innovation_dist=pm.StudentT.dist(3), shape=N),
    "positive start": lambda: pm.AR("x", [0.5], init_dist=pm.HalfNormal.dist(), shape=N),
    "products": lambda: pm.Normal("x", shape=N).cumprod(),
    "sums of squares": lambda: (pm.Normal("x", shape=N) ** 2).cumsum(),
    "ordered walk": lambda: pm.GaussianRandomWalk("x", init_dist=START, shape=N, transform=ordered),
}


@pytest.mark.parametrize("name", NOT_GAUSSIAN)
def test_near_relatives_are_refused(name):
    with pm.Model() as model:
        pm.Normal("y", NOT_GAUSSIAN[name](), observed=Y)
    with pytest.raises(bp.NotConjugateError, match="'x'"):
        bp.exact(model)


def test_a_walk_with_a_flat_start_is_a_smoother_and_has_no_evidence():
    def declare(level):
        with pm.Model() as model:
            walk = pm.GaussianRandomWalk("x", sigma=0.8, init_dist=pm.Flat.dist(), shape=N)
            pm.Normal("y", level() + walk, 0.5, observed=Y)
        return bp.exact(model)

    posterior = declare(lambda: 0)
    assert_allclose(posterior["x"].mean(), np.linalg.solve(np.eye(N) + STEP[1:].T @ STEP[1:] / 2.56, Y))
    with pytest.raises(bp.BayesPPLError, match="improper"):
        _ = posterior.log_evidence
    with pytest.raises(bp.NotConjugateError, match="improper"):
        declare(lambda: pm.Flat("level"))


def test_the_constant_of_a_latent_autoregression_stays_in_closed_form():
    with pm.Model() as model:
        rho = pt.stack([pm.Normal("c"), 0.5])
        pm.Normal("y", pm.AR("x", rho, 0.7, constant=True, init_dist=START, shape=N), 0.5, observed=Y)
    posterior, drift = bp.exact(model), np.linalg.solve(ar_rows(0.5), first_then(0, 1))
    prior = from_rows(ar_rows(0.5), first_then(2, 0.7)) + np.outer(drift, drift)
    assert posterior.method == "closed form"
    assert posterior.log_evidence == pytest.approx(conditioned(prior)[0])
