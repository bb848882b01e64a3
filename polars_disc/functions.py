"""The top-level functions `fit`, `augment` and `load`."""

import dataclasses
import os
from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Any, Unpack, cast

import polars as pl

from polars_disc._binning.scorecard_state import ScorecardState
from polars_disc._columns.auxiliary import assign_folds_by_position
from polars_disc._compile.projection import ModelProjection
from polars_disc._counting.partitioned_frame import PartitionedFrame
from polars_disc._fit.config import AugmentOptions, FitConfig, Methods, check_keywords
from polars_disc._fit.model import fit_model
from polars_disc._utils.arrow import Frame, FrameT, as_polars
from polars_disc._utils.filesystem import to_local_path
from polars_disc._utils.names import make_unique_name
from polars_disc.errors import FileError
from polars_disc.model import Model
from polars_disc.scorecards.card import Scorecard
from polars_disc.typing import Closed, Columns, Encoding, Label, Missing, Special, Task, WeightType
lazy from polars_disc._serialization.loading import deserialize_state


def fit(
    frame: Frame,
    target: str | None = None,
    *,
    methods: Methods = None,
    columns: Columns = None,
    event: Label | None = None,
    encode: Encoding = "index",
    replace: bool = False,
    by: str | Sequence[str] | None = None,
    weights: str | None = None,
    weight_type: WeightType | None = None,
    special: Special = None,
    missing: Missing = "null",
    closed: Closed = "right",
    round_cuts: bool = False,
    task: Task = "auto",
    max_candidates: int | None = None,
    executor: Executor | None = None,
) -> Model:
    """Fit bins to the columns of a frame, and return a model that applies them to any frame.

    The first and last bins are unbounded, so they also hold infinities and values outside the
    training range. Null and NaN do not affect the cuts. A column for which a method finds no cut
    is not an error; `Model.summary` reports the reason.

    Parameters
    ----------
    frame
        A DataFrame, LazyFrame or pyarrow Table. A large LazyFrame is read a few columns at a time.
    target
        Name of the column to predict. Supervised methods require it, and ignore the rows in which
        it is null or NaN.
    methods
        A method or a list of methods. Each is a `Method` instance such as `KMeans(3)`, or a name
        such as "mdlp" for the method with its default options. `disc.methods.METHODS` lists the
        names. A dict from column names or selectors to methods also selects the columns, and the
        first matching key wins.

        Numeric columns default to "dmiat" and "mdlp" for a target with classes, "optimal" for a
        continuous target, and "kmeans" without a target. Categorical columns default to
        "merge_levels", or to "frequent_levels" without a target.
    columns
        Names of the columns to bin, or a selector. By default, numeric methods get all numeric
        columns, and categorical methods get all String, Categorical, Enum and Boolean columns,
        except for `target`, `weights` and `by`. Without `methods`, only numeric columns are
        selected. Temporal columns must be selected explicitly.
    event
        The positive class of a binary target, to which rates, weights of evidence and the `trend`
        of `Optimal` refer. By default, the last class in sorted order.
    encode
        How `Model.transform` represents a bin. The rules of `DMIAT` and `Subgroups` are always
        Boolean.

        - "index": the zero-based bin index, as UInt32.
        - "label": the interval, such as "(2.45, 4.75]", or the bin's levels (categories).
        - "range": a label for reports, such as "2–4".
        - "bounds": a struct with the fields `lower` and `upper`.
        - "center": the mean training value in the bin.
        - "woe": the weight of evidence, for a binary target.
        - "mean": the event rate, or the mean of a continuous target.
        - "onehot": one Boolean column per bin.
        - "thermometer": one Boolean column per cut, which is true above the cut.
        - "piecewise": one Float64 column per bin, which rises from 0 to 1 across the bin.
    replace
        Whether `Model.transform` drops the selected input columns.
    by
        Names of the columns to group by. Each group gets its own bins, and a group that was not
        seen in training gets the bins fitted on all rows. `encode` must yield a single column.
    weights
        Name of a column of non-negative row weights.
    weight_type
        "frequency" if a weight of 3 stands for three identical rows, or "sampling" for survey
        weights, class balancing or exposure. Fractional weights default to "sampling". Integer
        weights require this option wherever the result depends on it.
    special
        Sentinel values, such as -999, that do not affect the cuts and get one bin each after the
        regular bins. Pass a value or a list for all columns, or a dict by column name.
    missing
        "null" maps null and NaN to null. "bin" maps them to an additional last bin.
    closed
        "right" gives intervals such as (18, 65], and "left" gives intervals such as [18, 65).
    round_cuts
        Whether to move each cut to the roundest number or time between the two adjacent training
        values. By default, a cut is their midpoint.
    task
        "classification" or "regression". With "auto", a numeric target is continuous if it has a
        fractional value or more than 50 distinct values.
    max_candidates
        Maximum number of candidate thresholds per column, at least 8. It bounds the memory for any
        number of rows. By default, the search is exact.
    executor
        A `concurrent.futures.Executor` on which to count the values of `frame`, with one task for
        each partition of its rows.

    Returns
    -------
    Model
        The fitted bins with their training statistics.

    Raises
    ------
    OptionError
        If an argument is invalid, or incompatible with another argument or with the target.
    ColumnError
        If a column does not exist, or its dtype is not supported.
    DataError
        If values are unusable, such as negative weights, or exceed a limit, such as 1,000 classes.

    See Also
    --------
    augment : Fit and transform a frame in one step.
    ExprNamespace : Fit bins inside a Polars expression.

    Examples
    --------
    >>> train = pl.DataFrame({"height": [60.0, 61.0, 67.0, 68.0, 75.0]})
    >>> model = disc.fit(train, methods=disc.KMeans(3))
    >>> model.cuts("height")
    [64.0, 71.25]
    >>> model.transform(pl.DataFrame({"height": [64.0, 90.0, None]}))["height_kmeans"].to_list()
    [0, 2, None]
    """
    config = FitConfig(
        target=target,
        methods=methods,
        columns=columns,
        event=event,
        encode=encode,
        replace=replace,
        by=by,
        weights=weights,
        weight_type=weight_type,
        special=special,
        missing=missing,
        closed=closed,
        round_cuts=round_cuts,
        task=task,
        max_candidates=max_candidates,
        executor=executor,
    )
    source = PartitionedFrame.from_frame(as_polars(frame), executor)
    return Model(fit_model(source, config))


