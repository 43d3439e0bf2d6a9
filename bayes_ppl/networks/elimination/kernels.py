"""The compiled loops that run a program: on one case or on many, on probabilities or on their logarithms.

An operation is a row of nine numbers: its kind, the address of its result in the work array, five
bounds that cut four runs out of ``index``, and the numbers of the operations that gave its operands.

- A product's runs are ``ends, lefts, rights, shifts``. Its entry ``[row, j]`` is the sum of
  ``left[lefts[t]] * work[rights[t] + shifts[j]]`` over the terms ``t`` between the previous end and
  ``ends[row]``. Every way of multiplying two tables and summing has this form, with or without their zeros.
- A look-up's runs are ``columns, strides, entries`` and an empty one. Its entry ``[j]`` is
  ``store[entries[j] + sum(case[columns] * strides)]``.

Each entry point compiles on its own, so that a first call pays only for what it uses.
"""

import math

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.networks.elimination.numba_internals import (
    LANES,
    inlined,
    kernel,
    load,
    multiply_add,
    save,
    spread,
)

LOOK_UP, STORED_PRODUCT, WORK_PRODUCT = range(3)
# The fields of an operation, and a look-up's names for its bounds.
_KIND, _RESULT, _ENDS, _LEFTS, _RIGHTS, _SHIFTS, _STOP, _LEFT_OPERAND, _RIGHT_OPERAND = range(9)
_COLUMNS, _STRIDES, _ENTRIES, _ENTRIES_STOP = _ENDS, _LEFTS, _RIGHTS, _SHIFTS
#: What a pass adds: probabilities, or in logarithms either their sum or their maximum.
PLAIN, LOG_SUM, LOG_MAX = range(3)

# A plain pass may underflow. Every number in it is at most one, so what is lost changes a result by less
# than 1e-295, which cannot harm a result above TINY. A case with a smaller result is run again in
# logarithms, unless its total is large enough to make that result a negligible share: under 1e-260, or
# under 1e-180 in a batch, where a stricter bound would rerun every long row that has a true zero.
TINY = 1e-280
SMALL_TOTAL, _SMALL_TOTAL_IN_BATCH = 1e-20, 1e-100
# From this many columns on, a product is quicker with the loop over them inside.
_WIDE = 4


@kernel
def run_singly(
    operations: Array, index: Array, store: Array, results: Array, work: Array, cases: Array, answers: Array
) -> None:
    """Write each case's log total, and then the shares of it, into its row of ``answers``.

    The log total is NaN where underflow may have spoiled the answer, and -inf where the total came to zero.
    """
    for case in range(len(cases)):
        _plain_pass(operations, index, store, work, cases, case)
        _report(results, work, 1, 0, answers, case)


@kernel
def run_in_lanes(
    operations: Array, index: Array, store: Array, results: Array, work: Array, cases: Array, answers: Array
) -> None:
    """As ``run_singly``, but ``LANES`` cases at a time, in a work array that many times as long."""
    for first in range(0, len(cases), LANES):
        for number in range(len(operations)):
            operation = operations[number]
            if operation[_KIND] == LOOK_UP:
                for lane in range(LANES):
                    # Lanes past the end repeat a case.
                    case = first + lane if first + lane < len(cases) else first
                    _look_up(operation, index, store, cases, case, work, LANES, lane)
            else:
                _product_in_lanes(operation, index, store, work)
        for lane in range(LANES):
            if first + lane < len(cases):
                _report(results, work, LANES, lane, answers, first + lane)


@kernel
def run_in_logs(
    operations: Array, index: Array, store: Array, results: Array, work: Array, cases: Array, answers: Array
) -> None:
    """As ``run_singly``, from a store of logarithms. An impossible case gets a log total of -inf."""
    for case in range(len(cases)):
        _log_pass(operations, index, store, work, cases, case, LOG_SUM)
        answers[case, 0] = work[results[0]]
        for entry in range(1, len(results)):
            answers[case, entry] = math.exp(work[results[entry]] - work[results[0]])


@kernel
def run_and_trace(
    operations: Array,
    index: Array,
    store: Array,
    work: Array,
    cases: Array,
    mode: int,
    repeats: Array,
    rng: np.random.Generator,
    chosen: Array,
    counts: Array,
    log_totals: Array,
) -> None:
    """Complete each case ``repeats`` times, adding one to ``counts`` at the cell used in every stored table.

    ``LOG_MAX`` takes the most probable completion; the other modes draw one.
    A case that is impossible, or too small for ``PLAIN``, adds nothing and gets a log total of -inf.
    """
    for case in range(len(cases)):
        if mode == PLAIN:
            _plain_pass(operations, index, store, work, cases, case)
            total = work[operations[-1, _RESULT]]
            log_totals[case] = math.log(total) if total > TINY else -math.inf
        else:
            _log_pass(operations, index, store, work, cases, case, mode)
            log_totals[case] = work[operations[-1, _RESULT]]
        for _ in range(repeats[case] if log_totals[case] > -math.inf else 0):
            chosen[-1] = 0
            for number in range(len(operations) - 1, -1, -1):
                operation = operations[number]
                if operation[_KIND] == LOOK_UP:
                    cell = index[operation[_ENTRIES] + chosen[number]]
                    counts[cell + _slice(operation, index, cases, case)] += 1
                else:
                    uniform = rng.random() if mode != LOG_MAX else 0.0
                    _choose_term(operations, number, index, work, mode, uniform, chosen)


@inlined
def _plain_pass(operations: Array, index: Array, store: Array, work: Array, cases: Array, case: int) -> None:
    for number in range(len(operations)):
        operation = operations[number]
        if operation[_KIND] == LOOK_UP:
            _look_up(operation, index, store, cases, case, work, 1, 0)
        else:
            _product(operation, index, store if operation[_KIND] == STORED_PRODUCT else work, work)


