"""Jointly Normal variables, with a known or conjugate variance."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import csr_array

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate import gamma
from bayes_ppl.conjugate.distributions import Distribution, Gamma, Normal, StudentT
from bayes_ppl.conjugate.least_squares import LeastSquares, QRFactor, merge
from bayes_ppl.conjugate.linear import LinearFit
from bayes_ppl.conjugate.row_stats import only
from bayes_ppl.errors import NotConjugateError
from bayes_ppl.graph.nodes import Variable
from bayes_ppl.model.view import ModelView
from bayes_ppl.posterior.blocks.base import (
    Block,
    Conditional,
    FactorValues,
    Pointwise,
    Summaries,
    Values,
    product_at,
    subtract_or_nan,
)
from bayes_ppl.posterior.blocks.design import Design, Layout
from bayes_ppl.posterior.blocks.equations import (
    Equation,
    LinearTerm,
    has_equation,
    has_normal_prior,
    layouts_of,
    read_equations,
)
from bayes_ppl.posterior.blocks.families import Prior
from bayes_ppl.posterior.statistics import SufficientStats

type Strata = list[tuple[tuple[int, ...], SufficientStats]]

# A prior's equation serves every node and every refit, always in one layout.
_PRIOR_STRATA: WeakKeyDictionary[Equation, Strata] = WeakKeyDictionary()


class LinearBlock(Block):
    """Variables that are jointly Normal, perhaps given one conjugate variance or precision."""

    stored_records: ClassVar = {"LeastSquares": LeastSquares, "Triangle": QRFactor}

    def __init__(
        self, shapes: Mapping[str, tuple[int, ...]], equations: Sequence[Equation], variance: Prior | None
    ) -> None:
        self.shapes, self.equations, self.variance = shapes, equations, variance
        #: The variables with a flat prior, which have no equation.
        self.flat = [name for name in shapes if name not in {equation.name for equation in equations}]
        self.layout = Layout.of(shapes, equations)
        self.designs = [Design(equation, self.layout) for equation in equations]
        self.names = (*shapes, *([variance.name] if variance else []))
        self.factors = tuple(f for part in (*equations, variance) if part for f in part.factors)
        self.data_factors = tuple(f for equation in equations if equation.outcome for f in equation.factors)
        is_independent = self.layout.size == self.layout.n_grouped and not variance
        self.coupled = () if is_independent or self.layout.size + bool(variance) == 1 else self.names
        self.has_statistics = all(design.compresses for design in self.designs if design.equation.outcome)
        rows = sum(self.layout.size + 1 if d.compresses else d.equation.rows for d in self.designs)
        self.width = rows * self.layout.n_columns

    @staticmethod
    def takes_prior(view: ModelView, variable: Variable) -> bool:
        return has_normal_prior(variable)

    @classmethod
    def claims(cls, view: ModelView, group: Sequence[Variable], children: Sequence[Variable]) -> bool:
        # Normal data on one variance, or on nothing conjugate at all, are compressed here too.
        is_small = sum(map(view.graph.size, group)) <= 1 and bool(children)
        return any(map(has_normal_prior, group)) or (
            is_small and all(has_equation(view, x) for x in children)
        )

    @classmethod
    def read(
        cls, view: ModelView, group: Sequence[Variable], children: Sequence[Variable]
    ) -> Sequence[Block]:
        shapes = {x.name: view.graph.shape(x) for x in group if has_normal_prior(x)}
        return [cls(shapes, *read_equations(view, group, children))]

    def layouts(self) -> dict[str, str]:
        return layouts_of(self.names, self.equations)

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

    block: LinearBlock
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
        prior = self.block.variance
        return prior and gamma.update(prior.at(self.at, ()), self._residuals)

    def log_evidence(self) -> Array:
        prior = self.block.variance
        spread = -self.fit.squares / 2
        if prior:
            spread = only(prior.is_valid(self.at), gamma.log_evidence(prior.at(self.at, ()), self._residuals))
        return only(self.log_constant > -np.inf, self.log_constant + self.fit.log_volume + spread)

    def marginal(self, name: str) -> Distribution:
        block = self.block
        if name not in block.shapes:
            assert block.variance is not None
            return self.variance[(..., *[None] * len(block.variance.shape))]
        slot = self.block.layout.slots[name]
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
                index.ravel() + self.block.layout.slots[term.variable].start,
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
        theta = np.concatenate([np.zeros(0), *(np.ravel(values[name]) for name in self.block.layout.slots)])
        density, precision = -self.fit.log_volume, 1.0
        if prior := self.block.variance:
            value = np.ravel(values[prior.name])[0]
            density, precision = density + self.variance.logpdf(value), value**self._precision_exponent
        return density + self.fit.size / 2 * np.log(precision) - precision * self.fit.distance(theta) / 2

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Values:
        block, drawn = self.block, {}
        lead = np.broadcast_shapes(
            size + self.fit.squares.shape, self.variance.shape if self.variance else ()
        )
        deviation = self.fit.deviation(rng.standard_normal((*lead, self.fit.size)))
        if block.variance:
            value = np.asarray(self.variance.rvs(size, rng))
            drawn[block.variance.name] = value.reshape(lead + block.variance.shape)
            deviation = deviation * value[..., None] ** (-self._precision_exponent / 2)
        theta = self.fit.mean + deviation
        slots = self.block.layout.slots
        return drawn | {
            name: theta[..., slot].reshape(lead + block.shapes[name]) for name, slot in slots.items()
        }

    @property
    def _precision_exponent(self) -> float:
        return 1.0 if isinstance(self.variance, Gamma) else -1.0

    def require_determined(self, tolerance: float) -> None:
        block = self.block
        # A group's prior row is rotated out without cancellation, however tight it is.
        weak = self.fit.independence(from_groups=self.block.layout.grouped in block.flat) < tolerance
        if names := [name for name, slot in self.block.layout.slots.items() if weak[..., slot].any()]:
            raise NotConjugateError(
                f"The posterior is improper: with flat priors on {list(block.flat)}, the data do not "
                f"determine {names} (collinear columns, an empty group or too few rows). Use proper priors."
                if block.flat
                else f"No exact posterior: the columns of {names} are collinear, and their priors too wide "
                "to tell them apart in double precision. Drop a column or narrow the priors."
            )

    def pointwise(self, name: str) -> Iterator[Pointwise]:
        for design in self.block.designs:
            outcome = design.equation.outcome
            if outcome is None or outcome.name != name:
                continue
            columns, groups, constants = design.rows_at(self.at)
            # An MvNormal row is several rows of the equation, left out together.
            together = design.equation.rows // len(outcome.values)
            residuals, leverage = self.fit.influence(columns, groups, together)
            shares, directions = np.linalg.eigh(np.nan_to_num(leverage))
            squares = np.vecmat(residuals, directions) ** 2
            constant = constants.reshape(*constants.shape[:-1], -1, together).sum(axis=-1)
            left_out, left_in = (
                constant + _scaled_normal(self.variance, spread, squares, is_left_out)
                for spread, is_left_out in ((subtract_or_nan(np.ones(()), shares), True), (1 + shares, False))
            )
            yield Pointwise(outcome, left_out, left_in)


def _scaled_normal(variance: Any, spread: Array, squares: Array, is_left_out: bool) -> Array:
    """``spread`` is one less the leverage for a row left out, and one more for a row left in."""
    volume = np.log(spread).sum(axis=-1) / (2 if is_left_out else -2)
    row = gamma.Events(np.asarray(spread.shape[-1] / 2), (squares / spread).sum(axis=-1) / 2)
    if variance is None:
        return volume - row.exposure
    alpha, beta = variance.alpha[..., None], variance.beta[..., None]
    if is_left_out:
        alpha, beta = subtract_or_nan(alpha, row.count), subtract_or_nan(beta, row.exposure)
    return volume + gamma.log_evidence(type(variance)(alpha, beta), row)


LinearSolver = lambda block: block  # noqa: E731  # OLD NAME
