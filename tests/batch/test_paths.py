"""Which files a job reads, and where it may write."""

import errno
import glob
import os
import re
from pathlib import Path

import polars as pl
import pytest

import polars_disc as disc
from polars_disc._cli.commands import main
from polars_disc._io.discovery import list_files
from polars_disc.batch import apply_files, fit_files

ROWS = pl.DataFrame({"x": [1, 9]})
MODEL = disc.fit(ROWS, methods=disc.KMeans(2))
TABLE_MARKERS = [
    ("Delta Lake", "_delta_log/00000000000000000000.json"),
    ("Hudi", ".hoodie/hoodie.properties"),
    ("Iceberg", "metadata/v1.metadata.json"),
    ("Iceberg", "metadata/00001-5f2c-41aa.gz.metadata.json"),
]


@pytest.fixture(autouse=True)
def _change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def create_files(*names):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".parquet":
            ROWS.write_parquet(path)
        else:
            ROWS.write_csv(path)


def read_tree():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize(("format_name", "marker"), TABLE_MARKERS)
@pytest.mark.parametrize(
    "source",
    [
        "lake/t",
        "lake",
        "lake/*/**/*.parquet",
        "lake/t/data/day=1",
        "lake/t/data/day=1/a.parquet",
        "directory_link",
        "file_link.parquet",
    ],
)
def test_apply_rejects_input_in_table(format_name, marker, source):
    create_files("lake/t/data/day=1/a.parquet", f"lake/t/{marker}")
    Path("directory_link").symlink_to("lake/t/data")
    Path("file_link.parquet").symlink_to("lake/t/data/day=1/a.parquet")
    with pytest.raises(disc.FileError, match=f"cannot read the {format_name} table '.*lake/t'"):
        apply_files(source, "out", MODEL)


@pytest.mark.parametrize(("format_name", "marker"), TABLE_MARKERS)
@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("output", ["lake", "lake/t", "lake/t/day=1", "lake/t/day=2/new.parquet"])
def test_apply_rejects_output_in_table(format_name, marker, overwrite, output):
    create_files("in.parquet", "lake/t/day=1/a.parquet", f"lake/t/{marker}")
    before = read_tree()
    with pytest.raises(disc.FileError, match=f"cannot write to the {format_name} table"):
        apply_files("in.parquet", output, MODEL, overwrite=overwrite)
    assert read_tree() == before


def test_list_files_accepts_plain_files_beside_table_or_metadata_directory():
    create_files("in/a.parquet", "in/metadata/sales.metadata.json", "t/_delta_log/0.json")
    assert list_files("in").paths == [Path("in/a.parquet").absolute()]


def deny_access(monkeypatch, directory):
    """Simulate mode 000, which does not restrict the root user."""
    directory = Path(directory).absolute()

    def wrap(function, is_denied):
        def call(path, *arguments, **keywords):
            if not isinstance(path, int) and is_denied(Path(path).absolute()):
                raise PermissionError(errno.EACCES, "Permission denied", os.fspath(path))
            return function(path, *arguments, **keywords)

        return call

    monkeypatch.setattr(os, "scandir", wrap(os.scandir, lambda path: path == directory))
    for name in ("stat", "lstat"):
        wrapped = wrap(getattr(os, name), lambda path: directory in path.parents)
        monkeypatch.setattr(os, name, wrapped)


@pytest.mark.parametrize("source", ["in", "in/*", "in/*/*.parquet", "in/*/a.parquet", "**/a.*"])
def test_fit_rejects_unreadable_directory(monkeypatch, source):
    create_files("in/one/a.parquet", "in/two/a.parquet")
    deny_access(monkeypatch, "in/two")
    with pytest.raises(disc.FileError, match=r"cannot read '.*in/two.*Permission denied"):
        fit_files(source)


@pytest.mark.parametrize(
    ("source", "unreadable"),
    [("in/o*/*.parquet", "two"), ("in", "_temporary"), ("in/*/*.parquet", "lost+found")],
)
def test_list_files_ignores_unreadable_directory_outside_input(monkeypatch, source, unreadable):
    create_files("in/one/a.parquet", f"in/{unreadable}/a.parquet")
    deny_access(monkeypatch, f"in/{unreadable}")
    assert list_files(source).paths == [Path("in/one/a.parquet").absolute()]


def test_fit_rejects_broken_link_to_partition():
    create_files("in/day=1/a.parquet")
    Path("in/day=2").symlink_to("../unmounted")
    with pytest.raises(disc.FileError, match=r"cannot read '.*day=2'"):
        fit_files("in/*/*.parquet")


