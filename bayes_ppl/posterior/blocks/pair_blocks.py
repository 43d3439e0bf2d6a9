"""Old names, until their users have moved."""

# ruff: noqa
from bayes_ppl.posterior.blocks import PairBlock

has_pair_prior, read_pairs = PairBlock.takes_prior, PairBlock.read
