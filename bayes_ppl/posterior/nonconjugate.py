"""The scalars that remain for quadrature: their ranges, and PyMC's own log density of them."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from pytensor.graph.traversal import ancestors
from pytensor.scalar import Exp, Pow, Sigmoid

from bayes_ppl.arrays import Array
from bayes_ppl.arviz_conventions import element_labels
from bayes_ppl.graph.evaluation import compile_graph
from bayes_ppl.graph.nodes import Variable, scalar_op
from bayes_ppl.graph.vectorized import VectorizedFunction, split_nodes
from bayes_ppl.model.reduction.likelihoods import constant_difference
from bayes_ppl.model.reduction.rules import Likelihood, logp_by_row, read_likelihood
from bayes_ppl.model.support import read_bounds, transform_cut
from bayes_ppl.model.view import ModelView

_log = logging.getLogger(__name__)

# With fewer rows, compressing a likelihood takes longer than it saves.
_MANY_ROWS = 1000
# Beyond this many rows, peaks are first sought with a sample of them.
_COSTLY, _SAMPLE = 8000, 1000


@dataclass(frozen=True)
class Axis:
    """One scalar: its label, the interval it lies in, and a value that its prior finds plausible."""

    name: str
    lower: float
    upper: float
    start: float


def read_scalars(view: ModelView, unknowns: Sequence[Variable], terms: Sequence[Variable]) -> "Scalars":
    """Free variables, and the variables and potentials whose logp depends on no other unknown."""
    axes: list[Axis] = []
    starts: dict[Variable, Array] = {}
    for variable in unknowns:
        lower, upper = read_bounds(view, variable)
        shape = view.graph.shape(variable)
        start = _inside(np.broadcast_to(_guess(view, variable, starts), shape).ravel(), lower, upper)
        starts[variable] = start.reshape(shape)
        axes += map(Axis, element_labels(variable.name, shape, (), {}), lower, upper, start)
    return Scalars(view, unknowns, terms, axes)


def _guess(view: ModelView, variable: Variable, earlier: dict[Variable, Array]) -> Array:
    """The user's initial value, or else the point at which PyMC would start."""
    initial = view.model.rvs_to_initial_values.get(variable)
    if not (initial is None or isinstance(initial, str | Variable)):
        return np.asarray(initial, float)
    # Any start will do, so a distribution without one is no obstacle.
    with suppress(Exception):
        function = compile_graph(list(earlier), [support_point(variable)], view.graph.value)
        return function(*earlier.values())[0]
    return np.zeros(())


def _inside(start: Array, lower: Array, upper: Array) -> Array:
    with np.errstate(invalid="ignore"):
        choices = [start, lower / 2 + upper / 2, lower + 1 + abs(lower), upper - 1 - abs(upper)]
        return np.select([(lower < x) & (x < upper) for x in choices], choices, 0.0)


@dataclass(frozen=True)
class _Term:
    """A log density, the sum of ``logp`` plus ``offset``; and its like for a sample of the rows."""

    logp: Variable
    offset: float = 0.0
    sample: Variable | None = None


def _sampled(likelihood: Likelihood) -> Variable | None:
    table = likelihood.table
    if len(table) <= _COSTLY:
        return None
    rows = np.random.default_rng(0).choice(len(table), _SAMPLE, replace=False)
    return likelihood.loaded(
        replace(table, keys=tuple(key[rows] for key in table.keys), values=table.values[rows])
    ).terms


