"""Each update and evidence against Bayes' theorem, with densities from SciPy."""

from fractions import Fraction
from functools import reduce
from operator import add

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

from bayes_ppl.conjugate import beta, dirichlet, gamma, normal, pareto, wishart
from bayes_ppl.conjugate.distributions import Beta, Dirichlet, Gamma, InverseGamma, Pareto, Wishart
from bayes_ppl.conjugate.special import LOG_2PI, log_rising
from bayes_ppl.errors import InputError

shapes = st.floats(0.05, 200)
counts = st.integers(0, 300)
seeds = st.integers(0, 10_000)


@given(shapes, shapes, counts, counts)
def test_beta_prior_times_likelihood_is_evidence_times_posterior(a, b, good, bad):
    p, trials = np.array([0.1, 0.5, 0.8]), beta.Trials(good, bad)
    joint = stats.beta.logpdf(p, a, b) + good * np.log(p) + bad * np.log1p(-p)
    ours = beta.log_evidence(Beta(a, b), trials) + beta.update(Beta(a, b), trials).logpdf(p)
    assert_allclose(ours, joint, atol=1e-10)


@given(shapes, shapes, counts, shapes)
def test_gamma_and_inverse_gamma_obey_bayes_theorem(a, b, count, exposure):
    rate, events = np.array([0.1, 1, 7]), gamma.Events(count, exposure)
    likelihood = count * np.log(rate) - exposure * rate
    for prior, peer, x in [
        (Gamma(a, b), stats.gamma(a, scale=1 / b), rate),
        (InverseGamma(a, b), stats.invgamma(a, scale=b), 1 / rate),
    ]:
        ours = gamma.log_evidence(prior, events) + gamma.update(prior, events).logpdf(x)
        assert_allclose(ours, peer.logpdf(x) + likelihood, atol=1e-9)


def test_poisson_predictive_is_negative_binomial():
    expected = stats.nbinom.logpmf(np.arange(9), 2.5, 4 / 7)
    assert_allclose(gamma.log_predictive(Gamma(2.5, 4), np.arange(9), exposure=3), expected)


def test_dirichlet_evidence_is_dirichlet_multinomial():
    a, seen = np.array([0.5, 2, 3]), np.array([[4, 0, 7], [0, 0, 1]])
    orderings = special.gammaln(seen.sum(1) + 1) - special.gammaln(seen + 1).sum(1)
    expected = stats.dirichlet_multinomial.logpmf(seen, a, seen.sum(1))
    assert_allclose(dirichlet.log_evidence(Dirichlet(a), seen) + orderings, expected)
    point = [0.2, 0.3, 0.5]
    posterior = dirichlet.update(Dirichlet(a), seen[0])
    assert_allclose(posterior.joint_logpdf(point), stats.dirichlet.logpdf(point, [4.5, 2, 10]))


@pytest.mark.parametrize("maximum", [1.0, 5.0])
def test_pareto_matches_quadrature(maximum):
    extent = pareto.Extent(1, maximum) + pareto.Extent(3, 0.5)

    def joint(bound):
        return stats.pareto.pdf(bound, 3, scale=2) * bound**-4

    evidence = integrate.quad(joint, max(maximum, 2), np.inf, epsabs=0)[0]
    assert_allclose(pareto.log_evidence(Pareto(3, 2), extent), np.log(evidence))
    assert_allclose(pareto.update(Pareto(3, 2), extent).pdf(6), joint(6) / evidence)


@given(seeds, st.integers(0, 8))
def test_weighted_normal_data_obey_bayes_theorem(seed, rows):
    rng = np.random.default_rng(seed)
    x, w = rng.normal(2, 3, rows), rng.uniform(0.2, 5, rows)
    moments, constant = normal.Moments.of(x, weights=w), (np.log(w) - LOG_2PI).sum() / 2

    def likelihood(mean, variance):
        return stats.norm.logpdf(x, mean, np.sqrt(variance / w)).sum() - constant

    prior = normal.NormalInverseGamma(1, 0.5, 2, 3)
    ours = normal.log_evidence(prior, moments) + normal.update(prior, moments).joint_logpdf(0.3, 4)
    assert_allclose(ours, stats.normal_inverse_gamma.logpdf(0.3, 4, 1, 0.5, 2, 3) + likelihood(0.3, 4))


def test_normal_inverse_gamma_marginals_describe_its_draws():
    joint, rng = normal.NormalInverseGamma(1, 0.5, 2, 3), np.random.default_rng(0)
    mean, variance = joint.rvs(20_000, rng)
    new = rng.normal(mean, np.sqrt(variance / 4))
    for draws, marginal in [
        (mean, joint.location()),
        (variance, joint.variance()),
        (new, joint.predictive(4)),
    ]:
        assert stats.kstest(draws, marginal.cdf).pvalue > 0.001


def test_an_offset_leaves_the_posterior_scale_unchanged():
    x = np.array([1.0, 2, 3])
    near, far = (
        normal.update(normal.NormalInverseGamma(offset, 1, 1, 1), normal.Moments.of(offset + x))
        for offset in (0, 1e8)
    )
    assert far.beta == near.beta == 3.5


