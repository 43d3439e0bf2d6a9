"""The compiled sampler on its own. With no fallback behind it, an upgrade that breaks it fails here."""

import dataclasses
import os
import signal
import threading

import numpy as np
import nutpie
import pymc as pm
import pytest
from nutpie.compile_pymc import CompiledPyMCModel
from scipy import optimize, special, stats
from xarray import DataTree

import bayes_ppl as bp
from bayes_ppl.graph.term_skeletons import split_terms
from bayes_ppl.model.parameters import Parameters
from bayes_ppl.model.reduction.likelihoods import reduce_likelihoods
from bayes_ppl.model.view import ModelView
from bayes_ppl.sampling import engine
from bayes_ppl.sampling.convergence import ConvergenceWarning
from bayes_ppl.sampling.nutpie_backend.compiled import CompiledDensity, compile_skeletons
from bayes_ppl.sampling.nutpie_backend.nuts import Settings, chains_to_keep, run_nuts
from bayes_ppl.sampling.sample import Refitter


def pairs(successes):
    with pm.Model() as model:
        for k, count in enumerate(successes):
            pm.Binomial(f"y{k}", 20, pm.Beta(f"p{k}", 2, 3), observed=count)
    return model


def compiled(model):
    return CompiledDensity(Parameters(ModelView(model)), {})


def test_nutpies_model_has_the_fields_that_we_fill():
    assert {field.name for field in dataclasses.fields(CompiledPyMCModel)} == {
        *(
            "dims",
            "reparameterized_names",
            "compiled_logp_func",
            "compiled_expand_func",
            "initial_point_func",
        ),
        *("shared_data", "shared_var_keys", "user_data", "n_expanded", "shape_info", "logp_func"),
        *("expand_func", "_n_dim", "_shapes", "_coords", "_transform_adapt_args"),
    }


def test_nutpie_runs_our_compiled_function():
    model = pairs([3, 15, 0, 20])
    parameters = Parameters(ModelView(model))
    run = run_nuts(compiled(model), parameters, Settings(500, 2, 100), seed=1)
    assert (run.warmup.points.shape, run.kept.points.shape) == ((2, 100, 4), (2, 500, 4))
    assert {"diverging", "logp", "energy", "depth", "step_size"} <= run.kept.stats.keys()
    np.testing.assert_allclose(
        special.expit(run.kept.points).mean((0, 1)), [0.2, 0.68, 0.08, 0.88], atol=0.015
    )


def test_any_number_of_separately_named_pairs_shares_one_compilation():
    compiled(pairs([3, 15, 0, 20]))
    misses, successes = compile_skeletons.cache_info().misses, np.arange(21)
    density = compiled(pairs(successes))
    assert compile_skeletons.cache_info().misses == misses

    def logp(logits):
        p = special.expit(logits)
        return (stats.beta.logpdf(p, 2, 3) + stats.binom.logpmf(successes, 20, p) + np.log(p * (1 - p))).sum()

    point = np.random.default_rng(0).normal(size=21)
    value, gradient = density(point)
    assert value == pytest.approx(logp(point))
    np.testing.assert_allclose(gradient, optimize.approx_fprime(point, logp), atol=1e-4)


def test_repeated_terms_add_their_slopes_in_a_shared_parameter():
    with pm.Model() as model:
        centre = pm.Normal("centre", 0, 3, shape=2)
        for k in range(4):
            pm.Normal(f"x{k}", centre, 2, shape=2)
    point = np.random.default_rng(0).normal(size=(5, 2))
    pull = (point[1:] - point[0]) / 4
    _, gradient = compiled(model)(point.ravel())
    np.testing.assert_allclose(gradient.reshape(5, 2), [pull.sum(0) - point[0] / 9, *-pull])


@pytest.mark.parametrize(
    ("made", "kept"),
    [([100, 100, 20, 0], [0, 1]), ([100, 99, 99], [0]), ([60, 50, 5, 0], [0, 1]), ([100, 100], [0, 1])],
)
def test_finished_chains_are_never_cut(made, kept):
    assert chains_to_keep(made, 100) == kept


@pytest.fixture
def ctrl_c_in_the_second_chain(monkeypatch):
    real, sent = nutpie.sample, threading.Event()

    def watch(chains):
        if chains[1].finished_draws and not sent.is_set():
            sent.set()
            os.kill(os.getpid(), signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    monkeypatch.setattr(
        nutpie, "sample", lambda *a, **k: real(*a, **k | {"progress_callback": watch, "progress_rate": 1})
    )
    yield {"draws": 20_000, "chains": 40, "cores": 1}
    signal.signal(signal.SIGINT, previous)


def test_ctrl_c_keeps_the_finished_chains_and_says_so(ctrl_c_in_the_second_chain):
    with pytest.warns(ConvergenceWarning, match="interrupted"):
        posterior = bp.sample(pairs([3, 15, 0, 20]), **ctrl_c_in_the_second_chain).posterior
    assert posterior.sizes["draw"] == 20_000
    assert f"{posterior.sizes['chain']} of 40 chains" in posterior.attrs["interrupted"]


def test_ctrl_c_stops_a_loop_of_refits(ctrl_c_in_the_second_chain):
    with pytest.raises(KeyboardInterrupt):
        Refitter(pairs([3, 15, 0, 20]), **ctrl_c_in_the_second_chain).draw({})


def test_the_padding_of_an_interrupted_pm_sample_is_removed(monkeypatch):
    draws = np.random.default_rng(0).random((4, 1000))
    draws[1, 20:] = draws[3] = np.nan
    padded = DataTree.from_dict({"posterior": DataTree().to_dataset().assign(p0=(("chain", "draw"), draws))})
    monkeypatch.setattr(engine.pm, "sample", lambda **_: padded)
    with pytest.warns(ConvergenceWarning, match="2 of 4 chains, with 1,000 of 1,000"):
        posterior = bp.sample(pairs([3]), init="adapt_diag").posterior
    np.testing.assert_array_equal(posterior["p0"], draws[[0, 2]])
    assert "only it takes init" in posterior.attrs["fallback"]


def test_a_sum_of_named_coefficients_compiles_to_a_few_inputs():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(12, 300)), rng.normal(size=300)
    with pm.Model() as model:
        pm.HalfNormal("unused")
        pm.Normal("y", sum(pm.Normal(f"b{k}") * column for k, column in enumerate(x)), 1, observed=y)
    parameters = Parameters(ModelView(model))
    [(rv, reduced)] = reduce_likelihoods(parameters.view, parameters.probes())[0].items()
    b = rng.normal(size=12)
    skeletons = split_terms(parameters.logp_terms({rv: reduced.terms}), parameters.inputs, parameters.shapes)
    assert max(skeleton.n_free for skeleton in skeletons) == 2
    _, gradient = CompiledDensity(parameters, {rv: reduced.terms})(np.r_[0, b])
    np.testing.assert_allclose(gradient[1:], x @ (y - b @ x) - b)