@inlined
def _log_pass(
    operations: Array, index: Array, store: Array, work: Array, cases: Array, case: int, mode: int
) -> None:
    for number in range(len(operations)):
        operation = operations[number]
        if operation[_KIND] == LOOK_UP:
            _look_up(operation, index, store, cases, case, work, 1, 0)
        else:
            left = store if operation[_KIND] == STORED_PRODUCT else work
            _product_in_logs(operation, index, left, work, mode)


@inlined
def _slice(operation: Array, index: Array, cases: Array, case: int) -> np.uint64:
    start = np.uint64(0)
    for k in range(operation[_STRIDES] - operation[_COLUMNS]):
        start += np.uint64(cases[case, index[operation[_COLUMNS] + k]]) * index[operation[_STRIDES] + k]
    return start


@inlined
def _look_up(
    operation: Array, index: Array, store: Array, cases: Array, case: int, work: Array, lanes: int, lane: int
) -> None:
    start, out = _slice(operation, index, cases, case), np.uint64(operation[_RESULT] * lanes + lane)
    for entry in range(operation[_ENTRIES], operation[_ENTRIES_STOP]):
        work[out] = store[index[entry] + start]
        out += np.uint64(lanes)


@inlined
def _product(operation: Array, index: Array, left: Array, work: Array) -> None:
    lefts, rights, shifts = operation[_LEFTS], operation[_RIGHTS], operation[_SHIFTS]
    out, width, start = np.uint64(operation[_RESULT]), operation[_STOP] - shifts, np.uint32(0)
    for row in range(operation[_ENDS], lefts):
        end = index[row]
        if width < _WIDE:
            for j in range(width):
                total, shift = 0.0, index[shifts + j]
                for term in range(start, end):
                    total += left[index[lefts + term]] * work[index[rights + term] + shift]
                work[out + j] = total
        else:
            for j in range(width):
                work[out + j] = 0.0
            for term in range(start, end):
                factor, right = left[index[lefts + term]], index[rights + term]
                if factor != 0.0:
                    for j in range(width):
                        work[out + j] += factor * work[right + index[shifts + j]]
        out += width
        start = end


@inlined
def _product_in_lanes(operation: Array, index: Array, store: Array, work: Array) -> None:
    lefts, rights, shifts = operation[_LEFTS], operation[_RIGHTS], operation[_SHIFTS]
    out, start, is_stored = np.uint64(operation[_RESULT]), np.uint32(0), operation[_KIND] == STORED_PRODUCT
    for row in range(operation[_ENDS], lefts):
        end = index[row]
        for column in range(shifts, operation[_STOP]):
            total, shift = spread(0.0), index[column]
            for term in range(start, end):
                address = index[lefts + term]
                factor = spread(store[address]) if is_stored else load(work, address)
                total = multiply_add(factor, load(work, index[rights + term] + shift), total)
            save(work, out, total)
            out += np.uint64(1)
        start = end


@inlined
def _product_in_logs(operation: Array, index: Array, left: Array, work: Array, mode: int) -> None:
    lefts, rights = operation[_LEFTS], operation[_RIGHTS]
    out, start = np.uint64(operation[_RESULT]), np.uint32(0)
    for row in range(operation[_ENDS], lefts):
        for shift in range(operation[_SHIFTS], operation[_STOP]):
            # The sum so far is exp(largest) * (1 + rest).
            largest, rest = -math.inf, 0.0
            for term in range(start, index[row]):
                value = left[index[lefts + term]] + work[index[rights + term] + index[shift]]
                if mode == LOG_SUM and value > -math.inf and largest > -math.inf:
                    ratio = math.exp(-abs(value - largest))
                    rest = (1 + rest) * ratio if value > largest else rest + ratio
                if value > largest:
                    largest = value
            work[out] = largest + math.log1p(rest) if rest > 0 else largest
            out += np.uint64(1)
        start = index[row]


@inlined
def _report(results: Array, work: Array, lanes: int, lane: int, answers: Array, case: int) -> None:
    total = work[results[0] * lanes + lane]
    log_total, small = math.log(total), SMALL_TOTAL if lanes == 1 else _SMALL_TOTAL_IN_BATCH
    for entry in range(len(results)):
        value = work[results[entry] * lanes + lane]
        answers[case, entry] = value / total
        if value < TINY and 0 < total < small:
            log_total = math.nan
    answers[case, 0] = log_total


@inlined
def _choose_term(
    operations: Array, number: int, index: Array, work: Array, mode: int, uniform: float, chosen: Array
) -> None:
    """Pick one term of the chosen entry of a product, which settles the entry of each operand."""
    operation = operations[number]
    row, j = divmod(chosen[number], np.int64(operation[_STOP] - operation[_SHIFTS]))
    total, shift = work[operation[_RESULT] + chosen[number]], index[operation[_SHIFTS] + j]
    terms = index[operation[_ENDS]]
    for term in range(row * terms, row * terms + terms):
        left, right = index[operation[_LEFTS] + term], index[operation[_RIGHTS] + term] + shift
        if mode == PLAIN:
            share = work[left] * work[right] / total
        elif mode == LOG_SUM:
            share = math.exp(work[left] + work[right] - total)
        else:
            share = 1.0 if work[left] + work[right] == total else 0.0
        if share > 0:
            chosen[operation[_LEFT_OPERAND]] = left - operations[operation[_LEFT_OPERAND], _RESULT]
            chosen[operation[_RIGHT_OPERAND]] = right - operations[operation[_RIGHT_OPERAND], _RESULT]
            uniform -= share
            if uniform < 0:
                break
