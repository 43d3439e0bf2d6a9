"""A scheduled plan as the flat arrays that the kernels run."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.networks.elimination.kernels import LOOK_UP, STORED_PRODUCT, WORK_PRODUCT
from bayes_ppl.networks.elimination.plan import Axes, Plan
from bayes_ppl.networks.elimination.schedule import Operation, Schedule

# From this many multiplications on, a matrix product repays the transposing that it needs.
_MATRIX_PRODUCT = 20_000
# A product below ten to this power is close to underflow.
_LEAST_EXPONENT = -300
# Short runs of offsets recur throughout a network, and are kept; longer ones are not worth their memory.
_LONGEST_KEPT = 4096
#: Addresses are 32 bits wide, which this many bytes of tables cannot overrun.
LARGEST_PROGRAM = 2**35


class KernelProgram(NamedTuple):
    """Operations on addresses; ``kernels`` gives the meaning of their fields."""

    operations: Array
    indices: Array
    #: The stored tables end to end. Unless folded, these are the given tables and then the number one.
    store: Array
    #: The address of the total in the work array, then that of each entry of the answer.
    results: Array
    work_size: int
    #: The work of one case.
    multiplications: int
    #: Whether a product of these tables could round to zero, so that a zero needs a second look.
    can_underflow: bool


def build_program(schedule: Schedule, tables: Sequence[Array]) -> KernelProgram:
    """Compute what is stored, and every address that a run will visit."""
    values, floor = _stored_tables(schedule, tables)
    builder = _Builder(schedule, values)
    operations = [builder.encode(operation) for operation in schedule.operations]
    plan = schedule.plan
    results = [builder.work_addresses(slot, axes) for slot, axes in [(plan.total, ()), *plan.outputs]]
    return KernelProgram(
        np.array(operations, dtype=np.uint32),
        np.concatenate(builder.index, dtype=np.uint32, casting="unsafe"),
        np.concatenate([table.ravel() for table in values.values()]),
        np.concatenate(results),
        schedule.work_size,
        builder.multiplications,
        floor < _LEAST_EXPONENT,
    )


def _stored_tables(schedule: Schedule, tables: Sequence[Array]) -> tuple[dict[int, Array], float]:
    """The tables that a run reads, and a lower bound on the exponent of any term of the total but zero."""
    plan, values = schedule.plan, dict(enumerate([*tables, np.ones(())]))
    if not schedule.workload.constant:
        return values, -math.inf
    floors = {slot: _least_exponent(table) for slot, table in values.items()}
    for slot, operands in plan.steps.items():
        floors[slot] = sum(floors[operand] for operand in operands)
        if slot in schedule.stored:
            pair = [(values[operand], schedule.stored[operand]) for operand in operands]
            values[slot] = _folded(plan, pair, schedule.stored[slot])
            # Added bounds drift far below the truth, so one that is getting low is measured anew.
            if _LEAST_EXPONENT < floors[slot] < _LEAST_EXPONENT / 10:
                floors[slot] = _least_exponent(values[slot])
    read = {step.left if step.left_is_stored else step.slot for step in schedule.operations}
    return {slot: table for slot, table in values.items() if slot in read}, floors[plan.total]


def _least_exponent(table: Array) -> float:
    return math.log10(table.min() or table[table > 0].min(initial=1))


def _folded(plan: Plan, operands: list[tuple[Array, Axes]], axes: Axes) -> Array:
    labels: dict[int, int] = {}
    arguments: list = []
    for table, own in operands:
        arguments += table, [labels.setdefault(axis, len(labels)) for axis in own]
    is_large = plan.size(labels) > _MATRIX_PRODUCT
    return np.einsum(*arguments, [labels[axis] for axis in axes], optimize=is_large)


class _Builder:
    """Collects the index arrays of one operation after another."""

    def __init__(self, schedule: Schedule, values: Mapping[int, Array]) -> None:
        self.schedule, self.values, self.sizes = schedule, values, schedule.plan.sizes
        starts = np.cumsum([0, *(table.size for table in values.values())]).tolist()
        self.starts = dict(zip(values, starts, strict=False))
        self.numbers = {operation.slot: number for number, operation in enumerate(schedule.operations)}
        self.index: list[Array] = []
        self.length = self.multiplications = 0
        self.known_offsets: dict[tuple[tuple[int, int], ...], Array] = {}

    def encode(self, operation: Operation) -> list[int]:
        slot, left, right, left_is_stored = operation
        address = self.schedule.addresses[slot]
        if left is None or right is None:
            return [LOOK_UP, address, *self._append(self._look_up(slot)), 0, 0]
        bounds = self._append(self._product(slot, left, right, left_is_stored))
        kind = STORED_PRODUCT if left_is_stored else WORK_PRODUCT
        return [kind, address, *bounds, self.numbers.get(left, 0), self.numbers[right]]

    def work_addresses(self, slot: int, axes: Iterable[int]) -> Array:
        """The addresses in a work table as ``axes`` run in C order; it need not have them all."""
        return self._offsets(self.schedule.layouts[slot], axes) + self.schedule.addresses[slot]

    def _look_up(self, slot: int) -> list[Array]:
        stored, columns = self.schedule.stored[slot], self.schedule.columns(slot)
        strides = self._strides(stored)
        entries = self._offsets(stored, self.schedule.layouts[slot]) + self.starts[slot]
        self.multiplications += len(entries)
        return [np.array(columns), np.array([strides[column] for column in columns]), entries, entries[:0]]

    def _product(self, slot: int, left: int, right: int, left_is_stored: bool) -> list[Array]:
        schedule, scopes = self.schedule, self.schedule.plan.scopes
        left_axes = schedule.stored[left] if left_is_stored else schedule.layouts[left]
        rows = [axis for axis in schedule.layouts[slot] if axis in scopes[left]]
        summed = [
            axis for axis in dict.fromkeys(schedule.layouts[right] + left_axes) if axis not in scopes[slot]
        ]
        lefts, rights = self._offsets(left_axes, rows + summed), self.work_addresses(right, rows + summed)
        terms = schedule.plan.size(summed)
        ends: Array = np.arange(terms, len(lefts) + 1, terms, dtype=np.uint32)
        if left_is_stored and schedule.workload.constant and not self.values[left].all():
            needed = np.flatnonzero(self.values[left].ravel()[lefts])
            lefts, rights, ends = lefts[needed], rights[needed], np.searchsorted(needed, ends)
        start = self.starts[left] if left_is_stored else schedule.addresses[left]
        shifts = self._offsets(schedule.layouts[right], schedule.layouts[slot][len(rows) :])
        self.multiplications += len(lefts) * len(shifts)
        return [ends, lefts + start, rights, shifts]

    def _append(self, parts: list[Array]) -> list[int]:
        bounds = [self.length]
        for part in parts:
            self.index.append(part)
            self.length += len(part)
            bounds.append(self.length)
        return bounds

    def _strides(self, layout: Axes) -> dict[int, int]:
        strides, stride = {}, 1
        for axis in reversed(layout):
            strides[axis] = stride
            stride *= self.sizes[axis]
        return strides

    def _offsets(self, layout: Axes, axes: Iterable[int]) -> Array:
        strides = self._strides(layout)
        walk = tuple([(self.sizes[axis], strides.get(axis, 0)) for axis in axes])
        offsets = self.known_offsets.get(walk)
        if offsets is None:
            offsets = np.zeros(1, dtype=np.uint32)
            for size, stride in reversed(walk):
                offsets = np.add.outer(np.arange(size, dtype=np.uint32) * stride, offsets).ravel()
            if len(offsets) <= _LONGEST_KEPT:
                self.known_offsets[walk] = offsets
        return offsets
