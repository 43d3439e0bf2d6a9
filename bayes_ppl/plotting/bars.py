"""Histograms, each with its mode."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from bayes_ppl.arrays import Array
from bayes_ppl.plotting.style import SAMPLED, hide_density_axis, new_panels, plain, styled


class Bars(NamedTuple):
    label: str
    edges: Array
    density: Array
    view: Array
    mode: Array
    mode_error: Array


@styled()
def plot_bars(histograms: Sequence[Bars], title: str) -> Figure:
    """One panel for each histogram. The band around the mode spans its error to either side."""
    figure, axes = new_panels(
        [f"{x.label}: {_describe(float(x.mode), float(x.mode_error))}" for x in histograms]
    )
    for ax, bars in zip(axes, histograms, strict=True):
        edges, mode, error = np.clip(bars.edges, *bars.view), float(bars.mode), float(bars.mode_error)
        ax.stairs(bars.density, edges, fill=True, color=SAMPLED, alpha=0.4, linewidth=0)
        if not np.isnan(mode):
            ax.axvline(mode, color=SAMPLED)
            band = np.clip([mode - error, mode + error], *bars.view)
            ax.axvspan(*band, color=SAMPLED, alpha=0.2, linewidth=0)
        hide_density_axis(ax)
    figure.suptitle(plain(title))
    return figure


def _describe(mode: float, error: float) -> str:
    """The mode to as many digits as its error allows."""
    if np.isnan(mode):
        return "no single mode"
    if not (mode and error):
        return f"mode {mode:.10g}" + (f" ± {error:.2g}" if error else "")
    digits = int(np.clip(np.floor(np.log10(abs(mode))) - np.floor(np.log10(error)) + 2, 1, 15))
    return f"mode {mode:.{digits}g} ± {error:.2g}"
