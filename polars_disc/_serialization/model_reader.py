"""Convert the classes of the saved schema to a model's state, and check that the fields agree.

msgspec has already checked the type of each field. Use `read_model` within `wrap_decode_errors`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, pairwise
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import polars as pl
from msgspec import UNSET, UnsetType

from polars_disc._binning.binning import Binning, CategoricalBinning, IntervalBinning
from polars_disc._binning.encodings import check_encoding
from polars_disc._binning.rules import SIDES, Condition
from polars_disc._binning.state import (
    BinStatistics,
    FittedBins,
    FittedColumn,
    MethodConfig,
    ModelState,
    Subgroup,
    SubgroupList,
)
from polars_disc._columns.dtypes import DtypeConverter, PhysicalValue
from polars_disc._columns.groups import Groups
from polars_disc._columns.target import Target
from polars_disc._search.result import RULE_METRICS, TailRules
from polars_disc._serialization import schema
from polars_disc._serialization.document import check_invariant
from polars_disc._utils.arrays import AnyArray, FloatArray, IndexArray
from polars_disc._utils.ragged import RaggedArray, lengths_to_offsets
from polars_disc.errors import Parameter

_DTYPE_CLASSES = frozendict(
    (dtype_class.__name__, dtype_class)
    for dtype_class in (
        *(pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.Int128),
        *(pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64, pl.UInt128),
        *(pl.Float16, pl.Float32, pl.Float64, pl.Decimal),
        *(pl.Date, pl.Datetime, pl.Duration, pl.Time, pl.String, pl.Boolean, pl.Null),
    )
)
_get_rule_metrics = attrgetter(*RULE_METRICS)


def read_model(saved: schema.SavedModel) -> ModelState:
    """Return the state of a saved model."""
    target = None if saved.target is None else _read_target(saved.target)
    groups = None if saved.group_columns is None else _read_groups(saved.group_columns)
    check_encoding(saved.encode, None if groups is None else Parameter("by"))

    # There is a segment for each group, and a last one for all rows.
    segment_count = 1 if groups is None else len(groups) + 1
    check_invariant(
        all(len(column.segments) == segment_count for column in saved.columns),
        "the bins do not match the groups",
    )
    state = ModelState(
        columns=tuple(_read_column(column, target) for column in saved.columns),
        target=target,
        groups=groups,
        encode=saved.encode,
        missing=saved.missing,
        replace=saved.replace,
        skipped_columns=tuple(saved.skipped_columns),
        subgroup_lists=tuple(
            _read_subgroup_list(subgroup_list, target) for subgroup_list in saved.subgroup_lists
        ),
        weight_type=saved.weight_type,
    )
    check_invariant(groups is None or not state.subgroup_lists, "it has both groups and subgroups")
    return state


def _read_target(saved: schema.SavedTarget) -> Target:
    labels = saved.labels
    if labels is None:
        return Target(saved.name, None)
    label_types = {type(label) for label in labels}
    if label_types == {int, float}:
        # Tools that rewrite JSON turn 2.0 into 2.
        labels = [float(label) for label in labels]
    else:
        check_invariant(len(label_types) <= 1, "the target's labels have different types")
    check_invariant(pl.Series(labels).n_unique() == len(labels), "the target has duplicate labels")
    return Target(saved.name, tuple(labels))


def _read_groups(group_columns: Iterable[schema.SavedGroupColumn]) -> Groups:
    keys = pl.DataFrame([_read_group_keys(column) for column in group_columns])
    check_invariant(keys.n_unique() == keys.height, "it has duplicate group keys")
    return Groups(keys)


def _read_group_keys(saved: schema.SavedGroupColumn) -> pl.Series:
    dtype = _read_dtype(saved.dtype)
    if dtype.is_float():
        float_keys = [None if key is None else float(key) for key in saved.keys]
        return pl.Series(saved.name, float_keys, dtype)
    if dtype.is_decimal() or dtype.is_temporal():
        physical_keys = msgspec.convert(saved.keys, list[int | None])
        return DtypeConverter.from_dtype(dtype).to_logical_series(physical_keys, saved.name)
    return pl.Series(saved.name, saved.keys, dtype)


def _read_dtype(saved: schema.SavedDtype) -> pl.DataType:
    check_invariant(saved.name in _DTYPE_CLASSES, f"the dtype {saved.name!r} is unknown")
    parameters = msgspec.to_builtins(saved)
    dtype: pl.DataType = _DTYPE_CLASSES[parameters.pop("name")](**parameters)
    return dtype


def _read_method_config(saved: schema.SavedMethodConfig) -> MethodConfig:
    return MethodConfig(saved.method, saved.values, tuple(saved.criteria))


def _read_column(saved: schema.SavedColumn, target: Target | None) -> FittedColumn:
    binning = _read_binning(saved)
    binning = _attach_merge_targets(binning, saved.segments)
    binning = _attach_custom_labels(binning, saved.segments, saved.column)
    statistics = _read_statistics(saved.segments, binning, target)
    tail_rules = None
    if isinstance(saved, schema.SavedIntervalColumn):
        assert isinstance(binning, IntervalBinning)
        statistics = _attach_value_statistics(statistics, saved.segments, binning)
        tail_rules = _read_tail_rules(saved, binning, target)
    notes = np.array([segment.note for segment in saved.segments], dtype=object)
    return FittedColumn(
        saved.column,
        saved.method,
        _read_method_config(saved.method_config),
        FittedBins(binning, statistics, notes, tail_rules),
        saved.has_output,
    )


def _read_binning(saved: schema.SavedColumn | schema.SavedCondition) -> Binning:
    if isinstance(saved, schema.SavedIntervalColumn | schema.SavedIntervalCondition):
        return _read_interval_binning(saved)
    return _read_categorical_binning(saved)


def _read_interval_binning(
    saved: schema.SavedIntervalColumn | schema.SavedIntervalCondition,
) -> IntervalBinning:
    converter = DtypeConverter.from_dtype(_read_dtype(saved.dtype), saved.column)
    cuts_by_segment = [segment.cuts for segment in saved.segments]
    check_invariant(
        all(lower < upper for cuts in cuts_by_segment for lower, upper in pairwise(cuts)),
        "the cuts do not ascend",
    )
    return IntervalBinning(
        special_codes=tuple(_read_physical_values(saved.special_codes, converter)),
        converter=converter,
        cuts=_read_physical_array(cuts_by_segment, converter),
        closed=saved.closed,
    )


def _read_physical_values(
    numbers: list[schema.Number], converter: DtypeConverter
) -> Sequence[PhysicalValue]:
    """Return floats for a float dtype. For any other dtype, require integers."""
    if converter.float_type:
        # Tools that rewrite JSON turn 2.0 into 2.
        return msgspec.convert(numbers, list[float])
    return msgspec.convert(numbers, list[int])


def _read_physical_array(
    numbers_by_segment: Sequence[list[schema.Number]], converter: DtypeConverter
) -> RaggedArray:
    numbers, offsets = _flatten_lists(numbers_by_segment)
    values = _read_physical_values(numbers, converter)
    is_in_range = len(converter.filter_in_range(values)) == len(values)
    check_invariant(is_in_range, f"a number is outside the range of {converter.dtype}")
    return RaggedArray(converter.build_physical_array(values), offsets)


def _read_categorical_binning(
    saved: schema.SavedCategoricalColumn | schema.SavedCategoricalCondition,
) -> CategoricalBinning:
    dtype = _read_dtype(saved.dtype)
    levels_by_segment = []
    bin_indices_by_segment = []
    for segment in saved.segments:
        levels = pl.Series(list(chain.from_iterable(segment.levels)), dtype=dtype)
        check_invariant(levels.n_unique() == len(levels), "a binning has duplicate levels")
        bin_count = len(segment.levels)
        check_invariant(0 <= segment.other_bin_index < bin_count, "'other' is not a bin index")
        level_counts = [len(bin_levels) for bin_levels in segment.levels]
        levels_by_segment.append(levels)
        bin_indices_by_segment.append(np.arange(bin_count).repeat(level_counts))

    infrequent_levels = None
    if saved.infrequent_levels is not None:
        infrequent_levels = pl.Series(saved.infrequent_levels, dtype=dtype)
    return CategoricalBinning(
        special_codes=tuple(pl.Series(saved.special_codes, dtype=dtype)),
        levels=pl.concat(levels_by_segment),
        level_bin_indices=RaggedArray.from_arrays(bin_indices_by_segment),
        other_bin_indices=np.array([segment.other_bin_index for segment in saved.segments]),
        infrequent_levels=infrequent_levels,
    )


def _attach_merge_targets(binning: Binning, segments: Sequence[schema.SavedSegment]) -> Binning:
    saved_targets = _collect_optional([segment.merge_targets for segment in segments], "homes")
    if saved_targets is None:
        return binning
    local_targets = np.array(saved_targets)
    local_indices = binning.reserved_bin_indices - binning.offsets[:-1, np.newaxis]
    check_invariant(local_targets.shape == local_indices.shape, "'homes' does not match the bins")
    # A reserved bin is merged into an earlier bin, or else is its own target.
    is_in_range = (local_targets >= 0) & (local_targets <= local_indices)
    check_invariant(is_in_range.all(), "'homes' has a bin index that is out of range")

    binning = replace(binning, local_merge_targets=local_targets)
    targets = binning.merge_targets
    check_invariant((targets[targets] == targets).all(), "'homes' refers to a merged bin")
    return binning


def _attach_custom_labels(
    binning: Binning, segments: Sequence[schema.SavedSegment], column: str
) -> Binning:
    saved_labels = _collect_optional([segment.custom_labels for segment in segments], "labels")
    if saved_labels is None:
        return binning
    labels, offsets = _flatten_lists(saved_labels)
    has_label_per_bin = np.array_equal(np.diff(offsets), binning.regular_bin_counts)
    check_invariant(has_label_per_bin, "'labels' does not match the bins")
    binning = replace(binning, custom_labels=RaggedArray(np.array(labels, object), offsets))
    binning.check_labels(column)
    return binning


def _read_statistics(
    segments: Sequence[schema.SavedSegment], binning: Binning, target: Target | None
) -> BinStatistics:
    """Return the statistics that both kinds of binning have."""
    # `counts` has a column for each class, and a last one for the unlabeled rows.
    count_width = 1 if target is None else target.class_count + 1

    def read_bin_values(
        lists: Sequence[list[Any] | UnsetType], key: str, item_shape: tuple[int, ...] = ()
    ) -> FloatArray | None:
        saved_lists = _collect_optional(lists, key)
        if saved_lists is None:
            return None
        items, offsets = _flatten_lists(saved_lists)
        values = np.array(items, dtype=np.float64)
        is_valid = values.shape[1:] == item_shape and np.array_equal(offsets, binning.offsets)
        check_invariant(is_valid, f"{key!r} does not match the bins")
        return values

    def read_class_values(lists: Sequence[list[float] | UnsetType], key: str) -> FloatArray | None:
        saved_lists = _collect_optional(lists, key)
        if saved_lists is None:
            return None
        values = np.array(saved_lists, dtype=np.float64)
        check_invariant(values.shape[1] == count_width, f"{key!r} does not match the classes")
        return values

    counts = read_bin_values([segment.counts for segment in segments], "counts", (count_width,))
    assert counts is not None
    means = None
    if target is not None and target.labels is None:
        means = read_bin_values([segment.means for segment in segments], "means")
        check_invariant(means is not None, "the target is continuous, and 'means' is missing")
    mean_weights = read_class_values([segment.mean_weights for segment in segments], "mean_weights")
    effective_weights = read_class_values(
        [segment.effective_weights for segment in segments], "effective_weights"
    )
    check_invariant(
        (mean_weights is None) == (effective_weights is None),
        "a binning has only one of 'mean_weights' and 'effective_weights'",
    )
    return BinStatistics(
        counts=counts,
        row_counts=read_bin_values([segment.row_counts for segment in segments], "rows"),
        means=means,
        centers=None,
        min_max=None,
        mean_weights=mean_weights,
        effective_weights=effective_weights,
    )


def _attach_value_statistics(
    statistics: BinStatistics,
    segments: Sequence[schema.SavedIntervalSegment],
    binning: IntervalBinning,
) -> BinStatistics:
    """Add the centers and the extremes, both of which are empty in a segment without values."""
    min_max = _read_physical_array([segment.min_max for segment in segments], binning.converter)
    has_values = min_max.lengths == 2
    check_invariant(not min_max.lengths[~has_values].any(), "'extremes' must have 0 or 2 items")

    saved_centers, offsets = _flatten_lists([segment.centers for segment in segments])
    bin_counts = binning.regular_bin_counts
    has_center_per_bin = np.array_equal(np.diff(offsets), bin_counts * has_values)
    check_invariant(has_center_per_bin, "'centers' does not match the bins")
    center_dtype = np.float64 if binning.converter.kind == "number" else np.int64
    centers: AnyArray = np.zeros(len(statistics.counts), center_dtype)
    centers[binning.regular_bin_indices[has_values.repeat(bin_counts)]] = saved_centers
    return statistics._replace(centers=centers, min_max=min_max)


def _read_tail_rules(
    saved: schema.SavedIntervalColumn, binning: IntervalBinning, target: Target | None
) -> TailRules | None:
    criteria = saved.method_config.criteria
    class_count = 0 if target is None or target.labels is None else len(target.labels)
    cut_offsets = binning.cuts.offsets.tolist()
    index_rows = []
    metric_rows = []
    for segment_id, segment in enumerate(saved.segments):
        for rule in segment.rules:
            check_invariant(rule.cut in segment.cuts, "a rule's cut is not in 'cuts'")
            check_invariant(0 <= rule.class_code < class_count, "a rule's class is unknown")
            check_invariant(rule.criterion in criteria, "a rule's criterion is not in 'criteria'")
            cut_index = cut_offsets[segment_id] + segment.cuts.index(rule.cut)
            side = SIDES.index(rule.side)
            criterion_index = criteria.index(rule.criterion)
            index_rows.append((segment_id, cut_index, side, rule.class_code, criterion_index))
            metric_rows.append(_get_rule_metrics(rule))
    if not index_rows:
        return None
    segment_ids, cut_indices, sides, class_codes, criterion_indices = np.array(index_rows).T
    metrics = np.array(metric_rows, np.float64)
    return TailRules(segment_ids, cut_indices, sides, class_codes, criterion_indices, metrics)


def _read_subgroup_list(saved: schema.SavedSubgroupList, target: Target | None) -> SubgroupList:
    if target is None:
        raise ValueError("it has subgroups but no target")
    return SubgroupList(
        method=saved.method,
        method_config=_read_method_config(saved.method_config),
        searched_columns=tuple(saved.searched_columns),
        subgroups=tuple(_read_subgroup(subgroup, target) for subgroup in saved.subgroups),
    )


def _read_subgroup(saved: schema.SavedSubgroup, target: Target) -> Subgroup:
    class_codes = [None] if target.labels is None else range(len(target.labels))
    check_invariant(saved.class_code in class_codes, "a subgroup's class is unknown")
    indicator = _read_column(saved.indicator, target)
    bin_counts = indicator.bins.binning.regular_bin_counts.tolist()
    check_invariant(bin_counts == [2], "a subgroup's 'flag' must have one part with two bins")
    conditions = tuple(_read_condition(condition) for condition in saved.conditions)
    return Subgroup(conditions, saved.class_code, saved.p_value, indicator)


def _read_condition(saved: schema.SavedCondition) -> Condition:
    binning = _read_binning(saved)
    bin_count = binning.offsets[1]
    check_invariant(0 <= saved.bin_index < bin_count, "a condition's 'slot' is not a bin index")
    return Condition(saved.column, binning, saved.bin_index)


def _collect_optional[T](values: Sequence[T | UnsetType], key: str) -> list[T] | None:
    """Return the value of an optional key in every segment, or None if no segment has the key."""
    present_values = [value for value in values if value is not UNSET]
    if not present_values:
        return None
    check_invariant(len(present_values) == len(values), f"{key!r} is missing from some parts")
    return present_values


def _flatten_lists[T](lists: Sequence[list[T]]) -> tuple[list[T], IndexArray]:
    """Return the concatenation of `lists`, and the offsets of each list within it."""
    lengths = np.array([len(items) for items in lists])
    return list(chain.from_iterable(lists)), lengths_to_offsets(lengths)
