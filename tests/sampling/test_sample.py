import gc
from concurrent.futures import ThreadPoolExecutor

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import integrate, optimize, stats

import bayes_ppl as bp
from bayes_ppl.model.parameters import Parameters
from bayes_ppl.model.reduction.likelihoods import ReducedLikelihood
from bayes_ppl.model.view import ModelView
from bayes_ppl.sampling.convergence import ConvergenceWarning, effective_size
from bayes_ppl.sampling.nutpie_backend.compiled import CACHE_SIZE, CompiledDensity, compile_skeletons
from bayes_ppl.sampling.nutpie_backend.nuts import Settings
from bayes_ppl.sampling.sample import Refitter

short_runs = pytest.mark.filterwarnings("ignore::bayes_ppl.sampling.convergence.ConvergenceWarning")


def assert_follows(draws, distribution):
    """Three quantiles, each within 4.5 of its Monte Carlo errors."""
    for mass in (0.1, 0.5, 0.9):
        below = np.asarray(draws) < distribution.ppf(mass)
        error = np.sqrt(mass * (1 - mass) / effective_size(below))
        assert (np.abs(below.mean(axis=(0, 1)) - mass) < 4.5 * error).all()


def reviews(good, bad, prior=(1, 1), labels="AB"):
    item = np.repeat(np.tile(np.arange(len(good)), 2), [*good, *bad])
    with pm.Model(coords={"product": list(labels[: len(good)])}) as model:
        p = pm.Beta("p", *prior, dims="product")
        pm.Deterministic("odds", p / (1 - p), dims="product")
        liked = pm.Data("liked", np.repeat([1.0, 0.0], [sum(good), sum(bad)]), dims="review")
        pm.Bernoulli("y", p[pm.Data("item", item, dims="review")], observed=liked, dims="review")
    return model


def measurement(y, mean_scale=1e10):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, mean_scale), pm.HalfNormal("sigma", 10), observed=y)
    return model


@pytest.fixture(scope="module")
def fitted():
    model = reviews([2, 60], [1, 40])
    return model, bp.sample(model, random_seed=1)


def test_draws_follow_the_posterior(fitted):
    posterior = fitted[1].posterior
    assert_follows(posterior["p"], stats.beta([3, 61], [2, 41]))
    assert (posterior.attrs["sampler"], posterior.attrs["reduced"]) == ("cached nutpie", "y")
    assert posterior.attrs["converged"] == 1
    assert not {"fallback", "interrupted"} & posterior.attrs.keys()


def test_the_trace_is_that_of_the_users_model(fitted):
    model, trace = fitted[0], fitted[1].copy(deep=True)
    assert list(trace.posterior.data_vars) == ["p", "odds"]
    assert trace.posterior["odds"].dims == ("chain", "draw", "product")
    p = trace.posterior["p"]
    np.testing.assert_allclose(trace.posterior["odds"], p / (1 - p))
    assert trace.observed_data["y"].sum() == 62
    assert trace.constant_data["item"].size == 103
    assert list(az.summary(trace, var_names="p").index) == ["p[A]", "p[B]"]
    few, options = trace.isel(draw=slice(5), missing_dims="ignore"), {"model": model, "progressbar": False}
    quick = {"compile_kwargs": {"mode": "FAST_COMPILE"}}
    pointwise = pm.compute_log_likelihood(few, **options, **quick).log_likelihood["y"]
    jacobian = np.log(few.posterior["p"] * (1 - few.posterior["p"])).sum("product")
    np.testing.assert_allclose(few.sample_stats["logp"], pointwise.sum("review") + jacobian)
    predictive = pm.sample_posterior_predictive(few, **options, **quick).posterior_predictive
    assert predictive["y"].shape == (4, 5, 103)


def test_convergence_and_support_survive_saving(fitted, tmp_path):
    fitted[1].to_netcdf(tmp_path / "fit.nc")
    loaded = xr.load_datatree(tmp_path / "fit.nc")
    assert loaded.posterior.attrs["max_r_hat"] == fitted[1].posterior.attrs["max_r_hat"]
    assert loaded.posterior["p"].attrs == {"support_lower": 0, "support_upper": 1}


