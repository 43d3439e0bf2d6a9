"""Compiling a log density once for each structure, into a C function that nutpie can call."""

import ctypes
import threading
import warnings
from collections.abc import Sequence
from functools import lru_cache
from hashlib import sha256
from math import prod
from typing import Any

import numba
import numpy as np
import pymc as pm
import pytensor
from numba import types
from nutpie.compile_pymc import address_as_void_pointer
from pytensor.compile.mode import get_mode
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.link.numba.cache import compile_numba_function_src
from pytensor.link.numba.dispatch.basic import numba_funcify_and_cache_key

from bayes_ppl.arrays import Array
from bayes_ppl.graph.evaluation import compile_graph
from bayes_ppl.graph.skeleton import Skeleton, split_numbers

CACHE_SIZE = 32

_DOUBLES = types.CPointer(types.double)
_SIGNATURE = types.int64(types.uint64, _DOUBLES, _DOUBLES, _DOUBLES, types.CPointer(types.int64))
_CALL = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_uint64, *[ctypes.c_void_p] * 4)
# PyTensor's rewriting is not thread-safe, and two threads should not compile the same program.
_compiling = threading.Lock()

# The layout gives each input's place and then its shape. A positive result tells nutpie of a divergence.
_SOURCE = """
def log_density(size, point, gradient, logp, layout):
    arguments = ({arguments},)
    try:
        value, {slopes} = inner(*arguments)
    except Exception:
        return 1
    logp[0] = value[()]
    is_finite, position = np.isfinite(logp[0]), 0
{copies}
    return 0 if is_finite else 2
"""
_COPY = """
    for slope in {0}:
        gradient[position] = slope
        is_finite &= np.isfinite(slope)
        position += 1"""


class Program:
    """A model's log density and gradient over the unconstrained vector: shared code, and its own numbers."""

    def __init__(self, model: pm.Model, shapes: Sequence[tuple[int, ...]]) -> None:
        self._logp, self._view = model.logp(), model.value_vars
        skeleton, self._numbers = split_numbers(self._logp, self._view)
        with _compiling:
            self.code = compile_skeleton(skeleton, model.check_bounds)
        ends = np.cumsum([0, *map(prod, shapes)])
        self.size = int(ends[-1])
        places = [*zip(8 * ends, shapes, strict=False), *((x.ctypes.data, x.shape) for x in self._numbers)]
        self.layout = np.array([entry for place, shape in places for entry in (place, *shape)], np.int64)
        self._call = _CALL(self.code.address)

    def __call__(self, point: Array) -> tuple[float, Array]:
        """The log density and its gradient; minus infinity where either is not finite."""
        point, result = np.ascontiguousarray(point, float), np.zeros(self.size + 1)
        address = result.ctypes.data
        failed = self._call(self.size, point.ctypes.data, address + 8, address, self.layout.ctypes.data)
        return -np.inf if failed else result[0], result[1:]

    def contradicts_model(self, pieces: Sequence[Array]) -> bool:
        """Whether the model's own graph, evaluated with nothing compiled or cached, gives another value."""
        try:
            with np.errstate(all="ignore"):
                [expected] = compile_graph(self._view, [self._logp])(*pieces)
        except ValueError:  # Without PyTensor's stabilising rewrites, a parameter check may fail on rounding.
            return False
        found, _ = self(np.concatenate([np.ravel(piece) for piece in pieces]))
        return bool(np.isfinite(expected) and not np.isclose(found, expected, rtol=1e-6, atol=1e-3))


@lru_cache(maxsize=CACHE_SIZE)
def compile_skeleton(skeleton: Skeleton, check_bounds: bool) -> Any:
    """The C function for a structure. Its machine code is also kept in PyTensor's cache on disk."""
    inputs, logp = skeleton.build()
    checks = "local_check_parameter_to_ninf_switch" if check_bounds else "local_remove_check_parameter"
    logp = rewrite_graph(logp, include=["canonicalize", "stabilize"])
    slopes = pytensor.grad(logp, inputs[: skeleton.n_free], disconnected_inputs="ignore")
    mode = get_mode("NUMBA").including(checks)
    function = pytensor.function(inputs, [logp, *slopes], mode=mode, on_unused_input="ignore")
    inner, inner_key = numba_funcify_and_cache_key(function.maker.fgraph)
    source = _wrapper_source(skeleton)
    key = inner_key and sha256(f"{inner_key}{pytensor.config.numba__fastmath}{source}".encode()).hexdigest()
    names = {"inner": inner, "np": np, "carray": numba.carray, "pointer": address_as_void_pointer}
    names |= {"address": _address, "__name__": __name__}
    wrapper = compile_numba_function_src(source, "log_density", names, cache_key=key)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Cannot cache compiled function", numba.NumbaWarning)
        return numba.cfunc(_SIGNATURE, cache=key is not None)(wrapper)


def _wrapper_source(skeleton: Skeleton) -> str:
    arguments, entry = [], 0
    for position, type_ in enumerate(skeleton.input_types):
        origin = "address(point) + " if position < skeleton.n_free else ""
        shape = "".join(f"layout[{entry + 1 + axis}], " for axis in range(type_.ndim))
        dtype = "bool_" if type_.dtype == "bool" else type_.dtype
        arguments.append(f"carray(pointer({origin}layout[{entry}]), ({shape}), np.{dtype})")
        entry += 1 + type_.ndim
    # Numba's .flat runs past the end of an array without axes that it does not know to be contiguous.
    free = enumerate(skeleton.input_types[: skeleton.n_free])
    elements = (f"slope{k}.flat" if type_.ndim else f"(slope{k}[()],)" for k, type_ in free)
    return _SOURCE.format(
        slopes=", ".join(f"slope{position}" for position in range(skeleton.n_free)),
        arguments=", ".join(arguments),
        copies="".join(map(_COPY.format, elements)),
    )


@numba.extending.intrinsic
def _address(context: Any, pointer: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ptrtoint(arguments[0], context.get_value_type(types.int64))

    return types.int64(pointer), generate
