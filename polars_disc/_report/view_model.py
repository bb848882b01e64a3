"""The bins of one column, method and segment, prepared for charts and HTML tables."""

from collections.abc import Mapping
from itertools import batched
from typing import NamedTuple

import numpy as np

from polars_disc._binning.binning import IntervalBinning, format_level
from polars_disc._binning.encodings import compute_bin_woe_iv
from polars_disc._binning.state import FittedBins, FittedColumn, ModelState
from polars_disc._report.axis_labels import format_short_labels
from polars_disc._report.holdout import Holdout
from polars_disc._report.tables import BinTableRows, build_bin_rows
from polars_disc._report.text import format_outcomes, format_tail_rules
from polars_disc._utils.arrays import BoolArray, FloatArray


class SplitStatistics(NamedTuple):
    """The statistics of the training or the holdout rows, in each displayed bin."""

    name: str
    bins: FittedBins
    counts: FloatArray
    """Of shape (bin_count, class_count + 1). The last column counts the unlabeled rows."""
    metrics: dict[str, FloatArray]
    """As in the bin table, except that missing values always have a `woe` and an `iv`."""
    outcomes: FloatArray | None
    """The event rate of a binary target, or the mean of a continuous one."""


class ColumnViewModel:
    """The displayed bins of a segment: regular bins, special codes, and any missing values."""

    def __init__(
        self,
        state: ModelState,
        fitted_column: FittedColumn,
        segment_index: int,
        holdout: Holdout | None = None,
    ) -> None:
        self.state = state
        self.column = fitted_column.column
        self.method = fitted_column.method
        self.bins = fitted_column.bins.get_segment(segment_index)
        self.regular_bin_count = int(self.bins.binning.regular_bin_counts[0])
        self.has_intervals = isinstance(self.bins.binning, IntervalBinning)
        self.has_custom_labels = self.bins.binning.custom_labels is not None
        self.rules = format_tail_rules(self.column, self.bins, state)

        bins_by_split = {"training": self.bins}
        if holdout is not None:
            bins_by_split["holdout"] = holdout.get_bins(fitted_column, segment_index)
        self.splits = []
        for name, bins in bins_by_split.items():
            rows = build_bin_rows(bins, state, bins_by_split.values())
            self.splits.append(_build_split_statistics(name, bins, rows, state))
        # Every split displays the same bins.
        self._bin_indices = rows.bin_indices
        self.training = self.splits[0]

        self.is_significant_shift: BoolArray = np.zeros(len(self._bin_indices), bool)
        """Whether each bin differs significantly between the training and the holdout rows."""
        if holdout is not None:
            is_shifted = holdout.detect_shifts(fitted_column, segment_index)
            self.is_significant_shift = is_shifted[self._bin_indices]

    @property
    def has_holdout(self) -> bool:
        """Whether `splits` has a holdout after the training rows."""
        return len(self.splits) > 1

    @property
    def has_multiple_bins(self) -> bool:
        """Whether there are several regular bins, or several bins that have rows."""
        row_counts = sum(split.metrics["count"] for split in self.splits)
        return self.regular_bin_count > 1 or int(np.count_nonzero(row_counts)) > 1

    def format_labels(self) -> list[str]:
        """Format the labels as in the bin table."""
        return self._select_displayed(self.bins.binning.format_labels())

    def format_default_labels(self) -> list[str]:
        """Format the intervals or levels, ignoring any custom labels."""
        return self._select_displayed(self.bins.binning.with_custom_labels(None).format_labels())

    def format_short_labels(self) -> list[str]:
        """Format the labels with rounded cuts or fewer levels."""
        return self._select_displayed(format_short_labels(self.bins))

    def format_levels(self) -> list[list[str]]:
        """Format all training levels of each regular bin. Returns [] for intervals."""
        binning = self.bins.binning
        if isinstance(binning, IntervalBinning):
            return []
        return [list(map(format_level, levels)) for levels in binning.get_training_levels()]

    def format_outcomes(self) -> list[list[str]]:
        """Format the outcomes of each split to a common precision. Returns [] if there are none."""
        outcomes = []
        for split in self.splits:
            if split.outcomes is not None:
                outcomes += split.outcomes.tolist()
        texts = format_outcomes(outcomes, self.state.target)
        return list(map(list, batched(texts, len(self._bin_indices), strict=True)))

    def _select_displayed(self, labels: list[str]) -> list[str]:
        return [labels[bin_index] for bin_index in self._bin_indices]


def select_plottable_views(views: list[ColumnViewModel]) -> list[ColumnViewModel]:
    """Return the views of a column's methods that made several bins, or else the first view.

    Without cuts, all methods give the same chart.
    """
    return [view for view in views if view.regular_bin_count > 1] or views[:1]


def get_class_fractions(metrics: Mapping[str, FloatArray]) -> list[FloatArray]:
    """Return each class's fraction of the labeled rows in every bin."""
    return [values for name, values in metrics.items() if name.startswith("share_")]


def _build_split_statistics(
    name: str, bins: FittedBins, rows: BinTableRows, state: ModelState
) -> SplitStatistics:
    metrics = rows.metrics
    outcomes = metrics.get("mean")
    if state.target is not None and state.target.is_binary:
        # Missing values count as a bin, so that the IV terms sum to the column's importance.
        woe, iv = compute_bin_woe_iv(bins.binning, bins.statistics, "bin")
        metrics = metrics | {"woe": woe[rows.bin_indices], "iv": iv[rows.bin_indices]}
        outcomes = get_class_fractions(metrics)[-1]
    return SplitStatistics(name, bins, rows.counts, metrics, outcomes)
