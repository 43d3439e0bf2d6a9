"""Models of at most three scalars, through PyMC's own logp, against dense grids of SciPy's densities."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.distributions import transforms
from scipy import special, stats

import bayes_ppl as bp
from bayes_ppl.model.view import ModelView
from bayes_ppl.posterior.nonconjugate import NonconjugateDensity
from tests.posterior.quadrature.references import Grid

norm, halfnorm = stats.norm, stats.halfnorm
X = np.random.default_rng(0).normal(size=40)
FLAGS = np.random.default_rng(1).logistic(size=40) < X


def total(logps):
    return logps.sum(axis=1, keepdims=True)


def scalars_of(model):
    return NonconjugateDensity(ModelView(model), model.free_RVs, [*model.basic_RVs, *model.potentials])


@pytest.mark.parametrize("link", [{"logit_p": lambda eta: eta}, {"p": pm.math.invlogit}])
def test_logistic_regression(link):
    with pm.Model():
        eta = pm.Normal("a", 0, 5) + pm.StudentT("b", nu=7, sigma=2) * X
        pm.Bernoulli("y", **{name: f(eta) for name, f in link.items()}, observed=FLAGS)
        posterior = bp.exact()

    def log_density(a, b):
        data = total(special.log_expit((a + b * X) * (2 * FLAGS - 1)))
        return data + norm(0, 5).logpdf(a) + stats.t(7, 0, 2).logpdf(b)

    Grid(log_density, (-4, 4), (-3, 9)).assert_scalars(posterior, "a", "b")


@pytest.mark.parametrize("trials", [None, 3])
def test_extreme_logits_are_not_the_end_of_the_support(trials):
    with pm.Model() as model:
        logit = pm.Flat("b") * np.array([1.0, -1.0])
        if trials:
            pm.Binomial("y", trials, logit_p=logit, observed=[0, trials])
        else:
            pm.Bernoulli("y", logit_p=logit, observed=[0, 1])
    assert scalars_of(model).log_density(np.array([[1000.0]])) == pytest.approx(-2000 * (trials or 1))


def test_censored_and_missing_outcomes():
    y = np.minimum(X, 0.5)
    with pm.Model():
        latent = pm.Normal.dist(pm.Normal("m", 0, 5), pm.HalfNormal("s", 5))
        pm.Censored("y", latent, lower=None, upper=0.5, observed=pm.Data("seen", np.append(y, 0)))
        posterior = bp.exact(data={"seen": np.append(y, np.nan)})

    def log_density(m, s):
        data = total(np.where(y < 0.5, norm.logpdf(y, m, s), norm.logsf(y, m, s)))
        return data + norm(0, 5).logpdf(m) + halfnorm(0, 5).logpdf(s)

    Grid(log_density, (-1.6, 2), (0.3, 3.2), points=120).assert_scalars(posterior, "m", "s")
    assert posterior.n_missing == 1


@pytest.mark.parametrize("spelling", ["potential", "truncated", "transform"])
def test_a_cut_in_the_support(spelling):
    with pm.Model():
        if spelling == "truncated":
            p = pm.Truncated("p", pm.Beta.dist(1, 1), lower=0.62)
        elif spelling == "transform":
            p = pm.Beta("p", 1, 1, default_transform=transforms.Interval(0.62, 1), initval=0.7)
        else:
            p = pm.Beta("p", 1, 1)
            pm.Potential("cut", pt.switch(p > 0.62, 0, -np.inf))
        pm.Binomial("y", 100, p, observed=60)
        marginal = bp.exact()["p"]
    whole = stats.beta(61, 41)
    assert marginal.sf(0.66) == pytest.approx(whole.sf(0.66) / whole.sf(0.62), abs=1e-6)
    assert marginal.mode() == marginal.support()[0] == 0.62


def test_a_bound_set_by_the_data():
    y = np.abs(X)
    with pm.Model():
        pm.Uniform("y", 0, pm.HalfNormal("top", 10), observed=y)
        posterior = bp.exact()
    Grid(lambda t: halfnorm(0, 10).logpdf(t) - 40 * np.log(t), (y.max(), 8)).assert_scalars(posterior, "top")


@pytest.mark.parametrize("ordered", [False, True])
def test_label_switching(ordered):
    y = X + np.where(FLAGS, 6, -6)
    with pm.Model():
        options = {"transform": transforms.ordered, "initval": [-1, 1]} if ordered else {}
        pm.NormalMixture("y", w=[0.5, 0.5], mu=pm.Normal("m", 0, 10, shape=2, **options), sigma=1, observed=y)
        marginal = bp.exact()["m"]
    low, high = (y[side].sum() / (side.sum() + 0.01) for side in (~FLAGS, FLAGS))
    np.testing.assert_allclose(marginal.mean(), [low, high] if ordered else (low + high) / 2, atol=1e-6)
    np.testing.assert_allclose(marginal.cdf(0), [1, 0] if ordered else 0.5, atol=1e-6)


def test_a_bound_that_is_another_scalar():
    with pm.Model():
        a = pm.Uniform("a", 0, 10)
        pm.StudentT("y", nu=50, mu=pt.stack([a, pm.Uniform("b", 0, a)]), sigma=0.3, observed=[7, 2])
        posterior = bp.exact()
    noise = stats.t(50, 0, 0.3)
    grid = Grid(lambda a, b: noise.logpdf(a - 7) + noise.logpdf(b - 2) - np.log(10 * a), (4.5, 10), (0, 4.5))
    grid.assert_scalars(posterior, "a", "b")


def test_a_heavy_tail_beyond_pymcs_arithmetic():
    counts = np.random.default_rng(0).poisson(4, 50)
    with pm.Model():
        pm.NegativeBinomial("y", mu=4, alpha=pm.HalfCauchy("alpha", 5), observed=counts)
        posterior = bp.exact()

    def log_density(t):
        alpha = np.exp(t)
        rising = sum((counts > k).sum() * np.log1p(k / alpha) for k in range(counts.max()))
        data = (
            rising
            - total((alpha + counts) * np.log1p(4 / alpha))
            + (4 + stats.poisson(4).logpmf(counts)).sum()
        )
        return data + stats.halfcauchy(0, 5).logpdf(alpha) + t

    assert posterior.log_evidence == pytest.approx(Grid(log_density, (-3, 30), points=200).log_mass, abs=1e-6)
    assert posterior["alpha"].mean() == np.inf


def test_a_million_rows_with_sufficient_statistics():
    y = np.random.default_rng(0).poisson(3, 10**6)
    with pm.Model() as model:
        pm.Poisson("y", pm.LogNormal("rate"), observed=y)
    constant = special.gammaln(y + 1).sum()
    grid = Grid(lambda r: y.sum() * np.log(r) - 1e6 * r - constant + stats.lognorm(1).logpdf(r), (2.98, 3.02))
    grid.assert_scalars(bp.exact(model), "rate")


def test_many_rows_without_sufficient_statistics():
    y = 5 + np.random.default_rng(0).logistic(size=20_000)
    with pm.Model() as model:
        pm.Logistic("y", pm.Normal("m", 0, 10), pm.HalfNormal("s", 5), observed=y)
    assert scalars_of(model).sketch is not None

    def log_density(m, s):
        data = [[stats.logistic.logpdf(y, *point).sum()] for point in np.hstack([m, s])]
        return data + norm(0, 10).logpdf(m) + halfnorm(0, 5).logpdf(s)

    centre, scale = stats.logistic.fit(y)
    grid = Grid(log_density, (centre - 0.075, centre + 0.075), (scale - 0.036, scale + 0.038), points=24)
    grid.assert_scalars(bp.exact(model), "m", "s")


def test_separated_classes_under_a_flat_prior_are_improper():
    with pm.Model(), pytest.raises(bp.NotConjugateError, match=r"improper.*'b'"):
        pm.Bernoulli("y", logit_p=pm.Flat("b") * X, observed=X > 0)
        bp.exact()


@pytest.mark.parametrize(
    ("prior", "reason"),
    [
        (lambda: pm.Censored("m", pm.Normal.dist(), 0, None), "mass on single values"),
        (
            lambda: pm.HurdleGamma("m", psi=0.5, alpha=2, beta=1, default_transform=None),
            "mass on single values",
        ),
        (
            lambda: pm.CustomDist("m", dist=lambda size: pt.clip(pm.Normal.dist(size=size), 0, 1)),
            "single values",
        ),
        (lambda: pm.Dirichlet("m", [1, 1])[0], "range over intervals"),
        (lambda: pm.ZeroSumNormal("m", shape=2)[0], "range over intervals"),
    ],
)
def test_priors_without_a_density_on_a_box_are_refused(prior, reason):
    with pm.Model(), pytest.raises(bp.NotConjugateError, match=f"'m'.*{reason}"):
        pm.Laplace("y", prior(), 1, observed=X)
        bp.exact()


def test_rounding_at_huge_degrees_of_freedom_makes_no_false_peaks():
    y = np.random.default_rng(0).standard_t(2, 150)
    with pm.Model():
        pm.StudentT("y", nu=pm.LogNormal("nu", 0, 3), sigma=pm.HalfNormal("s", 5), observed=y)
        posterior = bp.exact()

    def log_density(t, s):
        return total(stats.t.logpdf(y, np.exp(t), 0, s)) + norm(0, 3).logpdf(t) + halfnorm(0, 5).logpdf(s)

    assert posterior.log_evidence == pytest.approx(Grid(log_density, (-1, 5), (0.4, 2.2)).log_mass, abs=1e-6)


def test_a_prevalence_whose_correlation_ends_where_false_positives_explain_all():
    with pm.Model():
        rate, sensitivity, specificity = pm.Uniform("rate"), pm.Beta("se", 104, 20), pm.Beta("sp", 400, 3)
        pm.Binomial("y", 3330, rate * sensitivity + (1 - rate) * (1 - specificity), observed=50)
        posterior = bp.exact()

    def gauss(low, high):
        places, weights = special.roots_sh_legendre(90)
        return low + (high - low) * places, (high - low) * weights

    def mass(top, power=0):
        (p, dp), (se, dse), (sp, dsp) = gauss(0, top), gauss(0.55, 1), gauss(0.965, 1)
        positive = p[:, None, None] * se[:, None] + (1 - p[:, None, None]) * (1 - sp)
        priors = np.outer(dse * stats.beta.pdf(se, 104, 20), dsp * stats.beta.pdf(sp, 400, 3))
        return (dp * p**power) @ (stats.binom.pmf(50, 3330, positive) * priors).sum(axis=(1, 2))

    evidence = mass(0.05)
    assert posterior.log_evidence == pytest.approx(np.log(evidence), abs=1e-6)
    assert posterior["rate"].mean() == pytest.approx(mass(0.05, 1) / evidence, rel=1e-6)
    assert posterior["rate"].cdf(0.004) == pytest.approx(mass(0.004) / evidence, abs=1e-6)


def with_an_outlier(link):
    """A logistic regression in which one failure has a logit of about 40."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    y = rng.random(3000) < special.expit(x)
    x[0], y[0] = 45, False
    with pm.Model() as model:
        pm.Bernoulli("y", link(pm.Normal("b", 0, 3) * x), observed=y)
    return model, lambda b: total(special.log_expit(b * x * (2 * y - 1))) + norm(0, 3).logpdf(b)


@pytest.mark.parametrize("link", [lambda z: 1 / (1 + pt.exp(-z)), lambda z: pt.exp(z) / (pt.exp(z) + 1)])
def test_a_logistic_link_written_by_hand_keeps_its_tails(link):
    model, log_density = with_an_outlier(link)
    Grid(log_density, (0.5, 1.3)).assert_scalars(bp.exact(model), "b")


@pytest.mark.parametrize("method", ["exact", "importance sampling"])
@pytest.mark.parametrize("link", [lambda z: (1 + pt.exp(-z)) ** -1.0, lambda z: (1 + pt.tanh(z / 2)) / 2])
def test_a_link_that_rounds_to_one_where_there_is_mass_is_refused(link, method):
    model, _ = with_an_outlier(lambda z: pt.clip(link(z), 0, 1))
    with pytest.raises(bp.NotConjugateError, match=r"overflows or is not a number|sample size stays"):
        bp.exact(model) if method == "exact" else bp.reference(model, None, 1, ess=1000, method=method)
