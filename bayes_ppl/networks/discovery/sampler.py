"""The probability of every edge, from Markov chains over graphs.

Two moves alternate. One adds, drops or replaces single parents, and can reach every graph. The other draws
the whole sets of parents of four related variables at once (Goudie and Mukherjee, 2016), which turns edges
round where single changes would stick. It draws from a short list of likely sets for each variable. The lists
decide how fast the chains mix, and not what they converge to.
"""

import math
from functools import cache
from itertools import permutations, product
from typing import NamedTuple, Self

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.networks.discovery.gaps import Completion
from bayes_ppl.networks.discovery.scores import (
    NEGLIGIBLE,
    NONE,
    Scorer,
    change,
    draw_position,
    family_score,
    has_parent,
    list_subset,
    over_subsets,
    score_subsets,
)
from bayes_ppl.networks.discovery.search import Search
from bayes_ppl.networks.elimination.numba_internals import called, count_bits, inlined, kernel
from bayes_ppl.networks.elimination.passes import run_tasks, thread_count

#: The chains have converged once no edge's probability has a larger standard error.
TOLERANCE = 0.02
CHAINS = 8


_BLOCK = 4
# A short list holds sets of up to 6 among 10 candidates, but none that a subset beats by 8 in log score.
_CANDIDATES, _LARGEST_SET, _MARGIN = 10, 6, 8.0
# The steps for each variable in the first round, and between two draws of the gaps.
_FIRST_STEPS, _STEPS_PER_DRAW = 100, 5
# Small tables get the steps of this many variables. They are cheap, and a short run misses rare graphs.
_LEAST_SIZE = 40


class _Shortlists(NamedTuple):
    """Likely sets of parents. Bit ``k`` of a variable's subsets stands for its candidate ``k``."""

    candidates: Array
    #: The sets of all variables, in increasing order for each, and where each variable's begin.
    subsets: Array
    starts: Array
    scores: Array

    @classmethod
    def of(cls, scorer: Scorer, candidates: Array) -> Self:
        every, kept = np.arange(1 << candidates.shape[1]), []
        small, scores = every[np.bitwise_count(every) <= _LARGEST_SET], np.full(len(every), -np.inf)
        for child, own in enumerate(candidates):
            found = np.empty(len(small))
            score_subsets(scorer, child, own, small, found)
            scores[small] = found
            kept.append(every[scores > over_subsets(np.maximum, scores) - _MARGIN])
        starts = np.cumsum([0, *map(len, kept)])
        return cls(candidates, np.concatenate(kept), starts, np.empty(0))

    def scored(self, scorer: Scorer) -> Self:
        scores = np.empty(len(self.subsets))
        for child, own in enumerate(self.candidates):
            part = slice(*self.starts[child : child + 2])
            score_subsets(scorer, child, own, self.subsets[part], scores[part])
        return self._replace(scores=scores)


class _Work(NamedTuple):
    """Work space of the compiled moves."""

    #: For each variable, a bit for each member of the block that is it or its ancestor.
    reach: Array
    #: For each set in the short lists, the union of its members' ``reach``.
    kinds: Array
    #: The best score, and the log of the total weight, of each member's sets of each kind.
    peaks: Array
    totals: Array
    #: Each acyclic choice of a kind for every member.
    graphs: Array
    weights: Array


