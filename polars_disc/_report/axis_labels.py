"""Short bin labels for a chart's axis, where full labels would leave no room for the bars."""

import math
import textwrap
from collections.abc import Sequence

import polars as pl

from polars_disc._binning.binning import IntervalBinning
from polars_disc._binning.state import FittedBins
from polars_disc._columns.temporal_format import NANOSECONDS_PER_DAY, NANOSECONDS_PER_SECOND

_MAX_LEVELS_PER_LABEL = 3
_MAX_LINE_LENGTH = 24
_MAX_LABEL_LENGTH = 48
_MAX_UNROUNDED_LENGTH = 7
_MIN_SIGNIFICANT_DIGITS = 4
_ROUND_TRIP_DIGITS = 17

# Rounding may move a cut by the width of either adjacent bin divided by this.
_BIN_WIDTH_TO_ERROR_RATIO = 20

# Length of a formatted datetime that is truncated to a precision in nanoseconds, coarsest first.
_DATETIME_LENGTH_BY_PRECISION = frozendict(
    {
        NANOSECONDS_PER_DAY: len("2024-01-31"),
        60 * NANOSECONDS_PER_SECOND: len("2024-01-31 23:59"),
        NANOSECONDS_PER_SECOND: len("2024-01-31 23:59:59"),
    }
)


def format_short_labels(bins: FittedBins) -> list[str]:
    """Format the labels of one segment, with rounded cuts or fewer levels."""
    binning = bins.binning
    if not isinstance(binning, IntervalBinning):
        return binning.format_labels(_MAX_LEVELS_PER_LABEL)
    converter = binning.converter
    cuts = binning.cuts.values.tolist()
    cut_texts = converter.format_values(cuts)
    min_max = bins.statistics.min_max
    tolerances = _compute_tolerances(cuts, min_max.values.tolist() if min_max else [])
    if converter.float_type:
        cut_texts = list(map(_shorten_float, cut_texts, cuts, tolerances, strict=True))
    elif converter.dtype == pl.Datetime and cuts:
        cut_texts = _shorten_datetimes(cut_texts, min(tolerances) * converter.resolution)
    return binning.format_labels(cut_texts)


def wrap_labels(labels: Sequence[str], *, are_intervals: bool) -> list[str]:
    """Break labels into short lines. If any become equal, prefix each with its index."""
    wrapped_labels = []
    for label in labels:
        if are_intervals and len(label) > _MAX_LINE_LENGTH and label.count(", ") == 1:
            wrapped_labels.append(label.replace(", ", ",\n"))
        else:
            lines = textwrap.wrap(truncate_middle(label, _MAX_LABEL_LENGTH), _MAX_LINE_LENGTH)
            wrapped_labels.append("\n".join(lines))
    if len(set(wrapped_labels)) < len(wrapped_labels):
        return [f"{index}: {label}" for index, label in enumerate(wrapped_labels)]
    return wrapped_labels


def truncate_middle(text: str, max_length: int = _MAX_LINE_LENGTH) -> str:
    """Replace the middle of a long text with an ellipsis. Names usually differ at their ends."""
    if len(text) <= max_length:
        return text
    half_length = max_length // 2
    return f"{text[:half_length]}…{text[1 - half_length :]}"


def _compute_tolerances(cuts: list[float], min_max: list[float]) -> list[float]:
    """Compute how far rounding may move each cut."""
    minimum, maximum = min_max or (-math.inf, math.inf)
    edges = [minimum, *cuts, maximum]
    return [
        min(abs(cut - lower_edge), abs(upper_edge - cut)) / _BIN_WIDTH_TO_ERROR_RATIO
        for lower_edge, cut, upper_edge in zip(edges[:-2], cuts, edges[2:], strict=True)
    ]


def _shorten_float(text: str, cut: float, tolerance: float) -> str:
    if len(text) <= _MAX_UNROUNDED_LENGTH:
        return text
    if "e" not in text:
        # Rounding the digits before the decimal point would not shorten the text.
        tolerance = min(tolerance, 0.5)
    for digits in range(_MIN_SIGNIFICANT_DIGITS, _ROUND_TRIP_DIGITS + 1):
        rounded_cut = float(f"{cut:.{digits}g}")
        if abs(rounded_cut - cut) <= tolerance:
            return min(text, repr(rounded_cut).removesuffix(".0"), key=len)
    return text


def _shorten_datetimes(texts: list[str], tolerance_nanoseconds: float) -> list[str]:
    for precision, length in _DATETIME_LENGTH_BY_PRECISION.items():
        if precision <= tolerance_nanoseconds:
            short_texts = [text[:length] for text in texts]
            # Without UTC offsets, times in the hour that daylight saving repeats can be equal.
            return short_texts if len(set(short_texts)) == len(texts) else texts
    return texts
