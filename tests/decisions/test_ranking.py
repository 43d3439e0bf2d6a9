import pickle
import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal
from scipy import integrate, optimize, stats

import bayes_ppl as bp
from bayes_ppl.conjugate.distributions import Beta

pytestmark = pytest.mark.filterwarnings("error")

REVIEWS = pd.DataFrame({"product": ["A", "B"], "good": [2, 60], "bad": [1, 40]})
COUNTS = {"label": "product", "successes": "good", "failures": "bad"}
ROWS = pd.DataFrame({"product": ["A"] * 3 + ["B"] * 100, "liked": [1, 1, 0] + [1] * 60 + [0] * 40})


def catalogue(seed, items=200):
    rng = np.random.default_rng(seed)
    truth, reviews = rng.beta(30, 12, items), np.ceil(rng.lognormal(2, 1.3, items)).astype(int)
    good = rng.binomial(reviews, truth)
    return pd.DataFrame({"product": range(items), "good": good, "bad": reviews - good}), truth


def test_two_good_of_three_against_sixty_of_a_hundred():
    ranking = bp.rank(REVIEWS, **COUNTS)
    assert_allclose(ranking["prob_best"], [0.526482, 0.473518], atol=1e-6)
    assert_allclose(ranking["expected_loss"], [0.084014, 0.085975], atol=1e-6)
    assert_allclose(ranking.loc["B", ["eti89_lb", "eti89_ub"]], stats.beta.interval(0.89, 61, 41))
    assert "Prior: Beta(1, 1)" in repr(ranking.head(1))
    assert "Prior: Beta(1, 1)" in ranking._repr_html_()


def test_contrast_gives_the_interval_on_the_difference():
    result = bp.contrast(REVIEWS, "A", "B", **COUNTS, ci_prob=0.95)
    assert_allclose(result[["prob_better", "difference"]], [0.526482, 0.6 - 61 / 102], atol=1e-6)
    for bound, tail in zip(result[["eti95_lb", "eti95_ub"]], (0.025, 0.975), strict=True):
        mass = integrate.quad(
            lambda b, gap: stats.beta.pdf(b, 61, 41) * stats.beta.cdf(b + gap, 3, 2), 0, 1, bound
        )
        assert_allclose(mass[0], tail, atol=1e-7)
    reverse = bp.contrast(REVIEWS, "B", "A", **COUNTS, ci_prob=0.95, lower_is_better=True)
    assert_allclose(reverse[["prob_better", "eti95_lb"]], [result["prob_better"], -result["eti95_ub"]])


@pytest.mark.parametrize(("prior", "expected"), [(0.5, 0.572415), ((2, 2), 0.463456), (Beta(2, 2), 0.463456)])
def test_given_priors(prior, expected):
    assert_allclose(bp.contrast(REVIEWS, "A", "B", **COUNTS, prior=prior)["prob_better"], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("table", "columns"),
    [
        (REVIEWS.assign(n=[3, 100]), {"successes": "Good", "trials": "n"}),
        (REVIEWS.to_dict("list"), COUNTS),
        (REVIEWS.set_index("product"), COUNTS),
        (REVIEWS.set_index("product"), COUNTS | {"label": None}),
        (ROWS, {"successes": "liked"}),
        (ROWS.astype({"liked": bool, "product": "category"}), {"successes": "liked"}),
        (ROWS.assign(liked=ROWS["liked"].map({1: "Yes", 0: "no "})), {"successes": "liked"}),
        (
            ROWS.assign(liked=ROWS["liked"].map({1: "좋음", 0: "x"})),
            {"successes": "liked", "success_value": "좋음"},
        ),
        (ROWS.assign(bad=1 - ROWS["liked"]), {"successes": "liked", "failures": "bad"}),
        ([ROWS[:2], ROWS[:0], ROWS[2:50], ROWS[50:]], {"successes": "liked"}),
    ],
)
def test_every_layout_of_the_same_reviews(table, columns):
    assert_frame_equal(bp.rank(table, **{"label": "product"} | columns), bp.rank(REVIEWS, **COUNTS))


