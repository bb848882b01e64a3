"""Compile lookups to native, elementwise Polars expressions."""

from collections.abc import Callable, Mapping

import numpy as np
import polars as pl

from polars_disc._binning.binning import Binning, CategoricalBinning, IntervalBinning
from polars_disc._binning.lookup import AnyLookup, Feature, Lookup, RampFunction, ThresholdIndicator
from polars_disc._columns.all_null import read_all_null
from polars_disc._columns.dtypes import DtypeConverter
from polars_disc._columns.groups import gather_elementwise, read_comparable
from polars_disc._columns.selectors import get_column_dtype, select_exact_column
from polars_disc._compile.physical_column import PhysicalColumn, SpecialCodeMatcher
from polars_disc._utils.arrays import IndexArray
from polars_disc._utils.polars_compat import compute_bin_index, pipe_with_dtype

_MIN_ROWS_FOR_CHAIN = 1 << 16
"""With fewer rows, a when/then chain takes more time to plan than it saves."""
_MAX_CHAINED_BINS = 16
"""With more regular bins, a binary search replaces a comparison for each cut."""
_MAX_CHAINED_CODES = 8
"""With more special codes, one hash lookup replaces a comparison for each."""


def build_for_input_dtypes(
    trained_schema: Mapping[str, pl.DataType],
    build_expr: Callable[[Mapping[str, pl.DataType]], pl.Expr],
) -> pl.Expr:
    """Return `build_expr(schema)`, where the query planner supplies the dtypes of the inputs.

    The planned query has only what `build_expr` returns, so it stays native and elementwise.
    """
    trained_expr = build_expr(trained_schema)
    input_names = list(trained_schema)
    trained_dtypes = list(trained_schema.values())

    def resolve_expr(inputs: list[tuple[pl.Expr, pl.DataType]]) -> pl.Expr:
        dtypes = [dtype for _, dtype in inputs]
        if dtypes == trained_dtypes:
            return trained_expr
        return build_expr(dict(zip(input_names, dtypes, strict=True)))

    inputs = [select_exact_column(name) for name in input_names]
    return pipe_with_dtype(inputs, resolve_expr).alias(trained_expr.meta.output_name())


def read_numeric_column(
    name: str, trained_converter: DtypeConverter, schema: Mapping[str, pl.DataType]
) -> tuple[pl.Expr, DtypeConverter]:
    """Return a column and its converter, in a dtype that is comparable with the trained one.

    A column of any other dtype is accepted only if all its values are null.
    """
    dtype = get_column_dtype(name, schema)
    trained_dtype = trained_converter.dtype
    if dtype == pl.Null:
        return select_exact_column(name).cast(trained_dtype), trained_converter
    converter = trained_converter.find_comparable(dtype)
    if converter is not None:
        return select_exact_column(name), converter
    message = (
        f"cannot bin {name!r}: it is {dtype}, but was {trained_dtype} in training; cast it to that"
    )
    return read_all_null(name, dtype, trained_dtype, message), trained_converter


