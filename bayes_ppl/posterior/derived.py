"""Marginals of Deterministics: affine in the jointly Normal variables, or one variable rescaled."""

from collections.abc import Callable, Collection
from functools import partial
from math import prod

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.distributions import Distribution
from bayes_ppl.conjugate.distributions.rescaled import Rescaled
from bayes_ppl.graph.nodes import Variable
from bayes_ppl.model.view import ModelView, Obstacle
from bayes_ppl.posterior.blocks.equations import LinearTerm, linear_terms, offset_at
from bayes_ppl.posterior.blocks.linear import LinearBlock, LinearPosterior
from bayes_ppl.posterior.joint import JointPosterior

type Recipe = Callable[[], Distribution]


def find_recipes(joint: JointPosterior) -> dict[str, Recipe]:
    """How to make the marginal of each Deterministic that has a known one."""
    found = {x.name: _normal(joint, x) or _rescaled(joint, x) for x in joint.factorized.model.deterministics}
    return {name: recipe for name, recipe in found.items() if recipe}


def _normal(joint: JointPosterior, deterministic: Variable) -> Recipe | None:
    factorized = joint.factorized
    owners = {name: s for s in factorized.solvers if isinstance(s, LinearBlock) for name in s.shapes}
    terms = _read_terms(
        factorized.view, deterministic, owners, [x.name for x in factorized.structure.nonconjugate]
    )
    if not terms:
        return None
    random = [term for term in terms if term.variable]
    solvers = list(dict.fromkeys(owners[str(term.variable)] for term in random))
    # An element that holds no Normal variable has no density, and Student-t sums have no closed form.
    rows = factorized.view.graph.size(deterministic)
    if not np.all(
        sum(block.varies([t for t in random if t.variable in block.names], rows) for block in solvers)
    ):
        return None
    if len(solvers) > 1 and any(solver.variance for solver in solvers):
        return None
    return partial(_normal_marginal, joint, deterministic, terms, solvers)


def _normal_marginal(
    joint: JointPosterior, deterministic: Variable, terms: list[LinearTerm], solvers: list[LinearBlock]
) -> Distribution:
    shape = joint.factorized.view.graph.shape(deterministic)
    rows, factors = prod(shape), [factor for term in terms for factor in term.factors]
    combinations = {b: b.combinations([t for t in terms if t.variable in b.names], rows) for b in solvers}
    evaluate = joint.factorized.evaluator(factors)

    def components(nodes: Array) -> Distribution:
        at = evaluate(nodes)
        mean, spread = offset_at(terms, at), np.zeros(rows)
        for solver in solvers:
            posterior = joint.conditional(solver, nodes)
            assert isinstance(posterior, LinearPosterior)
            own = posterior.moments(*combinations[solver], at)
            mean, spread = mean + own[0], spread + own[1]
        assert isinstance(posterior, LinearPosterior)
        return posterior.distribution(mean, spread, shape)

    if not factors and all(solver in joint.fixed_blocks for solver in solvers):
        return components(np.zeros((1, 0)))
    width = sum(b.width + len(matrix.value) + rows for b, (matrix, _) in combinations.items())
    return joint.mixture(deterministic.name, width, components)


def _rescaled(joint: JointPosterior, deterministic: Variable) -> Recipe | None:
    factorized = joint.factorized
    known = [*joint.block_of, *(variable.name for variable in factorized.structure.nonconjugate)]
    shapes = {factorized.view.graph.shape(x) for x in factorized.view.random_in([deterministic])}
    # Reading costs memory for every element, so first rule out what cannot match.
    if not shapes <= {(), factorized.view.graph.shape(deterministic)}:
        return None
    terms = _read_terms(factorized.view, deterministic, known, ())
    random = [term for term in terms if term.variable]
    if len(random) != 1 or random[0].index.shape[1] != 1 or random[0].sums:
        return None
    shape = factorized.view.graph.shape(deterministic)
    name, rows = str(random[0].variable), prod(shape)
    source = factorized.view.graph.shape(factorized.model[name])
    index, scale, shift = (
        np.broadcast_to(x, rows).reshape(shape)
        for x in (random[0].index[:, 0], random[0].coefficient[:, 0], offset_at(terms, {}))
    )
    in_order = source == () or (source == shape and np.array_equal(index.ravel(), np.arange(rows)))
    if not in_order or not (np.all(scale > 0) or np.all(scale < 0)):
        return None
    return lambda: Rescaled(joint.marginal(name), shift, scale)


def _read_terms(
    view: ModelView, deterministic: Variable, linear: Collection[str], given: Collection[str]
) -> list[LinearTerm]:
    """Its flat terms if it is affine in the ``linear`` variables given the ``given`` ones; else none."""
    sources = view.random_in([deterministic])
    if not sources or any(source.name not in (*linear, *given) for source in sources):
        return []
    held = {source for source in sources if source.name in linear}
    form = view.forms.read(deterministic)
    try:
        return [
            part for term in form.ravel().terms for part in linear_terms(view, deterministic, term, held, ())
        ]
    except Obstacle:
        return []
