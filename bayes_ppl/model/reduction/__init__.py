"""Likelihoods rewritten in terms of sufficient statistics, for the sampler."""
