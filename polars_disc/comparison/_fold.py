"""Evaluate recipes on one split: fit on its training rows, and score on its test rows."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import polars.selectors as cs
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.metrics import get_scorer
from sklearn.pipeline import make_pipeline

from polars_disc._utils.arrays import FloatArray
from polars_disc._utils.validation import as_list
from polars_disc.comparison._data import CrossValidationData, Split
from polars_disc.comparison._naive_bayes import MixedNaiveBayes
from polars_disc.comparison._preprocessing import (
    MAX_TEXT_LEVELS,
    FeatureMatrix,
    is_categorical,
    is_numeric_like,
    make_categorical_features,
    standardize_columns,
)
from polars_disc.comparison._recipes import Recipe
from polars_disc.errors import DataError
from polars_disc.functions import fit
from polars_disc.methods import Method
from polars_disc.sklearn import Augmenter

_BIN_INDEX_DTYPE = pl.UInt32


class Score(NamedTuple):
    """The test score of one estimator with one recipe."""

    recipe: str
    estimator: str
    score: float
    columns: int
    columns_added: int


class StepOutput(NamedTuple):
    """The features that one step of a recipe produces, and the columns that it reads."""

    features: FeatureMatrix
    input_names: Collection[str]


class FoldEvaluator:
    """The rows of one split, reordered so that the training rows come first."""

    def __init__(self, data: CrossValidationData, split: Split) -> None:
        row_order = np.concatenate(split)
        self._target = data.target
        self._task = data.task
        self._frame = data.frame[row_order]
        self._y = data.y[row_order]
        self._train_row_count = len(split.train_indices)
        self._output_by_method: dict[Method, StepOutput] = {}

        predictors = [column for column in self._frame if column.name != data.target]
        self._numeric_columns = [column for column in predictors if is_numeric_like(column.dtype)]
        standardized = standardize_columns(
            self._numeric_columns, len(row_order), self._train_row_count
        )
        varying_indices = np.flatnonzero(standardized.any(axis=0))
        self._numeric_features = standardized[:, varying_indices]
        self._numeric_names = [self._numeric_columns[index].name for index in varying_indices]

        text_columns = [column for column in predictors if is_categorical(column.dtype)]
        self._text_features = make_categorical_features(
            text_columns, self._train_row_count, MAX_TEXT_LEVELS
        )

    def iter_scores(
        self, recipes: Mapping[str, Recipe], estimators: Mapping[str, Any], metric: str
    ) -> Iterator[Score]:
        """Yield the score of each recipe with each estimator."""
        for recipe_name, recipe in recipes.items():
            features, added_count = self._build_features(recipe)
            for estimator_name, estimator in estimators.items():
                try:
                    score = self._fit_and_score(features, clone(estimator), metric)
                except (ValueError, AttributeError) as error:
                    raise DataError(
                        f"cannot score {estimator_name} on {self._target!r} by {metric} with "
                        f"{recipe_name}: {str(error).rstrip('.')}; choose another metric or "
                        "estimator"
                    ) from error
                yield Score(recipe_name, estimator_name, score, features.one_hot_width, added_count)

    def _build_features(self, recipe: Recipe) -> tuple[FeatureMatrix, int]:
        """Return all features of a recipe, and the number of columns that its steps add."""
        outputs = [self._run_step(step) for step in recipe.steps]
        dropped_names = set()
        if recipe.replace:
            dropped_names = {name for output in outputs for name in output.input_names}
        is_retained = [name not in dropped_names for name in self._numeric_names]
        retained = FeatureMatrix(self._numeric_features[:, is_retained], self._text_features)
        features = FeatureMatrix.concat([retained, *(output.features for output in outputs)])
        return features, features.one_hot_width - retained.one_hot_width

    def _fit_and_score(self, features: FeatureMatrix, estimator: Any, metric: str) -> float:
        train_y, test_y = np.split(self._y, [self._train_row_count])
        if features.one_hot_width == 0 or np.ptp(train_y) == 0:
            # Most estimators reject a matrix without columns and a target with one class.
            estimator = DummyRegressor() if self._task == "regression" else DummyClassifier()

        if isinstance(estimator, MixedNaiveBayes):
            level_counts = tuple(len(feature.levels) for feature in features.categorical)
            estimator.set_params(level_counts=level_counts)
            matrix = features.ordinal_matrix
        else:
            matrix = features.one_hot_matrix
        train_matrix, test_matrix = np.split(matrix, [self._train_row_count])
        estimator.fit(train_matrix, train_y)
        scorer = get_scorer(metric)
        return float(scorer(estimator, test_matrix, test_y))

    def _run_step(self, step: Any) -> StepOutput:
        if isinstance(step, Method):
            # Several recipes can share a method, as "mdlp" and "dmiat+mdlp" do.
            if step not in self._output_by_method:
                self._output_by_method[step] = self._run_binning({"methods": step})
            return self._output_by_method[step]
        if isinstance(step, dict):
            return self._run_binning(step)
        transformer = clone(step)
        if isinstance(transformer, Augmenter):
            return self._run_augmenter(transformer)
        return self._run_transformer(transformer)

    def _run_binning(self, keywords: dict[str, Any]) -> StepOutput:
        train_frame = self._frame.head(self._train_row_count)
        model = fit(train_frame, self._target, task=self._task, **keywords)
        augmented = self._frame.with_columns(model.exprs())

        numeric_columns = []
        categorical_columns = []
        for column in augmented.get_columns()[self._frame.width :]:
            if column.dtype == pl.Boolean:
                # Null would be a third level, and the indicator would become three features.
                categorical_columns.append(column.alias("").fill_null(False))
            elif is_categorical(column.dtype) or column.dtype == _BIN_INDEX_DTYPE:
                categorical_columns.append(column)
            elif is_numeric_like(column.dtype):
                numeric_columns.append(column)

        row_count = len(self._frame)
        if keywords.get("encode") == "piecewise":
            # Ramps already lie between 0 and 1.
            numeric = np.nan_to_num(pl.DataFrame(numeric_columns, height=row_count).to_numpy())
        else:
            numeric = standardize_columns(numeric_columns, row_count, self._train_row_count)
        categorical = make_categorical_features(categorical_columns, self._train_row_count)
        features = FeatureMatrix(numeric[:, numeric.any(axis=0)], categorical)
        group_names = as_list(keywords.get("by"))
        return StepOutput(features, model.schema.keys() - set(group_names))

    def _run_transformer(self, transformer: Any) -> StepOutput:
        if not self._numeric_names:
            return StepOutput(FeatureMatrix(self._numeric_features), ())
        output = self._fit_and_transform(transformer, self._numeric_features)
        return StepOutput(FeatureMatrix(output), self._numeric_names)

    def _run_augmenter(self, augmenter: Augmenter) -> StepOutput:
        # `Augmenter` gets the unscaled columns, because it uses their names and missing values.
        inputs = pl.DataFrame(self._numeric_columns).with_columns(cs.temporal().to_physical())
        if augmenter.columns is None and not augmenter.replace:
            inputs = self._append_text_indicators(inputs)
        if inputs.width == 0:
            return StepOutput(FeatureMatrix(self._numeric_features), ())

        augmenter.set_params(task=self._task).set_output(transform="default")
        output = self._fit_and_transform(augmenter, inputs)
        passthrough_names = set(augmenter.get_feature_names_out()) & set(inputs.columns)
        new_features = output[:, len(passthrough_names) :]
        return StepOutput(FeatureMatrix(new_features), augmenter.model_.schema)

    def _append_text_indicators(self, inputs: pl.DataFrame) -> pl.DataFrame:
        """Append the one-hot encoded text columns, so that rules can use them."""
        no_numeric_features = self._numeric_features[:, :0]
        indicators = FeatureMatrix(no_numeric_features, self._text_features).one_hot_matrix
        # A prefix longer than every input name cannot collide with one.
        prefix = max(inputs.columns, key=len, default="") + "_level"
        indicator_columns = [
            pl.Series(f"{prefix}{index}_", values) for index, values in enumerate(indicators.T)
        ]
        return pl.DataFrame([*inputs, *indicator_columns])

    def _fit_and_transform(self, transformer: Any, inputs: FloatArray | pl.DataFrame) -> FloatArray:
        train_rows = slice(None, self._train_row_count)
        test_rows = slice(self._train_row_count, None)
        # A pipeline calls `fit_transform` if it exists, so that a target encoder can cross-fit.
        pipeline = make_pipeline(transformer)
        train_output = pipeline.fit_transform(inputs[train_rows], self._y[train_rows])
        test_output = transformer.transform(inputs[test_rows])
        dense_outputs = [
            output.toarray() if hasattr(output, "toarray") else output
            for output in (train_output, test_output)
        ]
        return np.vstack(dense_outputs).astype(np.float64)
