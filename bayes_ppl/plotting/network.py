"""A network drawn as cards in layers, joined by arrows."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.bezier import BezierSegment
from matplotlib.collections import PolyCollection
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from bayes_ppl.arrays import Array
from bayes_ppl.plotting.canvas import LINE_HEIGHT, Canvas, text_width
from bayes_ppl.plotting.cards import Box, Card
from bayes_ppl.plotting.layers import Placement, place
from bayes_ppl.plotting.style import MUTED, styled

type Direction = Literal["down", "right"]

# Lengths are in the canvas's inches. Points are (across, along) the direction until they are drawn.
_LAYER_GAP = 0.38
_LABELLED_LAYER_GAP = 0.62
_ARROW_LENGTH = 0.08
_ARROW = np.array([[0, 0], [-0.03, -_ARROW_LENGTH], [0.03, -_ARROW_LENGTH]])
_LABEL_POINTS = 7
_LABEL_SIZE = np.array([0.36, 0.13])
_LEAST_NOTE_WIDTH = 3.0


@dataclass(frozen=True)
class Link:
    """A line between the cards at two positions."""

    parent: int
    child: int
    style: Literal["solid", "dashed", "dotted"] = "solid"
    has_arrow: bool = True
    #: Printed on the line, which is the thicker for it.
    probability: float | None = None


@styled()
def draw_network(
    cards: Sequence[Card], links: Sequence[Link], notes: Sequence[str], direction: Direction, ax: Axes | None
) -> Axes:
    """Draw the cards and their links, which form no cycle, with the notes below them."""
    boxes = [Box(card) for card in cards]
    to_xy = [0, 1] if direction == "down" else [1, 0]
    sizes = np.array([(box.width, box.height) for box in boxes])[:, to_xy]
    gap = _LABELLED_LAYER_GAP if any(link.probability is not None for link in links) else _LAYER_GAP
    placement = place(sizes, [(link.parent, link.child) for link in links], gap)
    corners = np.c_[
        placement.across[: len(boxes)] - sizes[:, 0] / 2, placement.starts[placement.layer[: len(boxes)]]
    ]
    extent = np.array([max(placement.across.max(), (corners + sizes)[:, 0].max()), placement.ends[-1]])
    width, height = extent[to_xy]
    lines = [line for note in notes for line in _note_lines(note, max(width, _LEAST_NOTE_WIDTH))]
    full_width = max([width, *map(text_width, lines)])
    canvas = Canvas(ax, full_width, height + LINE_HEIGHT * (len(lines) + 1 if lines else 0))
    shift = np.array([(full_width - width) / 2, 0])
    _draw_links(canvas, links, [path[:, to_xy] + shift for path in _paths(placement, sizes)], to_xy)
    for box, corner in zip(boxes, corners[:, to_xy] + shift, strict=True):
        box.draw(canvas, *corner)
    for number, line in enumerate(lines):
        canvas.text(0, height + LINE_HEIGHT * (number + 1.5), line, "left", MUTED)
    return canvas.ax


def _note_lines(note: str, width: float) -> list[str]:
    return textwrap.wrap(note, int(len(note) * width / text_width(note)))


def _paths(placement: Placement, sizes: Array) -> list[Array]:
    """Each link's start, four points for each curve, and end.

    Links run straight through a layer and curve only between layers, so they never cross a card.
    """
    routes, layer = placement.routes, placement.layer
    exits = _ports([route[:2] for route in routes], placement.across, sizes)
    entries = _ports([route[:-3:-1] for route in routes], placement.across, sizes)
    paths = []
    for route, exit_at, entry_at in zip(routes, exits, entries, strict=True):
        points = [(exit_at, placement.starts[layer[route[0]]] + sizes[route[0], 1])]
        stops = [exit_at, *placement.across[route[1:-1]], entry_at]
        for (here, there), level in zip(pairwise(stops), layer[route], strict=False):
            start, end = placement.ends[level], placement.starts[level + 1] - _ARROW_LENGTH
            bend = 0.4 * (end - start)
            points += [(here, start), (here, start + bend), (there, end - bend), (there, end)]
        paths.append(np.array([*points, (entry_at, placement.starts[layer[route[-1]]])]))
    return paths


def _ports(ends: list[list[int]], across: Array, sizes: Array) -> Array:
    """Spread the links at each box along its side, in the order of where they lead."""
    boxes, neighbours = np.array(ends, dtype=int).reshape(-1, 2).T
    ports = np.zeros(len(ends))
    for box in np.unique(boxes):
        links = np.flatnonzero(boxes == box)
        spread = (np.arange(len(links)) + 1) / (len(links) + 1) - 0.5
        ports[links[np.argsort(across[neighbours[links]])]] = across[box] + sizes[box, 0] * spread
    return ports


def _draw_links(canvas: Canvas, links: Sequence[Link], paths: list[Array], to_xy: list[int]) -> None:
    tips = [_ARROW[:, to_xy] + path[-1] for link, path in zip(links, paths, strict=True) if link.has_arrow]
    canvas.add(PolyCollection(tips, facecolors=MUTED, linewidths=0))
    labels: list[Array] = []
    for link, path in zip(links, paths, strict=True):
        curves = path[1:-1].reshape(-1, 4, 2)
        codes = [Path.MOVETO, *[Path.LINETO, *[Path.CURVE4] * 3] * len(curves), Path.LINETO]
        end = -1 if link.has_arrow else None
        width = 0.9 if link.probability is None else 0.5 + 1.2 * link.probability
        line = Path(path[:end], codes[:end])
        canvas.add(PathPatch(line, fill=False, edgecolor=MUTED, linewidth=width, linestyle=link.style))
        if link.probability is not None:
            labels.append(_free_spot(curves, labels))
            x, y = labels[-1]
            text = canvas.text(x, y, f"{link.probability:.2f}", points=_LABEL_POINTS)
            text.set_bbox({"boxstyle": "round,pad=0.12", "facecolor": "white", "linewidth": 0})


def _free_spot(curves: Array, taken: list[Array]) -> Array:
    """The point of a link, near the middle of a curve, that is farthest from touching other labels."""
    spots = np.concatenate([BezierSegment(curve)([0.5, 0.35, 0.65, 0.2, 0.8]) for curve in curves])
    distances = (abs(spots[:, None] - np.reshape(taken, (-1, 2))) / _LABEL_SIZE).max(axis=2)
    return spots[distances.min(axis=1, initial=1).argmax()]
