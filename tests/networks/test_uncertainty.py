import itertools
import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import special, stats

import bayes_ppl as bp
from models.asia import network as asia
from models.sprinkler import network as sprinkler
from tests.networks.oracle import (
    enumerate_joint,
    margin,
    random_network,
    random_states,
    root_with_children,
    with_gaps,
)

PAIR = bp.BayesianNetwork(
    {"a": ["x", "y"], "b": ["u", "v", "w"]},
    {"b": ["a"]},
    {"a": [0.5, 0.5], "b": {"x": [0.2, 0.3, 0.5], "y": [0.6, 0.4, 0]}},
)
ROWS = pd.DataFrame({"a": list("xxxxxxyyy"), "b": list("uuuvvwuvv")})


def first_state(tree):
    (values,) = tree.posterior.data_vars.values()
    return values.to_numpy()[..., 0].ravel()


def assert_follows(draws, law):
    assert stats.kstest(draws, law.cdf).pvalue > 1e-3


def assert_same_moments(draws, reference, weights=None, effective=None):
    for power in (1, 2):
        error = (draws**power).std(axis=0) * np.sqrt(1 / (effective or len(draws)) + 1 / len(reference))
        gap = (draws**power).mean(axis=0) - np.average(reference**power, axis=0, weights=weights)
        assert (np.abs(gap) <= 5 * error + 1e-12).all()


@pytest.mark.parametrize(
    "given", [{"evidence": {"a": "x"}}, {"do": {"a": "x"}}, {"soft_evidence": {"a": [2, 0]}}]
)
def test_one_row_of_a_table_is_a_known_beta(given):
    assert_follows(first_state(PAIR.fit(ROWS).query_posterior("b", **given, random_seed=1)), stats.beta(4, 5))


@pytest.mark.parametrize("weight", [6, 0.1])
def test_against_the_arrow_is_a_known_beta_under_bdeu(weight):
    """BDeu makes the joint table Dirichlet, so any conditional is one too."""
    tree = PAIR.fit(ROWS, prior="bdeu", weight=weight).query_posterior("a", {"b": "u"}, random_seed=2)
    assert_follows(first_state(tree), stats.beta(3 + weight / 6, 1 + weight / 6))


def test_probabilities_too_small_for_floats_are_still_compared():
    fitted = PAIR.fit(ROWS[ROWS.b != "w"], prior="bdeu", weight=6e-4)
    draws = first_state(fitted.query_posterior("a", {"b": "w"}, random_seed=3))
    # Beta(1e-4, 1e-4) is all but a fair coin.
    assert np.mean(np.minimum(draws, 1 - draws) < 1e-6) > 0.99
    assert draws.mean() == pytest.approx(0.5, abs=5 * 0.5 / np.sqrt(len(draws)))


def test_zeros_of_a_prior_network_stay_zero():
    fitted = PAIR.fit(ROWS, prior=PAIR, weight=10)
    assert (first_state(fitted.query_posterior("a", {"b": "w"}, draws=50)) == 1).all()
    with pytest.raises(bp.ImpossibleEvidenceError):
        fitted.query_posterior("a", {"a": "y", "b": "w"})


@pytest.mark.parametrize("seed", range(8))
def test_random_networks_against_enumeration_of_drawn_tables(seed):
    rng = np.random.default_rng(seed)
    network = random_network(rng, 5)
    fitted = network.fit(network.simulate(15, random_seed=rng))
    evidence, targets = random_states(rng, network, seed % 4), list(random_states(rng, network, 1 + seed % 2))
    drawn = {
        name: np.stack([rng.dirichlet(row, 600) for row in fitted.counts(name).to_numpy()], axis=1)
        for name in network.nodes
    }
    joints = [
        enumerate_joint(
            fitted, evidence, tables={n: t[k].reshape(fitted.nodes[n].table.shape) for n, t in drawn.items()}
        )
        for k in range(600)
    ]
    (draws,) = fitted.query_posterior(targets, evidence, 600, random_seed=rng).posterior.data_vars.values()
    assert_same_moments(draws.to_numpy()[0], np.array([margin(fitted, joint, targets) for joint in joints]))
    marginals = np.array(
        [np.concatenate([margin(fitted, joint, [n]) for n in network.nodes]) for joint in joints]
    )
    intervals = fitted.marginal_intervals(evidence, ci_prob=0.5, ci_kind="eti", random_seed=rng)
    varies = marginals.std(axis=0) > 1e-9
    inside = (marginals >= intervals["lower"].to_numpy()) & (marginals <= intervals["upper"].to_numpy())
    assert_allclose(inside.mean(axis=0)[varies], 0.5, atol=0.12)
    assert_allclose(intervals["mean"], marginals.mean(axis=0), atol=0.06)


