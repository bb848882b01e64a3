"""The `Scorecard` class, and the `scorecard` function that fits one."""

import os
from collections.abc import Mapping
from functools import cache, partial
from typing import NamedTuple

import polars as pl

from polars_disc._binning.scorecard_state import PointsScale, ScorecardState, ScoreHistogram
from polars_disc._columns.weights import WeightColumn
from polars_disc._compile.polars_expr import build_for_input_dtypes
from polars_disc._compile.projection import ProjectionPlan
from polars_disc._fit.config import FitConfig
from polars_disc._report.notebook import render_summary_html
from polars_disc._utils.arrow import Frame, FrameT, as_polars
from polars_disc._utils.filesystem import write_atomically
from polars_disc._utils.validation import check_argument, check_number, to_python_scalar
from polars_disc.model import Model
from polars_disc.scorecards._fit import fit_scorecard
from polars_disc.scorecards._metrics import (
    build_band_table,
    compute_metrics,
    compute_score_drift,
    compute_score_histogram,
)
from polars_disc.scorecards._scoring import ScoreCompiler
from polars_disc.scorecards._tables import build_candidate_table, build_points_table
from polars_disc.scorecards._text import build_text_summary, format_scorecard
from polars_disc.typing import Columns, Dialect, Label, Special, WeightType
lazy from polars_disc._serialization.scorecard import deserialize_scorecard, serialize_scorecard
lazy from polars_disc.scorecards._report import render_scorecard_report

DEFAULT_METHODS = ("optimal", "merge_levels")
_MAX_COLUMNS_IN_REPR = 4


def scorecard(
    frame: Frame,
    target: str,
    *,
    event: Label | None = None,
    bins: Model | None = None,
    columns: Columns = None,
    special: Special = None,
    weights: str | None = None,
    weight_type: WeightType | None = None,
    min_iv: float = 0.02,
    points: float = 600,
    odds: float = 50,
    pdo: float = 20,
) -> Scorecard:
    """Fit a points scorecard, on which a higher score means that the event is less likely.

    The fit bins each column, fits a logistic regression to the weights of evidence, and assigns
    integer points to each bin. Coefficients are non-negative, so within a column a riskier bin
    never gets more points. Missing values have a bin, and a bin without training rows is neutral.

    Parameters
    ----------
    frame
        Training data as a DataFrame, a LazyFrame or a PyArrow Table. The regression holds one byte
        per row and column in memory.
    target
        Name of a column with two classes. Rows where it is null do not affect the points.
    event
        The class to predict, such as a default. Required unless that class is true, 1 or "yes".
    bins
        A model with one method for each column, whose bins are recounted on `frame`. If None,
        `Optimal` bins the numeric columns and `MergeLevels` the categorical ones, and the points of
        a numeric column are monotonic unless a peak or valley is statistically significant.
    columns
        Names or a selector of the candidate columns. If None, all columns of `bins`, or without
        `bins` all numeric and categorical columns.
    special
        Codes such as -999 that each get a separate bin, for all columns or by column name.
    weights
        Name of a column of row weights.
    weight_type
        "frequency" if a weight of 3 represents three identical rows, or "sampling" for weights that
        correct for a sampling design. Fractional weights default to "sampling". Required for
        integer weights.
    min_iv
        Columns with a lower information value are excluded.
    points
        The score at which the odds against the event are `odds` to 1.
    odds
        The odds against the event at a score of `points`.
    pdo
        The number of additional points that doubles the odds against the event.

    Returns
    -------
    Scorecard
        The fitted scorecard.

    Raises
    ------
    ColumnError
        If a named column does not exist or has an unsupported dtype.
    DataError
        If `target` does not have two classes, a weight is invalid, or every column is excluded.
    OptionError
        If an argument is invalid, or `event` is required and was not given.

    Examples
    --------
    >>> bad = [True] * 10 + [False] * 40 + [True] * 30 + [False] * 20
    >>> card = disc.scorecard(pl.DataFrame({"x": [1] * 50 + [2] * 50, "bad": bad}), "bad")
    >>> card.transform(pl.DataFrame({"x": [1, 2]}))["score"].to_list()
    [527, 475]
    """
    check_argument(isinstance(target, str), "target", target, "a column name")
    check_argument(isinstance(bins, Model | None), "bins", bins, "a Model returned by fit")
    check_number("min_iv", min_iv, 0)
    scale = PointsScale(to_python_scalar(points), to_python_scalar(odds), to_python_scalar(pdo))
    config = FitConfig(
        target,
        DEFAULT_METHODS,
        columns,
        event,
        weights=weights,
        weight_type=weight_type,
        special=special,
        round_cuts=True,
    )
    bins_model = None if bins is None else bins._state
    return Scorecard(fit_scorecard(as_polars(frame), config, bins_model, min_iv, scale))


