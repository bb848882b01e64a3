"""The value of each bin under each encoding.

Expression callbacks call these functions, so none of them may run a Polars query.
"""

import numpy as np
import polars as pl

from polars_disc._binning.binning import Binning, IntervalBinning
from polars_disc._binning.state import BinStatistics, compute_bin_means
from polars_disc._columns.dtypes import DtypeConverter
from polars_disc._columns.target import Target
from polars_disc._stats.woe import compute_woe_iv
from polars_disc._utils.arrays import BoolArray, FloatArray, IndexArray, concatenate_ranges
from polars_disc._utils.ragged import reduce_segments
from polars_disc._utils.validation import check_choice, get_choices
from polars_disc.errors import ColumnError, OptionError, Parameter
from polars_disc.typing import Encoding, Missing, Side

STRING_ENCODINGS = ("label", "range")
SINGLE_COLUMN_ENCODINGS = ("index", *STRING_ENCODINGS, "bounds", "woe", "mean", "center")
"""Encodings that give one column for any number of bins, as expressions and groups require."""
TARGET_ENCODINGS = ("woe", "mean")
"""The encodings whose values are statistics of the target."""
STATISTIC_ENCODINGS = (*TARGET_ENCODINGS, "center")
"""Encodings that need the bin statistics in addition to the binning."""

_NULL_INDEX = -1
"""The index for which `_gather_or_null` returns null."""


def check_encoding(encode: Encoding, context: Parameter | str | None = None) -> None:
    """Raise `OptionError` if `encode` is unknown, or is not supported in `context`.

    `context` is `Parameter("by")`, `Parameter("folds")`, or a phrase that names an expression.
    """
    check_choice("encode", encode, get_choices(Encoding))
    if context is None:
        return
    supported_encodings = list(SINGLE_COLUMN_ENCODINGS)
    if isinstance(context, str):
        reason = "it gives one column; use augment"
    elif context == Parameter("folds"):
        reason = "the bins differ between folds"
        supported_encodings.remove("index")
    else:
        reason = "the bins differ between groups"
    if encode not in supported_encodings:
        raise OptionError(
            t"{Parameter('encode', encode)} cannot be used with {context}, because {reason}; "
            t"use one of {', '.join(map(repr, supported_encodings))}"
        )


def check_encoding_target(encode: Encoding, target: Target | None) -> None:
    """Raise `OptionError` unless the target is binary for "woe", or also continuous for "mean"."""
    if encode not in TARGET_ENCODINGS:
        return
    hint = t"use another target or encoding"
    if target is None:
        problem = "there is none"
    elif target.class_count > 2 or (encode == "woe" and target.labels is None):
        problem = f"{target.name!r} {target.type_description}"
        if encode == "mean" and target.is_numeric:
            hint = t"pass {Parameter('task', 'regression')} to treat it as continuous"
    else:
        return
    requirement = "a target with two classes"
    if encode == "mean":
        requirement += " or a continuous one"
    raise OptionError(t"{Parameter('encode', encode)} needs {requirement}, and {problem}; {hint}")


def check_categorical_encoding(encode: Encoding, column: str) -> None:
    """Raise `ColumnError` if `encode` is defined only for intervals."""
    if encode in ("bounds", "center"):
        raise ColumnError(
            t"cannot use {Parameter('encode', encode)} for {column!r}, whose bins are sets of "
            t"levels; exclude the column, or use an encoding such as 'label'"
        )


def get_encoded_dtype(converter: DtypeConverter | None, encode: Encoding) -> pl.DataType:
    """Return the dtype that `encode_bins` gives. `converter` is None for a categorical column."""
    if encode == "index":
        return pl.UInt32()
    if encode in STRING_ENCODINGS:
        return pl.String()
    if converter is not None and encode == "bounds":
        return pl.Struct({"lower": converter.dtype, "upper": converter.dtype})
    if converter is not None and encode == "center" and converter.kind != "number":
        return converter.dtype
    return pl.Float64()


