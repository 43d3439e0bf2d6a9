"""A panel for each variable of a posterior: densities for a few elements, intervals for many."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayes_ppl.arrays import Array
from bayes_ppl.plotting.overlay import TALLEST
from bayes_ppl.plotting.style import (
    EXACT,
    MUTED,
    OTHER_COLOURS,
    SAMPLED,
    hide_density_axis,
    new_panels,
    plain,
    styled,
)

#: A variable with more elements than colours is drawn as intervals.
COLOURS = (EXACT, SAMPLED, *OTHER_COLOURS)
_MOST_LABELLED = 20


class Panel(NamedTuple):
    """The arrays have the element as their last axis. Without ``points``, only intervals are drawn."""

    title: str
    labels: Sequence[str]
    medians: Array
    intervals: Array
    points: Array | None = None
    density: Array | None = None
    discrete: bool = False


@styled()
def plot_marginals(panels: Sequence[Panel], title: str, interval_name: str) -> Figure:
    """The panels, over a line that explains their marks."""
    figure, axes = new_panels([panel.title for panel in panels])
    for ax, panel in zip(axes, panels, strict=True):
        (_draw_intervals if panel.points is None else _draw_densities)(ax, panel)
    figure.suptitle(plain(title), fontsize="medium")
    figure.supxlabel(f"Dots are medians, and bars {interval_name}s.", fontsize="small", color=MUTED)
    return figure


def _draw_densities(ax: Axes, panel: Panel) -> None:
    assert panel.points is not None and panel.density is not None
    widths = np.ptp(panel.points, axis=0)
    # A pole at a bound would flatten everything else, so only so much of a narrow spike is shown.
    limits = 1 if panel.discrete else TALLEST / np.where(widths > 0, widths, np.inf)
    top = np.nanmax(np.minimum(panel.density, limits), initial=0) or 1
    for k, (label, colour) in enumerate(zip(panel.labels, COLOURS, strict=False)):
        x, density, height = panel.points[:, k], panel.density[:, k], -0.06 * (k + 1) * top
        ax.plot(x, density, "o:" if panel.discrete else "-", color=colour, label=plain(label))
        if not panel.discrete:
            ax.fill_between(x, density, color=colour, alpha=0.12, linewidth=0)
        ax.plot(panel.intervals[:, k], [height] * 2, color=colour, linewidth=2.5)
        ax.plot(panel.medians[k], height, "o", color=colour, markeredgecolor="white", markersize=8)
    ax.set(ylim=(-0.06 * (len(panel.labels) + 1) * top, 1.06 * top))
    hide_density_axis(ax)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=panel.discrete, steps=[1, 2, 2.5, 5, 10]))
    if len(panel.labels) > 1:
        curves = ax.lines[::3]
        ax.legend(curves, [plain(x) for x in panel.labels], fontsize="small")


def _draw_intervals(ax: Axes, panel: Panel) -> None:
    count = len(panel.labels)
    is_labelled = count <= _MOST_LABELLED
    order = np.arange(count) if is_labelled else np.argsort(panel.medians)
    ax.hlines(range(count), *panel.intervals[:, order], color=EXACT, linewidth=2 if is_labelled else 0.7)
    ax.plot(panel.medians[order], range(count), "o", color=EXACT, markersize=5 if is_labelled else 1.5)
    ax.locator_params(axis="x", nbins=5)
    if is_labelled:
        ax.set_yticks(
            range(count), [plain(x) for x in panel.labels], fontsize="small" if count < 14 else "x-small"
        )
        ax.invert_yaxis()
    else:
        ax.set(yticks=[], ylabel=f"{count:,} elements, by median")
