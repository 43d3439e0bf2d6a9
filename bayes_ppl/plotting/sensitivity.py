"""A quantity drawn over a range of settings."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import FormatStrFormatter

from bayes_ppl.plotting.style import EXACT, MUTED, SAMPLED, new_axes, plain, styled


@styled()
def plot_sensitivity(
    values: Sequence[Any],
    results: Sequence[Any],
    threshold: float | None,
    flips: Sequence[Any],
    labels: tuple[str, str],
    ax: Axes | None = None,
) -> Axes:
    """Draw results against values, with the threshold and the flips. Either may be floats or text."""
    ax = new_axes(ax)
    on_a_line, measured = (isinstance(axis[0], float) for axis in (values, results))
    x, y, marks = (
        [v if isinstance(v, float) else plain(v) for v in axis] for axis in (values, results, flips)
    )
    ax.plot(x, y, "o-" if on_a_line and measured else "o", color=EXACT)
    if threshold is not None:
        ax.axhline(threshold, color=MUTED, linewidth=1, label=f"threshold {threshold:g}")
    flip: Any
    for number, flip in enumerate(marks):
        label = f"flips at {flip:.4g}" if on_a_line else f"flips at {flip}"
        ax.axvline(flip, color=SAMPLED, linestyle="--", linewidth=1, label=label if number < 5 else None)
    if not on_a_line:
        ax.tick_params(axis="x", labelrotation=30 if len(x) > 5 else 0)
    elif min(values) > 0 and max(values) >= 30 * min(values) and _crowds_the_start(values):
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter(FormatStrFormatter("%g"))
    ax.set(xlabel=plain(labels[0]), ylabel=plain(labels[1]))
    if threshold is not None or flips:
        ax.legend()
    return ax


def _crowds_the_start(values: Sequence[float]) -> bool:
    """Whether half the values would fall in the first quarter of a linear axis."""
    return sorted(values)[(len(values) - 1) // 2] < max(values) / 4
