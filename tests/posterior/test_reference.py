"""Weighted references, held against exact posteriors, grids and long runs of NUTS."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import bayes_ppl as bp
from bayes_ppl.conjugate.distributions.empirical import Empirical
from bayes_ppl.posterior.integrators.importance.flows import fit_flows
from bayes_ppl.posterior.integrators.importance.proposal import Proposal
from benchmarks import hard_models
from models import eight_schools, hierarchical_reviews, product_reviews

WEIGHTED = {"method": "importance sampling", "ess": 2000, "random_seed": 0}
RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 4))
FLAGS = RNG.logistic(size=60) < X @ [1, -1, 0, 0.5]


def logistic(rows=slice(None)):
    with pm.Model() as model:
        logit = pm.Data("x", X[rows]) @ pm.Normal("b", 0, 2, shape=4)
        pm.Bernoulli("y", logit_p=logit, observed=pm.Data("flag", FLAGS[rows] * 1))
    return model


def assert_near(marginal, mean, sd):
    assert np.all(abs(marginal.mean() - mean) < 4 * marginal.error * sd)
    np.testing.assert_allclose(marginal.std(), sd, rtol=0.1)


def test_an_exact_posterior_is_preferred():
    posterior = bp.reference(product_reviews.model)
    assert isinstance(posterior, bp.ExactPosterior)
    assert (posterior.method, posterior.error, posterior.ess) == ("closed form", 0, np.inf)


@pytest.mark.parametrize("module", [product_reviews, eight_schools, hierarchical_reviews])
def test_forced_weights_match_the_exact_posterior(module):
    exact, weighted = bp.exact(module.model), bp.reference(module.model, **WEIGHTED)
    assert weighted.method == "importance sampling" and not isinstance(weighted, bp.ExactPosterior)
    assert abs(weighted.log_evidence - exact.log_evidence) < 4 * weighted.log_evidence_error
    for name in exact.parameters:
        np.testing.assert_allclose(exact[name].cdf(weighted[name].ppf(0.3)), 0.3, atol=0.04)


def test_stated_errors_cover_the_truth():
    truth, covered = bp.exact(eight_schools.model)["tau"], []
    for seed in range(30):
        posterior = bp.reference(eight_schools.model, **WEIGHTED | {"random_seed": seed})
        covered.append(abs(posterior["tau"].mean() - truth.mean()) < 1.96 * posterior.error * truth.std())
    assert np.mean(covered) >= 0.9


@pytest.mark.parametrize("name", ["wells", "gp_poisson", "seeds", "election88"])
def test_long_runs_of_nuts_are_matched(shared, name):
    model, nuts = hard_models.load(shared, name)
    posterior = bp.reference(model, random_seed=0, ess=2000)
    for variable, run in nuts.items():
        error = np.sqrt(posterior.error**2 + 1 / np.array(run["ess"]))
        assert np.all(abs(posterior[variable].mean() - run["mean"]) < 4 * error * run["sd"])
        np.testing.assert_allclose(posterior[variable].std(), run["sd"], rtol=0.15)


@pytest.mark.parametrize("many_groups", [10, 100], ids=["a rule for each group", "laplace"])
@pytest.mark.parametrize("centred", [False, True])
def test_group_effects_match_a_grid(centred, many_groups, monkeypatch):
    monkeypatch.setattr("bayes_ppl.posterior.weighting._MANY_GROUPS", many_groups)
    hits = np.random.default_rng(1).binomial(4, special.expit(np.random.default_rng(2).normal(size=40)))
    sd, z = np.linspace(0.005, 5, 500)[:, None], np.linspace(-7, 7, 281)
    by_node = stats.binom.pmf(hits[:, None, None], 4, special.expit(sd * z)) * stats.norm.pdf(z) * 0.05
    joint = stats.halfnorm.pdf(sd[:, 0]) * by_node.sum(axis=2).prod(axis=0)
    weights = joint / joint.sum()
    first = [weights @ ((by_node[0] * (sd * z) ** k).sum(axis=1) / by_node[0].sum(axis=1)) for k in (1, 2)]
    with pm.Model():
        scale = pm.HalfNormal("sd")
        effect = pm.Normal("e", 0, scale, shape=40) if centred else scale * pm.Normal("z", shape=40)
        pm.Binomial("y", 4, logit_p=effect, observed=hits)
        posterior = bp.reference(**WEIGHTED)
    mean = weights @ sd[:, 0]
    assert_near(posterior["sd"], mean, np.sqrt(weights @ (sd[:, 0] - mean) ** 2))
    assert posterior.log_evidence == pytest.approx(np.log(joint.sum() * (sd[1, 0] - sd[0, 0])), abs=0.05)
    drawn = posterior.draw_values(4000, 1)
    effects = drawn["e"][:, 0] if centred else drawn["sd"] * drawn["z"][:, 0]
    assert [effects.mean(), (effects**2).mean()] == pytest.approx(first, abs=0.1)


def test_a_laplace_stand_in_has_the_evidence_of_the_true_likelihood():
    """Counts on a short random walk, against the mean likelihood of prior draws."""
    counts, rng = np.array([1, 0, 2, 1, 3, 2, 4, 2, 1, 2, 3, 1]), np.random.default_rng(0)
    scales = abs(rng.normal(0, 0.3, 200_000))
    paths = np.cumsum(scales[:, None] * rng.standard_normal((len(scales), 12)), axis=1)
    likelihoods = np.exp(stats.poisson.logpmf(counts, np.exp(paths)).sum(axis=1))
    with pm.Model():
        path = pt.cumsum(pm.HalfNormal("sd", 0.3) * pm.Normal("z", shape=12))
        pm.Poisson("y", pt.exp(path), observed=counts)
        posterior = bp.reference(**WEIGHTED)
    assert posterior.log_evidence == pytest.approx(np.log(likelihoods.mean()), abs=0.06)
    assert posterior["sd"].mean() == pytest.approx(likelihoods @ scales / likelihoods.sum(), abs=0.012)


def test_every_labelling_of_a_mixture_gets_its_share():
    y = np.random.default_rng(0).normal([-4, 0, 4], 1, (20, 3)).ravel()
    with pm.Model():
        pm.NormalMixture("y", pm.Dirichlet("w", np.full(3, 4.0)), pm.Normal("mu", 0, 5, shape=3), observed=y)
        posterior = bp.reference(**WEIGHTED)
    orders = np.argsort(posterior.draw_values(6000, 0)["mu"], axis=1)
    np.testing.assert_allclose(np.unique(orders, axis=0, return_counts=True)[1], [1000] * 6, rtol=0.25)
    np.testing.assert_allclose(posterior["w"].mean(), 1 / 3, atol=0.01)


def separated():
    pm.Bernoulli("y", logit_p=X @ pm.Flat("b", shape=4), observed=X[:, 0] > 0)


def beyond_floats():
    pm.Potential("tie", -pt.sum((pm.Beta("p", 1, 0.05, shape=4) - 1) ** 2))


def many_peaks():
    pm.Potential("waves", 20 * pt.cos(10 * pm.Normal("x", shape=4)).sum())


@pytest.mark.parametrize("declare", [separated, beyond_floats, many_peaks])
def test_what_cannot_be_vouched_for_is_refused(declare):
    with pm.Model(), pytest.raises(bp.NotConjugateError, match=r"improper|Importance sampling fails, as"):
        declare()
        bp.reference(ess=1000, random_seed=0)


def test_an_improper_posterior_is_not_handed_to_the_sampler():
    with pm.Model(), pytest.raises(bp.NotConjugateError, match=r"^The posterior is improper"):
        pm.Bernoulli("y", logit_p=pm.Flat("a"), observed=[1, 1])
        bp.reference()


def test_the_time_budget_is_kept():
    with pytest.raises(bp.NotConjugateError, match="max_seconds"):
        bp.reference(logistic(), max_seconds=1e-9)


def test_draws_on_a_missed_peak_discredit_the_reference_and_not_the_draws():
    with pm.Model():
        x = pm.Normal("x", shape=4)
        pm.Potential("needle", pt.softplus(60 - pt.sum((x - 2.5) ** 2) / 2e-6))
        posterior = bp.reference(**WEIGHTED)
    assert posterior.checked_against(posterior.draw_values(1000, 0)) is posterior
    with pytest.raises(bp.NotConjugateError, match="missed"):
        posterior.checked_against({"x": np.random.default_rng(0).normal(2.5, 1e-3, (1000, 4))})


def test_it_updates_saves_and_leaves_one_out(tmp_path):
    model = logistic(slice(30))
    updated = bp.reference(model, **WEIGHTED).update({"x": X[30:], "flag": FLAGS[30:] * 1})
    whole = bp.reference(logistic(), **WEIGHTED)
    np.testing.assert_allclose(updated["b"].mean(), whole["b"].mean())
    updated.save(tmp_path / "posterior.nc")
    np.testing.assert_array_equal(bp.load(tmp_path / "posterior.nc", model)["b"].mean(), updated["b"].mean())
    without_last = bp.reference(logistic(slice(59)), **WEIGHTED)
    assert whole.loo().elpd_i[-1] == pytest.approx(whole.log_evidence - without_last.log_evidence, abs=0.08)


def test_a_warped_proposal_has_the_density_of_its_draws():
    rng = np.random.default_rng(0)
    scale = np.log(rng.gamma(4, size=3000))
    points = np.column_stack([scale, rng.normal(scale**2, np.exp(scale / 2))])
    *_, warps = fit_flows(points, np.full(3000, 1 / 3000), np.array([0]))
    proposal = Proposal(np.array([0.3, 0.7]), np.array([[0.0, 1], [1, 0]]), np.array([np.eye(2)] * 2), warps)
    drawn = proposal.draw(40_000, rng)
    normal = stats.multivariate_normal([1.3, 2], [0.1, 1])
    assert np.exp(normal.logpdf(drawn) - proposal.log_density(drawn)).mean() == pytest.approx(1, abs=0.03)


def test_weighted_draws_describe_their_distribution():
    draws, truth = np.random.default_rng(0).exponential(4, (60_000, 1)), stats.gamma(3)
    weights = truth.pdf(draws[:, 0]) / stats.expon.pdf(draws[:, 0], scale=4)
    marginal = Empirical(draws, weights / weights.sum(), (0, np.inf))
    assert_near(marginal, 3, np.sqrt(3))
    x, q = np.array([[1.0], [2], [5]]), np.array([[0], [0.1], [0.9]])
    np.testing.assert_allclose(marginal.cdf(x), truth.cdf(x), atol=0.01)
    np.testing.assert_allclose(marginal.pdf(x), truth.pdf(x), atol=0.02)
    np.testing.assert_allclose(marginal.ppf(q), truth.ppf(q), rtol=0.02)
    assert marginal.mode() == pytest.approx(2, abs=0.3)
    [(lower, upper)] = marginal.hdi(0.9)
    assert truth.cdf(upper) - truth.cdf(lower) == pytest.approx(0.9, abs=0.01)


def test_a_moment_that_does_not_exist_is_not_given():
    with pm.Model():
        pm.Potential("unread", 0 * pm.HalfCauchy("wide", 1) + 0 * pm.HalfNormal("narrow"))
        posterior = bp.reference(random_seed=0, method="importance sampling")
    assert np.isnan(posterior["wide"].std())
    assert posterior["wide"].ppf(0.5) == pytest.approx(1, abs=0.06)
    assert_near(posterior["narrow"], stats.halfnorm.mean(), stats.halfnorm.std())
