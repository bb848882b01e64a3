"""A model as DataFrames: its summary, its rules and its bins.

For a model fitted with `by`, each table has a struct column `group`, which is null for the
segment that was fitted on all rows.

A table is assembled from chunks, one for each fitted column. A chunk is a mapping of column names
to values, because building a DataFrame for each one is slow for wide models.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_disc._binning.binning import Binning, IntervalBinning
from polars_disc._binning.encodings import (
    aggregate_merged_bins,
    broadcast_segment_totals,
    compute_bin_woe_iv,
    compute_bounds,
    compute_centers,
    encode_bins,
)
from polars_disc._binning.features import get_indicator_names
from polars_disc._binning.rules import NO_TAIL_RULES, build_tail_binning, build_tail_rule_columns
from polars_disc._binning.state import BinStatistics, FittedBins, FittedColumn, ModelState
from polars_disc._columns.dtypes import DtypeConverter
from polars_disc._columns.target import Target, format_label
from polars_disc._report.importance import get_importance_metric
from polars_disc._report.rule_text import format_conditions, format_segment_conditions
from polars_disc._utils.arrays import FloatArray, IndexArray
from polars_disc._utils.ragged import RaggedArray
from polars_disc.methods import Subgroups

type TableChunk = dict[str, Any]

_ID_SCHEMA = frozendict(column=pl.String, method=pl.String, group=pl.Int64)
_SUMMARY_SCHEMA = frozendict(bins=pl.UInt32, note=pl.String, strength=pl.Float64)
_BIN_TABLE_SCHEMA = frozendict(
    bin=pl.UInt32,
    label=pl.String,
    lower=pl.Float64,
    upper=pl.Float64,
    count=pl.Float64,
    share=pl.Float64,
    center=pl.Float64,
)


class BinTableRows(NamedTuple):
    """The bins that a table or chart shows. Bins that were merged form one row."""

    bin_indices: IndexArray
    """The merge target of each row. Within a segment, the regular bins come first."""
    labels: list[str]
    counts: FloatArray
    """Of shape (row_count, class_count + 1). The last column counts the unlabeled rows."""
    metrics: dict[str, FloatArray]
    """Keyed by column name in the bin table. NaN marks an undefined value."""


def build_summary_table(state: ModelState) -> pl.DataFrame:
    """Build the table of `Model.summary`, with a row for each column, method and group."""
    metric = get_importance_metric(state)
    chunks = []
    for fitted_column in state.columns_and_indicators:
        bins = fitted_column.bins
        chunk = build_id_columns(fitted_column, np.arange(len(bins)))
        chunk["bins"] = bins.binning.regular_bin_counts.astype(np.uint32)
        chunk["note"] = pl.Series(bins.notes.tolist(), dtype=pl.String)
        chunk["strength"] = metric.compute(bins)
        chunks.append(chunk)
    for subgroup_list in state.subgroup_lists:
        if not subgroup_list.subgroups:
            chunks.append(
                {
                    "column": pl.Series([None], dtype=pl.String),
                    "method": [subgroup_list.method],
                    "group": [0],
                    "bins": np.ones(1, np.uint32),
                    "note": [Subgroups.no_cut_reason],
                }
            )
    return concat_chunks(chunks, _SUMMARY_SCHEMA, state)


def build_rules_table(state: ModelState) -> pl.DataFrame:
    """Build the table of `Model.rules`, with a row for each tail rule and subgroup."""
    if state.target is not None and state.target.labels:
        class_labels = pl.Series(state.target.labels)
    else:
        class_labels = pl.Series(dtype=pl.String)
    schema = _get_rule_schema(class_labels)

    chunks = []
    for fitted_column in state.columns:
        if chunk := _build_tail_rule_chunk(fitted_column, state.target, class_labels):
            chunks.append(chunk)
    if state.subgroups:
        chunks.append(_build_subgroup_chunk(state, class_labels, schema))
    table = concat_chunks(chunks, schema, state).drop("method")
    return cast_counts_to_integer(table, "rows", "hits")


def build_bin_table(state: ModelState, fitted_columns: Sequence[FittedColumn]) -> pl.DataFrame:
    """Build the table of `Model.table`, with a row for each bin of `fitted_columns`."""
    chunks = [_build_bin_chunk(fitted_column, state) for fitted_column in fitted_columns]
    table = concat_chunks(chunks, _BIN_TABLE_SCHEMA, state)
    table = cast_counts_to_integer(table, "count")
    return cast_counts_to_integer(table, "rows") if "rows" in table else table


def build_bin_rows(
    bins: FittedBins, state: ModelState, other_splits: Iterable[FittedBins] = ()
) -> BinTableRows:
    """Select the bins to show in each segment, and compute their metrics.

    Missing values that are encoded as null get a row only if they occur in `bins` or in
    `other_splits`, which are the same bins counted on other rows.
    """
    binning = bins.binning
    statistics = aggregate_merged_bins(binning, bins.statistics)
    is_shown = binning.merge_targets == np.arange(len(statistics.counts))
    null_indices = binning.get_null_bin_indices(state.missing)
    null_counts = [split.statistics.counts[null_indices] for split in (bins, *other_splits)]
    is_shown[null_indices] = np.any(null_counts, axis=(0, 2))

    bin_indices = np.flatnonzero(is_shown)
    labels = binning.format_labels()
    metrics = _compute_bin_metrics(binning, statistics, state)
    return BinTableRows(
        bin_indices=bin_indices,
        labels=[labels[bin_index] for bin_index in bin_indices],
        counts=statistics.counts[bin_indices],
        metrics={name: values[bin_indices] for name, values in metrics.items()},
    )


def format_event(state: ModelState) -> str | None:
    """Format the label of the event class, or return None if the target is not binary."""
    target = state.target
    if target is None or target.labels is None or not target.is_binary:
        return None
    return format_label(target.labels[-1])


def build_id_columns(fitted_column: FittedColumn, segment_ids: IndexArray) -> TableChunk:
    """Start a chunk with the columns `column`, `method` and `group`, a row for each segment id."""
    row_count = len(segment_ids)
    return {
        "column": [fitted_column.column] * row_count,
        "method": [fitted_column.method] * row_count,
        "group": segment_ids,
    }


def concat_chunks(
    chunks: Sequence[TableChunk], empty_schema: Mapping[str, Any], state: ModelState
) -> pl.DataFrame:
    """Concatenate chunks, and replace the segment ids in `group` with the group keys.

    A column that a chunk lacks is null in its rows. Without chunks, the table has the id columns
    and those of `empty_schema`.
    """
    if chunks:
        names = dict.fromkeys(name for chunk in chunks for name in chunk)
        null_columns = [pl.Series([None] * len(chunk["group"])) for chunk in chunks]
        columns = []
        for name in names:
            column_chunks = [
                pl.Series(chunk.get(name, null_column))
                for chunk, null_column in zip(chunks, null_columns, strict=True)
            ]
            columns.append(_concat_to_common_dtype(column_chunks).alias(name))
        table = pl.DataFrame(columns)
    else:
        table = pl.DataFrame(schema={**_ID_SCHEMA, **empty_schema})

    if state.groups is None:
        return table.drop("group")
    group_keys = state.groups.keys.to_struct("group").extend_constant(None, 1)
    return table.with_columns(group_keys.gather(table["group"]))


def cast_counts_to_integer(table: pl.DataFrame, *names: str) -> pl.DataFrame:
    """Cast the named columns to Int64 if that changes no value in any of them."""
    for name in names:
        counts = table[name]
        if not counts.cast(pl.Int64, strict=False).eq_missing(counts).all():
            return table
    return table.cast(dict.fromkeys(names, pl.Int64))


def _get_rule_schema(class_labels: pl.Series) -> dict[str, pl.DataType]:
    """Return the dtypes of the rules table without its id columns, for a Float64 input."""
    converter = DtypeConverter.from_dtype(pl.Float64())
    empty_binning = IntervalBinning((), converter, RaggedArray.from_arrays([np.zeros(0)]))
    columns = build_tail_rule_columns(NO_TAIL_RULES, empty_binning, class_labels, [])
    schema = {column.name: column.dtype for column in columns}
    return schema | {"feature": pl.String(), "rule": pl.String()}


def _build_tail_rule_chunk(
    fitted_column: FittedColumn, target: Target | None, class_labels: pl.Series
) -> TableChunk | None:
    tail_rules = fitted_column.bins.tail_rules
    binning = fitted_column.bins.binning
    if tail_rules is None or len(tail_rules.segment_ids) == 0:
        return None
    assert isinstance(binning, IntervalBinning)
    chunk = build_id_columns(fitted_column, tail_rules.segment_ids)
    criteria = fitted_column.method_config.criteria
    for column in build_tail_rule_columns(tail_rules, binning, class_labels, criteria):
        chunk[column.name] = column
    chunk["feature"] = get_indicator_names(fitted_column, target)
    tail_binning = build_tail_binning(tail_rules, binning)
    chunk["rule"] = format_segment_conditions(
        fitted_column.column, tail_binning, tail_rules.sides.tolist()
    )
    return chunk


def _build_subgroup_chunk(
    state: ModelState, class_labels: pl.Series, rule_schema: Mapping[str, pl.DataType]
) -> TableChunk:
    rows = [
        {
            "group": 0,
            "criterion": subgroup.indicator.method,
            "feature": subgroup.indicator.column,
            "label": None if subgroup.class_code is None else class_labels[subgroup.class_code],
            "rule": format_conditions(subgroup.conditions),
            **subgroup.compute_metrics(),
        }
        for subgroup in state.subgroups
    ]
    schema: dict[str, Any] = {
        **_ID_SCHEMA,
        **rule_schema,
        "threshold": pl.Null,
        "mean": pl.Float64,
        "overall_mean": pl.Float64,
    }
    return pl.DataFrame(rows, schema).to_dict()


def _build_bin_chunk(fitted_column: FittedColumn, state: ModelState) -> TableChunk:
    bins = fitted_column.bins
    binning = bins.binning
    if isinstance(binning, IntervalBinning):
        lower_bounds, upper_bounds = compute_bounds(binning)
        centers = compute_centers(binning, bins.statistics)
    else:
        lower_bounds = upper_bounds = centers = pl.Series([None] * len(binning.segment_ids))

    rows = build_bin_rows(bins, state)
    bin_indices = pl.Series(rows.bin_indices.astype(np.uint32))
    chunk = build_id_columns(fitted_column, binning.segment_ids[rows.bin_indices])
    chunk["bin"] = encode_bins("index", binning, None, state.missing)[bin_indices]
    chunk["label"] = rows.labels
    chunk["lower"] = lower_bounds[bin_indices]
    chunk["upper"] = upper_bounds[bin_indices]
    chunk["count"] = rows.metrics.pop("count")
    chunk["share"] = rows.metrics.pop("share")
    chunk["center"] = centers[bin_indices]
    for name, values in rows.metrics.items():
        chunk[name] = pl.Series(values, nan_to_null=True)
    if event := format_event(state):
        chunk["event"] = [event] * len(bin_indices)
    return chunk


def _compute_bin_metrics(
    binning: Binning, statistics: BinStatistics, state: ModelState
) -> dict[str, FloatArray]:
    target = state.target
    bin_weights = statistics.counts.sum(axis=1)
    segment_weights = broadcast_segment_totals(binning, bin_weights)
    metrics = {
        "count": bin_weights,
        "share": bin_weights / np.where(segment_weights > 0, segment_weights, 1),
    }
    if statistics.means is not None:
        metrics["mean"] = statistics.means
    elif target is not None and target.labels is not None:
        class_counts = statistics.counts[:, :-1]
        labeled_weights = class_counts.sum(axis=1)
        class_fractions = class_counts.T / np.where(labeled_weights > 0, labeled_weights, np.nan)
        for label, fractions in zip(target.labels, class_fractions, strict=True):
            metrics[f"share_{format_label(label)}"] = fractions
        if target.is_binary:
            woe, iv = compute_bin_woe_iv(binning, statistics, state.missing)
            null_indices = binning.get_null_bin_indices(state.missing)
            woe[null_indices] = np.nan
            iv[null_indices] = np.nan
            metrics["woe"] = woe
            metrics["iv"] = iv
    if statistics.row_counts is not None:
        metrics["rows"] = statistics.row_counts
    return metrics


def _concat_to_common_dtype(chunks: list[pl.Series]) -> pl.Series:
    """Concatenate Series. Mixed numeric dtypes become Float64, and other mixes become String."""
    dtypes = {chunk.dtype for chunk in chunks} - {pl.Null()}
    if len(dtypes) == 1:
        [common_dtype] = dtypes
    elif all(dtype.is_numeric() for dtype in dtypes):
        common_dtype = pl.Float64()
    else:
        common_dtype = pl.String()
        chunks = [chunk.dt.to_string() if chunk.dtype.is_temporal() else chunk for chunk in chunks]
    return pl.concat(
        [chunk if chunk.dtype == common_dtype else chunk.cast(common_dtype) for chunk in chunks]
    )
