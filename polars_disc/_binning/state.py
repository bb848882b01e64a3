"""The fitted state of a model, from which its outputs, reports and saved form are derived."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_disc._binning.binning import Binning
from polars_disc._binning.rules import Condition, Rule, concat_tail_rules, gather_tail_rules
from polars_disc._columns.groups import Groups
from polars_disc._columns.selectors import check_column_exists
from polars_disc._columns.target import Target
from polars_disc._search.result import TailRules
from polars_disc._search.tails import compute_entropy_bits
from polars_disc._utils.arrays import AnyArray, BoolArray, FloatArray, IndexArray
from polars_disc._utils.ragged import RaggedArray, get_item_indices, reduce_segments
from polars_disc._utils.validation import check_argument, is_number
from polars_disc.errors import OptionError, Parameter
from polars_disc.methods import Method
from polars_disc.typing import Encoding, Missing, WeightType


class BinStatistics(NamedTuple):
    """Statistics of the training rows in each bin of a binning, before merges."""

    counts: FloatArray
    """Weighted counts of shape (bin_count, class_count + 1). The last column is unlabeled rows."""
    row_counts: FloatArray | None
    """Unweighted count of each bin; None without weights."""
    means: FloatArray | None
    """Mean of a continuous target in each bin; NaN without a labeled row."""
    centers: AnyArray | None
    """Mean finite value of each regular bin: a float, or a temporal column's physical value."""
    min_max: RaggedArray | None
    """Each segment's finite minimum and maximum. If it has none, its `centers` are undefined."""
    mean_weights: FloatArray | None = None
    """Mean sampling weight of each class, of shape (segment_count, class_count + 1)."""
    effective_weights: FloatArray | None = None
    """Sampling weight of one effective row, Σw² / Σw, in the shape of `mean_weights`."""

    @staticmethod
    def concat(items: Sequence[BinStatistics]) -> BinStatistics:
        """Concatenate the statistics of several binnings."""

        def concat_field(values: Sequence[Any]) -> Any:
            if isinstance(values[0], RaggedArray):
                return RaggedArray.concat(values)
            return None if values[0] is None else np.concatenate(values)

        return BinStatistics._make(map(concat_field, zip(*items, strict=True)))

    def gather_segments(self, segment_ids: IndexArray, bin_indices: IndexArray) -> BinStatistics:
        """Return the statistics of some segments, whose bins are at `bin_indices`."""

        def gather_rows(values: AnyArray | None, indices: IndexArray) -> Any:
            return None if values is None else values[indices]

        return BinStatistics(
            counts=self.counts[bin_indices],
            row_counts=gather_rows(self.row_counts, bin_indices),
            means=gather_rows(self.means, bin_indices),
            centers=gather_rows(self.centers, bin_indices),
            min_max=None if self.min_max is None else self.min_max.gather_sublists(segment_ids),
            mean_weights=gather_rows(self.mean_weights, segment_ids),
            effective_weights=gather_rows(self.effective_weights, segment_ids),
        )

    def compute_row_counts(self, binning: Binning) -> FloatArray:
        """Return `counts` with each class's sampling weights rescaled to a mean of 1."""
        if self.mean_weights is None:
            return self.counts
        return self.counts / self.mean_weights[binning.segment_ids]

    def compute_effective_counts(self, binning: Binning) -> FloatArray:
        """Return `counts` rescaled to each class's effective sample size, for hypothesis tests."""
        if self.effective_weights is None:
            return self.counts
        return self.counts / self.effective_weights[binning.segment_ids]


NO_STATISTICS = BinStatistics(np.zeros((0, 0)), None, None, None, None)
"""Placeholder for statistics that were not computed."""


def compute_bin_means(statistics: BinStatistics) -> FloatArray:
    """Compute each bin's target mean or rate of the last class; NaN without a labeled row."""
    if statistics.means is not None:
        return statistics.means
    class_counts = statistics.counts[:, :-1]
    labeled_counts = class_counts.sum(axis=1)
    # Summing a slice also covers a model without a target, which has no class column.
    event_counts = class_counts[:, -1:].sum(axis=1)
    rates: FloatArray = event_counts / np.where(labeled_counts > 0, labeled_counts, np.nan)
    return rates


