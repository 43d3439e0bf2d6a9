"""The default family of a column of numbers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.naive_bayes import BernoulliNB
from sklearn.preprocessing import scale

import bayes_ppl as bp
from bayes_ppl.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")


def messages(n_rows=1500, n_words=600, seed=0):
    """Zipf-distributed words; the 13% of spam is longer and favours other words."""
    rng = np.random.default_rng(seed)
    y = (rng.random(n_rows) < 0.13).astype(int)
    shares = rng.lognormal(0, 1, (2, n_words)) / np.arange(1, n_words + 1)
    return rng.multinomial(np.array([14, 25])[y], (shares / shares.sum(axis=1, keepdims=True))[y]), y


def flags(n_rows=2000, seed=0):
    rng = np.random.default_rng(seed)
    y = (rng.random(n_rows) < 0.1).astype(int)
    return (rng.random((n_rows, 80)) < rng.lognormal(-5.5, 0.7, (2, 80))[y]).astype(float), y


def held_out(X, y):
    half = len(y) // 2
    return bp.NaiveBayes().fit(X[:half], y[:half]).score(X[half:], y[half:]), np.mean(y[half:] == 0)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_word_counts_are_multinomial(store):
    X, y = messages()
    classifier = bp.NaiveBayes().fit(store(X), y)
    assert set(classifier.families_.values()) == {"multinomial"}
    named = bp.NaiveBayes(families="multinomial").fit(X, y)
    assert_allclose(classifier.predict_proba(store(X)), named.predict_proba(X), atol=1e-10)


@pytest.mark.parametrize("recode", [TfidfTransformer().fit_transform, np.sign, lambda X: X > 0, np.log1p])
def test_recoded_words_beat_guessing(recode):
    X, y = messages(4000)
    accuracy, guessing = held_out(recode(X), y)
    assert accuracy > guessing + 0.03


@pytest.mark.parametrize(
    "recode",
    [
        sparse.csr_array,
        scale,
        lambda X: 1 - X,
        lambda X: scale(X * np.random.default_rng(1).geometric(0.5, X.shape)),
        lambda X: X * np.random.default_rng(1).lognormal(5, 1, X.shape),
        lambda X: X * np.random.default_rng(1).choice([-1, 1], X.shape),
        lambda X: X * np.random.default_rng(1).geometric(0.7, X.shape),
    ],
)
def test_rare_columns_do_not_fall_below_guessing(recode):
    X, y = flags()
    accuracy, guessing = held_out(recode(X), y)
    assert accuracy > guessing - 0.02


@pytest.mark.parametrize("recode", [np.asarray, scale, lambda X: 7 * X, lambda X: 2 - X])
def test_two_values_in_any_units_are_bernoulli(recode):
    X, y = flags()
    X = X[:, X.any(axis=0)]
    found = bp.NaiveBayes().fit(recode(X), y).predict_proba(recode(X))
    prior = (np.bincount(y) + 1) / (len(y) + 2)
    assert_allclose(found, BernoulliNB(class_prior=prior).fit(X, y).predict_proba(X))


def test_measurements_beside_words_stay_gaussian():
    X, y = messages()
    rng = np.random.default_rng(0)
    table = pd.DataFrame(X).assign(
        length=rng.poisson(X.sum(axis=1)), age=rng.integers(18, 80, len(y)), score=rng.random(len(y))
    )
    families = pd.Series(bp.NaiveBayes().fit(table, y).families_)
    assert families[families != "multinomial"].to_dict() == dict.fromkeys(
        ["length", "age", "score"], "gaussian"
    )


@pytest.mark.parametrize("make", [messages, flags])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_batches_choose_as_one_fit_does(make, store):
    X, y = make(300)
    rng = np.random.default_rng(0)
    X = np.c_[
        X,
        (np.arange(300) > 280) * rng.random(300) - 2,
        rng.normal(1e8, 1, 300),
        np.arange(300) // 100,
        np.arange(300) // 200 * 3 - 1,
    ]
    X[rng.random(X.shape) < 0.01] = np.nan
    weights, order = rng.integers(3, size=300), np.argsort(y, kind="stable")
    whole, stepwise = bp.NaiveBayes().fit(X, y, weights), bp.NaiveBayes()
    for rows in np.split(order, [5, 7, 100, 280]):
        stepwise.partial_fit(store(X[rows]), y[rows], sample_weight=weights[rows])
    assert stepwise.families_ == whole.families_
    assert_allclose(stepwise.predict_proba(store(X)), whole.predict_proba(X), atol=1e-9)


def test_a_chosen_family_refuses_no_later_value():
    classifier = bp.NaiveBayes().fit([[0], [1], [1]], [0, 1, 1])
    assert_allclose(classifier.predict_proba([[2.5]]), classifier.predict_proba([[1]]))
    X, y = messages()
    classifier = bp.NaiveBayes().fit(X, y)
    assert_allclose(classifier.predict_proba(-X[:1])[0], classifier.class_prior_)


@pytest.mark.parametrize("families", [None, "bernoulli", "poisson", "gaussian"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_contributions_of_words_are_named_and_sparse(families, n_classes):
    X, y = messages(100, 60)
    X, y = X.clip(0, 1 if families == "bernoulli" else None), (y + np.arange(100)) % n_classes
    words = [f"w{word}" for word in range(60)]
    classifier = bp.NaiveBayes(families=families).fit(X, y)
    found = classifier.contributions(sparse.csr_array(X), feature_names=words)
    expected = classifier.contributions(X, feature_names=words)
    assert_allclose(found.to_numpy().sum(axis=1), expected.sum(axis=1), atol=1e-9)
    assert_allclose(found[words].to_numpy()[X > 0], expected[words].to_numpy()[X > 0], atol=1e-9)
    assert families == "gaussian" or found[words].sparse.to_coo().nnz == np.count_nonzero(X)
    with pytest.raises(InputError, match="feature_names has 59 names"):
        classifier.contributions(X, feature_names=words[1:])


@pytest.mark.parametrize("repeated", [False, True])
def test_the_compiled_sum_takes_unsorted_and_repeated_words(repeated):
    X, y = messages(11_000, 300)
    rows, columns = X[:, ::-1].nonzero()
    starts, words = np.searchsorted(rows, np.arange(len(X) + 1)), 299 - columns
    words[1] = words[0] if repeated else words[1]
    stored = sparse.csr_array((X[:, ::-1][rows, columns], words, starts), X.shape)
    assert stored.nnz > 120_000
    classifier = bp.NaiveBayes().fit(stored, y)
    assert_allclose(
        classifier.predict_log_proba(stored)[:99],
        classifier.predict_log_proba(stored[:99].toarray()),
        atol=1e-9,
    )


@pytest.mark.parametrize("other", [np.array([1.0]), np.array([1], np.uint64)])
def test_large_integer_labels_stay_apart(other):
    large = [2**53, 2**53 + 1]
    stepwise = bp.NaiveBayes().fit([[0.0], [5.0]], np.array(large)).partial_fit([[9.0]], other)
    for classifier in (stepwise, bp.NaiveBayes().fit([[0.0], [5.0], [9.0]], [*large, *other])):
        assert classifier.classes_.tolist() == [1, *large]
        assert classifier.class_count_.tolist() == [1, 1, 1]


def test_tf_idf_weights_find_the_rare_class():
    rng = np.random.default_rng(0)
    y, usual = rng.random(2000) < 0.13, 1 / np.arange(1, 2001)
    shares = [p / p.sum() for p in (usual, usual * rng.lognormal(0, 1, 2000))]
    X = TfidfTransformer().fit_transform(np.array([rng.multinomial(30, shares[int(k)]) for k in y]))
    fitted = bp.NaiveBayes().fit(X[:1500], y[:1500])
    assert fitted.predict(X[1500:])[y[1500:]].mean() > 0.3  # Taken as counts, the weights find none.
    assert fitted.score(X[1500:], y[1500:]) > 0.9


def test_a_sparse_data_frame_is_read_as_its_matrix():
    X, y = messages(200, 100)
    frame = pd.DataFrame(X).astype(pd.SparseDtype(int, 0))
    assert_allclose(
        bp.NaiveBayes().fit(frame, y).predict_proba(frame), bp.NaiveBayes().fit(X, y).predict_proba(X)
    )


def test_a_list_of_families_may_leave_some_to_be_chosen():
    X, y = messages(200, 100)
    classifier = bp.NaiveBayes(families=["poisson"] + [None] * 99).fit(X, y)
    assert [classifier.families_[column] for column in (0, 50)] == ["poisson", "multinomial"]


@pytest.mark.parametrize("odd", [1.0, 0.0, -1.0, np.nan, "twice"])
def test_many_unsorted_sparse_cells_are_summarised_as_dense_ones(odd):
    rng = np.random.default_rng(0)
    X = rng.exponential(50, (3000, 40)) * (rng.random((3000, 40)) < np.linspace(0.02, 1, 40))
    X[:, -1] += 1e8
    y, weights, cells = rng.integers(3, size=3000), rng.random(3000), sparse.csr_array(X)
    cells = cells[:, rng.permutation(40)]
    if odd == "twice":
        cells.indices[-1] = cells.indices[-2]
    else:
        cells.data[-1] = odd
    X = cells.toarray()
    found, expected = (bp.NaiveBayes().fit(each, y, weights) for each in (cells, X))
    assert found.families_ == expected.families_
    assert_allclose(found.predict_log_proba(X), expected.predict_log_proba(X), atol=1e-8)