def test_a_seed_gives_the_same_draws_in_any_thread(fitted):
    model, trace = fitted
    with ThreadPoolExecutor(3) as pool:
        again = list(pool.map(lambda seed: bp.sample(model, random_seed=seed, cores=1), [1, 1, 2]))
    assert [other.posterior["p"].equals(trace.posterior["p"]) for other in again] == [True, True, False]


@pytest.mark.parametrize(
    ("good", "bad", "prior", "labels"),
    [
        ([40, 1], [60, 2], (1, 1), "AB"),
        ([2, 60], [1, 40], (30, 0.5), "BA"),
        ([5, 0, 9000], [5, 7, 1000], (2, 3), "XYZ"),
    ],
)
def test_other_numbers_reuse_the_sampler_and_get_their_own_answer(fitted, good, bad, prior, labels):
    compiled = compile_skeletons.cache_info().misses
    posterior = bp.sample(reviews(good, bad, prior, labels), random_seed=1).posterior
    assert compile_skeletons.cache_info().misses == compiled
    assert_follows(posterior["p"], stats.beta(np.add(good, prior[0]), np.add(bad, prior[1])))
    assert "".join(posterior["product"].values) == labels
    assert compile_skeletons.cache_info().maxsize == CACHE_SIZE


def test_data_changed_in_place_are_seen():
    model = reviews([2, 60], [1, 40])
    bp.sample(model, random_seed=1)
    pm.set_data({"liked": 1 - model["liked"].get_value()}, model=model)
    assert_follows(bp.sample(model, random_seed=1).posterior["p"], stats.beta([2, 41], [3, 61]))


def test_another_family_gets_another_sampler():
    for family, exact in (
        (pm.Gamma, stats.gamma(5, scale=1 / 2)),
        (pm.InverseGamma, stats.invgamma(5, scale=2)),
    ):
        with pm.Model():
            family("x", 5, 2)
            assert_follows(bp.sample(random_seed=1).posterior["x"], exact)


def test_a_table_replaces_the_data(fitted):
    model = fitted[0]
    trace = bp.sample(model, data=pd.DataFrame({"item": ["B"] * 30, "liked": 0}), random_seed=1)
    assert_follows(trace.posterior["p"], stats.beta(1, [1, 31]))
    assert bp.histogram(trace, "p").mode[1] == 0
    assert len(model["liked"].get_value()) == 103


def test_reduce_false_samples_the_rows(fitted):
    posterior = bp.sample(fitted[0], reduce=False, random_seed=1).posterior
    assert posterior.attrs["reduced"] == ""
    assert_follows(posterior["p"], stats.beta([3, 61], [2, 41]))


def test_a_reduction_that_fails_at_the_draws_is_dropped(fitted, monkeypatch):
    answers = iter([0.0, None])
    monkeypatch.setattr(ReducedLikelihood, "offset", lambda self, points: next(answers))
    attrs = bp.sample(fitted[0], random_seed=1).posterior.attrs
    assert (attrs["reduced"], "was dropped" in attrs["fallback"]) == ("", True)


def test_a_dim_with_one_label_is_sampled_reduced():
    y = np.arange(12.0)
    with pm.Model(coords={"site": ["only"]}):
        pm.Normal("y", pm.Flat("level", dims="site")[np.zeros(12, int)], 1, observed=y)
        posterior = bp.sample(random_seed=1).posterior
    assert (posterior.attrs["sampler"], posterior.attrs["reduced"]) == ("cached nutpie", "y")
    assert_follows(posterior["level"], stats.norm(y.mean(), 12**-0.5))


def test_data_at_a_billion_converge():
    y = 1e9 + np.random.default_rng(0).normal(size=20)
    posterior = bp.sample(measurement(y), random_seed=1).posterior
    assert posterior.attrs["converged"] == 1
    sigma = np.linspace(0.2, 5, 2000)
    density = sigma**-19 * np.exp(-10 * (y - 1e9).var() / sigma**2 - sigma**2 / 200)
    expected = integrate.trapezoid(sigma * density, sigma) / integrate.trapezoid(density, sigma)
    assert float(posterior["sigma"].mean()) == pytest.approx(expected, rel=0.02)
    assert float((posterior["mu"] - y.mean()).mean()) == pytest.approx(0, abs=0.03)


