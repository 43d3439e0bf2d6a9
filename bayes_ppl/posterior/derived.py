"""Marginals of Deterministics: affine in the jointly Normal variables, or one variable rescaled."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.distributions import Distribution
from bayes_ppl.conjugate.distributions.rescaled import Rescaled
from bayes_ppl.posterior.blocks.deterministics import Affine, read_affine
from bayes_ppl.posterior.blocks.linear import LinearPosterior, LinearSolver
from bayes_ppl.posterior.blocks.records import offset_at
from bayes_ppl.posterior.joint import JointPosterior

type Recipe = Callable[[], Distribution]


def find_recipes(joint: JointPosterior) -> dict[str, Recipe]:
    """How to make the marginal of each Deterministic that has a known one."""
    found = {x.name: _normal(joint, x) or _rescaled(joint, x) for x in joint.factorized.model.deterministics}
    return {name: recipe for name, recipe in found.items() if recipe}


def _normal(joint: JointPosterior, deterministic: Any) -> Recipe | None:
    factorized = joint.factorized
    owners = {name: s for s in factorized.solvers if isinstance(s, LinearSolver) for name in s.block.shapes}
    affine = read_affine(
        factorized.view, deterministic, owners, [x.name for x in factorized.structure.nonconjugate]
    )
    if affine is None:
        return None
    random = [term for term in affine.terms if term.variable]
    solvers = list(dict.fromkeys(owners[str(term.variable)] for term in random))
    # An element that holds no Normal variable has no density, and Student-t sums have no closed form.
    if not np.all(sum(np.any(term.coefficient, axis=1) for term in random)):
        return None
    if len(solvers) > 1 and any(solver.block.variance for solver in solvers):
        return None
    return partial(_normal_marginal, joint, deterministic.name, affine, solvers)


def _normal_marginal(
    joint: JointPosterior, name: str, affine: Affine, solvers: list[LinearSolver]
) -> Distribution:
    rows, factors = prod(affine.shape), [factor for term in affine.terms for factor in term.factors]
    evaluate = joint.factorized.evaluator(factors)

    def components(nodes: Array) -> Distribution:
        at = evaluate(nodes)
        mean, spread = offset_at(affine.terms, at), np.zeros(rows)
        for solver in solvers:
            posterior = joint.conditional(solver, nodes)
            assert isinstance(posterior, LinearPosterior)
            own = posterior.moments(
                [term for term in affine.terms if term.variable in solver.names], rows, at
            )
            mean, spread = mean + own[0], spread + own[1]
        assert isinstance(posterior, LinearPosterior)
        return posterior.distribution(mean, spread, affine.shape)

    if not factors and all(solver in joint.fixed_blocks for solver in solvers):
        return components(np.zeros((1, 0)))
    return joint.mixture(name, sum(s.width + rows * s.layout.n_columns for s in solvers), components)


def _rescaled(joint: JointPosterior, deterministic: Any) -> Recipe | None:
    factorized = joint.factorized
    known = [*joint.solver_of, *(variable.name for variable in factorized.structure.nonconjugate)]
    affine = read_affine(factorized.view, deterministic, known, ())
    random = [term for term in affine.terms if term.variable] if affine else []
    if not affine or len(random) != 1 or random[0].index.shape[1] != 1:
        return None
    name, rows = str(random[0].variable), prod(affine.shape)
    shape = factorized.view.graph.shape(factorized.model[name])
    index, scale, shift = (
        np.broadcast_to(x, rows).reshape(affine.shape)
        for x in (random[0].index[:, 0], random[0].coefficient[:, 0], offset_at(affine.terms, {}))
    )
    in_order = shape == () or (shape == affine.shape and np.array_equal(index.ravel(), np.arange(rows)))
    if not in_order or not (np.all(scale > 0) or np.all(scale < 0)):
        return None
    return lambda: Rescaled(joint.marginal(name), shift, scale)
