"""Support tickets a day, whose rate changed on an unknown day. The counts are made up."""

import numpy as np
import pymc as pm

TICKETS = [4, 6, 3, 5, 7, 4, 2, 5, 6, 4, 3, 5, 4, 6, 7, 6, 9, 8, 11, 7, 10, 8, 12, 9, 7, 10, 9, 11, 8, 10]

with pm.Model() as model:
    day = np.arange(len(TICKETS))
    change = pm.DiscreteUniform("change", 1, len(TICKETS) - 1)
    before = pm.Gamma("before", 2, 0.25)
    after = pm.Gamma("after", 2, 0.25)
    pm.Poisson("tickets", pm.math.switch(day < change, before, after), observed=TICKETS)
