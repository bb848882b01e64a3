"""The `disc` namespace of DataFrames and LazyFrames."""

from typing import Unpack

import polars as pl

from polars_disc._counting.aggregation import build_cumulative_counts_query
from polars_disc._fit.config import AugmentOptions, FitOptions
from polars_disc.functions import augment, fit
from polars_disc.model import Model


@pl.api.register_dataframe_namespace("disc")
@pl.api.register_lazyframe_namespace("disc")
class FrameNamespace[FrameT: (pl.DataFrame, pl.LazyFrame)]:
    """Discretization methods of a DataFrame or LazyFrame, available as `frame.disc`."""

    def __init__(self, frame: FrameT) -> None:
        self._frame: FrameT = frame

    def fit(self, target: str | None = None, **options: Unpack[FitOptions]) -> Model:
        """Fit bins to the columns of this frame.

        Parameters
        ----------
        target
            Name of the column to predict. Supervised methods require it.
        **options
            Keywords such as `methods`, `columns` and `encode`. See `help(disc.fit)`.

        Returns
        -------
        Model
            The fitted bins, which can be applied to any frame.

        Raises
        ------
        OptionError, ColumnError, DataError
            As in `disc.fit`.

        Examples
        --------
        >>> pl.DataFrame({"x": [1, 2, 8, 9]}).disc.fit(methods=disc.KMeans(2)).cuts("x")
        [5]
        """
        return fit(self._frame, target, **options)

    def augment(self, target: str | None = None, **options: Unpack[AugmentOptions]) -> FrameT:
        """Fit bins to this frame, and return it with the binned columns added.

        Parameters
        ----------
        target
            Name of the column to predict. Supervised methods require it.
        **options
            Keywords such as `methods`, `encode` and `folds`. See `help(disc.augment)`.

        Returns
        -------
        DataFrame or LazyFrame
            A frame of the same type, with new columns named `<column>_<method>`.

        Raises
        ------
        OptionError, ColumnError, DataError
            As in `disc.augment`.

        Examples
        --------
        >>> pl.DataFrame({"x": [1, 2, 8, 9]}).disc.augment(methods=disc.KMeans(2)).rows()
        [(1, 0), (2, 0), (8, 1), (9, 1)]
        """
        return augment(self._frame, target, **options)

    def counts(self, column: str, target: str | None = None) -> FrameT:
        """Count the rows for each distinct value of a column, by class.

        These counts are the input of the binning methods.

        Parameters
        ----------
        column
            Name of the column to count. Its null and NaN values are excluded.
        target
            Name of a column of classes. Rows without a target are counted under a null class.

        Returns
        -------
        DataFrame or LazyFrame
            The columns `value`, `class` (only with `target`), `count` and `cumulative`, sorted by
            class and value. `cumulative` is the running total within a class. For a LazyFrame,
            the result is a streaming plan that has not been run.

        Raises
        ------
        ColumnError
            If a column does not exist, or its dtype is not supported.

        Examples
        --------
        >>> frame = pl.LazyFrame({"x": [2, 1, 2, 1, None], "y": ["a", "a", "a", "b", "b"]})
        >>> frame.disc.counts("x", "y").collect().rows()
        [(1, 'a', 1, 1), (2, 'a', 2, 3), (1, 'b', 1, 1)]
        """
        query = build_cumulative_counts_query(self._frame.lazy(), column, target)
        return query if isinstance(self._frame, pl.LazyFrame) else query.collect()
