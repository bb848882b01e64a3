"""Jobs that fit and apply models to files. The `polars-disc` command calls them."""

from polars_disc._io.csv_format import CsvFormat
from polars_disc.batch._apply_job import apply_files
from polars_disc.batch._augment_job import augment_files
from polars_disc.batch._fit_job import fit_files
from polars_disc.batch._scorecard_job import scorecard_files

__all__ = ["CsvFormat", "apply_files", "augment_files", "fit_files", "scorecard_files"]
