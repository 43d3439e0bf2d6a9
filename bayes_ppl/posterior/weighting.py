"""The posterior of a model by importance sampling: which targets to try, and in which order."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from bayes_ppl.errors import ImproperPosteriorError, NotConjugateError
from bayes_ppl.graph.nodes import distribution_name, op_of
from bayes_ppl.posterior.factorized import FactorizedModel
from bayes_ppl.posterior.guard import verify
from bayes_ppl.posterior.integrators.importance.grouped import Grouped
from bayes_ppl.posterior.integrators.importance.laplace import Laplace
from bayes_ppl.posterior.integrators.importance.sampler import Budget, importance_sample
from bayes_ppl.posterior.integrators.importance.targets import Collapsed, Target
from bayes_ppl.posterior.joint import JointPosterior
from bayes_ppl.posterior.structure import read_structure

#: One proposal covers at most this many scalars.
MOST_OUTER = 120
# Up to here one proposal for all scalars is the first choice, since only it searches all of them for peaks.
_FEW_OUTER = 10
# A vector counts as effects from the first size on, and as many from the second. The third is the most
# scalars that the proposal may have to cover beside them.
_LEAST_GROUPS, _MANY_GROUPS, _MOST_BESIDE_GROUPS = 6, 100, 30
# These likelihoods have no parameter but the one that a linear predictor sets.
_ONE_PARAMETER = ("Bernoulli", "Binomial", "Exponential", "Poisson")


@dataclass(frozen=True)
class Weighting:
    """The options of ``reference``. A saved file holds them, to make the same draws again."""

    ess: float
    max_seconds: float
    seed: int
    prefers_exact: bool


def weighted_posterior(factorized: FactorizedModel, options: Weighting, began: float) -> JointPosterior:
    """The verified posterior. Its time runs from ``began``, on the monotonic clock."""
    view, structure = factorized.view, factorized.structure
    if not structure.nonconjugate:  # Draws were asked for, so nothing is left in closed form.
        factorized = _without_blocks(factorized)
    budget, rng = Budget(options.ess, options.max_seconds, began), np.random.default_rng(options.seed)
    try:
        for variable in factorized.structure.nonconjugate:
            if view.support(variable).has_point_mass:
                raise NotConjugateError(
                    f"it needs a density, and {variable.name!r} puts mass on single values"
                )
        target, integral = importance_sample(_targets(factorized), budget, rng)
    except ImproperPosteriorError:
        raise
    except (NotConjugateError, NotImplementedError) as error:
        cause = f"{structure.cause}. " if options.prefers_exact else ""
        raise NotConjugateError(
            f"No reference posterior: {cause}Importance sampling fails, as {str(error).rstrip('.')}. "
            "bp.sample takes any model."
        ) from None
    joint = JointPosterior(target.factorized, target.factorized.summarise(), integral)
    verify(joint)
    return joint


def _targets(factorized: FactorizedModel) -> Iterator[Callable[[], Target]]:
    """The makers of the targets to try, in order. Each may refuse the model."""
    size = sum(map(factorized.view.graph.size, factorized.structure.nonconjugate))

    def collapsed() -> Target:
        if size > MOST_OUTER:
            raise NotConjugateError(f"{size:,} scalars are left for one proposal, which takes {MOST_OUTER}")
        return Collapsed(JointPosterior(factorized, factorized.summarise()))

    # With too many scalars it only refuses. That comes first, since the last refusal is the one reported.
    is_first = size <= _FEW_OUTER or size > MOST_OUTER
    if is_first:
        yield collapsed
    if not any(block.names and block.layouts() for block in factorized.blocks):
        # Blocks without data, such as the mean of centred effects, would tie the effects together.
        yield from _with_effects(_without_blocks(factorized))
    if not is_first:
        yield collapsed


def _without_blocks(factorized: FactorizedModel) -> FactorizedModel:
    """The same model with no variable in closed form."""
    view, predicted = factorized.view, factorized.structure.predicted
    free = [x for x in view.model.free_RVs if x not in predicted]
    return FactorizedModel(view, read_structure(view, free, predicted))


def _with_effects(whole: FactorizedModel) -> Iterator[Callable[[], Target]]:
    """The targets that draw effects given the other scalars. Of the two longest vectors, each is tried."""
    size, free = whole.view.graph.size, whole.structure.nonconjugate
    effects = [x for x in free if size(x) >= _LEAST_GROUPS and not op_of(x).ndim_supp]
    others = {x: sum(map(size, free)) - size(x) for x in sorted(effects, key=size, reverse=True)[:2]}
    few = [x for x, count in others.items() if count <= _FEW_OUTER]
    more = [x for x, count in others.items() if _FEW_OUTER < count <= _MOST_BESIDE_GROUPS]
    # A Laplace draw costs an eighth of a rule for each group. But its errors add up over the groups, and it
    # is fitted at one value of the likelihood's other parameters, such as cutpoints.
    is_small = all(size(x) < _MANY_GROUPS for x in few)
    is_plain = all(distribution_name(x) in _ONE_PARAMETER for x in whole.view.observed)
    ordered = [None, *few, *more] if is_small and is_plain else [*few, None, *more]
    yield from (partial(Laplace, whole) if x is None else partial(Grouped, whole, x) for x in ordered)
