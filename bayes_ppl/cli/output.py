"""JSON output shared by the commands."""

import json
import math
from collections.abc import Mapping


def print_json(value: object) -> None:
    """Print strictly valid JSON at full precision; NaN, infinities and missing values become null."""
    # A list has a row for each case or item, and indenting takes Python five times as long.
    print(json.dumps(_plain(value), indent=None if isinstance(value, list) else 2, allow_nan=False))


def _plain(value: object) -> object:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    import pandas as pd

    return None if value is pd.NA or value is pd.NaT else str(value)