class Scalars:
    """Functions of ``(m, d)`` nodes, whose columns are the unknowns' elements in order."""

    def __init__(
        self,
        view: ModelView,
        unknowns: Sequence[Variable],
        terms: Sequence[Variable],
        axes: Sequence[Axis],
    ) -> None:
        self.axes = axes
        self._view, self._unknowns = view, unknowns
        cuts = (transform_cut(view, unknown) for unknown in unknowns)
        parts = [*map(self._term, terms), *(_Term(cut) for cut in cuts if cut is not None)]
        #: The sum of the terms' logp.
        self.log_density = self._total([part.logp for part in parts], sum(part.offset for part in parts))
        #: The same from a sample of the rows, if there are too many to search with and they do not compress.
        self.sketch = None
        if any(part.sample is not None for part in parts):
            self.sketch = self._total(
                [part.logp if part.sample is None else part.sample for part in parts], 0
            )

    def function(self, expressions: Sequence[Variable]) -> VectorizedFunction:
        """From nodes to the value of each expression, with a leading axis of nodes."""
        return VectorizedFunction(self._view.graph, self._unknowns, expressions)

    def values(self, nodes: Array) -> dict[str, Array]:
        """The unknowns by name."""
        shapes = [self._view.graph.shape(unknown) for unknown in self._unknowns]
        return {x.name: value for x, value in zip(self._unknowns, split_nodes(nodes, shapes), strict=True)}

    def overflows(self, nodes: Array) -> Array:
        """At which nodes an exponential in the model leaves the range that floating point can work with."""
        return np.any([np.zeros(len(nodes)), *self._extremes(nodes, summed=True)], axis=0)

    @cached_property
    def _extremes(self) -> VectorizedFunction:
        model, graph, tests = self._view.model, self._view.graph, []
        for x in ancestors([*model.basic_RVs, *model.potentials]):
            op = scalar_op(x)
            if isinstance(op, Exp | Pow | Sigmoid) and set() < graph.sources(x) <= set(self._unknowns):
                # A power of a number that is zero or negative fails for a reason of its own.
                is_due = x.owner.inputs[0] > 0 if isinstance(op, Pow) else x >= 0
                tests.append(
                    is_due & ((x < 1e-150) | (x > (1 - 1e-15 if isinstance(op, Sigmoid) else 1e150)))
                )
        return self.function(tests)

    def _total(self, logps: Sequence[Variable], offset: float) -> Callable[[Array], Array]:
        function = self.function(logps)

        def total(nodes: Array) -> Array:
            sums = np.array([np.full(len(nodes), float(offset)), *function(nodes, summed=True)])
            # Outside one term's support, the others may be anything.
            with np.errstate(invalid="ignore"):
                return np.where((sums == -np.inf).any(axis=0), -np.inf, sums.sum(axis=0))

        return total

    def _term(self, term: Variable) -> _Term:
        model, graph = self._view.model, self._view.graph
        if term in model.potentials:
            return _Term(term)
        if term not in self._view.observed:
            return _Term(logp_by_row(model, term, {}))
        values = self._view.observed[term]
        gaps = np.isnan(values)
        # Any possible outcome can stand in for a missing one, since its logp is dropped.
        filled = np.where(gaps, values[~gaps][:1].sum(), values) if gaps.any() else values
        outcome = pt.constant(filled.astype(term.dtype, copy=False))
        logp = logp_by_row(model, term, {term: outcome})
        if gaps.any():
            return _Term(pt.switch(gaps.any(axis=tuple(range(-term.owner.op.ndim_supp, 0))), 0.0, logp))
        if values.size >= _MANY_ROWS and np.array_equal(values, graph.value(model.rvs_to_values[term])):
            try:
                return self._compressed(lambda: read_likelihood(model, term, graph), logp)
            except Exception:  # A model may hold any operation, and can always be scored as written.
                _log.debug("Cannot reduce %s", term.name, exc_info=True)
        return _Term(logp)

    def _compressed(self, read: Callable[[], Likelihood], logp: Variable) -> _Term:
        """The likelihood from sufficient statistics, if it has few and they agree with ``logp``."""
        likelihood = read()
        most = len(likelihood.table) / 2
        table = likelihood.table.compressed(most)
        if len(table) > most:
            return _Term(logp, sample=_sampled(likelihood))
        terms = likelihood.loaded(table).terms
        reduced = self.function([terms, abs(terms)])
        nodes = self._trial_nodes(lambda nodes: reduced(nodes, summed=True)[0])
        original = self.function([logp, abs(logp)])
        offset = constant_difference(*(np.transpose(f(nodes, summed=True)) for f in (original, reduced)))
        if offset is None or np.isnan(offset):
            return _Term(logp)
        # Loading a sample into this likelihood would change the terms, so it gets one of its own.
        again = read().loaded(table) if len(table) > _COSTLY else None
        return _Term(terms, offset, again and _sampled(again))

    def _trial_nodes(self, score: Callable[[Array], Array]) -> Array:
        """Three points of a random climb. The last is near the peak, where an offset is most precise."""
        rng = np.random.default_rng(0)
        lower, upper, best = np.transpose([(axis.lower, axis.upper, axis.start) for axis in self.axes])
        visited = [best]
        for _ in range(6):
            moves = rng.standard_normal((32, len(best))) * 10 ** rng.uniform(-1.5, 1.5, (32, 1))
            nodes = np.vstack([best, best + moves * (np.abs(best) + 0.1)])
            nodes = np.where((lower < nodes) & (nodes < upper), nodes, best)
            order = np.argsort(np.nan_to_num(score(nodes), nan=-np.inf))
            best, other = nodes[order[-1]], nodes[order[-8]]
        return np.array([*visited, other, best])
