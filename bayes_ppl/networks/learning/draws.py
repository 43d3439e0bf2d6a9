"""Answers under the Dirichlet posterior of the tables: one plan, run along a batch of drawn tables."""

import itertools
import math
from collections import defaultdict
from collections.abc import Container, Iterator

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.distributions import Dirichlet
from bayes_ppl.networks.elimination.numba_internals import LANES
from bayes_ppl.networks.elimination.passes import Passes, require_memory, run_tasks, safe_log
from bayes_ppl.networks.elimination.plan import add_backward_pass, forward_plan
from bayes_ppl.networks.elimination.workload import Workload
from bayes_ppl.networks.engine import Engine
from bayes_ppl.networks.evidence import CODE, Case
from bayes_ppl.networks.factors import factors_for
from bayes_ppl.networks.learning.counts import Learned, TableLayout
from bayes_ppl.networks.learning.gibbs import NO_COUNT, completed_counts

# A block of draws holds about this many probabilities; a job with this many shows a progress bar.
_BLOCK, _LONG_JOB = 2**17, 10**8
# Drawing a table holds this many copies of it.
_COPIES = 4
# A probability with a smaller count than this is often drawn below 1e-308, so its logarithm is drawn.
_SMALL_COUNT = 0.05


class AnswerDraws:
    """Draws of the joint distribution of the targets, or without targets of all unobserved marginals."""

    def __init__(
        self, engine: Engine, learned: Learned, case: Case, targets: tuple[str, ...], draws: int
    ) -> None:
        self.engine, self.learned, self.codes, self.draws = engine, learned, case.codes[0], draws
        self.cells = TableLayout(engine.nodes)
        self.in_logs = bool(((learned.prior > 0) & (learned.known < _SMALL_COUNT)).any())
        factors = factors_for(engine.nodes, case.pattern, targets, prune=bool(targets))
        self.factors = factors = factors.split(targets or factors.unobserved())[0]
        self.tables = [factors.sliced(k, table, self.codes) for k, table in enumerate(factors.tables)]
        #: The tables as the case slices them, end to end; a draw replaces all but the fixed ones.
        self.template = np.concatenate([np.zeros(0), *self.tables], axis=None)
        self.rows = self._rows_to_draw(dict(case.pattern.do))
        self.n_cells = self.cells.size if learned.n_incomplete else len(self.template)
        #: The number of draws in a block.
        self.length = self._block_length()
        key = ("draws", case.pattern, targets, self.length, draws)
        self.passes = engine.remember(key, lambda: self._planned(targets))

    def chain(self, rng: np.random.Generator) -> Array:
        """The answers, a row for each draw."""
        passes, n_blocks = self.passes, math.ceil(self.draws / self.length)
        shape = (n_blocks, self.length, len(passes.program.results))
        require_memory(passes.nbytes + 8 * math.prod(shape), self.engine.memory_limit)
        answers, cases = np.empty(shape), np.arange(self.length, dtype=CODE)[:, None]
        lanes, generators, counts = passes.lanes_for(self.length), rng.spawn(n_blocks), self._counts(rng)

        def block(number: int) -> None:
            passes.run_into(answers[number], cases, lanes, *self._store(next(counts), generators[number]))

        # A Markov chain has to be drawn in order.
        is_chain = self.learned.n_incomplete > 0
        workers = 1 if is_chain else passes.workers_for(lanes, _COPIES * self.n_cells * self.length // lanes)
        is_long = is_chain or self.draws * (self.n_cells + passes.cost / 100) > _LONG_JOB
        list(run_tasks(block, n_blocks, workers, "Draws" if is_long else None))
        return answers.reshape(-1, shape[-1])[: self.draws, 1:]

    def _block_length(self) -> int:
        """Whole groups of lanes where they fit, and few enough draws that several threads get a block."""
        fitting = self.engine.memory_limit / (2 * 8 * _COPIES * (1 + self.n_cells))
        wanted = LANES * max(1, min(_BLOCK // (1 + self.n_cells), 1024) // LANES)
        return max(1, int(min(self.draws, wanted, fitting)))

    def _rows_to_draw(self, held: Container[str]) -> list[tuple[Array, Array]]:
        """The Dirichlet rows of each length: where their counts are, and where their draws go."""
        by_node, start = self.cells.split(np.arange(self.cells.size)), 0
        by_length: defaultdict[int, list[Array]] = defaultdict(list)
        for number, (node, table) in enumerate(zip(self.factors.nodes, self.tables, strict=False)):
            cells = self.factors.sliced(number, by_node[node.name], self.codes)
            rows = np.stack([cells, start + np.arange(table.size).reshape(table.shape)])
            start += table.size
            if self.factors.axis[node.name] < self.factors.n_columns:
                # The other states of an observed node merge into one, whose draw goes to a spare place.
                others = np.stack([cells + self.cells.size, np.full(cells.shape, len(self.template))])
                rows = np.stack([rows, others], axis=-1)
            if node.name not in held:
                by_length[rows.shape[-1]].append(rows.reshape(2, -1, rows.shape[-1]))
        return [tuple(np.concatenate(parts, axis=1)) for parts in by_length.values()]

    def _counts(self, rng: np.random.Generator) -> Iterator[list[Array]]:
        """For each block, the counts of its rows: the same for all its draws, or with an axis for them."""
        if not self.learned.n_incomplete:
            return itertools.repeat(self._of_rows(self.learned.known))
        chain = completed_counts(self.engine, self.learned, rng)
        return (
            self._of_rows(np.array(list(itertools.islice(chain, self.length)))) for _ in itertools.count()
        )

    def _of_rows(self, counts: Array) -> list[Array]:
        with_others = np.concatenate([counts, self.cells.row_sums(counts) - counts], axis=-1)
        return [np.maximum(with_others[..., cells], NO_COUNT) for cells, _ in self.rows]

    def _store(self, counts: list[Array], rng: np.random.Generator) -> tuple[Array, Array | None]:
        """The store for a block of draws; also its logarithms, if those were drawn."""
        size = None if self.learned.n_incomplete else self.length
        store = np.empty((len(self.template) + 1, self.length))
        store[:-1] = (safe_log(self.template) if self.in_logs else self.template)[:, None]
        for alpha, (_, places) in zip(counts, self.rows, strict=True):
            draw = Dirichlet(alpha).log_rvs if self.in_logs else Dirichlet(alpha).rvs
            store[places] = np.moveaxis(draw(size, rng), 0, -1)
        # The spare place is where a store ends with the number one.
        store[-1] = 0.0 if self.in_logs else 1.0
        return (np.exp(store).ravel(), store.ravel()) if self.in_logs else (store.ravel(), None)

    def _planned(self, targets: tuple[str, ...]) -> Passes:
        """The plan whose only case column is the number of the draw, the last axis of every table."""
        # That column takes the number 0, so every other axis moves up by one.
        factors, workload = self.factors, Workload(self.draws, constant=False)
        sources = [(*(axis + 1 for axis in factors.variables(k)), 0) for k in range(len(self.tables))]
        tables = [np.broadcast_to(table[..., None], (*table.shape, self.length)) for table in self.tables]
        kept = tuple(factors.axis[name] + 1 for name in targets)
        plan = forward_plan(tables, sources, [self.length, *factors.sizes], 1, kept, workload)
        if not targets:
            add_backward_pass(plan, [(factors.axis[name] + 1,) for name in factors.unobserved()])
        return Passes(plan, tables, self.engine.memory_limit)
