"""Is this die fair? Thirty rolls turn a uniform prior into Dirichlet(5, 6, 4, 5, 6, 10)."""

import numpy as np
import pymc as pm

ROLLS = [6, 2, 5, 6, 1, 4, 6, 3, 2, 5, 6, 1, 4, 2, 6, 5, 3, 6, 1, 2, 4, 6, 5, 3, 6, 2, 1, 5, 4, 6]

with pm.Model(coords={"face": [1, 2, 3, 4, 5, 6]}) as model:
    roll = pm.Data("roll", ROLLS, dims="throw")
    p = pm.Dirichlet("p", a=np.ones(6), dims="face")
    pm.Categorical("rolled", p=p, observed=roll - 1, dims="throw")
