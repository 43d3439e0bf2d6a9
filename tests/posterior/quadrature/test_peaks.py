"""Peaks that a search from one start would miss, against brute-force grids."""

from dataclasses import replace

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bayes_ppl as bp
from bayes_ppl.posterior.integrators.base import Coordinate, Integrand, PriorDraws
from bayes_ppl.posterior.integrators.quadrature import covering
from bayes_ppl.posterior.integrators.quadrature.integral import integrate
from benchmarks import peaks

REAL = Coordinate("x", -np.inf, np.inf, 0)


@pytest.mark.parametrize("seed", range(4))
def test_the_frequency_of_a_year_of_daily_values(seed):
    rng, t = np.random.default_rng(seed), np.arange(365)
    y = np.sin(2 * np.pi * rng.uniform(0.02, 0.48) * t) + rng.normal(0, 0.5, 365)
    with pm.Model():
        pm.Normal("y", pm.math.sin(2 * np.pi * pm.Uniform("f", 0, 0.5) * t), 0.5, observed=y)
        posterior = bp.exact()
    # A Fourier transform gives the sum of squares on a grid of 200,000 points.
    f = np.arange(200_000) / 400_000
    cross, own = -np.fft.fft(y, 400_000).imag, 365 / 2 - np.fft.fft(np.ones(365), 200_000).real / 2
    logs = -2 * (y @ y - 2 * cross[:200_000] + own) - 365 * np.log(np.sqrt(np.pi / 2))
    assert posterior.log_evidence == pytest.approx(special.logsumexp(logs) - np.log(200_000), abs=1e-6)
    assert posterior["f"].mean() == pytest.approx(special.softmax(logs) @ f, abs=1e-6 * posterior["f"].std())


@pytest.mark.parametrize(
    ("share", "centre", "width"), [(0.5, 1, 0.01), (1e-5, 1.3, 1e-7), (1e-4, 4.2, 0.003)]
)
def test_a_spike_in_the_prior(share, centre, width):
    y, w, mu, sd = (
        np.array([1.5, 2.1]),
        np.array([share, 1 - share]),
        np.array([centre, 0]),
        np.array([width, 10]),
    )
    with pm.Model():
        pm.Normal("y", pm.NormalMixture("a", w, mu, sigma=sd), 1, observed=y)
        posterior = bp.exact()
    masses = w * [
        stats.multivariate_normal([m, m], s**2 + np.eye(2)).pdf(y) for m, s in zip(mu, sd, strict=True)
    ]
    means = (mu / sd**2 + y.sum()) / (1 / sd**2 + 2)
    assert posterior.log_evidence == pytest.approx(np.log(masses.sum()), abs=1e-7)
    assert posterior["a"].mean() == pytest.approx(masses @ means / masses.sum(), abs=1e-7)


def test_a_narrow_component_of_the_likelihood():
    y = np.array([-3.1, 0.4, 2.2])
    with pm.Model():
        a = pm.Normal("a", 0, 3)
        pm.NormalMixture("y", [0.1, 0.9], pm.math.stack([a, 0.0]), sigma=[1e-5, 5], observed=y)
        posterior = bp.exact()
    spikes = 0.1 * stats.norm.pdf(y, 0, 3) / (0.9 * stats.norm.pdf(y, 0, 5))
    assert posterior["a"].mean() == pytest.approx(spikes @ y / (1 + spikes.sum()), abs=1e-6)


@pytest.mark.parametrize("seed", [3, 4, 6, 9, 11, 52])
def test_problems_of_the_benchmark(seed):
    assert peaks.judge(seed)["error"] < peaks.ALLOWED


def test_mass_that_a_peak_leaves_to_the_lattice_of_a_light_distant_one():
    problem = peaks.wave(np.random.default_rng(90085), False, ["phase"])
    assert peaks.largest_error(bp.exact(problem.model), problem) < peaks.ALLOWED


def test_a_spike_that_only_a_larger_noise_reaches():
    problem = peaks.spikes(np.random.default_rng(10077), 2, with_sigma=True)
    x, p = peaks.brute_force(problem)[1][1]
    assert bp.exact(problem.model)["b1"].std() == pytest.approx(np.sqrt(p @ (x - p @ x) ** 2), rel=1e-6)


def test_a_kink_at_every_row():
    y = np.random.default_rng(0).laplace(size=5)
    with pm.Model() as model:
        pm.Laplace("y", pm.Uniform("a", -9, 9), pm.Uniform("s", 0.5, 3), observed=y)

    def log_density(a, s):
        return stats.laplace.logpdf(y, a[..., None], s[..., None]).sum(axis=-1) - np.log(18 * 2.5)

    edges = {"a": np.union1d(np.linspace(-9, 9, 60), y), "s": np.linspace(0.5, 3, 20)}
    assert peaks.largest_error(bp.exact(model), peaks.Problem(model, edges, log_density)) < peaks.ALLOWED