def augment(frame: FrameT, target: str | None = None, **options: Unpack[AugmentOptions]) -> FrameT:
    """Fit bins to a frame, and return the frame with the binned columns added.

    Without `folds`, the result equals `fit(frame, target, ...).transform(frame)`. A method that
    finds no cut adds no column, so the output schema depends on the data. For a stable schema,
    call `fit` once and reuse the model.

    Parameters
    ----------
    frame
        A DataFrame, LazyFrame or pyarrow Table. A LazyFrame is not read until the resulting plan
        is resolved, and the bins are then fitted only once.
    target
        Name of the column to predict. Supervised methods require it.
    **options
        The keywords of `fit`, which `help(disc.fit)` describes, and `folds`.

        `folds` prevents target leakage: each row is encoded with bins fitted on the other folds.
        It is the name of a column of fold keys, or a number from 2 to 100. A number assigns folds
        by row position, so a LazyFrame, whose row order may vary, is collected first. `folds`
        requires a target, and `encode` must be "woe", "mean", "center", "bounds", "label" or
        "range".

    Returns
    -------
    DataFrame, LazyFrame or pyarrow.Table
        A frame of the same type as `frame`, with new columns named `<column>_<method>`. The
        Boolean columns of D-MIAT are named `<column>_dmiat_<side>_<class>_<criterion>`.

    Raises
    ------
    OptionError, ColumnError, DataError
        As in `fit` and `Model.transform`. For a LazyFrame, errors that depend on the schema or the
        data are raised when the plan is resolved.

    Examples
    --------
    >>> frame = pl.DataFrame({"age": range(40), "ill": [age >= 30 for age in range(40)]})
    >>> disc.augment(frame, "ill", methods="mdlp").slice(28, 3).rows()
    [(28, False, 0), (29, False, 0), (30, True, 1)]
    """
    check_keywords(options, AugmentOptions, "augment")
    config = FitConfig(target, **options)
    if isinstance(frame, pl.LazyFrame):
        # Polars resolves the input of `pipe_with_schema` twice, so a chain of such steps would take
        # exponential time. The input is therefore empty, and the callback holds the frame.
        deferred: Any = pl.LazyFrame().pipe_with_schema(_DeferredAugment(frame, config))
        return cast("FrameT", deferred)
    polars_frame = as_polars(frame)
    return _fit_projection(polars_frame, config).apply_to_frame(frame, polars_frame)


class _DeferredAugment:
    """A callback that fits on its first call. Polars calls it each time it resolves the plan."""

    def __init__(self, frame: pl.LazyFrame, config: FitConfig) -> None:
        self._frame = frame
        self._config: FitConfig | None = config

    def __call__(self, *_: object) -> pl.LazyFrame:
        config = self._config
        if config is not None:
            # Folds by position need the same row order for fitting and for transforming.
            frame = self._frame.collect() if isinstance(config.folds, int) else self._frame
            projection = _fit_projection(frame, config)
            self._frame = projection.apply_to_frame(frame.lazy(), frame.lazy())
            # Without the configuration and its executor, the plan can be sent to another process.
            self._config = None
        return self._frame


def _fit_projection(frame: pl.DataFrame | pl.LazyFrame, config: FitConfig) -> ModelProjection:
    """Fit a model to `frame`, and return the projection that adds its columns."""
    temporary_columns = []
    if isinstance(config.folds, int):
        fold_expr = assign_folds_by_position(config.folds, pl.len()).expr
        fold_name = make_unique_name(config.temporary_fold_name, frame.collect_schema())
        config = dataclasses.replace(config, temporary_fold_name=fold_name)
        temporary_columns.append(fold_expr.alias(fold_name))
        frame = frame.with_columns(temporary_columns)
    source = PartitionedFrame.from_frame(frame, config.executor)
    state = fit_model(source, config)
    return ModelProjection(state, config.encode, source.schema, temporary_columns)


def load(path: str | os.PathLike[str]) -> Model | Scorecard:
    """Load a model or a scorecard from a JSON file.

    The file contains only data, so loading it runs no code. Files of earlier versions load too.

    Parameters
    ----------
    path
        A file written by `Model.save` or `Scorecard.save`.

    Returns
    -------
    Model or Scorecard
        The object that was saved.

    Raises
    ------
    FileError
        If the file cannot be read, is corrupt, or has a newer format version.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> model = disc.fit(pl.DataFrame({"x": [1, 2, 8, 9]}), methods=disc.KMeans(2))
    >>> with TemporaryDirectory() as directory:
    ...     model.save(Path(directory, "model.json"))
    ...     disc.load(Path(directory, "model.json")).cuts("x")
    [5]
    """
    source_name = os.fspath(path)
    try:
        content = to_local_path(path).read_bytes()
    except OSError as error:
        raise FileError(f"cannot read {source_name!r}: {error.strerror}") from error
    state = deserialize_state(content, source_name)
    return Scorecard(state) if isinstance(state, ScorecardState) else Model(state)
