import datetime as dt
import re
import signal
import subprocess
import sys
from contextlib import nullcontext

import duckdb
import polars as pl
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

import polars_disc as disc
from polars_disc.batch import apply_files, augment_files, fit_files


def read_dataset(directory):
    return pl.read_parquet(directory / "**/*.parquet", hive_partitioning=True)


def read_file_bytes(directory):
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {str(path.relative_to(directory)): path.read_bytes() for path in paths}


def run_job_in_subprocess(input_directory, setup_code):
    script = f"""
import os, pathlib, resource, sys
from polars_disc._cli.commands import main
from polars_disc.batch import _output
{setup_code}
sys.exit(main(["augment", "in", "out", "--target", "kind", "--overwrite"]))
"""
    command = [sys.executable, "-B", "-c", script]
    return subprocess.run(command, cwd=input_directory.parent, capture_output=True, text=True)


@pytest.mark.parametrize("batch_bytes", [1, 5000, 1 << 24])
def test_fit_files_with_max_candidates_is_independent_of_file_batches(
    input_directory, batch_bytes, monkeypatch
):
    monkeypatch.setattr("polars_disc._io.dataset._BYTES_PER_FILE_BATCH", batch_bytes)
    options = {"by": "region", "max_candidates": 32, "methods": "mdlp"}
    expected = disc.fit(read_dataset(input_directory), "kind", **options)
    assert expected.cuts("size", group="south")
    assert fit_files(input_directory, "kind", **options) == expected


def test_augment_files_keeps_directory_structure(input_directory, tmp_path):
    model = augment_files(input_directory, tmp_path / "out", "kind", by="region")
    assert model == disc.fit(read_dataset(input_directory), "kind", by="region")
    assert read_file_bytes(tmp_path / "out").keys() == read_file_bytes(input_directory).keys() - {
        "_SUCCESS"
    }
    assert_frame_equal(
        read_dataset(tmp_path / "out"),
        model.transform(read_dataset(input_directory)),
        check_column_order=False,
    )
    assert "region" not in pl.read_parquet_schema(tmp_path / "out/region=north/part-0.parquet")


@pytest.mark.parametrize(
    ("name", "reader"),
    [
        ("all.parquet", pl.read_parquet),
        ("all.arrow", pl.read_ipc),
        ("all.CSV", pl.read_csv),
        ("all.csv.gz", pl.read_csv),
    ],
)
def test_single_file_output_has_all_rows_and_hive_keys(input_directory, tmp_path, name, reader):
    model = augment_files(input_directory, tmp_path / name, "kind")
    assert_frame_equal(
        reader(tmp_path / name), model.transform(read_dataset(input_directory)), check_dtypes=False
    )
    assert fit_files(tmp_path / name, "kind", columns=["size", "age", "noise"]) == model


def test_apply_files_accepts_glob_and_model_path(input_directory, tmp_path):
    fit_files(input_directory / "*/part-[01].parquet", "kind", replace=True).save(
        tmp_path / "bins.json"
    )
    apply_files(input_directory / "*/part-2.parquet", tmp_path / "out", tmp_path / "bins.json")
    assert sorted(read_file_bytes(tmp_path / "out")) == [
        f"region={region}/part-2.parquet" for region in ("north", "south")
    ]
    assert "size" not in read_dataset(tmp_path / "out")
    assert "size_mdlp" in read_dataset(tmp_path / "out")


def test_augment_files_treats_pattern_characters_in_names_literally(frame, tmp_path):
    directory = tmp_path / "data [2] é*"
    (directory / "k=a%2Fb").mkdir(parents=True)
    frame.rename({"size": "*"}).write_ipc(directory / "k=a%2Fb" / "[x].arrow")
    augment_files(directory, tmp_path / "one.parquet", "kind")
    result = pl.read_parquet(tmp_path / "one.parquet")
    assert result.height == 300
    assert result["k"][0] == "a/b"
    assert "*_mdlp" in result


def test_augment_files_accepts_different_column_orders(input_directory, tmp_path):
    before = fit_files(input_directory, "kind")
    file = input_directory / "region=south/part-1.parquet"
    pl.read_parquet(file, hive_partitioning=False)[:, ::-1].write_parquet(file)
    assert augment_files(input_directory, tmp_path / "out", "kind") == before
    output_schema = pl.read_parquet_schema(tmp_path / "out/region=south/part-1.parquet")
    assert next(iter(output_schema)) == "kind"


