"""The `Model` class, which is the public interface to fitted bins."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import polars as pl
lazy import altair as alt

from polars_disc._binning.binning import Binning, CategoricalBinning, IntervalBinning
from polars_disc._binning.features import build_features
from polars_disc._binning.lookup import Feature
from polars_disc._binning.state import ModelState
from polars_disc._columns.weights import WeightColumn
from polars_disc._compile.polars_expr import ExprCompiler, build_for_input_dtypes
from polars_disc._compile.projection import ModelProjection
from polars_disc._edit import operations
from polars_disc._edit.recount import recount_model
from polars_disc._fit.config import MethodList
from polars_disc._report.printed_model import format_model
from polars_disc._report.tables import build_bin_table, build_rules_table, build_summary_table
from polars_disc._utils.arrow import Frame, FrameT, as_polars
from polars_disc._utils.filesystem import write_atomically
from polars_disc.errors import ColumnError
from polars_disc.methods import Method
from polars_disc.typing import Closed, Columns, Dialect, Encoding, Level, SpecialCodes, WeightType
lazy from polars_disc._compile.sql.compiler import compile_select_list
lazy from polars_disc._report.charts import plot_column
lazy from polars_disc._report.drift import build_is_unseen_expr, compute_drift, find_watched_columns
lazy from polars_disc._report.html import render_model_report
lazy from polars_disc._report.notebook import render_model_overview
lazy from polars_disc._serialization.model import deserialize_model, serialize_model

_MAX_COLUMNS_IN_REPR = 8


class _CachedProjection(NamedTuple):
    key: tuple[Encoding, list[str], list[pl.DataType]]
    projection: ModelProjection


class Model:
    """Fitted bins with their training statistics.

    Create a model with `fit` or `load`, not with the constructor. A model is immutable: the methods
    that edit it return a new one. It holds no training rows, and can be pickled and compared with
    `==`. Printing it summarizes the most important columns.

    Examples
    --------
    >>> frame = pl.DataFrame({"age": range(40), "ill": [age >= 30 for age in range(40)]})
    >>> model = disc.fit(frame, "ill", methods="mdlp")
    >>> model.cuts("age")
    [29]
    >>> model.transform(pl.DataFrame({"age": [18, 65]})).rows()
    [(18, 0), (65, 1)]
    """

    def __init__(self, state: ModelState) -> None:
        self._state = state
        self._cached_projection: _CachedProjection | None = None

    @property
    def schema(self) -> pl.Schema:
        """The input columns of the model, with the dtypes that they had in training.

        Examples
        --------
        >>> disc.fit(pl.DataFrame({"x": [1, 9], "city": ["Oslo", "Rome"]})).schema
        Schema({'x': Int64})
        """
        return pl.Schema(self._state.schema)

    @property
    def passed_over(self) -> list[str]:
        """The columns that `fit` skipped because of their dtype, if none were selected explicitly.

        Examples
        --------
        >>> disc.fit(pl.DataFrame({"x": [1, 9], "city": ["Oslo", "Rome"]})).passed_over
        ['city']
        """
        return list(self._state.skipped_columns)

    def transform(self, frame: FrameT, *, encode: Encoding | None = None) -> FrameT:
        """Return a frame with the binned columns added.

        Numeric columns are compared with the cuts by value, so their dtypes may differ from those
        in training. The row order is preserved, and a LazyFrame stays lazy.

        Parameters
        ----------
        frame
            A DataFrame, LazyFrame or pyarrow Table with the columns in `schema`.
        encode
            An encoding to use instead of the one passed to `fit`. `help(disc.fit)` lists them.

        Returns
        -------
        DataFrame, LazyFrame or pyarrow.Table
            A frame of the same type as `frame`, with new columns named `<column>_<method>`. An
            encoding or method with several outputs adds a suffix to each name.

        Raises
        ------
        ColumnError
            If an input column is absent or has an incompatible dtype, or an output name is taken.
        OptionError
            If the model does not support `encode`, such as "woe" without a binary target.

        Examples
        --------
        >>> model = disc.fit(pl.DataFrame({"x": [1, 2, 8, 9]}), methods=disc.KMeans(2))
        >>> model.transform(pl.DataFrame({"x": [0, 7, None]}), encode="label").rows()
        [(0, '(-inf, 5]'), (7, '(5, inf)'), (None, None)]
        """
        polars_frame = as_polars(frame)
        projection = self._get_projection(polars_frame, encode or self._state.encode)
        return projection.apply_to_frame(frame, polars_frame)

    def exprs(self, schema: Mapping[str, pl.DataType] | None = None) -> list[pl.Expr]:
        """Return the new columns of `transform` as native, elementwise expressions.

        Parameters
        ----------
        schema
            The dtypes of the input columns. By default, the query planner supplies them through a
            Python callback. With `schema`, the expressions can be serialized without Python code,
            and are only valid for those dtypes.

        Returns
        -------
        list of Expr
            One named expression per output column.

        Raises
        ------
        ColumnError
            If `schema` lacks an input column, or gives it an incompatible dtype.

        Examples
        --------
        >>> model = disc.fit(pl.DataFrame({"x": [1, 2, 8, 9]}), methods=disc.KMeans(2))
        >>> pl.DataFrame({"x": [0, 7]}).select(model.exprs())["x_kmeans"].to_list()
        [0, 1]
        """
        groups = self._state.groups
        trained_schema = self._state.schema

        def compile_feature(feature: Feature, schema: Mapping[str, pl.DataType]) -> pl.Expr:
            group_index = None if groups is None else groups.build_group_index_expr(schema)
            return ExprCompiler(schema, group_index).compile_feature(feature)

        features = build_features(self._state, self._state.encode, trained_schema)
        if schema is not None:
            return [compile_feature(feature, schema) for feature in features]

        group_names = [] if groups is None else groups.keys.columns
        expressions = []
        for feature in features:
            inputs = {name: trained_schema[name] for name in [*feature.input_names, *group_names]}
            expressions.append(build_for_input_dtypes(inputs, partial(compile_feature, feature)))
        return expressions

    def cuts(
        self, column: str, method: str | Method | None = None, *, group: object = None
    ) -> list[Any]:
        """Return the cut points of a numeric or temporal column in ascending order.

        Parameters
        ----------
        column
            Name of a column that the model has binned.
        method
            The method whose cuts to return, as a name or a `Method` instance. By default, return
            the union of the cuts of all methods fitted on `column`.
        group
            A group key of a model fitted with `by`. Pass a tuple if `by` has several columns or
            the key is null. By default, and for an unseen key, return the cuts fitted on all rows.

        Returns
        -------
        list
            Python values of the column's dtype. The list is empty if no cut was found, and
            `summary` then reports the reason.

        Raises
        ------
        ColumnError
            If the model has not binned `column`, or has binned it as a categorical column.
        OptionError
            If `method` was not fitted on `column`, or `group` is given for a model without `by`.

        See Also
        --------
        levels : Return the levels in each bin of a categorical column.

        Examples
        --------
        >>> frame = pl.DataFrame({"height": [60.0, 61.0, 67.0, 68.0, 75.0]})
        >>> disc.fit(frame, methods=disc.KMeans(3)).cuts("height")
        [64.0, 71.25]
        """
        binnings = self._find_binnings(column, method, group, IntervalBinning)
        if not binnings:
            raise ColumnError(f"the bins of {column!r} are sets of levels; use levels({column!r})")
        cuts = sorted({cut for binning in binnings for cut in binning.cuts.values.tolist()})
        return binnings[0].converter.to_logical_series(cuts).to_list()

    def levels(
        self, column: str, method: str | Method | None = None, *, group: object = None
    ) -> list[list[Level]]:
        """Return the levels (categories) in each bin of a categorical column.

        Parameters
        ----------
        column
            Name of a column that the model has binned.
        method
            The method whose bins to return, as a name or a `Method` instance. By default, the
            first categorical method fitted on `column`.
        group
            A group key of a model fitted with `by`, as in `cuts`.

        Returns
        -------
        list of list
            One list of levels per bin. An empty last bin, which only unseen levels would fall in,
            is omitted.

        Raises
        ------
        ColumnError
            If the model has not binned `column`, or has binned it into intervals.
        OptionError
            If `method` was not fitted on `column`, or `group` is given for a model without `by`.

        Examples
        --------
        >>> jobs = pl.DataFrame({"job": ["cook", "cook", "nurse", "pilot"]})
        >>> disc.fit(jobs, methods=disc.FixedLevels([["cook", "nurse"]])).levels("job")
        [['cook', 'nurse'], ['pilot']]
        """
        binnings = self._find_binnings(column, method, group, CategoricalBinning)
        if not binnings:
            raise ColumnError(f"the bins of {column!r} are intervals; use cuts({column!r})")
        return [bin_levels for bin_levels in binnings[0].get_training_levels() if bin_levels]

    def summary(self) -> pl.DataFrame:
        """Return one row per column and method, with the number of bins and their importance.

        Returns
        -------
        DataFrame
            The columns are `column`, `method`, `bins`, `note` and `strength`. `note` explains why
            there is only one bin, or fewer bins than requested. `strength` measures how well the
            bins predict the target; for a binary target it is the information value. A model
            fitted with `by` also has a `group` column.

        Examples
        --------
        >>> model = disc.fit(pl.DataFrame({"x": [1, 9], "z": [5, 5]}), methods=disc.KMeans(2))
        >>> model.summary().select("column", "bins", "note").rows()
        [('x', 2, None), ('z', 1, 'the column is constant')]
        """
        return build_summary_table(self._state)

    def rules(self) -> pl.DataFrame:
        """Return one row per D-MIAT rule or subgroup, with its training metrics.

        Returns
        -------
        DataFrame
            `rule` is the condition as text, `feature` is the name of its Boolean output column,
            and `label` is the class that it predicts. `rows` counts the rows that satisfy the
            condition, `hits` those of them in that class, and `support` is their share of all rows.
            `lift` is the rate of the class in those rows divided by its overall rate. `p_value`
            is corrected for the search.

        Examples
        --------
        >>> frame = pl.DataFrame({"age": range(40), "ill": [age >= 30 for age in range(40)]})
        >>> rules = disc.fit(frame, "ill", methods="dmiat").rules()
        >>> rules.filter(side="high", criterion="strongest").select("rule", "label", "lift").rows()
        [('age > 29', True, 4.0)]
        """
        return build_rules_table(self._state)

    def table(self, column: str | None = None, method: str | Method | None = None) -> pl.DataFrame:
        """Return one row per bin, with its training statistics.

        Parameters
        ----------
        column
            Name of a column that the model has binned. By default, all columns.
        method
            A method, as a name or a `Method` instance. By default, all methods.

        Returns
        -------
        DataFrame
            The columns include `bin`, `label`, `lower`, `upper`, `count`, `share` and `center`,
            and the share of each class or the mean of a continuous target. A binary target adds
            the weight of evidence `woe` and the information value `iv`.

        Raises
        ------
        ColumnError
            If the model has not binned `column`.
        OptionError
            If `method` was not fitted.

        Examples
        --------
        >>> model = disc.fit(pl.DataFrame({"x": [1, 2, 3, 9]}), methods=disc.Fixed([6]))
        >>> model.table("x").select("bin", "label", "count", "center").rows()
        [(0, '(-inf, 6]', 3, 2.0), (1, '(6, inf)', 1, 9.0)]
        """
        return build_bin_table(self._state, self._state.find_fitted_columns(column, method))

    def with_bins(
        self,
        column: str,
        method: MethodList,
        frame: Frame,
        *,
        weights: str | None = None,
        weight_type: WeightType | None = None,
        special: SpecialCodes | None = None,
        closed: Closed | None = None,
        round_cuts: bool = False,
    ) -> Model:
        """Return a model in which one column is refitted or added.

        The column's previous bins, rules, merges and labels are discarded, and its output columns
        are named after the new method.

        Parameters
        ----------
        column
            Name of a column of `frame`.
        method
            A method or a list of methods, as names or `Method` instances.
        frame
            The rows that the model was fitted on.
        weights
            Name of the column of row weights. Required if the model was fitted with weights.
        weight_type
            As in `fit`. By default, the type of the training weights.
        special, closed
            As in `fit`. By default, the column keeps its current settings.
        round_cuts
            As in `fit`.

        Returns
        -------
        Model
            A new model, in which the other columns are unchanged.

        Raises
        ------
        OptionError
            If `method` is `Subgroups`, or only one of the model and this call has weights.
        ColumnError
            If `frame` lacks a column, or `method` does not support the dtype of `column`.
        DataError
            If the classes or groups in `frame` differ from those of the model.

        Examples
        --------
        >>> ages = pl.DataFrame({"age": [8, 17, 18, 40, 70]})
        >>> disc.fit(ages).with_bins("age", disc.Fixed([17, 64]), ages).table()["count"].to_list()
        [2, 2, 1]
        """
        options = {
            "weights": weights,
            "weight_type": weight_type,
            "special": special,
            "closed": closed,
            "round_cuts": round_cuts,
        }
        state = operations.refit_column(self._state, column, method, as_polars(frame), options)
        return Model(state)

    def merge(
        self,
        column: str,
        bins: Sequence[operations.BinSelector],
        method: str | Method | None = None,
        *,
        group: object = None,
    ) -> Model:
        """Return a model in which several bins of a column are merged into one.

        The statistics are aggregated from the stored counts, so no data is needed.

        Parameters
        ----------
        column
            Name of a column that the model has binned. Its D-MIAT rules are not affected.
        bins
            Two or more bin indices as shown by `table`, or "missing". Intervals must be adjacent.
            The bin of a special code or of missing values can be merged with any bin.
        method
            The method whose bins to merge. Required if several methods made bins for `column`.
        group
            A group key of a model fitted with `by`. By default, merge those bins in every group.

        Returns
        -------
        Model
            A new model, in which the bins of `column` are renumbered.

        Raises
        ------
        ColumnError
            If the model has not binned `column`.
        OptionError
            If `bins` are unknown, fewer than two or not adjacent, `method` is ambiguous, `group` is
            unknown, or `column` has only D-MIAT rules.

        Examples
        --------
        >>> model = disc.fit(pl.DataFrame({"x": [1, 5, 9, None]}), methods=disc.Fixed([3, 7]))
        >>> model.merge("x", [1, 2, "missing"]).table().select("label", "count").rows()
        [('(-inf, 3]', 1), ('(3, inf) or missing', 3)]
        """
        fitted_columns = self._state.find_fitted_columns(column, method)
        return Model(operations.merge_bins(self._state, fitted_columns, bins, group))

    def with_labels(
        self, column: str, labels: Sequence[str] | None, method: str | Method | None = None
    ) -> Model:
        """Return a model with custom labels for the bins of a column.

        Tables, charts and the encodings "label" and "range" use the labels.

        Parameters
        ----------
        column
            Name of a column that the model has binned.
        labels
            One label per bin in order, excluding the bins of special codes and missing values. A
            `by` group with fewer bins gets the first label, the last label, and evenly spaced ones
            in between. None restores the default labels.
        method
            The method whose bins to label. Required if several methods made bins for `column`.

        Returns
        -------
        Model
            A new model with the same bins.

        Raises
        ------
        ColumnError
            If the model has not binned `column`.
        OptionError
            If the number of labels differs from the number of bins, or `method` is ambiguous.

        Examples
        --------
        >>> frame = pl.DataFrame({"x": [1, 9]})
        >>> model = disc.fit(frame, methods=disc.Fixed([5])).with_labels("x", ["low", "high"])
        >>> model.transform(frame, encode="label")["x_fixed"].to_list()
        ['low', 'high']
        """
        fitted_columns = self._state.find_fitted_columns(column, method)
        return Model(operations.set_labels(self._state, fitted_columns, labels))

    def select(self, *columns: Columns) -> Model:
        """Return a model with a subset of the binned columns and subgroups.

        Parameters
        ----------
        *columns
            Names of binned columns or of subgroups, lists of names, or selectors.

        Returns
        -------
        Model
            A new model that reads and adds only the selected columns.

        Raises
        ------
        ColumnError
            If a name is neither a binned column nor a subgroup.

        Examples
        --------
        >>> frame = pl.DataFrame({"x": [1, 9], "z": [2, 8]})
        >>> disc.fit(frame, methods=disc.KMeans(2)).select("z").transform(frame).columns
        ['x', 'z', 'z_kmeans']
        """
        return Model(operations.select_columns(self._state, columns))

    def recount(
        self, frame: Frame, *, weights: str | None = None, weight_type: WeightType | None = None
    ) -> Model:
        """Return a model with the same bins and rules, and the statistics of another frame.

        Use it to inspect the bins on new data. The encodings that use statistics, such as "woe",
        also reflect `frame` in the result, so keep using the original model for `transform`.

        Parameters
        ----------
        frame
            A DataFrame, LazyFrame or pyarrow Table with the model's input columns and target.
        weights
            Name of a column of row weights in `frame`.
        weight_type
            As in `fit`. By default, integer weights have the type of the training weights.

        Returns
        -------
        Model
            A new model. It keeps the classes, event and groups, even those that `frame` lacks.

        Raises
        ------
        ColumnError
            If a column is absent or has an incompatible dtype.
        DataError
            If the weights are invalid, or the target has a class that the model lacks.

        Examples
        --------
        >>> model = disc.fit(pl.DataFrame({"x": [1, 2, 3, 4]}), methods=disc.KMeans(2))
        >>> model.recount(pl.DataFrame({"x": [1, 3, 3, 4]})).table()["count"].to_list()
        [1, 3]
        """
        weight_column = WeightColumn.from_options(weights, weight_type)
        return Model(recount_model(self._state, as_polars(frame).lazy(), weight_column))

    def plot(
        self,
        column: str,
        method: str | Method | None = None,
        *,
        group: object = None,
        holdout: Frame | None = None,
        weights: str | None = None,
        weight_type: WeightType | None = None,
    ) -> alt.VConcatChart:
        """Plot the bins of a column.

        The chart shows each bin's training rows by class, and its event rate, class shares or
        target mean. D-MIAT rules are marked beside the bins that they cover.

        Parameters
        ----------
        column
            Name of a column that the model has binned.
        method
            The method whose bins to plot. By default, every method that found a cut.
        group
            A group key of a model fitted with `by`, as in `cuts`.
        holdout
            A frame with the column and the target, to plot beside the training rows. Bins in which
            the two differ significantly are shaded.
        weights
            Name of a column of row weights in `holdout`.
        weight_type
            As in `fit`. By default, integer weights have the type of the training weights.

        Returns
        -------
        altair.VConcatChart
            One chart per method, concatenated vertically.

        Raises
        ------
        MissingExtraError
            If the `plot` extra is not installed.
        ColumnError
            If the model has not binned `column`, or `holdout` lacks a column.
        OptionError
            If `method` was not fitted on `column`, or `group` is given for a model without `by`.

        Examples
        --------
        >>> model = disc.fit(pl.DataFrame({"x": [1, 2, 8, 9]}), methods=disc.KMeans(2))
        >>> model.plot("x")
        alt.VConcatChart(...)
        """
        fitted_columns = self._state.find_fitted_columns(column, method)
        segment_index = self._state.get_segment_index(group)
        weight_column = WeightColumn.from_options(weights, weight_type)
        return plot_column(self._state, fitted_columns, segment_index, holdout, weight_column)

    def report(
        self,
        path: str | os.PathLike[str],
        *,
        holdout: Frame | None = None,
        weights: str | None = None,
        weight_type: WeightType | None = None,
    ) -> None:
        """Write a self-contained HTML report.

        The report ranks the columns by importance, and shows the rules, charts and tables of each.

        Parameters
        ----------
        path
            The output file. It is replaced atomically, so a failure leaves an existing file intact.
        holdout, weights, weight_type
            As in `plot`.

        Raises
        ------
        MissingExtraError
            If the `plot` extra is not installed.
        ColumnError
            If `holdout` lacks a column.
        FileError
            If `path` cannot be written.

        Examples
        --------
        >>> from tempfile import TemporaryDirectory
        >>> model = disc.fit(pl.DataFrame({"x": [1, 2, 8, 9]}), methods=disc.KMeans(2))
        >>> with TemporaryDirectory() as directory:
        ...     model.report(f"{directory}/bins.html")
        """
        weight_column = WeightColumn.from_options(weights, weight_type)
        write_atomically(path, render_model_report(self._state, holdout, weight_column))

    def drift(
        self, frame: Frame, *, weights: str | None = None, weight_type: WeightType | None = None
    ) -> pl.DataFrame:
        """Compare a frame with the training data by the population stability index (PSI).

        The frame is read in one streaming pass. Special codes and missing values always count as
        bins.

        Parameters
        ----------
        frame
            A DataFrame, LazyFrame or pyarrow Table with the model's input columns. It needs no
            target.
        weights
            Name of a column of row weights in `frame`, for comparison with weighted training data.
        weight_type
            As in `fit`. The result is the same for both types.

        Returns
        -------
        DataFrame
            One row per column and method, with the number of regular `bins`, the number of `rows`
            in `frame`, the `psi` (null without rows), and the shares of missing values
            `missing_trained` and `missing_now`. A model fitted with `by` adds a row per group, and
            its overall rows give the share of rows whose group is `unseen`.

        Raises
        ------
        ColumnError
            If a column is absent or has an incompatible dtype.
        DataError
            If the weights are invalid.

        Examples
        --------
        >>> model = disc.fit(pl.DataFrame({"x": [1, 2, 3, 4]}), methods=disc.KMeans(2))
        >>> model.drift(pl.DataFrame({"x": [1, 3, 3, 4]}))["psi"].round(3).to_list()
        [0.275]
        """
        weight_column = WeightColumn.from_options(weights, weight_type)
        return compute_drift(self._state, as_polars(frame).lazy(), weight_column)

    def is_unseen(self, schema: Mapping[str, pl.DataType] | None = None) -> pl.Expr:
        """Return an expression that flags rows with a group key or level not seen in training.

        Parameters
        ----------
        schema
            The dtypes of the input columns, as in `exprs`.

        Returns
        -------
        Expr
            A Boolean expression named "unseen", whose mean is the share of such rows. For a model
            without groups and categorical columns, it is the literal False.

        Raises
        ------
        ColumnError
            If `schema` lacks an input column, or gives it an incompatible dtype.

        Examples
        --------
        >>> model = disc.fit(pl.DataFrame({"shop": ["A", "B"], "x": [1, 2]}), by="shop")
        >>> pl.DataFrame({"shop": ["A", "b"]}).select(model.is_unseen())["unseen"].to_list()
        [False, True]
        """
        state = self._state
        output_columns = [fitted for fitted in state.columns_and_indicators if fitted.has_output]

        def build_expr(schema: Mapping[str, pl.DataType]) -> pl.Expr:
            is_unseen = build_is_unseen_expr(state, output_columns, schema)
            if is_unseen is None:
                is_unseen = pl.lit(False)
            return is_unseen.alias("unseen")

        if schema is not None:
            return build_expr(schema)
        trained_schema = state.schema
        input_names = find_watched_columns(state, output_columns)
        if not input_names:
            return build_expr(trained_schema)
        inputs = {name: trained_schema[name] for name in input_names}
        return build_for_input_dtypes(inputs, build_expr)

    def to_sql(self, dialect: Dialect, *, encode: Encoding | None = None) -> str:
        """Return the new columns of `transform` as a SQL select list.

        The SQL gives the same values as `transform` for input columns with the trained dtypes.

        Parameters
        ----------
        dialect
            "duckdb", "postgresql" or "sqlite".
        encode
            An encoding to use instead of the one passed to `fit`. SQL has no portable struct type,
            so "bounds" gives two columns with the suffixes `_lower` and `_upper`.

        Returns
        -------
        str
            Comma-separated, aliased expressions to place between SELECT and FROM.

        Raises
        ------
        OptionError
            If `dialect` is unknown, or the model does not support `encode`.
        ColumnError, DataError
            If the model has a dtype, name or value that the dialect cannot represent.

        Examples
        --------
        >>> model = disc.fit(pl.DataFrame({"x": [1, 2, 8, 9]}), methods=disc.KMeans(2))
        >>> print(model.to_sql("duckdb"))
        CASE
          WHEN "x" IS NULL THEN NULL
          WHEN "x" <= 5 THEN 0
          ELSE 1
        END AS "x_kmeans"
        """
        return compile_select_list(self._state, dialect, encode or self._state.encode)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a versioned JSON file, which `load` reads.

        Parameters
        ----------
        path
            The output file. It is replaced atomically, so a failure leaves an existing file intact.

        Raises
        ------
        FileError
            If `path` cannot be written.

        Examples
        --------
        >>> from tempfile import TemporaryDirectory
        >>> model = disc.fit(pl.DataFrame({"x": [1, 2, 8, 9]}), methods=disc.KMeans(2))
        >>> with TemporaryDirectory() as directory:
        ...     model.save(f"{directory}/model.json")
        ...     disc.load(f"{directory}/model.json") == model
        True
        """
        write_atomically(path, serialize_model(self._state))

    def __str__(self) -> str:
        return format_model(self._state)

    def __repr__(self) -> str:
        return format_model(self._state, _MAX_COLUMNS_IN_REPR)

    def _repr_html_(self) -> str:
        return render_model_overview(self._state, _MAX_COLUMNS_IN_REPR)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Model) and serialize_model(self._state) == serialize_model(
            other._state
        )

    def __getstate__(self) -> str:
        # The JSON format is stable across releases, unlike our classes and Polars' expressions.
        return serialize_model(self._state)

    def __setstate__(self, state: str) -> None:
        Model.__init__(self, deserialize_model(state.encode(), "pickled model"))

    def _find_binnings[BinningT: Binning](
        self, column: str, method: str | Method | None, group: object, binning_type: type[BinningT]
    ) -> list[BinningT]:
        """Return the binning of `group` for each matching method, if it is a `binning_type`."""
        fitted_columns = self._state.find_fitted_columns(column, method)
        segment_index = self._state.get_segment_index(group)
        binnings = [fitted.bins.get_segment(segment_index).binning for fitted in fitted_columns]
        return [binning for binning in binnings if isinstance(binning, binning_type)]

    def _get_projection(
        self, frame: pl.DataFrame | pl.LazyFrame, encode: Encoding
    ) -> ModelProjection:
        """Return the projection for the schema of `frame`, reusing that of the previous call.

        Building a projection takes longer than applying it to a few rows.
        """
        if isinstance(frame, pl.DataFrame):
            names = frame.columns
            dtypes = frame.dtypes
        else:
            schema = frame.collect_schema()
            names = schema.names()
            dtypes = schema.dtypes()

        key = (encode, names, dtypes)
        # Another thread may replace the attribute, so it is read only once.
        cached = self._cached_projection
        if cached is None or cached.key != key:
            projection = ModelProjection(self._state, encode, dict(zip(names, dtypes, strict=True)))
            cached = _CachedProjection(key, projection)
            self._cached_projection = cached
        return cached.projection
