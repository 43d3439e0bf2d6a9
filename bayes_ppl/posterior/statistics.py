"""Everything that a posterior needs to know of its data, as a value that adds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

#: The name of a variable, and which part of its rows.
type Key = tuple[str, tuple[int, ...]]


@dataclass(frozen=True, eq=False)
class SufficientStats:
    """Some rows of one variable."""

    rows: float
    #: The part of their log likelihood that is free of every unknown.
    log_constant: float
    #: A sufficient statistic from ``conjugate``; None for rows that depend on no unknown.
    statistic: Any

    def __add__(self, other: "SufficientStats") -> "SufficientStats":
        statistic = None if self.statistic is None else self.statistic + other.statistic
        return SufficientStats(self.rows + other.rows, self.log_constant + other.log_constant, statistic)


@dataclass(frozen=True, eq=False)
class Statistics:
    """The summaries of all observed variables that have one."""

    summaries: Mapping[Key, SufficientStats]
    missing: int = 0

    def __add__(self, other: "Statistics") -> "Statistics":
        merged = dict(self.summaries)
        for key, summary in other.summaries.items():
            merged[key] = merged[key] + summary if key in merged else summary
        return Statistics(merged, self.missing + other.missing)
