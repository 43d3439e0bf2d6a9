"""Work on a few megabytes of rows at a time, which stay in the cache and bound the extra memory."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from joblib import cpu_count

_BLOCK_CELLS = 2**18
# More threads would only queue for memory, and each holds a block.
_MAX_THREADS = 4


def map_blocks[T](
    work: Callable[[slice], T], n_rows: int, row_cells: float, fixed_cells: int = 0
) -> Iterator[T]:
    """Yield ``work(rows)`` for consecutive blocks of rows, computed on several threads.

    A row takes ``row_cells`` numbers. A block also costs ``fixed_cells`` whatever its length, and
    is made long enough to be worth that.
    """
    length = max(1, int(max(_BLOCK_CELLS, 2 * fixed_cells) / max(row_cells, 1)))
    blocks = [slice(start, start + length) for start in range(0, n_rows, length)]
    if len(blocks) <= 1:
        yield from map(work, blocks)
        return
    with ThreadPoolExecutor(min(cpu_count(), _MAX_THREADS)) as pool:
        yield from pool.map(work, blocks)