@dataclass(frozen=True, eq=False)
class FittedBins:
    """The binning, statistics and rules of one or more segments, in flat arrays."""

    binning: Binning
    statistics: BinStatistics
    notes: AnyArray
    """For each segment, the reason why it has no cut or fewer bins than requested; or None."""
    tail_rules: TailRules | None = None

    def __len__(self) -> int:
        """Return the number of segments."""
        return len(self.notes)

    def get_segment(self, segment_index: int) -> FittedBins:
        """Return one segment. A negative index counts from the end."""
        if len(self) == 1:
            return self
        return self.gather_segments(np.array([segment_index % len(self)]))

    def gather_segments(self, segment_ids: IndexArray) -> FittedBins:
        """Return one or more segments, in any order and possibly repeated."""
        bin_indices = get_item_indices(self.binning.offsets, segment_ids)
        tail_rules = None
        if self.tail_rules is not None:
            tail_rules = gather_tail_rules(self.tail_rules, self.binning, segment_ids)
        return FittedBins(
            self.binning.gather_segments(segment_ids),
            self.statistics.gather_segments(segment_ids, bin_indices),
            self.notes[segment_ids],
            tail_rules,
        )

    @staticmethod
    def concat(items: Sequence[FittedBins]) -> FittedBins:
        """Concatenate segments that were fitted with one method on one dtype."""
        if len(items) == 1:
            return items[0]
        binnings: list[Any] = [bins.binning for bins in items]
        return FittedBins(
            binnings[0].append_segments(binnings[1:]),
            BinStatistics.concat([bins.statistics for bins in items]),
            np.concatenate([bins.notes for bins in items]),
            concat_tail_rules([bins.tail_rules for bins in items], binnings),
        )

    def has_multiple_bins(self, missing: Missing) -> BoolArray:
        """Return whether each segment has several regular bins, or rows in several bins."""
        binning = self.binning
        has_rows = self.statistics.counts.sum(axis=1) > 0
        if missing == "null":
            has_rows[binning.missing_bin_indices] = False
        nonempty_bin_counts = reduce_segments(np.add, has_rows, binning.offsets, dtype=np.intp)
        return (binning.regular_bin_counts > 1) | (nonempty_bin_counts > 1)


class MethodConfig(NamedTuple):
    """The class name and parameters of a method, as JSON values."""

    method: str
    """Name of the class."""
    values: dict[str, Any]
    """Value of each parameter."""
    criteria: tuple[str, ...] = ()
    """Criteria by which a rule can qualify; empty unless the outputs are rule indicators."""

    @staticmethod
    def from_method(method: Method) -> MethodConfig:
        """Describe `method`. A value that JSON lacks, such as a date, is stored as its `repr`."""
        values = {
            field.name: _to_json_value(getattr(method, field.name)) for field in fields(method)
        }
        return MethodConfig(type(method).__name__, values, tuple(method.criteria))

    def is_subset_of(self, other: MethodConfig) -> bool:
        """Return whether `other` is the same method, apart from parameters added later."""
        return self.method == other.method and self.values.items() <= other.values.items()


def _to_json_value(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_to_json_value(item) for item in value]
    is_finite_float = isinstance(value, float) and is_number(value)
    return value if is_finite_float or isinstance(value, str | int | None) else repr(value)


class FittedColumn:
    """The bins of one column and method: a segment per group, and a last one for all rows.

    Parameters
    ----------
    column
        Name of the input column.
    method
        Name of the method, numbered if it was used more than once, as in `kmeans_2`.
    method_config
        Class name and parameters of the method.
    bins
        The fitted segments.
    has_output
        Whether `transform` adds columns for it.
    segment_ids
        If `bins` holds the segments of several columns, those of this column.
    """

    def __init__(
        self,
        column: str,
        method: str,
        method_config: MethodConfig,
        bins: FittedBins,
        has_output: bool,
        segment_ids: IndexArray | None = None,
    ) -> None:
        self.column = column
        self.method = method
        self.method_config = method_config
        self.has_output = has_output
        # One attribute, so that another thread never sees gathered bins with the old segment ids.
        self._bins_and_segment_ids = (bins, segment_ids)

    @property
    def bins(self) -> FittedBins:
        """Segments of this column, which are gathered on first access."""
        bins, segment_ids = self._bins_and_segment_ids
        if segment_ids is not None:
            bins = bins.gather_segments(segment_ids)
            self._bins_and_segment_ids = (bins, None)
        return bins

    def with_bins(self, bins: FittedBins) -> FittedColumn:
        """Return a copy with other bins."""
        return FittedColumn(self.column, self.method, self.method_config, bins, self.has_output)

    @property
    def overall_bins(self) -> FittedBins:
        """The segment that was fitted on all rows."""
        return self.bins.get_segment(-1)

    @property
    def dtype(self) -> pl.DataType:
        """Dtype of the column in training."""
        bins, _ = self._bins_and_segment_ids
        return bins.binning.dtype

    @property
    def name(self) -> str:
        """Name of the output column, or the prefix of several."""
        return f"{self.column}_{self.method}"


