"""A forest plot: one interval a row."""

from collections.abc import Iterable

import numpy as np
from matplotlib.axes import Axes

from bayes_ppl.arrays import Array
from bayes_ppl.plotting.style import EXACT, MUTED, new_axes, plain, styled

_LABEL_LENGTH = 40


@styled()
def plot_forest(
    labels: Iterable[object],
    means: Array,
    bounds: Array,
    prob_best: Array,
    *,
    quantity: str,
    title: str,
    ax: Axes | None = None,
) -> Axes:
    """Draw the rows from the top down, with each one's probability of being best in the right margin."""
    rows = np.arange(len(means))
    ax = new_axes(ax, size=(7.2, 1.4 + 0.24 * max(len(rows), 4)))
    ax.hlines(rows, bounds[:, 0], bounds[:, 1], color=EXACT, linewidth=2)
    ax.plot(means, rows, "o", color=EXACT, markerfacecolor="white", markeredgewidth=1.5)
    ax.set_yticks(rows, [plain(_shortened(str(label))) for label in labels])
    ax.set(ylim=(len(rows) - 0.4, -0.6), xlabel=plain(quantity))
    ax.set_title(plain(title), fontsize="medium", wrap=True)
    ax.grid(axis="x", alpha=0.3)
    ax.locator_params(axis="x", nbins=5)

    margin = ax.secondary_yaxis("right")
    margin.set_ticks(rows, [_percent(chance) for chance in prob_best])
    margin.set_ylabel("probability of being best", color=MUTED)
    margin.tick_params(length=0, labelcolor=MUTED)
    margin.spines["right"].set_visible(False)
    return ax


def _shortened(label: str) -> str:
    """Cut the middle, since long names often differ only at the end."""
    half = _LABEL_LENGTH // 2
    return label if len(label) <= _LABEL_LENGTH else f"{label[:half]}…{label[1 - half :]}"


def _percent(chance: float) -> str:
    return "<0.1%" if chance < 0.001 else ">99.9%" if chance > 0.999 else f"{chance:.1%}"
