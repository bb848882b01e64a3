"""The edits that `Model` offers. Each returns a new state that shares the unchanged columns."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Literal

import numpy as np
import polars as pl

from polars_disc._binning.binning import Binning, IntervalBinning, validate_labels
from polars_disc._binning.features import build_features
from polars_disc._binning.state import FittedBins, FittedColumn, ModelState, SubgroupList
from polars_disc._counting.partitioned_frame import PartitionedFrame
from polars_disc._edit.merge import merge_selected_bins
from polars_disc._fit.config import FitConfig, MethodList
from polars_disc._fit.method_assignment import resolve_column_names
from polars_disc._fit.model import fit_model
from polars_disc._utils.arrays import BoolArray
from polars_disc._utils.ragged import reduce_segments
from polars_disc._utils.validation import as_list, check_argument
from polars_disc.errors import DataError, OptionError
from polars_disc.typing import Columns, WeightType

type BinSelector = int | Literal["missing"]


def select_columns(state: ModelState, columns: Sequence[Columns]) -> ModelState:
    """Keep only `columns`, in that order. A subgroup is selected by its indicator's name."""
    fitted_by_name: dict[str, list[FittedColumn]] = {}
    for fitted_column in state.columns:
        fitted_by_name.setdefault(fitted_column.column, []).append(fitted_column)
    schema = {name: fitted_columns[0].dtype for name, fitted_columns in fitted_by_name.items()}
    for subgroup in state.subgroups:
        schema[subgroup.indicator.column] = subgroup.indicator.dtype

    names = []
    for argument in columns:
        for selector in [argument] if isinstance(argument, pl.Expr) else as_list(argument):
            names += resolve_column_names(selector, schema, "binned column")
    selected_columns: list[FittedColumn] = []
    for name in dict.fromkeys(names):
        selected_columns += fitted_by_name.get(name, [])
    return replace(
        state,
        columns=tuple(selected_columns),
        skipped_columns=(),
        subgroup_lists=_select_subgroups(state, set(names)),
    )


def refit_column(
    state: ModelState,
    column: str,
    methods: MethodList,
    frame: pl.DataFrame | pl.LazyFrame,
    options: dict[str, Any],
) -> ModelState:
    """Fit one column again, or add it. Keywords that are None in `options` follow the model."""
    check_argument(isinstance(column, str), "column", column, "a column's name")
    config = _build_refit_config(state, column, methods, options)
    refitted = fit_model(PartitionedFrame.from_frame(frame), config)
    _check_same_classes_and_groups(state, refitted, column)

    names = [fitted_column.column for fitted_column in state.columns]
    insert_index = names.index(column) if column in names else len(names)
    columns = [fitted_column for fitted_column in state.columns if fitted_column.column != column]
    columns[insert_index:insert_index] = refitted.columns
    new_state = replace(
        state,
        columns=tuple(columns),
        skipped_columns=tuple(name for name in state.skipped_columns if name != column),
        weight_type=refitted.weight_type,
    )
    _validate_state(new_state)
    return new_state


def merge_bins(
    state: ModelState, methods: Sequence[FittedColumn], bins: Sequence[BinSelector], group: object
) -> ModelState:
    """Merge `bins` in one group or, if `group` is None, in every segment that has them.

    `methods` are the fitted columns that the user's `column` and `method` arguments match.
    """
    fitted_column = _get_editable_column(methods, "merge")
    binning = fitted_column.bins.binning
    error_prefix = f"cannot merge the bins of {fitted_column.column!r}"
    group_mask = _build_group_mask(state, binning, group, error_prefix)
    selected_mask = np.zeros_like(group_mask)
    for selector in as_list(bins):
        selected_mask |= _build_bin_mask(selector, binning, state, group_mask, error_prefix)

    # Bins that were merged earlier count as one.
    is_merge_target = binning.merge_targets == np.arange(len(selected_mask))
    selected_counts = reduce_segments(
        np.add, selected_mask & is_merge_target, binning.offsets, dtype=np.intp
    )
    if selected_counts.max() < 2:
        raise OptionError(f"{error_prefix}: {bins!r} are not two or more; list them, as in [0, 1]")
    if isinstance(binning, IntervalBinning):
        _check_adjacent(binning, selected_mask, error_prefix)
    merged_bins = merge_selected_bins(fitted_column.bins, selected_mask)
    return _replace_bins(state, fitted_column, merged_bins)


