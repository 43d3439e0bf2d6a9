"""Answers under the Dirichlet posterior of the tables: one plan, run along a batch of drawn tables."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.distributions import Dirichlet
from bayes_ppl.networks.counts import Cells, Learned
from bayes_ppl.networks.engine import Engine
from bayes_ppl.networks.evidence import CODE, Case
from bayes_ppl.networks.factors import factors_for
from bayes_ppl.networks.gibbs import NO_COUNT, completed_counts
from bayes_ppl.networks.lanes import LANES
from bayes_ppl.networks.passes import Passes, require_memory, run_tasks, safe_log
from bayes_ppl.networks.plan import add_backward_pass, forward_plan
from bayes_ppl.networks.workload import Workload

# A block of draws holds about this many probabilities; a job with this many shows a progress bar.
_BLOCK, _LONG_JOB = 2**18, 10**8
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
        self.cells = Cells(engine.nodes)
        self.in_logs = bool(((learned.prior > 0) & (learned.known < _SMALL_COUNT)).any())
        factors = factors_for(engine.nodes, case.given, targets, prune=bool(targets))
        self.factors = factors = factors.split(targets or factors.unobserved())[0]
        self.tables = [
            factors.sliced(number, table, self.codes) for number, table in enumerate(factors.tables)
        ]
        #: The name of each table that is drawn, by its number among the factors.
        self.drawn = {
            k: node.name for k, node in enumerate(factors.nodes) if node.name not in dict(case.given.do)
        }
        self.n_cells = self.cells.size if learned.n_incomplete else sum(table.size for table in self.tables)
        #: The number of draws in a block.
        self.length = self._block_length()
        key = ("draws", case.given, targets, self.length, draws)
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

    def _counts(self, rng: np.random.Generator) -> Iterator[dict[int, Array]]:
        """For each block, the counts of its tables: the same for all its draws, or with an axis for them."""
        if not self.learned.n_incomplete:
            return itertools.repeat(self._needed(self.learned.known))
        chain = completed_counts(self.engine, self.learned, rng)
        return (self._needed(np.array(list(itertools.islice(chain, self.length)))) for _ in itertools.count())

    def _needed(self, counts: Array) -> dict[int, Array]:
        """The counts that the case leaves open. An observed node's other states merge into one."""
        by_node, needed = self.cells.split(counts), {}
        for number, name in self.drawn.items():
            part = self.factors.sliced(number, by_node[name], self.codes)
            if self._is_observed(number):
                totals = np.broadcast_to(by_node[name].sum(axis=-1, keepdims=True), by_node[name].shape)
                part = np.stack([part, self.factors.sliced(number, totals, self.codes) - part], axis=-1)
            needed[number] = np.maximum(part, NO_COUNT)
        return needed

    def _is_observed(self, number: int) -> bool:
        return self.factors.sources[number][-1] < self.factors.n_columns

    def _store(self, counts: dict[int, Array], rng: np.random.Generator) -> tuple[Array, Array | None]:
        """A block of drawn tables and the fixed ones, end to end; also their logarithms, if those were drawn."""
        size, parts = None if self.learned.n_incomplete else self.length, []
        for number, table in enumerate([*self.tables, np.ones(())]):
            if number in counts:
                law = Dirichlet(counts[number])
                part = law.log_rvs(size, rng) if self.in_logs else law.rvs(size, rng)
                parts.append(part[..., 0] if self._is_observed(number) else part)
            else:
                parts.append(safe_log(table) if self.in_logs else table)
        store = np.concatenate(parts, axis=None)
        return (np.exp(store), store) if self.in_logs else (store, None)

    def _planned(self, targets: tuple[str, ...]) -> Passes:
        """The plan whose only case column is the number of the draw."""
        # That column takes axis 0, so every other axis moves up by one.
        factors, tables = self.factors, list(self.tables)
        sources = [tuple(axis + 1 for axis in factors.variables(number)) for number in range(len(tables))]
        for number in self.drawn:
            sources[number] = (0, *sources[number])
            tables[number] = np.broadcast_to(tables[number], (self.length, *tables[number].shape))
        kept, workload = (
            tuple(factors.axis[name] + 1 for name in targets),
            Workload(self.draws, constant=False),
        )
        plan = forward_plan(tables, sources, [self.length, *factors.sizes], 1, kept, workload)
        if not targets:
            add_backward_pass(plan, [(factors.axis[name] + 1,) for name in factors.unobserved()])
        return Passes(plan, tables, self.engine.memory_limit)
