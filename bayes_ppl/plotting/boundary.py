"""The regions of a classifier over two features."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array

from bayes_ppl.arrays import Array
from bayes_ppl.plotting.style import EXACT, MUTED, OTHER_COLOURS, SAMPLED, new_axes, plain, styled

_COLOURS = [SAMPLED, EXACT, *OTHER_COLOURS, "#000000"]
_MARKERS = "os^Dv<>"
_MAX_POINTS = 5000
# Log odds below this are a tie, and rounding noise is no boundary.
_TIE = 1e-9


@dataclass(frozen=True)
class FeatureAxis:
    """One feature's grid and the positions of the rows. With ``labels``, position ``i`` is ``labels[i]``."""

    name: object
    grid: Array
    points: Array
    labels: Sequence[object] | None = None


@styled()
def plot_regions(
    x: FeatureAxis,
    y: FeatureAxis,
    log_p: Array,
    classes: Sequence[object],
    codes: Array | None,
    ax: Axes | None = None,
) -> Axes:
    """Shade by the most probable class, deeper where it is surer; ``log_p`` has the axes (class, y, x)."""
    ax = new_axes(ax, (6.0, 4.4))
    many = len(classes) > len(_COLOURS)
    colours = to_rgba_array(colormaps["turbo"](np.linspace(0, 1, len(classes))) if many else _COLOURS)
    shade = colours[log_p.argmax(axis=0)]
    chance = 1 / max(len(classes), 2)
    shade[..., 3] = 0.3 * np.clip((np.exp(log_p.max(axis=0)) - chance) / (1 - chance), 0, 1)
    ax.imshow(shade, extent=(x.grid[0], x.grid[-1], y.grid[0], y.grid[-1]), origin="lower", aspect="auto")
    _draw_boundaries(ax, x, y, log_p)
    _draw_rows(ax, x, y, classes, codes, colours)
    for axis, feature in ((ax.xaxis, x), (ax.yaxis, y)):
        axis.set_label_text(
            f"feature {feature.name}" if isinstance(feature.name, int) else plain(feature.name)
        )
        if feature.labels is not None:
            axis.set_ticks(range(len(feature.labels)), [plain(label) for label in feature.labels])
    return ax


def _draw_boundaries(ax: Axes, x: FeatureAxis, y: FeatureAxis, log_p: Array) -> None:
    """Outline where each class leads. The last outline would only repeat the others."""
    for position in range(len(log_p) - 1):
        lead = np.clip(log_p[position] - np.delete(log_p, position, axis=0).max(axis=0), -1e6, 1e6)
        if lead.min() < -_TIE and lead.max() > _TIE:
            ax.contour(x.grid, y.grid, lead, levels=[0], colors="black", linewidths=1)


def _draw_rows(
    ax: Axes, x: FeatureAxis, y: FeatureAxis, classes: Sequence[object], codes: Array | None, colours: Array
) -> None:
    rng = np.random.default_rng(0)
    shown = rng.permutation(len(x.points))[:_MAX_POINTS]
    # Rows that share a label would hide one another.
    xs, ys = (
        axis.points[shown] + (0 if axis.labels is None else rng.uniform(-0.25, 0.25, len(shown)))
        for axis in (x, y)
    )
    look = {"s": 22, "edgecolors": "white", "linewidths": 0.4}
    if codes is None:
        ax.scatter(xs, ys, color=MUTED, **look)  # type: ignore[arg-type]
    handles = []
    for position in range(len(classes)):
        own = np.zeros(len(shown), bool) if codes is None else codes[shown] == position
        marker = _MARKERS[position % len(_MARKERS)]
        handles.append(ax.scatter(xs[own], ys[own], color=colours[position], marker=marker, **look))  # type: ignore[arg-type]
    ax.legend(handles, [plain(label) for label in classes], loc="upper left", bbox_to_anchor=(1, 1))
