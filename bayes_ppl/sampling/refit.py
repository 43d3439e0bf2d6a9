"""Sampling one model again and again with new outcomes, as calibration does."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm

from bayes_ppl.arrays import Array, Seed
from bayes_ppl.model.parameters import Parameters, read_parameters
from bayes_ppl.model.reduction.likelihoods import reduce_likelihoods, with_likelihoods
from bayes_ppl.sampling.engine import draw_by_pymc, try_cached
from bayes_ppl.sampling.options import Settings


class Refitter:
    """Takes the options of ``sample``, but builds no trace and checks no convergence. Can be pickled."""

    def __init__(self, model: pm.Model, *, reduce: bool = True, **options: Any) -> None:
        self._model, self._reduce = model, reduce and options.get("step") is None
        self._options = {"draws": 1000, "chains": 4, **options, "progressbar": False}
        self._settings = Settings.read(self._options)

    def draw(self, outcomes: Mapping[str, Array], random_seed: Seed = None) -> dict[str, Array]:
        """Draws of each free variable, by (chain, draw, ...), given new values of the observed ones."""
        seed = int(np.random.default_rng(random_seed).integers(2**30))
        model, parameters = with_likelihoods(self._model, outcomes=outcomes), self._parameters
        if parameters and self._reduce:
            reductions = reduce_likelihoods(model, parameters.probes())
            model = with_likelihoods(model, {rv: reduced.terms for rv, reduced in reductions.items()})
        if parameters and self._settings and (run := try_cached(model, parameters, [], self._settings, seed)):
            return run.kept.by_chain(parameters.free_values(run.kept.pooled))
        posterior = draw_by_pymc(model, [], self._options, seed)["posterior"]
        return {rv.name: posterior[rv.name].to_numpy() for rv in model.free_RVs}

    @cached_property
    def _parameters(self) -> Parameters | None:
        return read_parameters(self._model, self._options.get("initvals"))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_parameters"}
