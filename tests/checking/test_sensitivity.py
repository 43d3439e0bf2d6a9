import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayes_ppl as bp

REVIEWS = {"product": ["A", "B"], "good": [2, 60], "bad": [1, 40]}
COLUMNS = {"label": "product", "successes": "good", "failures": "bad"}


def a_beats_b(prior):
    return bp.contrast(REVIEWS, "A", "B", **COLUMNS, prior=prior)["prob_better"]


def test_the_winner_depends_on_the_prior():
    result = bp.sensitivity(a_beats_b, over=[2, 0.5, 1])
    assert_allclose(bp.summary(result)["quantity"], [0.463456, 0.572415, 0.526482], atol=1e-6)
    (flip,) = result.flips
    assert_allclose(a_beats_b(flip), 0.5, atol=1e-8)
    assert "depends on the value: it flips at 1.36669" in repr(result)


def test_a_decision_flips_where_the_means_cross():
    result = bp.sensitivity(lambda a: bp.rank(REVIEWS, **COLUMNS, prior=a).index[0], over=[0.5, 2])
    # (2 + a) / (3 + 2a) = (60 + a) / (100 + 2a)
    assert_allclose(result.flips, [20 / 19], rtol=1e-6)


def test_priors_as_pairs_or_by_name_flip_at_the_first_one_past():
    assert bp.sensitivity(a_beats_b, [(0.5, 0.5), (1, 1), (2, 2)]).flips == [(2, 2)]
    named = bp.sensitivity(a_beats_b, {"<flat>": 1, "$firm$": (2, 2)})
    assert named.flips == ["$firm$"]
    assert "<flat>" not in named._repr_html_()


def test_every_crossing_is_found_and_a_touch_is_none():
    assert_allclose(bp.sensitivity(np.sin, np.arange(1, 8), threshold=0).flips, [np.pi, 2 * np.pi])
    assert_allclose(bp.sensitivity(lambda x: x, [0, 0.5, 1]).flips, [0.5])
    assert bp.sensitivity(lambda x: 0.5 + x**2, [-1, 0, 1]).flips == []
    assert bp.sensitivity(lambda x: 0.5 + 1e-15 * x, [-1, 1]).flips == []
    assert bp.sensitivity(lambda x: x, [0, 1], threshold=None).flips == []
    assert_allclose(bp.sensitivity(lambda x: np.float64(x) > 0.3, [0, 1]).flips, [0.3], rtol=1e-6)


def test_a_quantity_of_whole_numbers_only():
    assert bp.sensitivity(lambda n: [0.1, 0.4, 0.9][n], range(3)).flips == [2]


@pytest.mark.parametrize(
    ("quantity", "over"),
    [(np.log, [0.1, 1, 30]), (sum, [(0, 0), (1, 1)]), (lambda x: f"${x > 1}\\$", [0, 2])],
)
def test_plot_marks_the_flip(quantity, over):
    ax = bp.sensitivity(quantity, over).plot()
    ax.figure.canvas.draw()
    assert ax.get_legend().get_texts()[-1].get_text().startswith("flips at")
    assert len(ax.lines[0].get_xdata()) == len(over)
    plt.close(ax.figure)


@pytest.mark.parametrize(
    ("quantity", "over", "message"),
    [
        (abs, [], "no values"),
        (abs, 3, "list of values"),
        (abs, [np.nan], "gave nan"),
        (np.ones, [2], "one number"),
    ],
)
def test_bad_input_names_its_cause(quantity, over, message):
    with pytest.raises(ValueError, match=message):
        bp.sensitivity(quantity, over)
