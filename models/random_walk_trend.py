"""Where is the true level behind noisy weekly visits to a site? The data are made up.

The level takes a Normal step each week. Given the two sds it is jointly Normal, so only they are integrated
numerically, however long the series is.
"""

import pymc as pm

VISITS = [
    *(102, 97, 105, 99, 108, 113, 106, 117, 121, 114, 126, 122, 131, 125, 119, 127, 116, 121, 112, 118),
    *(109, 115, 121, 117, 128, 124, 135, 141, 133, 144, 139, 150, 146, 141, 152, 147, 158, 151, 162, 157),
]

with pm.Model(coords={"week": range(1, len(VISITS) + 1)}) as model:
    step = pm.HalfNormal("step", sigma=10)
    level = pm.GaussianRandomWalk("level", sigma=step, init_dist=pm.Normal.dist(100, 50), dims="week")
    noise = pm.HalfNormal("noise", sigma=10)
    pm.Normal("visits", mu=level, sigma=noise, observed=VISITS, dims="week")
