"""Encode the unique values of columns as integer codes: classes, groups, folds and levels.

Expression callbacks call these functions, and a callback that runs a query can crash Polars.
Many Series methods run a query internally, so only the natively implemented ones are used.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from polars_disc._utils.arrays import (
    CACHE_BLOCK_SIZE,
    FIBONACCI_HASH_MULTIPLIER,
    AnyArray,
    BoolArray,
    IndexArray,
)

_DTYPES_WITHIN_INT64 = (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32)
_MAX_BUCKET_BITS = 20


def get_null_mask(column: pl.Series) -> BoolArray:
    """Return which values are null. Unlike `Series.is_null`, this runs no query."""
    if not column.null_count():
        return np.zeros(len(column), dtype=bool)
    # The comparison is null exactly where the column is, and `to_numpy` converts null to NaN.
    is_null: BoolArray = np.isnan((column == column).cast(pl.Float32).to_numpy())
    return is_null


def factorize_rows(columns: Sequence[pl.Series]) -> tuple[AnyArray, list[pl.Series]]:
    """Encode each row of `columns` as its index among the sorted unique rows.

    Returns
    -------
    codes : ndarray of shape (row_count,)
        Integers, possibly as narrow as uint8.
    unique_columns : list of Series
        The unique rows in ascending order with nulls last, as one Series for each input column.

    Examples
    --------
    >>> codes, [unique_values] = factorize_rows([pl.Series(["b", None, "a", "b"])])
    >>> codes.tolist(), unique_values.to_list()
    ([1, 2, 0, 1], ['a', 'b', None])
    """
    column = columns[0]
    if len(columns) == 1 and len(column) and not column.null_count():
        integers = column.cast(pl.UInt8) if column.dtype == pl.Boolean else column
        if integers.dtype in _DTYPES_WITHIN_INT64:
            dense_result = _factorize_dense_integers(integers.to_numpy())
            if dense_result is not None:
                codes, unique_integers = dense_result
                return codes, [pl.Series(unique_integers).cast(column.dtype)]

    frame = _build_positional_frame(columns)
    unsorted_codes, representative_rows = _factorize_hashes(frame.hash_rows().to_numpy())
    unique_columns = [column[representative_rows] for column in columns]
    order = _argsort_rows(unique_columns)
    ranks = np.empty(len(order), np.min_scalar_type(len(order)))
    ranks[order] = np.arange(len(order))
    return ranks.take(unsorted_codes), [column[order] for column in unique_columns]


def _build_positional_frame(columns: Sequence[pl.Series]) -> pl.DataFrame:
    return pl.DataFrame([column.alias(str(index)) for index, column in enumerate(columns)])


def _argsort_rows(columns: Sequence[pl.Series]) -> AnyArray:
    """Return the indices that sort the rows with nulls last, without running a query."""
    sort_fields = []
    for column in columns:
        sort_fields += [pl.Series(get_null_mask(column)), column]
    row_indices = pl.Series(np.arange(len(columns[0])))
    sorted_rows = _build_positional_frame([*sort_fields, row_indices]).to_struct().sort()
    return sorted_rows.struct.unnest().get_columns()[-1].to_numpy()


def _factorize_dense_integers(values: AnyArray) -> tuple[AnyArray, IndexArray] | None:
    """Return codes and sorted unique values, or None if the range exceeds the row count."""
    minimum = int(values.min())
    maximum = int(values.max())
    if maximum - minimum > len(values):
        return None
    range_size = maximum - minimum + 1
    # Narrow codes are smaller and faster to compare. The cast wraps, and subtracting wraps back.
    codes = values.astype(np.min_scalar_type(range_size))
    codes -= np.array(minimum).astype(codes.dtype)

    # The first block usually contains every code, which saves a pass over all rows.
    is_used = np.zeros(range_size, dtype=bool)
    is_used[codes[:CACHE_BLOCK_SIZE]] = True
    if not is_used.all():
        is_used[codes] = True
    if not is_used.all():
        codes = (is_used.cumsum() - 1)[codes]
    return codes, is_used.nonzero()[0] + minimum


def _factorize_hashes(hashes: AnyArray) -> tuple[IndexArray, IndexArray]:
    """Return a code for each row, and a representative row for each code.

    This is a vectorized hash table, which is faster than sorting. Each bucket keeps one row. The
    rows that collide with a different hash are rehashed and factorized recursively.
    """
    bucket_bits = min(len(hashes).bit_length() + 1, _MAX_BUCKET_BITS)
    buckets = (hashes >> np.uint64(64 - bucket_bits)).view(np.int64)
    bucket_rows = np.full(1 << bucket_bits, -1)
    bucket_rows[buckets] = np.arange(len(hashes))
    used_buckets = (bucket_rows >= 0).nonzero()[0]
    representative_rows = bucket_rows[used_buckets]

    bucket_codes = bucket_rows  # Reuses the memory.
    bucket_codes[used_buckets] = np.arange(len(used_buckets))
    codes = bucket_codes.take(buckets)

    collisions = (hashes[representative_rows].take(codes) != hashes).nonzero()[0]
    if len(collisions):
        collision_codes, collision_representatives = _factorize_hashes(
            hashes[collisions] * FIBONACCI_HASH_MULTIPLIER
        )
        codes[collisions] = collision_codes + len(representative_rows)
        representative_rows = np.concatenate(
            (representative_rows, collisions[collision_representatives])
        )
    return codes, representative_rows
