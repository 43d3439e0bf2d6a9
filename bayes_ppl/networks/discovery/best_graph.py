"""The course of ``discover``: which rows are searched when, how gaps take part, and which edges are kept."""

import numpy as np
from scipy.special import xlogy

from bayes_ppl.arrays import Array
from bayes_ppl.networks.discovery.gaps import Completion
from bayes_ppl.networks.discovery.scores import NONE, GraphPrior
from bayes_ppl.networks.discovery.search import LEAST_GAIN, Search
from bayes_ppl.progress import with_progress

# The search shakes each variable's neighbourhood this often, within bounds on all the shakes.
_SHAKES_PER_VARIABLE, _FEWEST_SHAKES, _MOST_SHAKES = 2, 60, 300
# With gaps, the search alternates this often with new draws of the gaps, each of a few Gibbs steps.
_GAP_ROUNDS, _GAP_STEPS = 12, 3
# A table of over twice this many rows is first searched on a sample of this many.
_SAMPLE = 50_000
# With this many rows that have no gap, the search starts on those. Gaps that are drawn at random would hide
# the edges of a column that is mostly empty, and later draws would only confirm the wrong graph.
_ENOUGH_COMPLETE = 100


def best_edges(
    codes: Array, n_states: Array, prior: GraphPrior, rng: np.random.Generator
) -> list[tuple[int, int]]:
    """Each ``(parent, child)`` of the best graph found. ``codes`` has a row for each variable."""
    (size, n_rows), sample = codes.shape, codes
    complete = np.flatnonzero((codes < n_states[:, None]).all(axis=0))
    if _ENOUGH_COMPLETE <= len(complete) < n_rows:
        sample = codes.take(rng.permutation(complete)[:_SAMPLE], axis=1)
    elif n_rows > 2 * _SAMPLE:
        filled = (codes < n_states[:, None]).argmax(axis=1)  # So that no column of the sample is empty.
        sample = codes.take(np.union1d(rng.choice(n_rows, _SAMPLE, replace=False), filled), axis=1)
    completion = Completion(sample, n_states, prior, rng)
    search = Search(completion.scorer(), rng)
    rounds = max(_SHAKES_PER_VARIABLE, _FEWEST_SHAKES // size)
    turns = np.concatenate([rng.permutation(size) for _ in range(rounds)])
    for _ in range(2 if completion.has_gaps else 1):
        _improve(search, completion, turns)
    if sample is not codes:
        searched, before = completion, np.sort(search.best.parents)
        completion = Completion(codes, n_states, prior, rng)
        # Gaps that are not yet drawn under the graph would blur its edges.
        for _ in range(_GAP_STEPS if completion.has_gaps else 0):
            completion.redraw(search.best.parents, searched)
        search.climb(completion.scorer())
        # Only where the other rows change a variable's parents is there more to find.
        _improve(search, completion, np.flatnonzero((np.sort(search.best.parents) != before).any(axis=1)))
        if sample.shape[1] < _SAMPLE:  # The complete rows were too few to stand for all.
            _improve(search, completion, turns)
    listed = enumerate(search.best.parents)
    return [(parent, child) for child, own in listed for parent in _useful_parents(completion, child, own)]


def _improve(search: Search, completion: Completion, variables: Array) -> None:
    """Let the graph and the gaps settle on each other, then shake the neighbourhoods of some variables."""
    for _ in with_progress(range(_GAP_ROUNDS if completion.has_gaps else 0), "Drawing the gaps"):
        for _ in range(_GAP_STEPS):
            completion.redraw(search.best.parents)
        search.climb(completion.scorer())
    for variable in with_progress(variables[:_MOST_SHAKES].tolist(), "Searching for edges"):
        search.shake(variable)


def _useful_parents(completion: Completion, child: int, listed: Array) -> list[int]:
    """A variable's parents, less any that adds less to the log likelihood than its edge costs in the prior.

    Where a column is nearly a function of others, BDeu rewards further parents that tell nothing, since they
    thin out the prior counts.
    """
    prior, parents = completion.prior, sorted(listed[listed != NONE].tolist())
    if len(parents) < 2:
        return parents
    counts, required = completion.counts([*parents, child]), prior.required[child].tolist()
    while free := [axis for axis, parent in enumerate(parents) if parent not in required]:
        without, axis = max((_log_likelihood(counts.sum(axis)), axis) for axis in free)
        if _log_likelihood(counts) - without > max(LEAST_GAIN, -prior.log_edge_odds):
            break
        counts = counts.sum(axis)
        del parents[axis]
    return parents


def _log_likelihood(counts: Array) -> float:
    totals = counts.sum(axis=-1)
    return float(xlogy(counts, counts).sum() - xlogy(totals, totals).sum())
