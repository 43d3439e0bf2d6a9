"""Linear equations as matrices, compressed where the nonconjugate variables only rescale whole columns."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from math import prod
from operator import add

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.least_squares import Groups, LeastSquares, QRFactor
from bayes_ppl.conjugate.special import LOG_2PI
from bayes_ppl.errors import NotConjugateError
from bayes_ppl.graph.polynomial import Power
from bayes_ppl.posterior.blocks.base import FactorValues, product_at
from bayes_ppl.posterior.blocks.equations import Equation, LinearTerm
from bayes_ppl.posterior.statistics import SufficientStats

MOST_DENSE = 3000
# Rows are split by the elements of their factors if no factor has more elements than this.
_MOST_STRATA = 16
_CELLS_AT_ONCE = 200_000


@dataclass(frozen=True)
class Layout:
    """Where each variable stands in θ: first the grouped one, if there is one, then the dense ones."""

    grouped: str | None
    slots: Mapping[str, slice]
    size: int

    @classmethod
    def of(cls, shapes: Mapping[str, tuple[int, ...]], equations: Sequence[Equation]) -> "Layout":
        """Take as grouped the largest variable of which no row holds two elements."""
        sizes = {name: prod(shape) for name, shape in shapes.items()}

        def summands(name: str, equation: Equation) -> int:
            return sum(term.index.shape[1] for term in equation.terms if term.variable == name)

        single = [n for n in sizes if sizes[n] > 1 and {summands(n, e) for e in equations} - {0} == {1}]
        grouped = max(single, key=sizes.__getitem__, default=None)
        names = sorted(sizes, key=lambda name: name != grouped)
        ends = np.cumsum([sizes[name] for name in names]).tolist()
        slots = {name: slice(end - sizes[name], end) for name, end in zip(names, ends, strict=True)}
        layout = cls(grouped, slots, sum(sizes.values()))
        if layout.n_columns - 1 > MOST_DENSE:
            raise NotConjugateError(
                f"No exact posterior: {names[bool(grouped) :]} hold {layout.n_columns - 1:,} jointly Normal "
                f"coefficients. The limit is {MOST_DENSE:,}, besides one variable indexed by group; "
                "bp.sample takes any model."
            )
        return layout

    @property
    def n_grouped(self) -> int:
        """The number of elements of the grouped variable."""
        return self.slots[self.grouped].stop if self.grouped else 0

    @property
    def n_columns(self) -> int:
        """One for each dense element, and a last one for the offset."""
        return self.size - self.n_grouped + 1

    def columns(self, variable: str | None) -> slice:
        """The columns of a dense variable, or of the offset."""
        slot = self.slots[variable] if variable else slice(self.size, self.size + 1)
        return slice(slot.start - self.n_grouped, slot.stop - self.n_grouped)


class Design:
    """One equation within a layout."""

    def __init__(self, equation: Equation, layout: Layout) -> None:
        self.equation, self._layout = equation, layout
        self._grouped = next((t for t in equation.terms if t.variable and t.variable == layout.grouped), None)
        self._dense = [term for term in equation.terms if term is not self._grouped]
        self.compresses = all(factor.size <= _MOST_STRATA for factor in equation.factors)

    @cached_property
    def _bands(self) -> dict[LinearTerm, slice]:
        """The stored columns of each dense term. Terms that are always rescaled alike share theirs."""
        shared: dict[Hashable, slice] = {}
        bands, end = {}, 0
        for term in self._dense:
            by_scalars = all(factor.size == 1 for factor in term.factors)
            key = (term.variable, *((f.unknown, f.exponent) for f in term.factors)) if by_scalars else term
            if key not in shared:
                columns = self._layout.columns(term.variable)
                shared[key] = slice(end, end := end + columns.stop - columns.start)
            bands[term] = shared[key]
        return bands

    def summarise(self) -> Iterator[tuple[tuple[int, ...], SufficientStats]]:
        """Compress the rows, apart for each combination of the factors' elements."""
        equation = self.equation
        width = max((band.stop for band in self._bands.values()), default=0)
        step = max(_CELLS_AT_ONCE // (width + 1), 4 * width, self._layout.n_grouped)
        for stratum, rows in self._strata():
            count = equation.rows if rows is None else len(rows)
            pieces = (slice(start, min(start + step, count)) for start in range(0, count, step))
            yield (
                stratum,
                reduce(add, (self._compress(p if rows is None else rows[p], width) for p in pieces)),
            )

    def _strata(self) -> Iterator[tuple[tuple[int, ...], Array | None]]:
        factors = self.equation.factors
        if not self.equation.rows:
            return
        if all(len(factor.index) == 1 for factor in factors):
            yield tuple(int(factor.index[0]) for factor in factors), None
            return
        code = np.zeros(self.equation.rows, int)
        for factor in factors:
            if len(factor.index) > 1:
                _, code = np.unique(code * factor.size + factor.index, return_inverse=True)
        for value in range(code.max() + 1):
            rows = np.flatnonzero(code == value)
            yield tuple(int(_pick(factor.index, rows[:1])[0]) for factor in factors), rows

    def _compress(self, rows: slice | Array, width: int) -> SufficientStats:
        count = rows.stop - rows.start if isinstance(rows, slice) else len(rows)
        columns = np.zeros((count, width), order="F")
        for term, band in self._bands.items():
            add_summands(columns[:, band], _pick(term.coefficient, rows), _pick(term.index, rows))
        groups = None
        if grouped := self._grouped:
            index, loading = (_pick(x, rows)[:, 0] for x in (grouped.index, grouped.coefficient))
            groups = self._groups(index, loading, count)
        sd = _pick(self.equation.noise.coefficient, rows)
        repeats = _pick(self.equation.outcome.weights, rows) if self.equation.outcome else np.ones(1)
        log_constant = (_pick(self.equation.log_jacobian, rows) - np.log(sd) - LOG_2PI / 2) * repeats
        total, log_total = (float(np.broadcast_to(x, count).sum()) for x in (repeats, log_constant))
        return SufficientStats(total, log_total, LeastSquares.of(columns, np.sqrt(repeats) / sd, groups))

    def _groups(self, index: Array, loading: Array, count: int) -> Groups:
        by_row = np.broadcast_to(loading, (*loading.shape[:-1], count))
        return Groups(np.broadcast_to(index, count), by_row, self._layout.n_grouped)

    def rescaled(
        self, stratum: Sequence[int], summary: SufficientStats, at: FactorValues, anchor: Array
    ) -> tuple[QRFactor, Array]:
        """The compressed rows at some nodes, in θ less an ``anchor``, and their log constant."""
        elements, layout = iter(stratum), self._layout

        def scale(factors: Sequence[Power]) -> Array:
            return product_at(
                tuple(replace(factor, index=np.array([next(elements)])) for factor in factors), at
            )

        scales = {term: scale(term.factors) for term in self.equation.terms}
        sd = scale(self.equation.noise.factors)
        nodes = np.broadcast_shapes(*(value.shape[:-1] for value in (sd, anchor, *scales.values())))
        stored = summary.statistic.triangle()
        bands = {band.start: (term, band) for term, band in self._bands.items()}.values()
        point = np.zeros((*nodes, stored.rest.shape[-1]))
        for term, band in bands:
            point[..., band] = scales[term] * (
                anchor[..., layout.columns(term.variable)] if term.variable else 1
            )

        def mixed(matrix: Array, residual: Array) -> Array:
            columns = np.zeros((*nodes, len(matrix), layout.n_columns))
            columns[..., -1] = residual / sd
            for term, band in bands:
                if term.variable:
                    columns[..., layout.columns(term.variable)] += (
                        matrix[:, band] * (scales[term] / sd)[..., None]
                    )
            return columns

        diagonal = stored.diagonal * (scales[self._grouped] / sd if self._grouped else 1)
        cross, rest = map(mixed, (stored.cross, stored.rest), summary.statistic.residuals(point))
        return QRFactor(diagonal, cross, rest), summary.log_constant - summary.rows * _log_or_inf(sd[..., 0])

    def rows_at(self, at: FactorValues) -> tuple[Array, Groups | None, Array]:
        """Every row at some nodes, divided by its sd: columns, groups, and each row's log constant."""
        equation = self.equation
        sd = equation.noise.at(at)
        scales = {term: product_at(term.factors, at) / sd for term in equation.terms}
        nodes = np.broadcast_shapes(sd.shape[:-1], *(value.shape[:-1] for value in scales.values()))
        columns = np.zeros((*nodes, equation.rows, self._layout.n_columns))
        for term in self._dense:
            target = columns[..., self._layout.columns(term.variable)]
            add_summands(target, term.coefficient * scales[term][..., None], term.index)
        groups = None
        if grouped := self._grouped:
            groups = self._groups(
                grouped.index[:, 0], grouped.coefficient[:, 0] * scales[grouped], equation.rows
            )
        return (
            columns,
            groups,
            equation.log_jacobian - _log_or_inf(sd) - LOG_2PI / 2 + np.zeros(equation.rows),
        )


def add_summands(columns: Array, coefficient: Array, index: Array) -> None:
    """Add summand k of row i to ``columns[..., i, index[i, k]]``."""
    rows = np.arange(columns.shape[-2])
    for k in range(index.shape[1]):
        if len(index) == 1:
            columns[..., index[0, k]] += coefficient[..., k]
        else:
            columns[..., rows, index[:, k]] += coefficient[..., k]


def _pick(values: Array, rows: slice | Array) -> Array:
    return values if len(values) == 1 else values[rows]


def _log_or_inf(sd: Array) -> Array:
    """An sd that is not positive has density zero, as in PyMC."""
    return np.log(np.where(sd > 0, sd, np.inf))
