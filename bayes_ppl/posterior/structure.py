"""Splitting a model into conjugate blocks and the unknowns that are left for an integrator."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from heapq import heappop, heappush
from itertools import count

from scipy.cluster.hierarchy import DisjointSet

from bayes_ppl.graph.nodes import Variable, distribution_name
from bayes_ppl.model.view import ModelView, Obstacle
from bayes_ppl.posterior.blocks import Block, may_be_conjugate, read_blocks
from bayes_ppl.posterior.blocks.base import mismatch
from bayes_ppl.posterior.blocks.equations import has_normal_prior
from bayes_ppl.posterior.blocks.gaussians import is_gaussian

# After this many choices the search stops weighing them, and gives up every variable of each obstacle.
_MOST_CHOICES = 100
_MOST_CAUSES = 4
# In an integral this small, variables on which no data depend are kept, and so have exact marginals.
_FEW_SCALARS = 3


@dataclass(frozen=True, eq=False)
class Structure:
    """One way to compute a model's posterior."""

    blocks: tuple[Block, ...]
    #: The variables that no block integrates out.
    nonconjugate: tuple[Variable, ...]
    #: The variables and potentials that hold no conjugate variable; PyMC's own logp scores them.
    nonconjugate_terms: tuple[Variable, ...]
    #: Variables on which no data depend and that are left out, such as missing outcomes. They can be drawn.
    predicted: tuple[Variable, ...]
    #: Why the nonconjugate variables are so.
    cause: str = ""


def find_structure(view: ModelView) -> Structure:
    """The structure that leaves the fewest scalars nonconjugate."""
    unused = _without_data(view)
    imputed = [variable for variable in unused if view.is_imputed(variable)]
    structure = search(view, _with_descendants(view, imputed))
    predictions = [variable for variable in unused if view.parents[variable] or variable in imputed]
    is_cheap = _size(view, structure.nonconjugate) <= _FEW_SCALARS and not any(
        view.support(x).is_discrete or view.support(x).constraint for x in structure.nonconjugate
    )
    # Keeping a discrete prediction would cost its parents their closed form.
    is_cheap &= not any(view.support(x).is_discrete for x in predictions)
    return structure if is_cheap or len(predictions) == len(imputed) else search(view, predictions)


def _size(view: ModelView, variables: Collection[Variable]) -> float:
    """A sum over the few values of an indicator costs less than an integral over a scalar."""
    return sum(view.graph.size(x) / (2 if view.support(x).is_discrete else 1) for x in variables)


def _without_data(view: ModelView) -> list[Variable]:
    model = view.model
    needed = {*model.observed_RVs, *model.potentials}
    for variable in (*model.potentials, *model.observed_RVs, *reversed(model.free_RVs)):
        if variable in needed or not view.support(variable).is_whole:
            needed.update([variable, *view.parents[variable]])
    return [variable for variable in model.free_RVs if variable not in needed]


def _with_descendants(view: ModelView, roots: Sequence[Variable]) -> list[Variable]:
    found: list[Variable] = []
    for variable in view.model.free_RVs:
        if variable in roots or any(parent in found for parent in view.parents[variable]):
            found.append(variable)
    return found


def search(view: ModelView, predicted: Sequence[Variable], given_up: Collection[Variable] = ()) -> Structure:
    """Give up variables, cheapest choice first, until the rest is conjugate."""
    free = [variable for variable in view.model.free_RVs if variable not in predicted]
    forced = {variable: reason for variable in free if (reason := _why_never_conjugate(view, variable))}
    # Trying these one at a time would read the priors of all the others again for each.
    for child in (*free, *view.observed):
        for parent in view.parents[child]:
            if parent not in forced and has_normal_prior(view, parent) and not is_gaussian(view, child):
                forced[parent] = mismatch(parent, child)
    forced |= dict.fromkeys(given_up, "")
    order, seen = count(), set[frozenset[Variable]]()
    queue = [(0.0, next(order), forced)]
    while True:
        _, _, reasons = heappop(queue)
        try:
            structure = read_structure(
                view, [variable for variable in free if variable in reasons], predicted
            )
            return replace(structure, cause=_describe(reasons))
        except Obstacle as obstacle:
            choices = [[candidate] for candidate in obstacle.candidates]
            if len(seen) + len(choices) > _MOST_CHOICES:
                queue, choices = [], [obstacle.candidates]
            for choice in choices:
                if (chosen := frozenset([*reasons, *choice])) not in seen or not queue:
                    seen.add(chosen)
                    more = reasons | dict.fromkeys(choice, str(obstacle))
                    heappush(queue, (_size(view, chosen), next(order), more))


def _describe(reasons: Mapping[Variable, str]) -> str:
    causes = list(dict.fromkeys(reasons.values()))
    return "; ".join(causes[:_MOST_CAUSES]) + "; ..." * (len(causes) > _MOST_CAUSES)


def _why_never_conjugate(view: ModelView, variable: Variable) -> str | None:
    support = view.support(variable)
    if support.is_discrete and not may_be_conjugate(view, variable):
        return f"'{variable.name}' is a discrete unknown ({distribution_name(variable)})"
    if not may_be_conjugate(view, variable):
        return f"the {distribution_name(variable)} prior of '{variable.name}' is not conjugate"
    if not support.is_whole:
        return f"the transform of '{variable.name}' may cut its support"
    for potential in view.model.potentials:
        if variable in view.parents[potential]:
            return f"the potential '{potential.name}' depends on '{variable.name}'"
    return None


def read_structure(
    view: ModelView, nonconjugate: Sequence[Variable], predicted: Sequence[Variable]
) -> Structure:
    """Read the blocks for a given choice of nonconjugate variables, or raise the first obstacle."""
    model, left_out = view.model, {*nonconjugate, *predicted}
    conjugate = [variable for variable in model.free_RVs if variable not in left_out]
    terms = dict.fromkeys([*nonconjugate, *model.observed_RVs, *model.potentials])
    blocks: list[Block] = []
    for group, children in _connected(view, conjugate, list(terms)):
        try:
            blocks += read_blocks(view, group, children)
        except Obstacle as obstacle:
            candidates = [x for x in obstacle.candidates if x not in left_out]
            raise Obstacle(str(obstacle), candidates or group) from None
        for child in children:
            del terms[child]
    # Some data are worth compressing even where nothing is conjugate.
    for variable in [x for x in terms if x in view.observed]:
        if compressed := read_blocks(view, [], [variable]):
            blocks += compressed
            del terms[variable]
    return Structure(tuple(blocks), tuple(nonconjugate), tuple(terms), tuple(predicted))


def _connected(
    view: ModelView, conjugate: Sequence[Variable], others: Sequence[Variable]
) -> Iterator[tuple[list[Variable], list[Variable]]]:
    """Each group of conjugate variables that meet in some distribution, and the others that depend on it."""
    sets = DisjointSet(conjugate)
    touched = {x: [y for y in (x, *view.parents[x]) if y in sets] for x in (*conjugate, *others)}
    for members in touched.values():
        for member in members[1:]:
            sets.merge(members[0], member)
    groups: dict[Variable, tuple[list[Variable], list[Variable]]] = {}
    for x, members in touched.items():
        if members:
            groups.setdefault(sets[members[0]], ([], []))[x not in sets].append(x)
    yield from groups.values()
