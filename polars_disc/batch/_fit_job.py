"""Fit a model to files."""

from typing import Unpack

from polars_disc._fit.config import FitConfig, FitOptions, check_keywords
from polars_disc._io.csv_format import DEFAULT_CSV_FORMAT, CsvFormat
from polars_disc._io.discovery import PathLike, list_files
from polars_disc.batch._training import fit_dataset, log_skipped_columns, open_training_dataset
from polars_disc.model import Model


def fit_files(
    source: PathLike,
    target: str | None = None,
    *,
    csv: CsvFormat = DEFAULT_CSV_FORMAT,
    **options: Unpack[FitOptions],
) -> Model:
    """Fit bins to Parquet, Arrow IPC or CSV files, which need not fit in memory.

    The columns that are not binned are logged as a warning on the logger `polars_disc`.

    Parameters
    ----------
    source
        A file, a glob or a directory. Directories named `key=value` become columns, which are
        binned only if `columns` or `methods` names them.
    target
        Name of the column that supervised methods use.
    csv
        Options for reading CSV input.
    **options
        The keywords of `fit`. With `executor`, each file is counted in a separate task.

    Returns
    -------
    Model
        The fitted model.

    Raises
    ------
    FileError
        If no file matches `source`, a file cannot be read, the files differ in format or schema,
        or the format of a CSV file is ambiguous.
    ColumnError
        If a named column is absent or has an unsupported dtype.
    OptionError
        If an option is invalid.

    See Also
    --------
    apply_files : Apply a model to files.
    augment_files : Fit a model and apply it to the same files.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> from polars_disc.batch import fit_files
    >>> with TemporaryDirectory() as directory:
    ...     pl.DataFrame({"height": [60.0, 62.0]}).write_parquet(Path(directory, "a.parquet"))
    ...     pl.DataFrame({"height": [74.0, 76.0]}).write_parquet(Path(directory, "b.parquet"))
    ...     model = fit_files(directory, methods=disc.KMeans(2))
    >>> model.cuts("height")
    [68.0]
    """
    check_keywords(options, FitOptions, "fit_files")
    config = FitConfig(target, **options)
    dataset = open_training_dataset(list_files(source), config, csv)
    state = fit_dataset(dataset, config)
    log_skipped_columns(dataset, config, state)
    return Model(state)
