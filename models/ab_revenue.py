"""Does a new checkout page, B, earn more per visitor than the old one, A? The data are simulated.

A visitor buys with some probability, and a buyer's spend is log-normal. In truth B sells to more visitors,
who each spend a little less, and earns 14% more per visitor.
"""

import numpy as np
import pandas as pd
import pymc as pm

ARMS = ["A", "B"]
_rng = np.random.default_rng(2)
visitors = pd.DataFrame({"arm": ARMS, "visitors": [8000, 8000]})
visitors["buyers"] = _rng.binomial(visitors["visitors"], [0.05, 0.06])
_arm = np.repeat([0, 1], visitors["buyers"])
orders = pd.DataFrame({"arm": np.take(ARMS, _arm), "spend": _rng.lognormal(np.take([3.5, 3.45], _arm), 0.7)})

with pm.Model(coords={"arm": ARMS}) as model:
    conversion = pm.Beta("conversion", 1, 1, dims="arm")
    pm.Binomial("buyers", visitors["visitors"], conversion, observed=visitors["buyers"], dims="arm")

    log_spend = pm.Normal("log_spend", 3, 2, dims="arm")
    sigma = pm.HalfNormal("sigma", 1)
    pm.LogNormal("spend", log_spend[_arm], sigma, observed=orders["spend"])

    revenue = pm.Deterministic("revenue", conversion * pm.math.exp(log_spend + sigma**2 / 2), dims="arm")
    pm.Deterministic("conversion_lift", conversion[1] / conversion[0] - 1)
    pm.Deterministic("revenue_lift", revenue[1] / revenue[0] - 1)
