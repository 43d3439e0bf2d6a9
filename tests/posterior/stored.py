"""The models and rows behind the files in ``saved``, which between them hold every kind of stored record.

A file is named after its case and its format version. Never write one again.
"""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from tests.posterior import declarations as declare

_ROW = np.arange(40)
ROWS = {"g": _ROW % 3, "x": 1 + _ROW / 40, "y": _ROW % 7 / 2, "hit": _ROW % 2, "face": _ROW // 15}
ROWS |= {"k": _ROW % 5, "rows": np.column_stack([np.sin(_ROW), np.cos(3 * _ROW)])}
DATED_ROWS = ROWS | {"k": np.where(_ROW == 3, np.nan, _ROW % 5), "row": pd.date_range("2024", periods=40)}
_MANY = np.arange(1200)
MANY_ROWS = {"y": _MANY % 11 / 3 + _MANY / 500}


def noise_by_group():
    with pm.Model(coords={"group": declare.GROUPS}) as model:
        g, x, y = pm.Data("g", np.zeros(2, int)), pm.Data("x", np.ones(2)), pm.Data("y", np.ones(2))
        sd = pm.HalfNormal("sigma", 2, shape=2)[g % 2]
        pm.Normal("obs", pm.Normal("a", dims="group")[g] + pm.Normal("b") * x, sd, observed=y)
        pm.Poisson("known", 2, observed=pm.Data("k", np.ones(2)))
    return model


def crossed():
    with pm.Model() as model:
        g, face = pm.Data("g", np.zeros(2, int)), pm.Data("face", np.zeros(2, int))
        sd = pm.math.sqrt(pm.InverseGamma("variance", 2, 1))
        mean = pm.Normal("a", 0, sd, shape=3)[g] + pm.Normal("c", 0, sd, shape=4)[face]
        pm.Normal("obs", mean, sd, observed=pm.Data("y", np.ones(2)))
    return model


def plain_predictor(y=np.zeros(1200)):  # noqa: B008
    with pm.Model() as model:
        pm.Normal("obs", pm.Normal("a") + pm.Normal("b") * _MANY / 1200, observed=pm.Data("y", y))
    return model


def trend():
    with pm.Model() as model:
        y = pm.Data("y", np.ones(2))
        pm.Normal("obs", pm.Normal("a") * pt.arange(1, y.shape[0] + 1), observed=y)
    return model


#: By name: the declaration, and the ``data=`` that was fitted. Chunks leave statistics, and a table its rows.
CASES = {
    **{
        declaration.__name__: (declaration, [ROWS])
        for declaration in (*declare.WITH_STATISTICS, noise_by_group, crossed)
    },
    "logistic": (declare.logistic, ROWS),
    "centred": (declare.centred, ROWS),
    "dated": (declare.rates, DATED_ROWS),
    "plain_predictor": (plain_predictor, None),
    "trend": (trend, ROWS),
    "long_trend": (trend, MANY_ROWS),
}


def fitted(case, exact):
    declaration, data = CASES[case]
    return exact(declaration(MANY_ROWS["y"])) if data is None else exact(declaration(), data=data)
