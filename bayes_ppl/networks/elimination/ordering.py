"""Choosing the order in which variables are eliminated, by the weighted min-fill heuristic."""

import heapq
import math
import random
from collections.abc import Collection, Sequence
from itertools import accumulate, count

from bayes_ppl.networks.elimination.workload import HOPELESS

# Scoring one neighbour in the search takes as long as about this many multiplications in a pass.
_MULTIPLICATIONS_PER_VISIT = 2000
# The search ends after this many visits, a few tenths of a second, whatever it might still save.
_MOST_VISITS = 300_000
# A variable with more neighbours than this is no candidate yet, so it is not worth scoring.
_HUB_DEGREE = 48
# A variable weighs as much as it has states, up to this many, which keeps the bit masks short.
_HEAVIEST = 32


class _Graph:
    """The variables that share a table, as elimination proceeds.

    Each variable owns as many bits of a mask as it weighs, so that counting bits adds up weights.
    """

    def __init__(self, scopes: Sequence[Sequence[int]], sizes: Sequence[int]) -> None:
        self.sizes, self.weights = sizes, [min(size, _HEAVIEST) for size in sizes]
        ends = accumulate(self.weights)
        self.bits = [(1 << end) - (1 << end - weight) for weight, end in zip(self.weights, ends, strict=True)]
        self.neighbours: list[set[int]] = [set() for _ in sizes]
        for scope in scopes:
            for variable in scope:
                self.neighbours[variable].update(scope)
        for variable, others in enumerate(self.neighbours):
            others.discard(variable)
        self.masks = [sum(self.bits[other] for other in others) for others in self.neighbours]

    def fill(self, variable: int) -> float:
        """The weight of the edges that eliminating ``variable`` would add."""
        mask, masks, weights = self.masks[variable], self.masks, self.weights
        total = 0
        for other in self.neighbours[variable]:
            total += weights[other] * ((mask & ~masks[other]).bit_count() - weights[other])
        return total

    def table_size(self, variable: int) -> float:
        """The entries in the table that eliminating ``variable`` would leave."""
        return math.prod([self.sizes[other] for other in self.neighbours[variable]], start=1.0)

    def eliminate(self, variable: int) -> set[int]:
        """Join the neighbours of ``variable``, and return the variables whose scores may have changed."""
        clique, mask = self.neighbours[variable], self.masks[variable]
        changed = set(clique)
        for other in clique:
            around = self.neighbours[other]
            around.discard(variable)
            for new in clique - around:
                if new > other:
                    changed |= around & self.neighbours[new]
        for other in clique:
            self.neighbours[other] |= clique
            self.neighbours[other].discard(other)
            self.masks[other] = (self.masks[other] | mask) & ~(self.bits[other] | self.bits[variable])
        changed.discard(variable)
        return changed


def elimination_order(
    scopes: Sequence[Sequence[int]], sizes: Sequence[int], keep: Collection[int]
) -> list[int]:
    """A cheap order for the variables of ``scopes``, other than ``keep``. It is deterministic.

    A costly order is tried again with noise in the scores, while the search is cheaper than one pass.
    """
    variables = sorted({variable for scope in scopes for variable in scope}.difference(keep))
    best, least, visits = variables, math.inf, 0
    for trial in count():
        rng = random.Random(trial)
        noise = {variable: 1 + rng.random() if trial else 1.0 for variable in variables}
        order, cost, spent = _greedy(_Graph(scopes, sizes), noise, min(least, HOPELESS))
        if cost < least:
            best, least = order, cost
        visits += spent + 10 * (1 + len(scopes))
        if least > HOPELESS or visits > min(_MOST_VISITS, least / _MULTIPLICATIONS_PER_VISIT):
            break
    return best


def _greedy(graph: _Graph, noise: dict[int, float], bound: float) -> tuple[list[int], float, int]:
    """Always eliminate the variable of least fill times noise. Returns the order, its cost and the visits.

    Once the cost passes ``bound``, the remaining variables follow in any order.
    """

    def entry(variable: int) -> tuple[float, float, int]:
        if len(graph.neighbours[variable]) > _HUB_DEGREE:
            return math.inf, len(graph.neighbours[variable]), variable
        return graph.fill(variable) * noise[variable], graph.table_size(variable), variable

    current = {variable: entry(variable) for variable in noise}
    heap = sorted(current.values())
    order, cost, visits = [], 0.0, 0
    while current and cost <= bound:
        popped = heapq.heappop(heap)
        variable = popped[-1]
        if current.get(variable) is not popped:
            continue
        del current[variable]
        order.append(variable)
        cost += graph.table_size(variable) * graph.sizes[variable]
        for other in graph.eliminate(variable) & current.keys():
            current[other] = entry(other)
            heapq.heappush(heap, current[other])
            visits += 4 + min(len(graph.neighbours[other]), _HUB_DEGREE)
    return [*order, *current], cost, visits
