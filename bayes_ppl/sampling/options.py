"""The options of ``pm.sample``: which of them the cached sampler honours, and how."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from joblib import cpu_count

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
    def read(cls, options: Mapping[str, Any]) -> "Settings":
        """Raises ``NotImplementedError`` for options that only ``pm.sample`` itself can honour."""
        given = {name: value for name, value in options.items() if value not in _DEFAULTS.get(name, ())}
        nuts = dict(given.pop("nuts", None) or {})
        if "target_accept" in given and "target_accept" not in nuts:
            nuts["target_accept"] = given.pop("target_accept")
        others = (given.keys() - {entry.name for entry in fields(cls)}) | (nuts.keys() - set(_NUTS))
        others |= {"initvals by chain"} if isinstance(given.get("initvals"), Sequence) else set()
        others |= {"adaptation"} if nuts.get("adaptation") == "flow" else set()
        if others:
            raise NotImplementedError(f"only it takes {', '.join(sorted(others))}")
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
            "cores": int(min(self.chains, self.cores or cpu_count())),
        }


def validate(options: Mapping[str, Any]) -> None:
    """Refuse values that nutpie would answer with a panic."""
    for name, least in (("draws", 1), ("chains", 1), ("cores", 1), ("tune", 0)):
        value = options.get(name)
        if value is not None and (not isinstance(value, int | np.integer) or value < least):
            raise InputError(f"{name} must be a whole number of at least {least}, got {value!r}.")
    target = options.get("target_accept", (options.get("nuts") or {}).get("target_accept"))
    if target is not None and not 0 < target < 1:
        raise InputError(f"target_accept must lie between 0 and 1, got {target!r}.")
    if not options.get("return_inferencedata", True):
        raise InputError("sample always returns a DataTree; return_inferencedata=False is not supported.")
