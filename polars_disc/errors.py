"""The exceptions that polars_disc raises."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from string.templatelib import Template, convert
from typing import NamedTuple

type Message = str | Template
"""An error message: plain text, or a template string that may interpolate a `Parameter`."""


@dataclass(frozen=True)
class Parameter:
    """A parameter that an error message names: a keyword in Python, a flag on the command line.

    Interpolate it in a template string. An f-string would keep only the Python spelling.

    Parameters
    ----------
    name
        Name of the keyword argument.
    value
        Value to show with the name. The default, Ellipsis, shows none.

    Examples
    --------
    >>> print(FileError(t"pass {Parameter('overwrite', True)}, or drop {Parameter('by')}"))
    pass overwrite=True, or drop by=
    >>> print(OptionError(t"{Parameter('by'):name} must be a column"))
    by must be a column
    """

    name: str
    value: object = ...

    def __format__(self, format_spec: str) -> str:
        if format_spec == "name":
            return self.name
        return f"{self.name}=" if self.value is ... else f"{self.name}={self.value!r}"


class _MessageFragment(NamedTuple):
    text: str
    parameter: Parameter | None = None


class DiscError(ValueError):
    """The base class of all exceptions that polars_disc raises.

    Parameters
    ----------
    message
        Plain text, or a template string that interpolates `Parameter` objects.

    Examples
    --------
    >>> try:
    ...     disc.fit(pl.DataFrame({"age": [30, 40]}), columns="Age")
    ... except DiscError as error:
    ...     print(f"{type(error).__name__}: {error}")
    ColumnError: there is no column 'Age'; did you mean 'age'?
    """

    # Polars rebuilds an exception from a callback by calling its class with one string.
    def __init__(self, message: Message = "") -> None:
        # A Template may hold values that cannot be pickled, so only its text is stored.
        self._fragments = tuple(_split_message(message))
        super().__init__("".join(fragment.text for fragment in self._fragments))

    def format_message(self, format_parameter: Callable[[Parameter], str | None]) -> str:
        """Return the message with each parameter spelled by `format_parameter`.

        Parameters
        ----------
        format_parameter
            Function that returns the text for a `Parameter`, or None to keep its Python spelling.

        Returns
        -------
        str
            The formatted message.

        Examples
        --------
        >>> error = FileError(t"pass {Parameter('overwrite', True)}")
        >>> error.format_message(lambda parameter: f"--{parameter.name}")
        'pass --overwrite'
        """
        texts = []
        for text, parameter in self._fragments:
            replacement = None if parameter is None else format_parameter(parameter)
            texts.append(replacement or text)
        return "".join(texts)


class OptionError(DiscError):
    """An argument is invalid, or conflicts with another argument."""


class ColumnError(DiscError):
    """A column is absent, has the wrong dtype, or would be overwritten."""


class DataError(DiscError):
    """The values in a column cannot be used, or exceed a documented limit."""


class FileError(DiscError):
    """A data file or a saved model cannot be read or written."""


class MissingExtraError(DiscError, ImportError):
    """An optional package is not installed."""


def _split_message(message: Message) -> Iterator[_MessageFragment]:
    """Yield the literal and interpolated fragments of `message`, flattening nested templates."""
    if not isinstance(message, Template):
        yield _MessageFragment(str(message))
        return
    for part in message:
        if isinstance(part, str):
            yield _MessageFragment(part)
        elif isinstance(part.value, Template):
            yield from _split_message(part.value)
        else:
            text = format(convert(part.value, part.conversion), part.format_spec)
            parameter = part.value if isinstance(part.value, Parameter) else None
            yield _MessageFragment(text, parameter)
