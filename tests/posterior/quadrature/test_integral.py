"""The integrator alone, on densities whose answers SciPy knows."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate as scipy_integrate
from scipy import special, stats

from bayes_ppl.conjugate.distributions import Beta, Gamma, Normal
from bayes_ppl.errors import NotConjugateError
from bayes_ppl.posterior.integrators.base import Coordinate, Integrand
from bayes_ppl.posterior.integrators.quadrature import integral as quadrature

REAL, POSITIVE, UNIT = (
    Coordinate("x", -np.inf, np.inf, 0),
    Coordinate("s", 0, np.inf, 1),
    Coordinate("p", 0, 1, 0.5),
)
NEGATIVE = Coordinate("n", -np.inf, 0, -1)
PROBABILITIES = np.array([1e-5, 1e-3, 0.05, 0.2, 0.45, 0.8, 0.95, 0.999])
norm = stats.norm


class Blend:
    def __init__(self, share, first, second):
        self.parts = [(share, first), (1 - share, second)]

    def logpdf(self, x):
        return np.logaddexp(*(np.log(share) + part.logpdf(x) for share, part in self.parts))

    def cdf(self, x):
        return sum(share * part.cdf(x) for share, part in self.parts)

    def mean(self):
        return sum(share * part.mean() for share, part in self.parts)

    def std(self):
        return np.sqrt(sum(w * (part.var() + (part.mean() - self.mean()) ** 2) for w, part in self.parts))


def integrate(log_density, coordinates):
    return quadrature.integrate(Integrand(log_density, coordinates))


def mix(integral, components):
    return integral.mixture(components, "x")


def alone(law, axis):
    return integrate(lambda x: law.logpdf(x[:, 0]), [axis])


def assert_matches(marginal, law):
    assert marginal.mean() == pytest.approx(law.mean(), rel=0, abs=1e-6 * law.std())
    assert marginal.std() == pytest.approx(law.std(), rel=1e-6)
    x = marginal.ppf(PROBABILITIES)
    np.testing.assert_allclose(marginal.cdf(x), law.cdf(x), atol=1e-6, rtol=0)
    np.testing.assert_allclose(marginal.sf(x), 1 - law.cdf(x), atol=1e-6, rtol=0)


LAWS = {
    "far from the start": (norm(1e9, 1), REAL),
    "narrow": (norm(1234.5, 1e-6), REAL),
    "wide": (norm(0, 1e12), REAL),
    "a million rows": (stats.gamma(1e6, scale=1e3), POSITIVE),
    "piled at a bound": (stats.beta(1, 1e6), UNIT),
    "piled beyond floating point": (stats.beta(10.01, 0.01), UNIT),
    "singular at a bound": (stats.gamma(0.02), POSITIVE),
    "singular at both bounds": (stats.beta(0.5, 0.5), UNIT),
    "singular inside": (stats.dgamma(0.5, 1), REAL),
    "bounded above": (stats.weibull_max(2), NEGATIVE),
    "barely a variance": (stats.t(2.5), REAL),
    "variance far in the tail": (stats.lognorm(3), POSITIVE),
    "kink": (stats.laplace(0.3), REAL),
    "cuts": (stats.truncnorm(-0.3, 2), REAL),
    "jumps": (Blend(0.5, norm(), stats.uniform(0.2, 1)), REAL),
    "two peaks": (Blend(0.3, norm(-50, 0.1), norm(80, 1)), REAL),
    "two peaks far from the start": (Blend(0.5, norm(1000, 0.01), norm(1010, 0.01)), REAL),
    "two peaks with heavy tails": (Blend(0.5, stats.t(3, -30), stats.t(3, 30)), REAL),
    "a light peak that moves the variance": (Blend(1e-8, norm(1e4, 1), norm()), REAL),
    "spike and slab": (Blend(0.5, norm(0, 1e-3), norm(1, 3)), REAL),
}


@pytest.mark.parametrize("name", LAWS)
def test_one_scalar(name):
    integral = alone(*LAWS[name])
    assert abs(integral.log_mass) < 1e-6
    assert integral.error < 1e-6
    assert_matches(integral.marginal(0), LAWS[name][0])


@given(st.floats(0.1, 1e4), st.floats(0.1, 1e4))
def test_any_beta(a, b):
    assert_matches(alone(stats.beta(a, b), UNIT).marginal(0), stats.beta(a, b))


@given(
    st.floats(0.01, 0.99), st.floats(-300, 300), st.floats(-300, 300), st.floats(0.1, 3), st.floats(0.1, 3)
)
def test_any_two_peaks(share, here, there, narrow, wide):
    law = Blend(share, norm(here, narrow), norm(there, wide))
    assert_matches(alone(law, REAL).marginal(0), law)


@pytest.mark.parametrize(
    "laws",
    [
        [(stats.laplace(), REAL), (stats.truncnorm(1, np.inf), REAL)],
        [LAWS["two peaks"], (stats.gamma(4), POSITIVE)],
        [(norm(3, 2), REAL), (stats.halfnorm(), POSITIVE), (stats.beta(2, 5), UNIT)],
    ],
)
def test_independent_scalars(laws):
    integral = integrate(
        lambda x: sum(law.logpdf(x[:, i]) for i, (law, _) in enumerate(laws)), [a for _, a in laws]
    )
    for axis, (law, _) in enumerate(laws):
        assert_matches(integral.marginal(axis), law)


def skewed_and_dependent(seed):
    """Random marginals, joined by a Gaussian copula."""
    rng = np.random.default_rng(seed)
    choices = [
        (stats.gamma(10 ** rng.uniform(-0.2, 1.5)), POSITIVE),
        (stats.beta(*10 ** rng.uniform(0, 1.3, 2)), UNIT),
        (stats.invgamma(rng.uniform(3, 20)), POSITIVE),
        (stats.gumbel_r(), REAL),
        (stats.halfnorm(), POSITIVE),
        (stats.logistic(), REAL),
    ]
    laws, axes = zip(*(choices[i] for i in rng.permutation(6)[: 2 + seed % 2]), strict=True)
    loadings = rng.uniform(-0.9, 0.9, len(laws))
    copula = stats.multivariate_normal(cov=np.outer(loadings, loadings) + np.diag(1 - loadings**2))

    def log_density(x):
        pairs = list(zip(laws, x.T, strict=True))
        tails = np.array([(law.cdf(at), law.sf(at)) for law, at in pairs])
        z = (np.sign(tails[:, 1] - tails[:, 0]) * special.ndtri(tails.min(axis=1))).T.clip(-37, 37)
        joint = copula.logpdf(z) - norm.logpdf(z).sum(axis=1)
        return np.where(np.abs(z).max(axis=1) < 37, joint + sum(law.logpdf(at) for law, at in pairs), -np.inf)

    return integrate(log_density, axes), laws


@pytest.mark.parametrize("seed", range(4))
def test_skewed_and_dependent_scalars(seed):
    integral, laws = skewed_and_dependent(seed)
    assert abs(integral.log_mass) < 1e-6
    for axis, law in enumerate(laws):
        assert_matches(integral.marginal(axis), law)


def test_strong_correlation():
    centre, sd = np.array([1e4, 3, -5]), np.array([30, 0.01, 1])
    joint = stats.multivariate_normal(cov=0.9999 + 0.0001 * np.eye(3))
    integral = integrate(lambda x: joint.logpdf((x - centre) / sd).reshape(-1), [REAL] * 3)
    assert integral.log_mass == pytest.approx(np.log(sd).sum(), abs=1e-6)
    for axis in range(3):
        assert_matches(integral.marginal(axis), norm(centre[axis], sd[axis]))


def normal_inverse_gamma(centre, a):
    def log_density(x):
        return stats.invgamma(a).logpdf(x[:, 1]) + norm.logpdf(x[:, 0], centre, np.sqrt(a * x[:, 1]))

    return integrate(log_density, [REAL, POSITIVE]), [stats.t(2 * a, centre), stats.invgamma(a)]


@pytest.mark.parametrize(("centre", "a"), [(2, 2.5), (1e9, 10)])
def test_a_width_that_depends_on_the_other_scalar(centre, a):
    integral, laws = normal_inverse_gamma(centre, a)
    for axis, law in enumerate(laws):
        assert_matches(integral.marginal(axis), law)


def test_neals_funnel():
    integral = integrate(
        lambda x: norm.logpdf(x[:, 0], 0, 3) + norm.logpdf(x[:, 1], 0, np.exp(x[:, 0] / 2)), [REAL] * 2
    )
    assert abs(integral.log_mass) < 1e-6
    assert_matches(integral.marginal(0), norm(0, 3))


def test_a_million_draws_show_no_bias():
    integral, laws = normal_inverse_gamma(2, 4)
    draws = integral.draw(10**6, np.random.default_rng(0))
    assert len(np.unique(draws[:, 0])) == len(draws)
    given_the_variance = (draws[:, 0] - 2) / np.sqrt(4 * draws[:, 1])
    for values, law in [*zip(draws.T, laws, strict=True), (given_the_variance, norm())]:
        assert stats.kstest(values, law.cdf).pvalue > 0.001
        assert abs(values.mean() - law.mean()) < 4 * law.std() / 1000


@pytest.mark.parametrize(("d", "correlation"), [(2, 0.5), (2, 0.9), (2, 0.999), (3, 0.6)])
def test_draws_keep_the_width_of_a_ridge(d, correlation):
    root = np.linalg.cholesky(correlation + (1 - correlation) * np.eye(d))

    def independent(x):
        return np.linalg.solve(root, x.T).T

    law = stats.loggamma(8, scale=3, loc=-6)
    integral = integrate(lambda x: law.logpdf(independent(x)).sum(axis=1), [REAL] * d)
    scores = (independent(integral.draw(2 * 10**6, np.random.default_rng(0))) - law.mean()) / law.std()
    np.testing.assert_allclose(scores.mean(axis=0), 0, atol=0.0025)
    np.testing.assert_allclose(np.cov(scores.T), np.eye(d), atol=0.0035)


@pytest.mark.parametrize(
    ("law", "axis", "mean", "variance"),
    [
        (stats.cauchy(5), REAL, np.nan, np.nan),
        (stats.halfcauchy(), POSITIVE, np.inf, np.inf),
        (stats.t(2, 1), REAL, 1, np.inf),
        (stats.invgamma(2), POSITIVE, 1, np.inf),
    ],
)
def test_moments_that_do_not_exist(law, axis, mean, variance):
    marginal = alone(law, axis).marginal(0)
    np.testing.assert_allclose([marginal.mean(), marginal.var()], [mean, variance], rtol=1e-6)
    np.testing.assert_allclose(marginal.ppf(PROBABILITIES), law.ppf(PROBABILITIES), rtol=1e-5)


def test_expectations_follow_the_function_into_the_tail():
    integral = alone(stats.gamma(1.5), POSITIVE)
    found = integral.expect(lambda x: x ** np.array([-1.0, 30, -1.5]))
    np.testing.assert_allclose(found.value, [2, special.poch(1.5, 30), np.inf], rtol=1e-6)
    assert np.all(found.error[:2] < 1e-6 * found.value[:2])


@pytest.mark.parametrize(
    ("law", "axis", "mode"),
    [
        (stats.gamma(3), POSITIVE, 2),
        (stats.halfcauchy(), POSITIVE, 0),
        (stats.beta(11, 1), UNIT, 1),
        (stats.beta(0.4, 0.7), UNIT, np.nan),
        (stats.uniform(), UNIT, np.nan),
        (Blend(0.5, norm(-3), norm(3)), REAL, np.nan),
    ],
)
def test_mode_and_density(law, axis, mode):
    marginal = alone(law, axis).marginal(0)
    np.testing.assert_allclose(marginal.mode(), mode, atol=1e-6)
    x = np.array([-1, 0, 0.1, 0.7, 1, 4])
    np.testing.assert_allclose(marginal.logpdf(x), law.logpdf(x), atol=1e-5)


def test_intervals_and_arrays():
    integral = alone(stats.gamma(3), POSITIVE)
    np.testing.assert_allclose(integral.marginal(0).hdi(0.9), Gamma(3, 1).hdi(0.9), atol=1e-6)
    pair = integrate(lambda x: stats.gamma(3).logpdf(x * [1, -1]).sum(axis=1), [POSITIVE, NEGATIVE])
    pair = pair.marginal(np.arange(2))
    np.testing.assert_allclose(pair.mean(), [3, -3], rtol=1e-6)
    np.testing.assert_allclose(
        pair.cdf([[2, -1], [1, -4]]), stats.gamma(3).cdf([[2, 1], [1, 4]]) * [1, -1] + [0, 1], atol=1e-6
    )
    np.testing.assert_allclose(pair.support(), [[0, -np.inf], [np.inf, 0]])
    assert pair.rvs(5, random_seed=0).shape == (5, 2)
    assert pair.eti(0.5).shape == (2, 2)


@pytest.mark.parametrize(
    ("log_density", "axes"),
    [
        (lambda x: 0 * x[:, 0], [REAL]),
        (lambda x: -np.log(x[:, 0]) - x[:, 0], [POSITIVE]),
        (lambda x: -np.log1p(x[:, 0]), [POSITIVE]),
        (lambda x: -np.log(np.hypot(1, x[:, 0])), [REAL]),
        (lambda x: -np.log(np.abs(x[:, 0])) - x[:, 0] ** 2, [REAL]),
        (lambda x: norm.logpdf(x[:, 0] + x[:, 1]), [REAL] * 2),
        (lambda x: -np.logaddexp(0, -x[:, 0]) - np.logaddexp(0, -x.sum(axis=1)), [REAL] * 2),
        (lambda x: norm.logpdf(x[:, :2]).sum(axis=1), [REAL] * 3),
    ],
)
def test_improper_densities_are_named_as_such(log_density, axes):
    with pytest.raises(NotConjugateError, match="improper"):
        integrate(log_density, axes)


@pytest.mark.parametrize(
    ("log_density", "axes", "reason"),
    [
        (
            lambda x: np.where(x[:, 0] < 0.8 * x[:, 1], -(x**2).sum(axis=1), -np.inf),
            [REAL] * 2,
            "error stays",
        ),
        (
            lambda x: np.log(x[:, 0] + 1) * 0 - x[:, 0] ** 2 + np.sqrt(np.sin(40 * x[:, 0])),
            [REAL],
            "peaks|number",
        ),
        (lambda x: np.full(len(x), -np.inf), [REAL], "no values"),
    ],
)
def test_what_cannot_be_integrated_is_refused(log_density, axes, reason):
    with pytest.raises(NotConjugateError, match=f"'x'.*({reason})"):
        integrate(log_density, axes)


def test_a_mixture_of_normals_is_a_student_t():
    centres = np.array([[0.0, 5, -3], [1e6, 1, 2]])
    integral = alone(stats.invgamma(2.5, scale=2.5), POSITIVE)
    mixture, law = mix(integral, lambda s: Normal(centres, np.sqrt(s)[..., None])), stats.t(5, centres)
    np.testing.assert_allclose(mixture.mean(), centres, atol=1e-6)
    np.testing.assert_allclose(mixture.var(), law.var(), rtol=1e-6)
    np.testing.assert_allclose(mixture.mode(), centres, atol=1e-4, rtol=0)
    x = centres + np.array([-300, -4, 0.3, 2, 80])[:, None, None]
    for method in ("cdf", "sf", "pdf"):
        np.testing.assert_allclose(getattr(mixture, method)(x), getattr(law, method)(x), atol=1e-6)
    np.testing.assert_allclose(mixture.hdi(0.9), np.stack(law.interval(0.9), axis=-1), atol=1e-4, rtol=0)
    np.testing.assert_equal(mixture.cdf([[[-np.inf]], [[np.inf]], [[np.nan]]])[:, 0, 0], [0, 1, np.nan])
    assert stats.kstest(mixture.rvs(5000, random_seed=0)[:, 0, 1], stats.t(5, 5).cdf).pvalue > 0.001


def test_a_mixture_has_no_mean_if_its_spread_has_none():
    mixture = mix(alone(stats.halfcauchy(), POSITIVE), lambda s: Normal(0, s))
    assert np.isnan(mixture.mean())


def test_components_far_narrower_than_the_nodes_are_apart():
    mixture = mix(alone(norm(), REAL), lambda x: Normal(x[:, 0], 0.003))
    assert_matches(mixture, norm(0, np.hypot(1, 0.003)))


def test_components_that_shrink_to_points():
    integral = integrate(lambda x: norm.logpdf(x[:, 0]) + stats.halfnorm.logpdf(x[:, 1]), [REAL, POSITIVE])
    mixture = mix(integral, lambda x: Normal(x[:, 0], x[:, 1]))
    for x in (-2.2, 0.37, 1):
        truth = scipy_integrate.quad(lambda s, x=x: 2 * norm.pdf(s) * norm.cdf(x / np.hypot(1, s)), 0, 10)[0]
        assert mixture.cdf(x) == pytest.approx(truth, abs=1e-6)
    assert mixture.error < 1e-6


def test_beta_components_that_shrink_to_points():
    """A heavy-tailed concentration, and a mean that is a scalar too."""
    mean, concentration = stats.beta(30, 70), stats.pareto(0.8, scale=20)
    axes = [UNIT, Coordinate("k", 20, np.inf, 40)]
    integral = integrate(lambda x: mean.logpdf(x[:, 0]) + concentration.logpdf(x[:, 1]), axes)
    mixture = mix(integral, lambda x: Beta(x[:, 0] * x[:, 1], (1 - x[:, 0]) * x[:, 1]))
    # Moments are smooth in both scalars, so a plain grid gives them; ours come from the CDF.
    x, weights = special.roots_legendre(200)
    x, weights = (x + 1) / 2, weights / 2
    m, k = x[:, None], concentration.isf(x**4)
    grid = weights[:, None] * mean.pdf(m) * weights * 4 * x**3
    for power in (1, 2, 5, 12):
        truth = np.sum(grid * np.prod([(m * k + i) / (k + i) for i in range(power)], axis=0))
        assert weights @ (power * x ** (power - 1) * mixture.sf(x)) == pytest.approx(truth, abs=2e-7)
    assert mixture.error < 1e-6


def test_a_mixture_with_many_elements_and_some_piled_at_a_bound():
    successes = np.arange(600) % 21
    integral = integrate(lambda x: stats.gamma(400, scale=1e-3).logpdf(x).sum(axis=1), [POSITIVE] * 2)
    mixture = mix(integral, lambda x: Beta(x[:, :1] + successes, x[:, 1:] + 20 - successes))
    x = np.random.default_rng(0).beta(0.4 + successes, 20.4 - successes, (500, 600))
    points, weights = special.roots_hermitenorm(12)
    a = stats.gamma(400, scale=1e-3).ppf(norm.cdf(points))[:, None, None, None]
    each = stats.beta.cdf(x[:3, :21], a + successes[:21], a[:, 0] + 20 - successes[:21])
    truth = np.einsum("i,j,ijkl", weights, weights, each) / weights.sum() ** 2
    np.testing.assert_allclose(mixture.cdf(x)[:3, :21], truth, atol=1e-6)


def test_a_mixture_with_an_infinite_spike():
    mixture = mix(alone(stats.halfnorm(), POSITIVE), lambda s: Normal([0, 3], s))
    for x in (-4, -0.01, 1e-4, 0.7):
        # The product of two standard Normals has a Bessel function for its density.
        truth = 0.5 + np.sign(x) * scipy_integrate.quad(special.k0, 0, abs(x))[0] / np.pi
        np.testing.assert_allclose(mixture.cdf([x, x + 3]), truth, atol=1e-6)


def test_a_mixture_over_two_peaks():
    mixture = mix(alone(*LAWS["two peaks"]), lambda x: Normal(x[:, 0], 2))
    assert_matches(mixture, Blend(0.3, norm(-50, np.hypot(0.1, 2)), norm(80, np.hypot(1, 2))))


def test_a_light_tail_without_a_mean():
    marginal = alone(Blend(1e-4, stats.halfcauchy(), stats.gamma(5)), POSITIVE).marginal(0)
    assert marginal.mean() == np.inf
