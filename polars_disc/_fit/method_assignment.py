"""Select the columns to bin, and assign methods to each."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import polars as pl

from polars_disc._binning.encodings import check_categorical_encoding, check_encoding_target
from polars_disc._columns.selectors import check_column_exists
from polars_disc._columns.spec import (
    ColumnSpec,
    ColumnType,
    check_special_codes,
    is_categorical_dtype,
)
from polars_disc._columns.target import Target
from polars_disc._fit.config import FitConfig, normalize_column_names
from polars_disc._utils.arrow import is_pandas_index_column
from polars_disc._utils.validation import check_argument
from polars_disc.errors import ColumnError
from polars_disc.methods import METHODS, Method
from polars_disc.typing import Columns


@dataclass(frozen=True, eq=False)
class MethodSet:
    """The methods of one or more columns, in output order.

    Columns that got their methods from the same argument share one instance, and can be fitted in
    one batch. Instances compare by identity, so a lookup per column does not hash any options.
    """

    by_name: Mapping[str, Method]
    """Keyed by the suffix of the output columns, such as `kmeans` or `kmeans_2`."""

    @staticmethod
    def from_methods(methods: Iterable[Method]) -> MethodSet:
        """Name each method, and number the repeats of a name from 2."""
        by_name = {}
        name_counts = Counter[str]()
        for method in methods:
            name_counts[method.name] += 1
            occurrence = name_counts[method.name]
            name = method.name if occurrence == 1 else f"{method.name}_{occurrence}"
            by_name[name] = method
        return MethodSet(by_name)

    @property
    def methods(self) -> Iterable[Method]:
        """The methods without their names."""
        return self.by_name.values()


_DEFAULT_METHODS = MethodSet(frozendict())
"""A placeholder for the default methods, which are not known until the target has been read."""

type _MethodsByType = Mapping[ColumnType, MethodSet]
"""An integer column can have both entries: it is then binned as numbers and as levels."""


class MethodAssignment:
    """The columns to bin and their methods, determined from the schema without reading data.

    Attributes
    ----------
    column_names
        The selected columns.
    skipped_columns
        The columns whose dtype no method accepts, if the user did not select columns.
    """

    def __init__(self, config: FitConfig, schema: Mapping[str, pl.DataType]) -> None:
        self._config = config
        self._schema = schema
        self._auxiliary_roles = config.auxiliary_roles
        for name, role in self._auxiliary_roles.items():
            check_column_exists(name, schema, role)

        self.skipped_columns: tuple[str, ...] = ()
        if isinstance(config.methods, Mapping):
            selection = self._select_by_method_keys()
        elif config.columns is not None:
            selection = self._select_explicit_columns()
        else:
            selection, self.skipped_columns = self._select_by_dtype()
        self.column_names = list(selection)
        self._method_sets = self._build_column_specs(selection)

    def resolve_methods(self, target: Target | None) -> dict[ColumnSpec, MethodSet]:
        """Return the methods of each column, with defaults filled in and checked for `target`."""
        check_encoding_target(self._config.encode, target)

        @cache
        def resolve_method_set(method_set: MethodSet, is_categorical: bool) -> MethodSet:
            if method_set is _DEFAULT_METHODS:
                method_set = _build_default_methods(target, is_categorical=is_categorical)
            if target is not None:
                for method in method_set.methods:
                    method.check_target(target)
            return method_set

        return {
            column: resolve_method_set(method_set, column.converter is None)
            for column, method_set in self._method_sets.items()
        }

    def _select_by_method_keys(self) -> dict[str, _MethodsByType]:
        """Select the columns that the keys of a `methods` dict match. The first match wins."""
        selection = {}
        for key, methods in self._config.methods_by_key:
            methods_by_type = _group_by_column_type(methods)
            for name in self._resolve_names(key):
                if name not in selection:
                    selection[name] = _get_applicable_methods(
                        name, self._schema[name], methods_by_type, allow_integer_levels=True
                    )
        return selection

    def _select_explicit_columns(self) -> dict[str, _MethodsByType]:
        methods_by_type = _group_by_column_type(self._config.explicit_methods)
        if not methods_by_type:
            methods_by_type = {"numbers": _DEFAULT_METHODS, "levels": _DEFAULT_METHODS}
        has_numeric_methods = "numbers" in methods_by_type
        return {
            name: _get_applicable_methods(
                name,
                self._schema[name],
                methods_by_type,
                allow_integer_levels=not has_numeric_methods,
            )
            for name in self._resolve_names(self._config.columns)
        }

    def _select_by_dtype(self) -> tuple[dict[str, _MethodsByType], tuple[str, ...]]:
        """Return the columns for whose dtype there is a method, and the names of the others."""
        methods_by_type = _group_by_column_type(self._config.explicit_methods)
        if not methods_by_type:
            methods_by_type = {"numbers": _DEFAULT_METHODS}

        selection: dict[str, _MethodsByType] = {}
        skipped_columns = []
        for name, dtype in self._schema.items():
            if name in self._auxiliary_roles or is_pandas_index_column(name):
                continue
            if "numbers" in methods_by_type and dtype.is_numeric():
                selection[name] = {"numbers": methods_by_type["numbers"]}
            elif "levels" in methods_by_type and is_categorical_dtype(dtype):
                selection[name] = {"levels": methods_by_type["levels"]}
            else:
                skipped_columns.append(name)
        return selection, tuple(skipped_columns)

    def _resolve_names(self, columns: Columns) -> list[str]:
        """Resolve `columns`. A selector skips auxiliary columns, and naming one is an error."""
        names = resolve_column_names(columns, self._schema)
        if isinstance(columns, pl.Expr):
            return [name for name in names if name not in self._auxiliary_roles]
        for name in names:
            if name in self._auxiliary_roles:
                role = self._auxiliary_roles[name]
                raise ColumnError(f"cannot bin {name!r}: it is the {role}; leave it out of columns")
        return names

    def _build_column_specs(
        self, selection: Mapping[str, _MethodsByType]
    ) -> dict[ColumnSpec, MethodSet]:
        """Build a spec for each column and column type, and validate the special codes."""
        special_codes = self._config.special_codes
        method_sets = {}
        for name, methods_by_type in selection.items():
            codes = (
                special_codes.get(name, []) if isinstance(special_codes, dict) else special_codes
            )
            columns = []
            for column_type, method_set in methods_by_type.items():
                column = self._build_column_spec(name, column_type, method_set, codes)
                method_sets[column] = method_set
                columns.append(column)
            if isinstance(special_codes, dict):
                check_special_codes(columns, codes)

        if isinstance(special_codes, dict):
            for name in special_codes:
                check_column_exists(name, selection, "selected column")
        else:
            check_special_codes(list(method_sets), special_codes)
        return method_sets

    def _build_column_spec(
        self, name: str, column_type: ColumnType, method_set: MethodSet, codes: Sequence[Any]
    ) -> ColumnSpec:
        dtype = self._schema[name]
        column = ColumnSpec.from_dtype(name, dtype, column_type, codes, self._config.closed)
        # This also validates fixed cuts against the dtype, before any data is read.
        fixed_bins_by_method = [method.get_fixed_bins(column) for method in method_set.methods]
        if column_type == "numbers":
            return column

        # `encode` does not apply to subgroups, whose outputs are always Boolean.
        has_encoded_output = any(method.input_type == "levels" for method in method_set.methods)
        if has_encoded_output or method_set is _DEFAULT_METHODS:
            check_categorical_encoding(self._config.encode, name)
        explicit_levels = []
        for fixed_bins in fixed_bins_by_method:
            for bin_levels in fixed_bins or ():
                explicit_levels.extend(bin_levels)
        return column._replace(explicit_levels=tuple(dict.fromkeys(explicit_levels)))


def resolve_column_names(
    columns: Columns, schema: Mapping[str, pl.DataType], role: str = "column"
) -> list[str]:
    """Return the names that a selector matches, or the given names, which must be in `schema`."""
    if isinstance(columns, pl.Expr):
        is_selector = columns.meta.is_column_selection()
        check_argument(is_selector, "columns", str(columns), "names or a selector")
        try:
            return pl.LazyFrame(schema=schema).select(columns).collect_schema().names()
        except pl.exceptions.ColumnNotFoundError as error:
            raise ColumnError(f"cannot select columns: {str(error).splitlines()[0]}") from None
    names = normalize_column_names("columns", columns)
    for name in names:
        check_column_exists(name, schema, role)
    return names


def is_dtype_supported(column_type: ColumnType, dtype: pl.DataType) -> bool:
    """Return whether `dtype` can be binned as `column_type`. Integers can be either type."""
    if column_type == "levels":
        return is_categorical_dtype(dtype) or dtype.is_integer() or dtype == pl.Null
    return dtype.is_numeric() or dtype.is_temporal() or dtype == pl.Null


def make_unsupported_dtype_error(name: str, dtype: pl.DataType) -> ColumnError:
    """Return the error for a column whose dtype none of its methods supports."""
    if is_categorical_dtype(dtype):
        hint = "use a categorical method, such as merge_levels or frequent_levels"
    elif is_dtype_supported("numbers", dtype):
        hint = "use a numeric method, such as optimal or kmeans"
    else:
        hint = "cast it to a numeric, temporal or String dtype, or leave it out"
    return ColumnError(f"cannot bin {name!r}: it is {dtype}; {hint}")


def _group_by_column_type(methods: Sequence[Method]) -> _MethodsByType:
    """Group `methods` by the column type that they accept. Subgroups accept both types."""
    # The order of the types determines the order of an integer column's outputs.
    column_types: list[ColumnType] = ["numbers", "levels"]
    if methods and methods[0].input_type == "levels":
        column_types.reverse()

    methods_by_type = {}
    for column_type in column_types:
        accepted_types = (column_type, "multivariate")
        matches = [method for method in methods if method.input_type in accepted_types]
        if matches:
            methods_by_type[column_type] = MethodSet.from_methods(matches)
    return methods_by_type


def _get_applicable_methods(
    name: str, dtype: pl.DataType, methods_by_type: _MethodsByType, *, allow_integer_levels: bool
) -> _MethodsByType:
    """Return the entries of `methods_by_type` that apply to a column that the user selected."""
    applicable = {}
    for column_type, method_set in methods_by_type.items():
        if not is_dtype_supported(column_type, dtype):
            continue
        if column_type == "numbers" or is_categorical_dtype(dtype):
            applicable[column_type] = method_set
        elif allow_integer_levels:
            # A method that accepts both column types treats integers as numbers.
            methods = [method for method in method_set.methods if method.input_type == "levels"]
            if methods:
                applicable[column_type] = MethodSet.from_methods(methods)
    if not applicable:
        raise make_unsupported_dtype_error(name, dtype)
    return applicable


def _build_default_methods(target: Target | None, *, is_categorical: bool) -> MethodSet:
    if is_categorical:
        names = ["frequent_levels"] if target is None else ["merge_levels"]
    elif target is None:
        names = ["kmeans"]
    elif target.labels is None:
        names = ["optimal"]
    else:
        names = ["dmiat", "mdlp"]
    return MethodSet.from_methods(METHODS[name]() for name in names)
