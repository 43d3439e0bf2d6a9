"""MvNormal data of covariance ``a K + b I``, as a Gaussian process under white noise has.

The kernel K depends on fewer unknowns than the covariance does. It is made tridiagonal once for each value of
those, and every a and b then costs one pass down the diagonal in place of a Cholesky factorisation.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pymc as pm
from scipy.linalg.lapack import dsytrd

from bayes_ppl.arrays import BATCH_VALUES, Array, batches, distinct_rows
from bayes_ppl.conjugate.special import LOG_2PI, only
from bayes_ppl.graph.nodes import Variable, distribution_name, op_of, parameters
from bayes_ppl.graph.polynomial import Power, Term
from bayes_ppl.graph.vectorized import VectorizedFunction
from bayes_ppl.graph.whitening import factorised
from bayes_ppl.model.view import ModelView, Outcome
from bayes_ppl.posterior.blocks.base import Block, Conditional, FactorValues, Pointwise, Summaries, product_at

# A shorter vector is quick to factorise at every node. With more scalars, no lattice repeats their values.
_SHORTEST, _MOST_SCALARS = 10, 3


@dataclass(frozen=True, eq=False)
class _Covariance:
    """``amplitude * sum(kernel) + sum(noise) * I``. Terms of the noise have one element."""

    amplitude: Sequence[Power]
    kernel: Sequence[Term]
    noise: Sequence[Term]
    #: The expressions in the kernel, then the mean; and the variables on which those depend.
    expressions: Sequence[Variable]
    sources: Sequence[Variable]


def _latent_moments(view: ModelView, latent: Variable, child: Variable) -> tuple[Variable, Variable] | None:
    """The mean and covariance of Normal data about an MvNormal, or about ``cholesky(covariance) @ z``."""
    size, prior = view.graph.size(latent), type(op_of(latent))
    if type(op_of(child)) is not pm.Normal.rv_type or prior not in (pm.Normal.rv_type, pm.MvNormal.rv_type):
        return None
    if size < _SHORTEST or not view.graph.shape(latent) == view.graph.shape(child) == (size,):
        return None
    (location, sd), (mean, covariance) = parameters(child), parameters(latent)
    terms, noise = view.forms.read(location).terms, view.forms.read(sd)
    [term, *more] = [term for term in terms if term.powers]
    is_plain = all(p.exponent == 1 and np.array_equal(p.index.ravel(), range(p.size)) for p in term.powers)
    if more or not (is_plain and np.all(term.coefficient == 1) and view.forms.has_positive_unknowns(noise)):
        return None
    factors = [factorised(power.unknown) for power in term.powers if power.unknown is not latent]
    widths = [power.index.shape[1] for power in term.powers]
    if (
        prior is pm.Normal.rv_type
        and widths == [size, size]
        and view.equals(mean, 0)
        and view.equals(covariance, 1)
    ):
        covariance = factors[0]
    elif prior is not pm.MvNormal.rv_type or widths != [1]:
        return None
    if covariance is None or not noise.is_monomial():
        return None
    offset = sum(term.coefficient.sum(axis=-1) for term in terms if not term.powers)
    return mean + offset, covariance + sd**2 * np.eye(size)


def _read_covariance(
    view: ModelView, child: Variable, mean: Variable, covariance: Variable
) -> _Covariance | None:
    """None unless the data are one whole vector, and some unknown is left out of the kernel."""
    values, unknowns = view.observed[child], view.random_in([mean, covariance])
    if values.size < _SHORTEST or not values.shape == view.graph.shape(child) == (values.size,):
        return None
    if np.isnan(values).any() or sum(map(view.graph.size, unknowns)) > _MOST_SCALARS:
        return None
    kernel, noise, identity = [], [], np.eye(values.size)[..., None]
    for term in view.forms.read(covariance).terms:
        is_scalar = all(np.ptp(power.index) == 0 for power in term.powers)
        if is_scalar and np.array_equal(term.coefficient, term.coefficient.flat[0] * identity):
            noise.append(term.map(lambda x: x.flat[:1]))
        else:
            kernel.append(term)
    scalars = [{(p.unknown, p.exponent) for p in term.powers if p.size == 1} for term in kernel]
    shared = set.intersection(*scalars) if scalars else set()
    amplitude = [Power(unknown, 1, np.zeros(1, int), exponent) for unknown, exponent in shared]
    kernel = [
        replace(term, powers=tuple(p for p in term.powers if (p.unknown, p.exponent) not in shared))
        for term in kernel
    ]
    expressions = [*dict.fromkeys(power.unknown for term in kernel for power in term.powers), mean]
    sources = view.random_in(expressions)
    is_quicker = kernel and 0 < len(sources) < len(unknowns)
    return _Covariance(amplitude, kernel, noise, expressions, sources) if is_quicker else None


class KernelBlock(Block):
    """Scores one observed vector. It integrates nothing out."""

    has_statistics = False

    def __init__(self, view: ModelView, child: Variable, covariance: _Covariance) -> None:
        self.outcome = Outcome(child.name, distribution_name(child), view.observed[child][None], (), None)
        self._covariance = covariance
        self._evaluate = VectorizedFunction(view.graph, covariance.sources, covariance.expressions)
        sources = [Power(x, view.graph.size(x), np.zeros(1, int)) for x in covariance.sources]
        noise = [power for term in covariance.noise for power in term.powers]
        self.factors = self.data_factors = (*sources, *covariance.amplitude, *noise)
        self.width = self.outcome.values.size
        self._known: dict[bytes, Array] = {}

    @property
    def cost(self) -> int:
        return self.width**2

    @classmethod
    def claims(cls, view: ModelView, group: Sequence[Variable], children: Sequence[Variable]) -> bool:
        if group or type(op_of(children[0])) is not pm.MvNormal.rv_type:
            return False
        return _read_covariance(view, children[0], *parameters(children[0])) is not None

    @classmethod
    def read(
        cls, view: ModelView, group: Sequence[Variable], children: Sequence[Variable]
    ) -> Sequence[Block]:
        covariance = _read_covariance(view, children[0], *parameters(children[0]))
        return [cls(view, children[0], covariance)] if covariance else []

    @classmethod
    def of_latent(
        cls, view: ModelView, group: Sequence[Variable], children: Sequence[Variable]
    ) -> Block | None:
        """The data on one latent process with that integrated out, if they have this form."""
        if len(group) != 1 or len(children) != 1 or children[0] not in view.observed:
            return None
        moments = _latent_moments(view, group[0], children[0])
        covariance = moments and _read_covariance(view, children[0], *moments)
        return cls(view, children[0], covariance) if covariance else None

    def layouts(self) -> dict[str, str]:
        return {self.outcome.name: "[]"}

    def condition(self, summaries: Summaries | None, at: FactorValues) -> "KernelLikelihood":
        covariance, size = self._covariance, self.outcome.values.size
        points = np.hstack([at[x] for x in covariance.sources])
        numbers, examples = distinct_rows(points.T, len(points))
        diagonal, squares = np.ascontiguousarray(self._reduced(points[examples]).transpose(1, 2, 0))
        a = product_at(covariance.amplitude, at)[..., 0]
        b = sum((term.coefficient * product_at(term.powers, at))[..., 0] for term in covariance.noise)
        # Eliminating from the last row up leaves the variance of the first, which holds the whole residual.
        pivots = a * diagonal.take(numbers, axis=1) + b
        for i in range(size - 1, 0, -1):
            pivots[i - 1] -= a * squares[i].take(numbers) / pivots[i] * a
        logp = -(size * LOG_2PI + np.log(pivots).sum(axis=0) + squares[0, numbers] / pivots[0]) / 2
        return KernelLikelihood(self.outcome, only((pivots > 0).all(axis=0), logp))

    def _reduced(self, points: Array) -> Array:
        """At each value of the sources: the diagonal, and the squares of the residual and the subdiagonal."""
        size = self.outcome.values.size
        if len(self._known) * size > 16 * BATCH_VALUES:
            self._known.clear()
        new = points[[point.tobytes() not in self._known for point in points]]
        for rows in batches(len(new), size**2):
            *values, mean = (x.reshape(len(x), -1) for x in self._evaluate.at_nodes(new[rows]))
            at = dict(zip(self._covariance.expressions, values, strict=False))
            # With the residual as a first column, LAPACK's first reflection turns it onto one axis.
            bordered = np.zeros((len(mean), size + 1, size + 1))
            bordered[:, 0, 1:] = self.outcome.values - mean
            for term in self._covariance.kernel:
                bordered[:, 1:, 1:] += np.einsum("...k,...k", term.coefficient, product_at(term.powers, at))
            for point, matrix in zip(new[rows], bordered, strict=True):
                _, diagonal, subdiagonal, _, _ = dsytrd(matrix.T, lower=1, lwork=32 * size, overwrite_a=1)
                self._known[point.tobytes()] = np.array([diagonal[1:], subdiagonal**2])
        return np.array([self._known[point.tobytes()] for point in points])


@dataclass(frozen=True, eq=False)
class KernelLikelihood(Conditional):
    """The log density of the vector at each node."""

    outcome: Outcome
    logp: Array

    def log_evidence(self) -> Array:
        return self.logp

    def pointwise(self, name: str) -> Iterator[Pointwise]:
        if name == self.outcome.name:
            yield Pointwise(self.outcome, self.logp[:, None], self.logp[:, None])