def set_labels(
    state: ModelState, methods: Sequence[FittedColumn], labels: Sequence[str] | None
) -> ModelState:
    """Set a custom label for each regular bin, or remove them if `labels` is None.

    See `Binning.with_custom_labels` for groups that have fewer bins than labels.
    """
    fitted_column = _get_editable_column(methods, "name")
    binning = fitted_column.bins.binning
    custom_labels = None if labels is None else validate_labels(labels)
    bin_count = binning.regular_bin_counts.max()
    if custom_labels is not None and len(custom_labels) != bin_count:
        count_text = str(bin_count)
        if not isinstance(binning, IntervalBinning):
            count_text += " with that of other levels"
        if state.groups is not None:
            count_text += " in some groups"
        raise OptionError(
            f"cannot name the bins of {fitted_column.column!r}: it has {count_text}, besides those "
            f"of special codes and missing values, and labels has {len(custom_labels)}; "
            "give one for each"
        )
    bins = replace(fitted_column.bins, binning=binning.with_custom_labels(custom_labels))
    return _replace_bins(state, fitted_column, bins)


def _select_subgroups(state: ModelState, names: set[str]) -> tuple[SubgroupList, ...]:
    subgroup_lists = []
    for subgroup_list in state.subgroup_lists:
        subgroups = tuple(
            subgroup for subgroup in subgroup_list.subgroups if subgroup.indicator.column in names
        )
        if not subgroups:
            continue
        input_columns = dict.fromkeys(
            condition.column for subgroup in subgroups for condition in subgroup.conditions
        )
        subgroup_lists.append(
            subgroup_list._replace(subgroups=subgroups, searched_columns=tuple(input_columns))
        )
    return tuple(subgroup_lists)


def _build_refit_config(
    state: ModelState, column: str, methods: MethodList, options: dict[str, Any]
) -> FitConfig:
    keywords = _infer_fit_keywords(state, column)
    if counted_columns := state.columns_and_indicators:
        is_weighted = counted_columns[0].bins.statistics.row_counts is not None
        if is_weighted != (options["weights"] is not None):
            hint = (
                "with weights; name their column" if is_weighted else "without weights; pass none"
            )
            raise OptionError(
                f"cannot bin {column!r} unlike the rest: the model was counted {hint}"
            )
        if is_weighted:
            keywords["weight_type"] = _get_weight_type(state)
    keywords |= {name: value for name, value in options.items() if value is not None}

    config = FitConfig(methods={column: methods}, **keywords)
    if any(method.input_type == "multivariate" for method in config.explicit_methods):
        raise OptionError("subgroups are rules of several columns, not bins of one; use fit")
    return config


def _get_weight_type(state: ModelState) -> WeightType | None:
    """Return the type of the training weights, or None to infer it from the new weights."""
    # Format version 2 treated all weights as frequencies, after rescaling fractional ones.
    counts = state.columns_and_indicators[0].overall_bins.statistics.counts
    has_fraction = not np.array_equal(counts, counts.round())
    return None if has_fraction else state.weight_type


def _infer_fit_keywords(state: ModelState, column: str) -> dict[str, Any]:
    """Recover the keywords of `fit` that apply to `column` from a fitted model."""
    keywords: dict[str, Any] = {"encode": state.encode, "missing": state.missing}
    target = state.target
    if target is not None:
        keywords["target"] = target.name
        keywords["task"] = "regression" if target.labels is None else "classification"
        keywords["event"] = target.labels[-1] if target.labels and target.is_binary else None
    if state.groups is not None:
        keywords["by"] = state.groups.keys.columns
    # `column` is sorted last, so that its `closed` overrides that of the other columns.
    for fitted_column in sorted(state.columns, key=lambda fitted: fitted.column == column):
        binning = fitted_column.bins.binning
        if isinstance(binning, IntervalBinning):
            keywords["closed"] = binning.closed
        if fitted_column.column == column:
            keywords["special"] = _get_logical_special_codes(binning)
    return keywords


