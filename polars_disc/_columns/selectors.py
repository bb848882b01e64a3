"""Select and validate columns by their literal names, which are never treated as patterns."""

import difflib
from collections.abc import Collection, Mapping

import polars as pl
import polars.selectors as cs

from polars_disc.errors import ColumnError

_MAX_NAMES_IN_HINT = 8


def select_exact_column(name: str) -> pl.Expr:
    """Select the column with exactly this name. `pl.col` would expand `*` and `^a$`."""
    is_pattern = name == "*" or (name.startswith("^") and name.endswith("$"))
    return cs.by_name(name).as_expr() if is_pattern else pl.col(name)


def get_column_dtype(
    name: str, schema: Mapping[str, pl.DataType], role: str = "column"
) -> pl.DataType:
    """Return the dtype of the column `name`, after `check_column_exists`."""
    check_column_exists(name, schema, role)
    return schema[name]


def check_column_exists(name: str, column_names: Collection[str], role: str = "column") -> None:
    """Raise `ColumnError` with a suggestion unless `name` is in `column_names`, such as a schema.

    `role` is the message's noun for the column, such as "target" or "weights column".
    """
    if name in column_names:
        return
    names_by_lowercase = {column_name.lower(): column_name for column_name in column_names}
    close_matches = difflib.get_close_matches(str(name).lower(), names_by_lowercase, n=1)
    if close_matches:
        hint = f"did you mean {names_by_lowercase[close_matches[0]]!r}?"
    elif column_names:
        hint = "choose among " + ", ".join(map(repr, list(column_names)[:_MAX_NAMES_IN_HINT]))
        if len(column_names) > _MAX_NAMES_IN_HINT:
            hint += ", ..."
    else:
        hint = f"there is no {role} at all"
    raise ColumnError(f"there is no {role} {name!r}; {hint}")
