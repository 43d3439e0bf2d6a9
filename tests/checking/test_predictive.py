import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import bayes_ppl as bp
from models import die, product_reviews
from tests.checking.cases import review_draws

RNG = np.random.default_rng(0)


def poisson(counts, exposure=1.0):
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 2, 0.5) * exposure, observed=counts)
    return model


def test_overdispersed_counts_are_flagged_and_poisson_ones_are_not():
    bp.predictive_check(poisson(RNG.poisson(6, 200)), random_seed=0).assert_agrees()
    result = bp.predictive_check(poisson(RNG.negative_binomial(3, 1 / 3, 200)), random_seed=0)
    assert result.verdict == "disagree"
    assert ("y", "sd") in result.flagged
    assert ("y", "mean") not in result.flagged


def test_overdispersion_is_flagged_behind_unequal_exposures():
    exposure = np.tile([1.0, 2.0, 3.0, 30.0], 75)
    counts = RNG.poisson(5 * exposure * RNG.gamma(3, 1 / 3, 300) ** (exposure < 10))
    assert ("y", "misfit") in bp.predictive_check(poisson(counts, exposure), random_seed=0).flagged


@pytest.mark.parametrize(("group", "shape", "rate"), [("prior", 2, 0.5), ("posterior", 14, 3.5)])
def test_tail_probabilities_match_the_negative_binomial(group, shape, rate):
    result = bp.predictive_check(poisson([3, 4, 5]), group=group, statistics={"total": np.sum}, random_seed=0)
    total, row = stats.nbinom(shape, rate / (rate + 3)), result.table.loc["y", "total"]
    assert row["p_lower"] == pytest.approx(total.cdf(12), abs=0.04)
    assert row["p_upper"] == pytest.approx(total.sf(11), abs=0.04)
    assert bp.summary(result).loc[("y", "total"), "sd"] == pytest.approx(total.std(), rel=0.1)


def test_large_data_sets_are_independent_and_the_same_on_any_number_of_cores(monkeypatch):
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 2, 0.5), observed=np.ones(20_000, int))
    rates = np.linspace(1, 3, 200)

    def simulated(cores):
        monkeypatch.setattr("bayes_ppl.threads._default_workers", lambda: cores)
        result = bp.predictive_check(model, {"rate": rates[None]}, draws=200, statistics="max", random_seed=0)
        return result.draws["posterior_predictive"]["y"].to_numpy()[0]

    sets = simulated(3)
    np.testing.assert_array_equal(sets, simulated(1))
    assert stats.kstest((sets.mean(axis=1) - rates) / np.sqrt(rates / 20_000), "norm").pvalue > 0.001
    assert np.abs(np.corrcoef(sets[:, :5000]) - np.eye(200)).max() < 0.08


def test_a_given_trace_is_the_one_simulated_from():
    model = product_reviews.model
    bp.predictive_check(model, {"p": review_draws()}, draws=400, random_seed=0).assert_agrees()
    assert bp.predictive_check(model, {"p": review_draws() / 3}, draws=400).verdict == "disagree"


def test_a_posterior_stands_for_its_model_and_new_rows_are_held_out():
    with pm.Model() as model:
        pm.Poisson(
            "y", pm.Gamma("rate", 2, 0.5), observed=pm.Data("counts", [3, 4, 5], dims="row"), dims="row"
        )
    posterior, far = bp.exact(model), {"counts": [30, 32, 28, 31]}
    result = bp.predictive_check(posterior, draws=200, random_seed=0)
    assert (result.verdict, result.method) == ("agree", "closed form")
    assert bp.predictive_check(posterior, data=far, draws=200, random_seed=0).verdict == "disagree"
    bp.calibrate(posterior, 50, random_seed=0).assert_agrees()
    bp.check(posterior, random_seed=0).assert_agrees()
    with pytest.raises(ValueError, match="needs the rows"):
        bp.predictive_check(bp.exact(model, data=[far, far]))


def test_missing_outcomes_are_left_out():
    with pm.Model() as model:
        y = pm.Data("y", [1.0, 2.0, 3.0], dims="row")
        pm.Normal("seen", pm.Normal("mu", 0, 10), 1, observed=y, dims="row")
    result = bp.predictive_check(model, data={"y": [1.0, np.nan, 2.0, 3.0]}, draws=200, random_seed=0)
    assert result.table.loc[("seen", "mean"), "observed"] == 2


def test_a_chosen_variable_is_simulated_with_the_outcomes_that_it_depends_on():
    with pm.Model(coords={"row": list("abc")}) as model:
        x = pm.Normal("x", pm.Normal("mu"), 1, observed=[1.0, 2.0, 3.0], dims="row")
        pm.Normal("y", x, 0.1, observed=[1.0, 2.0, 3.0], dims="row")
    draws = bp.predictive_check(model, {"mu": np.zeros((1, 200))}, var_names="y", random_seed=0).draws
    assert draws["posterior_predictive"]["y"].std() == pytest.approx(1, abs=0.1)
    assert draws["observed_data"]["y"].sel(row="b") == 2


def test_the_draws_save_and_plot(tmp_path):
    result = bp.predictive_check(die.model, draws=200, random_seed=0)
    result.draws.to_netcdf(tmp_path / "draws.nc")
    assert xr.load_datatree(tmp_path / "draws.nc").equals(result.draws)
    legend = result.plot().viz["figure"].item().axes[0].get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["simulated", "observed"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"statistics": "meen"}, "Did you mean 'mean'"),
        ({"statistics": np.sort}, "must return one number"),
        ({"var_names": "z"}, "Unknown observed variable"),
        ({"group": "predictive"}, "group must be"),
        ({"draws": 10}, "at least 200"),
        ({"draws": 10**9}, "exceed the limit"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        bp.predictive_check(poisson([3, 4, 5]), **{"draws": 200, **options})
