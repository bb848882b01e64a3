import polars as pl
import polars.selectors as cs
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import polars_disc as disc
from tests.edit.frames import make_binary_frame
from tests.support import WEIGHT_OPTIONS, frames_with_missing_values


def get_centers(model):
    return model.table("x")["center"].drop_nulls().to_physical().to_list()


@given(
    frames_with_missing_values(),
    st.sampled_from([None, "g"]),
    st.sampled_from([*WEIGHT_OPTIONS, {"weights": "fractional"}]),
    st.sampled_from([None, "y", "amount"]),
)
def test_recount_of_training_rows_changes_nothing(frame, by, weights, target):
    frame = frame.with_columns(
        fractional=pl.col("w") / 4,
        amount=pl.col("y").rank() / 3 + 0.1,
        text=pl.col("w").cast(pl.String),
    )
    methods = {"x": [disc.KMeans(3)], "text": disc.FixedLevels([["1", "2"]])}
    if target == "y":
        methods["x"].append(disc.DMIAT(alpha=None))
    model = disc.fit(frame, target, methods=methods, by=by, **weights)
    recounted = model.recount(frame.lazy(), weights=weights.get("weights"))
    assert_frame_equal(recounted.table().drop("center"), model.table().drop("center"))
    assert_frame_equal(recounted.rules(), model.rules())
    assert_frame_equal(recounted.summary(), model.summary())
    assert get_centers(recounted) == pytest.approx(get_centers(model), rel=1e-5, abs=1e-3)


def test_recount_equals_fit_with_same_cuts():
    model = disc.fit(
        make_binary_frame((1, 2, 8), (2, 6, 4)), "y", methods=disc.Fixed([1]), encode="woe"
    )
    holdout = make_binary_frame((1, 4, 6), (2, 5, 5))
    recounted = model.recount(holdout.cast({"x": pl.Float32, "y": pl.Boolean}))
    assert recounted.table()["share_1"].to_list() == [0.4, 0.5]
    assert recounted == disc.fit(holdout, "y", methods=disc.Fixed([1]), encode="woe")


def test_recount_keeps_classes_groups_and_rules_absent_from_frame(tmp_path):
    train = make_binary_frame((1, 40, 2), (2, 2, 40)).join(
        pl.DataFrame({"g": ["a", "b"]}), how="cross"
    )
    model = disc.fit(train, "y", by="g", event=0)
    recounted = model.recount(
        pl.DataFrame({"x": [2, 2, 2], "y": [1, 1, None], "g": ["b", "new", "b"]})
    )
    table = recounted.table("x", "mdlp")
    assert table["count"].to_list() == [0, 0, 0, 2, 0, 3]
    assert table["event"].unique().to_list() == ["0"]
    assert recounted.rules()["rule"].to_list() == model.rules()["rule"].to_list()
    assert set(recounted.rules().select("side", "rows", "hits").tail(2).rows()) == {("high", 2, 0)}
    assert "0 of 0 rows" in str(recounted)
    recounted.save(tmp_path / "m.json")
    assert disc.load(tmp_path / "m.json") == recounted
    assert model.recount(train.clear()).table()["count"].sum() == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.with_columns(y=7), "the class 7, which the model never saw"),
        (lambda frame: frame.drop("y"), "there is no target 'y'"),
        (lambda frame: frame.drop("x"), "there is no column 'x'"),
        (lambda frame: frame.with_columns(w=-1), "the weights 'w' are negative"),
    ],
)
def test_recount_rejects_invalid_frame(change, message):
    frame = make_binary_frame((1, 2, 8), (2, 6, 4))
    with pytest.raises(disc.DiscError, match=message):
        disc.fit(frame, "y").recount(change(frame.with_columns(w=1)), weights="w")


def test_select_accepts_names_and_selectors():
    frame = pl.DataFrame({"a": range(9), "b": [1.0, 2.0, 5.0] * 3, "c": range(9)})
    model = disc.fit(frame, replace=True)
    assert model.select("c", cs.float(), ["c"]) == disc.fit(frame, columns=["c", "b"], replace=True)
    assert model.select("a").transform(frame).columns == ["b", "c", "a_kmeans"]
    with pytest.raises(disc.ColumnError, match="there is no binned column 'd'"):
        model.select("d")
