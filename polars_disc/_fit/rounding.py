"""Implement `round_cuts`: move each cut to the roundest number, date or time in its gap.

Candidates are generated from the coarsest precision to the finest, such as 100, 10, 1 or year,
month, day. The first one that lies in the gap wins.
"""

import datetime as dt
import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import count, pairwise
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from polars_disc._columns.dtypes import DtypeConverter, PhysicalValue, step_to_adjacent_value
from polars_disc._columns.temporal_format import NANOSECONDS_PER_DAY, NANOSECONDS_PER_SECOND
from polars_disc.typing import Closed

_CALENDAR_UNITS: tuple[Literal["Y", "M"], ...] = ("Y", "M")
_TIME_STEPS = (
    NANOSECONDS_PER_DAY,
    3600 * NANOSECONDS_PER_SECOND,
    900 * NANOSECONDS_PER_SECOND,
    60 * NANOSECONDS_PER_SECOND,
    *(10**exponent for exponent in range(9, -1, -1)),
)
"""In nanoseconds: a day, an hour, 15 minutes, a minute, a second and its decimal fractions."""

# Unix timestamps safely inside the years 1 to 9999, which is the range of `datetime`.
_MIN_TIMESTAMP = -62_000_000_000
_MAX_TIMESTAMP = 253_000_000_000

_MAX_EQUAL_WIDTH_SHIFT = Fraction(1, 100)
"""How far an equal-width cut may move, as a fraction of the bin width."""


class _Gap(NamedTuple):
    """The interval in which a cut may move. The closed side determines which end is excluded."""

    lower: PhysicalValue
    upper: PhysicalValue


def round_segment_cuts(
    cuts: Sequence[PhysicalValue],
    lower_values: Sequence[PhysicalValue],
    upper_values: Sequence[PhysicalValue],
    *,
    converter: DtypeConverter,
    closed: Closed,
    equal_width_range: Sequence[PhysicalValue] | None,
) -> list[PhysicalValue]:
    """Round the cuts of one segment.

    Parameters
    ----------
    cuts
        Right-closed cuts in ascending order.
    lower_values, upper_values
        The training values on either side of each cut.
    converter
        Converter of the column's dtype.
    closed
        With "left", the left-closed equivalent of each cut is made round instead of the cut itself.
    equal_width_range
        The segment's minimum and maximum if the cuts must stay close to equal spacing, else None.

    Returns
    -------
    list
        Right-closed cuts, each in the half-open interval from its lower to its upper value.
    """
    gaps = _split_shared_gaps(cuts, lower_values, upper_values, converter)
    max_shift: Fraction | float = math.inf
    if equal_width_range is not None:
        minimum, maximum = map(Fraction, equal_width_range)
        bin_width = (maximum - minimum) / (len(cuts) + 1)
        max_shift = bin_width * _MAX_EQUAL_WIDTH_SHIFT

    if closed == "left":
        cuts = step_to_adjacent_value(converter.build_physical_array(cuts), 1).tolist()
    rounded_cuts = [
        _round_within_gap(cut, gap, max_shift, converter, closed)
        for cut, gap in zip(cuts, gaps, strict=True)
    ]
    if closed == "left":
        rounded_cuts = step_to_adjacent_value(
            converter.build_physical_array(rounded_cuts), -1
        ).tolist()
    return rounded_cuts


def _split_shared_gaps(
    cuts: Sequence[PhysicalValue],
    lower_values: Sequence[PhysicalValue],
    upper_values: Sequence[PhysicalValue],
    converter: DtypeConverter,
) -> list[_Gap]:
    """Return disjoint gaps, so that equal-width cuts between the same two values stay distinct."""
    gaps = list(map(_Gap, lower_values, upper_values, strict=True))
    for index, (cut, next_cut) in enumerate(pairwise(cuts)):
        if lower_values[index] != lower_values[index + 1]:
            continue
        midpoint = cut / 2 + next_cut / 2 if converter.float_type else (cut + next_cut + 1) // 2
        boundary = midpoint if midpoint > cut else next_cut
        gaps[index] = _Gap(gaps[index].lower, boundary)
        gaps[index + 1] = _Gap(boundary, gaps[index + 1].upper)
    return gaps


