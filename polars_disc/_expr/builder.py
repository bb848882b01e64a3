"""Build the query plan of an expression that fits bins.

The plan of `pl.col("x").disc.mdlp("y")` is, in outline::

    rows = struct(label, value)
    is_low_cardinality = (a sample of rows has many duplicates)
    window = map_batches(                                       # One call per window.
        [
            rows.filter(~is_low_cardinality),                   # Rows to sort in NumPy, or else
            rows.filter(is_low_cardinality).value_counts()...,  # their sorted cumulative counts.
            struct(value),                                      # Rows to assign to bins.
        ],
        box_window,
    )
    window.map_batches(FitUdf, is_elementwise=True).reshape(-1)  # One call for many windows.

Dtypes. The result dtype depends on the input dtypes, which are unknown when the user calls the
method. `pipe_with_dtype` therefore defers `_build_column_expr` until Polars resolves the plan, and
calls it once per column of a selector. That step reads no rows.

Counting. Methods need only the count of each distinct value and class. If values repeat a lot, a
streaming group-by in the plan is the fastest way to get the counts. Otherwise sorting in NumPy is.
A plan cannot branch, so it contains both paths, and the filters send all rows down one of them.

Windows. A window is one group of `over`, `agg` or `list.eval`, or else the whole column. Polars
calls an ordinary callback once per group, but an elementwise callback once for many groups. So a
first callback only boxes each group's inputs in a `Window`, and a second, elementwise one fits many
windows together. `implode` could replace the first, but does not stream.

Result. `FitUdf` returns one list per window. A list of cuts or rules is the final result, and a
list with one item per row is flattened.

A callback must never run a query: with some hundreds of columns, that crashes Polars. Many `Series`
methods run one internally.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any

import polars as pl

from polars_disc._binning.encodings import check_encoding
from polars_disc._columns.auxiliary import (
    FOLD,
    LABEL,
    VALUE,
    AuxiliaryColumns,
    TypedColumn,
    assign_folds_by_position,
    is_fold_count,
)
from polars_disc._columns.selectors import check_column_exists, select_exact_column
from polars_disc._columns.spec import ColumnSpec, ColumnType, check_special_codes
from polars_disc._counting.aggregation import MAX_COLUMNS_PER_QUERY, build_cumulative_counts_expr
from polars_disc._expr.outputs import OutputEncoder
from polars_disc._expr.udf import FitUdf
from polars_disc._expr.windows import box_window
from polars_disc._fit.config import FitConfig
from polars_disc._fit.method_assignment import is_dtype_supported, make_unsupported_dtype_error
from polars_disc._utils.polars_compat import pipe_with_dtype
from polars_disc._utils.validation import as_list, check_argument
from polars_disc.errors import OptionError
from polars_disc.methods import Method

SAMPLE_START = 60_000
"""First row of the cardinality sample. A shorter column is faster to sort than to group."""
SAMPLE_ROW_COUNT = 4096
_MAX_UNIQUE_FRACTION = 0.8
"""The plan counts the rows if at most this fraction of the sample is unique."""


def build_fit_expr(values: pl.Expr, output: OutputEncoder, options: Mapping[str, Any]) -> pl.Expr:
    """Return an expression that fits `output.method` to `values`.

    `options` are keywords of `augment`, in which a column may also be given as an expression.
    """
    config, auxiliary_exprs = _build_config(output.method, options)
    inputs = [values, *auxiliary_exprs.values()]
    if any(map(_reads_nested_values, inputs)) and not _is_selector(values):
        return _build_nested_expr(config, output, values, auxiliary_exprs)
    return _build_top_level_expr(config, output, values, auxiliary_exprs)


def _is_selector(expr: pl.Expr) -> bool:
    return expr.meta.has_multiple_outputs()


def _reads_nested_values(expr: pl.Expr) -> bool:
    """Return whether `expr` may contain `pl.field` or `pl.element`."""
    if children := expr.meta.pop():
        return any(map(_reads_nested_values, children))
    is_column = expr.meta.is_column_selection()
    return not (is_column or expr.meta.is_literal() or expr.meta.eq(pl.len()))


def _build_nested_expr(
    config: FitConfig,
    output: OutputEncoder,
    values: pl.Expr,
    auxiliary_exprs: Mapping[str, pl.Expr],
) -> pl.Expr:
    """Build the plan inside a list of its inputs, where Polars can resolve a field's dtype."""
    inputs = {VALUE: values, **auxiliary_exprs}
    elements = {
        key: pl.element().struct.field(key).alias(_get_output_name(expr, key))
        for key, expr in inputs.items()
    }
    value_elements = elements.pop(VALUE)
    inner_expr = _build_top_level_expr(config, output, value_elements, elements)
    rows = pl.struct(expr.alias(key) for key, expr in inputs.items())
    results = rows.implode().list.eval(inner_expr)
    # A field's name is unknown until the plan is resolved. `coalesce` takes it from these nulls.
    named_nulls = values.is_null().cast(pl.Null, strict=False)
    if not output.is_length_preserving:
        return pl.coalesce(named_nulls.first(), results.list.first())
    # An enclosing `arr.eval` needs proof that the length is preserved, which a gather provides.
    row_indices = values.is_null().cum_count() - 1
    return pl.coalesce(named_nulls, results.reshape((-1,)).gather(row_indices))


