"""Jointly Normal variables, with a known or conjugate variance."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from math import prod
from typing import Any, ClassVar

import numpy as np

from bayes_ppl.arrays import BATCH_VALUES, Array
from bayes_ppl.conjugate import gamma
from bayes_ppl.conjugate.distributions import Distribution, Gamma, Normal, StudentT
from bayes_ppl.conjugate.least_squares import CompressedRows, read_version_1
from bayes_ppl.conjugate.sparse_qr import ScaledMatrix
from bayes_ppl.conjugate.special import only
from bayes_ppl.errors import ImproperPosteriorError, NotConjugateError
from bayes_ppl.graph.nodes import Variable
from bayes_ppl.model.view import ModelView, Outcome
from bayes_ppl.posterior.blocks.base import (
    Block,
    Conditional,
    FactorValues,
    Pointwise,
    Summaries,
    Values,
    inside,
    log_precision,
    product_at,
    subtract_or_nan,
)
from bayes_ppl.posterior.blocks.change_points import split_by_regime
from bayes_ppl.posterior.blocks.compression import Compression, compresses, leading_variable
from bayes_ppl.posterior.blocks.coordinates import Coordinates
from bayes_ppl.posterior.blocks.design import Design, Residuals, Scales, matrix_of
from bayes_ppl.posterior.blocks.equations import (
    Equation,
    LinearTerm,
    has_normal_prior,
    layouts_of,
    read_equations,
)
from bayes_ppl.posterior.blocks.families import Prior
from bayes_ppl.posterior.blocks.gaussians import is_gaussian, zero_sum_axes
from bayes_ppl.posterior.blocks.kernel import latent_process, marginal_process

# Leaving out one observation takes the eigenvalues of a matrix this wide, at every node.
_LONGEST_LEFT_OUT = 200
# The compiled loops run over the nodes, and need about this many at once to be quick.
_NODES_AT_ONCE = 16
# A longer vector of means is a level of groups itself, and is left to the sparse order.
_FEW_MEANS = 4
# The least share of a column that others may leave unexplained: to be proper at all, and to be accurate.
_PROPER, _ACCURATE = 1e-14, 1e-12
# Rounding an effect of this many noise sds moves the effects of other groupings by 1e-6 sd.
_LARGEST_EFFECT = 2e9


class LinearBlock(Block):
    """Variables that are jointly Normal, perhaps given one conjugate variance or precision."""

    stored_records: ClassVar = {
        "CompressedRows": CompressedRows,
        "LeastSquares": read_version_1,
        "Triangle": dict,
    }

    def __init__(
        self, coordinates: Coordinates, equations: Sequence[Equation], variance: Prior | None
    ) -> None:
        self.coordinates, self.equations, self.variance = coordinates, equations, variance
        self.shapes = shapes = coordinates.shapes
        freedom = Counter[str]()
        for equation in equations:
            freedom[equation.name] += round(equation.rows * equation.freedom)
        #: The variables whose prior is flat in some direction, and so has too few rows.
        self.flat = [name for name, x in coordinates.slots.items() if freedom[name] < x.stop - x.start]
        self.names = (*shapes, *([variance.name] if variance else []))
        self._stand_ins = [equation.stand_in for equation in equations if equation.stand_in]
        self.data_factors = tuple(f for equation in equations if equation.outcome for f in equation.factors)
        self.factors = (*(f for e in equations for f in e.factors), *(variance.factors if variance else ()))
        self.has_statistics = all(compresses(equation) for equation in equations if equation.outcome)

        leading = leading_variable(shapes, equations)
        self._compressions = {e: Compression(e, shapes, leading) for e in equations if compresses(e)}
        is_separate = self.names == (leading,) and not coordinates.zero_sums[str(leading)]
        self.coupled = () if is_separate or coordinates.size + bool(variance) == 1 else self.names
        self._designs: list[tuple[Summaries | None, Design]] = []

    @staticmethod
    def takes_prior(view: ModelView, variable: Variable) -> bool:
        return has_normal_prior(view, variable)

    @classmethod
    def claims(cls, view: ModelView, group: Sequence[Variable], children: Sequence[Variable]) -> bool:
        # It takes every group that is left, and Normal data on nothing conjugate at all.
        return bool(group) or is_gaussian(view, children[0])

    @classmethod
    def read(
        cls, view: ModelView, group: Sequence[Variable], children: Sequence[Variable]
    ) -> Sequence[Block]:
        plain, variance = read_equations(view, group, children)
        normals = [variable for variable in group if has_normal_prior(view, variable)]
        others, equations = [view.model[variance.name]] if variance else [], []
        for equation in plain:
            if not equation.outcome or compresses(equation):
                equations.append(equation)
            elif not variance and (process := marginal_process(view, view.model[equation.name], normals)):
                equations.append(process)
            else:
                equations += split_by_regime(view, equation, normals, others)
        if not group and any(
            f.index.shape[1:] > (1,) for e in equations if not e.stand_in for f in e.factors
        ):
            return []  # PyMC's logp is quicker for a large covariance with nothing to integrate out.
        coordinates = Coordinates(
            {variable.name: view.graph.shape(variable) for variable in normals},
            {variable.name: zero_sum_axes(variable) for variable in normals},
            (term for equation in equations for term in equation.terms),
        )
        block = cls(coordinates, equations, variance)
        if len(group) == len(children) == 1 and (process := latent_process(view, group[0], children[0])):
            block.collapsed = cls(Coordinates({}, {}, ()), [process], None)
        return [block]

    def layouts(self) -> dict[str, str]:
        return layouts_of(self.names, self.equations)

    def summarise(self) -> Summaries:
        return {
            (equation.name, equation.part + stratum): summary
            for equation, compression in self._compressions.items()
            for stratum, summary in compression.summarise()
        }

    @property
    def width(self) -> int:  # type: ignore[override]
        design = self._designs[-1][1] if self._designs else self.design(self.summarise())
        plan = design.plan
        width = (
            design.scales.count
            + plan.width
            + sum(stand_in.width for stand_in in self._stand_ins)
            + (plan.n_sparse + design.matrix.shape[0] * (not plan.is_narrow)) * plan.n_border
        )
        return min(width, max(BATCH_VALUES, width) // _NODES_AT_ONCE) if plan.is_narrow else width

    @property
    def cost(self) -> int:
        return self.width + sum(stand_in.cost for stand_in in self._stand_ins)

    def design(self, summaries: Summaries | None) -> Design:
        """The matrix for these data, or for the priors alone. The last few are kept."""
        for known, design in self._designs:
            if known is summaries:
                return design
        scales, parts = Scales(), []
        for equation in self.equations:
            if equation.outcome is None or (summaries is not None and equation not in self._compressions):
                rows = equation.stand_in.equation if equation.stand_in else equation
                parts.append(Residuals.of_rows(rows, self.coordinates, scales))
            elif summaries is not None:
                compression, skip = self._compressions[equation], len(equation.part)
                parts += [
                    Residuals.of_summary(compression, stratum[skip:], summary, self.coordinates, scales)
                    for (name, stratum), summary in summaries.items()
                    if (name, stratum[:skip]) == (equation.name, equation.part)
                ]
        design = Design(parts, self._last_columns(), scales, [] if summaries is None else self._stand_ins)
        if summaries is not None:
            self._designs = [*self._designs[-2:], (summaries, design)]
        return design

    def _last_columns(self) -> Array:
        """The few means of priors, then the offsets. A mean eliminated early mixes its groups' priors."""
        means = {t.variable for e in self.equations if not e.outcome for t in e.terms if t.variable != e.name}
        slots = [slot for name, slot in reversed(self.coordinates.slots.items()) if name in means]
        few = [range(x.start, x.stop) for x in slots if x.stop - x.start <= _FEW_MEANS][:_FEW_MEANS]
        return np.array([*chain(*few), self.coordinates.size])

    def condition(self, summaries: Summaries | None, at: FactorValues) -> "LinearPosterior":
        return LinearPosterior(self, self.design(summaries), at)

    def combinations(self, terms: Sequence[LinearTerm], rows: int) -> tuple[ScaledMatrix, Scales]:
        """A sum of terms in the block's variables, as ``LinearPosterior.moments`` takes it."""
        scales = Scales()
        return matrix_of(terms, rows, self.coordinates, scales), scales

    def varies(self, terms: Sequence[LinearTerm], rows: int) -> Array:
        """Which rows of a sum of terms are random. Terms may cancel, as in the total of a zero sum."""
        matrix, scales = self.combinations(terms, rows)
        rng = np.random.default_rng(0)
        theta, factors = rng.uniform(1, 2, matrix.shape[1]), rng.uniform(1, 2, scales.count)
        summands = matrix.value * factors[matrix.scale] * theta[matrix.column]
        return abs(np.bincount(matrix.row, summands, rows)) > 1e-13 * np.bincount(
            matrix.row, abs(summands), rows
        )

    @cached_property
    def elements(self) -> Mapping[str, tuple[ScaledMatrix, Scales]]:
        """The ``combinations`` that are the variables themselves."""
        sizes = {name: prod(shape) for name, shape in self.shapes.items()}
        terms = {
            name: LinearTerm(name, np.ones((1, 1)), np.arange(n)[:, None], ()) for name, n in sizes.items()
        }
        return {name: self.combinations([term], sizes[name]) for name, term in terms.items()}


