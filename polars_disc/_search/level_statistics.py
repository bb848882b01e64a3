"""Sum the target over each level of a categorical column, and sort the levels by it."""

from typing import NamedTuple

import numpy as np

from polars_disc._counting.value_counts import TARGET_SQUARES, TARGET_SUM, WEIGHT, ValueCounts
from polars_disc._search.association import AssociationTest
from polars_disc._search.candidates import BinSums
from polars_disc._search.padding import bucket_by_cost, gather_padded
from polars_disc._stats.entropy import sum_over_classes
from polars_disc._utils.arrays import (
    MIN_DENOMINATOR,
    RELATIVE_TOLERANCE,
    BoolArray,
    FloatArray,
    IndexArray,
    sum_by_index,
)
from polars_disc._utils.parallel import check_cancelled
from polars_disc._utils.ragged import argsort_codes, lengths_to_offsets, offsets_to_segment_ids

OTHER_LEVEL_CODE = -1
"""The code of the level that pools a segment's infrequent levels."""
_PRIOR_ROW_COUNT = 10
"""For sorting, a level's rate is shrunk toward the overall rate by this many rows."""


class LevelStatistics(NamedTuple):
    """The sums over each level of each segment, in ascending order of segment."""

    codes: IndexArray
    segment_ids: IndexArray
    class_counts: FloatArray
    """Effective counts, of shape (class_count, level_count)."""
    target_sums: FloatArray | None = None
    """None unless the target is continuous."""
    target_squares: FloatArray | None = None

    @staticmethod
    def from_counts(counts: ValueCounts, min_row_count: int) -> LevelStatistics:
        """Sum each level, and pool those below `min_row_count` as a segment's last level."""
        interleaved = counts.interleave_classes()
        levels = interleaved.unique_values
        row_counts = np.bincount(interleaved.inverse_indices, interleaved.weights)
        is_frequent = row_counts >= min_row_count * (1 - RELATIVE_TOLERANCE)
        frequent_levels = levels.filter_items(is_frequent)
        has_other_level = frequent_levels.lengths < levels.lengths
        offsets = lengths_to_offsets(frequent_levels.lengths + has_other_level)

        # Map each level to its index after pooling.
        frequent_indices = np.arange(len(frequent_levels.values))
        frequent_indices += (offsets - frequent_levels.offsets)[frequent_levels.parent_indices]
        pooled_indices = (offsets[1:] - 1)[levels.parent_indices]
        pooled_indices[is_frequent] = frequent_indices
        codes = np.full(offsets[-1], OTHER_LEVEL_CODE)
        codes[frequent_indices] = frequent_levels.values

        class_counts = sum_by_index(
            interleaved.class_codes * len(codes) + pooled_indices[interleaved.inverse_indices],
            interleaved.weights,
            counts.class_count * len(codes),
        )
        statistics = LevelStatistics(
            codes, offsets_to_segment_ids(offsets), class_counts.reshape(counts.class_count, -1)
        )
        if counts.cumulative_target_sums is None:
            return statistics
        return statistics._replace(
            target_sums=sum_by_index(pooled_indices, counts.get_value_sums(TARGET_SUM)),
            target_squares=sum_by_index(pooled_indices, counts.get_value_sums(TARGET_SQUARES)),
        )

    def gather(self, indices: IndexArray) -> LevelStatistics:
        """Return the levels at `indices`, without `target_squares`."""
        return LevelStatistics(
            self.codes[indices],
            self.segment_ids[indices],
            self.class_counts.take(indices, axis=1),
            None if self.target_sums is None else self.target_sums[indices],
        )

    def to_bin_sums(self) -> BinSums:
        """Return the sums with each level as one bin."""
        return BinSums(self.class_counts, self.target_sums, self.segment_ids)

    def to_value_counts(self, source_counts: ValueCounts) -> ValueCounts:
        """Return the counts of a numeric column whose values are the indices of these levels.

        `source_counts` are the counts that the levels were summed from.
        """
        segment_count = source_counts.segment_count
        class_count = len(self.class_counts)
        class_codes, level_indices = self.class_counts.nonzero()
        segment_ids = self.segment_ids[level_indices]
        order = argsort_codes(segment_ids, segment_count)
        sums = {WEIGHT: self.class_counts[class_codes, level_indices][order]}
        if self.target_sums is not None:
            sums[TARGET_SUM] = self.target_sums

        stratum_ids = segment_ids * class_count + class_codes
        stratum_lengths = np.bincount(stratum_ids, minlength=segment_count * class_count)
        offsets = lengths_to_offsets(stratum_lengths)
        return ValueCounts.from_sorted(
            level_indices[order], offsets, class_count, sums, source_counts.weight_units
        )