def _get_output_name(expr: pl.Expr, default: str) -> str:
    return expr.meta.output_name(raise_if_undetermined=False) or default


def _build_top_level_expr(
    config: FitConfig,
    output: OutputEncoder,
    values: pl.Expr,
    auxiliary_exprs: Mapping[str, pl.Expr],
) -> pl.Expr:
    """Defer the plan until the dtypes, and the columns that a selector matches, are known."""

    def build_for_each_column(*, column_count: int | None) -> pl.Expr:
        build = partial(_build_column_expr, config, output, list(auxiliary_exprs), column_count)
        return pipe_with_dtype([values, *auxiliary_exprs.values()], build)

    def build_for_expansion(inputs: list[tuple[pl.Expr, Any]]) -> pl.Expr:
        [(_, struct_dtype)] = inputs
        _, *fields = struct_dtype.fields
        schema = {field.name.removeprefix("_"): field.dtype for field in fields}
        if isinstance(config.special, dict):
            for name in config.special:
                check_column_exists(name, schema, "binned column")
        return build_for_each_column(column_count=len(schema))

    if not _is_selector(values):
        return build_for_each_column(column_count=None)
    # A struct needs one field even if a selector matches nothing. The prefix keeps names unique.
    expansion = pl.struct(pl.lit(None).alias(""), values.name.prefix("_"))
    return pipe_with_dtype([expansion], build_for_expansion)


def _build_config(
    method: Method, options: Mapping[str, Any]
) -> tuple[FitConfig, dict[str, pl.Expr]]:
    """Return the fit configuration, and the expression behind each column name in it."""
    if method.input_type == "multivariate":
        raise OptionError(f"{method.name} needs several columns; use fit or augment")
    check_encoding(options.get("encode", "index"), "an expression")
    auxiliary_exprs: dict[str, pl.Expr] = {}

    def register_column(parameter: str, column: object) -> str:
        is_column = isinstance(column, str | pl.Expr)
        check_argument(is_column, parameter, column, "a column's name or an expression")
        assert isinstance(column, str | pl.Expr)
        key = f"{parameter}{len(auxiliary_exprs)}"
        auxiliary_exprs[key] = select_exact_column(column) if isinstance(column, str) else column
        return key

    keywords = dict(options)
    for parameter in ("target", "weights"):
        if keywords.get(parameter) is not None:
            keywords[parameter] = register_column(parameter, keywords[parameter])
    folds = keywords.get("folds")
    if folds is not None and not is_fold_count(folds):
        keywords["folds"] = register_column("folds", folds)
    by = keywords.get("by")
    group_keys = [by] if isinstance(by, pl.Expr) else as_list(by)
    keywords["by"] = [register_column("by", key) for key in group_keys]
    return FitConfig(methods=method, **keywords), auxiliary_exprs


