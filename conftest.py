"""Predefine `pl` and `disc` in all doctests."""

import polars as pl
import pytest

import polars_disc as disc


@pytest.fixture(autouse=True)
def _add_doctest_imports(doctest_namespace):
    doctest_namespace.update(pl=pl, disc=disc)
