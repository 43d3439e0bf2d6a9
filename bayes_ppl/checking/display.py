"""What the results of checks share: a verdict to assert, and reprs for terminals and notebooks."""

import textwrap
from abc import ABC, abstractmethod
from html import escape
from typing import Literal

import pandas as pd

from bayes_ppl.tables import format_table

type Verdict = Literal["agree", "disagree", "inconclusive"]

MOST_ROWS = 30


class Judged(ABC):
    """A result with a verdict, the reason for it, and a table with a ``verdict`` for each row."""

    verdict: Verdict
    reason: str
    table: pd.DataFrame

    def assert_agrees(self) -> None:
        """Raise ``AssertionError`` with the reason unless the verdict is "agree"."""
        __tracebackhide__ = True
        if self.verdict != "agree":
            raise AssertionError(f"The verdict is {self.verdict!r}. {self.reason}")

    @abstractmethod
    def overview(self) -> pd.DataFrame:
        """The table as it is shown: the main columns, rounded to text."""

    @abstractmethod
    def notes(self) -> list[str]:
        """Sentences on how the result came about."""

    def telling_rows(self, most: int) -> list[int]:
        """Positions of at most ``most`` rows, in order, preferring those that do not agree."""
        urgency = self.table["verdict"].map({"disagree": 0, "inconclusive": 1, "agree": 2})
        return sorted(urgency.to_numpy().argsort(kind="stable")[:most].tolist())

    def _shown(self) -> tuple[pd.DataFrame, list[str]]:
        hidden = len(self.table) - MOST_ROWS
        more = [f"{hidden:,} more rows are not shown; the table has them all."] if hidden > 0 else []
        return self.overview().iloc[self.telling_rows(MOST_ROWS)], more + self.notes()

    def __repr__(self) -> str:
        table, notes = self._shown()
        ending = "\n".join(textwrap.fill(line, 100) for line in [f"Verdict: {self.verdict}", self.reason])
        return "\n".join([format_table(table), "", *notes, "", ending])

    def _repr_html_(self) -> str:
        table, notes = self._shown()
        verdict = f"<p><strong>Verdict: {self.verdict}.</strong> {escape(self.reason)}</p>"
        body = f"{verdict}{table.to_html()}<p>{'<br>'.join(map(escape, notes))}</p>"
        # These classes keep a notebook from typesetting a label between dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'
