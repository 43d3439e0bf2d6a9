"""The distributions against SciPy where it is right, and against mpmath where it is not."""

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special, stats

from bayes_ppl.arviz_conventions import Interval
from bayes_ppl.conjugate.distributions import (
    Beta,
    Dirichlet,
    Distribution,
    Gamma,
    InverseGamma,
    Normal,
    Pareto,
    StudentT,
    Wishart,
)
from bayes_ppl.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")

PEERS = [
    (Beta(3, 2), stats.beta(3, 2)),
    (Beta(1, 11), stats.beta(1, 11)),
    (Beta(4, 0.6), stats.beta(4, 0.6)),
    (Gamma(3, 2), stats.gamma(3, scale=0.5)),
    (Gamma(1, 2), stats.gamma(1, scale=0.5)),
    (Gamma(0.3, 2), stats.gamma(0.3, scale=0.5)),
    (InverseGamma(3, 2), stats.invgamma(3, scale=2)),
    (InverseGamma(0.7, 2), stats.invgamma(0.7, scale=2)),
    (Normal(1, 2), stats.norm(1, 2)),
    (StudentT(5, 1, 2), stats.t(5, 1, 2)),
    (StudentT(1.5, 1, 2), stats.t(1.5, 1, 2)),
    (Pareto(3, 2), stats.pareto(3, scale=2)),
    (Pareto(1.5, 2), stats.pareto(1.5, scale=2)),
]
each_family = pytest.mark.parametrize(("ours", "peer"), PEERS, ids=[repr(pair[0]) for pair in PEERS])


class Mixture(Distribution):
    """Gives only what a subclass must."""

    shape = ()

    def __init__(self, *parts):
        self.parts = parts

    def support(self):
        return self.parts[0].support()

    def mean(self):
        return np.mean([part.mean() for part in self.parts])

    def var(self):
        return np.mean([part.var() + (part.mean() - self.mean()) ** 2 for part in self.parts])

    def pdf(self, x):
        return np.mean([part.pdf(x) for part in self.parts], axis=0)

    def cdf(self, x):
        return np.mean([part.cdf(x) for part in self.parts], axis=0)


@each_family
def test_matches_scipy(ours, peer):
    x, q = np.array([-3, 0.01, 0.4, 0.9, 2.5, 40, np.nan]), np.array([0, 1e-6, 0.3, 0.99, 1, 1.5, np.nan])
    for method, points in {"pdf": x, "logpdf": x, "cdf": x, "sf": x, "ppf": q, "isf": q}.items():
        assert_allclose(getattr(ours, method)(points), getattr(peer, method)(points), rtol=1e-9)
    assert_allclose([ours.mean(), ours.std(), *ours.support()], [peer.mean(), peer.std(), *peer.support()])
    assert_allclose(ours.eti(0.8), peer.interval(0.8))
    assert ours.cdf([-np.inf, np.inf]).tolist() == [0, 1]
    assert stats.kstest(ours.rvs(5000, random_seed=1), peer.cdf).pvalue > 0.001


@each_family
def test_hdi_is_the_shortest_interval_and_the_mode_the_densest_point(ours, peer):
    below = np.linspace(0, 0.2, 2001)
    lower, upper = ours.hdi(0.8)
    assert_allclose(peer.cdf(upper) - peer.cdf(lower), 0.8)
    assert upper - lower <= np.min(peer.ppf(below + 0.8) - peer.ppf(below)) + 1e-10
    assert ours.pdf(ours.mode()) >= peer.pdf(peer.ppf(np.linspace(0.001, 0.999, 999))).max() - 1e-12


@each_family
def test_a_density_and_a_cdf_are_enough(ours, peer):
    generic, q = Mixture(peer), [1e-5, 0.2, 0.999]
    assert_allclose(generic.ppf(q), peer.ppf(q), rtol=1e-8)
    assert_allclose(generic.isf(q), peer.isf(q), rtol=1e-8)
    assert_allclose(generic.mode(), ours.mode(), rtol=1e-6)
    assert generic.rvs((2, 3), random_seed=0).shape == (2, 3)


