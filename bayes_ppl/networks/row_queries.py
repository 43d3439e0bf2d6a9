"""Questions about every row of a table of cases."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayes_ppl.arrays import Array, distinct_rows
from bayes_ppl.errors import ImpossibleEvidenceError, InputError, abridged
from bayes_ppl.networks.coding import as_cases, encode, gaps_in, match_columns, refuse_misspelt_columns
from bayes_ppl.networks.elimination.passes import MemoryLimitError
from bayes_ppl.networks.elimination.workload import FEW_USES, MANY_USES
from bayes_ppl.networks.engine import Engine
from bayes_ppl.tables import as_frame
from bayes_ppl.tables.columns import Table

# Finding a row's duplicates costs about this many multiplications.
_WORTH_COMPARING = 1000
# More rows than this repay a longer search for a plan.
_MANY_ROWS = 100


@dataclass(frozen=True)
class RowQuery:
    """One question put to each row. It can be pickled, to run on the partitions of a Dask DataFrame."""

    engine: Engine
    targets: tuple[str, ...]
    do: tuple[tuple[str, int], ...]
    allow_impossible: bool

    def probabilities(self, table: Table) -> pd.DataFrame:
        """The distribution of the targets in each row."""
        frame = as_frame(table)
        return pd.DataFrame(self._answers(frame)[:, 1:], frame.index, self.engine.state_labels(self.targets))

    def most_probable(self, table: Table) -> pd.Series | pd.DataFrame:
        """The targets' most probable joint state in each row, as categorical columns."""
        frame, nodes = as_frame(table), self.engine.nodes
        answers, shape = self._answers(frame), [len(nodes[name].states) for name in self.targets]
        positions = np.unravel_index(answers[:, 1:].argmax(axis=1), shape)
        columns = {
            name: pd.Categorical.from_codes(
                np.where(answers[:, 0] > -np.inf, best, -1), self.engine.state_labels((name,)).rename(None)
            )
            for name, best in zip(self.targets, positions, strict=True)
        }
        predicted = pd.DataFrame(columns, frame.index)
        return predicted if len(columns) > 1 else predicted.iloc[:, 0]

    def log_evidence(self, table: Table) -> pd.Series:
        """The log probability of the filled cells of each row."""
        frame = as_frame(table)
        return pd.Series(self._answers(frame)[:, 0], frame.index, name="log_evidence")

    def _answers(self, frame: pd.DataFrame) -> Array:
        columns = self._evidence_columns(frame)
        codes = encode(self.engine.nodes, frame, columns)
        answers = self._run(tuple(columns), codes)
        impossible = answers[:, 0] == -np.inf
        if impossible.any() and not self.allow_impossible:
            rows = frame.index[impossible].tolist()
            raise ImpossibleEvidenceError(
                f"The evidence has probability zero in row{'s' * (len(rows) > 1)} {abridged(rows, 20)}."
            )
        return answers

    def _evidence_columns(self, frame: pd.DataFrame) -> Mapping[str, Hashable]:
        nodes = self.engine.nodes
        matched = match_columns(nodes, frame)
        if len(frame.columns) and not matched:
            raise InputError(
                f"None of the columns ({abridged(frame.columns.tolist())}) is a variable of the network "
                f"({abridged(list(nodes))})."
            )
        # A target's own column holds the label to be predicted, so it is no evidence.
        refuse_misspelt_columns(
            {name: nodes[name] for name in nodes if name not in self.targets}, frame, matched
        )
        return {name: column for name, column in matched.items() if name not in self.targets}

    def _run(self, names: tuple[str, ...], codes: Array, uses: int | None = None) -> Array:
        """Answer cases with one plan, whatever their gaps. ``codes`` has a row for each name."""
        engine, n_cases = self.engine, codes.shape[1]
        if not n_cases:
            return np.empty((0, 1 + (len(engine.state_labels(self.targets)) if self.targets else 0)))
        gaps = gaps_in(engine.nodes, names, codes)
        pattern, cases = as_cases(names, codes, gaps)
        uses = uses or (MANY_USES if n_cases > _MANY_ROWS else FEW_USES)
        try:
            passes = engine.joint(pattern._replace(do=self.do), self.targets, uses)
        except MemoryLimitError:
            if not pattern.optional:
                raise
            return self._run_by_pattern(names, codes, gaps)
        if passes.cost < _WORTH_COMPARING:
            return passes.run(np.ascontiguousarray(cases))
        numbers, examples = distinct_rows(cases.T, n_cases)
        return passes.run(np.ascontiguousarray(cases[examples])).take(numbers, axis=0)

    def _run_by_pattern(self, names: tuple[str, ...], codes: Array, gaps: Array) -> Array:
        """A plan that allows every gap at once may not fit where one for each pattern of gaps does."""
        pattern, _ = distinct_rows(gaps, codes.shape[1])
        order = np.argsort(pattern, kind="stable")
        groups = np.split(order, np.bincount(pattern).cumsum()[:-1])
        answers = np.concatenate([self._run(names, codes[:, rows], FEW_USES) for rows in groups])
        return answers[np.argsort(order)]