def _get_logical_special_codes(binning: Binning) -> list[Any]:
    codes = list(binning.special_codes)
    if codes and isinstance(binning, IntervalBinning) and not binning.dtype.is_integer():
        return binning.converter.to_logical_series(codes).to_list()
    return codes


def _check_same_classes_and_groups(state: ModelState, refitted: ModelState, column: str) -> None:
    if refitted.target != state.target:
        mismatch = "classes"
    elif (
        state.groups is not None
        and refitted.groups is not None
        and not state.groups.keys.equals(refitted.groups.keys)
    ):
        mismatch = "groups"
    else:
        return
    raise DataError(
        f"cannot bin {column!r}: this frame's {mismatch} are not the model's; "
        "pass the rows that the model was fitted on"
    )


def _get_editable_column(fitted_columns: Sequence[FittedColumn], verb: str) -> FittedColumn:
    """Return the only one of `fitted_columns` that outputs bins rather than rule indicators."""
    error_prefix = f"cannot {verb} the bins of {fitted_columns[0].column!r}"
    editable_columns = [fitted for fitted in fitted_columns if not fitted.method_config.criteria]
    if not editable_columns:
        raise OptionError(
            f"{error_prefix}: {fitted_columns[0].method} outputs rule indicators, not bins; "
            "call with_bins first"
        )
    if len(editable_columns) > 1:
        names = ", ".join(repr(fitted_column.method) for fitted_column in editable_columns)
        raise OptionError(f"{error_prefix}: several methods made them; pass method, one of {names}")
    return editable_columns[0]


def _build_group_mask(
    state: ModelState, binning: Binning, group: object, error_prefix: str
) -> BoolArray:
    """Mark the bins of `group`, or all bins if it is None."""
    if group is None:
        return np.ones(len(binning.segment_ids), dtype=bool)
    if state.groups is not None:
        group_index = state.groups.get_group_index(group)
        if group_index < len(state.groups):
            return np.equal(binning.segment_ids, group_index)
    raise OptionError(f"{error_prefix}: the model has no group {group!r}; see its table()")


def _build_bin_mask(
    selector: object, binning: Binning, state: ModelState, group_mask: BoolArray, error_prefix: str
) -> BoolArray:
    """Mark the bins in `group_mask` that have the output index `selector`, or are "missing"."""
    output_indices = binning.get_output_indices()
    output_indices[binning.get_null_bin_indices(state.missing)] = -1
    bin_mask = np.zeros_like(group_mask)
    if isinstance(selector, str) and selector == "missing":
        missing_targets = binning.merge_targets[binning.offsets[1:] - 1]
        bin_mask = np.isin(binning.merge_targets, missing_targets)
    elif isinstance(selector, Integral) and not isinstance(selector, bool):
        bin_mask = (output_indices == selector) & (output_indices >= 0)
    bin_mask &= group_mask
    if not bin_mask.any():
        raise OptionError(
            f"{error_prefix}: there is no bin {selector!r}; pass bin indices from 0 to "
            f"{output_indices[group_mask].max()}, as in table(), or 'missing'"
        )
    return bin_mask


def _check_adjacent(binning: IntervalBinning, selected_mask: BoolArray, error_prefix: str) -> None:
    bin_indices = np.intersect1d(np.flatnonzero(selected_mask), binning.regular_bin_indices)
    is_same_segment = np.diff(binning.segment_ids[bin_indices]) == 0
    is_before_gap = is_same_segment & (np.diff(bin_indices) > 1)
    if is_before_gap.any():
        skipped_bin = binning.get_output_indices()[bin_indices[is_before_gap.argmax()] + 1]
        raise OptionError(
            f"{error_prefix}: bin {skipped_bin} lies between them; merge only adjacent bins"
        )


def _replace_bins(state: ModelState, fitted_column: FittedColumn, bins: FittedBins) -> ModelState:
    bins.binning.check_labels(fitted_column.column)
    edited_column = fitted_column.with_bins(bins)
    _validate_state(replace(state, columns=(edited_column,)))
    columns = [edited_column if other is fitted_column else other for other in state.columns]
    return replace(state, columns=tuple(columns))


def _validate_state(state: ModelState) -> None:
    """Raise now any error that `transform` would raise later."""
    build_features(state, state.encode, state.schema)
