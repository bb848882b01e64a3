"""Compile the output columns of a model to SQL, with a CASE expression for each lookup."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import polars as pl

from polars_disc._binning.binning import CategoricalBinning, IntervalBinning
from polars_disc._binning.features import build_features
from polars_disc._binning.lookup import AnyLookup, Feature, Lookup, RampFunction, ThresholdIndicator
from polars_disc._binning.state import ModelState
from polars_disc._columns.dtypes import DtypeConverter
from polars_disc._columns.groups import Groups
from polars_disc._compile.sql.columns import make_sql_column
from polars_disc._compile.sql.dialects import (
    check_column_count,
    check_identifiers,
    format_literal,
    quote_identifier,
)
from polars_disc._utils.ragged import RaggedArray
from polars_disc._utils.validation import check_choice, get_choices
from polars_disc.errors import DataError
from polars_disc.typing import Dialect, Encoding

MAX_GROUPS = 10_000
"""An engine tests the groups in sequence for every row, so more groups call for a join."""


class _Case(NamedTuple):
    """A CASE expression."""

    branches: list[tuple[str, str]]
    """Condition and result of each WHEN clause."""
    default: str

    def to_sql(self, *, indent: bool = False) -> str:
        """Return the SQL text, or only the default if every branch has the same result."""
        # This is required, because PostgreSQL types a CASE that has only NULL results as text.
        if all(result == self.default for _, result in self.branches):
            return self.default
        clauses = [f"  WHEN {condition} THEN {result}" for condition, result in self.branches]
        separator = "\n  " if indent else "\n"
        return separator.join(["CASE", *clauses, f"  ELSE {self.default}", "END"])


class _BoundLookup(Lookup):
    """A lookup of lower or upper bounds, whose results have the dtype of the input column."""


def compile_select_list(state: ModelState, dialect: Dialect, encode: Encoding) -> str:
    """Compile the output columns as a comma-separated list of `expression AS name`."""
    check_choice("dialect", dialect, get_choices(Dialect))
    features = build_features(state, encode, state.schema)
    if not features:
        raise DataError(
            "this model adds no columns, so there is no SQL to write; its summary() says why"
        )
    features = [field for feature in features for field in _unnest_struct(feature)]
    compiler = SqlCompiler(dialect, state.groups)
    expressions = [compiler.compile_feature(feature) for feature in features]
    names = [feature.name for feature in features]
    check_column_count(len(names), dialect)
    check_identifiers([*state.schema, *names], dialect)
    return ",\n".join(
        f"{expression} AS {quote_identifier(name, dialect)}"
        for name, expression in zip(names, expressions, strict=True)
    )


class SqlCompiler:
    """Compiles lookups to one dialect, for a model that may have groups."""

    def __init__(self, dialect: Dialect, groups: Groups | None = None) -> None:
        self._dialect = dialect
        self._is_grouped = groups is not None
        self._group_conditions = [] if groups is None else _compile_groups(groups, dialect)

    def compile_feature(self, feature: Feature) -> str:
        """Compile the expression of an output column, without its name."""
        return " AND ".join(map(self.compile_lookup, feature.lookups))

    def compile_lookup(self, lookup: AnyLookup) -> str:
        """Compile a CASE over the bins, nested in a CASE over the groups if there are any."""
        if isinstance(lookup, RampFunction):
            lookup, results = self._expand_ramp(lookup)
        else:
            results = self._format_results(lookup)
        if isinstance(lookup.binning, IntervalBinning):
            cases = self._iter_interval_cases(lookup.column, lookup.binning, results)
        else:
            cases = self._iter_level_cases(lookup.column, lookup.binning, results)

        # The last segment was fitted on all rows. It serves every group that has no branch.
        *group_cases, overall_case = (case.to_sql(indent=self._is_grouped) for case in cases)
        group_branches = [
            (condition, case)
            for condition, case in zip(self._group_conditions, group_cases, strict=False)
            if case != overall_case
        ]
        return _Case(group_branches, overall_case).to_sql()

    def _format_results(self, lookup: Lookup | ThresholdIndicator) -> list[str]:
        """Format the result of each bin as a literal."""
        results = lookup.results
        if isinstance(lookup, _BoundLookup) or results.dtype.is_temporal():
            assert isinstance(lookup.binning, IntervalBinning)
            converter = lookup.binning.converter
            column = make_sql_column(lookup.column, converter, self._dialect)
            return [column.format_value(value) for value in converter.to_physical_values(results)]
        return [format_literal(result, self._dialect) for result in results.to_list()]

    def _expand_ramp(self, ramp: RampFunction) -> tuple[ThresholdIndicator, list[str]]:
        """Express a ramp as three bins with the results 0, a linear function, and 1."""
        indicator = ramp.indicator
        binning = indicator.binning
        step_results = indicator.results.cast(pl.Float64).to_list()
        results = [format_literal(result, self._dialect) for result in step_results]
        if ramp.upper_knot <= ramp.lower_knot:
            return indicator, results
        column = make_sql_column(ramp.column, binning.converter, self._dialect)
        results.insert(1, column.compile_ramp(ramp.lower_knot, ramp.upper_knot))
        knots = binning.converter.build_physical_array([ramp.lower_knot, ramp.upper_knot])
        binning = replace(binning, cuts=RaggedArray.from_arrays([knots]))
        return replace(indicator, binning=binning), results

    def _iter_interval_cases(
        self, name: str, binning: IntervalBinning, results: list[str]
    ) -> Iterator[_Case]:
        """Yield the CASE of each segment, given the result of each bin."""
        column = make_sql_column(name, binning.converter, self._dialect)
        is_right_closed = binning.closed == "right"
        compile_is_below = column.compile_less_equal if is_right_closed else column.compile_less
        is_missing = column.compile_is_missing()
        code_conditions = [column.compile_equal(code) for code in binning.special_codes]

        for segment_id, (start, stop) in enumerate(pairwise(binning.offsets.tolist())):
            cuts = binning.cuts[segment_id].tolist()
            regular_stop = start + len(cuts) + 1
            regular_results = results[start:regular_stop]
            # Missing values come first, because NaN compares above every cut.
            branches = [(is_missing, results[stop - 1])]
            branches += zip(code_conditions, results[regular_stop : stop - 1], strict=True)
            for cut, (left, right) in zip(cuts, pairwise(regular_results), strict=True):
                if left != right:
                    branches.append((compile_is_below(cut), left))
            yield _Case(branches, regular_results[-1])

    def _iter_level_cases(
        self, name: str, binning: CategoricalBinning, results: list[str]
    ) -> Iterator[_Case]:
        """Yield the CASE of each segment, given the result of each bin."""
        identifier = quote_identifier(name, self._dialect)
        levels_by_bin = binning.get_listed_levels()
        code_sets = [[code] for code in binning.special_codes]

        for segment_id, (start, stop) in enumerate(pairwise(binning.offsets.tolist())):
            missing_index = stop - 1
            level_sets = levels_by_bin[start : missing_index - len(code_sets)] + code_sets
            default = results[start + binning.other_bin_indices[segment_id]]
            branches = [(f"{identifier} IS NULL", results[missing_index])]
            for levels, result in zip(level_sets, results[start:missing_index], strict=True):
                if levels and result != default:
                    literals = _format_literal_list(levels, self._dialect)
                    branches.append((f"{identifier} IN ({literals})", result))
            yield _Case(branches, default)


def _format_literal_list(values: Sequence[object], dialect: Dialect) -> str:
    return ", ".join(format_literal(value, dialect) for value in values)


def _unnest_struct(feature: Feature) -> Iterator[Feature]:
    """Yield a feature for each field of a struct of bounds, since SQL has no portable struct."""
    lookup = feature.lookups[0]
    if not (isinstance(lookup, Lookup) and lookup.results.dtype == pl.Struct):
        yield feature
        return
    for bounds in lookup.results.struct.unnest():
        bound_lookup = _BoundLookup(lookup.column, lookup.binning, bounds)
        yield Feature(f"{feature.name}_{bounds.name}", (bound_lookup,))


def _compile_groups(groups: Groups, dialect: Dialect) -> list[str]:
    """Compile, for each group, the condition that a row belongs to it."""
    if len(groups) > MAX_GROUPS:
        raise DataError(
            f"cannot write SQL for {len(groups):,} groups of {groups.keys.columns}: "
            f"the limit is {MAX_GROUPS:,}; load the model's table() and join on it instead"
        )
    conditions_by_column = [_compile_key_conditions(keys, dialect) for keys in groups.keys]
    return [" AND ".join(conditions) for conditions in zip(*conditions_by_column, strict=True)]


def _compile_key_conditions(keys: pl.Series, dialect: Dialect) -> list[str]:
    """Compile, for each of `keys`, the condition that the column of that name equals it."""
    identifier = quote_identifier(keys.name, dialect)
    is_null = f"{identifier} IS NULL"
    if keys.dtype.is_numeric() or keys.dtype.is_temporal():
        converter = DtypeConverter.from_dtype(keys.dtype)
        column = make_sql_column(keys.name, converter, dialect)
        physical_keys = converter.to_physical_values(keys)
        return [is_null if key is None else column.compile_equal(key) for key in physical_keys]
    return [
        is_null if key is None else f"{identifier} = {format_literal(key, dialect)}" for key in keys
    ]
