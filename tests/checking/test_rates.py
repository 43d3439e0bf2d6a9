"""False alarms and power, on fewer runs than the benchmark has."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bayes_ppl as bp
from benchmarks.chains import metropolis
from tests.checking.cases import normal_chains, prior_only

SHAPES = {
    "normal": (pm.Normal, (1e9, 1), stats.norm(1e9, 1)),
    "tied at one": (pm.Beta, (10.01, 0.01), stats.beta(10.01, 0.01)),
    "tied at zero": (pm.Gamma, (0.001, 0.001), stats.gamma(0.001, scale=1000)),
    "U-shaped": (pm.Beta, (0.1, 0.1), stats.beta(0.1, 0.1)),
    "no mean": (pm.InverseGamma, (0.5, 1), stats.invgamma(0.5)),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_right_draws_agree(shape):
    family, parameters, peer = SHAPES[shape]
    posterior, rng = prior_only(family, *parameters), np.random.default_rng(0)
    verdicts = [bp.check(posterior, {"x": peer.rvs((4, 500), rng)}).verdict for _ in range(20)]
    assert verdicts.count("agree") >= 19


def test_p_values_of_sticky_chains_are_not_too_small():
    posterior = prior_only(pm.Normal, 0, 1)
    runs = metropolis(np.random.default_rng(0), (100,), step=1.0)
    p = np.array([bp.check(posterior, {"x": runs[..., i]}).table["p_value"].item() for i in range(100)])
    assert (p < 0.005).sum() <= 2
    assert (p < 0.2).mean() < 0.2


@pytest.mark.parametrize("stored_as", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("family", "parameters", "peer"), [SHAPES["tied at one"], (pm.Normal, (1e4, 2e-3), stats.norm(1e4, 2e-3))]
)
def test_single_precision_draws_are_compared_at_their_resolution(family, parameters, peer, stored_as):
    draws = peer.rvs((4, 20_000), np.random.default_rng(1)).astype(np.float32).astype(stored_as)
    bp.check(prior_only(family, *parameters), {"x": draws}).assert_agrees()


def test_a_posterior_finer_than_the_draws_is_inconclusive():
    draws = np.float32(1e9 + normal_chains(0))
    assert bp.check(prior_only(pm.Normal, 1e9, 1), {"x": draws}).verdict == "inconclusive"


def test_a_thousand_parameters_agree_and_one_wrong_one_is_found():
    posterior, draws = prior_only(pm.Normal, 0, 1, shape=1000), normal_chains(0, (1000,))
    result = bp.check(posterior, {"x": draws})
    assert result.table["r_hat"].max() > 1.005
    result.assert_agrees()
    draws[..., 777] += 0.3
    result = bp.check(posterior, {"x": draws})
    assert result.table.index[result.table["verdict"] != "agree"].tolist() == ["x[777]"]
    assert "x[777]" in repr(result).split("Verdict")[0]


@pytest.mark.parametrize(("shift", "scale", "statistic"), [(0.15, 1, "mean"), (0, 0.88, "spread")])
def test_small_errors_in_one_of_ten_are_caught(shift, scale, statistic):
    posterior, found = prior_only(pm.Normal, 0, 1, shape=10), []
    for seed in range(20):
        draws = normal_chains(seed, (10,))
        draws[..., 3] = draws[..., 3] * scale + shift
        result = bp.check(posterior, {"x": draws})
        found.append((result.verdict, result.parameter, result.statistic))
    assert found.count(("disagree", "x[3]", statistic)) >= 18


def test_the_stated_unseen_errors_are_at_the_edge_of_detection():
    posterior = prior_only(pm.Normal, 0, 1)
    right = bp.check(posterior, {"x": normal_chains(0)})

    def caught(shift=0, scale=1):
        runs = (normal_chains(seed) * scale + shift for seed in range(25))
        return np.mean([bp.check(posterior, {"x": draws}).verdict == "disagree" for draws in runs])

    assert caught(shift=right.unseen_shift) >= 0.75 > 0.4 >= caught(shift=right.unseen_shift / 2)
    assert caught(scale=1 + right.unseen_spread) >= 0.75 > 0.4 >= caught(scale=1 + right.unseen_spread / 2)


def test_the_right_mean_with_the_wrong_spread_disagrees():
    result = bp.check(prior_only(pm.Beta, 3, 2), {"x": np.random.default_rng(0).beta(6, 4, (4, 1000))})
    assert (result.verdict, result.statistic) == ("disagree", "spread")
    assert "too narrow" in result.reason


def test_the_right_mean_and_spread_with_the_wrong_shape_disagrees():
    draws = np.random.default_rng(0).uniform(-np.sqrt(3), np.sqrt(3), (4, 1000))
    result = bp.check(prior_only(pm.Normal, 0, 1), {"x": draws})
    assert result.verdict == "disagree"
    assert "quantile" in result.statistic


def test_a_missing_tail_disagrees():
    draws = special.ndtri(0.02 + 0.98 * special.ndtr(normal_chains(0)))
    assert bp.check(prior_only(pm.Normal, 0, 1), {"x": draws}).verdict == "disagree"