def test_gaps_widen_the_interval_to_that_of_the_rows_that_inform_it():
    """Rows without ``b`` say nothing of its table, though EM counts them in it."""
    fitted = PAIR.fit(pd.concat([ROWS, pd.DataFrame({"a": ["x"] * 12, "b": None})]))
    assert fitted.counts("b").loc["x"].sum() == pytest.approx(21)
    assert_follows(
        first_state(fitted.query_posterior("b", {"a": "x"}, 3000, random_seed=4))[::10], stats.beta(4, 5)
    )


def test_gaps_against_the_mixture_over_every_completion():
    rng, unknown_a = np.random.default_rng(5), "uuvwww"
    fitted = PAIR.fit(pd.concat([ROWS, pd.DataFrame({"a": None, "b": list(unknown_a)})]))
    base = pd.crosstab(ROWS.a, ROWS.b).to_numpy()
    reference, weights = [], []
    for completion in itertools.product(range(2), repeat=len(unknown_a)):
        counts = base.copy()
        np.add.at(counts, (list(completion), ["uvw".index(b) for b in unknown_a]), 1)
        rows = [1 + counts.sum(axis=1), *(1 + counts)]
        weights += [
            np.exp(sum(special.gammaln(row).sum() - special.gammaln(row.sum()) for row in rows))
        ] * 500
        a, given_x, given_y = (rng.dirichlet(row, 500) for row in rows)
        reference += list(1 / (1 + a[:, 1] * given_y[:, 2] / (a[:, 0] * given_x[:, 2])))
    draws = first_state(fitted.query_posterior("a", {"b": "w"}, 1500, chains=2, random_seed=rng))
    assert_same_moments(draws, np.array(reference), weights, effective=len(draws) / 3)


def test_against_pymc_with_gaps():
    import pymc as pm

    with pm.Model():
        # P(a=x), P(b=u | x) and P(b=u | y), with the other two states of b merged.
        p = pm.Beta("p", 1, [1, 2, 2])
        pm.Binomial("complete", [9, 6, 3], p, observed=[6, 3, 1])
        pm.Binomial("without_a", 8, p[0] * p[1] + (1 - p[0]) * p[2], observed=8)
        # Interpreting so small a graph is quicker than compiling it.
        step = pm.NUTS(compile_kwargs={"mode": "FAST_COMPILE"})
        trace = pm.sample(
            700,
            tune=200,
            chains=1,
            step=step,
            random_seed=6,
            progressbar=False,
            compute_convergence_checks=False,
        )
    x, given_x, given_y = trace.posterior["p"].to_numpy()[0].T
    fitted = PAIR.fit(pd.concat([ROWS, pd.DataFrame({"a": None, "b": ["u"] * 8})]))
    ours = first_state(fitted.query_posterior("a", {"b": "u"}, 2000, random_seed=7))
    assert_same_moments(ours, x * given_x / (x * given_x + (1 - x) * given_y), effective=500)


def test_long_rows_with_gaps_do_not_underflow():
    network, _ = root_with_children([(0.2, 0.8)] * 1500)
    rows = network.simulate(30, random_seed=8)
    labels = rows["root"].copy()
    rows.loc[20:, "root"] = None
    assert network.score_samples(rows).max() < np.log(1e-300)
    fitted = network.fit(rows)
    assert_allclose(fitted.counts("root").iloc[0], 1 + labels.value_counts(sort=False))
    assert_follows(
        first_state(fitted.query_posterior("root", draws=200, random_seed=9)),
        stats.beta(*fitted.counts("root").iloc[0]),
    )


def test_a_chain_that_barely_moves_says_so():
    fitted = PAIR.fit(pd.concat([ROWS, pd.DataFrame({"a": None, "b": ["u", "v", "w"] * 700})]))
    with pytest.warns(RuntimeWarning, match="worth only"):
        fitted.query_posterior("a", draws=300, random_seed=1)


def test_layout_seed_summary_and_saving(tmp_path):
    fitted = sprinkler.fit(sprinkler.simulate(200, random_seed=0))
    tree = fitted.query_posterior("rain", {"wet": "yes"}, draws=1501, chains=2, random_seed=1)
    assert dict(tree.posterior["rain"].sizes) == {"chain": 2, "draw": 1501, "state": 2}
    assert tree.identical(fitted.query_posterior("rain", {"wet": "yes"}, draws=1501, chains=2, random_seed=1))
    assert len(np.unique(first_state(tree))) == 3002
    assert list(bp.summary(tree).index) == ["rain[yes]", "rain[no]"]
    tree.to_netcdf(tmp_path / "draws.nc", engine="h5netcdf")
    assert xr.load_datatree(tmp_path / "draws.nc", engine="h5netcdf").equals(tree)


