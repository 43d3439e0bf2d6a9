"""What every kind of conjugate block offers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.distributions import Distribution
from bayes_ppl.posterior.blocks.records import FactorValues
from bayes_ppl.posterior.statistics import Key, SufficientStats

type Summaries = Mapping[Key, SufficientStats]
type Values = Mapping[str, Array]


class Conditional(ABC):
    """A block's posterior. If it depends on the remaining scalars, arrays have a leading axis of nodes."""

    @abstractmethod
    def log_evidence(self) -> Array:
        """The log density of all that depends on the block's variables, with those integrated out."""

    @abstractmethod
    def marginal(self, name: str) -> Distribution:
        """The distribution of one variable."""

    @abstractmethod
    def log_density(self, values: Values) -> Array:
        """The joint log density of the variables."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Values:
        """Joint draws; one for each node if ``size`` is empty."""

    def require_determined(self, tolerance: float) -> None:  # noqa: B027
        """Refuse a posterior that is improper, or too nearly so to compute. This takes one node."""


class Solver(ABC):
    """One block, laid out for repeated use."""

    #: The variables that it integrates out, and those of them whose elements depend on each other.
    names: tuple[str, ...]
    coupled: tuple[str, ...]
    #: Roughly the length of its largest array for one node.
    width: int
    #: False if some rows are needed afresh at every node.
    has_statistics = True

    @abstractmethod
    def summarise(self) -> Summaries:
        """Compress the observed rows."""

    @abstractmethod
    def condition(self, summaries: Summaries | None, at: FactorValues) -> Conditional:
        """The posterior given summaries of the data, or the prior given None."""


def sum_elements(values: Array, axes: int) -> Array:
    """Sum over the last ``axes`` axes, which leaves the nodes."""
    return np.sum(values, axis=tuple(range(-axes, 0)))