def encode_bins(
    encode: Encoding,
    binning: Binning,
    statistics: BinStatistics | None,
    missing: Missing,
    target: Target | None = None,
    window_ids: IndexArray | None = None,
) -> pl.Series:
    """Return the value of each bin under one of the `SINGLE_COLUMN_ENCODINGS`.

    `statistics` is required by the `STATISTIC_ENCODINGS`. `window_ids` is passed to
    `get_output_indices`.
    """
    if encode == "index":
        values = pl.Series(binning.get_output_indices(window_ids).astype(np.uint32))
    elif encode == "label":
        values = pl.Series(binning.format_labels(), dtype=pl.String)
    elif encode == "range":
        values = pl.Series(binning.format_ranges(), dtype=pl.String)
    elif encode == "bounds" and isinstance(binning, IntervalBinning):
        values = pl.DataFrame(compute_bounds(binning)).to_struct()
    else:
        assert statistics is not None
        if encode == "center" and isinstance(binning, IntervalBinning):
            values = compute_centers(binning, statistics)
        elif encode == "woe":
            woe, _ = compute_bin_woe_iv(binning, statistics, missing)
            values = pl.Series(woe)
        else:
            values = pl.Series(_encode_means(binning, statistics, target), nan_to_null=True)
    if missing == "bin":
        return values
    return set_nulls(values, binning.get_null_bin_indices(missing))


def encode_tail(
    binning: IntervalBinning, cut_indices: IndexArray, side: Side, missing: Missing
) -> pl.Series:
    """Return whether each bin is a regular bin on `side` of its segment's selected cut.

    `cut_indices` selects at most one of `binning.cuts.values` per segment. A segment without one
    has no bin in the tail. Missing values give null unless `missing` is "bin".
    """
    segment_ids = binning.cuts.parent_indices[cut_indices]
    segment_starts = binning.offsets[segment_ids]
    low_bin_counts = cut_indices - binning.cuts.offsets[segment_ids] + 1
    if side == "low":
        tail_indices = concatenate_ranges(segment_starts, low_bin_counts)
    else:
        high_bin_counts = binning.regular_bin_counts[segment_ids] - low_bin_counts
        tail_indices = concatenate_ranges(segment_starts + low_bin_counts, high_bin_counts)
    is_in_tail = np.zeros(binning.offsets[-1], dtype=bool)
    is_in_tail[tail_indices] = True
    results = pl.Series(is_in_tail)
    return results if missing == "bin" else set_nulls(results, binning.missing_bin_indices)


def build_label_enum(binning: Binning, labels: pl.Series) -> pl.Enum:
    """Return an Enum of the bins' labels, ordered by the highest output index of each label."""
    sorted_labels = labels[binning.get_output_indices().argsort(kind="stable")].to_list()
    # A group with fewer bins has a label at a lower index, so the last occurrence decides.
    descending_labels = dict.fromkeys(reversed(sorted_labels))
    return pl.Enum([label for label in reversed(descending_labels) if label is not None])


def aggregate_merged_bins(binning: Binning, statistics: BinStatistics) -> BinStatistics:
    """Return the statistics with the rows of each merged bin moved to its merge target."""
    if binning.local_merge_targets is None:
        return statistics
    return aggregate_statistics(statistics, binning.merge_targets, len(statistics.counts))


def aggregate_statistics(
    statistics: BinStatistics, destination_indices: IndexArray, bin_count: int
) -> BinStatistics:
    """Combine counts and target means into `bin_count` bins, given each bin's destination."""
    counts = np.zeros((bin_count, statistics.counts.shape[1]))
    np.add.at(counts, destination_indices, statistics.counts)

    means = None
    if statistics.means is not None:
        # A continuous target has all its labeled rows in the first column.
        labeled_counts = counts[:, 0]
        divisors = np.where(labeled_counts > 0, labeled_counts, np.nan)
        fractions = statistics.counts[:, 0] / divisors[destination_indices]
        weighted_means = np.nan_to_num(statistics.means) * fractions
        means = np.bincount(destination_indices, weighted_means, bin_count).astype(np.float64)
        means[labeled_counts == 0] = np.nan

    row_counts: FloatArray | None = statistics.row_counts
    if row_counts is not None:
        row_counts = np.bincount(destination_indices, row_counts, bin_count).astype(np.float64)
    return statistics._replace(counts=counts, row_counts=row_counts, means=means)


def set_nulls(values: pl.Series, selection: IndexArray | BoolArray) -> pl.Series:
    """Return `values` with null at the given indices, or where a mask is True."""
    indices = np.arange(len(values))
    indices[selection] = _NULL_INDEX
    return _gather_or_null([values], indices)


