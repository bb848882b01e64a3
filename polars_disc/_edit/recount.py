"""Recomputation of a model's statistics on other rows, with its bins and rules unchanged."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import batched

import numpy as np
import polars as pl

from polars_disc._binning.binning import IntervalBinning
from polars_disc._binning.state import BinStatistics, FittedBins, FittedColumn, ModelState
from polars_disc._columns.auxiliary import (
    COUNT,
    GROUP_KEY_PREFIX,
    LABEL,
    SQUARED_WEIGHT,
    WEIGHT,
    AuxiliaryColumns,
    resolve_column,
)
from polars_disc._columns.dtypes import DtypeConverter
from polars_disc._columns.target import Target, format_label, make_infinite_target_error
from polars_disc._columns.weights import WeightColumn, WeightSummary, WeightUnits, summarize_weights
from polars_disc._compile.polars_expr import ExprCompiler, read_numeric_column
from polars_disc._compile.subgroups import add_subgroup_indicators
from polars_disc._counting.aggregation import (
    MAX_COLUMNS_PER_QUERY,
    aggregate_rows,
    build_squared_weight_expr,
)
from polars_disc._edit.aggregate import (
    AggregationConfig,
    BinAggregates,
    BinQuery,
    NumericValues,
    aggregate_by_bin,
)
from polars_disc._fit.bin_statistics import with_weight_units
from polars_disc._search.result import TailRules
from polars_disc._search.tails import compute_tail_metrics, compute_tail_p_values
from polars_disc._utils.arrays import AnyArray, FloatArray, IndexArray
from polars_disc._utils.ragged import (
    RaggedArray,
    cumsum_segments,
    lengths_to_offsets,
    reduce_segments,
)
from polars_disc.errors import DataError
from polars_disc.typing import Label, WeightType

_SEGMENT_ID = f"{GROUP_KEY_PREFIX}0"
_MAX_FLOAT_IN_INT64 = np.nextafter(2.0**63, 0)


def recount_model(
    state: ModelState,
    frame: pl.LazyFrame,
    weights: WeightColumn | None = None,
    *,
    needs_weight_type: bool = False,
) -> ModelState:
    """Return the model with the bin statistics and rule metrics of `frame`.

    Pass `needs_weight_type` if the counts are for a significance test.
    """
    return Recounter(state, frame, weights, needs_weight_type=needs_weight_type).recount()


def encode_labels(labels: Iterable[Label | None], target: Target) -> list[int]:
    """Return the class code of each label. The code of None is the class count.

    A label is matched by value or else by its text, because a file may give it another dtype.
    """
    codes_by_label = {label: code for code, label in enumerate(target.labels or ())}
    codes_by_text = {format_label(label): code for label, code in codes_by_label.items()}
    codes = []
    for label in labels:
        if label is None:
            codes.append(len(codes_by_label))
            continue
        code = codes_by_label.get(label, codes_by_text.get(format_label(label)))
        if code is None:
            example = next(iter(codes_by_label), None)
            raise DataError(
                f"the target {target.name!r} has the class {label!r}, which the model never saw; "
                f"spell it as in training, such as {example!r}, or make it null"
            )
        codes.append(code)
    return codes


class Recounter:
    """Counts a frame in a model's bins, with the model's class codes and group indices.

    The constructor reads the target and the weights to validate them.
    """

    def __init__(
        self,
        state: ModelState,
        frame: pl.LazyFrame,
        weights: WeightColumn | None,
        *,
        needs_weight_type: bool = False,
        with_target_std: bool = False,
    ) -> None:
        self.target_stds: dict[FittedColumn, FloatArray] = {}
        """With `with_target_std`, `recount` stores each bin's standard deviation here."""
        self._state = state
        self._frame = add_subgroup_indicators(frame, state.subgroups)
        self._schema = self._frame.collect_schema()
        self._group_index = None
        if state.groups is not None:
            self._group_index = state.groups.build_group_index_expr(self._schema)

        target = state.target
        is_continuous = target is not None and target.labels is None
        exprs = AuxiliaryColumns.from_columns(
            resolve_column(target.name, self._schema, "target") if target else None,
            resolve_column(weights.name, self._schema, "weights column") if weights else None,
            weight_type=weights.weight_type if weights else None,
            task="regression" if is_continuous else "classification",
        ).columns
        self._config = AggregationConfig(
            weights=weights,
            class_code=self._build_class_code_expr(exprs[LABEL], target) if target else None,
            class_count=target.class_count + 1 if target else 1,
            target=exprs[LABEL].cast(pl.Float64) if is_continuous else None,
            with_target_std=with_target_std,
            with_row_counts=weights is not None,
            compensate_weights=True,
        )

        self._weight_type: WeightType | None = None
        self._weight_units: WeightUnits | None = None
        if weights is not None:
            self._resolve_weights(weights, exprs[WEIGHT], needs_weight_type)
            self._frame = self._frame.filter(exprs[WEIGHT] > 0)

    def recount(self) -> ModelState:
        """Return the model with the bin statistics and rule metrics of the frame."""
        state = self._state
        recounted = {}
        for chunk in batched(state.columns_and_indicators, MAX_COLUMNS_PER_QUERY, strict=False):
            for fitted_column, aggregates in zip(chunk, self._aggregate(chunk), strict=True):
                statistics = self._build_statistics(fitted_column, aggregates)
                bins = replace(fitted_column.bins, statistics=statistics)
                bins = replace(bins, tail_rules=_recount_tail_rules(fitted_column, bins))
                recounted[fitted_column] = fitted_column.with_bins(bins)
                if aggregates.target_stds is not None:
                    self.target_stds[fitted_column] = aggregates.target_stds

        subgroup_lists = []
        for subgroup_list in state.subgroup_lists:
            # A subgroup's p-value is corrected for the search, so it applies only to training rows.
            subgroups = tuple(
                subgroup._replace(p_value=None, indicator=recounted[subgroup.indicator])
                for subgroup in subgroup_list.subgroups
            )
            subgroup_lists.append(subgroup_list._replace(subgroups=subgroups))
        return replace(
            state,
            columns=tuple(recounted[fitted_column] for fitted_column in state.columns),
            subgroup_lists=tuple(subgroup_lists),
            weight_type=self._weight_type,
        )

    def _build_class_code_expr(self, label: pl.Expr, target: Target) -> pl.Expr:
        """Build each row's class code. That of an unlabeled row is the class count."""
        if target.labels is None:
            return label.is_null().cast(pl.Int32)
        # One label more than the model has is enough to find an unknown one.
        query = self._frame.select(label.alias(LABEL)).drop_nulls().unique()
        labels = query.head(target.class_count + 1).collect()[LABEL].sort()
        codes = pl.Series(encode_labels(labels, target), dtype=pl.Int32)
        return label.replace_strict(
            labels, codes, default=target.class_count, return_dtype=pl.Int32
        )

    def _resolve_weights(
        self, weights: WeightColumn, weight: pl.Expr, needs_weight_type: bool
    ) -> None:
        """Validate the weights, and set their type and units."""
        state = self._state
        summaries = summarize_weights(self._frame.select(weight)).collect()
        summary = WeightSummary.from_partitions(weights.name, summaries)

        has_rules = any(fitted_column.method_config.criteria for fitted_column in state.columns)
        depends_on_type = needs_weight_type or has_rules or state.encode == "woe"
        # Integer weights default to the model's type. Others can only be sampling weights.
        is_required = depends_on_type and state.weight_type is None
        resolved_type = summary.resolve_type(
            weights.name, weights.weight_type, is_required=is_required
        )
        self._weight_type = resolved_type or state.weight_type
        if self._weight_type == "sampling":
            self._weight_units = self._compute_weight_units(weight, summary)

    def _compute_weight_units(self, weight: pl.Expr, summary: WeightSummary) -> WeightUnits:
        """Compute the units of sampling weights in each group, and last on all rows."""
        class_code = self._config.class_code
        exprs = {
            _SEGMENT_ID: pl.lit(0) if self._group_index is None else self._group_index,
            LABEL: pl.lit(0) if class_code is None else class_code,
            WEIGHT: weight,
            SQUARED_WEIGHT: build_squared_weight_expr(weight, summary),
        }
        table = aggregate_rows(self._frame.select(**exprs)).collect()
        segment_count = len(self._state.groups or ()) + 1

        def sum_by_class_and_segment(name: str) -> FloatArray:
            sums = np.zeros((self._config.class_count, segment_count))
            sums[table[LABEL].to_numpy(), table[_SEGMENT_ID].to_numpy()] = table[name].to_numpy()
            # So far the last segment has only the rows of unseen groups.
            sums[:, -1] = sums.sum(axis=1)
            return sums

        return WeightUnits.from_sums(
            np.array(summary.scale),
            sum_by_class_and_segment(WEIGHT) / summary.scale,
            sum_by_class_and_segment(SQUARED_WEIGHT),
            sum_by_class_and_segment(COUNT),
        )

    def _aggregate(self, fitted_columns: Sequence[FittedColumn]) -> list[BinAggregates]:
        """Aggregate each row in its group's segment and in the last segment, of all rows."""
        queries = [
            self._build_query(fitted_column.column, fitted_column.overall_bins, None)
            for fitted_column in fitted_columns
        ]
        if self._group_index is None:
            return aggregate_by_bin(self._frame, queries, self._config)

        queries += [
            self._build_query(fitted_column.column, fitted_column.bins, self._group_index)
            for fitted_column in fitted_columns
        ]
        results = aggregate_by_bin(self._frame, queries, self._config)
        overall_results = results[: len(fitted_columns)]
        grouped_results = results[len(fitted_columns) :]
        for overall, grouped in zip(overall_results, grouped_results, strict=True):
            # The grouped query has put only the rows of unseen groups in the last segment.
            grouped.replace_last_bins(overall)
        return grouped_results

    def _build_query(self, column: str, bins: FittedBins, group_index: pl.Expr | None) -> BinQuery:
        binning = bins.binning
        bin_index = ExprCompiler(self._schema, group_index).compile_bin_index(column, binning)
        values = None
        if isinstance(binning, IntervalBinning):
            expr, converter = read_numeric_column(column, binning.converter, self._schema)
            expr = converter.to_physical_expr(expr)
            if converter.float_type:
                expr = pl.when(expr.is_finite()).then(expr)
            values = NumericValues(expr, converter)
        return BinQuery(bin_index, int(binning.offsets[-1]), values)

    def _build_statistics(
        self, fitted_column: FittedColumn, aggregates: BinAggregates
    ) -> BinStatistics:
        means = None
        if aggregates.target_sums is not None:
            assert self._state.target is not None
            if not np.isfinite(aggregates.target_sums).all():
                raise make_infinite_target_error(self._state.target.name)
            labeled_weights = aggregates.counts[:, 0]
            means = aggregates.target_sums / np.where(labeled_weights > 0, labeled_weights, np.nan)

        centers = None
        min_max = None
        binning = fitted_column.bins.binning
        if isinstance(binning, IntervalBinning):
            assert aggregates.value_weights is not None
            _, converter = read_numeric_column(
                fitted_column.column, binning.converter, self._schema
            )
            regular_indices = binning.regular_bin_indices
            bin_indices = regular_indices[aggregates.value_weights[regular_indices] > 0]
            centers = _compute_centers(fitted_column.bins, converter, aggregates, bin_indices)
            min_max = _compute_min_max(binning, converter, aggregates, bin_indices)

        statistics = BinStatistics(
            aggregates.counts, aggregates.row_counts, means, centers, min_max
        )
        if self._weight_units is None:
            return statistics
        return with_weight_units(statistics, self._weight_units)


