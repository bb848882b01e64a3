"""Build the output columns of a model, each as a name and its lookups."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl

from polars_disc._binning.binning import IntervalBinning
from polars_disc._binning.encodings import (
    SINGLE_COLUMN_ENCODINGS,
    STRING_ENCODINGS,
    build_label_enum,
    check_categorical_encoding,
    check_encoding,
    check_encoding_target,
    encode_bins,
    set_nulls,
)
from polars_disc._binning.lookup import Feature, Lookup, RampFunction, ThresholdIndicator
from polars_disc._binning.rules import NO_TAIL_RULES, SIDES, select_tail_rules
from polars_disc._binning.state import FittedBins, FittedColumn, ModelState, Subgroup
from polars_disc._columns.target import Target, format_label
from polars_disc._search.result import TailRules
from polars_disc._utils.arrays import AnyArray, IndexArray
from polars_disc._utils.ragged import RaggedArray
from polars_disc.errors import ColumnError, Parameter
from polars_disc.typing import Encoding, Missing

_RULE_KEY_SHAPE = (1 << 16, 2, 1 << 16)
"""A rule key is the flat index of (class code, side, criterion index) in an array of this shape."""


def build_features(
    state: ModelState, encode: Encoding, existing_names: Collection[str]
) -> list[Feature]:
    """Return all output columns of a model, after checking the encoding and their names."""
    check_encoding(encode, None if state.groups is None else Parameter("by"))
    check_encoding_target(encode, state.target)
    features: list[Feature] = []
    for fitted_column in state.output_columns:
        features += iter_column_features(fitted_column, state, encode)
    features += map(build_subgroup_feature, state.subgroups)

    used_names = set(existing_names)
    for feature in features:
        if feature.name in used_names:
            raise ColumnError(
                f"cannot add {feature.name!r} for {feature.input_names[0]!r}: a column with that "
                "name already exists; rename or drop it"
            )
        used_names.add(feature.name)
    return features


def iter_column_features(
    fitted_column: FittedColumn, state: ModelState, encode: Encoding
) -> Iterator[Feature]:
    """Yield the output columns of one input column and method."""
    if fitted_column.method_config.criteria:
        yield from _iter_rule_indicators(fitted_column, state.target, state.missing)
        return

    binning = fitted_column.bins.binning
    if not isinstance(binning, IntervalBinning):
        check_categorical_encoding(encode, fitted_column.column)
    if encode in SINGLE_COLUMN_ENCODINGS:
        yield _build_single_feature(fitted_column, state, encode)
        return

    # Levels have no order, so every encoding with several columns is one-hot for them.
    is_cumulative = isinstance(binning, IntervalBinning) and encode != "onehot"
    if is_cumulative and encode == "piecewise":
        yield from _iter_ramps(fitted_column, state.missing)
    elif is_cumulative:
        yield from _iter_thermometer_features(fitted_column, state.missing)
    yield from _iter_bin_indicators(
        fitted_column, encode, state.missing, include_regular_bins=not is_cumulative
    )


def build_subgroup_feature(subgroup: Subgroup) -> Feature:
    """Return a subgroup's indicator. It is never null: a missing value has a bin of its own."""
    lookups = []
    for condition in subgroup.conditions:
        is_selected_bin = np.arange(condition.binning.offsets[-1]) == condition.bin_index
        lookups.append(Lookup(condition.column, condition.binning, pl.Series(is_selected_bin)))
    return Feature(subgroup.indicator.column, tuple(lookups))


def _build_single_feature(
    fitted_column: FittedColumn, state: ModelState, encode: Encoding
) -> Feature:
    bins = fitted_column.bins
    binning = bins.binning
    results = encode_bins(encode, binning, bins.statistics, state.missing, state.target)
    # Generated labels differ between groups and have no common order, so they remain strings.
    has_common_labels = state.groups is None or binning.custom_labels is not None
    if encode in STRING_ENCODINGS and has_common_labels:
        results = results.cast(build_label_enum(binning, results))
    return Feature(fitted_column.name, (Lookup(fitted_column.column, binning, results),))


