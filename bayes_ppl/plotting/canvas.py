"""Axes for a diagram, whose text and lines shrink and grow with its boxes."""

from typing import Literal

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import Collection
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Patch
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

# Lengths are in inches at the diagram's natural size, and y runs downward.
FONT_POINTS = 8
LINE_HEIGHT = 0.14
_MARGIN = 0.12
_POINTS_PER_INCH = 72
# The largest new figure, in inches, and how far a small diagram is enlarged to fill the caller's axes.
_MAX_FIGURE = np.array([20, 24])
_MAX_SCALE = 1.5
# Letters are fitted to whole pixels, which can widen text. Past these allowances, its font is reduced.
_WIDENING, _SPARE_WIDTH = 1.05, 0.04


def text_width(text: str, points: float = FONT_POINTS) -> float:
    """The width of the longest line, in the current font."""
    font = FontProperties(size=points)
    widths = [text_to_path.get_text_width_height_descent(line, font, False)[0] for line in text.split("\n")]
    return _WIDENING * max(widths) / _POINTS_PER_INCH


class Canvas(Artist):
    """A diagram of a given size, on the caller's axes or on a new figure.

    Matplotlib sizes text and lines in points, whatever the size of the axes, and a layout engine resizes axes
    as late as when the figure is drawn. So this artist is drawn first, and sets those sizes then.
    """

    def __init__(self, ax: Axes | None, width: float, height: float) -> None:
        super().__init__()
        size = np.array([width, height]) + 2 * _MARGIN
        if ax is None:
            ax = plt.figure(figsize=size * min(1, *(_MAX_FIGURE / size))).add_axes((0, 0, 1, 1))
        box = ax.get_position(original=True).transformed(ax.figure.transSubfigure)
        room = np.array(box.size) / ax.figure.dpi
        x, y = _MARGIN + (max(1, min(room / size) / _MAX_SCALE) - 1) * size / 2
        ax.set(xlim=(-x, width + x), ylim=(height + y, -y), aspect="equal")
        ax.set_axis_off()
        self.set(zorder=-np.inf, in_layout=False)
        ax.add_artist(self)
        self.ax = ax
        self._texts: list[tuple[Text, float, float]] = []
        self._lines: list[tuple[Collection | Patch, np.ndarray]] = []
        self._fitted_to = (0.0, 0.0)

    def text(
        self,
        x: float,
        y: float,
        text: str,
        align: Literal["left", "center", "right"] = "center",
        color: str = "black",
        points: float = FONT_POINTS,
    ) -> Text:
        """Add text as it is, never as mathematics or TeX, centred on ``y``."""
        added = self.ax.text(
            x, y, text, ha=align, va="center_baseline", color=color, size=points * self._scale()
        )
        added.set(usetex=False, parse_math=False, in_layout=False, clip_on=True, zorder=4)
        if "\n" in text:
            added.set_verticalalignment("center")
        self._texts.append((added, points, text_width(text, points) + _SPARE_WIDTH))
        return added

    def add(self, shape: Collection | Patch) -> None:
        """Add a shape whose line widths are those for the natural size."""
        self._lines.append((shape, np.array(shape.get_linewidth())))
        if isinstance(shape, Collection):
            self.ax.add_collection(shape, autolim=False)
        else:
            self.ax.add_artist(shape)

    def draw(self, renderer: RendererBase) -> None:
        scale, dpi = self._scale(), self.ax.figure.dpi
        # Setting a size asks for another draw, so it must not happen every time.
        if self._fitted_to == (scale, dpi):
            return
        self._fitted_to = scale, dpi
        for shape, widths in self._lines:
            shape.set_linewidth((widths * scale).tolist())
        for text, points, room in self._texts:
            size = points * scale
            text.set(fontsize=max(size, 1), visible=True)
            while size >= 1 and text.get_window_extent(renderer).width > room * scale * dpi:
                size *= 0.9
                text.set_fontsize(max(size, 1))
            text.set_visible(size >= 1)  # Matplotlib has no smaller font.

    def _scale(self) -> float:
        """The inches on the figure that one inch of the diagram takes."""
        return abs(self.ax.get_window_extent().width / self.ax.viewLim.width) / self.ax.figure.dpi
