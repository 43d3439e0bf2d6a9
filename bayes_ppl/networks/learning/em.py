"""Expectation maximisation over the rows with gaps, on the batched forward and backward passes."""

import math
import warnings

import numpy as np
from numba import njit

from bayes_ppl.arrays import Array, batches
from bayes_ppl.networks.elimination.passes import Passes, run_tasks
from bayes_ppl.networks.elimination.plan import add_backward_pass
from bayes_ppl.networks.elimination.workload import MANY_USES, Workload
from bayes_ppl.networks.engine import Engine
from bayes_ppl.networks.evidence import Case, EvidencePattern
from bayes_ppl.networks.factors import factors_for
from bayes_ppl.networks.learning.counts import RowCounts
from bayes_ppl.progress import with_progress

_MOST_ROUNDS = 1000
# EM has converged once a round raises its objective by less than this share. Towards a probability of zero
# it only crawls, so after some rounds it settles for a gain that is still far below the sampling error.
_TOLERANCE, _LATE_TOLERANCE, _LATE_ROUND = 1e-13, 1e-9, 20
# The plan is made for about this many passes over the rows.
_USUAL_STEPS = 50


class EStep:
    """The E step: how many of some cases are expected in each cell, under any tables."""

    def __init__(self, engine: Engine, pattern: EvidencePattern, cases: Array, repeats: Array) -> None:
        self.nodes, self.pattern, self.cases, self.repeats = engine.nodes, pattern, cases, repeats
        factors = factors_for(engine.nodes, pattern, prune=False)
        plan = factors.plan((), Workload(min(MANY_USES, _USUAL_STEPS * len(cases)), constant=False))
        add_backward_pass(plan, [factors.variables(number) for number in range(len(factors.nodes))])
        self.passes = Passes(plan, factors.tables, engine.memory_limit)
        # The cell of an output is where the case's slice of that table begins, plus a fixed offset.
        self.slices = np.zeros((len(cases), len(factors.nodes)), np.int64)
        offsets, layout = [], engine.layout
        for number, cell in enumerate(layout.split(np.arange(layout.size)).values()):
            offsets.append(factors.sliced(number, cell, np.zeros(factors.n_columns, int)).ravel())
            for axis, stride in zip(factors.sources[number], cell.strides, strict=True):
                if axis < factors.n_columns:
                    self.slices[:, number] += cases[:, axis] * np.int64(stride // cell.itemsize)
        self.offsets = np.concatenate(offsets)
        self.owners = np.repeat(np.arange(len(offsets)), [len(part) for part in offsets])

    def __call__(self, tables: Array) -> tuple[Array, float]:
        """The expected counts and the log probability of the cases."""
        passes, width = self.passes, 1 + len(self.offsets)
        store = np.concatenate([tables, passes.program.store[len(tables) :]])
        lanes = passes.lanes_for(len(self.cases), width)
        groups = batches(math.ceil(len(self.cases) / lanes), lanes * width)
        blocks = [slice(lanes * group.start, lanes * group.stop) for group in groups]

        def block(number: int) -> tuple[Array, float]:
            rows = blocks[number]
            answers, counts = np.empty((len(self.cases[rows]), width)), np.zeros(len(tables))
            passes.run_into(answers, self.cases[rows], lanes, store)
            if answers[:, 0].min() == -math.inf:
                error = Case(self.pattern, self.cases[rows][[answers[:, 0].argmin()]]).impossible(self.nodes)
                raise type(error)(f"The zeros of the prior rule out an incomplete row. {error}")
            _add_to_cells(counts, answers, self.repeats[rows], self.slices[rows], self.owners, self.offsets)
            return counts, float(answers[:, 0] @ self.repeats[rows])

        total, log_probability = np.zeros(len(tables)), 0.0
        for counts, part in run_tasks(block, len(blocks), passes.workers_for(lanes, width)):
            total += counts
            log_probability += part
        return total, log_probability


def expected_counts(engine: Engine, rows: RowCounts, known: Array, start: Array) -> Array:
    """Run EM from the tables ``start``, and share the incomplete rows out among the cells.

    It ends where the tables are the mean of the Dirichlet counts, ``known`` and expected together.
    """
    layout, expectation = engine.layout, EStep(engine, *rows.as_cases(engine.nodes), rows.repeats)
    counted = known > 0

    def step(tables: Array) -> tuple[Array, Array, float]:
        """The next tables, with the expected counts and the objective of these."""
        expected, log_probability = expectation(tables)
        objective = log_probability + known[counted] @ np.log(np.maximum(tables[counted], 1e-300))
        return layout.normalised(known + expected), expected, objective

    tables, reached = start, -math.inf
    for number in with_progress(range(_MOST_ROUNDS), "EM"):
        once, expected, objective = step(tables)
        if objective - reached <= (_TOLERANCE if number < _LATE_ROUND else _LATE_TOLERANCE) * abs(objective):
            return expected
        twice, _, reached = step(once)
        after_leap, _, at_leap = step(layout.normalised(_extrapolated(tables, once, twice)))
        tables = after_leap if at_leap >= reached else twice
    warnings.warn(f"EM had not converged after {3 * _MOST_ROUNDS} steps.", RuntimeWarning, stacklevel=4)
    return expected


def _extrapolated(tables: Array, once: Array, twice: Array) -> Array:
    """Leap along the path of two EM steps (the SQUAREM scheme), keeping positive cells positive."""
    change, bend = once - tables, twice - 2 * once + tables
    length = max(1.0, math.sqrt((change @ change) / max(bend @ bend, 1e-300)))
    leap = tables + 2 * length * change + length**2 * bend
    return np.where(twice > 0, np.maximum(leap, twice / 10), 0)


@njit(cache=True, nogil=True)
def _add_to_cells(
    counts: Array, answers: Array, repeats: Array, slices: Array, owners: Array, offsets: Array
) -> None:
    for row in range(len(answers)):
        for entry in range(len(offsets)):
            counts[slices[row, owners[entry]] + offsets[entry]] += repeats[row] * answers[row, 1 + entry]