class LinearPosterior(Conditional):
    """A Normal over θ; with a conjugate variance, a Student-t."""

    def __init__(self, block: LinearBlock, design: Design, at: FactorValues) -> None:
        self.block, self.design, self.at = block, design, at
        self._scales, self._count, self._log_constant = design.at(at)
        self.fit = design.fit(self._scales)
        #: The shape of the nodes over which the fit varies.
        self._nodes = (self.fit.batch,) if design.scales.count > 1 else ()

    @property
    def _residuals(self) -> gamma.Events:
        """What is left for the variance once θ is integrated out."""
        freedom = np.maximum(self._count - self.fit.size, 0)
        return gamma.Events(freedom / 2, self.fit.squares.reshape(self._nodes) / 2)

    @cached_property
    def variance(self) -> Any:
        """The posterior of the conjugate variance or precision as a scalar, or None."""
        prior = self.block.variance
        return prior and gamma.update(prior.at(self.at, ()), self._residuals)

    def log_evidence(self) -> Array:
        prior = self.block.variance
        spread = -self.fit.squares.reshape(self._nodes) / 2
        if prior:
            spread = only(prior.is_valid(self.at), gamma.log_evidence(prior.at(self.at, ()), self._residuals))
        constant = self._log_constant.reshape(self._nodes)
        volume = self.fit.log_volume.reshape(self._nodes) + self.block.coordinates.log_stretch
        return only(constant > -np.inf, constant + volume + spread)

    def marginal(self, name: str) -> Distribution:
        block = self.block
        if name not in block.shapes:
            assert block.variance is not None
            return self.variance[(..., *[None] * len(block.variance.shape))]
        return self.distribution(*self.moments(*block.elements[name], {}), block.shapes[name])

    def moments(self, matrix: ScaledMatrix, scales: Scales, at: FactorValues) -> tuple[Array, Array]:
        """The mean of each row of ``combinations``, and its variance when the conjugate one is 1."""
        values = scales.at(at)
        mean, variance = self.fit.means(matrix, values).T, self.fit.variances(matrix, values).T
        return (mean, variance) if self._nodes or scales.count > 1 else (mean[0], variance[0])

    def distribution(self, mean: Array, spread: Array, shape: tuple[int, ...]) -> Distribution:
        """The marginals that have these ``moments``."""
        parameters = [mean, np.sqrt(spread)]
        if self.variance:
            alpha, beta = self.variance.alpha[..., None], self.variance.beta[..., None]
            parameters = [2 * alpha, mean, np.sqrt(spread * beta / alpha)]
        shaped = (value.reshape(value.shape[:-1] + shape) for value in np.broadcast_arrays(*parameters))
        return StudentT(*shaped) if self.variance else Normal(*shaped)

    def log_density(self, values: Values) -> Array:
        coordinates = self.block.coordinates
        density, precision = -self.fit.log_volume.reshape(self._nodes) - coordinates.log_stretch, 1.0
        if prior := self.block.variance:
            value = np.ravel(values[prior.name])[0]
            density, precision = density + self.variance.logpdf(value), value**self._precision_exponent
        distance = self.fit.distance(coordinates.of_values(values)).reshape(self._nodes)
        return density + self.fit.size / 2 * np.log(precision) - precision * distance / 2

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Values:
        block, drawn = self.block, {}
        lead = np.broadcast_shapes(size + self._nodes, self.variance.shape if self.variance else ())
        deviation = self.fit.deviation(rng, prod(lead[: len(lead) - len(self._nodes)]))
        deviation = np.moveaxis(deviation, 0, -1).reshape(*lead, len(deviation))
        if block.variance:
            value = np.asarray(self.variance.rvs(size, rng))
            drawn[block.variance.name] = value.reshape(lead + block.variance.shape)
            deviation = deviation * value[..., None] ** (-self._precision_exponent / 2)
        theta = self.fit.mean.T.reshape(*self._nodes, deviation.shape[-1]) + deviation
        return drawn | {name: block.coordinates.values(name, theta) for name in block.shapes}

    def test_point(self, rng: np.random.Generator) -> Values:
        drawn, prior = self.draw(rng, ()), self.block.variance
        spread = {prior.name: inside(drawn[prior.name], self.marginal(prior.name))} if prior else {}
        return {name: np.clip(np.nan_to_num(value), -1e30, 1e30) for name, value in drawn.items()} | spread

    @property
    def _precision_exponent(self) -> float:
        return 1.0 if isinstance(self.variance, Gamma) else -1.0

    def require_determined(self, accurately: bool = True) -> None:
        block, slots = self.block, self.block.coordinates.slots
        is_flat = np.zeros(self.fit.size + 1, bool)
        for name in block.flat:
            is_flat[slots[name]] = True
        # Rounding blurs a column in proportion to its length. A proper prior's rows take no part in that.
        tolerance = _ACCURATE if accurately else _PROPER
        weak = self.fit.independence(self.design.column_lengths(self._scales, is_flat)) < tolerance
        if names := [name for name, slot in slots.items() if weak[slot].any()]:
            if block.flat:
                raise ImproperPosteriorError(
                    f"The posterior is improper: with flat priors on {block.flat}, the data do not determine "
                    f"{names} (collinear columns, an empty group or too few rows). Use proper priors."
                )
            raise NotConjugateError(
                f"No exact posterior: the columns of {names} are collinear, and their priors too wide "
                "to tell them apart in double precision. Drop a column or narrow the priors."
            )
        for equation in block.equations:
            if (
                accurately
                and equation.outcome
                and equation.rows
                and not equation.stand_in
                and self.fit.has_anchor
            ):
                self._require_moderate_effects(equation)

    def _require_moderate_effects(self, equation: Equation) -> None:
        """Compression takes a common mean off the rows exactly, or one effect of each, but not several."""
        grouped = [term for term in equation.terms if term.variable and len(term.index) > 1]
        if sum(term.index.shape[1] for term in grouped) < 2:
            return
        noise = np.median(equation.noise.at(self.at))
        if self.variance:
            noise *= np.sqrt(self.variance.beta / self.variance.alpha).item()
        for term in grouped:
            effects = self.block.coordinates.values(str(term.variable), self.fit.mean[:, 0])
            size = (
                abs(effects).max() * abs(term.coefficient * product_at(term.factors, self.at)).max() / noise
            )
            if size > _LARGEST_EFFECT:
                raise NotConjugateError(
                    f"No exact posterior: the effects '{term.variable}' are {size:.0e} times the noise of "
                    f"'{equation.name}', so rounding would blur the other effects. Subtract their rough "
                    "values from the data, or give a common offset an intercept of its own."
                )

    def pointwise(self, name: str) -> Iterator[Pointwise]:
        equations = [equation for equation in self.block.equations if equation.name == name]
        if not equations or not (outcome := equations[0].outcome):
            return
        if not equations[0].stand_in:
            yield Pointwise(outcome, *self._predict(outcome, equations, self.at))
        for equation in equations:
            if (stand_in := equation.stand_in) and stand_in.regime:
                counted, densities = (
                    stand_in.regime.mask(self.at),
                    self._predict(outcome, [equation], self.at),
                )
                yield Pointwise(outcome, *(np.where(counted, x, 0) for x in densities))
            elif stand_in:  # The rows are one observation.
                rows, _, constant = stand_in.at(self.at)
                at: dict[Any, Array] = {stand_in: rows.reshape(len(rows), -1)}
                yield Pointwise(
                    outcome, *(x + constant[:, None] for x in self._predict(outcome, [stand_in.equation], at))
                )

    def _predict(
        self, outcome: Outcome, equations: Sequence[Equation], at: FactorValues
    ) -> tuple[Array, Array]:
        count, scales = len(outcome.values), Scales()
        # An observed vector or series is several rows, left out together.
        together = sum(equation.rows for equation in equations) // count
        if together > _LONGEST_LEFT_OUT:
            raise NotConjugateError(
                f"No exact leave-one-out: PyMC scores {together:,} values of '{outcome.name}' as one "
                f"observation, and the limit is {_LONGEST_LEFT_OUT}. Compare such models by log_evidence."
            )
        parts = [Residuals.of_rows(equation, self.block.coordinates, scales) for equation in equations]
        matrix = ScaledMatrix.stack([part.standardised(scales) for part in parts], self.fit.size + 1)
        order = np.argsort(
            np.concatenate([np.repeat(np.arange(count), e.rows // count) for e in equations]), kind="stable"
        )
        matrix, values = replace(matrix, row=np.argsort(order)[matrix.row]), scales.at(at)
        constants = np.vstack([x.log_constant[:, None] + log_precision(values[x.noise]) for x in parts])
        residuals = np.vstack([part.at(values, self.fit.mean) for part in parts])
        constant, residuals = (x[order].T.reshape(-1, count, together) for x in (constants, residuals))
        leverage = np.nan_to_num(self.fit.covariances(matrix, values, together))
        shares, directions = np.linalg.eigh(leverage) if together > 1 else (leverage[..., 0], np.ones((1, 1)))
        squares = np.vecmat(residuals, directions) ** 2
        left_out, left_in = (
            constant.sum(axis=-1) + _scaled_normal(self.variance, spread, squares, is_left_out)
            for spread, is_left_out in ((subtract_or_nan(np.ones(()), shares), True), (1 + shares, False))
        )
        return left_out, left_in


def _scaled_normal(variance: Any, spread: Array, squares: Array, is_left_out: bool) -> Array:
    """``spread`` is one less the leverage for a row left out, and one more for a row left in."""
    volume = np.log(spread).sum(axis=-1) / (2 if is_left_out else -2)
    row = gamma.Events(np.asarray(spread.shape[-1] / 2), (squares / spread).sum(axis=-1) / 2)
    if variance is None:
        return volume - row.exposure
    alpha, beta = variance.alpha[..., None], variance.beta[..., None]
    if is_left_out:
        alpha, beta = subtract_or_nan(alpha, row.count), subtract_or_nan(beta, row.exposure)
    return volume + gamma.log_evidence(type(variance)(alpha, beta), row)
