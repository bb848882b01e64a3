"""Apply a model or a scorecard to files."""

from concurrent.futures import Executor
from typing import Any

from polars_disc._io.columns import ColumnRequirements
from polars_disc._io.csv_format import DEFAULT_CSV_FORMAT, CsvFormat
from polars_disc._io.dataset_factory import open_dataset
from polars_disc._io.discovery import PathLike, list_files
from polars_disc._io.output_plan import OutputPlan
from polars_disc._io.staging import check_data_output, check_no_input_overlap
from polars_disc._utils.filesystem import to_local_path
from polars_disc._utils.validation import check_argument
from polars_disc.batch._output import get_output_format, write_output
from polars_disc.batch._quality_checks import (
    check_fraction,
    check_unseen_fraction,
    compute_unseen_fraction,
)
from polars_disc.errors import OptionError, Parameter
from polars_disc.functions import load
from polars_disc.model import Model
from polars_disc.scorecards.card import Scorecard
from polars_disc.typing import Encoding


def apply_files(
    source: PathLike,
    output: PathLike,
    model: Model | Scorecard | PathLike,
    *,
    encode: Encoding | None = None,
    reasons: int = 0,
    prefix: str = "",
    overwrite: bool = False,
    max_unseen: float | None = None,
    csv: CsvFormat = DEFAULT_CSV_FORMAT,
    executor: Executor | None = None,
) -> None:
    """Write files to `output` with the columns of a model or a scorecard.

    The output has every input row once, in order. It is written completely or not at all.

    Parameters
    ----------
    source
        A file, a glob or a directory of Parquet, Arrow IPC or CSV files. It is never modified.
    output
        A path that ends in .parquet, .arrow or .csv is one file of that format. Any other path is
        a directory with the structure and the format of the input.
    model
        A model or a scorecard, or the path of a saved one.
    encode
        The encoding of a model's columns, as in `Model.transform`. If None, the model's own.
    reasons, prefix
        The number of reason columns and the prefix of new names, as in `Scorecard.transform`.
    overwrite
        Whether to replace an existing output, once the new one is complete.
    max_unseen
        The maximum fraction of rows with a group key or a level that did not occur in training.
        If None, that fraction is only logged.
    csv
        Options for reading CSV input.
    executor
        Runs a task for each file. Its workers must have access to the same paths.

    Raises
    ------
    FileError
        If the input or the model cannot be read, or `output` cannot be written, overlaps the
        input, or exists and `overwrite` is false.
    ColumnError
        If the input lacks a column of the model, or already has the name of a new column.
    DataError
        If `max_unseen` is exceeded. Nothing is written.
    OptionError
        If an option does not apply to this type of model, or a CSV output cannot hold a column.

    See Also
    --------
    fit_files : Fit a model to files.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> from polars_disc.batch import apply_files
    >>> model = disc.fit(pl.DataFrame({"height": [60, 62, 74, 76]}), methods=disc.KMeans(2))
    >>> with TemporaryDirectory() as directory:
    ...     source = Path(directory, "in.csv")
    ...     output = Path(directory, "out.parquet")
    ...     pl.DataFrame({"height": [58, 80]}).write_csv(source)
    ...     apply_files(source, output, model)
    ...     pl.read_parquet(output).to_dict(as_series=False)
    {'height': [58, 80], 'height_kmeans': [0, 1]}
    """
    check_fraction("max_unseen", max_unseen)
    if not isinstance(model, Model | Scorecard):
        check_no_input_overlap(output, [to_local_path(model)])
        model = load(model)
    transform_options = validate_scorecard_options(model, reasons=reasons, prefix=prefix)
    if encode is not None:
        check_argument(isinstance(model, Model), "encode", encode, "left out for a scorecard")
        transform_options["encode"] = encode

    input_files = list_files(source)
    output_path = check_data_output(output, input_files, overwrite=overwrite)
    is_output_typed = get_output_format(output_path, input_files) != "csv"
    requirements = ColumnRequirements(model.schema, is_output_typed=is_output_typed)
    dataset = open_dataset(input_files, csv, requirements, executor)
    plan = OutputPlan.from_model(model, dataset, **transform_options)

    bins_model = model.bins if isinstance(model, Scorecard) else model
    check_unseen_fraction(compute_unseen_fraction(bins_model, dataset, executor), max_unseen)
    write_output(input_files, dataset, plan, output_path, overwrite=overwrite, executor=executor)


def validate_scorecard_options(model: Model | Scorecard, **options: Any) -> dict[str, Any]:
    """Return the `options` that are set. Raise if there are any and `model` is no scorecard."""
    set_options = {name: value for name, value in options.items() if value}
    if set_options and not isinstance(model, Scorecard):
        parameter = Parameter(next(iter(set_options)))
        raise OptionError(t"{parameter:name} needs a scorecard, and this is a model of bins")
    return set_options
