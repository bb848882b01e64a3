"""The columns that a job adds and drops."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl

from polars_disc._io.dataset import Dataset
from polars_disc.model import Model
from polars_disc.scorecards.card import Scorecard


@dataclass(frozen=True)
class OutputPlan:
    """The transformation that a model or a scorecard applies to the columns of a dataset.

    Attributes
    ----------
    input_schema
        Columns that `transform` reads.
    transform
        Function from a DataFrame or LazyFrame to the same frame with the new columns.
    added_schema
        Columns that `transform` adds.
    dropped_names
        Input columns that `transform` removes.
    """

    input_schema: pl.Schema
    transform: Callable[[Any], Any]
    added_schema: pl.Schema
    dropped_names: set[str]

    @staticmethod
    def from_model(model: Model | Scorecard, dataset: Dataset, **options: Any) -> OutputPlan:
        """Plan `model.transform(frame, **options)` without reading a row.

        Raise `ColumnError` if an input column is absent or an output name is already in use.
        """
        transform = partial(model.transform, **options)
        # Columns that the model cannot read are included, because their names are in use too.
        dtypes = {
            column.name: dataset.stored_schema[column.stored_name] for column in dataset.columns
        }
        dtypes.update(dataset.scan().collect_schema())
        output_schema = transform(pl.DataFrame(schema=dtypes).lazy()).collect_schema()
        added_schema = pl.Schema(
            (name, dtype) for name, dtype in output_schema.items() if name not in dtypes
        )
        dropped_names = set(dtypes) - set(output_schema)
        return OutputPlan(model.schema, transform, added_schema, dropped_names)

    def get_output_hive_keys(self, dataset: Dataset) -> list[pl.Series]:
        """Return the hive keys that become columns of the output."""
        if not dataset.writes_hive_keys:
            return []
        return [key for key in dataset.hive_keys if key.name not in self.dropped_names]

    def get_appended_dtypes(self, dataset: Dataset) -> dict[str, pl.DataType]:
        """Return the output columns that follow the stored ones: hive keys, then new columns."""
        key_dtypes = {key.name: key.dtype for key in self.get_output_hive_keys(dataset)}
        return key_dtypes | self.added_schema