def test_augment_files_replaces_output_only_with_overwrite(input_directory, tmp_path):
    augment_files(input_directory, tmp_path / "out", "kind")
    before = read_file_bytes(tmp_path / "out")
    with pytest.raises(disc.FileError, match="exists; pass overwrite=True"):
        augment_files(input_directory, tmp_path / "out")
    assert read_file_bytes(tmp_path / "out") == before
    augment_files(input_directory / "region=north", tmp_path / "out", overwrite=True)
    assert sorted(read_file_bytes(tmp_path / "out")) == [f"part-{n}.parquet" for n in range(3)]


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("in", "is or holds the input"),
        (".", "is or holds the input"),
        ("link", "is or holds the input"),
        ("in/region=north/part-0.parquet", "is or holds the input"),
        ("in/more", "inside the input"),
        ("documents", "contains 'thesis.docx'"),
    ],
)
def test_overwrite_never_replaces_input_or_non_data_files(
    input_directory, tmp_path, output, message
):
    (tmp_path / "link").symlink_to(input_directory)
    (tmp_path / "documents").mkdir()
    (tmp_path / "documents/thesis.docx").touch()
    before = read_file_bytes(tmp_path)
    with pytest.raises(disc.FileError, match=message):
        augment_files(input_directory, tmp_path / output, "kind", overwrite=True)
    assert read_file_bytes(tmp_path) == before


@pytest.mark.parametrize("job", ["augment", "apply"])
@pytest.mark.parametrize("defect", ["truncated", "corrupted", "other dtype", "extra column"])
def test_job_names_invalid_file_and_writes_nothing(input_directory, tmp_path, defect, job):
    model = fit_files(input_directory, "kind")
    file = input_directory / "region=south/part-1.parquet"
    rows = pl.read_parquet(file, hive_partitioning=False)
    data = file.read_bytes()
    if defect == "truncated":
        file.write_bytes(data[:-20])
    elif defect == "corrupted":
        file.write_bytes(data[:4] + b"\xff" * 300 + data[304:])
    else:
        name = "age" if defect == "other dtype" else "more"
        rows.with_columns(pl.lit("?").alias(name)).write_parquet(file)
    job_function = augment_files if job == "augment" else apply_files
    target_or_model = "kind" if job == "augment" else model
    with pytest.raises(disc.FileError, match=re.escape(str(file))):
        job_function(input_directory, tmp_path / "out", target_or_model)
    assert list(tmp_path.iterdir()) == [input_directory]


@pytest.mark.parametrize(
    ("extra_file", "message"),
    [
        ("region=north/part-9", "cannot infer the format of .*part-9"),
        ("region=north/more.csv", "differ in format"),
        ("top.parquet", "top.parquet' is partitioned by"),
    ],
)
def test_fit_files_rejects_unexpected_file_in_directory(input_directory, extra_file, message):
    (input_directory / extra_file).write_bytes(
        (input_directory / "region=north/part-0.parquet").read_bytes()
    )
    with pytest.raises(disc.FileError, match=message):
        fit_files(input_directory, "kind")


def test_full_disk_leaves_existing_output_unchanged(input_directory, tmp_path):
    augment_files(input_directory, tmp_path / "out")
    before = read_file_bytes(tmp_path)
    job = run_job_in_subprocess(
        input_directory, "resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"
    )
    assert job.returncode == 1
    assert re.fullmatch(r"polars-disc: cannot write .*out': .*too large.*\n", job.stderr)
    assert read_file_bytes(tmp_path) == before


@pytest.mark.parametrize(
    "setup_code",
    [
        "write = _output._write_output_file\n"
        "_output._write_output_file = lambda *args: (write(*args), os.kill(os.getpid(), 9))",
        "rename = pathlib.Path.rename\n"
        "pathlib.Path.rename = lambda *args: (rename(*args), os.kill(os.getpid(), 9))",
    ],
    ids=["while writing", "between the renames"],
)
def test_killed_job_keeps_existing_output_and_can_be_rerun(input_directory, tmp_path, setup_code):
    augment_files(input_directory, tmp_path / "out")
    before = read_file_bytes(tmp_path / "out")
    assert run_job_in_subprocess(input_directory, setup_code).returncode == -signal.SIGKILL
    assert read_file_bytes(tmp_path / "out") in (before, {})
    with pytest.raises(disc.FileError, match="exists"):
        augment_files(input_directory, tmp_path / "out", "kind")
    assert read_file_bytes(tmp_path / "out") == before
    augment_files(input_directory, tmp_path / "out", "kind", overwrite=True)
    assert "size_mdlp" in read_dataset(tmp_path / "out")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "out"]


def test_hive_keys_keep_leading_zeros_and_apply_to_single_partition(tmp_path):
    for store, scale in (("007", 1), ("012", 100)):
        directory = tmp_path / "in" / "year=2021" / f"store={store}"
        directory.mkdir(parents=True)
        pl.DataFrame({"x": [scale, 3 * scale]}).write_parquet(directory / "a.parquet")
    model = augment_files(tmp_path / "in", tmp_path / "all.csv", by="store", methods=disc.KMeans(2))
    assert (tmp_path / "all.csv").read_text().splitlines()[:2] == [
        "x,year,store,x_kmeans",
        "1,2021,007,0",
    ]
    apply_files(tmp_path / "in/year=2021/store=007", tmp_path / "one", model)
    assert pl.read_parquet(tmp_path / "one/a.parquet").rows() == [(1, 0), (3, 1)]


