"""The elimination plan: which two tables are multiplied next, and what is summed out of them.

A plan knows shapes alone. Axes are numbered, and the first ``n_columns`` of them are not variables
but columns of the case: each case picks its own slice along them. A column may hold an observed
state or the number of a draw, so that many cases and many tables are the same batch.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import combinations

from bayes_ppl.networks.ordering import elimination_order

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
    #: The variables of each slot.
    scopes: list[frozenset[int]] = field(default_factory=list)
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
        return math.prod([self.sizes[axis] for axis in axes])

    def multiplications(self) -> int:
        """The work of one pass, before any saving from zeros or constants."""
        return sum(self.size(self.scopes[left] | self.scopes[right]) for left, right in self.steps.values())

    def add_step(self, left: int, right: int, keep: Iterable[int]) -> int:
        """Multiply two slots, sum out all but ``keep``, and return the new slot."""
        self.steps[len(self.scopes)] = left, right
        self.scopes.append((self.scopes[left] | self.scopes[right]).intersection(keep))
        return len(self.scopes) - 1


def forward_plan(
    sources: Sequence[Axes], sizes: Sequence[int], n_columns: int, targets: Axes, uses: int
) -> Plan:
    """Plan the probability of the evidence and the joint distribution of ``targets``, for ``uses`` cases."""
    plan = Plan(sizes, n_columns, sources)
    plan.scopes += [frozenset(axis for axis in axes if axis >= n_columns) for axes in (*sources, ())]
    pending = _Pending(plan, frozenset(targets), uses)
    for variable in elimination_order(sources, sizes, n_columns, targets, uses):
        if pending.holders[variable]:
            pending.combine(pending.holders[variable])
    plan.total = pending.combine(pending.variety)
    if targets:
        plan.outputs.append((plan.total, targets))
        plan.total = plan.add_step(plan.total, plan.one, ())
    return plan


def add_backward_pass(plan: Plan, wanted: Sequence[Axes]) -> None:
    """Extend a plan without targets to report the distribution of each group of variables in ``wanted``.

    A group must lie within one given table. What the rest of the network says about a slot is the
    derivative of the total by it, which is one more product of two tables.
    """
    consumers, smallest_first = {}, defaultdict(list)
    for result, (left, right) in plan.steps.items():
        consumers[left], consumers[right] = (result, right), (result, left)
    for slot in sorted(range(len(plan.scopes)), key=lambda slot: (plan.size(plan.scopes[slot]), -slot)):
        for variable in plan.scopes[slot]:
            smallest_first[variable].append(slot)
    rest = {plan.total: plan.one}
    for group in wanted:
        if not group:
            plan.outputs.append((plan.total, ()))
            continue
        slot = next(slot for slot in smallest_first[group[0]] if plan.scopes[slot].issuperset(group))
        path = [slot]
        while path[-1] not in rest:
            path.append(consumers[path[-1]][0])
        for operand in reversed(path[:-1]):
            result, other = consumers[operand]
            rest[operand] = plan.add_step(rest[result], other, plan.scopes[operand])
        plan.outputs.append((plan.add_step(slot, rest[slot], group), group))


class _Pending:
    """The slots that have yet to be multiplied into another."""

    def __init__(self, plan: Plan, targets: frozenset[int], uses: int) -> None:
        self.plan, self.targets, self.uses = plan, targets, uses
        #: For each slot, how many different values it takes over the cases.
        self.variety: dict[int, int] = {}
        self.holders: defaultdict[int, set[int]] = defaultdict(set)
        for slot, axes in enumerate(plan.sources):
            self._add(slot, plan.size(axis for axis in axes if axis < plan.n_columns))

    def combine(self, slots: Iterable[int]) -> int:
        """Multiply slots into one, cheapest pair first."""
        scopes = self.plan.scopes
        queue = sorted(slots, key=lambda slot: (-self.plan.size(scopes[slot]), -slot)) or [self.plan.one]
        if len(queue) == 1 and self._private(queue[0], self.plan.one):
            return self._multiply(queue[0], self.plan.one)
        while len(queue) > 1:
            compared = 2 < len(queue) <= _MOST_COMPARED
            pair = min(combinations(queue, 2), key=self._cost) if compared else (queue[-2], queue[-1])
            queue[-_MOST_COMPARED:] = [slot for slot in queue[-_MOST_COMPARED:] if slot not in pair]
            queue.append(self._multiply(*pair))
        return queue[0]

    def _cost(self, pair: tuple[int, int]) -> int:
        left, right = pair
        repeats = min(self.variety[left] * self.variety[right], self.uses)
        return self.plan.size(self.plan.scopes[left] | self.plan.scopes[right]) * repeats

    def _private(self, left: int, right: int) -> set[int]:
        """The variables that nothing else needs, which are summed out with this product."""
        pair = {left, right}
        together = self.plan.scopes[left] | self.plan.scopes[right]
        return {variable for variable in together - self.targets if self.holders[variable] <= pair}

    def _multiply(self, left: int, right: int) -> int:
        scopes = self.plan.scopes
        result = self.plan.add_step(left, right, (scopes[left] | scopes[right]) - self._private(left, right))
        for slot in (left, right):
            for variable in scopes[slot]:
                self.holders[variable].discard(slot)
        self._add(result, self.variety.pop(left) * self.variety.pop(right, 1))
        return result

    def _add(self, slot: int, variety: int) -> None:
        self.variety[slot] = min(variety, self.uses)
        for variable in self.plan.scopes[slot]:
            self.holders[variable].add(slot)
