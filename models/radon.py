"""How much radon is in a home, by its county and the floor where it is measured? The data are simulated.

Each county has its own level, drawn around a line in the uranium of its soil, so counties with few homes
borrow from the rest. Radon and uranium are on the log scale, and floor 0 is the basement.
"""

import numpy as np
import pandas as pd
import pymc as pm

COUNTIES = ["Alder", "Birch", "Cedar", "Elm", "Fir", "Hazel", "Larch", "Maple", "Oak", "Pine", "Rowan", "Yew"]
_rng = np.random.default_rng(1)
_uranium = _rng.normal(0, 0.5, len(COUNTIES)).round(2)
_county = np.repeat(range(len(COUNTIES)), [2, 45, 4, 12, 3, 80, 7, 20, 60, 5, 30, 9])
_floor = _rng.binomial(1, 0.2, len(_county))
_level = _rng.normal(1.4 + 0.7 * _uranium, 0.3)
homes = pd.DataFrame(
    {
        "county": np.take(COUNTIES, _county),
        "uranium": _uranium[_county],
        "floor": _floor,
        "log_radon": _rng.normal(_level[_county] - 0.7 * _floor, 0.75),
    }
)

with pm.Model(coords={"counties": COUNTIES}) as model:
    county = pm.Data("county", _county, dims="home")
    floor = pm.Data("floor", _floor, dims="home")
    uranium = pm.Data("uranium", _uranium, dims="counties")

    line = pm.Normal("overall", 1, 2) + pm.Normal("per_uranium", 0, 2) * uranium
    level = pm.Normal("level", line, pm.HalfNormal("between_counties", 1), dims="counties")
    mean = level[county] + pm.Normal("per_floor", 0, 2) * floor
    log_radon = pm.Data("log_radon", homes["log_radon"], dims="home")
    pm.Normal("measured", mean, pm.HalfNormal("between_homes", 1), observed=log_radon, dims="home")
    pm.Deterministic("basement_radon", pm.math.exp(level), dims="counties")
