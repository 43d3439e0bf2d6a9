import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayes_ppl as bp
from bayes_ppl.errors import InputError


@pytest.fixture
def table(mixed):
    """Far from zero, and ordered so that classes and categories first appear late."""
    X, y = mixed
    table = X.assign(height=X["height"] + 1e8, kind=y, weight=np.arange(len(y)) % 3)
    return table.astype({"member": "boolean"}).sort_values(
        ["kind", "colour"], ascending=False, ignore_index=True
    )


@pytest.fixture
def dask_client():
    distributed = pytest.importorskip("distributed")
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=2, **options) as cluster, cluster.get_client() as client:
        yield client


def pieces(table, length=7):
    return (table[start : start + length] for start in range(0, len(table), length))


@pytest.mark.parametrize("estimate", ["bayes", "mle"])
@pytest.mark.parametrize("length", [1, 7])
def test_chunks_equal_the_whole(table, estimate, length):
    whole = bp.NaiveBayes(estimate).fit(
        table.drop(columns=["kind", "weight"]), table["kind"], table["weight"]
    )
    chunked = bp.NaiveBayes(estimate).fit(pieces(table, length), "kind", "weight")
    assert_allclose(pd.concat(chunked.predict_proba(pieces(table))), whole.predict_proba(table), atol=1e-10)
    assert pd.concat(chunked.predict(pieces(table))).tolist() == whole.predict(table).tolist()


def test_pairs_of_arrays():
    X, y = np.random.default_rng(0).normal(size=(30, 2)), np.arange(30) // 10
    chunked = bp.NaiveBayes().fit(list(zip(np.array_split(X, 4), np.array_split(y, 4), strict=True)))
    assert_allclose(chunked.predict_proba(X), bp.NaiveBayes().fit(X, y).predict_proba(X))


def test_a_text_column_that_starts_empty_in_a_file(table, tmp_path):
    table.sort_values("colour", na_position="first").to_csv(path := tmp_path / "rows.csv", index=False)
    with pd.read_csv(path, chunksize=5) as chunks:
        chunked = bp.NaiveBayes().fit(chunks, "kind")
    whole = bp.NaiveBayes().fit(pd.read_csv(path), "kind")
    assert chunked.families_ == whole.families_
    assert_allclose(chunked.predict_proba(table), whole.predict_proba(table), atol=1e-10)


def test_chunks_may_order_their_columns_differently(table):
    chunked = bp.NaiveBayes().fit([table[:50], table[50:].iloc[:, ::-1]], "kind")
    assert_allclose(chunked.predict_proba(table), bp.NaiveBayes().fit(table, "kind").predict_proba(table))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.assign(colour=1), "'colour' is .* in some chunks and .* in others"),
        (lambda table: table.drop(columns="colour"), "only some have 'colour'"),
        (lambda table: table.assign(kind=1), "mix numbers and text"),
        (lambda table: table.assign(height=np.inf), "Chunk 2: Row 0, column 'height'"),
    ],
)
def test_chunks_that_disagree_are_refused(table, change, message):
    with pytest.raises(InputError, match=message):
        bp.NaiveBayes().fit([table, change(table)], "kind")


def test_labels_apart_from_the_chunks_are_refused(table):
    with pytest.raises(InputError, match="must name columns"):
        bp.NaiveBayes().fit(pieces(table), table["kind"])


def test_dask_on_two_worker_processes(table, dask_client):
    import dask.dataframe as dd

    table = table.drop(columns="weight")
    frame = dd.from_pandas(table, npartitions=11)
    whole = bp.NaiveBayes().fit(table, "kind")
    for X, y in ((frame, "kind"), (frame.drop(columns="kind"), frame["kind"])):
        classifier = bp.NaiveBayes().fit(X, y)
        found = classifier.predict_proba(frame).compute()
        assert found.columns.tolist() == ["a", "b", "c"]
        assert_allclose(found, whole.predict_proba(table), atol=1e-10)
    assert classifier.predict(frame).compute().tolist() == whole.predict(table).tolist()