def test_empty_outcomes_drop_out_and_are_counted():
    gaps = pd.DataFrame({"product": ["A", "C"], "liked": np.nan})
    ranking = bp.rank(pd.concat([ROWS, gaps]), label="product", successes="liked")
    assert ranking["mean"].to_dict() == pytest.approx({"A": 0.6, "B": 61 / 102, "C": 0.5})
    assert "empty outcome: 2" in ranking.note()


def test_a_label_typed_as_number_and_as_text_is_one_item():
    chunks = [REVIEWS.assign(product=[7, 8]), REVIEWS.assign(product=["7", "x"])]
    assert bp.rank(chunks, **COUNTS)["successes"].to_dict() == {"7": 4, "8": 60, "x": 60}
    assert bp.contrast(chunks, 8, "x", **COUNTS)["prob_better"] == pytest.approx(0.5)


def test_a_dask_frame_gives_the_same_ranking():
    frames = pytest.importorskip("dask.dataframe")
    table = pd.concat([catalogue(seed)[0] for seed in range(3)], ignore_index=True)
    spread = frames.from_pandas(table, npartitions=11)
    assert_frame_equal(bp.rank(spread, **COUNTS, prior="pooled"), bp.rank(table, **COUNTS, prior="pooled"))


def test_one_item_ties_and_extreme_counts():
    assert bp.rank(REVIEWS[:1], **COUNTS).loc["A", ["prob_best", "expected_loss"]].tolist() == [1, 0]
    table = pd.DataFrame({"product": list("wxyz"), "good": [0, 0, 0, 6 * 10**8], "bad": [0, 0, 0, 4 * 10**8]})
    ranking = bp.rank(table, **COUNTS)
    assert list(ranking.index) == list("zwxy")
    assert_allclose(ranking["prob_best"], [0.6**3, *[(1 - 0.6**3) / 3] * 3], atol=1e-8)


@pytest.mark.parametrize("prior", ["uniform", "pooled"])
def test_event_rates_do_not_depend_on_the_unit_of_exposure(prior):
    table = pd.DataFrame({"faults": [3, 10, 0], "hours": [2.0, 9.0, 0.5]})
    options = {"events": "faults", "exposure": "hours", "prior": prior, "lower_is_better": True}
    hours, seconds = (bp.rank(table.assign(hours=table["hours"] * unit), **options) for unit in (1, 3600))
    assert hours["mean"].is_monotonic_increasing
    assert_allclose(seconds["prob_best"], hours["prob_best"], atol=1e-6)
    assert_allclose(seconds["expected_loss"] * 3600, hours["expected_loss"], rtol=1e-5)


def test_two_event_rates_compare_as_an_f_ratio():
    table = {"faults": [3, 10], "hours": [2, 9]}
    result = bp.contrast(table, 0, 1, events="faults", exposure="hours", prior=(0.5, 0))
    assert_allclose(result["prob_better"], stats.f.sf((10.5 / 9) / (3.5 / 2), 7, 21))
    ratios = stats.f.ppf([0.5, 0.055, 0.945], 7, 21) * (3.5 / 2) / (10.5 / 9)
    assert_allclose(result[["lift", "lift_eti89_lb", "lift_eti89_ub"]], ratios - 1)


@pytest.mark.parametrize(
    ("option", "message"), [("relative", "no option 'relative'"), ("trails", "'trails'.*'trials'")]
)
def test_contrast_names_an_unknown_option(option, message):
    with pytest.raises(ValueError, match=message):
        bp.contrast(REVIEWS, "A", "B", **COUNTS, **{option: True})


def test_large_integer_labels_stay_apart_beside_floats():
    chunks = [REVIEWS.assign(product=[2**53, 2**53 + 1]), REVIEWS.assign(product=[1.0, 2.0])]
    expected = {2**53: 2, 2**53 + 1: 60, 1: 2, 2: 60}
    assert bp.rank(chunks, **COUNTS)["successes"].to_dict() == expected
    assert bp.rank([*chunks[::-1], chunks[1]], **COUNTS)["successes"].to_dict() == expected | {1: 4, 2: 120}


