"""Hive partition keys: the `key=value` directories of a path, as columns."""

from pathlib import Path
from urllib.parse import unquote

import polars as pl

from polars_disc._io.columns import ColumnRequirements
from polars_disc._io.csv_parsing import infer_temporal_dtype, parse_boolean, parse_temporal
from polars_disc._io.discovery import InputFiles
from polars_disc.errors import FileError

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def read_hive_keys(input_files: InputFiles, requirements: ColumnRequirements) -> list[pl.Series]:
    """Return a String Series for each key, with one value per file.

    A directory above the input's root is a key only if the model reads that column.
    """
    paths = input_files.paths
    root_keys = {
        name: value
        for name, value in _parse_directory(input_files.root).items()
        if name in requirements.trained_dtypes
    }
    keys_by_file = [
        root_keys | _parse_directory(path.parent.relative_to(input_files.root)) for path in paths
    ]
    first_keys = keys_by_file[0]
    for path, keys in zip(paths, keys_by_file, strict=True):
        if keys.keys() != first_keys.keys():
            raise FileError(
                f"{str(path)!r} is partitioned by {list(keys)}, but {str(paths[0])!r} by "
                f"{list(first_keys)}; move it, or select files with a glob"
            )
    return [
        pl.Series(name, [keys[name] for keys in keys_by_file], pl.String) for name in first_keys
    ]


def cast_hive_key(values: pl.Series, requirements: ColumnRequirements) -> pl.Series:
    """Cast a key to its trained dtype or, during a fit, to the dtype that its values have.

    Any other key stays text, so that the output schema of a saved model is independent of the data.
    """
    trained_dtype = requirements.trained_dtypes.get(values.name)
    if trained_dtype is not None:
        return _cast_to_trained_dtype(values, trained_dtype)
    if requirements.is_training and values.null_count() < len(values):
        return _cast_to_inferred_dtype(values)
    return values


def _cast_to_trained_dtype(values: pl.Series, dtype: pl.DataType) -> pl.Series:
    if dtype in (pl.String, pl.Categorical, pl.Enum, pl.Null):
        return values
    frame = values.alias("key").to_frame()
    text = pl.col("key")
    if dtype.is_temporal():
        parsed = parse_temporal(text, dtype)
    elif dtype == pl.Boolean:
        parsed = parse_boolean(text)
    else:
        parsed = text.cast(dtype, strict=False)
    invalid_values = frame.filter(parsed.is_null() & (text != "")).to_series()
    if len(invalid_values):
        raise FileError(
            f"cannot parse the directory '{values.name}={invalid_values[0]}' as {dtype}, the "
            f"training dtype of {values.name!r}; rename it, or exclude it with a glob"
        )
    return frame.select(parsed).to_series().alias(values.name)


def _cast_to_inferred_dtype(values: pl.Series) -> pl.Series:
    frame = values.alias("key").to_frame()
    text = pl.col("key")
    candidates: list[pl.Expr] = []
    for dtype in (pl.Int64, pl.Float64):
        number = text.cast(dtype, strict=False)
        # A value that does not survive a round trip, such as 007, is a code and not a number.
        candidates.append(pl.when(number.cast(pl.String) == text).then(number))
    candidates.append(parse_boolean(text))
    candidates.append(parse_temporal(text, infer_temporal_dtype(values.drop_nulls()[0])))
    for candidate in candidates:
        parsed_values = frame.select(candidate).to_series()
        if parsed_values.null_count() == values.null_count():
            return parsed_values.alias(values.name)
    return values


def _parse_directory(directory: Path) -> dict[str, str | None]:
    pairs = (component.split("=", 1) for component in directory.parts if "=" in component)
    return {
        unquote(name): None if value == _NULL_PARTITION else unquote(value) for name, value in pairs
    }
