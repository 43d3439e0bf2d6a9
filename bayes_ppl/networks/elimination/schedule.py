"""Where each table of a plan lives, and so how much memory it takes, before any is allocated."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from bayes_ppl.networks.elimination.plan import Axes, Plan
from bayes_ppl.networks.elimination.workload import Workload


class Operation(NamedTuple):
    """Compute ``slot`` for each case: the product of ``left`` and ``right``, or without them a look-up."""

    slot: int
    left: int | None = None
    right: int | None = None
    #: Whether ``left`` is the same for all cases, and so is read where it is stored.
    left_is_stored: bool = False


class Schedule:
    """Divides a plan into stored tables, known before the cases, and work tables, computed for each."""

    def __init__(self, plan: Plan, workload: Workload) -> None:
        self.plan, self.workload = plan, workload
        #: The axes of each stored table, columns included.
        self.stored: dict[int, Axes] = dict(enumerate([*plan.sources, ()]))
        #: The axes of each work table, and its place in the work array.
        self.layouts: dict[int, Axes] = {}
        self.addresses: dict[int, int] = {}
        self.work_size = 0
        self._fold()
        self.operations = list(self._operations())
        self._allocate()

    def columns(self, slot: int) -> Axes:
        """The case columns that select within a stored table."""
        return tuple(axis for axis in self.stored[slot] if axis < self.plan.n_columns)

    def nbytes(self) -> int:
        """An upper bound on the memory to build the program and run one case."""
        size, scopes = self.plan.size, self.plan.scopes
        indices = outputs = sum(size(axes) for _, axes in self.plan.outputs)
        for slot, left, right, _ in self.operations:
            if left is None or right is None:
                indices += size(scopes[slot])
            else:
                summed = (scopes[left] | scopes[right]) - scopes[slot]
                rows = size(scopes[slot] & scopes[left])
                indices += rows * (1 + 2 * size(summed)) + size(scopes[slot] - scopes[left])
        # Stored tables and 4-byte indices are both copied once, as they are joined.
        return 8 * (2 * sum(map(size, self.stored.values())) + indices + self.work_size + outputs)

    def _fold(self) -> None:
        plan = self.plan
        for slot, (left, right) in plan.steps.items():
            if left in self.stored and right in self.stored:
                columns = tuple(dict.fromkeys(self.columns(left) + self.columns(right)))
                if self.workload.folds(plan.size(plan.scopes[slot]), plan.size(columns)):
                    self.stored[slot] = (*columns, *sorted(plan.scopes[slot]))

    def _operations(self) -> Iterator[Operation]:
        plan = self.plan
        for slot in self._depth_first():
            left, right = sorted(plan.steps[slot], key=lambda operand: plan.size(plan.scopes[operand]))
            if self._is_constant(right) and not self._is_constant(left):
                left, right = right, left
            left_is_stored = self._is_constant(left)
            if not left_is_stored:
                yield from self._look_up(left)
            yield from self._look_up(right)
            # The axes of the right table keep their order, so that it is read front to back.
            shared = [axis for axis in self.layouts[right] if axis in plan.scopes[left]]
            axes = dict.fromkeys([*shared, *sorted(plan.scopes[left]), *self.layouts[right]])
            self.layouts[slot] = tuple(axis for axis in axes if axis in plan.scopes[slot])
            yield Operation(slot, left, right, left_is_stored)
        for slot in self._results():
            yield from self._look_up(slot)

    def _results(self) -> list[int]:
        return [self.plan.total, *(slot for slot, _ in self.plan.outputs)]

    def _depth_first(self) -> Iterator[int]:
        """The steps to run, each just before it is needed, so that few tables are alive at once."""
        done, stack = set(self.stored), self._results()[::-1]
        while stack:
            if stack[-1] in done:
                stack.pop()
            elif waiting := [slot for slot in self.plan.steps[stack[-1]] if slot not in done]:
                stack += sorted(waiting)
            else:
                done.add(stack[-1])
                yield stack.pop()

    def _is_constant(self, slot: int) -> bool:
        return not self.workload.traced and slot in self.stored and not self.columns(slot)

    def _look_up(self, slot: int) -> Iterator[Operation]:
        if slot not in self.layouts:
            self.layouts[slot] = tuple(axis for axis in self.stored[slot] if axis >= self.plan.n_columns)
            yield Operation(slot)

    def _allocate(self) -> None:
        """Place the work tables, giving a new one the place of one of its size that is no longer needed."""
        last_use = {operand: step.slot for step in self.operations for operand in (step.left, step.right)}
        kept = set(self.layouts if self.workload.traced else self._results())
        free: defaultdict[int, list[int]] = defaultdict(list)
        for slot, left, right, _ in self.operations:
            size = self.plan.size(self.layouts[slot])
            if free[size]:
                self.addresses[slot] = free[size].pop()
            else:
                self.addresses[slot] = self.work_size
                self.work_size += size
            for operand in {left, right} - kept:
                if operand in self.addresses and last_use[operand] == slot:
                    free[self.plan.size(self.layouts[operand])].append(self.addresses[operand])