class _Chain:
    """One chain, which starts at the end of its own short search."""

    def __init__(self, completion: Completion) -> None:
        self.completion, self.rng, self.scorer = completion, completion.rng, completion.scorer()
        search = Search(self.scorer, self.rng)
        for variable in self.rng.permutation(len(search.best.order)):
            search.shake(variable)
        self.parents = search.best.parents

    def edges(self) -> Array:
        """The present graph as a matrix, parents by children."""
        return (self.parents == np.arange(len(self.parents))[:, None, None]).any(axis=2).astype(float)

    def run(self, steps: int, lists: _Shortlists, closeness: Array) -> Array:
        """The share of the next steps in which each edge is present."""
        size, graphs = len(self.parents), _block_graphs()
        kinds, weights = np.zeros(len(lists.subsets), np.int64), np.zeros(max(len(graphs), 1 << _CANDIDATES))
        peaks, totals = np.zeros((2, _BLOCK, 1 << _BLOCK))
        work = _Work(np.zeros(size, np.int64), kinds, peaks, totals, graphs, weights)
        counts, lists = np.zeros((size, size)), lists.scored(self.scorer)
        blocks = _related_blocks(closeness, steps, self.rng)
        draws = max(1, steps // (_STEPS_PER_DRAW * max(_LEAST_SIZE, size))) if self.completion.has_gaps else 1
        for part in np.array_split(blocks, draws):
            if self.completion.has_gaps:
                self.completion.redraw(self.parents)
                self.scorer = self.completion.scorer()
                lists = lists.scored(self.scorer)
            _run(self.scorer, lists, work, self.parents, part, counts, self.rng)
        return counts / steps


def sampled_probabilities(completions: list[Completion], max_steps: int) -> tuple[Array, Array]:
    """The probability of each edge, parents by children, and its standard error, from a chain for each table.

    Each round is twice as long as the last, which serves as its warm-up and chooses its short lists.
    """
    workers, count = thread_count(), len(completions)
    chains = list(run_tasks(lambda number: _Chain(completions[number]), count, workers, "Starting chains"))
    shares = np.array([chain.edges() for chain in chains])
    lengths = [max_steps]
    while len(lengths) < 2 or lengths[0] >= 2 * _FIRST_STEPS * max(_LEAST_SIZE, len(shares[0])):
        lengths.insert(0, -(-lengths[0] // 2))
    for number, steps in enumerate(lengths):
        shares = _run_round(chains, steps, shares.mean(axis=0), workers)
        errors = shares.std(axis=0, ddof=1) / math.sqrt(count)
        if number and errors.max() <= TOLERANCE:
            break
    return shares.mean(axis=0), errors


def _run_round(chains: list[_Chain], steps: int, edges: Array, workers: int) -> Array:
    scorer, joined = chains[0].scorer, edges + edges.T
    # Neighbours come first, then those with a child in common, then the neighbours of neighbours.
    closeness = joined + 0.3 * np.minimum(edges @ edges.T, 1) + 0.03 * np.minimum(joined @ joined, 1) + 1e-4
    np.fill_diagonal(closeness, 0)
    ranks = np.argsort(-np.where(scorer.prior.allowed, closeness, 0), axis=0, kind="stable")
    lists = _Shortlists.of(scorer, np.ascontiguousarray(ranks[:_CANDIDATES].T))
    label = f"Sampling graphs, {steps:,} steps"
    return np.array(
        list(run_tasks(lambda k: chains[k].run(steps, lists, closeness), len(chains), workers, label))
    )


def _related_blocks(closeness: Array, count: int, rng: np.random.Generator) -> Array:
    """Blocks in which each variable is close to an earlier one. They do not depend on a chain's graph."""
    size = len(closeness)
    # The rows as one increasing sequence, so that one search draws from any of them.
    bounds = (closeness / closeness.sum(axis=1, keepdims=True)).cumsum()
    blocks = rng.integers(size, size=(count, _BLOCK))
    for place in range(1, _BLOCK):
        rows = np.arange(count)
        for _ in range(4):  # A variable that is in the block already is drawn again, a few times.
            earlier = blocks[rows, rng.integers(place, size=len(rows))]
            blocks[rows, place] = np.searchsorted(bounds, earlier + rng.random(len(rows))) % size
            rows = rows[(blocks[rows, :place] == blocks[rows, place, None]).any(axis=1)]
        blocks[rows, place] = NONE
    return np.where((blocks == NONE).cumsum(axis=1) > 0, NONE, blocks)


@cache
def _block_graphs() -> Array:
    """Every DAG on a block, as the bits of each member's parents."""
    graphs: set[tuple[int, ...]] = set()
    for order in permutations(range(_BLOCK)):
        earlier = [sum(1 << other for other in order[: order.index(member)]) for member in range(_BLOCK)]
        graphs.update(
            product(*([kind for kind in range(bits + 1) if kind & bits == kind] for bits in earlier))
        )
    return np.array(sorted(graphs))


@kernel
def _run(
    scorer: Scorer,
    lists: _Shortlists,
    work: _Work,
    parents: Array,
    blocks: Array,
    counts: Array,
    rng: np.random.Generator,
) -> None:
    """Take a step for each block, and count the edges after each step."""
    for block in blocks:
        _change_parents(scorer, work.reach, parents, block[:1], rng)
        _redraw_block(lists, work, parents, block, rng)
        for child, listed in enumerate(parents):
            for parent in listed:
                if parent == NONE:
                    break
                counts[parent, child] += 1


@inlined
def _change_parents(
    scorer: Scorer, reach: Array, parents: Array, block: Array, rng: np.random.Generator
) -> None:
    """Metropolis moves on the parents of one variable. Each proposal is as likely as its reverse."""
    child, size = block[0], len(parents)
    own, n_parents = parents[child], 0
    while own[n_parents] != NONE:
        n_parents += 1
    _fill_reach(reach, parents, block)
    score = family_score(scorer, child, own, NONE, NONE)
    for _ in range(size):
        drop, add = NONE, int(rng.random() * size)
        if rng.random() < 0.25:
            drop = own[int(rng.random() * n_parents)]
            if drop == NONE or has_parent(own, add):
                continue
        elif has_parent(own, add):
            drop, add = add, NONE
        if add == NONE or not reach[add]:
            proposed = family_score(scorer, child, own, drop, add)
            if proposed - score > NEGLIGIBLE and rng.random() < math.exp(proposed - score):
                change(own, drop, add)
                score, n_parents = proposed, n_parents + (add != NONE) - (drop != NONE)


@inlined
def _redraw_block(
    lists: _Shortlists, work: _Work, parents: Array, block: Array, rng: np.random.Generator
) -> None:
    """Draw the parents of the block's members together, from their short lists, given all other edges.

    The kind of a set of parents says which members it descends from. Whether the graph has a cycle depends
    on the kinds alone, so those are drawn first, and then a set of each kind.
    """
    for place, member in enumerate(block):
        # A move could not return to a set that is not listed, so it must not leave one.
        if member != NONE and not _is_listed(lists, member, parents[member]):
            block[place] = NONE
    _fill_reach(work.reach, parents, block)
    for place, member in enumerate(block):
        _weigh_kinds(lists, work, place, member)
    weights = work.weights
    for number, kinds in enumerate(work.graphs):
        weights[number] = 0.0
        for place in range(_BLOCK):
            weights[number] += work.totals[place, kinds[place]]
    kinds = work.graphs[draw_position(weights[: len(work.graphs)], rng.random())]
    for place, member in enumerate(block):
        if member != NONE:
            start, stop = lists.starts[member], lists.starts[member + 1]
            for entry in range(start, stop):
                weights[entry - start] = (
                    lists.scores[entry] if work.kinds[entry] == kinds[place] else -math.inf
                )
            subset = lists.subsets[start + draw_position(weights[: stop - start], rng.random())]
            list_subset(parents[member], lists.candidates[member], subset)


@inlined
def _is_listed(lists: _Shortlists, child: int, parents: Array) -> bool:
    subset = 0
    for bit, candidate in enumerate(lists.candidates[child]):
        subset |= has_parent(parents, candidate) << bit
    if parents[count_bits(subset)] == NONE:
        for listed in lists.subsets[lists.starts[child] : lists.starts[child + 1]]:
            if listed >= subset:
                return listed == subset
    return False


@inlined
def _weigh_kinds(lists: _Shortlists, work: _Work, place: int, member: int) -> None:
    """Fill in the kinds of one member's sets and their totals. An empty place has only the empty set."""
    peaks, totals = work.peaks[place], work.totals[place]
    for kind in range(len(peaks)):
        peaks[kind], totals[kind] = -math.inf, 0.0
    if member == NONE:
        peaks[0], totals[0] = 0.0, 1.0
    else:
        entries, candidates = range(lists.starts[member], lists.starts[member + 1]), lists.candidates[member]
        for entry in entries:
            subset, kind = lists.subsets[entry], 0
            while subset:
                kind |= work.reach[candidates[count_bits((subset & -subset) - 1)]]
                subset &= subset - 1
            work.kinds[entry], peaks[kind] = kind, max(peaks[kind], lists.scores[entry])
        for entry in entries:
            kind = work.kinds[entry]
            if not kind >> place & 1 and lists.scores[entry] - peaks[kind] > NEGLIGIBLE:
                totals[kind] += math.exp(lists.scores[entry] - peaks[kind])
    for kind in range(len(peaks)):
        totals[kind] = peaks[kind] + math.log(totals[kind]) if totals[kind] else -math.inf


@called
def _fill_reach(reach: Array, parents: Array, block: Array) -> None:
    """Find the descendants of the block's members, in the graph without the edges into them."""
    for variable in range(len(reach)):
        reach[variable] = 0
    has_grown = True
    while has_grown:
        has_grown = False
        for variable in range(len(reach)):
            bits = 0
            for place, member in enumerate(block):
                bits |= (member == variable) << place
            if not bits:
                for parent in parents[variable]:
                    if parent == NONE:
                        break
                    bits |= reach[parent]
            has_grown |= bits != reach[variable]
            reach[variable] = bits
