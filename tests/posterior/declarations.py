"""Models that hold placeholder rows, one for each kind of statistic, and a table that fits them all."""

import numpy as np
import pandas as pd
import pymc as pm
from numpy.testing import assert_allclose

GROUPS = ["north", "south", "west"]


def table(rows=60, offset=0.0, seed=0):
    rng = np.random.default_rng(seed)
    group = np.sort(rng.integers(3, size=rows))
    x = rng.uniform(1, 2, rows)
    columns = {"g": np.take(GROUPS, group), "x": x, "y": offset + group + x + rng.normal(size=rows)}
    return pd.DataFrame(columns | {"k": rng.poisson(x), "hit": rng.random(rows) < 0.3, "face": group[::-1]})


def _declare(build):
    def declaration(*arguments):
        with pm.Model(coords={"group": GROUPS, "pair": ["x", "y"]}) as model:
            build(lambda name, dtype=float: pm.Data(name, np.ones(2, dtype), dims="row"), *arguments)
        return model

    declaration.__name__ = build.__name__
    return declaration


@_declare
def rates(data, alpha=2):
    rate = pm.Gamma("rate", alpha, 1, dims="group")
    mean = pm.Deterministic("mean", rate[data("g", int)] * data("x"), dims="row")
    pm.Poisson("events", mean, observed=data("k"), dims="row")


@_declare
def shares(data):
    pm.Bernoulli("hits", pm.Beta("p", 1, 1, dims="group")[data("g", int)], observed=data("hit"))
    pm.Categorical("faces", pm.Dirichlet("q", np.ones(3), dims="group"), observed=data("face", int))
    pm.Uniform("xs", 0, pm.Pareto("top", 1, 1), observed=data("x"))


@_declare
def groups(data, centre=0.0):
    g, variance = data("g", int), pm.InverseGamma("variance", 2, 1, dims="group")
    mu = pm.Normal("mu", centre, pm.math.sqrt(variance), dims="group")
    pm.Normal("obs", mu[g], pm.math.sqrt(variance)[g], observed=data("y"))


@_declare
def regression(data, centre=0.0):
    mean = pm.Normal("a", centre, 10, dims="group")[data("g", int)] + pm.Normal("b") * data("x")
    pm.Normal("obs", mean, pm.Data("sigma", 1.0), observed=data("y"))


@_declare
def flat(data):
    pm.Normal(
        "obs", pm.Flat("a", dims="group")[data("g", int)] + pm.Flat("b") * data("x"), observed=data("y")
    )


@_declare
def unknown_noise(data, centre=0.0):
    mean = pm.Normal("a", centre, 10) + pm.Normal("b") * data("x")
    pm.Normal("obs", mean, pm.HalfNormal("sigma", 2), observed=data("y"))


@_declare
def precision(data):
    rows = pm.Data("rows", np.eye(2), dims=("row", "pair"))
    pm.MvNormal("obs", np.ones(2), tau=pm.Wishart("tau", 4, np.eye(2)), observed=rows)


@_declare
def with_plain_data(data):
    mu = pm.Normal("mu")
    pm.Normal("obs", mu, observed=data("y"))
    pm.Normal("earlier", mu, observed=[4.0, 5.0])


@_declare
def logistic(data):
    pm.Bernoulli("hits", logit_p=pm.Normal("b") * data("x"), observed=data("hit"))


@_declare
def centred(data):
    x = data("x")
    pm.Normal("obs", pm.Normal("b") * (x - x.mean()), observed=data("y"))


WITH_STATISTICS = [rates, shares, groups, regression, flat, unknown_noise, precision, with_plain_data]
WITHOUT_STATISTICS = [logistic, centred]


def assert_same(posterior, expected, rtol=1e-10):
    for name in expected.parameters:
        assert_allclose(posterior[name].mean(), expected[name].mean(), rtol=rtol)
        assert_allclose(posterior[name].std(), expected[name].std(), rtol=rtol)
    if not any(type(rv.owner.op).__name__ == "FlatRV" for rv in expected.model.free_RVs):
        assert_allclose(posterior.log_evidence, expected.log_evidence, rtol=rtol)
    assert posterior.n_missing == expected.n_missing
