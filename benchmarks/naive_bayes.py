"""Naive Bayes against scikit-learn: time, memory, accuracy and log loss.

Run ``python -m benchmarks.naive_bayes``, or name the parts: ``speed``, ``start``, ``quality``.
"""

import sys
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import datasets
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import log_loss
from sklearn.model_selection import RepeatedStratifiedKFold, StratifiedShuffleSplit
from sklearn.naive_bayes import BernoulliNB, CategoricalNB, GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

import bayes_ppl as bp
from benchmarks.timing import SHARED, process_seconds, seconds, show

COLUMNS, CLASSES = 30, 3


def jobs(n_rows):
    """Each job's name, its data, our families and scikit-learn's estimator."""
    rng = np.random.default_rng(0)
    y = rng.integers(CLASSES, size=n_rows)
    X = rng.normal(size=(n_rows, COLUMNS)) + 0.2 * y[:, None]
    yield "gaussian", X, y, None, GaussianNB()
    yield "gaussian, DataFrame", pd.DataFrame(X).add_prefix("x"), y, None, GaussianNB()
    X = rng.integers(5, size=(n_rows, COLUMNS)) + (rng.random((n_rows, COLUMNS)) < 0.1 * y[:, None])
    yield "categorical", X, y, "categorical", CategoricalNB()
    yield (
        "categorical, DataFrame",
        pd.DataFrame(X).add_prefix("x").astype("category"),
        y,
        None,
        CategoricalNB(),
    )
    yield "bernoulli", X % 2, y, "bernoulli", BernoulliNB()
    n_texts, n_words = max(n_rows // 10, 150), min(50_000, 10 * n_rows)
    words = (rng.zipf(1.2, n_texts * 100) - 1) % n_words
    counts = sparse.csr_array(
        (np.ones(len(words)), (np.arange(n_texts).repeat(100), words)), (n_texts, n_words)
    )
    yield "multinomial, sparse", counts, y[:n_texts], "multinomial", MultinomialNB()
    yield "multinomial, chosen by default", counts, y[:n_texts], None, MultinomialNB()


def fit_and_predict(estimator, X, y):
    return estimator.fit(X, y).predict_proba(X)


def peak_megabytes(job):
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def megabytes(X):
    if isinstance(X, pd.DataFrame):
        return X.memory_usage().sum() / 1e6
    return (X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes) / 1e6


def speed():
    for n_rows, repeats in ((150, 100), (10_000, 10), (1_000_000, 2)):
        rows = []
        for name, X, y, families, peer in jobs(n_rows):
            job = partial(fit_and_predict, bp.NaiveBayes(families=families), X, y)
            job()
            ours, theirs = seconds(job, repeats), seconds(partial(fit_and_predict, peer, X, y), repeats)
            rows.append({"job": name, "ours (s)": ours, "scikit-learn (s)": theirs, "ratio": theirs / ours})
            if n_rows == 1_000_000:
                rows[-1] |= {"input (MB)": megabytes(X), "extra, with the result (MB)": peak_megabytes(job)}
        show(f"fit and predict_proba, {n_rows:,} rows, {CLASSES} classes", rows)


def start():
    """A new process that imports, fits and predicts once. Numba's cache is warm."""
    rows = []
    for n_rows in (150, 1_000_000):
        script = (
            "import numpy as np; from {} import {} as Classifier; "
            f"X = np.random.default_rng(0).random(({n_rows}, {COLUMNS})); "
            f"y = np.arange({n_rows}) % {CLASSES}; "
            "Classifier().fit(X, y).predict_proba(X)"
        )
        ours, theirs = (
            process_seconds([sys.executable, "-c", script.format(*source)])
            for source in (("bayes_ppl", "NaiveBayes"), ("sklearn.naive_bayes", "GaussianNB"))
        )
        rows.append({"rows": n_rows, "ours (s)": ours, "scikit-learn (s)": theirs, "ratio": theirs / ours})
    show("First call, whole process", rows)


def tables():
    for name in ("iris", "wine", "breast_cancer", "digits"):
        yield name, *getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)
    if (path := SHARED / "tables" / "credit_approval.tsv").exists():
        credit = pd.read_csv(path, sep="\t", na_values="*")
        yield "credit_approval", credit.drop(columns="A16"), credit["A16"]


def peer_probabilities(train, y, test):
    """GaussianNB for the numbers times CategoricalNB for the labels, with gaps imputed."""
    numbers = make_column_transformer((SimpleImputer(), make_column_selector(dtype_include="number")))
    gaussian = make_pipeline(numbers, GaussianNB()).fit(train, y)
    log_p = gaussian.predict_log_proba(test)
    if labels := list(train.select_dtypes(exclude="number")):
        # An unseen label is treated as a gap.
        encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan)
        categorical = make_pipeline(encoder, SimpleImputer(strategy="most_frequent"), CategoricalNB())
        log_p += categorical.fit(train[labels], y).predict_log_proba(test[labels])
        log_p -= np.log(gaussian[-1].class_prior_)
    weights = np.exp(log_p - log_p.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def scores(X, y, train, test):
    classifier = bp.NaiveBayes().fit(X.iloc[train], y.iloc[train])
    ours = classifier.predict_proba(X.iloc[test])
    theirs = peer_probabilities(X.iloc[train], y.iloc[train], X.iloc[test])
    truth = np.searchsorted(classifier.classes_, y.iloc[test])
    return {
        "log loss": log_loss(truth, ours),
        "scikit-learn's": log_loss(truth, theirs),
        "accuracy": np.mean(ours.argmax(axis=1) == truth),
        "scikit-learn's ": np.mean(theirs.argmax(axis=1) == truth),
    }


def quality():
    splitters = {
        "30 training rows, 100 splits": StratifiedShuffleSplit(100, train_size=30, random_state=1),
        "All rows, 10-fold cross-validation twice": RepeatedStratifiedKFold(
            n_splits=10, n_repeats=2, random_state=1
        ),
    }
    for title, splitter in splitters.items():
        rows = [
            {"data": name, **pd.DataFrame(scores(X, y, *split) for split in splitter.split(X, y)).mean()}
            for name, X, y in tables()
        ]
        show(title, rows)


if __name__ == "__main__":
    parts = {"speed": speed, "start": start, "quality": quality}
    for part in sys.argv[1:] or parts:
        parts[part]()
