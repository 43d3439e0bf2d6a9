"""The options of ``pm.sample``: which of them the cached sampler honours, and how."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from bayes_ppl.errors import InputError
from bayes_ppl.progress import is_watched

# Spelled out, these change nothing.
_DEFAULTS: dict[str, tuple[Any, ...]] = {
    "nuts_sampler": (None, "nutpie"),
    "init": ("auto",),
    "backend": (None, "numba"),
    "return_inferencedata": (True,),
    "compute_convergence_checks": (True, False),
    "blas_cores": ("auto",),
    "idata_kwargs": (None, {}),
    "compile_kwargs": (None, {}),
    "step": (None,),
}
_NUTS = ("target_accept", "max_treedepth", "maxdepth", "mindepth", "max_energy_error", "adaptation")


@dataclass(frozen=True)
class Settings:
    """A run of nutpie, in the words of ``pm.sample``."""

    draws: int = 1000
    chains: int = 4
    tune: int | None = None
    cores: int | None = None
    initvals: Mapping[Any, Any] | None = None
    discard_tuned_samples: bool = True
    progressbar: bool | str | None = None
    progressbar_theme: Any = None
    quiet: bool = False
    nuts: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, options: Mapping[str, Any]) -> "Settings | None":
        """The settings that options ask for, or None if only ``pm.sample`` itself can honour them."""
        validate(options)
        given = {name: value for name, value in options.items() if value not in _DEFAULTS.get(name, ())}
        nuts = dict(given.pop("nuts", None) or {})
        if "target_accept" in given and "target_accept" not in nuts:
            nuts["target_accept"] = given.pop("target_accept")
        if given.keys() - {entry.name for entry in fields(cls)} or nuts.keys() - set(_NUTS):
            return None
        if isinstance(given.get("initvals"), Sequence) or nuts.get("adaptation") == "flow":
            return None
        if not 0 < nuts.get("target_accept", 0.8) < 1:
            raise InputError(f"target_accept must lie between 0 and 1, got {nuts['target_accept']!r}.")
        return cls(**given, nuts=nuts)

    @property
    def shows_progress(self) -> bool:
        return not self.quiet and bool(is_watched() if self.progressbar is None else self.progressbar)

    def for_nutpie(self) -> dict[str, Any]:
        """The arguments of ``nutpie.sample``."""
        nuts = {"maxdepth" if name == "max_treedepth" else name: value for name, value in self.nuts.items()}
        return nuts | {
            "draws": int(self.draws),
            "chains": int(self.chains),
            "tune": None if self.tune is None else max(1, int(self.tune)),  # nutpie cannot skip tuning.
            "cores": int(min(self.chains, self.cores or os.cpu_count() or 1)),
        }


def validate(options: Mapping[str, Any]) -> None:
    """Refuse counts that nutpie would answer with a panic."""
    for name, least in (("draws", 1), ("chains", 1), ("cores", 1), ("tune", 0)):
        value = options.get(name)
        if value is not None and (not isinstance(value, int | np.integer) or value < least):
            raise InputError(f"{name} must be a whole number of at least {least}, got {value!r}.")
    if not options.get("return_inferencedata", True):
        raise InputError("sample always returns a DataTree; return_inferencedata=False is not supported.")