@pytest.mark.parametrize("gaps", [0, 0.05])
@pytest.mark.parametrize("prior", [{}, {"prior": "bdeu", "weight": 0.01}])
def test_one_seed_gives_the_same_tables_whatever_is_asked(gaps, prior):
    """Only then do the laws of probability hold between the answers, draw by draw."""
    rows = with_gaps(asia.simulate(300, random_seed=0), gaps, np.random.default_rng(0))
    fitted = asia.fit(rows, **prior)

    def ask(target, draws=1500, **given):
        return first_state(fitted.query_posterior(target, draws=draws, **given, random_seed=1))

    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        smoke, dysp, both = ask("smoke"), ask("dysp"), ask(["smoke", "dysp"])[::2]
        assert_allclose(ask("smoke", evidence={"dysp": "yes"}) * dysp, both)
        assert_allclose(ask("dysp", do={"smoke": "yes"}) * smoke, both)
        assert fitted.marginal_intervals(draws=1500, random_seed=1)["mean"]["dysp", "yes"] == pytest.approx(
            dysp.mean()
        )
        fitted.memory_limit = 100_000  # Smaller batches.
        assert_allclose(ask("dysp", draws=600), dysp[:600])
    assert len(np.unique(smoke)) == len(smoke)  # No run of draws repeats another's random numbers.


def test_an_effect_is_the_difference_of_two_known_betas():
    draws = first_state(PAIR.fit(ROWS).effect("b", {"a": "x"}, versus={"a": "y"}, random_seed=1))
    rng = np.random.default_rng(2)
    assert stats.ks_2samp(draws, rng.beta(4, 5, 20_000) - rng.beta(2, 4, 20_000)).pvalue > 1e-3


def test_both_sides_of_an_effect_share_their_tables():
    fitted = asia.fit(asia.simulate(300, random_seed=0))
    tree = fitted.effect("dysp", do={"asia": "no"}, chains=2, random_seed=1)
    sides = [fitted.query_posterior("dysp", do=do, chains=2, random_seed=1) for do in ({"asia": "no"}, None)]
    assert_allclose(first_state(tree), first_state(sides[0]) - first_state(sides[1]), atol=1e-15)
    assert np.abs(np.quantile(first_state(tree), [0.05, 0.95])).max() < 0.005
    assert list(bp.summary(tree).index) == ["dysp[yes]", "dysp[no]"]
    assert_allclose(first_state(fitted.effect("smoke", do={"lung": "no"}, draws=50)), 0, atol=1e-15)


def test_without_a_posterior_an_effect_is_the_plain_difference():
    effect = sprinkler.effect("wet", {"sprinkler": "on"}, {"sprinkler": "off"}, {"rain": "yes"})
    assert effect.to_dict() == pytest.approx({"yes": 0.09, "no": -0.09})
    assert PAIR.fit(ROWS, pseudo_count=0).effect("b", {"a": "x"})["u"] == pytest.approx(3 / 6 - 4 / 9)
    with pytest.raises(ValueError, match="needs an intervention"):
        sprinkler.effect("wet", {})


def test_everything_observed_leaves_nothing_uncertain():
    intervals = PAIR.fit(ROWS).marginal_intervals({"a": "y", "b": "v"}, draws=20)
    assert intervals["lower"].tolist() == intervals["upper"].tolist() == [0, 1, 0, 1, 0]


@pytest.mark.parametrize("name", ["state", "draw", "in/out"])
def test_names_that_xarray_reserves(name):
    fitted = bp.BayesianNetwork.learn([], {name: [1, "two"]}, states={name: [1, "two"]})
    assert first_state(fitted.query_posterior(name, draws=5)).shape == (5,)


def test_refusals():
    with pytest.raises(ValueError, match="Call fit first"):
        PAIR.query_posterior("a")
    with pytest.raises(ValueError, match="Maximum likelihood gives no posterior"):
        PAIR.fit(ROWS, pseudo_count=0).query_posterior("a")
    with pytest.raises(ValueError, match="draws must be a whole number"):
        PAIR.fit(ROWS).query_posterior("a", draws=0)
    with pytest.raises(ValueError, match="memory limit"):
        PAIR.fit(ROWS).query_posterior("a", draws=10**12)
