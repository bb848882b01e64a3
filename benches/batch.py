"""Time and peak memory of file jobs that run through the command. This needs a Unix system.

- `python -m benches.batch [ROWS]` uses large Parquet files, and about 10 GB of temporary disk.
- `python -m benches.batch shapes` uses wide files, long files and many small files.
- `python -m benches.batch tied` runs expressions on a column with few distinct values.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benches.harness import TABLE_HEADER, Comparison, format_row

FILE_COUNT = 20
COMMAND = [sys.executable, "-m", "polars_disc"]

# The inputs are written by subprocesses, because a child inherits its parent's peak memory.
WRITE_DATASET_SCRIPT = """
import sys
from pathlib import Path
from benches.data import make_frame
directory = Path(sys.argv[1])
row_count, file_count = map(int, sys.argv[2:])
directory.mkdir()
for index in range(file_count):
    frame = make_frame(row_count // file_count, 20, 3, seed=index)
    frame.write_parquet(directory / f"part-{index:02}.parquet")
"""
WRITE_SHAPES_SCRIPT = """
import os, sys, pyarrow as pa, pyarrow.parquet as pq
from benches.data import make_frame
wide_frame = make_frame(100, 2000)
long_frame = make_frame(1_000_000, 10)
small_frame = make_frame(10, 3)
os.chdir(sys.argv[1])
for name, frame in (("wide", wide_frame), ("long", long_frame)):
    frame.write_csv(f"{name}.csv")
    frame.write_parquet(f"{name}.parquet")
ids = pa.array([index.to_bytes(16) for index in range(long_frame.height)], pa.uuid())
pq.write_table(long_frame.to_arrow().append_column("id", ids), "uuid.parquet")
os.mkdir("small")
for index in range(10_000):
    pq.write_table(small_frame.to_arrow(), f"small/{index}.parquet")
"""
WRITE_TIED_SCRIPT = """
import sys
from benches.data import make_frame
make_frame(20_000_000, distribution="tied").write_parquet(f"{sys.argv[1]}/tied.parquet")
"""
STEP_SCRIPT_TEMPLATE = """
import polars as pl, polars_disc
x = pl.col("x0")
pl.scan_parquet("tied.parquet").{}.sink_parquet("out.parquet")
"""
COPY_SCRIPT = """
import polars as pl
pl.scan_parquet("full").sink_parquet("out")
"""
HANDWRITTEN_APPLY_SCRIPT = """
import json, polars as pl
from pathlib import Path
expressions = []
for binning in json.loads(Path("bins.json").read_text())["binnings"]:
    x = pl.col(binning["column"]).fill_nan(None)
    [segment] = binning["parts"]
    for side, cut in dict.fromkeys((rule["side"], rule["cut"]) for rule in segment["rules"]):
        expressions.append(x <= cut if side == "low" else x > cut)
    if segment["cuts"] and not segment["rules"]:
        expressions.append(x.bin_intervals(segment["cuts"], labels=False, right_closed=True))
expressions = [expression.alias(f"new{index}") for index, expression in enumerate(expressions)]
Path("out").mkdir()
for path in sorted(Path("full").iterdir()):
    pl.scan_parquet(path).with_columns(expressions).sink_parquet(f"out/{path.name}")
"""


def build_python_command(script, *arguments):
    return [sys.executable, "-c", script, *map(str, arguments)]


def remove_outputs(directory):
    for path in directory.glob("out*"):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def measure_command(directory, command):
    """Return the elapsed seconds and the peak resident memory in megabytes."""
    remove_outputs(directory)
    os.sync()
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=directory)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    process.returncode = status
    assert status == 0, command
    # `ru_maxrss` is in bytes on macOS, and in kibibytes on Linux.
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return seconds, usage.ru_maxrss * bytes_per_unit / 1e6


def measure_interleaved(directory, commands, round_count):
    """Return the minimum seconds and the maximum megabytes of each command, by name."""
    min_seconds = {}
    max_megabytes = {}
    for _ in range(round_count):
        for name, command in commands.items():
            seconds, megabytes = measure_command(directory, command)
            min_seconds[name] = min(seconds, min_seconds.get(name, seconds))
            max_megabytes[name] = max(megabytes, max_megabytes.get(name, megabytes))
    return min_seconds, max_megabytes


def print_measurements(heading, seconds, megabytes):
    print(f"\n| {heading} | Seconds | Peak MB |\n|---|--:|--:|")
    for name in seconds:
        print(format_row(name, f"{seconds[name]:.1f}", f"{megabytes[name]:,.0f}"))


def measure_shapes(round_count=3):
    paths_by_name = {
        "100 × 2,000, Parquet": ("wide.parquet", "out.parquet"),
        "100 × 2,000, CSV": ("wide.csv", "out.csv"),
        "100 × 2,000, CSV to Parquet": ("wide.csv", "out.parquet"),
        "1M × 10, Parquet": ("long.parquet", "out.parquet"),
        "1M × 10, Parquet with a UUID": ("uuid.parquet", "out.parquet"),
        "1M × 10, CSV": ("long.csv", "out.csv"),
        "1M × 10, CSV to Parquet": ("long.csv", "out.parquet"),
        "10,000 files of 10 rows, to one": ("small", "out.parquet"),
    }
    commands = {
        name: [*COMMAND, "augment", *paths, "--target", "y"]
        for name, paths in paths_by_name.items()
    }
    with tempfile.TemporaryDirectory() as directory:
        subprocess.run(build_python_command(WRITE_SHAPES_SCRIPT, directory), check=True)
        seconds, megabytes = measure_interleaved(Path(directory), commands, round_count)
    print_measurements("`augment`", seconds, megabytes)


def measure_tied_column(round_count=3):
    steps = (
        "with_columns(new=x > x.mean())",
        'with_columns(new=x.disc.dmiat("y"))',
        "with_columns(new=x.disc.kmeans_bins())",
        'select(x.disc.cuts("mdlp", "y"))',
    )
    commands = {
        f"`{step}`": build_python_command(STEP_SCRIPT_TEMPLATE.format(step)) for step in steps
    }
    with tempfile.TemporaryDirectory() as directory:
        subprocess.run(build_python_command(WRITE_TIED_SCRIPT, directory), check=True)
        seconds, megabytes = measure_interleaved(Path(directory), commands, round_count)
    print_measurements("Step", seconds, megabytes)


def measure_large_files(row_count=20_000_000, round_count=2):
    exact_options = ["--target", "y", "--model", "bins.json", "--overwrite"]
    grid_options = [*exact_options, "--max-candidates", "65536"]
    commands = {
        "copy": build_python_command(COPY_SCRIPT),
        "augment": [*COMMAND, "augment", "full", "out", "--target", "y"],
        "exact fit": [*COMMAND, "fit", "full", *exact_options],
        "fit on a tenth": [*COMMAND, "fit", "tenth", *grid_options],
        "fit": [*COMMAND, "fit", "full", *grid_options],
        "apply": [*COMMAND, "apply", "full", "out", "--model", "bins.json"],
        "hand-written": build_python_command(HANDWRITTEN_APPLY_SCRIPT),
    }
    with tempfile.TemporaryDirectory() as directory:
        for name, size in (("full", row_count), ("tenth", row_count // 10)):
            path = Path(directory, name)
            command = build_python_command(WRITE_DATASET_SCRIPT, path, size, FILE_COUNT)
            subprocess.run(command, check=True)
        seconds, megabytes = measure_interleaved(Path(directory), commands, round_count)

    print(TABLE_HEADER)
    for description, baseline_description, name, baseline_name in (
        ("`augment`", "a scan-and-sink copy", "augment", "copy"),
        ("`fit`, `max_candidates`", "the exact fit", "fit", "exact fit"),
        ("`apply`", "hand-written expressions", "apply", "hand-written"),
    ):
        print(Comparison(description, baseline_description, seconds[name], seconds[baseline_name]))
    print_measurements("Job", seconds, megabytes)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["shapes"]:
            measure_shapes()
        case ["tied"]:
            measure_tied_column()
        case arguments:
            measure_large_files(*map(int, arguments))
