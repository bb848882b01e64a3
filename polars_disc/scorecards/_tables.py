"""The tables of a scorecard, as DataFrames."""

import polars as pl

from polars_disc._binning.scorecard_state import ScorecardState
from polars_disc._report.tables import build_bin_table, format_event

_LEAKAGE_NOTE = "so strong that it may be a leak; check that it is known before the outcome"


def build_points_table(state: ScorecardState) -> pl.DataFrame:
    """Return a row for each bin, with its training statistics and its points."""
    bin_table = build_bin_table(state.bins, state.bins.columns)
    points_by_column = dict(zip(state.bins.schema, state.points, strict=True))
    points = [
        points_by_column[column][output_index]
        for column, output_index in bin_table.select("column", "bin").iter_rows()
    ]
    event_rates = bin_table[f"share_{format_event(state.bins)}"].alias("rate")
    return bin_table.select(
        "column", "bin", "label", "count", event_rates, "woe", pl.Series("points", points, pl.Int32)
    )


def build_candidate_table(state: ScorecardState) -> pl.DataFrame:
    """Return a row for each candidate, in descending order of information value."""
    schema = {
        "column": pl.String,
        "iv": pl.Float64,
        "coefficient": pl.Float64,
        "left_out": pl.String,
        "note": pl.String,
    }
    rows = [
        (
            candidate.column,
            candidate.iv,
            candidate.coefficient,
            candidate.exclusion_reason,
            _LEAKAGE_NOTE if candidate.may_leak else None,
        )
        for candidate in state.candidates
    ]
    return pl.DataFrame(rows, schema, orient="row")
