"""Normal rows whose mean or sd switches at unknown change points, compressed for each place of those."""

from collections.abc import Collection
from dataclasses import replace
from functools import lru_cache

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.sparse_qr import triangular_factor
from bayes_ppl.conjugate.special import LOG_2PI
from bayes_ppl.graph.nodes import Variable, op_of
from bayes_ppl.graph.polynomial import Power
from bayes_ppl.model.view import ModelView, Obstacle
from bayes_ppl.posterior.blocks.base import FactorValues, Monomial, log_precision, product_at
from bayes_ppl.posterior.blocks.equations import Equation, read_variable
from bayes_ppl.posterior.blocks.regimes import Regime, read_regimes

# Longer segments are merged from parts, which many segments share.
_LONG = 2048


def split_by_regime(
    view: ModelView, equation: Equation, normals: Collection[Variable], others: Collection[Variable]
) -> list[Equation]:
    """An observed equation once for each regime, if each is a plain regression on a segment of the rows."""
    child, found = view.model[equation.name], []
    if not equation.outcome or op_of(child).ndim_supp:
        return [equation]
    for settings, fixed in read_regimes(view, child):
        try:
            [own] = read_variable(fixed, child, normals, others)
        except Obstacle:
            return [equation]
        regime = Regime(settings, equation.outcome)
        indices = [*(term.index for term in own.terms), *(factor.index for factor in own.factors)]
        is_short = sum(term.index.shape[1] for term in own.terms) ** 2 < own.rows
        is_plain = own.variance is equation.variance and all(np.all(x == x[:1]) for x in indices)
        if regime.order is None or not (is_short and is_plain):
            return [equation]
        found.append(replace(own, regime=regime))
    return found or [equation]


class Segment:
    """The rows of one regime. At each node their triangular factor stands for them, as ``equation``."""

    def __init__(self, equation: Equation) -> None:
        assert equation.regime is not None
        self._regime, order, sd = equation.regime, equation.regime.order, equation.noise.coefficient
        columns = np.hstack(
            [np.broadcast_to(t.coefficient, (equation.rows, t.index.shape[1])) for t in equation.terms]
        )
        # As in ``CompressedRows``, the columns are kept about an origin, behind a column of the weights.
        self._origin = np.median(columns, axis=0)
        self._rows = (np.insert(columns - self._origin, 0, 1, axis=1) / sd[:, None])[order]
        constants = np.broadcast_to(equation.log_jacobian - np.log(sd) - LOG_2PI / 2, equation.rows)
        self._constants = np.cumulative_sum(constants[order], include_initial=True)
        self._factor = lru_cache(2**17)(self._factorise)

        def first_row(factors: tuple[Power, ...]) -> tuple[Power, ...]:
            return tuple(replace(factor, index=factor.index[:1]) for factor in factors)

        cells = np.arange(self._rows.shape[1] * columns.shape[1]).reshape(-1, columns.shape[1])
        ends = np.cumsum([term.index.shape[1] for term in equation.terms])
        terms = tuple(
            replace(
                term,
                coefficient=(own // columns.shape[1] <= own[:1] + 1) * 1.0,
                index=term.index[:1],
                factors=(*first_row(term.factors), Power(self, cells.size, own)),
            )
            for term, own in zip(equation.terms, np.split(cells, ends[:-1], axis=1), strict=True)
        )
        noise = Monomial(np.ones(1), first_row(equation.noise.factors))
        #: Its rows count as no observations, since ``at`` gives their number and their constant.
        self.equation = replace(
            equation, rows=len(cells), terms=terms, noise=noise, log_jacobian=np.zeros(1), freedom=0.0
        )

    def _factorise(self, start: int, stop: int) -> Array:
        if stop - start <= _LONG:
            return triangular_factor(self._rows[start:stop])
        # The roundest binary number within the segment.
        digits = (start ^ (stop - 1)).bit_length() - 1
        middle = (stop - 1) >> digits << digits
        return triangular_factor(np.vstack([self._factor(start, middle), self._factor(middle, stop)]))

    def at(self, at: FactorValues) -> tuple[Array, Array, Array]:
        """By node: the factor's entries, the number of rows, and their log density at zero residuals."""
        start, stop = self._regime.run(at)
        keys, numbers = np.unique(start * len(self._constants) + stop, return_inverse=True)
        factors = np.array([self._factor(*divmod(key, len(self._constants))) for key in keys.tolist()])
        entries = (factors[..., 1:] + factors[..., :1] * self._origin).reshape(len(keys), -1)
        logs = log_precision(1 / product_at(self.equation.noise.factors, at))[..., 0]
        constant = (
            self._constants[stop] - self._constants[start] + np.where(stop > start, (stop - start) * logs, 0)
        )
        return entries[numbers], stop - start, constant
