"""Compile a scorecard's score, probability and reasons to Polars expressions and to SQL.

The reasons of a row are the columns whose points are furthest below their maximum. Both back ends
rank them by one integer sort key per column, so that they need no argsort:

    sort_key = points_below_maximum * (column_count + 1) + column_code

Column codes descend from `column_count` to 1, so a tie goes to the column that is first on the
scorecard, and `sort_key % (column_count + 1)` recovers the code. A column at its maximum has the
key 0, which decodes to null.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

import polars as pl

from polars_disc._binning.lookup import Lookup
from polars_disc._binning.scorecard_state import ScorecardState
from polars_disc._columns.groups import gather_elementwise
from polars_disc._compile.polars_expr import ExprCompiler
from polars_disc._compile.projection import ProjectionPlan
from polars_disc._utils.names import make_unique_name
from polars_disc._utils.validation import check_argument, check_choice, check_integer, get_choices
from polars_disc.errors import ColumnError, Parameter
from polars_disc.typing import Dialect
lazy from polars_disc._compile.sql.compiler import SqlCompiler
lazy from polars_disc._compile.sql.dialects import (
    check_identifiers,
    format_double,
    format_string,
    quote_identifier,
)

_MAX_REASON_COUNT = 100
_MAX_TERMS_PER_SQL_SUM = 100
"""SQL engines reject an expression tree of depth 1,000, which a flat sum of 1,000 terms has."""


class ScoreCompiler:
    """Compiles the columns that a scorecard adds to a frame that has `existing_columns`."""

    def __init__(
        self,
        state: ScorecardState,
        reason_count: int,
        prefix: str,
        existing_columns: Collection[str],
    ) -> None:
        check_integer("reasons", reason_count, 0, _MAX_REASON_COUNT)
        check_argument(isinstance(prefix, str), "prefix", prefix, "a string")
        reason_names = [f"reason_{rank + 1}" for rank in range(reason_count)]
        self.output_names = [prefix + name for name in ("score", "probability", *reason_names)]
        for name in self.output_names:
            if name in existing_columns:
                raise ColumnError(
                    t"cannot add {name!r}: a column with that name already exists; "
                    t"drop it, or set {Parameter('prefix', 'card_')}"
                )
        self._state = state
        self._reason_count = reason_count
        self._column_names = [lookup.column for lookup in state.lookups]
        self._code_count = len(self._column_names) + 1

    def compile_exprs(
        self,
        schema: Mapping[str, pl.DataType],
        cache_subexpression: Callable[[pl.Expr], pl.Expr] = lambda expr: expr,
    ) -> list[pl.Expr]:
        """Return an expression for each output.

        `cache_subexpression` receives each expression that several outputs use, and may return a
        reference to a temporary column instead.
        """
        compiler = ExprCompiler(schema)
        score = cache_subexpression(build_score_expr(self._state, compiler))
        exprs = [score, self._state.scale.build_probability_expr(score)]
        if self._reason_count:
            sort_keys = [
                compiler.compile_numeric_lookup(lookup) for lookup in self._build_sort_key_lookups()
            ]
            top_keys = cache_subexpression(_build_top_k_struct(sort_keys, self._reason_count))
            names_by_code = pl.Series(
                [None, *reversed(self._column_names)], dtype=pl.Enum(self._column_names)
            )
            for rank in range(self._reason_count):
                column_code = top_keys.struct.field(f"rank {rank}") % self._code_count
                exprs.append(gather_elementwise(names_by_code, column_code))
        return [expr.alias(name) for expr, name in zip(exprs, self.output_names, strict=True)]

    def compile_plan(self, schema: Mapping[str, pl.DataType]) -> ProjectionPlan:
        """Return a plan for the outputs that evaluates each shared subexpression once."""
        temporary_columns: list[pl.Expr] = []

        def cache_subexpression(expr: pl.Expr) -> pl.Expr:
            name = make_unique_name(f"__subexpression_{len(temporary_columns)}", schema)
            temporary_columns.append(expr.alias(name))
            return pl.col(name)

        exprs = self.compile_exprs(schema, cache_subexpression)
        return ProjectionPlan([temporary_columns], exprs)

    def compile_sql(self, dialect: Dialect) -> str:
        """Return the outputs as a SELECT list."""
        check_choice("dialect", dialect, get_choices(Dialect))
        check_identifiers([*self._state.bins.schema, *self.output_names], dialect)
        compiler = SqlCompiler(dialect)
        score = _format_sql_sum([compiler.compile_lookup(lookup) for lookup in self._state.lookups])
        offset = format_double(self._state.scale.offset, dialect)
        factor = format_double(self._state.scale.factor, dialect)
        # An item of a SELECT list cannot refer to another, so the score is repeated.
        probability = f"1 / (1 + EXP((\n{score}\n- {offset}) / {factor}))"
        expressions = [score, probability, *self._compile_sql_reasons(compiler, dialect)]
        return ",\n".join(
            f"{expression} AS {quote_identifier(name, dialect)}"
            for expression, name in zip(expressions, self.output_names, strict=True)
        )

    def _compile_sql_reasons(self, compiler: SqlCompiler, dialect: Dialect) -> list[str]:
        if not self._reason_count:
            return []
        sort_keys = [compiler.compile_lookup(lookup) for lookup in self._build_sort_key_lookups()]
        when_clauses = "".join(
            f"  WHEN {self._get_column_code(column_index)} THEN {format_string(name, dialect)}\n"
            for column_index, name in enumerate(self._column_names)
        )
        reasons = []
        for rank in range(self._reason_count):
            sort_key = _format_sql_nth_largest(sort_keys, rank, dialect)
            reasons.append(f"CASE {sort_key} % {self._code_count}\n{when_clauses}END")
        return reasons

    def _get_column_code(self, column_index: int) -> int:
        return len(self._column_names) - column_index

    def _build_sort_key_lookups(self) -> list[Lookup]:
        """Return each column's lookup from a value to the sort key of its reason."""
        max_points_range = max(int(points.max() - points.min()) for points in self._state.points)
        dtype = pl.Int32 if (max_points_range + 1) * self._code_count < 2**31 else pl.Int64
        lookups = []
        for column_index, lookup in enumerate(self._state.lookups):
            points = lookup.results.to_numpy().astype(int)
            points_below_max = points.max() - points
            sort_keys = points_below_max * self._code_count + self._get_column_code(column_index)
            sort_keys[points_below_max == 0] = 0
            lookups.append(replace(lookup, results=pl.Series(sort_keys, dtype=dtype)))
        return lookups


