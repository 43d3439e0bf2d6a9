"""Placing the boxes of a directed acyclic graph in rows, so that edges run downward and seldom cross."""

from collections.abc import Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from itertools import pairwise

import numpy as np
from scipy.optimize import isotonic_regression

from bayes_ppl.arrays import Array

_BOX_GAP = 0.28
_LANE_GAP = 0.12
_ORDERING_TRIES = 8
_SWEEPS = 8

type _Rows = list[list[int]]


@dataclass(frozen=True)
class Placement:
    """Rows and horizontal centres. Items are the boxes, then lanes: where long edges pass through a row."""

    row: Array
    x: Array
    #: For each edge, its items from parent to child, one in each row.
    routes: list[list[int]]


def place(widths: Sequence[float], edges: Sequence[tuple[int, int]]) -> Placement:
    """Sugiyama's method: choose rows, order each row, then pull items toward their neighbours."""
    row = _rows_of(len(widths), edges)
    routes = []
    for parent, child in edges:
        passed = range(row[parent] + 1, row[child])
        routes.append([parent, *range(len(row), len(row) + len(passed)), child])
        row += passed
    above: list[list[int]] = [[] for _ in row]
    below: list[list[int]] = [[] for _ in row]
    for upper, lower in (step for route in routes for step in pairwise(route)):
        above[lower].append(upper)
        below[upper].append(lower)
    rows = [[item for item, level in enumerate(row) if level == depth] for depth in range(max(row) + 1)]
    room = np.r_[np.add(widths, _BOX_GAP), np.full(len(row) - len(widths), _LANE_GAP)]
    return Placement(np.array(row), _centres(_untangled(rows, above, below), room, above, below), routes)


def _rows_of(count: int, edges: Sequence[tuple[int, int]]) -> list[int]:
    parents: dict[int, list[int]] = {box: [] for box in range(count)}
    children: dict[int, list[int]] = {box: [] for box in range(count)}
    for parent, child in edges:
        parents[child].append(parent)
        children[parent].append(child)
    order = list(TopologicalSorter(parents).static_order())
    row = [0] * count
    for box in order:
        row[box] = max((row[parent] + 1 for parent in parents[box]), default=0)
    # Moving a box down to its children shortens more edges than it stretches.
    for box in reversed(order):
        if len(children[box]) > len(parents[box]):
            row[box] = min(row[child] for child in children[box]) - 1
    return row


def _untangled(rows: _Rows, above: _Rows, below: _Rows) -> _Rows:
    """Sort rows by their neighbours' mean rank from several seeded starts, and keep the fewest crossings."""
    rng = np.random.default_rng(0)
    rank = np.zeros(len(above))
    best, fewest = rows, np.inf
    for _ in range(_ORDERING_TRIES):
        for items in rows:
            rank[items] = np.arange(len(items))
        for sweep in range(_SWEEPS):
            neighbours, ordered = (below, rows[::-1]) if sweep % 2 else (above, rows)
            for items in ordered:
                items.sort(key=lambda item: _mean(rank, neighbours[item] or [item]))
                rank[items] = np.arange(len(items))
            if (crossings := _crossings(rows, rank, below)) < fewest:
                best, fewest = [list(items) for items in rows], crossings
        rows = [rng.permutation(items).tolist() for items in rows]
    return best


def _crossings(rows: _Rows, rank: Array, below: _Rows) -> int:
    total = 0
    for items in rows:
        ends = np.array([end for item in items for end in sorted(rank[below[item]])])
        total += int(np.triu(ends[:, None] > ends).sum())
    return total


def _centres(rows: _Rows, room: Array, above: _Rows, below: _Rows) -> Array:
    """Bring items as near their neighbours as their order and widths allow, within the widest row."""
    packed = [np.cumsum(room[items]) - room[items] / 2 for items in rows]
    slack = np.array([room[items].sum() for items in rows])
    slack = slack.max() - slack
    x = np.zeros(len(room))
    for items, offsets, spare in zip(rows, packed, slack, strict=True):
        x[items] = offsets + spare / 2
    for _ in range(3 * _SWEEPS):
        for items, offsets, spare in zip(rows, packed, slack, strict=True):
            neighbours = [above[item] + below[item] or [item] for item in items]
            wanted = np.array([_mean(x, near) for near in neighbours])
            shifts = isotonic_regression(wanted - offsets, weights=list(map(len, neighbours))).x
            x[items] = offsets + shifts.clip(0, spare)
    return x


def _mean(values: Array, items: list[int]) -> float:
    return float(sum(values[item] for item in items) / len(items))
