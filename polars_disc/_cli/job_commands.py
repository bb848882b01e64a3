"""The commands that run a job of `polars_disc.batch`: augment, fit, scorecard and apply."""

from pathlib import Path
from typing import Any

import click

import polars_disc as disc
from polars_disc._cli import options
from polars_disc._cli.cluster import connect_dask_executor
from polars_disc._cli.printing import print_status
from polars_disc._cli.values import format_methods_help, parse_special
from polars_disc._io.discovery import list_files
from polars_disc._io.staging import check_no_input_overlap, check_output
from polars_disc.batch import apply_files, augment_files, fit_files, scorecard_files

# "\b" stops click from rewrapping the paragraph.
_METHODS_HELP = f"\b\nMethods, with their options and defaults:\n{format_methods_help()}"


@click.command(epilog=_METHODS_HELP)
@click.argument("source", metavar="IN")
@click.argument("output", metavar="OUT")
@options.fitting
@click.option(
    "--folds",
    metavar="COL",
    help="A column of fold keys. Each row is encoded with the bins of the other folds.",
)
@options.overwrite
@options.scheduler
@options.csv
def augment(
    source: str,
    output: str,
    target: str | None,
    folds: str | None,
    overwrite: bool,
    scheduler: str | None,
    **arguments: Any,
) -> None:
    """Fit bins to IN, and write it to OUT with the new columns."""
    # A number is passed on as one, so that the job can explain why it requires a column.
    parsed_folds = int(folds) if folds and folds.isdecimal() else folds
    with connect_dask_executor(scheduler) as executor:
        model = augment_files(
            source,
            output,
            target,
            overwrite=overwrite,
            csv=options.build_csv_format(arguments),
            folds=parsed_folds,
            **options.build_fit_options(arguments, executor),
        )
    print_status(f"Wrote {output} with {len(model.exprs())} new column(s).")


@click.command(epilog=_METHODS_HELP)
@click.argument("source", metavar="IN")
@click.option("--model", metavar="JSON", required=True, help="Where to save the model.")
@options.fitting
@options.overwrite
@options.scheduler
@options.csv
def fit(
    source: str,
    model: str,
    target: str | None,
    overwrite: bool,
    scheduler: str | None,
    **arguments: Any,
) -> None:
    """Fit bins to IN, and save them as a model."""
    model_path = _check_model_output(model, source, overwrite)
    with connect_dask_executor(scheduler) as executor:
        fitted_model = fit_files(
            source,
            target,
            csv=options.build_csv_format(arguments),
            **options.build_fit_options(arguments, executor),
        )
    model_path.parent.mkdir(parents=True, exist_ok=True)
    fitted_model.save(model_path)
    print_status(f"Saved {model}, which adds {len(fitted_model.exprs())} column(s).")


@click.command(context_settings={"show_default": True})
@click.argument("source", metavar="IN")
@click.option("--target", "-t", metavar="COL", required=True, help="A column with two classes.")
@click.option("--model", metavar="JSON", required=True, help="Where to save the scorecard.")
@options.event
@click.option("--bins", metavar="JSON", help="Use the bins of this saved model or scorecard.")
@click.option(
    "--columns",
    "-c",
    multiple=True,
    metavar="COL",
    help="A candidate column; repeat for several. By default all numeric and text columns.",
)
@options.special
@options.weights
@click.option("--min-iv", default=0.02, help="The minimum information value of a column.")
@click.option("--points", default=600.0, help="The score at which the odds are --odds.")
@click.option("--odds", default=50.0, help="The odds against the event at --points, to 1.")
@click.option("--pdo", default=20.0, help="The points that double the odds.")
@options.overwrite
@options.csv
def scorecard(
    source: str, target: str, model: str, bins: str | None, overwrite: bool, **arguments: Any
) -> None:
    """Fit a points scorecard to IN, and save it."""
    model_path = _check_model_output(model, source, overwrite)
    bins_model = disc.load(bins) if bins else None
    if isinstance(bins_model, disc.Scorecard):
        bins_model = bins_model.bins
    unparsed_names = ("event", "weights", "weight_type", "min_iv", "points", "odds", "pdo")
    fitted_scorecard = scorecard_files(
        source,
        target,
        csv=options.build_csv_format(arguments),
        bins=bins_model,
        columns=arguments["columns"] or None,
        special=parse_special(arguments["special"]),
        **{name: arguments[name] for name in unparsed_names},
    )
    model_path.parent.mkdir(parents=True, exist_ok=True)
    fitted_scorecard.save(model_path)
    column_count = len(fitted_scorecard.schema)
    candidate_count = len(fitted_scorecard.summary())
    print_status(f"Saved {model}, with {column_count} of {candidate_count} column(s).")


@click.command()
@click.argument("source", metavar="IN")
@click.argument("output", metavar="OUT")
@options.saved_model
@options.encoding_override
@options.scoring
@options.max_unseen
@options.overwrite
@options.scheduler
@options.csv
def apply(source: str, output: str, model: str, scheduler: str | None, **arguments: Any) -> None:
    """Write IN to OUT with a saved model's columns, or a scorecard's score."""
    csv_format = options.build_csv_format(arguments)
    with connect_dask_executor(scheduler) as executor:
        apply_files(
            source,
            output,
            model,
            encode=arguments["encode"],
            reasons=arguments["reasons"],
            prefix=arguments["prefix"],
            overwrite=arguments["overwrite"],
            max_unseen=arguments["max_unseen"],
            csv=csv_format,
            executor=executor,
        )
    print_status(f"Wrote {output}.")


def _check_model_output(model: str, source: str, overwrite: bool) -> Path:
    """Return the real path at which to save a model. Call this before the fit, to fail early."""
    check_no_input_overlap(model, list_files(source).paths)
    return check_output(model, overwrite=overwrite)
