"""The chart of a column's bins, as a Vega-Lite specification for `plot` and for reports.

Each bin is a row, so that long labels read horizontally. A user's strings appear only in data and
titles. Vega would interpret them in a field name or an expression.
"""

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
lazy import altair as alt

from polars_disc._binning.state import FittedColumn, ModelState
from polars_disc._columns.target import format_label
from polars_disc._columns.weights import WeightColumn
from polars_disc._report.axis_labels import truncate_middle, wrap_labels
from polars_disc._report.holdout import Holdout
from polars_disc._report.importance import compute_information_by_class
from polars_disc._report.number_format import format_ratio
from polars_disc._report.text import (
    format_group,
    format_outcome_name,
    format_tested_statistic,
    get_count_unit,
    pluralize,
)
from polars_disc._report.vega import UNSAFE_SCRIPT_PATTERN, VEGA_CONFIG, serialize_spec
from polars_disc._report.view_model import ColumnViewModel, select_plottable_views
from polars_disc._utils.arrow import Frame
from polars_disc._utils.dependencies import require_extra

type ChartSpec = dict[str, Any]

_CLASS_COLORS = (
    "#4c78a8",
    "#f58518",
    "#54a24b",
    "#b279a2",
    "#e45756",
    "#72b7b2",
    "#eeca3b",
    "#9d755d",
    "#ff9da6",
)
_OTHER_COLOR = "#c5cad1"
_UNLABELED_COLOR = "#7d8590"
_FOREGROUND_COLOR = "#27313d"
_WARNING_COLOR = "#c62828"

# Sizes in pixels.
_ROW_HEIGHT = 26
_ROW_HEIGHT_WITH_HOLDOUT = 32
_ROW_PADDING = 10
_LINE_HEIGHT = 12
_PANEL_WIDTH = 220
_TAIL_WIDTH = 13

# Vega expressions for labels.
_SI_PREFIX_EXPR = "format(datum.value, '~s')"
_SPLIT_LINES_EXPR = r"split(datum.value, '\n')"
_TRUNCATE_MIDDLE_EXPR = (
    "length(datum.label) > 24 ? slice(datum.label, 0, 12) + '…' + slice(datum.label, -11) "
    ": datum.label"
)


def plot_column(
    state: ModelState,
    fitted_columns: Sequence[FittedColumn],
    segment_index: int,
    holdout_frame: Frame | None,
    weights: WeightColumn | None,
) -> alt.VConcatChart:
    """Plot one segment of a column, with the charts of its methods stacked vertically."""
    with require_extra("plot", "plot"):
        import altair as alt

    # The holdout needs only the plotted column.
    column_state = replace(state, columns=tuple(fitted_columns), subgroup_lists=())
    holdout = Holdout.from_frame(column_state, holdout_frame, weights)
    views = [
        ColumnViewModel(state, fitted_column, segment_index, holdout)
        for fitted_column in fitted_columns
    ]
    charts = []
    for view in select_plottable_views(views):
        title = {"text": view.column, "subtitle": _format_subtitle(view, segment_index)}
        charts.append(build_chart(view) | {"title": title})
    text = serialize_spec(
        {"vconcat": charts, "resolve": {"scale": {"color": "independent"}}, "config": VEGA_CONFIG}
    )
    # Altair embeds the specification in a script element without escaping it.
    text = UNSAFE_SCRIPT_PATTERN.sub("<\N{ZERO WIDTH SPACE}", text)
    return alt.VConcatChart.from_dict(json.loads(text))


def build_chart(view: ColumnViewModel) -> ChartSpec:
    """Build up to three adjacent panels: the row counts, the target, and D-MIAT's tail rules."""
    builder = _PanelBuilder(view)
    panels = [builder.build_count_panel(), builder.build_target_panel(), builder.build_tail_panel()]
    return {
        "data": {"values": builder.build_count_records()},
        "hconcat": [panel for panel in panels if panel is not None],
        "spacing": 16,
    }


class _BarSeries(NamedTuple):
    """The classes that have one color in the stacked bars."""

    name: str
    color: str
    class_codes: list[int]


