"""Cumulative sums of polynomial forms, without writing out their summands.

``cumsum(drift + sigma * z)`` becomes ``t * drift + sigma * S[t]``, where the unknown S is ``cumsum(z)``.
"""

from dataclasses import replace
from math import prod

import numpy as np
import pytensor.tensor as pt

from bayes_ppl.arrays import Array
from bayes_ppl.graph.nodes import Variable
from bayes_ppl.graph.polynomial import Form, Power, Term
from bayes_ppl.graph.static import StaticEvaluator


class CumulativeSums:
    """Makes one unknown for each cumulative sum of another, and remembers what it stands for."""

    def __init__(self, graph: StaticEvaluator) -> None:
        self._graph = graph
        self._sums: dict[tuple[Variable, int], Variable] = {}
        self._origins: dict[Variable, tuple[Variable, tuple[int, ...]]] = {}

    def origin(self, unknown: Variable) -> tuple[Variable, tuple[int, ...]]:
        """What an unknown sums, and along which axes in turn; itself and none for any other unknown."""
        return self._origins.get(unknown, (unknown, ()))

    def of(self, form: Form, axis: int) -> Form | None:
        """The sums along an axis, if each term runs through one unknown in order with a constant factor."""
        order = [*(other for other in range(len(form.shape)) if other != axis), axis]
        moved = form.transpose(order)
        terms = [self._of_term(term, moved.shape) for term in moved.terms]
        if any(term is None for term in terms):
            return None
        return Form(moved.shape, tuple(filter(None, terms))).transpose(np.argsort(order).tolist())

    def _of_term(self, term: Term, shape: tuple[int, ...]) -> Term | None:
        """The steps are on the last axis but one, before the summands."""
        term = term.map(lambda x: np.broadcast_to(x, (*shape, term.width)))
        used = term.coefficient != 0
        start = used.argmax(axis=-2, keepdims=True)
        first = term.map(lambda x: np.take_along_axis(x, start, axis=-2))
        moving = [k for k, p in enumerate(term.powers) if np.any(used & (p.index != first.powers[k].index))]
        if not moving:
            return Term(term.coefficient.cumsum(axis=-2), first.powers)
        power, count = first.powers[moving[0]], used.cumsum(axis=-2)
        if moving[1:] or power.exponent != 1 or np.any(used & (term.coefficient != first.coefficient)):
            return None
        lengths, others = self._graph.shape(power.unknown), [p for p in first.powers if p is not power]
        for axis, length in enumerate(lengths):
            stride = prod(lengths[axis + 1 :])
            index, skipped = power.index + stride * np.maximum(count - 1, 0), power.index // stride % length
            if np.all((index == term.powers[moving[0]].index) | ~used) and np.all(skipped + count <= length):
                sums = Power(self._sum(power.unknown, axis), power.size, index)
                total = Term(first.coefficient * (count > 0), (*others, sums))
                return _less(total, power.index - stride, skipped > 0) if skipped.any() else total
        return None

    def _sum(self, unknown: Variable, axis: int) -> Variable:
        if (unknown, axis) not in self._sums:
            source, axes = self.origin(unknown)
            self._sums[unknown, axis] = made = pt.cumsum(unknown, axis=axis)
            self._origins[made] = source, (*axes, axis)
        return self._sums[unknown, axis]


def _less(total: Term, index: Array, where: Array) -> Term:
    """Subtract the sum at ``index`` from each summand, for a run that starts after the first element."""
    *others, sums = total.powers
    before = Term(-total.coefficient * where, (*others, replace(sums, index=index * where)))

    def joined(first: Array, second: Array) -> Array:
        return np.concatenate(np.broadcast_arrays(first, second), axis=-1)

    pairs = zip(total.powers, before.powers, strict=True)
    powers = tuple(replace(a, index=joined(a.index, b.index)) for a, b in pairs)
    return Term(joined(total.coefficient, before.coefficient), powers)