@pytest.mark.parametrize("word", ["Total", "All"])
def test_the_margins_of_a_pivot_table_are_not_ranked(word):
    table = REVIEWS.pivot_table(index="product", aggfunc="sum", margins=True, margins_name=word)
    with pytest.warns(UserWarning, match=f"left out as totals: row 2 .'{word}'"):
        assert sorted(bp.rank(table, **COUNTS).index) == ["A", "B"]


def test_a_total_that_does_not_add_up_is_refused():
    with pytest.raises(bp.BayesPPLError, match=r"row 1 \('Total'\).*rename"):
        bp.rank(REVIEWS.assign(product=["A", "Total"]), **COUNTS)
    assert len(bp.rank(REVIEWS.assign(sex="Total"), **COUNTS)) == 2


def test_pooling_halves_the_error_and_dethrones_small_items():
    table, truth = catalogue(0)
    flat, pooled = (bp.rank(table, **COUNTS, prior=prior) for prior in ("uniform", "pooled"))
    errors = [np.sqrt(np.mean((ranking["mean"].sort_index() - truth) ** 2)) for ranking in (flat, pooled)]
    assert errors[1] < errors[0] / 2
    sizes = [(ranking["successes"] + ranking["failures"]).head(10).median() for ranking in (flat, pooled)]
    assert sizes[1] > 2 * sizes[0]
    assert pooled.attrs["prior"].endswith("pooled")
    pair = bp.contrast(table, 3, 4, **COUNTS, prior="pooled")
    assert_allclose(pair["difference"], pooled["mean"][3] - pooled["mean"][4])


def test_pooled_priors_are_close_to_maximum_likelihood():
    rng = np.random.default_rng(1)
    n = rng.integers(1, 80, 1000)
    good, events = rng.binomial(n, rng.beta(2, 5, 1000)), rng.poisson(n * rng.gamma(3, 0.1, 1000))
    ratings = rng.multinomial(n, rng.dirichlet([1, 2, 4], 1000))
    table = pd.DataFrame(ratings).assign(good=good, n=n, events=events)
    cases = [
        ({"successes": "good", "trials": "n"}, lambda p: stats.betabinom.logpmf(good, n, *p)),
        (
            {"events": "events", "exposure": "n"},
            lambda p: stats.nbinom.logpmf(events, p[0], p[1] / (p[1] + n)),
        ),
        ({"stars": [0, 1, 2], "draws": 100}, lambda p: stats.dirichlet_multinomial.logpmf(ratings, p, n)),
    ]
    for columns, likelihood in cases:
        ours = bp.rank(table, **columns, prior="pooled").attrs["prior_params"]
        fit = optimize.minimize(lambda u, f: -f(np.exp(u)).mean(), np.zeros(len(ours)), args=(likelihood,))
        assert_allclose(ours, np.exp(fit.x), rtol=0.01)


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ([5, 5], [5, 5]),
        ([9, 0, 7], [0, 8, 0]),
        ([0, 0], [4, 9]),
        ([1, 0, 1], [0, 1, 0]),
        ([1e9, 2e9, 0], [1e9, 1e9, 0]),
    ],
)
def test_pooling_gives_a_proper_prior_where_maximum_likelihood_has_none(good, bad):
    ranking = bp.rank({"good": good, "bad": bad}, successes="good", failures="bad", prior="pooled")
    assert 0.1 < sum(ranking.attrs["prior_params"]) < 1000
    assert_allclose(ranking["prob_best"].sum(), 1)


def test_summaries_can_change_the_interval():
    ranking = pickle.loads(pickle.dumps(bp.rank(REVIEWS, **COUNTS, ci_prob=0.9)))
    assert "eti90_lb" in bp.summary(ranking)
    other = bp.rank(REVIEWS, **COUNTS, ci_prob=0.5, ci_kind="hdi")
    assert_frame_equal(bp.summary(ranking[1:], 0.5, "hdi"), pd.DataFrame(other[1:]))
    row = bp.summary(bp.contrast(REVIEWS, "A", "B", **COUNTS), ci_prob=0.5).loc["A - B"]
    direct = bp.contrast(REVIEWS, "A", "B", **COUNTS, ci_prob=0.5).rename({"difference": "mean"})
    assert list(row.index[:4]) == ["mean", "sd", "eti50_lb", "eti50_ub"]
    assert_series_equal(row, direct[row.index])


