"""The elimination plan: which two tables are multiplied next, and what is summed out of them.

A plan holds shapes alone. Axes are numbered, and the first ``n_columns`` of them are not variables
but columns of the case: each case picks its own slice along them. A column may hold an observed
state or the number of a draw, so that many cases and many tables are the same batch.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.networks.elimination.ordering import elimination_order
from bayes_ppl.networks.elimination.regrouping import Operand, ProductTree
from bayes_ppl.networks.elimination.workload import Workload

type Axes = tuple[int, ...]

# Among more tables than this, trying every pair would cost more than it saves.
_MOST_COMPARED = 6


@dataclass
class Plan:
    """Numbered slots, each a table: the given ones, then the number one, then the result of each step."""

    sizes: Sequence[int]
    n_columns: int
    #: The axes of each given table.
    sources: Sequence[Axes]
    workload: Workload
    #: The variables of each slot.
    scopes: list[frozenset[int]]
    #: The two slots whose product, summed down to its scope, gives a slot.
    steps: dict[int, tuple[int, int]] = field(default_factory=dict)
    #: The slot of the probability of the evidence.
    total: int = 0
    #: The slots to report as shares of the total, each with the order of its axes.
    outputs: list[tuple[int, Axes]] = field(default_factory=list)

    @property
    def one(self) -> int:
        """The slot of the number one, by which a table is multiplied when it is only to be summed."""
        return len(self.sources)

    def size(self, axes: Iterable[int]) -> int:
        """The number of entries of a table with these axes."""
        return math.prod(map(self.sizes.__getitem__, axes))

    def multiplications(self) -> int:
        """The work of one pass, before any saving from zeros or constants."""
        return sum(self.size(self.scopes[left] | self.scopes[right]) for left, right in self.steps.values())

    def add_step(self, left: int, right: int, keep: Iterable[int]) -> int:
        """Multiply two slots, sum out all but ``keep``, and return the new slot."""
        self.steps[len(self.scopes)] = left, right
        self.scopes.append((self.scopes[left] | self.scopes[right]).intersection(keep))
        return len(self.scopes) - 1


def forward_plan(
    tables: Sequence[Array],
    sources: Sequence[Axes],
    sizes: Sequence[int],
    n_columns: int,
    targets: Axes,
    workload: Workload,
) -> Plan:
    """Plan the probability of the evidence and the joint distribution of ``targets``."""
    given = [
        _operand(table, axes, n_columns, workload)
        for table, axes in zip([*tables, np.ones(())], [*sources, ()], strict=True)
    ]
    order = elimination_order([tuple(table.scope) for table in given], sizes, targets)
    tree = _Grouping(ProductTree(given, sizes, workload), targets).follow(order)
    tree.improve()
    plan = Plan(sizes, n_columns, sources, workload, [table.scope for table in tree.tables])
    plan.steps = {slot: tree.steps[slot] for slot in tree.in_order()}
    plan.total = len(plan.scopes) - 1
    if targets:
        plan.outputs.append((plan.total, targets))
        plan.total = plan.add_step(plan.total, plan.one, ())
    return plan


def add_backward_pass(plan: Plan, wanted: Sequence[Axes]) -> None:
    """Extend a plan without targets to report the distribution of each group of variables in ``wanted``.

    A group must lie within one given table. Its distribution comes from the smallest table that holds it,
    times the derivative of the total by that table.
    """
    smallest_first, derivatives = defaultdict(list), Derivatives(plan)
    for slot in sorted(range(len(plan.scopes)), key=lambda slot: (plan.size(plan.scopes[slot]), -slot)):
        for variable in plan.scopes[slot]:
            smallest_first[variable].append(slot)
    for group in wanted:
        if not group:
            plan.outputs.append((plan.total, ()))
            continue
        slot = next(slot for slot in smallest_first[group[0]] if plan.scopes[slot].issuperset(group))
        plan.outputs.append((plan.add_step(slot, derivatives.by(slot), group), group))


class Derivatives:
    """The backward pass: the derivative of the total by any slot is one more product of two tables."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._known = plan, {plan.total: plan.one}
        #: For each slot, the product that it enters and the other operand there.
        self._consumers = {}
        for result, (left, right) in plan.steps.items():
            self._consumers[left], self._consumers[right] = (result, right), (result, left)

    def by(self, slot: int) -> int:
        """The slot of the derivative by ``slot``, after adding the steps that it needs to the plan."""
        plan, path = self._plan, [slot]
        while path[-1] not in self._known:
            path.append(self._consumers[path[-1]][0])
        for operand in reversed(path[:-1]):
            result, other = self._consumers[operand]
            self._known[operand] = plan.add_step(self._known[result], other, plan.scopes[operand])
        return self._known[slot]


def _operand(table: Array, axes: Axes, n_columns: int, workload: Workload) -> Operand:
    scope = frozenset(axis for axis in axes if axis >= n_columns)
    entries = math.prod(length for length, axis in zip(table.shape, axes, strict=True) if axis in scope)
    density = np.count_nonzero(table) / table.size if workload.constant else 1.0
    return Operand(scope, entries, frozenset(axes) - scope, density)


class _Grouping:
    """Turns an elimination order into products of pairs."""

    def __init__(self, tree: ProductTree, targets: Axes) -> None:
        self.tree, self.targets = tree, frozenset(targets)
        #: The slots yet to be multiplied into another, and those among them that have each variable.
        self.pending: set[int] = set()
        self.holders: defaultdict[int, set[int]] = defaultdict(set)
        self.one = len(tree.tables) - 1
        for slot in range(self.one):
            self._hold(slot)

    def follow(self, order: Iterable[int]) -> ProductTree:
        for variable in order:
            self._combine(self.holders[variable])
        self._combine(self.pending)
        return self.tree

    def _combine(self, slots: Iterable[int]) -> None:
        """Multiply slots into one, cheapest pair first."""
        queue = sorted(slots, key=lambda slot: (-self.tree.tables[slot].entries, -slot))
        if len(queue) == 1:
            queue.append(self.one)
        while len(queue) > 1:
            compared = 2 < len(queue) <= _MOST_COMPARED
            pair = min(combinations(queue, 2), key=self._cost) if compared else (queue[-2], queue[-1])
            queue[-_MOST_COMPARED:] = [slot for slot in queue[-_MOST_COMPARED:] if slot not in pair]
            queue.append(self.tree.add(*pair, self._scope(pair)))
            for slot in pair:
                self._release(slot)
            self._hold(queue[-1])

    def _cost(self, pair: tuple[int, int]) -> float:
        tables = self.tree.tables
        return self.tree.product(tables[pair[0]], tables[pair[1]], self._scope(pair)).cost

    def _scope(self, pair: tuple[int, int]) -> frozenset[int]:
        """The variables of a product that something else still needs."""
        together, slots = self.tree.tables[pair[0]].scope | self.tree.tables[pair[1]].scope, set(pair)
        return frozenset(v for v in together if v in self.targets or not self.holders[v] <= slots)

    def _hold(self, slot: int) -> None:
        self.pending.add(slot)
        for variable in self.tree.tables[slot].scope:
            self.holders[variable].add(slot)

    def _release(self, slot: int) -> None:
        self.pending.discard(slot)
        for variable in self.tree.tables[slot].scope:
            self.holders[variable].remove(slot)
