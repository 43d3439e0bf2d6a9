"""The summary table of draws."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from xarray import DataArray

from bayes_ppl.arrays import Array
from bayes_ppl.arviz_conventions import Interval
from bayes_ppl.checking.draws import labels_of
from bayes_ppl.sampling.diagnostics import FEWEST_DRAWS, diagnose, effective_size
from bayes_ppl.sampling.histogram import histogram


def describe_draws(draws: Mapping[str, DataArray], interval: Interval) -> pd.DataFrame:
    """ArviZ's summary with the mode added. Text and boolean draws get a row for each state."""
    table = pd.concat([_describe(variable, interval) for variable in draws.values() if variable.size])
    layout = [
        "mean",
        "sd",
        *interval.columns,
        "mode",
        "ess_bulk",
        "ess_tail",
        "r_hat",
        "mcse_mean",
        "mcse_sd",
    ]
    return table.reindex(columns=[*layout, *table.columns.difference(layout)])


def modes_of(variable: DataArray) -> Array:
    """The histogram mode of each element, flat; NaN where the draws are too few or not finite."""
    values = variable.to_numpy().reshape(*variable.shape[:2], -1)
    finite = np.isfinite(values).all(axis=(0, 1))
    modes = np.full(len(finite), np.nan)
    if values.shape[1] >= FEWEST_DRAWS and finite.any():
        # The variable itself carries its support, where that was recorded.
        modes[finite] = np.ravel(histogram({"draws": variable if finite.all() else values[..., finite]}).mode)
    return modes


def interval_of(values: Array, interval: Interval) -> Array:
    """ArviZ's interval of draws by (chain, draw, element), by (element, bound)."""
    find = array_stats.hdi if interval.kind == "hdi" else array_stats.eti
    return find(values.reshape(-1, values.shape[2]), interval.prob, axis=0)


def _describe(variable: DataArray, interval: Interval) -> pd.DataFrame:
    if variable.dtype.kind not in "iuf":
        return _describe_states(variable)
    values = variable.to_numpy().reshape(*variable.shape[:2], -1).astype(float)
    with np.errstate(all="ignore"):
        return pd.DataFrame(_columns(values, interval, modes_of(variable)), index=labels_of(variable))


def _describe_states(variable: DataArray) -> pd.DataFrame:
    """A state's mean is its probability, so it has the same errors as any other mean."""
    labels = labels_of(variable)
    values = variable.to_numpy().reshape(*variable.shape[:2], len(labels)).astype(str)
    tables = []
    for position, label in enumerate(labels):
        states = np.array(["False", "True"]) if variable.dtype == bool else np.unique(values[..., position])
        chosen = (values[..., position, None] == states).astype(float)
        share, ess = chosen.mean(axis=(0, 1)), effective_size(chosen)
        columns = {
            "mean": share,
            "ess_bulk": ess,
            "r_hat": diagnose(chosen).r_hat,
            "mcse_mean": np.sqrt(share * (1 - share) / ess),
            "probability": share,
        }
        tables.append(pd.DataFrame(columns, index=[f"{label}={state}" for state in states]))
    return pd.concat(tables)


def _columns(values: Array, interval: Interval, mode: Array) -> dict[str, Array]:
    pooled = values.reshape(-1, values.shape[2])
    mean, squares = pooled.mean(axis=0), (values - pooled.mean(axis=0)) ** 2
    variance = squares.mean(axis=(0, 1))
    sd = np.sqrt(variance * len(pooled) / np.float64(len(pooled) - 1))
    mixing = diagnose(values)
    return {
        "mean": mean,
        "sd": sd,
        **dict(zip(interval.columns, interval_of(values, interval).T, strict=True)),
        "mode": mode,
        "ess_bulk": mixing.ess_bulk,
        "ess_tail": mixing.ess_tail,
        "r_hat": mixing.r_hat,
        "mcse_mean": sd / np.sqrt(effective_size(values)),
        "mcse_sd": np.sqrt(squares.var(axis=(0, 1)) / effective_size(squares) / variance / 4),
    }
