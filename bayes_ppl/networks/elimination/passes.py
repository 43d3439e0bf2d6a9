"""Running a plan over a batch: within the memory limit, on all cores, and in logarithms where it must."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property

import numba
import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError
from bayes_ppl.networks.elimination import kernels
from bayes_ppl.networks.elimination.numba_internals import LANES
from bayes_ppl.networks.elimination.plan import Plan
from bayes_ppl.networks.elimination.program import LARGEST_PROGRAM, KernelProgram, build_program
from bayes_ppl.networks.elimination.schedule import Schedule
from bayes_ppl.networks.elimination.workload import Workload
from bayes_ppl.progress import with_progress
from bayes_ppl.threads import on_threads

# Multiplications in one task for a thread, and in a job long enough for a progress bar.
_TASK, _LONG_JOB = 10**7, 10**10
# A long job is cut into no more tasks than this.
_MOST_TASKS = 256
# An operation costs as much as this many multiplications before it has made one.
_OVERHEAD = 30
# The max pass draws nothing, but shares its kernel, and so this argument, with the sampling pass.
_UNUSED = np.random.default_rng(0)


class MemoryLimitError(InputError):
    """A query's tables would not fit in the network's ``memory_limit``."""


def require_room(nbytes: int, limit: float, remedy: str | None = None) -> None:
    """Refuse a job that needs more bytes than ``limit``."""
    limit = min(limit, LARGEST_PROGRAM)
    if nbytes > limit:
        ask = "Raise the network's memory_limit, or ask" if nbytes <= LARGEST_PROGRAM else "Ask"
        raise MemoryLimitError(
            f"This needs {_in_units(nbytes)} of tables, but the memory limit is {_in_units(limit)}. "
            + (remedy or f"{ask} about fewer variables at once.")
        )


class Passes:
    """A plan made ready to run. It holds no state between runs, so threads can share it."""

    def __init__(self, plan: Plan, tables: Sequence[Array], memory_limit: float) -> None:
        schedule = Schedule(plan, plan.workload)
        if schedule.nbytes() > memory_limit:
            # Folding trades memory for time.
            schedule = Schedule(plan, plan.workload._replace(constant=False))
        self.nbytes = schedule.nbytes()
        require_room(self.nbytes, memory_limit)
        self.plan, self.tables, self.memory_limit = plan, tables, memory_limit
        self.program = build_program(schedule, tables)
        #: The work of one case, in multiplications.
        self.cost = self.program.multiplications + _OVERHEAD * len(self.program.operations)

    def run_one(self, case: Array) -> Array:
        """As ``run`` for a batch of one, with the least overhead; returns the one row."""
        operations, index, store, results, work_size, _, _ = self.program
        answers = np.empty((1, len(results)))
        kernels.run_singly(operations, index, store, results, np.empty(work_size), case, answers)
        answer = answers[0]
        if not answer[0] > -math.inf:
            self._redo_in_logs(case, answers)
        return answer

    def run(self, cases: Array) -> Array:
        """For each case, its log probability and then the plan's outputs; -inf and NaN if impossible."""
        answers = np.empty((len(cases), len(self.program.results)))
        lanes = self.lanes_for(len(cases))
        workers = self.workers_for(lanes)
        length = lanes * math.ceil(max(_TASK / self.cost, len(cases) / _MOST_TASKS) / lanes)

        def task(number: int) -> None:
            rows = slice(number * length, (number + 1) * length)
            self.run_into(answers[rows], cases[rows], lanes)

        is_long = len(cases) * self.cost > _LONG_JOB
        list(run_tasks(task, math.ceil(len(cases) / length), workers, "Cases" if is_long else None))
        return answers

    def run_into(
        self, answers: Array, cases: Array, lanes: int, store: Array | None = None, logs: Array | None = None
    ) -> None:
        """As ``run``, on this thread.

        A plan that is not ``constant`` takes other tables as a ``store``, and their ``logs`` if known.
        """
        program = self.program
        kernel = kernels.run_singly if lanes == 1 else kernels.run_in_lanes
        work = np.empty(lanes * program.work_size)
        values = program.store if store is None else store
        kernel(program.operations, program.indices, values, program.results, work, cases, answers)
        del work
        if not answers[:, 0].min() > -math.inf:
            self._redo_in_logs(cases, answers, logs if logs is not None or store is None else safe_log(store))

    def lanes_for(self, n_cases: int, extra: int = 0) -> int:
        """How many cases to run side by side, if each also takes ``extra`` numbers."""
        return LANES if n_cases >= LANES // 2 and self._room_for(extra) >= LANES else 1

    def workers_for(self, lanes: int, extra: int = 0) -> int:
        """How many threads to use, each running that many cases side by side."""
        return int(max(1, min(thread_count(), self._room_for(extra) / lanes)))

    def most_probable(self, case: Array) -> tuple[Array, Array]:
        """The max pass of a traced plan: the best completion's log probability, and the cells it uses."""
        return self._trace(case, np.ones(1, np.int64), safe_log(self.program.store), kernels.LOG_MAX, _UNUSED)

    def complete_at_random(
        self, cases: Array, repeats: Array, store: Array, rng: np.random.Generator
    ) -> Array:
        """Draw the gaps of each case ``repeats`` times, and count the uses of each cell of ``store``."""
        logs, counts = self._trace(cases, repeats, store, kernels.PLAIN, rng)
        if (small := logs == -math.inf).any():
            counts += self._trace(cases[small], repeats[small], safe_log(store), kernels.LOG_SUM, rng)[1]
        return counts

    def _room_for(self, extra: int) -> float:
        """How many cases fit in the memory limit at once."""
        return 1 + (self.memory_limit - self.nbytes) / (8 * (self.program.work_size + extra))

    def _trace(
        self, cases: Array, repeats: Array, store: Array, mode: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        operations, index, _, _, work_size, _, _ = self.program
        work, chosen = np.empty(work_size), np.empty(len(operations), np.int64)
        counts, logs = np.zeros(len(store)), np.empty(len(cases))
        kernels.run_and_trace(operations, index, store, work, cases, mode, repeats, rng, chosen, counts, logs)
        return logs, counts

    def _redo_in_logs(self, cases: Array, answers: Array, logs: Array | None = None) -> None:
        doubtful = ~(answers[:, 0] > -math.inf) if self.program.can_underflow else np.isnan(answers[:, 0])
        if doubtful.any():
            operations, index, store, results, work_size, _, _ = self._unfolded
            redone, logs = answers[doubtful], safe_log(store) if logs is None else logs
            kernels.run_in_logs(
                operations, index, logs, results, np.empty(work_size), cases[doubtful], redone
            )
            answers[doubtful] = redone

    @cached_property
    def _unfolded(self) -> KernelProgram:
        """The program on the given tables alone, since products made in advance may have underflowed."""
        if not self.plan.workload.constant:
            return self.program
        plan = replace(self.plan, workload=Workload(1, constant=False))
        return Passes(plan, self.tables, self.memory_limit).program


def thread_count() -> int:
    """The cores that this process may use, unless ``NUMBA_NUM_THREADS`` sets another number."""
    return numba.config.NUMBA_NUM_THREADS


def run_tasks[T](
    task: Callable[[int], T], count: int, workers: int, description: str | None = None
) -> Iterable[T]:
    """Give ``task(number)`` for each number below ``count``, on threads; a description adds a bar."""
    done = on_threads(task, range(count), workers=workers)
    return done if description is None else with_progress(done, description, count)


def safe_log(values: Array) -> Array:
    """The logarithm, with no warning about zeros."""
    with np.errstate(divide="ignore"):
        return np.log(values)


def _in_units(nbytes: float) -> str:
    if nbytes >= 2**70:
        return f"about 10^{math.log10(nbytes):.0f} bytes"
    units = ("bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB")
    power = int(math.log2(max(nbytes, 1))) // 10
    return f"{nbytes / 1024**power:.4g} {units[power]}"
