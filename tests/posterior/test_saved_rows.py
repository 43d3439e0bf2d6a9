"""Where statistics stand in for the rows, the file gives none away."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr

import bayes_ppl as bp
from bayes_ppl.errors import InputError
from models import product_reviews
from tests.posterior import declarations as declare
from tests.posterior.declarations import assert_same, table

N = 1500
_rng = np.random.default_rng(0)
X, Y, GROUP = _rng.uniform(1, 2, N), _rng.normal(50, 1, N), _rng.integers(3, size=N)
NAMES = [f"patient {number}" for number in range(N)]


def line(x):
    return pm.Normal("a", 0, 100) + pm.Normal("b") * x


def by_row(name, values):
    return pm.Data(name, values, dims="row")


def across(y):
    return pm.Data("y", np.stack([y, y + 1]), dims=("visit", "row"))


def totals(y):
    n = 5 + GROUP
    counts = np.column_stack([n - (y > 50), y > 50]).astype(int)
    pm.Multinomial("obs", n, pm.Dirichlet("p", [1, 1]), observed=pm.Data("y", counts))


LIKELIHOODS = {
    "data": lambda y: pm.Normal("obs", line(by_row("x", X)), observed=by_row("y", y)),
    "plain x": lambda y: pm.Normal("obs", line(X), pm.HalfNormal("sd"), observed=by_row("y", y)),
    "shape": lambda y: pm.Normal("obs", line(by_row("x", X)), observed=by_row("y", y), shape=N),
    "plain index": lambda y: pm.Normal("obs", pm.Normal("a", 0, 99, shape=3)[GROUP], observed=by_row("y", y)),
    "matrix": lambda y: pm.Normal("obs", pm.Normal("a", 0, 99), observed=pm.Data("y", y.reshape(30, 50))),
    "by group": lambda y: pm.Normal(
        "obs", pm.Normal("a", 0, 99, shape=(3, 1)), observed=pm.Data("y", y.reshape(3, -1))
    ),
    "across": lambda y: pm.Normal("obs", line(by_row("x", X)), observed=across(y)),
    "years": lambda y: pm.Normal(
        "obs", line(pm.math.log(by_row("x", X + 1990) - 1900)), observed=by_row("y", y)
    ),
    "logs": lambda y: pm.Normal("obs", line(X), observed=pm.math.log(by_row("y", y))),
    "trials": lambda y: pm.Binomial(
        "obs", GROUP * (y > 0), pm.Beta("p", 1, 1), observed=by_row("y", GROUP // 2)
    ),
    "totals": totals,
}


def declared(name, y=Y):
    with pm.Model(coords={"row": NAMES}) as model:
        LIKELIHOODS[name](y)
    return model


def assert_holds_none(path, *columns):
    saved = xr.load_dataset(path, engine="h5netcdf")
    numbers = np.concatenate([x.to_numpy().ravel() for x in saved.values()])
    assert len(numbers) < 1000
    assert not np.isin(abs(numbers), np.concatenate(columns)).any()
    assert b"patient" not in path.read_bytes()


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_no_row_or_label_is_written(name, tmp_path):
    posterior, path = bp.exact(declared(name)), tmp_path / "saved.nc"
    posterior.save(path)
    assert_holds_none(path, X, Y, Y + 1, X + 1990, np.log(Y))
    assert_same(bp.load(path, declared(name, Y[::-1])), posterior, rtol=1e-8)


@pytest.mark.parametrize("declaration", [x for x in declare.WITH_STATISTICS if x is not declare.shares])
def test_rows_can_be_kept_out_at_any_size(declaration, tmp_path):
    rows, path = table(30).assign(row=NAMES[:30]), tmp_path / "saved.nc"
    for data in rows, [rows]:
        bp.exact(declaration(), data=data).save(path, rows=False)
        assert_holds_none(path, rows["x"], rows["y"])
    loaded = bp.load(path, declaration())
    assert_same(loaded.update(rows), bp.exact(declaration(), data=pd.concat([rows, rows])), rtol=1e-8)


def test_rows_can_be_kept_at_any_size(tmp_path):
    bp.exact(declared("data")).save(tmp_path / "saved.nc", rows=True)
    assert np.array_equal(bp.load(tmp_path / "saved.nc", declared("data", Y * 0)).observed["obs"], Y)


def test_what_was_kept_out_is_asked_for_again(tmp_path):
    model, y = declared("across"), np.stack([Y, Y])
    bp.exact(model, data={"x": X + 1, "y": y}).save(tmp_path / "saved.nc")
    assert_holds_none(tmp_path / "saved.nc", X + 1, Y)
    with pytest.raises(InputError, match="must give it again"):
        bp.load(tmp_path / "saved.nc", model).update({"y": y})


@pytest.mark.parametrize(
    ("posterior", "reason"),
    [
        (lambda: bp.exact(declare.logistic(), data=table()), "no sufficient statistics"),
        (lambda: bp.exact(product_reviews.model), "an element for each row"),
    ],
)
def test_where_rows_are_needed_the_reason_is_given(posterior, reason, tmp_path):
    with pytest.raises(InputError, match=reason):
        posterior().save(tmp_path / "saved.nc", rows=False)
    assert not list(tmp_path.iterdir())
