"""Canaries: each fails when an upgrade of PyMC moves or changes something undocumented that we rely on."""

import numpy as np
import pymc as pm
import pytest
from pytensor.graph.traversal import ancestors

from bayes_ppl.graph import pymc_internals as internals
from bayes_ppl.graph.evaluation import StaticEvaluator

value = StaticEvaluator().value


@pytest.fixture(scope="module")
def model():
    with pm.Model(coords={"row": ["a", "b"]}) as model:
        width, scale = pm.Uniform("width", 2, 6), pm.HalfNormal("scale")
        pm.Normal("y", width * pm.Data("x", [1.0, 2.0]), scale, observed=[3.0, 4.0], dims="row")
    return model


def test_names_and_transforms(model):
    assert [internals.distribution_name(rv) for rv in model.basic_RVs] == ["Uniform", "HalfNormal", "Normal"]
    interval, log, none = map(internals.default_transform, model.basic_RVs)
    assert (log, none) == (pm.distributions.transforms.log, None)
    assert list(map(value, internals.interval_ends(interval, model["width"]))) == [2, 6]
    assert internals.interval_ends(log, model["scale"]) is None


def test_the_initial_point(model):
    starts = internals.initial_point_expressions(model, {"scale": np.e})
    assert list(map(value, starts)) == pytest.approx([0, 1])
    assert value(internals.support_point(model["width"])) == 4


def test_what_goes_into_a_trace(model):
    coords, dims = internals.coords_and_dims_for_inferencedata(model)
    assert (list(coords["row"]), dims) == (["a", "b"], {"y": ["row"]})
    assert list(internals.find_constants(model)["x"]) == [1, 2]
    assert list(internals.find_observations(model)["y"]) == [3, 4]


def test_partial_observation_and_parameter_checks(model):
    (kept, _), (gaps, _), _ = internals.create_partial_observed_rv(model["y"], np.array([True, False]))
    assert [StaticEvaluator().shape(x) for x in (kept, gaps)] == [(1,), (1,)]
    logp = pm.logp(model["y"], 0, warn_rvs=False)
    assert any(x.owner and isinstance(x.owner.op, internals.CheckParameterValue) for x in ancestors([logp]))
    assert internals.CheckParameterValue in internals.local_check_parameter_to_ninf_switch.tracks()
