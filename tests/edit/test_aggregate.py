"""`aggregate_by_bin` over several batches, checked against direct computations."""

import math

import numpy as np
import polars as pl
import pytest
from polars.io.plugins import register_io_source

from polars_disc._columns.dtypes import DtypeConverter
from polars_disc._columns.weights import WeightColumn
from polars_disc._edit.aggregate import AggregationConfig, BinQuery, NumericValues, aggregate_by_bin


def scan_in_batches(frame, batch_size):
    def read_batches(columns, *_):
        yield from frame.select(columns or pl.all()).iter_slices(batch_size)

    return register_io_source(read_batches, schema=frame.schema)


def build_value_query(dtype, bin_count):
    values = NumericValues(pl.col("x"), DtypeConverter.from_dtype(dtype))
    return BinQuery(pl.col("bin"), bin_count, values)


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1e9, 1), (0, 1e200)])
def test_aggregate_by_bin_matches_numpy(offset, scale):
    rng = np.random.default_rng(0)
    row_count = 300_000
    frame = pl.DataFrame(
        {
            "bin": rng.integers(0, 3, row_count),
            "x": pl.Series(rng.normal(size=row_count)).scatter(range(0, row_count, 7), None),
            # The trend makes the means of the batches differ.
            "z": rng.normal(size=row_count) + np.linspace(0, 5, row_count),
            "w": rng.exponential(size=row_count),
        }
    ).with_columns(y=pl.when(pl.row_index() % 5 > 0).then(offset + scale * pl.col("z")))
    config = AggregationConfig(
        WeightColumn("w"),
        class_code=pl.col("y").is_null().cast(pl.Int32),
        class_count=2,
        target=pl.col("y"),
        with_target_std=True,
        with_row_counts=True,
    )
    query = build_value_query(pl.Float64(), bin_count=4)
    [result] = aggregate_by_bin(scan_in_batches(frame, 40_000), [query], config)

    for index in range(3):
        rows = frame.filter(bin=index)
        labeled = rows.drop_nulls("y")
        unlabeled = rows.filter(pl.col("y").is_null())
        assert result.row_counts[index] == len(rows)
        assert result.counts[index] == pytest.approx([labeled["w"].sum(), unlabeled["w"].sum()])
        assert result.target_sums[index] == pytest.approx(labeled["y"].dot(labeled["w"]))
        variance = np.cov(labeled["z"], aweights=labeled["w"], ddof=0)
        assert result.target_stds[index] == pytest.approx(scale * math.sqrt(variance))
        assert result.value_weights[index] == pytest.approx(rows.drop_nulls("x")["w"].sum())
        assert result.value_sums[index] == pytest.approx((rows["x"] * rows["w"]).sum())
        assert (result.minima[index], result.maxima[index]) == (rows["x"].min(), rows["x"].max())
    assert not result.counts[3].any()
    assert result.target_stds[3] == 0


def test_aggregate_by_bin_computes_only_counts_by_default():
    frame = pl.LazyFrame({"bin": [0, 2, 2]})
    [result] = aggregate_by_bin(frame, [BinQuery(pl.col("bin"), 3)], AggregationConfig())
    assert result.counts.tolist() == [[1], [0], [2]]
    assert [name for name, array in vars(result).items() if array is not None] == ["counts"]


def test_aggregate_by_bin_does_not_accumulate_rounding_error():
    frame = pl.DataFrame({"bin": np.zeros(100_000, int), "y": 0.7, "w": 0.1})
    config = AggregationConfig(WeightColumn("w"), target=pl.col("y"), compensate_weights=True)
    [result] = aggregate_by_bin(frame.lazy(), [BinQuery(pl.col("bin"), 1)], config)
    assert result.counts.item() == pytest.approx(math.fsum(frame["w"]), rel=1e-14)
    expected_sum = math.fsum(frame["y"] * frame["w"])
    assert result.target_sums.item() == pytest.approx(expected_sum, rel=1e-14)


@pytest.mark.parametrize(("dtype", "base"), [(pl.UInt64(), 2**63), (pl.Int128(), -(2**100))])
def test_aggregate_by_bin_keeps_large_integer_extremes_exact(dtype, base):
    values = pl.Series([base + 3, base + 1, None, base + 2, base + 4], dtype=dtype)
    frame = pl.DataFrame({"bin": [0, 0, 1, 1, 0], "x": values})
    query = build_value_query(dtype, bin_count=2)
    [result] = aggregate_by_bin(scan_in_batches(frame, 2), [query], AggregationConfig())
    assert result.minima.tolist() == [base + 1, base + 2]
    assert result.maxima.tolist() == [base + 4, base + 2]
