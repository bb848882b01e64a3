"""The options for reading CSV files."""

from collections.abc import Sequence
from dataclasses import dataclass

from polars_disc._utils.validation import as_list, check_argument, check_choice, check_integer


@dataclass(frozen=True, kw_only=True)
class CsvFormat:
    """Options for reading CSV files, passed as `csv` to the file jobs.

    Most files need none. If a job cannot detect the format unambiguously, it raises a `FileError`
    that names the option to set.

    Parameters
    ----------
    separator
        One ASCII character. If None, it is detected among comma, semicolon, tab, vertical bar and
        space.
    quote
        The single or double quote that encloses cells, or "" if quotes are ordinary text. If None,
        it is detected.
    escape
        A backslash if one precedes quotes and backslashes in quoted cells, as Spark writes them,
        or "" if quotes are doubled. If None, it is detected.
    decimal
        The decimal mark, "." or ",". If None, it is detected.
    thousands
        The character between groups of digits. If None, numbers have no such character.
    null
        Values that mean missing in every column. An empty cell is always missing, and so are NA,
        N/A, null and None in a numeric column.
    text
        Columns to read as text, even if they look like numbers or Booleans.
    date_format
        The format of the dates or times to bin, such as "%d/%m/%Y". If None, ISO 8601.
    skip_rows
        The number of lines above the header. If None, it is detected.
    encoding
        The name of any text encoding that Python supports.

    Raises
    ------
    OptionError
        If an option has an invalid value.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> from polars_disc.batch import CsvFormat, fit_files
    >>> csv_format = CsvFormat(thousands=".", decimal=",", null=["?"])
    >>> with TemporaryDirectory() as directory:
    ...     path = Path(directory, "prices.csv")
    ...     pl.DataFrame({"price": ["1.000,5", "?", "3.000,5"]}).write_csv(path, separator=";")
    ...     model = fit_files(path, methods=disc.EqualWidth(2), csv=csv_format)
    >>> model.cuts("price")
    [2000.5]
    """

    separator: str | None = None
    quote: str | None = None
    escape: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    null: Sequence[str] = ()
    text: Sequence[str] = ()
    date_format: str | None = None
    skip_rows: int | None = None
    encoding: str = "utf-8"

    def __post_init__(self) -> None:
        is_one_byte = self.separator is None or len(self.separator.encode()) == 1
        check_argument(is_one_byte, "separator", self.separator, "one ASCII character")
        check_choice("quote", self.quote, ('"', "'", "", None))
        check_choice("escape", self.escape, ("\\", "", None))
        check_choice("decimal", self.decimal, (".", ",", None))
        check_argument(
            self.thousands is None or (len(self.thousands) == 1 and self.thousands != self.decimal),
            "thousands",
            self.thousands,
            "one character, other than the decimal mark",
        )
        check_integer("skip_rows", self.skip_rows, 0, optional=True)
        for name in ("null", "text"):
            object.__setattr__(self, name, tuple(map(str, as_list(getattr(self, name)))))
        try:
            "".encode(self.encoding)
        except LookupError:
            check_argument(
                False, "encoding", self.encoding, "a name such as utf-8, cp1252 or utf-16"
            )

    @property
    def has_decimal_comma(self) -> bool:
        """Whether `decimal` is a comma, or must be because `thousands` is a point."""
        return self.decimal == "," or self.thousands == "."


DEFAULT_CSV_FORMAT = CsvFormat()
