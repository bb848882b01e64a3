"""The validation report of a scorecard: the variables of the template `report.html`."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_disc._binning.scorecard_state import CandidateFeature, ScorecardState, ScoreHistogram
from polars_disc._columns.weights import WeightColumn
from polars_disc._report.charts import ChartSpec, build_chart
from polars_disc._report.holdout import Holdout
from polars_disc._report.html_tables import build_level_table
from polars_disc._report.number_format import format_number, format_percent
from polars_disc._report.templates import TableColumn, render_page
from polars_disc._report.text import pluralize
from polars_disc._report.view_model import ColumnViewModel
from polars_disc._utils.arrow import Frame, as_polars
from polars_disc.scorecards._charts import build_performance_chart
from polars_disc.scorecards._metrics import (
    build_band_table,
    compute_metrics,
    compute_score_drift,
    compute_score_histogram,
)
from polars_disc.scorecards._tables import build_candidate_table, build_points_table
from polars_disc.scorecards._text import (
    format_band_labels,
    format_headline,
    format_leakage_warnings,
    format_scale,
)

# The customary thresholds of the population stability index.
_PSI_WATCH_THRESHOLD = 0.1
_PSI_SHIFT_THRESHOLD = 0.25


class _ColumnSection(NamedTuple):
    """The section of the report for one selected column."""

    name: str
    subtitle: str
    warning: str | None
    points_range: int
    chart: ChartSpec
    points_table: list[TableColumn]
    level_table: list[TableColumn] | None


def render_scorecard_report(
    state: ScorecardState, holdout_frame: Frame | None, weight_column: WeightColumn | None
) -> str:
    """Return the report as one HTML page. `weight_column` is a column of `holdout_frame`."""
    holdout = Holdout.from_frame(state.bins, holdout_frame, weight_column)
    histograms = {"training": state.training_histogram}
    stability_table = None
    if holdout_frame is not None:
        holdout_rows = as_polars(holdout_frame).lazy()
        histograms["holdout"] = compute_score_histogram(state, holdout_rows, weight_column)
        drift = compute_score_drift(state, holdout_rows, weight_column, histograms["holdout"])
        stability_table = _format_stability_table(drift)
    band_tables = {
        sample: build_band_table(state, histogram) for sample, histogram in histograms.items()
    }
    sections = _build_column_sections(state, holdout)
    return render_page(
        "scorecards/report.html",
        title=f"Scorecard for {state.target.name}",
        headline=format_headline(state),
        scale_description=format_scale(state),
        leakage_warnings=format_leakage_warnings(state),
        has_holdout=holdout is not None,
        metrics_table=_format_metrics_table(state, histograms),
        performance_chart=build_performance_chart(histograms, band_tables),
        band_tables=[_format_band_table(sample, table) for sample, table in band_tables.items()],
        stability_table=stability_table,
        sections=sections,
        max_points_range=max(section.points_range for section in sections),
        intercept=state.intercept,
        exclusion_table=_format_exclusion_table(state),
    )


def _format_metrics_table(
    state: ScorecardState, histograms: Mapping[str, ScoreHistogram]
) -> list[TableColumn]:
    rows = [compute_metrics(state, histogram) for histogram in histograms.values()]
    metrics = pl.concat(rows, how="vertical_relaxed")
    return [
        TableColumn("sample", list(histograms), "row-label"),
        TableColumn("rows", _format_counts(metrics["rows"])),
        TableColumn("AUC", _format_numbers(metrics["auc"], ".3f")),
        TableColumn("Gini", _format_numbers(metrics["gini"], ".3f")),
        TableColumn("KS", _format_numbers(metrics["ks"], ".3f")),
        TableColumn("Brier", _format_numbers(metrics["brier"], ".4f")),
        TableColumn("predicted rate", _format_proportions(metrics["predicted"])),
        TableColumn("observed rate", _format_proportions(metrics["observed"])),
    ]


def _format_band_table(sample: str, band_table: pl.DataFrame) -> list[TableColumn]:
    return [
        TableColumn(f"{sample} score", format_band_labels(band_table), "row-label"),
        TableColumn("rows", _format_counts(band_table["rows"])),
        TableColumn("share", _format_proportions(band_table["share"])),
        TableColumn("predicted", _format_proportions(band_table["predicted"])),
        TableColumn("observed", _format_proportions(band_table["observed"])),
    ]


def _format_stability_table(drift: pl.DataFrame) -> list[TableColumn]:
    table = [
        TableColumn("column", drift["column"].to_list(), "row-label"),
        TableColumn("PSI", _format_numbers(drift["psi"], ".3f")),
        TableColumn("verdict", [_classify_psi(psi) for psi in drift["psi"]]),
        TableColumn("shift in mean points", _format_numbers(drift["shift"], "+z.1f")),
        TableColumn("missing in training", _format_proportions(drift["missing_trained"])),
        TableColumn("in holdout", _format_proportions(drift["missing_now"])),
    ]
    if "unseen" in drift:
        table.append(TableColumn("new levels", _format_proportions(drift["unseen"])))
    return table


def _classify_psi(psi: float | None) -> str:
    if psi is None:
        return ""
    if psi >= _PSI_SHIFT_THRESHOLD:
        return "shifted"
    return "watch" if psi >= _PSI_WATCH_THRESHOLD else "stable"


def _build_column_sections(state: ScorecardState, holdout: Holdout | None) -> list[_ColumnSection]:
    points_tables = build_points_table(state).partition_by("column", maintain_order=True)
    sections = []
    for candidate, fitted_column, points_table in zip(
        state.selected_candidates, state.bins.columns, points_tables, strict=True
    ):
        view_model = ColumnViewModel(state.bins, fitted_column, -1, holdout)
        sections.append(_build_column_section(candidate, view_model, points_table))
    return sections


def _build_column_section(
    candidate: CandidateFeature, view_model: ColumnViewModel, points_table: pl.DataFrame
) -> _ColumnSection:
    shifted_bin_count = int(view_model.is_significant_shift.sum())
    return _ColumnSection(
        name=candidate.column,
        subtitle=(
            f"{pluralize(len(points_table), 'bin')} · IV {candidate.iv:.3f} · "
            f"coefficient {candidate.coefficient:.3f}"
        ),
        warning=f"{pluralize(shifted_bin_count, 'bin')} shifted" if shifted_bin_count else None,
        points_range=int(np.ptp(points_table["points"].to_numpy())),
        chart=build_chart(view_model),
        points_table=[
            TableColumn("bin", points_table["label"].to_list(), "row-label"),
            TableColumn("rows", _format_counts(points_table["count"])),
            TableColumn("event rate", _format_proportions(points_table["rate"])),
            TableColumn("WoE", _format_numbers(points_table["woe"], "z.3f")),
            TableColumn("points", _format_numbers(points_table["points"], "d"), "points"),
        ],
        level_table=build_level_table(view_model),
    )


def _format_exclusion_table(state: ScorecardState) -> list[TableColumn] | None:
    """Return the excluded columns with their reasons, or None if there are none."""
    excluded = build_candidate_table(state).drop_nulls("left_out")
    if excluded.is_empty():
        return None
    return [
        TableColumn("column", excluded["column"].to_list(), "row-label"),
        TableColumn("IV", _format_numbers(excluded["iv"], ".3f")),
        TableColumn("why", excluded["left_out"].to_list(), "text"),
    ]


def _format_numbers(numbers: Iterable[float | None], format_spec: str) -> list[str]:
    return ["" if number is None else format(number, format_spec) for number in numbers]


def _format_proportions(proportions: pl.Series) -> list[str]:
    return [format_percent(proportion, 1) for proportion in proportions.fill_null(np.nan)]


def _format_counts(counts: pl.Series) -> list[str]:
    return [format_number(count) for count in counts]