@given(seeds, st.integers(1, 40))
def test_chunks_at_a_large_offset_merge_to_the_exact_moments(seed, chunks):
    rng = np.random.default_rng(seed)
    x, group = 1e8 + rng.normal(size=40), rng.permutation(40) % 2
    parts = zip(np.array_split(x, chunks), np.array_split(group, chunks), strict=True)
    merged = reduce(add, (normal.Moments.of(values, index, size=3) for values, index in parts))
    exact = [Fraction(value) for value in x[group == 1]]
    mean = sum(exact) / 20
    assert_allclose(merged.squares[1], float(sum((value - mean) ** 2 for value in exact)), rtol=1e-13)
    assert merged.mean[1] == float(mean)
    assert merged.count.tolist() == [20, 20, 0]


def test_subtraction_leaves_out_each_row():
    x, group = 1e8 + np.array([0.5, 2, -1, 7]), np.array([0, 0, 0, 1])
    rest = normal.Moments.of(x, group, 2)[group] - normal.Moments.of(x, np.arange(4), 4)
    assert_allclose(rest.squares, [4.5, 1.125, 1.125, 0])
    assert_allclose(rest.mean[:3] - 1e8, [0.5, -0.25, 1.25])
    trials = (beta.Trials([3, 4], 2) + beta.Trials(1, 1) - beta.Trials(0, 1))[1]
    assert (trials.successes, trials.failures) == (5, 2)


def test_moments_of_several_columns_by_group():
    x, group = np.random.default_rng(1).normal(size=(30, 4)), np.arange(30) % 3
    moments = normal.Moments.of(x, group, 3)
    assert_allclose(moments.squares[2] / moments.count[2], x[2::3].var(axis=0))


def test_wishart_and_normal_wishart_obey_bayes_theorem():
    rows = np.random.default_rng(2).normal(1, 2, size=(7, 2))
    scale, tau, mean = np.array([[2, 0.3], [0.3, 1]]), np.array([[1, -0.2], [-0.2, 0.5]]), np.array([0.4, 1])
    of = wishart.Scatter.of
    scatter = of(rows[:3]) + of(rows[:0]) + of(rows[2:]) - of(rows[2:3])

    def likelihood(mean):
        return stats.multivariate_normal.logpdf(rows, mean, np.linalg.inv(tau)).sum() + 7 * LOG_2PI

    prior, prior_density = Wishart(3.5, scale), stats.wishart.logpdf(tau, 3.5, scale)
    ours = wishart.log_evidence(prior, scatter) + wishart.update(prior, scatter).joint_logpdf(tau)
    assert_allclose(ours, prior_density + likelihood([0, 0]))

    prior = wishart.NormalWishart([1, -1], 0.7, prior)
    prior_density += stats.multivariate_normal.logpdf(mean, [1, -1], np.linalg.inv(0.7 * tau))
    ours = wishart.log_evidence(prior, scatter) + wishart.update(prior, scatter).joint_logpdf(mean, tau)
    assert_allclose(ours, prior_density + likelihood(mean))


def test_normal_wishart_marginals_describe_its_draws():
    joint = wishart.NormalWishart([1, -1], 0.7, Wishart(3.5, [[2, 1.2], [1.2, 1]]))
    means, _ = joint.rvs(20_000, 3)
    assert stats.kstest(joint.location().cdf(means), "uniform").pvalue.min() > 0.001


def test_a_prior_of_huge_weight_gives_the_likelihood_at_its_mean():
    huge = 1e12
    assert_allclose(beta.log_evidence(Beta(huge, huge), beta.Trials(7, 3)), -6.931472, atol=1e-6)
    assert_allclose(dirichlet.log_evidence(Dirichlet([huge] * 4), [1, 2, 0, 3]), 6 * np.log(0.25))
    assert_allclose(gamma.log_evidence(Gamma(2 * huge, huge), gamma.Events(5, 3)), 5 * np.log(2) - 6)
    scatter = wishart.Scatter.of([[1, 2], [0, 3]])
    assert_allclose(wishart.log_evidence(Wishart(huge, np.eye(2) / huge), scatter), -7)


@given(st.floats(-8, 15), st.floats(-1, 10))
def test_log_rising_against_high_precision(log_start, log_steps):
    start, steps = 10**log_start, 10**log_steps
    with mpmath.workdps(50):
        expected = float(mpmath.loggamma(mpmath.mpf(start) + steps) - mpmath.loggamma(start))
    assert_allclose(log_rising(start, steps), expected, rtol=1e-13, atol=1e-11)


def test_priors_may_carry_a_leading_axis():
    strengths, trials = np.array([0.5, 30, 1e9]), beta.Trials([1, 20], [4, 0])
    together = beta.log_evidence(Beta(strengths[:, None], 2), trials)
    assert_allclose(together, [beta.log_evidence(Beta(a, 2), trials) for a in strengths])


def test_impossible_counts_are_errors():
    with pytest.raises(InputError, match="failures cannot be negative"):
        beta.Trials(5, -2)
    with pytest.raises(InputError, match="counts cannot be negative"):
        dirichlet.update(Dirichlet([5, 5]), [1, -1])
