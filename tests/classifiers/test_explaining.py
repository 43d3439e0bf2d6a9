import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayes_ppl as bp
from bayes_ppl.errors import InputError

ESTIMATES = pytest.mark.parametrize("estimate", ["bayes", "mle"])
FAMILIES = pytest.mark.parametrize(
    "families",
    [None, {"visits": "poisson", "member": "bernoulli"}, {"visits": "multinomial", "member": "multinomial"}],
)


@ESTIMATES
@FAMILIES
@pytest.mark.parametrize("rivals", [{}, {"of": "a"}, {"against": "a"}, {"of": "c", "against": "b"}])
def test_contributions_sum_to_the_log_odds(mixed, estimate, families, rivals):
    X, y = mixed
    classifier = bp.NaiveBayes(estimate, families=families).fit(X, y)
    parts = classifier.contributions(X, **rivals)
    log_p = pd.DataFrame(classifier.predict_log_proba(X), columns=classifier.classes_)
    odds = [log_p.loc[row, of] - log_p.loc[row, against] for row, of, against in parts.index]
    assert_allclose(parts.sum(axis=1), odds, atol=1e-9)
    assert (parts[X.columns].to_numpy()[X.isna()] == 0).all()
    assert all(of != against for _, of, against in parts.index)
    for level, label in rivals.items():
        assert set(parts.index.get_level_values(level)) == {label}


def test_a_contribution_is_the_log_likelihood_ratio():
    X = pd.DataFrame({"sky": ["sun", "sun", "rain", "sun", "rain", "rain", "rain"]})
    parts = bp.NaiveBayes("mle").fit(X, [1, 1, 1, 0, 0, 0, 0]).contributions(X[:1])
    assert parts.loc[0, 1, 0].to_dict() == pytest.approx({"(prior)": np.log(3 / 4), "sky": np.log(8 / 3)})


@pytest.mark.parametrize("kind", ["eti", "hdi"])
def test_with_no_evidence_the_interval_is_that_of_the_class_share(kind):
    classifier = bp.NaiveBayes().fit([["x"]] * 30, [0] * 10 + [1] * 20)
    row = classifier.predict_interval([[None]], 0.8, kind, draws=3000, random_seed=0).loc[0, 1]
    lower, upper = stats.beta(21, 11).cdf(row[[f"{kind}80_lb", f"{kind}80_ub"]])
    assert upper - lower == pytest.approx(0.8, abs=4 * np.sqrt(0.16 / 3000))
    assert row["probability"] == pytest.approx(21 / 32)


def test_interval_against_draws_from_scipy():
    X, y = [["a"]] * 6 + [["b"]] * 2 + [["a"]] + [["b"]] * 3, [0] * 8 + [1] * 4
    share, first, second = stats.beta([9, 7, 2], [5, 3, 4]).rvs((100_000, 3), random_state=0).T
    draws = share * first / (share * first + (1 - share) * second)
    bounds = bp.NaiveBayes().fit(X, y).predict_interval([["a"]], 0.8, draws=3000, random_seed=0).iloc[0, 1:]
    assert_allclose([np.mean(draws < bound) for bound in bounds], [0.1, 0.9], atol=4 * np.sqrt(0.09 / 3000))


@FAMILIES
def test_intervals_narrow_as_the_root_of_the_rows(mixed, families):
    X, y = mixed
    widths = []
    for weight in (100, 10_000):
        classifier = bp.NaiveBayes(families=families).fit(X, y, weight)
        middle, lower, upper = classifier.predict_interval(X, draws=200, random_seed=0).to_numpy().T
        assert ((lower <= middle) & (middle <= upper)).all()
        widths.append((upper - lower).mean())
    assert widths[0] / widths[1] == pytest.approx(10, rel=0.15)


def test_intervals_need_a_posterior(mixed):
    with pytest.raises(InputError, match="estimate='bayes'"):
        bp.NaiveBayes("mle").fit(*mixed).predict_interval(mixed[0])


def test_summary_gives_the_posterior_of_each_parameter(mixed):
    X, y = mixed
    table = bp.summary(
        bp.NaiveBayes(families={"visits": "poisson", "member": "bernoulli"}).fit(X, y), ci_prob=0.9
    )
    own = X[y == "b"]
    colours = stats.beta((own["colour"] == "red").sum() + 1, own["colour"].dropna().ne("red").sum() + 3)
    members = stats.beta(own["member"].eq(True).sum() + 1, own["member"].eq(False).sum() + 1)
    visits = stats.gamma(own["visits"].sum() + 1, scale=1 / (own["visits"].count() + 1 / X["visits"].mean()))
    for label, law in {
        "p[b, colour=red]": colours,
        "p[b, member]": members,
        "rate[b, visits]": visits,
    }.items():
        expected = [law.mean(), law.std(), *law.interval(0.9)]
        assert_allclose(table.loc[label, ["mean", "sd", "eti90_lb", "eti90_ub"]], expected)
    assert table.loc["mean[b, height]", "mean"] == pytest.approx(own["height"].mean(), abs=0.05)


def test_summary_under_mle_gives_the_textbook_estimates(mixed):
    X, y = mixed
    table, heights = bp.summary(bp.NaiveBayes("mle").fit(X, y)), X["height"][y == "c"]
    found = table.loc[["class[c]", "mean[c, height]", "variance[c, height]"], "mean"]
    assert_allclose(found, [(y == "c").mean(), heights.mean(), heights.var(ddof=0)])
    assert table["sd"].isna().all()


@ESTIMATES
@pytest.mark.parametrize("families", [None, {"member": "bernoulli"}])
def test_the_network_gives_the_same_answers(mixed, estimate, families):
    X, y = mixed[0][["colour", "member"]], mixed[1]
    classifier = bp.NaiveBayes(estimate, families=families).fit(X, y)
    assert_allclose(classifier.to_network("kind").predict_proba(X, "kind"), classifier.predict_proba(X))


def test_numbers_do_not_convert_to_a_network(mixed):
    with pytest.raises(InputError, match="'height' is gaussian"):
        bp.NaiveBayes().fit(*mixed).to_network()
