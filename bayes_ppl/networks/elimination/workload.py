"""How a plan will be used, which decides what is worth computing in advance."""

from typing import NamedTuple

#: How many cases a plan is expected to serve: a query may be repeated, a batch or hot loop is long.
FEW_USES, MANY_USES = 10, 10_000
#: A plan of this many multiplications will be refused, so no time goes into improving it.
HOPELESS = 1e20

# To fold a product is to compute it once, for every case that could come, in place of once per case.
# That always pays up to the first of these sizes, and never past the second.
_ALWAYS_FOLDED, _LARGEST_FOLDED = 256, 2**19
# Folding delays the first answer, so however many cases share its work, each is charged this much of it.
_LEAST_SHARE = 0.01


class Workload(NamedTuple):
    """The number of cases, and what may be assumed about the tables."""

    uses: int
    #: The tables never change, so their zeros can be skipped and their products folded into new tables.
    constant: bool = True
    #: Every intermediate table is kept, for a trace back through them.
    traced: bool = False

    def folds(self, entries: float, variants: float) -> bool:
        """Whether to fold a product that takes this many ``variants``, depending on the case."""
        size = entries * variants
        pays = variants <= 1 or size <= _ALWAYS_FOLDED or (variants <= self.uses and size <= _LARGEST_FOLDED)
        return self.constant and pays

    def share(self, variants: float) -> float:
        """The part of a folded product's work that falls on one case."""
        return min(1.0, max(variants / self.uses, _LEAST_SHARE))
