"""The summary table of draws: ArviZ's, with the mode added."""

from collections.abc import Mapping

import arviz_stats
import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from xarray import DataArray, Dataset, DataTree

from bayes_ppl.arrays import Array
from bayes_ppl.arviz_conventions import Interval
from bayes_ppl.errors import InputError
from bayes_ppl.sampling.draws import by_element, labels_of
from bayes_ppl.sampling.histogram import modes_of


def describe_draws(draws: Mapping[str, DataArray], interval: Interval) -> pd.DataFrame:
    """A row for each element. Text and boolean draws get a row for each state, with its probability."""
    parts = [_rows(variable) for variable in draws.values() if variable.size]
    if not parts:
        raise InputError(f"There is nothing to summarise: {list(draws)} have no elements.")
    # One call serves all variables, unless their chains differ in number or length.
    shapes = {values.shape[:2] for values, _ in parts}
    joined = [np.concatenate([x for x, _ in parts], axis=2)] if len(shapes) == 1 else [x for x, _ in parts]
    ours = pd.concat([rows for _, rows in parts])
    table = pd.concat([_by_arviz(values, interval) for values in joined]).set_axis(ours.index)
    table.insert(4, "mode", ours["mode"].to_numpy())
    if "probability" in ours:
        table["probability"] = ours["probability"].to_numpy()
        table.loc[ours["probability"].notna().to_numpy(), ["sd", *interval.columns]] = np.nan
    return table


def interval_of(values: Array, interval: Interval) -> Array:
    """ArviZ's interval of draws by (chain, draw, element), by (element, bound)."""
    find = array_stats.hdi if interval.kind == "hdi" else array_stats.eti
    return find(values.reshape(-1, values.shape[2]), interval.prob, axis=0)


def _rows(variable: DataArray) -> tuple[Array, pd.DataFrame]:
    """The numbers behind a variable's rows, and the columns that ArviZ does not give."""
    values, labels = by_element(variable), labels_of(variable)
    if variable.dtype.kind in "iuf":
        return values.astype(float), pd.DataFrame({"mode": modes_of(variable)}, labels)
    text = values.astype(str)
    indicators = {
        f"{label}={state}": text[..., position] == state
        for position, label in enumerate(labels)
        for state in (["False", "True"] if variable.dtype == bool else np.unique(text[..., position]))
    }
    values = np.stack(list(indicators.values()), axis=2, dtype=float)
    return values, pd.DataFrame({"mode": np.nan, "probability": values.mean(axis=(0, 1))}, list(indicators))


def _by_arviz(values: Array, interval: Interval) -> pd.DataFrame:
    # Under names of our own, no dim or variable of the user's can collide with one of ArviZ's.
    tree = DataTree.from_dict({"posterior": Dataset({"x": (("chain", "draw", "element"), values)})})
    options = {"ci_prob": interval.prob, "ci_kind": interval.kind, "sample_dims": ["chain", "draw"]}
    with np.errstate(all="ignore"):
        table = arviz_stats.summary(tree, fmt="xarray", round_to="none", **options)["x"]
    columns = table["summary"].to_numpy().tolist()
    columns[2:4] = interval.columns  # ArviZ would call a 99.5% interval "eti99".
    return pd.DataFrame(table.transpose("element", "summary").to_numpy(), columns=columns)
