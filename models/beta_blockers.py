"""Deaths after a heart attack in 22 trials of beta blockers (the "Blocker" example of BUGS).

Each trial has its own baseline risk and its own effect of treatment, and the effects share a mean and a
spread. They are written centred, so the sampler has a funnel to miss where the spread is small.
"""

import pymc as pm

# fmt: off
TREATED = [38, 114, 69, 1533, 355, 59, 945, 632, 278, 1916, 873, 263, 291, 858, 154, 207, 251, 151, 174, 209,
           391, 680]
CONTROL = [39, 116, 93, 1520, 365, 52, 939, 471, 282, 1921, 583, 266, 293, 883, 147, 213, 122, 154, 134, 218,
           364, 674]
# fmt: on
TREATED_DIED = [3, 7, 5, 102, 28, 4, 98, 60, 25, 138, 64, 45, 9, 57, 25, 33, 28, 8, 6, 32, 27, 22]
CONTROL_DIED = [3, 14, 11, 127, 27, 6, 152, 48, 37, 188, 52, 47, 16, 45, 31, 38, 12, 6, 3, 40, 43, 39]

with pm.Model(coords={"trial": range(1, 23)}) as model:
    baseline = pm.Normal("baseline", -2, 2, dims="trial")
    effect = pm.Normal("effect", pm.Normal("mean", 0, 1), pm.HalfNormal("spread", 0.5), dims="trial")
    pm.Binomial("control_died", CONTROL, logit_p=baseline, observed=CONTROL_DIED, dims="trial")
    pm.Binomial("treated_died", TREATED, logit_p=baseline + effect, observed=TREATED_DIED, dims="trial")
