"""Is a product with 2 good and 1 bad review better than one with 60 and 40?

A uniform prior on each product's share of good reviews gives Beta(3, 2) and Beta(61, 41).
"""

import pymc as pm

with pm.Model(coords={"product": ["A", "B"]}) as model:
    good = pm.Data("good", [2, 60], dims="product")
    bad = pm.Data("bad", [1, 40], dims="product")
    p = pm.Beta("p", alpha=1, beta=1, dims="product")
    pm.Binomial("good_reviews", n=good + bad, p=p, observed=good, dims="product")
