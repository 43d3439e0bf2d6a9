"""Sampling one model again and again with new outcomes, as calibration does."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm

from bayes_ppl.arrays import Array, Seed
from bayes_ppl.model.reduction.likelihoods import with_likelihoods
from bayes_ppl.sampling.options import validate
from bayes_ppl.sampling.sample import sample_rows


class Refitter:
    """Takes the options of ``sample``, but checks no convergence. Can be pickled."""

    def __init__(self, model: pm.Model, *, reduce: bool = True, **options: Any) -> None:
        self._model, self._reduce = model, reduce and options.get("step") is None
        self._options = {"draws": 1000, "chains": 4, **options, "progressbar": False}
        validate(self._options)

    def draw(self, outcomes: Mapping[str, Array], random_seed: Seed = None) -> dict[str, Array]:
        """Draws of each free variable, by (chain, draw, ...), given new values of the observed ones."""
        seed = int(np.random.default_rng(random_seed).integers(2**30))
        model = with_likelihoods(self._model, outcomes=outcomes)
        names = [rv.name for rv in model.free_RVs]
        posterior = sample_rows(model, self._reduce, names, self._options, seed)["posterior"]
        if "interrupted" in posterior.attrs:
            raise KeyboardInterrupt  # The sampler caught it, but the loop of refits must stop too.
        return {name: posterior.variables[name].values for name in names}
