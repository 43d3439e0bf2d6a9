"""The model's own log density, as PyMC writes it, and the one guard that holds other numbers against it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.graph.logp import log_gammas, logp_expression, without_rows
from bayes_ppl.graph.nodes import Variable
from bayes_ppl.graph.vectorized import VectorizedFunction, join_nodes, split_nodes
from bayes_ppl.model.parameters import Parameters
from bayes_ppl.model.view import ModelView

#: Values by name, each with a leading axis of points; or ``(m, d)`` nodes that hold the inputs in order.
type Points = Mapping[str, Array] | Array

# A relative change of about a hundred units in the last place.
_LAST_DIGITS = 2e-14
# One random nudge may run along a ridge, where it changes nothing.
_NUDGES = 4


@dataclass(frozen=True)
class Tolerance:
    """How far two log densities may differ. ``relative`` is a share of the sum of the terms' magnitudes."""

    absolute: float
    relative: float


#: A formula in double precision, or a value that was stored.
CLOSED_FORM = Tolerance(1e-9, 1e-10)
#: A likelihood from sufficient statistics, up to a constant that may be far larger than what is left.
REDUCED = Tolerance(1e-3, 1e-9)
#: Compiled code, in which PyTensor folds small constants in single precision.
COMPILED = Tolerance(1e-3, 1e-6)


