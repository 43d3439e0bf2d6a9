"""``histogram``: the non-parametric form of a posterior."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from xarray import DataArray

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError, unknown_name
from bayes_ppl.sampling.convergence import FEWEST_DRAWS, effective_size
from bayes_ppl.sampling.draws import SUPPORT_ATTRS, Trace, by_element, labels_of, read_variable, variables_of
from bayes_ppl.sampling.mode import continuous_mode, discrete_mode

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from bayes_ppl.posterior.result import Posterior

#: The lower and the upper bound; None leaves a side open.
type Bounds = tuple[ArrayLike | None, ArrayLike | None]

MOST_PANELS = 12
MOST_BINS = 100
POSTERIOR_DRAWS = 4000
# Equal bins reach this many interquartile ranges past the quartiles; the outer two take what lies beyond.
REACH = 5


@dataclass(frozen=True, eq=False, repr=False)
class Histogram:
    """One histogram for each element of a variable.

    ``mode`` and ``mode_error`` are shaped like the variable; ``edges``, ``counts`` and ``density`` have one
    more axis. Index by position or label, or iterate, for the histogram of a single element.

    Examples
    --------
    >>> dice = bp.histogram({"roll": [[[1, 6], [1, 6], [2, 5]] * 50]})
    >>> dice.mode.tolist(), dice[1].counts.tolist()
    ([1.0, 6.0], [50, 100])
    """

    labels: list[str]
    edges: Array
    counts: Array
    mode: Array
    mode_error: Array
    discrete: bool
    draws: Array

    @property
    def density(self) -> Array:
        """Bar heights that enclose an area of one.

        Examples
        --------
        >>> bp.histogram({"roll": [[1, 2, 2, 3] * 50]}).density.tolist()
        [0.25, 0.5, 0.25]
        """
        return self.counts / self.counts.sum(axis=-1, keepdims=True) / np.diff(self.edges)

    @property
    def view(self) -> Array:
        """The range worth drawing; the outer bins may stretch far beyond it, to the most extreme draws.

        Examples
        --------
        >>> bp.histogram({"roll": [[1, 2, 2, 3] * 50]}).view.tolist()
        [0.5, 3.5]
        """
        edges = self.edges
        if edges.shape[-1] < 4:
            return edges[..., [0, -1]]
        width = edges[..., 2] - edges[..., 1]
        ends = (
            np.maximum(edges[..., 0], edges[..., 1] - width),
            np.minimum(edges[..., -1], edges[..., -2] + width),
        )
        return np.stack(ends, axis=-1)

    def __len__(self) -> int:
        return len(self.labels)

    def __iter__(self) -> Iterator["Histogram"]:
        return (self[position] for position in range(len(self)))

    def __getitem__(self, key: int | str | tuple[int, ...]) -> "Histogram":
        """One element: by flat position, by a position on each axis, or by label (``"A"`` or ``"p[A]"``)."""
        shape = np.shape(self.mode)
        if isinstance(key, str):
            found = [i for i, label in enumerate(self.labels) if label == key or label.endswith(f"[{key}]")]
            if not found:
                raise unknown_name("element", key, self.labels)
            key = found[0]
        flat = int(np.arange(len(self)).reshape(shape if isinstance(key, tuple) else -1)[key])
        at = np.unravel_index(flat, shape)
        edges, counts, mode, error = (
            part[at] for part in (self.edges, self.counts, self.mode, self.mode_error)
        )
        draws = by_element(self.draws)[..., flat]
        return Histogram([self.labels[flat]], edges, counts, mode, error, self.discrete, draws)

    def plot(self, elements: Sequence[int | str] | None = None) -> "Figure":
        """Draw the bars, the mode and its error.

        Parameters
        ----------
        elements
            Positions or labels; by default the first twelve.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> figure = bp.histogram({"roll": [[1, 2, 2, 3] * 50]}).plot()
        """
        from bayes_ppl.plotting.bars import Bars, plot_bars

        chosen = [self[key] for key in elements or range(min(len(self), MOST_PANELS))]
        shown = f" ({len(chosen)} of {len(self)} elements)" if len(chosen) < len(self) else ""
        bars = [Bars(h.labels[0], h.edges, h.density, h.view, h.mode, h.mode_error) for h in chosen]
        return plot_bars(bars, self._title() + shown)

    def _modes(self) -> pd.DataFrame:
        return pd.DataFrame(
            {"mode": np.ravel(self.mode), "mode_error": np.ravel(self.mode_error)}, self.labels
        )

    def _title(self) -> str:
        chains, length = self.draws.shape[:2]
        return f"Histogram of {chains * length} draws in {self.counts.shape[-1]} bins"

    def __repr__(self) -> str:
        return f"{self._title()}\n{self._modes()}"

    def _repr_html_(self) -> str:
        return f"<p>{self._title()}</p>{self._modes().to_html(max_rows=60)}"


def histogram(
    trace: Trace,
    var_name: str | None = None,
    *,
    bins: int | None = None,
    support: Bounds | None = None,
) -> Histogram:
    """Bin the draws of a variable and estimate the mode of each element.

    Parameters
    ----------
    trace
        A ``DataTree``, a ``Dataset``, or a mapping of arrays of shape (chain, draw, ...). A posterior stands
        for 4,000 of its draws.
    var_name
        May be left out if the trace holds one variable.
    bins
        The number of bins. Whole-numbered draws get a bin for each value where that takes no more.
    support
        Lower and upper bound. By default those that ``sample`` recorded, else inferred from the draws.

    Returns
    -------
    Histogram
        The ``edges``, ``counts``, ``density``, ``mode`` and ``mode_error`` of each element.

    Examples
    --------
    >>> rolls = bp.histogram({"roll": [[1, 2, 2, 2, 2, 3] * 50]})
    >>> rolls.counts.tolist(), float(rolls.mode)
    ([50, 200, 50], 2.0)
    """
    if hasattr(type(trace), "draw_values"):  # A posterior. Importing its class would import PyMC.
        trace = cast("Posterior", trace).draw(POSTERIOR_DRAWS, random_seed=0)
    variables = variables_of(trace)
    if var_name is None and len(variables) != 1:
        raise InputError(f"Say which variable to bin; the trace holds {list(variables)}.")
    name = next(iter(variables)) if var_name is None else var_name
    if name not in variables:
        raise unknown_name("variable", name, variables)
    variable = read_variable(name, variables[name])
    draws = variable.to_numpy()
    chains, length, *shape = draws.shape
    if draws.dtype.kind not in "biuf" or not np.isfinite(draws).all():
        raise InputError(f"A histogram needs finite numbers, and some draws of {name!r} are not.")
    if not draws.size:
        raise InputError(f"There are no draws of {name!r}.")
    if length < FEWEST_DRAWS:
        raise InputError(f"A histogram needs chains of at least {FEWEST_DRAWS} draws; {name!r} has {length}.")
    if bins is not None and (not isinstance(bins, int | np.integer) or bins < 1):
        raise InputError(f"bins must be a positive whole number, got {bins!r}.")
    columns = by_element(draws).astype(float)
    ordered = np.sort(np.ascontiguousarray(columns.reshape(chains * length, -1).T))
    lower, upper = _support_of(variable, ordered, support)
    discrete = bool((ordered == np.rint(ordered)).all() and np.abs(ordered).max(initial=0) < 2**50)
    by_rices_rule = min(MOST_BINS, int(np.ceil(2 * ordered.shape[1] ** (1 / 3))))
    edges = _bin_edges(ordered, bins or (MOST_BINS if discrete else by_rices_rule), lower, upper, discrete)
    # The halves above and below the median mix as the bulk does, and need no moments.
    above = columns > ordered[:, ordered.shape[1] // 2]
    sizes = np.minimum(effective_size(above), chains * length)
    modes = np.array(
        [
            discrete_mode(row, size) if discrete else continuous_mode(row, size, low, high)
            for row, size, low, high in zip(ordered, sizes, lower, upper, strict=True)
        ]
    )
    return Histogram(
        labels_of(variable),
        edges.reshape(*shape, -1),
        _count_in_bins(ordered, edges).reshape(*shape, -1),
        modes[:, 0].reshape(shape)[()],
        modes[:, 1].reshape(shape)[()],
        discrete,
        draws,
    )


def _support_of(variable: DataArray, ordered: Array, given: Bounds | None) -> tuple[Array, Array]:
    """Each element's bounds: as given, else as recorded in the trace, else 0 and 1 where the draws allow."""
    least, most = ordered[:, 0], ordered[:, -1]
    if given is not None:
        lower, upper = (
            np.broadcast_to(default if bound is None else bound, variable.shape[2:]).ravel()
            for bound, default in zip(given, (-np.inf, np.inf), strict=True)
        )
        if (least < lower).any() or (most > upper).any():
            raise InputError(f"Draws of {variable.name!r} lie outside the support {given!r}.")
        return lower, upper
    recorded = [np.ravel(variable.attrs.get(key, ())) for key in SUPPORT_ATTRS]
    # Attributes outlive slicing and arithmetic, so they count only while they still fit the draws.
    if all(bound.size in (1, len(ordered)) for bound in recorded):
        lower, upper = (np.broadcast_to(bound, len(ordered)) for bound in recorded)
        if (least >= lower).all() and (most <= upper).all():
            return lower, upper
    upper = np.select([(least >= 0) & (most <= 1), most <= 0], [1, 0], np.inf)
    return np.where(least >= 0, 0, -np.inf), upper


