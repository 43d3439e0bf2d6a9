"""Model checks as tests. Copy this file, import your own models, and run pytest."""

import bayes_ppl as bp
from models.flaws import model, poisson


def test_the_sampler_finds_the_exact_posterior():
    bp.check(model, random_seed=1).assert_agrees()


def test_the_model_could_have_produced_the_data():
    bp.predictive_check(model, random_seed=1).assert_agrees()


def test_the_data_favour_the_model_over_a_simpler_one():
    assert bp.bayes_factor(model, poisson) > 10
    assert bp.exact(model).loo().elpd > bp.exact(poisson).loo().elpd


def test_the_sampler_is_calibrated():
    bp.calibrate(model, method="sample", simulations=100, random_seed=1).assert_agrees()
