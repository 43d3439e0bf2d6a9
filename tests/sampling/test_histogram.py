import matplotlib.pyplot as plt
import numpy as np
import pytest
from arviz_base import from_dict
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

import bayes_ppl as bp
from models import product_reviews


def binned(distribution, runs=40, **options):
    """Each element is an independent run of 4,000 draws."""
    return bp.histogram({"x": distribution.rvs((4, 1000, runs), random_state=1)}, **options)


@pytest.mark.parametrize(
    ("distribution", "mode", "tolerance"),
    [
        (stats.beta(3, 2), 2 / 3, 0.025),
        (stats.beta(2, 11), 1 / 11, 0.012),
        (stats.norm(1e9), 1e9, 0.1),
        (stats.cauchy(3), 3, 0.1),
        (stats.lognorm(1), np.exp(-1), 0.05),
        (stats.invgamma(1), 0.5, 0.05),
        (stats.poisson(2500.5), 2500, 5),
        (stats.triang(0.1), 0.1, 0.06),
        (stats.laplace_asymmetric(2), 0, 0.15),
        (stats.lognorm(2), np.exp(-4), 0.02),
    ],
)
def test_mode_is_close_and_its_error_is_of_the_right_size(distribution, mode, tolerance):
    result = binned(distribution)
    actual = np.sqrt(np.mean((result.mode - mode) ** 2))
    assert actual < tolerance
    assert 0.5 < np.sqrt(np.mean(result.mode_error**2)) / actual < 2


@pytest.mark.parametrize(
    ("distribution", "mode"),
    [
        (stats.beta(1, 11), 0),
        (stats.beta(2, 1), 1),
        (stats.beta(0.5, 3), 0),
        (stats.beta(10.01, 0.01), 1),
        (stats.halfnorm(), 0),
        (stats.poisson(3.5), 3),
        (stats.bernoulli(0.7), 1),
        (stats.geom(0.4), 1),
    ],
)
def test_mode_at_a_boundary_or_a_whole_number_is_exact(distribution, mode):
    assert np.mean(binned(distribution).mode == mode) >= 0.95


@pytest.mark.parametrize(
    "distribution",
    [stats.beta(0.5, 0.5), stats.beta(0.01, 0.01), stats.uniform(), stats.dgamma(6), stats.randint(0, 6)],
)
def test_flat_or_two_peaked_draws_have_no_mode(distribution):
    assert np.isnan(binned(distribution).mode).mean() >= 0.9


def test_a_mode_drawn_to_a_guessed_bound_stays_within_its_error():
    result = binned(stats.expon(0.01))
    assert (np.abs(result.mode - 0.01) < result.mode_error).all()
    assert (binned(stats.expon(0.2)).mode >= 0.2).all()


def test_a_posterior_stands_for_its_draws():
    assert bp.histogram(bp.exact(product_reviews.model), "p")["B"].mode == pytest.approx(0.6, abs=0.02)


def test_a_given_support_sets_the_mode_and_the_first_edge():
    result = binned(stats.pareto(3, scale=2), runs=5, support=(2, None))
    assert (result.mode == 2).all()
    assert (result.edges[:, 0] == 2).all()


def test_heavy_tails_leave_most_bins_to_the_bulk():
    assert binned(stats.cauchy()).counts.max() < 1200


def test_whole_numbers_get_a_bar_each():
    result = bp.histogram({"k": np.tile([1, 2, 2, 4], (2, 10))})
    assert result.edges.tolist() == [0.5, 1.5, 2.5, 3.5, 4.5]
    assert result.counts.tolist() == [20, 40, 0, 20]


@given(arrays(float, (2, 12), elements=st.floats(-1e12, 1e12, allow_subnormal=False)), st.integers(1, 40))
def test_bins_hold_every_draw(draws, bins):
    result = bp.histogram({"x": draws}, bins=bins)
    assert (np.diff(result.edges) > 0).all()
    assert result.counts.tolist() == np.histogram(draws, result.edges)[0].tolist()
    assert result.counts.sum() == draws.size


def test_elements_by_label_and_as_text():
    draws = stats.beta([3, 61], [2, 41]).rvs((4, 500, 2), random_state=0)
    trace = from_dict({"posterior": {"p": draws}}, coords={"item": ["<b>", "$x^$"]}, dims={"p": ["item"]})
    result = bp.histogram(trace, "p")
    assert result["$x^$"].mode == result[1].mode == pytest.approx(0.6, abs=0.02)
    assert [element.labels for element in result] == [["p[<b>]"], ["p[$x^$]"]]
    assert "&lt;b&gt;" in result._repr_html_()
    assert bp.summary(result)["mode"].tolist() == result.mode.tolist()
    figure = result.plot()
    figure.canvas.draw()
    assert len(figure.axes) == 2
    plt.close(figure)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (({"x": np.ones((2, 20))}, "y"), {}, "Unknown variable 'y'"),
        (({"x": np.full((2, 20), np.nan)},), {}, "finite numbers"),
        (({"x": np.ones((2, 3))},), {}, "at least 8"),
        (({"x": np.ones((2, 20))},), {"bins": 0}, "bins must"),
        (({"x": np.ones((2, 20))},), {"support": (2, 3)}, "outside the support"),
    ],
)
def test_bad_input_is_named(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        bp.histogram(*arguments, **options)
