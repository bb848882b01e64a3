"""Hypothesis profiles, and the fixtures that several test directories share."""

import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick", max_examples=40, derandomize=True, deadline=None, suppress_health_check=HealthCheck
)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=300)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data_directory():
    directory = os.environ.get("POLARS_DISC_DATA")
    if not directory:
        pytest.skip("set POLARS_DISC_DATA to the directory that holds golden/ and datasets/")
    return Path(directory)


@pytest.fixture
def frame():
    """Two informative columns, one of noise and one of text, with a target of three classes."""
    rng = np.random.default_rng(0)
    class_codes = rng.integers(0, 3, 300)
    return pl.DataFrame(
        {
            "size": (rng.normal(size=300) + 1.5 * class_codes).round(2),
            "age": rng.integers(0, 40, 300) + 15 * (class_codes == 1),
            "noise": rng.random(300),
            "region": rng.choice(["north", "south"], 300),
            "kind": np.array(["a", "b", "c"])[class_codes],
        }
    )
