"""A model's variables as the block readers see them: parents, parameters and observed rows."""

from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pymc as pm

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError, NotConjugateError, listed_names
from bayes_ppl.graph.evaluation import StaticEvaluator
from bayes_ppl.graph.forms import Forms
from bayes_ppl.graph.nodes import (
    Variable,
    before_cast,
    distribution_name,
    is_random,
    is_tensor,
    operands,
    parameters,
    upstream,
)
from bayes_ppl.graph.polynomial import Form
from bayes_ppl.graph.pymc_internals import initial_point_expressions
from bayes_ppl.graph.support import Support
from bayes_ppl.model.bambi import BambiModel, in_pymc, is_bambi
from bayes_ppl.model.data.copies import count_left_out
from bayes_ppl.model.validation import check_layout


class Obstacle(Exception):
    """Why a closed form fails. It may hold once one of the ``candidates`` is declared nonconjugate."""

    def __init__(self, reason: str, candidates: Iterable[Variable] = ()) -> None:
        super().__init__(reason)
        self.candidates = list(candidates)


@runtime_checkable
class Fitted(Protocol):
    """A posterior, which stands for its model and data."""

    model: pm.Model
    has_rows: bool


type AnyModel = pm.Model | BambiModel | Fitted


def given_model(model: AnyModel | None) -> pm.Model:
    """A plain PyMC model for any that a user passes; by default that of the enclosing ``with`` block."""
    model = pm.Model.get_context(error_if_none=False) if model is None else model
    if not isinstance(model, pm.Model):
        if is_bambi(model):
            return in_pymc(model)
        if not isinstance(model, Fitted):
            raise InputError(
                f"Expected a pm.Model, a bambi.Model or a posterior, got {type(model).__name__}."
            )
        if not model.has_rows:
            raise InputError(
                "This needs the rows, and the posterior holds only their sufficient statistics. "
                "Pass the model, with data= where it holds other rows."
            )
        return model.model
    if not any(hasattr(x.type, "dims") for x in model.named_vars.values()):
        return model
    from bayes_ppl.graph.lowering import plain_twin  # Importing pymc.dims is slow, and few models use it.

    try:
        return plain_twin(model)
    except NotImplementedError:  # ModelView refuses it, and pm.sample takes it as it is.
        return model


def listed(variables: Iterable[Variable]) -> str:
    """Names for a message."""
    return listed_names(variable.name for variable in variables)


class ModelView:
    """One model with one set of data. ``data`` overrides ``pm.Data`` values, ``outcomes`` observed ones."""

    def __init__(
        self,
        model: pm.Model,
        data: Mapping[str, Array] | None = None,
        outcomes: Mapping[str, Array] | None = None,
        repeats: Mapping[str, Array] | None = None,
    ) -> None:
        self.model = model
        #: By observed variable, how many times each row counts in its statistics.
        self.repeats = repeats or {}
        self.graph = StaticEvaluator(data)
        self.forms = Forms(self.graph)
        #: What the blocks have read of the priors, kept for refits, in which only the outcomes change.
        self.equations_read: dict[tuple[Variable, ...], Any] = {}
        self._order = {variable: position for position, variable in enumerate(model.basic_RVs)}
        for variable in model.basic_RVs:
            if not (is_random(variable) and is_tensor(variable)):
                raise NotConjugateError(
                    f"'{variable.name}' is not a plain PyMC distribution: a minibatch (total_size=) is not "
                    "read, nor a pymc.dims model with a CustomDist, a transform of its own, or core dims "
                    "that do not come last. Pass all the rows to an ordinary pm distribution."
                )
        if not data:
            check_layout(model, self.graph)
        self.observed = {rv: self._observed_values(rv, outcomes or {}) for rv in model.observed_RVs}
        for variable, values in self.observed.items():
            self.graph.fix(variable, values)

    def support(self, variable: Variable) -> Support:
        """Where a free or observed variable can lie."""
        return Support(self.graph, variable, self.model.rvs_to_transforms.get(variable))

    def with_outcomes(self, outcomes: Mapping[str, Array]) -> "ModelView":
        """The same with other values of some observed variables, by name."""
        outcomes = {x.name: values for x, values in self.observed.items()} | dict(outcomes)
        if self._outcomes_are_used:
            return ModelView(self.model, outcomes=outcomes)
        # Every form already read still holds, and calibration refits a thousand times.
        other = copy(self)
        other.observed = {x: self._observed_values(x, outcomes) for x in self.observed}
        return other

    @cached_property
    def _outcomes_are_used(self) -> bool:
        model = self.model
        uses = [
            *model.potentials,
            *model.deterministics,
            *(x for rv in model.basic_RVs for x in operands(rv)),
        ]
        return not self.observed.keys().isdisjoint(upstream(uses))

    def _observed_values(self, variable: Variable, outcomes: Mapping[str, Array]) -> Array:
        raw = self.model.rvs_to_values[variable]
        # A continuous variable sees its data through any cast; for a discrete one, NaN must stay a gap.
        raw = raw if variable.dtype.startswith("float") else before_cast(raw)
        if self.graph.sources(raw):
            raise NotConjugateError(
                f"The data of '{variable.name}' are random, as in a minibatch. Pass all the rows."
            )
        values = np.asarray(outcomes[variable.name] if variable.name in outcomes else self.graph.value(raw))
        return values if values.dtype.kind == "f" else values.astype(np.int64, copy=False)

    def count_missing(self) -> int:
        """The number of missing outcomes: NaN, imputed by PyMC, or left out when the data were replaced."""
        gaps = sum(int(np.isnan(x).sum()) for x in self.observed.values() if x.dtype.kind == "f")
        imputed = sum(map(self.graph.size, filter(self.is_imputed, self.model.free_RVs)))
        return gaps + imputed + count_left_out(self.model)

    def is_imputed(self, variable: Variable) -> bool:
        """Whether PyMC made this free variable for the gaps in an observed one."""
        name = variable.name.removesuffix("_unobserved")
        return name != variable.name and f"{name}_observed" in self.model.named_vars

    def random_in(self, expressions: Iterable[Variable]) -> list[Variable]:
        """The free variables on which expressions directly depend, in the model's order."""
        found = set()
        for source in frozenset().union(*map(self.graph.sources, expressions)):
            # An unnamed distribution is a component of a mixture or of a censored variable.
            found |= {source} if source in self._order else set(self.random_in(operands(source)))
        return sorted(found, key=self._order.__getitem__)

    @cached_property
    def parents(self) -> dict[Variable, list[Variable]]:
        """The free variables on which each variable and each potential directly depends."""
        parents = {variable: self.random_in(operands(variable)) for variable in self.model.basic_RVs}
        return parents | {potential: self.random_in([potential]) for potential in self.model.potentials}

    @cached_property
    def initial_point(self) -> list[Variable]:
        """Where PyMC starts each free variable, on the unconstrained scale."""
        return initial_point_expressions(self.model)

    def rows(self, variable: Variable, core: Iterable[int], event_axes: int = 0) -> "Rows":
        """Lay out a variable by rows. ``core`` counts the axes of each parameter that belong to one row."""
        values = self.observed.get(variable)
        whole = self.graph.shape(variable) if values is None else values.shape
        shapes = [(whole, event_axes), *zip(map(self.graph.shape, parameters(variable)), core, strict=False)]
        batches = [shape[: len(shape) - axes] for shape, axes in shapes]
        try:
            shape = np.broadcast_shapes(*batches)
        except ValueError:
            raise InputError(
                f"The data of '{variable.name}' have shape {batches[0]}, but its parameters {batches[1:]}."
            ) from None
        if values is None:
            return Rows(shape, None)
        event = whole[len(whole) - event_axes :]
        flat = np.broadcast_to(values, shape + event).reshape(int(np.prod(shape)), *event)
        present = _present(variable.name, flat)
        kept = flat if present is None else flat[present]
        repeats = self.repeats.get(variable.name)
        return Rows(shape, Outcome(variable.name, distribution_name(variable), kept, shape, present, repeats))

    def equals(self, expression: Variable, value: float) -> bool:
        """Whether an expression is constant and has this value throughout."""
        return not self.graph.sources(expression) and bool(np.all(self.graph.value(expression) == value))


