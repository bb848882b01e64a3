"""The entry point of `polars-disc`: the command group, and its handling of errors."""

from collections.abc import Sequence
from typing import Any

import click

from polars_disc import __version__
from polars_disc._cli.job_commands import apply, augment, fit, scorecard
from polars_disc._cli.messages import format_error
from polars_disc._cli.printing import configure_streams
from polars_disc._cli.review_commands import compare, drift, report, show
from polars_disc.errors import DiscError

_FAILURE_STATUS = 1
_USAGE_ERROR_STATUS = 2
_INTERRUPTED_STATUS = 130


class _CommandError(Exception):
    """A library error, with its message formatted for the command that raised it."""


class _CommandGroup(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except DiscError as error:
            command = self.commands[ctx.invoked_subcommand or "fit"]
            # An error about a saved model may name the options that it was fitted with.
            parameters = [*fit.params, *command.params]
            raise _CommandError(format_error(error, parameters)) from error


@click.group(
    cls=_CommandGroup,
    commands=[augment, fit, scorecard, apply, show, report, drift, compare],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__)
def cli() -> None:
    """Discretize the columns of Parquet, Arrow IPC and CSV files, exactly.

    IN is a file, a directory or a quoted glob. An OUT that ends in .parquet, .arrow or .csv is one
    file; any other is a directory with the structure of IN. OUT is written atomically.

    \b
    Examples:
      polars-disc augment data/ augmented/ --target churned
      polars-disc fit 'data/2025-*.parquet' --target churned --model bins.json
      polars-disc apply today/ binned/ --model bins.json
      polars-disc scorecard loans.csv --target status --event bad --model card.json
    """  # noqa: D301 - click needs the backspace character, so the string cannot be raw.


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status. A user error prints one line to stderr."""
    try:
        with configure_streams():
            # On Windows, click would expand a glob even in quotes.
            exit_status = cli.main(
                arguments, "polars-disc", standalone_mode=False, windows_expand_args=False
            )
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.ClickException as error:
        message = " ".join(error.format_message().split())
        _print_error(f"{message} (see --help)")
        return _USAGE_ERROR_STATUS
    except click.Abort:
        _print_error("interrupted; nothing was written")
        return _INTERRUPTED_STATUS
    except (_CommandError, OSError) as error:
        _print_error(str(error))
        return _FAILURE_STATUS
    return exit_status or 0


def _print_error(message: str) -> None:
    click.echo(f"polars-disc: {message}", err=True)
