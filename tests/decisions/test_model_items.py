"""Ranking and contrasting the elements of a posterior's variable."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import bayes_ppl as bp
from models import product_reviews

REVIEWS = pd.DataFrame({"good": [2, 60], "bad": [1, 40]}, index=["A", "B"])
COLUMNS = {"successes": "good", "failures": "bad"}


def test_draws_of_the_model_give_what_quadrature_gives_for_its_table():
    posterior = bp.exact(product_reviews.model)
    ranking, expected = bp.rank(posterior, random_seed=1), bp.rank(REVIEWS, **COLUMNS)
    for name in ("prob_best", "expected_loss"):
        assert (abs(ranking[name] - expected[name]) < 4 * ranking[f"mcse_{name}"]).all()
    assert ranking.plot_forest().get_xlabel().startswith("p: mean")
    pair, expected = (
        bp.contrast(posterior, "B", "A", random_seed=1),
        bp.contrast(REVIEWS, "B", "A", **COLUMNS),
    )
    np.testing.assert_allclose(pair[expected.index], expected, atol=0.015, rtol=0.04)
    assert pair.summary().index.tolist() == ["B - A"]
    with pytest.raises(ValueError, match="takes no successes="):
        bp.rank(posterior, **COLUMNS)
    with pytest.raises(ValueError, match="a table was given"):
        bp.rank(REVIEWS, var_name="p", **COLUMNS)


def test_items_that_move_together_are_compared_jointly():
    with pm.Model():
        pm.Deterministic("level", pm.Normal("shared", 0, 10) + pm.Normal("own", [1, 0], 1))
        posterior = bp.exact()
    pair = bp.contrast(posterior, 0, 1, var_name="level", lower_is_better=True, random_seed=1)
    assert pair["prob_better"] == pytest.approx(stats.norm.cdf(-(0.5**0.5)), abs=0.015)
    assert np.isnan(pair["lift"])
    with pytest.raises(ValueError, match=r"one of \['own', 'level'\]"):
        bp.rank(posterior)
