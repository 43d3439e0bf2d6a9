"""Splitting a model into conjugate blocks and the few scalars that remain for quadrature."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import count

import numpy as np
from pymc.distributions.continuous import FlatRV, HalfFlatRV
from pymc.distributions.transforms import _default_transform

from bayes_ppl.errors import NotConjugateError
from bayes_ppl.graph.nodes import Variable, distribution_name
from bayes_ppl.model.view import ModelView, Obstacle, listed
from bayes_ppl.posterior.blocks.equations import has_equation
from bayes_ppl.posterior.blocks.linear_blocks import has_normal_prior, read_linear
from bayes_ppl.posterior.blocks.pair_blocks import has_pair_prior, read_pairs
from bayes_ppl.posterior.blocks.records import Block
from bayes_ppl.posterior.blocks.wishart_blocks import has_wishart_prior, read_wishart

MOST_SCALARS = 3
# An obstacle that a hundred scalars share offers too many choices, and none would clear it.
_MOST_CHOICES = 300


@dataclass(frozen=True, eq=False)
class Structure:
    """One way to compute a model's posterior."""

    blocks: tuple[Block, ...]
    #: The variables that quadrature integrates.
    nonconjugate: tuple[Variable, ...]
    #: The variables and potentials that hold no conjugate variable; PyMC's own logp scores them.
    nonconjugate_terms: tuple[Variable, ...]
    #: Variables on which no data depend and that are left out, such as missing outcomes. They can be drawn.
    predicted: tuple[Variable, ...]


def find_structure(view: ModelView) -> Structure:
    """The structure that leaves the fewest scalars to quadrature."""
    unused = _without_data(view)
    imputed = [variable for variable in unused if view.is_imputed(variable)]
    try:
        return _search(view, _with_descendants(view, imputed))
    except NotConjugateError:
        predictions = [variable for variable in unused if view.parents[variable] or variable in imputed]
        if len(predictions) == len(imputed):
            raise
        return _search(view, predictions)


def _without_data(view: ModelView) -> list[Variable]:
    model = view.model
    needed = {*model.observed_RVs, *model.potentials}
    for variable in (*model.potentials, *model.observed_RVs, *reversed(model.free_RVs)):
        if variable in needed or (variable in model.free_RVs and not _has_whole_support(view, variable)):
            needed.update([variable, *view.parents[variable]])
    return [variable for variable in model.free_RVs if variable not in needed]


def _with_descendants(view: ModelView, roots: Sequence[Variable]) -> list[Variable]:
    found: list[Variable] = []
    for variable in view.model.free_RVs:
        if variable in roots or any(parent in found for parent in view.parents[variable]):
            found.append(variable)
    return found


def _search(view: ModelView, predicted: Sequence[Variable]) -> Structure:
    """Hand variables to quadrature, cheapest choice first, until the rest is conjugate."""
    free = [variable for variable in view.model.free_RVs if variable not in predicted]
    for variable in free:
        if not variable.dtype.startswith("float"):
            raise NotConjugateError(
                f"'{variable.name}' is a discrete unknown ({distribution_name(variable)}). Exact posteriors "
                "are of continuous variables; sum it out or observe it, or use bp.sample."
            )
    forced = {variable: reason for variable in free if (reason := _why_never_conjugate(view, variable))}

    def cost(chosen: Collection[Variable]) -> int:
        return sum(view.graph.size(variable) for variable in chosen)

    order, seen = count(), set()
    queue = [(cost(forced), next(order), forced)]
    while queue[0][0] <= MOST_SCALARS:
        _, _, reasons = heappop(queue)
        try:
            return read_structure(view, [variable for variable in free if variable in reasons], predicted)
        except Obstacle as obstacle:
            for candidate in obstacle.candidates:
                if (chosen := frozenset([*reasons, candidate])) not in seen:
                    seen.add(chosen)
                    heappush(queue, (cost(chosen), next(order), reasons | {candidate: str(obstacle)}))
            if not queue or len(seen) > _MOST_CHOICES:
                raise NotConjugateError(
                    f"No exact posterior: {obstacle}. bp.sample takes any model."
                ) from None
    scalars, _, reasons = queue[0]
    causes = list(dict.fromkeys(reasons.values()))
    shown = "; ".join(causes[:4]) + "; ..." * (len(causes) > 4)
    raise NotConjugateError(
        f"No exact posterior: {shown}. That leaves {scalars} scalars ({listed(reasons)}) for quadrature, "
        f"which takes at most {MOST_SCALARS}. Conjugate priors on them or fewer of them would work, "
        "and bp.sample takes any model."
    )