class ExprCompiler:
    """Compiles lookups for frames of one schema.

    Parameters
    ----------
    schema
        Dtypes of the frame, which may differ from those in training.
    segment_id
        The segment of each row; None if the binnings have a single segment.
    """

    def __init__(
        self, schema: Mapping[str, pl.DataType], segment_id: pl.Expr | None = None
    ) -> None:
        self._schema = schema
        self._segment_id = segment_id

    def compile_feature(self, feature: Feature) -> pl.Expr:
        """Compile an output column, with its name."""
        expr, *other_conditions = map(self.compile_lookup, feature.lookups)
        if other_conditions:
            expr = expr.and_(*other_conditions)
        return expr.alias(feature.name)

    def compile_lookup(self, lookup: AnyLookup) -> pl.Expr:
        """Compile the result of a lookup for each row."""
        if isinstance(lookup, RampFunction):
            return self._compile_ramp(lookup)
        if isinstance(lookup, ThresholdIndicator):
            return self._compile_indicator(lookup)
        results = lookup.results
        has_missing = results.gather(lookup.binning.missing_bin_indices).count() > 0
        bin_index = self.compile_bin_index(lookup.column, lookup.binning, has_missing=has_missing)
        if self._segment_id is None and _is_identity_mapping(results, has_missing):
            return bin_index
        return gather_elementwise(results, bin_index)

    def compile_numeric_lookup(self, lookup: Lookup, row_count: int | None = None) -> pl.Expr:
        """Compile a lookup with numeric results, in the form that is faster for `row_count` rows.

        For a few cuts, a when/then chain has a larger plan than `compile_lookup`, but is 2 to 8
        times as fast on many rows. An unknown `row_count` is assumed to be large.
        """
        binning = lookup.binning
        if (
            (row_count is not None and row_count < _MIN_ROWS_FOR_CHAIN)
            or self._segment_id is not None
            or not isinstance(binning, IntervalBinning)
            or binning.regular_bin_counts[0] > _MAX_CHAINED_BINS
            or len(binning.special_codes) > _MAX_CHAINED_CODES
        ):
            return self.compile_lookup(lookup)
        return self._compile_comparison_chain(lookup.column, binning, lookup.results)

    def compile_bin_index(
        self, column: str, binning: Binning, *, has_missing: bool = True
    ) -> pl.Expr:
        """Compile each row's index among the bins of all segments.

        A missing value gets the index of its bin if `has_missing` is True, and null otherwise.
        """
        if isinstance(binning, IntervalBinning):
            physical_column = self._read_physical_column(column, binning)
            bin_index = self._compile_interval_index(physical_column, binning)
            code_matcher = physical_column.match_special_codes()
        else:
            values, listed_levels = self.compile_levels(column, binning)
            bin_index = self._compile_level_index(values, listed_levels, binning)
            codes = pl.Series(binning.special_codes, dtype=binning.dtype).cast(listed_levels.dtype)
            code_matcher = SpecialCodeMatcher(values, codes, np.arange(len(codes)))

        reserved_indices = binning.reserved_bin_indices
        code_count = len(binning.special_codes)
        if code_count > _MAX_CHAINED_CODES:
            first_code_bin = self._gather_by_segment(reserved_indices[:, 0])
            bin_index = (first_code_bin + code_matcher.build_index()).fill_null(bin_index)
        else:
            for code_index, is_code in enumerate(code_matcher.build_masks(code_count)):
                code_bin = self._gather_by_segment(reserved_indices[:, code_index])
                bin_index = pl.when(is_code).then(code_bin).otherwise(bin_index)
        if has_missing:
            return bin_index.fill_null(self._gather_by_segment(reserved_indices[:, -1]))
        return bin_index

    def compile_levels(self, column: str, binning: CategoricalBinning) -> tuple[pl.Expr, pl.Series]:
        """Return a column and the listed levels, in a dtype in which they compare exactly."""
        dtype = get_column_dtype(column, self._schema)
        values, common_dtype = read_comparable(column, dtype, binning.dtype)
        if common_dtype.is_float():
            values = values.fill_nan(None)
        return values, binning.levels.cast(common_dtype)

    def _read_physical_column(self, name: str, binning: IntervalBinning) -> PhysicalColumn:
        column, converter = read_numeric_column(name, binning.converter, self._schema)
        return PhysicalColumn(column, converter, binning)

    def _gather_by_segment(self, bin_indices: IndexArray) -> pl.Expr:
        """Select, for each row, the item of `bin_indices` that belongs to its segment."""
        if self._segment_id is None:
            return pl.lit(int(bin_indices[-1]), pl.UInt32)
        return gather_elementwise(pl.Series(bin_indices, dtype=pl.Int64), self._segment_id)

    def _compile_comparison_chain(
        self, name: str, binning: IntervalBinning, results: pl.Series
    ) -> pl.Expr:
        column = self._read_physical_column(name, binning)
        cuts = column.convert_cuts(binning.cuts.values)
        bin_conditions = [column.is_below(pl.lit(cut, cuts.dtype)) for cut in cuts]
        bin_conditions.append(column.values.is_not_null())
        code_conditions = column.match_special_codes().build_masks(len(binning.special_codes))
        *literals, expr = (pl.lit(result, results.dtype) for result in results)
        branches = list(zip(bin_conditions + code_conditions, literals, strict=True))

        # The chain grows outward from the result for missing values. So the special codes are
        # tested first, and then the cuts in ascending order.
        regular_branches = branches[: len(bin_conditions)]
        code_branches = branches[len(bin_conditions) :]
        for condition, literal in regular_branches[::-1] + code_branches:
            expr = pl.when(condition).then(literal).otherwise(expr)
        return expr

    def _compile_level_index(
        self, values: pl.Expr, listed_levels: pl.Series, binning: CategoricalBinning
    ) -> pl.Expr:
        """Compile the regular bin of each level, by a hash lookup; null for a missing value."""
        segment_ids = binning.level_bin_indices.parent_indices
        segment_starts = binning.offsets[:-1]
        row_keys = values
        listed_keys = listed_levels
        if self._segment_id is not None:
            row_keys = pl.struct(segment_id=self._segment_id, level=values)
            key_fields = {"segment_id": segment_ids.astype(np.int64), "level": listed_levels}
            listed_keys = pl.DataFrame(key_fields).to_struct()
        listed_bin_indices = segment_starts[segment_ids] + binning.level_bin_indices.values
        bin_index = row_keys.replace_strict(
            listed_keys,
            pl.Series(listed_bin_indices.astype(np.uint32)),
            default=self._gather_by_segment(segment_starts + binning.other_bin_indices),
            return_dtype=pl.UInt32,
        )
        return pl.when(values.is_not_null()).then(bin_index)

    def _compile_interval_index(self, column: PhysicalColumn, binning: IntervalBinning) -> pl.Expr:
        """Compile the regular bin of each value; null for a missing value."""
        cuts = column.convert_cuts(binning.cuts.values)
        if self._segment_id is None:
            return compute_bin_index(column.values, cuts, binning.closed)
        return pl.when(column.values.is_not_null()).then(
            self._compile_binary_search(column, binning, cuts)
        )

    def _compile_binary_search(
        self, column: PhysicalColumn, binning: IntervalBinning, cuts: pl.Series
    ) -> pl.Expr:
        """Compile an unrolled binary search among the cuts of each row's segment.

        Starting at the segment's first bin, it tries steps of decreasing powers of two, and takes a
        step unless the value is below the lower bound of that bin. Unlike a list of cuts for each
        row, this needs no memory in proportion to rows times cuts.
        """
        # The first bin of a segment has no lower bound. It is probed only if it is also the last
        # bin, and then either outcome gives the same index.
        cut_indices = np.zeros(binning.offsets[-1], np.intp)
        cut_indices[binning.left_bin_indices + 1] = np.arange(len(cuts))
        lower_bounds = cuts.extend_constant(None, 1)[cut_indices]

        # A struct carries the state, so that each step refers to the previous one only once.
        first_bin_indices = binning.offsets[:-1]
        cut_counts = binning.cuts.lengths
        state = pl.struct(
            current=self._gather_by_segment(first_bin_indices),
            last=self._gather_by_segment(first_bin_indices + cut_counts),
        )
        current = pl.field("current")
        probe = pl.field("probe")
        for bit in reversed(range(int(cut_counts.max()).bit_length())):
            next_probe = pl.min_horizontal(current + (1 << bit), pl.field("last"))
            state = state.struct.with_fields(probe=next_probe)
            is_below = column.is_below(gather_elementwise(lower_bounds, probe))
            next_index = pl.when(is_below).then(current).otherwise(probe)
            state = state.struct.with_fields(current=next_index)
        return state.struct.field("current")

    def _compile_indicator(self, indicator: ThresholdIndicator) -> pl.Expr:
        """Compile `indicator.results` as one comparison, without computing a bin index."""
        column = self._read_physical_column(indicator.column, indicator.binning)
        cuts = indicator.binning.cuts
        converted_cuts = column.convert_cuts(cuts.values)
        if self._segment_id is None:
            cut = pl.lit(converted_cuts[0], converted_cuts.dtype)
        else:
            # A segment without a cut gets the null that is appended.
            cut_indices = np.where(cuts.lengths, cuts.offsets[:-1], -1)
            segment_cuts = converted_cuts.extend_constant(None, 1)[cut_indices]
            cut = gather_elementwise(segment_cuts, self._segment_id)

        is_in_tail = column.is_above(cut)
        if indicator.side == "low":
            is_in_tail = ~is_in_tail
        has_segment_without_cut = len(converted_cuts) < len(cuts)
        if has_segment_without_cut:
            is_in_tail = pl.when(column.values.is_not_null()).then(is_in_tail.fill_null(False))
        return _fill_reserved_bins(is_in_tail, False, column, indicator)

    def _compile_ramp(self, ramp: RampFunction) -> pl.Expr:
        indicator = ramp.indicator
        if ramp.upper_knot <= ramp.lower_knot:
            return self._compile_indicator(indicator).cast(pl.Float64)
        column = self._read_physical_column(ramp.column, indicator.binning)
        expr = column.build_ramp(ramp.lower_knot, ramp.upper_knot)
        return _fill_reserved_bins(expr, 0.0, column, indicator)


def _fill_reserved_bins(
    expr: pl.Expr, fill_value: bool | float, column: PhysicalColumn, indicator: ThresholdIndicator
) -> pl.Expr:
    """Substitute `fill_value` for special codes, and for missing values if they have a bin."""
    if indicator.binning.special_codes:
        is_special = column.values.is_in(column.match_special_codes().values.implode())
        expr = pl.when(is_special).then(fill_value).otherwise(expr)
    return expr.fill_null(fill_value) if indicator.missing == "bin" else expr


def _is_identity_mapping(results: pl.Series, has_missing: bool) -> bool:
    """Return whether each result is the index of its bin, so that no gather is needed."""
    if results.dtype != pl.UInt32:
        return False
    values = (results if has_missing else results.head(-1)).to_numpy()
    return bool((values == np.arange(len(values))).all())
