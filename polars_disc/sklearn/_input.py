"""Convert scikit-learn's `X`, `y` and `sample_weight` to a frame that `fit` accepts."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from polars_disc._utils.arrays import AnyArray, FloatArray, IndexArray
from polars_disc._utils.names import make_unique_name
from polars_disc.errors import ColumnError, DataError
from polars_disc.functions import augment, fit
from polars_disc.model import Model
from polars_disc.sklearn._target import EncodedTarget, encode_target
from polars_disc.typing import Task


class TrainingData:
    """A feature matrix with its target and weights, interpreted by the same rules as `fit`."""

    def __init__(
        self, values: AnyArray, names: Sequence[str], y: Any, sample_weight: Any, task: Task
    ) -> None:
        self.values = values
        self._task: Task = task
        self._frame = to_frame(values, names)
        self._target_name = self._append_column("y", y)
        self._weight_name = self._append_column("sample_weight", sample_weight)
        if sample_weight is not None and not self.weights.any():
            raise DataError("every sample_weight is zero; give at least one row a positive weight")

    @cached_property
    def y(self) -> FloatArray | None:
        """The target's value or class index, with NaN where it is missing."""
        if self._target_name is None:
            return None
        return self._evaluate(self._encoded_target.y)

    @cached_property
    def weights(self) -> FloatArray:
        """The weight of each row, which is 1 without `sample_weight`."""
        return self._evaluate(self._encoded_target.weight)

    @property
    def is_continuous(self) -> bool:
        """Whether the target is continuous."""
        return self._encoded_target.is_continuous

    def fit(self, **options: Any) -> Model:
        """Call `fit` on the features and the target."""
        return fit(self._frame, self._target_name, **self._shared_options, **options)

    def fit_unsupervised(self, **options: Any) -> Model:
        """Call `fit` without the target, which avoids counting by class."""
        frame = self._frame
        if self._target_name is not None:
            frame = frame.drop(self._target_name)
        return fit(frame, **self._shared_options, **options)

    def cross_fit(self, fold_ids: IndexArray, **options: Any) -> pl.DataFrame:
        """Call `augment` with the given fold of each row."""
        fold_name = make_unique_name("fold", self._frame.columns)
        frame = self._frame.hstack([pl.Series(fold_name, fold_ids)])
        return augment(frame, self._target_name, folds=fold_name, **self._shared_options, **options)

    @property
    def _shared_options(self) -> dict[str, Any]:
        weight_type = None if self._weight_name is None else self._encoded_target.weight_type
        return {"weights": self._weight_name, "weight_type": weight_type, "task": self._task}

    @cached_property
    def _encoded_target(self) -> EncodedTarget:
        return encode_target(self._frame, self._target_name, self._task, self._weight_name)

    def _append_column(self, parameter: str, argument: Any) -> str | None:
        """Append `argument` to the frame unless it is None, and return its column name."""
        if argument is None:
            return None
        series = _to_series(parameter, argument, len(self.values))
        name = make_unique_name(parameter, self._frame.columns)
        self._frame = self._frame.hstack([series.alias(name)])
        return name

    def _evaluate(self, expression: pl.Expr) -> FloatArray:
        # `with_columns` broadcasts a literal to all rows, and `select` does not.
        return self._frame.with_columns(result=expression)["result"].to_numpy()


def to_frame(matrix: AnyArray, names: Sequence[str]) -> pl.DataFrame:
    """Convert a matrix to a frame, without a copy if its columns are contiguous."""
    columns = [pl.Series(name, values) for name, values in zip(names, matrix.T, strict=True)]
    return pl.DataFrame(columns)


def check_numeric_frame(features: Any) -> Any:
    """Reject a frame that has non-numeric columns, and cast a Polars frame to floats."""
    if isinstance(features, pl.DataFrame | pl.LazyFrame):
        schema = features.collect_schema()
        for name, dtype in schema.items():
            if not (dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)):
                raise _make_dtype_error(name, dtype)
        frame = features.lazy()
        if not all(dtype.is_float() for dtype in schema.dtypes()):
            frame = frame.cast(pl.Float64)
        return frame.collect()

    is_pandas_frame = hasattr(features, "iloc") and features.ndim == 2
    if is_pandas_frame:
        for name, dtype in features.dtypes.items():
            if dtype.kind not in "biuf":
                raise _make_dtype_error(name, dtype)
    return features


def _make_dtype_error(name: str, dtype: object) -> ColumnError:
    return ColumnError(
        f"cannot augment {name!r}: its dtype is {dtype}; cast it to a numeric dtype, or pass "
        "only the numeric columns with a ColumnTransformer"
    )


def _to_series(parameter: str, argument: Any, row_count: int) -> pl.Series:
    if isinstance(argument, pl.DataFrame) and argument.width == 1:
        argument = argument.to_series()
    if not isinstance(argument, pl.Series):
        argument = _flatten_array(parameter, argument)
    series = pl.Series(values=argument, strict=False)
    if len(series) != row_count:
        raise DataError(
            f"{parameter} has {len(series):,} values for {row_count:,} rows; pass one value for "
            "each row"
        )
    return series


def _flatten_array(parameter: str, argument: Any) -> AnyArray | list[Any]:
    array = np.asarray(argument)
    if hasattr(argument, "isna") and array.dtype == object:
        array = argument.to_numpy(dtype=object, na_value=None)
    if array.ndim == 0 or array.size != len(array):
        raise DataError(f"{parameter} has the shape {array.shape}; pass one value for each row")
    if array.dtype != object:
        return array.ravel()
    # Object arrays mark a missing value with NaN, which is not equal to itself.
    return [None if value != value else value for value in array.ravel().tolist()]
