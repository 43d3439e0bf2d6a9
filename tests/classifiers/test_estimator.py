import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import bayes_ppl as bp
from bayes_ppl.errors import InputError

ESTIMATES = pytest.mark.parametrize("estimate", ["bayes", "mle"])
FAMILIES = pytest.mark.parametrize(
    "families",
    [None, {"visits": "poisson", "member": "bernoulli"}, {"visits": "multinomial", "member": "multinomial"}],
)


@ESTIMATES
def test_passes_scikit_learns_checks(estimate):
    statuses = [result["status"] for result in check_estimator(bp.NaiveBayes(estimate), on_skip=None)]
    assert statuses.count("passed") > 50


def test_grid_search_on_a_raw_table_and_pickling(mixed):
    X, y = mixed
    grid = {"alpha": [0.5, 1000], "families": [None, {"visits": "poisson"}]}
    search = GridSearchCV(bp.NaiveBayes(), grid, scoring="neg_log_loss", cv=3, error_score="raise").fit(X, y)
    assert search.best_params_["alpha"] == 0.5
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict_proba(X), search.predict_proba(X))


def test_pipeline_on_text():
    texts = ["win money now", "cheap money offer", "lunch at noon", "meeting at noon today"]
    pipeline = make_pipeline(CountVectorizer(), bp.NaiveBayes(families="multinomial"))
    pipeline.fit(texts, ["spam", "spam", "ham", "ham"])
    assert pipeline.predict(["money money", "noon meeting"]).tolist() == ["spam", "ham"]


@ESTIMATES
@FAMILIES
def test_partial_fit_row_by_row_equals_fit(mixed, estimate, families):
    X, y = (part[:40] for part in mixed)
    whole = bp.NaiveBayes(estimate, families=families).fit(X, y)
    stepwise = clone(whole)
    for row in range(len(X)):
        assert_allclose(
            stepwise.partial_fit(X[row : row + 1], y[row : row + 1]).predict_proba(X[:3]).sum(), 3
        )
    assert_allclose(stepwise.predict_proba(X), whole.predict_proba(X), atol=1e-11)


@ESTIMATES
@FAMILIES
def test_weights_equal_repeated_rows(mixed, estimate, families):
    X, y = mixed
    weights = np.random.default_rng(0).integers(4, size=len(X)) * (X["colour"] != "grey") * (y != "b")
    weighted = bp.NaiveBayes(estimate, families=families).fit(X, y, sample_weight=weights)
    rows = X.index.repeat(weights)
    repeated = clone(weighted).fit(X.loc[rows], y.loc[rows])
    assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=1e-11)


def test_a_bad_batch_loses_nothing(mixed):
    X, y = mixed
    classifier = bp.NaiveBayes().fit(X, y)
    before = classifier.predict_proba(X)
    with pytest.raises(InputError, match="Row 0, column 'height': inf is not finite"):
        classifier.partial_fit(X.assign(height=np.inf), y)
    assert_array_equal(classifier.predict_proba(X), before)


@pytest.mark.parametrize(("estimate", "is_possible"), [("bayes", True), ("mle", False)])
def test_a_class_listed_but_not_yet_seen(mixed, estimate, is_possible):
    X, y = mixed
    classifier = bp.NaiveBayes(estimate).partial_fit(X, y, classes=["a", "b", "c", "later"])
    assert ((classifier.predict_proba(X)[:, 3] > 0) == is_possible).all()


@pytest.mark.parametrize("class_prior", [[0.7, 0.3, 0], {"c": 0, "a": 0.7, "b": 0.3}])
def test_given_class_prior_reweights(mixed, class_prior):
    X, y = mixed
    learned = bp.NaiveBayes().fit(X, y)
    expected = learned.predict_proba(X) / learned.class_prior_ * [0.7, 0.3, 0]
    given = bp.NaiveBayes(class_prior=class_prior).fit(X, y)
    assert_allclose(given.predict_proba(X), expected / expected.sum(axis=1, keepdims=True))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimate": "map"}, "'bayes' or 'mle', got 'map'"),
        ({"alpha": 0}, "alpha must be a positive"),
        ({"alpha": np.nan}, "alpha must be a positive"),
        ({"families": "gausian"}, "Did you mean 'gaussian'"),
        ({"families": {"visit": "poisson"}}, "Did you mean 'visits'"),
        ({"families": ["gaussian"]}, "list of 4 names"),
        ({"families": {"height": "poisson"}}, "column 'height'.*not a count"),
        ({"families": {"height": "multinomial"}}, "column 'height'.*not a count"),
        ({"families": {"visits": "bernoulli"}}, "column 'visits'.*neither 0 nor 1"),
        ({"families": {"colour": "gaussian"}}, "column 'colour'.*not a number"),
        ({"class_prior": [0.5, 0.5]}, "a number for each of the classes"),
        ({"class_prior": {"a": 0.5, "b": 0.5}}, "a number for each of the classes"),
        ({"class_prior": [0.5, 0.5, 0.5]}, "sum to 1"),
    ],
)
def test_bad_options_are_named(mixed, options, message):
    with pytest.raises(InputError, match=message):
        bp.NaiveBayes(**options).fit(*mixed)


@pytest.mark.parametrize(
    ("y", "weights", "message"),
    [
        (["a", None, "b"], None, "Row 1 has no class"),
        (["a", np.nan, "b"], None, "Row 1 has no class"),
        (["a", 1, "b"], None, "all text or all whole numbers"),
        ([0.5, 1, 2], None, "continuous"),
        ([0, 1], None, "3 rows, but y has 2"),
        ([0, 1, 1], [1, -1, 1], "not negative"),
        ([0, 1, 1], [0, 0, 0], "every weight is zero"),
    ],
)
def test_bad_targets_are_named(y, weights, message):
    with pytest.raises(InputError, match=message):
        bp.NaiveBayes().fit([[0], [1], [2]], y, weights)


@pytest.mark.parametrize("dtype", ["category", "Int64", "int64[pyarrow]", "object", "float64", "str"])
def test_labels_of_any_dtype(dtype):
    X, y = load_iris(return_X_y=True)
    labels = pd.Series(y).astype(dtype)
    assert bp.NaiveBayes().fit(X, labels).predict(X[[0, 60, 120]]).tolist() == labels[[0, 60, 120]].tolist()


def test_use_before_fit():
    with pytest.raises(NotFittedError):
        bp.NaiveBayes().summary()


def test_imports_stay_light():
    script = (
        "import sys, bayes_ppl as bp; c = bp.NaiveBayes().fit([[0, 'a'], [1, 'b'], [3, 'b']], [0, 1, 1]);"
        "c.predict([[0, 'a']]); bp.summary(c); print({'pymc', 'pgmpy', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
