"""Reading groups of jointly Normal variables, with their conjugate variance if they have one."""

from collections.abc import Sequence

import numpy as np
from pymc.distributions.continuous import FlatRV
from pytensor.graph.basic import Variable
from pytensor.tensor.random.basic import MvNormalRV, NormalRV

from bayes_ppl.reading.conjugacy.equations import read_equation
from bayes_ppl.reading.conjugacy.pair_blocks import read_prior
from bayes_ppl.reading.conjugacy.records import Equation, GroupedNormalBlock, LinearBlock
from bayes_ppl.reading.conjugacy.variables import Obstacle, Variables, listed


def has_normal_prior(variable: Variable) -> bool:
    """Whether the prior is Normal, MvNormal or flat."""
    return type(variable.owner.op) in (NormalRV, MvNormalRV, FlatRV)


def read_linear(variables: Variables, group: Sequence[Variable], children: Sequence[Variable]) -> LinearBlock:
    """The block of a group of variables, and of the other variables that depend on them."""
    normals = [variable for variable in group if has_normal_prior(variable)]
    others = [variable for variable in group if variable not in normals]
    priors = [read_prior(variables, variable, group) for variable in others]
    flat = [variable for variable in normals if type(variable.owner.op) is FlatRV]
    members = [variable for variable in (*normals, *children) if variable not in flat]
    read = [_equation(variables, member, normals, others) for member in members]
    for variance in others:
        if unscaled := [
            member for member, (_, used) in zip(members, read, strict=True) if used is not variance
        ]:
            small = [variable for variable in normals if variable in unscaled]
            reason = (
                f"'{variance.name}' is conjugate only if it also scales the variance of {listed(unscaled)}"
            )
            raise Obstacle(reason, [variance, *small])

    shapes = {variable.name: variables.graph.shape(variable) for variable in normals}
    fields = shapes, tuple(variable.name for variable in flat), tuple(equation for equation, _ in read)
    if not others or variables.graph.size(others[0]) == 1:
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
    variables: Variables, member: Variable, normals: Sequence[Variable], others: Sequence[Variable]
) -> tuple[Equation, Variable | None]:
    if member in variables.observed:
        return read_equation(variables, member, normals, others)
    if (key := (member, *normals, *others)) not in variables.priors_read:
        variables.priors_read[key] = read_equation(variables, member, normals, others)
    return variables.priors_read[key]


def _is_by_group(equation: Equation) -> bool:
    """Whether each row holds the mean whose variance it has. Only the prior may hold remaining scalars."""
    means = [term for term in equation.terms if term.variable]
    return (
        len(means) == 1
        and means[0].index.shape[1] == 1
        and bool(np.all(means[0].index[:, 0] == equation.variance_index) and np.all(means[0].coefficient))
        and not (equation.factors if equation.outcome else means[0].factors)
    )