def _present(name: str, rows: Array) -> Array | None:
    """The positions of the rows that are not missing, or None if that is all."""
    if rows.dtype.kind != "f" or not (gaps := np.isnan(rows)).any():
        return None
    gaps = gaps.reshape(len(rows), -1)
    if np.any(gaps.any(axis=1) != gaps.all(axis=1)):
        raise NotConjugateError(
            f"Some rows of '{name}' are partly missing. Whole rows may be missing, or none."
        )
    return np.flatnonzero(~gaps[:, 0])


@dataclass(frozen=True, eq=False)
class Outcome:
    """The rows of an observed variable that are not missing."""

    name: str
    distribution: str
    values: Array
    #: The shape in which the rows were given, and the flat position there of each.
    shape: tuple[int, ...]
    positions: Array | None
    #: How many times each of the rows as given counts, if not once.
    repeats: Array | None = None

    @property
    def weights(self) -> Array:
        """How many times each row counts; one number if it is the same for all."""
        if self.repeats is None:
            return np.ones(1)
        return self.repeats if self.positions is None else self.repeats[self.positions]

    def impossible(self, row: int) -> InputError:
        """The error for a row that the likelihood gives no chance."""
        flat = row if self.positions is None else self.positions[row]
        position = [int(index) for index in np.unravel_index(flat, self.shape)]
        return InputError(
            f"'{self.name}' is {self.values[row]} at position {position}, which is outside the support of "
            f"its {self.distribution} likelihood for the parameters given there."
        )


@dataclass(frozen=True)
class Rows:
    """The rows of one variable: all its elements if it is free, those present if it is observed."""

    shape: tuple[int, ...]
    outcome: Outcome | None

    @property
    def count(self) -> int:
        """The number of rows."""
        return int(np.prod(self.shape)) if self.outcome is None else len(self.outcome.values)

    def of(self, form: Form, core: int = 0) -> Form:
        """A parameter by row; its last ``core`` axes belong to one row."""
        flat = form.broadcast_to(self.shape + form.shape[len(form.shape) - core :]).ravel(keep=core)
        positions = None if self.outcome is None else self.outcome.positions
        return flat if positions is None else flat.take(positions)

    def subset(self, rows: Array) -> "Rows":
        """Some of the observed rows."""
        assert self.outcome is not None
        positions = rows if self.outcome.positions is None else self.outcome.positions[rows]
        return Rows(self.shape, replace(self.outcome, values=self.outcome.values[rows], positions=positions))