def test_fit_files_accepts_file_with_all_null_column(tmp_path):
    for name, values in (("a", [None]), ("b", [1, 9]), ("c", [None])):
        pl.DataFrame({"x": values}).write_parquet(tmp_path / f"{name}.parquet")
    assert fit_files(tmp_path, methods=disc.KMeans(2)).cuts("x") == [5]


@pytest.mark.parametrize(
    ("pattern", "output", "is_rejected"),
    [
        ("*.parquet", "out.parquet", True),
        ("**/*.parquet", "out", True),
        ("*", "out", True),
        ("*.parquet", "out", False),
        ("a*.parquet", "out.parquet", False),
    ],
)
def test_augment_files_rejects_output_that_matches_input_glob(
    frame, tmp_path, pattern, output, is_rejected
):
    frame.write_parquet(tmp_path / "a.parquet")
    with pytest.raises(disc.FileError, match="inside the input") if is_rejected else nullcontext():
        augment_files(tmp_path / pattern, tmp_path / output)
    assert (tmp_path / output).exists() != is_rejected


def test_augment_files_reads_symlinked_file_once(input_directory, tmp_path):
    before = fit_files(input_directory, "kind", by="region")
    (input_directory / "latest").symlink_to("region=south")
    (input_directory / "region=north/again.parquet").symlink_to("part-0.parquet")
    (input_directory / "region=north/up").symlink_to("..")
    assert augment_files(input_directory, tmp_path / "out", "kind", by="region") == before
    assert read_dataset(tmp_path / "out").height == 300


@pytest.mark.parametrize("writer", ["polars", "pyarrow", "duckdb"])
def test_jobs_parse_hive_keys_of_each_writer(tmp_path, writer):
    noon = pl.Series([dt.datetime(2024, 1, day, 12) for day in (1, 1, 2, 2)])
    keys = {"year": [1, 1, 9, 9], "k": ["", "", None, None], "at": noon}
    keys["utc"] = noon.dt.replace_time_zone("UTC")
    rows = pl.DataFrame({"x": [1, 3, 10, 30], **keys})
    source = tmp_path / "in"
    if writer == "polars":
        rows.write_parquet(source, partition_by=list(keys))
    elif writer == "pyarrow":
        pq.write_to_dataset(rows.to_arrow(), source, list(keys))
    else:
        duckdb.sql("SET TimeZone = 'UTC'")
        duckdb.from_arrow(rows.to_arrow()).write_parquet(str(source), partition_by=list(keys))
    model = augment_files(source, tmp_path / "all.parquet", methods=disc.KMeans(2))
    assert list(model.schema) == ["x"]
    assert_frame_equal(pl.read_parquet(tmp_path / "all.parquet"), model.transform(rows))
    grouped = disc.fit(rows, by=list(keys), methods=disc.KMeans(2))
    apply_files(source, tmp_path / "grouped.parquet", grouped, max_unseen=0)
    assert_frame_equal(pl.read_parquet(tmp_path / "grouped.parquet"), grouped.transform(rows))


def test_overwrite_keeps_file_and_directory_modes(input_directory, tmp_path):
    file = tmp_path / "out.parquet"
    directory = tmp_path / "out"
    file.touch(0o600)
    directory.mkdir(0o700)
    augment_files(input_directory, file, overwrite=True)
    augment_files(input_directory, directory)
    nested_file = directory / "region=north/part-0.parquet"
    nested_file.chmod(0o640)
    augment_files(input_directory, directory, overwrite=True)
    modes = [path.stat().st_mode & 0o777 for path in (file, directory, nested_file)]
    assert modes == [0o600, 0o700, 0o640]


def test_augment_files_reads_many_files_with_alternating_schemas(tmp_path):
    for number in range(80):
        directory = tmp_path / "in" / f"k={number:02}"
        directory.mkdir(parents=True)
        rows = pl.DataFrame({"x": [number], "t": [[1] if number % 2 else None]})
        rows.write_parquet(directory / "a.parquet")
    augment_files(tmp_path / "in", tmp_path / "all.parquet", columns="x", methods=disc.KMeans(2))
    assert pl.read_parquet(tmp_path / "all.parquet").rows() == [
        (n, [1] if n % 2 else None, f"{n:02}", n >= 40) for n in range(80)
    ]


def test_apply_files_keeps_columns_named_like_temporary_columns(tmp_path):
    rows = pl.DataFrame({"__path": [1, 9], "__passthrough_0": [9, 1], "k": ["a", "b"]})
    rows.write_parquet(tmp_path / "in", partition_by="k")
    for path in (tmp_path / "in").rglob("*.parquet"):
        pl.read_parquet(path).drop("k").write_parquet(path)
    model = disc.fit(rows, methods=disc.KMeans(2))
    apply_files(tmp_path / "in", tmp_path / "out.parquet", model)
    assert_frame_equal(pl.read_parquet(tmp_path / "out.parquet"), model.transform(rows))