def compute_bounds(binning: IntervalBinning) -> list[pl.Series]:
    """Return the `lower` and `upper` bound of each bin, or null where it is unbounded.

    Both bounds of a special code's bin are that code.
    """
    sources = [
        binning.converter.to_logical_series(binning.cuts.values),
        binning.converter.to_logical_series(binning.special_codes),
    ]
    cut_indices = np.arange(len(binning.cuts.values))
    code_indices = len(cut_indices) + np.arange(len(binning.special_codes))
    left_bin_indices = binning.left_bin_indices

    # Row 0 indexes the lower bounds in `sources`, and row 1 the upper bounds.
    source_indices = np.full((2, binning.offsets[-1]), _NULL_INDEX)
    source_indices[0, left_bin_indices + 1] = cut_indices
    source_indices[1, left_bin_indices] = cut_indices
    source_indices[:, binning.reserved_bin_indices[:, :-1]] = code_indices
    lower_indices, upper_indices = source_indices[:, binning.merge_targets]
    return [
        _gather_or_null(sources, lower_indices).alias("lower"),
        _gather_or_null(sources, upper_indices).alias("upper"),
    ]


def compute_centers(binning: IntervalBinning, statistics: BinStatistics) -> pl.Series:
    """Return the center of each bin as Float64, or in the dtype of a temporal column.

    The center of a special code's bin is that code. It is null for missing values, and for the
    regular bins of a segment that had no finite value.
    """
    centers = statistics.centers
    assert centers is not None
    assert statistics.min_max is not None
    converter = binning.converter
    if converter.kind == "number":
        codes = [code / converter.resolution.denominator for code in binning.special_codes]
        sources = [pl.Series(centers), pl.Series(codes, dtype=pl.Float64)]
    else:
        sources = [
            converter.to_logical_series(centers),
            converter.to_logical_series(binning.special_codes),
        ]

    has_finite_values = (statistics.min_max.lengths > 0)[binning.segment_ids]
    source_indices = np.where(has_finite_values, np.arange(len(centers)), _NULL_INDEX)
    code_indices = range(len(centers), len(centers) + len(binning.special_codes))
    source_indices[binning.reserved_bin_indices] = [*code_indices, _NULL_INDEX]
    return _gather_or_null(sources, source_indices[binning.merge_targets])


def broadcast_segment_totals(binning: Binning, values: FloatArray) -> FloatArray:
    """Return, for each bin, the sum of `values` over all bins of its segment."""
    return reduce_segments(np.add, values, binning.offsets)[binning.segment_ids]


def compute_bin_woe_iv(
    binning: Binning, statistics: BinStatistics, missing: Missing
) -> tuple[FloatArray, FloatArray]:
    """Compute each bin's weight of evidence and information value; 0 without two classes.

    A merged bin has the weight of evidence of its merge target. Its information value is included
    in the target's, so that the values of a segment can be summed.
    """
    class_counts = np.zeros((len(statistics.counts), 2))
    class_count = statistics.counts.shape[1] - 1
    if class_count == 2:
        merged_statistics = aggregate_merged_bins(binning, statistics)
        class_counts[:] = merged_statistics.compute_row_counts(binning)[:, :2]
    if missing == "null":
        class_counts[binning.missing_bin_indices] = 0
    class_totals = broadcast_segment_totals(binning, class_counts)
    woe, iv = compute_woe_iv(class_counts.T, class_totals.T)
    if binning.local_merge_targets is not None:
        woe = woe[binning.merge_targets]
    return woe, iv


def _encode_means(binning: Binning, statistics: BinStatistics, target: Target | None) -> FloatArray:
    """Return each bin's target mean, or that of its segment if it has no labeled row."""
    statistics = aggregate_merged_bins(binning, statistics)
    means = compute_bin_means(statistics)
    labeled_counts = statistics.counts[:, :-1].sum(axis=1)
    segment_totals = broadcast_segment_totals(binning, labeled_counts)
    fractions = labeled_counts / np.where(segment_totals > 0, segment_totals, np.nan)
    segment_means = broadcast_segment_totals(binning, np.nan_to_num(means) * fractions)
    means = np.where(labeled_counts > 0, means, segment_means)[binning.merge_targets]
    if target is not None and target.labels == (0,):
        # The only class, False or 0, is the last class but not the event. NaN is preserved.
        means *= 0
    return means


def _gather_or_null(sources: list[pl.Series], indices: IndexArray) -> pl.Series:
    """Gather from the concatenation of `sources`, with null for `_NULL_INDEX`."""
    values = pl.concat([*sources, pl.Series([None], dtype=sources[0].dtype)])
    return values[pl.Series((indices % len(values)).astype(np.uint32))]
