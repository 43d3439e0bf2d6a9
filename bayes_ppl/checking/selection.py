"""Which of a trace's variables a check compares, and why it leaves out the others."""

from collections.abc import Sequence
from contextlib import suppress
from math import prod

import numpy as np
import pymc as pm
from xarray import DataArray

from bayes_ppl.arrays import Array
from bayes_ppl.arviz_conventions import chosen_names
from bayes_ppl.errors import BayesPPLError, InputError
from bayes_ppl.graph.evaluation import StaticEvaluator
from bayes_ppl.graph.nodes import Variable
from bayes_ppl.model import bambi
from bayes_ppl.model.view import ModelView
from bayes_ppl.posterior.result import Posterior
from bayes_ppl.sampling.bambi_traces import read_draws_for
from bayes_ppl.sampling.draws import SUPPORT_ATTRS, Trace, align, by_element, labels_of, require_chains_first


class Selection:
    """``compared`` get rows in the table, ``recomputed`` are held against the trace's own free variables, and
    ``left_out`` has the reason for each other variable. ``view`` is None for a model that cannot be read.

    ``parameters`` are tested jointly. Among them, ``stand_ins`` take the place of those that Bambi hides.
    """

    def __init__(
        self,
        model: pm.Model,
        view: ModelView | None,
        posterior: Posterior | None,
        given: dict[str, DataArray],
        var_names: str | Sequence[str] | None,
    ) -> None:
        self._model, self._view, self._posterior, self._given = model, view, posterior, given
        self._aligned: dict[str, DataArray] = {}
        free, derived = [rv.name for rv in model.free_RVs], [x.name for x in model.deterministics]
        unknowns = free if posterior is None else list(posterior.parameters)
        asked = [var_names] if isinstance(var_names, str) else list(var_names or ())
        hidden = [name for name in bambi.hidden_names(model) if name not in asked]
        reported = {name: name.removesuffix(bambi.OFFSET).removesuffix(bambi.CENTRED) for name in hidden}
        self.stand_ins = {
            name: other for name, other in reported.items() if other in given or name not in given
        }
        self.parameters = parameters = [self.stand_ins.get(name, name) for name in unknowns]
        names = chosen_names(var_names, list(dict.fromkeys([*parameters, *derived])), kind="parameter")
        missing = [
            name
            for name in names
            if name not in given and (name in asked or (posterior is not None and name in parameters))
        ]
        self.left_out = {name: "not in the trace" for name in names if name not in given}
        self.left_out |= {name: "only predicted" for name in free if name not in unknowns and name in given}
        self.left_out |= {name: "not in the model" for name in given if name not in (*free, *derived)}
        self.left_out |= {name: "not in var_names" for name in (*parameters, *derived) if name not in names}
        held = [name for name in names if name in given and given[name].size]
        most = sum(prod(given[name].shape[2:]) for name in parameters if name in given)
        self.compared = {
            name: self.aligned(name)
            for name in held
            if name in parameters or self._is_comparable(name, most, name in asked)
        }
        if missing or not self.compared:
            hint = " Pass var_names= to compare only some." if self.compared and var_names is None else ""
            raise InputError(
                f"The trace has no draws of {missing or parameters}; it holds {list(given)}.{hint}"
            )
        self._validate()
        #: The positions of the chains that are no copies of an earlier one.
        self.chains = _distinct_chains([variable.to_numpy() for variable in self.compared.values()])
        self.has_copies = len(self.chains) < len(next(iter(self.compared.values())))
        obstacles = {name: self._why_not_recomputed(name) for name in held if name in derived}
        self.recomputed = [name for name, why in obstacles.items() if not why]
        self.left_out |= {name: why for name, why in obstacles.items() if why and name not in self.compared}

    def aligned(self, name: str) -> DataArray:
        """A variable's draws with the model's axes and labels."""
        if name not in self._aligned:
            model, variable = self._model, self._given[name]
            shape = variable.shape[2:] if self._view is None else self._view.graph.shape(model[name])
            variable = align(variable, shape, model.named_vars_to_dims.get(name, ()), model.coords)
            self._aligned[name] = variable
        return self._aligned[name]

    def values(self, names: Sequence[str]) -> dict[str, Array]:
        """The draws of these variables as arrays, each distinct chain once."""
        arrays = {name: self.aligned(name).to_numpy() for name in names}
        return {name: x if len(x) == len(self.chains) else x[self.chains] for name, x in arrays.items()}

    def lacking(self, names: Sequence[str]) -> list[str]:
        """The names that the trace does not hold in the model's shape, for the compared chains and draws."""
        size = next(iter(self.compared.values())).shape[:2]

        def is_held(name: str) -> bool:
            with suppress(InputError):
                return name in self._given and self.aligned(name).shape[:2] == size
            return False

        return [name for name in names if not is_held(name)]

    def with_support(self) -> dict[str, DataArray]:
        """The compared draws, with the reference's bounds for their histograms."""
        if self._posterior is None:
            return self.compared
        marked = {}
        for name, variable in self.compared.items():
            ends = self._posterior[name].support()
            bounds = (np.broadcast_to(end, variable.shape[2:]).ravel() for end in ends)
            marked[name] = variable.assign_attrs(dict(zip(SUPPORT_ATTRS, bounds, strict=True)))
        return marked

    def _is_comparable(self, name: str, most: int, is_asked: bool) -> bool:
        """A Deterministic larger than all parameters together, such as a mean for each row, gets no rows."""
        if self._posterior is None:
            return is_asked
        if is_asked:
            return self._posterior[name] is not None
        variable = self._given[name]
        if prod(variable.shape[2:]) > most or variable.isnull().any():
            return False
        with suppress(BayesPPLError):
            return self._posterior[name] is not None
        return False

    def _why_not_recomputed(self, name: str) -> str:
        view, deterministic = self._view, self._model[name]
        if view is None:
            return "the model's data are not at hand"
        if self._posterior is not None and not self._posterior.has_rows:
            return "the posterior holds no rows to recompute it from"
        inputs = [rv.name for rv in view.random_in([deterministic])]
        if lacking := self.lacking([name, *inputs]):
            return f"recomputing it needs matching draws of {', '.join(lacking)}"
        return ""

    def _validate(self) -> None:
        sizes = {name: variable.shape[:2] for name, variable in self.compared.items()}
        if len(set(sizes.values())) > 1:
            raise InputError(f"Every variable needs the same number of chains and draws, got {sizes}.")
        for name, variable in self.compared.items():
            require_chains_first(name, variable.shape)
            if (gaps := np.isnan(by_element(variable))).any():
                chain, draw, element = np.argwhere(gaps)[0]
                raise InputError(
                    f"{gaps.sum():,} of the draws of {name!r} are NaN, "
                    f"the first in {labels_of(variable)[element]} at chain {chain}, draw {draw}."
                )


def model_draws(model: pm.Model, trace: Trace, needed: Sequence[Variable]) -> dict[str, Array]:
    """A trace's draws of some variables, by (chain, draw, ...) in the model's order."""
    draws, graph = read_draws_for(model, trace), StaticEvaluator()
    if missing := [rv.name for rv in needed if rv.name not in draws]:
        raise InputError(f"The trace has no draws of {missing}; it holds {list(draws)}.")
    dims = model.named_vars_to_dims
    return {
        rv.name: align(draws[rv.name], graph.shape(rv), dims.get(rv.name, ()), model.coords).to_numpy()
        for rv in needed
    }


def _distinct_chains(arrays: list[Array]) -> Array:
    """Chains run from one seed are copies, which would pass for independent evidence."""
    keys = [hash(tuple(values[chain].tobytes() for values in arrays)) for chain in range(len(arrays[0]))]
    return np.sort(np.unique(keys, return_index=True)[1])
