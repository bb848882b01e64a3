"""Wrappers of unstable Polars functions, so that an API change needs only one edit."""

from collections.abc import Callable, Iterator, Sequence

import polars as pl


def compute_bin_index(values: pl.Expr, cuts: pl.Series, closed: str = "right") -> pl.Expr:
    """Return the zero-based bin of each value. `cuts` must be sorted and of the values' dtype."""
    return values.bin_intervals(cuts, labels=False, right_closed=closed == "right")


def pipe_with_dtype(
    inputs: Sequence[pl.Expr | str],
    build_expr: Callable[[list[tuple[pl.Expr, pl.DataType]]], pl.Expr],
) -> pl.Expr:
    """Defer `build_expr` until the query plan has resolved the dtypes of `inputs`."""
    return pl.pipe_with_dtype(list(inputs), build_expr)


def collect_batches(
    frame: pl.LazyFrame, batch_size: int | None = None, *, maintain_order: bool = False
) -> Iterator[pl.DataFrame]:
    """Stream the result of a query in batches of `batch_size` rows."""
    return frame.collect_batches(
        chunk_size=batch_size, maintain_order=maintain_order, engine="streaming"
    )