def _why_never_conjugate(view: ModelView, variable: Variable) -> str | None:
    if not (has_pair_prior(view, variable) or has_normal_prior(variable) or has_wishart_prior(variable)):
        return f"the {distribution_name(variable)} prior of '{variable.name}' is not conjugate"
    if not _has_whole_support(view, variable):
        return f"the transform of '{variable.name}' may cut its support"
    for potential in view.model.potentials:
        if variable in view.parents[potential]:
            return f"the potential '{potential.name}' depends on '{variable.name}'"
    return None


def _has_whole_support(view: ModelView, variable: Variable) -> bool:
    """Whether the transform is none or PyMC's own. Any other may cut the support, which no logp shows."""
    used = view.model.rvs_to_transforms[variable]
    if used is None:
        return True
    default = _default_transform(variable.owner.op, variable)
    if type(used) is not type(default):
        return False
    if not hasattr(default, "args_fn"):
        return True
    graph = view.graph

    def same(ours: Variable | None, theirs: Variable | None) -> bool:
        if not (isinstance(ours, Variable) and isinstance(theirs, Variable)):
            return ours is theirs
        known = not (graph.sources(ours) or graph.sources(theirs))
        return ours is theirs or (known and np.array_equal(graph.value(ours), graph.value(theirs)))

    return all(map(same, used.args_fn(*variable.owner.inputs), default.args_fn(*variable.owner.inputs)))


def unnormalised(view: ModelView) -> list[str]:
    """The variables whose prior does not integrate to one."""
    return [
        variable.name
        for variable in view.model.free_RVs
        if type(variable.owner.op) in (FlatRV, HalfFlatRV) or not _has_whole_support(view, variable)
    ]


def read_structure(
    view: ModelView, nonconjugate: Sequence[Variable], predicted: Sequence[Variable]
) -> Structure:
    """Read the blocks for a given choice of remaining variables, or raise the first obstacle."""
    model = view.model
    conjugate = [variable for variable in model.free_RVs if variable not in (*nonconjugate, *predicted)]
    blocks: list[Block] = []
    nonconjugate_terms = [*nonconjugate, *model.observed_RVs, *model.potentials]
    for group in _connected(view, conjugate, nonconjugate_terms):
        children = [x for x in nonconjugate_terms if any(parent in group for parent in view.parents[x])]
        nonconjugate_terms = [x for x in nonconjugate_terms if x not in children]
        blocks += _read_group(view, group, children)
    # Normal data are worth compressing even where nothing is conjugate.
    for variable in [x for x in nonconjugate_terms if x in view.observed and has_equation(view, x)]:
        try:
            blocks.append(read_linear(view, [], [variable]))
        except Obstacle:
            continue
        nonconjugate_terms.remove(variable)
    return Structure(tuple(blocks), tuple(nonconjugate), tuple(nonconjugate_terms), tuple(predicted))


def _connected(
    view: ModelView, conjugate: Sequence[Variable], others: Sequence[Variable]
) -> Iterator[list[Variable]]:
    """Group the conjugate variables that meet in some distribution."""
    groups = {variable: {variable} for variable in conjugate}
    for variable in (*conjugate, *others):
        merged = set().union(*(groups.get(x, ()) for x in (variable, *view.parents[variable])))
        groups |= dict.fromkeys(merged, merged)
    for group in {id(group): group for group in groups.values()}.values():
        yield [variable for variable in conjugate if variable in group]


def _read_group(view: ModelView, group: Sequence[Variable], children: Sequence[Variable]) -> Sequence[Block]:
    if any(map(has_wishart_prior, group)):
        return [read_wishart(view, group, children)]
    is_one_variance = (
        sum(map(view.graph.size, group)) == 1
        and bool(children)
        and all(has_equation(view, child) for child in children)
    )
    if is_one_variance or any(map(has_normal_prior, group)):
        return [read_linear(view, group, children)]
    return read_pairs(view, group, children)
