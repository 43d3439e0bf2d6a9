"""Answers under the Dirichlet posterior of the tables: one plan, run along a batch of drawn tables.

Each node draws its whole table from a random stream of its own, one draw after another. So a seed gives
the same tables whichever nodes a question needs, and however the draws are cut into batches.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from scipy.special import log_softmax

from bayes_ppl.arrays import BATCH_VALUES, Array, batches
from bayes_ppl.networks.elimination.numba_internals import LANES
from bayes_ppl.networks.elimination.passes import Passes, require_memory, run_tasks, safe_log, thread_count
from bayes_ppl.networks.elimination.plan import add_backward_pass, forward_plan
from bayes_ppl.networks.elimination.workload import Workload
from bayes_ppl.networks.engine import Engine
from bayes_ppl.networks.evidence import CODE, Case
from bayes_ppl.networks.factors import factors_for
from bayes_ppl.networks.learning.counts import Learned
from bayes_ppl.progress import with_progress

# A batch holds about this many probabilities for each table, which hides the cost of a call for it.
_VALUES_PER_TABLE = 10_000
# From this many probabilities in a batch, drawing them repays the start of threads.
_WORTH_THREADS = 50_000
# A batch is held as drawn, as the store of a plan, and as the logarithms of both.
_BYTES_PER_VALUE = 4 * 8
# A probability with a smaller count than this is often drawn below 1e-308, so its logarithm is drawn.
_SMALL_COUNT = 0.05
# The Gibbs sampler starts at EM's estimate, in the bulk of the posterior, and needs only to forget it.
_WARM_UP = 200


def draw_answers(
    engine: Engine,
    learned: Learned,
    cases: Sequence[Case],
    targets: tuple[str, ...],
    draws: int,
    rng: np.random.Generator,
) -> list[Array]:
    """One chain of answers in each case, a row for each draw, all under the same drawn tables.

    An answer is the joint distribution of the targets; without any, all the unobserved marginals.
    """
    parts = [_Answers(engine, case, targets) for case in cases]
    sizes = {name: engine.nodes[name].table.size for part in parts for name in part.drawn}
    width = engine.layout.size if learned.n_incomplete else sum(sizes.values())
    length = min(draws, _batch_length(width, len(sizes), engine.memory_limit))
    plans = [part.passes(length, draws) for part in parts]
    widths = [len(passes.program.results) for passes in plans]
    nbytes = sum(passes.nbytes for passes in plans) + 8 * draws * sum(widths)
    require_memory(nbytes, engine.memory_limit, "Ask for fewer draws, or raise the network's memory_limit.")
    answers = [np.empty((draws, count - 1)) for count in widths]
    tables = _TableDraws(engine, learned, sizes, rng)
    for rows in with_progress(list(batches(draws, 1, length)), "Draws"):
        count = rows.stop - rows.start
        drawn, numbers = tables.next(count), np.arange(count, dtype=CODE)[:, None]
        for part, passes, own in zip(parts, plans, answers, strict=True):
            store = part.store(drawn, length, in_logs=tables.in_logs)
            stores = (np.exp(store), store) if tables.in_logs else (store, None)
            own[rows] = passes.run(numbers, *stores)[:, 1:]
    return answers


def _batch_length(width: int, n_tables: int, memory_limit: float) -> int:
    """The draws in a batch: whole groups of lanes, at least one for each thread, as far as memory allows."""
    groups = max(BATCH_VALUES, _VALUES_PER_TABLE * n_tables) // (LANES * (1 + width))
    # Half of the memory is left for the plans and the answers.
    fitting = memory_limit / (2 * _BYTES_PER_VALUE * (1 + width))
    return max(1, int(min(LANES * max(groups, thread_count()), fitting)))


class _TableDraws:
    """Draws of some nodes' tables, or of their logarithms if ``in_logs``."""

    def __init__(
        self, engine: Engine, learned: Learned, sizes: Mapping[str, int], rng: np.random.Generator
    ) -> None:
        self.layout, self.sizes, self.known = engine.layout, sizes, learned.known
        self.in_logs = bool(((learned.prior > 0) & (self.known < _SMALL_COUNT)).any())
        entropy = rng.integers(2**63, size=2).tolist()
        self.streams = {name: np.random.default_rng([*entropy, engine.numbers[name]]) for name in sizes}
        self.completed = _completed_counts(engine, learned, rng) if learned.n_incomplete else None

    def next(self, count: int) -> dict[str, Array]:
        """The next ``count`` draws of each table, along a first axis."""
        counts = (
            self.known if self.completed is None else np.array([*itertools.islice(self.completed, count)])
        )
        names = sorted(self.sizes, key=self.sizes.__getitem__, reverse=True)
        workers = thread_count() if count * sum(self.sizes.values()) > _WORTH_THREADS else 1
        draw = _log_dirichlet if self.in_logs else _dirichlet

        def share(worker: int) -> dict[str, Array]:
            return {
                name: draw(
                    self.layout.part(counts, name),
                    (count, *self.layout.nodes[name].table.shape),
                    self.streams[name],
                )
                for name in names[worker::workers]
            }

        return {name: table for part in run_tasks(share, workers, workers) for name, table in part.items()}


