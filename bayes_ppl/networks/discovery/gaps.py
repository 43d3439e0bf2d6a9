"""Drawing the gaps of a table, so that every row counts towards every score."""

import math

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.networks.discovery.scores import NONE, GraphPrior, Scorer


class Completion:
    """A table with a state drawn for each gap; at first from the filled cells of its column."""

    def __init__(self, codes: Array, n_states: Array, prior: GraphPrior, rng: np.random.Generator) -> None:
        self.n_states, self.prior, self.rng = n_states, prior, rng
        is_gap = codes == n_states[:, None]
        self.gaps = {variable: np.flatnonzero(row) for variable, row in enumerate(is_gap) if row.any()}
        self.codes = codes.copy() if self.gaps else codes
        for variable, rows in self.gaps.items():
            self.codes[variable, rows] = rng.choice(codes[variable, ~is_gap[variable]], len(rows))

    def scorer(self) -> Scorer:
        """A new scorer for the table as it is now."""
        return Scorer.of(self.codes, self.n_states, self.prior)

    def redraw(self, parents: Array) -> None:
        """One Gibbs step under a graph: draw its tables, then each gap given the rest of its row."""
        families = [[*listed[listed != NONE].tolist(), child] for child, listed in enumerate(parents)]
        families = [family for family in families if not self.gaps.keys().isdisjoint(family)]
        tables = [self._draw_log_table(family) for family in families]
        for variable, rows in self.gaps.items():
            states, logs = np.arange(self.n_states[variable]), np.zeros((len(rows), 1))
            for family, table in zip(families, tables, strict=True):
                if variable in family:
                    index = [states if v == variable else self.codes[v, rows, None] for v in family]
                    logs = logs + table[tuple(index)]
            self.codes[variable, rows] = (logs + self.rng.gumbel(size=logs.shape)).argmax(axis=1)

    def counts(self, family: list[int]) -> Array:
        """How many rows have each combination of states, with an axis for each variable."""
        shape = tuple(self.n_states[family].tolist())
        cells = np.ravel_multi_index(tuple(self.codes[family]), shape)
        return np.bincount(cells, minlength=math.prod(shape)).reshape(shape)

    def _draw_log_table(self, family: list[int]) -> Array:
        counts = self.counts(family)
        counts = counts + self.prior.equivalent_sample_size / counts.size
        # Gamma(a) is Gamma(a + 1) times U^(1/a). A direct draw underflows for the tiny counts of empty cells.
        logs = np.log(self.rng.standard_gamma(counts + 1)) - self.rng.exponential(size=counts.shape) / counts
        return logs - np.logaddexp.reduce(logs, axis=-1, keepdims=True)
