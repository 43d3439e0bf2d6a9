import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special, stats
from sklearn.naive_bayes import BernoulliNB, CategoricalNB, MultinomialNB

import bayes_ppl as bp
from bayes_ppl.errors import InputError

ESTIMATES = pytest.mark.parametrize("estimate", ["bayes", "mle"])


def counts(highest, n_rows=200, n_columns=6):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=n_rows)
    return rng.binomial(highest, rng.uniform(0.2, 0.7, (3, n_columns))[y]), y


@pytest.mark.parametrize(
    ("family", "peer", "highest"),
    [("categorical", CategoricalNB, 2), ("bernoulli", BernoulliNB, 1), ("multinomial", MultinomialNB, 5)],
)
@pytest.mark.parametrize("alpha", [0.01, 1])
def test_mle_matches_scikit_learn_at_equal_smoothing(family, peer, highest, alpha):
    X, y = counts(highest)
    weights = np.random.default_rng(1).random(len(y))
    ours = bp.NaiveBayes("mle", families=family, alpha=alpha).fit(X, y, weights)
    assert_allclose(ours.predict_proba(X), peer(alpha=alpha).fit(X, y, weights).predict_proba(X))


def test_a_zero_count_rules_a_class_out_only_under_mle():
    X, y, rain = [["sun"], ["sun"], ["rain"]], ["play", "play", "stay"], [["rain"]]
    assert bp.NaiveBayes("mle").fit(X, y).predict_proba(rain).tolist() == [[0, 1]]
    # (3/5)(1/4) against (2/5)(2/3)
    assert_allclose(bp.NaiveBayes().fit(X, y).predict_proba(rain), [[9 / 25, 16 / 25]])


def test_a_row_that_rules_out_every_class_gets_the_limit_of_smoothing():
    X, y, row = [["a", "x"], ["a", "x"], ["a", "z"], ["b", "y"]], [0, 0, 0, 1], [["b", "x"]]
    limit = bp.NaiveBayes("mle", alpha=1e-12).fit(X, y).predict_proba(row)
    assert_allclose(bp.NaiveBayes("mle").fit(X, y).predict_proba(row), limit)


@ESTIMATES
@pytest.mark.parametrize("unknown", ["purple", np.nan, None, 7])
def test_an_unseen_category_or_a_gap_drops_out(mixed, estimate, unknown):
    X, y = mixed
    rest = X.drop(columns="colour")
    found = bp.NaiveBayes(estimate).fit(X, y).predict_proba(X.assign(colour=unknown))
    assert_allclose(found, bp.NaiveBayes(estimate).fit(rest, y).predict_proba(rest))


@pytest.mark.parametrize(
    "recode", [lambda X: X - 3, lambda X: X * 10**12, lambda X: X / 2, lambda X: X.astype(str)]
)
def test_the_spelling_of_categories_changes_nothing(recode):
    X, y = counts(4)
    expected = bp.NaiveBayes(families="categorical").fit(X, y).predict_proba(X)
    assert_allclose(
        bp.NaiveBayes(families="categorical").fit(recode(X), y).predict_proba(recode(X)), expected
    )


def test_text_categories_are_found_when_they_come_back_as_numbers():
    X, y = counts(4)
    classifier = bp.NaiveBayes().fit(X.astype(str), y)
    assert_allclose(classifier.predict_proba(X.astype(float)), classifier.predict_proba(X.astype(str)))
    with pytest.raises(InputError, match="both as text and as a value"):
        classifier.set_params(families="categorical").partial_fit(X, y)


def test_declared_categories_are_kept():
    X = pd.DataFrame({"size": pd.Categorical(["s", "s", "m"], categories=["s", "m", "l"])})
    assert bp.NaiveBayes().fit(X, [0, 0, 1]).summary().loc["p[0, size=l]", "mean"] == pytest.approx(1 / 5)


@pytest.mark.parametrize("scale", [1, 10**6])
def test_poisson_predicts_with_the_negative_binomial(scale):
    X, y = counts(8, n_rows=20)
    X, groups = X + 5 * scale, pd.DataFrame(X + 5 * scale).groupby(y)
    rows = np.bincount(y)[:, None]
    exposure = rows + 1 / X.mean(axis=0)
    terms = stats.nbinom.logpmf(X[:, None], groups.sum().to_numpy() + 1, exposure / (exposure + 1))
    found = bp.NaiveBayes(families="poisson").fit(X, y).predict_proba(X)
    assert_allclose(found, special.softmax(terms.sum(axis=-1) + np.log(rows.T + 1), axis=1), rtol=1e-5)


def test_poisson_mle_uses_the_class_means():
    X, y = counts(8)
    X[y == 0, 0] = 0
    terms = stats.poisson.logpmf(X[:, None], pd.DataFrame(X).groupby(y).mean())
    expected = special.softmax(terms.sum(axis=-1) + np.log(np.bincount(y)), axis=1)
    assert_allclose(bp.NaiveBayes("mle", families="poisson").fit(X, y).predict_proba(X), expected)


