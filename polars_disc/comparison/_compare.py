"""The public `compare` function."""

from typing import Any

import polars as pl
lazy from sklearn.metrics import get_scorer_names
lazy from tqdm import tqdm

from polars_disc._utils.arrow import Frame
from polars_disc._utils.dependencies import require_extra
from polars_disc._utils.validation import (
    check_argument,
    check_bool,
    check_choice,
    check_integer,
    get_choices,
)
from polars_disc.comparison._estimators import DEFAULT_ESTIMATORS, resolve_estimators
from polars_disc.comparison._recipes import DEFAULT_RECIPES, Recipes, resolve_recipes
from polars_disc.comparison._summary import summarize_scores
from polars_disc.typing import Task
lazy from polars_disc.comparison._data import CrossValidationData
lazy from polars_disc.comparison._fold import FoldEvaluator


def compare(
    frame: Frame,
    target: str,
    *,
    recipes: Recipes | None = None,
    estimators: Any = None,
    metric: str | None = None,
    folds: int = 5,
    repeats: int = 1,
    max_rows: int | None = 10_000,
    task: Task = "auto",
    seed: int = 0,
    progress: bool | None = None,
) -> pl.DataFrame:
    """Cross-validate recipes for new columns, to measure whether they improve a model.

    Every column except the target is a predictor. Numeric columns are standardized, with the
    mean imputed for missing values, and text columns are one-hot encoded. This preprocessing
    and all cut points are fitted on the training folds only. Rows with a null target are
    dropped. This function requires the `sklearn` extra.

    Parameters
    ----------
    frame
        A DataFrame, a LazyFrame or a pyarrow Table.
    target
        Name of the column to predict.
    recipes
        One recipe, a list of recipes, or a dict that maps names to recipes. A recipe is a name
        such as "mdlp", "dmiat+mdlp" or "caim_only", a method, a list of methods, a dict of
        keywords of `fit`, or a scikit-learn transformer. The default is "augmenter", "bins"
        (the columns that `augment` adds) and "splines". The baseline recipe "originals", which
        adds no column, is always included.
    estimators
        One estimator, a list or a dict. An estimator is a scikit-learn object or one of the
        names "linear", "naive_bayes", "svm", "knn", "adaboost", "tree", "forest" and
        "boosting". The default is "linear" and "forest".
    metric
        Name of a scikit-learn scorer. The default is "accuracy" for classification and "r2"
        for regression.
    folds
        Number of cross-validation folds.
    repeats
        Number of times to repeat the cross-validation with different folds.
    max_rows
        Maximum number of rows. A larger frame is sampled at random. If None, use all rows.
    task
        "classification" or "regression". By default it is inferred as in `fit`.
    seed
        Random seed of the sample, the folds and the named estimators.
    progress
        Whether to show a progress bar on standard error. By default it is shown only on a
        terminal.

    Returns
    -------
    DataFrame
        One row for each `estimator` and `recipe`. `score` is the mean test score, and `gain` is
        its difference from the baseline. `gain_se`, the 95% interval from `gain_low` to
        `gain_high` and the two-sided `p_value` are corrected for overlapping training folds.
        `columns_added` is the mean number of new columns, `metric` is the name of the scorer
        and `rows` is the number of rows used.

    Raises
    ------
    OptionError
        If an argument is invalid, or an estimator does not support the target's task.
    ColumnError
        If `target` is not found, or a predictor has an unsupported dtype.
    DataError
        If there are too few rows or target values, or an estimator cannot be scored.

    Examples
    --------
    >>> frame = pl.DataFrame({"dose": range(90), "well": [30 <= d < 60 for d in range(90)]})
    >>> result = disc.compare(frame, "well", recipes="mdlp", estimators="linear")
    >>> result.select("recipe", pl.col("score").round(1), "columns_added").rows()
    [('originals', 0.7, 0.0), ('mdlp', 1.0, 3.0)]
    """
    with require_extra("sklearn", "compare"):
        scorer_names = get_scorer_names()
    check_argument(isinstance(target, str), "target", target, "a column name")
    check_integer("folds", folds, 2)
    check_integer("repeats", repeats, 1)
    check_integer("max_rows", max_rows, 1, optional=True)
    check_integer("seed", seed, 0, 2**32 - 1)
    check_choice("task", task, get_choices(Task))
    if progress is not None:
        check_bool("progress", progress)
    is_scorer = metric is None or metric in scorer_names
    check_argument(is_scorer, "metric", metric, "a scikit-learn scorer name, such as 'roc_auc'")

    recipes = resolve_recipes(DEFAULT_RECIPES if recipes is None else recipes)
    data = CrossValidationData.from_frame(frame, target, task, max_rows, seed)
    if estimators is None:
        estimators = DEFAULT_ESTIMATORS
    estimators = resolve_estimators(estimators, data, seed)
    if metric is None:
        metric = "r2" if data.task == "regression" else "accuracy"

    records = []
    progress_bar = tqdm(
        total=folds * repeats * len(recipes) * len(estimators),
        desc="compare",
        unit="fit",
        leave=False,
        disable=None if progress is None else not progress,
    )
    with progress_bar:
        for split_index, split in enumerate(data.iter_splits(folds, repeats, seed)):
            evaluator = FoldEvaluator(data, split)
            for score in evaluator.iter_scores(recipes, estimators, metric):
                records.append({"split": split_index, **score._asdict()})
                progress_bar.update()

    summary = summarize_scores(pl.DataFrame(records), folds)
    return summary.with_columns(metric=pl.lit(metric), rows=pl.lit(len(data.frame), pl.Int64))