def test_two_peaks_have_a_mode_only_if_one_is_higher_and_no_single_hdi():
    uneven = Mixture(Normal(-4, 1), Normal(4, 0.5))
    assert_allclose(uneven.mode(), 4, atol=1e-6)
    assert np.isnan(Mixture(Normal(-4, 1), Normal(4, 1)).mode())
    assert np.isnan(Mixture(Beta(1, 1)).mode())
    with pytest.warns(UserWarning, match="several peaks"):
        assert np.isnan(uneven.hdi(0.9)).all()
    assert_allclose(Mixture(Gamma(3, 2)).hdi(0.9), Gamma(3, 2).hdi(0.9))


def test_parameters_broadcast_index_and_print():
    products = Beta([3, 61], [2, 41])
    assert repr(products) == "Beta(alpha=[3, 61], beta=[2, 41])"
    assert products[1].params == {"alpha": 61, "beta": 41}
    grid = Gamma([[2], [3], [4]], [1, 5])
    assert grid.rvs(7).shape == grid.cdf(np.ones((7, 1, 1))).shape == (7, 3, 2)
    assert_allclose(grid.hdi(0.9)[2, 1], Gamma(4, 5).hdi(0.9))
    columns = products.describe(Interval(0.89, "eti"))
    assert list(columns) == ["mean", "sd", "eti89_lb", "eti89_ub", "mode"]
    assert_allclose(columns["eti89_lb"], products.eti()[:, 0])
    with pytest.raises(InputError, match="beta must be positive, got -1"):
        Beta(6, -1)


def test_integer_parameters_do_not_overflow():
    assert_allclose(Beta(900001, 2100001).std(), 2.65e-4, rtol=2e-3)


def test_quantiles_of_a_rare_event():
    assert_allclose(Beta(1000, 1e9).ppf([0.025, 0.975]), [9.390e-7, 1.0629e-6], rtol=5e-5)
    assert_allclose(Beta(1e9, 1000).isf([0.025, 0.975]), 1 - np.array([9.390e-7, 1.0629e-6]), atol=1e-10)


@given(st.floats(-1, 12), st.floats(-1, 12), st.floats(1e-9, 0.999))
def test_quantiles_invert_the_cdf_to_the_last_digit(log_a, log_b, q):
    for ours in (Beta(10**log_a, 10**log_b), Gamma(10**log_a, 10**log_b), InverseGamma(10**log_a, 1)):
        x = ours.ppf(q)
        assert ours.cdf(x * (1 - 1e-14)) <= q * (1 + 1e-6)
        assert ours.cdf(x * (1 + 1e-14)) >= q * (1 - 1e-6)


@pytest.mark.parametrize("shape", [2e5, 1e9, 1e12])
def test_gamma_of_a_large_shape_in_the_lower_tail(shape):
    x = shape - 5 * shape**0.5
    with mpmath.workdps(40):

        def density(t):
            return mpmath.exp((shape - 1) * mpmath.log(t) - t - mpmath.loggamma(shape))

        tail = float(mpmath.quad(density, mpmath.linspace(x - 8 * shape**0.5, x, 5)))
        assert_allclose(Gamma(shape, 1).pdf(x), float(density(mpmath.mpf(x))), rtol=1e-8)
    assert_allclose([Gamma(shape, 1).cdf(x), 1 - Gamma(shape, 1).sf(x)], tail, rtol=1e-8)


def test_modes_at_a_boundary_and_shapes_without_one():
    assert_allclose(Beta([1, 11, 0.5, 1, 0.5], [11, 1, 1, 1, 0.5]).mode(), [0, 1, 0, np.nan, np.nan])
    assert Beta(1, 11).hdi(0.9)[0] == 0
    assert_allclose(Beta(1, 1).hdi(0.9), [0.05, 0.95])
    with pytest.warns(UserWarning, match="no single interval"):
        bounds = Beta([0.5, 3], [0.5, 2]).hdi()
    assert np.isnan(bounds).tolist() == [[True, True], [False, False]]


def test_dirichlet_shows_its_joint_mode_and_beta_marginals():
    die = Dirichlet([3, 5, 9])
    peak = optimize.minimize(lambda u: -stats.dirichlet.logpdf(special.softmax(u), die.a), np.zeros(3)).x
    assert_allclose(die.mode(), special.softmax(peak), atol=1e-5)
    assert die.mode_kind == "joint"
    assert_allclose(die.var(), stats.dirichlet.var(die.a))
    assert stats.kstest(die.cdf(die.rvs(5000, 0)), "uniform").pvalue.min() > 0.001
    assert np.isnan(Dirichlet([[1, 1, 1], [0.5, 2, 2]]).mode()).all()


