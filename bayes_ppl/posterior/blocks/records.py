"""A model's conjugate parts as NumPy arrays, given the scalars that remain for quadrature."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from math import prod
from types import ModuleType
from typing import Any

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.distributions import Distribution, Wishart
from bayes_ppl.conjugate.row_stats import Link, RowStats
from bayes_ppl.graph.polynomial import Power
from bayes_ppl.model.view import Outcome

#: The flat value at each quadrature node of every expression of the remaining scalars, under opaque keys.
type FactorValues = Mapping[Any, Array]


def product_at(factors: tuple[Power, ...], at: FactorValues) -> Array:
    """The product of the factors, of shape (nodes, rows), or just (1,) if there is none."""
    product = np.ones(1)
    for factor in factors:
        product = product * at[factor.unknown][..., factor.index] ** factor.exponent
    return product


def _factors_of(*parts: Any) -> tuple[Power, ...]:
    return tuple(factor for part in parts for factor in part.factors)


@dataclass(frozen=True, eq=False)
class Given:
    """A number for each row, or one for all, that is known once the remaining scalars are."""

    coefficient: Array
    factors: tuple[Power, ...] = ()

    def at(self, at: FactorValues) -> Array:
        """Its values, behind an axis of nodes if it has factors."""
        return self.coefficient * product_at(self.factors, at) if self.factors else self.coefficient


@dataclass(frozen=True)
class Family:
    """A conjugate prior whose elements are updated one by one."""

    #: Has ``update(prior, statistics)`` and ``log_evidence(prior, statistics)``.
    formulas: ModuleType
    #: Builds the statistics from their fields.
    statistics: Callable[..., Any]
    #: How each field combines over rows.
    reducers: tuple[np.ufunc, ...]
    #: What a likelihood's parameter may be: θ or 1 - θ, a whole simplex, or a multiple of a power of θ.
    link: str


@dataclass(frozen=True, eq=False)
class Prior:
    """A variable whose prior is of a conjugate family."""

    name: str
    shape: tuple[int, ...]
    family: Family
    distribution: Callable[..., Distribution]
    parameters: tuple[Given, ...]

    def at(self, at: FactorValues, shape: tuple[int, ...] | None = None) -> Any:
        """The distribution, perhaps in another ``shape``, behind an axis of nodes if it depends on them."""
        shape = self.shape if shape is None else shape
        values = [
            _positive_or_nan(given.at(at)) if given.factors else given.at(at) for given in self.parameters
        ]
        *values, _ = np.broadcast_arrays(*values, np.empty(prod(shape)))
        return self.distribution(*(value.reshape(value.shape[:-1] + shape) for value in values))

    def compact_at(self, at: FactorValues) -> Any:
        """The distribution with axes of length one if all elements have the same, which saves work."""
        rows = (
            len(x)
            for given in self.parameters
            for x in (given.coefficient, *(f.index for f in given.factors))
        )
        return self.at(
            at, (1,) * len(self.shape) if max(rows) == 1 and self.family.link != "simplex" else None
        )

    def is_valid(self, at: FactorValues) -> Array:
        """Whether the parameters are positive, by node."""
        valid = [np.all(given.at(at) > 0, axis=-1) for given in self.parameters if given.factors]
        return np.all(valid, axis=0)


def _positive_or_nan(values: Array) -> Array:
    return np.where(values > 0, values, np.nan)


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows whose likelihood is conjugate to one variable."""

    #: Tells apart the samples into which one observed variable is split.
    part: int
    outcome: Outcome
    rule: Callable[..., RowStats]
    index: Array
    coefficient: Given
    known: tuple[Given, ...]

    def tally(self, at: FactorValues) -> RowStats:
        """What each row adds to the variable's statistics."""
        link = Link(self.index, self.coefficient.at(at))
        with np.errstate(all="ignore"):
            return self.rule(self.outcome.values, link, *(given.at(at) for given in self.known))

    @property
    def factors(self) -> tuple[Power, ...]:
        """How the rows depend on the remaining scalars."""
        return _factors_of(self.coefficient, *self.known)


@dataclass(frozen=True, eq=False)
class PairBlock:
    """A conjugate prior and the data on it."""

    prior: Prior
    samples: tuple[Sample, ...]

    @property
    def factors(self) -> tuple[Power, ...]:
        """How the block depends on the remaining scalars."""
        return _factors_of(*self.prior.parameters, *self.samples)


@dataclass(frozen=True, eq=False)
class LinearTerm:
    """``(coefficient * θ.flat[index]).sum(axis=1)`` times the factors. Without a variable, θ is one."""

    variable: str | None
    coefficient: Array
    index: Array
    factors: tuple[Power, ...]


def offset_at(terms: Iterable[LinearTerm], at: FactorValues) -> Array:
    """The sum of the terms that hold no variable."""
    offsets = (
        term.coefficient.sum(axis=1) * product_at(term.factors, at) for term in terms if not term.variable
    )
    return sum(offsets, np.zeros(1))


@dataclass(frozen=True, eq=False)
class Equation:
    """Rows whose terms sum to a Normal about zero: data less their mean, or a variable less its own."""

    name: str
    rows: int
    terms: tuple[LinearTerm, ...]
    #: The sd is ``noise``, times the root of the block's variance at ``variance_index`` if it has one.
    noise: Given
    variance_index: Array | None
    #: The log Jacobian of the map from the variable to these rows.
    log_jacobian: Array
    #: None for a prior.
    outcome: Outcome | None

    @property
    def factors(self) -> tuple[Power, ...]:
        """How the rows depend on the remaining scalars; those of the noise come last."""
        return _factors_of(*self.terms, self.noise)


@dataclass(frozen=True, eq=False)
class LinearBlock:
    """Variables that are jointly Normal, perhaps given one conjugate variance or precision."""

    shapes: Mapping[str, tuple[int, ...]]
    #: The variables with a flat prior, which have no equation.
    flat: tuple[str, ...]
    equations: tuple[Equation, ...]
    variance: Prior | None

    @property
    def factors(self) -> tuple[Power, ...]:
        """How the block depends on the remaining scalars."""
        return _factors_of(*self.equations, *(self.variance.parameters if self.variance else ()))


@dataclass(frozen=True, eq=False)
class GroupedNormalBlock(LinearBlock):
    """One mean and one variance for each group: every row touches the same element of both."""

    variance: Prior


@dataclass(frozen=True, eq=False)
class WishartBlock:
    """An unknown precision matrix, and perhaps a mean ``MvNormal(centre, tau=kappa * precision)``."""

    name: str
    prior: Wishart
    mean: str | None
    centre: Array
    kappa: float
    #: Each observed variable, less its mean if that is known.
    samples: tuple[Outcome, ...]
    factors: tuple[Power, ...] = ()


type Block = PairBlock | LinearBlock | WishartBlock
