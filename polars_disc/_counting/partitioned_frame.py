"""The input data as partitions, and the execution of one task per partition."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, wait
from dataclasses import dataclass
from functools import partial

import polars as pl

from polars_disc._utils.polars_compat import collect_batches

ROWS_PER_BATCH = 1 << 19
_ROWS_PER_PARTITION = 1 << 20


@dataclass(frozen=True)
class PartitionedFrame:
    """Frames that share a schema. Tasks run on `executor`, or else in the calling thread."""

    partitions: Sequence[pl.DataFrame | pl.LazyFrame]
    schema: pl.Schema
    executor: Executor | None = None
    is_ordered: bool = False
    """Whether every read is known to give the rows in the same order."""

    @staticmethod
    def from_frame(
        frame: pl.DataFrame | pl.LazyFrame, executor: Executor | None = None
    ) -> PartitionedFrame:
        """Wrap one frame, and slice a DataFrame into partitions if there is an `executor`.

        A LazyFrame is never sliced, because its row order may differ between executions, and the
        slices would then overlap.
        """
        partitions = [frame]
        if executor and isinstance(frame, pl.DataFrame) and frame.height:
            partitions = list(frame.iter_slices(_ROWS_PER_PARTITION))
        return PartitionedFrame(
            partitions, frame.collect_schema(), executor, is_ordered=isinstance(frame, pl.DataFrame)
        )

    @property
    def is_in_memory(self) -> bool:
        """Whether the data is a local DataFrame, so that reading a column is free."""
        return self.executor is None and isinstance(self.partitions[0], pl.DataFrame)

    def map[Result](
        self, task: Callable[[pl.DataFrame | pl.LazyFrame], Result], columns: Sequence[pl.Expr]
    ) -> Iterator[Result]:
        """Run the picklable `task` on `columns` of each partition."""
        projections = (partition.select(columns) for partition in self.partitions)
        return run_tasks(self.executor, task, projections)

    def collect(
        self,
        columns: Sequence[pl.Expr],
        build_query: Callable[[pl.LazyFrame], pl.LazyFrame] | None = None,
    ) -> pl.DataFrame:
        """Select `columns` of each partition, apply `build_query`, and concatenate the results."""
        return pl.concat(self.map(partial(_collect_partition, build_query), columns))


def run_tasks[Item, Result](
    executor: Executor | None, task: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Yield `task(item)` for each item in order. After a failure, no task is left running."""
    if executor is None:
        yield from map(task, items)
        return
    pending = deque(executor.submit(task, item) for item in items)
    try:
        while pending:
            # Wait before removing the future, so that an interrupt still finds it in `pending`.
            pending[0].exception()
            yield pending.popleft().result()
    finally:
        # Other executors, such as Dask's, report a task as cancelled while it still runs.
        can_cancel = type(executor).__module__.startswith("concurrent.futures.")
        wait([future for future in pending if not (can_cancel and future.cancel())])


def iter_batches(frame: pl.DataFrame | pl.LazyFrame) -> Iterator[pl.DataFrame]:
    """Iterate over batches of at most `ROWS_PER_BATCH` rows, in no particular order."""
    if isinstance(frame, pl.DataFrame):
        return frame.iter_slices(ROWS_PER_BATCH)
    return collect_batches(frame, ROWS_PER_BATCH)


def _collect_partition(
    build_query: Callable[[pl.LazyFrame], pl.LazyFrame] | None, frame: pl.DataFrame | pl.LazyFrame
) -> pl.DataFrame:
    if build_query is not None:
        frame = build_query(frame.lazy())
    return frame if isinstance(frame, pl.DataFrame) else frame.collect()
