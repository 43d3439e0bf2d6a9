"""The matrix of a linear block: the rows of its priors and data over θ, and how each node rescales them."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayes_ppl.arrays import Array, distinct_rows
from bayes_ppl.conjugate.least_squares import CompressedRows
from bayes_ppl.conjugate.linear import LinearFit
from bayes_ppl.conjugate.ridge import RotatedFit, Rotation, turned
from bayes_ppl.conjugate.sparse_qr import Elimination, ScaledMatrix
from bayes_ppl.conjugate.special import LOG_2PI
from bayes_ppl.graph.polynomial import Power
from bayes_ppl.posterior.blocks.base import FactorValues, log_precision
from bayes_ppl.posterior.blocks.compression import Compression
from bayes_ppl.posterior.blocks.coordinates import Coordinates
from bayes_ppl.posterior.blocks.equations import Equation, LinearTerm, StandIn
from bayes_ppl.posterior.statistics import SufficientStats


class Scales:
    """Numbers the distinct products of factors in a ``ScaledMatrix``, and evaluates them at nodes."""

    def __init__(self) -> None:
        self.count = 1
        self._products: list[tuple[slice, Sequence[Power]]] = []
        self._pairs: list[tuple[slice, Array, Array]] = []
        self._single: dict[Hashable, int] = {}

    def number(self, factors: Sequence[Power]) -> Array:
        """The number of the product for each element of the factors' indices, which broadcast."""
        if all(factor.index.size == 1 for factor in factors):
            key = tuple((f.unknown, f.index.item(), f.exponent) for f in factors)
            if key and key not in self._single:
                self._single[key] = self.count
                self._products.append(
                    (self._reserve(1), [replace(f, index=f.index.ravel()) for f in factors])
                )
            return np.array(self._single.get(key, 0))
        indices = np.broadcast_arrays(*(factor.index for factor in factors))
        numbers, examples = distinct_rows([index.ravel() for index in indices], indices[0].size)
        distinct = [replace(f, index=x.ravel()[examples]) for f, x in zip(factors, indices, strict=True)]
        new = self._reserve(len(examples))
        if len(examples):  # Where every outcome is missing, nothing varies by node.
            self._products.append((new, distinct))
        return new.start + numbers.reshape(indices[0].shape)

    def multiply(self, first: Array, second: Array) -> Array:
        """The numbers of the products of two arrays of scales."""
        numbers, both = first + second, np.flatnonzero((first > 0) & (second > 0))
        if len(both):
            pairs, inverse = np.unique(first[both] * self.count + second[both], return_inverse=True)
            left, right = np.divmod(pairs, self.count)
            self._pairs.append((new := self._reserve(len(pairs)), left, right))
            numbers[both] = new.start + inverse
        return numbers

    def _reserve(self, count: int) -> slice:
        self.count += count
        return slice(self.count - count, self.count)

    def at(self, at: FactorValues) -> Array:
        """Every scale, of shape (scales, nodes). There is one node if nothing varies."""
        scales = np.ones((self.count, len(at[self._products[0][1][0].unknown]) if self._products else 1))
        for rows, factors in self._products:
            for factor in factors:
                values = np.asarray(at[factor.unknown].T[factor.index], float)
                scales[rows] *= values if factor.exponent == 1 else values**factor.exponent
        for rows, left, right in self._pairs:
            np.multiply(scales[left], scales[right], out=scales[rows])
        return scales


def matrix_of(
    terms: Iterable[LinearTerm], rows: int, coordinates: Coordinates, scales: Scales
) -> ScaledMatrix:
    """The sum of some terms, by row."""
    shape, row = (rows, coordinates.size + 1), np.arange(rows)[:, None]
    parts = (
        coordinates.place(
            t.variable, t.sums, ScaledMatrix.of(shape, row, t.index, t.coefficient, scales.number(t.factors))
        )
        for t in terms
    )
    return ScaledMatrix.total(shape, list(parts))


