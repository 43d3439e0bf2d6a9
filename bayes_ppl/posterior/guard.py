"""The numeric guard: PyMC's prior times likelihood must equal our evidence times posterior."""

from contextlib import suppress

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.errors import NotConjugateError
from bayes_ppl.model.log_density import CLOSED_FORM, LogDensity
from bayes_ppl.model.view import listed
from bayes_ppl.posterior.blocks import Block, Conditional
from bayes_ppl.posterior.joint import JointPosterior
from bayes_ppl.posterior.statistics import Statistics


def verify(joint: JointPosterior, own: Statistics | None = None) -> None:
    """Raise unless the two sides match at points from the posterior and from the prior.

    If the posterior holds other rows than its model does, ``own`` are the statistics of the model's.
    """
    factorized = joint.factorized
    structure, view = factorized.structure, factorized.view
    # Asking for the integral brings out its refusal, also where there is no closed form to verify.
    typical = joint.integral.typical(2) if joint.integral else np.zeros((2, 0))
    if not factorized.blocks:
        return
    elsewhere = {*structure.nonconjugate_terms, *structure.predicted}
    terms = [x for x in view.model.basic_RVs if x not in elsewhere]
    signed = _posteriors_to_compare(joint, own)
    if len(signed) > 1:
        terms = [x for x in terms if x in view.observed]
    rng = np.random.default_rng(0)
    start = joint.start if joint.integral else typical[:1]
    with np.errstate(all="ignore"):
        tests = [(typical[:1], False), (typical[1:], False), (start, True)]
        points, claims = zip(*(_claim(joint, signed, *test, rng) for test in tests), strict=True)
    stacked = {name: np.stack([point[name] for point in points]) for name in points[0]}
    offset = LogDensity(view, terms).offset(stacked, np.array(claims), CLOSED_FORM)
    if offset is None:
        raise NotConjugateError(
            f"No exact posterior: the model looks conjugate, but its own logp of {listed(terms)} "
            "differs from the closed form's at a test point. Use bp.sample."
        )
    if np.isnan(offset):
        raise NotConjugateError(
            f"No exact posterior: the logp of {listed(terms)} is not finite at any test point."
        )


def _claim(
    joint: JointPosterior,
    signed: list[tuple[int, JointPosterior]],
    node: Array,
    from_prior: bool,
    rng: np.random.Generator,
) -> tuple[dict[str, Array], float]:
    """A value of every variable, and our log of evidence times posterior there."""
    factorized = joint.factorized
    point = {k: v[0] for k, v in factorized.scalars.values(node).items()} if node.size else {}
    claimed = 0.0
    for block in factorized.blocks:
        posterior = joint.conditional(block, node)
        source = _prior_or(posterior, joint, block, node) if from_prior else posterior
        # A block has an axis for the one node only if it depends on the nonconjugate variables.
        drawn = source.test_point(rng).items()
        values = {name: x.reshape(factorized.view.graph.shape(factorized.model[name])) for name, x in drawn}
        for sign, compared in signed:
            conditional = posterior if compared is joint else compared.conditional(block, node)
            scored = compared.conditional(block.collapsed, node) if block.collapsed else conditional
            claimed += sign * np.asarray(scored.log_evidence() + conditional.log_density(values)).item()
        point |= values
    return point, claimed


def _posteriors_to_compare(joint: JointPosterior, own: Statistics | None) -> list[tuple[int, JointPosterior]]:
    """The posterior of the model's own rows; if those are too few for one, a difference that leaves them."""
    if own is None:
        return [(1, joint)]
    with suppress(NotConjugateError):
        alone = JointPosterior(joint.factorized, own)
        for block in alone.varying:
            alone.conditional(block, joint.start).require_determined()
        return [(1, alone)]
    return [(1, JointPosterior(joint.factorized, joint.statistics + own)), (-1, joint)]


def _prior_or(posterior: Conditional, joint: JointPosterior, block: Block, node: Array) -> Conditional:
    """The block's prior, unless it is flat and cannot be drawn from."""
    with suppress(NotConjugateError):
        prior = block.condition(None, joint.factorized.at(node) if block in joint.varying else {})
        prior.require_determined()
        return prior
    return posterior
