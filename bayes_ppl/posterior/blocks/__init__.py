"""Conjugate blocks: groups of variables that are integrated out in closed form.

Each kind of block has one module, which matches, summarises and solves it, and one row in ``KINDS``.
"""

from collections.abc import Sequence

from bayes_ppl.graph.nodes import Variable
from bayes_ppl.model.view import ModelView, Obstacle
from bayes_ppl.posterior.blocks.base import Block, Conditional, FactorValues
from bayes_ppl.posterior.blocks.grouped_normal import GroupedNormalBlock
from bayes_ppl.posterior.blocks.indicators import IndicatorBlock
from bayes_ppl.posterior.blocks.linear import LinearBlock
from bayes_ppl.posterior.blocks.pair import PairBlock
from bayes_ppl.posterior.blocks.wishart import WishartBlock

__all__ = [
    "KINDS",
    "STORED_RECORDS",
    "Block",
    "Conditional",
    "FactorValues",
    "may_be_conjugate",
    "read_blocks",
]

#: The first kind that claims a group reads it.
KINDS: tuple[type[Block], ...] = (PairBlock, IndicatorBlock, WishartBlock, GroupedNormalBlock, LinearBlock)

#: The classes of all sufficient statistics, by the name that they have in a saved posterior.
STORED_RECORDS = {name: record for kind in KINDS for name, record in kind.stored_records.items()}


def may_be_conjugate(view: ModelView, variable: Variable) -> bool:
    """Whether some kind of block takes the prior of this free variable."""
    return any(kind.takes_prior(view, variable) for kind in KINDS)


def read_blocks(view: ModelView, group: Sequence[Variable], children: Sequence[Variable]) -> list[Block]:
    """The blocks of a connected group of free variables, and of the other variables that depend on them.

    Raises ``Obstacle`` if the group is not conjugate. For an empty group, the result is whatever block can
    compress the children's data, or none.
    """
    try:
        kind = next((kind for kind in KINDS if kind.claims(view, group, children)), None)
        return list(kind.read(view, group, children)) if kind else []
    except Obstacle:
        if group:
            raise
        return []