def _iter_bin_indicators(
    fitted_column: FittedColumn, encode: Encoding, missing: Missing, *, include_regular_bins: bool
) -> Iterator[Feature]:
    """Yield a one-hot column for each bin of a single segment, except for merged bins."""
    binning = fitted_column.bins.binning
    regular_bin_count = int(binning.regular_bin_counts[0])
    suffixes = {}
    if include_regular_bins:
        suffixes = {bin_index: f"bin{bin_index}" for bin_index in range(regular_bin_count)}
    for code_index in range(len(binning.special_codes)):
        suffixes[regular_bin_count + code_index] = f"special{code_index}"
    if missing == "bin":
        suffixes[int(binning.missing_bin_indices[0])] = "missing"

    merge_targets = binning.merge_targets
    null_bin_indices = binning.get_null_bin_indices(missing)
    for bin_index, suffix in suffixes.items():
        if merge_targets[bin_index] != bin_index:
            continue
        results = set_nulls(pl.Series(merge_targets == bin_index), null_bin_indices)
        if encode == "piecewise":
            results = results.cast(pl.Float64)
        lookup = Lookup(fitted_column.column, binning, results)
        if bin_index >= regular_bin_count:
            lookup = _drop_unmatched_codes(lookup)
        yield Feature(f"{fitted_column.name}_{suffix}", (lookup,))


def _drop_unmatched_codes(indicator: Lookup) -> Lookup:
    """Drop the special codes for which an indicator is 0, as it must be in every regular bin.

    Otherwise the indicators of n codes would test n * n codes in total.
    """
    binning = indicator.binning
    code_bin_indices = binning.reserved_bin_indices[0, :-1]
    code_indices = np.flatnonzero(indicator.results.to_numpy()[code_bin_indices] != 0)
    codes = tuple(binning.special_codes[index] for index in code_indices)
    bin_indices = np.concatenate(
        (binning.regular_bin_indices, code_bin_indices[code_indices], binning.missing_bin_indices)
    )
    reduced_binning = replace(binning, special_codes=codes, local_merge_targets=None)
    return Lookup(indicator.column, reduced_binning, indicator.results.gather(bin_indices))


def _iter_thermometer_features(fitted_column: FittedColumn, missing: Missing) -> Iterator[Feature]:
    """Yield, for each cut, the indicator of the bins above it."""
    binning = fitted_column.bins.binning
    assert isinstance(binning, IntervalBinning)
    cuts = binning.cuts.values
    merge_targets = binning.merge_targets
    null_bin_indices = binning.get_null_bin_indices(missing)
    lookup: Lookup | ThresholdIndicator
    for cut_index in range(len(cuts)):
        if binning.local_merge_targets is None:
            cut = cuts[cut_index : cut_index + 1]
            lookup = _build_high_indicator(fitted_column.column, binning, cut, missing)
        else:
            # A reserved bin takes the result of its merge target, which no comparison can give.
            is_above = (cut_index < merge_targets) & (merge_targets <= len(cuts))
            results = set_nulls(pl.Series(is_above), null_bin_indices)
            lookup = Lookup(fitted_column.column, binning, results)
        yield Feature(f"{fitted_column.name}_above{cut_index}", (lookup,))


def _iter_ramps(fitted_column: FittedColumn, missing: Missing) -> Iterator[Feature]:
    """Yield a ramp function across each regular bin."""
    binning = fitted_column.bins.binning
    assert isinstance(binning, IntervalBinning)
    if binning.local_merge_targets is not None:
        raise ColumnError(
            t"cannot use {Parameter('encode', 'piecewise')} for {fitted_column.column!r}: its "
            t"merged special codes or missing values have no position on a ramp; use 'thermometer'"
        )

    # The training minimum and maximum bound the outer bins, unless a cut lies beyond them.
    cuts = binning.cuts.values
    min_max = fitted_column.bins.statistics.min_max
    bounds = np.concatenate((cuts, min_max.values)) if min_max else cuts
    if not len(bounds):
        return
    knots = [bounds.min(keepdims=True), *cuts[:, np.newaxis], bounds.max(keepdims=True)]
    for bin_index, (lower_knot, upper_knot) in enumerate(pairwise(knots)):
        indicator = _build_high_indicator(fitted_column.column, binning, lower_knot, missing)
        ramp = RampFunction(indicator, upper_knot.item())
        yield Feature(f"{fitted_column.name}_ramp{bin_index}", (ramp,))


