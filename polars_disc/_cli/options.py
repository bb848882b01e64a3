"""Decorators for the options that several commands share, and conversion of their values."""

import dataclasses
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from typing import Any, Protocol, cast

import click

from polars_disc._cli.values import parse_methods, parse_special
from polars_disc._fit.config import FitOptions
from polars_disc._utils.validation import get_choices
from polars_disc.batch import CsvFormat
from polars_disc.typing import Closed, Encoding, Missing, Task, WeightType


class _Decorator(Protocol):
    def __call__[Command: Callable[..., Any]](self, command: Command, /) -> Command: ...


def _combine_options(*decorators: _Decorator) -> _Decorator:
    """Return a decorator that adds several options, in this order."""

    def add_options[Command: Callable[..., Any]](command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return add_options


def _make_choice_option(flag: str, literal_type: object, help_text: str) -> _Decorator:
    """Return an option for the values of `literal_type`, whose first value is the default."""
    choices = get_choices(literal_type)
    return click.option(
        flag,
        type=click.Choice(choices, case_sensitive=False),
        default=choices[0],
        show_default=True,
        help=help_text,
    )


encoding_override = click.option(
    "--encode",
    type=click.Choice(get_choices(Encoding), case_sensitive=False),
    help="The encoding of the new columns. By default the model's.",
)
overwrite = click.option("--overwrite", is_flag=True, help="Replace existing output.")
scheduler = click.option(
    "--scheduler",
    metavar="ADDRESS",
    help="Run on the Dask cluster at this address, with one task per file.",
)
saved_model = click.option(
    "--model", metavar="JSON", required=True, help="A file saved by fit or scorecard."
)
max_unseen = click.option(
    "--max-unseen",
    type=float,
    metavar="FRACTION",
    help="Fail if more than this fraction of rows, such as 0.01, has an unseen key or level.",
)
weights = _combine_options(
    click.option("--weights", metavar="COL", help="A column of row weights."),
    click.option(
        "--weight-type",
        type=click.Choice(get_choices(WeightType), case_sensitive=False),
        help="Whether integer weights count identical rows, or weight a sample.",
    ),
)
event = click.option("--event", metavar="CLASS", help="Which of two classes is the event.")
special = click.option(
    "--special",
    multiple=True,
    metavar="[COL=]CODE",
    help="A code, such as -999, that gets its own bin; repeat for several.",
)
task = _make_choice_option("--task", Task, "Whether a numeric target holds classes.")

fitting = _combine_options(
    click.option("--target", "-t", metavar="COL", help="The target of supervised methods."),
    click.option(
        "--method",
        "-m",
        "methods",
        multiple=True,
        metavar="[COL=]NAME[:OPTION=VALUE,...]",
        help="A method from the list below, for one column or for all of its type; repeat for "
        "several. By default dmiat and mdlp for classes, optimal for a continuous "
        "target, and kmeans without one.",
    ),
    click.option(
        "--columns",
        "-c",
        multiple=True,
        metavar="COL",
        help="A column to bin; repeat for several. By default all that a method supports.",
    ),
    event,
    _make_choice_option("--encode", Encoding, "The encoding of the new columns."),
    click.option("--replace", is_flag=True, help="Drop the binned originals from the output."),
    click.option(
        "--by", multiple=True, metavar="COL", help="Fit cuts per group; repeat for several."
    ),
    weights,
    special,
    _make_choice_option("--missing", Missing, "How to encode null and NaN."),
    _make_choice_option("--closed", Closed, "The closed side of each bin: left gives [18, 65)."),
    click.option(
        "--round-cuts", is_flag=True, help="Move each cut to the roundest number in its gap."
    ),
    task,
    click.option(
        "--max-candidates",
        type=int,
        metavar="N",
        help="Choose among N thresholds, such as 65536, to bound memory for any number of rows.",
    ),
)

scoring = _combine_options(
    click.option(
        "--reasons",
        default=0,
        metavar="N",
        help="Scorecard: also name the N columns that cost each row the most points.",
    ),
    click.option(
        "--prefix", default="", metavar="TEXT", help="Scorecard: a prefix for new columns."
    ),
)

csv = _combine_options(
    click.option(
        "--separator",
        metavar="CHAR",
        help="CSV: the field separator, or 'tab'. Detected by default.",
    ),
    click.option("--quote", metavar="CHAR", help="CSV: the quote character, or '' for none."),
    click.option(
        "--escape", metavar="CHAR", help="CSV: '\\' for Spark's backslash escapes, or '' for none."
    ),
    click.option("--decimal", metavar="CHAR", help="CSV: the decimal mark, '.' or ','."),
    click.option("--thousands", metavar="CHAR", help="CSV: the thousands separator."),
    click.option("--null", multiple=True, metavar="TEXT", help="CSV: a value that means missing."),
    click.option("--text", multiple=True, metavar="COL", help="CSV: a column to read as text."),
    click.option(
        "--date-format", metavar="FORMAT", help="CSV: the format of dates to bin, such as %d/%m/%Y."
    ),
    click.option(
        "--skip-rows", type=int, metavar="N", help="CSV: the number of lines above the header."
    ),
    click.option(
        "--encoding", default="utf-8", metavar="NAME", help="CSV: the text encoding, if not UTF-8."
    ),
)


def build_csv_format(arguments: Mapping[str, Any]) -> CsvFormat:
    """Build a `CsvFormat` from the values of the `csv` options."""
    keywords = {field.name: arguments[field.name] for field in dataclasses.fields(CsvFormat)}
    if keywords["separator"] in ("tab", "\\t"):
        keywords["separator"] = "\t"
    return CsvFormat(**keywords)


def build_fit_options(arguments: Mapping[str, Any], executor: Executor | None) -> FitOptions:
    """Build the keywords of `fit` from the values of the `fitting` options."""
    keywords = {name: arguments[name] for name in FitOptions.__annotations__ if name in arguments}
    keywords["methods"] = parse_methods(arguments["methods"])
    keywords["columns"] = arguments["columns"] or None
    keywords["special"] = parse_special(arguments["special"])
    keywords["executor"] = executor
    return cast("FitOptions", keywords)
