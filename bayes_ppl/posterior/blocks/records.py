"""Old names, until their users have moved."""

# ruff: noqa
from bayes_ppl.posterior.blocks import *
from bayes_ppl.posterior.blocks import GroupedNormalBlock, LinearBlock, PairBlock, WishartBlock
from bayes_ppl.posterior.blocks.base import Monomial as Given
from bayes_ppl.posterior.blocks.equations import Equation, LinearTerm
from bayes_ppl.posterior.blocks.pair import PairLikelihood as Sample

PairBlock.samples = GroupedNormalBlock.samples = property(lambda self: self.likelihoods)  # type: ignore
