"""Error messages as the command line prints them, with flags in place of Python keywords."""

import shlex
from collections.abc import Iterable, Mapping
from functools import partial

import click

from polars_disc._utils.validation import as_list
from polars_disc.errors import DiscError, Parameter

_OPTION_NAMES = frozendict({"executor": "scheduler"})
"""The keywords whose option has another name."""


def format_error(error: DiscError, parameters: Iterable[click.Parameter]) -> str:
    """Return the first line of the message, with the flags of the options in `parameters`."""
    options = {option.name: option for option in parameters if isinstance(option, click.Option)}
    message = error.format_message(partial(_format_flag, options))
    return message.strip().partition("\n")[0]


def _format_flag(options: Mapping[str, click.Option], parameter: Parameter) -> str | None:
    option = options.get(_OPTION_NAMES.get(parameter.name, parameter.name))
    if option is None:
        return None
    flag = max(option.opts, key=len)
    if parameter.value is ... or option.is_flag:
        return flag
    return " ".join(f"{flag} {_quote_value(value)}" for value in as_list(parameter.value))


def _quote_value(value: object) -> str:
    """Return `value` as it is typed in a POSIX shell. Text is always quoted."""
    if not isinstance(value, str):
        return str(value).lower()
    if not value.isprintable():
        return repr(value)
    quoted = shlex.quote(value)
    return f"'{value}'" if quoted == value else quoted
