"""Vectorized midpoints, compared with exact fractions for one pair at a time."""

import math
from fractions import Fraction

import numpy as np
import pytest

from polars_disc._counting.value_counts import ValueCounts
from polars_disc._search.midpoints import compute_cuts_above, compute_midpoints
from polars_disc.methods.placing import cuts_above

DIGITS_BY_FLOAT_DTYPE = {np.float16: 3, np.float32: 6, np.float64: 15}
INTEGER_DTYPES = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]


def to_fraction(value):
    """Return a short decimal as it prints, and any other float as its exact binary value."""
    digits = np.format_float_scientific(abs(value)).partition("e")[0].replace(".", "")
    is_short = not value.is_integer() and len(digits) <= DIGITS_BY_FLOAT_DTYPE[type(value)]
    return Fraction(str(value) if is_short else value.item())


def compute_reference_midpoint(lower, upper):
    if isinstance(lower, np.integer):
        return math.floor(Fraction(int(lower) + int(upper), 2))
    mean = (to_fraction(lower) + to_fraction(upper)) / 2
    midpoint = type(lower)(float(mean))
    return max(lower, min(midpoint, np.nextafter(upper, lower)))


def make_random_bit_patterns(rng, dtype, count):
    byte_count = count * np.dtype(dtype).itemsize
    return rng.integers(256, size=byte_count, dtype=np.uint8).view(dtype)


def iter_float_samples(rng, dtype, count):
    max_digits = DIGITS_BY_FLOAT_DTYPE[dtype]
    digit_counts = rng.integers(1, max_digits + 3, count)
    exponents = rng.integers(-30, 18, count)
    decimals = [
        f"{rng.integers(-(10**digit_count), 10**digit_count)}e{exponent}"
        for digit_count, exponent in zip(digit_counts, exponents, strict=True)
    ]
    all_nines = [f"{'9' * max_digits}e{exponent}" for exponent in range(-30, 5)]
    powers_of_ten = [f"1e{exponent}" for exponent in range(-30, 20)]
    limits = np.finfo(dtype)
    yield make_random_bit_patterns(rng, dtype, count)
    yield rng.normal(size=count)
    yield rng.normal(size=count).round(2)
    yield np.array(decimals + all_nines + powers_of_ten, dtype=float)
    yield np.array([0, limits.smallest_subnormal, limits.tiny, limits.max, limits.min] * 9)


def assert_midpoints_match_reference(values, rng):
    """Check all adjacent pairs of `values`, and random pairs."""
    sorted_values = np.unique(values)
    shuffled_values = rng.permutation(values)
    is_distinct = values != shuffled_values
    lower = np.append(sorted_values[:-1], np.minimum(values, shuffled_values)[is_distinct])
    upper = np.append(sorted_values[1:], np.maximum(values, shuffled_values)[is_distinct])

    midpoints = compute_midpoints(lower, upper)

    assert midpoints.dtype == values.dtype
    assert midpoints.tolist() == list(map(compute_reference_midpoint, lower, upper, strict=True))
    assert not np.signbit(midpoints[midpoints == 0]).any()


@pytest.mark.parametrize("dtype", DIGITS_BY_FLOAT_DTYPE)
def test_compute_midpoints_averages_the_shortest_decimals_of_floats(dtype):
    rng = np.random.default_rng(0)
    with np.errstate(over="ignore"):
        samples = [sample.astype(dtype) for sample in iter_float_samples(rng, dtype, 600)]
    samples = [sample[np.isfinite(sample)] for sample in samples]
    for values in samples:
        assert_midpoints_match_reference(values, rng)
        extended_values = np.concatenate((values, -values, np.nextafter(values, dtype(0))))
        assert_midpoints_match_reference(extended_values, rng)
    assert_midpoints_match_reference(np.concatenate(samples), rng)


@pytest.mark.parametrize("dtype", INTEGER_DTYPES)
def test_compute_midpoints_rounds_integers_down_without_overflow(dtype):
    rng = np.random.default_rng(0)
    limits = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    values = np.concatenate((make_random_bit_patterns(rng, dtype, 300), limits, limits ^ 1))
    assert_midpoints_match_reference(values, rng)


@pytest.fixture
def counts():
    """Three segments of two classes."""
    values = np.array([0.1, 0.4, 0.2, 5.0, 6.0, 1.0, 3.0, 2.0])
    return ValueCounts.from_sorted(values, np.array([0, 2, 3, 4, 5, 7, 8]), 2)


def test_compute_cuts_above_sorts_the_cuts_of_each_segment(counts):
    cuts = compute_cuts_above(counts, np.array([2.0, 0.2, 1.0, 0.1]), np.array([2, 0, 2, 0]))
    assert [cuts[segment_id].tolist() for segment_id in range(3)] == [[0.15, 0.3], [], [1.5, 2.5]]


def test_cuts_above_accepts_an_unsorted_iterator(counts):
    assert cuts_above(counts.slice_segments(0, 1), iter([0.2, 0.1])).tolist() == [0.15, 0.3]
