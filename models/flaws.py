"""Flaws on thirty rolls of cloth, which vary more than a Poisson allows. The data are made up.

``poisson`` has a closed form. ``model``, a negative binomial, has two scalars to integrate.
"""

import pymc as pm

FLAWS = [2, 9, 0, 4, 13, 1, 6, 3, 0, 7, 2, 18, 5, 1, 3, 10, 4, 0, 2, 8, 5, 1, 12, 3, 6, 2, 0, 4, 7, 3]

with pm.Model() as poisson:
    rate = pm.Gamma("rate", alpha=2, beta=0.4)
    pm.Poisson("counted", mu=rate, observed=pm.Data("flaws", FLAWS, dims="roll"), dims="roll")

with pm.Model() as model:
    rate = pm.Gamma("rate", alpha=2, beta=0.4)
    evenness = pm.Gamma("evenness", alpha=2, beta=0.5)
    flaws = pm.Data("flaws", FLAWS, dims="roll")
    pm.NegativeBinomial("counted", mu=rate, alpha=evenness, observed=flaws, dims="roll")
