"""Fit a scorecard: bin the columns, select among them, regress, and round to integer points."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from polars_disc._binning.scorecard_state import (
    CLASS_CODE_COUNT,
    CandidateFeature,
    PointsScale,
    ScorecardState,
    ScoreHistogram,
    get_encoded_values,
)
from polars_disc._binning.state import FittedColumn, ModelState
from polars_disc._columns.auxiliary import AuxiliaryColumns
from polars_disc._columns.target import Target, format_label
from polars_disc._columns.weights import WeightColumn
from polars_disc._counting.partitioned_frame import PartitionedFrame
from polars_disc._counting.reader import ColumnReader
from polars_disc._edit.operations import select_columns
from polars_disc._edit.recount import recount_model
from polars_disc._fit.config import FitConfig
from polars_disc._report.importance import rank_columns
from polars_disc._search.reasons import NoCutReason
from polars_disc._utils.arrays import FloatArray, IndexArray
from polars_disc.errors import ColumnError, DataError, OptionError, Parameter
from polars_disc.scorecards._binned_rows import (
    BinnedRowBatch,
    read_binned_rows,
    rescale_to_unit_mean,
)
from polars_disc.scorecards._binning import fit_scorecard_bins
lazy from polars_disc.scorecards._regression import fit_nonnegative_logistic

_BOOLEAN_LABEL_PAIRS = {("false", "true"), ("0", "1"), ("0.0", "1.0"), ("no", "yes"), ("n", "y")}
"""Lowercase class labels of which the second is clearly the event."""

_REDUNDANT_COLUMN_REASON = "it adds nothing to the other columns"
_SKIPPED_COLUMN_REASON = "its dtype is not selected by default; name it in columns"


def fit_scorecard(
    frame: pl.DataFrame | pl.LazyFrame,
    config: FitConfig,
    bins_model: ModelState | None,
    min_iv: float,
    scale: PointsScale,
) -> ScorecardState:
    """Fit a scorecard on the bins of `bins_model`, or on new bins if that is None."""
    source = PartitionedFrame.from_frame(frame)
    auxiliary_columns = config.resolve_auxiliary_columns(source.schema)
    target = _resolve_target(source, auxiliary_columns, bins_model)
    if bins_model is None:
        model = fit_scorecard_bins(source, config)
    else:
        weight_column = WeightColumn.from_options(config.weights, config.weight_type)
        model = _adapt_bins_model(bins_model, target, config)
        model = recount_model(model, frame.lazy(), weight_column)
    model = replace(model, encode="woe", missing="bin", replace=False)

    candidates, fitted_columns = _screen_columns(model, min_iv)
    _check_any_selected(candidates)

    batches = read_binned_rows(frame, fitted_columns, model, auxiliary_columns)
    woe_by_column = {
        column_index: get_encoded_values(fitted_column, model, "woe")
        for column_index, fitted_column in enumerate(fitted_columns)
    }
    intercept, coefficients = _fit_coefficients(
        rescale_to_unit_mean(batches) if model.weight_type == "sampling" else batches,
        woe_by_column,
        scale,
    )
    candidates = _attach_coefficients(candidates, coefficients)
    _check_any_selected(candidates)
    candidates += [
        CandidateFeature(name, iv=None, exclusion_reason=_SKIPPED_COLUMN_REASON)
        for name in model.skipped_columns
    ]

    points_by_column = _compute_points(intercept, coefficients, woe_by_column, scale)
    selected_columns = tuple(fitted_columns[column_index] for column_index in coefficients)
    return ScorecardState(
        bins=replace(model, columns=selected_columns, skipped_columns=()),
        points=tuple(
            _collapse_merged_bins(points, fitted_columns[column_index], model)
            for column_index, points in points_by_column.items()
        ),
        intercept=intercept,
        scale=scale,
        candidates=tuple(candidates),
        training_histogram=_compute_training_histogram(batches, points_by_column),
    )


def _resolve_target(
    source: PartitionedFrame, auxiliary_columns: AuxiliaryColumns, bins_model: ModelState | None
) -> Target:
    """Return the binary target with its event last. Raise if the event is ambiguous."""
    target = ColumnReader(source, auxiliary_columns._replace(event=None)).target
    assert target is not None
    if not target.is_binary:
        raise DataError(
            f"a scorecard needs a target with two classes, and {target.name!r} "
            f"{target.type_description}; make it Boolean, true for the event, "
            "and include rows of both"
        )
    assert target.labels is not None
    first_label, second_label = target.labels
    if auxiliary_columns.event is not None:
        return target.with_event(auxiliary_columns.event)

    # Labels are sorted by default, so a model that has them reversed was given its event.
    reversed_target = target.with_event(first_label)
    if bins_model is not None and bins_model.target == reversed_target:
        return reversed_target

    if tuple(format_label(label).lower() for label in target.labels) not in _BOOLEAN_LABEL_PAIRS:
        # A wrong guess would give the riskiest rows the best scores.
        raise OptionError(
            t"cannot tell which class of {target.name!r} should lower the score; name it with "
            t"{Parameter('event', first_label)} or {Parameter('event', second_label)}"
        )
    return target


def _adapt_bins_model(bins_model: ModelState, target: Target, config: FitConfig) -> ModelState:
    """Validate the `bins` argument, and return its selected columns with `target` as the target."""
    if config.special_codes:
        raise OptionError("bins has its own special codes; pass special to fit instead")
    if bins_model.groups is not None:
        raise OptionError(
            t"bins was fitted with {Parameter('by')}; fit a scorecard for each group, "
            t"or fit bins without groups"
        )
    if config.columns is not None:
        bins_model = select_columns(bins_model, [config.columns])
    if bins_model.subgroups:
        raise OptionError(
            "bins has subgroups, which get no points; select its binned columns, or add the "
            "subgroups' columns to the frame and bin those"
        )
    seen_names = set()
    for fitted_column in bins_model.columns:
        name = fitted_column.column
        if name in seen_names or fitted_column.method_config.criteria:
            raise OptionError(
                t"a scorecard needs one set of bins for each column, but {name!r} has rules or "
                t"several methods; fit bins with "
                t"{Parameter('methods', ['optimal', 'merge_levels'])}"
            )
        if role := config.auxiliary_roles.get(name):
            raise ColumnError(f"cannot score {name!r}: it is the {role}; exclude it from bins")
        seen_names.add(name)
    return ModelState(
        columns=bins_model.columns,
        target=target,
        groups=None,
        encode="woe",
        missing="bin",
        replace=False,
        weight_type=bins_model.weight_type,
    )


def _screen_columns(
    model: ModelState, min_iv: float
) -> tuple[list[CandidateFeature], list[FittedColumn]]:
    """Return all candidates and the columns that enter the regression, both by descending IV."""
    candidates = []
    fitted_columns = []
    for name, iv, [fitted_column] in rank_columns(model):
        exclusion_reason = _get_exclusion_reason(fitted_column, iv, min_iv)
        candidates.append(CandidateFeature(name, iv, exclusion_reason=exclusion_reason))
        if exclusion_reason is None:
            fitted_columns.append(fitted_column)
    return candidates, fitted_columns


def _get_exclusion_reason(fitted_column: FittedColumn, iv: float, min_iv: float) -> str | None:
    if not fitted_column.bins.has_multiple_bins("bin").item():
        note = fitted_column.bins.notes[0]
        # A hint can name an option that a scorecard does not have.
        cause = NoCutReason(note).cause if note in NoCutReason else note
        return f"it has one bin: {cause}" if cause else "it has one bin"
    if iv < min_iv:
        return f"its information value is under {min_iv:g}"
    return None if iv > 0 else "its bins all have the same rate"


def _check_any_selected(candidates: Sequence[CandidateFeature]) -> None:
    if any(candidate.exclusion_reason is None for candidate in candidates):
        return
    if candidates:
        strongest = candidates[0]
        problem = f"the strongest is {strongest.column!r}, and {strongest.exclusion_reason}"
    else:
        problem = "there is none to bin, or none in bins"
    raise DataError(
        t"no column qualifies for the scorecard: {problem}; add rows or columns, "
        t"lower {Parameter('min_iv'):name}, or pass {Parameter('bins'):name}"
    )


def _fit_coefficients(
    batches: Sequence[BinnedRowBatch], woe_by_column: Mapping[int, FloatArray], scale: PointsScale
) -> tuple[float, dict[int, float]]:
    """Return the intercept, and the coefficients of the selected columns by column index.

    A column whose points would span at most 1 is dropped, because rounding would outweigh its
    effect. The others are then refitted, unless the dropped coefficients were all exactly 0.
    """
    while woe_by_column:
        intercept, coefficients = fit_nonnegative_logistic(batches, woe_by_column)
        selected_coefficients = {
            column_index: float(coefficient)
            for column_index, coefficient in zip(woe_by_column, coefficients, strict=True)
            if scale.factor * coefficient * np.ptp(woe_by_column[column_index]) > 1
        }
        if len(selected_coefficients) == np.count_nonzero(coefficients):
            return intercept, selected_coefficients
        woe_by_column = {index: woe_by_column[index] for index in selected_coefficients}
    return 0.0, {}


def _attach_coefficients(
    candidates: Iterable[CandidateFeature], coefficients: Mapping[int, float]
) -> list[CandidateFeature]:
    """Return `candidates` with the regression's result on those that entered it."""
    updated_candidates = []
    column_index = 0
    for candidate in candidates:
        if candidate.exclusion_reason is None:
            candidate = candidate._replace(
                coefficient=coefficients.get(column_index, 0.0),
                exclusion_reason=None if column_index in coefficients else _REDUNDANT_COLUMN_REASON,
            )
            column_index += 1
        updated_candidates.append(candidate)
    return updated_candidates


