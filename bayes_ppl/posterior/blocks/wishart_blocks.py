"""Old names, until their users have moved."""

# ruff: noqa
from bayes_ppl.posterior.blocks import WishartBlock

has_wishart_prior = lambda x: WishartBlock.takes_prior(None, x)
read_wishart = lambda *a: WishartBlock.read(*a)[0]
