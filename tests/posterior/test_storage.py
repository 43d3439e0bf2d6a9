from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import bayes_ppl as bp
from bayes_ppl.errors import InputError
from bayes_ppl.posterior import fingerprint
from models import product_reviews
from tests.posterior import declarations as declare
from tests.posterior import stored
from tests.posterior.declarations import assert_same, table


@pytest.fixture
def path(tmp_path):
    return tmp_path / "posterior.nc"


@pytest.mark.parametrize("declaration", declare.WITH_STATISTICS + declare.WITHOUT_STATISTICS)
def test_a_loaded_posterior_takes_more_rows(declaration, path):
    rows = table(1500).sample(frac=1, random_state=0)
    bp.exact(declaration(), data=rows[:1200]).save(path)
    loaded = bp.load(path, declaration())
    assert loaded.has_rows == (declaration in declare.WITHOUT_STATISTICS)
    assert_same(loaded.update(rows[1200:]), bp.exact(declaration(), data=rows))


def test_a_file_of_statistics_does_not_grow_with_the_rows(path):
    bp.exact(declare.rates(), data=table(50_000)).save(path)
    assert path.stat().st_size < 50_000


def test_few_rows_come_back_with_their_gaps_and_labels(path):
    rows = table().assign(row=pd.date_range("2024-01-01", periods=60))
    rows.loc[3, "k"] = np.nan
    posterior = bp.exact(declare.rates(), data=rows)
    posterior.save(path)
    loaded = bp.load(path, declare.rates())
    assert_same(loaded, posterior)
    assert loaded.model.coords["row"] == posterior.model.coords["row"]
    assert_allclose(loaded.loo().elpd, posterior.loo().elpd)


def test_a_model_that_holds_the_rows_gives_them_back(path):
    model = bp.exact(declare.rates(), data=table(2000)).model
    bp.exact(model).save(path)
    assert bp.load(path, model).has_rows


def test_added_labels_and_counts_come_back(path):
    more = {"product": ["사과", "A"], "good": [9, 1], "bad": [8, 1]}
    bp.exact(product_reviews.model).update(more).save(path)
    loaded = bp.load(path, product_reviews.model).update(more)
    assert loaded.labels("p") == ["p[A]", "p[B]", "p[사과]"]
    assert_allclose(loaded["p"].alpha, [5, 61, 19])


def coin(alpha=1.0, labels="ab", flipped=False, known=(1, 2, 3), heads=(1, 0)):
    with pm.Model(coords={"coin": list(labels)}) as model:
        p = pm.Beta("p", pm.Data("alpha", alpha), 1, dims="coin")[pm.Data("which", np.array([0, 1]))]
        pm.Bernoulli("tosses", 1 - p if flipped else p, observed=pm.Data("y", [1, 1]))
        pm.Poisson("events", pm.Gamma("rate", 1, 1) * np.array(known), observed=[1, 2, 3])
        pm.Bernoulli("plain", pm.Beta("q", 1, 1), observed=heads)
    return model


@pytest.mark.parametrize(
    "other",
    [
        lambda: coin(alpha=2.0),
        lambda: coin(labels="ba"),
        lambda: coin(labels="abc"),
        lambda: coin(flipped=True),
        lambda: coin(known=(1, 2, 4)),
        lambda: coin(heads=(1, 1)),
        declare.rates,
    ],
)
def test_a_different_model_is_refused(other, path):
    bp.exact(coin(), data=[{"which": ["a", "b", "b"], "y": [1, 0, 1]}]).save(path)
    with pytest.raises(InputError, match="different model"):
        bp.load(path, other())


def capped(cap=1000, sds=(1, 5), pick=pm.math.minimum, placeholder=(1.0, 1.0)):
    with pm.Model() as model:
        x, g, y = (pm.Data(name, np.array(placeholder)) for name in "xgy")
        sd = pm.math.constant(sds)[g.astype(int)]
        pm.Normal("obs", pm.Normal("b") * pick(x, cap), sd, observed=y)
    return model


@pytest.mark.parametrize("releases", [fingerprint.RELEASES, "pymc 5"])
def test_a_change_that_no_example_row_shows_is_refused(releases, path, monkeypatch):
    bp.exact(capped(), data=[{"x": [1, 2], "g": [0, 0], "y": [1, 2]}]).save(path)
    monkeypatch.setattr(fingerprint, "RELEASES", releases)
    assert_allclose(bp.load(path, capped(placeholder=[0, 1, 1]))["b"].mean(), 5 / 6)
    for other in capped(cap=3), capped(sds=(1, 0.1)), capped(sds=(5, 1)), capped(pick=pm.math.maximum):
        with pytest.raises(InputError, match="different model"):
            bp.load(path, other)


def test_only_another_release_of_pymc_may_build_another_graph(path, monkeypatch):
    bp.exact(capped()).save(path)
    respelled = capped(pick=lambda x, cap: pm.math.switch(x < cap, x, cap))
    with pytest.raises(InputError, match="declaration of 'obs'"):
        bp.load(path, respelled)
    monkeypatch.setattr(fingerprint, "RELEASES", "pymc 5")
    assert_same(bp.load(path, respelled), bp.exact(capped()))


def test_other_files_are_refused(path):
    bp.exact(coin()).save(path)
    dataset = xr.load_dataset(path, engine="h5netcdf")
    for attrs, message in [
        ({"format_version": 99}, "version 99"),
        ({"format": "trace"}, "not one of a posterior"),
        ({"record": '{"record": "Popen", "items": {}}'}, "damaged"),
    ]:
        dataset.assign_attrs(attrs).to_netcdf(path, engine="h5netcdf")
        with pytest.raises(InputError, match=message):
            bp.load(path, coin())
    path.write_text("no netCDF")
    with pytest.raises(InputError, match="Cannot read"):
        bp.load(path, coin())


@pytest.mark.parametrize("file", sorted((Path(__file__).parent / "saved").iterdir()), ids=lambda x: x.stem)
def test_files_of_every_version_still_open(file):
    case = file.stem.rpartition("_")[0]
    declaration, data = stored.CASES[case]
    loaded = bp.load(file, declaration())
    assert_same(loaded, stored.fitted(case, bp.exact), rtol=1e-8)
    if isinstance(data, list):
        assert_same(loaded.update(stored.ROWS), bp.exact(declaration(), data=data * 2), rtol=1e-8)
