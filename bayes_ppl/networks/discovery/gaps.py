"""Drawing the gaps of a table, so that every row counts towards every score."""

import math
from typing import NamedTuple

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.networks.discovery.scores import NONE, GraphPrior, Scorer, draw_position
from bayes_ppl.networks.elimination.numba_internals import inlined, kernel

# A few gaps are drawn several times over, up to this many draws, which cost less than scoring the table anew.
_LEAST_DRAWS = 1000


class _CountedGraph(NamedTuple):
    """A graph with the counts of its tables, end to end."""

    parents: Array
    #: Variables by children: whether the child's table has an axis for the variable.
    holds: Array
    n_states: Array
    counts: Array
    starts: Array
    #: The prior count in each cell of each table.
    cell_priors: Array


class Completion:
    """A table with a state drawn for each gap; at first from the filled cells of its column."""

    def __init__(self, codes: Array, n_states: Array, prior: GraphPrior, rng: np.random.Generator) -> None:
        self.n_states, self.prior, self.rng = n_states, prior, rng
        is_gap = codes == n_states[:, None]
        #: The variable and the row of each gap.
        self.gaps = np.argwhere(is_gap)
        self.has_gaps = len(self.gaps) > 0
        self.codes = codes.copy() if self.has_gaps else codes
        for column, empty in zip(self.codes, is_gap, strict=True):
            if empty.any():
                column[empty] = rng.choice(column[~empty], empty.sum())

    def scorer(self) -> Scorer:
        """A new scorer for the table as it is now."""
        return Scorer.of(self.codes, self.n_states, self.prior)

    def counts(self, family: list[int]) -> Array:
        """How many rows have each combination of states, with an axis for each variable."""
        shape = tuple(self.n_states[family].tolist())
        cells = np.ravel_multi_index(tuple(self.codes[family]), shape)
        return np.bincount(cells, minlength=math.prod(shape)).reshape(shape)

    def redraw(self, parents: Array, source: "Completion | None" = None) -> None:
        """Draw each gap under a graph, given all other cells, with the graph's tables integrated out.

        Drawn tables would hold a gap to its present state wherever few other rows share its parents' states.
        With a ``source``, the tables are counted in its rows alone.
        """
        families = [[*listed[listed != NONE].tolist(), child] for child, listed in enumerate(parents)]
        tables = [(source or self).counts(family).ravel() for family in families]
        holds = np.zeros((len(parents), len(parents)), bool)
        for family in families:
            holds[family, family[-1]] = True
        starts = np.cumsum([0, *map(len, tables)])
        cell_priors = self.prior.equivalent_sample_size / np.diff(starts)
        graph = _CountedGraph(parents, holds, self.n_states, np.concatenate(tables), starts, cell_priors)
        gaps = np.tile(self.gaps, (math.ceil(_LEAST_DRAWS / len(self.gaps)), 1))
        _redraw(graph, self.codes.T, gaps, int(source is None), np.empty(self.n_states.max()), self.rng)


@kernel
def _redraw(
    graph: _CountedGraph, rows: Array, gaps: Array, own: int, work: Array, rng: np.random.Generator
) -> None:
    """``own`` is 1 if the graph's counts include these rows, and otherwise 0."""
    for gap in gaps:
        variable, row = gap[0], rows[gap[1]]
        _count(graph, variable, row, -own)
        log_weights = work[: graph.n_states[variable]]
        for state in range(len(log_weights)):
            row[variable] = state
            log_weights[state] = _count(graph, variable, row, 0)
        row[variable] = draw_position(log_weights, rng.random())
        _count(graph, variable, row, own)


@inlined
def _count(graph: _CountedGraph, variable: int, row: Array, change: int) -> float:
    """Add ``change`` to a row's cell in each table that holds a variable; return their log probability."""
    total = 0.0
    for child, holds in enumerate(graph.holds[variable]):
        if holds:
            first, width, prior = 0, graph.n_states[child], graph.cell_priors[child]
            for parent in graph.parents[child]:
                if parent == NONE:
                    break
                first = first * graph.n_states[parent] + row[parent]
            counts = graph.counts[graph.starts[child] + first * width :][:width]
            counts[row[child]] += change
            total += math.log((counts[row[child]] + prior) / (counts.sum() + width * prior))
    return total
