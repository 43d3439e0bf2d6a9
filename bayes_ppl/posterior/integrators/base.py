"""The protocol of integrators: each takes an ``Integrand`` and gives an ``Integral``, or refuses."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from bayes_ppl.arrays import BATCH_VALUES, Array, batches
from bayes_ppl.conjugate.distributions import Distribution
from bayes_ppl.errors import NotConjugateError, listed_names
from bayes_ppl.progress import with_progress

#: From ``(m, d)`` points to ``m`` log densities: -inf where the density is zero, NaN where it is unknown.
type LogDensityFunction = Callable[[Array], Array]
#: From ``(m, d)`` points to the conditional distribution of a variable at each, of shape ``(m, *shape)``.
type Components = Callable[[Array], Distribution]

#: The error that exact posteriors aim for: in sds for moments, and absolute for probabilities and log mass.
TOLERANCE = 1e-6


@dataclass(frozen=True)
class Coordinate:
    """One scalar unknown: its label, the interval it lies in, and a value that its prior finds plausible."""

    name: str
    lower: float
    upper: float
    start: float
    discrete: bool = False


def listed_variables(coordinates: Sequence[Coordinate]) -> str:
    """The names of the variables that some coordinates belong to, for a message."""
    return listed_names(dict.fromkeys(x.name.partition("[")[0] for x in coordinates))


def remembering[T](function: Callable[[Array], T]) -> Callable[[Array], T]:
    """The function with its last answers kept. Moments, CDFs and each variable ask at the same nodes."""
    # Six cover a lattice, its refinements and the single nodes that are asked about in between.
    cached = lru_cache(6)(lambda data, shape: function(np.frombuffer(data).reshape(shape)))
    return lambda nodes: cached(np.asarray(nodes, float).tobytes(), nodes.shape)


def in_batches[T](
    function: Callable[[Array], T], points: Array, width: int, task: str = "", values: int = BATCH_VALUES
) -> list[T]:
    """The results for runs of points that each take ``width`` numbers. A ``task`` shows a progress bar."""
    runs = list(batches(len(points), width, values))
    if len(runs) <= 1:
        return [function(points)]
    return [function(points[rows]) for rows in (with_progress(runs, task) if task else runs)]


def _no_limit(coordinate: Coordinate, log_mass: float) -> float:
    raise NotConjugateError(f"{coordinate.name!r} has no bounds to sum between.")


@dataclass(frozen=True)
class PriorDraws:
    """The unknowns before the data, with draws as ``(m, d)`` points that are NaN if unknown."""

    draws: Array
    log_density: LogDensityFunction
    #: The components of mixture priors, each as a column, a centre and a width.
    components: Sequence[tuple[int, float, float]] = ()
    #: Values of any column at which the likelihood may have a peak too narrow for the draws to hit.
    landmarks: Sequence[float] = ()


@dataclass(frozen=True)
class Integrand:
    """An unnormalised log density of points, whose columns are the ``coordinates``."""

    log_density: LogDensityFunction
    coordinates: Sequence[Coordinate]
    #: Why these unknowns have no closed form, for the message of a refusal.
    cause: str = ""
    #: Why the unknowns do not fill the box of their coordinates, as those of a simplex do not.
    obstacle: str | None = None
    #: About how many numbers the density computes for one point.
    cost: int = 0
    #: Gives the log density for a sample of the rows, if all of them are too costly to search with.
    sketch: Callable[[], LogDensityFunction | None] = lambda: None
    #: Gives the prior, with that many draws.
    prior: Callable[[int], PriorDraws | None] = lambda count: None
    #: For an unbounded count, a value beyond which the integral provably has less than a given log mass.
    count_limit: Callable[[Coordinate, float], float] = _no_limit


@dataclass(frozen=True)
class Estimate:
    """A value, which is inf or NaN if it does not exist, and its error apart from any Monte Carlo error."""

    value: Array
    error: Array


class Integral(ABC):
    """The normalised integrand."""

    #: What ``posterior.method`` shows.
    method: str
    #: The number of independent draws that would be as precise; infinite for a deterministic rule.
    ess: float = np.inf
    #: The logarithm of the integral, and the largest error of a mean in standard deviations.
    log_mass: float
    error: float

    @property
    @abstractmethod
    def heaviest(self) -> Array:
        """The point with the most weight, of shape ``(1, d)``."""

    @abstractmethod
    def typical(self, count: int) -> Array:
        """Some points, spread evenly over the weight. They cost less than draws."""

    @abstractmethod
    def draw(self, n: int, rng: np.random.Generator) -> Array:
        """Independent draws, of shape ``(n, d)``."""

    @abstractmethod
    def expect(self, function: Callable[[Array], Array]) -> Estimate:
        """The mean of a function from ``(m, d)`` points to ``(m, *shape)`` values."""

    @abstractmethod
    def marginal(self, columns: Array) -> Distribution:
        """The distribution of ``point[columns]``, which has the shape of ``columns``."""

    @abstractmethod
    def mixture(self, components: Components, name: str) -> Distribution:
        """The average of ``components`` over the points. ``name`` is the variable's, for errors."""

    def checked_against(self, points: Array) -> "Integral":
        """This integral; or a new one, if the density at ``(m, d)`` points shows that it missed mass."""
        return self


class WeightedPoints(Integral):
    """An integral as a sum over ``(m, d)`` nodes, with weights that add up to one."""

    nodes: Array
    weights: Array

    @property
    def heaviest(self) -> Array:
        return self.nodes[[self.weights.argmax()]]

    def typical(self, count: int) -> Array:
        return self.nodes[np.searchsorted(np.cumsum(self.weights), (np.arange(count) + 0.5) / count)]

    def draw(self, n: int, rng: np.random.Generator) -> Array:
        return self.nodes[rng.choice(len(self.nodes), n, p=self.weights)]

    def expect(self, function: Callable[[Array], Array]) -> Estimate:
        # Every possible node counts, as the function may be vast where the weight is tiny.
        possible, total = np.flatnonzero(self.weights), np.zeros(np.shape(function(self.heaviest))[1:])
        for run in with_progress(list(batches(len(possible), total.size)), "Averaging"):
            total += np.tensordot(self.weights[possible[run]], function(self.nodes[possible[run]]), 1)
        return Estimate(total, np.zeros_like(total))
