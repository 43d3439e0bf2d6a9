"""The score of a family, which is a variable with its parents: its log evidence plus its log prior.

The evidence is ``conjugate.dirichlet.log_evidence`` under the BDeu prior, compiled with the counting.
Each state of each variable has one bit for each row of the table, so a count is an AND and a sum of bits.
That takes a pass for each cell, so a family with many cells is counted row by row.

A list of parents is an array that is filled up with ``NONE``, at least one.
"""

import math
from typing import NamedTuple, Self, cast

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.networks.elimination.numba_internals import called, count_bits, inlined, kernel

#: No variable. As a plain int, Numba would compile each function that is given it a second time.
NONE = cast(int, np.int64(-1))
#: A weight this far below the largest, in logs, is lost in their sum.
NEGLIGIBLE = -37.0

# The cache has this many slots for each pair of variables, within a bound of 32 MB.
_SLOTS_PER_PAIR, _MOST_SLOTS = 64, 2**21
_PROBES = 8
# With more cells than this, counting row by row is quicker, even though bits skip the empty ones.
_MANY_CELLS = 1500
# The 64-bit words in a cache line.
_LINE = 8


class GraphPrior(NamedTuple):
    """Which graphs are possible, how probable each is, and the prior of their tables."""

    #: Parents by children.
    allowed: Array
    #: The list of parents that each variable must have. Its length leaves room for the most that it may have.
    required: Array
    log_edge_odds: float
    equivalent_sample_size: float
    #: No variable with parents has a larger table.
    most_cells: float


class Scorer(NamedTuple):
    """A table without gaps, a prior, and the scores found so far. One thread may use it."""

    prior: GraphPrior
    codes: Array
    #: A row of bits for each state, and where the states of each variable begin.
    bits: Array
    first: Array
    #: A random number for each variable as a parent and as a child. Their XOR is the key of a family.
    tags: Array
    #: The cache. A family takes the first free one of a few slots, or else overwrites the last.
    keys: Array
    scores: Array
    #: Work space: the rows that match the states of the first parents, and those parents and states.
    matches: Array
    path: Array
    #: Work space: the cell of each row, and the count of each cell.
    tally: Array
    #: One number: the cells counted so far, a measure of time that is the same on every machine.
    effort: Array

    @classmethod
    def of(cls, codes: Array, n_states: Array, prior: GraphPrior) -> Self:
        """``codes`` has a row for each variable and a column for each case."""
        (n_variables, n_rows), depth = codes.shape, prior.required.shape[1]
        first, n_words = np.append(0, n_states.cumsum()), _LINE * math.ceil(n_rows / (64 * _LINE))
        bits, matches = _aligned_zeros(first[-1], n_words), _aligned_zeros(depth, n_words)
        _set_bits(codes, first, bits, matches[0])
        tags = np.random.default_rng(0).integers(1, 2**63, (2, n_variables + 1))
        tags[:, NONE] = 0
        slots = min(_MOST_SLOTS, 1 << (_SLOTS_PER_PAIR * n_variables**2).bit_length())
        cache = np.zeros(slots, np.int64), np.zeros(slots)
        work = matches, np.zeros((3, depth), np.int64), np.empty((2, n_rows), np.int32)
        return cls(prior, codes, bits, first, tags, *cache, *work, np.zeros(1, np.int64))


def _aligned_zeros(n_rows: int, n_words: int) -> Array:
    """Rows of bits that start on a cache line, which makes a search a fifth quicker."""
    padded = np.zeros(n_rows * n_words + _LINE, np.uint64)
    start = -padded.ctypes.data // 8 % _LINE
    return padded[start : start + n_rows * n_words].reshape(n_rows, n_words)


@kernel
def _set_bits(codes: Array, first: Array, bits: Array, every_row: Array) -> None:
    for row in range(codes.shape[1]):
        every_row[row >> 6] |= np.uint64(1) << np.uint64(row & 63)
    for variable in range(len(codes)):
        for row in range(codes.shape[1]):
            bits[first[variable] + codes[variable, row], row >> 6] |= np.uint64(1) << np.uint64(row & 63)


@inlined
def has_parent(parents: Array, variable: int) -> bool:
    """Whether a list of parents holds a variable."""
    for parent in parents:
        if parent in (variable, NONE):
            break
    return parent == variable


@inlined
def change(parents: Array, drop: int, add: int) -> None:
    """Take one variable out of a list of parents and put another in. Either may be ``NONE``."""
    size = 0
    for parent in parents:
        if parent == NONE:
            break
        if parent != drop:
            parents[size] = parent
            size += 1
    parents[size] = add


@inlined
def family_score(scorer: Scorer, child: int, parents: Array, drop: int, add: int) -> float:
    """The score that a variable would have after this ``change``; minus infinity if the prior forbids it."""
    key = scorer.tags[1, child] ^ scorer.tags[0, drop] ^ scorer.tags[0, add]
    for parent in parents:
        if parent == NONE:
            break
        key ^= scorer.tags[0, parent]
    home = key & (len(scorer.keys) - 1)
    for probe in range(_PROBES):
        slot = home ^ probe
        if scorer.keys[slot] == key:
            return scorer.scores[slot]
        if scorer.keys[slot] == 0:
            break
    scorer.keys[slot], scorer.scores[slot] = key, _new_score(scorer, child, parents, drop, add)
    return scorer.scores[slot]


@kernel
def score_subsets(scorer: Scorer, child: int, candidates: Array, subsets: Array, scores: Array) -> None:
    """Write a variable's score for each set of parents. Bit ``k`` of a subset is ``candidates[k]``."""
    parents = scorer.path[2]
    for number, subset in enumerate(subsets):
        scores[number] = -math.inf
        if count_bits(subset) < len(parents):
            list_subset(parents, candidates, subset)
            scores[number] = family_score(scorer, child, parents, NONE, NONE)


