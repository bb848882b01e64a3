"""A temporary limit on BLAS threads that is restored correctly under concurrent calls."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_get_controller = cache(ThreadpoolController)
_limit_lock = threading.Lock()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread, unless a concurrent caller holds that limit already.

    The limit is process-wide, so a second caller would save the value 1 and restore it last.
    It cannot take the limit over either: threadpoolctl only lets the same thread restore it.
    """
    if not _limit_lock.acquire(blocking=False):
        yield
        return
    try:
        with _get_controller().limit(limits=1, user_api="blas"):
            yield
    finally:
        _limit_lock.release()
