"""Old names, until their users have moved."""

# ruff: noqa
from bayes_ppl.posterior.blocks.families import PRIORS
