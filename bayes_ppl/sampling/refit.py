"""Sampling one model again and again with new outcomes, as calibration does."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm

from bayes_ppl.arrays import Array, Seed
from bayes_ppl.model.reduction.likelihoods import reduce_likelihoods, with_likelihoods
from bayes_ppl.sampling.engine import NeedsPyMC, draw_by_pymc, read_parameters, run_cached
from bayes_ppl.sampling.options import validate


class Refitter:
    """Takes the options of ``sample``, but builds no trace and checks no convergence. Can be pickled."""

    def __init__(self, model: pm.Model, *, reduce: bool = True, **options: Any) -> None:
        self._model, self._reduce = model, reduce and options.get("step") is None
        self._options = {"draws": 1000, "chains": 4, **options, "progressbar": False}
        validate(self._options)

    def draw(self, outcomes: Mapping[str, Array], random_seed: Seed = None) -> dict[str, Array]:
        """Draws of each free variable, by (chain, draw, ...), given new values of the observed ones."""
        seed = int(np.random.default_rng(random_seed).integers(2**30))
        model = with_likelihoods(self._model, outcomes=outcomes)
        parameters = read_parameters(model, self._options.get("initvals"))
        if parameters and self._reduce:
            reductions, _ = reduce_likelihoods(parameters.view, parameters.probes())
            model = with_likelihoods(model, {rv: reduced.terms for rv, reduced in reductions.items()})
        try:
            kept = run_cached(model, parameters, [], self._options, seed).kept
            assert parameters is not None
            draws = kept.by_chain(parameters.free_values(kept.pooled))
        except NeedsPyMC:
            posterior = draw_by_pymc(model, [], self._options, seed)["posterior"]
            draws = {rv.name: posterior[rv.name].to_numpy() for rv in model.free_RVs}
        if next(iter(draws.values())).shape[:2] != (self._options["chains"], self._options["draws"]):
            raise KeyboardInterrupt  # The sampler caught it, but the loop of refits must stop too.
        return draws
