"""Splitting a model into conjugate blocks and the few scalars that remain for quadrature."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import count

import numpy as np
from pymc.distributions.continuous import FlatRV, HalfFlatRV
from pymc.distributions.transforms import _default_transform
from pytensor.graph.basic import Variable

from bayes_ppl.errors import NotConjugateError
from bayes_ppl.reading.conjugacy.equations import has_equation
from bayes_ppl.reading.conjugacy.linear_blocks import has_normal_prior, read_linear
from bayes_ppl.reading.conjugacy.pair_blocks import has_pair_prior, read_pairs
from bayes_ppl.reading.conjugacy.records import Block
from bayes_ppl.reading.conjugacy.variables import Obstacle, Variables, distribution_name, listed
from bayes_ppl.reading.conjugacy.wishart_blocks import has_wishart_prior, read_wishart

MOST_SCALARS = 3
# An obstacle that a hundred scalars share offers too many choices, and none would clear it.
_MOST_CHOICES = 300


@dataclass(frozen=True, eq=False)
class Structure:
    """One way to compute a model's posterior."""

    blocks: tuple[Block, ...]
    #: The variables that quadrature integrates.
    remaining: tuple[Variable, ...]
    #: The variables and potentials that hold no conjugate variable; PyMC's own logp scores them.
    direct: tuple[Variable, ...]
    #: Variables on which no data depend and that are left out, such as missing outcomes. They can be drawn.
    predicted: tuple[Variable, ...]


def find_structure(variables: Variables) -> Structure:
    """The structure that leaves the fewest scalars to quadrature."""
    unused = _without_data(variables)
    imputed = [variable for variable in unused if variables.is_imputed(variable)]
    try:
        return _search(variables, _with_descendants(variables, imputed))
    except NotConjugateError:
        predictions = [variable for variable in unused if variables.parents[variable] or variable in imputed]
        if len(predictions) == len(imputed):
            raise
        return _search(variables, predictions)


def _without_data(variables: Variables) -> list[Variable]:
    model = variables.model
    needed = {*model.observed_RVs, *model.potentials}
    for variable in (*model.potentials, *model.observed_RVs, *reversed(model.free_RVs)):
        if variable in needed or (variable in model.free_RVs and not _has_whole_support(variables, variable)):
            needed.update([variable, *variables.parents[variable]])
    return [variable for variable in model.free_RVs if variable not in needed]


def _with_descendants(variables: Variables, roots: Sequence[Variable]) -> list[Variable]:
    found: list[Variable] = []
    for variable in variables.model.free_RVs:
        if variable in roots or any(parent in found for parent in variables.parents[variable]):
            found.append(variable)
    return found


def _search(variables: Variables, predicted: Sequence[Variable]) -> Structure:
    """Hand variables to quadrature, cheapest choice first, until the rest is conjugate."""
    free = [variable for variable in variables.model.free_RVs if variable not in predicted]
    for variable in free:
        if not variable.dtype.startswith("float"):
            raise NotConjugateError(
                f"'{variable.name}' is a discrete unknown ({distribution_name(variable)}). Exact posteriors "
                "are of continuous variables; sum it out or observe it, or use bp.sample."
            )
    forced = {variable: reason for variable in free if (reason := _why_never_conjugate(variables, variable))}

    def cost(chosen: Collection[Variable]) -> int:
        return sum(variables.graph.size(variable) for variable in chosen)

    order, seen = count(), set()
    queue = [(cost(forced), next(order), forced)]
    while queue[0][0] <= MOST_SCALARS:
        _, _, reasons = heappop(queue)
        try:
            return read_structure(
                variables, [variable for variable in free if variable in reasons], predicted
            )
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


def _why_never_conjugate(variables: Variables, variable: Variable) -> str | None:
    if not (has_pair_prior(variables, variable) or has_normal_prior(variable) or has_wishart_prior(variable)):
        return f"the {distribution_name(variable)} prior of '{variable.name}' is not conjugate"
    if not _has_whole_support(variables, variable):
        return f"the transform of '{variable.name}' may cut its support"
    for potential in variables.model.potentials:
        if variable in variables.parents[potential]:
            return f"the potential '{potential.name}' depends on '{variable.name}'"
    return None


def _has_whole_support(variables: Variables, variable: Variable) -> bool:
    """Whether the transform is none or PyMC's own. Any other may cut the support, which no logp shows."""
    used = variables.model.rvs_to_transforms[variable]
    if used is None:
        return True
    default = _default_transform(variable.owner.op, variable)
    if type(used) is not type(default):
        return False
    if not hasattr(default, "args_fn"):
        return True
    graph = variables.graph

    def same(ours: Variable | None, theirs: Variable | None) -> bool:
        if not (isinstance(ours, Variable) and isinstance(theirs, Variable)):
            return ours is theirs
        known = not (graph.sources(ours) or graph.sources(theirs))
        return ours is theirs or (known and np.array_equal(graph.value(ours), graph.value(theirs)))

    return all(map(same, used.args_fn(*variable.owner.inputs), default.args_fn(*variable.owner.inputs)))


def unnormalised(variables: Variables) -> list[str]:
    """The variables whose prior does not integrate to one."""
    return [
        variable.name
        for variable in variables.model.free_RVs
        if type(variable.owner.op) in (FlatRV, HalfFlatRV) or not _has_whole_support(variables, variable)
    ]


def read_structure(
    variables: Variables, remaining: Sequence[Variable], predicted: Sequence[Variable]
) -> Structure:
    """Read the blocks for a given choice of remaining variables, or raise the first obstacle."""
    model = variables.model
    conjugate = [variable for variable in model.free_RVs if variable not in (*remaining, *predicted)]
    blocks: list[Block] = []
    direct = [*remaining, *model.observed_RVs, *model.potentials]
    for group in _connected(variables, conjugate, direct):
        children = [x for x in direct if any(parent in group for parent in variables.parents[x])]
        direct = [x for x in direct if x not in children]
        blocks += _read_group(variables, group, children)
    # Normal data are worth compressing even where nothing is conjugate.
    for variable in [x for x in direct if x in variables.observed and has_equation(variables, x)]:
        try:
            blocks.append(read_linear(variables, [], [variable]))
        except Obstacle:
            continue
        direct.remove(variable)
    return Structure(tuple(blocks), tuple(remaining), tuple(direct), tuple(predicted))


def _connected(
    variables: Variables, conjugate: Sequence[Variable], others: Sequence[Variable]
) -> Iterator[list[Variable]]:
    """Group the conjugate variables that meet in some distribution."""
    groups = {variable: {variable} for variable in conjugate}
    for variable in (*conjugate, *others):
        merged = set().union(*(groups.get(x, ()) for x in (variable, *variables.parents[variable])))
        groups |= dict.fromkeys(merged, merged)
    for group in {id(group): group for group in groups.values()}.values():
        yield [variable for variable in conjugate if variable in group]


def _read_group(
    variables: Variables, group: Sequence[Variable], children: Sequence[Variable]
) -> Sequence[Block]:
    if any(map(has_wishart_prior, group)):
        return [read_wishart(variables, group, children)]
    is_one_variance = (
        sum(map(variables.graph.size, group)) == 1
        and bool(children)
        and all(has_equation(variables, child) for child in children)
    )
    if is_one_variance or any(map(has_normal_prior, group)):
        return [read_linear(variables, group, children)]
    return read_pairs(variables, group, children)
