"""The text that describes a scorecard in the console, in notebooks and in its report."""

import polars as pl

from polars_disc._binning.scorecard_state import ScorecardState
from polars_disc._report.printed_model import TextSummary
from polars_disc._report.text import (
    format_class,
    format_name,
    join_truncated,
    pluralize,
)
from polars_disc.scorecards._metrics import compute_metrics
from polars_disc.scorecards._tables import build_points_table

_MAX_LISTED_NAMES = 8


def format_scorecard(state: ScorecardState, max_columns: int | None = None) -> str:
    """Return the printed form of a scorecard, with the points of at most `max_columns` columns."""
    header, entries, footer = build_text_summary(state, max_columns)
    lines = list(header)
    for column_name, _, bin_lines in entries:
        lines.append(column_name)
        lines.extend(bin_lines)
    lines.extend(footer)
    return "\n".join(lines)


def build_text_summary(state: ScorecardState, max_columns: int | None) -> TextSummary:
    """Return the header, each displayed column's information value and points, and the footer."""
    metrics = compute_metrics(state, state.training_histogram).row(0, named=True)
    header = [
        f"Scorecard: {format_headline(state)}",
        format_scale(state),
        f"AUC {metrics['auc']:.3f} on the {pluralize(round(metrics['rows']), 'training row')}.",
    ]

    column_tables = build_points_table(state).partition_by("column", maintain_order=True)
    displayed_tables = column_tables[:max_columns]
    entries = []
    for candidate, table in zip(state.selected_candidates, displayed_tables, strict=False):
        bin_lines = [f"{points:6}  {label}" for label, points in table["label", "points"].rows()]
        entries.append((format_name(candidate.column), f"{candidate.iv:.3f}", bin_lines))

    footer = []
    hidden_count = len(column_tables) - len(displayed_tables)
    if hidden_count:
        hidden_columns = pluralize(hidden_count, "more column")
        footer.append(f"... and {hidden_columns}; print the scorecard to see them")
    excluded_names = [
        candidate.column for candidate in state.candidates if candidate.exclusion_reason
    ]
    if excluded_names:
        footer.append(f"Left out: {_format_names(excluded_names)}. The summary says why.")
    footer.extend(format_leakage_warnings(state))
    return TextSummary(header, entries, footer)


def format_headline(state: ScorecardState) -> str:
    """Return the number of selected columns and the event that they predict."""
    candidate_count = pluralize(len(state.candidates), "column")
    return f"{len(state.points):,} of {candidate_count}, for the event {format_class(state.target)}"


def format_scale(state: ScorecardState) -> str:
    """Return the range of the scores and their relation to the odds."""
    scale = state.scale
    min_score = sum(points.min() for points in state.points)
    max_score = sum(points.max() for points in state.points)
    return (
        f"Scores run from {min_score} to {max_score}. {scale.points:g} means odds of "
        f"{scale.odds:g} to 1 against the event, and each {scale.pdo:g} more doubles them."
    )


def format_leakage_warnings(state: ScorecardState) -> list[str]:
    """Return one warning that lists the columns that may leak the target, or an empty list."""
    names = [candidate.column for candidate in state.candidates if candidate.may_leak]
    if not names:
        return []
    return [f"Possible leak: {_format_names(names)}. Is it known before the outcome?"]


def format_band_labels(band_table: pl.DataFrame) -> list[str]:
    """Return the score range of each band."""
    bounds = band_table["lowest", "highest"].iter_rows()
    return [_format_score_range(minimum, maximum) for minimum, maximum in bounds]


def _format_score_range(minimum: int | None, maximum: int | None) -> str:
    if minimum is None:
        return "all" if maximum is None else f"≤ {maximum}"
    if maximum is None:
        return f"≥ {minimum}"
    return str(minimum) if minimum == maximum else f"{minimum} to {maximum}"


def _format_names(names: list[str]) -> str:
    return join_truncated([format_name(name) for name in names], _MAX_LISTED_NAMES)
