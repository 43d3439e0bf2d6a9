"""Placing the boxes of a directed acyclic graph in layers, so that edges run one way and seldom cross.

This is Sugiyama's method. A position is "along" the direction of the edges or "across" it.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.optimize import isotonic_regression, linprog

from bayes_ppl.arrays import Array

# In inches: the space between boxes, that of an edge passing them, and the least at which a layer is full.
_BOX_GAP = 0.18
_LANE_GAP = 0.07
_LEAST_BREADTH = 12.0
_ORDERING_TRIES = 8
_SWEEPS = 8

type _Lists = list[list[int]]


@dataclass(frozen=True)
class Placement:
    """Where each item is. Items are the boxes, then lanes: where long edges pass through a layer."""

    layer: Array
    #: The centre of each item.
    across: Array
    #: Where each layer starts and ends, along the edges.
    starts: Array
    ends: Array
    #: For each edge, its items from parent to child, one in each layer.
    routes: _Lists


def place(sizes: Array, edges: Sequence[tuple[int, int]], layer_gap: float) -> Placement:
    """Choose layers for boxes of these (across, along) sizes, order each, and pull neighbours together."""
    breadths = sizes[:, 0] + _BOX_GAP
    square_side = float(np.sqrt(breadths @ (sizes[:, 1] + layer_gap)))
    layer = _wrapped(_shortest_layers(len(sizes), edges), edges, breadths, max(square_side, _LEAST_BREADTH))
    depths = np.zeros(max(layer) + 1)
    np.maximum.at(depths, layer, sizes[:, 1])
    routes = []
    for parent, child in edges:
        passed = range(layer[parent] + 1, layer[child])
        routes.append([parent, *range(len(layer), len(layer) + len(passed)), child])
        layer += passed
    before: _Lists = [[] for _ in layer]
    after: _Lists = [[] for _ in layer]
    for first, second in (step for route in routes for step in pairwise(route)):
        before[second].append(first)
        after[first].append(second)
    layers = [np.flatnonzero(np.equal(layer, level)).tolist() for level in range(len(depths))]
    room = np.r_[breadths, np.full(len(layer) - len(sizes), _LANE_GAP)]
    across = _centres(_untangled(layers, before, after), room, before, after)
    across -= (across - room / 2).min() + _BOX_GAP / 2
    ends = np.cumsum(depths + layer_gap) - layer_gap
    return Placement(np.array(layer), across, ends - depths, ends, routes)


def _shortest_layers(count: int, edges: Sequence[tuple[int, int]]) -> list[int]:
    """The layers that make the edges shortest in sum. This linear program has whole-numbered solutions."""
    if not edges:
        return [0] * count
    parents, children = np.transpose(edges)
    boxes = sparse.eye_array(count, format="csr")
    lengths = boxes[children] - boxes[parents]
    # Among equally short layouts, the slight cost of depth picks the one that starts at layer 0.
    costs = lengths.sum(axis=0) + 0.5 / count
    return np.rint(linprog(costs, -lengths, -np.ones(len(edges)), method="highs-ds").x).astype(int).tolist()


def _wrapped(wanted: list[int], edges: Sequence[tuple[int, int]], breadths: Array, limit: float) -> list[int]:
    """Move boxes that do not fit in their layer to a later one, childless boxes first."""
    layer, filled = list(wanted), np.zeros(max(wanted) + len(wanted) + 1)
    n_children = Counter(parent for parent, _ in edges)
    for box in sorted(range(len(wanted)), key=lambda box: (wanted[box], -n_children[box])):
        level = max([wanted[box], *(layer[parent] + 1 for parent, child in edges if child == box)])
        while filled[level] and filled[level] + breadths[box] > limit:
            level += 1
        layer[box] = level
        filled[level] += breadths[box]
    return np.unique(layer, return_inverse=True)[1].tolist()


def _untangled(layers: _Lists, before: _Lists, after: _Lists) -> _Lists:
    """Sort layers by their neighbours' mean rank from several seeded starts; keep the fewest crossings."""
    rng = np.random.default_rng(0)
    rank = np.zeros(len(before))
    best, fewest = layers, np.inf
    for _ in range(_ORDERING_TRIES):
        for items in layers:
            rank[items] = np.linspace(0, 1, len(items))
        for sweep in range(_SWEEPS):
            neighbours, ordered = (after, layers[::-1]) if sweep % 2 else (before, layers)
            for items in ordered:
                items.sort(key=lambda item: _mean(rank, neighbours[item] or [item]))
                rank[items] = np.linspace(0, 1, len(items))
            if (crossings := _crossings(layers, rank, after)) < fewest:
                best, fewest = [list(items) for items in layers], crossings
        layers = [rng.permutation(items).tolist() for items in layers]
    return best


def _crossings(layers: _Lists, rank: Array, after: _Lists) -> int:
    total = 0
    for items in layers:
        ends = np.array([end for item in items for end in sorted(rank[after[item]])])
        total += int(np.triu(ends[:, None] > ends).sum())
    return total


def _centres(layers: _Lists, room: Array, before: _Lists, after: _Lists) -> Array:
    """Bring items as near their neighbours as their order and sizes allow, within the broadest layer."""
    packed = [np.cumsum(room[items]) - room[items] / 2 for items in layers]
    slack = np.array([room[items].sum() for items in layers])
    slack = slack.max() - slack
    across = np.zeros(len(room))
    for items, offsets, spare in zip(layers, packed, slack, strict=True):
        across[items] = offsets + spare / 2
    for _ in range(3 * _SWEEPS):
        for items, offsets, spare in zip(layers, packed, slack, strict=True):
            neighbours = [before[item] + after[item] or [item] for item in items]
            wanted = np.array([_mean(across, near) for near in neighbours])
            # Shifts that never decrease keep the items in order and apart.
            shifts = isotonic_regression(wanted - offsets, weights=list(map(len, neighbours))).x
            across[items] = offsets + shifts.clip(0, spare)
    return across


def _mean(values: Array, items: list[int]) -> float:
    return float(sum(values[item] for item in items) / len(items))
