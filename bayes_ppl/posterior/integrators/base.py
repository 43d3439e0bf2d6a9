"""The protocol of integrators: each takes a log density, and gives weighted points."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.distributions import Distribution
from bayes_ppl.errors import NotConjugateError, listed_names

#: From ``(m, d)`` points to ``m`` log densities: -inf where the density is zero, NaN where it is unknown.
type LogDensityFunction = Callable[[Array], Array]
#: From ``(m, d)`` points to the conditional distribution of a variable at each, of shape ``(m, *shape)``.
type Components = Callable[[Array], Distribution]
#: Raises ``NotConjugateError``, with the reason, for an integrand that it cannot take or vouch for.
type Integrator = Callable[[Integrand], Integral]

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
    cached = lru_cache(6)(lambda data, shape: function(np.frombuffer(data).reshape(shape)))
    return lambda nodes: cached(np.asarray(nodes, float).tobytes(), nodes.shape)


def _no_limit(coordinate: Coordinate, log_mass: float) -> float:
    raise NotConjugateError(f"{coordinate.name!r} has no bounds to sum between.")


@dataclass(frozen=True)
class Prior:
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
    prior: Callable[[int], Prior | None] = lambda count: None
    #: For an unbounded count, a value beyond which the integral provably has less than a given log mass.
    count_limit: Callable[[Coordinate, float], float] = _no_limit


@dataclass(frozen=True)
class Estimate:
    """A value, which is inf or NaN if it does not exist, and its error."""

    value: Array
    error: Array


class Integral(ABC):
    """The normalised integrand, as weighted points."""

    #: What ``posterior.method`` shows.
    method: str
    #: The number of independent draws that would be as precise; infinite for a deterministic rule.
    ess: float = np.inf

    @property
    @abstractmethod
    def nodes(self) -> Array:
        """The points, of shape ``(m, d)``. They suit bounded functions; ``expect`` suits all."""

    @property
    @abstractmethod
    def weights(self) -> Array:
        """The weights of ``nodes``, which sum to one."""

    @property
    @abstractmethod
    def log_mass(self) -> float:
        """The logarithm of the integral."""

    @property
    @abstractmethod
    def error(self) -> float:
        """The largest error of a mean, in standard deviations."""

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

    def typical(self, count: int) -> Array:
        """Some nodes, spread evenly over the weight. They cost less than draws."""
        return self.nodes[np.searchsorted(np.cumsum(self.weights), (np.arange(count) + 0.5) / count)]

    @property
    def heaviest(self) -> Array:
        """The node with the most weight, of shape ``(1, d)``."""
        return self.nodes[[self.weights.argmax()]]
