"""Saving, pickling and loading a scorecard."""

import json
import math
import pickle
from operator import setitem

import pytest
from polars.testing import assert_frame_equal

import polars_disc as disc


def test_loaded_and_unpickled_scorecards_equal_original(scorecard, edge_cases, holdout, tmp_path):
    scorecard.save(tmp_path / "card.json")
    expected_scores = scorecard.transform(edge_cases, reasons=3)
    for restored in (disc.load(tmp_path / "card.json"), pickle.loads(pickle.dumps(scorecard))):
        assert restored == scorecard
        assert restored.transform(edge_cases, reasons=3).equals(expected_scores)
        assert restored.to_sql("duckdb") == scorecard.to_sql("duckdb")
        assert restored.summary().equals(scorecard.summary())
        assert_frame_equal(restored.drift(holdout), scorecard.drift(holdout))


def test_scorecards_fitted_on_different_rows_are_not_equal(scorecard, holdout):
    assert scorecard != disc.scorecard(holdout, "status", event="bad")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda saved: saved.update(version=2), "upgrade polars_disc"),
        (lambda saved: saved["points"]["age"].pop(), "points of 'age' do not match"),
        (lambda saved: saved["points"].pop("age"), "points do not match"),
        (lambda saved: setitem(saved["points"]["age"], 0, 1.5), "Expected `int`, got `float`"),
        (lambda saved: setitem(saved["points"]["age"], 0, 2**31 - 1), "too large"),
        (lambda saved: saved["scale"].update(pdo=0), "pdo must be"),
        (lambda saved: saved.update(intercept=math.nan), "JSON is malformed"),
        (lambda saved: saved["candidates"].pop(0), "candidates do not match"),
        (lambda saved: saved["candidates"][0].update(iv=None), "has a null 'iv'"),
        (lambda saved: saved["training"]["scores"].reverse(), "scores do not ascend"),
        (lambda saved: saved["bins"].update(missing="null"), "must have a bin for missing"),
        (lambda saved: saved.pop("bins"), "missing required field `bins`"),
    ],
)
def test_load_rejects_damaged_scorecard(scorecard, tmp_path, damage, message):
    path = tmp_path / "card.json"
    scorecard.save(path)
    saved = json.loads(path.read_text())
    damage(saved)
    path.write_text(json.dumps(saved))
    with pytest.raises(disc.FileError, match=message):
        disc.load(path)
