"""Tables as text."""

import pandas as pd


def format_table(table: pd.DataFrame | pd.Series, *, index: bool = True, digits: int = 4) -> str:
    """Every row and column, lined up even where letters are two cells wide, as Korean ones are."""
    with pd.option_context("display.unicode.east_asian_width", True, "display.max_colwidth", None):
        return table.to_string(index=index, float_format=lambda value: _format_number(value, digits))


def _format_number(value: float, digits: int) -> str:
    """``digits`` significant digits, but never fewer than the whole part has."""
    if 10**digits - 1 <= abs(value) < 1e15:
        return f"{value:.0f}"
    return f"{value:.{digits}g}"
