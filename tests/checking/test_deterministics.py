import numpy as np
import pymc as pm
import pytest

import bayes_ppl as bp

X = np.linspace(0, 1, 200)


@pytest.fixture(scope="module")
def posterior():
    with pm.Model() as model:
        p = pm.Beta("p", [30, 40], 70)
        pm.Deterministic("lift", p[1] / p[0] - 1)
        pm.Deterministic("wins", p[1] > p[0])
        pm.Deterministic("curve", p[0] * X)
    return bp.exact(model)


@pytest.fixture
def trace():
    p = np.random.default_rng(0).beta([30, 40], 70, (4, 500, 2))
    return {"p": p, "lift": p[..., 1] / p[..., 0] - 1, "wins": p[..., 1] > p[..., 0], "curve": p[..., :1] * X}


def test_right_deterministics_agree_however_they_are_stored(posterior, trace):
    result = bp.check(posterior, trace)
    result.assert_agrees()
    assert not result.left_out
    for store in (np.float32, lambda values: np.round(values, 3)):
        bp.check(posterior, {name: store(1.0 * values) for name, values in trace.items()}).assert_agrees()


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("lift", lambda x: x + 5),
        ("lift", lambda x: x[::-1]),
        ("wins", np.logical_not),
        ("curve", lambda x: 1.001 * x),
    ],
)
def test_a_deterministic_that_does_not_follow_from_its_draw_disagrees(posterior, trace, name, change):
    result = bp.check(posterior, trace | {name: change(trace[name])})
    assert (result.verdict, result.statistic) == ("disagree", "value")
    assert result.parameter.startswith(name)


def test_what_is_left_out_is_listed(posterior, trace):
    del trace["wins"]
    trace |= {"other": trace["lift"], "lift": trace["lift"] + 5, "curve": trace["curve"][..., :50]}
    result = bp.check(posterior, trace, var_names=["~lift"])
    result.assert_agrees()
    assert set(result.left_out) == {"wins", "other", "lift", "curve"}
    assert "lift (not in var_names)" in " ".join(repr(result).split())
    assert len(result.plot("~p[0]").axes) == 1
    assert bp.summary(trace, var_names=["~curve", "~p[0]"]).index.tolist() == ["p[1]", "lift", "other"]
