"""Answers under the Dirichlet posterior of the tables: one plan, run along a batch of drawn tables.

Each node draws its whole table from a random stream of its own, which starts anew every ``_RUN`` draws. So a
seed gives the same tables whichever nodes a question needs, and however the draws are shared among threads.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from numpy.random import SFC64, Generator
from scipy.special import log_softmax

from bayes_ppl.arrays import BATCH_VALUES, Array
from bayes_ppl.networks.elimination.numba_internals import LANES
from bayes_ppl.networks.elimination.passes import Passes, require_room, run_tasks, safe_log, thread_count
from bayes_ppl.networks.elimination.workload import Workload
from bayes_ppl.networks.engine import Engine
from bayes_ppl.networks.evidence import Case
from bayes_ppl.networks.factors import Factors, factors_for
from bayes_ppl.networks.learning.counts import Learned

# The draws in one task for a thread: enough to repay the seeding of a stream for each node.
_RUN = 512
# A batch holds about this many probabilities for each table, which hides the cost of a call for it.
_VALUES_PER_TABLE = 10_000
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
    rng: Generator,
) -> list[Array]:
    """One chain of answers in each case, a row for each draw, all under the same drawn tables.

    An answer is the joint distribution of the targets; without any, all the unobserved marginals.
    """
    layout, known = engine.layout, learned.known
    layout, known = engine.layout, learned.known
    factors = [_factors(engine, case, targets) for case in cases]
    places = [_places(own, case) for own, case in zip(factors, cases, strict=True)]
    shapes = {name: engine.nodes[name].table.shape for own in places for name in own}
    width = layout.size if learned.n_incomplete else sum(map(math.prod, shapes.values()))
    length, workers = _batch_length_and_threads(1 + width, len(shapes), engine.memory_limit)
    plans = [
        engine.remember(
            ("draws", case.pattern, targets, length, draws),
            partial(_plan, own, targets, length, draws, engine.memory_limit),
        )
        for own, case in zip(factors, cases, strict=True)
    ]
    nbytes = sum(passes.nbytes + 8 * draws * len(passes.program.results) for passes in plans)
    require_room(nbytes, engine.memory_limit, "Ask for fewer draws, or raise the network's memory_limit.")
    # The plans' work arrays get the half of the memory that the batches leave.
    workers = min(workers, *(passes.workers_for(2 * passes.lanes_for(length)) for passes in plans))
    answers = [np.empty((draws, len(passes.program.results))) for passes in plans]
    numbered = [np.insert(case.codes.repeat(length, axis=0), 0, np.arange(length), axis=1) for case in cases]
    in_logs = bool(((learned.prior > 0) & (known < _SMALL_COUNT)).any())
    draw, entropy = _log_dirichlet if in_logs else _dirichlet, rng.integers(2**63, size=2).tolist()
    chain = _completed_counts(engine, learned, rng) if learned.n_incomplete else None

    def run(number: int) -> None:
        streams = {name: Generator(SFC64([*entropy, number, engine.numbers[name]])) for name in shapes}
        stores = [(safe_log if in_logs else np.copy)(passes.program.store) for passes in plans]
        stop = min(draws, (number + 1) * _RUN)
        for start in range(number * _RUN, stop, length):
            size = min(length, stop - start)
            counts = known if chain is None else np.array([*itertools.islice(chain, size)])
            for name, shape in shapes.items():
                drawn = draw(layout.part(counts, name), (size, *shape), streams[name]).ravel()
                for store, own in zip(stores, places, strict=True):
                    if name in own:
                        store[length * own[name] :][: len(drawn)] = drawn
            for passes, store, codes, rows in zip(plans, stores, numbered, answers, strict=True):
                values = (np.exp(store), store) if in_logs else (store, None)
                passes.run_into(rows[start : start + size], codes[:size], passes.lanes_for(size), *values)

    # A Markov chain has to be drawn in order.
    list(run_tasks(run, math.ceil(draws / _RUN), workers if chain is None else 1, "Draws"))
    return [rows[:, 1:] for rows in answers]


def _factors(engine: Engine, case: Case, targets: tuple[str, ...]) -> Factors:
    """The tables that do not cancel from the answer."""
    factors = factors_for(engine.nodes, case.pattern, targets, prune=bool(targets))
    return factors.split(targets or factors.unobserved())[0]


def _places(factors: Factors, case: Case) -> dict[str, int]:
    """How many cells come before each table that is drawn. Interventions and likelihoods are fixed."""
    starts, held = (
        itertools.accumulate((table.size for table in factors.tables), initial=0),
        dict(case.pattern.do),
    )
    return {
        node.name: start for node, start in zip(factors.nodes, starts, strict=False) if node.name not in held
    }


def _batch_length_and_threads(width: int, n_tables: int, memory_limit: float) -> tuple[int, int]:
    """The draws in a batch, in whole groups of lanes, and how many batches fit in half the memory at once."""
    groups = max(1, max(BATCH_VALUES, _VALUES_PER_TABLE * n_tables) // (LANES * width))
    fitting = max(1, memory_limit / (2 * _BYTES_PER_VALUE * width))
    length = int(min(LANES * groups, _RUN, fitting))
    return length, int(min(thread_count(), fitting / length))


def _plan(factors: Factors, targets: tuple[str, ...], length: int, draws: int, memory_limit: float) -> Passes:
    """The plan with one more case column in front: the number of the draw, the first axis of every table."""
    batched = Factors(
        factors.nodes,
        [np.broadcast_to(table, (length, *table.shape)) for table in factors.tables],
        [(0, *(axis + 1 for axis in axes)) for axes in factors.sources],
        [length, *factors.sizes],
        factors.n_columns + 1,
        {name: axis + 1 for name, axis in factors.axis.items()},
    )
    workload = Workload(draws, constant=False)
    plan = batched.plan(targets, workload) if targets else batched.plan_marginals(workload)
    return Passes(plan, batched.tables, memory_limit)


def _completed_counts(engine: Engine, learned: Learned, rng: Generator) -> Iterator[Array]:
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


def _dirichlet(counts: Array, shape: tuple[int, ...], rng: Generator) -> Array:
    weights = rng.standard_gamma(counts, shape)
    weights /= np.einsum("...k->...", weights)[..., None]  # On a short axis, several times quicker than sum.
    return weights


def _log_dirichlet(counts: Array, shape: tuple[int, ...], rng: Generator) -> Array:
    """A Gamma(a) variable is Gamma(a + 1) times exp(-Gamma(1) / a), whose logarithm cannot underflow."""
    pairs = rng.standard_gamma(np.stack([counts + 1, np.ones_like(counts)], axis=-1), (*shape, 2))
    with np.errstate(divide="ignore", over="ignore"):
        return log_softmax(np.log(pairs[..., 0]) - pairs[..., 1] / counts, axis=-1)
