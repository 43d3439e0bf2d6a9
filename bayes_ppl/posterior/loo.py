"""Leave-one-out cross-validation, which is exact where the posterior is."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
import xarray as xr
from arviz_base import dict_to_dataset
from arviz_stats import loo
from arviz_stats.utils import ELPDDataLOO

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError, NotConjugateError, unknown_name
from bayes_ppl.graph.nodes import Variable, op_of
from bayes_ppl.graph.pymc_internals import coords_and_dims_for_inferencedata
from bayes_ppl.model.log_density import LogDensity
from bayes_ppl.posterior.integrators.base import TOLERANCE, in_batches
from bayes_ppl.posterior.joint import JointPosterior

#: So many rows may each take a fit of their own, where reweighting the posterior cannot leave them out.
MOST_REFITS = 300
# As many draws as PyMC's sampler gives to Pareto-smoothed importance sampling.
_PSIS_DRAWS = 4000


class ExactLOO(ELPDDataLOO):
    """ArviZ's result, which would say that it comes from no samples."""

    def _header(self) -> str:
        return f"Computed exactly, by leaving out each of {self.n_data_points:,} observations in turn."


def leave_one_out(joint: JointPosterior, var_name: str | None) -> ELPDDataLOO:
    """The log predictive density of each element of an observed variable, given all the others."""
    factorized = joint.factorized
    variable = _choose(joint, var_name)
    values = factorized.view.observed[variable]
    shape = values.shape[: values.ndim - op_of(variable).ndim_supp]
    present = ~np.isnan(values).reshape(prod(shape), -1).any(axis=1) if values.size else np.zeros(0, bool)
    if not present.any():
        raise InputError(f"'{variable.name}' has no data to leave out.")
    if joint.ess < np.inf:
        return _smoothed(joint, variable, present, shape)
    densities = _densities(joint, variable, shape)
    with np.errstate(all="ignore"):
        left_out, left_in = _averaged(joint, densities) if joint.integral else densities(np.zeros((1, 0)))[0]
    support = factorized.view.support(variable)
    has_unknown_trials = support.is_discrete and np.isnan(support.known(support.ends[1], np.nan)).any()
    if has_unknown_trials or (variable in factorized.nonconjugate_terms and not support.is_fixed):
        # Without such a row the posterior reaches values that the full one excludes.
        left_out[:] = np.nan

    to_refit = np.flatnonzero(present & ~np.isfinite(left_out))
    if len(to_refit) > MOST_REFITS:
        raise NotConjugateError(
            f"No exact leave-one-out: {len(to_refit):,} rows of '{variable.name}' would each need a fit of "
            f"their own, and the limit is {MOST_REFITS}. Use az.loo on the draws of bp.sample."
        )
    for row in to_refit:
        left_out[row] = joint.log_evidence - _evidence_without(joint, variable, np.unravel_index(row, shape))

    scores = left_out[present]
    return ExactLOO(
        elpd=float(scores.sum()),
        se=float(np.sqrt(len(scores) * scores.var())),
        p=float((left_in[present] - scores).sum()),
        n_samples=0,
        n_data_points=len(scores),
        scale="log",
        warning=False,
        good_k=None,  # type: ignore[arg-type]
        elpd_i=_labelled(joint, variable.name, left_out.reshape(shape) if present.all() else scores, shape),
    )


def _smoothed(
    joint: JointPosterior, variable: Variable, present: Array, shape: tuple[int, ...]
) -> ELPDDataLOO:
    """ArviZ's Pareto-smoothed estimate, for a posterior that rests on draws itself."""
    [logps] = LogDensity(joint.factorized.view, [variable]).elements(
        joint.draw(_PSIS_DRAWS, np.random.default_rng(0))
    )
    _require_shape(variable.name, logps.shape[1:], shape)
    rows = logps if present.all() else logps.reshape(_PSIS_DRAWS, -1)[:, present]
    labelled = _labelled(joint, variable.name, rows[0], shape).expand_dims(chain=[0], draw=_PSIS_DRAWS)
    tree = xr.DataTree.from_dict({"log_likelihood": labelled.copy(data=rows[None]).to_dataset()})
    return loo(tree, pointwise=True, reff=1.0)


def _choose(joint: JointPosterior, var_name: str | None) -> Variable:
    observed = {variable.name: variable for variable in joint.factorized.view.observed}
    if var_name is None:
        if len(observed) != 1:
            raise InputError(
                f"loo needs one observed variable; choose among {list(observed)} with var_name=."
            )
        [var_name] = observed
    for name in (var_name, f"{var_name}_observed"):
        if name in observed:
            return observed[name]
    raise unknown_name("observed variable", var_name, observed)


def _densities(joint: JointPosterior, variable: Variable, shape: tuple[int, ...]) -> Callable[[Array], Array]:
    """From nodes to the log densities of the rows, left out and left in: (nodes, 2, rows)."""
    factorized, size = joint.factorized, prod(shape)
    logp = (
        LogDensity(factorized.view, [variable])
        if variable in factorized.structure.nonconjugate_terms
        else None
    )

    def at(nodes: Array) -> Array:
        densities = np.zeros((len(nodes), 2, size))
        if logp:
            [scores] = logp.elements(factorized.scalars.values(nodes) if nodes.size else {})
            _require_shape(variable.name, scores.shape[1:], shape)
            densities[:] = scores.reshape(len(scores), 1, size)
            return densities
        for block in factorized.blocks:
            for part in joint.conditional(block, nodes).pointwise(variable.name):
                _require_shape(variable.name, part.outcome.shape, shape)
                rows = slice(None) if part.outcome.positions is None else part.outcome.positions
                densities[:, 0, rows] += part.left_out
                densities[:, 1, rows] += part.left_in
        return densities

    width = 8 * size + sum(block.width for block in factorized.blocks)
    return lambda nodes: np.concatenate(in_batches(at, nodes, width))


def _require_shape(name: str, scored: tuple[int, ...], observed: tuple[int, ...]) -> None:
    if scored != observed:
        raise InputError(
            f"The data of '{name}' have shape {observed}, but are each scored more than once: {scored}."
        )


def _averaged(joint: JointPosterior, densities: Callable[[Array], Array]) -> Array:
    """Average over the remaining scalars: the density of a row left in, its reciprocal for one left out."""
    integral = joint.integral
    assert integral is not None
    typical = np.nan_to_num(densities(integral.heaviest)[0])
    signs = np.array([[-1], [1]])
    found = integral.expect(lambda nodes: np.exp(signs * (densities(nodes) - typical)))
    averaged = typical + signs * np.log(found.value)
    averaged[0, ~(found.error[0] <= TOLERANCE * found.value[0])] = np.nan
    return averaged


def _evidence_without(joint: JointPosterior, variable: Variable, position: tuple[Any, ...]) -> float:
    values = joint.factorized.view.observed[variable].astype(float)
    values[position] = np.nan
    factorized = joint.factorized.with_outcomes({variable.name: values})
    return JointPosterior(factorized, factorized.summarise()).log_evidence


def _labelled(joint: JointPosterior, name: str, scores: Array, shape: tuple[int, ...]) -> xr.DataArray:
    coords, dims = coords_and_dims_for_inferencedata(joint.factorized.model)
    own: Any = {name: dims.get(name, [])[: len(shape)]} if scores.shape == shape else None
    return dict_to_dataset({name: scores}, coords=coords, dims=own, sample_dims=[])[name]