def _compute_centers(
    bins: FittedBins, converter: DtypeConverter, aggregates: BinAggregates, bin_indices: IndexArray
) -> AnyArray:
    """Compute the mean value of the bins at `bin_indices`. Other bins keep their center.

    `converter` is that of the new column, whose dtype may differ from the trained one.
    """
    assert isinstance(bins.binning, IntervalBinning)
    assert bins.statistics.centers is not None
    assert aggregates.value_sums is not None
    assert aggregates.value_weights is not None
    assert aggregates.minima is not None
    assert aggregates.maxima is not None
    means = aggregates.value_sums[bin_indices] / aggregates.value_weights[bin_indices]
    # Rounding or overflow can move a mean outside the range of its values.
    minima = aggregates.minima[bin_indices].astype(np.float64)
    maxima = aggregates.maxima[bin_indices].astype(np.float64)
    means = np.nan_to_num(means.clip(minima, maxima))

    # A temporal center is an integer in the trained unit. Other centers are logical values.
    is_temporal = converter.kind != "number"
    unit = converter.resolution
    if is_temporal:
        unit /= bins.binning.converter.resolution
    means = means * unit.numerator / float(unit.denominator)
    if is_temporal:
        means = np.rint(means).clip(-_MAX_FLOAT_IN_INT64, _MAX_FLOAT_IN_INT64)
    centers = bins.statistics.centers.copy()
    centers[bin_indices] = means
    return centers


