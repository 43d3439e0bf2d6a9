"""Reading groups of jointly Normal variables, with their conjugate variance if they have one."""

from collections.abc import Sequence

import numpy as np
from pymc.distributions.continuous import FlatRV
from pytensor.tensor.random.basic import MvNormalRV, NormalRV

from bayes_ppl.graph.nodes import Variable
from bayes_ppl.model.view import ModelView, Obstacle, listed
from bayes_ppl.posterior.blocks.equations import read_equation
from bayes_ppl.posterior.blocks.pair_blocks import read_prior
from bayes_ppl.posterior.blocks.records import Equation, GroupedNormalBlock, LinearBlock


def has_normal_prior(variable: Variable) -> bool:
    """Whether the prior is Normal, MvNormal or flat."""
    return type(variable.owner.op) in (NormalRV, MvNormalRV, FlatRV)


def read_linear(view: ModelView, group: Sequence[Variable], children: Sequence[Variable]) -> LinearBlock:
    """The block of a group of variables, and of the other variables that depend on them."""
    normals = [variable for variable in group if has_normal_prior(variable)]
    others = [variable for variable in group if variable not in normals]
    priors = [read_prior(view, variable, group) for variable in others]
    flat = [variable for variable in normals if type(variable.owner.op) is FlatRV]
    members = [variable for variable in (*normals, *children) if variable not in flat]
    read = [_equation(view, member, normals, others) for member in members]
    for variance in others:
        if unscaled := [
            member for member, (_, used) in zip(members, read, strict=True) if used is not variance
        ]:
            small = [variable for variable in normals if variable in unscaled]
            reason = (
                f"'{variance.name}' is conjugate only if it also scales the variance of {listed(unscaled)}"
            )
            raise Obstacle(reason, [variance, *small])

    shapes = {variable.name: view.graph.shape(variable) for variable in normals}
    fields = shapes, tuple(variable.name for variable in flat), tuple(equation for equation, _ in read)
    if not others or view.graph.size(others[0]) == 1:
        return LinearBlock(*fields, priors[0] if priors else None)
    if (
        list(shapes.values()) != [priors[0].shape]
        or flat
        or not all(_is_by_group(equation) for equation, _ in read)
    ):
        reason = f"the variances {listed(others)} are conjugate only with one mean each, and the same groups"
        raise Obstacle(reason, [*others, *normals])
    return GroupedNormalBlock(*fields, priors[0])


def _equation(
    view: ModelView, member: Variable, normals: Sequence[Variable], others: Sequence[Variable]
) -> tuple[Equation, Variable | None]:
    if member in view.observed:
        return read_equation(view, member, normals, others)
    if (key := (member, *normals, *others)) not in view.priors_read:
        view.priors_read[key] = read_equation(view, member, normals, others)
    return view.priors_read[key]


def _is_by_group(equation: Equation) -> bool:
    """Whether each row holds the mean whose variance it has. Only the prior may hold remaining scalars."""
    means = [term for term in equation.terms if term.variable]
    return (
        len(means) == 1
        and means[0].index.shape[1] == 1
        and bool(np.all(means[0].index[:, 0] == equation.variance_index) and np.all(means[0].coefficient))
        and not (equation.factors if equation.outcome else means[0].factors)
    )
