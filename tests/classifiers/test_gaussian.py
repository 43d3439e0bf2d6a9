import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn import datasets
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedShuffleSplit
from sklearn.naive_bayes import GaussianNB

import bayes_ppl as bp
from bayes_ppl.errors import InputError

ESTIMATES = pytest.mark.parametrize("estimate", ["bayes", "mle"])


def blobs(n_rows=60, n_columns=2, gap=2.0):
    y = np.arange(n_rows) % 2
    return np.random.default_rng(0).normal(size=(n_rows, n_columns)) + gap * y[:, None], y


def fit_and_predict(estimate, X, y, test=None):
    return bp.NaiveBayes(estimate).fit(X, y).predict_proba(X if test is None else test)


@pytest.mark.parametrize("load", [datasets.load_iris, datasets.load_wine])
@pytest.mark.parametrize("weighted", [False, True])
def test_mle_is_the_textbook_classifier(load, weighted):
    X, y = load(return_X_y=True)
    weights = np.random.default_rng(0).random(len(y)) if weighted else None
    ours, theirs = (each.fit(X, y, weights) for each in (bp.NaiveBayes("mle"), GaussianNB(var_smoothing=0)))
    assert_allclose(ours.predict_log_proba(X), theirs.predict_log_proba(X), atol=1e-9)


