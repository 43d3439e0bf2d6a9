"""What every kind of conjugate block offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import ClassVar

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.distributions import Distribution
from bayes_ppl.graph.nodes import Variable, distribution_name
from bayes_ppl.graph.polynomial import Power
from bayes_ppl.model.view import ModelView, Outcome
from bayes_ppl.posterior.statistics import Key, SufficientStats

type Summaries = Mapping[Key, SufficientStats]
type Values = Mapping[str, Array]
#: The values of expressions of the nonconjugate variables, each of shape (nodes, elements).
type FactorValues = Mapping[Variable, Array]

#: A subtraction that leaves less than this share of a number has lost too many digits.
LEAST_SHARE = 1e-8


def mismatch(parent: Variable, child: Variable) -> str:
    """The reason why a variable has no closed form, if that is the family of one that depends on it."""
    return (
        f"the {distribution_name(parent)} prior of '{parent.name}' is not conjugate to "
        f"the {distribution_name(child)} distribution of '{child.name}'"
    )


def product_at(factors: Iterable[Power], at: FactorValues) -> Array:
    """The product of the factors, of shape (nodes, rows), or just (1,) if there is none."""
    powers = [(at[factor.unknown].take(factor.index, axis=-1), factor.exponent) for factor in factors]
    values = [np.asarray(x, float) if exponent == 1 else x ** float(exponent) for x, exponent in powers]
    return reduce(np.multiply, values) if values else np.ones(1)


def log_precision(scales: Array) -> Array:
    """The log of ``1 / sd``. An sd that is not positive has density zero, as in PyMC."""
    return np.where((scales > 0) & (scales < np.inf), np.log(abs(scales)), -np.inf)


@dataclass(frozen=True, eq=False)
class Monomial:
    """Known numbers times powers of nonconjugate expressions: one value for each row, or one for all."""

    coefficient: Array
    factors: tuple[Power, ...] = ()

    def at(self, at: FactorValues) -> Array:
        """Its values, behind an axis of nodes if it has factors."""
        return self.coefficient * product_at(self.factors, at) if self.factors else self.coefficient


@dataclass(frozen=True)
class Pointwise:
    """The log predictive density of some rows, on the last axis: given the other rows, and given all.

    Leaving a row out is a subtraction. Where that cancels most digits the result is NaN, and the caller fits
    again without the row.
    """

    outcome: Outcome
    left_out: Array
    left_in: Array


def subtract_or_nan(whole: Array, part: Array | float) -> Array:
    """The difference, or NaN where rounding would dominate it."""
    return np.where(whole - part > LEAST_SHARE * whole, whole - part, np.nan)


class Block(ABC):
    """Variables that are integrated out together, with the data on them.

    A node is one value of all the nonconjugate variables. A block is read once and solved at many nodes.
    """

    #: What builds each of its sufficient statistics from its fields, by the name that it has in a file.
    stored_records: ClassVar[Mapping[str, Callable[..., object]]] = {}

    #: The variables that it integrates out, and those of them whose elements depend on each other.
    names: tuple[str, ...] = ()
    coupled: tuple[str, ...] = ()
    #: The nonconjugate expressions on which the block depends, and those on which its observed rows do.
    factors: tuple[Power, ...] = ()
    data_factors: tuple[Power, ...] = ()
    #: Roughly the length of its largest array for one node.
    width: int
    #: False if some rows are needed afresh at every node.
    has_statistics = True
    #: A block without variables that has the same evidence at less cost, if there is one.
    collapsed: "Block | None" = None

    @property
    def cost(self) -> int:
        """About how many numbers one node takes, by which a search decides how many to try."""
        return self.width

    @staticmethod
    @abstractmethod
    def takes_prior(view: ModelView, variable: Variable) -> bool:
        """Whether a free variable with this prior can belong to such a block."""

    @classmethod
    def claims(cls, view: ModelView, group: Sequence[Variable], children: Sequence[Variable]) -> bool:
        """Whether the group is a block of this kind or of none."""
        return any(cls.takes_prior(view, variable) for variable in group)

    @classmethod
    @abstractmethod
    def read(
        cls, view: ModelView, group: Sequence[Variable], children: Sequence[Variable]
    ) -> Sequence["Block"]:
        """The blocks of a claimed group. Raises ``Obstacle`` with the reason if it is not conjugate."""

    @abstractmethod
    def layouts(self) -> dict[str, str]:
        """By observed variable, what its statistics stand for. Only those of equal layout may be added."""

    def summarise(self) -> Summaries:
        """Compress the observed rows."""
        return {}

    @abstractmethod
    def condition(self, summaries: Summaries | None, at: FactorValues) -> "Conditional":
        """The posterior given summaries of the data, or the prior given None."""


class Conditional(ABC):
    """A block's posterior. If it depends on nonconjugate variables, arrays have a leading axis of nodes."""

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

    @abstractmethod
    def pointwise(self, name: str) -> Iterator[Pointwise]:
        """The predictive densities of the rows of an observed variable that this block holds."""

    def test_point(self, rng: np.random.Generator) -> Values:
        """One draw for the guard. A value that rounded onto the edge of its support is moved inside."""
        return {name: inside(value, self.marginal(name)) for name, value in self.draw(rng, ()).items()}

    def require_determined(self, accurately: bool = True) -> None:  # noqa: B027
        """At one node, refuse a posterior that is improper or, with ``accurately``, that rounding blurs."""


def inside(value: Array, distribution: Distribution) -> Array:
    """The nearest value at which PyMC's logp keeps its digits: off the edges, and far from overflow."""
    lower, upper = distribution.support()
    margin = 1e-4 if np.all(upper == 1) else 1e-30
    return np.clip(np.nan_to_num(value), np.maximum(lower + margin, -1e30), np.minimum(upper - margin, 1e30))


def sum_elements(values: Array, axes: int) -> Array:
    """Sum over the last ``axes`` axes, which leaves the nodes."""
    return np.sum(values, axis=tuple(range(-axes, 0)))