class _CachedPlan(NamedTuple):
    """The plan of the last `transform`, which costs more to build than to run on a few rows."""

    key: tuple[int, str, pl.Schema]
    plan: ProjectionPlan


class Scorecard:
    """A fitted scorecard, which assigns integer points to each bin of its columns.

    Create one with `scorecard` or `load`, not with the constructor. Two scorecards are equal if
    their saved JSON is equal.

    Examples
    --------
    >>> loans = pl.DataFrame({"x": [1] * 50 + [2] * 50, "bad": [0] * 40 + [1] * 40 + [0] * 20})
    >>> print(disc.scorecard(loans, "bad"))
    Scorecard: 1 of 1 column, for the event bad = 1
    Scores run from 475 to 527. 600 means odds of 50 to 1 against the event, and each 20 more doubles them.
    AUC 0.708 on the 100 training rows.
    x
       527  (-inf, 1]
       475  (1, inf)
       499  missing
    """  # noqa: E501

    def __init__(self, state: ScorecardState) -> None:
        self._state = state
        self._bins = Model(state.bins)
        self._cached_plan: _CachedPlan | None = None

    @property
    def bins(self) -> Model:
        """The bins of the selected columns, as a `Model`.

        To change them, edit this model and pass the result to `scorecard` as `bins`.

        Examples
        --------
        >>> loans = pl.DataFrame({"x": [1] * 50 + [2] * 50, "bad": [0] * 40 + [1] * 40 + [0] * 20})
        >>> disc.scorecard(loans, "bad").bins.cuts("x")
        [1]
        """
        return self._bins

    @property
    def schema(self) -> pl.Schema:
        """The columns that the scorecard reads, with their training dtypes.

        Examples
        --------
        >>> loans = pl.DataFrame({"x": [1] * 50 + [2] * 50, "bad": [0] * 40 + [1] * 40 + [0] * 20})
        >>> disc.scorecard(loans, "bad").schema
        Schema({'x': Int64})
        """
        return self._bins.schema

    def table(self) -> pl.DataFrame:
        """Return the points and the training statistics of each bin.

        Returns
        -------
        DataFrame
            A row for each bin, with `column`, `bin`, `label`, the training `count`, the event
            `rate`, `woe` and `points`.

        Examples
        --------
        >>> loans = pl.DataFrame({"x": [1] * 50 + [2] * 50, "bad": [0] * 40 + [1] * 40 + [0] * 20})
        >>> disc.scorecard(loans, "bad").table().select("label", "rate", "points").rows()
        [('(-inf, 1]', 0.2, 527), ('(1, inf)', 0.6, 475), ('missing', None, 499)]
        """
        return build_points_table(self._state)

    def summary(self) -> pl.DataFrame:
        """Return the result of the column selection.

        Returns
        -------
        DataFrame
            A row for each candidate `column`, in descending order of `iv`, with its `coefficient`.
            `left_out` is the reason for excluding the column, or null if it was selected. `note`
            warns of possible target leakage.

        Examples
        --------
        >>> loans = pl.DataFrame({"x": [1] * 50 + [2] * 50, "bad": [0] * 40 + [1] * 40 + [0] * 20})
        >>> summary = disc.scorecard(loans, "bad").summary()
        >>> summary.select("column", pl.col("iv", "coefficient").round(2), "left_out").rows()
        [('x', 0.75, 1.0, None)]
        """
        return build_candidate_table(self._state)

    def transform(self, frame: FrameT, *, reasons: int = 0, prefix: str = "") -> FrameT:
        """Add the score and the probability of the event to a frame.

        Parameters
        ----------
        frame
            A DataFrame, a LazyFrame or a PyArrow Table that has the columns of `schema`.
        reasons
            Number of columns `reason_1`, `reason_2`, ... to add. They are Enums that name the
            columns whose points are furthest below their maximum, and are null once no further
            column is below its maximum. A tie goes to the column that is first in `schema`.
        prefix
            Prefix of the name of each new column.

        Returns
        -------
        DataFrame, LazyFrame or Table
            A frame of the same type, with `score` (Int32), `probability` (Float64) and the reasons
            appended. The score and the probability are never null.

        Raises
        ------
        ColumnError
            If an input column is absent or has an incompatible dtype, or if `frame` already has a
            column with the name of an output.
        OptionError
            If `reasons` is not an integer from 0 to 100, or `prefix` is not a string.

        Examples
        --------
        >>> loans = pl.DataFrame({"x": [1] * 50 + [2] * 50, "bad": [0] * 40 + [1] * 40 + [0] * 20})
        >>> card = disc.scorecard(loans, "bad")
        >>> scored = card.transform(pl.DataFrame({"x": [1, 2, None]}), reasons=1)
        >>> scored.select("score", pl.col("probability").round(2), "reason_1").rows()
        [(527, 0.2, None), (475, 0.6, 'x'), (499, 0.4, 'x')]
        """
        polars_frame = as_polars(frame)
        schema = polars_frame.collect_schema()
        key = (reasons, prefix, schema)
        # Read the attribute once, because another thread may replace it.
        cached = self._cached_plan
        if cached is None or cached.key != key:
            compiler = ScoreCompiler(self._state, reasons, prefix, schema)
            cached = _CachedPlan(key, compiler.compile_plan(schema))
            self._cached_plan = cached
        return cached.plan.apply_to_frame(frame, polars_frame)

    def exprs(
        self, schema: Mapping[str, pl.DataType] | None = None, *, reasons: int = 0, prefix: str = ""
    ) -> list[pl.Expr]:
        """Return the columns of `transform` as native, elementwise expressions.

        Parameters
        ----------
        schema
            Schema of the frame on which the expressions will run. If None, they adapt to the input
            dtypes when Polars resolves the query. See `Model.exprs`.
        reasons
            Number of reason columns, as in `transform`.
        prefix
            Prefix of the name of each new column.

        Returns
        -------
        list of Expr
            The score, the probability, and then the reasons.

        Raises
        ------
        ColumnError
            If `schema` lacks an input column or has an incompatible dtype for one, or if an input
            column has the name of an output.
        OptionError
            If `reasons` or `prefix` is invalid.

        Examples
        --------
        >>> loans = pl.DataFrame({"x": [1] * 50 + [2] * 50, "bad": [0] * 40 + [1] * 40 + [0] * 20})
        >>> score, probability = disc.scorecard(loans, "bad").exprs()
        >>> pl.DataFrame({"x": [1, 2]}).filter(score > 500)["x"].to_list()
        [1]
        """
        training_schema = self.schema
        compiler = ScoreCompiler(self._state, reasons, prefix, training_schema)
        if schema is not None:
            return compiler.compile_exprs(schema)

        @cache  # All outputs are compiled together, so they share one result for each schema.
        def compile_all_outputs(*dtypes: pl.DataType) -> list[pl.Expr]:
            return compiler.compile_exprs(dict(zip(training_schema, dtypes, strict=True)))

        def compile_output(output_index: int, input_schema: Mapping[str, pl.DataType]) -> pl.Expr:
            return compile_all_outputs(*input_schema.values())[output_index]

        return [
            build_for_input_dtypes(training_schema, partial(compile_output, output_index))
            for output_index in range(len(compiler.output_names))
        ]

    def to_sql(self, dialect: Dialect, *, reasons: int = 0, prefix: str = "") -> str:
        """Return the columns of `transform` as a SQL SELECT list.

        Parameters
        ----------
        dialect
            "duckdb", "postgresql" or "sqlite".
        reasons
            Number of reason columns, as in `transform`.
        prefix
            Prefix of the name of each new column.

        Returns
        -------
        str
            Comma-separated, aliased expressions to put between SELECT and FROM.

        Raises
        ------
        ColumnError
            If an input column has the name of an output.
        OptionError
            If `dialect`, `reasons` or `prefix` is invalid.

        Examples
        --------
        >>> import sqlite3
        >>> loans = pl.DataFrame({"x": [1] * 50 + [2] * 50, "bad": [0] * 40 + [1] * 40 + [0] * 20})
        >>> select_list = disc.scorecard(loans, "bad").to_sql("sqlite")
        >>> connection = sqlite3.connect(":memory:")
        >>> connection.execute(f"SELECT {select_list} FROM (SELECT 2 AS x)").fetchone()[0]
        475
        >>> connection.close()
        """
        return ScoreCompiler(self._state, reasons, prefix, self.schema).compile_sql(dialect)

    def evaluate(
        self,
        frame: Frame | None = None,
        *,
        weights: str | None = None,
        weight_type: WeightType | None = None,
    ) -> pl.DataFrame:
        """Compute the discrimination and calibration metrics of the scorecard.

        Parameters
        ----------
        frame
            Data with the target column, which is read in one streaming pass. Rows with a null
            target are ignored. If None, return the metrics of the training rows.
        weights
            Name of the column of row weights in `frame`.
        weight_type
            As in `scorecard`. The result is the same for both types.

        Returns
        -------
        DataFrame
            One row with `rows`, `auc`, `gini`, `ks`, `brier`, and the `predicted` and `observed`
            event rate. `auc`, `gini` and `ks` are null unless both classes occur.

        Raises
        ------
        ColumnError
            If `frame` lacks an input column, the target or `weights`.
        DataError
            If the target has a class that was not seen in training, or a weight is invalid.
        OptionError
            If `weights` is given without `frame`.

        Examples
        --------
        >>> loans = pl.DataFrame({"x": [1] * 50 + [2] * 50, "bad": [0] * 40 + [1] * 40 + [0] * 20})
        >>> metrics = disc.scorecard(loans, "bad").evaluate()
        >>> metrics.select("rows", pl.col("auc", "observed").round(3)).row(0)
        (100, 0.708, 0.4)
        """
        return compute_metrics(self._state, self._compute_histogram(frame, weights, weight_type))

    def bands(
        self,
        frame: Frame | None = None,
        *,
        weights: str | None = None,
        weight_type: WeightType | None = None,
        bands: int = 10,
    ) -> pl.DataFrame:
        """Compute the predicted and observed event rate in each band of scores.

        The bands are quantiles of the training scores, so they are the same for every `frame`.

        Parameters
        ----------
        frame
            Data with the target column, as in `evaluate`. If None, use the training rows.
        weights
            Name of the column of row weights in `frame`.
        weight_type
            As in `scorecard`. The result is the same for both types.
        bands
            Number of bands, from 1 to 1,000. Tied scores stay in one band, so there may be fewer.

        Returns
        -------
        DataFrame
            A row for each band in ascending order of score, with its inclusive bounds `lowest` and
            `highest` (null at an open end), `rows`, `share`, `events`, `predicted` and `observed`.

        Raises
        ------
        ColumnError
            If `frame` lacks an input column, the target or `weights`.
        DataError
            If the target has a class that was not seen in training, or a weight is invalid.
        OptionError
            If `bands` is out of range, or `weights` is given without `frame`.

        Examples
        --------
        >>> loans = pl.DataFrame({"x": [1] * 50 + [2] * 50, "bad": [0] * 40 + [1] * 40 + [0] * 20})
        >>> disc.scorecard(loans, "bad").bands().select("lowest", "highest", "observed").rows()
        [(None, 475, 0.6), (476, None, 0.2)]
        """
        histogram = self._compute_histogram(frame, weights, weight_type)
        return build_band_table(self._state, histogram, bands)

    def drift(
        self, frame: Frame, *, weights: str | None = None, weight_type: WeightType | None = None
    ) -> pl.DataFrame:
        """Compare the distribution of the score and of each column with that in training.

        Parameters
        ----------
        frame
            New data, which needs no target column.
        weights
            Name of the column of row weights in `frame`.
        weight_type
            As in `scorecard`.

        Returns
        -------
        DataFrame
            A row for the score, followed by one for each column. `psi` is the population stability
            index, which for the score is computed over the default `bands`. `shift` is the change
            in mean points, and that of the score is the sum over the columns. The other columns
            are as in `Model.drift`.

        Raises
        ------
        ColumnError
            If `frame` lacks an input column or `weights`.
        DataError
            If a weight is invalid.

        Examples
        --------
        >>> loans = pl.DataFrame({"x": [1] * 50 + [2] * 50, "bad": [0] * 40 + [1] * 40 + [0] * 20})
        >>> drift = disc.scorecard(loans, "bad").drift(pl.DataFrame({"x": [1, 2, 2, 2]}))
        >>> drift.select("column", pl.col("psi").round(3), "shift").rows()
        [('score', 0.275, -13.0), ('x', 0.275, -13.0)]
        """
        weight_column = WeightColumn.from_options(weights, weight_type)
        return compute_score_drift(self._state, as_polars(frame).lazy(), weight_column)

    def report(
        self,
        path: str | os.PathLike[str],
        *,
        holdout: Frame | None = None,
        weights: str | None = None,
        weight_type: WeightType | None = None,
    ) -> None:
        """Write a validation report as one HTML file that works offline.

        The report has the points, a chart of each column, the reasons for excluding columns, and
        the discrimination and calibration of the scorecard.

        Parameters
        ----------
        path
            Path of the file to write. An existing file is replaced.
        holdout
            Data with the target column. If given, the report shows its metrics next to those of
            the training rows, and its drift.
        weights
            Name of the column of row weights in `holdout`.
        weight_type
            As in `scorecard`.

        Raises
        ------
        ColumnError
            If `holdout` lacks an input column, the target or `weights`.
        DataError
            If `holdout` has no rows, an unknown class or an invalid weight.
        FileError
            If the file cannot be written.
        MissingExtraError
            If the `plot` extra is not installed.

        Examples
        --------
        >>> import pathlib, tempfile
        >>> loans = pl.DataFrame({"x": [1] * 50 + [2] * 50, "bad": [0] * 40 + [1] * 40 + [0] * 20})
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     path = pathlib.Path(directory, "scorecard.html")
        ...     disc.scorecard(loans, "bad").report(path)
        ...     "Scorecard for bad" in path.read_text("utf-8")
        True
        """
        weight_column = WeightColumn.from_options(weights, weight_type)
        write_atomically(path, render_scorecard_report(self._state, holdout, weight_column))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the scorecard to a JSON file that `load` reads.

        Parameters
        ----------
        path
            Path of the file to write. An existing file is replaced atomically, so it is unchanged
            if the write fails.

        Raises
        ------
        FileError
            If the file cannot be written.

        Examples
        --------
        >>> import tempfile
        >>> loans = pl.DataFrame({"x": [1] * 50 + [2] * 50, "bad": [0] * 40 + [1] * 40 + [0] * 20})
        >>> card = disc.scorecard(loans, "bad")
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     card.save(f"{directory}/scorecard.json")
        ...     disc.load(f"{directory}/scorecard.json") == card
        True
        """
        write_atomically(path, serialize_scorecard(self._state))

    def __str__(self) -> str:
        return format_scorecard(self._state)

    def __repr__(self) -> str:
        return format_scorecard(self._state, _MAX_COLUMNS_IN_REPR)

    def _repr_html_(self) -> str:
        summary = build_text_summary(self._state, _MAX_COLUMNS_IN_REPR)
        return render_summary_html(summary, ("column", "information value", "points"))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Scorecard) and self.__getstate__() == other.__getstate__()

    def __getstate__(self) -> str:
        return serialize_scorecard(self._state)

    def __setstate__(self, state: str) -> None:
        Scorecard.__init__(self, deserialize_scorecard(state.encode(), "pickled scorecard"))

    def _compute_histogram(
        self, frame: Frame | None, weights: str | None, weight_type: WeightType | None
    ) -> ScoreHistogram:
        """Return the score histogram of `frame`, or that of the training rows if it is None."""
        weight_column = WeightColumn.from_options(weights, weight_type)
        if frame is None:
            check_argument(weights is None, "weights", weights, "None unless frame is given")
            return self._state.training_histogram
        return compute_score_histogram(self._state, as_polars(frame).lazy(), weight_column)
