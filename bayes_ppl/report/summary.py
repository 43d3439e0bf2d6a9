"""One table layout for every result."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from bayes_ppl.errors import InputError


def summary(result: Any, ci_prob: float | None = None, ci_kind: str | None = None) -> pd.DataFrame:
    """Summarise a result as a table with a row per element, at full precision."""
    if isinstance(result, pd.Series):
        return result.to_frame()
    if isinstance(result, pd.DataFrame):
        return result.copy()
    if callable(getattr(type(result), "summary", None)):
        return result.summary(ci_prob=ci_prob, ci_kind=ci_kind)
    if isinstance(result, Mapping):
        raise InputError("Draws cannot be summarised yet.")
    raise InputError(f"Cannot summarise a {type(result).__name__}.")
