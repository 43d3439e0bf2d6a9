"""Cumulative sums of polynomial forms, without writing out their summands.

``cumsum(drift + sigma * z)`` becomes ``t * drift + sigma * S[t]``, where the unknown S is ``cumsum(z)``.
"""

from dataclasses import dataclass, replace
from math import prod

import numpy as np
import pytensor.tensor as pt

from bayes_ppl.arrays import Array
from bayes_ppl.graph.evaluation import StaticEvaluator
from bayes_ppl.graph.nodes import Variable
from bayes_ppl.graph.polynomial import Form, Power, Term


@dataclass(frozen=True, eq=False)
class Summed:
    """The cumulative sums of ``weights * source``, along each of ``axes`` in turn."""

    source: Variable
    axes: tuple[int, ...]
    #: One for each element of the source, as for steps of uneven length; None for ones.
    weights: Array | None


class CumulativeSums:
    """Makes one unknown for each cumulative sum of another."""

    def __init__(self, graph: StaticEvaluator) -> None:
        self._graph = graph
        self._sums: dict[tuple[Variable, int, bytes | None], Variable] = {}
        #: What each of those unknowns stands for.
        self.origins: dict[Variable, Summed] = {}

    def of(self, form: Form, axis: int, may_weigh: bool) -> Form | None:
        """The sums along an axis, if each term runs through one unknown in order."""
        order = [*(other for other in range(len(form.shape)) if other != axis), axis]
        moved = form.transpose(order)
        terms = [self._of_term(term, moved.shape, may_weigh) for term in moved.terms]
        if any(term is None for term in terms):
            return None
        return Form(moved.shape, tuple(filter(None, terms))).transpose(np.argsort(order).tolist())

    def _of_term(self, term: Term, shape: tuple[int, ...], may_weigh: bool) -> Term | None:
        """The steps are on the last axis but one, before the summands."""
        term = term.map(lambda x: np.broadcast_to(x, (*shape, term.width)))
        used = term.coefficient != 0
        start = used.argmax(axis=-2, keepdims=True)
        first = term.map(lambda x: np.take_along_axis(x, start, axis=-2))
        moving = [k for k, p in enumerate(term.powers) if np.any(used & (p.index != first.powers[k].index))]
        if not moving:
            return Term(term.coefficient.cumsum(axis=-2), first.powers)
        power, count = first.powers[moving[0]], used.cumsum(axis=-2)
        if moving[1:] or power.exponent != 1:
            return None
        weights = None
        if np.any(used & (term.coefficient != first.coefficient)):
            with np.errstate(all="ignore"):
                taken, ratios = (
                    term.powers[moving[0]].index[used],
                    (term.coefficient / first.coefficient)[used],
                )
            weights = np.ones(power.size)
            weights[taken] = ratios
            if not may_weigh or power.unknown in self.origins or np.any(weights[taken] != ratios):
                return None
        lengths, others = self._graph.shape(power.unknown), [p for p in first.powers if p is not power]
        for axis, length in enumerate(lengths):
            stride = prod(lengths[axis + 1 :])
            index, skipped = power.index + stride * np.maximum(count - 1, 0), power.index // stride % length
            if np.all((index == term.powers[moving[0]].index) | ~used) and np.all(skipped + count <= length):
                sums = Power(self._sum(power.unknown, axis, weights), power.size, index)
                total = Term(first.coefficient * (count > 0), (*others, sums))
                return _less(total, power.index - stride, skipped > 0) if skipped.any() else total
        return None

    def _sum(self, unknown: Variable, axis: int, weights: Array | None) -> Variable:
        if (key := (unknown, axis, None if weights is None else weights.tobytes())) not in self._sums:
            inner = self.origins.get(unknown) or Summed(unknown, (), weights)
            steps = unknown if weights is None else unknown * weights.reshape(self._graph.shape(unknown))
            self._sums[key] = pt.cumsum(steps, axis=axis)
            self.origins[self._sums[key]] = replace(inner, axes=(*inner.axes, axis))
        return self._sums[key]


def _less(total: Term, index: Array, where: Array) -> Term:
    """Subtract the sum at ``index`` from each summand, for a run that starts after the first element."""
    *others, sums = total.powers
    before = Term(-total.coefficient * where, (*others, replace(sums, index=index * where)))

    def joined(first: Array, second: Array) -> Array:
        return np.concatenate(np.broadcast_arrays(first, second), axis=-1)

    pairs = zip(total.powers, before.powers, strict=True)
    powers = tuple(replace(a, index=joined(a.index, b.index)) for a, b in pairs)
    return Term(joined(total.coefficient, before.coefficient), powers)
