"""Limit the number of bins that one column gets over all groups and folds."""

from polars_disc._columns.metadata import RowMetadata
from polars_disc._columns.spec import ColumnSpec
from polars_disc.errors import DataError, Parameter
from polars_disc.methods import Method

MAX_TOTAL_BINS = 15_000_000
"""The limit for one column. Each bin needs about 120 bytes."""


def count_fixed_bins(method: Method, column: ColumnSpec) -> int:
    """Return the number of bins that each segment gets regardless of its row count."""
    if method.learns_from != "range":
        regular_bin_count = 1
    elif method.requested_bin_count:
        regular_bin_count = method.requested_bin_count
    else:
        regular_bin_count = len(method.get_fixed_bins(column) or ()) + 1
    return regular_bin_count + len(column.special_codes)


def check_bin_count(method: Method, column: ColumnSpec, metadata: RowMetadata) -> None:
    """Raise `DataError` if the groups and folds together would get over `MAX_TOTAL_BINS` bins."""
    segment_count = metadata.group_count * metadata.fold_count
    if segment_count == 1:
        return
    bin_count = count_fixed_bins(method, column)
    if segment_count * bin_count > MAX_TOTAL_BINS:
        raise DataError(
            t"cannot bin {column.name!r}: {method.name} makes {bin_count:,} bins in each of "
            t"{segment_count:,} groups, and the limit is {MAX_TOTAL_BINS:,} in total; "
            t"ask for fewer bins, or use coarser groups in {Parameter('by'):name}"
        )
