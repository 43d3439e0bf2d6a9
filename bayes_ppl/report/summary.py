"""``summary``: one table layout for every result."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from bayes_ppl.arviz_conventions import Interval, element_labels
from bayes_ppl.errors import InputError, unknown_name


def summary(
    result: Any,
    ci_prob: float | None = None,
    ci_kind: str | None = None,
    *,
    var_names: str | Sequence[str] | None = None,
    group: str = "posterior",
) -> pd.DataFrame:
    """Summarise a result as a table with a row for each element, at full precision.

    Parameters
    ----------
    result
        A posterior or one marginal, draws (a ``DataTree`` or a dict of (chain, draw, ...) arrays), a
        histogram, any check, a network's answer, a ranking or a fitted classifier.
    ci_prob, ci_kind
        The interval, by default as in ArviZ's ``rcParams``.
    var_names
        Keep only the rows of these variables or elements, or with ``"~z"`` all but these.
    group
        The group of a ``DataTree`` to summarise.

    Returns
    -------
    pandas.DataFrame
        For a posterior of any kind, the columns start with ``mean``, ``sd``, the interval and ``mode``.
        ``attrs["method"]`` says how a posterior or a check's reference was found.

    Examples
    --------
    >>> with pm.Model() as model:
    ...     heads = pm.Binomial("heads", 3, pm.Beta("p", 1, 1), observed=2)
    >>> bp.summary(bp.exact(model)).round(2)
       mean   sd  eti89_lb  eti89_ub  mode
    p   0.6  0.2      0.26       0.9  0.67
    """
    names = [var_names] if isinstance(var_names, str) else var_names
    # Looking on the type keeps a variable or column named "summary" from passing for the method.
    if callable(getattr(type(result), "summary", None)):
        # A posterior then describes only what was asked for, and also what is too long to show by default.
        picks = isinstance(result, Mapping) and names and all(x in result or x[1:] in result for x in names)
        table = result.summary(ci_prob=ci_prob, ci_kind=ci_kind, **({"var_names": names} if picks else {}))
        names = None if picks else names
    elif isinstance(result, pd.DataFrame) and not _holds_draws(result):
        table = result.copy()
    elif isinstance(result, pd.Series) and result.name in ("probability", "effect"):
        table = result.to_frame()
    elif isinstance(result, dict) and result and all(map(pd.api.types.is_scalar, result.values())):
        # A network's most probable explanation.
        table = pd.Series(result, name="state", dtype=object).to_frame()
    else:
        table = _of_draws_or_marginal(result, Interval.resolve(ci_prob, ci_kind), names, group)
    table = table if names is None else _rows_of(table, names)
    if not isinstance(result, pd.DataFrame | pd.Series) and isinstance(getattr(result, "method", None), str):
        table.attrs["method"] = result.method
    return table


def _holds_draws(table: pd.DataFrame) -> bool:
    """The tables that other calls return are labelled, or hold each case's probabilities."""
    if "draw" in (*table.index.names, *table.columns):
        return True
    is_bare = isinstance(table.index, pd.RangeIndex) and table.shape == table.select_dtypes("number").shape
    return is_bare and not (table.dropna().sum(axis=1) - 1).abs().lt(1e-6).all()


def _of_draws_or_marginal(
    result: Any, interval: Interval, names: Sequence[str] | None, group: str
) -> pd.DataFrame:
    from xarray import DataArray

    from bayes_ppl.conjugate.distributions import Distribution
    from bayes_ppl.sampling.draws import read_draws
    from bayes_ppl.sampling.histogram import Histogram
    from bayes_ppl.sampling.summary import describe_draws

    if isinstance(result, Distribution):
        columns = {name: values.ravel() for name, values in result.describe(interval).items()}
        return pd.DataFrame(columns, index=element_labels(type(result).__name__, result.shape, (), {}))
    if isinstance(result, Histogram):
        variable = DataArray(result.draws).rename(dim_0="chain", dim_1="draw")
        table = describe_draws({"draws": variable}, interval).set_axis(result.labels)
        return table.assign(mode=result.mode.ravel(), mode_error=result.mode_error.ravel())
    if isinstance(result, DataArray):
        result = {str(result.name or "x"): result}
    if not isinstance(result, Mapping | pd.DataFrame):
        raise InputError(
            f"Cannot summarise a {type(result).__name__}. Pass a posterior, a trace, a dict of "
            "(chain, draw, ...) arrays, a check, a network's answer, a ranking or a fitted classifier."
        )
    draws = read_draws(result, group)
    if names and set(names) <= set(draws):
        draws = {name: draws[name] for name in names}
    return describe_draws(draws, interval)


def _rows_of(table: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    labels = [str(label) for label in table.index.get_level_values(0)]

    def rows(name: str) -> list[int]:
        return [
            i for i, label in enumerate(labels) if label == name or label.startswith((f"{name}[", f"{name}="))
        ]

    kept, excluded = [], set()
    for name in names:
        if found := rows(name):
            kept += found
        elif name.startswith("~") and (found := rows(name[1:])):
            excluded.update(found)
        else:
            raise unknown_name("variable", name.removeprefix("~"), labels)
    return table.iloc[[row for row in (kept or range(len(labels) * bool(excluded))) if row not in excluded]]
