"""Running batches of NumPy or Numba work side by side."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import chain, islice, starmap

# Between NumPy's calls each thread needs the interpreter, so more than these would only wait for it.
_MOST_THREADS = 4
_in_worker = ContextVar("in_worker", default=False)


@cache
def _default_workers() -> int:
    from joblib import cpu_count

    return int(min(cpu_count(), _MOST_THREADS))


def on_threads[R](work: Callable[..., R], *arguments: Iterable, workers: int | None = None) -> Iterator[R]:
    """Like ``map``. The arguments are taken only a few ahead of the results.

    The work sees the caller's ``np.errstate``. Work that is already on a thread starts no more of them.
    """
    items = zip(*arguments, strict=True)
    first = list(islice(items, 2))
    workers = 1 if len(first) < 2 or _in_worker.get() else workers or _default_workers()
    if workers == 1:
        yield from starmap(work, chain(first, items))
        return

    def run(item: tuple) -> R:
        _in_worker.set(True)
        return work(*item)

    pool, pending = ThreadPoolExecutor(workers), deque[Future[R]]()
    try:
        for item in chain(first, items):
            pending.append(pool.submit(copy_context().run, run, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
