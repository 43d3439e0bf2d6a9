"""Normal rows whose mean or sd switches at unknown change points, compressed for each place of those."""

from collections.abc import Collection
from dataclasses import replace
from functools import lru_cache

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.sparse_qr import triangular_factor
from bayes_ppl.conjugate.special import LOG_2PI
from bayes_ppl.graph.nodes import Variable, op_of
from bayes_ppl.model.view import ModelView, Obstacle
from bayes_ppl.posterior.blocks.base import FactorValues, log_precision, product_at
from bayes_ppl.posterior.blocks.equations import Equation, StandIn, read_variable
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
        found.append(replace(own, stand_in=_Segment(own, regime)))
    return found or [equation]


class _Segment(StandIn):
    """The triangular factor of the rows that are in a regime."""

    regime: Regime

    def __init__(self, equation: Equation, regime: Regime) -> None:
        self.regime, order = regime, regime.order
        columns, sd = equation.columns(), equation.noise.coefficient
        # As in ``CompressedRows``, the columns are kept about an origin, behind a column of the weights.
        self._origin = np.median(columns, axis=0)
        self._rows = (np.insert(columns - self._origin, 0, 1, axis=1) / sd[:, None])[order]
        constants = np.broadcast_to(equation.log_jacobian - np.log(sd) - LOG_2PI / 2, equation.rows)
        self._constants = np.cumulative_sum(constants[order], include_initial=True)
        self._factor = lru_cache(2**17)(self._factorise)
        pattern = np.tri(columns.shape[1], columns.shape[1] + 1, 1, bool).T
        super().__init__(equation, pattern, regime.factors + equation.factors)

    def _factorise(self, start: int, stop: int) -> Array:
        if stop - start <= _LONG:
            return triangular_factor(self._rows[start:stop])
        # The roundest binary number within the segment.
        digits = (start ^ (stop - 1)).bit_length() - 1
        middle = (stop - 1) >> digits << digits
        return triangular_factor(np.vstack([self._factor(start, middle), self._factor(middle, stop)]))

    def at(self, at: FactorValues) -> tuple[Array, Array, Array]:
        start, stop = self.regime.run(at)
        keys, numbers = np.unique(start * len(self._constants) + stop, return_inverse=True)
        factors = np.array([self._factor(*divmod(key, len(self._constants))) for key in keys.tolist()])
        rows = factors[..., 1:] + factors[..., :1] * self._origin
        logs = log_precision(1 / product_at(self.equation.noise.factors, at))[..., 0]
        constant = (
            self._constants[stop] - self._constants[start] + np.where(stop > start, (stop - start) * logs, 0)
        )
        return rows[numbers], stop - start, constant