class LogDensity:
    """The sum of some terms of a model, without missing outcomes, at many points at once.

    A term is a variable, a potential or any other expression; by default all of the model's own. The
    ``inputs`` default to the free variables that the terms need, and may include observed ones. If they are
    ``Parameters``, points are unconstrained and the density includes the Jacobian.
    """

    def __init__(
        self,
        view: ModelView,
        terms: Sequence[Variable] | None = None,
        inputs: Sequence[Variable] | Parameters | None = None,
    ) -> None:
        model = view.model
        self._view, self._given = view, inputs
        self.terms = [*model.basic_RVs, *model.potentials] if terms is None else list(terms)
        self.graph, self._substitutes = view.graph.with_inputs({}), {}
        varying = [] if inputs is None or isinstance(inputs, Parameters) else inputs
        #: The log density of each element of each term.
        self.expressions = [self._expression(term, term in varying) for term in self.terms]
        if isinstance(inputs, Parameters):
            self.graph = self.graph.with_inputs(dict(zip(inputs.inputs, inputs.shapes, strict=True)))
            self.expressions += inputs.log_jacobians.values()
            self.inputs, self._substitutes = inputs.inputs, inputs.constrained
        elif inputs is None:
            used = frozenset().union(*map(self.graph.sources, self.expressions))
            self.inputs = [rv for rv in model.free_RVs if rv in used]
        else:
            self.inputs = list(inputs)

    def _expression(self, term: Variable, is_input: bool) -> Variable:
        view = self._view
        if term not in view.model.rvs_to_values:
            return term
        if term not in view.observed or is_input:
            return logp_expression(view.model, term, term)
        values, outcome = view.observed[term], term.type()
        gaps = np.isnan(values) if values.dtype.kind == "f" else np.array(False)
        if gaps.any():  # Any possible outcome can stand in for a missing one, since its logp is dropped.
            values = np.where(gaps, values[~gaps][0] if not gaps.all() else 1, values)
        self.graph.fix(outcome, values.astype(np.int64, copy=False) if "int" in term.dtype else values)
        logp = logp_expression(view.model, term, outcome)
        return without_rows(logp, term, gaps) if gaps.any() else logp

    def function(self, expressions: Sequence[Variable], gradient: bool = False) -> VectorizedFunction:
        """Other expressions of the same inputs."""
        return VectorizedFunction(self.graph, self.inputs, expressions, self._substitutes, gradient)

    @cached_property
    def _function(self) -> VectorizedFunction:
        return self.function(self.expressions)

    @cached_property
    def _gradient(self) -> VectorizedFunction:
        return self.function(self.expressions, gradient=True)

    def __call__(self, points: Points) -> Array:
        """The total at each point: -inf where the density is zero, NaN where it is unknown."""
        arguments = self._arguments(points)
        return _total(
            [np.zeros(len(arguments[0]) if arguments else 1), *self._function(*arguments, summed=True)]
        )

    def elements(self, points: Points) -> list[Array]:
        """The log density of each element of each term, behind the axis of points."""
        return self._function(*self._arguments(points))[: len(self.terms)]

    def summands(self, points: Points) -> list[Array]:
        """The log density of each term at each point."""
        return self._function(*self._arguments(points), summed=True)[: len(self.terms)]

    def gradient(self, nodes: Array) -> Array:
        """The derivatives at ``(m, d)`` unconstrained nodes, in the same shape."""
        return join_nodes(self._gradient(*self._arguments(nodes), summed=True)[len(self.expressions) :])

    def _arguments(self, points: Points) -> list[Array]:
        if isinstance(points, Mapping):
            return [np.asarray(points[x.name]) for x in self.inputs]
        return split_nodes(points, [self.graph.shape(x) for x in self.inputs])

    def offset(
        self, points: Points, claimed: Array, tolerance: Tolerance, up_to_constant: bool = False
    ) -> float | None:
        """The guard: by how much this density exceeds the ``claimed`` values, or None if they do not match.

        The offset is zero unless ``up_to_constant``, and NaN if no point is possible.
        """
        arguments = self._arguments(points)
        sums = self._function(*arguments, summed=True)
        totals, claimed = np.broadcast_arrays(_total(sums), claimed)
        possible = np.isfinite(totals)
        if np.any(possible != np.isfinite(claimed)):
            return None
        if not possible.any():
            return np.nan
        gaps = totals[possible] - claimed[possible]

        def within(size: Array | float, rounding: Array | float = 0.0) -> float | None:
            slack = np.broadcast_to(tolerance.absolute + tolerance.relative * size + rounding, possible.shape)
            offset = float(gaps[slack[possible].argmin()]) if up_to_constant else 0.0
            return offset if np.all(abs(gaps - offset) <= slack[possible]) else None

        # The sums are no larger than their elements together, so most checks pass without holding those.
        if (found := within(sum(map(abs, sums)))) is not None:
            return found
        logps = self._function(*arguments)
        return within(sum(_by_point(abs(x)) for x in logps), self._rounding(arguments, logps))

    def _rounding(self, arguments: Sequence[Array], logps: Sequence[Array]) -> Array:
        """How much the last digits of the inputs and log-gammas matter; for data at 1e9 ± 1 that is a lot."""
        rng = np.random.default_rng(0)

        def nudged(x: Array) -> Array:
            return x * (1 + rng.choice([-_LAST_DIGITS, _LAST_DIGITS], x.shape)) if x.dtype.kind == "f" else x

        outcomes = {
            x.name: nudged(values) for x, values in self._view.observed.items() if "int" not in x.dtype
        }
        other = LogDensity(self._view.with_outcomes(outcomes), self.terms, self._given)
        change = np.zeros(len(logps[0]))
        for _ in range(_NUDGES):
            with np.errstate(invalid="ignore"):
                pairs = zip(logps, other._function(*map(nudged, arguments)), strict=True)
                change = np.maximum(change, sum(_finite_size(after - before) for before, after in pairs))
        rows = max(logp[0].size for logp in logps)
        gammas = self.function(log_gammas(self.expressions))(*arguments)
        cancelled = [rows / x[0].size * _finite_size(x) for x in gammas if x.size]
        return np.asarray(change + _LAST_DIGITS / 2 * sum(cancelled))


def _by_point(values: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return values.sum(axis=tuple(range(1, values.ndim)))


def _finite_size(values: Array) -> Array:
    return _by_point(np.where(np.isfinite(values), abs(values), 0))


def _total(sums: Sequence[Array]) -> Array:
    """Outside one term's support, the others may be anything."""
    stacked = np.array(sums, float)
    # An infinite density tells nothing: mostly the mass within a truncation has underflowed.
    stacked[stacked == np.inf] = np.nan
    with np.errstate(invalid="ignore"):
        return np.where((stacked == -np.inf).any(axis=0), -np.inf, stacked.sum(axis=0))
