"""What to do about a bad verdict, as far as the model's structure supports it."""

from collections.abc import Collection, Iterator, Mapping

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.checking.reasons import Decision, reference_name
from bayes_ppl.checking.routes import Routes
from bayes_ppl.checking.selection import Selection
from bayes_ppl.checking.statistics.comparison import REFERENCE_SEED, Comparison
from bayes_ppl.checking.statistics.significance import LEVEL
from bayes_ppl.graph.nodes import Variable, before_broadcast, distribution_name, factor_pairs, parameters
from bayes_ppl.model.view import ModelView
from bayes_ppl.sampling.convergence import ENOUGH_ESS
from bayes_ppl.sampling.draws import count_divergences, was_interrupted

LOCATION_SCALE = ("Normal", "StudentT", "Laplace", "Cauchy", "Logistic")
# These have no location and scale as their last two parameters, but make the same funnel.
OTHER_SCALED = ("LogNormal", "MvNormal", "ZeroSumNormal", "RandomWalk", "AR")
# A scale makes a funnel if its logarithm has a larger sd than this.
FUNNEL_SPREAD = 0.25
# A predictor makes a ridge if its mean is this many sds from zero, and its coefficient is this correlated.
FAR_FROM_ZERO, RIDGE_CORRELATION = 2, 0.9
# Enough to see a funnel or a ridge.
REMEDY_DRAWS = 500
# Chains that would have to be longer by more than this factor need another remedy.
MOST_LENGTHENING = 50


def find_remedies(
    routes: Routes, view: ModelView | None, chosen: Selection, comparison: Comparison, decision: Decision
) -> list[str]:
    """For a verdict other than "agree", from the most specific to the most general."""
    if decision.statistic == "value":
        return ["Check that the trace was made by this model, with these data."]
    posterior = routes.posterior
    remedies: list[str] = []
    is_wrong = np.array([finding.p < LEVEL for finding in comparison.findings])
    troubled = set(np.array(comparison.variables)[comparison.is_unmixed | is_wrong])
    if troubled and view:
        if posterior is not None:
            draws = posterior.draw_values(REMEDY_DRAWS, REFERENCE_SEED)
        else:
            draws = {name: np.concatenate(x) for name, x in chosen.values(list(chosen.compared)).items()}
        draws = {name: x.reshape(len(x), -1) for name, x in draws.items()}
        with np.errstate(all="ignore"):
            remedies += dict.fromkeys([*_funnels(view, troubled, draws), *_ridges(view, troubled, draws)])
    if divergences := count_divergences(routes.trace):
        remedies.append(f"Sample with a higher target_accept, such as 0.99: {divergences:,} draws diverged.")
    if was_interrupted(routes.trace):
        remedies.append("Let the run finish.")
    elif comparison.is_unmixed.any() and decision.verdict == "inconclusive":
        # Twice what is needed, since a low ESS is itself uncertain.
        factor = (
            2
            * ENOUGH_ESS
            / np.nan_to_num(np.min([comparison.columns[x] for x in ("ess_bulk", "ess_tail")]), nan=1)
        )
        if factor < MOST_LENGTHENING:
            length = next(iter(chosen.compared.values())).shape[1]
            remedies.append(
                f"Take more draws: about {float(f'{max(factor, 2) * length:.2g}'):,.0f} in each chain."
            )
    if posterior is not None:
        opening, source = "Or skip" if remedies else "Skip", reference_name(posterior)
        remedies.append(
            f"{opening} the sampler: result.posterior.draw() gives independent draws of {source}."
        )
    return remedies


def _funnels(view: ModelView, troubled: Collection[str], draws: Mapping[str, Array]) -> Iterator[str]:
    for rv in view.model.free_RVs:
        family = distribution_name(rv)
        if family not in (*LOCATION_SCALE, *OTHER_SCALED) or rv.name not in draws:
            continue
        candidates = view.random_in(parameters(rv)[-1:]) if family in LOCATION_SCALE else view.parents[rv]
        scales = [x for x in candidates if x.name in draws and _varies_widely(view, x, draws[x.name], family)]
        if not scales or not any(x.name in troubled for x in (rv, *scales)):
            continue
        recipe = "Draw it at unit scale, and multiply by the scale in a pm.Deterministic."
        if family in LOCATION_SCALE:
            location, scale = parameters(rv)[-2:]
            formula = f"{before_broadcast(scale).name or 'scale'} * {rv.name}_z"
            if not view.equals(location, 0):
                formula = f"{before_broadcast(location).name or 'location'} + {formula}"
            recipe = (
                f"Declare {rv.name}_z as a {family} of the same shape with location 0 and scale 1, and make "
                f"{rv.name} the Deterministic {formula}."
            )
        names = ", ".join(x.name for x in scales)
        yield f"Non-centre {rv.name}: its scale depends on {names}, which makes a funnel. {recipe}"


def _varies_widely(view: ModelView, parent: Variable, values: Array, family: str) -> bool:
    """Whether a scale, or the logarithm of one, is uncertain enough to make a funnel."""
    if (view.support(parent).box[0] >= 0).all():
        return bool((np.log(values).std(axis=0) > FUNNEL_SPREAD).any())
    return family in LOCATION_SCALE and bool((values.std(axis=0) > FUNNEL_SPREAD).any())


def _ridges(view: ModelView, troubled: Collection[str], draws: Mapping[str, Array]) -> Iterator[str]:
    for predictor, coefficient in factor_pairs(view.model.observed_RVs):
        if view.graph.sources(predictor) or predictor.ndim not in (1, 2):
            continue
        slopes = [
            x for x in view.random_in([coefficient]) if x.name in troubled and _is_on_a_ridge(x.name, draws)
        ]
        if not slopes:
            continue
        values = np.asarray(view.graph.value(predictor), float)
        mean, sd = (np.atleast_1d(moment(values, axis=0)) for moment in (np.mean, np.std))
        for column in np.flatnonzero((np.abs(mean) > FAR_FROM_ZERO * sd) & (sd > 1e-12 * np.abs(mean)))[:3]:
            name = predictor.name or f"the predictor that multiplies {slopes[0].name}"
            name = f"column {column} of {name}" if predictor.ndim == 2 else name
            yield (
                f"Centre {name}: subtract its mean, {mean[column]:.6g}. That is "
                f"{abs(mean[column]) / sd[column]:.3g} times its sd, which ties its coefficient to the "
                "intercept."
            )


def _is_on_a_ridge(name: str, draws: Mapping[str, Array]) -> bool:
    if name not in draws:
        return False
    scores = {key: (x - x.mean(axis=0)) / x.std(axis=0) for key, x in draws.items()}
    own = scores.pop(name)[:, :1000]  # More coefficients than this are group effects, and cost too much.
    correlations = own.T @ np.hstack([own, *scores.values()]) / len(own)
    np.fill_diagonal(correlations, 0)
    return bool((np.abs(correlations) > RIDGE_CORRELATION).any())
