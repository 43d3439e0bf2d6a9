"""The sweep against closed forms and against general-purpose quadrature."""

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

from bayes_ppl.conjugate.distributions import Beta, Gamma
from bayes_ppl.conjugate.distributions.difference import Difference, LogRatio
from bayes_ppl.decisions import best

pytestmark = pytest.mark.filterwarnings("error")

magnitudes = st.floats(-3, 12).map(lambda power: 10**power)


def compare(items, lower_is_better=False):
    return best.compare(items, np.ones(items.shape), lower_is_better)


@given(st.lists(magnitudes, min_size=1, max_size=6))
def test_powers_win_in_proportion_to_their_exponents(exponents):
    a = np.array(exponents)
    wins, loss = compare(Beta(a, 1))
    assert_allclose(wins, a / a.sum(), atol=1e-9)
    assert_allclose(loss, 1 / (a + 1) - 1 / (a.sum() + 1), atol=1e-9)
    assert_allclose(compare(Beta(1, a), lower_is_better=True), (wins, loss), atol=1e-9)


@given(magnitudes, magnitudes, st.floats(-3, 3), magnitudes)
def test_two_gammas_compare_as_a_beta(first, second, gap, unit):
    a = np.array([first, second])
    rates = unit * a * [1, np.exp(gap * min(1, a.min() ** -0.5))]
    low, high = np.argsort(rates)
    expected = special.betaincc(a[low], a[high], rates[low] / rates.sum())
    assert_allclose(compare(Gamma(a, rates))[0][low], expected, atol=1e-7)
    assert_allclose(compare(Gamma(a, rates), lower_is_better=True)[0][high], expected, atol=1e-7)


@given(magnitudes, magnitudes)
def test_any_beta_beats_a_uniform_as_often_as_its_mean(a, b):
    item = Beta(a, b)
    wins, loss = compare(Beta([a, 1], [b, 1]))
    assert_allclose(wins, [item.mean(), 1 - item.mean()], atol=1e-9)
    assert_allclose(loss[1], (item.var() + item.mean() ** 2) / 2, atol=1e-9)


def test_several_items_match_general_quadrature():
    a, b = np.array([3, 61, 0.5, 1201, 7e4]), np.array([2, 41, 0.7, 901, 5e4])
    edges = [0.57, 0.58, 0.583, 0.59, 0.6, 0.7]

    def winning(x):
        below = stats.beta.cdf(x, a, b)
        return stats.beta.pdf(x, a, b) * [np.delete(below, item).prod() for item in range(5)]

    expected = integrate.quad_vec(winning, 0.5, 1 - 1e-15, points=edges, epsabs=1e-9)[0]
    top = 1 - integrate.quad(lambda x: special.betainc(a, b, x).prod(), 0.5, 1, points=edges)[0]
    assert_allclose(compare(Beta(a, b)), (expected, top - a / (a + b)), atol=1e-7)


def test_mass_closer_to_one_than_a_float_can_tell():
    def winning(log_gap):
        gap = mpmath.exp(log_gap)
        density = gap**0.01 * (1 - gap) ** 9 / mpmath.beta(0.01, 10)
        return density * (1 - mpmath.betainc(0.02, 3, 0, gap, regularized=True))

    expected = float(mpmath.quad(winning, [-4000, -400, -40, -5, 0]))
    assert_allclose(compare(Beta([10, 3], [0.01, 0.02]))[0], [expected, 1 - expected], atol=1e-9)


def test_a_hundred_thousand_items_distinct_or_tied():
    a = np.linspace(1, 50, 100_000)
    wins, loss = compare(Beta(a[::5], 1))
    assert_allclose(wins, a[::5] / a[::5].sum(), rtol=1e-7)
    wins, loss = best.compare(Beta([2.0], 1), np.array([100_000]), False)
    assert_allclose([wins[0], loss[0]], [1e-5, 1 / 3 - 1 / 200_001], rtol=1e-8)


def test_a_certain_winner_loses_nothing():
    wins, loss = compare(Beta([1e9, 1e9], [1e9, 2e9]))
    assert wins.tolist() == [1, 0]
    assert loss[0] == 0


def test_difference_of_uniforms_is_triangular_and_of_exponentials_laplace():
    x = np.array([-1.5, -0.999, -0.3, 0, 0.6, 1])
    triangle = Difference(Beta(1, 1), Beta(1, 1))
    assert_allclose(triangle.cdf(x), stats.triang.cdf(x, 0.5, -1, 2), atol=1e-10)
    for first, second in [(1, 4), (4, 1)]:
        peer = stats.laplace_asymmetric(np.sqrt(first / second), scale=0.5)
        ours = Difference(Gamma(1, first), Gamma(1, second))
        assert_allclose([ours.cdf(x), ours.pdf(x)], [peer.cdf(x), peer.pdf(x)], atol=1e-9)
    lower, upper = ours.hdi(0.9)
    assert_allclose([peer.pdf(lower), peer.cdf(upper) - peer.cdf(lower)], [peer.pdf(upper), 0.9])


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (Beta(3, 2), Beta(61, 41)),
        (Beta(6e8, 4e8), Beta(0.5, 0.5)),
        (Beta(1000, 1e9), Beta(1100, 1e9)),
        (Beta(0.01, 0.01), Beta(0.02, 0.01)),
        (Beta(10.1, 0.1), Beta(0.1, 3.1)),
        (Gamma(0.05, 1), Gamma(1e9, 1e10)),
        (Gamma(0.5, 1e-6), Gamma(0.5, 2e-6)),
    ],
    ids=repr,
)
def test_difference_quantiles_match_a_large_simulation(first, second):
    draws = first.rvs(200_000, 1) - second.rvs(200_000, 2)
    for bound, tail in zip(Difference(first, second).eti(0.8), (0.1, 0.9), strict=True):
        slack, noise = 1e-9 * draws.std(), 4 * np.sqrt(0.09 / len(draws))
        assert np.mean(draws < bound - slack) - noise < tail < np.mean(draws <= bound + slack) + noise


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (Beta(3, 2), Beta(61, 41)),
        (Beta(6e8, 4e8), Beta(0.5, 0.5)),
        (Beta(1000, 1e9), Beta(1, 1e9)),
        (Beta(90, 1), Beta(50, 1)),
    ],
    ids=repr,
)
def test_ratio_quantiles_match_a_large_simulation(first, second):
    draws = np.log(first.rvs(200_000, 1) / second.rvs(200_000, 2))
    tails = np.array([0.1, 0.5, 0.9])
    assert_allclose(np.mean(draws < LogRatio(first, second).ppf(tails)[:, None], axis=1), tails, atol=0.0045)
    assert_allclose(np.mean(-draws < LogRatio(second, first).ppf(tails)[:, None], axis=1), tails, atol=0.0045)
