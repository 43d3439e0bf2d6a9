"""What the results of checks share: a verdict to assert, and reprs for terminals and notebooks."""

import textwrap
from abc import ABC, abstractmethod
from html import escape
from typing import Literal

import numpy as np
import pandas as pd

from bayes_ppl.arrays import Array
from bayes_ppl.tables import format_table

type Verdict = Literal["agree", "disagree", "inconclusive"]

# How many rows a repr and a plot show.
MOST_ROWS, MOST_PANELS = 30, 12


class Judged(ABC):
    """A result with a verdict, the reason for it, and a table with a ``verdict`` for each row."""

    verdict: Verdict
    reason: str
    table: pd.DataFrame

    def assert_agrees(self) -> None:
        """Raise ``AssertionError`` with the reason unless the verdict is "agree".

        Examples
        --------
        >>> with pm.Model() as model:
        ...     x = pm.Normal("x")
        >>> bp.check(model, {"x": np.random.default_rng(0).normal(1, 1, (4, 500))}).assert_agrees()
        Traceback (most recent call last):
        AssertionError: The verdict is 'disagree'. The draws differ from the exact posterior: ...
        """
        __tracebackhide__ = True
        if self.verdict != "agree":
            raise AssertionError(
                " ".join([f"The verdict is {self.verdict!r}.", self.reason, *self._advice()])
            )

    @abstractmethod
    def _overview(self) -> pd.DataFrame:
        """The table as it is shown: the main columns, rounded to text."""

    @abstractmethod
    def notes(self) -> list[str]:
        """Sentences on how the result came about, as printed under the table.

        Returns
        -------
        list of str

        Examples
        --------
        >>> with pm.Model():
        ...     _ = pm.Normal("x")
        ...     bp.check(trace={"x": np.random.default_rng(0).normal(size=(4, 500))}).notes()
        ['Sampled: 4 x 500 draws.', 'Exact: closed form.']
        """

    def _advice(self) -> list[str]:
        """Sentences on what to do next."""
        return []

    def _faults(self, overview: pd.DataFrame) -> Array:
        """Which cells of the overview show something wrong."""
        return np.zeros(overview.shape, dtype=bool)

    def html_table(self, rows: list[int] | slice = slice(None)) -> str:
        """The table as it is shown, with its faults marked and all text escaped.

        Parameters
        ----------
        rows
            Positions in the table; by default all.

        Returns
        -------
        str

        Examples
        --------
        >>> with pm.Model():
        ...     _ = pm.Normal("x")
        ...     result = bp.check(trace={"x": np.random.default_rng(0).normal(1, 1, (4, 500))})
        >>> "<mark>disagree</mark>" in result.html_table()
        True
        """
        table = self._overview()
        cells = table.map(lambda cell: escape(str(cell)))
        cells = cells.mask(self._faults(table), "<mark>" + cells + "</mark>").iloc[rows]
        return cells.rename(index=lambda label: escape(str(label))).to_html(border=0, escape=False)

    def _telling_rows(self, most: int) -> list[int]:
        """Positions of at most ``most`` rows, in order, preferring those that do not agree."""
        urgency = self.table["verdict"].map({"disagree": 0, "inconclusive": 1, "agree": 2})
        return sorted(urgency.to_numpy().argsort(kind="stable")[:most].tolist())

    def _shown_notes(self) -> list[str]:
        hidden = len(self.table) - MOST_ROWS
        return [f"{hidden:,} more rows are not shown; the table has them all."] * (hidden > 0) + self.notes()

    def __repr__(self) -> str:
        table, notes = self._overview(), self._shown_notes()
        if (faults := self._faults(table)).any():
            table = table + np.where(faults, "*", np.where(faults.any(axis=0), " ", ""))
            notes = ["* marks a value that is at fault.", *notes]
        lines = [*notes, "", f"Verdict: {self.verdict}", self.reason]
        if advice := self._advice():
            lines += ["", "What to do:", *(f"- {sentence}" for sentence in advice)]
        wrapped = (textwrap.fill(line, 100, subsequent_indent="  " * line.startswith("- ")) for line in lines)
        return "\n".join([format_table(table.iloc[self._telling_rows(MOST_ROWS)]), "", *wrapped])

    def _repr_html_(self) -> str:
        body = f"<p><strong>Verdict: {self.verdict}.</strong> {escape(self.reason)}</p>"
        if advice := self._advice():
            body += f"<p>What to do:</p><ul>{''.join(f'<li>{escape(text)}</li>' for text in advice)}</ul>"
        body += self.html_table(self._telling_rows(MOST_ROWS))
        body += f"<p>{'<br>'.join(map(escape, self._shown_notes()))}</p>"
        # These classes keep a notebook from typesetting a label between dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'
