"""PyArrow tables as input."""

import datetime as dt
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import polars_disc as disc

TWO_BINS = disc.KMeans(2)


def test_fit_reads_ordered_dictionary_target_as_enum():
    grades = pd.Categorical(["low", "low", "high"], ["low", "high"], ordered=True)
    table = pa.table(pd.DataFrame({"x": [1, 2, 9], "y": grades}))
    frame = pl.DataFrame(table).cast({"y": pl.String}).cast({"y": pl.Enum(["low", "high"])})
    assert disc.fit(table, "y", methods=TWO_BINS) == disc.fit(frame, "y", methods=TWO_BINS)


@pytest.mark.parametrize("type_name", ["decimal32", "decimal64", "decimal256"])
def test_fit_bins_decimals_of_any_bit_width(type_name):
    arrow_type = getattr(pa, type_name)(8, 2)
    table = pa.table({"x": pa.array([Decimal("1.5"), Decimal("2.5")], arrow_type)})
    assert disc.fit(table, methods=TWO_BINS).cuts("x") == [2]


def test_fit_converts_offset_time_zone_to_utc():
    table = pa.table({"t": pa.array([0, 7200], pa.timestamp("s", "+05:30"))})
    model = disc.fit(table, columns="t", methods=TWO_BINS)
    assert model.cuts("t") == [dt.datetime(1970, 1, 1, 1, tzinfo=dt.UTC)]


def test_pandas_index_column_is_binned_only_if_selected():
    table = pa.table(pd.DataFrame({"x": [1, 2, 9]}, index=[7, 3, 5]))
    assert disc.augment(table, methods=TWO_BINS).to_pandas().to_dict() == {
        "x": {7: 1, 3: 2, 5: 9},
        "x_kmeans": {7: 0, 3: 0, 5: 1},
    }
    assert list(disc.fit(table, columns="__index_level_0__").schema) == ["__index_level_0__"]
