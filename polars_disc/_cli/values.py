"""Parse the command-line syntax of methods and values."""

import dataclasses
import datetime as dt
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Any

import polars.selectors as cs

from polars_disc._fit.config import Methods
from polars_disc.errors import OptionError
from polars_disc.methods import METHODS, Method, make_unknown_method_error
from polars_disc.typing import Special

_CONSTANTS = frozendict({"none": None, "true": True, "false": False})
_REQUIRED_OPTION_EXAMPLES = frozendict(
    {"cuts": "[18,65]", "groups": "[[a,b],[c]]", "probabilities": "[0.3,0.7]"}
)
_VALUE_PATTERN = r"""\[(?:[^\[\]]|\[[^\]]*\])*\]|'[^']*'|"[^"]*"|[^,\[]*"""
"""A list with up to two levels, quoted text, or any text up to a comma."""
_OPTION_PATTERN = rf"\s*([\w-]+)\s*=\s*({_VALUE_PATTERN})\s*(?:,|$)"


def parse_methods(entries: Sequence[str]) -> Methods:
    """Parse `METHOD` and `COLUMN=METHOD` entries into the `methods` argument of `fit`.

    If there are entries of both forms, a plain `METHOD` applies to the remaining columns.
    """
    methods_by_key: dict[Any, list[Method]] = {}
    general_methods: list[Method] = []
    for entry in entries:
        method_start = _find_method_start(entry)
        method = parse_method(entry[method_start:])
        if method_start:
            column_name = entry[: method_start - 1]
            methods_by_key.setdefault(column_name, []).append(method)
        else:
            general_methods.append(method)
    if not methods_by_key:
        return general_methods or None
    numeric = cs.numeric()
    categorical = cs.string(include_categorical=True) | cs.enum() | cs.boolean()
    selectors = {"numbers": numeric, "levels": categorical, "multivariate": numeric | categorical}
    for method in general_methods:
        methods_by_key.setdefault(selectors[method.input_type], []).append(method)
    return methods_by_key


def _find_method_start(entry: str) -> int:
    """Return the index of the method in `[COLUMN=]METHOD`. Both may contain "=" and ":"."""
    candidates = [0, *(match.end() for match in re.finditer("=", entry))]
    for start in candidates:
        name = entry[start:].partition(":")[0]
        if _normalize_identifier(name) in METHODS:
            return start
    # The method is unknown. Choose the text that the error message should quote.
    return candidates[1] if "=" in entry.partition(":")[0] else 0


def parse_method(text: str) -> Method:
    """Parse `NAME` or `NAME:option=value,option=[value,value]`."""
    name, _, options_text = text.partition(":")
    method_class = METHODS.get(_normalize_identifier(name))
    if method_class is None:
        raise make_unknown_method_error(name, f"choose among {', '.join(METHODS)}")
    if not re.fullmatch(f"(?:{_OPTION_PATTERN})*", options_text):
        raise OptionError(
            f"cannot parse the method {text!r}; write it like kmeans:bins=4,distinct=true "
            "or fixed:cuts=[18,65]"
        )
    options = {
        _normalize_identifier(option_name): parse_value(value)
        for option_name, value in re.findall(_OPTION_PATTERN, options_text)
    }
    _check_option_names(method_class, options)
    return method_class(**options)


def _check_option_names(method_class: type[Method], option_names: Collection[str]) -> None:
    method_name = method_class.name
    fields = {field.name: field for field in dataclasses.fields(method_class)}
    for name in option_names:
        if name not in fields:
            raise OptionError(
                f"{method_name} has no option {name!r}; it takes {', '.join(fields) or 'none'}"
            )
    for name, field in fields.items():
        if field.default is dataclasses.MISSING and name not in option_names:
            raise OptionError(
                f"{method_name} requires the option {name!r}; write "
                f"{method_name}:{name}={_REQUIRED_OPTION_EXAMPLES[name]}"
            )


def parse_special(entries: Sequence[str]) -> Special:
    """Parse `CODE` entries or `COLUMN=CODE` entries into the `special` argument of `fit`."""
    if not any("=" in entry for entry in entries):
        return [parse_value(entry) for entry in entries]
    codes_by_column: dict[str, list[Any]] = {}
    for entry in entries:
        column_name, equals_sign, code = entry.rpartition("=")
        if not equals_sign:
            raise OptionError(f"name a column for every special code or for none, as in age={code}")
        codes_by_column.setdefault(column_name, []).append(parse_value(code))
    return codes_by_column


def parse_value(text: str) -> Any:
    """Parse a list, a number, an ISO date or time, a duration such as `90s`, or a constant.

    Quoted text and anything else is returned as a string.
    """
    text = text.strip()
    if text.startswith("[") and text.endswith("]"):
        items = re.findall(rf"\s*({_VALUE_PATTERN})\s*(?:,|$)", text[1:-1])
        return [parse_value(item) for item in items if item.strip()]
    if len(text) > 1 and text[0] in "'\"" and text[-1] == text[0]:
        return text[1:-1]
    parsers: tuple[Callable[[str], object], ...] = (
        int,
        float,
        dt.date.fromisoformat,
        dt.datetime.fromisoformat,
        dt.time.fromisoformat,
        _parse_seconds,
    )
    for parse in parsers:
        with suppress(ValueError, OverflowError):
            return parse(text)
    return _CONSTANTS.get(text.lower(), text)


def _parse_seconds(text: str) -> dt.timedelta:
    return dt.timedelta(seconds=float(text.removesuffix("s")))


def format_methods_help() -> str:
    """Return a line for each method with its default options, in the syntax of `parse_method`."""
    lines = []
    for name, method_class in METHODS.items():
        options_text = ",".join(
            f"{field.name}={_format_default(field.default)}"
            for field in dataclasses.fields(method_class)
        )
        lines.append(f"  {name}:{options_text}" if options_text else f"  {name}")
    return "\n".join(lines)


def _format_default(value: object) -> str:
    if value is dataclasses.MISSING:
        return "[...]"
    if isinstance(value, tuple):
        return f"[{','.join(map(_format_default, value))}]"
    return str(value).lower()


def _normalize_identifier(name: str) -> str:
    return name.strip().lower().replace("-", "_")