class _PanelBuilder:
    """Builds the panels of one chart, which share their rows and colors."""

    def __init__(self, view: ColumnViewModel) -> None:
        self._view = view
        self._target = view.state.target
        self._axis_labels = wrap_labels(
            view.format_short_labels(),
            are_intervals=view.has_intervals and not view.has_custom_labels,
        )
        self._tooltip_labels = view.format_default_labels()
        self._max_line_count = max(label.count("\n") for label in self._axis_labels) + 1
        self._class_names = []
        if self._target is not None and self._target.labels is not None:
            self._class_names = [format_label(label) for label in self._target.labels]
        self._series = _build_bar_series(view, self._class_names)

    def build_count_records(self) -> list[ChartSpec]:
        """Build the data of the bars: a record for each split, series and bin."""
        records = []
        for split in self._view.splits:
            total = float(split.counts.sum()) or 1
            for series_index, series in enumerate(self._series):
                row_counts = split.counts[:, series.class_codes].sum(axis=1).tolist()
                for bin_index, row_count in enumerate(row_counts):
                    # The first series keeps its empty records, so that every bin has one.
                    if row_count == 0 and series_index > 0:
                        continue
                    record = {
                        "bin": self._axis_labels[bin_index],
                        "range": self._tooltip_labels[bin_index],
                        "class": series.name,
                        "order": series_index,
                        "rows": row_count,
                    }
                    if self._view.has_holdout:
                        record |= {"sample": split.name, "share": row_count / total}
                    records.append(record)
        return records

    def build_count_panel(self) -> ChartSpec:
        """Build bars of each bin's rows, stacked by class. With a holdout they show fractions."""
        unit = get_count_unit(self._view.bins)
        x_encoding: ChartSpec
        if self._view.has_holdout:
            title = [f"share of {unit}", "pale: holdout"]
            x_encoding = {"field": "share", "axis": {"title": title, "format": "~%"}}
        else:
            x_encoding = {"axis": {"title": unit, "labelExpr": _SI_PREFIX_EXPR, "tickMinStep": 1}}
        x_encoding["axis"]["tickCount"] = 4
        return self._build_panel(self._build_bars(x_encoding), self._build_label_axis())

    def build_target_panel(self) -> ChartSpec | None:
        """Build a panel of each bin's event rate, target mean or class fractions."""
        if outcome_name := format_outcome_name(self._target):
            return self._build_panel(self._build_outcome_points(outcome_name))
        if not self._class_names:
            return None
        axis = {"title": "share of the bin", "format": "%", "tickCount": 2}
        bars = self._build_bars({"stack": "normalize", "axis": axis})
        labeled_series_count = sum(series.color != _UNLABELED_COLOR for series in self._series)
        bars["transform"] = [{"filter": {"field": "order", "lt": labeled_series_count}}]
        return self._build_panel(bars)

    def build_tail_panel(self) -> ChartSpec | None:
        """Build a strip for each tail rule, in its class's color, along the bins that it covers."""
        records = self._build_tail_records()
        if not records:
            return None
        x_encoding = {
            "field": "tail",
            "type": "nominal",
            "sort": None,
            "axis": {
                "title": "tails, lift",
                "labelExpr": "split(datum.label, ':')[1]",
                "labelFlush": False,
            },
            "scale": {"paddingInner": 0.45, "paddingOuter": 0.2},
        }
        return {
            "mark": "rect",
            "encoding": {
                "x": x_encoding,
                "y": self._build_y_encoding(),
                "color": self._build_color_encoding(),
                "tooltip": {"field": "rule", "type": "nominal"},
            },
            "data": {"values": records},
            "width": {"step": _TAIL_WIDTH},
            "height": self._compute_height(),
        }

    def _build_tail_records(self) -> list[ChartSpec]:
        regular_labels = self._axis_labels[: self._view.regular_bin_count]
        series_names = {code: series.name for series in self._series for code in series.class_codes}
        records = []
        for rule_index, rule in enumerate(self._view.rules):
            rule_fields = {
                # The index keeps rules with equal lifts apart. The axis hides it.
                "tail": f"{rule_index}:{format_ratio(rule.lift)}×",
                "class": series_names[rule.class_code],
                "rule": rule.text.sentence,
            }
            edge = rule.cut_index + 1
            covered_labels = regular_labels[:edge] if rule.side == "low" else regular_labels[edge:]
            records += [rule_fields | {"bin": label} for label in covered_labels]
        return records

    def _build_bars(self, x_encoding: ChartSpec) -> ChartSpec:
        rows_field = {"field": "rows", "type": "quantitative"}
        tooltip_fields = ["range"]
        if self._view.has_holdout:
            tooltip_fields.append("sample")
        if self._class_names:
            tooltip_fields.append("class")
        tooltip = [{"field": field, "type": "nominal"} for field in tooltip_fields]
        tooltip.append(rows_field | {"format": ",.2~f"})
        encoding = {
            "x": rows_field | x_encoding,
            "color": self._build_color_encoding(),
            "order": {"field": "order", "type": "ordinal"},
            "tooltip": tooltip,
        }
        if not self._view.has_holdout:
            return {"mark": {"type": "bar", "height": {"band": 0.76}}, "encoding": encoding}

        split_names = [split.name for split in self._view.splits]
        encoding["yOffset"] = {
            "field": "sample",
            "type": "ordinal",
            "scale": {"domain": split_names, "paddingOuter": 0.3, "paddingInner": 0.08},
        }
        encoding["opacity"] = {
            "field": "sample",
            "type": "ordinal",
            "scale": {"domain": split_names, "range": [1, 0.5]},
            "legend": None,
        }
        return {"mark": "bar", "encoding": encoding}

    def _build_outcome_points(self, outcome_name: str) -> ChartSpec:
        is_rate = bool(self._class_names)
        field = "rate" if is_rate else "mean"
        title = [outcome_name]
        if truncate_middle(outcome_name) != outcome_name:
            subject = outcome_name.removeprefix(f"{field} of ")
            title = [f"{field} of", truncate_middle(subject, 30)]
        tooltip = [
            {"field": "range", "type": "nominal", "title": "range"},
            {"field": "text", "type": "nominal", "title": field},
        ]
        if self._view.has_holdout:
            title.append("○ holdout")
            tooltip.append({"field": "sample", "type": "nominal", "title": "sample"})
        axis = {"title": title, "tickCount": 3}
        if is_rate:
            axis["format"] = "~%"
        x_encoding = {
            "field": field,
            "type": "quantitative",
            "axis": axis,
            "scale": {"zero": is_rate},
        }
        return {
            "layer": self._build_outcome_layers(),
            "encoding": {"x": x_encoding, "tooltip": tooltip},
            "data": {"values": self._build_outcome_records(field)},
        }

    def _build_outcome_records(self, field: str) -> list[ChartSpec]:
        view = self._view
        records = []
        for split, texts in zip(view.splits, view.format_outcomes(), strict=True):
            assert split.outcomes is not None
            records += [
                {
                    "bin": self._axis_labels[bin_index],
                    "range": self._tooltip_labels[bin_index],
                    "sample": split.name,
                    "order": bin_index,
                    field: outcome,
                    "text": texts[bin_index],
                    "differs": bool(view.is_significant_shift[bin_index]),
                }
                for bin_index, outcome in enumerate(split.outcomes.tolist())
                if math.isfinite(outcome)
            ]
        return records

    def _build_outcome_layers(self) -> list[ChartSpec]:
        """Build the lines and points of the outcomes, from back to front."""
        view = self._view
        is_training = {"field": "sample", "equal": "training"}
        is_holdout = {"field": "sample", "equal": "holdout"}
        is_shifted = {"field": "differs", "equal": True}
        line = {
            "type": "line",
            "color": _FOREGROUND_COLOR,
            "strokeWidth": 1.5,
            "orient": "horizontal",
        }
        layers = []
        if view.is_significant_shift.any():
            # Connects the two points of each shifted bin.
            warning_line = line | {"color": _WARNING_COLOR}
            layers.append(_build_layer(warning_line, [is_shifted], detail={"field": "order"}))
        if view.has_intervals:
            # Special codes and missing values have no order, so the trend line skips them.
            is_regular = {"field": "order", "lt": view.regular_bin_count}
            order = {"field": "order", "type": "ordinal"}
            layers.append(_build_layer(line, [is_training, is_regular], order=order))
        circle = {"type": "circle", "color": _FOREGROUND_COLOR, "size": 55, "opacity": 1}
        layers.append(_build_layer(circle, [is_training]))
        if view.has_holdout:
            ring = {"type": "point", "size": 90, "strokeWidth": 1.5, "opacity": 1}
            stroke = {
                "condition": {"test": is_shifted, "value": _WARNING_COLOR},
                "value": _FOREGROUND_COLOR,
            }
            layers.append(_build_layer(ring, [is_holdout], stroke=stroke))
        return layers

    def _build_panel(self, marks: ChartSpec, y_axis: ChartSpec | None = None) -> ChartSpec:
        """Place marks in the rows of their bins, and shade the bins that have shifted."""
        size = {"width": _PANEL_WIDTH, "height": self._compute_height()}
        row_encoding = {"y": self._build_y_encoding(y_axis)}
        marks = marks | {"encoding": marks["encoding"] | row_encoding}
        shifted_indices = np.flatnonzero(self._view.is_significant_shift)
        if len(shifted_indices) == 0:
            return marks | size
        shading = {
            "data": {"values": [{"bin": self._axis_labels[index]} for index in shifted_indices]},
            "mark": {
                "type": "rect",
                "fill": _WARNING_COLOR,
                "fillOpacity": 0.1,
                "stroke": _WARNING_COLOR,
                "strokeWidth": 0.6,
            },
            "encoding": row_encoding,
        }
        return {"layer": [shading, marks], **size}

    def _build_label_axis(self) -> ChartSpec:
        # Vega centers only the first line of a label in its row, so longer labels are moved up.
        offsets = [
            {
                "test": f"length({_SPLIT_LINES_EXPR}) == {line_count}",
                "value": (1 - line_count) * _LINE_HEIGHT / 2,
            }
            for line_count in range(1, self._max_line_count + 1)
        ]
        return {
            "title": None,
            "labelLimit": 0,
            "labelExpr": _SPLIT_LINES_EXPR,
            "labelLineHeight": _LINE_HEIGHT,
            "labelOffset": {"condition": offsets, "value": 0},
        }

    def _build_y_encoding(self, axis: ChartSpec | None = None) -> ChartSpec:
        scale = {"domain": self._axis_labels, "type": "band", "padding": 0}
        return {"field": "bin", "type": "ordinal", "scale": scale, "axis": axis}

    def _build_color_encoding(self) -> ChartSpec:
        legend = None
        if self._target is not None and self._class_names:
            legend = {
                "title": truncate_middle(self._target.name),
                "labelExpr": _TRUNCATE_MIDDLE_EXPR,
                "labelLimit": 0,
            }
        scale = {
            "domain": [series.name for series in self._series],
            "range": [series.color for series in self._series],
        }
        return {"field": "class", "type": "nominal", "scale": scale, "legend": legend}

    def _compute_height(self) -> int:
        min_row_height = _ROW_HEIGHT_WITH_HOLDOUT if self._view.has_holdout else _ROW_HEIGHT
        row_height = max(min_row_height, _LINE_HEIGHT * self._max_line_count + _ROW_PADDING)
        return row_height * len(self._axis_labels)