class _Answers:
    """What one case needs of the drawn tables, and the plan that answers it."""

    def __init__(self, engine: Engine, case: Case, targets: tuple[str, ...]) -> None:
        self.engine, self.case, self.targets = engine, case, targets
        factors = factors_for(engine.nodes, self.case.pattern, self.targets, prune=bool(self.targets))
        self.factors = factors = factors.split(self.targets or factors.unobserved())[0]
        self.tables = [factors.sliced(k, table, self.case.codes[0]) for k, table in enumerate(factors.tables)]
        held = dict(self.case.pattern.do)
        #: The place among the factors of each table that is drawn. Interventions and likelihoods are fixed.
        self.drawn = {node.name: k for k, node in enumerate(factors.nodes) if node.name not in held}

    def passes(self, length: int, draws: int) -> Passes:
        """The plan whose only case column is the number of the draw, the first axis of every table."""

        def make() -> Passes:
            # That column takes the number 0, so every other axis moves up by one.
            factors, workload = self.factors, Workload(draws, constant=False)
            sources = [(0, *(axis + 1 for axis in factors.variables(k))) for k in range(len(self.tables))]
            tables = [np.broadcast_to(table, (length, *table.shape)) for table in self.tables]
            kept = tuple(factors.axis[name] + 1 for name in self.targets)
            plan = forward_plan(tables, sources, [length, *factors.sizes], 1, kept, workload)
            if not kept:
                add_backward_pass(plan, [(factors.axis[name] + 1,) for name in factors.unobserved()])
            return Passes(plan, tables, self.engine.memory_limit)

        return self.engine.remember(("draws", self.case.pattern, self.targets, length, draws), make)

    def store(self, drawn: Mapping[str, Array], length: int, *, in_logs: bool) -> Array:
        """The store of that plan: ``length`` draws of each table end to end, and then the number one."""
        tables = [safe_log(table) for table in self.tables] if in_logs else self.tables.copy()
        for name, k in self.drawn.items():
            tables[k] = self.factors.sliced(k, drawn[name], self.case.codes[0])
        store, start = np.zeros(length * sum(table.size for table in self.tables) + 1), 0
        count = min(map(len, drawn.values()), default=length)
        for table, fixed in zip(tables, self.tables, strict=True):
            store[start : start + count * fixed.size].reshape(count, *fixed.shape)[...] = table
            start += length * fixed.size
        store[-1] = 0.0 if in_logs else 1.0
        return store


def _completed_counts(engine: Engine, learned: Learned, rng: np.random.Generator) -> Iterator[Array]:
    """Gibbs sampling of gaps and tables: an endless chain of counts, each with every gap filled by a draw."""
    layout, known = engine.layout, learned.known
    pattern, cases = learned.rows.as_cases(engine.nodes)
    passes = engine.traced(pattern)
    store = passes.program.store.copy()
    for sweep in itertools.count():
        counts = known + passes.complete_at_random(cases, learned.rows.repeats, store, rng)[: layout.size]
        for rows in layout.rows_by_length:
            draws = counts[rows]
            if draws.max(axis=1).min() < _SMALL_COUNT:
                store[rows] = np.exp(_log_dirichlet(draws, rows.shape, rng))
            else:
                store[rows] = _dirichlet(draws, rows.shape, rng)
        if sweep >= _WARM_UP:
            yield counts


# Unlike those of ``conjugate.Dirichlet``, these draws allow counts of zero, and each takes its random
# numbers in one run, so that a stream gives the same draws in batches of any length.


def _dirichlet(counts: Array, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    weights = rng.standard_gamma(counts, shape)
    weights /= np.einsum("...k->...", weights)[..., None]  # On a short axis, several times quicker than sum.
    return weights


def _log_dirichlet(counts: Array, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """A Gamma(a) variable is Gamma(a + 1) times exp(-Gamma(1) / a), whose logarithm cannot underflow."""
    pairs = rng.standard_gamma(np.stack([counts + 1, np.ones_like(counts)], axis=-1), (*shape, 2))
    with np.errstate(divide="ignore", over="ignore"):
        return log_softmax(np.log(pairs[..., 0]) - pairs[..., 1] / counts, axis=-1)
