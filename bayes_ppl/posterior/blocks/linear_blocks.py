"""Old names, until their users have moved."""

# ruff: noqa
from bayes_ppl.posterior.blocks import GroupedNormalBlock, LinearBlock
from bayes_ppl.posterior.blocks.equations import has_normal_prior

read_linear = lambda *a: (GroupedNormalBlock if GroupedNormalBlock.claims(*a) else LinearBlock).read(*a)[0]
