"""A type checker accepts valid calls of the public API, and rejects invalid ones."""

import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = """
from typing import assert_type
import polars as pl
import polars_disc as disc

frame = pl.DataFrame()
assert_type(disc.augment(frame, "y", methods=[disc.DMIAT(min_lift=2), "mdlp"]), pl.DataFrame)
assert_type(disc.augment(frame.lazy(), encode="label"), pl.LazyFrame)
assert_type(disc.fit(frame).transform(frame.lazy()), pl.LazyFrame)
assert_type(disc.col("x").disc.dmiat("y", alpha=None, missing="bin"), pl.Expr)
assert_type(disc.ExprNamespace(pl.col("x").abs()).mdlp("y"), pl.Expr)

disc.augment(frame, encode="words")  # type: ignore[arg-type]
disc.col("x").disc.mdlp()  # type: ignore[call-arg]
disc.col("x").disc.kmeans_bins(3, encode="onehot")  # type: ignore[arg-type]
"""


def test_mypy_accepts_valid_calls_and_rejects_invalid_calls(tmp_path):
    pytest.importorskip("mypy", reason="mypy is in the lint group")
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "--strict", tmp_path / "program.py"]
    result = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
