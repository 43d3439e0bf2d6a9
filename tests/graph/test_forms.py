import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import stats

from bayes_ppl.graph.evaluation import StaticEvaluator, compile_graph
from bayes_ppl.graph.forms import Forms

rng = np.random.default_rng(0)
X, GROUP = rng.normal(size=(5, 3)), np.array([2, 0, 1, 1, 2])
b, s, g = pm.Normal.dist(shape=3), pm.HalfNormal.dist(), pm.Gamma.dist(2, 1, shape=3)
POINT = {b: rng.normal(size=3), s: np.array(0.7), g: rng.gamma(2, size=3)}

POLYNOMIALS = {
    "matmul": X @ b,
    "dot": pt.dot(X, b) - 3,
    "einsum": pt.einsum("ij,j->i", X, b),
    "tensordot": pt.tensordot(X, b, axes=1),
    "diagonal": pt.diag(g) @ b,
    "from the left": b @ X.T,
    "summed product": (X * b).sum(axis=1),
    "mean": (X * b).mean(axis=1),
    "sum of a broadcast": (s + pt.zeros(4)).sum(),
    "columns": b[0] + b[1] * X[:, 1] + b[-1] * X[:, 2] ** 2,
    "non-centred": (1 + s * b)[GROUP] / 4,
    "product of sums": (X @ b) * (X @ g),
    "nested products": X @ (X[:3] @ (b * s)),
    "stack": pt.stack([s, b[1], 2.5])[GROUP],
    "reference level": pt.concatenate([[0.0], b[:2]])[GROUP],
    "set": pt.zeros(4)[1:].set(b),
    "switch": pt.switch(GROUP == 1, s, g[0]) ** -0.5,
    "switch past NaN": pt.switch(X[:, 0] > 0, pt.log(X[:, 0]) * s, 0),
    "reshape": (b[:, None] * X.T).reshape((5, 3)).T[1],
    "repeat": pt.repeat(b, 2) + pt.tile(g, 2),
    "cumulative sum": pt.cumsum(b * s),
    "precision": abs(3 * g[GROUP]) ** -0.5 * pt.sign(3 * g[GROUP]),
    "ratio of elements": g[0] / g[1] * g[2],
    "cancelling": ((g / g) * 2).sum() + pt.sqrt(s**2),
    "shape alone": pt.ones_like(b) * b.shape[0] * s,
}
OTHERS = {
    "root of a square": pt.sqrt(b**2),
    "magnitude": abs(b),
    "root of a sum": pt.sqrt(g + s),
    "random index": b[pt.argmax(g)],
    "exponential": X @ pt.exp(b),
    "rounded": b.astype("int64") * 1.0,
}


def by_pytensor(expression):
    mode = pytensor.compile.mode.Mode("py", None)
    return pytensor.function(list(POINT), expression, mode=mode, on_unused_input="ignore")(*POINT.values())


@pytest.mark.parametrize("name", [*POLYNOMIALS, *OTHERS])
def test_a_form_has_the_value_of_its_expression(name):
    expression = (POLYNOMIALS | OTHERS)[name]
    form = Forms(StaticEvaluator()).read(expression)
    total = np.zeros(form.shape)
    for term in form.terms:
        summands = term.coefficient
        for power in term.powers:
            summands = summands * by_pytensor(power.unknown).ravel()[power.index] ** power.exponent
        total += summands.sum(axis=-1)
    assert total.shape == by_pytensor(expression).shape
    np.testing.assert_allclose(total, by_pytensor(expression), rtol=1e-6)
    assert (set(form.unknowns) <= set(POINT)) == (name in POLYNOMIALS)


@pytest.mark.parametrize("name", [*POLYNOMIALS, *OTHERS])
def test_evaluation_matches_pytensor(name):
    expression = (POLYNOMIALS | OTHERS)[name]
    [value] = compile_graph(list(POINT), [expression])(*POINT.values())
    np.testing.assert_allclose(value, by_pytensor(expression), rtol=1e-6)


def test_small_integer_constants_are_evaluated_in_double_precision():
    assert StaticEvaluator().value(pt.reciprocal(pt.constant(3))) == 1 / 3


def test_a_long_loop_does_not_overflow_the_stack():
    total = s
    for _ in range(1200):
        total = total + 1
    assert Forms(StaticEvaluator()).read(total).terms[-1].coefficient.item() == 1200


def test_batched_normal_densities_match_scipy():
    covariance, rows = pt.tensor(shape=(None, 1, 3, 3)), X[None]
    matrices = np.array([X.T @ X, 2 * np.eye(3) + 1])
    logp = pm.logp(pm.MvNormal.dist(np.ones(3), covariance), rows)
    [found] = compile_graph([covariance], [logp])(matrices[:, None])
    expected = [stats.multivariate_normal(np.ones(3), matrix).logpdf(X) for matrix in matrices]
    np.testing.assert_allclose(found, expected, rtol=1e-12)