class Subgroup(NamedTuple):
    """The rows that satisfy a conjunction of conditions."""

    conditions: tuple[Condition, ...]
    class_code: int | None
    """The overrepresented class; None for a continuous target."""
    p_value: float | None
    """Adjusted for the search on the training rows, and so None after a recount."""
    indicator: FittedColumn
    """Statistics of its Boolean column. Bin 0 has the rows inside, and bin 1 those outside."""

    def to_rule(self) -> Rule:
        """Return the conditions and class, with the metrics of the counted rows."""
        return Rule(self.conditions, self.class_code, self.compute_metrics())

    def compute_metrics(self) -> dict[str, float | None]:
        """Compute the metrics of `rules()` from the labeled rows.

        `mean` and `overall_mean` are the rate of the class, or the mean of a continuous target.
        """
        statistics = self.indicator.bins.statistics
        class_counts = statistics.counts[:2, :-1]
        row_counts = class_counts.sum(axis=1)
        if self.class_code is None:
            means = np.nan_to_num(compute_bin_means(statistics)[:2])
        else:
            means = class_counts[:, self.class_code] / np.where(row_counts > 0, row_counts, 1)
        inside_count = float(row_counts[0])
        fractions = row_counts / (row_counts.sum() or 1)
        inside_mean = float(means[0]) if inside_count else None
        overall_mean = float(means @ fractions)

        metrics = {"rows": inside_count, "support": float(fractions[0]), "p_value": self.p_value}
        if self.class_code is not None:
            metrics["hits"] = class_counts[0, self.class_code]
            metrics["entropy"] = compute_entropy_bits(class_counts[:1].T)[0]
            metrics["lift"] = (inside_mean or 0.0) / (overall_mean or 1)
        return metrics | {"mean": inside_mean, "overall_mean": overall_mean}


class SubgroupList(NamedTuple):
    """The subgroups that one search found, best first."""

    method: str
    method_config: MethodConfig
    searched_columns: tuple[str, ...]
    subgroups: tuple[Subgroup, ...]


@dataclass(frozen=True, eq=False)
class ModelState:
    """Everything that a fitted model stores."""

    columns: tuple[FittedColumn, ...]
    target: Target | None
    groups: Groups | None
    encode: Encoding
    missing: Missing
    replace: bool
    skipped_columns: tuple[str, ...] = ()
    """Columns to which no method applied, if the user did not select any."""
    subgroup_lists: tuple[SubgroupList, ...] = ()
    weight_type: WeightType | None = None
    """None without weights, or if they were integers and the result did not depend on the type."""

    @property
    def subgroups(self) -> list[Subgroup]:
        """Subgroups of all searches."""
        return [subgroup for search in self.subgroup_lists for subgroup in search.subgroups]

    @property
    def columns_and_indicators(self) -> list[FittedColumn]:
        """Everything that has statistics: the fitted columns, then each subgroup's indicator."""
        indicators = [subgroup.indicator for subgroup in self.subgroups]
        return [*self.columns, *indicators]

    @property
    def input_columns(self) -> list[str]:
        """Unique names of the columns that were binned or searched for subgroups."""
        names = [fitted_column.column for fitted_column in self.columns]
        for subgroup_list in self.subgroup_lists:
            names += subgroup_list.searched_columns
        return list(dict.fromkeys(names))

    @property
    def schema(self) -> dict[str, pl.DataType]:
        """Training dtypes of the group columns, the subgroups' columns and the binned columns."""
        schema = {} if self.groups is None else dict(self.groups.keys.schema)
        for subgroup in self.subgroups:
            for condition in subgroup.conditions:
                schema[condition.column] = condition.binning.dtype
        for fitted_column in self.columns:
            schema[fitted_column.column] = fitted_column.dtype
        return schema

    @property
    def output_columns(self) -> list[FittedColumn]:
        """Fitted columns for which `transform` adds columns."""
        return [fitted_column for fitted_column in self.columns if fitted_column.has_output]

    def get_segment_index(self, group: object) -> int:
        """Return the segment of a group key. None selects the segment of all rows."""
        if group is None:
            return -1
        if self.groups is None:
            raise OptionError(
                t"this model has no groups; fit it with {Parameter('by')}, or leave group out"
            )
        return self.groups.get_group_index(group)

    def find_fitted_columns(
        self, column: str | None, method: str | Method | None
    ) -> list[FittedColumn]:
        """Return the fitted columns that match a column name and a method. None matches any."""
        candidates = list(self.columns)
        if column is not None:
            column_names = dict.fromkeys(candidate.column for candidate in candidates)
            check_column_exists(column, column_names, "binned column")
            candidates = [candidate for candidate in candidates if candidate.column == column]
        if method is None:
            return candidates

        check_argument(isinstance(method, str | Method), "method", method, "a method or its name")
        if isinstance(method, str):
            matches = [candidate for candidate in candidates if candidate.method == method]
        else:
            config = MethodConfig.from_method(method)
            matches = [
                candidate
                for candidate in candidates
                if candidate.method_config.is_subset_of(config)
            ]
        if not matches:
            choices = ", ".join(dict.fromkeys(repr(candidate.method) for candidate in candidates))
            raise OptionError(f"this model was not fitted with {method!r}; choose among {choices}")
        return matches
