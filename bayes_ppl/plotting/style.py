"""Colours, fonts and figures shared by every picture."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from math import ceil
from typing import Any

import matplotlib.pyplot as plt
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

# Okabe and Ito's palette, which colour-blind readers can tell apart.
EXACT = "#D55E00"
SAMPLED = "#0072B2"
OTHER_COLOURS = ("#009E73", "#CC79A7", "#E69F00", "#56B4E9")
MUTED = "#666666"

_KOREAN_FONTS = (
    "Noto Sans CJK KR",
    "Noto Sans KR",
    "Noto Sans CJK JP",
    "NanumGothic",
    "Malgun Gothic",
    "Apple SD Gothic Neo",
    "AppleGothic",
    "UnDotum",
    "Baekmuk Dotum",
    "WenQuanYi Zen Hei",
)


def plain(text: object) -> str:
    """Escape a user's text so that Matplotlib does not read ``$...$`` as mathematics."""
    return str(text).replace("$", r"\$")


@contextmanager
def styled(literal: bool = False) -> Iterator[None]:
    """Apply the house style while a picture is built; use as ``@styled()`` on a drawing function.

    ``literal`` turns mathematics off, for other libraries' plots, whose labels cannot be made ``plain``,
    and lays their figures out so that no label is cut off.
    """
    # Loading a backend changes settings, which leaving the context would undo: a notebook would show nothing.
    plt.draw_if_interactive()
    with plt.rc_context(
        {
            "font.family": [*plt.rcParams["font.family"], *_fallback_fonts()],
            "axes.spines.top": False,
            "axes.spines.right": False,
            "legend.frameon": False,
            "figure.constrained_layout.use": literal,
            "text.parse_math": not literal,
        }
    ):
        yield


def new_axes(ax: Axes | None = None, size: tuple[float, float] = (6.4, 4.0)) -> Axes:
    """The caller's axes, or those of a new figure of ``size`` inches."""
    return plt.subplots(figsize=size, layout="constrained")[1] if ax is None else ax


def new_panels(titles: Sequence[str]) -> tuple[Figure, list[Axes]]:
    """A figure with a panel for each title, at most three to a row."""
    columns = 2 if len(titles) == 4 else min(len(titles), 3)
    rows = ceil(len(titles) / columns)
    figure = plt.figure(figsize=(max(4.2 * columns, 6.4), 3.0 * rows + 0.8))
    figure.set_layout_engine("constrained", hspace=0.08, wspace=0.05)
    for position, title in enumerate(titles, start=1):
        figure.add_subplot(rows, columns, position).set_title(plain(title), fontsize="medium")
    return figure, figure.axes


def hide_density_axis(ax: Axes) -> None:
    """The height of a density says nothing to a reader."""
    ax.set_yticks([])
    ax.spines["left"].set_visible(False)
    ax.locator_params(axis="x", nbins=6)


def add_predictive_legend(figure: Figure, kind: str) -> None:
    """Name the two colours of one of ArviZ's predictive plots."""
    marks = {"marker": "o", "linestyle": ""}
    style: dict[str, Any] = marks if kind in ("rootogram", "interval", "tstat") else {}
    handles = [
        Line2D([], [], color="C0", linewidth=3, label="simulated"),
        Line2D([], [], color=plt.rcParams["text.color"], label="observed", **style),
    ]
    figure.axes[0].legend(handles=handles, frameon=True, framealpha=1, edgecolor="none")


@cache
def _fallback_fonts() -> list[str]:
    # Naming a font that is absent would log a warning for every label.
    installed = set(font_manager.get_font_names())
    return [name for name in _KOREAN_FONTS if name in installed][:1]
