"""Convert between a scorecard and its versioned JSON text, which embeds a saved model."""

import msgspec
import numpy as np

from polars_disc._binning.scorecard_state import (
    CLASS_CODE_COUNT,
    CandidateFeature,
    PointsScale,
    ScorecardState,
    ScoreHistogram,
    get_encoded_values,
)
from polars_disc._binning.state import ModelState
from polars_disc._serialization import schema
from polars_disc._serialization.document import (
    Document,
    check_invariant,
    encode_members,
    format_line,
    format_object,
    parse_json,
    read_version,
    wrap_decode_errors,
)
from polars_disc._serialization.model import format_model_object, read_model_document
from polars_disc._utils.arrays import IndexArray

_MAX_SCORE = np.iinfo(np.int32).max


def serialize_scorecard(state: ScorecardState) -> str:
    """Return the JSON text of a scorecard, with a line for each key and each binning."""
    members = encode_members(_write_scorecard(state))
    formatted_values = {key: format_line(value) for key, value in members.items()}
    formatted_values["bins"] = format_model_object(state.bins)
    return format_object(formatted_values) + "\n"


def deserialize_scorecard(content: bytes, source: str) -> ScorecardState:
    """Parse a saved scorecard. If it is invalid, raise a `FileError` that names `source`."""
    with wrap_decode_errors(source):
        return read_scorecard_document(parse_json(content), source)


def read_scorecard_document(document: Document, source: str) -> ScorecardState:
    """Validate and read the document of a scorecard. Use within `wrap_decode_errors`."""
    read_version(document, schema.SCORECARD_VERSION, source)
    saved = msgspec.convert(document, schema.SavedScorecard)
    bins = read_model_document(saved.bins, source)
    _check_bins(bins)
    state = ScorecardState(
        bins=bins,
        points=_read_points(saved.points, bins),
        intercept=saved.intercept,
        scale=PointsScale(saved.scale.points, saved.scale.odds, saved.scale.pdo),
        candidates=tuple(_read_candidate(candidate) for candidate in saved.candidates),
        training_histogram=_read_histogram(saved.training_histogram),
    )
    _check_candidates(state)
    return state


def _write_scorecard(state: ScorecardState) -> schema.SavedScorecard:
    scale = state.scale
    histogram = state.training_histogram
    return schema.SavedScorecard(
        format=schema.SCORECARD_FORMAT,
        version=schema.SCORECARD_VERSION,
        scale=schema.SavedPointsScale(float(scale.points), float(scale.odds), float(scale.pdo)),
        intercept=state.intercept,
        points={
            fitted_column.column: points.tolist()
            for fitted_column, points in zip(state.bins.columns, state.points, strict=True)
        },
        candidates=[_write_candidate(candidate) for candidate in state.candidates],
        training_histogram=schema.SavedScoreHistogram(
            histogram.scores.tolist(), histogram.counts.tolist()
        ),
        bins={},  # `serialize_scorecard` replaces this with the text of the model.
    )


def _write_candidate(candidate: CandidateFeature) -> schema.SavedCandidate:
    return schema.SavedCandidate(
        candidate.column, candidate.iv, candidate.coefficient, candidate.exclusion_reason
    )


def _read_candidate(saved: schema.SavedCandidate) -> CandidateFeature:
    return CandidateFeature(saved.column, saved.iv, saved.coefficient, saved.exclusion_reason)


def _check_bins(bins: ModelState) -> None:
    has_binary_target = bins.target is not None and bins.target.is_binary
    check_invariant(has_binary_target, "a scorecard's bins must have a binary target")
    check_invariant(bins.groups is None, "a scorecard's bins must have no groups")
    check_invariant(bins.missing == "bin", "a scorecard's bins must have a bin for missing values")
    check_invariant(bins.columns, "a scorecard's bins must have a column")


def _read_points(saved_points: dict[str, list[int]], bins: ModelState) -> tuple[IndexArray, ...]:
    names = [fitted_column.column for fitted_column in bins.columns]
    check_invariant(sorted(saved_points) == sorted(names), "the points do not match the columns")
    points_by_column = []
    for fitted_column in bins.columns:
        name = fitted_column.column
        points = np.array(saved_points[name], np.int64)
        bin_count = get_encoded_values(fitted_column, bins, "index").max() + 1
        check_invariant(len(points) == bin_count, f"the points of {name!r} do not match its bins")
        points_by_column.append(points)
    max_absolute_score = sum(abs(points).max() for points in points_by_column)
    check_invariant(max_absolute_score <= _MAX_SCORE, "the points are too large")
    return tuple(points_by_column)


def _check_candidates(state: ScorecardState) -> None:
    selected = state.selected_candidates
    selected_names = [candidate.column for candidate in selected]
    column_names = [fitted_column.column for fitted_column in state.bins.columns]
    check_invariant(selected_names == column_names, "the candidates do not match the columns")
    check_invariant(
        all(None not in (candidate.iv, candidate.coefficient) for candidate in selected),
        "a selected candidate has a null 'iv' or 'coefficient'",
    )


def _read_histogram(saved: schema.SavedScoreHistogram) -> ScoreHistogram:
    scores = np.array(saved.scores, np.int64)
    counts = np.array(saved.counts, np.float64)
    check_invariant((np.diff(scores) > 0).all(), "the training scores do not ascend")
    expected_shape = (len(scores), CLASS_CODE_COUNT)
    check_invariant(counts.shape == expected_shape, "the training counts do not match the scores")
    check_invariant(counts.any(), "the training counts are all 0")
    return ScoreHistogram(scores, counts)
