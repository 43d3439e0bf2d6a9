"""Jointly Normal variables, with a known or conjugate variance."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import csr_array

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate import gamma
from bayes_ppl.conjugate.distributions import Distribution, Gamma, Normal, StudentT
from bayes_ppl.conjugate.least_squares import QRFactor, merge
from bayes_ppl.conjugate.linear import LinearFit
from bayes_ppl.conjugate.row_stats import only
from bayes_ppl.errors import NotConjugateError
from bayes_ppl.posterior.blocks.base import Conditional, Solver, Summaries, Values
from bayes_ppl.posterior.blocks.design import Design, Layout
from bayes_ppl.posterior.blocks.records import Equation, FactorValues, LinearBlock, LinearTerm, product_at
from bayes_ppl.posterior.statistics import SufficientStats

type Strata = list[tuple[tuple[int, ...], SufficientStats]]

# A prior's equation serves every node and every refit, always in one layout.
_PRIOR_STRATA: WeakKeyDictionary[Equation, Strata] = WeakKeyDictionary()


class LinearSolver(Solver):
    """Stacks the rows of priors and data, and factorises them at each node."""

    def __init__(self, block: LinearBlock) -> None:
        self.block, self.layout = block, Layout.of(block)
        self.designs = [Design(equation, self.layout) for equation in block.equations]
        self.names = (*block.shapes, *([block.variance.name] if block.variance else []))
        is_independent = self.layout.size == self.layout.n_grouped and not block.variance
        self.coupled = () if is_independent or self.layout.size + bool(block.variance) == 1 else self.names
        self.has_statistics = all(design.compresses for design in self.designs if design.equation.outcome)
        rows = sum(self.layout.size + 1 if d.compresses else d.equation.rows for d in self.designs)
        self.width = rows * self.layout.n_columns

    def summarise(self) -> Summaries:
        return {
            (design.equation.name, stratum): summary
            for design in self.designs
            if design.compresses and design.equation.outcome
            for stratum, summary in design.summarise()
        }

    def condition(self, summaries: Summaries | None, at: FactorValues) -> "LinearPosterior":
        rough = self._solve(summaries, at, np.zeros(self.layout.n_columns - 1))
        if not (all(design.compresses for design in self.designs) and rough.fit.has_large_offset()):
            return rough
        # Solving again about the first answer recovers the digits that the offset took.
        return self._solve(summaries, at, np.nan_to_num(rough.fit.dense_mean(), posinf=0, neginf=0))

    def _solve(self, summaries: Summaries | None, at: FactorValues, anchor: Array) -> "LinearPosterior":
        layout = self.layout
        empty = np.zeros((layout.n_grouped, layout.n_columns))
        triangles, log_constant, rows = [QRFactor(empty[:, 0], empty, empty[:0])], np.zeros(()), 0.0
        for design in self.designs:
            if design.compresses:
                for stratum, summary in _strata_of(design, summaries or {}):
                    triangle, constant = design.rescaled(stratum, summary, at, anchor)
                    triangles.append(triangle)
                    log_constant, rows = log_constant + constant, rows + summary.rows
            elif summaries is not None or design.equation.outcome is None:
                columns, groups, constants = design.rows_at(at)
                triangles.append(QRFactor.of(columns, groups))
                log_constant, rows = log_constant + constants.sum(axis=-1), rows + design.equation.rows
        # The empty triangle only matters when no row holds the grouped variable.
        is_needed = not any(triangle.diagonal.size for triangle in triangles[1:])
        return LinearPosterior(
            self, at, LinearFit(merge(triangles[not is_needed :]), anchor), log_constant, rows
        )


def _strata_of(design: Design, summaries: Summaries) -> Strata:
    equation = design.equation
    if equation.outcome:
        return [(stratum, summary) for (name, stratum), summary in summaries.items() if name == equation.name]
    if equation not in _PRIOR_STRATA:
        _PRIOR_STRATA[equation] = list(design.summarise())
    return _PRIOR_STRATA[equation]


@dataclass(frozen=True, eq=False)
class LinearPosterior(Conditional):
    """A Normal over θ; with a conjugate variance, a Student-t."""

    solver: LinearSolver
    at: FactorValues
    fit: LinearFit
    log_constant: Array
    rows: float

    @property
    def _residuals(self) -> gamma.Events:
        """What is left for the variance once θ is integrated out."""
        return gamma.Events(np.asarray(max(self.rows - self.fit.size, 0) / 2), self.fit.squares / 2)

    @cached_property
    def variance(self) -> Any:
        """The posterior of the conjugate variance or precision as a scalar, or None."""
        prior = self.solver.block.variance
        return prior and gamma.update(prior.at(self.at, ()), self._residuals)

    def log_evidence(self) -> Array:
        prior = self.solver.block.variance
        spread = -self.fit.squares / 2
        if prior:
            spread = only(prior.is_valid(self.at), gamma.log_evidence(prior.at(self.at, ()), self._residuals))
        return only(self.log_constant > -np.inf, self.log_constant + self.fit.log_volume + spread)

    def marginal(self, name: str) -> Distribution:
        block = self.solver.block
        if name not in block.shapes:
            assert block.variance is not None
            return self.variance[(..., *[None] * len(block.variance.shape))]
        slot = self.solver.layout.slots[name]
        return self.distribution(self.fit.mean[..., slot], self.fit.variances(slot), block.shapes[name])

    def moments(self, terms: Sequence[LinearTerm], rows: int, at: FactorValues) -> tuple[Array, Array]:
        """The mean of a sum of terms by row, and its variance when the conjugate one is 1."""
        combinations = []
        for term in terms:
            assert term.variable is not None
            coefficient, index = (
                np.broadcast_to(x, (rows, x.shape[1])) for x in (term.coefficient, term.index)
            )
            cells = (
                np.repeat(np.arange(rows), index.shape[1]),
                index.ravel() + self.solver.layout.slots[term.variable].start,
            )
            matrix = csr_array((coefficient.ravel(), cells), shape=(rows, self.fit.size))
            combinations.append((product_at(term.factors, at), matrix))
        return self.fit.moments(combinations)

    def distribution(self, mean: Array, spread: Array, shape: tuple[int, ...]) -> Distribution:
        """The marginals that have these ``moments``."""
        parameters = [mean, np.sqrt(spread)]
        if self.variance:
            alpha, beta = self.variance.alpha[..., None], self.variance.beta[..., None]
            parameters = [2 * alpha, mean, np.sqrt(spread * beta / alpha)]
        shaped = (value.reshape(value.shape[:-1] + shape) for value in np.broadcast_arrays(*parameters))
        return StudentT(*shaped) if self.variance else Normal(*shaped)

    def log_density(self, values: Values) -> Array:
        theta = np.concatenate([np.zeros(0), *(np.ravel(values[name]) for name in self.solver.layout.slots)])
        density, precision = -self.fit.log_volume, 1.0
        if prior := self.solver.block.variance:
            value = np.ravel(values[prior.name])[0]
            density, precision = density + self.variance.logpdf(value), value**self._precision_exponent
        return density + self.fit.size / 2 * np.log(precision) - precision * self.fit.distance(theta) / 2

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Values:
        block, drawn = self.solver.block, {}
        lead = np.broadcast_shapes(
            size + self.fit.squares.shape, self.variance.shape if self.variance else ()
        )
        deviation = self.fit.deviation(rng.standard_normal((*lead, self.fit.size)))
        if block.variance:
            value = np.asarray(self.variance.rvs(size, rng))
            drawn[block.variance.name] = value.reshape(lead + block.variance.shape)
            deviation = deviation * value[..., None] ** (-self._precision_exponent / 2)
        theta = self.fit.mean + deviation
        slots = self.solver.layout.slots
        return drawn | {
            name: theta[..., slot].reshape(lead + block.shapes[name]) for name, slot in slots.items()
        }

    @property
    def _precision_exponent(self) -> float:
        return 1.0 if isinstance(self.variance, Gamma) else -1.0

    def require_determined(self, tolerance: float) -> None:
        block = self.solver.block
        # A group's prior row is rotated out without cancellation, however tight it is.
        weak = self.fit.independence(from_groups=self.solver.layout.grouped in block.flat) < tolerance
        if names := [name for name, slot in self.solver.layout.slots.items() if weak[..., slot].any()]:
            raise NotConjugateError(
                f"The posterior is improper: with flat priors on {list(block.flat)}, the data do not "
                f"determine {names} (collinear columns, an empty group or too few rows). Use proper priors."
                if block.flat
                else f"No exact posterior: the columns of {names} are collinear, and their priors too wide "
                "to tell them apart in double precision. Drop a column or narrow the priors."
            )
