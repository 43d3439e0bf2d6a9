"""What does this part weigh, in grams, and how noisy is the scale?

Both are unknown. The normal-inverse-gamma prior gives a Student t for the weight.
"""

import pymc as pm

READINGS = [10.3, 9.8, 10.1, 10.6, 9.9, 10.2, 10.4, 9.7, 10.0, 10.5, 10.1, 10.2]

with pm.Model() as model:
    reading = pm.Data("reading", READINGS, dims="weighing")
    variance = pm.InverseGamma("variance", alpha=2, beta=0.1)
    # The prior mean counts for a quarter of one reading.
    weight = pm.Normal("weight", mu=10, sigma=pm.math.sqrt(variance / 0.25))
    pm.Normal("measured", mu=weight, sigma=pm.math.sqrt(variance), observed=reading, dims="weighing")
