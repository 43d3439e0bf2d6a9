"""Telling whether a model is the one that a posterior was saved from.

A hash of the graph would change with every release of PyMC. The log density at some points does not.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from hashlib import sha256

import numpy as np
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import ancestors

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError
from bayes_ppl.model.data.contents import Contents
from bayes_ppl.model.log_density import ModelLogp
from bayes_ppl.model.view import ModelView


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """What identifies a declaration, apart from the data that a file restores."""

    names: list[str]
    settings: dict[str, str]  # By description: what the log density of a few rows may not show.
    points: dict[str, Array]
    logps: dict[str, Array]

    @classmethod
    def of(
        cls, examples: Contents, data: Collection[str], dims: Collection[str], points: Mapping[str, Array]
    ) -> "Fingerprint":
        """Evaluate on example rows. ``data`` and ``dims`` name what is restored, and so need not match."""
        return cls(_names(examples), _settings(examples, data, dims), dict(points), _logps(examples, points))

    def require_names(self, contents: Contents) -> None:
        """Refuse a model with other variables."""
        if differing := sorted(set(self.names) ^ set(_names(contents))):
            raise InputError(f"only one of the two has {', '.join(map(repr, differing))}.")

    def require_same(self, examples: Contents, data: Collection[str], dims: Collection[str]) -> None:
        """Refuse a model with another density or other labels."""
        settings = _settings(examples, data, dims)
        for what, saved in self.settings.items():
            if settings.get(what) != saved:
                raise InputError(f"the two differ in {what}.")
        for name, logps in _logps(examples, self.points).items():
            if not np.allclose(logps, self.logps[name], rtol=1e-10, atol=1e-10, equal_nan=True):
                raise InputError(f"the two differ in the distribution of {name!r}.")


def digest(*arrays: Array) -> str:
    """A hash of the shapes and values."""
    hashed = sha256()
    for array in arrays:
        hashed.update(str(np.shape(array)).encode())
        hashed.update(np.ascontiguousarray(array, "<f8"))
    return hashed.hexdigest()


def _names(contents: Contents) -> list[str]:
    model = contents.template
    return [*contents.values, *(x.name for x in (*model.basic_RVs, *model.potentials))]


def _settings(contents: Contents, data: Collection[str], dims: Collection[str]) -> dict[str, str]:
    model = contents.declared
    graph = ModelView(model).graph
    settings = {f"the pm.Data {name!r}": digest(x) for name, x in contents.values.items() if name not in data}
    for rv in model.free_RVs:
        settings[f"the shape of {rv.name!r}"] = str(tuple(map(int, graph.shape(rv))))
        settings[f"the transform of {rv.name!r}"] = getattr(model.rvs_to_transforms[rv], "name", "")
    used = {
        dim
        for slot in contents.slots.values()
        for axis in (*slot.axes, slot.picks_from)
        if axis
        for dim in axis.dims
    }
    used.update(dim for rv in model.free_RVs for dim in model.named_vars_to_dims.get(rv.name) or ())
    for dim in used.intersection(contents.coords).difference(dims):
        labels = "\n".join(map(str, contents.coords[dim]))
        settings[f"the labels of {dim!r}"] = sha256(labels.encode()).hexdigest()
    # Example rows may miss the groups for which an array of known values differs.
    inputs = [x for rv in model.observed_RVs for x in rv.owner.inputs]
    constants = [x.data for x in ancestors(inputs, blockers=model.free_RVs) if isinstance(x, Constant)]
    arrays = {
        digest(np.squeeze(x))
        for x in constants
        if isinstance(x, np.ndarray) and x.size > 2 and np.ptp(x * 1.0)
    }
    return settings | {"the arrays in the likelihood": " ".join(sorted(arrays))}


def _logps(examples: Contents, points: Mapping[str, Array]) -> dict[str, Array]:
    model = examples.model()
    terms = [*(rv for rv in model.free_RVs if rv.name in points), *model.observed_RVs, *model.potentials]
    logp = ModelLogp(ModelView(model), terms)
    totals = [
        [np.sum(x) for x in logp.elements({name: values[draw] for name, values in points.items()})]
        for draw in range(2)
    ]
    return {term.name: total for term, total in zip(terms, np.transpose(totals), strict=True)}
