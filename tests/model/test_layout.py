import numpy as np
import pymc as pm
import pytest

import bayes_ppl as bp
from bayes_ppl.graph.evaluation import StaticEvaluator
from bayes_ppl.model.validation import check_layout

Y = np.arange(5.0)

REFUSED = {
    r"shape \(5, 1\), but .* \(1, 5\)": lambda: pm.Normal("y", pm.Normal("a") * Y, observed=Y[:, None]),
    r"shape \(1,\), but .* \(5,\)": lambda: pm.Normal(
        "y", pm.Normal("a") * pm.Data("x", Y), observed=pm.Data("outcome", Y[:1])
    ),
    "'line' has length 5 .* 'group', .* 3": lambda: pm.Deterministic(
        "line", pm.Normal("a") * Y, dims="group"
    ),
    "'y' has length 5": lambda: pm.Normal("y", pm.Normal("a"), observed=Y, dims="group"),
    "'a' has length 2": lambda: pm.Normal("a", shape=2, dims="group"),
}


@pytest.mark.parametrize("message", REFUSED)
@pytest.mark.parametrize("call", [bp.exact, bp.sample, bp.check])
def test_the_variable_at_fault_is_named(message, call):
    with pm.Model(coords={"group": list("ABC")}) as model:
        REFUSED[message]()
    with pytest.raises(bp.BayesPPLError, match=message):
        call(model)


@pytest.mark.parametrize("name", ["draw", "chain"])
def test_the_name_of_an_axis_is_refused_only_where_draws_are_made(name):
    with pm.Model() as model:
        pm.Binomial("k", 10, pm.Beta(name, 1, 1), observed=3)
    posterior = bp.exact(model)
    assert posterior[name].params == {"alpha": 4, "beta": 8}
    for call in (posterior.draw, lambda: bp.sample(model), lambda: bp.check(model)):
        with pytest.raises(bp.BayesPPLError, match=f"named '{name}'"):
            call()


def test_broadcasting_on_purpose_is_allowed():
    with pm.Model(coords={"group": list("ABC")}) as model:
        mean = pm.MvNormal("mean", np.zeros(3), np.eye(3), dims="group")
        pm.Normal("draw", mean, observed=Y[:, None], shape=(5, 3))
        pm.NormalMixture("mixed", np.ones(3) / 3, mean, observed=Y)
        pm.Categorical("choice", logit_p=mean, observed=[0, 2])
        pm.AR("series", mean, init_dist=pm.Normal.dist(shape=3), observed=Y)
        pm.GaussianRandomWalk("walk", mean[0], init_dist=pm.Normal.dist(), observed=Y)
        pm.Censored("capped", pm.Normal.dist(mean[0]), None, 4, observed=Y)
    assert check_layout(model, StaticEvaluator()) is None
