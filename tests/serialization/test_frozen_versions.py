"""Files of every format version load and give the outputs that they gave when they were saved.

Never regenerate the files in `version_*/`: they represent the files that users have saved.
"""

from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_disc as disc

VERSION_1 = Path(__file__).with_name("version_1")
VERSION_2 = Path(__file__).with_name("version_2")
VERSION_3 = Path(__file__).with_name("version_3")
VERSION_1_NAMES = sorted(path.stem for path in VERSION_1.glob("*.parquet") if path.stem != "rows")


def read_expected_outputs(model_path):
    """Return the frozen outputs of a model, keyed by the name of the method that returned them."""
    outputs = pl.read_parquet(model_path.with_suffix(".parquet"))
    return {column.name: column[0].struct.unnest() for column in outputs}


def load_and_round_trip(model_path, directory):
    """Return the loaded model, and a copy that was saved in the current version and reloaded."""
    model = disc.load(model_path)
    model.save(directory / "round_trip.json")
    return model, disc.load(directory / "round_trip.json")


@pytest.mark.parametrize("name", VERSION_1_NAMES)
def test_version_1_model_gives_its_frozen_outputs(name, tmp_path):
    path = VERSION_1 / f"{name}.json"
    rows = pl.read_parquet(VERSION_1 / "rows.parquet")
    expected = read_expected_outputs(path)
    for model in load_and_round_trip(path, tmp_path):
        result = model.transform(rows).with_row_index("row").drop(rows.columns, strict=False)
        assert_frame_equal(result.cast({"row": pl.Int64}), expected["transform"], check_exact=True)
        # Unlike version 1, `table` lists missing values that have no bin, which changes `share`.
        table = model.table().drop_nulls("bin").select(expected["table"].columns)
        assert_frame_equal(table.drop("share"), expected["table"].drop("share"), check_exact=True)
        for method in ("rules", "summary"):
            table = getattr(model, method)().select(expected[method].columns)
            assert_frame_equal(table, expected[method])


def test_cuts_finds_version_1_method_by_its_options():
    model = disc.load(VERSION_1 / "every_method.json")
    assert model.cuts("x", disc.KMeans(3)) == model.cuts("x", "kmeans_2")
    assert model.cuts("x", disc.Fixed([0, 1.5])) == [0, 1.5]
    assert model.cuts("x", disc.Optimal()) == model.cuts("x", "optimal")


def test_version_1_grouped_model_transforms_new_rows():
    model = disc.load(VERSION_1 / "shops.json")
    rows = pl.DataFrame({"shop": ["a", "b", "new", "a", "a"], "price": [20, 20, 20, -1, None]})
    assert model.transform(rows)["price_mdlp"].to_list() == [1, 0, 1, 3, 4]
    assert model.rules().height > 0
    assert model.table()["count"].sum() > 0


@pytest.mark.parametrize(
    "name", ["intervals", "levels", "groups", "edited", "subgroups", "scorecard"]
)
def test_version_2_file_gives_its_frozen_outputs(name, tmp_path):
    path = VERSION_2 / f"{name}.json"
    # The rows lie on and next to every cut, and have missing, special and unseen values.
    rows = pl.read_parquet(VERSION_2 / "rows.parquet")
    expected_tables = read_expected_outputs(path)
    expected_transform = expected_tables.pop("transform")
    options = {"reasons": 2} if name == "scorecard" else {}
    # Logarithms may differ in their last bit between machines.
    tolerances = {"rel_tol": 1e-12, "abs_tol": 1e-14}
    for model in load_and_round_trip(path, tmp_path):
        assert_frame_equal(model.transform(rows, **options), expected_transform, **tolerances)
        for method, expected in expected_tables.items():
            table = getattr(model, method)().select(expected.columns)
            assert_frame_equal(table, expected, **tolerances)


def test_version_3_model_with_sampling_weights_gives_its_frozen_outputs(tmp_path):
    path = VERSION_3 / "sampling.json"
    expected = read_expected_outputs(path)
    rows = expected["transform"].select("g", "x", "level")
    for model in load_and_round_trip(path, tmp_path):
        assert_frame_equal(model.transform(rows), expected["transform"], rel_tol=1e-12)
        for method in ("table", "rules"):
            table = getattr(model, method)().select(expected[method].columns)
            assert_frame_equal(table, expected[method], rel_tol=1e-12)