@inlined
def list_subset(parents: Array, candidates: Array, subset: int) -> None:
    """Write a subset of the candidates as a list of parents."""
    size = 0
    for bit, candidate in enumerate(candidates):
        if subset >> bit & 1:
            parents[size] = candidate
            size += 1
    for place in range(size, len(parents)):
        parents[place] = NONE


def over_subsets(combine: np.ufunc, values: Array) -> Array:
    """For each subset, the values of all its own subsets combined. The index of a subset is its bits."""
    combined = values.copy()
    for bit in range(len(values).bit_length() - 1):
        without, having = combined.reshape(-1, 2, 1 << bit).swapaxes(0, 1)
        combine(without, having, out=having)
    return combined


@called
def _new_score(scorer: Scorer, child: int, parents: Array, drop: int, add: int) -> float:
    prior, first, members = scorer.prior, scorer.first, scorer.path[0]
    size, cells = 0, float(first[child + 1] - first[child])
    for place, listed in enumerate(parents):
        parent = add if listed == NONE else listed
        if parent not in (drop, NONE):
            if not prior.allowed[parent, child]:
                return -math.inf
            # In one fixed order, so that rounding gives a family the same score every time.
            place = size
            while place and members[place - 1] > parent:
                members[place] = members[place - 1]
                place -= 1
            members[place] = parent
            size, cells = size + 1, cells * (first[parent + 1] - first[parent])
        if listed == NONE:
            break
    if size == len(parents) or (size and cells > prior.most_cells):
        return -math.inf
    members[size] = NONE
    for parent in prior.required[child]:
        if parent != NONE and not has_parent(members, parent):
            return -math.inf
    cell_prior = prior.equivalent_sample_size / cells
    if _MANY_CELLS < cells <= scorer.tally.shape[1]:
        return _evidence_by_rows(scorer, child, size, int(cells), cell_prior) + size * prior.log_edge_odds
    return _evidence_by_bits(scorer, child, size, cell_prior) + size * prior.log_edge_odds


@inlined
def _evidence_by_rows(scorer: Scorer, child: int, n_parents: int, n_cells: int, cell_prior: float) -> float:
    """Find the cell of each row, for the parents in ``path``, and count them."""
    cells, counts, width = scorer.tally[0], scorer.tally[1], 0
    for place in range(n_parents + 1):
        member = scorer.path[0, place] if place < n_parents else child
        codes, width = scorer.codes[member], scorer.first[member + 1] - scorer.first[member]
        for row in range(len(cells)):
            cells[row] = (cells[row] * width if place else 0) + codes[row]
    for cell in range(n_cells):
        counts[cell] = 0
    for cell in cells:
        counts[cell] += 1
    total, row_prior = 0.0, cell_prior * width
    cell_start, row_start = math.lgamma(cell_prior), math.lgamma(row_prior)
    for start in range(0, n_cells, width):
        n_matches = 0
        for count in counts[start : start + width]:
            if count:
                total += math.lgamma(cell_prior + count) - cell_start
                n_matches += count
        if n_matches:
            total -= math.lgamma(row_prior + n_matches) - row_start
            scorer.effort[0] += width
    return total


@inlined
def _evidence_by_bits(scorer: Scorer, child: int, n_parents: int, cell_prior: float) -> float:
    """Go depth first through the states of the parents in ``path``, past combinations that no row has."""
    bits, first, matches = scorer.bits, scorer.first, scorer.matches
    parents, next_state = scorer.path[0], scorer.path[1]
    row_prior = cell_prior * (first[child + 1] - first[child])
    cell_start, row_start = math.lgamma(cell_prior), math.lgamma(row_prior)
    total, depth, next_state[0], n_matches = 0.0, 0, first[parents[0]], 0
    if n_parents == 0:
        n_matches = _count_shared(matches[0], matches[0])
    while depth >= 0:
        if depth == n_parents:
            scorer.effort[0] += first[child + 1] - first[child]
            total -= math.lgamma(row_prior + n_matches) - row_start
            for state in range(first[child], first[child + 1]):
                is_last = state + 1 == first[child + 1]
                count = n_matches if is_last else _count_shared(matches[depth], bits[state])
                if count:
                    total += math.lgamma(cell_prior + count) - cell_start
                    n_matches -= count
                    if n_matches == 0:
                        break
            depth -= 1
        elif next_state[depth] == first[parents[depth] + 1]:
            depth -= 1
        else:
            n_matches = _keep_shared(matches[depth], bits[next_state[depth]], matches[depth + 1])
            next_state[depth] += 1
            if n_matches:
                depth += 1
                next_state[depth] = first[parents[depth]]
    return total


@inlined
def _count_shared(first: Array, second: Array) -> int:
    total = 0
    for word in range(len(first)):
        total += count_bits(first[word] & second[word])
    return total


@inlined
def _keep_shared(first: Array, second: Array, shared: Array) -> int:
    """Write the bits that two rows have in common to ``shared``, and count them."""
    total = 0
    for word in range(len(first)):
        shared[word] = both = first[word] & second[word]
        total += count_bits(both)
    return total


@called
def draw_position(log_weights: Array, uniform: float) -> int:
    """A position, drawn in proportion to its weight. The array is overwritten."""
    peak, total = -math.inf, 0.0
    for log_weight in log_weights:
        peak = max(peak, log_weight)
    for position, log_weight in enumerate(log_weights):
        if log_weight - peak > NEGLIGIBLE:
            total += math.exp(log_weight - peak)
        log_weights[position] = total
    position = 0
    while log_weights[position] <= uniform * total:
        position += 1
    return position
