import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.contour import ContourSet
from numpy.testing import assert_allclose

import bayes_ppl as bp
from bayes_ppl.errors import InputError

SQUARE = np.array([[-1.0, -1.0], [1.0, 1.0], [-1.0, 1.0], [1.0, -1.0]])


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def drawn_boundaries(X, y):
    ax = bp.NaiveBayes("mle").fit(X, y).plot_boundary(X, y)
    return [each.get_paths()[0].vertices for each in ax.collections if isinstance(each, ContourSet)]


def test_equal_variances_give_a_straight_boundary():
    (points,) = drawn_boundaries(np.r_[SQUARE, SQUARE + np.array([2, 4])], np.repeat([0, 1], 4))
    # The perpendicular bisector of the means.
    assert_allclose(points @ [2, 4], 10, atol=1e-8)


def test_unequal_variances_give_a_curved_boundary():
    (points,) = drawn_boundaries(np.r_[SQUARE, 3 * SQUARE], np.repeat([0, 1], 4))
    # Where exp(-r²/2) = exp(-r²/18) / 9.
    assert_allclose(np.hypot(*points.T), np.sqrt(9 / 4 * np.log(9)), rtol=1e-4)


def test_symmetric_xor_is_a_coin_toss_with_no_boundary():
    y = [0, 0, 1, 1]
    anywhere = np.random.default_rng(0).normal(size=(20, 2))
    assert_allclose(bp.NaiveBayes("mle").fit(SQUARE, y).predict_proba(anywhere), 0.5)
    assert drawn_boundaries(SQUARE, y) == []


def test_two_features_of_a_mixed_table_keep_their_text(mixed):
    X, y = mixed[0].rename(columns={"height": "$a_$"}), mixed[1].replace({"a": "_$^$"})
    ax = bp.NaiveBayes().fit(X, y).plot_boundary(X, y, features=["$a_$", "colour"])
    ax.figure.canvas.draw()
    assert [label.get_text() for label in ax.get_yticklabels()] == ["blue", "green", "grey", "red"]
    assert len(ax.get_legend().get_texts()) == 3


def test_more_features_need_a_choice(mixed):
    with pytest.raises(InputError, match="features="):
        bp.NaiveBayes().fit(*mixed).plot_boundary(*mixed)