def test_bayes_equals_integration_over_mean_and_variance():
    """The prior is restated from the manual, and the posterior predictive is summed on a grid."""
    groups = [np.array([0.3, 1.1, 0.2]), np.array([2.0, 4.5, 3.1, 2.2])]
    everything, test = np.concatenate(groups), np.array([-1.0, 1.5, 6.0])
    spreads = [group.var(ddof=1) for group in groups]
    guess = 4 * stats.gmean([*spreads, everything.var()], weights=[2, 3, 2])
    mean, variance = np.linspace(-20, 24, 700)[:, None], np.geomspace(0.01, 1e4, 200)
    prior = stats.invgamma.pdf(variance, 2, scale=2 * guess) * variance
    prior = prior * stats.norm.pdf(mean, everything.mean(), np.sqrt(variance * everything.var() / guess))
    joint = []
    for group in groups:
        posterior = prior * stats.norm.pdf(group[:, None, None], mean, np.sqrt(variance)).prod(axis=0)
        density = (posterior * stats.norm.pdf(test[:, None, None], mean, np.sqrt(variance))).sum(axis=(1, 2))
        joint.append((len(group) + 1) * density / posterior.sum())
    found = fit_and_predict("bayes", everything[:, None], [0, 0, 0, 1, 1, 1, 1], test[:, None])
    assert_allclose(found, (joint / np.sum(joint, axis=0)).T, rtol=1e-5)


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
def test_default_has_the_lower_log_loss_with_30_rows(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    splits = list(StratifiedShuffleSplit(20, train_size=30, test_size=120, random_state=2).split(X, y))
    ours, theirs = (
        sum(log_loss(y[test], each.fit(X[train], y[train]).predict_proba(X[test])) for train, test in splits)
        for each in (bp.NaiveBayes(), GaussianNB())
    )
    assert ours < theirs


@ESTIMATES
@given(
    exponents=st.tuples(*[st.integers(-60, 60)] * 2),
    shift=st.floats(-1e4, 1e4),
    sign=st.sampled_from([-1, 1]),
)
def test_units_and_origin_change_nothing(estimate, exponents, shift, sign):
    X, y = blobs(12)
    moved = (sign * X + shift) * 10.0 ** np.array(exponents)
    assert_allclose(fit_and_predict(estimate, moved, y), fit_and_predict(estimate, X, y), atol=1e-9)


@ESTIMATES
def test_a_small_decisive_feature_beside_large_noise(estimate):
    X, y = blobs(gap=np.array([10.0, 0.0]))
    assert fit_and_predict(estimate, X * [1e-3, 1e6], y)[np.arange(len(y)), y].min() > 0.99


@ESTIMATES
@pytest.mark.parametrize("constant", [0.0, 0.1, 1e8 + 0.1])
def test_a_constant_column_carries_no_evidence(estimate, constant):
    X, y = blobs(61)
    weights = np.random.default_rng(0).random(61)
    padded = bp.NaiveBayes(estimate).fit(np.c_[X, np.full(61, constant)], y, weights)
    expected = bp.NaiveBayes(estimate).fit(X, y, weights).predict_proba(X)
    assert_allclose(padded.predict_proba(np.c_[X, np.full(61, 1e5)]), expected)


@ESTIMATES
def test_only_constant_columns_give_the_prior(estimate):
    classifier = bp.NaiveBayes(estimate).fit(np.ones((3, 2)), [0, 1, 1])
    assert_allclose(classifier.predict_proba([[1e5, 1]])[0], classifier.class_prior_)


@ESTIMATES
def test_float32_with_an_offset(estimate):
    X, y = blobs(200_000)
    X = (X + 1e4).astype(np.float32)
    classifier = bp.NaiveBayes(estimate).fit(X, y)
    assert_allclose(classifier.summary().filter(like="variance", axis=0)["mean"], 1, atol=0.02)
    assert classifier.score(X, y) == pytest.approx(stats.norm.cdf(np.sqrt(2)), abs=0.003)


def test_a_far_or_wide_class_does_not_blur_the_others():
    y = np.arange(300) % 3
    X = np.random.default_rng(0).normal(np.array([0, 1, 1e4])[y], np.array([0.1, 0.1, 30])[y])[:, None]
    assert bp.NaiveBayes().fit(X, y).score(X, y) > 0.99


@ESTIMATES
def test_a_class_with_one_row_or_no_spread(estimate):
    X = np.array([0.0, 0.0, 0.0, 4.0, 5.0, 6.0, 20.0])[:, None]
    classifier = bp.NaiveBayes(estimate).fit(X, list("aaabbbc"))
    assert classifier.predict([[0], [5], [20]]).tolist() == ["a", "b", "c"]
    assert_allclose(
        fit_and_predict(estimate, 1e-8 * X + 1, list("aaabbbc")), classifier.predict_proba(X), atol=1e-6
    )


@ESTIMATES
def test_a_class_with_a_column_all_missing_can_still_win(estimate):
    X, y = blobs(gap=6.0)
    X[y == 1, 0] = np.nan
    assert bp.NaiveBayes(estimate).fit(X, y).predict([[0, 0], [0, 6], [6, 6]]).tolist() == [0, 1, 1]


@ESTIMATES
@pytest.mark.parametrize("copies", [1, 10_000])
def test_far_out_values_go_to_the_wider_class(estimate, copies):
    X, y = blobs(gap=0.0)
    far = np.tile(np.outer([1e6, -1e20, 1e155, -1.7e308], [1, 1]), (copies, 1))
    with np.errstate(over="raise", invalid="raise"):
        found = fit_and_predict(estimate, X * (1 + 3 * y[:, None]), y, far)
    assert_allclose(found, np.tile([0, 1], (len(far), 1)), atol=1e-9)


def test_training_values_that_cannot_be_squared_are_refused():
    with pytest.raises(InputError, match=r"Row 1, column 0: 1e\+200 is too large"):
        bp.NaiveBayes().fit([[0], [1e200], [1]], [0, 0, 1])
    with pytest.raises(InputError, match="column 0 are too small"):
        bp.NaiveBayes().fit([[0], [1e-200], [3e-200]], [0, 0, 1])


@ESTIMATES
@pytest.mark.parametrize("share_missing", [0, 0.1])
def test_many_rows_at_once_equal_a_few_at_a_time(estimate, share_missing):
    X, y = blobs(9001, 70, gap=0.1)
    X[np.random.default_rng(1).random(X.shape) < share_missing] = np.nan
    classifier = bp.NaiveBayes(estimate).fit(X, y)
    assert_allclose(classifier.predict_proba(X)[::30], classifier.predict_proba(X[::30]), atol=1e-11)


def test_gaps_drop_out_of_fitting_and_predicting():
    X, y = blobs()
    X[np.random.default_rng(1).random(X.shape) < 0.3] = np.nan
    by_class = pd.DataFrame(X).groupby(y)
    terms = stats.norm.logpdf(X[:, None], by_class.mean(), by_class.std(ddof=0))
    assert_allclose(fit_and_predict("mle", X, y), special.softmax(np.nansum(terms, axis=-1), axis=1))


def test_a_large_table_has_the_fit_of_its_small_parts():
    """The whole is summarised by compiled code, and the parts by NumPy."""
    rng, (X, y) = np.random.default_rng(1), blobs(20_000, 8, gap=0.1)
    X[:, 0] += 1e8
    X[:, 1], X[:, 2] = X[:, 1] > 0, np.where(X[:, 2] > 1, 0.7, -0.3)
    X[:, 3] *= X[:, 3] > 2
    X[rng.random(X.shape) < 0.1] = np.nan
    weights, parts = rng.random(len(y)), bp.NaiveBayes()
    for rows in np.split(np.arange(len(y)), 20):
        parts.partial_fit(X[rows], y[rows], sample_weight=weights[rows])
    whole = bp.NaiveBayes().fit(X, y, weights)
    assert list(whole.families_.values()) == ["gaussian", *["bernoulli"] * 3, *["gaussian"] * 4]
    assert_allclose(whole.predict_log_proba(X), parts.predict_log_proba(X), atol=1e-10)
