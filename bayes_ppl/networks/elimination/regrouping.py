"""Improving a tree of products by regrouping ``(a b) c`` as ``(a c) b``, under the passes' real costs.

An elimination order sees only the sizes of tables. It misses that a constant table's zeros are free,
that a folded product is nearly so, and that writing an entry costs more than a multiplication.
"""

import math
import random
from collections.abc import Sequence
from typing import NamedTuple

from bayes_ppl.networks.elimination.workload import HOPELESS, Workload

# The cost, in multiplications, of writing an entry, looking one up for a case, and trying one regrouping.
_WRITE, _LOOK_UP, _MOVE = 3, 5, 20_000
# The search ends after this many regroupings, about a fifth of a second.
_MOST_MOVES = 12_000
# Simulated annealing: at first a regrouping that doubles its steps' cost is taken one time in eight.
_START_TEMPERATURE = 0.33


class Operand(NamedTuple):
    """What the costs depend on, for a given table or a product."""

    scope: frozenset[int]
    entries: float
    #: The case columns that select within it; ``None`` if it is computed for each case.
    columns: frozenset[int] | None
    #: The share of its entries that are not zero.
    density: float = 1.0
    #: The work for each case of the product that gives it.
    cost: float = 0.0


class ProductTree:
    """Products of pairs of tables. Each table is used once, and the last product is the root."""

    def __init__(self, given: Sequence[Operand], sizes: Sequence[int], workload: Workload) -> None:
        self.tables, self.sizes, self.workload = list(given), sizes, workload
        self.steps: dict[int, tuple[int, int]] = {}

    def size(self, axes: frozenset[int]) -> float:
        return math.prod(map(self.sizes.__getitem__, axes), start=1.0)

    def product(self, left: Operand, right: Operand, scope: frozenset[int]) -> Operand:
        """The product of two tables, summed down to ``scope``."""
        entries, terms = self.size(scope), self.size(left.scope | right.scope)
        if left.columns is not None and right.columns is not None:
            columns = left.columns | right.columns
            if self.workload.folds(entries, variants := self.size(columns)):
                density = min(1.0, left.density * right.density * terms / entries)
                cost = (terms + _WRITE * entries) * self.workload.share(variants)
                return Operand(scope, entries, columns, density, cost)
        cost = _WRITE * entries
        for operand in (left, right):
            if operand.columns:
                cost += _LOOK_UP * operand.entries
            elif operand.columns is not None:
                terms *= operand.density
                cost += operand.entries * operand.density
        return Operand(scope, entries, None, 1.0, cost + terms)

    def add(self, left: int, right: int, scope: frozenset[int]) -> int:
        """Append a product, and return its number."""
        self.steps[len(self.tables)] = left, right
        self.tables.append(self.product(self.tables[left], self.tables[right], scope))
        return len(self.tables) - 1

    def cost(self) -> float:
        """The work for each case."""
        return sum(table.cost for table in self.tables)

    def in_order(self) -> list[int]:
        """The products, each after its operands."""
        order = [len(self.tables) - 1] if self.steps else []
        for slot in order:
            order += [operand for operand in self.steps[slot] if operand in self.steps]
        return order[::-1]

    def improve(self) -> None:
        """Anneal, for as long as that may cost less than the passes it shortens. It is deterministic."""
        least, best = self.cost(), (self.tables.copy(), self.steps.copy())
        rng, moves = random.Random(0), 0
        while moves < (budget := min(_MOST_MOVES, least * self.workload.uses / _MOVE - len(self.steps))):
            parents = {operand: slot for slot, operands in self.steps.items() for operand in operands}
            inner = [slot for slot in self.steps if slot in parents]
            if not (inner and least < HOPELESS):
                break
            # Effort goes where the cost is.
            weights = [math.sqrt(self.tables[slot].cost + self.tables[parents[slot]].cost) for slot in inner]
            # The last fifth of the search takes improvements alone.
            temperature = _START_TEMPERATURE * max(0.0, 1 - 1.25 * moves / budget)
            for slot in rng.choices(inner, weights, k=len(inner)):
                self._try_regrouping(slot, parents, rng.random() < 0.5, (1 - rng.random()) ** -temperature)
            self._refresh()
            # Refreshing costs about half as much as the moves did.
            moves += 3 * len(inner) // 2
            if (cost := self.cost()) < least:
                least, best = cost, (self.tables.copy(), self.steps.copy())
        self.tables, self.steps = best

    def _try_regrouping(self, inner: int, parents: dict[int, int], flip: bool, tolerance: float) -> None:
        """Swap one operand of ``inner`` with its sibling, unless the cost grows by more than a factor."""
        tables, outer = self.tables, parents[inner]
        stays, leaves = self.steps[inner][::-1] if flip else self.steps[inner]
        enters = sum(self.steps[outer]) - inner
        scope = (tables[stays].scope | tables[enters].scope) & (tables[leaves].scope | tables[outer].scope)
        new_inner = self.product(tables[stays], tables[enters], scope)
        new_outer = self.product(new_inner, tables[leaves], tables[outer].scope)
        # Unfolding a product would unfold those above it too, at a cost not seen here.
        unfolds = new_outer.columns is None and tables[outer].columns is not None
        before = tables[inner].cost + tables[outer].cost
        if not unfolds and new_inner.cost + new_outer.cost <= tolerance * before:
            tables[inner], tables[outer] = new_inner, new_outer
            self.steps[inner], self.steps[outer] = (stays, enters), (inner, leaves)
            parents[enters], parents[leaves] = inner, outer

    def _refresh(self) -> None:
        for slot in self.in_order():
            left, right = self.steps[slot]
            self.tables[slot] = self.product(self.tables[left], self.tables[right], self.tables[slot].scope)
