"""The connection to the Dask cluster that `--scheduler` names."""

from collections.abc import Iterator
from concurrent.futures import CancelledError, Executor
from contextlib import contextmanager

from polars_disc._utils.dependencies import require_extra
from polars_disc.errors import DiscError, OptionError

_CONNECT_TIMEOUT_SECONDS = 10


@contextmanager
def connect_dask_executor(address: str | None) -> Iterator[Executor | None]:
    """Yield an executor on the scheduler at `address`, or None if `address` is None."""
    if address is None:
        yield None
        return
    with require_extra("dask", "--scheduler"):
        from distributed import Client, KilledWorker
        from distributed.comm.core import CommClosedError
    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise OptionError(
            f"cannot reach a Dask scheduler at {address!r}; check that it runs, and its address"
        ) from error
    with client:
        try:
            # Pure tasks would be answered from an earlier run, even after the files have changed.
            yield client.get_executor(pure=False)  # type: ignore[no-untyped-call]
        except KilledWorker as error:
            raise DiscError(
                "every worker that tried one of the tasks died, and nothing was written; give "
                "the workers more memory, or see their logs"
            ) from error
        except (CancelledError, CommClosedError) as error:
            raise DiscError(
                f"the Dask scheduler at {address!r} stopped the job, and nothing was written; "
                "see its log"
            ) from error
