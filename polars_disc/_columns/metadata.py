"""Convert the auxiliary columns to NumPy arrays, once for all binned columns.

Expression callbacks use this module, so it must not run a query.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_disc._columns.auxiliary import (
    COUNT,
    CUMULATIVE_COUNT,
    FOLD,
    LABEL,
    MAX_FOLDS,
    SQUARED_WEIGHT,
    TARGET_SQUARES_COLUMN,
    TARGET_SUM_COLUMN,
    WEIGHT,
    AuxiliaryColumns,
)
from polars_disc._columns.factorize import factorize_rows, get_null_mask
from polars_disc._columns.groups import MAX_GROUPS, Groups
from polars_disc._columns.target import MAX_CLASSES, Target, TaskRule, is_continuous
from polars_disc._columns.target_scaler import (
    TargetScaler,
    compute_weighted_moments,
    subtract_offset,
)
from polars_disc._columns.weights import WeightSummary, round_down_to_power_of_two
from polars_disc._utils.arrays import AnyArray, BoolArray, FloatArray
from polars_disc.errors import DataError, Parameter
from polars_disc.typing import WeightType

_LABEL_SAMPLE_SIZE = 64


class SufficientStatistics(NamedTuple):
    """The terms that each row adds to the sums of its bin. Each has shape (row_count,)."""

    weights: FloatArray | None
    """w. None if every weight is 1."""
    row_counts: FloatArray | None
    """The number of input rows. None without weights, since `weights` then counts the rows."""
    target_sums: FloatArray | None = None
    """w * y, where y is the scaled target. None unless the target is continuous."""
    target_squares: FloatArray | None = None
    """w * y**2. None unless the target is continuous."""
    squared_weights: FloatArray | None = None
    """w**2. None unless there are sampling weights."""


class RowMetadata:
    """The class, group, fold and weight of each row of a table.

    The table holds either input rows or aggregated rows, which each represent `COUNT` input rows.
    Codes follow the sort order of the values, so all tables of the same data get the same codes.

    Parameters
    ----------
    table
        The auxiliary columns, by internal name.
    row_count
        The height of `table`, which may have no columns.
    auxiliary_columns
        The original names and the options of the auxiliary columns.
    target_scaler
        If given, the target is continuous, and `table` has its sums on this scale.
    weight_summary
        If given, `table` has the sums of the weights, which this summarizes.
    all_groups
        If true, keep groups whose total weight is zero, and do not enforce `MAX_GROUPS`.
    """

    weight_type: WeightType | None = None
    """None without weights, or if they are integers and the result does not depend on the type."""
    has_weight: BoolArray | None = None
    """Which rows have a positive weight. None if all do."""
    cumulative_counts: FloatArray | None = None
    """The cumulative sum of `COUNT`, if the query plan has computed it."""

    groups: Groups | None = None
    group_codes: AnyArray | None = None
    """Each row's index in `groups`."""
    fold_keys: pl.Series | None = None
    fold_codes: AnyArray | None = None
    """Each row's index in `fold_keys`."""

    target: Target | None = None
    class_codes: AnyArray | None = None
    """Each row's class index, or `target.class_count` if it is unlabeled.

    A continuous target counts as one class.
    """

    _row_counts: FloatArray | None = None
    """The number of input rows that each aggregated row represents."""
    _target_moments: tuple[FloatArray, FloatArray] | None = None
    """The terms w * y and w * y**2 of a continuous target, on the scale of each row's group."""

    def __init__(
        self,
        table: Mapping[str, pl.Series],
        row_count: int,
        auxiliary_columns: AuxiliaryColumns,
        target_scaler: TargetScaler | None = None,
        weight_summary: WeightSummary | None = None,
        *,
        all_groups: bool = False,
    ) -> None:
        self.row_count = row_count
        self.target_scaler = target_scaler
        self.is_weighted = auxiliary_columns.weights is not None
        if COUNT in table:
            self._row_counts = _to_float_array(table[COUNT])
        if CUMULATIVE_COUNT in table:
            self.cumulative_counts = _to_float_array(table[CUMULATIVE_COUNT])
        self._weights = self._row_counts

        # The groups depend on the weights, and a continuous target depends on both.
        if auxiliary_columns.weights is not None:
            self._read_weights(table, auxiliary_columns.weights, auxiliary_columns, weight_summary)
        if auxiliary_columns.by:
            self._read_groups(table, auxiliary_columns, all_groups=all_groups)
        if FOLD in table:
            self._read_folds(table[FOLD])
        if auxiliary_columns.target is not None:
            self._read_target(table, auxiliary_columns.target, auxiliary_columns)
        if self.weight_type == "sampling":
            self.weight_scales = self._compute_weight_scales()

    @property
    def group_count(self) -> int:
        """The number of groups, which is 1 without `by`."""
        return 1 if self.groups is None else len(self.groups)

    @property
    def fold_count(self) -> int:
        """The number of folds, which is 1 without `folds`."""
        return 1 if self.fold_keys is None else len(self.fold_keys)

    @property
    def strata_per_segment(self) -> int:
        """One stratum for each class and one for the unlabeled rows, or 1 without a target."""
        return 1 if self.target is None else self.target.class_count + 1

    @property
    def _group_indexer(self) -> AnyArray | int:
        """An index into per-group arrays whose result broadcasts over the rows."""
        return 0 if self.group_codes is None else self.group_codes

    def compute_sufficient_statistics(self, *, by_group: bool) -> SufficientStatistics:
        """Compute each row's terms, on the scale of its group if `by_group`, else of all rows."""
        target_moments = self._target_moments
        if self.target_scaler and self.groups and not by_group:
            target_moments = self._rescale_target_moments()
        target_sums, target_squares = target_moments or (None, None)

        row_counts = None
        if self.is_weighted:
            row_counts = np.ones(self.row_count) if self._row_counts is None else self._row_counts
        if self._weights is None or self.weight_type != "sampling":
            return SufficientStatistics(self._weights, row_counts, target_sums, target_squares)

        weight_scale = self.weight_scales[self._group_indexer if by_group else -1]
        # The squares were scaled by the largest weight of all groups. Rescaling their square roots
        # avoids squaring the ratio of the two scales, which could overflow.
        weight_norms = np.sqrt(self._squared_weights) * self._squared_weight_scale / weight_scale
        return SufficientStatistics(
            weights=self._weights / weight_scale,
            row_counts=row_counts,
            target_sums=None if target_sums is None else target_sums / weight_scale,
            target_squares=None if target_squares is None else target_squares / weight_scale,
            squared_weights=weight_norms**2,
        )

    def _rescale_target_moments(self) -> tuple[FloatArray, FloatArray]:
        """Convert the target moments from the scale of each group to the scale of all rows."""
        assert self.target_scaler is not None
        assert self._target_moments is not None
        group_scaler = self.target_scaler
        global_scaler = group_scaler.merge_groups()
        # A constant group has an arbitrary scale, which the minimum keeps from overflowing.
        group_slopes = np.minimum(group_scaler.scales, global_scaler.scales) / global_scaler.scales
        group_shifts = (group_scaler.minimum - global_scaler.minimum) / global_scaler.scales

        # Substitute `slope * y + shift` for y in the sums of w * y and w * y**2.
        sums, squares = self._target_moments
        slope = group_slopes[self._group_indexer]
        shift = group_shifts[self._group_indexer]
        weights = 1.0 if self._weights is None else self._weights
        is_labeled = self.class_codes == 0
        weighted_shift = shift * is_labeled * weights
        rescaled_squares = slope * (slope * squares + 2 * shift * sums) + shift * weighted_shift
        return slope * sums + weighted_shift, rescaled_squares

    def _read_weights(
        self,
        table: Mapping[str, pl.Series],
        name: str,
        auxiliary_columns: AuxiliaryColumns,
        summary: WeightSummary | None,
    ) -> None:
        """Set `weight_type`, `has_weight` and each row's total weight."""
        weights = _to_float_array(table[WEIGHT])
        # Without a summary, the weights are not summed: each applies to `COUNT` input rows.
        repeat_counts = self._row_counts if summary is None else None
        if summary is None:
            summary = _summarize_weight_array(name, weights, repeat_counts)
        self.weight_type = summary.resolve_type(
            name, auxiliary_columns.weight_type, is_required=auxiliary_columns.needs_weight_type
        )
        self._weights = weights if repeat_counts is None else weights * repeat_counts
        self.has_weight = None if weights.all() else weights > 0

        if self.weight_type == "sampling":
            self._squared_weight_scale = summary.scale
            if SQUARED_WEIGHT in table:
                self._squared_weights = _to_float_array(table[SQUARED_WEIGHT])
            else:
                self._squared_weights = (weights / summary.scale) * (self._weights / summary.scale)

    def _read_groups(
        self,
        table: Mapping[str, pl.Series],
        auxiliary_columns: AuxiliaryColumns,
        *,
        all_groups: bool,
    ) -> None:
        """Set `groups` and `group_codes`."""
        by = auxiliary_columns.by
        codes, unique_keys = factorize_rows(
            [table[name] for name in auxiliary_columns.group_key_names]
        )
        if not all_groups and len(unique_keys[0]) > MAX_GROUPS:
            raise DataError(
                t"{Parameter('by', list(by))} makes more than {MAX_GROUPS:,} groups, "
                t"so it is probably an ID; group by coarser columns"
            )
        if not all_groups and self.has_weight is not None:
            # Drop the groups of zero weight. Their rows get a valid code, but are never counted.
            group_has_weight = np.bincount(codes, self.has_weight) > 0
            codes = (group_has_weight.cumsum() - 1).clip(min=0)[codes]
            unique_keys = [keys[group_has_weight.nonzero()[0]] for keys in unique_keys]
        key_columns = [keys.alias(name) for keys, name in zip(unique_keys, by, strict=True)]
        self.groups = Groups(pl.DataFrame(key_columns))
        self.group_codes = codes

    def _read_folds(self, folds: pl.Series) -> None:
        """Set `fold_keys` and `fold_codes`."""
        self.fold_codes, [self.fold_keys] = factorize_rows([folds])
        if len(self.fold_keys) > MAX_FOLDS:
            raise DataError(
                t"{Parameter('folds'):name} has more than {MAX_FOLDS} keys; "
                t"pass a column with fewer, or a number of folds"
            )
        if self.fold_keys.null_count():
            raise DataError(
                t"{Parameter('folds'):name} is null in some rows; give every row a fold"
            )

    def _read_target(
        self, table: Mapping[str, pl.Series], name: str, auxiliary_columns: AuxiliaryColumns
    ) -> None:
        """Set `target` and `class_codes`, and the scaler and moments of a continuous target."""
        labels = table[LABEL]
        if self.target_scaler or _is_sample_continuous(labels, auxiliary_columns.task):
            inferred_target = Target(name, None)
        else:
            self.class_codes, [unique_labels] = factorize_rows([labels])
            # `infer` needs `MAX_CLASSES + 1` labels to detect too many, and one more may be null.
            first_labels = unique_labels.head(MAX_CLASSES + 2).to_list()
            class_labels = [label for label in first_labels if label is not None]
            inferred_target = Target.infer(name, class_labels, auxiliary_columns.task)

        self.target = inferred_target.with_event(auxiliary_columns.event)
        if self.target.labels is None:
            self._read_continuous_target(table, name)
        elif self.class_codes is not None and self.target != inferred_target:
            # `with_event` has reordered the classes, or added one.
            new_codes = [self.target.labels.index(label) for label in inferred_target.labels or ()]
            new_codes.append(self.target.class_count)  # The code of unlabeled rows.
            self.class_codes = np.array(new_codes, np.uint8).take(self.class_codes)

    def _read_continuous_target(self, table: Mapping[str, pl.Series], name: str) -> None:
        labels = table[LABEL]
        is_unlabeled = get_null_mask(labels)
        self.class_codes = is_unlabeled.view(np.uint8)
        if self.target_scaler:
            target_sums = _to_float_array(table[TARGET_SUM_COLUMN])
            self._target_moments = (target_sums, _to_float_array(table[TARGET_SQUARES_COLUMN]))
            return

        scaler = TargetScaler.from_series(name, labels, self.group_codes, max(self.group_count, 1))
        self.target_scaler = scaler
        minimum = scaler.minimum[self._group_indexer]
        # An unlabeled row gets its group's minimum, which scales to 0.
        values = np.where(is_unlabeled, minimum, subtract_offset(labels, scaler.offset).to_numpy())
        weights = 1.0 if self._weights is None else self._weights
        self._target_moments = compute_weighted_moments(
            values, minimum, scaler.scales[self._group_indexer], weights
        )

    def _compute_weight_scales(self) -> FloatArray:
        """Return a power of two near the mean weight of each group, and last of all rows."""
        assert self._weights is not None
        codes = np.zeros(self.row_count, np.intp) if self.group_codes is None else self.group_codes
        group_weights = np.bincount(codes, self._weights, self.group_count)
        group_row_counts = np.bincount(codes, self._row_counts, self.group_count)
        total_weights = np.append(group_weights, group_weights.sum())
        row_counts = np.append(group_row_counts, group_row_counts.sum())
        return round_down_to_power_of_two(total_weights / np.maximum(row_counts, 1))


def _is_sample_continuous(labels: pl.Series, task: TaskRule) -> bool:
    """Return whether the first rows show a continuous target, which saves factorizing it."""
    sample = labels.head(_LABEL_SAMPLE_SIZE).to_list() if labels.dtype.is_numeric() else []
    return is_continuous(set(sample) - {None}, task)


def _summarize_weight_array(
    name: str, weights: FloatArray, row_counts: FloatArray | None
) -> WeightSummary:
    if not len(weights):
        return WeightSummary(maximum=0.0, total=0.0, has_fraction=False)
    [summary] = WeightSummary.from_segments(name, weights, np.array([0, len(weights)]), row_counts)
    return summary


def _to_float_array(column: pl.Series) -> FloatArray:
    return column.to_numpy().astype(np.float64, copy=False)