def _compute_min_max(
    binning: IntervalBinning,
    converter: DtypeConverter,
    aggregates: BinAggregates,
    bin_indices: IndexArray,
) -> RaggedArray:
    """Compute each segment's extremes over the bins at `bin_indices`, in the trained dtype."""
    assert aggregates.minima is not None
    assert aggregates.maxima is not None
    segment_ids, starts = np.unique(binning.segment_ids[bin_indices], return_index=True)
    minima = np.minimum.reduceat(aggregates.minima[bin_indices], starts)
    maxima = np.maximum.reduceat(aggregates.maxima[bin_indices], starts)

    trained_converter = binning.converter
    lower_limit, upper_limit = trained_converter.limits
    extremes = []
    for value in np.column_stack([minima, maxima]).ravel().tolist():
        trained_value = trained_converter.convert_upper_bound(converter, value)
        extremes.append(max(lower_limit, min(trained_value, upper_limit)))
    lengths = 2 * np.bincount(segment_ids, minlength=len(binning.regular_bin_counts))
    return RaggedArray(
        trained_converter.build_physical_array(extremes), lengths_to_offsets(lengths)
    )


def _recount_tail_rules(fitted_column: FittedColumn, bins: FittedBins) -> TailRules | None:
    """Return the tail rules of `bins` with metrics computed from its counts."""
    tail_rules = bins.tail_rules
    if tail_rules is None or len(tail_rules.segment_ids) == 0:
        return tail_rules
    tail_counts, total_counts = _count_tail_classes(tail_rules, bins)
    effective_weights = bins.statistics.effective_weights
    units = 1.0 if effective_weights is None else effective_weights[tail_rules.segment_ids, :-1].T
    parameters = fitted_column.method_config.values
    p_values = compute_tail_p_values(
        tail_counts / units,
        total_counts / units,
        tail_rules.class_codes,
        parameters.get("min_support", 0.0),
    )
    metrics = compute_tail_metrics(
        tail_counts,
        total_counts,
        tail_rules.class_codes,
        p_values,
        is_class_support=parameters.get("support_of") == "class",
    )
    return tail_rules._replace(metrics=metrics)


def _count_tail_classes(tail_rules: TailRules, bins: FittedBins) -> tuple[FloatArray, FloatArray]:
    """Return the class counts in each rule's tail, and in all regular bins of its segment.

    Both have shape (class_count, rule_count).
    """
    counts = bins.statistics.counts[bins.binning.regular_bin_indices, :-1]
    offsets = lengths_to_offsets(bins.binning.regular_bin_counts)
    segment_ids = tail_rules.segment_ids

    # Each segment has one more bin than cuts.
    first_bins_above_cut = tail_rules.cut_indices + segment_ids + 1
    starts = np.where(tail_rules.sides, first_bins_above_cut, offsets[segment_ids])
    stops = np.where(tail_rules.sides, offsets[segment_ids + 1], first_bins_above_cut)

    # Each segment's prefix sums begin with a zero, which shifts their indices by the segment id.
    prefix_sums = np.array([cumsum_segments(class_counts, offsets) for class_counts in counts.T])
    tail_counts = prefix_sums[:, stops + segment_ids] - prefix_sums[:, starts + segment_ids]
    total_counts = reduce_segments(np.add, counts, offsets)[segment_ids].T
    return tail_counts, total_counts
