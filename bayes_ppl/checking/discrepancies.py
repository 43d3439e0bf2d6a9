"""Statistics of a data set, and how far out in their predictive distribution the observed ones lie."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np
import pandas as pd

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError, unknown_name

type Statistic = Callable[[Array], float]
type Statistics = str | Statistic | Iterable[str | Statistic] | Mapping[str, str | Statistic]

# A statistic is flagged if either tail holds less than this.
FLAGGED_UNDER = 0.005


def _misfit(sets: Array) -> Array:
    """The mean squared residual, in predictive sds. It sees excess noise that groups or slopes would hide."""
    squares = sets - sets.mean(axis=0)
    variance = np.square(squares, out=squares).mean(axis=0)
    return squares @ (1 / np.where(variance > 0, variance, np.inf)) / len(variance)


# Each maps (data set, observation) to (data set,).
BUILT_IN: dict[str, Callable[[Array], Array]] = {
    "mean": lambda sets: sets.mean(axis=1),
    "sd": lambda sets: np.array([one.std() for one in sets]),  # One at a time stays in the cache.
    "median": lambda sets: np.median(sets, axis=1),
    "min": lambda sets: sets.min(axis=1),
    "max": lambda sets: sets.max(axis=1),
    "zeros": lambda sets: (sets == 0).mean(axis=1),
    "misfit": _misfit,
}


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
    sets = np.concatenate([observed[None], replicated], dtype=float)
    present = ~np.isnan(sets[0])
    if not present.all():
        sets = sets[:, present]
    if statistics is None:
        has_counts = replicated.dtype.kind in "iu" and bool(sets.max() > 1)
        statistics = {name: name for name in ["mean", "sd", "min", "max", *["zeros"] * has_counts, "misfit"]}
    flat = sets.reshape(len(sets), -1)
    values = {}
    for name, statistic in statistics.items():
        values[name] = (
            np.array([statistic(one) for one in sets], float)
            if callable(statistic)
            else BUILT_IN[statistic](flat)
        )
        if values[name].ndim != 1:
            raise InputError(
                f"The statistic {name!r} must return one number, got shape {values[name].shape[1:]}."
            )
    return values


def tail_probabilities(values: Mapping[str, Array]) -> pd.DataFrame:
    """A row for each statistic. Ties count in both tails, so a constant statistic is never flagged."""
    rows = {}
    for name, (observed, replicated) in ((name, (series[0], series[1:])) for name, series in values.items()):
        replicated = replicated[~np.isnan(replicated)]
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
