"""The search for the graph with the best score, over orders of the variables.

In an order, each variable takes its parents from those before it, so no cycle can arise. The search moves one
variable at a time to its best place, as in the best order score search (BOSS) of Andrews and others. When no
move helps, it shakes one neighbourhood, climbs again, and keeps the result unless it is worse.
"""

import math
from graphlib import TopologicalSorter
from typing import NamedTuple, Self

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.networks.discovery.scores import NONE, Scorer, change, family_score, has_parent
from bayes_ppl.networks.elimination.numba_internals import called, inlined, kernel

#: A smaller gain is rounding, as between two equivalent graphs.
LEAST_GAIN = 1e-6
# Two parents may matter only together, as in an exclusive or. Up to this many variables, all pairs are tried.
_MOST_FOR_PAIRS = 40
# Shaking ends once this many cells were counted, which only large networks reach, after some seconds.
_MOST_EFFORT = 3 * 10**8


class OrderedGraph(NamedTuple):
    """A graph, with an order in which parents come first."""

    order: Array
    #: A list of parents for each variable, as ``family_score`` takes it.
    parents: Array
    scores: Array

    def copy(self) -> Self:
        return type(self)(*(part.copy() for part in self))


class _Work(NamedTuple):
    """What the compiled moves need besides the graph."""

    scorer: Scorer
    #: Parents by children: whether one says something about the other by itself.
    related: Array
    #: First the family of each variable if the mover crosses it, then the mover's own family in each place.
    lists: Array
    scores: Array


class Search:
    """Holds the best graph so far."""

    def __init__(self, scorer: Scorer, rng: np.random.Generator) -> None:
        required = scorer.prior.required
        shuffled = rng.permutation(len(required)).tolist()
        sorter = TopologicalSorter(dict.fromkeys(shuffled, ()))
        for child in shuffled:
            sorter.add(child, *required[child][required[child] != NONE].tolist())
        order = np.array(list(sorter.static_order()))
        self.rng, self.best = rng, OrderedGraph(order, required.copy(), np.zeros(len(order)))
        self.climb(scorer)

    def climb(self, scorer: Scorer) -> None:
        """Score the graph on this table, and move every variable until no move helps."""
        size, width = self.best.parents.shape
        spare = np.full((2, size, width), NONE), np.zeros((2, size))
        self._work = _Work(scorer, np.zeros((size, size), bool), *spare)
        _start(self._work, self.best)
        _climb(self._work, self.best, self.rng.permutation(size), np.empty(0), np.ones(size, bool))

    def shake(self, variable: int) -> None:
        """Put a variable and its neighbours in random places, and climb from there."""
        if self._work.scorer.effort[0] > _MOST_EFFORT:
            return
        trial, parents = self.best.copy(), self.best.parents
        near = (parents == variable).any(axis=1)
        near[parents[variable][parents[variable] != NONE]] = near[variable] = True
        places = np.where(near, self.rng.random(len(near)), -1.0)
        _climb(self._work, trial, self.rng.permutation(len(near)), places, near)
        if trial.scores.sum() > self.best.scores.sum() - LEAST_GAIN:
            self.best = trial


@kernel
def _start(work: _Work, graph: OrderedGraph) -> None:
    for place, child in enumerate(graph.order):
        required = work.scorer.prior.required[child]
        alone = family_score(work.scorer, child, required, NONE, NONE)
        for other in range(len(graph.order)):
            if not has_parent(required, other):
                work.related[other, child] = family_score(work.scorer, child, required, NONE, other) > alone
        earlier, paired = graph.order[:place], work.lists[0, child]
        graph.scores[child] = _best_parents(work, child, graph.parents[child], earlier, NONE)
        if len(graph.order) <= _MOST_FOR_PAIRS and _best_pair(work, child, paired, earlier, alone) > alone:
            score = _best_parents(work, child, paired, earlier, NONE)
            if score > graph.scores[child]:
                _assign(graph.parents[child], paired)
                graph.scores[child] = score


@inlined
def _best_pair(work: _Work, child: int, parents: Array, candidates: Array, alone: float) -> float:
    """List the required parents and the best two that say nothing by themselves; return the score."""
    required = work.scorer.prior.required[child]
    best_score, best_first, best_second = alone, NONE, NONE
    for place, first in enumerate(candidates):
        _assign(parents, required)
        if work.related[first, child] or has_parent(required, first):
            continue
        if family_score(work.scorer, child, parents, NONE, first) > -math.inf:
            change(parents, NONE, first)
            for second in candidates[:place]:
                if not (work.related[second, child] or has_parent(required, second)):
                    score = family_score(work.scorer, child, parents, NONE, second)
                    if score > best_score:
                        best_score, best_first, best_second = score, first, second
    _assign(parents, required)
    change(parents, NONE, best_first)
    change(parents, NONE, best_second)
    return best_score