def test_sparse_dirichlet_draws_are_probabilities():
    sparse = Dirichlet([0.001, 0.001, 0.002])
    draws = sparse.rvs(20_000, random_seed=0)
    assert_allclose(draws.sum(axis=1), 1)
    assert_allclose(draws.mean(axis=0), [0.25, 0.25, 0.5], atol=4 * 0.5 / 20_000**0.5)


@pytest.mark.parametrize(("nu", "rho"), [(1.5, 0.3), (2, -0.99), (7, 0.6), (5000, -0.4)])
def test_wishart_off_diagonal_is_a_normal_mixture(nu, rho):
    ours = Wishart(nu, [[4, 2 * rho], [2 * rho, 1]])

    def cdf(x):
        def given_first_column(q):
            squares = special.chdtri(nu, q)
            return special.ndtr((x / 2 - rho * squares) / np.sqrt((1 - rho**2) * squares))

        return integrate.quad(given_first_column, 0, 1, epsabs=1e-11, limit=200)[0]

    for q in (0.02, 0.5, 0.9):
        x = ours.ppf(q)
        assert_allclose([cdf(x[0, 1]), 1 - ours.sf(x)[1, 0], stats.chi2.cdf(x[0, 0] / 4, nu)], q, atol=1e-8)
    assert_allclose(ours.pdf(x), (ours.cdf(x + 1e-5) - ours.cdf(x - 1e-5)) / 2e-5, rtol=1e-5)


def test_wishart_draws_follow_its_marginals():
    scale = np.array([[2, 0.5, -1], [0.5, 1, 0], [-1, 0, 3]])
    ours = Wishart([4, 9], scale)
    assert stats.kstest(ours.cdf(ours.rvs(500, 0)), "uniform").pvalue.min() > 0.001
    assert_allclose(ours.var()[1], stats.wishart.var(9, scale))
    assert_allclose(ours.mode()[1], stats.wishart.mode(9, scale))


@pytest.mark.parametrize(
    ("a", "b"), [(2e7, 3e7), (2e7, 1e19), (1e13, 2e7), (1e15, 1e15), (3e16, 3e18), (3, 1e30), (1000, 1e140)]
)
def test_the_tails_of_an_extreme_beta_against_high_precision(a, b):
    beta = Beta(a, b)
    mean, sd = float(beta.mean()), float(beta.std())
    # A float resolves the distribution only this finely.
    tolerance = 1e-9 + 40 * np.spacing(mean) / sd
    with mpmath.workdps(200 if b > 1e100 else 60):
        alpha, other = mpmath.mpf(a), mpmath.mpf(b)
        constant = mpmath.loggamma(alpha + other) - mpmath.loggamma(alpha) - mpmath.loggamma(other)

        def density(z):
            with mpmath.workdps(200 if b > 1e100 else 60):
                x = mean + sd * mpmath.mpf(z)
                return float(
                    sd * mpmath.exp(constant + (alpha - 1) * mpmath.log(x) + (other - 1) * mpmath.log1p(-x))
                )

    for z in (-1.5, 0, 0.3, 12):
        x = mean + z * sd
        start = (x - mean) / sd
        above = integrate.quad(density, start, start + 30, epsabs=0, epsrel=1e-11)[0]
        assert beta.sf(x) == pytest.approx(above, rel=tolerance, abs=0)
        assert beta.cdf(x) == pytest.approx(1 - above, abs=tolerance)
        assert beta.isf(above) == pytest.approx(x, abs=tolerance * sd)


@pytest.mark.parametrize("size", [3e16, 1e20])
def test_every_family_becomes_normal(size):
    for family in (Dirichlet([size, 2 * size, 100 * size]), Gamma(size, 3), InverseGamma(size, size)):
        mean, sd = family.mean(), family.std()
        np.testing.assert_allclose(family.cdf(mean), 0.5, atol=1e-3)
        np.testing.assert_allclose((family.ppf(0.975) - mean) / sd, 1.96, atol=1e-3)
        np.testing.assert_allclose((family.hdi(0.95)[..., 0] - mean) / sd, -1.96, atol=1e-2)
