"""Fit a scorecard to files."""

import logging
from typing import Any

from polars_disc._fit.config import FitConfig
from polars_disc._io.columns import ColumnRequirements
from polars_disc._io.csv_format import DEFAULT_CSV_FORMAT, CsvFormat
from polars_disc._io.dataset_factory import open_dataset
from polars_disc._io.discovery import PathLike, list_files
from polars_disc.batch._training import find_implicit_partition_keys, open_training_dataset
from polars_disc.scorecards.card import DEFAULT_METHODS, Scorecard, scorecard

_LOGGER = logging.getLogger(__name__)


def scorecard_files(
    source: PathLike, target: str, *, csv: CsvFormat = DEFAULT_CSV_FORMAT, **options: Any
) -> Scorecard:
    """Fit a points scorecard to Parquet, Arrow IPC or CSV files.

    The notes in `Scorecard.summary`, such as why a column was excluded, are logged as warnings on
    the logger `polars_disc`.

    Parameters
    ----------
    source
        A file, a glob or a directory. Directories named `key=value` become columns, which are
        candidates only if `columns` or `bins` names them.
    target
        Name of a column with two classes.
    csv
        Options for reading CSV input.
    **options
        The keywords of `scorecard`.

    Returns
    -------
    Scorecard
        The fitted scorecard, which `apply_files` accepts as a model.

    Raises
    ------
    FileError
        If no file matches `source`, a file cannot be read, the files differ in format or schema,
        or the format of a CSV file is ambiguous.
    ColumnError
        If a named column is absent or has an unsupported dtype.
    OptionError
        If an option is invalid.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> from polars_disc.batch import scorecard_files
    >>> loans = pl.DataFrame(
    ...     {
    ...         "housing": ["rent"] * 100 + ["own"] * 100,
    ...         "defaulted": [1] * 40 + [0] * 60 + [1] * 20 + [0] * 80,
    ...     }
    ... )
    >>> with TemporaryDirectory() as directory:
    ...     loans.write_csv(Path(directory, "loans.csv"))
    ...     scorecard = scorecard_files(directory, "defaulted")
    >>> scorecard.transform(pl.DataFrame({"housing": ["rent", "own"]}))["score"].to_list()
    [499, 527]
    """
    input_files = list_files(source)
    weights = options.get("weights")
    excluded_names: set[str] = set()
    if bins_model := options.get("bins"):
        requirements = ColumnRequirements(
            bins_model.schema, target=target, weights=weights, is_training=True
        )
        dataset = open_dataset(input_files, csv, requirements)
    else:
        config = FitConfig(target, DEFAULT_METHODS, options.get("columns"), weights=weights)
        dataset = open_training_dataset(input_files, config, csv)
        excluded_names = find_implicit_partition_keys(dataset, config)
    with dataset.attribute_read_errors():
        fitted_scorecard = scorecard(dataset.scan(excluded_names), target, **options)
    notes = fitted_scorecard.summary().drop_nulls("note").select("column", "note")
    for name, note in notes.iter_rows():
        _LOGGER.warning("%r is %s", name, note)
    return fitted_scorecard
