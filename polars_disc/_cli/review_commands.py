"""The commands that describe or evaluate a model: show, report, drift and compare."""

import inspect
from typing import Any

import click
import polars as pl

import polars_disc as disc
from polars_disc._cli import options
from polars_disc._cli.printing import print_status, print_table
from polars_disc._fit.config import FitConfig
from polars_disc._io.columns import ColumnRequirements
from polars_disc._io.dataset_factory import open_dataset
from polars_disc._io.discovery import list_files
from polars_disc._io.staging import check_no_input_overlap, check_output
from polars_disc._utils.filesystem import to_local_path
from polars_disc._utils.validation import check_number
from polars_disc.batch._apply_job import validate_scorecard_options
from polars_disc.batch._quality_checks import check_fraction, check_psi, check_unseen_fraction
from polars_disc.batch._training import open_training_dataset
from polars_disc.comparison import DEFAULT_ESTIMATORS, DEFAULT_RECIPES, ESTIMATORS, RECIPES
from polars_disc.typing import WeightType

_COMPARE_HELP = (
    f"Recipes: {', '.join(name for name in RECIPES if not name.endswith('_only'))}. Join several "
    f"with +, or end with _only to drop the originals.\n\nEstimators: {', '.join(ESTIMATORS)}."
)


@click.command()
@click.argument("model", metavar="JSON")
@click.option("--table", is_flag=True, help="Print a row for each bin instead.")
@click.option("--summary", is_flag=True, help="Print a row for each column instead.")
@click.option("--sql", metavar="DIALECT", help="Print a SELECT list: duckdb, postgresql or sqlite.")
@options.scoring
def show(model: str, table: bool, summary: bool, sql: Any, **arguments: Any) -> None:
    """Print a saved model's rules and cuts, or a scorecard's points."""
    loaded_model = disc.load(model)
    scorecard_options = validate_scorecard_options(loaded_model, **arguments)
    if table:
        print_table(loaded_model.table())
    elif summary:
        print_table(loaded_model.summary())
    elif sql:
        click.echo(loaded_model.to_sql(sql, **scorecard_options))
    else:
        click.echo(str(loaded_model))


@click.command()
@click.argument("model", metavar="JSON")
@click.argument("output", metavar="HTML")
@click.option("--holdout", metavar="IN", help="New rows to show beside the training rows.")
@options.weights
@options.overwrite
@options.csv
def report(
    model: str,
    output: str,
    holdout: str | None,
    weights: str | None,
    weight_type: WeightType | None,
    overwrite: bool,
    **arguments: Any,
) -> None:
    """Write a saved model's or scorecard's charts and tables as one page."""
    loaded_model = disc.load(model)
    holdout_files = None if holdout is None else list_files(holdout)
    holdout_paths = holdout_files.paths if holdout_files else []
    check_no_input_overlap(output, [to_local_path(model), *holdout_paths])
    path = check_output(output, overwrite=overwrite)
    path.parent.mkdir(parents=True, exist_ok=True)
    if holdout_files:
        requirements = _build_holdout_requirements(loaded_model, weights)
        dataset = open_dataset(holdout_files, options.build_csv_format(arguments), requirements)
        with dataset.attribute_read_errors():
            frame = dataset.scan()
            loaded_model.report(path, holdout=frame, weights=weights, weight_type=weight_type)
    else:
        loaded_model.report(path, weights=weights, weight_type=weight_type)
    print_status(f"Wrote {output}.")


@click.command()
@click.argument("source", metavar="IN")
@options.saved_model
@click.option(
    "--max-psi",
    type=float,
    metavar="PSI",
    help="Fail if any PSI is above this, such as 0.25, or if there are no rows.",
)
@options.max_unseen
@options.weights
@options.csv
def drift(
    source: str,
    model: str,
    max_psi: float | None,
    max_unseen: float | None,
    weights: str | None,
    weight_type: WeightType | None,
    **arguments: Any,
) -> None:
    """Print the drift (PSI) of each column of IN from a model's training rows."""
    check_number("max_psi", max_psi, 0, optional=True)
    check_fraction("max_unseen", max_unseen)
    loaded_model = disc.load(model)
    requirements = ColumnRequirements(loaded_model.schema, weights=weights)
    dataset = open_dataset(list_files(source), options.build_csv_format(arguments), requirements)
    with dataset.attribute_read_errors():
        table = loaded_model.drift(dataset.scan(), weights=weights, weight_type=weight_type)
    print_table(table)
    unseen_fractions = table["unseen"].drop_nulls().to_list() if "unseen" in table else []
    check_unseen_fraction(max(unseen_fractions, default=0.0), max_unseen)
    if max_psi is not None:
        check_psi(table, max_psi)


@click.command(epilog=_COMPARE_HELP)
@click.argument("source", metavar="IN")
@click.option("--target", "-t", metavar="COL", required=True, help="The column to predict.")
@click.option(
    "--recipe",
    "-r",
    "recipes",
    multiple=True,
    metavar="NAME",
    help=f"Repeat for several. By default {', '.join(DEFAULT_RECIPES)}.",
)
@click.option(
    "--estimator",
    "-e",
    "estimators",
    multiple=True,
    metavar="NAME",
    help=f"Repeat for several. By default {', '.join(DEFAULT_ESTIMATORS)}.",
)
@click.option("--metric", metavar="NAME", help="A scikit-learn scorer. By default accuracy or r2.")
@click.option("--folds", type=int, metavar="N", help="The number of cross-validation folds.")
@click.option("--repeats", type=int, metavar="N", help="The number of reshuffled repetitions.")
@click.option("--max-rows", type=int, metavar="N", help="Use a random sample of this size.")
@click.option("--seed", type=int, metavar="N", help="Seeds the sample, folds and estimators.")
@options.task
@options.csv
def compare(source: str, target: str, **arguments: Any) -> None:
    """Cross-validate whether new columns help to predict a column of IN."""
    dataset = open_training_dataset(
        list_files(source), FitConfig(target), options.build_csv_format(arguments)
    )
    # Options that were not passed are omitted, so that the function's defaults apply.
    parameter_names = inspect.signature(disc.compare).parameters
    compare_options = {
        name: value
        for name, value in arguments.items()
        if name in parameter_names and value not in (None, ())
    }
    with dataset.attribute_read_errors():
        print_table(disc.compare(dataset.scan(), target, **compare_options))


def _build_holdout_requirements(
    model: disc.Model | disc.Scorecard, weights: str | None
) -> ColumnRequirements:
    bins_model = model.bins if isinstance(model, disc.Scorecard) else model
    trained_dtypes = dict(bins_model.schema)
    target = bins_model._state.target
    if not target:
        return ColumnRequirements(trained_dtypes, weights=weights)
    # Classes that were text in training stay text, even if the holdout has only digits.
    if target.labels and isinstance(target.labels[0], str):
        trained_dtypes[target.name] = pl.String()
    return ColumnRequirements(trained_dtypes, target=target.name, weights=weights)
