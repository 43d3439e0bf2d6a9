"""How a plan will be used, which decides what is worth computing in advance."""

from typing import NamedTuple

#: How many cases a plan is expected to serve: a query may be repeated, a batch or hot loop is long.
FEW_USES, MANY_USES = 10, 10_000
#: A plan of this many multiplications will be refused, so no time goes into improving it.
HOPELESS = 1e20

# Tabulating a product for every possible case always pays up to the first size, and never past the second.
_ALWAYS_FOLDED, _LARGEST_FOLDED = 256, 2**19
# Work done in advance delays the first answer, so it never counts for less than this share of a pass.
_LEAST_SHARE = 0.01


class Workload(NamedTuple):
    """The number of cases, and what may be assumed about the tables."""

    uses: int
    #: The tables never change, so their zeros can be skipped and their products folded into new tables.
    constant: bool = True
    #: Every intermediate table is kept, for a trace back through them.
    traced: bool = False

    def folds(self, entries: float, variants: float) -> bool:
        """Whether to tabulate a product in advance, for each of the ``variants`` that cases tell apart."""
        size = entries * variants
        pays = variants <= 1 or size <= _ALWAYS_FOLDED or (variants <= self.uses and size <= _LARGEST_FOLDED)
        return self.constant and pays

    def share(self, variants: float) -> float:
        """The part of a folded product's work that falls on one case."""
        return min(1.0, max(variants / self.uses, _LEAST_SHARE))
