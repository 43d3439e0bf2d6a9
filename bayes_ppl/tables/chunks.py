"""One pass over a table that may come whole, in chunks, or as a Dask DataFrame."""

import operator
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import reduce
from typing import Any

import pandas as pd

from bayes_ppl.errors import InputError
from bayes_ppl.tables.columns import Table

type Source = Table | Iterable[Any]

_FAN_IN = 8  # How many partitions' statistics one Dask task adds up.


def is_chunked(source: object) -> bool:
    """Whether ``source`` is a Dask DataFrame, an iterator, or another iterable of tables."""
    if _is_dask(source) or isinstance(source, Iterator):
        return True
    if isinstance(source, list | tuple):
        return bool(source) and _is_chunk(source[0])
    is_whole = isinstance(source, str | bytes | Mapping) or hasattr(source, "shape")
    return isinstance(source, Iterable) and not is_whole and not hasattr(source, "__array__")


def is_one_shot(source: object) -> bool:
    """Whether a second pass over ``source`` would find it empty."""
    return isinstance(source, Iterator)


def fold[S](source: Source, summarise: Callable[[Any], S]) -> S:
    """Add up ``summarise(chunk)`` with ``+``, in row order and one pass, holding few chunks at a time.

    For Dask, ``summarise`` runs on the workers, so it and its results must be picklable.
    """
    if _is_dask(source):
        total = _fold_partitions(source, summarise)
        return summarise(source._meta) if total is None else total  # type: ignore[union-attr]
    if not is_chunked(source):
        return summarise(as_table(source))
    total, empty = None, None
    for number, chunk in enumerate(source, start=1):
        if _has_no_rows(chunk):
            empty = chunk
        else:
            total = _add(total, _on_chunk(summarise, chunk, number))
    if total is not None:
        return total
    if empty is None:
        raise InputError(
            "There are no chunks to read. An iterator can be read only once: was it used before?"
        )
    return summarise(as_table(empty))


def map_chunks(source: Source, transform: Callable[[Any], Any], meta: pd.DataFrame | None = None) -> Any:
    """Apply ``transform`` to a table; lazily to chunks (an iterator) or a Dask DataFrame (another).

    ``meta`` is an empty frame with the result's columns; by default, the transform of no rows.
    """
    if _is_dask(source):
        frame: Any = source
        return frame.map_partitions(transform, meta=transform(frame._meta) if meta is None else meta)
    if not is_chunked(source):
        return transform(as_table(source))
    return (_on_chunk(transform, chunk, number) for number, chunk in enumerate(source, start=1))


def _is_dask(source: object) -> bool:
    module = sys.modules.get("dask.dataframe")
    return module is not None and isinstance(source, module.DataFrame)


def _is_chunk(item: object) -> bool:
    return isinstance(item, pd.DataFrame | Mapping) or hasattr(item, "to_pandas")


def _has_no_rows(chunk: Any) -> bool:
    return _is_chunk(chunk) and not isinstance(chunk, Mapping) and len(chunk) == 0


def as_table(chunk: Any) -> Table:
    """A DataFrame or mapping as it is, and an Arrow or Polars table as a DataFrame."""
    if isinstance(chunk, pd.DataFrame | Mapping):
        return chunk
    if hasattr(chunk, "to_pandas"):
        return chunk.to_pandas()
    hint = (
        " Read the file first, with bayes_ppl.tables.read_table."
        if isinstance(chunk, str | os.PathLike)
        else ""
    )
    raise InputError(f"Expected a DataFrame or a mapping of columns, got {type(chunk).__name__}.{hint}")


def _on_chunk[S](function: Callable[[Any], S], chunk: Any, number: int) -> S:
    """Apply ``function``; row labels may restart in each chunk, so an error also names the chunk."""
    try:
        # A tuple is the caller's own pairing, such as (X, y).
        return function(chunk if isinstance(chunk, tuple) else as_table(chunk))
    except InputError as error:
        error.args = (f"Chunk {number}: {error}",)
        raise


def _add(*summaries: Any) -> Any:
    present = [summary for summary in summaries if summary is not None]
    return reduce(operator.add, present) if present else None


def _on_partition(summarise: Callable[[Any], Any], chunk: pd.DataFrame, number: int) -> Any:
    return _on_chunk(summarise, chunk, number) if len(chunk) else None


def _fold_partitions(frame: Any, summarise: Callable[[Any], Any]) -> Any:
    """Summarise on the workers and add in a tree, so that only one summary comes back."""
    from dask import delayed

    shared = delayed(summarise, traverse=False)
    parts = [
        delayed(_on_partition)(shared, partition, number)
        for number, partition in enumerate(frame.to_delayed(), start=1)
    ]
    while len(parts) > 1:
        parts = [delayed(_add)(*parts[start : start + _FAN_IN]) for start in range(0, len(parts), _FAN_IN)]
    return parts[0].compute() if parts else None
