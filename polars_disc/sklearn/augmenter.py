"""The `Augmenter` transformer."""

from collections import Counter
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from polars_disc._binning.encodings import TARGET_ENCODINGS
from polars_disc._fit.config import Methods
from polars_disc._utils.arrays import AnyArray
from polars_disc._utils.validation import (
    check_bool,
    check_choice,
    check_integer,
    check_number,
    get_choices,
)
from polars_disc.errors import ColumnError
from polars_disc.methods import EqualFrequency
from polars_disc.model import Model
from polars_disc.sklearn._input import TrainingData, check_numeric_frame
from polars_disc.sklearn._output import FeatureBlock, build_output_matrix, to_fortran_order
from polars_disc.sklearn.encoded import EncodedColumns, NumericEncoding
from polars_disc.sklearn.selection import Choice, choose
from polars_disc.typing import Columns, Task

_MAX_BINS = 32


class Augmenter(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Append features derived from bins to the input features, as floats for a linear model.

    By default, each column is cut into `bins` bins of equal frequency. Each cut point becomes a
    ramp, which rises from 0 at the center of the bin below to 1 at the center of the bin above.
    A column keeps its ramps only if they significantly improve a linear model of the input
    features. By the same test, a pair of columns can get the product of their ramps. The
    residuals of that model are then searched for rules such as `age > 40 & income is missing`.
    Without a target, all ramps are kept. With `methods` or `encode`, the new features are
    those of `polars_disc.fit` instead, and none is tested.

    The input features pass through unchanged, including NaN. The new features are always
    finite. For a missing value, a ramp has its training mean, "index" and "mean" use a separate
    bin, and the other encodings are 0. Scale the input features before this step, and do not
    scale the new features.

    Parameters
    ----------
    methods
        One or several methods or method names, as in `fit`.
    encode
        "thermometer" (the default if `methods` is given), "onehot", "piecewise", "woe",
        "mean" or "index".
    bins
        Number of bins for the ramps, from 3 to 32.
    alpha
        False discovery rate of the tests. The default is high because an unnecessary feature
        harms predictions less than a missing one. If None, keep all ramps and add nothing else.
    pairs
        Whether to add products of ramps, at most one for every two columns.
    rules
        Whether to add up to 200 rules, each with up to three conditions.
    folds
        Number of folds for cross-fitting. With "woe" or "mean", `fit_transform` encodes each row
        with statistics from the other folds, so that its own target does not leak. If None,
        `fit_transform` equals `fit` followed by `transform`.
    columns
        Column names or a Polars selector. The default is all columns. The columns of an array
        are named "x0", "x1" and so on.
    replace
        Whether to drop the selected input features. All their ramps are then kept.
    task
        "classification" or "regression". By default it is inferred as in `fit`.

    Attributes
    ----------
    model_
        The `Model` that contains the bins.
    n_features_in_
        Number of features seen during `fit`.
    feature_names_in_
        Names of the features seen during `fit`, if the input had string column names.

    Examples
    --------
    >>> frame = pl.DataFrame({"dose": range(200), "noise": [d * 37 % 11 for d in range(200)]})
    >>> is_well = frame["dose"].is_between(60, 140)
    >>> Augmenter().fit(frame, is_well).get_feature_names_out()[2:].tolist()
    ['dose_ramp0', 'dose_ramp1', 'dose_ramp2', 'dose <= 59.5', 'dose > 139.5']
    """

    # Pickles store these two attributes under these names.
    _kept: list[int]
    """The indices of the input features that pass through."""
    _new: list[FeatureBlock]

    def __init__(
        self,
        methods: Methods = None,
        *,
        encode: NumericEncoding | None = None,
        bins: int = 4,
        alpha: float | None = 0.2,
        pairs: bool = True,
        rules: bool = True,
        folds: int | None = 5,
        columns: Columns = None,
        replace: bool = False,
        task: Task = "auto",
    ) -> None:
        self.methods = methods
        self.encode = encode
        self.bins = bins
        self.alpha = alpha
        self.pairs = pairs
        self.rules = rules
        self.folds = folds
        self.columns = columns
        self.replace = replace
        self.task = task

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:  # noqa: N803
        """Fit the bins, and select the new features.

        Parameters
        ----------
        X
            Numeric features, as a NumPy array, a pandas DataFrame or a Polars frame.
        y
            Target of each row. A row with a missing target affects only unsupervised cut points.
        sample_weight
            Weight of each row. Integer weights are equivalent to repeated rows, and other
            weights are relative.

        Returns
        -------
        Augmenter
            This transformer, fitted.

        Raises
        ------
        OptionError
            If a parameter is invalid.
        ColumnError
            If a column is not numeric, or a new feature would have the name of an input feature.
        DataError
            If `y` or `sample_weight` does not have one valid value for each row.

        Examples
        --------
        >>> Augmenter(disc.Fixed([2])).fit([[1.0], [3.0]]).model_.cuts("x0")
        [2.0]
        """
        self._fit(X, y, sample_weight)
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:  # noqa: N803
        """Fit and transform `X`, with cross-fitting for the "woe" and "mean" encodings.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`, which also lists the errors.

        Returns
        -------
        ndarray of shape (row_count, output_feature_count)
            As in `transform`.

        Examples
        --------
        >>> Augmenter(disc.Fixed([2])).fit_transform([[1.0], [3.0]]).tolist()
        [[1.0, 0.0], [3.0, 1.0]]
        """
        training = self._fit(X, y, sample_weight)
        output = build_output_matrix(training.values, self._kept, self._new)
        if self.encode in TARGET_ENCODINGS and self.folds is not None:
            [encoded_columns] = self._new
            assert isinstance(encoded_columns, EncodedColumns)
            new_features = output[:, len(self._kept) :]
            encoded_columns.cross_fit_into(
                training, self._get_fit_options(), self.folds, new_features
            )
        return output

    def transform(self, X: Any) -> Any:  # noqa: N803
        """Append the new features to `X`.

        Parameters
        ----------
        X
            Numeric features, with the same columns as in `fit`.

        Returns
        -------
        ndarray of shape (row_count, output_feature_count)
            The input features followed by the new features. The dtype is float32 for float32
            input, and float64 otherwise. Use `set_output` to get a frame.

        Raises
        ------
        sklearn.exceptions.NotFittedError
            If `fit` has not been called.
        ValueError
            If the columns differ from those seen during `fit`.

        Examples
        --------
        >>> Augmenter(disc.Fixed([2])).fit([[1.0], [3.0]]).transform([[5.0]]).tolist()
        [[5.0, 1.0]]
        """
        check_is_fitted(self, "model_")
        values = self._validate_features(X, reset=False)
        return build_output_matrix(values, self._kept, self._new)

    def get_feature_names_out(self, input_features: Any = None) -> AnyArray:
        """Return the names of the output features.

        Parameters
        ----------
        input_features
            Names of the input features. The default is the names seen during `fit`.

        Returns
        -------
        ndarray of str
            Names such as "age", "age_ramp0" and "age_x_dose".

        Raises
        ------
        ColumnError
            If a new feature has the name of another feature.

        Examples
        --------
        >>> Augmenter(bins=3).fit([[1.0], [2.0], [3.0]]).get_feature_names_out(["age"]).tolist()
        ['age', 'age_ramp0', 'age_ramp1']
        """
        check_is_fitted(self, "model_")
        input_names = self._get_input_names(input_features)
        output_names = [input_names[index] for index in self._kept]
        for block in self._new:
            output_names += block.get_feature_names(input_names)
        for name, count in Counter(output_names).items():
            if count > 1:
                raise ColumnError(
                    f"cannot add {name!r}: a column already has that name; rename or drop it"
                )
        return np.array(output_names, dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _fit(self, features: Any, y: Any, sample_weight: Any) -> TrainingData:
        self._check_parameters()
        values = to_fortran_order(self._validate_features(features, reset=True))
        names = self._get_input_names()
        training = TrainingData(values, names, y, sample_weight, self.task)

        if self.methods is None and self.encode is None:
            method = EqualFrequency(self.bins)
            model = training.fit_unsupervised(methods=method, columns=self.columns)
            choice = Choice(self.alpha, self.pairs, self.rules, self.replace)
            self._new = choose(training, _get_bin_centers(model, names), choice)
        else:
            model = training.fit(**self._get_fit_options())
            self._new = [EncodedColumns(model, names)]

        dropped_names = set(model.schema) if self.replace else set()
        self._kept = [index for index, name in enumerate(names) if name not in dropped_names]
        self.model_ = model
        # Raises now, not at the first use, if an output name is duplicated.
        self.get_feature_names_out()
        return training

    def _get_fit_options(self) -> dict[str, Any]:
        """Return the keywords of `polars_disc.fit` that `methods` and `encode` stand for."""
        # The other encodings replace null with 0, which is not neutral for these two.
        has_missing_bin = self.encode in ("index", "mean")
        return {
            "methods": self.methods,
            "columns": self.columns,
            "encode": self.encode or "thermometer",
            "missing": "bin" if has_missing_bin else "null",
        }

    def _check_parameters(self) -> None:
        check_choice("encode", self.encode, (None, *get_choices(NumericEncoding)))
        check_integer("bins", self.bins, 3, _MAX_BINS)
        check_number("alpha", self.alpha, 0, 1, optional=True)
        check_bool("pairs", self.pairs)
        check_bool("rules", self.rules)
        check_integer("folds", self.folds, 2, optional=True)
        check_bool("replace", self.replace)
        check_choice("task", self.task, get_choices(Task))

    def _validate_features(self, features: Any, *, reset: bool) -> AnyArray:
        values: AnyArray = validate_data(
            self,
            check_numeric_frame(features),
            reset=reset,
            dtype=[np.float64, np.float32],
            ensure_all_finite=False,
        )
        return values

    def _get_input_names(self, input_features: Any = None) -> list[str]:
        return list(OneToOneFeatureMixin.get_feature_names_out(self, input_features))


def _get_bin_centers(model: Model, input_names: list[str]) -> dict[int, list[float]]:
    """Map the index of each feature that has a finite value to the centers of its regular bins."""
    index_by_name = {name: index for index, name in enumerate(input_names)}
    centers_by_index = {}
    for fitted_column in model._state.columns:
        statistics = fitted_column.bins.statistics
        has_finite_value = statistics.min_max is not None and len(statistics.min_max.values) > 0
        if statistics.centers is not None and has_finite_value:
            bin_count = fitted_column.bins.binning.regular_bin_counts[0]
            feature_index = index_by_name[fitted_column.column]
            centers_by_index[feature_index] = statistics.centers[:bin_count].tolist()
    return centers_by_index
