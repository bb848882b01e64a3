"""Fit a model to files, and write them with its columns."""

from typing import Unpack

from polars_disc._fit.config import AugmentOptions, FitConfig, check_keywords
from polars_disc._io.csv_format import DEFAULT_CSV_FORMAT, CsvFormat
from polars_disc._io.discovery import PathLike, list_files
from polars_disc._io.output_plan import OutputPlan
from polars_disc._io.staging import check_data_output
from polars_disc.batch._output import get_output_format, write_output
from polars_disc.batch._training import fit_dataset, log_skipped_columns, open_training_dataset
from polars_disc.errors import OptionError, Parameter
from polars_disc.model import Model


def augment_files(
    source: PathLike,
    output: PathLike,
    target: str | None = None,
    *,
    overwrite: bool = False,
    csv: CsvFormat = DEFAULT_CSV_FORMAT,
    **options: Unpack[AugmentOptions],
) -> Model:
    """Fit bins to files, and write the files to `output` with the new columns.

    The output has every input row once, in order. It is written completely or not at all.

    Parameters
    ----------
    source
        A file, a glob or a directory of Parquet, Arrow IPC or CSV files. It is never modified.
    output
        A path that ends in .parquet, .arrow or .csv is one file of that format. Any other path is
        a directory with the structure and the format of the input.
    target
        Name of the column that supervised methods use.
    overwrite
        Whether to replace an existing output, once the new one is complete.
    csv
        Options for reading CSV input.
    **options
        The keywords of `augment`. `folds` must be the name of a column, and not a number. With
        `executor`, each file is counted and written in a separate task.

    Returns
    -------
    Model
        The fitted model. With `folds`, it has that column as a group column, in which null stands
        for a new row.

    Raises
    ------
    FileError
        If the input cannot be read, or `output` cannot be written, overlaps the input, or exists
        and `overwrite` is false.
    ColumnError
        If a named column is absent, or the input already has the name of a new column.
    OptionError
        If an option is invalid, or a CSV output cannot hold a column.

    See Also
    --------
    fit_files : Fit a model without writing files.
    apply_files : Apply a saved model, which fixes the output's columns and dtypes.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> from polars_disc.batch import augment_files
    >>> with TemporaryDirectory() as directory:
    ...     source = Path(directory, "in.parquet")
    ...     output = Path(directory, "out.csv")
    ...     pl.DataFrame({"height": [60, 62, 76]}).write_parquet(source)
    ...     model = augment_files(source, output, methods=disc.KMeans(2))
    ...     print(output.read_text(), end="")
    height,height_kmeans
    60,0
    62,0
    76,1
    """
    check_keywords(options, AugmentOptions, "augment_files")
    config = FitConfig(target, **options)
    input_files = list_files(source)
    if isinstance(config.folds, int):
        raise OptionError(
            t"files are read and written in batches, so their folds must be a column; add one, "
            t"such as an ID modulo 5, and name it with {Parameter('folds', 'fold')}"
        )
    output_path = check_data_output(output, input_files, overwrite=overwrite)
    is_output_typed = get_output_format(output_path, input_files) != "csv"
    dataset = open_training_dataset(input_files, config, csv, is_output_typed=is_output_typed)
    state = fit_dataset(dataset, config)
    model = Model(state)
    plan = OutputPlan.from_model(model, dataset)
    write_output(
        input_files, dataset, plan, output_path, overwrite=overwrite, executor=config.executor
    )
    log_skipped_columns(dataset, config, state)
    return model
