"""A network drawn as cards of probability bars, joined by arrows."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from unicodedata import east_asian_width

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from bayes_ppl.arrays import Array
from bayes_ppl.plotting.layers import Placement, place
from bayes_ppl.plotting.style import EXACT, MUTED, SAMPLED, plain, styled

# Lengths are in inches at the picture's natural size, and y runs downward.
_FONT_SIZE = 8
_LETTER = 0.07
_LINE = 0.17
_HEADER = 0.23
_PAD = 0.06
_BAR = 0.6
_NUMBER = 0.5
_ROW_GAP = 0.55
_MARGIN = 0.25
_ARROW = np.array([[0, 0], [-0.033, -0.09], [0.033, -0.09]])
_MAX_INCHES = 60
_MAX_LETTERS = 32
_MAX_STATES = 10


@dataclass(frozen=True)
class Card:
    """One variable of the picture."""

    name: str
    states: Sequence[str]
    probabilities: Array
    #: How the variable was fixed (``"observed"``, say); such a card is marked and says so.
    mark: str = ""
    #: The lower and upper bound of each probability, with shape (state, 2).
    intervals: Array | None = None


@dataclass(frozen=True)
class _Box:
    """A card as it is drawn: shortened text, a bounded number of states, and a size."""

    title: str
    labels: list[str]
    probabilities: Array
    intervals: Array
    colour: str

    @classmethod
    def of(cls, card: Card) -> "_Box":
        labels, values = [_shortened(state) for state in card.states], card.probabilities
        bounds = np.full((len(values), 2), np.nan) if card.intervals is None else card.intervals
        if len(values) > _MAX_STATES:
            order = np.argsort(-values, kind="stable")
            kept, rest = np.sort(order[: _MAX_STATES - 1]), order[_MAX_STATES - 1 :]
            labels = [*(labels[index] for index in kept), f"({len(rest)} others)"]
            values, bounds = np.r_[values[kept], values[rest].sum()], np.r_[bounds[kept], [[np.nan] * 2]]
        title = _shortened(card.name) + (f" ({card.mark})" if card.mark else "")
        return cls(title, labels, values, bounds, EXACT if card.mark else SAMPLED)

    @property
    def width(self) -> float:
        rows = max(map(_text_width, self.labels)) + _PAD + _BAR + _NUMBER
        return max(rows, _text_width(self.title)) + 2 * _PAD

    @property
    def height(self) -> float:
        return _HEADER + _LINE * len(self.labels) + _PAD


@styled()
def draw_network(
    cards: Sequence[Card], edges: Sequence[tuple[int, int]], caption: str = "", ax: Axes | None = None
) -> Axes:
    """Draw cards and the (parent, child) edges between their positions, on a figure of the size needed."""
    boxes = [_Box.of(card) for card in cards]
    widths, heights = np.array([(box.width, box.height) for box in boxes]).T
    placement = place(widths.tolist(), edges)
    rows, lefts = placement.row[: len(boxes)], placement.x[: len(boxes)] - widths / 2
    row_heights = np.array([heights[rows == row].max(initial=0) for row in range(rows.max() + 1)])
    tops = np.cumsum(row_heights + _ROW_GAP) - row_heights - _ROW_GAP
    bottom = tops[-1] + row_heights[-1] + (_MARGIN if caption else 0)
    right = max(placement.x.max(), (lefts + widths).max(), _text_width(caption))
    ax, scale = _canvas(ax, right, bottom)
    _draw_edges(ax, placement, widths, heights, tops, row_heights, scale)
    for box, left, top in zip(boxes, lefts, tops[rows], strict=True):
        _draw_box(ax, box, left, top, scale)
    ax.text(0, bottom, plain(caption), size=_FONT_SIZE * scale, color=MUTED)
    return ax


def _canvas(ax: Axes | None, right: float, bottom: float) -> tuple[Axes, float]:
    """Axes that span the picture, and the inches that one of its units takes on them."""
    size = np.array([right, bottom]) + 2 * _MARGIN
    if ax is None:
        ax = plt.figure(figsize=size * min(1, _MAX_INCHES / size.max())).add_axes((0, 0, 1, 1))
    ax.set(xlim=(-_MARGIN, right + _MARGIN), ylim=(bottom + _MARGIN, -_MARGIN), aspect="equal")
    ax.set_axis_off()
    return ax, ax.get_window_extent().width / ax.figure.dpi / size[0]


def _draw_box(ax: Axes, box: _Box, left: float, top: float, scale: float) -> None:
    right = left + box.width
    start = right - _PAD - _NUMBER - _BAR
    middles = top + _HEADER + _PAD / 2 + _LINE * (np.arange(len(box.labels)) + 0.5)
    shapes = [_rectangle(left, top, box.width, box.height), _rectangle(left, top, box.width, _HEADER)]
    faces: list = ["white", (box.colour, 1.0 if box.colour == EXACT else 0.15)]
    for middle, value in zip(middles, box.probabilities, strict=True):
        shapes += [_rectangle(start, middle - 0.055, length, 0.11) for length in (_BAR, _BAR * value)]
        faces += ["#ECECEC", (box.colour, 0.7)]
    outline = [scale] + [0] * (len(shapes) - 1)
    ax.add_collection(
        PolyCollection(shapes, facecolors=faces, edgecolors=box.colour, linewidths=outline, zorder=2)
    )
    if not np.isnan(box.intervals).all():
        _draw_whiskers(ax, start + _BAR * box.intervals, middles, scale)
    font: dict = {"size": _FONT_SIZE * scale, "va": "center_baseline"}
    ink = "white" if box.colour == EXACT else "black"
    ax.text((left + right) / 2, top + _HEADER / 2, plain(box.title), ha="center", c=ink, **font)
    for label, middle, value in zip(box.labels, middles, box.probabilities, strict=True):
        ax.text(start - _PAD, middle, plain(label), ha="right", **font)
        ax.text(right - _PAD, middle, _percent(value), ha="right", **font)


def _draw_whiskers(ax: Axes, bounds: Array, middles: Array, scale: float) -> None:
    lines = []
    for (lower, upper), y in zip(bounds, middles, strict=True):
        lines += [[(lower, y), (upper, y)], *([(x, y - 0.035), (x, y + 0.035)] for x in (lower, upper))]
    ax.add_collection(LineCollection(lines, colors="black", linewidths=0.9 * scale, zorder=3))


def _draw_edges(
    ax: Axes, placement: Placement, widths: Array, heights: Array, tops: Array, depths: Array, scale: float
) -> None:
    """Edges run straight down within a row and curve only between rows, so they never cross a card."""
    routes, row = placement.routes, placement.row
    exits = _ports([route[:2] for route in routes], placement.x, widths)
    entries = _ports([route[:-3:-1] for route in routes], placement.x, widths)
    for route, exit_x, entry_x in zip(routes, exits, entries, strict=True):
        points, codes = [(exit_x, tops[row[route[0]]] + heights[route[0]])], [Path.MOVETO]
        xs = [exit_x, *placement.x[route[1:-1]], entry_x]
        for (x, next_x), level in zip(pairwise(xs), row[route], strict=False):
            y, next_y = tops[level] + depths[level], tops[level + 1] + _ARROW[1, 1]
            bend = 0.4 * (next_y - y)
            points += [(x, y), (x, y + bend), (next_x, next_y - bend), (next_x, next_y)]
            codes += [Path.LINETO, Path.CURVE4, Path.CURVE4, Path.CURVE4]
        ax.add_artist(PathPatch(Path(points, codes), fill=False, edgecolor=MUTED, linewidth=0.9 * scale))
    tips = [_ARROW + np.array([x, tops[row[route[-1]]]]) for route, x in zip(routes, entries, strict=True)]
    ax.add_collection(PolyCollection(tips, facecolors=MUTED, linewidths=0))


def _ports(ends: list[list[int]], x: Array, widths: Array) -> Array:
    """Spread the edges at each box along its side, in the order of where they lead."""
    boxes, neighbours = np.array(ends, dtype=int).reshape(-1, 2).T
    ports = np.zeros(len(ends))
    for box in np.unique(boxes):
        edges = np.flatnonzero(boxes == box)
        spread = (np.arange(len(edges)) + 1) / (len(edges) + 1) - 0.5
        ports[edges[np.argsort(x[neighbours[edges]])]] = x[box] + widths[box] * spread
    return ports


def _rectangle(left: float, top: float, width: float, height: float) -> list[tuple[float, float]]:
    return [(left, top), (left + width, top), (left + width, top + height), (left, top + height)]


def _percent(probability: float) -> str:
    """Only certainty is shown as 0% or 100%."""
    if probability == 0 or probability > 1 - 1e-15:
        return f"{probability:.0%}"
    return "<0.1%" if probability < 0.0005 else ">99.9%" if probability >= 0.9995 else f"{probability:.1%}"


def _shortened(text: str) -> str:
    line = " ".join(text.split())
    half = _MAX_LETTERS // 2
    return line if len(line) <= _MAX_LETTERS else f"{line[:half]}…{line[1 - half :]}"


def _text_width(text: str) -> float:
    """An estimate that needs no renderer: capitals are wider, and Korean letters take two places."""
    return _LETTER * sum(
        1.8
        if east_asian_width(letter) in "WF"
        else 1.5
        if letter in "MWmw%@"
        else 1.2
        if letter.isupper()
        else 1
        for letter in text
    )
