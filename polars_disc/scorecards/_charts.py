"""The ROC curve and the calibration chart of a scorecard, as a Vega-Lite specification."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from polars_disc._binning.scorecard_state import ScoreHistogram
from polars_disc._report.charts import ChartSpec
from polars_disc.scorecards._metrics import compute_roc_curve
from polars_disc.scorecards._text import format_band_labels

_SAMPLE_COLORS = frozendict(training="#4c78a8", holdout="#f58518")
_PANEL_SIZE = 300
_MAX_ROC_POINTS = 400


def build_performance_chart(
    histograms: Mapping[str, ScoreHistogram], band_tables: Mapping[str, pl.DataFrame]
) -> ChartSpec:
    """Return two square panels with a line for each sample. Both arguments are keyed by sample."""
    roc_records = []
    calibration_records = []
    for sample, histogram in histograms.items():
        roc_records.extend(_build_roc_records(sample, histogram))
        calibration_records.extend(_build_calibration_records(sample, band_tables[sample]))

    roc_panel = _build_panel(
        roc_records,
        title="ROC curve",
        x_title="others at or below a score",
        y_title="events at or below it",
        axis_max=1,
    )
    calibration_panel = _build_panel(
        calibration_records,
        title="Calibration by band",
        x_title="predicted rate",
        y_title="observed rate",
        axis_max=max(max(record["x"], record["y"]) for record in calibration_records),
        show_markers=True,
    )
    return {"hconcat": [roc_panel, calibration_panel], "spacing": 40}


def _build_roc_records(sample: str, histogram: ScoreHistogram) -> list[ChartSpec]:
    fpr, tpr = compute_roc_curve(histogram)
    if np.isnan(fpr[-1] + tpr[-1]):
        return []
    # Sample the curve at equal steps of its L1 arc length, which runs from 0 to 2, so that the
    # size of the page does not grow with the number of unique scores.
    arc_lengths = fpr + tpr
    indices = np.unique(arc_lengths.searchsorted(np.linspace(0, 2, _MAX_ROC_POINTS)))
    labels = ["none", *(f"≤ {score}" for score in histogram.scores.tolist())]
    return [
        {"sample": sample, "order": index, "x": fpr[index], "y": tpr[index], "score": labels[index]}
        for index in indices.tolist()
    ]


def _build_calibration_records(sample: str, band_table: pl.DataFrame) -> list[ChartSpec]:
    labels = format_band_labels(band_table)
    return [
        {"sample": sample, "order": index, "x": predicted, "y": observed, "score": labels[index]}
        for index, (predicted, observed) in enumerate(band_table["predicted", "observed"].rows())
        if predicted is not None
    ]


def _build_panel(
    records: list[ChartSpec],
    *,
    title: str,
    x_title: str,
    y_title: str,
    axis_max: float,
    show_markers: bool = False,
) -> ChartSpec:
    """Return a line chart of `records` over a dashed diagonal from 0 to `axis_max`."""
    x_field = {"field": "x", "type": "quantitative", "title": x_title}
    y_field = {"field": "y", "type": "quantitative", "title": y_title}
    samples = list(dict.fromkeys(record["sample"] for record in records))
    color_scale = {"domain": samples, "range": [_SAMPLE_COLORS[sample] for sample in samples]}
    line_mark: ChartSpec = {"type": "line", "strokeWidth": 2}
    if show_markers:
        line_mark["point"] = True
    line_layer = {
        "data": {"values": records},
        "mark": line_mark,
        "encoding": {
            "color": {"field": "sample", "type": "nominal", "scale": color_scale, "title": None},
            "order": {"field": "order", "type": "quantitative"},
            "tooltip": [
                {"field": "score", "type": "nominal"},
                {**x_field, "format": ".1%"},
                {**y_field, "format": ".1%"},
            ],
        },
    }
    diagonal_layer = {
        "data": {"values": [{"x": 0, "y": 0}, {"x": axis_max, "y": axis_max}]},
        "mark": {"type": "line", "color": "#9aa3ad", "strokeWidth": 1, "strokeDash": [4, 4]},
    }
    axis = {"format": "~%", "tickCount": 5}
    return {
        "title": title,
        "width": _PANEL_SIZE,
        "height": _PANEL_SIZE,
        "encoding": {"x": {**x_field, "axis": axis}, "y": {**y_field, "axis": axis}},
        "layer": [diagonal_layer, line_layer],
    }
