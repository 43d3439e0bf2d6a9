from math import prod

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytensor import dprint
from pytensor.graph import rewrite_graph
from scipy import stats

from bayes_ppl.graph.evaluation import StaticEvaluator, compile_graph
from bayes_ppl.graph.skeleton import split_numbers
from bayes_ppl.graph.term_skeletons import split_terms
from bayes_ppl.graph.vectorized import split_nodes
from bayes_ppl.model.parameters import Parameters
from bayes_ppl.model.view import ModelView
from tests.model import test_log_density as models
from tests.sampling.zoo import REDUCIBLE, build


def split(model):
    parameters = Parameters(ModelView(model))
    graph = StaticEvaluator().with_inputs(dict(zip(parameters.inputs, parameters.shapes, strict=True)))
    return split_numbers(sum(parameters.logp_terms({})), parameters.inputs, graph)


def evaluate(skeleton, numbers, *values):
    inputs, logp = skeleton.build()
    return compile_graph(inputs, [logp])(*map(np.asarray, values), *numbers)[0]


def split_model(model):
    parameters = Parameters(ModelView(model))
    return split_terms(parameters.logp_terms({}), parameters.inputs, parameters.shapes)


def assert_adds_up_to_pymcs_logp(model):
    parameters = Parameters(ModelView(model))
    points = parameters.jittered(np.random.default_rng(0), 1)
    values = [np.asarray(x[0]) for x in split_nodes(points, parameters.shapes)]
    [expected] = compile_graph(model.value_vars, [model.logp()])(*values)
    total = 0
    for skeleton, terms in split_model(model).items():
        for term in terms:
            pieces = [points[0, start:][: prod(shape)].reshape(shape) for start, shape in term.parameters]
            total += evaluate(skeleton, term.numbers, *pieces)
    assert total == pytest.approx(expected)


def normal_model(mean, spread, power, y):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", mean, spread) ** power, 2, observed=y)
    return model


@pytest.mark.parametrize("name", ["link outside", "regression", "softmax by row", "mixture", "multivariate"])
def test_one_models_structure_serves_anothers_numbers(name):
    first, second = build(REDUCIBLE[name][1], 50), build(REDUCIBLE[name][1], 77, seed=1)
    (skeleton, _), (other, numbers) = split(first), split(second)
    assert skeleton == other
    assert hash(skeleton) == hash(other)
    parameters = Parameters(ModelView(second))
    point = [
        np.asarray(x[0])
        for x in split_nodes(parameters.jittered(np.random.default_rng(0), 1), parameters.shapes)
    ]
    [expected] = compile_graph(second.value_vars, [second.logp()])(*point)
    assert evaluate(skeleton, numbers, *point) == pytest.approx(expected)


@given(
    st.sampled_from([0, 1, -1, 2, 0.5, 1e3]),
    st.sampled_from([1, 2, 0.1]),
    st.integers(1, 5),
    st.integers(1, 4),
)
def test_equal_skeletons_never_hide_a_different_number(mean, spread, power, rows):
    reference, _ = split(normal_model(0, 1, 2, np.zeros(3)))
    y = np.arange(rows) / 3
    skeleton, numbers = split(normal_model(mean, spread, power, y))
    expected = stats.norm.logpdf(0.7, mean, spread) + stats.norm.logpdf(y, 0.7**power, 2).sum()
    assert evaluate(reference if skeleton == reference else skeleton, numbers, 0.7) == pytest.approx(expected)
    assert (skeleton == reference) == (power == 2 and rows > 1)


def test_an_operation_of_the_users_own_is_not_trusted_to_be_stateless():
    class Scaled(pt.Op):
        itypes = otypes = (pt.dscalar,)
        __props__ = ()

        def perform(self, node, inputs, outputs):
            outputs[0][0] = np.asarray(2 * inputs[0])

    with pm.Model() as model:
        pm.Potential("extra", Scaled()(pm.Normal("x")))
    with pytest.raises(NotImplementedError, match="numbers of its own"):
        split(model)


def test_a_cholesky_factor_is_not_factorised_again():
    with pm.Model() as model:
        factor, _, _ = pm.LKJCholeskyCov("factor", n=2, eta=2, sd_dist=pm.Exponential.dist(1))
        pm.MvNormal("y", np.zeros(2), chol=factor, observed=np.ones((50, 2)))
    _, logp = split(model)[0].build()
    assert "Cholesky{" in dprint(logp, file="str")
    assert "Cholesky{" not in dprint(rewrite_graph(logp), file="str")


def test_terms_that_share_a_costly_step_are_compiled_together():
    with pm.Model() as model:
        scores = np.ones((5, 3)) @ pm.Normal("b", shape=3)
        for k in range(5):
            pm.Normal(f"y{k}", scores, observed=np.arange(5.0) + k)
    assert list(map(len, split_model(model).values())) == [1]


@pytest.mark.parametrize(
    "declare",
    [models.ordinal, models.mixture, models.correlated_slopes, models.censored, models.gaussian_process],
)
def test_the_terms_add_up_to_pymcs_log_density(declare):
    with pm.Model() as model:
        declare()
    assert_adds_up_to_pymcs_logp(model)


SLOPES = {
    "plain": lambda k, scale, vector: pm.Normal(f"b{k}", k),
    "bounded": lambda k, scale, vector: pm.Uniform(f"b{k}", -k, k + 1),
    "non-centred": lambda k, scale, vector: k + scale * pm.Normal(f"b{k}"),
    "indexed": lambda k, scale, vector: vector[k % 7],
    "mixed": lambda k, scale, vector: (pm.Normal, pm.HalfNormal)[k % 2](f"b{k}") if k % 3 else scale,
}


@pytest.mark.parametrize("slope", SLOPES.values(), ids=SLOPES)
@pytest.mark.parametrize("spelling", ["sum", "stack", "scalar"])
def test_more_named_coefficients_need_no_other_structure(slope, spelling):
    def regression(count):
        x = np.random.default_rng(0).normal(size=(count, 50))
        with pm.Model() as model:
            scale, vector = pm.HalfNormal("scale"), pm.Normal("vector", shape=7)
            b = [slope(k, scale, vector) for k in range(count)]
            columns = x[:, 0] if spelling == "scalar" else x
            mean = pt.stack(b) @ x if spelling == "stack" else sum(map(pt.mul, b, columns))
            pm.StudentT("y", 4, mu=mean + vector[np.arange(50) % 7], observed=x[0])
        return model

    assert split_model(regression(13)).keys() == split_model(regression(40)).keys()
    assert_adds_up_to_pymcs_logp(regression(13))
