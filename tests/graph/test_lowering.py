"""Models written with ``pymc.dims``, against their own log density and against twins written by hand."""

import numpy as np
import pandas as pd
import pymc as pm
import pymc.dims as pmd
import pytest
from pymc.dims.distributions.transforms import IntervalTransform

import bayes_ppl as bp
from bayes_ppl.graph.evaluation import compile_graph
from bayes_ppl.graph.lowering import plain_twin
from bayes_ppl.graph.vectorized import split_nodes
from bayes_ppl.model.parameters import Parameters
from bayes_ppl.model.view import ModelView

ROWS = 40
COORDS = {"group": list("ABC"), "kind": ["u", "v"], "other": ["u", "v"], "row": range(ROWS)}
RNG = np.random.default_rng(0)
GROUP, X, COUNT = np.arange(ROWS) % 3, RNG.normal(size=ROWS), RNG.integers(2, size=ROWS)
Y = X + GROUP + RNG.normal(size=ROWS)


def by_row(values):
    return pmd.as_xtensor(values, dims=("row",))


def rates(lib=pmd):
    rate = lib.Gamma("rate", 2, 3, dims="group")
    lib.Deterministic("wait", 1 / rate, dims="group")
    group, count = lib.Data("g", GROUP, dims="row"), lib.Data("count", COUNT, dims="row")
    lib.Poisson("y", rate[group], observed=count, dims="row")


def regression(lib=pmd):
    level, slope = lib.Normal("level", 0, 5, dims="group"), lib.Normal("slope", 0, 5)
    mean = level[lib.Data("g", GROUP, dims="row")] + slope * lib.Data("x", X, dims="row")
    lib.Normal("y", mean, lib.HalfCauchy("sigma", 2), observed=lib.Data("outcome", Y, dims="row"), dims="row")


def die(lib=pmd):
    core = {"core_dims": "kind"} if lib is pmd else {}
    p = lib.Dirichlet("p", lib.Data("a", [1.0, 2.0], dims="kind"), dims="kind", **core)
    lib.Categorical("y", p, observed=lib.Data("count", COUNT, dims="row"), dims="row", **core)


def bounded(lib=pmd):
    lib.Bernoulli("y", lib.Uniform("p", 0, 1), observed=lib.Data("count", COUNT, dims="row"), dims="row")


def softmax():
    scores = pmd.Normal("scores", dims=("group", "kind"))
    p = pmd.math.softmax(scores, dim="kind").isel(group=by_row(GROUP))
    pmd.Categorical("y", p, core_dims="kind", observed=by_row(COUNT))


def transposed():
    centre = pmd.Normal("centre", dims="group", initval=np.arange(3.0))
    cell = pmd.Weibull("cell", 2, pmd.math.exp(centre), dims=("group", "kind"))
    pmd.Normal("y", cell, observed=pmd.as_xtensor(np.arange(6.0).reshape(2, 3), dims=("kind", "group")))
    pmd.Potential("pull", -(cell**2))


def constrained():
    effect = pmd.ZeroSumNormal("effect", core_dims="group", dims=("kind", "group"))
    cut = pmd.TruncatedNormal("cut", 0, 1, lower=0.5)
    narrow = pmd.Normal("narrow", transform=IntervalTransform(-1, 3))
    cov = pmd.as_xtensor(np.eye(2) + 0.3, dims=("kind", "other"))
    pmd.MvNormal("pair", effect * cut + narrow, cov, core_dims=("kind", "other"))


def censored():
    base = pmd.Normal.dist(pmd.Normal("mu"), pmd.HalfNormal("sigma"))
    pmd.Censored("y", base, upper=1.0, observed=by_row(np.minimum(Y, 1)))


def mixed():
    spread = pm.HalfNormal("spread")
    level = pmd.Normal("level", 0, spread, dims="group")
    pm.Normal("y", level.values[pm.Data("g", GROUP)], 1, observed=Y)


def build(declare, *arguments):
    with pm.Model(coords=COORDS) as model:
        declare(*arguments)
    return model


@pytest.mark.parametrize(
    "declare", [rates, regression, die, bounded, softmax, transposed, constrained, censored, mixed]
)
def test_the_twin_has_the_same_names_and_log_density(declare):
    model = build(declare)
    twin = plain_twin(model)
    assert (list(twin.named_vars), twin.named_vars_to_dims) == (
        list(model.named_vars),
        model.named_vars_to_dims,
    )
    assert [x.name for x in twin.value_vars] == [x.name for x in model.value_vars]
    parameters = Parameters(ModelView(twin))
    point = [x[0] for x in split_nodes(parameters.jittered(np.random.default_rng(1), 1), parameters.shapes)]
    own = model.compile_fn(model.logp(), inputs=model.value_vars, point_fn=False, mode="FAST_COMPILE")
    assert compile_graph(twin.value_vars, [twin.logp()])(*point)[0] == pytest.approx(own(*point))


@pytest.mark.parametrize("declare", [rates, regression, die, bounded])
def test_exact_posteriors_equal_those_of_twins_written_by_hand(declare):
    table = pd.DataFrame({"g": list("ABCCB"), "x": X[:5], "outcome": Y[:5], "count": COUNT[:5]})
    lowered, plain = build(declare), build(declare, pm)
    for data in (None, table[[name for name in table if name in plain.named_vars]]):
        found, expected = bp.exact(lowered, data=data), bp.exact(plain, data=data)
        assert found.method == expected.method
        assert found.log_evidence == pytest.approx(expected.log_evidence)
        pd.testing.assert_frame_equal(found.summary(), expected.summary())


@pytest.mark.filterwarnings("ignore::bayes_ppl.sampling.convergence.ConvergenceWarning")
def test_a_softmax_is_sampled_reduced_and_cached():
    trace = bp.sample(build(softmax), 300, random_seed=1)
    assert (trace.posterior.attrs["sampler"], trace.posterior.attrs["reduced"]) == ("cached nutpie", "y")
    assert trace.posterior["scores"].dims == ("chain", "draw", "group", "kind")
    np.testing.assert_array_equal(trace.observed_data["y"], COUNT)


def test_a_posterior_with_named_dims_is_updated_saved_and_loaded(tmp_path):
    table = pd.DataFrame({"g": list("ABCCB"), "count": [4, 0, 2, 1, 3]})
    bp.exact(build(rates)).update(table).save(tmp_path / "rates.nc")
    loaded, expected = bp.load(tmp_path / "rates.nc", build(rates)), bp.exact(build(rates, pm)).update(table)
    pd.testing.assert_frame_equal(loaded.summary(), expected.summary())
