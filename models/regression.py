"""How many more cold drinks does a kiosk sell for each degree of warmth? The data are made up.

The prior on sigma is not conjugate, so sigma is integrated numerically and the line in closed form.
"""

import pymc as pm

TEMPERATURES = [14, 16, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 29, 30, 32, 33]
SALES = [41, 56, 49, 68, 63, 79, 72, 90, 84, 101, 95, 99, 121, 115, 138, 131]

with pm.Model() as model:
    temperature = pm.Data("temperature", [float(t) for t in TEMPERATURES], dims="day")
    sales = pm.Data("sales", [float(count) for count in SALES], dims="day")
    at_20_degrees = pm.Normal("at_20_degrees", mu=50, sigma=50)
    per_degree = pm.Normal("per_degree", mu=0, sigma=10)
    sigma = pm.HalfNormal("sigma", sigma=20)
    pm.Normal(
        "sold", mu=at_20_degrees + per_degree * (temperature - 20), sigma=sigma, observed=sales, dims="day"
    )
