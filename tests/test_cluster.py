"""Everything that takes a Dask DataFrame or client, on a real cluster of two worker processes."""

import os

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import bayes_ppl as bp
from bayes_ppl.errors import InputError
from bayes_ppl.tables import fold
from models import product_reviews, sprinkler
from tests.posterior import declarations as declare
from tests.posterior.declarations import assert_same, table

dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("dask.distributed")


@pytest.fixture(scope="module", autouse=True)
def client():
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        # The scheduler runs an HTTP server even without a dashboard.
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )
    with cluster, distributed.Client(cluster) as client:
        yield client


def partitioned(frame):
    return dd.from_pandas(frame, npartitions=10)


def weather(rows=500):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {name: rng.choice(node.states, rows) for name, node in sprinkler.network.nodes.items()}
    )


def test_chunks_are_summarised_in_both_workers(client):
    workers = set(client.run(os.getpid).values())
    assert set(fold(partitioned(table()), lambda chunk: [os.getpid()])) == workers
    assert len(workers - {os.getpid()}) == 2


@pytest.mark.parametrize("offset", [0, 1e8])
@pytest.mark.parametrize("declaration", [declare.groups, declare.unknown_noise])
def test_exact(declaration, offset):
    model, rows = declaration(offset), table(500, offset)
    assert_same(bp.exact(model, data=partitioned(rows)), bp.exact(model, data=rows))


def test_update_from_parquet_files_with_empty_partitions(tmp_path):
    model, rows = declare.rates(), table(500)
    partitioned(rows).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    updated = bp.exact(model, data=frame[frame["g"] == "west"]).update(frame[frame["g"] != "west"])
    assert_same(updated, bp.exact(model, data=rows))


def test_a_workers_error_arrives_whole():
    rows = table(500)
    rows.loc[120, "g"] = "east"
    with pytest.raises(InputError, match="Chunk 3: Row 120, column 'g': 'east'"):
        bp.exact(declare.rates(), data=partitioned(rows))
    with pytest.raises(bp.NotConjugateError, match="no sufficient statistics"):
        bp.exact(declare.logistic(), data=partitioned(rows))


def test_sample():
    model, rows = declare.rates(), table(500)
    trace = bp.sample(model, data=partitioned(rows), random_seed=1)
    assert bp.check(bp.exact(model, data=rows), trace).verdict == "agree"


def test_rank():
    rows, columns = table(500), {"label": "g", "events": "k", "exposure": "x", "prior": (1, 1)}
    spread, local = bp.rank(partitioned(rows), **columns), bp.rank(rows, **columns)
    assert_frame_equal(spread, local, check_index_type=False, rtol=1e-10, atol=1e-14)


@pytest.mark.parametrize("offset", [0, 1e8])
def test_naive_bayes(offset):
    rows = table(500, offset)[["g", "y", "x", "hit"]]
    features = rows.drop(columns="g")
    expected = bp.NaiveBayes().fit(features, rows["g"]).predict_proba(features)
    fitted = bp.NaiveBayes().fit(partitioned(rows), "g")
    assert_allclose(fitted.predict_proba(partitioned(features)).compute(), expected, rtol=1e-10)


def test_network_fit_and_predict_proba():
    rows = weather()
    rows.loc[::7, "rain"] = None
    fitted, expected = (sprinkler.network.fit(source, random_seed=0) for source in (partitioned(rows), rows))
    answers = fitted.predict_proba(partitioned(rows), "sprinkler").compute()
    assert_allclose(answers, expected.predict_proba(rows, "sprinkler"), rtol=1e-10)


def test_calibrate(client):
    spread, local = (
        bp.calibrate(product_reviews.model, 100, client=c, random_seed=0) for c in (client, None)
    )
    assert_frame_equal(spread.table, local.table)
