"""Twelve made-up products that share a prior, so that three good reviews no longer top the list.

The catalogue's mean and concentration are integrated numerically; given them, each product is a Beta.
"""

import pymc as pm

with pm.Model(coords={"product": list("ABCDEFGHIJKL")}) as model:
    good = pm.Data("good", [2, 60, 3, 180, 14, 45, 7, 92, 30, 5, 260, 21], dims="product")
    bad = pm.Data("bad", [1, 40, 0, 20, 16, 15, 3, 58, 6, 9, 90, 4], dims="product")
    mean = pm.Beta("mean", alpha=2, beta=2)
    # The catalogue counts for this many reviews of each product.
    concentration = pm.Gamma("concentration", alpha=3, beta=0.15)
    p = pm.Beta("p", alpha=mean * concentration, beta=(1 - mean) * concentration, dims="product")
    pm.Binomial("good_reviews", n=good + bad, p=p, observed=good, dims="product")
