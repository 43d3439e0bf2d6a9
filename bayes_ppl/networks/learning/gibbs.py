"""The posterior of the tables after incomplete rows: draw the gaps and the tables in turn."""

from collections.abc import Iterator

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.distributions import Dirichlet
from bayes_ppl.networks.engine import Engine
from bayes_ppl.networks.learning.counts import Learned, TableLayout

# The chain starts at EM's estimate, in the bulk of the posterior, and needs only to forget it.
_WARM_UP = 200
#: Stands for a count of zero, which a Dirichlet does not take; its cell is drawn as exactly zero.
NO_COUNT = 1e-300


def completed_counts(engine: Engine, learned: Learned, rng: np.random.Generator) -> Iterator[Array]:
    """An endless Markov chain of Dirichlet counts, each with every gap filled by a draw."""
    cells, known = TableLayout(engine.nodes), learned.known
    pattern, cases = learned.rows.as_cases(engine.nodes)
    passes, groups = engine.traced(pattern), cells.rows_by_length()
    store, sweep = passes.program.store.copy(), 0
    while True:
        counts = known + passes.complete_at_random(cases, learned.rows.repeats, store, rng)[: cells.size]
        for rows in groups:
            store[rows] = Dirichlet(np.maximum(counts[rows], NO_COUNT)).rvs(random_seed=rng)
        sweep += 1
        if sweep > _WARM_UP:
            yield counts