def _format_subtitle(view: ColumnViewModel, segment_index: int) -> str:
    phrases = [view.method]
    if note := view.bins.notes[0]:
        phrases.append(note)
    if view.state.groups is not None:
        phrases.append(format_group(view.state, segment_index))
    if view.is_significant_shift.any():
        statistic = format_tested_statistic(view.state.target)
        phrases.append(f"shaded: the {statistic} shifted significantly")
    return "; ".join(phrases)


def _build_bar_series(view: ColumnViewModel, class_names: Sequence[str]) -> list[_BarSeries]:
    counts = view.training.counts
    if not class_names:
        return [_BarSeries("rows", _CLASS_COLORS[0], list(range(counts.shape[1])))]

    # If the colors run out, classes with a rule come first, then those most associated with a bin.
    information = compute_information_by_class(counts[:, :-1])
    ranked_codes = np.argsort(-information, kind="stable").tolist()
    codes_with_rules = {rule.class_code for rule in view.rules}
    ranked_codes.sort(key=lambda code: code not in codes_with_rules)
    colored_codes = sorted(ranked_codes[: len(_CLASS_COLORS)])
    other_codes = ranked_codes[len(_CLASS_COLORS) :]

    series = [
        _BarSeries(class_names[code], color, [code])
        for code, color in zip(colored_codes, _CLASS_COLORS, strict=False)
    ]
    if other_codes:
        name = _make_unique_series_name(pluralize(len(other_codes), "other"), class_names)
        series.append(_BarSeries(name, _OTHER_COLOR, other_codes))
    unlabeled_code = len(class_names)
    if any(split.counts[:, unlabeled_code].any() for split in view.splits):
        name = _make_unique_series_name("no label", class_names)
        series.append(_BarSeries(name, _UNLABELED_COLOR, [unlabeled_code]))
    return series


def _make_unique_series_name(name: str, class_names: Sequence[str]) -> str:
    while name in class_names:
        name = f"({name})"
    return name


def _build_layer(mark: ChartSpec, filters: list[ChartSpec], **encoding: ChartSpec) -> ChartSpec:
    return {"mark": mark, "transform": [{"filter": {"and": filters}}], "encoding": encoding}