def _round_within_gap(
    cut: PhysicalValue,
    gap: _Gap,
    max_shift: Fraction | float,
    converter: DtypeConverter,
    closed: Closed,
) -> PhysicalValue:
    def compute_shift(candidate: PhysicalValue) -> Fraction:
        return abs(Fraction(candidate) - Fraction(cut))

    if converter.kind == "number":
        magnitude = max(abs(gap.lower), abs(gap.upper))
        candidates_by_precision = _iter_numeric_candidates(cut, magnitude, converter)
    else:
        candidates_by_precision = _iter_temporal_candidates(int(cut), converter)

    excluded_end = gap.upper if closed == "right" else gap.lower
    for candidates in candidates_by_precision:
        valid_candidates = [
            candidate
            for candidate in candidates
            if gap.lower <= candidate <= gap.upper and candidate != excluded_end
        ]
        if not valid_candidates:
            continue
        nearest = min(valid_candidates, key=compute_shift)
        if compute_shift(nearest) <= max_shift:
            return nearest
    return cut


def _iter_numeric_candidates(
    cut: PhysicalValue, magnitude: PhysicalValue, converter: DtypeConverter
) -> Iterator[list[PhysicalValue]]:
    """Yield the two multiples that enclose `cut`, for each power of ten in descending order."""
    max_exponent = math.ceil(math.log10(magnitude)) + 1
    for exponent in count(max_exponent, -1):
        multiples = _find_enclosing_multiples(Fraction(cut), Fraction(10) ** exponent)
        if converter.float_type:
            yield [converter.round_to_float(multiple) for multiple in multiples]
        else:
            yield [int(multiple) for multiple in multiples]


def _iter_temporal_candidates(cut: int, converter: DtypeConverter) -> Iterator[list[PhysicalValue]]:
    """Yield the starts of the years, months, days and so on that enclose `cut`, in local time."""
    nanoseconds_per_unit = int(converter.resolution)
    time_zone = getattr(converter.dtype, "time_zone", None)
    cut_utc_offset = _get_utc_offset(cut * nanoseconds_per_unit, time_zone)
    local_cut = cut * nanoseconds_per_unit + cut_utc_offset

    def to_physical_value(local_time: int) -> PhysicalValue:
        # A daylight saving transition may lie between the cut and the candidate.
        utc_offset = _get_utc_offset(local_time - cut_utc_offset, time_zone)
        return (local_time - utc_offset) // nanoseconds_per_unit

    if converter.kind not in ("duration", "time"):
        local_date = np.datetime64(local_cut // NANOSECONDS_PER_DAY, "D")
        for unit in _CALENDAR_UNITS:
            period_starts = local_date.astype(f"M8[{unit}]") + np.arange(2).astype(f"m8[{unit}]")
            epoch_days = period_starts.astype("M8[D]").astype(int).tolist()
            yield [to_physical_value(days * NANOSECONDS_PER_DAY) for days in epoch_days]
    for step in _TIME_STEPS:
        if step >= nanoseconds_per_unit:
            multiples = _find_enclosing_multiples(Fraction(local_cut), Fraction(step))
            yield [to_physical_value(int(multiple)) for multiple in multiples]


def _find_enclosing_multiples(value: Fraction, step: Fraction) -> tuple[Fraction, Fraction]:
    lower_multiple = value // step * step
    return lower_multiple, lower_multiple + step


def _get_utc_offset(epoch_nanoseconds: int, time_zone: str | None) -> int:
    """Return the UTC offset of `time_zone` at an instant, in nanoseconds."""
    if time_zone is None:
        return 0
    timestamp = epoch_nanoseconds // NANOSECONDS_PER_SECOND
    timestamp = max(_MIN_TIMESTAMP, min(timestamp, _MAX_TIMESTAMP))
    instant = dt.datetime(1970, 1, 1, tzinfo=dt.UTC) + dt.timedelta(seconds=timestamp)
    offset = instant.astimezone(ZoneInfo(time_zone)).utcoffset() or dt.timedelta()
    return offset // dt.timedelta(seconds=1) * NANOSECONDS_PER_SECOND