def _build_column_expr(
    config: FitConfig,
    output: OutputEncoder,
    auxiliary_keys: list[str],
    column_count: int | None,
    inputs: list[tuple[pl.Expr, pl.DataType]],
) -> pl.Expr:
    """Build the plan for one column. `column_count` is None unless a selector was expanded."""
    typed_columns = {
        key: TypedColumn(_get_output_name(expr, key), expr, dtype)
        for key, (expr, dtype) in zip([VALUE, *auxiliary_keys], inputs, strict=True)
    }
    name, values, dtype = typed_columns[VALUE]
    column = _build_column_spec(config, output.method, name, dtype, column_count is not None)
    auxiliary_columns = _build_auxiliary_columns(config, output.method, values, typed_columns)
    target = None if config.target is None else typed_columns[config.target]
    result_dtype = pl.List(output.get_dtype(config, column, target))

    # A method that needs only the minimum and maximum gains nothing from counts. With many columns
    # the counts are too slow, because the streaming engine is quadratic in the number of nodes.
    has_few_columns = column_count is None or column_count <= MAX_COLUMNS_PER_QUERY
    uses_value_counts = output.method.learns_from != "range" and has_few_columns
    window_fields = _build_window_fields(
        values, column, auxiliary_columns, output, uses_value_counts
    )
    windows = pl.map_batches(window_fields, box_window, pl.Object, returns_scalar=True)
    udf = FitUdf(config, column, auxiliary_columns, output, result_dtype)
    results = windows.map_batches(udf, result_dtype, is_elementwise=True).alias(name)
    # `struct.with_fields` rejects `explode`, but accepts the equivalent `reshape`.
    return results.reshape((-1,)) if output.is_length_preserving else results


def _build_column_spec(
    config: FitConfig, method: Method, name: str, dtype: pl.DataType, is_expanded: bool
) -> ColumnSpec:
    column_type: ColumnType = "levels" if method.input_type == "levels" else "numbers"
    if not is_dtype_supported(column_type, dtype):
        raise make_unsupported_dtype_error(name, dtype)

    special_codes = config.special_codes
    if isinstance(special_codes, dict):
        if not is_expanded:
            for key in special_codes:
                check_column_exists(key, [name], "binned column")
        special_codes = special_codes.get(name, [])
    column = ColumnSpec.from_dtype(name, dtype, column_type, special_codes, config.closed)
    check_special_codes([column], special_codes)

    fixed_bins = method.get_fixed_bins(column)
    if column.converter is None and fixed_bins:
        explicit_levels = tuple(level for bin_levels in fixed_bins for level in bin_levels)
        return column._replace(explicit_levels=explicit_levels)
    return column


def _build_auxiliary_columns(
    config: FitConfig, method: Method, values: pl.Expr, typed_columns: Mapping[str, TypedColumn]
) -> AuxiliaryColumns:
    if isinstance(config.folds, int):
        folds = assign_folds_by_position(config.folds, values.len())
        typed_columns = {**typed_columns, config.fold_name: folds}
    auxiliary_columns = config.build_auxiliary_columns(typed_columns)
    if config.target is None:
        return auxiliary_columns

    # A small window of a continuous target may hold only integers, which are still not classes.
    target_dtype = typed_columns[config.target].dtype
    if (
        config.encode == "mean"
        and target_dtype.is_float()
        and config.task == "auto"
        and config.event is None
        and method.learns_from != "classes"
    ):
        return auxiliary_columns._replace(task="regression_unless_binary")
    return auxiliary_columns


def _build_window_fields(
    values: pl.Expr,
    column: ColumnSpec,
    auxiliary_columns: AuxiliaryColumns,
    output: OutputEncoder,
    uses_value_counts: bool,
) -> list[pl.Expr]:
    """Return the expression for each field of a `Window`."""
    values = values.cast(column.dtype)
    if column.converter is not None:
        values = values.to_physical()
    fields = {name: expr.alias(name) for name, expr in auxiliary_columns.columns.items()}
    fields[VALUE] = values.alias(VALUE)

    # Sorting by this field order leaves each group's and class's values contiguous and ascending.
    sort_order = [
        name for name in (*auxiliary_columns.group_key_names, LABEL, VALUE) if name in fields
    ]
    rows = pl.struct(fields[name] for name in dict.fromkeys([*sort_order, *fields]))

    if not uses_value_counts:
        # Polars panics on zero groups if a callback with a single input returns an Object.
        return [rows, pl.lit(None)]

    # The sample of a window shorter than `SAMPLE_START` is empty, so such a window is not counted.
    unique_count = rows.slice(SAMPLE_START, SAMPLE_ROW_COUNT).n_unique()
    is_low_cardinality = unique_count.is_between(1, int(SAMPLE_ROW_COUNT * _MAX_UNIQUE_FRACTION))
    fit_rows = rows.filter(~is_low_cardinality)
    value_counts = build_cumulative_counts_expr(rows.filter(is_low_cardinality))
    if not output.is_length_preserving:
        return [fit_rows, value_counts]
    transform_fields = [
        name for name in (VALUE, *auxiliary_columns.group_key_names, FOLD) if name in fields
    ]
    return [fit_rows, value_counts, pl.struct(fields[name] for name in transform_fields)]
