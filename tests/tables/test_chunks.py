import weakref

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from bayes_ppl.errors import InputError
from bayes_ppl.tables import counts, fold, is_chunked, map_chunks

FRAME = pd.DataFrame({"y": range(20)})


def listed(chunk):
    return counts(chunk, "y").tolist()


def partitioned(frame):
    return pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=len(frame))


SOURCES = {
    "frame": lambda frame: frame,
    "mapping": lambda frame: frame.to_dict("list"),
    "list": lambda frame: [frame[:0], frame[:7], frame[7:]],
    "iterator": lambda frame: (frame[start : start + 3] for start in range(0, 20, 3)),
    "arrow": lambda frame: pa.Table.from_pandas(frame).to_batches(6),
    "dask": partitioned,
}


@pytest.mark.parametrize("kind", SOURCES)
def test_summaries_add_in_row_order(kind):
    source = SOURCES[kind](FRAME)
    assert is_chunked(source) == (kind not in ("frame", "mapping"))
    assert fold(source, listed) == list(range(20))


@pytest.mark.parametrize("whole", [np.eye(2), [[1, 2]], FRAME["y"], "table.csv", pa.table({"y": [1]})])
def test_one_table_is_not_chunks(whole):
    assert not is_chunked(whole)


def test_an_error_names_the_chunk_and_the_row():
    with pytest.raises(InputError, match="Chunk 2: Row 8, column 'y'"):
        fold(SOURCES["list"](FRAME.replace(8, -1))[1:], listed)


def test_a_used_iterator_is_not_an_empty_table():
    chunks = iter([FRAME])
    fold(chunks, listed)
    with pytest.raises(InputError, match="only once"):
        fold(chunks, listed)


def test_chunks_are_let_go():
    seen = []

    def count_alive(chunk):
        seen.append(weakref.ref(chunk))
        return [sum(reference() is not None for reference in seen)]

    assert max(fold((FRAME.copy() for _ in range(20)), count_alive)) <= 3


def test_mapping_keeps_the_kind_of_source():
    def double(chunk):
        return chunk * 2

    assert pd.concat(map_chunks(SOURCES["iterator"](FRAME), double)).equals(FRAME * 2)
    assert map_chunks(partitioned(FRAME), double).compute().equals(FRAME * 2)
