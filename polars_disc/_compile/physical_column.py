"""Compare a column with trained cuts and special codes, even if its dtype has changed."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_disc._binning.binning import IntervalBinning
from polars_disc._columns.dtypes import MAX_EXACT_FLOAT_INTEGER, DtypeConverter, PhysicalValue
from polars_disc._utils.arrays import AnyArray, IndexArray

_WIDEST_SIGNED_DTYPE = pl.Int128()


class SpecialCodeMatcher(NamedTuple):
    """The values of a column that equal special codes. A code may match none, one or two."""

    column: pl.Expr
    values: pl.Series
    code_indices: IndexArray
    """For each of `values`, the index of its code in `binning.special_codes`."""

    def build_masks(self, code_count: int) -> list[pl.Expr]:
        """Build, for each code, whether a row equals it; null if the row is missing."""
        masks = []
        for code_index in range(code_count):
            code_values = self.values[np.flatnonzero(self.code_indices == code_index)]
            masks.append(self.column.is_in(code_values.implode()))
        return masks

    def build_index(self) -> pl.Expr:
        """Build the index of each row's code, or null. If several codes match, the last wins."""
        table = pl.DataFrame({"value": self.values, "index": self.code_indices})
        table = table.unique("value", keep="last")
        return self.column.replace_strict(
            table["value"], table["index"], default=None, return_dtype=pl.UInt32
        )


class PhysicalColumn:
    """A numeric or temporal column as physical values, to be compared with those of a binning.

    Parameters
    ----------
    column
        The column, in its logical dtype.
    converter
        Converter of that dtype. It is `binning.converter` itself if the dtype has not changed.
    binning
        Source of the cuts and special codes.

    Attributes
    ----------
    values
        The physical values, with null for NaN.
    """

    def __init__(
        self, column: pl.Expr, converter: DtypeConverter, binning: IntervalBinning
    ) -> None:
        self._converter = converter
        self._binning = binning
        self.values = converter.to_physical_expr(column)
        self._comparison_converter = converter
        if self._has_cut_outside_dtype():
            self._comparison_converter = DtypeConverter.from_dtype(_WIDEST_SIGNED_DTYPE)
            self.values = self.values.cast(_WIDEST_SIGNED_DTYPE)
        # Polars orders NaN above every number, so `<` and `<=` can skip the conversion to null.
        self._values_with_nan = column if converter.float_type else self.values

    def convert_cuts(self, cuts: AnyArray) -> pl.Series:
        """Convert trained cuts to values of this column's dtype that split it in the same way."""
        converter = self._comparison_converter
        if self._converter is self._binning.converter:
            return converter.build_physical_series(cuts)
        minimum, maximum = converter.limits
        clipped_cuts = [max(minimum, min(self._convert_cut(cut), maximum)) for cut in cuts.tolist()]
        return converter.build_physical_series(clipped_cuts)

    def is_above(self, cut: pl.Expr) -> pl.Expr:
        """Return whether the value is in a bin above a converted cut; null if it is missing."""
        if self._binning.closed == "right":
            return self.values > cut
        return self.values >= cut

    def is_below(self, cut: pl.Expr) -> pl.Expr:
        """Return whether the value is in a bin below a converted cut; False for NaN."""
        if self._binning.closed == "right":
            return self._values_with_nan <= cut
        return self._values_with_nan < cut

    def match_special_codes(self) -> SpecialCodeMatcher:
        """Convert the trained special codes to the values of this column that equal them."""
        values: list[PhysicalValue] = []
        code_indices = []
        for code_index, code in enumerate(self._binning.special_codes):
            for value in self._converter.find_equal_values(self._binning.converter, code):
                values.append(value)
                code_indices.append(code_index)
        return SpecialCodeMatcher(
            self.values,
            self._comparison_converter.build_physical_series(values),
            np.array(code_indices, np.intp),
        )

    def build_ramp(self, lower_knot: PhysicalValue, upper_knot: PhysicalValue) -> pl.Expr:
        """Build `clip((value - lower_knot) / (upper_knot - lower_knot), 0, 1)`."""
        unit_ratio = self._binning.converter.resolution / self._converter.resolution
        start = Fraction(lower_knot) * unit_ratio
        width = (Fraction(upper_knot) - Fraction(lower_knot)) * unit_ratio
        values = self.values
        if not self._converter.float_type and abs(start) > MAX_EXACT_FLOAT_INTEGER:
            # Subtract before the cast to Float64, which would round such large integers.
            values = self._subtract_integer(start)
            start -= int(start)
        # Scaling by a power of two is exact. It prevents overflow of a huge width, and of the
        # reciprocal of a tiny one.
        scale = Fraction(1, 2) if width > 2**-900 else Fraction(2**900)
        distances = values.cast(pl.Float64) * float(scale) - float(start * scale)
        return (distances / float(width * scale)).clip(0.0, 1.0)

    def _subtract_integer(self, start: Fraction) -> pl.Expr:
        """Subtract the integer part of `start` from the values, in 128 bits."""
        if self._comparison_converter.physical_dtype == pl.UInt128 and start > 0:
            # No signed dtype holds every UInt128, so smaller values are clipped to give 0.
            origin = pl.lit(int(start), pl.UInt128())
            return self.values.clip(origin) - origin
        return self.values.cast(_WIDEST_SIGNED_DTYPE) - pl.lit(int(start), _WIDEST_SIGNED_DTYPE)

    def _has_cut_outside_dtype(self) -> bool:
        """Return whether the column is stored as integers that are too narrow for some cut."""
        cuts = self._binning.cuts.values
        is_trained_dtype = self._converter is self._binning.converter
        if is_trained_dtype or self._converter.float_type or not len(cuts):
            return False
        extreme_cuts = [self._convert_cut(cut) for cut in np.sort(cuts)[[0, -1]].tolist()]
        return len(self._converter.filter_in_range(extreme_cuts)) < len(extreme_cuts)

    def _convert_cut(self, cut: PhysicalValue) -> PhysicalValue:
        return self._converter.convert_cut(self._binning.converter, cut, self._binning.closed)