def argsort_levels(
    levels: LevelStatistics, test: AssociationTest, segment_mask: BoolArray
) -> IndexArray:
    """Return the order that sorts each segment's levels by their shrunken event rate or mean.

    With more than two classes, the levels of the segments in `segment_mask` are sorted along the
    first principal component of their class proportions. Ties keep their order.
    """
    row_counts = sum_over_classes(levels.class_counts)
    segment_ids = levels.segment_ids
    if levels.target_sums is not None:
        # Standardized, so that the tolerance below does not depend on the target's unit.
        variances = test.compute_residual_variance(np.zeros(1), np.zeros(1, np.intp), segment_ids)
        residuals = levels.target_sums - row_counts * test.means[segment_ids]
        residuals /= np.sqrt(variances)
    else:
        class_fractions = (test.class_totals / test.row_counts).take(segment_ids, axis=1)
        class_residuals = levels.class_counts - row_counts * class_fractions
        # The last class with rows, which is the event if there are two.
        last_classes = len(class_residuals) - 1 - (test.class_totals[::-1] > 0).argmax(axis=0)
        residuals = class_residuals[last_classes[segment_ids], np.arange(len(segment_ids))]
        is_multiclass = segment_mask & (test.class_counts > 2)
        _project_residuals(class_residuals, row_counts, segment_ids, is_multiclass, out=residuals)

    shrunken_deviations = residuals / (row_counts + _PRIOR_ROW_COUNT)
    return np.lexsort(((shrunken_deviations / RELATIVE_TOLERANCE).round(), segment_ids))


def _project_residuals(
    class_residuals: FloatArray,
    row_counts: FloatArray,
    segment_ids: IndexArray,
    segment_mask: BoolArray,
    out: FloatArray,
) -> None:
    """Project each level's residuals onto its segment's first principal component.

    `class_residuals` are observed minus expected counts, of shape (class_count, level_count). Only
    the levels of the segments in `segment_mask` are written to `out`.
    """
    class_count = len(class_residuals)
    offsets = segment_ids.searchsorted(np.arange(len(segment_mask) + 1))
    starts = offsets[:-1][segment_mask]
    lengths = np.diff(offsets)[segment_mask]
    for bucket in bucket_by_cost(np.zeros_like(lengths), class_count * (lengths + class_count)):
        check_cancelled()
        stops = starts[bucket] + lengths[bucket]
        level_indices = gather_padded(np.arange(len(row_counts)), starts[bucket], stops)
        is_level = np.arange(level_indices.shape[1]) < lengths[bucket, None]
        residuals = class_residuals.T[level_indices]
        # This scaling gives the row-weighted covariance of the class proportions.
        scales = is_level / np.sqrt(np.maximum(row_counts[level_indices], MIN_DENOMINATOR))
        components = _compute_first_components(residuals * scales[..., None])
        out[level_indices] = (residuals @ components[..., None])[..., 0]


def _compute_first_components(matrices: FloatArray) -> FloatArray:
    """Compute the first principal component of each matrix of shape (level_count, class_count)."""
    components: FloatArray = np.linalg.eigh(matrices.swapaxes(1, 2) @ matrices)[1][..., -1]
    # The sign of an eigenvector is arbitrary, so make its largest loading positive.
    largest_indices = abs(components).round(9).argmax(axis=1)
    components *= np.sign(components[np.arange(len(components)), largest_indices])[:, None]
    return components
