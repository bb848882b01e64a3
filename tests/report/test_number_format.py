import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from polars_disc._report.number_format import (
    format_means,
    format_percent,
    format_percents,
    format_ratio,
)


@pytest.mark.parametrize(
    ("fraction", "expected"),
    [(7 / 2000, "0.35%"), (6007 / 6018, "99.82%"), (0.47, "47%"), (0, "0%"), (1, "100%")],
)
def test_format_percent_keeps_two_digits_of_distance_from_limits(fraction, expected):
    assert format_percent(fraction) == expected


@given(st.integers(1, 10**9), st.integers(1, 10**9))
def test_format_percent_never_rounds_to_0_or_100(hits, misses):
    percent = format_percent(hits / (hits + misses))
    assert 0 < float(percent.removesuffix("%")) < 100


def test_format_percents_and_ratio_distinguish_close_values():
    assert format_percents([0.5001, 0.5004, math.nan]) == ["50.010%", "50.040%", ""]
    assert list(map(format_ratio, [1, 1.004, 2.26, 0.02])) == ["1.0", "1.004", "2.3", "0.02"]


@pytest.mark.parametrize(
    ("means", "expected"),
    [
        ([51.5012, 51.5034], ["51.50120", "51.50340"]),
        ([1200.4, 98765.4, math.nan], ["1,200", "98,765", ""]),
        ([0.001, 0.002, 5000], ["0.001", "0.002", "5,000.000"]),
        ([0.1 + 0.2, 0.3], ["0.3000", "0.3000"]),
        ([1e-12, -2e-12], ["1.000e-12", "-2.000e-12"]),
        ([-1.7e308, 1.7e308], ["-1.700e+308", "1.700e+308"]),
    ],
)
def test_format_means_keeps_three_digits_of_range(means, expected):
    assert format_means(means) == expected


@given(st.lists(st.floats(allow_infinity=False), max_size=4))
def test_format_means_is_empty_only_for_nan(means):
    assert [not text for text in format_means(means)] == list(map(math.isnan, means))
