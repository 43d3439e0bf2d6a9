import numpy as np
import pandas as pd
import pymc as pm
import pytest

import bayes_ppl as bp
from bayes_ppl.model.data.model_data import with_data
from bayes_ppl.model.log_density import LogDensity
from bayes_ppl.model.view import ModelView
from bayes_ppl.sampling.chunks import reduce_chunks

LABELS = ["north", "south", "east"]


def declare(likelihood):
    with pm.Model(coords={"region": LABELS}) as model:
        site = pm.Data("site", np.zeros(1, int), dims="row")
        x, y = (pm.Data(name, np.ones(1), dims="row") for name in "xy")
        level, slope = pm.Normal("level", 0, 1e9, dims="region"), pm.Normal("slope")
        likelihood(level[site], slope, x, y)
    return model


def normal(level, slope, x, y):
    pm.Normal("out", pm.Deterministic("mean", level + slope * x, dims="row"), 1, observed=y, dims="row")


def counts(level, slope, x, y):
    pm.Poisson("out", pm.math.exp(level + x), observed=y, dims="row")


def robust(level, slope, x, y):
    pm.StudentT("out", nu=4, mu=level, observed=y, dims="row")


def table(rows=300, offset=0.0):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "site": np.sort(rng.choice(LABELS, rows)),
            "x": rng.normal(size=rows),
            "y": offset + rng.poisson(3, rows),
        }
    )


def pieces(frame):
    return (frame[start:stop] for start, stop in [(0, 1), (1, 1), (1, 40), (40, 41), (41, None)])


@pytest.mark.parametrize(("likelihood", "offset"), [(normal, 0), (normal, 1e8), (counts, 0), (robust, 0)])
def test_chunks_give_the_likelihood_of_the_whole_table(likelihood, offset):
    model, frame = declare(likelihood), table(offset=offset)
    frame.loc[[5, 40], "y"] = np.nan
    copy, terms, constant, _ = reduce_chunks(model, pieces(frame))
    rng = np.random.default_rng(1)
    points = {"level": offset + rng.normal(size=(4, 3)), "slope": rng.normal(size=4)}
    whole = with_data(model, frame)
    expected = LogDensity(ModelView(whole), [whole["out"]])(points)
    actual = LogDensity(ModelView(copy), [terms[copy["out"]]])(points)
    if not offset:  # The constant is found near the prior's centre, and keeps few digits far from the data.
        np.testing.assert_allclose(actual + constant, expected)
    np.testing.assert_allclose(np.diff(actual), np.diff(expected), rtol=1e-6 if offset else 1e-10)


def assert_least_squares(trace, frame):
    design = np.column_stack([*(frame["site"] == label for label in LABELS), frame["x"]])
    expected = np.linalg.lstsq(design, frame["y"] - 1e8)[0]
    means = trace.posterior.to_dataset().mean(["chain", "draw"])
    np.testing.assert_allclose([*(means["level"] - 1e8), means["slope"]], expected, atol=0.01)


def test_an_iterator_is_sampled_in_one_pass():
    frame = table(offset=1e8)
    trace = bp.sample(declare(normal), data=pieces(frame), random_seed=1)
    assert_least_squares(trace, frame)
    assert list(trace.posterior.data_vars) == ["level", "slope"]
    assert list(trace.posterior["region"]) == LABELS


@pytest.mark.parametrize(
    ("likelihood", "reason"),
    [
        (lambda a, b, x, y: pm.Laplace("out", a + b * x, 1, observed=y), "no sufficient statistics"),
        (lambda a, b, x, y: pm.Normal("out", b * (x - x.mean()), observed=y), "combines values"),
        (
            lambda a, b, x, y: (normal(a, b, x, y), pm.Potential("extra", -((b * x) ** 2))),
            "Potential 'extra'",
        ),
    ],
)
def test_what_needs_all_rows_is_refused(likelihood, reason):
    with pytest.raises(bp.BayesPPLError, match=reason):
        bp.sample(declare(likelihood), data=pieces(table()))


def test_chunks_cannot_be_sampled_unreduced():
    with pytest.raises(bp.BayesPPLError, match="reduce=False"):
        bp.sample(declare(normal), data=pieces(table()), reduce=False)
