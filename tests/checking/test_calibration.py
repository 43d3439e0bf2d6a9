import numpy as np
import pymc as pm
import pytest
import xarray as xr

import bayes_ppl as bp
from models import measurement, product_reviews

REVIEWS = product_reviews.model
TRIALS = np.array([3, 100])


def by_formula(weight=1.0, extra=0):
    """The Beta-Binomial update, with the data counted ``weight`` times and ``extra`` good reviews."""

    def infer(outcomes, random_seed):
        good = outcomes["good_reviews"]
        alpha, beta = 1 + extra + weight * good, 1 + weight * (TRIALS - good)
        return {"p": np.random.default_rng(random_seed).beta(alpha, beta, (1, 100, 2))}

    return infer


def test_the_exact_route_is_calibrated(tmp_path):
    result = bp.calibrate(measurement.model, 300, random_seed=0)
    result.assert_agrees()
    assert result.table.index.tolist() == ["variance", "weight", "log likelihood"]
    np.testing.assert_allclose(bp.summary(result, 0.5)["eti50_coverage"], 0.5, atol=0.1)
    result.ranks.to_netcdf(tmp_path / "ranks.nc")
    assert xr.load_datatree(tmp_path / "ranks.nc").equals(result.ranks)
    assert result.table["z"].notna().all()
    title = result.plot().viz["figure"].item().axes[0].get_title()
    assert title == f"variance: agree, p = {result.table['p_value'].iloc[0]:.3g}"


def test_true_values_that_round_to_a_bound_rank_uniformly():
    with pm.Model() as model:
        pm.Binomial("y", 10, pm.Beta("p", 0.01, 0.01), observed=10)
    bp.calibrate(model, 300, random_seed=0).assert_agrees()


def test_the_sampler_is_calibrated():
    bp.calibrate(REVIEWS, 40, method="sample", draws=200, tune=200, random_seed=0).assert_agrees()


def test_a_right_inference_of_ones_own_passes():
    bp.calibrate(REVIEWS, method=by_formula(), random_seed=0).assert_agrees()


@pytest.mark.parametrize(
    ("wrong", "reason"),
    [
        (by_formula(weight=np.array([1, 2])), r"p\[B\] is too narrow"),
        (by_formula(extra=2), r"p\[A\] is too high"),
        (by_formula(weight=0), "data or dependence are ignored"),
    ],
)
def test_a_wrong_inference_fails(wrong, reason):
    with pytest.raises(AssertionError, match=f"disagree.*{reason}"):
        bp.calibrate(REVIEWS, method=wrong, random_seed=0).assert_agrees()


def test_many_refusals_are_inconclusive():
    def choosy(outcomes, random_seed):
        if outcomes["good_reviews"][0] == 0:
            raise bp.NotConjugateError("No good reviews.")
        return by_formula()(outcomes, random_seed)

    result = bp.calibrate(REVIEWS, 100, method=choosy, random_seed=0)
    assert result.verdict == "inconclusive"
    assert "No good reviews." in result.reason


def test_a_model_that_cannot_be_simulated_is_refused():
    with pm.Model() as flat:
        pm.Normal("y", pm.Flat("mu"), 1, observed=[1.0, 2.0])
    with pm.Model() as tilted:
        pm.Potential("tilt", -(pm.Normal("mu") ** 2))
    with pytest.raises(ValueError, match="Priors must be proper"):
        bp.calibrate(flat)
    with pytest.raises(ValueError, match="would ignore 'tilt'"):
        bp.calibrate(tilted, method="sample")
