"""Decimals and integers whose range needs more than 64 bits."""

from decimal import Decimal

import polars as pl
import pytest

import polars_disc as disc

WIDE_DECIMAL = pl.Decimal(38, 18)


@pytest.mark.parametrize("options", [{}, {"max_candidates": 128}, {"by": "g"}], ids=str)
@pytest.mark.parametrize("method", ["mdlp", "dmiat", "kmeans", "equal_width", "equal_frequency"])
def test_fit_on_wide_decimal_equals_fit_on_narrow_decimal(method, options):
    frame = pl.DataFrame({"x": [*range(-40, 41), -999, None], "g": 0})
    frame = frame.with_columns(y=pl.col("x") > 9)
    options = {"methods": method, "special": [-999, -5000], "columns": "x", **options}
    wide_model = disc.fit(frame.cast({"x": WIDE_DECIMAL}), "y", **options)
    narrow_model = disc.fit(frame.cast({"x": pl.Decimal(12, 6)}), "y", **options)
    assert wide_model.cuts("x") == narrow_model.cuts("x") != []
    assert wide_model.table()["count"].equals(narrow_model.table()["count"])
    wide_centers = wide_model.table()["center"].cast(pl.Float64).to_list()
    narrow_centers = narrow_model.table()["center"].cast(pl.Float64).to_list()
    assert wide_centers == pytest.approx(narrow_centers, abs=1e-6)


def test_table_counts_match_transform_for_quantized_decimal():
    thirds = [Decimal(f"{numerator / 3:.18f}") for numerator in range(120)]
    frame = pl.DataFrame({"x": pl.Series(thirds, dtype=WIDE_DECIMAL)})
    model = disc.fit(frame, methods=disc.EqualFrequency(4))
    bin_indices = model.transform(frame)["x_equal_frequency"]
    assert bin_indices.unique_counts().to_list() == model.table()["count"].to_list() == [30] * 4
    assert frame.select(pl.col("x").disc.equal_frequency(4))["x"].equals(bin_indices)


@pytest.mark.parametrize(
    "values",
    [
        pl.Series([10**21, 5 * 10**21, 9 * 10**21], dtype=pl.Int128),
        pl.Series([10**21, 5 * 10**21, 9 * 10**21], dtype=pl.Decimal(22, 0)),
        pl.Series([-(2**127), 0, 2**127 - 1], dtype=pl.Int128),
        pl.Series([Decimal("1e-9"), Decimal("2e-9"), Decimal("1e15")], dtype=WIDE_DECIMAL),
    ],
    ids=["ID", "decimal ID", "full Int128 range", "lossy quantization"],
)
def test_range_over_64_bits_is_skipped_by_fit_and_rejected_by_expression(values):
    frame = pl.DataFrame({"id": values, "x": [1, 2, 9]})
    model = disc.fit(frame, methods=disc.KMeans(2))
    assert model.transform(frame).columns == ["id", "x", "x_kmeans"]
    assert "No bins for id (its values span more than 64 bits" in str(model)
    with pytest.raises(disc.DataError, match="'id': its values span more than 64 bits"):
        frame.select(pl.col("id").disc.kmeans_bins(2))
