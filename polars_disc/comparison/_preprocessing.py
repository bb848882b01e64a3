"""Convert columns to the feature matrix of an estimator.

In every column and matrix here, the training rows come first and the test rows follow. The
transformers are fitted on the training rows only.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

from polars_disc._utils.arrays import AnyArray, FloatArray

MAX_TEXT_LEVELS = 32
"""A text column keeps only its most frequent levels, so that an ID adds few features."""


def is_numeric_like(dtype: pl.DataType) -> bool:
    """Return whether a column of this dtype becomes a numeric feature."""
    return dtype.is_numeric() or dtype.is_temporal() or dtype == pl.Null


def is_categorical(dtype: pl.DataType) -> bool:
    """Return whether a column of this dtype becomes a categorical feature."""
    return dtype in (pl.String, pl.Categorical, pl.Enum, pl.Boolean)


class CategoricalFeature(NamedTuple):
    """A categorical column with its values replaced by their ranks."""

    ranks: AnyArray
    """The dense rank of each row's value, or 0 for null."""
    levels: AnyArray
    """The sorted ranks that the encoders recognize."""


@dataclass(frozen=True, eq=False)
class FeatureMatrix:
    """Numeric and categorical features, before the categorical ones are encoded."""

    numeric: FloatArray
    categorical: tuple[CategoricalFeature, ...] = ()

    @classmethod
    def concat(cls, matrices: Sequence[Self]) -> Self:
        """Concatenate the features of several matrices that have the same rows."""
        numeric = np.hstack([matrix.numeric for matrix in matrices])
        categorical = tuple(feature for matrix in matrices for feature in matrix.categorical)
        return cls(numeric, categorical)

    @cached_property
    def one_hot_levels(self) -> list[AnyArray]:
        """The levels that get an indicator. A binary feature needs only one."""
        return [levels[1:] if len(levels) == 2 else levels for _, levels in self.categorical]

    @property
    def one_hot_width(self) -> int:
        """The number of columns of `one_hot_matrix`."""
        numeric_count: int = self.numeric.shape[1]
        return numeric_count + sum(map(len, self.one_hot_levels))

    @cached_property
    def one_hot_matrix(self) -> FloatArray:
        """The numeric features, followed by the indicators of the categorical ones."""
        if not self.categorical:
            return self.numeric
        encoder = OneHotEncoder(
            categories=self.one_hot_levels, handle_unknown="ignore", sparse_output=False
        )
        return np.hstack([self.numeric, self._encode_ranks(encoder)])

    @property
    def ordinal_matrix(self) -> FloatArray:
        """The numeric features, followed by level codes. An unknown level has code 0."""
        if not self.categorical:
            return self.numeric
        encoder = OrdinalEncoder(
            categories=[feature.levels for feature in self.categorical],
            handle_unknown="use_encoded_value",
            unknown_value=-1,
        )
        return np.hstack([self.numeric, self._encode_ranks(encoder) + 1])

    def _encode_ranks(self, encoder: OneHotEncoder | OrdinalEncoder) -> FloatArray:
        ranks = np.stack([feature.ranks for feature in self.categorical]).T
        # The encoder is given its categories, so one row is enough to fit it.
        encoder.set_output(transform="default").fit(ranks[:1])
        encoded: FloatArray = encoder.transform(ranks)
        return encoded


def standardize_columns(
    columns: Sequence[pl.Series], row_count: int, train_row_count: int
) -> FloatArray:
    """Scale columns to mean 0 and variance 1.

    Null, NaN and infinite values become 0, as does a column that is constant in training.
    """
    values = np.empty((row_count, len(columns)), order="F")
    for column_index, column in enumerate(columns):
        values[:, column_index] = _to_floats(column)
    values[np.isinf(values)] = np.nan

    train_values = values[:train_row_count]
    varies = np.fmin.reduce(train_values) < np.fmax.reduce(train_values)
    standardized = np.zeros_like(values)
    if varies.any():
        scaler = StandardScaler().set_output(transform="default")
        scaler.fit(train_values[:, varies])
        standardized[:, varies] = np.nan_to_num(scaler.transform(values[:, varies]))
    return standardized


def make_categorical_features(
    columns: Iterable[pl.Series], train_row_count: int, max_levels: int | None = None
) -> tuple[CategoricalFeature, ...]:
    """Convert the columns that vary in training to categorical features. Null is a level."""
    features = []
    for column in columns:
        ranks = _remove_name(column).rank("dense").fill_null(0).to_numpy()
        levels, level_counts = np.unique_counts(ranks[:train_row_count])
        frequency_order = np.lexsort((levels, -level_counts))
        frequent_levels = np.sort(levels[frequency_order[:max_levels]])
        if len(frequent_levels) > 1:
            features.append(CategoricalFeature(ranks, frequent_levels))
    return tuple(features)


def _to_floats(column: pl.Series) -> FloatArray:
    column = _remove_name(column)
    if column.dtype.is_temporal():
        column = column.to_physical()
    return column.cast(pl.Float64).to_numpy()


def _remove_name(column: pl.Series) -> pl.Series:
    # Series methods run as expressions, which would interpret a name such as "*" as a selector.
    return column.alias("")
