"""Format temporal values without `dt.to_string`, which runs a query and so cannot run in a UDF."""

import re

import polars as pl

NANOSECONDS_PER_SECOND = 10**9
NANOSECONDS_PER_DAY = 86_400 * NANOSECONDS_PER_SECOND

_NANOSECONDS_PER_UNIT = frozendict(
    d=NANOSECONDS_PER_DAY,
    h=3600 * NANOSECONDS_PER_SECOND,
    m=60 * NANOSECONDS_PER_SECOND,
    s=NANOSECONDS_PER_SECOND,
)
_NANOSECONDS_PER_SUBSECOND_UNIT = frozendict({"ms": 10**6, "µs": 10**3, "ns": 1})
_TRAILING_ZEROS = re.compile(r"(\.(?:000)+|(?:000)+)(?=[+-][\d:]+$|$)")
"""Groups of three zeros at the end of the fractional seconds, before any UTC offset."""


def format_datetimes(values: pl.Series) -> list[str]:
    """Format dates or datetimes in ISO order, with 0, 3, 6 or 9 fractional digits."""
    return [_TRAILING_ZEROS.sub("", text, count=1) for text in values.cast(pl.String).to_list()]


def format_time(nanoseconds: int) -> str:
    """Format nanoseconds since midnight as `HH:MM:SS`, with 0, 3, 6 or 9 fractional digits."""
    seconds, fraction = divmod(nanoseconds, NANOSECONDS_PER_SECOND)
    text = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{fraction:09}"
    return _TRAILING_ZEROS.sub("", text, count=1)


def format_duration(nanoseconds: int, time_unit: str) -> str:
    """Format a duration as Polars does, such as `1d 2h 500ms`. Zero is shown in `time_unit`."""
    if nanoseconds == 0:
        return "0" + time_unit.replace("u", "µ")
    sign = "-" if nanoseconds < 0 else ""
    remainder = abs(nanoseconds)
    components = []
    for unit, unit_length in _NANOSECONDS_PER_UNIT.items():
        count, remainder = divmod(remainder, unit_length)
        if count:
            components.append(f"{sign}{count}{unit}")
    # The fractional seconds are one component, in the largest unit that divides them.
    for unit, unit_length in _NANOSECONDS_PER_SUBSECOND_UNIT.items():
        if remainder and remainder % unit_length == 0:
            components.append(f"{sign}{remainder // unit_length}{unit}")
            break
    return " ".join(components)