def _compute_points(
    intercept: float,
    coefficients: Mapping[int, float],
    woe_by_column: Mapping[int, FloatArray],
    scale: PointsScale,
) -> dict[int, FloatArray]:
    """Return the rounded points at each bin index of each selected column.

    The score is `offset - factor * log_odds`. Its constant term is split equally among the columns.
    """
    neutral_points = (scale.offset - scale.factor * intercept) / len(coefficients)
    return {
        index: np.rint(neutral_points - scale.factor * coefficient * woe_by_column[index])
        for index, coefficient in coefficients.items()
    }


def _collapse_merged_bins(
    points: FloatArray, fitted_column: FittedColumn, model: ModelState
) -> IndexArray:
    """Reindex `points` from bin index to output index. Merged bins have equal points."""
    output_indices = get_encoded_values(fitted_column, model, "index")
    _, first_bin_indices = np.unique(output_indices, return_index=True)
    return points[first_bin_indices].astype(np.int64)


def _compute_training_histogram(
    batches: Sequence[BinnedRowBatch], points_by_column: Mapping[int, FloatArray]
) -> ScoreHistogram:
    """Count the rows by score and class, with one `bincount` per batch instead of a sort."""
    keys_by_batch = []
    weights_by_batch = []
    for batch in batches:
        row_scores = sum(
            points.take(batch.bin_indices[column_index], mode="wrap")
            for column_index, points in points_by_column.items()
        )
        row_keys = np.asarray(row_scores, np.int64) * CLASS_CODE_COUNT + batch.class_codes
        min_key = row_keys.min()
        key_weights = np.bincount(row_keys - min_key, batch.weights)
        nonzero_indices = np.flatnonzero(key_weights)
        keys_by_batch.append(nonzero_indices + min_key)
        weights_by_batch.append(key_weights[nonzero_indices])
    scores, class_codes = np.divmod(np.concatenate(keys_by_batch), CLASS_CODE_COUNT)
    weights = np.concatenate(weights_by_batch, dtype=np.float64)
    return ScoreHistogram.from_scores(scores, class_codes, weights)
