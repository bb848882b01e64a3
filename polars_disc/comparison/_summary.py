"""Aggregate the scores of all splits into gains over the baseline recipe."""

import numpy as np
import polars as pl
lazy from scipy import stats

from polars_disc.comparison._recipes import BASELINE_RECIPE

_CONFIDENCE_LEVEL = 0.95


def add_gain_over_baseline(scores: pl.DataFrame, *keys: str) -> pl.DataFrame:
    """Add the column `gain`: each score minus the baseline's score with the same `keys`."""
    is_baseline = pl.col("recipe") == BASELINE_RECIPE
    baseline_score = pl.col("score").filter(is_baseline).first().over(keys)
    return scores.with_columns(gain=pl.col("score") - baseline_score)


def summarize_scores(scores: pl.DataFrame, fold_count: int) -> pl.DataFrame:
    """Aggregate one row per split into one row per estimator and recipe."""
    split_count = scores["split"].n_unique()
    # Training sets overlap, so the gains are correlated and their usual standard error is too
    # small. Nadeau and Bengio (2003) add the ratio of test rows to training rows.
    variance_factor = 1 / split_count + 1 / (fold_count - 1)
    estimator_order = pl.Enum(scores["estimator"].unique(maintain_order=True))
    summary = (
        add_gain_over_baseline(scores, "estimator", "split")
        .sort(pl.col("estimator").cast(estimator_order), maintain_order=True)
        .group_by("estimator", "recipe", maintain_order=True)
        .agg(
            pl.col("score", "gain").mean(),
            (pl.col("gain").var() * variance_factor).sqrt().alias("gain_se"),
            pl.col("columns_added").mean(),
        )
    )

    gains = summary["gain"].to_numpy()
    standard_errors = summary["gain_se"].to_numpy()
    t_distribution = stats.t(df=split_count - 1)
    margins = t_distribution.ppf((1 + _CONFIDENCE_LEVEL) / 2) * standard_errors
    with np.errstate(divide="ignore", invalid="ignore"):
        t_statistics = np.abs(gains) / standard_errors
    p_values = np.where(gains == 0, 1.0, 2 * t_distribution.sf(t_statistics))
    return summary.select(
        pl.exclude("columns_added"),
        gain_low=gains - margins,
        gain_high=gains + margins,
        p_value=p_values,
        columns_added="columns_added",
    )
