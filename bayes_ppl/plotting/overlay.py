"""An exact density over a histogram, with both modes and intervals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from bayes_ppl.arrays import Array
from bayes_ppl.plotting.style import EXACT, MUTED, SAMPLED, hide_density_axis, new_panels, plain, styled

# The tallest exact density shown, relative to one that is flat across the panel.
TALLEST = 12


class Layer(NamedTuple):
    """``x`` holds the bin edges of a histogram, or the points of a curve."""

    x: Array
    density: Array
    mode: float
    interval: Array
    discrete: bool = False


class Panel(NamedTuple):
    title: str
    view: Array
    sampled: Layer
    exact: Layer | None


@styled()
def plot_overlays(panels: Sequence[Panel], title: str, interval_name: str, reference_name: str) -> Figure:
    """One panel for each element, under a shared legend."""
    figure, axes = new_panels([panel.title for panel in panels])
    for ax, panel in zip(axes, panels, strict=True):
        _draw(ax, panel)
    handles = [
        Patch(color=SAMPLED, alpha=0.4, linewidth=0, label="sampled"),
        *([Line2D([], [], color=EXACT, label=reference_name)] if panels[0].exact else []),
        Line2D([], [], color=MUTED, marker="o", linestyle="", label="mode"),
        Line2D([], [], color=MUTED, linewidth=2.5, label=interval_name),
    ]
    figure.legend(handles=handles, loc="outside lower center", ncols=len(handles))
    figure.suptitle(plain(title))
    return figure


def _draw(ax: Axes, panel: Panel) -> None:
    sampled, exact = panel.sampled, panel.exact
    start, stop = panel.view
    edges = np.clip(sampled.x, start, stop)
    ax.stairs(sampled.density, edges, fill=True, color=SAMPLED, alpha=0.4, linewidth=0)
    top = sampled.density.max()
    if exact:
        ax.plot(exact.x, exact.density, "." if exact.discrete else "-", color=EXACT)
        # A pole at a bound would flatten everything else, so only so much of a narrow spike is shown.
        limit = 1 if exact.discrete else TALLEST / (stop - start)
        top = max(top, min(np.nanmax(exact.density, initial=0), limit))
    for layer, colour, height in ((exact, EXACT, -0.06), (sampled, SAMPLED, -0.13)):
        if layer:
            ax.plot(np.clip(layer.interval, start, stop), [height * top] * 2, color=colour, linewidth=2.5)
            ax.plot(layer.mode, height * top, "o", color=colour, markeredgecolor="white", markersize=8)
    margin = 0.03 * (stop - start)
    ax.set(xlim=(start - margin, stop + margin), ylim=(-0.19 * top, 1.06 * top))
    hide_density_axis(ax)
