"""Simulated star ratings, judged by the errors that they report."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import bayes_ppl as bp

pytestmark = pytest.mark.filterwarnings("error")

PAIR = pd.DataFrame({"bad": [1, 40], "good": [2, 60]})
TWO_LEVELS = {"stars": ["bad", "good"], "levels": [0, 1]}
EXACT = {"successes": "good", "failures": "bad"}


@pytest.mark.parametrize(("prior", "lower_is_better"), [(1, False), (0.05, False), (1, True)])
def test_two_levels_agree_with_quadrature_for_many_items(prior, lower_is_better):
    table = pd.DataFrame(np.random.default_rng(0).integers(1, 12, (300, 2)), columns=["bad", "good"])
    table.iloc[:3] = [[0, 0], [0, 1], [0, 9]]
    options = {"prior": prior, "lower_is_better": lower_is_better}
    exact = bp.rank(table, **EXACT, **options).sort_index()
    ours = bp.rank(table, **TWO_LEVELS, **options, draws=40_000, random_seed=1).sort_index()
    assert_allclose(ours[["mean", "sd"]], exact[["mean", "sd"]])
    for name in ("prob_best", "expected_loss"):
        assert (abs(ours[name] - exact[name]) < 4.5 * ours[f"mcse_{name}"]).all()
    rare = exact["prob_best"] < 0.002
    assert_allclose(ours["prob_best"][rare].sum(), exact["prob_best"][rare].sum(), atol=0.004)


@pytest.mark.parametrize(("kind", "lowest"), [("eti", 0.6), ("hdi", 0.3)])
def test_reported_errors_are_the_real_ones(kind, lowest):
    exact = bp.rank(PAIR, **EXACT, ci_kind=kind).loc[0]
    runs = pd.DataFrame(
        bp.rank(PAIR, **TWO_LEVELS, ci_kind=kind, draws=4000, random_seed=seed).loc[0] for seed in range(80)
    )
    errors = {"prob_best": "prob_best", "expected_loss": "expected_loss", f"{kind}89_lb": "interval"}
    for name, error in errors.items():
        assert lowest < np.sqrt(np.mean((runs[name] - exact[name]) ** 2)) / runs[f"mcse_{error}"].mean() < 1.3


def test_five_levels_agree_with_plain_simulation():
    counts = np.array([[0, 0, 0, 0, 3], [5, 3, 10, 30, 60], [0, 1, 0, 4, 9], [9, 0, 0, 0, 40]])
    rng = np.random.default_rng(2)
    draws = np.array([rng.dirichlet(row + 1, 200_000) @ np.arange(1, 6) for row in counts])
    table = pd.DataFrame(counts)
    ours = bp.rank(table, stars=list(table), random_seed=3).sort_index()
    assert_allclose(ours["sd"], draws.std(axis=1), rtol=0.01)
    assert (abs(ours["prob_best"] - (draws == draws.max(0)).mean(1)) < 4 * ours["mcse_prob_best"]).all()
    assert (abs(ours["eti89_lb"] - np.quantile(draws, 0.055, axis=1)) < 4 * ours["mcse_interval"]).all()
    pair, gap = bp.contrast(table, 0, 1, stars=list(table), random_seed=4), draws[0] - draws[1]
    assert abs(pair["prob_better"] - np.mean(gap > 0)) < 4 * pair["mcse_prob_better"]
    assert abs(pair["eti89_ub"] - np.quantile(gap, 0.945)) < 4 * pair["mcse_interval"]


def test_one_rating_a_row_equals_counts_and_a_seed_repeats():
    rows = pd.DataFrame({"item": list("aabbb"), "rating": [5, 4, 5, 1, 5]})
    counts = pd.DataFrame({"item": ["a", "b"], 1: [0, 1], 2: 0, 3: 0, 4: [1, 0], 5: [1, 2]})
    assert_frame_equal(
        bp.rank(rows, label="item", stars="rating", random_seed=5),
        bp.rank(counts, label="item", stars=[1, 2, 3, 4, 5], random_seed=5),
    )


def test_identical_items_under_a_tiny_prior_share_the_wins():
    ranking = bp.rank({"bad": [0] * 3, "good": [5] * 3}, **TWO_LEVELS, prior=1e-4, random_seed=6)
    assert (abs(ranking["prob_best"] - 1 / 3) < 4 * ranking["mcse_prob_best"]).all()