def _bin_edges(ordered: Array, bins: int, lower: Array, upper: Array, discrete: bool) -> Array:
    """Edges inside the support that hold every draw. Each element has a row of sorted draws."""
    least, most = ordered[:, 0], ordered[:, -1]
    first, third = ordered[:, ordered.shape[1] // 4], ordered[:, 3 * ordered.shape[1] // 4]
    # Far outliers, which are never more than 5% on a side, are left to the outer bins.
    reach, tail = REACH * (third - first) + (bins if discrete else 0), ordered.shape[1] // 20
    start = np.maximum(np.minimum(first - reach, ordered[:, tail]), least)
    stop = np.minimum(np.maximum(third + reach, ordered[:, -1 - tail]), most)
    if discrete:
        steps = np.ceil((stop - start + 1) / bins)
        bins = int(np.ceil((stop - start + 1) / steps).max())
        start = np.maximum(np.minimum(start, upper + 1 - bins * steps), np.minimum(lower, start))
        edges = start[:, None] - 0.5 + steps[:, None] * np.arange(bins + 1)
        least, most = least - 0.5, most + 0.5
    else:
        # Draws that are all but equal still need edges that floating point can tell apart.
        lack = np.maximum(4 * bins * np.abs(np.spacing(np.where(stop == 0, 1, stop))) - (stop - start), 0)
        lack = np.where(stop - start > 4 * bins * np.abs(np.spacing(stop)), 0, lack)
        start, stop = np.maximum(start - lack, lower), np.minimum(stop + lack, upper)
        step = (stop - start) / bins
        start = np.where(start - step <= lower, lower, start)
        stop = np.where(stop + step >= upper, upper, stop)
        edges = np.linspace(start, stop, bins + 1, axis=1)
    edges[:, 0] = np.minimum(edges[:, 0], least)
    edges[:, -1] = np.maximum(edges[:, -1], most)
    return edges


def _count_in_bins(ordered: Array, edges: Array) -> Array:
    """Count as ``np.histogram`` does: only the last bin holds its upper edge."""
    below = np.array([row.searchsorted(cuts[:-1]) for row, cuts in zip(ordered, edges, strict=True)])
    return np.diff(below, append=ordered.shape[1])


def modes_of(variable: DataArray) -> Array:
    """The histogram mode of each element, flat; NaN where the draws are too few or not finite."""
    values = by_element(variable)
    finite = np.isfinite(values).all(axis=(0, 1))
    modes = np.full(len(finite), np.nan)
    if values.shape[1] >= FEWEST_DRAWS and finite.any():
        # The variable itself carries its support, where that was recorded.
        kept = variable if finite.all() else DataArray(values[..., finite], dims=("chain", "draw", "element"))
        modes[finite] = np.ravel(histogram({"draws": kept}).mode)
    return modes