def _build_high_indicator(
    column: str, binning: IntervalBinning, cut: AnyArray, missing: Missing
) -> ThresholdIndicator:
    """Build the indicator of the values above `cut`, an array of shape (1,)."""
    single_cut_binning = replace(binning, cuts=RaggedArray.from_arrays([cut]), custom_labels=None)
    return ThresholdIndicator(column, single_cut_binning, "high", missing)


def get_indicator_names(fitted_column: FittedColumn, target: Target | None) -> list[str]:
    """Return the name of each rule's output column."""
    tail_rules = fitted_column.bins.tail_rules
    if tail_rules is None:
        return []
    keys = _compute_indicator_keys(tail_rules).tolist()
    names_by_key = {key: _format_indicator_name(fitted_column, target, key) for key in set(keys)}
    return [names_by_key[key] for key in keys]


def keep_matching_indicators(bins: FittedBins, reference_bins: FittedBins) -> FittedBins:
    """Drop the rules of `bins` whose output column `reference_bins` does not have."""
    if bins.tail_rules is None:
        return bins
    reference_keys = _compute_indicator_keys(reference_bins.tail_rules or NO_TAIL_RULES)
    keep_mask = np.isin(_compute_rule_keys(bins.tail_rules), reference_keys)
    return replace(bins, tail_rules=select_tail_rules(bins.tail_rules, keep_mask))


def _compute_rule_keys(tail_rules: TailRules) -> IndexArray:
    """Pack each rule's class, side and criterion into an integer that is unique in its segment."""
    coordinates = (tail_rules.class_codes, tail_rules.sides, tail_rules.criterion_indices)
    return np.ravel_multi_index(coordinates, _RULE_KEY_SHAPE)


def _compute_indicator_keys(tail_rules: TailRules) -> IndexArray:
    """Return, for each rule, the key of the first rule with the same cut and side.

    Such rules select the same rows, so they share the output column of the first.
    """
    tail_ids = tail_rules.cut_indices * 2 + tail_rules.sides
    _, first_indices, inverse_indices = np.unique(tail_ids, return_index=True, return_inverse=True)
    indicator_keys: IndexArray = _compute_rule_keys(tail_rules)[first_indices[inverse_indices]]
    return indicator_keys


def _format_indicator_name(fitted_column: FittedColumn, target: Target | None, key: int) -> str:
    assert target is not None
    assert target.labels is not None
    class_code, side_index, criterion_index = np.unravel_index(key, _RULE_KEY_SHAPE)
    label = format_label(target.labels[class_code])
    criterion = fitted_column.method_config.criteria[criterion_index]
    return f"{fitted_column.name}_{SIDES[side_index]}_{label}_{criterion}"


def _iter_rule_indicators(
    fitted_column: FittedColumn, target: Target | None, missing: Missing
) -> Iterator[Feature]:
    """Yield a Boolean column for each indicator key that occurs in any segment."""
    bins = fitted_column.bins
    tail_rules = bins.tail_rules
    binning = bins.binning
    if tail_rules is None or not isinstance(binning, IntervalBinning):
        return
    rule_keys = _compute_rule_keys(tail_rules)
    # The last segment was fitted on all rows, and its columns come first.
    rule_order = np.argsort(-tail_rules.segment_ids, kind="stable")
    indicator_keys = _compute_indicator_keys(tail_rules)[rule_order]
    for key in dict.fromkeys(indicator_keys.tolist()):
        rule_indices = np.flatnonzero(rule_keys == key)
        thresholds = binning.cuts.values[tail_rules.cut_indices[rule_indices]]
        segment_ids = tail_rules.segment_ids[rule_indices]
        cuts = RaggedArray.from_parent_indices(thresholds, segment_ids, len(bins))
        side = SIDES[tail_rules.sides[rule_indices[0]]]
        indicator = ThresholdIndicator(
            fitted_column.column, replace(binning, cuts=cuts), side, missing
        )
        yield Feature(_format_indicator_name(fitted_column, target, key), (indicator,))
