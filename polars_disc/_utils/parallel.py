"""Run NumPy work on threads."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from functools import cache

import numpy as np
import polars as pl

MIN_ROWS_FOR_THREADS = 30_000
"""With fewer rows than this, threads wait for the GIL longer than they work."""

_thread_state = threading.local()


@cache
def raise_mmap_threshold() -> None:
    """Allocate and free 16 MB, once per process, so that glibc reuses heap memory below that size.

    glibc maps fresh pages for large temporaries until it has seen a larger block freed, and the
    page faults double the time of a batch. The block is never written, so it uses no memory.
    """
    np.empty(1 << 24, dtype=np.uint8)


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], *, row_count: int
) -> list[Result]:
    """Apply `function` to each item, and return the results in order.

    Up to Polars' number of threads are used if `row_count` is at least `MIN_ROWS_FOR_THREADS`.
    Ctrl-C, or an exception for one item, cancels the other items.
    """
    raise_mmap_threshold()
    worker_count = min(len(items), get_available_thread_count())
    if worker_count < 2 or row_count < MIN_ROWS_FOR_THREADS:
        return [function(item) for item in items]
    cancel_event = threading.Event()

    def run_item(item: Item) -> Result:
        _thread_state.cancel_event = cancel_event
        check_cancelled()
        return function(item)

    with ThreadPoolExecutor(worker_count) as pool:
        try:
            futures = [pool.submit(run_item, item) for item in items]
            for future in futures:
                # Polars' signal handler makes the system resume a wait that Ctrl-C would end.
                while not future.done():
                    wait([future], timeout=0.1)
                future.result()
            return [future.result() for future in futures]
        finally:
            cancel_event.set()


def check_cancelled() -> None:
    """Raise `CancelledError` if this is a thread of `map_in_threads` whose caller has stopped.

    Call it between the steps of any loop that may run for more than a moment.
    """
    cancel_event = getattr(_thread_state, "cancel_event", None)
    if cancel_event is not None and cancel_event.is_set():
        raise CancelledError


def get_available_thread_count() -> int:
    """Return the number of threads that a task may use, which is 1 inside `map_in_threads`."""
    return 1 if hasattr(_thread_state, "cancel_event") else pl.thread_pool_size()