@kernel
def _climb(work: _Work, graph: OrderedGraph, turns: Array, places: Array, due: Array) -> None:
    """Move the variables that are ``due``, and those that their moves touch, until none is left.

    First each variable with a share from 0 to 1 in ``places`` is put that far along the order.
    """
    is_shaking, is_done = len(places) > 0, False
    while not is_done:
        is_done = not is_shaking
        for variable in turns:
            if places[variable] >= 0 if is_shaking else due[variable]:
                is_done = due[variable] = False
                _move(work, graph, variable, places[variable] if is_shaking else -1.0, due)
                due[variable] |= is_shaking
        is_shaking = False


@inlined
def _move(work: _Work, graph: OrderedGraph, mover: int, share: float, due: Array) -> None:
    """Put a variable in its best place or, given a ``share`` of zero or more, that far along its range."""
    order, lists, scores, required = graph.order, work.lists, work.scores, work.scorer.prior.required
    here, forced, earliest, latest = 0, 0, 0, len(order) - 1
    for place, other in enumerate(order):
        if other == mover:
            here = place
        elif has_parent(required[mover], other):
            earliest = place + 1
        elif has_parent(required[other], mover):
            latest = min(latest, place - 1)
    if share >= 0:
        forced = earliest + int(share * (latest - earliest + 1))
        earliest, latest = min(here, forced), max(here, forced)
    best, best_gain = here, LEAST_GAIN
    for step, end in ((-1, earliest), (1, latest)):
        gain, score = 0.0, graph.scores[mover]
        _assign(lists[1, here], graph.parents[mover])
        for place in range(here + step, end + step, step):
            other, own = order[place], lists[1, place]
            theirs = lists[0, other]
            _assign(own, lists[1, place - step])
            _assign(theirs, graph.parents[other])
            if step < 0:
                score = _withdraw(work, mover, own, score, other, order[:place])
                crossed = _offer(work, other, theirs, graph.scores[other], mover, order[:place])
            else:
                score = _offer(work, mover, own, score, other, order[:place])
                crossed = _withdraw(work, other, theirs, graph.scores[other], mover, order[:place])
            scores[0, other], scores[1, place] = crossed, score
            gain += crossed - graph.scores[other]
            total = gain + score - graph.scores[mover]
            if place == forced if share >= 0 else total > best_gain:
                best, best_gain = place, total + LEAST_GAIN
    if best == here:
        return
    step = 1 if best > here else -1
    for place in range(here, best, step):
        other = order[place] = order[place + step]
        _adopt(graph, other, lists[0, other], scores[0, other], due)
    order[best] = mover
    _adopt(graph, mover, lists[1, best], scores[1, best], due)


@inlined
def _adopt(graph: OrderedGraph, child: int, parents: Array, score: float, due: Array) -> None:
    """Give a variable these parents. If its score changes, the old and new family are due for a move."""
    if score != graph.scores[child]:
        due[child] = True
        for members in (parents, graph.parents[child]):
            for member in members:
                if member != NONE:
                    due[member] = True
    _assign(graph.parents[child], parents)
    graph.scores[child] = score


@inlined
def _withdraw(work: _Work, child: int, parents: Array, score: float, lost: int, earlier: Array) -> float:
    """Revise the parents when one candidate is lost, and return their score."""
    if not has_parent(parents, lost):
        return score
    change(parents, lost, NONE)
    return _best_parents(work, child, parents, earlier, lost)


@inlined
def _offer(work: _Work, child: int, parents: Array, score: float, new: int, earlier: Array) -> float:
    """Revise the parents when there is one more candidate, and return their score."""
    drop, offered = _best_use(work, child, parents, new)
    if offered <= score + LEAST_GAIN:
        return score
    change(parents, drop, new)
    return _best_parents(work, child, parents, earlier, NONE)


@inlined
def _best_use(work: _Work, child: int, parents: Array, new: int) -> tuple[int, float]:
    """The parent that a candidate should replace, or ``NONE`` if it is best added; and the score then."""
    best, best_score = NONE, family_score(work.scorer, child, parents, NONE, new)
    # Only a candidate that says something about the child by itself can stand in for a parent.
    if work.related[new, child]:
        for drop in parents:
            if drop == NONE:
                break
            score = family_score(work.scorer, child, parents, drop, new)
            if score > best_score:
                best, best_score = drop, score
    return best, best_score


@called
def _best_parents(work: _Work, child: int, parents: Array, candidates: Array, barred: int) -> float:
    """Add, drop or replace the one parent that gains most, until none does; return the score."""
    best_score = family_score(work.scorer, child, parents, NONE, NONE)
    while True:
        best_drop = best_add = NONE
        for drop in parents:
            if drop == NONE:
                break
            score = family_score(work.scorer, child, parents, drop, NONE)
            if score > best_score + LEAST_GAIN:
                best_drop, best_score = drop, score
        for add in candidates:
            if add not in (child, barred) and not has_parent(parents, add):
                drop, score = _best_use(work, child, parents, add)
                if score > best_score + LEAST_GAIN:
                    best_drop, best_add, best_score = drop, add, score
        if best_drop == best_add:
            return best_score
        change(parents, best_drop, best_add)


@inlined
def _assign(target: Array, source: Array) -> None:
    for place in range(len(source)):
        if target[place] == source[place] == NONE:
            break
        target[place] = source[place]
