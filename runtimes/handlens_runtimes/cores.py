"""Parallel execution on threads: the engines, Pillow and NumPy release the GIL, and Android can't fork."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import chain, islice
from time import perf_counter
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import Executor

MAX_WORKERS = 16  # each may hold a decoded image, and a large TIFF takes a few hundred MB
MAX_THREADS = 4  # for one example; a phone has no more fast cores than this
PREFETCH_COUNT = 16  # items queued beyond one per worker: a large photo takes as long as ten small ones
RETRY_INTERVAL_CALLS = 16  # calls between two trials of the slower thread count
TIMING_HISTORY_LENGTH = 2  # timings per thread count; taking their minimum ignores one outlier
T = TypeVar("T")
R = TypeVar("R")

_thread_state = threading.local()


def count_usable_cores() -> int:
    """Count the cores available to the calling thread: 1 in a worker, because other workers use the rest."""
    if getattr(_thread_state, "is_worker", False):
        return 1
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_in_parallel(function: Callable[[T], R], items: Iterable[T], enabled: bool = True) -> Iterator[R]:
    """Apply `function` on all cores, in order. Unlike `Executor.map`, prefetch few items, to bound memory use."""
    worker_count, remaining = min(count_usable_cores(), MAX_WORKERS) if enabled else 1, iter(items)
    first_items = list(islice(remaining, worker_count))
    if len(first_items) < 2:  # Starting a thread takes a tenth as long as identifying an image.
        yield from map(function, chain(first_items, remaining))
        return
    from concurrent.futures import Future, ThreadPoolExecutor

    pool, pending = ThreadPoolExecutor(worker_count, initializer=_mark_worker_thread), deque[Future[R]]()
    try:
        for item in chain(first_items, remaining):
            pending.append(pool.submit(function, item))
            while pending and (pending[0].done() or len(pending) >= worker_count + PREFETCH_COUNT):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def map_short_calls(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Apply `function`, which takes less time than starting a thread, on this thread and on persistent ones.

    This thread works from the last item and takes any call that has not started, so a busy core delays it little.
    """
    if len(items) < 2 or count_usable_cores() < 2:
        return list(map(function, items))
    calls = [(_start_persistent_pool().submit(function, item), item) for item in items]
    return [function(item) if future.cancel() else future.result() for future, item in reversed(calls)][::-1]


@cache
def _start_persistent_pool() -> "Executor":
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(min(count_usable_cores(), MAX_THREADS) - 1, initializer=_mark_worker_thread)


def split_batches(items: Iterable[T], batch_size: int) -> Iterator[list[T]]:
    """Like `itertools.batched`, which Python 3.10 lacks."""
    remaining = iter(items)
    return iter(lambda: list(islice(remaining, batch_size)), [])


class ThreadCountTuner:
    """Chooses the thread count that was fastest in recent calls.

    No fixed count is best: a second thread nearly halves an image's latency if its core is idle, but adds 50% if busy.
    """

    def __init__(self, *thread_counts: int) -> None:
        self._timings = {count: deque[float](maxlen=TIMING_HISTORY_LENGTH) for count in thread_counts}
        self._call_count = 0

    @contextmanager
    def measure_call(self, example_count: int) -> Iterator[int]:
        """Yield the thread count for one call, and time the call. Counts without a timing come first."""
        ranked = sorted(self._timings, key=lambda count: min(self._timings[count].copy(), default=0))
        self._call_count += 1
        threads, start = ranked[0 if self._call_count % RETRY_INTERVAL_CALLS else -1], perf_counter()
        yield threads
        self._timings[threads].append((perf_counter() - start) / example_count)


def create_thread_tuner(min_threads: int) -> ThreadCountTuner:
    return ThreadCountTuner(min_threads, max(min_threads, min(count_usable_cores(), MAX_THREADS)))


def _mark_worker_thread() -> None:
    _thread_state.is_worker = True


if hasattr(os, "register_at_fork"):  # A forked process lacks the threads that its parent's engines wait for.
    os.register_at_fork(after_in_child=_mark_worker_thread)
