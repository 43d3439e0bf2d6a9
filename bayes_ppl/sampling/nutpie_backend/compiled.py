"""Compiling a log density once for each structure, into a C function that nutpie can call."""

import ctypes
import gc
import threading
import warnings
from collections.abc import Mapping
from functools import lru_cache
from hashlib import sha256
from typing import cast

import numba
import numpy as np
import pytensor
from numba import types
from numba.core.ccallback import CFunc
from nutpie.compile_pymc import address_as_void_pointer
from pytensor.link.numba.cache import compile_numba_function_src
from pytensor.link.numba.dispatch.basic import numba_funcify_and_cache_key

from bayes_ppl.arrays import Array
from bayes_ppl.graph.nodes import Variable
from bayes_ppl.graph.skeleton import Skeleton
from bayes_ppl.graph.term_skeletons import split_terms
from bayes_ppl.model.parameters import Parameters

CACHE_SIZE = 32
# Numba's time and memory grow faster than the number of arguments of one function. With this many it takes
# most of a minute and 2 GB, and pm.sample, which builds the numbers into the code, needs far less memory.
MOST_INPUTS = 400

_DOUBLES = types.CPointer(types.double)
# The point arrives as a plain address, so that an offset can be added to it.
_SIGNATURE = types.int64(types.uint64, types.int64, _DOUBLES, _DOUBLES, types.voidptr)
_CALL = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_uint64, *[ctypes.c_void_p] * 4)
# PyTensor's rewriting is not thread-safe, and two threads should not compile the same structure.
_compiling = threading.Lock()

# The layout is an array of whole numbers. For each skeleton it holds how many terms have it, and then each
# term's inputs: a parameter's position in the point and its shape, an array's address and its shape, or a
# single number itself. Its length is not passed, so the views of it get one that is never reached.
# A positive result tells nutpie of a divergence.
_FUNCTION = """
def log_density(size, point, gradient, logp, address):
    layout, floats = carray(address, 2**40, np.int64), carray(address, 2**40, np.float64)
    logp[0], at = 0.0, 0
    for position in range(size):
        gradient[position] = 0.0
{loops}
    is_finite = np.isfinite(logp[0])
    for position in range(size):
        is_finite &= np.isfinite(gradient[position])
    return 0 if is_finite else 2
"""
_LOOP = """
    at += 1
    for _ in range(layout[at - 1]):
        arguments{number} = ({arguments},)
        try:
            value{number}, {slopes} = term{number}(*arguments{number})
        except Exception:
            return 1
        logp[0] += value{number}[()]{additions}
        at += {width}"""
_ADD_SCALAR = """
        gradient[layout[at + {entry}]] += {slope}[()]"""
_ADD_ARRAY = """
        position = layout[at + {entry}]
        for element in {slope}.flat:
            gradient[position] += element
            position += 1"""


class CompiledDensity:
    """A model's log density and gradient over the unconstrained vector: shared code, and its own numbers.

    ``likelihoods`` stand for the log likelihoods of some observed variables.
    Raises ``NotImplementedError`` for a model that cannot be compiled by its structure, or only slowly.
    """

    def __init__(self, parameters: Parameters, likelihoods: Mapping[Variable, Variable]) -> None:
        terms = parameters.logp_terms(likelihoods)
        # The layout points into these arrays, so they are kept.
        self._by_skeleton = split_terms(terms, parameters.inputs, parameters.shapes)
        if max(len(skeleton.input_types) for skeleton in self._by_skeleton) > MOST_INPUTS:
            raise NotImplementedError("the log density has too many separate parts to compile quickly")
        with _compiling:
            self.code = compile_skeletons(tuple(self._by_skeleton), parameters.model.check_bounds)
        self.size = len(parameters.centre)
        layout = []
        for skeleton, alike in self._by_skeleton.items():
            layout.append(len(alike))
            for term in alike:
                layout += [entry for start, shape in term.parameters for entry in (start, *shape)]
                for position, x in enumerate(term.numbers, start=skeleton.n_free):
                    layout += [_as_entry(x)] if skeleton.is_scalar(position) else [x.ctypes.data, *x.shape]
        self.layout = np.array(layout, np.int64)
        self._call = _CALL(cast(int, self.code.address))

    def __call__(self, point: Array) -> tuple[float, Array]:
        """The log density and its gradient; minus infinity where either is not finite."""
        point, result = np.ascontiguousarray(point, float), np.zeros(self.size + 1)
        address = result.ctypes.data
        failed = self._call(self.size, point.ctypes.data, address + 8, address, self.layout.ctypes.data)
        return -np.inf if failed else result[0], result[1:]


def _as_entry(number: Array) -> int:
    """A float goes into the layout bit for bit."""
    return int((number.view(np.int64) if number.dtype.kind == "f" else number).item())


@lru_cache(maxsize=CACHE_SIZE)
def compile_skeletons(skeletons: tuple[Skeleton, ...], check_bounds: bool) -> CFunc:
    """The C function for a structure. Its machine code is also kept in PyTensor's cache on disk."""
    functions, keys = zip(
        *(numba_funcify_and_cache_key(skeleton.with_gradient(check_bounds)) for skeleton in skeletons),
        strict=True,
    )
    source = _FUNCTION.format(loops="".join(map(_loop_source, range(len(skeletons)), skeletons)))
    key = sha256(f"{keys}{pytensor.config.numba__fastmath}{source}".encode()).hexdigest()
    names = {"np": np, "carray": numba.carray, "pointer": address_as_void_pointer, "__name__": __name__}
    names |= {f"term{number}": function for number, function in enumerate(functions)}
    wrapper = compile_numba_function_src(source, "log_density", names, cache_key=key if all(keys) else None)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Cannot cache compiled function", numba.NumbaWarning)
        code = numba.cfunc(_SIGNATURE, cache=all(keys))(wrapper)
    gc.collect()  # The compiler's leftovers make a full collection due, which would else fall on a refit.
    return code


def _loop_source(number: int, skeleton: Skeleton) -> str:
    """The loop over all terms that have one skeleton."""
    arguments, slopes, additions, entry = [], [], "", 0
    for position, type_ in enumerate(skeleton.input_types):
        place = f"layout[at + {entry}]"
        dtype = "bool_" if type_.dtype == "bool" else type_.dtype
        if skeleton.is_scalar(position):
            arguments.append(f"floats[at + {entry}]" if dtype == "float64" else f"np.{dtype}({place})")
            entry += 1
            continue
        if position < skeleton.n_free:
            place = f"point + 8 * {place}"
            slopes.append(f"slope{number}_{position}")
            # Numba's .flat runs past the end of an array without axes that it does not know to be contiguous.
            additions += (_ADD_ARRAY if type_.ndim else _ADD_SCALAR).format(entry=entry, slope=slopes[-1])
        shape = "".join(f"layout[at + {entry + 1 + axis}], " for axis in range(type_.ndim))
        arguments.append(f"carray(pointer({place}), ({shape}), np.{dtype})")
        entry += 1 + type_.ndim
    return _LOOP.format(
        number=number,
        slopes=", ".join(slopes),
        arguments=", ".join(arguments),
        additions=additions,
        width=entry,
    )
