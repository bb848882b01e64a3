"""Row weights: reading them, and deciding whether they are frequencies or sampling weights."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_disc._columns.selectors import get_column_dtype, select_exact_column
from polars_disc._utils.arrays import FloatArray, IndexArray
from polars_disc._utils.validation import check_argument, check_choice, get_choices
from polars_disc.errors import ColumnError, DataError, OptionError, Parameter
from polars_disc.typing import WeightType

MAX_FREQUENCY_TOTAL = 2.0**52
"""Float64 cannot count more rows than this exactly."""

# `read_weights` replaces invalid weights with these markers, which survive a sum.
_INVALID = float("nan")
_FRACTIONAL_FREQUENCY = float("-inf")


class WeightColumn(NamedTuple):
    """The `weights` and `weight_type` arguments of a function that counts new rows."""

    name: str
    weight_type: WeightType | None = None

    @staticmethod
    def from_options(weights: str | None, weight_type: WeightType | None) -> WeightColumn | None:
        """Validate the arguments. Return None if there are no weights."""
        check_weight_options(weights, weight_type)
        return None if weights is None else WeightColumn(weights, weight_type)

    def build_expr(self, schema: Mapping[str, pl.DataType]) -> pl.Expr:
        """Return `read_weights` of this column."""
        dtype = get_column_dtype(self.name, schema, "weights column")
        return read_weights(self.name, select_exact_column(self.name), dtype, self.weight_type)


def check_weight_options(weights: str | None, weight_type: WeightType | None) -> None:
    """Raise `OptionError` unless `weights` is a name and `weight_type` is consistent with it."""
    check_argument(isinstance(weights, str | None), "weights", weights, "a column's name")
    if weight_type is None:
        return
    check_choice("weight_type", weight_type, get_choices(WeightType))
    if weights is None:
        raise OptionError(
            t"{Parameter('weight_type', weight_type)} needs {Parameter('weights'):name}; "
            t"name the column of weights, or leave {Parameter('weight_type'):name} out"
        )


def read_weights(
    name: str, weights: pl.Expr, dtype: pl.DataType, weight_type: WeightType | None
) -> pl.Expr:
    """Return the weights as Float64. Pass them, or their sums, to `check_weights`."""
    if not (dtype.is_numeric() or dtype == pl.Boolean):
        raise ColumnError(f"cannot weigh rows by {name!r}: it is {dtype}; cast it to a number")
    weights = weights.cast(pl.Float64)
    is_valid = weights.is_finite() & (weights >= 0)
    if weight_type == "frequency" and not dtype.is_integer():
        weights = pl.when(weights == weights.floor()).then(weights).otherwise(_FRACTIONAL_FREQUENCY)
    return pl.when(is_valid).then(weights).otherwise(_INVALID)


def check_weights(name: str, weights: FloatArray) -> None:
    """Raise `DataError` if `read_weights` has marked a weight as invalid."""
    minimum = weights.min(initial=0)
    if np.isnan(minimum):
        raise DataError(
            f"the weights {name!r} are negative, null or not finite in some rows; "
            "drop those rows, or give them a weight of 0"
        )
    if minimum == _FRACTIONAL_FREQUENCY:
        raise DataError(
            t"{Parameter('weight_type', 'frequency')} requires integers, and the weights "
            t"{name!r} have fractions; pass {Parameter('weight_type', 'sampling')}"
        )


class WeightSummary(NamedTuple):
    """The statistics that determine the type and the scale of a column of valid weights."""

    maximum: float
    total: float
    has_fraction: bool

    @staticmethod
    def from_segments(
        name: str, weights: FloatArray, offsets: IndexArray, row_counts: FloatArray | None = None
    ) -> list[WeightSummary]:
        """Check and summarize each non-empty segment. A weight may represent `row_counts` rows."""
        check_weights(name, weights)
        starts = offsets[:-1]
        with np.errstate(over="ignore"):
            sums = weights if row_counts is None else weights * row_counts
            totals = np.add.reduceat(sums, starts)
        maxima = np.maximum.reduceat(weights, starts)
        has_fraction = np.logical_or.reduceat(weights != np.floor(weights), starts)
        rows = zip(maxima.tolist(), totals.tolist(), has_fraction.tolist(), strict=True)
        return [WeightSummary._make(row) for row in rows]

    @staticmethod
    def from_partitions(name: str, summaries: pl.DataFrame) -> WeightSummary:
        """Check and combine the rows that `summarize_weights` gave for each partition."""
        check_weights(name, summaries["total"].to_numpy())
        return WeightSummary(
            max(summaries["maximum"].fill_null(0.0)),
            sum(summaries["total"]),
            summaries["has_fraction"].any(),
        )

    @property
    def scale(self) -> float:
        """A power of two near the largest weight. Dividing by it keeps squares finite."""
        return float(round_down_to_power_of_two(np.array(self.maximum)))

    def resolve_type(
        self, name: str, weight_type: WeightType | None, *, is_required: bool
    ) -> WeightType | None:
        """Return `weight_type`, or the type that the values imply.

        Integer weights are valid as either type. They give None, or raise if `is_required`.
        """
        if not np.isfinite(self.total):
            raise DataError(f"the weights {name!r} add up to infinity; divide them by a number")
        is_too_large = self.total > MAX_FREQUENCY_TOTAL
        if weight_type == "frequency" and is_too_large:
            raise DataError(
                t"the weights {name!r} add up to {self.total:.3g}, and frequencies are limited to "
                t"2**52; pass {Parameter('weight_type', 'sampling')}"
            )
        if weight_type is not None:
            return weight_type
        if self.has_fraction or is_too_large:
            return "sampling"
        if is_required and self.maximum > 1:
            raise OptionError(
                t"the weights {name!r} are integers, which are ambiguous; pass "
                t"{Parameter('weight_type', 'frequency')} if a weight of 3 stands for three "
                t"identical rows, or {Parameter('weight_type', 'sampling')} for survey weights, "
                t"class balancing or exposure"
            )
        return None


def summarize_weights(frame: pl.LazyFrame) -> pl.LazyFrame:
    """Reduce a frame whose only column comes from `read_weights` to one row."""
    weights = pl.first()
    return frame.select(
        maximum=weights.max(), total=weights.sum(), has_fraction=(weights != weights.floor()).any()
    )


def round_down_to_power_of_two(values: FloatArray) -> FloatArray:
    """Return the largest power of two that is at most each value. Dividing by it is exact."""
    powers: FloatArray = np.ldexp(0.5, np.frexp(values)[1])
    return powers


class WeightUnits(NamedTuple):
    """How sampling weights convert to row counts.

    Each array has shape (class_count, segment_count). The weights are stored divided by a scale, so
    that their squares stay finite.
    """

    scale: FloatArray
    """Multiplying by it gives the weights as the user passed them."""
    per_row: FloatArray
    """The class's mean weight."""
    per_effective_row: FloatArray
    """Dividing by it makes a class's weights sum to Kish's effective size, (Σw)² / Σw²."""

    @staticmethod
    def from_sums(
        scale: FloatArray, weights: FloatArray, squared_weights: FloatArray, row_counts: FloatArray
    ) -> WeightUnits:
        """Compute the units from each class's sums. They are 1 for a class without rows."""
        has_rows = weights > 0
        per_row = np.divide(weights, row_counts, out=np.ones(weights.shape), where=has_rows)
        per_effective_row = np.divide(squared_weights, weights, out=per_row.copy(), where=has_rows)
        # This holds in exact arithmetic, but the squares of tiny weights may have underflowed.
        np.maximum(per_effective_row, per_row, out=per_effective_row)
        return WeightUnits(np.broadcast_to(scale, weights.shape), per_row, per_effective_row)

    def select_segments(self, segment_ids: IndexArray | slice) -> WeightUnits:
        """Return the units of the segments at `segment_ids`."""
        return WeightUnits._make(units[:, segment_ids] for units in self)

    def rescale_weights(self, divisors: FloatArray) -> WeightUnits:
        """Return the units that apply once the weights have been divided by `divisors`."""
        return WeightUnits(
            self.scale * divisors, self.per_row / divisors, self.per_effective_row / divisors
        )
