"""MvNormal data with a Wishart precision, and perhaps an unknown mean."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pymc as pm

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate import wishart
from bayes_ppl.conjugate.distributions import Distribution, Wishart
from bayes_ppl.conjugate.normal import Moments
from bayes_ppl.conjugate.special import LOG_2PI
from bayes_ppl.conjugate.wishart import NormalWishart, Scatter
from bayes_ppl.graph.nodes import Variable, op_of, parameters
from bayes_ppl.graph.polynomial import Form
from bayes_ppl.graph.whitening import inverted
from bayes_ppl.model.view import ModelView, Obstacle, Outcome
from bayes_ppl.posterior.blocks.base import (
    LEAST_SHARE,
    Block,
    Conditional,
    FactorValues,
    Pointwise,
    Summaries,
    Values,
)
from bayes_ppl.posterior.statistics import SufficientStats


class WishartBlock(Block):
    """An unknown precision matrix, and perhaps a mean ``MvNormal(centre, tau=kappa * precision)``."""

    stored_records: ClassVar = {"Scatter": Scatter, "Moments": Moments}

    def __init__(
        self, names: Sequence[str], prior: Wishart | NormalWishart, outcomes: Sequence[Outcome]
    ) -> None:
        """The precision is named last. Each outcome is less its mean, if that is known."""
        self.names = self.coupled = tuple(names)
        self.prior, self.outcomes = prior, outcomes
        self._dimension = (prior if isinstance(prior, Wishart) else prior.precision).dimension
        self.width = self._dimension**2

    @staticmethod
    def takes_prior(view: ModelView, variable: Variable) -> bool:
        return type(op_of(variable)) is pm.Wishart.rv_type

    @classmethod
    def read(
        cls, view: ModelView, group: Sequence[Variable], children: Sequence[Variable]
    ) -> Sequence[Block]:
        precision, *means = sorted(group, key=lambda x: cls.takes_prior(view, x), reverse=True)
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

        def read_outcome(child: Variable) -> Outcome:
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

        prior = Wishart(nu, root @ root.T)
        return [
            cls(
                [variable.name for variable in (*means, precision)],
                NormalWishart(centre, kappa, prior) if means else prior,
                [read_outcome(child) for child in children],
            )
        ]

    def layouts(self) -> dict[str, str]:
        return {outcome.name: str(sorted(self.names)) for outcome in self.outcomes}

    def summarise(self) -> Summaries:
        return {
            (outcome.name, ()): SufficientStats(
                len(outcome.values), -outcome.values.size * LOG_2PI / 2, Scatter.of(outcome.values)
            )
            for outcome in self.outcomes
        }

    def condition(self, summaries: Summaries | None, at: FactorValues) -> "WishartPosterior":
        total = SufficientStats(0, 0.0, Scatter.of(np.zeros((0, self._dimension))))
        for outcome in self.outcomes if summaries else ():
            total += summaries[outcome.name, ()]  # type: ignore[index]
        return WishartPosterior(self, self.prior, total)


@dataclass(frozen=True, eq=False)
class WishartPosterior(Conditional):
    """A Wishart or a normal-Wishart."""

    block: WishartBlock
    prior: Wishart | NormalWishart
    data: SufficientStats

    @property
    def joint(self) -> Wishart | NormalWishart:
        """The posterior."""
        return wishart.update(self.prior, self.data.statistic)  # type: ignore[type-var]

    def log_evidence(self) -> Array:
        return wishart.log_evidence(self.prior, self.data.statistic) + self.data.log_constant

    def marginal(self, name: str) -> Distribution:
        if isinstance(joint := self.joint, Wishart):
            return joint
        return joint.location() if name == self.block.names[0] else joint.precision

    def log_density(self, values: Values) -> Array:
        return self.joint.joint_logpdf(*(values[name] for name in self.block.names))

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Values:
        drawn = self.joint.rvs(size, rng)
        return dict(zip(self.block.names, drawn if isinstance(drawn, tuple) else [drawn], strict=True))

    def test_point(self, rng: np.random.Generator) -> Values:
        return self.draw(rng, ())

    def pointwise(self, name: str) -> Iterator[Pointwise]:
        for outcome in self.block.outcomes:
            if outcome.name == name:
                rows, everything = wishart.Scatter.of(outcome.values[None]), self.data.statistic
                rest, constant = everything - rows, -outcome.values.shape[-1] * LOG_2PI / 2
                prior: Any = self.prior
                left_out, left_in = (
                    wishart.log_evidence(wishart.update(prior, s), rows) for s in (rest, everything)
                )
                kept = np.diagonal(rest.products - LEAST_SHARE * everything.products, axis1=-2, axis2=-1) >= 0
                yield Pointwise(
                    outcome, constant + np.where(kept.all(axis=-1), left_out, np.nan), constant + left_in
                )


def _precision_multiple(view: ModelView, variable: Variable, precision: Variable) -> float:
    """The k of ``MvNormal(tau=k * precision)``, or NaN for any other distribution."""
    tau = inverted(parameters(variable)[1]) if type(op_of(variable)) is pm.MvNormal.rv_type else None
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
