"""How often does each site have an outage? Each row is a period of some days at one site.

The Gamma(2, 10) prior on the daily rate becomes Gamma(9, 71), Gamma(3, 55) and Gamma(21, 100).
"""

import pymc as pm

with pm.Model(coords={"sites": ["north", "south", "west"]}) as model:
    site = pm.Data("site", [0, 0, 1, 1, 2, 2, 2], dims="period")
    days = pm.Data("days", [31.0, 30.0, 31.0, 14.0, 31.0, 28.0, 31.0], dims="period")
    events = pm.Data("events", [4, 3, 1, 0, 7, 4, 8], dims="period")
    rate = pm.Gamma("rate", alpha=2, beta=10, dims="sites")
    pm.Poisson("outages", mu=rate[site] * days, observed=events, dims="period")
