"""Did coaching raise test scores in eight schools? (Rubin, 1981.)

Each school's effect is drawn from a Normal whose spread, tau, may be near zero. Written with standardised
offsets, the model samples well. Given tau it is linear and Gaussian, so its posterior is exact.
"""

import pymc as pm

with pm.Model(coords={"school": list("ABCDEFGH")}) as model:
    effect = pm.Data("effect", [28.0, 8, -3, 7, -1, 1, 18, 12], dims="school")
    error = pm.Data("error", [15.0, 10, 16, 11, 9, 11, 10, 18], dims="school")
    mu = pm.Normal("mu", mu=0, sigma=5)
    tau = pm.HalfCauchy("tau", beta=5)
    offset = pm.Normal("offset", mu=0, sigma=1, dims="school")
    theta = pm.Deterministic("theta", mu + tau * offset, dims="school")
    pm.Normal("measured", mu=theta, sigma=error, observed=effect, dims="school")
