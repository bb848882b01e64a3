"""Number formatting that keeps enough digits to distinguish values. NaN is formatted as ''."""

import math
from collections.abc import Collection, Iterable

# Further digits of a computed float64 may be rounding error.
_MAX_SIGNIFICANT_DIGITS = 12


def format_number(number: float, digits: int = 4) -> str:
    """Format a number with `digits` significant digits, or as an integer if it has more."""
    if math.isnan(number):
        return ""
    if 10 ** (digits - 1) <= abs(number) < 1e15:
        return f"{number:,.0f}"
    return f"{number:.{digits}g}"


def format_percent(fraction: float, decimals: int = 0) -> str:
    """Format a fraction with two digits of its distance from 0% or 100%: 0.35%, 47%, 99.82%."""
    if math.isnan(fraction):
        return ""
    distance = round(min(fraction, 1 - fraction), _MAX_SIGNIFICANT_DIGITS)
    if distance > 0:
        decimals = max(decimals, -1 - _compute_exponent(distance))
    return f"{fraction:.{decimals}%}"


def format_percents(fractions: Iterable[float], decimals: int = 1) -> list[str]:
    """Format fractions for comparison, with at least two significant digits of their range."""
    fractions = list(fractions)
    valid_fractions = [fraction for fraction in fractions if not math.isnan(fraction)]
    if valid_fractions:
        value_range = round(max(valid_fractions) - min(valid_fractions), _MAX_SIGNIFICANT_DIGITS)
        if value_range > 0:
            decimals = max(decimals, -1 - _compute_exponent(value_range))
    return [format_percent(fraction, decimals) for fraction in fractions]


def format_means(means: Iterable[float]) -> list[str]:
    """Format means for comparison, with at least three significant digits of their range."""
    means = list(means)
    finite_means = [mean for mean in means if math.isfinite(mean)]
    exponent = _compute_exponent(max(map(abs, finite_means), default=0) or 1)
    max_decimals = _MAX_SIGNIFICANT_DIGITS - 1 - exponent
    decimals = 3 - exponent
    if finite_means:
        # The full range can overflow float64.
        half_range = round(max(finite_means) / 2 - min(finite_means) / 2, max_decimals)
        if half_range > 0:
            decimals = max(decimals, 1 - _compute_exponent(half_range / 5))
    decimals = _find_distinguishing_decimals(
        [0, *finite_means], min(decimals, max_decimals), max_decimals
    )
    is_fixed_point = -5 < exponent < 15
    format_spec = f"z,.{max(decimals, 0)}f" if is_fixed_point else f"z.{decimals + exponent}e"
    return ["" if math.isnan(mean) else format(mean, format_spec) for mean in means]


def format_ratio(ratio: float) -> str:
    """Format a ratio with the decimals, from one to four, that distinguish it from 0 and 1."""
    decimals = _find_distinguishing_decimals([0, 1, ratio], min_decimals=1, max_decimals=4)
    return f"{ratio:,.{decimals}f}"


def _compute_exponent(number: float) -> int:
    return math.floor(math.log10(number))


def _find_distinguishing_decimals(
    numbers: Collection[float], min_decimals: int, max_decimals: int
) -> int:
    """Return the fewest decimals that distinguish as many numbers as `max_decimals` does."""
    unique_counts = []
    for decimals in range(min_decimals, max_decimals + 1):
        # `round` with negative decimals can overflow, so those are applied as a divisor.
        divisor = 10 ** max(-decimals, 0)
        rounded = {round(float(number) / divisor, max(decimals, 0)) for number in numbers}
        unique_counts.append(len(rounded))
    return min_decimals + unique_counts.index(unique_counts[-1])
