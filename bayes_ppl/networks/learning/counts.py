"""What learning keeps of the data: a count for each cell of each table, and the rows that have gaps."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayes_ppl.arrays import Array, distinct_rows
from bayes_ppl.errors import InputError
from bayes_ppl.networks.coding import as_cases, encode, gaps_in, require_columns
from bayes_ppl.networks.evidence import EvidencePattern
from bayes_ppl.networks.nodes import Nodes
from bayes_ppl.tables import as_frame, cell_error
from bayes_ppl.tables.columns import Table


@dataclass(frozen=True, eq=False)
class RowCounts:
    """What learning needs of some rows of data. Two of these add."""

    #: How many complete rows fall in each cell.
    complete: Array
    #: The distinct rows with gaps, as codes with a column for each node, and how often each occurs.
    incomplete: Array
    repeats: Array

    @classmethod
    def of(cls, nodes: Nodes, table: Table, *, allow_gaps: bool = True) -> Self:
        """Count the rows of a table that has a column for each node."""
        frame = as_frame(table)
        columns = require_columns(nodes, frame)
        codes = encode(nodes, frame, columns)
        if not allow_gaps and (gaps := gaps_in(nodes, nodes, codes)).any():
            first = int(gaps.any(axis=1).argmax())
            raise cell_error(frame, list(columns.values())[first], gaps[first], _ONE_PASS)
        return cls.of_codes(nodes, codes)

    @classmethod
    def of_codes(cls, nodes: Nodes, codes: Array) -> Self:
        """Count cases that are encoded already, with a row of ``codes`` for each node."""
        gaps = gaps_in(nodes, nodes, codes)
        has_gap = gaps.any(axis=0)
        if not has_gap.any():
            return cls(_cell_counts(nodes, codes), codes.T[:0].copy(), np.zeros(0, np.int64))
        # A wholly empty row says nothing.
        incomplete = codes.T[has_gap & ~gaps.all(axis=0)]
        return cls(_cell_counts(nodes, codes[:, ~has_gap]), *_merged(incomplete, None))

    def __add__(self, other: Self) -> Self:
        rows = np.concatenate([self.incomplete, other.incomplete])
        repeats = np.concatenate([self.repeats, other.repeats])
        return type(self)(self.complete + other.complete, *_merged(rows, repeats))

    def as_cases(self, nodes: Nodes) -> tuple[EvidencePattern, Array]:
        """The incomplete rows as cases for a plan."""
        pattern, cases = as_cases(list(nodes), self.incomplete.T, gaps_in(nodes, nodes, self.incomplete.T))
        return pattern, np.ascontiguousarray(cases)


@dataclass(frozen=True, eq=False)
class Learned:
    """The Dirichlet counts of a network, kept in the parts that an update needs."""

    #: All zero for maximum likelihood.
    prior: Array
    rows: RowCounts
    #: The incomplete rows, shared out among the cells by EM.
    expected: Array
    #: How many incomplete rows are in ``expected`` but were not kept, as in a text file.
    n_withheld: int = 0

    @property
    def known(self) -> Array:
        """The counts that depend on no gap."""
        return self.prior + self.rows.complete

    @property
    def counts(self) -> Array:
        return self.known + self.expected

    @property
    def has_posterior(self) -> bool:
        """False after maximum likelihood."""
        return bool(self.prior.any())

    @property
    def n_incomplete(self) -> int:
        """The incomplete rows that are kept."""
        return int(self.rows.repeats.sum())

    @property
    def n_with_gaps(self) -> int:
        """The incomplete rows that were learned from, kept or not."""
        return self.n_incomplete + self.n_withheld


def require_learned(learned: Learned | None, purpose: str, *, needs_rows: bool = True) -> Learned:
    """Refuse what needs counts, or the incomplete rows behind them, in a network that has none."""
    if learned is None:
        raise InputError(
            f"{purpose} needs Dirichlet counts, and this network has tables alone. Call fit first; "
            "fit(table, prior=network, weight=...) starts from these tables."
        )
    if needs_rows and learned.n_withheld:
        raise InputError(
            f"{purpose} needs the {learned.n_withheld:,} incomplete rows that this network was learned from, "
            "and only a .nc file keeps them. Read the .nc file, or fit again."
        )
    return learned


_ONE_PASS = (
    "calls for EM, which keeps the incomplete rows and goes over them many times, but an iterator is for "
    "one pass. Give a DataFrame, a list of chunks or a Dask DataFrame"
)


def _cell_counts(nodes: Nodes, codes: Array) -> Array:
    by_name, counts = dict(zip(nodes, codes, strict=True)), []
    for node in nodes.values():
        cell = np.zeros(codes.shape[1], np.intp)
        for name in (*node.parents, node.name):
            cell *= len(nodes[name].states)
            cell += by_name[name]
        counts.append(np.bincount(cell, minlength=node.table.size))
    return np.concatenate(counts)


def _merged(rows: Array, repeats: Array | None) -> tuple[Array, Array]:
    numbers, examples = distinct_rows(rows.T, len(rows))
    return np.ascontiguousarray(rows[examples]), np.bincount(numbers, repeats).astype(np.int64)
