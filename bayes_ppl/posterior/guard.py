"""The numeric guard: PyMC's prior times likelihood must equal our evidence times posterior."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.distributions import Dirichlet, Distribution, Wishart
from bayes_ppl.errors import NotConjugateError
from bayes_ppl.model.log_density import ModelLogp
from bayes_ppl.model.view import ModelView, listed
from bayes_ppl.posterior.blocks.base import Conditional, Solver, Values
from bayes_ppl.posterior.joint import ACCURATE, JointPosterior
from bayes_ppl.posterior.statistics import Statistics


def verify(joint: JointPosterior, own: Statistics | None = None) -> None:
    """Raise unless the two sides match at points from the posterior and from the prior.

    If the solution holds other rows than its model does, ``own`` are the statistics of the model's.
    """
    factorized = joint.factorized
    structure, model = factorized.structure, factorized.model
    if not factorized.solvers:
        return
    terms = [
        x for x in model.basic_RVs if x not in structure.nonconjugate_terms and x not in structure.predicted
    ]
    signed = _solutions_to_compare(joint, own)
    if len(signed) > 1:
        terms = [x for x in terms if x in factorized.view.observed]
    logp, rng = ModelLogp(factorized.view, terms), np.random.default_rng(0)
    compared = 0
    with np.errstate(all="ignore"):
        for node, from_prior in _occasions(joint, rng):
            point = (
                {k: v[0] for k, v in factorized.scalars.values(node).items()}
                if structure.nonconjugate
                else {}
            )
            claimed = 0.0
            for solver in factorized.solvers:
                posterior = joint.conditional(solver, node)
                source = _prior_or(posterior, joint, solver, node) if from_prior else posterior
                values = _probe(source, solver, factorized.view, rng)
                for sign, compared_to in signed:
                    block = posterior if compared_to is joint else compared_to.conditional(solver, node)
                    claimed += sign * np.asarray(block.log_evidence() + block.log_density(values)).item()
                point |= values
            if gap := logp.differs(point, claimed):
                raise NotConjugateError(
                    f"No exact posterior: the model looks conjugate, but its own logp of {listed(terms)} "
                    f"differs from the closed form's by {gap:.3g} at a test point. Use bp.sample."
                )
            compared += np.isfinite(claimed)
    if not compared:
        raise NotConjugateError(
            f"No exact posterior: the logp of {listed(terms)} is not finite at any test point."
        )


def _solutions_to_compare(joint: JointPosterior, own: Statistics | None) -> list[tuple[int, JointPosterior]]:
    """The solution of the model's own rows; if those are too few for one, a difference that leaves them."""
    if own is None:
        return [(1, joint)]
    with suppress(NotConjugateError):
        alone = JointPosterior(joint.factorized, own)
        for solver in alone.varying:
            alone.conditional(solver, joint.start).require_determined(ACCURATE)
        return [(1, alone)]
    return [(1, JointPosterior(joint.factorized, joint.statistics + own)), (-1, joint)]


def _occasions(joint: JointPosterior, rng: np.random.Generator) -> Iterator[tuple[Array, bool]]:
    """A node, and whether the conjugate variables come from their prior there."""
    nodes = joint.integral.draw(2, rng) if joint.integral else np.zeros((2, 0))
    yield nodes[:1], False
    yield nodes[1:], False
    yield joint.start if joint.integral else nodes[:1], True


def _prior_or(posterior: Conditional, joint: JointPosterior, solver: Solver, node: Array) -> Conditional:
    """The block's prior, unless it is flat and cannot be drawn from."""
    with suppress(NotConjugateError):
        prior = solver.condition(None, joint.factorized.at(node) if solver in joint.varying else {})
        prior.require_determined(ACCURATE)
        return prior
    return posterior


def _probe(source: Conditional, solver: Solver, view: ModelView, rng: np.random.Generator) -> Values:
    drawn = source.draw(rng, ())
    values = {name: _inside(drawn[name], source.marginal(name)) for name in solver.names}
    # A block has an axis for the one node only if it depends on the remaining scalars.
    return {name: x.reshape(view.graph.shape(view.model[name])) for name, x in values.items()}


def _inside(value: Array, distribution: Distribution) -> Array:
    """Any point will do, so move one that has rounded onto the edge of the support, or overflowed."""
    if isinstance(distribution, Wishart):
        return value
    lower, upper = distribution.support()
    margin = 1e-4 if np.all(upper == 1) else 1e-30
    value = np.clip(np.nan_to_num(value), np.maximum(lower + margin, -1e30), np.minimum(upper - margin, 1e30))
    return value / value.sum(axis=-1, keepdims=True) if isinstance(distribution, Dirichlet) else value