@dataclass(frozen=True, eq=False)
class Residuals:
    """Standard Normal residuals ``weight * scales[noise] * (matrix @ θ + levels * (origin @ θ))``."""

    matrix: ScaledMatrix
    weight: Array
    noise: Array
    #: By row, the log density at zero apart from the scale, and how many observations it counts as.
    log_constant: Array
    count: Array
    is_data: bool
    #: Compressed rows are stored about an origin.
    levels: Array | None = None
    origin: ScaledMatrix | None = None

    @classmethod
    def of_rows(cls, equation: Equation, coordinates: Coordinates, scales: Scales) -> "Residuals":
        """Every row of an equation."""
        sd = equation.noise.coefficient
        log_constant = equation.log_jacobian - equation.freedom * (np.log(sd) + LOG_2PI / 2)
        by_row = 1 / sd, scales.number(_reciprocal(equation.noise.factors)), log_constant, equation.freedom
        weight, noise, log_constant, count = (np.full(equation.rows, x) for x in by_row)
        matrix = matrix_of(equation.terms, equation.rows, coordinates, scales)
        return cls(matrix, weight, noise, log_constant, count, equation.outcome is not None)

    @classmethod
    def of_summary(
        cls,
        compression: Compression,
        stratum: Sequence[int],
        summary: SufficientStats,
        coordinates: Coordinates,
        scales: Scales,
    ) -> "Residuals":
        """The compressed rows of one stratum."""
        equation, elements = compression.equation, iter(stratum)
        statistic: CompressedRows = summary.statistic

        def in_stratum(factors: Iterable[Power]) -> list[Power]:
            return [replace(factor, index=np.array(next(elements))) for factor in factors]

        held = {t: in_stratum(f for f in t.factors if not t.scales_columns(f)) for t in equation.terms}
        noise = scales.number(in_stratum(_reciprocal(equation.noise.factors)))
        # The origin goes through the same change of columns, as a last row.
        factor = statistic.matrix
        rows, width = factor.shape
        origin = ScaledMatrix.of((1, width), 0, np.arange(width), statistic.origin)
        stored = ScaledMatrix.stack([factor, origin], width)
        stored, parts = stored[stored.column.argsort(kind="stable")], []
        for band, term, sums in compression.bands:
            part = stored[slice(*stored.column.searchsorted([band.start, band.stop]))]
            column = part.column - band.start
            own = [replace(f, index=column) for f in term.factors if term.scales_columns(f)]
            part = replace(part, column=column, scale=part.scale + scales.number(held[term] + own))
            parts.append(coordinates.place(term.variable, sums, part))
        whole = ScaledMatrix.total((rows, coordinates.size + 1), parts)
        origin = whole[whole.row == rows]
        return cls(
            matrix=whole[whole.row < rows],
            weight=np.ones(rows),
            noise=np.full(rows, noise),
            log_constant=np.full(rows, summary.log_constant / rows),
            count=np.full(rows, summary.rows / rows),
            is_data=True,
            levels=statistic.weights,
            origin=replace(origin, shape=(1, whole.shape[1]), row=origin.row - rows),
        )

    def standardised(self, scales: Scales) -> ScaledMatrix:
        """The residuals as one matrix."""
        matrix, origin = self.matrix, self.origin
        if origin is not None and self.levels is not None:
            rows = np.flatnonzero(self.levels)[:, None]
            offsets = ScaledMatrix.of(
                matrix.shape, rows, origin.column, self.levels[rows] * origin.value, origin.scale
            )
            matrix = ScaledMatrix.total(matrix.shape, [matrix, offsets])
        scale = scales.multiply(matrix.scale, self.noise[matrix.row])
        return replace(matrix, value=matrix.value * self.weight[matrix.row], scale=scale)

    def at(self, scales: Array, theta: Array) -> Array:
        """The residuals at θ. A large offset that θ explains cancels before anything is rounded."""
        residuals = self.matrix.times(scales, theta[:, None])[:, 0]
        if self.origin is not None and self.levels is not None:
            residuals += self.levels[:, None] * self.origin.times(scales, theta[:, None])[:, 0]
        return residuals * self.weight[:, None] * scales[self.noise]


