"""Holdout rows counted in a model's bins, and tests of each bin against the training rows."""

import numpy as np
import polars as pl

from polars_disc._binning.encodings import aggregate_merged_bins
from polars_disc._binning.state import BinStatistics, FittedBins, FittedColumn, ModelState
from polars_disc._columns.weights import WeightColumn
from polars_disc._edit.recount import Recounter
from polars_disc._stats.two_sample import (
    compute_bin_fraction_p_values,
    compute_class_rate_p_values,
    compute_mean_p_values,
)
from polars_disc._utils.arrays import BoolArray, FloatArray
from polars_disc._utils.arrow import Frame, as_polars
from polars_disc.errors import DataError, OptionError

# Family-wise error rate over the bins of one segment, which one chart shows.
_ALPHA = 0.05


class Holdout:
    """A frame, counted in the bins of a model."""

    def __init__(
        self, state: ModelState, frame: pl.LazyFrame, weights: WeightColumn | None
    ) -> None:
        recounter = Recounter(state, frame, weights, needs_weight_type=True, with_target_std=True)
        self.state = recounter.recount()
        """The model with the statistics of the holdout rows."""
        self._target_stds = recounter.target_stds
        self._recounted_columns = dict(zip(state.columns, self.state.columns, strict=True))
        _check_has_rows(self.state)

    @staticmethod
    def from_frame(
        state: ModelState, frame: Frame | None, weights: WeightColumn | None
    ) -> Holdout | None:
        """Validate the arguments of `plot` or `report`. Return None if there is no holdout."""
        if frame is not None:
            return Holdout(state, as_polars(frame).lazy(), weights)
        if weights is not None:
            raise OptionError("weights are those of the holdout; give a holdout, or leave them out")
        return None

    def get_bins(self, fitted_column: FittedColumn, segment_index: int) -> FittedBins:
        """Return one segment of a trained column, with the statistics of the holdout rows."""
        return self._recounted_columns[fitted_column].bins.get_segment(segment_index)

    def detect_shifts(self, fitted_column: FittedColumn, segment_index: int) -> BoolArray:
        """Return whether each bin differs significantly between training and holdout rows.

        The test is of the class rates, of a continuous target's mean or, without a target, of the
        bin's fraction of the rows. It has a Bonferroni correction for the number of tests.
        """
        training = _get_effective_statistics(fitted_column.bins.get_segment(segment_index))
        holdout = _get_effective_statistics(self.get_bins(fitted_column, segment_index))
        counts = np.array([training.counts, holdout.counts])
        if self.state.target is None:
            p_values = compute_bin_fraction_p_values(counts.sum(axis=2))
        elif self.state.target.labels is None:
            means = np.array([training.means, holdout.means])
            stds = self._compute_merged_stds(fitted_column, segment_index)
            p_values = compute_mean_p_values(counts[..., 0], means, stds)
        else:
            p_values = compute_class_rate_p_values(counts[..., :-1])
        test_count = np.count_nonzero(~np.isnan(p_values))
        is_significant = (p_values * test_count < _ALPHA).reshape(len(p_values), -1)
        return np.asarray(is_significant.any(axis=1))

    def _compute_merged_stds(self, fitted_column: FittedColumn, segment_index: int) -> FloatArray:
        """Compute the target's standard deviation in each bin, with merged bins pooled."""
        segment_index %= len(fitted_column.bins)
        start, stop = fitted_column.bins.binning.offsets[segment_index : segment_index + 2]
        stds = self._target_stds[fitted_column][start:stop]

        bins = self.get_bins(fitted_column, segment_index)
        statistics = bins.statistics
        merged = aggregate_merged_bins(bins.binning, statistics)
        assert statistics.means is not None
        assert merged.means is not None
        nonempty_indices = np.flatnonzero(statistics.counts[:, 0])
        merge_targets = bins.binning.merge_targets[nonempty_indices]
        fractions = statistics.counts[nonempty_indices, 0] / merged.counts[merge_targets, 0]
        deviations = statistics.means[nonempty_indices] - merged.means[merge_targets]

        # The law of total variance. Unlike a sum of squares, `hypot` does not overflow.
        terms = np.sqrt(fractions) * np.hypot(stds[nonempty_indices], deviations)
        merged_stds = np.zeros(len(stds))
        np.hypot.at(merged_stds, merge_targets, terms)
        return merged_stds


def _check_has_rows(state: ModelState) -> None:
    if not state.columns_and_indicators:
        return
    counts = state.columns_and_indicators[0].overall_bins.statistics.counts
    condition = ""
    if state.target is not None:
        counts = counts[:, :-1]
        condition = f" with a value of {state.target.name!r}"
    if not counts.any():
        raise DataError(f"the holdout has no rows{condition}; use other rows, or leave it out")


def _get_effective_statistics(bins: FittedBins) -> BinStatistics:
    """Return the statistics after merges, with effective row counts instead of weights."""
    statistics = aggregate_merged_bins(bins.binning, bins.statistics)
    return statistics._replace(counts=statistics.compute_effective_counts(bins.binning))
