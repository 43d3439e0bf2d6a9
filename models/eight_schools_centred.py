"""The eight schools, written the obvious way.

The posterior is that of eight_schools.py, but it is now a funnel. The sampler misses small values of tau,
and the check says so.
"""

import pymc as pm

with pm.Model(coords={"school": list("ABCDEFGH")}) as model:
    effect = pm.Data("effect", [28.0, 8, -3, 7, -1, 1, 18, 12], dims="school")
    error = pm.Data("error", [15.0, 10, 16, 11, 9, 11, 10, 18], dims="school")
    mu = pm.Normal("mu", mu=0, sigma=5)
    tau = pm.HalfCauchy("tau", beta=5)
    theta = pm.Normal("theta", mu=mu, sigma=tau, dims="school")
    pm.Normal("measured", mu=theta, sigma=error, observed=effect, dims="school")