def _reciprocal(factors: Iterable[Power]) -> list[Power]:
    return [replace(factor, exponent=-factor.exponent) for factor in factors]


class Design:
    """The residuals of all priors and data, and the plan for factorising them at any node."""

    def __init__(
        self, parts: Sequence[Residuals], last: Array, scales: Scales, stand_ins: Sequence[StandIn]
    ) -> None:
        """The ``last`` columns are eliminated last, and end with the offsets."""
        self._last = last
        self.parts, self.scales, self.stand_ins = parts, scales, stand_ins
        self.matrix = ScaledMatrix.stack([part.standardised(scales) for part in parts], int(last[-1]) + 1)
        self.plan = Elimination(self.matrix, last)
        self._is_data = np.repeat([x.is_data for x in parts], [len(x.weight) for x in parts]).astype(bool)
        self._rotation = (
            Rotation.find(self.matrix, self.plan, self._is_data, last) if scales.count > 1 else None
        )
        if self._rotation:
            others = np.setdiff1d(np.arange(self.plan.size), np.append(self._rotation.columns, last))
            self._last = np.append(others, last)
            self.plan = Elimination(self._rotation.matrix, self._last)
        noise, count = (
            np.concatenate([[0], *x]) for x in ([p.noise for p in parts], [p.count for p in parts])
        )
        counts = np.bincount(noise, count)
        self._noises = np.flatnonzero(counts)
        self._counts = counts[self._noises]
        self._log_constant = sum(part.log_constant.sum() for part in parts)
        self._count = round(counts.sum())

    def at(self, at: FactorValues) -> tuple[Array, Array, Array]:
        """The scales, the number of observations with those of the priors, and the log density at zero."""
        values: dict[Any, Array] = dict(at)
        count, constant = np.asarray(self._count), self._log_constant
        for stand_in in self.stand_ins:
            entries, rows, own = stand_in.at(at)
            values[stand_in] = entries.reshape(len(entries), -1)
            count, constant = count + rows, constant + own
        scales = self.scales.at(values)
        return scales, count, constant + self._counts @ log_precision(scales[self._noises])

    def fit(self, scales: Array) -> LinearFit:
        """The Normal over θ at each node."""
        fit = partial(RotatedFit, self._rotation) if self._rotation else LinearFit
        rough = fit(self.plan, scales, None)
        if not rough.has_large_offset():
            return rough
        # Solving again about the first answer recovers the digits that the offset took.
        anchor = np.nan_to_num(rough.mean, posinf=0, neginf=0)
        offsets = np.vstack([part.at(scales, anchor) for part in self.parts])
        if self._rotation:
            offsets = turned(self._rotation.turns, offsets)
        return fit(self._anchored, np.vstack([scales, offsets]), anchor)

    @cached_property
    def _anchored(self) -> Elimination:
        """The plan with each row's offset as a scale of its own."""
        shape, rows = self.matrix.shape, np.arange(self.matrix.shape[0])
        offsets = ScaledMatrix.of(shape, rows, shape[1] - 1, 1, self.scales.count + rows)
        matrix = self._rotation.matrix if self._rotation else self.matrix
        slopes = matrix[matrix.column < shape[1] - 1]
        return Elimination(ScaledMatrix.total(shape, [slopes, offsets]), self._last)

    def column_lengths(self, scales: Array, is_flat: Array) -> Array:
        """At one node, the length of each column over the data; over the priors too where ``is_flat``."""
        matrix = self.matrix[self._is_data[self.matrix.row] | is_flat[self.matrix.column]]
        squares = (matrix.value * scales[matrix.scale, 0]) ** 2
        return np.sqrt(np.bincount(matrix.column, squares, matrix.shape[1]))
