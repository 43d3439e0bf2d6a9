"""How much does an hour of practice add to a test score, school by school? The data are made up.

Each school has its own intercept and slope, drawn around common means. Given the three sds, all of them are
jointly Normal, so only the sds are integrated numerically.
"""

import numpy as np
import pymc as pm

SCHOOLS = ["Ash", "Birch", "Cedar", "Elm", "Fir", "Oak"]
HOURS = [0, 1, 2, 3, 4, 5]
SCORES = [
    [48, 54, 55, 62, 63, 70],
    [61, 60, 66, 64, 69, 68],
    [43, 52, 54, 63, 71, 73],
    [57, 56, 63, 67, 66, 73],
    [66, 70, 68, 74, 73, 78],
    [52, 51, 59, 58, 66, 65],
]

with pm.Model(coords={"school": SCHOOLS}) as model:
    school = pm.Data("school_of_pupil", np.repeat(range(len(SCHOOLS)), len(HOURS)), dims="pupil")
    hours = pm.Data("hours", np.tile(HOURS, len(SCHOOLS)).astype(float), dims="pupil")
    scores = pm.Data("scores", np.ravel(SCORES).astype(float), dims="pupil")

    def by_school(name: str, guess: float, scale: float) -> pm.Deterministic:
        mean, sd = pm.Normal(f"mean_{name}", guess, 2 * scale), pm.HalfNormal(f"sd_{name}", scale)
        return pm.Deterministic(name, mean + sd * pm.Normal(f"z_{name}", dims="school"), dims="school")

    intercept, slope = by_school("intercept", 50, 10), by_school("slope", 0, 3)
    noise = pm.HalfNormal("noise", sigma=5)
    pm.Normal(
        "score", mu=intercept[school] + slope[school] * hours, sigma=noise, observed=scores, dims="pupil"
    )