def test_forest_plot_draws_the_leading_intervals():
    table, _ = catalogue(2, items=40)
    ranking = bp.rank(table.assign(product=[rf"$\x{item}$" for item in range(40)]), **COUNTS)
    ax = ranking.plot_forest(top=5)
    ax.figure.canvas.draw()
    drawn = [segment[:, 0] for segment in ax.collections[0].get_segments()]
    assert_allclose(drawn, ranking[["eti89_lb", "eti89_ub"]].head())
    assert "5 of 40" in ax.get_title()
    plt.close(ax.figure)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (REVIEWS.assign(bad=[1, -4]), COUNTS, "Row 1, column 'bad': -4 is negative"),
        (REVIEWS.assign(good=[0.9, 3]), COUNTS, "not a whole number"),
        (REVIEWS.assign(good=[np.nan, 3]), COUNTS, "an empty cell"),
        (REVIEWS.assign(good=[1e18, 3]), COUNTS, "counts of 'A' exceed"),
        (REVIEWS.assign(product=["A", None]), COUNTS, "Row 1, column 'product'"),
        ({"s": [5], "n": [3]}, {"successes": "s", "trials": "n"}, "5 is more than the 3 trials"),
        (REVIEWS, {"successes": "good"}, "failures or trials"),
        (REVIEWS, COUNTS | {"trials": "bad"}, "got failures and trials"),
        (REVIEWS, COUNTS | {"failures": "GOOD"}, "must differ"),
        (REVIEWS, {"label": "product"}, "exactly one of"),
        (REVIEWS, COUNTS | {"label": "prodcut"}, "Did you mean 'product'"),
        (REVIEWS, COUNTS | {"prior": (1, 0)}, "needs 2 parameters"),
        (REVIEWS, COUNTS | {"prior": "pool"}, "'uniform', 'pooled'"),
        (REVIEWS[:1], COUNTS | {"prior": "pooled"}, "at least two items"),
        (REVIEWS[:0], COUNTS, "no rows"),
        ([REVIEWS, REVIEWS], COUNTS | {"label": None}, "label="),
        (ROWS, {"successes": "liked", "success_value": "good"}, "holds 'good'"),
        ({"k": [1, 2], "t": [1, 0]}, {"events": "k", "exposure": "t"}, "must be positive"),
        ({"k": [1, 0], "t": [1, 0]}, {"events": "k", "exposure": "t"}, "^1 has no exposure"),
        ({"k": [0, 0]}, {"events": "k", "prior": "pooled"}, "no events"),
        ({"r": [4, 4.5]}, {"stars": "r"}, "4.5 is not one of the levels"),
        ({"2 stars": [4], "1 star": [0]}, {"stars": ["2 stars", "1 star"]}, "lowest rating up"),
        ({"r": [4, 5]}, {"stars": "r", "draws": 10**10}, "draws must be"),
        (REVIEWS, {"stars": ["bad", "good"], "levels": [1, 2, 3]}, "one for each column"),
    ],
)
def test_bad_input_names_its_cause(table, options, message):
    with pytest.raises(ValueError, match=message):
        bp.rank(table, **options)


@pytest.mark.parametrize(("second", "message"), [("C", "Unknown item 'C'"), ("A", "two different items")])
def test_contrast_needs_two_known_items(second, message):
    with pytest.raises(ValueError, match=message):
        bp.contrast(REVIEWS, "A", second, **COUNTS)


def test_decisions_import_neither_pymc_nor_pgmpy():
    script = """
import sys, bayes_ppl as bp
table, columns = {"good": [2, 60], "bad": [1, 40]}, {"successes": "good", "failures": "bad"}
bp.summary(bp.rank(table, **columns, prior="pooled"))
bp.summary(bp.sensitivity(lambda a: bp.contrast(table, 0, 1, **columns, prior=a)["prob_better"], [1]))
bp.bayes_rule({"a": 1}, {"a": 1})
assert not {"pymc", "pytensor", "pgmpy"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
