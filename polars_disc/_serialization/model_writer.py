"""Convert a model's state to the classes of the saved schema."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from msgspec import UNSET

from polars_disc._binning.binning import CategoricalBinning, IntervalBinning
from polars_disc._binning.rules import SIDES, Condition
from polars_disc._binning.state import (
    FittedBins,
    FittedColumn,
    MethodConfig,
    ModelState,
    SubgroupList,
)
from polars_disc._columns.target import Target
from polars_disc._search.result import RULE_METRICS
from polars_disc._serialization import schema
from polars_disc._utils.arrays import AnyArray, IndexArray
from polars_disc.typing import Level


def write_model(state: ModelState) -> schema.SavedModel:
    """Return the saved form of a model, in the current format version."""
    group_columns = None
    if state.groups is not None:
        group_columns = [_write_group_column(keys) for keys in state.groups.keys]
    return schema.SavedModel(
        format=schema.MODEL_FORMAT,
        version=schema.MODEL_VERSION,
        target=None if state.target is None else _write_target(state.target),
        group_columns=group_columns,
        encode=state.encode,
        missing=state.missing,
        replace=state.replace,
        weight_type=state.weight_type,
        skipped_columns=list(state.skipped_columns),
        subgroup_lists=[_write_subgroup_list(subgroups) for subgroups in state.subgroup_lists],
        columns=[_write_column(fitted_column) for fitted_column in state.columns],
    )


def _write_target(target: Target) -> schema.SavedTarget:
    return schema.SavedTarget(target.name, None if target.labels is None else list(target.labels))


def _write_dtype(dtype: pl.DataType) -> schema.SavedDtype:
    return schema.SavedDtype(
        name=type(dtype).__name__,
        precision=getattr(dtype, "precision", UNSET),
        scale=getattr(dtype, "scale", UNSET),
        time_unit=getattr(dtype, "time_unit", UNSET),
        time_zone=getattr(dtype, "time_zone", UNSET),
    )


def _write_group_column(keys: pl.Series) -> schema.SavedGroupColumn:
    # The alias keeps Polars from reading a name such as "^a$" as a pattern.
    values = keys.alias("").to_physical().to_list()
    if keys.dtype.is_float():
        # JSON has no NaN or infinity.
        values = [key if key is None or math.isfinite(key) else str(key) for key in values]
    return schema.SavedGroupColumn(keys.name, _write_dtype(keys.dtype), values)


def _write_method_config(config: MethodConfig) -> schema.SavedMethodConfig:
    return schema.SavedMethodConfig(config.method, config.values, list(config.criteria))


def _write_column(fitted_column: FittedColumn) -> schema.SavedColumn:
    bins = fitted_column.bins
    binning = bins.binning
    common_fields: dict[str, Any] = {
        "column": fitted_column.column,
        "dtype": _write_dtype(binning.dtype),
        "method": fitted_column.method,
        "method_config": _write_method_config(fitted_column.method_config),
        "has_output": fitted_column.has_output,
        "special_codes": list(binning.special_codes),
    }
    saved: schema.SavedColumn
    if isinstance(binning, IntervalBinning):
        saved = schema.SavedIntervalColumn(
            **common_fields,
            closed=binning.closed,
            segments=_write_interval_segments(bins, binning, fitted_column.method_config.criteria),
        )
    else:
        saved = schema.SavedCategoricalColumn(
            **common_fields,
            infrequent_levels=_write_infrequent_levels(binning),
            segments=_write_categorical_segments(bins, binning),
        )
    _set_edit_fields(saved.segments, bins)
    _set_optional_statistics(saved.segments, bins)
    return saved


def _write_interval_segments(
    bins: FittedBins, binning: IntervalBinning, criteria: Sequence[str]
) -> list[schema.SavedIntervalSegment]:
    statistics = bins.statistics
    assert statistics.centers is not None
    assert statistics.min_max is not None
    # Only the regular bins have centers, and only in a segment that had a finite value.
    center_counts = binning.regular_bin_counts * (statistics.min_max.lengths > 0)
    center_starts = binning.offsets[:-1]
    center_ranges = zip(
        center_starts.tolist(), (center_starts + center_counts).tolist(), strict=True
    )
    all_centers = statistics.centers.tolist()
    return [
        schema.SavedIntervalSegment(cuts, rules, centers, min_max, note=note, counts=counts)
        for cuts, rules, centers, min_max, note, counts in zip(
            _split_array(binning.cuts.values, binning.cuts.offsets),
            _write_tail_rules(bins, binning, criteria),
            [all_centers[start:stop] for start, stop in center_ranges],
            _split_array(statistics.min_max.values, statistics.min_max.offsets),
            bins.notes.tolist(),
            _split_array(statistics.counts, binning.offsets),
            strict=True,
        )
    ]


def _write_categorical_segments(
    bins: FittedBins, binning: CategoricalBinning
) -> list[schema.SavedCategoricalSegment]:
    return [
        schema.SavedCategoricalSegment(levels, other_bin_index, note=note, counts=counts)
        for levels, other_bin_index, note, counts in zip(
            _write_level_sets(binning),
            binning.other_bin_indices.tolist(),
            bins.notes.tolist(),
            _split_array(bins.statistics.counts, binning.offsets),
            strict=True,
        )
    ]


def _write_level_sets(binning: CategoricalBinning) -> list[list[list[Level]]]:
    """Return, for each segment, the levels that each regular bin lists."""
    reserved_bin_count = len(binning.special_codes) + 1
    level_sets = binning.get_listed_levels()
    return [
        level_sets[start : stop - reserved_bin_count]
        for start, stop in pairwise(binning.offsets.tolist())
    ]


def _write_infrequent_levels(binning: CategoricalBinning) -> list[Level] | None:
    return None if binning.infrequent_levels is None else binning.infrequent_levels.to_list()


def _write_tail_rules(
    bins: FittedBins, binning: IntervalBinning, criteria: Sequence[str]
) -> list[list[schema.SavedTailRule]]:
    """Return the rules of each segment."""
    rules_by_segment: list[list[schema.SavedTailRule]] = [[] for _ in range(len(bins))]
    tail_rules = bins.tail_rules
    if tail_rules is None:
        return rules_by_segment
    for segment_id, side, criterion_index, class_code, cut, metrics in zip(
        tail_rules.segment_ids.tolist(),
        tail_rules.sides.tolist(),
        tail_rules.criterion_indices.tolist(),
        tail_rules.class_codes.tolist(),
        binning.cuts.values[tail_rules.cut_indices].tolist(),
        tail_rules.metrics.tolist(),
        strict=True,
    ):
        metrics_by_name = dict(zip(RULE_METRICS, metrics, strict=True))
        rule = schema.SavedTailRule(
            SIDES[side], criteria[criterion_index], class_code, cut, **metrics_by_name
        )
        rules_by_segment[segment_id].append(rule)
    return rules_by_segment


def _set_edit_fields(segments: Sequence[schema.SavedSegment], bins: FittedBins) -> None:
    """Store the custom labels and the merges of reserved bins, if `bins` has them."""
    custom_labels = bins.binning.custom_labels
    if custom_labels is not None:
        labels_by_segment = _split_array(custom_labels.values, custom_labels.offsets)
        for segment, labels in zip(segments, labels_by_segment, strict=True):
            segment.custom_labels = labels
    merge_targets = bins.binning.local_merge_targets
    if merge_targets is not None:
        for segment, targets in zip(segments, merge_targets.tolist(), strict=True):
            segment.merge_targets = targets


def _set_optional_statistics(segments: Sequence[schema.SavedSegment], bins: FittedBins) -> None:
    """Store the statistics that only a fit with weights or with a continuous target has."""
    statistics = bins.statistics
    offsets = bins.binning.offsets
    if statistics.row_counts is not None:
        row_counts_by_segment = _split_array(statistics.row_counts, offsets)
        for segment, row_counts in zip(segments, row_counts_by_segment, strict=True):
            segment.row_counts = row_counts
    if statistics.mean_weights is not None:
        for segment, weights in zip(segments, statistics.mean_weights.tolist(), strict=True):
            segment.mean_weights = weights
    if statistics.effective_weights is not None:
        for segment, weights in zip(segments, statistics.effective_weights.tolist(), strict=True):
            segment.effective_weights = weights
    if statistics.means is not None:
        nullable_means = statistics.means.astype(object)
        nullable_means[np.isnan(statistics.means)] = None
        for segment, means in zip(segments, _split_array(nullable_means, offsets), strict=True):
            segment.means = means


def _write_subgroup_list(subgroup_list: SubgroupList) -> schema.SavedSubgroupList:
    subgroups = [
        schema.SavedSubgroup(
            conditions=[_write_condition(condition) for condition in subgroup.conditions],
            class_code=subgroup.class_code,
            p_value=subgroup.p_value,
            indicator=_write_column(subgroup.indicator),
        )
        for subgroup in subgroup_list.subgroups
    ]
    return schema.SavedSubgroupList(
        method=subgroup_list.method,
        method_config=_write_method_config(subgroup_list.method_config),
        searched_columns=list(subgroup_list.searched_columns),
        subgroups=subgroups,
    )


def _write_condition(condition: Condition) -> schema.SavedCondition:
    binning = condition.binning
    common_fields: dict[str, Any] = {
        "column": condition.column,
        "dtype": _write_dtype(binning.dtype),
        "bin_index": condition.bin_index,
        "special_codes": list(binning.special_codes),
    }
    if isinstance(binning, IntervalBinning):
        return schema.SavedIntervalCondition(
            **common_fields,
            closed=binning.closed,
            segments=(schema.SavedCuts(binning.cuts.values.tolist()),),
        )
    [level_sets] = _write_level_sets(binning)
    return schema.SavedCategoricalCondition(
        **common_fields,
        infrequent_levels=_write_infrequent_levels(binning),
        segments=(schema.SavedLevelSets(level_sets, binning.other_bin_indices.item()),),
    )


def _split_array(values: AnyArray, offsets: IndexArray) -> list[list[Any]]:
    """Split `values` along its first axis into a list for each segment."""
    items = values.tolist()
    return [items[start:stop] for start, stop in pairwise(offsets.tolist())]
