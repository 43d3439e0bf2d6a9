"""Choosing the order in which variables are eliminated: several heuristics, judged by cost."""

import heapq
import math
import random
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import accumulate, count

from bayes_ppl.networks.elimination.workload import HOPELESS, Workload

# Scoring one neighbour in the search takes as long as about this many multiplications in a pass.
_MULTIPLICATIONS_PER_VISIT = 2000
# The search ends after this many visits, a few tenths of a second, whatever it might still save.
_MOST_VISITS = 300_000
# The cost of an order is rough, so a few within this factor of the best are offered for a closer look.
_CLOSE, _MOST_ORDERS = 3, 6
# A variable with more neighbours than this is no candidate yet, so it is not worth scoring.
_HUB_DEGREE = 48
# As evidence, more than any product is folded for.
_UNFOLDED = (1 << 128) - 1


class _Graph:
    """The variables that share a table, as elimination proceeds.

    Each variable owns a run of bits in a mask, so that a bit count is a weighted count of variables.
    """

    def __init__(
        self, scopes: Sequence[Sequence[int]], sizes: Sequence[int], n_columns: int, widths: Sequence[int]
    ) -> None:
        self.sizes, self.widths = sizes, widths
        self.bits = _runs_of_bits(widths)
        self.neighbours: list[set[int]] = [set() for _ in sizes]
        #: The case columns that each variable's tables depend on; two bits for each bit of information.
        self.evidence = [0] * len(sizes)
        columns = _runs_of_bits(_half_bits(sizes[:n_columns]))
        for scope in scopes:
            variables = [axis for axis in scope if axis >= n_columns]
            information = sum(columns[axis] for axis in scope if axis < n_columns)
            for variable in variables:
                self.neighbours[variable].update(variables)
                self.evidence[variable] |= information
        for variable, others in enumerate(self.neighbours):
            others.discard(variable)
        self.masks = [sum(self.bits[other] for other in others) for others in self.neighbours]

    def fill(self, variable: int) -> float:
        """The weight of the edges that eliminating ``variable`` would add."""
        mask, masks, widths = self.masks[variable], self.masks, self.widths
        total = 0
        for other in self.neighbours[variable]:
            total += widths[other] * ((mask & ~masks[other]).bit_count() - widths[other])
        return total

    def table_size(self, variable: int) -> float:
        """The entries in the table that eliminating ``variable`` would leave."""
        return math.prod([self.sizes[other] for other in self.neighbours[variable]], start=1.0)

    def mean_fill(self, variable: int) -> float:
        return self.fill(variable) / (1 + self.masks[variable].bit_count())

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
            self.evidence[other] |= self.evidence[variable]
        changed.discard(variable)
        return changed


type _Score = Callable[[_Graph, int], float]


def elimination_orders(
    scopes: Sequence[Sequence[int]],
    sizes: Sequence[int],
    n_columns: int,
    keep: Collection[int],
    workload: Workload,
) -> list[list[int]]:
    """The few cheapest orders found for all variables but ``keep``, the best first.

    The search goes on while it has cost less than the passes it could shorten. It is deterministic.
    """
    variables = sorted({axis for scope in scopes for axis in scope if axis >= n_columns}.difference(keep))
    found: dict[float, list[int]] = {}
    least, visits = math.inf, 0
    for trial, (widths, score, noise) in enumerate(_heuristics(sizes)):
        graph = _Graph(scopes, sizes, n_columns, widths)
        order, cost, spent = _greedy(
            graph, variables, score, noise, random.Random(trial), workload, _CLOSE * least
        )
        if cost <= _CLOSE * least:
            found.setdefault(cost, order)
        least = min(least, cost)
        visits += spent + 10 * (1 + len(scopes))
        if visits > min(_MOST_VISITS, least * workload.uses / _MULTIPLICATIONS_PER_VISIT) or (
            least > HOPELESS and trial > 1
        ):
            break
    return [found[cost] for cost in sorted(found)[: max(1, min(_MOST_ORDERS, 2000 // (1 + len(scopes))))]]


def elimination_order(
    scopes: Sequence[Sequence[int]], sizes: Sequence[int], n_columns: int, keep: Collection[int], uses: int
) -> list[int]:
    """The cheapest order found."""
    return elimination_orders(scopes, sizes, n_columns, keep, Workload(uses))[0]


def _heuristics(sizes: Sequence[int]) -> Iterator[tuple[list[int], _Score, float]]:
    """Weights, a score and its noise: each heuristic plain, then all again and again with noise."""
    unit = [1] * len(sizes)
    logarithmic = _half_bits(sizes)
    linear = [min(size, 32) for size in sizes]
    plain: list[tuple[list[int], _Score]] = [
        (linear, _Graph.fill),
        (unit, _Graph.fill),
        (unit, _Graph.table_size),
        (logarithmic, _Graph.mean_fill),
        (logarithmic, _Graph.fill),
    ]
    for lap in count():
        for widths, score in plain:
            yield widths, score, 0.0 if lap == 0 else (0.3, 1.0)[lap % 2]


def _half_bits(sizes: Sequence[int]) -> list[int]:
    return [max(1, round(2 * math.log2(size))) for size in sizes]


def _runs_of_bits(widths: Sequence[int]) -> list[int]:
    """Masks of these widths that do not overlap."""
    return [
        ((1 << width) - 1) << (end - width) for width, end in zip(widths, accumulate(widths), strict=True)
    ]


def _greedy(
    graph: _Graph,
    variables: list[int],
    score: _Score,
    noise: float,
    rng: random.Random,
    workload: Workload,
    bound: float,
) -> tuple[list[int], float, int]:
    """Always eliminate the lowest score. Returns the order, its cost and the visits made.

    Gives up as soon as the cost passes ``bound`` or all hope, and leaves the rest as it comes.
    """
    bias = {variable: 1 + noise * rng.random() for variable in variables}

    def entry(variable: int) -> tuple[float, float, int]:
        if len(graph.neighbours[variable]) > _HUB_DEGREE:
            return math.inf, len(graph.neighbours[variable]), variable
        return score(graph, variable) * bias[variable], graph.table_size(variable), variable

    current = {variable: entry(variable) for variable in variables}
    heap = sorted(current.values())
    order, cost, visits = [], 0.0, 0
    while current and cost <= min(bound, HOPELESS):
        popped = heapq.heappop(heap)
        variable = popped[-1]
        if current.get(variable) is not popped:
            continue
        del current[variable]
        order.append(variable)
        entries, variants = graph.table_size(variable), 2 ** min(graph.evidence[variable].bit_count() / 2, 64)
        if workload.folds(entries, variants):
            cost += entries * graph.sizes[variable] * workload.share(variants)
        else:
            cost += entries * graph.sizes[variable]
            graph.evidence[variable] = _UNFOLDED
        for other in graph.eliminate(variable) & current.keys():
            current[other] = entry(other)
            heapq.heappush(heap, current[other])
            visits += 4 + min(len(graph.neighbours[other]), _HUB_DEGREE)
    return [*order, *current], cost, visits