def test_poor_runs_warn_even_when_quiet(fitted):
    with pytest.warns(ConvergenceWarning, match="effective sample size of p"):
        trace = bp.sample(fitted[0], 30, quiet=True, compute_convergence_checks=False, var_names="~p")
    assert trace.posterior.attrs["converged"] == 0
    assert list(trace.posterior.data_vars) == ["odds"]


@short_runs
def test_options_pass_through(fitted):
    options = {"chains": 3, "tune": 150, "nuts": {"max_treedepth": 2}, "discard_tuned_samples": False}
    trace = bp.sample(fitted[0], 200, target_accept=0.99, random_seed=1, **options)
    assert trace.posterior["p"].shape == (3, 200, 2)
    assert trace.warmup_posterior["p"].shape == (3, 150, 2)
    assert trace.sample_stats["depth"].max() == 2
    assert trace.sample_stats["mean_tree_accept"].mean() > 0.95


@short_runs
def test_initvals_choose_the_start():
    start = {"mu": 25.0, "sigma": 1.0}
    trace = bp.sample(
        measurement(np.zeros(5) + np.arange(5)), 10, initvals=start, nuts={"maxdepth": 1}, tune=0
    )
    assert (trace.posterior["mu"][:, 0] > 10).all()


def test_progress_is_shown_on_request(fitted, capsys):
    bp.sample(fitted[0], progressbar=True)
    assert "draws/s" in "".join(capsys.readouterr())
    bp.sample(fitted[0])
    assert capsys.readouterr() == ("", "")


@short_runs
def test_discrete_variables_go_to_pymc_with_the_reduced_likelihood():
    with pm.Model() as model:
        biased = pm.Bernoulli("biased", 0.5)
        pm.Bernoulli("y", 0.5 + 0.1 * biased, observed=np.arange(100) < 56)
    trace = bp.sample(model, 400, chains=2, cores=1, tune=20, random_seed=1, backend="FAST_COMPILE")
    odds = 1.2**56 * 0.8**44
    assert float(trace.posterior["biased"].mean()) == pytest.approx(odds / (1 + odds), abs=0.07)
    assert (trace.posterior.attrs["sampler"], trace.posterior.attrs["reduced"]) == ("pm.sample", "y")
    assert trace.observed_data["y"].sum() == 56


def test_refits_follow_new_outcomes(fitted):
    draws = Refitter(fitted[0]).draw({"y": np.ones(103)}, random_seed=1)
    assert_follows(draws["p"], stats.beta([4, 101], 1))


@pytest.mark.parametrize("is_enabled", [False, True])
def test_the_garbage_collector_is_left_as_it_was(fitted, is_enabled):
    (gc.enable if is_enabled else gc.disable)()
    bp.sample(fitted[0], random_seed=1)
    found = gc.isenabled()
    gc.enable()
    assert found == is_enabled


def test_fractions_behind_a_cast_are_refused():
    model = reviews([2, 6], [1, 4])
    pm.set_data({"liked": np.full(13, 0.9)}, model=model)
    with pytest.raises(ValueError, match=r"'liked' is 0\.9 at position \[0\].*whole number"):
        bp.sample(model)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"draws": 0}, "draws must"),
        ({"chains": 1.5}, "chains must"),
        ({"target_accept": 2}, "target_accept must"),
        ({"var_names": ["odd"]}, "Did you mean 'odds'"),
        ({"return_inferencedata": False}, "DataTree"),
    ],
)
def test_bad_options_are_named(fitted, options, message):
    with pytest.raises(bp.BayesPPLError, match=message):
        bp.sample(fitted[0], **options)


def test_draws_that_would_not_fit_in_memory_are_refused_before_sampling(fitted):
    with pytest.raises(bp.BayesPPLError, match="GB"):
        bp.sample(fitted[0], 10**13)


