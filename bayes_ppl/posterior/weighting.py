"""The posterior of a model by importance sampling: which targets to try, and in which order."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import partial

import numpy as np

from bayes_ppl.errors import ImproperPosteriorError, NotConjugateError
from bayes_ppl.graph.nodes import Variable, distribution_name, op_of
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
_LEAST_GROUPS, _MANY_GROUPS, _MOST_BESIDE_GROUPS = 6, 100, 30
_ONE_PARAMETER = ("Bernoulli", "Binomial", "Exponential", "Poisson")


@dataclass
class ReferenceSolver:
    """Solves exactly where it can, and otherwise by weighted draws."""

    ess: float
    max_seconds: float
    seed: int
    prefers_exact: bool

    def __post_init__(self) -> None:
        #: What a saved file holds, to make the same draws again however slow the machine.
        self.options: Mapping[str, float] = asdict(self) | {"max_seconds": np.inf}

    def __call__(self, factorized: FactorizedModel) -> JointPosterior:
        budget, view, structure = Budget(self.ess, self.max_seconds), factorized.view, factorized.structure
        cause = f"{structure.cause}. "
        if self.prefers_exact or not view.model.free_RVs:
            try:
                joint = JointPosterior(factorized, factorized.summarise())
                verify(joint)
                _ = joint.integral  # Its refusal must come here, also where no block has asked for it.
                return joint
            except NotConjugateError as error:
                # No sampler can repair these.
                if not structure.nonconjugate or isinstance(error, ImproperPosteriorError):
                    raise
        else:
            cause = ""
            if not structure.nonconjugate:
                free = [x for x in view.model.free_RVs if x not in structure.predicted]
                factorized = FactorizedModel(view, read_structure(view, free, structure.predicted))
        return _solve_by_weighting(factorized, budget, self.seed, cause)


def _solve_by_weighting(factorized: FactorizedModel, budget: Budget, seed: int, cause: str) -> JointPosterior:
    view = factorized.view
    try:
        for variable in factorized.structure.nonconjugate:
            if view.support(variable).has_point_mass:
                raise NotConjugateError(
                    f"it needs a density, and {variable.name!r} puts mass on single values"
                )
        target, integral = importance_sample(_targets(factorized), budget, np.random.default_rng(seed))
    except ImproperPosteriorError:
        raise
    except (NotConjugateError, NotImplementedError) as error:
        raise NotConjugateError(
            f"No reference posterior: {cause}Importance sampling fails, as {str(error).rstrip('.')}. "
            "bp.sample takes any model."
        ) from None
    joint = JointPosterior(target.factorized, target.factorized.summarise(), lambda _: integral)
    verify(joint)
    return joint


def _targets(factorized: FactorizedModel) -> Iterator[Callable[[], Target]]:
    view, structure = factorized.view, factorized.structure
    size = sum(map(view.graph.size, structure.nonconjugate))

    def collapsed() -> Target:
        if size > MOST_OUTER:
            raise NotConjugateError(f"{size:,} scalars are left for one proposal, which takes {MOST_OUTER}")
        return Collapsed(JointPosterior(factorized, factorized.summarise()))

    if size <= _FEW_OUTER or size > MOST_OUTER:
        yield collapsed
    # Blocks without data, such as the mean of centred effects, would tie the effects together.
    kept = {name for block in factorized.blocks if block.layouts() for name in block.names}
    free = [x for x in view.model.free_RVs if x not in structure.predicted and x.name not in kept]
    whole = FactorizedModel(view, read_structure(view, free, structure.predicted))
    total = sum(map(view.graph.size, free))
    effects = [x for x in free if view.graph.size(x) >= _LEAST_GROUPS and not op_of(x).ndim_supp]
    rests = {x: total - view.graph.size(x) for x in sorted(effects, key=view.graph.size, reverse=True)[:2]}
    if not kept:
        yield from _with_effects(whole, rests)
    if _FEW_OUTER < size <= MOST_OUTER:
        yield collapsed


def _with_effects(whole: FactorizedModel, rests: Mapping[Variable, int]) -> Iterator[Callable[[], Target]]:
    """``rests`` gives, for each vector of effects, the number of other scalars."""
    few = [x for x, rest in rests.items() if rest <= _FEW_OUTER]
    more = [x for x, rest in rests.items() if _FEW_OUTER < rest <= _MOST_BESIDE_GROUPS]
    # A Laplace draw costs an eighth of a rule for each group. But its errors add up over the groups, and it
    # is fitted at one value of the likelihood's other parameters, such as cutpoints.
    is_small = all(whole.view.graph.size(x) < _MANY_GROUPS for x in few)
    is_plain = all(distribution_name(x) in _ONE_PARAMETER for x in whole.view.observed)
    ordered = [None, *few, *more] if is_small and is_plain else [*few, None, *more]
    yield from (partial(Laplace, whole) if x is None else partial(Grouped, whole, x) for x in ordered)
