"""Convert a column to *sort keys*: a NumPy array that sorts in the same order as the values.

The key of a number or a time is its physical value, quantized to 64 bits if it has 128. The key of
a level is its index among the sorted levels. Expression callbacks use this module, so it must not
run a query.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import polars as pl

from polars_disc._columns.factorize import factorize_rows, get_null_mask
from polars_disc._columns.spec import ColumnSpec
from polars_disc._utils.arrays import AnyArray, BoolArray, IndexArray
from polars_disc.typing import Level

_MIN_PRESERVED_UNIQUE_FRACTION = 0.99


class Int128Quantizer(NamedTuple):
    """The mapping `key = ceil((value - origin) / step)` from 128-bit integers to uint64."""

    origin: int
    """Less than every value, so that a cut below all values has a key too."""
    step: int = 1
    """A power of ten."""
    is_lossy: bool = False
    """Whether the rounding merged more than 1% of the unique values."""

    def dequantize(self, keys: AnyArray) -> AnyArray:
        """Return the largest value that maps to each key, as an object array of Python integers."""
        values: AnyArray = keys.astype(object) * self.step + self.origin
        return values


class SortKeys(NamedTuple):
    """The result of `compute_sort_keys`."""

    sort_keys: AnyArray
    missing_mask: BoolArray | None = None
    """Which values are null or NaN. None if there are none."""
    quantizer: Int128Quantizer | None = None
    """None unless the values have 128 bits."""


class ReservedRows(NamedTuple):
    """The rows that are missing or hold a special code."""

    row_indices: IndexArray
    """In ascending order."""
    reserved_indices: IndexArray
    """The index of each row's special code. Missing values come after the last code."""


