"""Running nutpie's NUTS on a compiled log density, with those options of ``pm.sample`` that it can honour."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from typing import Any

import numba
import numpy as np
import nutpie
import pyarrow
from joblib import cpu_count
from numba import types
from nutpie.compile_pymc import CompiledPyMCModel
from pymc.progress_bar import NutpieProgressBarManager

from bayes_ppl.arrays import Array
from bayes_ppl.model.parameters import Parameters
from bayes_ppl.progress import in_notebook, is_watched
from bayes_ppl.sampling.nutpie_backend.compiled import CompiledDensity
from bayes_ppl.sampling.starts import approach

_DOUBLES = types.CPointer(types.double)
_POINT = "point"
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


@dataclass(frozen=True)
class Chains:
    """Unconstrained points by (chain, draw, coordinate), and the sampler's statistics by (chain, draw)."""

    points: Array
    stats: dict[str, Array]

    def __getitem__(self, draws: slice) -> "Chains":
        return Chains(self.points[:, draws], {name: values[:, draws] for name, values in self.stats.items()})


@dataclass(frozen=True)
class Run:
    """One run of all chains. After Ctrl-C it has fewer chains or draws than were asked for."""

    warmup: Chains
    kept: Chains
    seconds: float


def run_nuts(density: CompiledDensity, parameters: Parameters, settings: Settings, seed: int) -> Run:
    """Tune and draw. nutpie answers Ctrl-C by returning the draws so far."""

    def start(chain_seed: int) -> Array:
        [point] = parameters.jittered(np.random.default_rng(chain_seed), 1)
        return approach(density, point, parameters.is_untransformed)

    began = time.perf_counter()
    with _progress(settings) as report:
        raw = nutpie.sample(
            _as_nutpie_model(density, start),
            seed=seed,
            progress_bar=settings.shows_progress and report is None,
            progress_callback=report,
            return_raw_trace=True,
            **settings.for_nutpie(),
        )
    draw_batches, stat_batches = raw.get_arrow_trace()
    chains = _read_arrow(draw_batches, stat_batches, density.size, settings.draws)
    tuned = int(chains.stats["tuning"][0].sum())
    return Run(chains[:tuned], chains[tuned:], time.perf_counter() - began)


def chains_to_keep(made: Sequence[int], wanted: int) -> list[int]:
    """Which chains go into the trace, given the draws that each has made; all are cut to the shortest.

    They are the finished chains or, if Ctrl-C left none, those that keep the most draws between them.
    """
    if not any(made):
        raise KeyboardInterrupt
    length = wanted if wanted in made else max(made, key=lambda cut: cut * sum(n >= cut for n in made))
    return [chain for chain, count in enumerate(made) if count >= length]


@contextmanager
def _progress(settings: Settings) -> Iterator[Callable[..., None] | None]:
    # In a notebook PyMC's bars need ipywidgets, and nutpie's own do not.
    if not settings.shows_progress or in_notebook():
        yield None
        return
    style = settings.progressbar or True
    with NutpieProgressBarManager(settings.chains, settings.draws, style, settings.progressbar_theme) as bars:
        yield bars.update


@numba.cfunc(types.int64(types.uint64, types.uint64, _DOUBLES, _DOUBLES, types.voidptr), cache=True)
def _store_point(size: int, _stored_size: int, point: Any, stored: Any, _layout: Any) -> int:
    for position in range(size):
        stored[position] = point[position]
    return 0


def _as_nutpie_model(density: CompiledDensity, start: Callable[[int], Array]) -> CompiledPyMCModel:
    """nutpie stores the bare points. NumPy turns them into variables faster than that could be compiled."""
    return CompiledPyMCModel(
        dims={},
        compiled_logp_func=density.code,
        compiled_expand_func=_store_point,
        initial_point_func=start,
        shared_data={},
        shared_var_keys={},
        user_data=density.layout,
        n_expanded=density.size,
        shape_info=([_POINT], [slice(0, density.size)], [(density.size,)]),
        logp_func=density,  # Keeps alive the arrays to which the layout points.
        expand_func=None,
        _n_dim=density.size,
        _shapes={_POINT: (density.size,)},
        _coords={},
    )


def _read_arrow(draw_batches: list[Any], stat_batches: list[Any], size: int, wanted: int) -> Chains:
    pairs = [tuple(map(pyarrow.record_batch, pair)) for pair in zip(draw_batches, stat_batches, strict=True)]
    made = [stats["tuning"].false_count for _, stats in pairs]
    pairs = [pairs[chain] for chain in chains_to_keep(made, wanted)]
    length = min(len(draws) for draws, _ in pairs)
    points = np.stack([draws[_POINT].flatten().to_numpy().reshape(-1, size)[:length] for draws, _ in pairs])
    table = pyarrow.Table.from_batches([stats[:length] for _, stats in pairs])
    names = [field.name for field in table.schema if not pyarrow.types.is_nested(field.type)]
    stats = {
        name: _filled(table[name]).reshape(-1, length) for name in names if name not in ("chain", "draw")
    }
    return Chains(points, stats)


def _filled(column: pyarrow.ChunkedArray) -> Array:
    """Only divergent draws have some statistics. netCDF cannot hold None."""
    if pyarrow.types.is_integer(column.type):
        column = column.fill_null(0)
    elif pyarrow.types.is_string(column.type):
        column = column.fill_null("")
    return column.to_numpy()
