"""Rows whose likelihood is chosen by discrete unknowns, as on either side of a change point.

A selector is a comparison such as ``day < tau``, or a discrete unknown with few values. A regime is one value
of every selector. The likelihood is read once for each regime, and each row counts under the one it is in.
"""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.graph.forms import Forms
from bayes_ppl.graph.nodes import Variable, is_random, op_of, parameters
from bayes_ppl.graph.polynomial import Form, Power
from bayes_ppl.graph.selection import Entangled, as_threshold, row_sources, selectors
from bayes_ppl.model.view import ModelView, Outcome
from bayes_ppl.posterior.blocks.base import FactorValues

_MOST_REGIMES = 64


@dataclass(frozen=True, eq=False)
class Selector:
    """By row, element ``index`` of an unknown expression; or whether ``known`` lies below that expression."""

    unknown: Variable
    index: Array
    known: Array | None = None
    strict: bool = True

    def at(self, at: FactorValues, rows: Array | slice) -> Array:
        """Its value by node and row."""
        if self.known is None:
            return at[self.unknown][:, self.index if self.index.size == 1 else self.index[rows]]
        return (np.less if self.strict else np.less_equal)(self.known[rows], at[self.unknown])

    def matches(self, other: "Selector") -> bool:
        """Whether both always have the same value."""
        pairs = (self.index, other.index), (self.known, other.known), (self.strict, other.strict)
        return self.unknown is other.unknown and all(
            np.array_equal(np.asarray(a), np.asarray(b)) for a, b in pairs
        )


@dataclass(frozen=True, eq=False)
class Regime:
    """The rows of an outcome at which each selector has a given value."""

    settings: tuple[tuple[Selector, int], ...]
    outcome: Outcome

    @property
    def factors(self) -> tuple[Power, ...]:
        """The expressions whose values it needs."""
        return tuple(
            Power(selector.unknown, selector.index.size, selector.index) for selector, _ in self.settings
        )

    @property
    def _rows(self) -> Array | slice:
        return slice(None) if self.outcome.positions is None else self.outcome.positions

    def mask(self, at: FactorValues) -> Array:
        """Which rows are in the regime, by node."""
        mask = np.ones((1, len(self.outcome.values)), bool)
        for selector, value in self.settings:
            mask = mask & (selector.at(at, self._rows) == value)
        return mask

    @cached_property
    def _known(self) -> Array | None:
        """What all the comparisons hold against their limits, if that is the same and nothing else varies."""
        known = [x.known[self._rows] for x, _ in self.settings if x.known is not None]
        if any(x.index.size > 1 for x, _ in self.settings) or not all(
            np.array_equal(x, known[0]) for x in known
        ):
            return None
        return known[0] if known else np.zeros(len(self.outcome.values))

    @cached_property
    def order(self) -> Array | None:
        """An order of the rows in which the regime is always one run, if there is one."""
        return None if self._known is None else np.argsort(self._known, kind="stable")

    def run(self, at: FactorValues) -> tuple[Array, Array]:
        """By node, where the regime starts and stops in that order."""
        assert self._known is not None
        start, stop = np.array(0), np.array(len(self._known))
        for selector, value in self.settings:
            if selector.known is None:
                stop = stop * (selector.at(at, self._rows)[:, 0] == value)
                continue
            side = "left" if selector.strict else "right"
            place = np.searchsorted(self._known, at[selector.unknown][:, 0], side, self.order)  # type: ignore[call-overload]
            start, stop = (start, np.minimum(stop, place)) if value else (np.maximum(start, place), stop)
        start, stop = np.broadcast_arrays(np.minimum(start, stop), stop)
        return start, stop


class _FormsInRegime(Forms):
    """Leaves out the terms of the branches that a regime does not take."""

    def read(self, expression: Variable) -> Form:
        form = super().read(expression)
        return Form(
            form.shape, tuple(term for term in form.terms if term.coefficient.any()) or form.terms[:1]
        )


def read_regimes(
    view: ModelView, child: Variable
) -> Iterator[tuple[tuple[tuple[Selector, int], ...], ModelView]]:
    """Each setting of an observed variable's selectors, with a view in which they have those values.

    There are none if it has no selector or too many, or if a row depends on several elements of one.
    """
    graph, values = view.graph, view.observed[child]
    shape = values.shape[: values.ndim - op_of(child).ndim_supp]
    # For each selector, its values; and for each expression, its selector and whether it is the opposite.
    choices: dict[Selector, range] = {}
    expressions: dict[Variable, tuple[Selector, bool]] = {}
    for x in dict.fromkeys(x for parameter in parameters(child) for x in selectors(graph, parameter)):
        lower, upper = (
            (view.support(x).box[0].min(), view.support(x).box[1].max()) if is_random(x) else (0, 1)
        )
        if is_random(x) and not (upper - lower < _MOST_REGIMES / 4 and graph.size(x) == 1):
            continue
        try:
            index = np.zeros(1, int) if graph.size(x) == 1 else row_sources(graph, x, child, shape).ravel()
        except Entangled:
            return
        selector, opposite = Selector(x, np.maximum(index, 0)), False
        if graph.size(x) > 1 and (threshold := as_threshold(graph, x)):
            known = np.broadcast_to(graph.value(threshold.known), graph.shape(x)).ravel()[selector.index]
            if not np.isnan(known).any():
                selector = Selector(threshold.limit, np.zeros(1, int), known, threshold.strict)
                opposite = threshold.opposite
        selector = next((other for other in choices if other.matches(selector)), selector)
        choices[selector], expressions[x] = range(int(lower), int(upper) + 1), (selector, opposite)
    if not choices or prod(map(len, choices.values())) > _MOST_REGIMES:
        return
    for chosen in product(*choices.values()):
        setting, fixed = dict(zip(choices, chosen, strict=True)), copy(view)
        fixed.graph = graph.with_values(
            {
                x: np.full(graph.shape(x), 1 - setting[selector] if opposite else setting[selector], x.dtype)
                for x, (selector, opposite) in expressions.items()
            }
        )
        fixed.forms = _FormsInRegime(fixed.graph)
        yield tuple(setting.items()), fixed
