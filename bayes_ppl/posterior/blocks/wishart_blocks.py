"""Reading MvNormal data with a Wishart precision."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from pymc.distributions.multivariate import WishartRV
from pytensor.tensor.random.basic import MvNormalRV

from bayes_ppl.conjugate.distributions import Wishart
from bayes_ppl.graph.nodes import Variable, parameters
from bayes_ppl.graph.polynomial import Form
from bayes_ppl.model.view import ModelView, Obstacle
from bayes_ppl.posterior.blocks.equations import inverted
from bayes_ppl.posterior.blocks.records import Outcome, WishartBlock


def has_wishart_prior(variable: Variable) -> bool:
    """Whether the prior is a Wishart."""
    return type(variable.owner.op) is WishartRV


def read_wishart(view: ModelView, group: Sequence[Variable], children: Sequence[Variable]) -> WishartBlock:
    """The block of a group that holds a Wishart variable."""
    precision, *means = sorted(group, key=has_wishart_prior, reverse=True)
    obstacle = Obstacle(
        f"the Wishart '{precision.name}' is conjugate only as one matrix of known parameters that is "
        f"the tau= of MvNormal data, whose mean is known or MvNormal(mu, tau=k * {precision.name})"
    )
    graph = view.graph
    if view.parents[precision] or precision.ndim != 2 or len(means) > 1:
        raise obstacle
    nu, root = map(graph.value, parameters(precision))
    centre, kappa = np.zeros(len(root)), 1.0
    for mean in means:
        kappa = _precision_multiple(view, mean, precision)
        if not kappa > 0 or mean.ndim != 1 or graph.sources(parameters(mean)[0]):
            raise obstacle
        centre = graph.value(parameters(mean)[0])

    def read_sample(child: Variable) -> Outcome:
        if child not in view.observed or _precision_multiple(view, child, precision) != 1:
            raise obstacle
        rows, location = view.rows(child, (1, 2), event_axes=1), parameters(child)[0]
        form = rows.of(view.forms.read(location), 1)
        assert rows.outcome is not None
        if means and _multiple_of(form, means[0], (len(root),)) == 1:
            return rows.outcome
        if means or graph.sources(location):
            raise obstacle
        return replace(rows.outcome, values=rows.outcome.values - form.terms[0].coefficient[..., 0])

    samples = tuple(map(read_sample, children))
    return WishartBlock(
        precision.name, Wishart(nu, root @ root.T), means[0].name if means else None, centre, kappa, samples
    )


def _precision_multiple(view: ModelView, variable: Variable, precision: Variable) -> float:
    """The k of ``MvNormal(tau=k * precision)``, or NaN for any other distribution."""
    tau = inverted(parameters(variable)[1]) if type(variable.owner.op) is MvNormalRV else None
    return (
        np.nan if tau is None else _multiple_of(view.forms.read(tau), precision, view.graph.shape(precision))
    )


def _multiple_of(form: Form, variable: Variable, shape: tuple[int, ...]) -> float:
    """The k of ``k * variable``, element for element, or NaN for any other form."""
    [term, *more] = form.terms
    if more or term.width > 1 or len(term.powers) != 1 or np.ptp(term.coefficient):
        return np.nan
    [power] = term.powers
    in_order = np.all(power.index[..., 0] == np.arange(np.prod(shape)).reshape(shape))
    return (
        float(term.coefficient.flat[0])
        if power.unknown is variable and power.exponent == 1 and in_order
        else np.nan
    )