def test_scalar_gradients_of_a_mixture_match_finite_differences():
    y = np.random.default_rng(0).normal(size=200)
    with pm.Model() as model:
        parts = [pm.Normal.dist(pm.Normal(name, 3), 2) for name in "ab"]
        pm.Mixture("y", [0.5, 0.5], parts, observed=y)

    def logp(means):
        return stats.norm.logpdf(means, 3).sum() + np.log(stats.norm.pdf(y[:, None], means, 2).mean(1)).sum()

    point = np.array([0.0, 1.0])
    value, gradient = CompiledDensity(Parameters(ModelView(model)), {})(point)
    assert value == pytest.approx(logp(point))
    np.testing.assert_allclose(gradient, optimize.approx_fprime(point, logp), rtol=1e-4)


def test_a_normal_cut_on_one_side_has_a_compiled_gradient():
    y = np.array([0.5, 1, 2])
    with pm.Model() as model:
        pm.TruncatedNormal("y", pm.Flat("mu"), pm.math.exp(pm.Flat("log_sd")), lower=0, observed=y)

    def logp(point):
        x = stats.norm(point[0], np.exp(point[1]))
        return (x.logpdf(y) - x.logsf(0)).sum()

    point = np.array([0.3, 0.2])
    value, gradient = CompiledDensity(Parameters(ModelView(model)), {})(point)
    assert value == pytest.approx(logp(point))
    np.testing.assert_allclose(gradient, optimize.approx_fprime(point, logp), rtol=1e-4)


def test_a_compiled_probit_keeps_both_tails():
    with pm.Model() as model:
        pm.Bernoulli("y", pm.math.invprobit(pm.Flat("z")), observed=[0, 1])
    density = CompiledDensity(Parameters(ModelView(model)), {})
    for z in (-12, 0.5, 12):
        value, [slope] = density(np.array([z]))
        tails = stats.norm.logcdf([z, -z])
        assert [value, slope] == pytest.approx([tails.sum(), np.exp(stats.norm.logpdf(z) - tails) @ [1, -1]])


def test_a_compiled_probit_keeps_a_floor_that_the_model_gives_it():
    with pm.Model() as model:
        p = 0.5 + 0.5 * pm.math.erf(pm.Flat("z"))
        pm.Bernoulli("y", pm.math.switch(pm.math.eq(p, 0), 1e-16, p), observed=1)
    value, _ = CompiledDensity(Parameters(ModelView(model)), {})(np.array([-9.0]))
    assert value == pytest.approx(np.log(1e-16))


def test_a_compiled_density_that_is_not_the_models_is_not_used(monkeypatch):
    with pm.Model() as model:
        pm.Binomial("y", 10, pm.Beta("p", 1, 1), observed=7)
    monkeypatch.setattr(CompiledDensity, "__call__", lambda self, point: (0.0, np.zeros(1)))
    attrs = bp.sample(model, random_seed=1).posterior.attrs
    assert (attrs["sampler"], "is not the model's" in attrs["fallback"]) == ("pm.sample", True)


def test_an_outcome_set_to_nan_is_left_out():
    model = reviews([2, 60], [1, 40])
    liked = model["liked"].get_value()
    liked[2:32] = np.nan
    model["liked"].set_value(liked)
    assert_follows(bp.sample(model, random_seed=1).posterior["p"], stats.beta([3, 31], [2, 41]))


@pytest.mark.filterwarnings("ignore:Found dimension named 'sample'")
def test_a_multiindex_labels_draws_that_can_be_saved(tmp_path):
    with pm.Model(coords={"sample": pd.MultiIndex.from_product([["a"], [1, 2]])}) as model:
        pm.Bernoulli("y", pm.Beta("p", 1, 1, dims="sample")[[0, 0, 1, 1]], observed=[1, 1, 0, 1])
    trace = bp.sample(model, random_seed=1)
    trace.to_netcdf(tmp_path / "fit.nc")
    assert_follows(trace.posterior["p"].sel(sample="a, 1"), stats.beta(3, 1))
    assert list(bp.exact(model).draw(10).posterior["sample"]) == ["a, 1", "a, 2"]


def test_threads_are_as_many_as_the_cores_that_the_process_may_use(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    assert Settings().for_nutpie()["cores"] == 1


def test_a_start_that_is_impossible_names_its_variable():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu") * np.array([1, np.nan]), observed=[0, 1])
    with pytest.raises(bp.BayesPPLError, match="'y' has no finite log density"):
        bp.sample(model, nuts_sampler="pymc", backend="FAST_COMPILE", cores=1)
