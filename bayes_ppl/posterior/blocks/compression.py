"""Compressing the rows of an observed equation, where nonconjugate variables only rescale whole columns."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from math import prod

import numpy as np

from bayes_ppl.arrays import Array, batches, distinct_rows
from bayes_ppl.conjugate.least_squares import CompressedRows
from bayes_ppl.conjugate.special import LOG_2PI
from bayes_ppl.graph.cumulative import Summed
from bayes_ppl.graph.polynomial import Power
from bayes_ppl.posterior.blocks.equations import MOST_STRATA, Equation, LinearTerm
from bayes_ppl.posterior.statistics import SufficientStats

# Rows are compressed in runs of about this many numbers, which fit the cache.
_VALUES_AT_ONCE = 500_000
# Merging the factors of two runs costs about as much for each column as compressing this many numbers.
_VALUES_PER_COLUMN = 100


def compresses(equation: Equation) -> bool:
    """Whether the equation is of data that statistics can stand for."""
    return bool(equation.outcome and not equation.stand_in) and all(
        factor.size <= MOST_STRATA and factor.index.shape[1:] <= (1,) for factor in _stratifying(equation)
    )


def _stratifying(equation: Equation) -> list[Power]:
    """The factors whose elements tell the strata apart."""
    of_terms = (f for term in equation.terms for f in term.factors if not term.scales_columns(f))
    return [*of_terms, *equation.noise.factors]


def leading_variable(shapes: Mapping[str, tuple[int, ...]], equations: Sequence[Equation]) -> str | None:
    """The variable whose columns come first in saved statistics: the largest of which no row holds two."""
    single = {name: prod(shape) for name, shape in shapes.items() if prod(shape) > 1}
    used = set()
    for equation in equations:
        seen = set()
        for term in equation.terms:
            if term.variable in seen or term.index.shape[1] > 1 or term.sums:
                single.pop(str(term.variable), None)
            seen.add(term.variable)
        used |= seen
    return max((name for name in single if name in used), key=single.__getitem__, default=None)


class Compression:
    """The columns in which one equation is stored.

    A *band* is a column for each element of a variable. Terms that are always rescaled alike share one. A
    *stratum* is the rows that hold the same element of each factor.
    """

    def __init__(
        self, equation: Equation, shapes: Mapping[str, tuple[int, ...]], leading: str | None
    ) -> None:
        self.equation = equation
        terms = sorted(equation.terms, key=lambda term: not (leading and term.variable == leading))
        starts: dict[Hashable, int] = {}
        #: The columns of each band, a term that it holds, and the sums that it is of, if any.
        self.bands: list[tuple[slice, LinearTerm, Summed | None]] = []
        self._starts, self._width = {}, 1
        # Files of version 1 hold cumulative sums written out, so those terms have a plain band as well.
        for term, sums in [*((t, None) for t in terms), *((t, t.sums) for t in terms if t.sums)]:
            by_scalars = all(factor.size == 1 for factor in term.factors)
            alike = (term.variable, *((f.unknown, f.exponent) for f in term.factors)) if by_scalars else term
            if (alike, sums) not in starts:
                starts[alike, sums] = self._width
                self._width += prod(shapes[term.variable]) if term.variable else 1
                self.bands.append((slice(starts[alike, sums], self._width), term, sums))
            self._starts[term] = starts[alike, sums]

    def summarise(self) -> Iterator[tuple[tuple[int, ...], SufficientStats]]:
        """The statistics of each stratum, under the elements that it holds."""
        equation = self.equation
        indices = [factor.index.ravel() for factor in _stratifying(equation)]
        if not equation.rows:
            return
        if varying := [index for index in indices if len(index) > 1]:
            numbers, examples = distinct_rows(varying, equation.rows)
            strata = np.split(np.argsort(numbers, kind="stable"), np.bincount(numbers).cumsum()[:-1])
            for example, rows in zip(examples, strata, strict=True):
                yield tuple(int(index[example % len(index)]) for index in indices), self._summary(rows)
        else:
            yield tuple(int(index[0]) for index in indices), self._summary(None)

    def _summary(self, rows: Array | None) -> SufficientStats:
        equation = self.equation
        assert equation.outcome is not None
        count = equation.rows if rows is None else len(rows)
        repeats = equation.outcome.weights
        if len(repeats) > 1:
            repeats = np.repeat(repeats, equation.rows // len(repeats))
        sd, summands = equation.noise.coefficient, 1 + sum(term.index.shape[1] for term in equation.terms)
        # A run much shorter than the factor is wide would not shrink.
        shortest = self._width * max(4 * summands, _VALUES_PER_COLUMN)
        runs = batches(count, summands, max(_VALUES_AT_ONCE, shortest))
        weights = np.sqrt(repeats) / sd
        parts = [self._compress(run if rows is None else rows[run], weights) for run in runs]
        chosen = slice(None) if rows is None else rows
        log_constant = (equation.log_jacobian - np.log(sd) - LOG_2PI / 2) * repeats
        total, log_total = (
            float(np.broadcast_to(_pick(x, chosen), count).sum()) for x in (repeats, log_constant)
        )
        return SufficientStats(total, log_total, CompressedRows.merged(parts))

    def _compress(self, rows: slice | Array, weights: Array) -> CompressedRows:
        count = rows.stop - rows.start if isinstance(rows, slice) else len(rows)
        columns = (
            column
            for term, start in self._starts.items()
            for column in zip(
                (start + _pick(term.index, rows)).T, _pick(term.coefficient, rows).T, strict=True
            )
        )
        return CompressedRows.of(self._width, count, _pick(weights, rows), columns)


def _pick(values: Array, rows: slice | Array) -> Array:
    return values if len(values) == 1 else values[rows]
