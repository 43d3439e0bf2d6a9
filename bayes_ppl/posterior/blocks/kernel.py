"""MvNormal data of covariance ``a K + b I``, as a Gaussian process under white noise has.

The kernel K depends on fewer unknowns than the covariance does. It is made tridiagonal once for each value of
those, and every a and b then costs one pass along the diagonal in place of a Cholesky factorisation.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pymc as pm
from scipy.linalg.lapack import dormqr, dsytrd

from bayes_ppl.arrays import BATCH_VALUES, Array, batches, distinct_rows
from bayes_ppl.conjugate.sparse_qr import triangular_factor
from bayes_ppl.conjugate.special import LOG_2PI, only
from bayes_ppl.graph.nodes import Variable, distribution_name, op_of, parameters
from bayes_ppl.graph.polynomial import Form, Power, Term
from bayes_ppl.graph.vectorized import VectorizedFunction
from bayes_ppl.graph.whitening import factorised
from bayes_ppl.model.view import ModelView, Outcome
from bayes_ppl.posterior.blocks.base import FactorValues, Monomial, product_at
from bayes_ppl.posterior.blocks.equations import Equation, LinearTerm, StandIn, linear_terms, offset_at

# A shorter vector is quick to factorise at every node. With more scalars, no lattice repeats their values.
_SHORTEST, _MOST_SCALARS = 10, 3


def marginal_process(view: ModelView, child: Variable, normals: Collection[Variable]) -> Equation | None:
    """The equation of MvNormal data whose mean is linear in the ``normals``, if it has this covariance."""
    is_vector = type(op_of(child)) is pm.MvNormal.rv_type
    return _read_process(view, child, normals, *parameters(child)) if is_vector else None


def latent_process(view: ModelView, latent: Variable, child: Variable) -> Equation | None:
    """The same for Normal data on a latent process, with that integrated out."""
    moments = _latent_moments(view, latent, child)
    return _read_process(view, child, (), *moments) if moments else None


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


def _read_process(
    view: ModelView, child: Variable, normals: Collection[Variable], mean: Variable, covariance: Variable
) -> Equation | None:
    """None unless the data are one whole vector, and some unknown is left out of the kernel."""
    values = view.observed.get(child, np.zeros(0))
    size, unknowns = values.size, [x for x in view.random_in([mean, covariance]) if x not in normals]
    if size < _SHORTEST or not values.shape == view.graph.shape(child) == (size,):
        return None
    if np.isnan(values).any() or sum(map(view.graph.size, unknowns)) > _MOST_SCALARS:
        return None
    residuals = Form.constant(values) + -view.forms.read(mean).broadcast_to((size,))
    terms = [x for term in residuals.terms for x in linear_terms(view, child, term, normals, ())]
    slopes = [term for term in terms if term.variable]
    if any(term.factors or np.any(term.index != term.index[:1]) for term in slopes):
        return None
    kernel, noise, identity = [], [], np.eye(size)[..., None]
    for term in view.forms.read(covariance).terms:
        is_scalar = all(np.ptp(power.index) == 0 for power in term.powers)
        if is_scalar and np.array_equal(term.coefficient, term.coefficient.flat[0] * identity):
            noise.append(term.map(lambda x: x.flat[:1]))
        else:
            kernel.append(term)
    if not kernel:
        return None
    # The offsets stand in one column, after those of the variables.
    columns = (*slopes, LinearTerm(None, np.ones((1, 1)), np.zeros((1, 1), int), ()))
    outcome = Outcome(child.name, distribution_name(child), values[None], (), None)
    equation = Equation(child.name, (), size, columns, Monomial(np.ones(1)), outcome=outcome)
    rows = _WhitenedRows(view, equation, [term for term in terms if not term.variable], kernel, noise)
    return replace(equation, stand_in=rows) if 0 < len(rows.sources) < len(unknowns) else None


class _WhitenedRows(StandIn):
    """The rows of an equation whose covariance is ``sum(kernel) + sum(noise) * I``, made independent."""

    def __init__(
        self,
        view: ModelView,
        equation: Equation,
        offsets: Sequence[LinearTerm],
        kernel: Sequence[Term],
        noise: Sequence[Term],
    ) -> None:
        self._design, self._offsets, self._noise = equation.columns()[:, :-1], offsets, noise
        self._size, width = equation.rows, self._design.shape[1] + 1
        shared = set.intersection(
            *({(p.unknown, p.exponent) for p in t.powers if p.size == 1} for t in kernel)
        )
        self._amplitude = [
            replace(p, index=np.zeros(1, int)) for p in kernel[0].powers if (p.unknown, p.exponent) in shared
        ]
        self._kernel = [
            replace(t, powers=tuple(p for p in t.powers if (p.unknown, p.exponent) not in shared))
            for t in kernel
        ]
        powers = [*(p for t in self._kernel for p in t.powers), *(p for t in offsets for p in t.factors)]
        self._expressions = list(dict.fromkeys(power.unknown for power in powers))
        #: The variables on which the kernel and the offsets depend.
        self.sources = view.random_in(self._expressions)
        self._evaluate = VectorizedFunction(view.graph, self.sources, self._expressions)
        self._known: dict[bytes, Array] = {}
        sources = [Power(x, view.graph.size(x), np.zeros(1, int)) for x in self.sources]
        factors = (*sources, *self._amplitude, *(power for term in noise for power in term.powers))
        super().__init__(equation, np.ones((width, width), bool), factors)
        self.width, self.cost = self._size * width, self._size**2

    def at(self, at: FactorValues) -> tuple[Array, Array, Array]:
        points = np.hstack([at[x] for x in self.sources])
        numbers, examples = distinct_rows(points.T, len(points))
        reduced = np.ascontiguousarray(self._reduced(points[examples]).transpose(1, 2, 0))
        a = product_at(self._amplitude, at)[..., 0]
        b = sum((term.coefficient * product_at(term.powers, at))[..., 0] for term in self._noise)
        variances, design = a * reduced[0].take(numbers, axis=-1) + b, reduced[2:].take(numbers, axis=-1)
        # From the last row up, each loses what it shares with the next. Only the first has an offset.
        for i in range(self._size - 1, 0, -1):
            covariance = a * reduced[1, i].take(numbers)
            slope = covariance / variances[i]
            variances[i - 1] -= slope * covariance
            design[:, i - 1] -= slope * design[:, i]
        design = (design / np.sqrt(variances)).T
        rows = np.zeros((len(points), len(reduced) - 1, len(reduced) - 1))
        rows[:, 0, :-1], rows[:, 0, -1] = design[:, 0], reduced[1, 0, numbers] / np.sqrt(variances[0])
        rows[:, 1:, :-1] = triangular_factor(design[:, 1:])
        constant = -(self._size * LOG_2PI + np.log(variances).sum(axis=0)) / 2
        return rows, np.asarray(self._size), only((variances > 0).all(axis=0), constant)

    def _reduced(self, points: Array) -> Array:
        """At each value of the sources: the diagonal, the offset and the subdiagonal, and the design."""
        size = self._size
        if len(self._known) * self.width > 16 * BATCH_VALUES:
            self._known = {}
        known = self._known  # Another thread may start a new one.
        new = points[[point.tobytes() not in known for point in points]]
        for rows in batches(len(new), size**2):
            values = self._evaluate.at_nodes(new[rows])
            at = {x: v.reshape(len(v), -1) for x, v in zip(self._expressions, values, strict=True)}
            # With the offsets as a first column, LAPACK's first reflection turns them onto one axis.
            bordered = np.zeros((rows.stop - rows.start, size + 1, size + 1))
            bordered[:, 0, 1:] = offset_at(self._offsets, at)
            for term in self._kernel:
                bordered[:, 1:, 1:] += np.einsum("...k,...k", term.coefficient, product_at(term.powers, at))
            for point, matrix in zip(new[rows], bordered, strict=True):
                reflectors, diagonal, subdiagonal, tau, _ = dsytrd(
                    matrix.T, lower=1, lwork=32 * size, overwrite_a=1
                )
                design = self._design
                if design.size:
                    design = dormqr("L", "T", reflectors[1:, :-1], tau, design, size + design.shape[1])[0]
                known[point.tobytes()] = np.array([diagonal[1:], subdiagonal, *design.T])
        return np.array([known[point.tobytes()] for point in points])
