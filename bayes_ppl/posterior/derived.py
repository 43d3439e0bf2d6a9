"""Marginals of Deterministics and of predicted variables: exact where their form allows, else from draws."""

from collections.abc import Hashable
from functools import cached_property
from math import prod

import numpy as np

from bayes_ppl.arrays import Array, require_memory
from bayes_ppl.conjugate.distributions import Beta, Discrete, Distribution, Gamma
from bayes_ppl.conjugate.distributions.difference import Difference, Ratio
from bayes_ppl.conjugate.distributions.empirical import Empirical, EmpiricalCounts
from bayes_ppl.conjugate.distributions.selected import take
from bayes_ppl.conjugate.distributions.transformed import (
    MONOTONE,
    Rescaled,
    Transformed,
    linear_fraction,
    power,
)
from bayes_ppl.graph.fractions import Fraction, Pick, denominators, read_fraction, read_function
from bayes_ppl.graph.nodes import Variable
from bayes_ppl.graph.vectorized import VectorizedFunction
from bayes_ppl.model.view import ModelView, Obstacle
from bayes_ppl.posterior.blocks.equations import LinearTerm, linear_terms, offset_at
from bayes_ppl.posterior.blocks.linear import LinearBlock, LinearPosterior
from bayes_ppl.posterior.draws import completed
from bayes_ppl.posterior.joint import JointPosterior

#: A marginal takes as many draws between these as keep the numbers computed under ``_USUAL_VALUES``.
FEWEST_DRAWS, MOST_DRAWS = 10_000, 100_000
_USUAL_VALUES = 10_000_000
# A variable of very many elements takes fewer, down to a thousand, to stay under this many numbers.
_MOST_VALUES = 50_000_000
# Any fixed seed gives the same answer on every call; an unusual one keeps clear of the user's own draws.
_SEED = 0xDE71FED


