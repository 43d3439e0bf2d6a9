"""The box of one variable in a network's picture: its name, and a bar for each state."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple
from unicodedata import east_asian_width

import numpy as np
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.typing import ColorType

from bayes_ppl.arrays import Array
from bayes_ppl.plotting.canvas import LINE_HEIGHT, Canvas, text_width
from bayes_ppl.plotting.style import EXACT, MUTED, SAMPLED

# Lengths are in the canvas's inches.
_PAD = 0.06
_BAR_LENGTH, _BAR_HEIGHT = 0.5, 0.1
_STATE_GAP = 0.02
_CIRCLE = 0.14
_LETTERS_PER_LINE, _MAX_LINES = 26, 3
_MAX_STATES = 10
_MAX_DECIMALS = 6
# Targets are in Okabe and Ito's green.
_COLOURS = {"plain": SAMPLED, "given": EXACT, "target": "#009E73"}


@dataclass(frozen=True)
class Card:
    """One variable of the picture. Without states it shows its name alone."""

    name: str
    states: Sequence[str] = ()
    probabilities: Array | None = None
    #: The lower and upper bound of each probability, with shape (state, 2).
    intervals: Array | None = None
    #: A "hidden" variable is a small circle without a name.
    role: Literal["plain", "given", "target", "hidden"] = "plain"
    #: Said after the name, such as "observed".
    mark: str = ""


class _Bar(NamedTuple):
    label: str
    probability: float
    percent: str
    bounds: tuple[float, float] | None = None

    @property
    def printed_bounds(self) -> str:
        return "" if self.bounds is None else f"[{', '.join(map(percent, self.bounds))}]"


class Box:
    """A card laid out: its text broken into lines, a bounded number of bars, and a size."""

    def __init__(self, card: Card) -> None:
        self._role, self._bars = card.role, _bars(card)
        self._title = _wrapped(card.name) + (f" ({card.mark})" if card.mark else "")
        self._header = _height(self._title) + _PAD
        self._number_width = _column_width([bar.percent for bar in self._bars])
        self._bounds_width = _column_width([bar.printed_bounds for bar in self._bars])
        self.width, self.height = text_width(self._title) + 2 * _PAD, self._header
        if self._bars:
            labels = [bar.label for bar in self._bars]
            columns = _column_width(labels) + _BAR_LENGTH + self._number_width + self._bounds_width
            self.width = max(self.width, columns + 2 * _PAD)
            self.height += sum(_height(label) + _STATE_GAP for label in labels) + _PAD
        if card.role == "hidden":
            self.width = self.height = _CIRCLE

    def draw(self, canvas: Canvas, left: float, top: float) -> None:
        if self._role == "hidden":
            angles = np.linspace(0, 2 * np.pi, 33)
            circle = np.c_[1 + np.cos(angles), 1 + np.sin(angles)] * _CIRCLE / 2 + (left, top)
            canvas.add(PolyCollection([circle], facecolors="white", edgecolors=MUTED, linewidths=1, zorder=2))
            return
        colour, is_marked = _COLOURS[self._role], self._role != "plain"
        shapes = [_rectangle(left, top, self.width, height) for height in (self.height, self._header)]
        faces: list[ColorType] = ["white", (colour, 1.0 if is_marked else 0.15)]
        ink = "white" if is_marked else "black"
        canvas.text(left + self.width / 2, top + self._header / 2, self._title, color=ink)
        right = left + self.width - _PAD
        start = right - self._bounds_width - self._number_width - _BAR_LENGTH
        y, whiskers = top + self._header + _PAD / 2, []
        for bar in self._bars:
            height = _height(bar.label) + _STATE_GAP
            middle, y = y + height / 2, y + height
            for share, face in ((1.0, "#ECECEC"), (bar.probability, (colour, 0.7))):
                shapes.append(_rectangle(start, middle - _BAR_HEIGHT / 2, _BAR_LENGTH * share, _BAR_HEIGHT))
                faces.append(face)
            canvas.text(start - _PAD, middle, bar.label, "right")
            canvas.text(right - self._bounds_width, middle, bar.percent, "right")
            if bar.bounds is not None:
                canvas.text(right, middle, bar.printed_bounds, "right", MUTED)
                ends, cap = [start + _BAR_LENGTH * bound for bound in bar.bounds], _BAR_HEIGHT / 3
                whiskers += [
                    [(x, middle) for x in ends],
                    *([(x, middle - cap), (x, middle + cap)] for x in ends),
                ]
        # A target's thick outline tells it from given variables in grey print too.
        outline = [2.5 if self._role == "target" else 1] + [0] * (len(shapes) - 1)
        canvas.add(PolyCollection(shapes, facecolors=faces, edgecolors=colour, linewidths=outline, zorder=2))
        if whiskers:
            canvas.add(LineCollection(whiskers, colors="black", linewidths=0.9, zorder=3))


def percent(probability: float, rest: float | None = None) -> str:
    """Two digits of a rare probability, or of the ``rest`` of a likely one. Only certainty is 0% or 100%."""
    rest = 1 - probability if rest is None else rest
    if probability <= 0 or rest <= 0:
        return f"{probability:.0%}"
    # The first digit of the smaller side is in this decimal place, and one more is shown.
    decimals = max(1, 1 - math.floor(math.log10(float(f"{100 * min(probability, rest):.1e}"))))
    if decimals <= _MAX_DECIMALS:
        return f"{probability:.{decimals}%}"
    return f"{100 * probability:.1e}%" if probability < rest else ">99.9999%"


def _bars(card: Card) -> list[_Bar]:
    if card.probabilities is None:
        return []
    values = card.probabilities
    likeliest = np.argsort(-values, kind="stable")
    count = len(values) if len(values) <= _MAX_STATES else _MAX_STATES - 1
    bars = [
        _Bar(
            _wrapped(card.states[state]),
            values[state],
            percent(values[state], np.delete(values, state).sum()),
            None if card.intervals is None else tuple(card.intervals[state]),
        )
        for state in np.sort(likeliest[:count])
    ]
    if count < len(values):
        others = values[likeliest[count:]].sum()
        bars.append(_Bar(f"({len(values) - count} others)", others, percent(others)))
    return bars


def _wrapped(text: str) -> str:
    """The text on a few lines, or else its start and end, since names often differ at the end."""
    line = " ".join(text.split())
    is_wide = any(east_asian_width(letter) in "WF" for letter in line)
    lines = textwrap.wrap(line, _LETTERS_PER_LINE * 2 // 3 if is_wide else _LETTERS_PER_LINE)
    if len(lines) > _MAX_LINES:
        lines = [*lines[: _MAX_LINES - 1], f"…{line[-len(lines[0]) :]}"]
    return "\n".join(lines)


def _height(text: str) -> float:
    return LINE_HEIGHT * (text.count("\n") + 1)


def _column_width(texts: list[str]) -> float:
    return max(map(text_width, texts)) + _PAD if any(texts) else 0


def _rectangle(left: float, top: float, width: float, height: float) -> list[tuple[float, float]]:
    return [(left, top), (left + width, top), (left + width, top + height), (left, top + height)]
