"""The files of an input as one lazy table."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, pairwise
from pathlib import Path

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

from polars_disc._columns.groups import gather_elementwise
from polars_disc._columns.selectors import select_exact_column
from polars_disc._io.columnar import ColumnarFile, scan_files
from polars_disc._io.columns import FileColumn
from polars_disc._io.csv_file import CsvFile
from polars_disc._io.csv_format import CsvFormat
from polars_disc._io.read_errors import get_io_error_types, wrap_read_errors

type DataFile = CsvFile | ColumnarFile

_BYTES_PER_FILE_BATCH = 1 << 24
_MAX_NATIVE_SCANS = 32
"""Limits memory, because each scan in a query plan has its own buffers."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """Files with a common schema. See `open_dataset`.

    Attributes
    ----------
    files
        The files, in row order.
    stored_schema
        Dtypes of the columns as they are stored. All CSV columns are String.
    columns
        How to read and write each stored column.
    hive_keys
        A Series with one value per file for each hive key that is not also a stored column.
    hive_key_names
        Names of all hive keys, including the stored ones.
    path_column
        An unused name for the temporary column that has the path of each row's file.
    csv_format
        The user's CSV options, with the detected decimal mark.
    has_empty_rows
        Whether some CSV rows have only separators. They are written, but `scan` omits them.
    writes_hive_keys
        Whether hive keys become output columns. Otherwise the output's directory names hold them.
    """

    files: Sequence[DataFile]
    stored_schema: Mapping[str, pl.DataType]
    columns: Sequence[FileColumn]
    hive_keys: Sequence[pl.Series]
    hive_key_names: Collection[str]
    path_column: str
    csv_format: CsvFormat
    has_empty_rows: bool = False
    writes_hive_keys: bool = True

    @property
    def columnar_files(self) -> list[ColumnarFile]:
        """All files if they are Parquet or IPC, and none if they are CSV."""
        return [file for file in self.files if isinstance(file, ColumnarFile)]

    def iter_files(self) -> Iterator[Dataset]:
        """Yield a dataset for each file."""
        for index in range(len(self.files)):
            yield self._slice_files(index, index + 1)

    def iter_file_batches(self) -> Iterator[Dataset]:
        """Yield datasets of consecutive files. Small files share one, to save query overhead."""
        cumulative_sizes = np.cumsum([file.path.stat().st_size for file in self.files])
        _, starts = np.unique(cumulative_sizes // _BYTES_PER_FILE_BATCH, return_index=True)
        for start, stop in pairwise([*starts.tolist(), len(self.files)]):
            yield self._slice_files(start, stop)

    def scan(self, excluded_names: Collection[str] = ()) -> pl.LazyFrame:
        """Return the columns and hive keys that a model may read, in their parsed dtypes."""
        exprs = [
            column.read_expr.alias(column.name)
            for column in self.columns
            if column.is_model_input and column.name not in excluded_names
        ]
        exprs.extend(
            self.build_hive_key_expr(key)
            for key in self.hive_keys
            if key.name not in excluded_names
        )
        frame = self.scan_stored()
        if self.has_empty_rows:
            frame = frame.filter(pl.any_horizontal(pl.exclude(self.path_column).is_not_null()))
        return frame.select(exprs)

    def scan_stored(self) -> pl.LazyFrame:
        """Return the stored columns, and `path_column` if the hive keys require it."""
        path_column = self.path_column if self.hive_keys and len(self.files) > 1 else None
        # Consecutive files with the same schema share a native scan.
        file_groups = [
            list(files) for _, files in groupby(self.columnar_files, lambda file: file.schema)
        ]
        is_polars_readable = all(files[0].schema.is_polars_readable for files in file_groups)
        if is_polars_readable and 0 < len(file_groups) <= _MAX_NATIVE_SCANS:
            return pl.concat(self._scan_natively(files, path_column) for files in file_groups)
        schema = dict(self.stored_schema)
        if path_column:
            schema[path_column] = pl.String()
        io_source = partial(_iter_scan_batches, self.files, schema, self.path_column)
        return register_io_source(io_source, schema=schema)

    def build_hive_key_expr(self, key: pl.Series) -> pl.Expr:
        """Return an expression on `scan_stored` for one of `hive_keys`."""
        if len(self.files) == 1:
            return gather_elementwise(key, pl.lit(0)).alias(key.name)
        # On Windows, Polars may report a path with either kind of slash.
        file_indices = {
            path: file_index
            for file_index, file in enumerate(self.files)
            for path in (str(file.path), file.path.as_posix())
        }
        values = key.gather(list(file_indices.values()))
        return pl.col(self.path_column).replace_strict(list(file_indices), values).alias(key.name)

    @contextmanager
    def attribute_read_errors(self) -> Iterator[None]:
        """After an I/O error in the block, reread the files to raise an error that names one.

        Polars does not always report which file of a scan failed.
        """
        try:
            yield
        except get_io_error_types():
            for file in self.files:
                with wrap_read_errors(file.path):
                    for _ in file.iter_batches(file.column_names):
                        pass
            raise

    def _slice_files(self, start: int, stop: int) -> Dataset:
        return replace(
            self,
            files=self.files[start:stop],
            hive_keys=[key[start:stop] for key in self.hive_keys],
            writes_hive_keys=False,
        )

    def _scan_natively(
        self, files: Sequence[ColumnarFile], path_column: str | None
    ) -> pl.LazyFrame:
        """Scan files of one schema, and give them the dataset's column order and dtypes."""
        frame = scan_files([file.path for file in files], files[0].format, path_column)
        if list(files[0].schema.polars_schema.items()) == list(self.stored_schema.items()):
            return frame
        exprs = [
            select_exact_column(name).cast(dtype) for name, dtype in self.stored_schema.items()
        ]
        if path_column:
            exprs.append(pl.col(path_column))
        return frame.select(exprs)


def _iter_scan_batches(
    files: Sequence[DataFile],
    schema: Mapping[str, pl.DataType],
    path_column: str,
    names: list[str] | None,
    predicate: pl.Expr | None,
    max_rows: int | None,
    _batch_size: int | None,
) -> Iterator[pl.DataFrame]:
    """Read one file at a time. Polars passes the last four arguments to an IO source."""
    # At least one stored column is read, so that each batch has its height.
    first_name = list(schema)[:1]
    output_names = list(schema) if names is None else names or first_name
    stored_names = [name for name in output_names if name != path_column] or first_name
    for file in files:
        for batch in file.iter_batches(stored_names):
            columns = dict(zip(stored_names, batch, strict=True))
            columns[path_column] = _repeat_path(file.path, batch.height)
            batch = pl.DataFrame(
                {name: _cast_series(columns[name], schema[name]) for name in output_names}
            )
            if max_rows is not None:
                batch = batch.head(max_rows)
                max_rows -= batch.height
            yield batch if predicate is None else batch.filter(predicate)
            if max_rows == 0:
                return


def _repeat_path(path: Path, row_count: int) -> pl.Series:
    return pl.Series([str(path)]).new_from_index(0, row_count)


def _cast_series(series: pl.Series, dtype: pl.DataType) -> pl.Series:
    # The name is cleared because Series methods treat a name such as "*" as a pattern.
    return series if series.dtype == dtype else series.alias("").cast(dtype)
