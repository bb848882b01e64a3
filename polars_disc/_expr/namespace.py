"""The `disc` namespace of expressions, and a typed `col`."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any, Literal, Unpack, cast

import polars as pl

from polars_disc._binning.binning import validate_labels
from polars_disc._binning.encodings import STRING_ENCODINGS
from polars_disc._binning.rules import SIDES
from polars_disc._expr.builder import build_fit_expr
from polars_disc._expr.options import BinOptions, ExprOptions, RowOptions
from polars_disc._expr.outputs import Cuts, EncodedBins, Flag, OutputEncoder, Rules
from polars_disc._fit.config import check_keywords
from polars_disc._utils.validation import as_list, check_argument, check_choice
from polars_disc.methods import (
    CACC,
    CAIM,
    DMIAT,
    HDD,
    IDD,
    MDLP,
    URCAIM,
    Ameva,
    ChiMerge,
    EqualFrequency,
    EqualWidth,
    Fixed,
    FixedLevels,
    FrequentLevels,
    KMeans,
    MergeLevels,
    Method,
    ModifiedChi2,
    Optimal,
    Quantiles,
    as_method,
)
from polars_disc.typing import Label, Level, Side, Trend, Value


@pl.api.register_expr_namespace("disc")
class ExprNamespace:
    """Discretization methods of an expression, available as `pl.col("x").disc`.

    An expression fits its bins each time that its query runs, on the rows that it receives: the
    whole column, or one group under `over` and `agg`. To fit once and reuse the bins, use `fit`.

    By default, the result is the zero-based bin index as UInt32. Intervals are right-closed. The
    first and last are unbounded, so they also hold infinities. Null and NaN give null.

    "Other Parameters" below lists the shared keywords, which the methods take as `**options`.

    Parameters
    ----------
    expr
        The values to bin. Type checkers cannot see the `disc` attribute of a Polars expression, so
        `disc.ExprNamespace(expr)` is the typed equivalent of `expr.disc`.

    Other Parameters
    ----------------
    encode : str, default "index"
        How to represent a bin:

        - "index": the zero-based bin index, as UInt32.
        - "label": the interval, such as "(2.45, 4.75]", or the bin's levels.
        - "range": a label for reports, such as "2–4".
        - "bounds": a struct with the fields `lower` and `upper`.
        - "center": the mean value in the bin.
        - "woe": the weight of evidence, for a binary target.
        - "mean": the event rate, or the mean of a continuous target.
    labels : sequence of str, optional
        Names for the bins from lowest to highest, which make the result an ordered Enum. With fewer
        bins than labels, the lowest bin gets the first label, the highest bin gets the last, and
        the others get evenly spaced ones. More bins than labels are an error.
    missing : {"null", "bin"}, default "null"
        Whether null and NaN give null, or get an additional last bin.
    by : str, Expr or a sequence of those, optional
        Group keys. Each group gets its own bins, as with `over`, but all groups are searched at
        once, which is faster for many groups.
    folds : int, str or Expr, optional
        A number of folds from 2 to 100, or a column of fold keys. Each row is encoded with bins
        fitted on the other folds, which prevents target leakage. It requires a target, and an
        encoding other than "index".
    weights : str or Expr, optional
        Non-negative row weights.
    weight_type : {"frequency", "sampling"}, optional
        "frequency" if a weight of 3 stands for three identical rows, or "sampling" for survey
        weights, class balancing or exposure. Fractional weights default to "sampling". Integer
        weights require this option wherever the result depends on it.
    special : value, sequence or dict, optional
        Sentinel values, such as -999, that do not affect the cuts and get one bin each after the
        regular bins. A dict gives them by column name.
    closed : {"right", "left"}, default "right"
        "right" gives intervals such as (18, 65], and "left" gives intervals such as [18, 65).
    round_cuts : bool, default False
        Whether to move each cut to the roundest number or time between the two adjacent values.
    task : {"auto", "classification", "regression"}, default "auto"
        With "auto", a numeric target is continuous if it has a fractional value or more than 50
        distinct values.
    event : str, bool, int or float, optional
        The positive class of a binary target. By default, the last class in sorted order.

    Raises
    ------
    OptionError
        From a method call, if an argument is invalid. From the query, if an argument is
        incompatible with the column or the target.
    ColumnError
        From the query, if a dtype is not supported.
    DataError
        From the query, if values are unusable, such as negative weights.

    Examples
    --------
    >>> frame = pl.DataFrame({"shop": ["a", "a", "b", "b"], "price": [1, 3, 100, 300]})
    >>> tier = pl.col("price").disc.kmeans_bins(2, by="shop", labels=["low", "high"])
    >>> frame.select(tier)["price"].to_list()
    ['low', 'high', 'low', 'high']
    >>> frame.select(disc.ExprNamespace(pl.col("price").log()).equal_width(2))["price"].to_list()
    [0, 0, 1, 1]
    """

    def __init__(self, expr: pl.Expr) -> None:
        self._expr = expr

    def dmiat(
        self,
        target: str | pl.Expr,
        *,
        min_support: float = DMIAT.min_support,
        min_lift: float | Sequence[float] | None = DMIAT.min_lift,
        max_entropy: float | None = DMIAT.max_entropy,
        alpha: float | None = DMIAT.alpha,
        per_class: bool = DMIAT.per_class,
        strongest: bool = DMIAT.strongest,
        support_of: Literal["tail", "class"] = DMIAT.support_of,
        **options: Unpack[BinOptions],
    ) -> pl.Expr:
        """Bin a column at the thresholds of the tails in which one class is overrepresented.

        D-MIAT (Rosenfeld, Illuz, Gottesman and Last, 2018) looks for rules such as "if age > 64,
        then ill". A tail is the set of rows at or below a threshold, or above it. A tail qualifies
        for a class if it is large enough, statistically significant, and either has a high lift or
        is pure (see `max_entropy`). For each side and each of these criteria, D-MIAT selects the
        widest qualifying tail. The thresholds of the selected tails are the cuts, so a column
        without a qualifying tail gets a single bin. `fit` and `augment` add a Boolean column for
        each rule instead.

        Parameters
        ----------
        target
            The classes, as a column name or an expression.
        min_support : default 0.1
            Minimum fraction of the rows in a tail.
        min_lift : default (1.5, 2.0)
            Minimum lift: the rate of the class in the tail divided by its overall rate. Each value
            must exceed 1, and is a separate criterion. None disables these criteria.
        max_entropy : default 0.0
            Maximum class entropy, in bits, of a tail that counts as pure. At 0, all of its rows
            must have one class. None disables this criterion.
        alpha : default 0.05
            Significance level, corrected for the search over thresholds. None disables the test.
        per_class : default False
            Whether to keep the tail of every class, instead of only the most significant one for
            each side and criterion.
        strongest : default True
            Whether to select the most significant qualifying tail in addition to the widest ones.
        support_of : default "tail"
            Whether `min_support` counts all rows in the tail, or with "class" only those of the
            class.
        **options
            Shared keywords such as `encode`, `missing` and `by`. See `help(disc.ExprNamespace)`.

        Returns
        -------
        Expr
            The bin of each row, by default as a zero-based UInt32 index.

        See Also
        --------
        dmiat_rules : Return the rules with their metrics.
        dmiat_flag : Return whether each row satisfies one rule.

        Examples
        --------
        >>> frame = pl.DataFrame({"x": [1, 2, 3, 4, 5], "y": ["a", "a", "b", "b", "b"]})
        >>> frame.select(pl.col("x").disc.dmiat("y", min_lift=2, alpha=None))["x"].to_list()
        [0, 0, 1, 1, 1]
        """
        method = DMIAT(
            min_support=min_support,
            min_lift=min_lift,
            max_entropy=max_entropy,
            alpha=alpha,
            per_class=per_class,
            strongest=strongest,
            support_of=support_of,
        )
        return self._build_bins_expr(method, target, options)

    def dmiat_rules(
        self,
        target: str | pl.Expr,
        *,
        min_support: float = DMIAT.min_support,
        min_lift: float | Sequence[float] | None = DMIAT.min_lift,
        max_entropy: float | None = DMIAT.max_entropy,
        alpha: float | None = DMIAT.alpha,
        per_class: bool = DMIAT.per_class,
        strongest: bool = DMIAT.strongest,
        support_of: Literal["tail", "class"] = DMIAT.support_of,
        **options: Unpack[ExprOptions],
    ) -> pl.Expr:
        """Return the D-MIAT rules: the tails of a column in which one class is unusually common.

        Parameters
        ----------
        target
            The classes, as a column name or an expression.
        min_support, min_lift, max_entropy, alpha, per_class, strongest, support_of
            The options of D-MIAT. See `help(disc.ExprNamespace.dmiat)`.
        **options
            `weights`, `weight_type`, `special`, `closed`, `round_cuts`, `task` and `event`. See
            `help(disc.ExprNamespace)`.

        Returns
        -------
        Expr
            One list with a struct per rule. Its fields are `side`, `threshold`, `label`,
            `criterion`, `rows`, `hits`, `support`, `lift`, `entropy` and `p_value`, as in
            `Model.rules`.

        Examples
        --------
        >>> frame = pl.DataFrame({"age": range(40), "ill": [age >= 30 for age in range(40)]})
        >>> rules = frame.select(pl.col("age").disc.dmiat_rules("ill")).item().struct.unnest()
        >>> rules.filter(criterion="strongest").select("side", "threshold", "label").rows()
        [('low', 29, False), ('high', 29, True)]
        """
        method = DMIAT(
            min_support=min_support,
            min_lift=min_lift,
            max_entropy=max_entropy,
            alpha=alpha,
            per_class=per_class,
            strongest=strongest,
            support_of=support_of,
        )
        return self._build_expr(Rules(method), target, options, ExprOptions)

    def dmiat_flag(
        self,
        target: str | pl.Expr,
        *,
        side: Side,
        label: Label,
        criterion: str = "strongest",
        min_support: float = DMIAT.min_support,
        min_lift: float | Sequence[float] | None = DMIAT.min_lift,
        max_entropy: float | None = DMIAT.max_entropy,
        alpha: float | None = DMIAT.alpha,
        strongest: bool = DMIAT.strongest,
        support_of: Literal["tail", "class"] = DMIAT.support_of,
        **options: Unpack[RowOptions],
    ) -> pl.Expr:
        """Flag the low or high tail of a column in which a given class is unusually common.

        Parameters
        ----------
        target
            The classes, as a column name or an expression.
        side
            "low" for the rows at or below the threshold, or "high" for those above it.
        label
            The class whose D-MIAT rule to apply.
        criterion
            "strongest" for the most significant tail, "entropy" for the widest pure tail, or a
            name such as "lift2" or "lift1.5" for the widest tail with that value of `min_lift`.
        min_support, min_lift, max_entropy, alpha, strongest, support_of
            The options of D-MIAT. See `help(disc.ExprNamespace.dmiat)`.
        **options
            The shared keywords, except `encode` and `labels`. See `help(disc.ExprNamespace)`.

        Returns
        -------
        Expr
            Whether each row is in the tail. If the class has no such rule, no row is.

        Examples
        --------
        >>> frame = pl.DataFrame({"x": [1, 2, 3, 4, None], "y": ["a", "a", "b", "b", "b"]})
        >>> is_low = pl.col("x").disc.dmiat_flag("y", side="low", label="a", alpha=None)
        >>> frame.select(is_low)["x"].to_list()
        [True, True, False, False, None]
        """
        method = DMIAT(
            min_support=min_support,
            min_lift=min_lift,
            max_entropy=max_entropy,
            alpha=alpha,
            per_class=True,
            strongest=strongest,
            support_of=support_of,
        )
        check_choice("side", side, SIDES)
        check_choice("criterion", criterion, method.criteria)
        flag = Flag(method, side, label, criterion)
        # `folds` rejects the default encoding, because a bin index differs in meaning between
        # folds. A flag does not, so it is validated like a label.
        return self._build_expr(flag, target, options, RowOptions, encode="label")

    def cuts(
        self,
        method: str | Method,
        target: str | pl.Expr | None = None,
        **options: Unpack[ExprOptions],
    ) -> pl.Expr:
        """Return the cut points that a method finds.

        Parameters
        ----------
        method
            A numeric method, as a name such as "mdlp" or an instance such as `KMeans(3)`.
        target
            The target, as a column name or an expression. Supervised methods require it.
        **options
            `weights`, `weight_type`, `special`, `closed`, `round_cuts`, `task` and `event`. See
            `help(disc.ExprNamespace)`.

        Returns
        -------
        Expr
            One ascending list of the column's dtype. It is empty if the method finds no cut.

        Examples
        --------
        >>> frame = pl.DataFrame({"x": [1.9, 1.4, 3.0, 3.5, None]})
        >>> frame.select(pl.col("x").disc.cuts(disc.EqualFrequency(2)))["x"].to_list()
        [[2.45]]
        """
        return self._build_expr(Cuts(as_method(method)), target, options, ExprOptions)

    def kmeans_bins(
        self,
        bins: int | None = None,
        *,
        algorithm: Literal["optimal", "lloyd"] = KMeans.algorithm,
        distinct: bool = KMeans.distinct,
        epsilon: float = KMeans.epsilon,
        exact_below: int | None = KMeans.exact_below,
        **options: Unpack[BinOptions],
    ) -> pl.Expr:
        """Cluster the values with k-means, and cut halfway between adjacent cluster centers.

        Parameters
        ----------
        bins
            Number of clusters, up to 1,024. By default, the square root of the number of distinct
            values, up to 32.
        algorithm
            "optimal" minimizes the within-cluster sum of squares exactly, which gives Jenks'
            natural breaks. "lloyd" runs the usual iteration.
        distinct
            Whether to count each distinct value once, instead of once per row.
        epsilon
            Each run of values whose consecutive gaps are below `epsilon` counts as one value. See
            `help(disc.KMeans)` for the units of temporal and Decimal columns.
        exact_below
            A column with at most this many distinct values gets one bin per value.
        **options
            Shared keywords such as `encode`, `missing` and `by`. See `help(disc.ExprNamespace)`.

        Returns
        -------
        Expr
            The bin of each row, by default as a zero-based UInt32 index.

        Examples
        --------
        >>> frame = pl.DataFrame({"x": [60.0, 61.0, 67.0, 75.0, None]})
        >>> frame.select(pl.col("x").disc.kmeans_bins(3))["x"].to_list()
        [0, 0, 1, 2, None]
        """
        method = KMeans(
            bins, algorithm=algorithm, distinct=distinct, epsilon=epsilon, exact_below=exact_below
        )
        return self._build_bins_expr(method, None, options)

    def equal_width(self, bins: int = EqualWidth.bins, **options: Unpack[BinOptions]) -> pl.Expr:
        """Divide the range of the finite values into intervals of equal width.

        Parameters
        ----------
        bins
            Number of intervals. A narrow range of integers gives fewer.
        **options
            Shared keywords such as `encode`, `missing` and `by`. See `help(disc.ExprNamespace)`.

        Returns
        -------
        Expr
            The bin of each row, by default as a zero-based UInt32 index.

        Examples
        --------
        >>> frame = pl.DataFrame({"x": [0.0, 5.0, 5.1, 10.0, float("inf")]})
        >>> frame.select(pl.col("x").disc.equal_width(2))["x"].to_list()
        [0, 0, 1, 1, 1]
        """
        return self._build_bins_expr(EqualWidth(bins), None, options)

    def equal_frequency(
        self, bins: int = EqualFrequency.bins, **options: Unpack[BinOptions]
    ) -> pl.Expr:
        """Put about the same number of rows in each bin, and keep equal values together.

        Parameters
        ----------
        bins
            Number of bins. There are fewer only if there are fewer distinct values.
        **options
            Shared keywords such as `encode`, `missing` and `by`. See `help(disc.ExprNamespace)`.

        Returns
        -------
        Expr
            The bin of each row, by default as a zero-based UInt32 index.

        Examples
        --------
        >>> frame = pl.DataFrame({"x": [0, 0, 0, 3, 20]})
        >>> frame.select(pl.col("x").disc.equal_frequency(3))["x"].to_list()
        [0, 0, 0, 1, 2]
        """
        return self._build_bins_expr(EqualFrequency(bins), None, options)

    def quantiles(self, probabilities: Sequence[float], **options: Unpack[BinOptions]) -> pl.Expr:
        """Cut at the given quantiles.

        Parameters
        ----------
        probabilities
            Fractions from 0 to 1. Each cut lies above the lowest value that has at least that
            fraction of the rows at or below it. Cuts that coincide are merged, and 0 and 1 give no
            cut. With `labels`, the probabilities must be ascending.
        **options
            Shared keywords such as `encode`, `missing` and `by`. See `help(disc.ExprNamespace)`.

        Returns
        -------
        Expr
            The bin of each row, by default as a zero-based UInt32 index.

        Examples
        --------
        >>> frame = pl.DataFrame({"x": [1, 2, 3, 4, None]})
        >>> frame.select(pl.col("x").disc.quantiles([0.75], labels=["most", "top"]))["x"].to_list()
        ['most', 'most', 'most', 'top', None]
        """
        probabilities = as_list(probabilities)
        method = Quantiles(probabilities)
        if options.get("labels") is not None:
            _check_ascending("probabilities", probabilities)
        return self._build_bins_expr(method, None, options)

    def fixed(self, cuts: Sequence[Value], **options: Unpack[BinOptions]) -> pl.Expr:
        """Cut at the given values.

        Parameters
        ----------
        cuts
            Distinct numbers, or dates or times for a temporal column. A value equal to a cut falls
            in the bin below it, unless `closed="left"`. With `labels`, the cuts must be ascending.
        **options
            Shared keywords such as `encode`, `missing` and `by`. See `help(disc.ExprNamespace)`.

        Returns
        -------
        Expr
            The bin of each row, by default as a zero-based UInt32 index.

        Examples
        --------
        >>> frame = pl.DataFrame({"x": [5, 18, 19, 70, -1]})
        >>> frame.select(pl.col("x").disc.fixed([18, 65], special=-1))["x"].to_list()
        [0, 0, 1, 2, 3]
        """
        method = Fixed(cuts)
        if options.get("labels") is not None:
            _check_ascending("cuts", method.cuts)
        return self._build_bins_expr(method, None, options)

    def merge_levels(
        self,
        target: str | pl.Expr,
        *,
        max_bins: int = MergeLevels.max_bins,
        min_share: float = MergeLevels.min_share,
        min_rows: int = MergeLevels.min_rows,
        alpha: float | None = MergeLevels.alpha,
        ordered: bool = MergeLevels.ordered,
        **options: Unpack[BinOptions],
    ) -> pl.Expr:
        """Merge the levels of a categorical column that have similar target distributions.

        Parameters
        ----------
        target
            The classes or a continuous target, as a column name or an expression.
        max_bins
            Maximum number of non-empty bins.
        min_share
            Minimum fraction of the rows in a bin.
        min_rows
            Levels with fewer labeled rows are pooled into one level.
        alpha
            Significance level of the test of whether levels differ. None disables the test.
        ordered
            Whether to merge only levels that are adjacent in the column's order.
        **options
            Shared keywords such as `encode`, `missing` and `by`. See `help(disc.ExprNamespace)`.

        Returns
        -------
        Expr
            The bin of each row, by default as a zero-based UInt32 index.

        Examples
        --------
        >>> frame = pl.DataFrame({"job": ["cook", "nurse", "pilot"] * 30, "ill": [1, 1, 0] * 30})
        >>> jobs = pl.col("job").disc.merge_levels("ill", encode="label")
        >>> frame.select(jobs)["job"].head(3).to_list()
        ['cook, nurse', 'cook, nurse', 'pilot']
        """
        method = MergeLevels(
            max_bins=max_bins, min_share=min_share, min_rows=min_rows, alpha=alpha, ordered=ordered
        )
        return self._build_bins_expr(method, target, options)

    def frequent_levels(
        self,
        *,
        max_bins: int = FrequentLevels.max_bins,
        min_share: float = FrequentLevels.min_share,
        **options: Unpack[BinOptions],
    ) -> pl.Expr:
        """Give each frequent level a bin, in descending frequency, and pool the rest in a last bin.

        Parameters
        ----------
        max_bins
            Maximum number of non-empty bins, including the last one.
        min_share
            Minimum fraction of the rows that a level needs to get a separate bin.
        **options
            Shared keywords such as `encode`, `missing` and `by`. See `help(disc.ExprNamespace)`.

        Returns
        -------
        Expr
            The bin of each row, by default as a zero-based UInt32 index.

        Examples
        --------
        >>> frame = pl.DataFrame({"city": ["Oslo", "Rome", "Rome", "Bern", None]})
        >>> frame.select(pl.col("city").disc.frequent_levels(max_bins=2))["city"].to_list()
        [1, 0, 0, 1, None]
        """
        method = FrequentLevels(max_bins=max_bins, min_share=min_share)
        return self._build_bins_expr(method, None, options)

    def fixed_levels(
        self, groups: Sequence[Level | Sequence[Level]], **options: Unpack[BinOptions]
    ) -> pl.Expr:
        """Use the given sets of levels as bins, and pool all other levels in a last bin.

        Parameters
        ----------
        groups
            A level or a list of levels for each bin. No level may occur twice.
        **options
            Shared keywords such as `encode`, `missing` and `by`. See `help(disc.ExprNamespace)`.

        Returns
        -------
        Expr
            The bin of each row, by default as a zero-based UInt32 index.

        Examples
        --------
        >>> frame = pl.DataFrame({"day": ["Sat", "Mon", "Sun", "Fri", None]})
        >>> frame.select(pl.col("day").disc.fixed_levels([["Sat", "Sun"], "Fri"]))["day"].to_list()
        [0, 2, 0, 1, None]
        """
        return self._build_bins_expr(FixedLevels(groups), None, options)

    def mdlp(self, target: str | pl.Expr, **options: Unpack[BinOptions]) -> pl.Expr:
        """Split recursively at the cut with the highest information gain.

        This is the method of Fayyad and Irani (1993). The minimum description length principle
        (MDLP) decides when to stop, so an uninformative column gets a single bin.

        Parameters
        ----------
        target
            The classes, as a column name or an expression.
        **options
            Shared keywords such as `encode`, `missing` and `by`. See `help(disc.ExprNamespace)`.

        Returns
        -------
        Expr
            The bin of each row, by default as a zero-based UInt32 index.

        Examples
        --------
        >>> frame = pl.DataFrame({"x": [1, 2, 3, 4, 5], "y": ["a", "a", "b", "b", "b"]})
        >>> frame.select(pl.col("x").disc.mdlp("y"))["x"].to_list()
        [0, 0, 1, 1, 1]
        """
        return self._build_bins_expr(MDLP(), target, options)

    def optimal(
        self,
        target: str | pl.Expr,
        *,
        max_bins: int = Optimal.max_bins,
        min_share: float = Optimal.min_share,
        trend: Trend | None = Optimal.trend,
        candidates: int = Optimal.candidates,
        alpha: float | None = Optimal.alpha,
        **options: Unpack[BinOptions],
    ) -> pl.Expr:
        """Find the most predictive bins that satisfy constraints on their number, size and trend.

        The objective is the information value for two classes, the mutual information for more
        classes, and the explained sum of squares for a continuous target.

        Parameters
        ----------
        target
            The classes or a continuous target, as a column name or an expression.
        max_bins
            Maximum number of bins.
        min_share
            Minimum fraction of the rows in a bin.
        trend
            Required shape of the event rate or mean over the bins: "ascending", "descending",
            "peak", "valley", or None for any shape. "auto" is monotonic unless a peak or valley
            improves the objective by over 5%. More than two classes allow only "auto" and None.
        candidates
            Number of candidate cuts, up to 1,000.
        alpha
            Significance level for the column and for each cut. None disables both tests.
        **options
            Shared keywords such as `encode`, `missing` and `by`. See `help(disc.ExprNamespace)`.

        Returns
        -------
        Expr
            The bin of each row, by default as a zero-based UInt32 index.

        Examples
        --------
        >>> frame = pl.DataFrame({"x": [1, 2, 3, 4, 5], "y": [0.5, 0.4, 0.6, 3.1, 2.9]})
        >>> frame.select(pl.col("x").disc.optimal("y", max_bins=2))["x"].to_list()
        [0, 0, 0, 1, 1]
        """
        method = Optimal(
            max_bins=max_bins, min_share=min_share, trend=trend, candidates=candidates, alpha=alpha
        )
        return self._build_bins_expr(method, target, options)

    def caim(
        self,
        target: str | pl.Expr,
        *,
        max_bins: int | None = CAIM.max_bins,
        **options: Unpack[BinOptions],
    ) -> pl.Expr:
        """Add cuts greedily so that one class dominates each bin.

        CAIM (Kurgan and Cios, 2004) typically gives one bin per class.

        Parameters
        ----------
        target
            The classes, as a column name or an expression.
        max_bins
            Maximum number of bins, or None for no limit.
        **options
            Shared keywords such as `encode`, `missing` and `by`. See `help(disc.ExprNamespace)`.

        Returns
        -------
        Expr
            The bin of each row, by default as a zero-based UInt32 index.

        Examples
        --------
        >>> frame = pl.DataFrame({"x": [1, 2, 3, 4, 5], "y": ["a", "a", "b", "b", "b"]})
        >>> frame.select(pl.col("x").disc.caim("y"))["x"].to_list()
        [0, 0, 1, 1, 1]
        """
        return self._build_bins_expr(CAIM(max_bins=max_bins), target, options)

    def ur_caim(
        self,
        target: str | pl.Expr,
        *,
        max_bins: int | None = URCAIM.max_bins,
        **options: Unpack[BinOptions],
    ) -> pl.Expr:
        """Add cuts greedily by a variant of the CAIM criterion for imbalanced classes.

        ur-CAIM (Cano, Nguyen, Ventura and Cios, 2016) gives rare classes more weight than `caim`.

        Parameters
        ----------
        target
            The classes, as a column name or an expression.
        max_bins
            Maximum number of bins, or None for no limit.
        **options
            Shared keywords such as `encode`, `missing` and `by`. See `help(disc.ExprNamespace)`.

        Returns
        -------
        Expr
            The bin of each row, by default as a zero-based UInt32 index.

        Examples
        --------
        >>> frame = pl.DataFrame({"x": [1, 2, 3, 4, 5], "y": ["a", "a", "b", "b", "b"]})
        >>> frame.select(pl.col("x").disc.ur_caim("y"))["x"].to_list()
        [0, 0, 1, 1, 1]
        """
        return self._build_bins_expr(URCAIM(max_bins=max_bins), target, options)

    def ameva(
        self,
        target: str | pl.Expr,
        *,
        force_min_bins: bool = Ameva.force_min_bins,
        max_bins: int | None = Ameva.max_bins,
        **options: Unpack[BinOptions],
    ) -> pl.Expr:
        """Add cuts greedily to maximize the chi-square statistic per bin.

        This is Ameva (Gonzalez-Abril and others, 2009).

        Parameters
        ----------
        target
            The classes, as a column name or an expression.
        force_min_bins
            Whether to make at least as many bins as there are classes, even if the score falls.
        max_bins
            Maximum number of bins, or None for no limit.
        **options
            Shared keywords such as `encode`, `missing` and `by`. See `help(disc.ExprNamespace)`.

        Returns
        -------
        Expr
            The bin of each row, by default as a zero-based UInt32 index.

        Examples
        --------
        >>> frame = pl.DataFrame({"x": [1, 2, 3, 4, 5], "y": ["a", "a", "b", "b", "b"]})
        >>> frame.select(pl.col("x").disc.ameva("y"))["x"].to_list()
        [0, 0, 1, 1, 1]
        """
        method = Ameva(force_min_bins=force_min_bins, max_bins=max_bins)
        return self._build_bins_expr(method, target, options)

    def cacc(
        self,
        target: str | pl.Expr,
        *,
        max_bins: int | None = CACC.max_bins,
        **options: Unpack[BinOptions],
    ) -> pl.Expr:
        """Add cuts greedily to maximize the contingency coefficient of bins and classes.

        CACC (Tsai, Lee and Yang, 2008) discounts the coefficient by the log of the number of bins.

        Parameters
        ----------
        target
            The classes, as a column name or an expression.
        max_bins
            Maximum number of bins, or None for no limit.
        **options
            Shared keywords such as `encode`, `missing` and `by`. See `help(disc.ExprNamespace)`.

        Returns
        -------
        Expr
            The bin of each row, by default as a zero-based UInt32 index.

        Examples
        --------
        >>> frame = pl.DataFrame({"x": [1, 2, 3, 4, 5], "y": ["a", "a", "b", "b", "b"]})
        >>> frame.select(pl.col("x").disc.cacc("y"))["x"].to_list()
        [0, 0, 1, 1, 1]
        """
        return self._build_bins_expr(CACC(max_bins=max_bins), target, options)

    def hdd(
        self,
        target: str | pl.Expr,
        *,
        coefficient: float = HDD.coefficient,
        max_bins: int | None = HDD.max_bins,
        **options: Unpack[BinOptions],
    ) -> pl.Expr:
        """Add cuts like `caim`, and continue while the score falls only slightly.

        This is the single-column variant of HDD that the KEEL software implements.

        Parameters
        ----------
        target
            The classes, as a column name or an expression.
        coefficient
            A number from 0 to 1. A smaller one tolerates a larger fall, and 1 gives CAIM.
        max_bins
            Maximum number of bins, or None for no limit.
        **options
            Shared keywords such as `encode`, `missing` and `by`. See `help(disc.ExprNamespace)`.

        Returns
        -------
        Expr
            The bin of each row, by default as a zero-based UInt32 index.

        Examples
        --------
        >>> frame = pl.DataFrame({"x": [1, 2, 3, 4, 5], "y": ["a", "a", "b", "b", "b"]})
        >>> frame.select(pl.col("x").disc.hdd("y"))["x"].to_list()
        [0, 0, 1, 1, 1]
        """
        method = HDD(coefficient=coefficient, max_bins=max_bins)
        return self._build_bins_expr(method, target, options)

    def idd(
        self,
        target: str | pl.Expr,
        *,
        bins: int | None = IDD.bins,
        neighborhood: int = IDD.neighborhood,
        window: int = IDD.window,
        distance: Literal["majority", "euclidean"] = IDD.distance,
        max_bins: int | None = IDD.max_bins,
        **options: Unpack[BinOptions],
    ) -> pl.Expr:
        """Cut where the classes of the nearest lower and higher values differ most.

        This is interval distance discretization (IDD), as the KEEL software implements it.

        Parameters
        ----------
        target
            The classes, as a column name or an expression.
        bins
            Maximum number of bins. None cuts at each value that has the largest distance in all
            of its windows.
        neighborhood
            Number of distinct values to compare on each side.
        window
            Number of adjacent values among which the largest distance gets a vote.
        distance
            How to compare the class counts of the two sides: "majority" or "euclidean".
        max_bins
            A limit on the number of bins that also applies if `bins` is None.
        **options
            Shared keywords such as `encode`, `missing` and `by`. See `help(disc.ExprNamespace)`.

        Returns
        -------
        Expr
            The bin of each row, by default as a zero-based UInt32 index.

        Examples
        --------
        >>> frame = pl.DataFrame({"x": [1, 2, 3, 4, 4, 5, 6, 7], "y": ["a"] * 4 + ["b"] * 4})
        >>> frame.select(pl.col("x").disc.idd("y", bins=2))["x"].to_list()
        [0, 0, 0, 1, 1, 1, 1, 1]
        """
        method = IDD(
            bins=bins,
            neighborhood=neighborhood,
            window=window,
            distance=distance,
            max_bins=max_bins,
        )
        return self._build_bins_expr(method, target, options)

    def chimerge(
        self,
        target: str | pl.Expr,
        *,
        alpha: float = ChiMerge.alpha,
        max_bins: int | None = ChiMerge.max_bins,
        **options: Unpack[BinOptions],
    ) -> pl.Expr:
        """Merge adjacent intervals until their class distributions all differ significantly.

        ChiMerge (Kerber, 1992) starts with one interval per distinct value.

        Parameters
        ----------
        target
            The classes, as a column name or an expression.
        alpha
            Significance level of the chi-square test. A smaller one gives fewer bins.
        max_bins
            Maximum number of bins, or None for no limit.
        **options
            Shared keywords such as `encode`, `missing` and `by`. See `help(disc.ExprNamespace)`.

        Returns
        -------
        Expr
            The bin of each row, by default as a zero-based UInt32 index.

        Examples
        --------
        >>> frame = pl.DataFrame({"x": [1, 2, 3, 4, 5], "y": ["a", "a", "b", "b", "b"]})
        >>> frame.select(pl.col("x").disc.chimerge("y"))["x"].to_list()
        [0, 0, 1, 1, 1]
        """
        return self._build_bins_expr(ChiMerge(alpha=alpha, max_bins=max_bins), target, options)

    def modified_chi2(
        self,
        target: str | pl.Expr,
        *,
        max_bins: int | None = ModifiedChi2.max_bins,
        **options: Unpack[BinOptions],
    ) -> pl.Expr:
        """Merge adjacent intervals while the share of rows in single-class bins does not fall.

        This is Modified Chi2 (Tay and Shen, 2002), applied to this column alone. Use `fit` to
        apply it to several columns jointly.

        Parameters
        ----------
        target
            The classes, as a column name or an expression.
        max_bins
            Maximum number of bins, or None for no limit.
        **options
            Shared keywords such as `encode`, `missing` and `by`. See `help(disc.ExprNamespace)`.

        Returns
        -------
        Expr
            The bin of each row, by default as a zero-based UInt32 index.

        Examples
        --------
        >>> frame = pl.DataFrame({"x": [1, 2, 3, 4, 5], "y": ["a", "a", "b", "b", "b"]})
        >>> frame.select(pl.col("x").disc.modified_chi2("y"))["x"].to_list()
        [0, 0, 1, 1, 1]
        """
        return self._build_bins_expr(ModifiedChi2(max_bins=max_bins), target, options)

    def _build_bins_expr(
        self, method: Method, target: str | pl.Expr | None, options: Mapping[str, Any]
    ) -> pl.Expr:
        options = dict(options)
        labels = options.pop("labels", None)
        if labels is not None:
            labels = validate_labels(labels)
            encode = options.get("encode", "index")
            is_compatible = encode == "index" or encode in STRING_ENCODINGS
            check_argument(is_compatible, "encode", encode, "left out with labels")
            options["encode"] = "label"
        return self._build_expr(EncodedBins(method, labels), target, options, BinOptions)

    def _build_expr(
        self,
        output: OutputEncoder,
        target: str | pl.Expr | None,
        options: Mapping[str, Any],
        options_type: type,
        **fixed_options: Any,
    ) -> pl.Expr:
        caller_name = f"besides the options of {output.method.name}, this expression"
        check_keywords(options, options_type, caller_name)
        return build_fit_expr(self._expr, output, {"target": target, **options, **fixed_options})


def _check_ascending(parameter: str, values: Sequence[Any]) -> None:
    """Require ascending `values`, because labels name the bins from lowest to highest."""
    # Values of different types are rejected once the column's dtype is known.
    with suppress(TypeError):
        is_ascending = all(lower < upper for lower, upper in pairwise(values))
        expected = "in ascending order when labels are given, and the labels in the same order"
        check_argument(is_ascending, parameter, list(values), expected)


class DiscExpr(pl.Expr):
    """An expression whose `disc` namespace is visible to type checkers."""

    disc: ExprNamespace


def col(name: str | Iterable[str], *more_names: str) -> DiscExpr:
    """Return `pl.col(name, *more_names)`, typed so that type checkers accept its `disc` attribute.

    Other expression methods lose that type. Wrap their result in `ExprNamespace` instead.

    Parameters
    ----------
    name
        A column name or an iterable of names, as in `pl.col`.
    *more_names
        Additional column names.

    Returns
    -------
    Expr
        An ordinary Polars expression.

    Examples
    --------
    >>> pl.DataFrame({"x": [1, 2, 8, 9]}).select(disc.col("x").disc.kmeans_bins(2))["x"].to_list()
    [0, 0, 1, 1]
    """
    return cast("DiscExpr", pl.col(name, *more_names))