def build_score_expr(state: ScorecardState, compiler: ExprCompiler) -> pl.Expr:
    """Return the sum of the points of all columns."""
    return pl.sum_horizontal(compiler.compile_numeric_lookup(lookup) for lookup in state.lookups)


def _build_top_k_struct(sort_keys: list[pl.Expr], k: int) -> pl.Expr:
    """Return a struct whose fields "rank 0", "rank 1", ... are the `k` largest keys of each row.

    One horizontal maximum per rank is much faster than sorting every row.
    """
    struct = pl.struct(key.alias(str(index)) for index, key in enumerate(sort_keys))
    key_fields = [pl.field(str(index)) for index in range(len(sort_keys))]
    remaining_keys = key_fields
    for rank in range(k):
        rank_name = f"rank {rank}"
        struct = struct.struct.with_fields(pl.max_horizontal(remaining_keys).alias(rank_name))
        remaining_keys = [
            pl.when(key < pl.field(rank_name)).then(key).otherwise(0) for key in key_fields
        ]
    return struct


def _format_sql_sum(terms: list[str]) -> str:
    """Return the sum of `terms`, parenthesized as a balanced tree if there are many."""
    if len(terms) <= _MAX_TERMS_PER_SQL_SUM:
        return " +\n".join(terms)
    middle = len(terms) // 2
    return f"({_format_sql_sum(terms[:middle])}) +\n({_format_sql_sum(terms[middle:])})"


def _format_sql_nth_largest(values: list[str], rank: int, dialect: Dialect) -> str:
    """Return the value at the zero-based `rank` in descending order, or NULL past the last."""
    if dialect == "duckdb":
        items = ",\n".join(values)
        # LIST_REVERSE_SORT would reverse the session's default_order, which may be DESC.
        return f"LIST_SORT([\n{items}\n], 'DESC')[{rank + 1}]"
    rows = ",\n".join(f"({value})" for value in values)
    return f"(SELECT * FROM (VALUES\n{rows}\n) AS losses ORDER BY 1 DESC LIMIT 1 OFFSET {rank})"