@pytest.mark.parametrize(
    "pattern", ["*.csv", "*/*.csv", "**/*.csv", "**/b/?.csv", "[ab]/**/x.csv", "*/b/x.csv"]
)
def test_list_files_matches_like_standard_glob(pattern):
    create_files(
        "x.csv", "a/x.csv", "a/b/x.csv", "a/b/yy.csv", "b/x.csv", "c/d/b/x.csv", ".e/x.csv"
    )
    matches = glob.glob(pattern, recursive=True)  # noqa: PTH207
    assert list_files(pattern).paths == sorted(Path(name).absolute() for name in matches)


@pytest.mark.parametrize(
    ("source", "output", "message"),
    [
        ("real/in", "mount/in", "is or holds the input"),
        ("mount/in", "real", "is or holds the input"),
        ("real/in/a.parquet", "mount/in/a.parquet", "is or holds the input"),
        ("real/in", "mount/in/new", "inside the input"),
    ],
)
def test_apply_rejects_output_that_is_bind_mount_of_input(monkeypatch, source, output, message):
    create_files("real/in/a.parquet")
    # A link that resolve() does not follow behaves like a bind mount.
    Path("mount").symlink_to("real")
    monkeypatch.setattr(Path, "resolve", Path.absolute)
    before = read_tree()
    with pytest.raises(disc.FileError, match=message):
        apply_files(source, output, MODEL, overwrite=True)
    assert read_tree() == before


def test_apply_rejects_output_directory_that_contains_input_under_another_name():
    create_files("in/a.parquet")
    Path("out/mounted").mkdir(parents=True)
    Path("out/mounted/b.parquet").hardlink_to("in/a.parquet")
    with pytest.raises(disc.FileError, match="is or holds the input"):
        apply_files("in", "out", MODEL, overwrite=True)


@pytest.mark.parametrize("source", ["in/day=2/*.parquet", "in/day=2", "in/day=2/a.parquet"])
def test_existing_output_error_names_deleted_files_and_partition_directory(capsys, source):
    create_files("in/day=2/a.parquet", "out/day=1/a.parquet")
    MODEL.save("model.json")
    assert main(["apply", source, "out", "--model", "model.json"]) > 0
    error = capsys.readouterr().err
    assert "--overwrite would delete 1 file(s)" in error
    assert "'day=1/a.parquet'" in error
    [suggested_output] = re.findall("to add a partition, write to '(.*)'", error)
    apply_files(source, suggested_output, MODEL)
    assert sorted(map(str, Path("out").glob("*/*"))) == [
        "out/day=1/a.parquet",
        "out/day=2/a.parquet",
    ]


@pytest.mark.parametrize(
    ("source", "output", "hint"),
    [
        ("in/y=1/*/*.parquet", "out/y=1", r"once for each, such as from .* to 'out/y=1/d=2'$"),
        ("in/y=1/d=2", "out/y=1", r"write to 'out/y=1/d=2'$"),
        ("in/y=1/d=2", "out", r"write to 'out/y=1/d=2'$"),
        ("flat.parquet", "out", "to keep them, write to another directory$"),
    ],
)
def test_existing_output_hint_fits_input_layout(source, output, hint):
    create_files("in/y=1/d=2/a.parquet", "out/y=1/d=1/a.parquet", "flat.parquet")
    with pytest.raises(disc.FileError, match=hint):
        apply_files(source, output, MODEL)


def test_name_with_leading_tilde_is_read_and_written():
    create_files("~$data.csv")
    apply_files("~$data.csv", "~$out.csv", MODEL)
    MODEL.save("~model.json")
    assert pl.read_csv(Path("~$out.csv").read_bytes())["x_kmeans"].to_list() == [0, 1]
    assert disc.load("~model.json") == MODEL


def test_list_files_skips_office_lock_file():
    create_files("in/data.csv", "in/~$data.csv", "in/~$book.xlsx")
    assert list_files("in").paths == [Path("in/data.csv").absolute()]


@pytest.mark.parametrize("output", ["表" * 76 + ".parquet", "表" * 85, "a" * 255], ids=len)
def test_apply_writes_and_replaces_output_with_long_name(output):
    create_files("in.parquet")
    apply_files("in.parquet", output, MODEL)
    apply_files("in.parquet", output, MODEL, overwrite=True)
    assert pl.read_parquet(output).equals(MODEL.transform(ROWS))