def test_multinomial_predicts_with_the_dirichlet_multinomial():
    X, y = counts(5, n_rows=20)
    totals = pd.DataFrame(X).groupby(y).sum().to_numpy()
    joint = [stats.dirichlet_multinomial.logpmf(X, each + 0.5, X.sum(axis=1)) for each in totals]
    expected = special.softmax(np.transpose(joint) + np.log(np.bincount(y) + 0.5), axis=1)
    assert_allclose(bp.NaiveBayes(families="multinomial", alpha=0.5).fit(X, y).predict_proba(X), expected)


@ESTIMATES
@pytest.mark.parametrize("family", ["gaussian", "categorical", "bernoulli", "poisson", "multinomial"])
@pytest.mark.parametrize("store", [sparse.csr_matrix, sparse.coo_array])
def test_sparse_equals_dense_and_a_gap_drops_out(estimate, family, store):
    X, y = counts(1 if family == "bernoulli" else 3)
    X = np.where(np.random.default_rng(1).random(X.shape) < 0.1, np.nan, X)
    X[y == 0, 1] = np.nan
    classifier = bp.NaiveBayes(estimate, families=family).fit(store(X), y)
    expected = bp.NaiveBayes(estimate, families=family).fit(X, y).predict_proba(X)
    assert_allclose(classifier.predict_proba(store(X)), expected, atol=1e-10)
    assert_allclose(classifier.predict_proba(store(np.full((1, 6), np.nan)))[0], classifier.class_prior_)


def test_many_sparse_rows_equal_a_few_dense_ones():
    rng = np.random.default_rng(0)
    X = rng.choice([0, 1, 2, 9, 16, 40, 0.5], (2500, 200), p=[0.3, 0.3, 0.1, 0.1, 0.1, 0.05, 0.05])
    classifier = bp.NaiveBayes(families="multinomial").fit(sparse.csr_array(X), rng.integers(3, size=2500))
    found = classifier.predict_log_proba(sparse.csr_array(X))[::50]
    assert_allclose(found, classifier.predict_log_proba(X[::50]), atol=1e-8)


@pytest.mark.parametrize(("alpha", "size"), [(1e-6, 1e-5), (0.01, 0.1), (1, 1), (30, 1e3), (1, 1e8)])
def test_many_sparse_weights_get_the_dirichlet_multinomial(alpha, size):
    rng = np.random.default_rng(0)
    X, y = size * rng.exponential(size=(700, 300)) * (rng.random((700, 300)) < 0.7), rng.integers(3, size=700)
    a = pd.DataFrame(X[:9]).groupby(y[:9]).sum().to_numpy()[:, None] + alpha
    words = (special.gammaln(a + X) - special.gammaln(a)).sum(axis=-1)
    joint = words - special.gammaln(a.sum(axis=-1) + X.sum(axis=-1)) + special.gammaln(a.sum(axis=-1))
    classifier = bp.NaiveBayes(families="multinomial", alpha=alpha, class_prior=[1 / 3] * 3).fit(X[:9], y[:9])
    found = classifier.predict_log_proba(sparse.csr_array(X))
    assert_allclose(found, special.log_softmax(joint, axis=0).T, atol=1e-9 * max(size, 1))


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("infinities", [[np.inf], [-np.inf], [np.inf, -np.inf], [np.inf, np.nan]])
@pytest.mark.parametrize("copies", [1, 3000])
def test_an_infinity_in_training_is_named(store, infinities, copies):
    X = np.tile(counts(3)[0].astype(float), (copies, 2))
    y = np.zeros(len(X), int)
    X[5 : 5 + len(infinities), 2] = infinities
    with pytest.raises(InputError, match=r"Row 5, column 2: -?inf is not finite"):
        bp.NaiveBayes().fit(store(X), y)


def test_repeated_sparse_entries_add_up():
    classifier = bp.NaiveBayes(families="multinomial").fit([[3, 1], [0, 2]], [0, 1])
    twice = sparse.csr_array(([1.0, 1.0], [0, 0], [0, 2]), shape=(1, 2))
    assert_allclose(classifier.predict_proba(twice), classifier.predict_proba([[2, 0]]))
    assert twice.nnz == 2


def test_a_huge_sparse_matrix_stays_sparse():
    X = sparse.eye_array(50_000, 500_000, format="csr")
    y = np.arange(50_000) % 2
    assert bp.NaiveBayes(families="multinomial").fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("alpha", [1e-40, 1e-20, 1, 1e7, 1e12, 1e40])
def test_many_sparse_counts_keep_their_digits_under_any_pseudo_counts(alpha):
    rng = np.random.default_rng(0)
    X, y = rng.choice([0, 1, 2, 3, 4, 5, 12], (300, 300)), np.arange(300) % 3
    a = X[:3, None] + float(alpha)
    words = sum((step < X) * np.log(a + step) for step in range(12)).sum(axis=-1)
    lengths = np.log(a.sum(axis=-1) + np.arange(X.sum(axis=1).max())).cumsum(axis=1)[:, X.sum(axis=1) - 1]
    classifier = bp.NaiveBayes(families="multinomial", alpha=alpha).fit(X[:3], y[:3])
    found = classifier.predict_log_proba(sparse.csr_array(X))
    assert_allclose(found, special.log_softmax(words - lengths, axis=0).T, atol=1e-8)
