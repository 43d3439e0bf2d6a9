"""What decides a verdict, and which traces are accepted."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr

import bayes_ppl as bp
from models import product_reviews
from tests.checking.cases import normal_chains, prior_only, review_draws

REVIEWS = product_reviews.model


@pytest.fixture(scope="module")
def normal():
    return prior_only(pm.Normal, 0, 1)


@pytest.fixture(scope="module")
def reviews():
    return bp.exact(REVIEWS)


def tree(draws, labels=("A", "B"), dim="product", **groups):
    return az.from_dict({"posterior": {"p": draws}, **groups}, coords={dim: list(labels)}, dims={"p": [dim]})


def test_poor_mixing_is_inconclusive_unless_the_difference_is_significant(normal):
    draws = normal_chains(0, ess=60)
    result = bp.check(normal, {"x": draws})
    assert (result.verdict, result.parameter) == ("inconclusive", "x")
    assert "effective sample size" in result.reason
    with pytest.raises(AssertionError, match="inconclusive"):
        result.assert_agrees()
    assert bp.check(normal, {"x": draws + 1.2}).verdict == "disagree"


def test_chains_that_differ_in_spread_do_not_agree(normal):
    draws = normal_chains(0, ess=4000) * np.array([0.7, 0.7, 1.23, 1.23])[:, None]
    assert bp.check(normal, {"x": draws}).verdict != "agree"


@pytest.mark.parametrize(
    ("values", "verdict"),
    [([0, 0, 0, 0], "inconclusive"), ([-1, -0.3, 0.3, 1], "inconclusive"), ([0, 0, 0, 9], "disagree")],
)
def test_stuck_chains_never_agree(normal, values, verdict):
    assert bp.check(normal, {"x": np.repeat(np.array(values, float)[:, None], 1000, 1)}).verdict == verdict


@pytest.mark.parametrize("length", [1, 5, 50])
def test_few_draws_are_inconclusive(normal, length):
    result = bp.check(normal, {"x": normal_chains(0, chains=2, draws=length)})
    assert result.verdict == "inconclusive"
    assert "x" in repr(result)


def test_copies_of_one_chain_count_once(normal):
    draws = np.tile(normal_chains(0, ess=4000, chains=1, draws=200), (4, 1))
    assert bp.check(normal, {"x": draws}).table["ess_bulk"].item() < 400


@pytest.mark.parametrize(
    ("stray", "statistic"), [(1.2, "support"), (np.inf, "support"), (0.05, "lowest draw")]
)
def test_one_impossible_draw_disagrees(reviews, stray, statistic):
    draws = review_draws()
    draws[2, 17, 1] = stray
    result = bp.check(reviews, {"p": draws})
    assert (result.verdict, result.parameter, result.statistic) == ("disagree", "p[B]", statistic)
    assert len(result.plot().axes) == 2


def test_divergences_are_reported_and_never_decide(reviews):
    result = bp.check(reviews, tree(review_draws(), sample_stats={"diverging": np.eye(4, 1000, dtype=bool)}))
    assert (result.verdict, result.divergences) == ("agree", 4)
    assert "4 of them divergent" in repr(result)


FORMS = {
    "tree": tree,
    "group": lambda draws: tree(draws).posterior,
    "dataset": lambda draws: tree(draws).posterior.to_dataset(),
    "lists": lambda draws: {"p": draws.tolist()},
    "nested dict": lambda draws: {"posterior": {"p": draws, "other": draws}},
    "unlabelled": lambda draws: az.from_dict({"posterior": {"p": draws}}),
    "numbered from one": lambda draws: tree(draws, (1, 2)),
    "reordered labels": lambda draws: tree(draws[..., ::-1], "BA"),
    "reordered, other dim": lambda draws: tree(draws[..., ::-1], "BA", "item"),
    "reordered numbers": lambda draws: tree(draws[..., ::-1], (1, 0), "p_dim_0"),
    "transposed": lambda draws: tree(draws).posterior.to_dataset().transpose("product", "draw", "chain"),
    "stacked": lambda draws: az.extract(tree(draws), keep_dataset=True),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_trace_gives_the_same_table(reviews, form):
    draws = review_draws()
    result = bp.check(reviews, FORMS[form](draws))
    result.assert_agrees()
    pd.testing.assert_frame_equal(result.table, bp.check(reviews, {"p": draws}).table)


def test_the_axes_of_a_square_variable_are_matched_by_name():
    means = np.array([[0.0, 1], [2, 3]])
    with pm.Model(coords={"row": [1, 0], "day": pd.date_range("2020-01-01", periods=2)}) as model:
        pm.Normal("x", means, dims=("row", "day"))
    draws = xr.DataArray(normal_chains(0, (2, 2)) + means, dims=("chain", "draw", "row", "day"))
    draws = draws.assign_coords({dim: list(labels) for dim, labels in model.coords.items()})
    shuffled = draws.sortby("row").sortby("day", ascending=False).transpose("chain", "draw", "day", "row")
    bp.check(model, {"x": shuffled}).assert_agrees()


@pytest.mark.parametrize(
    ("trace", "message"),
    [
        ({"q": review_draws()}, r"no draws of \['p'\]; it holds \['q'\]"),
        ({"p": review_draws()[..., :1]}, r"shape \(4, 1000, 1\); the model needs \(chain, draw, 2\)"),
        ({"p": review_draws().swapaxes(0, 1)}, "first axis must be the chain"),
        ({"p": review_draws().astype(str)}, "not numbers"),
        ({"p": np.empty((4, 0, 2))}, "no draws"),
        ({"p": [[0.5, 0.5], [0.5]]}, "differ in length"),
        ({"p": np.where(np.arange(1000)[:, None] == 7, np.nan, review_draws())}, "NaN.*chain 0, draw 7"),
        (tree(review_draws(), "AC"), "labelled"),
        (az.from_dict({"prior": {"p": review_draws()}}), "no posterior draws"),
        (review_draws(), "DataTree or a dict"),
    ],
)
def test_a_bad_trace_is_an_error_that_names_the_cause(reviews, trace, message):
    with pytest.raises(ValueError, match=message) as caught:
        bp.check(reviews, trace)
    assert isinstance(caught.value, bp.BayesPPLError)


def test_part_of_a_model_is_checked_only_on_request():
    with pm.Model() as model:
        pm.Deterministic("twice", 2 * pm.Normal("a"))
        pm.Normal("b")
    trace = {"a": normal_chains(0), "twice": 3 * normal_chains(0)}
    with pytest.raises(ValueError, match="var_names"):
        bp.check(model, trace)
    assert bp.check(model, trace, var_names="a").table.index.tolist() == ["a"]
    bp.check(model, {**trace, "b": normal_chains(1, (3,))}, var_names="a").assert_agrees()
    assert bp.check(model, {**trace, "b": normal_chains(1)}).parameter == "twice"


def test_the_plot_shows_both_modes_and_intervals(reviews):
    [ax] = bp.check(reviews, {"p": review_draws()}).plot("p[A]", ci_prob=0.5).axes
    curve, exact_interval, exact_mode, sampled_interval, sampled_mode = ax.lines
    x, y = curve.get_data()
    np.testing.assert_allclose(y, 12 * x**2 * (1 - x), atol=1e-12)
    assert exact_mode.get_xdata()[0] == pytest.approx(2 / 3)
    assert sampled_mode.get_xdata()[0] == pytest.approx(2 / 3, abs=0.1)
    np.testing.assert_allclose(exact_interval.get_xdata(), [0.4563, 0.7570], atol=1e-4)
    np.testing.assert_allclose(sampled_interval.get_xdata(), [0.4563, 0.7570], atol=0.03)


def test_labels_stay_text_in_notebooks_and_plots():
    with pm.Model(coords={"k": ["<b>&", r"$\nonsense{$"]}) as model:
        pm.Normal("x", dims="k")
    result = bp.check(model, {"x": normal_chains(0, (2,)) + 1})
    assert "<b>" not in result._repr_html_()
    assert "x[&lt;b&gt;&amp;]" in result._repr_html_()
    result.plot().canvas.draw()
