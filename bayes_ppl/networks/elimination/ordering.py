"""Choosing the order in which variables are eliminated, by the weighted min-fill heuristic."""

import heapq
import math
from collections.abc import Collection, Sequence
from itertools import accumulate

from bayes_ppl.networks.elimination.workload import HOPELESS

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

    def priority(self, variable: int) -> tuple[float, float, int]:
        """The fill, which is the weight of the edges that eliminating ``variable`` would add; then ties."""
        neighbours, masks, weights = self.neighbours[variable], self.masks, self.weights
        if len(neighbours) > _HUB_DEGREE:
            return math.inf, len(neighbours), variable
        fill = 0
        for other in neighbours:
            fill += weights[other] * ((masks[variable] & ~masks[other]).bit_count() - weights[other])
        return fill, self.table_size(variable), variable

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
    """A cheap order for the variables of ``scopes``, other than ``keep``: always the one of least fill next.

    Once the cost is hopeless, the remaining variables follow in any order.
    """
    graph = _Graph(scopes, sizes)
    variables = sorted({variable for scope in scopes for variable in scope}.difference(keep))
    current = {variable: graph.priority(variable) for variable in variables}
    heap = sorted(current.values())
    order, cost = [], 0.0
    while current and cost <= HOPELESS:
        popped = heapq.heappop(heap)
        variable = popped[-1]
        if current.get(variable) is not popped:  # A later entry has replaced it.
            continue
        del current[variable]
        order.append(variable)
        cost += graph.table_size(variable) * sizes[variable]
        for other in graph.eliminate(variable) & current.keys():
            current[other] = graph.priority(other)
            heapq.heappush(heap, current[other])
    return [*order, *current]
