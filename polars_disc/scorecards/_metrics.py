"""Discrimination, calibration and drift metrics of a scorecard, computed from score histograms."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from polars_disc._binning.scorecard_state import (
    CLASS_CODE_COUNT,
    EVENT,
    NON_EVENT,
    ScorecardState,
    ScoreHistogram,
)
from polars_disc._columns.auxiliary import LABEL, WEIGHT, resolve_column
from polars_disc._columns.target import build_label_expr, get_label_dtype
from polars_disc._columns.weights import WeightColumn, check_weights
from polars_disc._compile.polars_expr import ExprCompiler
from polars_disc._edit.recount import encode_labels
from polars_disc._report.drift import build_drift_table, compute_psi_terms, count_rows_by_bin
from polars_disc._report.tables import cast_counts_to_integer
from polars_disc._utils.arrays import FloatArray, IndexArray
from polars_disc._utils.validation import check_integer
from polars_disc.scorecards._scoring import build_score_expr

_DEFAULT_BAND_COUNT = 10
_MAX_BAND_COUNT = 1000


def compute_score_histogram(
    state: ScorecardState,
    frame: pl.LazyFrame,
    weight_column: WeightColumn | None,
    *,
    read_target: bool = True,
) -> ScoreHistogram:
    """Count the rows of `frame` by score and class in one streaming pass.

    If `read_target` is false, `frame` needs no target column and all rows count as unlabeled.
    """
    schema = frame.collect_schema()
    label = pl.lit(None, pl.Boolean)
    if read_target:
        target_name, target_expr, target_dtype = resolve_column(state.target.name, schema, "target")
        label = build_label_expr(target_expr, get_label_dtype(target_name, target_dtype, "auto"))
    score = build_score_expr(state, ExprCompiler(schema))
    weight = pl.lit(1.0) if weight_column is None else weight_column.build_expr(schema)

    scored_rows = frame.select(score=score, **{LABEL: label, WEIGHT: weight})
    totals = scored_rows.group_by("score", LABEL).agg(pl.col(WEIGHT).sum()).collect()
    if weight_column is not None:
        check_weights(weight_column.name, totals[WEIGHT].to_numpy())
    totals = totals.filter(pl.col(WEIGHT) > 0)
    class_codes = np.array(encode_labels(totals[LABEL], state.target), np.intp)
    return ScoreHistogram.from_scores(
        totals["score"].to_numpy(), class_codes, totals[WEIGHT].to_numpy()
    )


def compute_metrics(state: ScorecardState, histogram: ScoreHistogram) -> pl.DataFrame:
    """Return one row of metrics. The ranking metrics are null unless both classes occur."""
    non_event_counts = histogram.counts[:, NON_EVENT]
    event_counts = histogram.counts[:, EVENT]
    labeled_counts = non_event_counts + event_counts
    total_weight = labeled_counts.sum()
    probabilities = _compute_probabilities(state, histogram)
    squared_error = non_event_counts @ probabilities**2 + event_counts @ (1 - probabilities) ** 2
    fpr, tpr = compute_roc_curve(histogram)
    with np.errstate(invalid="ignore"):
        auc = np.trapezoid(tpr, fpr) if total_weight else np.nan
        metrics = {
            "rows": total_weight,
            "auc": auc,
            "gini": 2 * auc - 1,
            "ks": abs(tpr - fpr).max(),
            "brier": squared_error / total_weight,
            "predicted": labeled_counts @ probabilities / total_weight,
            "observed": event_counts.sum() / total_weight,
        }
    table = _build_float_frame({name: [value] for name, value in metrics.items()})
    return cast_counts_to_integer(table, "rows")


def compute_roc_curve(histogram: ScoreHistogram) -> tuple[FloatArray, FloatArray]:
    """Return the false and true positive rates of predicting the event at or below each score.

    Both have shape (score_count + 1,) and start at 0. The rates of an absent class are NaN.
    """
    cumulative_counts = np.vstack([np.zeros(CLASS_CODE_COUNT), histogram.counts.cumsum(axis=0)])
    with np.errstate(invalid="ignore"):
        fpr = cumulative_counts[:, NON_EVENT] / cumulative_counts[-1, NON_EVENT]
        tpr = cumulative_counts[:, EVENT] / cumulative_counts[-1, EVENT]
    return fpr, tpr


def build_band_table(
    state: ScorecardState, histogram: ScoreHistogram, band_count: int = _DEFAULT_BAND_COUNT
) -> pl.DataFrame:
    """Return the predicted and observed event rate in each quantile band of the training scores."""
    check_integer("bands", band_count, 1, _MAX_BAND_COUNT)
    upper_bounds = _compute_band_upper_bounds(state.training_histogram, band_count)
    labeled_counts = histogram.counts[:, NON_EVENT] + histogram.counts[:, EVENT]
    expected_counts = labeled_counts * _compute_probabilities(state, histogram)
    band_rows = _sum_by_band(upper_bounds, histogram.scores, labeled_counts)
    band_events = _sum_by_band(upper_bounds, histogram.scores, histogram.counts[:, EVENT])
    band_expected_events = _sum_by_band(upper_bounds, histogram.scores, expected_counts)
    with np.errstate(invalid="ignore"):
        metrics = {
            "rows": band_rows,
            "share": band_rows / band_rows.sum(),
            "events": band_events,
            "predicted": band_expected_events / band_rows,
            "observed": band_events / band_rows,
        }
    lower_bounds = upper_bounds + 1
    bounds = pl.DataFrame(
        {"lowest": [None, *lower_bounds.tolist()], "highest": [*upper_bounds.tolist(), None]},
        schema={"lowest": pl.Int32, "highest": pl.Int32},
    )
    return cast_counts_to_integer(bounds.hstack(_build_float_frame(metrics)), "rows", "events")


def compute_score_drift(
    state: ScorecardState,
    frame: pl.LazyFrame,
    weight_column: WeightColumn | None,
    histogram: ScoreHistogram | None = None,
) -> pl.DataFrame:
    """Return the drift of the score in the first row, followed by that of each column.

    Pass the `histogram` of `frame` if it is already known, to save a pass over the data.
    """
    bin_counts = count_rows_by_bin(state.bins, frame, weight_column)
    column_rows = build_drift_table(state.bins, bin_counts).drop("method", "bins")
    if histogram is None:
        histogram = compute_score_histogram(state, frame, weight_column, read_target=False)

    mean_point_shifts = []
    with np.errstate(invalid="ignore"):
        for lookup, fitted_column in zip(state.lookups, state.bins.columns, strict=True):
            training_counts = fitted_column.bins.statistics.counts.sum(axis=1)
            new_counts = bin_counts[fitted_column, "overall"]
            changes = new_counts / new_counts.sum() - training_counts / training_counts.sum()
            mean_point_shifts.append(changes @ lookup.results.to_numpy())
        score_psi = _compute_score_psi(state.training_histogram, histogram)

    score_row = column_rows.head(1).select(
        column=pl.lit("score"), rows="rows", psi=pl.lit(score_psi)
    )
    table = pl.concat([score_row.fill_nan(None), column_rows], how="diagonal")
    shifts = pl.Series("shift", [sum(mean_point_shifts), *mean_point_shifts]).fill_nan(None)
    return table.insert_column(table.get_column_index("psi") + 1, shifts)


def _compute_score_psi(training_histogram: ScoreHistogram, new_histogram: ScoreHistogram) -> float:
    """Return the population stability index over the default bands, unlabeled rows included."""
    upper_bounds = _compute_band_upper_bounds(training_histogram, _DEFAULT_BAND_COUNT)

    def compute_proportions(histogram: ScoreHistogram) -> FloatArray:
        band_rows = _sum_by_band(upper_bounds, histogram.scores, histogram.counts.sum(axis=1))
        proportions: FloatArray = band_rows / band_rows.sum()
        return proportions

    training_proportions = compute_proportions(training_histogram)
    new_proportions = compute_proportions(new_histogram)
    return float(compute_psi_terms(training_proportions, new_proportions).sum())


def _compute_band_upper_bounds(histogram: ScoreHistogram, band_count: int) -> IndexArray:
    """Return the maximum score of each band but the last. Tied scores may give fewer bands."""
    cumulative_counts = histogram.counts.sum(axis=1).cumsum()
    score_count = len(cumulative_counts)
    quantile_counts = cumulative_counts[-1] * np.arange(1, band_count) / band_count
    positions = np.interp(quantile_counts, cumulative_counts, np.arange(score_count))
    score_indices = np.unique(np.rint(positions).astype(np.intp))
    return histogram.scores.take(score_indices[score_indices < score_count - 1])


def _sum_by_band(upper_bounds: IndexArray, scores: IndexArray, values: FloatArray) -> FloatArray:
    band_indices = upper_bounds.searchsorted(scores)
    return np.bincount(band_indices, values, len(upper_bounds) + 1).astype(np.float64)


def _compute_probabilities(state: ScorecardState, histogram: ScoreHistogram) -> FloatArray:
    scores = pl.lit(pl.Series(histogram.scores))
    return pl.select(state.scale.build_probability_expr(scores)).to_series().to_numpy()


def _build_float_frame(columns: Mapping[str, object]) -> pl.DataFrame:
    """Return `columns` as Float64, with null in place of NaN."""
    return pl.DataFrame(columns, dict.fromkeys(columns, pl.Float64)).fill_nan(None)
