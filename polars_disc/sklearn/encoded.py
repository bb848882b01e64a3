"""The encoded columns of a `Model`, as floats without missing values."""

import re
from collections.abc import Mapping, Sequence
from itertools import batched
from typing import Any, Literal

import numpy as np
import polars as pl

from polars_disc._columns.auxiliary import MAX_FOLDS
from polars_disc._utils.arrays import AnyArray
from polars_disc._utils.validation import as_list
from polars_disc.methods import as_method
from polars_disc.model import Model
from polars_disc.sklearn._input import TrainingData, to_frame
from polars_disc.sklearn._target import assign_stratified_folds

type NumericEncoding = Literal["thermometer", "onehot", "piecewise", "woe", "mean", "index"]

_NO_FOLD = -1
"""The fold of rows that are always used for training and are never encoded out of fold."""


class EncodedColumns:
    """The feature block of a fitted `Model`. Pickles store its module path and attributes."""

    def __init__(self, model: Model, input_names: Sequence[str]) -> None:
        self._model = model
        self._originals = list(input_names)
        self._names = [expression.meta.output_name() for expression in model.exprs()]

    def __len__(self) -> int:
        return len(self._names)

    def get_feature_names(self, input_names: Sequence[str]) -> list[str]:
        """Return the names of the new features, given the names of the input features."""
        if list(input_names) == self._originals:
            return self._names

        # Only the columns of an array, which were fitted as x0, x1, ..., can be renamed.
        def get_input_name(match: re.Match[str]) -> str:
            return input_names[int(match[1])]

        return [re.sub(r"^x(\d+)", get_input_name, name) for name in self._names]

    def transform_into(self, inputs: AnyArray, output: AnyArray) -> None:
        """Encode `inputs` and write the result to `output`, with 0 for null."""
        transformed = self._model.transform(to_frame(inputs, self._originals))
        new_columns = transformed.get_columns()[len(self._originals) :]
        for output_column, column in zip(output.T, new_columns, strict=True):
            output_column[:] = column.cast(pl.Float64).to_numpy()
            if column.has_nulls():
                output_column[np.isnan(output_column)] = 0.0

    def cross_fit_into(
        self, training: TrainingData, options: dict[str, Any], fold_count: int, output: AnyArray
    ) -> None:
        """Overwrite the target encodings in `output` with values fitted on the other folds.

        Indicators contain no statistic of the target, so they keep their values. So do rows
        without a target or a weight, which the encodings do not depend on.
        """
        assert training.y is not None
        column_indices = self._find_target_encodings(training)
        labeled_rows = np.flatnonzero(~np.isnan(training.y) & (training.weights > 0))
        if not column_indices or len(labeled_rows) < 2:
            return

        # Stratification keeps a rare class in every training set. It also keeps a fold's
        # overall event rate from revealing the classes of its own rows.
        fold_ids = np.full(len(output), _NO_FOLD)
        fold_ids[labeled_rows] = assign_stratified_folds(
            training.y[labeled_rows],
            fold_count,
            np.random.default_rng(0),
            is_continuous=training.is_continuous,
        )
        options = options | {"methods": _drop_rule_searches(options["methods"])}
        # `augment` limits the number of folds, and `_NO_FOLD` counts as one.
        for fold_batch in batched(np.unique(fold_ids[labeled_rows]), MAX_FOLDS - 1, strict=False):
            is_in_batch = np.isin(fold_ids, fold_batch)
            encoded = training.cross_fit(np.where(is_in_batch, fold_ids, _NO_FOLD), **options)
            for name, column_index in column_indices.items():
                values = encoded.get_column(name).to_numpy()[is_in_batch]
                output[is_in_batch, column_index] = np.nan_to_num(values)

    def _find_target_encodings(self, training: TrainingData) -> dict[str, int]:
        """Map the name of each target-encoded feature to its column index."""
        empty_frame = to_frame(training.values[:0], self._originals)
        schema = self._model.transform(empty_frame).schema
        return {name: index for index, name in enumerate(self._names) if schema[name].is_float()}


def _drop_rule_searches(methods: Any) -> Any:
    """Remove `Subgroups` from a `methods` argument. It rejects folds, and adds only indicators."""
    if methods is None:
        return None
    if isinstance(methods, Mapping):
        methods_by_column = {key: _drop_rule_searches(value) for key, value in methods.items()}
        return {key: value for key, value in methods_by_column.items() if value}
    resolved_methods = map(as_method, as_list(methods))
    return [method for method in resolved_methods if method.input_type != "multivariate"]
