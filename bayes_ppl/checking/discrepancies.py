"""Statistics of a data set, and how far out in their predictive distribution the observed ones lie."""

from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np
import pandas as pd

from bayes_ppl.arrays import Array, batches
from bayes_ppl.errors import InputError, unknown_name

type Statistic = Callable[[Array], float]
type Statistics = str | Statistic | Iterable[str | Statistic] | Mapping[str, str | Statistic]

# A statistic is flagged if either tail holds less than this.
FLAGGED_UNDER = 0.005

# Each maps (data set, observation) to (data set,).
OF_EACH_SET: dict[str, Callable[[Array], Array]] = {
    "mean": lambda sets: sets.mean(axis=1),
    "sd": lambda sets: sets.std(axis=1),
    "median": lambda sets: np.median(sets, axis=1),
    "min": lambda sets: sets.min(axis=1),
    "max": lambda sets: sets.max(axis=1),
    "zeros": lambda sets: (sets == 0).mean(axis=1),
}
BUILT_IN = (*OF_EACH_SET, "misfit")


def named_statistics(statistics: Statistics) -> dict[str, str | Statistic]:
    """Check the user's choice, and give each statistic a name."""
    if isinstance(statistics, Mapping):
        named = dict(statistics)
    else:
        named = {}
        for item in [statistics] if isinstance(statistics, str) or callable(statistics) else statistics:
            name = getattr(item, "__name__", str(item))
            named[f"{name} {len(named) + 1}" if name in named else name] = item
    for statistic in named.values():
        if not callable(statistic) and statistic not in BUILT_IN:
            raise unknown_name("statistic", statistic, BUILT_IN)
    if not named:
        raise InputError(f"statistics is empty; choose from {list(BUILT_IN)}, or pass functions.")
    return named


def evaluate(
    observed: Array, replicated: Array, statistics: Mapping[str, str | Statistic] | None
) -> dict[str, Array]:
    """Each statistic of the observed data, followed by those of the replicated data sets."""
    present = ~np.isnan(observed)

    def in_batches() -> Iterator[Array]:
        """The data sets are large, so they are never copied all at once."""
        for sets in (observed[None], *(replicated[run] for run in batches(len(replicated), observed.size))):
            yield (sets if present.all() else sets[:, present]).astype(float, copy=False)

    if statistics is None:
        has_counts = replicated.dtype.kind in "iu" and bool(max(replicated.max(), np.nanmax(observed)) > 1)
        statistics = {name: name for name in ["mean", "sd", "min", "max", *["zeros"] * has_counts, "misfit"]}
    functions = {
        name: _misfit(in_batches()) if statistic == "misfit" else OF_EACH_SET[statistic]
        for name, statistic in statistics.items()
        if isinstance(statistic, str)
    }
    parts: dict[str, list[Array]] = {name: [] for name in statistics}
    for sets in in_batches():
        for name, statistic in statistics.items():
            if callable(statistic):  # A user's function gets a copy, which it may sort.
                found = np.array([statistic(one) for one in sets.copy()], float)
            else:
                found = functions[name](sets.reshape(len(sets), -1))
            if found.ndim != 1:
                raise InputError(
                    f"The statistic {name!r} must return one number, got shape {found.shape[1:]}."
                )
            parts[name].append(found)
    return {name: np.concatenate(found) for name, found in parts.items()}


def _misfit(data_sets: Iterator[Array]) -> Callable[[Array], Array]:
    """The mean squared residual, in predictive sds. It sees excess noise that groups or slopes would hide."""
    # Sums are of differences from the first set, which keeps the digits of data that lie far from zero.
    first = next(data_sets).ravel()
    count, total, squares = 1, np.zeros_like(first), np.zeros_like(first)
    for sets in data_sets:
        for difference in sets.reshape(len(sets), -1) - first:
            total += difference
            squares += np.square(difference, out=difference)
        count += len(sets)
    mean, variance = first + total / count, squares / count - (total / count) ** 2
    weights = 1 / np.where(variance > 0, variance, np.inf) / len(variance)
    return lambda sets: (sets - mean) ** 2 @ weights


def tail_probabilities(values: Mapping[str, Array]) -> pd.DataFrame:
    """A row for each statistic. Ties count in both tails, so a constant statistic is never flagged."""
    rows = {}
    for name, series in values.items():
        observed, replicated = series[0], series[1:][~np.isnan(series[1:])]
        if np.isnan(observed) or not len(replicated):
            raise InputError(f"The statistic {name!r} is NaN for the observed or for all replicated data.")
        tied = np.isclose(replicated, observed, rtol=1e-14, atol=0)
        below, above = ((side | tied).mean() for side in (replicated < observed, replicated > observed))
        # Data lie closer to a fit made from them than new data would, so a small misfit is no fault.
        tail = above if name == "misfit" else min(below, above)
        rows[name] = {
            "observed": observed,
            "predicted": np.median(replicated),
            "p_lower": below,
            "p_upper": above,
            "verdict": "disagree" if tail < FLAGGED_UNDER else "agree",
        }
    return pd.DataFrame(list(rows.values()), index=list(rows))
