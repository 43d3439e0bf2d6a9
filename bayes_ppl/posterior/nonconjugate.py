"""The nonconjugate variables: their ranges, and PyMC's own log density of the terms that hold no others."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.arviz_conventions import element_labels
from bayes_ppl.graph.drawing import Drawer, is_mixture
from bayes_ppl.graph.evaluation import compile_graph
from bayes_ppl.graph.logp import overflow_tests
from bayes_ppl.graph.nodes import Variable, distribution_name
from bayes_ppl.graph.pymc_internals import support_point
from bayes_ppl.graph.selection import is_discrete_only
from bayes_ppl.graph.vectorized import VectorizedFunction, split_nodes
from bayes_ppl.model.log_density import REDUCED, LogDensity
from bayes_ppl.model.reduction.likelihoods import Likelihood, read_likelihood
from bayes_ppl.model.view import ModelView
from bayes_ppl.posterior.integrators.base import Coordinate, LogDensityFunction, PriorDraws
from bayes_ppl.posterior.integrators.enumeration import MOST_STATES

_log = logging.getLogger(__name__)

# With fewer rows, compressing a likelihood takes longer than it saves. Counts repeat, so they gain sooner.
_MANY_ROWS, _MANY_COUNTS = 1000, 150
# From three scalars on, the density is asked for at least this many times as often.
_MORE_NODES = 4
# The most observed values of a mixture at which a peak is sought.
_MOST_LANDMARKS = 1000
# Beyond this many rows, peaks are first sought with a sample of them.
_COSTLY, _SAMPLE = 8000, 1000


def _read_coordinates(view: ModelView, unknowns: Sequence[Variable]) -> list[Coordinate]:
    coordinates: list[Coordinate] = []
    starts: dict[Variable, Array] = {}
    boxes: dict[Variable, tuple[Array, Array]] = {}
    for variable in unknowns:
        support, shape = view.support(variable), view.graph.shape(variable)
        boxes[variable] = _discrete_box(view, variable, boxes) if support.is_discrete else support.box
        lower, upper = map(np.ravel, boxes[variable])
        start = np.broadcast_to(_guess(view, variable, starts), shape).ravel()
        start = np.clip(start, lower, upper) if support.is_discrete else _inside(start, lower, upper)
        starts[variable] = start.reshape(shape).astype(variable.dtype)
        rows = zip(element_labels(variable.name, shape, (), {}), lower, upper, start, strict=True)
        coordinates += [Coordinate(*row, support.is_discrete) for row in rows]
    return coordinates


def _discrete_box(
    view: ModelView, variable: Variable, boxes: Mapping[Variable, tuple[Array, Array]]
) -> tuple[Array, Array]:
    """Bounds that hold for every value of earlier discrete unknowns, as for a second change point."""
    support, box = view.support(variable), list(view.support(variable).box)
    for side, end in enumerate(support.ends):
        if isinstance(end, Variable) and is_discrete_only(view.graph, end):
            parents = view.random_in([end])
            lower, upper = np.hstack([np.reshape(boxes.get(x, (-np.inf, np.inf)), (2, -1)) for x in parents])
            if np.prod(upper - lower + 1) <= MOST_STATES:
                states = np.indices((upper - lower + 1).astype(int)).reshape(len(lower), -1).T + lower
                [values] = VectorizedFunction(view.graph, parents, [end]).at_nodes(states)
                box[side] = np.broadcast_to(
                    values.max(axis=0) if side else values.min(axis=0), box[side].shape
                )
    return np.ceil(box[0]), np.floor(box[1])


def _why_not_a_box(view: ModelView, variable: Variable) -> str | None:
    support, name = view.support(variable), f"'{variable.name}' ({distribution_name(variable)})"
    if support.is_discrete:
        return None
    if support.has_point_mass:
        return f"The prior of {name} puts mass on single values, and quadrature needs a density."
    if support.constraint:
        return (
            f"{name} is constrained by {support.constraint}, and quadrature takes only scalars that range "
            "over intervals. Write it in such scalars (a Dirichlet of two is a Beta), or use bp.reference "
            "or bp.sample."
        )
    return None if np.all(np.less(*support.box)) else f"The bounds of {name} leave it no interval to lie in."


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
    """A log density, ``logp`` plus ``offset``. If its rows are many, ``sample`` scores a few of them."""

    logp: Variable
    rows: int = 1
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


class NonconjugateDensity:
    """Functions of ``(m, d)`` nodes, whose columns are the unknowns' elements in order."""

    def __init__(self, view: ModelView, unknowns: Sequence[Variable], terms: Sequence[Variable]) -> None:
        self._view, self._unknowns, self._terms = view, unknowns, terms
        #: Why a lattice cannot cover the unknowns, if so.
        self.obstacle = next(filter(None, (_why_not_a_box(view, x) for x in unknowns)), None)

    @cached_property
    def coordinates(self) -> list[Coordinate]:
        """The range and a starting value of each column."""
        return _read_coordinates(self._view, self._unknowns)

    @cached_property
    def cost(self) -> int:
        """About how many numbers ``log_density`` computes for one node."""
        return sum(part.rows for part in self._parts)

    def prior(self, count: int) -> PriorDraws:
        """Draws of the unknowns, and the places where mixtures may put a narrow peak."""
        graph, nodes, first = self._view.graph, np.full((count, len(self.coordinates)), np.nan), 0

        def value(x: Variable) -> Array:
            return self.function([x]).at_nodes(nodes)[0] if graph.sources(x) else graph.value(x)

        drawer, components = Drawer(graph, value, count), []
        for unknown in self._unknowns:
            columns = range(first, first := first + graph.size(unknown))
            # A flat prior has no draws. They only guide the search, which has a stand-in for them.
            with suppress(Exception), np.errstate(all="ignore"):
                if unknown in self._terms:
                    nodes[:, columns] = drawer.draw(unknown).reshape(count, -1)
                if is_mixture(unknown):
                    drawn = drawer.components(unknown).reshape(count, len(columns), -1)
                    low, centre, high = np.quantile(drawn, [0.16, 0.5, 0.84], axis=0)
                    components += [
                        (columns[i], x, (high - low)[i, k] / 2) for (i, k), x in np.ndenumerate(centre)
                    ]
        # A narrow component of a likelihood makes a spike in its location at every outcome.
        outcomes = [np.unique(x) for term, x in self._view.observed.items() if is_mixture(term)]
        landmarks = [x for values in outcomes for x in values[:: 1 + len(values) // _MOST_LANDMARKS]]
        return PriorDraws(nodes, lambda points: self._log_prior(points), components, landmarks)

    @cached_property
    def _log_prior(self) -> LogDensityFunction:
        return self._total(self._unknowns, 0)

    @cached_property
    def log_density(self) -> LogDensityFunction:
        """The sum of the terms' logp."""
        return self._total([part.logp for part in self._parts], sum(part.offset for part in self._parts))

    @cached_property
    def sketch(self) -> LogDensityFunction | None:
        """The same from a sample of the rows, if they are too many to search with and do not compress."""
        if all(part.sample is None for part in self._parts):
            return None
        return self._total([part.logp if part.sample is None else part.sample for part in self._parts], 0)

    def function(self, expressions: Sequence[Variable]) -> VectorizedFunction:
        """From the unknowns to the value of each expression."""
        return VectorizedFunction(self._view.graph, self._unknowns, expressions)

    def values(self, nodes: Array) -> dict[str, Array]:
        """The unknowns by name."""
        pieces = split_nodes(nodes, [self._view.graph.shape(unknown) for unknown in self._unknowns])
        return {
            x.name: piece.astype(np.int64) if "int" in x.dtype else piece
            for x, piece in zip(self._unknowns, pieces, strict=True)
        }

    def overflows(self, nodes: Array) -> Array:
        """At which nodes an exponential in the model leaves the range that floating point can work with."""
        return np.any([np.zeros(len(nodes)), *self._extremes.at_nodes(nodes, summed=True)], axis=0)

    @cached_property
    def _extremes(self) -> VectorizedFunction:
        return self.function(overflow_tests(self._view.graph, self._view.model, self._unknowns))

    def _total(self, terms: Sequence[Variable], offset: float) -> LogDensityFunction:
        density = LogDensity(self._view, terms, self._unknowns)
        return lambda nodes: density(nodes) + offset

    @cached_property
    def _parts(self) -> list[_Term]:
        cuts = (self._view.support(unknown).cut for unknown in self._unknowns)
        return [*map(self._term, self._terms), *(_Term(cut) for cut in cuts if cut is not None)]

    def compressed(self, term: Variable) -> tuple[Variable, float]:
        """A term for ``LogDensity``, from sufficient statistics where it has few, and a constant to add."""
        part = self._term(term)
        return part.logp, part.offset

    def _term(self, term: Variable) -> _Term:
        model, graph = self._view.model, self._view.graph
        values = self._view.observed.get(term, np.zeros(0))
        many = _MANY_COUNTS if "int" in term.dtype else _MANY_ROWS
        many //= _MORE_NODES if sum(map(graph.size, self._unknowns)) >= 3 else 1
        if values.size >= many and np.array_equal(values, graph.value(model.rvs_to_values[term])):
            try:
                return self._compressed(term)
            except Exception:  # A model may hold any operation, and can always be scored as written.
                _log.debug("Cannot reduce %s", term.name, exc_info=True)
        return _Term(term, max(values.size, graph.size(term)))

    def _compressed(self, term: Variable) -> _Term:
        """The likelihood from sufficient statistics, if it has few and they agree with its own logp."""
        read = partial(read_likelihood, self._view.model, term, self._view.graph)
        likelihood = read()
        most = len(likelihood.table) / 2
        table = likelihood.table.compressed(most)
        if len(table) > most:
            return _Term(term, len(likelihood.table), sample=_sampled(likelihood))
        terms = likelihood.loaded(table).terms
        reduced = self._total([terms], 0)
        nodes = self._trial_nodes(reduced)
        original = LogDensity(self._view, [term], self._unknowns)
        offset = original.offset(nodes, reduced(nodes), REDUCED, up_to_constant=True)
        if offset is None or np.isnan(offset):
            return _Term(term, len(likelihood.table))
        # Loading a sample into this likelihood would change the terms, so it gets one of its own.
        again = read().loaded(table) if len(table) > _COSTLY else None
        return _Term(terms, len(table), offset, again and _sampled(again))

    def _trial_nodes(self, score: Callable[[Array], Array]) -> Array:
        """Three points of a random climb. The last is near the peak, where an offset is most precise."""
        rng = np.random.default_rng(0)
        lower, upper, best = np.transpose([(axis.lower, axis.upper, axis.start) for axis in self.coordinates])
        start = best
        for _ in range(6):
            moves = rng.standard_normal((32, len(best))) * 10 ** rng.uniform(-1.5, 1.5, (32, 1))
            nodes = np.vstack([best, best + moves * (np.abs(best) + 0.1)])
            nodes = np.where((lower < nodes) & (nodes < upper), nodes, best)
            order = np.argsort(np.nan_to_num(score(nodes), nan=-np.inf))
            best, other = nodes[order[-1]], nodes[order[-8]]
        return np.array([start, other, best])