def test_a_density_too_rough_to_search_is_refused():
    with pytest.raises(bp.NotConjugateError, match="too quickly with 'x'"):
        integrate(
            Integrand(
                lambda x: 50 * np.sin(1e7 * x[:, 0] ** 2), [replace(REAL, lower=-1, upper=2)], cost=10**5
            )
        )


def hidden_spike(x):
    return np.logaddexp(stats.norm.logpdf(x).sum(axis=1), stats.norm.logpdf(x, 0.6173, 1e-7).sum(axis=1))


@pytest.mark.parametrize("d", [1, 2])
def test_draws_in_a_missed_spike_correct_the_integral(d):
    rng, missed = np.random.default_rng(0), integrate(Integrand(hidden_spike, [REAL] * d))
    assert missed.log_mass == pytest.approx(0, abs=1e-6)
    assert missed.checked_against(rng.normal(size=(5000, d))) is missed
    draws = np.vstack([rng.normal(size=(2500, d)), rng.normal(0.6173, 1e-7, (2500, d))])
    corrected = missed.checked_against(draws)
    assert corrected.log_mass == pytest.approx(np.log(2), abs=1e-6)
    assert corrected.marginal(np.array(0)).mean() == pytest.approx(0.6173 / 2, abs=1e-6)


def test_check_integrates_again_and_does_not_blame_the_draws():
    with pm.Model():
        a = pm.Normal("a")
        pm.Potential("spike", pm.math.logaddexp(0, pm.logp(pm.Normal.dist(5.123, 1e-6), a) - pm.logp(a, a)))
        missed = bp.exact()
    rng = np.random.default_rng(0)
    draws = np.where(
        rng.random((4, 2000)) < 0.5, rng.normal(size=(4, 2000)), rng.normal(5.123, 1e-6, (4, 2000))
    )
    assert bp.check(missed, {"a": draws}).verdict == "agree"


def test_prior_draws_refuse_an_integral_that_has_too_little_evidence(monkeypatch):
    monkeypatch.setattr(covering.Cover, "_completed", lambda self, patches: patches)
    monkeypatch.setattr(covering.PeakSearch, "peaks", lambda *_: [covering.Peak(np.zeros(1), np.eye(1), 0.0)])
    prior = PriorDraws(
        np.random.default_rng(0).uniform(-50, 50, (2048, 1)), lambda x: np.full(len(x), -np.log(100))
    )

    def two_peaks(x):
        return np.logaddexp(stats.norm.logpdf(x[:, 0]), stats.norm.logpdf(x[:, 0], 40))

    with pytest.raises(bp.NotConjugateError, match="draws from the prior find"):
        integrate(Integrand(two_peaks, [REAL], prior=lambda count: prior))


@pytest.mark.parametrize(
    ("declare", "law"),
    [
        (lambda: pm.HalfCauchy("x", 3), stats.halfcauchy(0, 3)),
        (lambda: pm.Weibull("x", 2, 3), stats.weibull_min(2, scale=3)),
        (lambda: pm.Cauchy("x", pm.Cauchy("centre", 1, 1), 2), stats.cauchy(1, 3)),
        (
            lambda: pm.Mixture("x", [0.3, 0.7], [pm.Uniform.dist(0, 3), pm.Uniform.dist(3, 10)]),
            stats.uniform(0, 10),
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:No safe default transform")
def test_draws_from_the_prior(declare, law):
    from bayes_ppl.posterior.factorized import FactorizedModel

    with pm.Model() as model:
        pm.Cauchy("y", declare(), 1, observed=0.0)
    draws = FactorizedModel.read(model).scalars.prior(4000).draws
    assert stats.kstest(draws[:, -1], law.cdf).pvalue > 0.001


def test_the_refusal_counts_every_scalar():
    group = np.arange(200) % 40
    with pm.Model(), pytest.raises(bp.NotConjugateError, match=r"leaves 44 scalars.*bp\.reference"):
        nu, centre, spread = pm.Gamma("nu", 2, 0.1), pm.Cauchy("centre", 0, 1), pm.HalfNormal("spread")
        effects = pm.StudentT("effects", nu=nu, mu=centre, sigma=spread, shape=40)
        pm.Bernoulli("y", logit_p=effects[group] + pm.Normal("slope") * group, observed=group % 2)
        bp.exact()