class SortKeyColumn(NamedTuple):
    """A column's sort keys, and which of its rows belong in reserved bins."""

    column: ColumnSpec
    sort_keys: AnyArray
    reserved_rows: ReservedRows | None = None
    """None if there are none."""
    regular_mask: BoolArray | None = None
    """Which rows are not reserved. None if that is all of them."""
    quantizer: Int128Quantizer | None = None
    levels: pl.Series | None = None
    """The level of each key, if the column is categorical."""
    level_keys: Mapping[Level, int] = frozendict()
    """The keys of the special codes and the explicit levels of a categorical column."""

    @staticmethod
    def from_series(column: ColumnSpec, values: pl.Series) -> SortKeyColumn:
        """Convert `values`, which are levels or physical values."""
        if column.converter is None:
            column_keys, missing_mask = _encode_levels(column, values)
            special_keys = [column_keys.level_keys[level] for level in column.special_codes]
        else:
            sort_keys, missing_mask, quantizer = compute_sort_keys(values)
            column_keys = SortKeyColumn(column, sort_keys, quantizer=quantizer)
            special_keys = [column_keys._find_special_key(code) for code in column.special_codes]
        if missing_mask is None and not special_keys:
            return column_keys
        return column_keys._reserve_rows(special_keys, missing_mask)

    @property
    def is_quantized(self) -> bool:
        """Whether 128-bit values were rounded to fit the keys."""
        return self.quantizer is not None and self.quantizer.step > 1

    @property
    def exceeds_64_bits(self) -> bool:
        """Whether quantization has merged too many values, or rounded more than decimal places."""
        converter = self.column.converter
        if self.quantizer is None or converter is None or not self.is_quantized:
            return False
        return self.quantizer.is_lossy or self.quantizer.step * converter.resolution > 1

    def to_physical_values(self, keys: AnyArray) -> AnyArray:
        """Return the largest physical value that maps to each key."""
        return self.quantizer.dequantize(keys) if self.quantizer else keys

    def to_sort_keys(self, cuts: AnyArray) -> AnyArray:
        """Convert right-closed cuts from physical values to keys that split the rows equally."""
        if not self.quantizer:
            return cuts
        keys: AnyArray = (cuts - self.quantizer.origin) // self.quantizer.step
        return keys.clip(0, 2**64 - 1).astype(np.uint64)

    def _find_special_key(self, code: Any) -> Any:
        """Return the key of a special code, or None if it is outside the range of the key dtype."""
        if self.quantizer:
            code = -((self.quantizer.origin - code) // self.quantizer.step)  # Ceiling division.
        if self.sort_keys.dtype.kind == "f":
            return self.sort_keys.dtype.type(code)
        limits = np.iinfo(self.sort_keys.dtype)
        return code if limits.min <= code <= limits.max else None

    def _reserve_rows(
        self, special_keys: Sequence[Any], missing_mask: BoolArray | None
    ) -> SortKeyColumn:
        """Mark the missing rows and those with a special code. A key is None if none can match."""
        code_indices = np.flatnonzero([key is not None for key in special_keys])
        code_keys = np.array([key for key in special_keys if key is not None], self.sort_keys.dtype)
        is_reserved = np.isin(self.sort_keys, code_keys, kind="sort")
        if missing_mask is not None:
            is_reserved |= missing_mask
        row_indices = is_reserved.nonzero()[0]
        if not len(row_indices):
            return self

        reserved_indices = np.full(len(row_indices), len(special_keys))
        if len(code_keys):
            is_special = slice(None) if missing_mask is None else ~missing_mask[row_indices]
            order = code_keys.argsort(kind="stable")
            matches = code_keys[order].searchsorted(self.sort_keys[row_indices[is_special]])
            reserved_indices[is_special] = code_indices[order][matches]
        reserved_rows = ReservedRows(row_indices, reserved_indices)
        return self._replace(reserved_rows=reserved_rows, regular_mask=~is_reserved)


def compute_sort_keys(values: pl.Series) -> SortKeys:
    """Convert physical values to sort keys. The key of a missing value is meaningless."""
    if values.dtype.is_float():
        keys = values.to_numpy()
        # `min` propagates NaN, so it detects missing values without allocating a mask.
        has_missing = np.isnan(keys.min(initial=0))
        return SortKeys(keys, np.isnan(keys) if has_missing else None)
    if values.null_count():
        missing_mask = get_null_mask(values)
        non_null_keys, _, quantizer = compute_sort_keys(values.filter(pl.Series(~missing_mask)))
        keys = np.zeros(len(values), dtype=non_null_keys.dtype)
        keys[~missing_mask] = non_null_keys
        return SortKeys(keys, missing_mask, quantizer)
    if isinstance(values.dtype, pl.Int128 | pl.UInt128):
        return _quantize_int128(values)
    return SortKeys(values.to_numpy())


def _quantize_int128(values: pl.Series) -> SortKeys:
    """Map non-null 128-bit integers to uint64, keeping at least 18 digits of their range."""
    minimum = cast("int", values.min() or 0)
    maximum = cast("int", values.max() or 0)
    # A round origin keeps round cuts round.
    origin_unit = 10 ** max(len(str(maximum - minimum)) - 3, 0)
    origin = (minimum - 1) // origin_unit * origin_unit
    step = 1
    while (maximum - origin) // step + 1 >= 2**64:
        step *= 10
    if step == 1:
        shifted_values = (values - pl.Series([minimum], dtype=values.dtype)).cast(pl.UInt64)
        keys = shifted_values.to_numpy() + np.uint64(minimum - origin)
        return SortKeys(keys, quantizer=Int128Quantizer(origin))

    # Ceiling division on Python integers, because dividing a Series runs a query.
    quotients = (-((origin - value) // step) for value in values.to_list())
    keys = np.fromiter(quotients, np.uint64, len(values))
    is_lossy = pl.Series(keys).n_unique() < _MIN_PRESERVED_UNIQUE_FRACTION * values.n_unique()
    return SortKeys(keys, quantizer=Int128Quantizer(origin, step, is_lossy))


def _encode_levels(column: ColumnSpec, values: pl.Series) -> tuple[SortKeyColumn, BoolArray | None]:
    """Return the keys of a categorical column, and its missing mask."""
    # Appending these levels gives them a key even if no row has them.
    named_levels = [*column.special_codes, *column.explicit_levels]
    all_values = pl.concat([values, pl.Series(named_levels, dtype=values.dtype)])
    codes, [levels] = factorize_rows([all_values])
    level_keys = dict(zip(named_levels, codes[len(values) :].tolist(), strict=True))
    sort_keys = codes[: len(values)].astype(np.int64)

    missing_mask = None
    if levels.null_count():
        missing_mask = sort_keys == len(levels) - 1  # Null sorts last.
    if isinstance(levels.dtype, pl.Categorical | pl.Enum):
        levels = levels.cast(pl.String)
    column_keys = SortKeyColumn(column, sort_keys, levels=levels.alias(""), level_keys=level_keys)
    return column_keys, missing_mask
