"""Telling whether a model is the one that a posterior was saved from.

Under the same releases of PyMC and PyTensor, every operation and constant must match. Other releases may
build other graphs for the same code, and then the constants and the log density at some points must.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from importlib.metadata import version

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError
from bayes_ppl.graph.declaration import digest, hash_declaration, likelihood_arrays
from bayes_ppl.graph.evaluation import StaticEvaluator
from bayes_ppl.model.data.model_data import ModelData
from bayes_ppl.model.log_density import LogDensity
from bayes_ppl.model.view import ModelView

RELEASES = f"pymc {version('pymc')}, pytensor {version('pytensor')}"


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """What identifies a declaration, apart from the data that a file restores."""

    names: list[str]
    settings: dict[str, str]  # Hashes, by a description that completes "the two differ in ...".
    points: dict[str, Array]
    logps: dict[str, Array]
    # Files of version 1 lack these. By variable, the results of hash_declaration.
    declarations: dict[str, tuple[str, list[str]]] = field(default_factory=dict)
    releases: str = ""

    @classmethod
    def of(
        cls, data: ModelData, restored: Collection[str], dims: Collection[str], points: Mapping[str, Array]
    ) -> "Fingerprint":
        """Evaluate on the rows of a file. It restores some ``pm.Data`` and dims, which need not match."""
        model = data.template
        unused = [x.name for x in data.variables.values() if not x.in_density]
        declarations = {x.name: hash_declaration(model, x) for x in (*model.basic_RVs, *model.potentials)}
        settings = _settings(data, [*restored, *unused], dims)
        return cls(_names(data), settings, dict(points), _logps(data, points), declarations, RELEASES)

    def require_declaration(self, data: ModelData) -> None:
        """Refuse a model with other variables, operations or constants."""
        if differing := sorted(set(self.names) ^ set(_names(data))):
            raise InputError(f"only one of the two has {', '.join(map(repr, differing))}.")
        for name, (saved_whole, saved_constants) in self.declarations.items():
            whole, constants = hash_declaration(data.template, data.template[name])
            if constants != saved_constants:
                raise InputError(f"the two differ in a number or a plain array in {name!r}.")
            if whole != saved_whole and self.releases == RELEASES:
                raise InputError(f"the two differ in the declaration of {name!r}.")

    def difference(self, data: ModelData, restored: Collection[str], dims: Collection[str]) -> str | None:
        """In what the model's settings, labels or density differ from those saved, if in anything."""
        settings = _settings(data, restored, dims)
        for what, saved in self.settings.items():
            if settings.get(what) != saved:
                return what
        for name, logps in _logps(data, self.points).items():
            if not np.allclose(logps, self.logps[name], rtol=1e-10, atol=1e-10, equal_nan=True):
                return f"the distribution of {name!r}"
        return None


def _names(data: ModelData) -> list[str]:
    model = data.template
    return [*data.values, *(x.name for x in (*model.basic_RVs, *model.potentials))]


def _settings(data: ModelData, restored: Collection[str], dims: Collection[str]) -> dict[str, str]:
    model, graph = data.declared, StaticEvaluator()
    settings = {f"the pm.Data {name!r}": digest(x) for name, x in data.values.items() if name not in restored}
    for rv in model.free_RVs:
        settings[f"the shape of {rv.name!r}"] = str(tuple(map(int, graph.shape(rv))))
        settings[f"the transform of {rv.name!r}"] = getattr(model.rvs_to_transforms[rv], "name", "")
    axes = {axis for x in data.variables.values() for axis in (*x.axes, x.picks_from) if axis}
    used = {dim for axis in axes for dim in axis.dims}
    used.update(dim for rv in model.free_RVs for dim in model.named_vars_to_dims.get(rv.name) or ())
    for dim in used.intersection(data.coords).difference(dims):
        labels = "\n".join(map(str, data.coords[dim]))
        settings[f"the labels of {dim!r}"] = sha256(labels.encode()).hexdigest()
    # For files of version 1, which know no other constants.
    arrays = {digest(np.squeeze(x)) for x in likelihood_arrays(model) if x.size > 2 and np.ptp(x * 1.0)}
    return settings | {"the arrays in the likelihood": " ".join(sorted(arrays))}


def _logps(data: ModelData, points: Mapping[str, Array]) -> dict[str, Array]:
    model = data.model() if data.gaps else data.declared
    terms = [*(rv for rv in model.free_RVs if rv.name in points), *model.observed_RVs, *model.potentials]
    logps = LogDensity(ModelView(model), terms).elements(points)
    return {term.name: x.reshape(len(x), -1).sum(axis=1) for term, x in zip(terms, logps, strict=True)}