class DerivedMarginals:
    """Finds the marginal of any expression of a posterior's variables."""

    def __init__(self, joint: JointPosterior) -> None:
        self._joint, self._view = joint, joint.factorized.view
        self._predicted = joint.factorized.structure.predicted
        self._known: dict[Variable, Distribution | None] = {}

    def __call__(self, variable: Variable) -> Distribution:
        found = self._exact(variable)
        return self._simulated(variable) if found is None else take(found, self._broadcast(found, variable))

    def _broadcast(self, marginal: Distribution, variable: Variable) -> Array:
        """For each element of a variable, the position of that in its marginal."""
        positions = np.arange(prod(marginal.shape)).reshape(marginal.shape)
        return np.broadcast_to(positions, self._view.graph.shape(variable))

    def _exact(self, expression: Variable) -> Distribution | None:
        """The marginal if it needs no new draws. It may have fewer axes, and then broadcasts."""
        if expression not in self._known:
            self._known[expression] = self._find(expression)
        return self._known[expression]

    def _find(self, expression: Variable) -> Distribution | None:
        graph = self._view.graph
        if expression in self._view.model.free_RVs:
            return None if expression in self._predicted else self._joint.marginal(expression.name)
        sources = self._view.random_in([expression])
        # One discrete number may be rescaled, as a change point is to a year.
        is_count = (
            len(sources) == 1 and "int" in sources[0].dtype and not (expression.ndim or sources[0].ndim)
        )
        is_real = all("float" in x.dtype for x in (expression, *sources))
        if not sources or not (is_real or is_count) or any(x in self._predicted for x in sources):
            return None
        if is_real and (normal := _normal(self._joint, expression)):
            return normal
        fraction = read_fraction(graph, expression)
        picks = list(fraction.parts.values())
        if len(picks) == 2:
            return self._of_pair(fraction)
        if len(picks) != 1:
            return None
        [(key, pick)] = fraction.parts.items()
        if pick.source is expression:
            return self._of_function(expression)
        base = self._picked(pick)
        return base and _of_fraction(base, *_coefficients(fraction, key, None))

    def _picked(self, pick: Pick) -> Distribution | None:
        whole = self._exact(pick.source)
        return whole and take(whole, np.asarray(self._broadcast(whole, pick.source).ravel()[pick.positions]))

    def _of_function(self, expression: Variable) -> Distribution | None:
        if not (found := read_function(self._view.graph, expression)):
            return None
        name, operand, exponent = found
        function = power(exponent) if exponent is not None and exponent.all() else MONOTONE.get(name)
        base = function and self._exact(operand)
        if not (function and base and _is_exact(base)) or np.any(base.support()[0] < function.lowest):
            return None
        return Transformed(base, function)

    def _of_pair(self, fraction: Fraction) -> Distribution | None:
        """A function of the difference or the ratio of two independent Beta, or Gamma, scalars."""
        (key, pick), (other_key, other_pick) = fraction.parts.items()
        for source, positions in (pick, other_pick):
            block = self._joint.block_of.get(source.name)
            if positions.size != 1 or not block or block.factors or source.name in block.coupled:
                return None
            if not isinstance(self._exact(source), Beta | Gamma):
                return None
        if pick.source is other_pick.source and pick.positions.item() == other_pick.positions.item():
            return None
        first, second = (self._picked(Pick(x.source, x.positions.reshape(()))) for x in (pick, other_pick))
        assert isinstance(first, Beta | Gamma) and isinstance(second, Beta | Gamma)
        # Under a tiny prior a value may lie closer to a bound than a float can, which defeats the quadrature.
        shapes = [x.alpha if isinstance(x, Gamma) else min(x.alpha, x.beta) for x in (first, second)]
        if type(first) is not type(second) or min(shapes) < 0.5:
            return None
        a, b, c, d = _coefficients(fraction, key, other_key)
        shift, divisor = (x.get(None, np.zeros(())) for x in (fraction.numerator, fraction.denominator))
        if fraction.is_sum and np.all(a == -b):
            return _of_fraction(Difference(first, second), a, shift, c, divisor)
        if shift.any() or divisor.any():
            return None
        if not d.any():  # The ratio that the expression is affine in has its moments in closed form.
            return _of_fraction(Ratio(second, first), b, a, d, c)
        return _of_fraction(Ratio(first, second), a, b, c, d)

    @cached_property
    def _parameter_draws(self) -> dict[str, Array]:
        width = sum(map(self._view.graph.size, self._view.model.free_RVs))
        width += sum(block.width for block in self._joint.varying)
        count = int(np.clip(_USUAL_VALUES // max(width, 1), _fewest_draws(width), MOST_DRAWS))
        return self._joint.draw(count, np.random.default_rng(_SEED))

    @cached_property
    def _all_draws(self) -> dict[str, Array]:
        """With the predicted variables, which PyMC draws one at a time, and so more slowly."""
        count = _fewest_draws(sum(map(self._view.graph.size, self._view.model.free_RVs)))
        drawn = {name: x[:count] for name, x in self._parameter_draws.items()}
        names = [rv.name for rv in self._view.model.free_RVs]
        return completed(self._joint.factorized, drawn, names, count, np.random.default_rng(_SEED + 1))

    def _simulated(self, variable: Variable) -> Distribution:
        view, size = self._view, self._view.graph.size(variable)
        kind = Empirical if "float" in variable.dtype else EmpiricalCounts
        inputs = view.random_in([variable])
        if not inputs:
            return kind(np.asarray(view.graph.value(variable), float)[None])
        drawn = self._parameter_draws if set(inputs).isdisjoint(self._predicted) else self._all_draws
        count = max(_USUAL_VALUES // max(size, 1), _fewest_draws(size))
        values = [drawn[rv.name][:count] for rv in inputs]
        require_memory(4 * len(values[0]), {variable.name: (size,)})  # Sorting them takes three more copies.
        [draws] = VectorizedFunction(view.graph, inputs, [variable])(*values)
        has_pole = _has_pole(view, variable, inputs, values)
        return kind(draws.astype(float, copy=False), source_ess=self._joint.ess, has_pole=has_pole)


def _fewest_draws(width: int) -> int:
    return int(np.clip(_MOST_VALUES // max(width, 1), 1000, FEWEST_DRAWS))


def _is_exact(marginal: Distribution) -> bool:
    """Whether it has a density, and does not rest on draws."""
    return (
        _is_exact(marginal.base)
        if isinstance(marginal, Rescaled)
        else getattr(marginal, "ess", np.inf) == np.inf and not isinstance(marginal, Discrete)
    )


def _coefficients(fraction: Fraction, first: Hashable, second: Hashable) -> list[Array]:
    """Those of two parts in the numerator, and then in the denominator."""
    sums = (fraction.numerator, fraction.denominator)
    return [np.asarray(terms.get(key, 0.0)) for terms in sums for key in (first, second)]


def _of_fraction(base: Distribution, a: Array, b: Array, c: Array, d: Array) -> Distribution | None:
    """``(a base + b) / (c base + d)``, if that is monotone on the base's support."""
    slope = a * d - b * c
    if not np.all(np.isfinite(slope) & (slope != 0)):
        return None
    if not c.any() and np.all(a == d) and not b.any():
        return base
    if not c.any() and isinstance(base, Discrete):
        order = slice(None, None, int(np.sign(slope).item()))
        return Discrete((b / d + a / d * base.values)[order], base.p[order])
    if not c.any():
        return Rescaled(base, b / d, a / d)
    if not (c.all() and _is_exact(base)):
        return None
    lower, upper = (c * end + d for end in base.support())
    sign = np.sign(np.sign(lower) + np.sign(upper))
    return Transformed(base, linear_fraction(sign * a, sign * b, sign * c, sign * d)) if sign.all() else None


def _has_pole(view: ModelView, variable: Variable, inputs: list[Variable], values: list[Array]) -> Array:
    """Which elements divide by something that changes sign when the draws are spread twice as wide."""
    shape = view.graph.shape(variable)
    found = np.zeros(shape, bool)
    if divisors := denominators(view.graph, variable):
        wider = [
            np.clip(2 * x - np.median(x[:1000], axis=0), *view.support(rv).box) if "float" in rv.dtype else x
            for rv, x in zip(inputs, values, strict=True)
        ]
        for x in VectorizedFunction(view.graph, inputs, divisors)(*wider):
            crosses = (x > 0).any(axis=0) & (x < 0).any(axis=0)
            found |= crosses if crosses.shape == shape else crosses.any()
    return found


def _normal(joint: JointPosterior, deterministic: Variable) -> Distribution | None:
    """The marginal of an expression that is affine in Normal variables, given the nonconjugate ones."""
    view = joint.factorized.view
    owners = {name: x for name, x in joint.block_of.items() if isinstance(x, LinearBlock)}
    normals = set(view.random_in([deterministic])).difference(joint.factorized.structure.nonconjugate)
    if any(x.name not in owners for x in normals):
        return None
    try:
        products = view.forms.read(deterministic).ravel().terms
        terms = [part for x in products for part in linear_terms(view, deterministic, x, normals, ())]
    except Obstacle:
        return None
    random = [term for term in terms if term.variable]
    blocks = list(dict.fromkeys(owners[str(term.variable)] for term in random))
    # An element that holds no Normal variable has no density, and Student-t sums have no closed form.
    rows = view.graph.size(deterministic)
    if not np.all(
        sum(block.varies([t for t in random if t.variable in block.names], rows) for block in blocks)
    ):
        return None
    if len(blocks) > 1 and any(block.variance for block in blocks):
        return None
    return _normal_marginal(joint, deterministic, terms, blocks)


def _normal_marginal(
    joint: JointPosterior, deterministic: Variable, terms: list[LinearTerm], blocks: list[LinearBlock]
) -> Distribution:
    shape = joint.factorized.view.graph.shape(deterministic)
    rows, factors = prod(shape), [factor for term in terms for factor in term.factors]
    combinations = {b: b.combinations([t for t in terms if t.variable in b.names], rows) for b in blocks}
    evaluate = joint.factorized.evaluator(factors)

    def components(nodes: Array) -> Distribution:
        at = evaluate(nodes)
        mean, spread = offset_at(terms, at), np.zeros(rows)
        for block in blocks:
            posterior = joint.conditional(block, nodes)
            assert isinstance(posterior, LinearPosterior)
            own = posterior.moments(*combinations[block], at)
            mean, spread = mean + own[0], spread + own[1]
        assert isinstance(posterior, LinearPosterior)
        return posterior.distribution(mean, spread, shape)

    if not factors and all(block in joint.fixed_blocks for block in blocks):
        return components(np.zeros((1, 0)))
    width = sum(b.width + len(matrix.value) + rows for b, (matrix, _) in combinations.items())
    return joint.mixture(deterministic.name or "a Deterministic", width, components)
