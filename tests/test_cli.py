import csv
import dataclasses
import datetime as dt
import os
import pty
import subprocess
import sys
import termios
from contextlib import suppress
from typing import NamedTuple
from unittest.mock import patch

import click
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_disc as disc
from polars_disc._cli import commands
from polars_disc._cli.values import format_methods_help, parse_method
from polars_disc._fit.config import FitOptions
from polars_disc.methods import METHODS


class CommandResult(NamedTuple):
    status: int
    stdout: str
    stderr: str


@pytest.fixture
def run_command(frame, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    frame.write_parquet("in.parquet")
    disc.fit(frame, "kind").save("bins.json")

    def run_command(line):
        status = commands.main(line.split())
        return CommandResult(status, *capsys.readouterr())

    return run_command


def test_fit_then_apply_equals_augment_and_prints_nothing_in_pipe(run_command, frame):
    options = "-t kind -m mdlp -m kmeans:bins=3 -c size -c age --by region --weights noise"
    options += " --special age=20 --missing bin --round-cuts --encode center --replace"
    assert run_command(f"fit in.parquet --model new/bins.json {options}") == (0, "", "")
    assert run_command("apply in.parquet applied.parquet --model new/bins.json") == (0, "", "")
    assert run_command(f"augment in.parquet out.parquet {options}") == (0, "", "")
    expected = disc.augment(
        frame,
        "kind",
        methods=["mdlp", disc.KMeans(3)],
        columns=["size", "age"],
        by="region",
        weights="noise",
        special={"age": 20},
        missing="bin",
        round_cuts=True,
        encode="center",
        replace=True,
    )
    assert_frame_equal(pl.read_parquet("applied.parquet"), expected)
    assert_frame_equal(pl.read_parquet("out.parquet"), expected)


def test_show_prints_model_and_table(run_command):
    model = disc.load("bins.json")
    assert run_command("show bins.json") == (0, f"{model}\n", "")
    assert run_command("show bins.json --table").stdout == model.table().write_csv()


def test_show_sql_report_and_drift_match_model_methods(run_command, frame, tmp_path):
    model = disc.load("bins.json")
    assert run_command("show bins.json --sql sqlite").stdout == model.to_sql("sqlite") + "\n"
    assert run_command("report bins.json page.html") == (0, "", "")
    assert "When size" in (tmp_path / "page.html").read_text("utf-8")
    frame.head(99).write_csv("new.csv")
    assert (
        run_command("drift new.csv --model bins.json").stdout
        == model.drift(frame.head(99)).write_csv()
    )


def test_report_with_csv_holdout_equals_model_report(run_command, tmp_path):
    rows = pl.DataFrame({"x": range(90), "y": ["1"] * 40 + ["2"] * 40 + ["3+"] * 10, "w": 2})
    model = disc.fit(rows, "y", columns="x")
    model.save("y.json")
    rows[:80].rename(str.upper).write_csv("new.csv", separator=";")
    model.report("expected.html", holdout=rows[:80], weights="w", weight_type="frequency")
    command = "report y.json page.html --holdout new.csv --weights w"
    assert "pass --weight-type 'frequency' if" in run_command(command).stderr
    assert run_command(f"{command} --weight-type frequency") == (0, "", "")
    assert (tmp_path / "page.html").read_bytes() == (tmp_path / "expected.html").read_bytes()
    assert (
        "holds the input"
        in run_command("report y.json new.csv --holdout new.csv --overwrite").stderr
    )
    assert "give a holdout" in run_command("report y.json other.html --weights w").stderr


def test_drift_prints_group_keys_as_json(run_command):
    run_command("fit in.parquet --model groups.json --by region")
    printed = pl.read_csv(run_command("drift in.parquet --model groups.json").stdout.encode())
    assert '{"region":"north"}' in printed["group"]


def test_compare_prints_result_of_compare_function(run_command, frame):
    expected = disc.compare(frame, "kind", recipes="mdlp", estimators="linear", folds=3)
    assert (
        run_command("compare in.parquet -t kind -r mdlp -e linear --folds 3").stdout
        == expected.write_csv()
    )


def test_fit_command_has_flag_for_every_keyword():
    flags = {parameter.name for parameter in commands.fit.params}
    assert FitOptions.__annotations__.keys() - flags == {"executor"}


def test_methods_help_parses_to_default_methods():
    for line in format_methods_help().replace("[...]", "[1]").split():
        method = parse_method(line)
        required_arguments = [[1]] if "[1]" in line else []
        assert method == METHODS[method.name](*required_arguments)
        assert line.count("=") == len(dataclasses.fields(method))


@pytest.mark.parametrize(
    ("text", "method"),
    [
        ("UR-CAIM:max-bins=3", disc.URCAIM(max_bins=3)),
        ("dmiat:min_lift=[2, 3],alpha=none", disc.DMIAT(min_lift=(2, 3), alpha=None)),
        ("fixed:cuts=[-1.5,2024-01-31]", disc.Fixed([-1.5, dt.date(2024, 1, 31)])),
        ("fixed:cuts=[09:30,90s]", disc.Fixed([dt.time(9, 30), dt.timedelta(seconds=90)])),
    ],
)
def test_parse_method_parses_names_and_options(text, method):
    assert parse_method(text) == method


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("augment none.parquet out", "no file matches 'none.parquet'"),
        ("augment in.parquet", "Missing argument 'OUT'"),
        ("augment in.parquet in.parquet --overwrite", "never replaced"),
        ("augment in.parquet out -t knd", "did you mean 'kind'?"),
        ("augment in.parquet out -t size -m mdlp", "or pass --task 'classification'"),
        (
            "augment in.parquet out --by region --encode onehot",
            "'onehot' cannot be used with --by",
        ),
        ("augment in.parquet out --event a", "--event needs a target"),
        ("augment in.parquet out -m kmeans:3", "write it like kmeans:bins=4"),
        ("augment in.parquet out -m kmeans:k=3", "kmeans has no option 'k'; it takes bins"),
        ("augment in.parquet out -m kmeans:bins=x", "bins must be an integer"),
        ("augment in.parquet out -m fixed:cuts=[nan]", "nan"),
        ("augment in.parquet out -t kind -m mdlp --encode label --folds ²", "of folds '²'"),
        ("augment in.parquet out -m fixed", "fixed requires the option 'cuts'"),
        ("augment in.parquet out --encode hot", "'hot' is not one of"),
        ("augment in.parquet out.csv --encode bounds", "a CSV file cannot hold 'size_kmeans'"),
        (
            "augment in.parquet out --special 1 --special age=2",
            "for every special code or for none",
        ),
        ("augment in.parquet out --max-candidates 1", "--max-candidates must be"),
        ("augment in.parquet bins.json/out", "bins.json"),
        ("fit in.parquet --model bins.json", "exists; pass --overwrite to replace it"),
        ("fit in.parquet --model in.parquet --overwrite", "never replaced"),
        ("apply in.parquet out --model in.parquet", "is not a model"),
        ("apply in.parquet bins.json --model bins.json --overwrite", "never replaced"),
        ("augment in.parquet out.json", "name a directory, or a .parquet"),
        ("augment in.parquet s3://bucket/out.parquet", "scan_parquet, and write with sink_parquet"),
        ("augment s3://bucket/in.parquet out", "is a URL"),
        ("fit in.parquet --model gs://bucket/bins.json", "is a URL"),
        (
            "apply in.parquet out --model bins.json --max-unseen 5",
            "--max-unseen must be a fraction",
        ),
        ("show none.json", "cannot read 'none.json'"),
        ("shw", "No such command"),
    ],
)
def test_user_error_prints_one_line_and_changes_no_file(run_command, tmp_path, line, message):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, output, error = run_command(line)
    assert status > 0
    assert output == ""
    assert error.count("\n") == 1
    assert message in error
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("name", ["sort by=date", "a max_unseen b", "set overwrite=True"])
def test_error_prints_column_name_unchanged(run_command, capsys, name):
    assert commands.main(["augment", "in.parquet", "out", "-c", name]) == 1
    assert f"no column {name!r}" in capsys.readouterr().err


NUMERIC_OPTIONS = [
    (name, option.opts[0])
    for name, command in commands.cli.commands.items()
    for option in command.params
    if isinstance(option.type, click.types.IntParamType | click.types.FloatParamType)
]
VALID_ARGUMENTS = {
    "augment": "in.parquet out",
    "fit": "in.parquet --model out",
    "scorecard": "in.parquet -t region --event north --model out",
    "apply": "in.parquet out --model bins.json",
    "show": "bins.json",
    "report": "bins.json out --holdout in.parquet",
    "drift": "in.parquet --model bins.json",
    "compare": "in.parquet -t kind",
}


@pytest.mark.parametrize("value", ["nan", "inf", "-1000000000000"])
@pytest.mark.parametrize(("command", "flag"), NUMERIC_OPTIONS)
def test_numeric_option_rejects_non_finite_or_out_of_range_value(run_command, command, flag, value):
    status, output, error = run_command(f"{command} {VALID_ARGUMENTS[command]} {flag} {value}")
    assert status > 0
    assert output == ""
    assert flag in error


def test_augment_shows_progress_on_terminal(run_command):
    reader_fd, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    command = [sys.executable, "-m", "polars_disc", "augment", "in.parquet", "out", "-t", "kind"]
    subprocess.run(command, stderr=terminal, check=True)
    os.close(terminal)
    terminal_output = b""
    with suppress(OSError):  # How Linux says that the terminal has closed.
        while chunk := os.read(reader_fd, 4096):
            terminal_output += chunk
    os.close(reader_fd)
    assert all(word in terminal_output for word in (b"fitting", b"writing", b"Wrote out"))


def test_augment_prints_skipped_columns(run_command):
    note = "polars-disc: columns not binned: 'region'\n"
    assert run_command("augment in.parquet out -t kind") == (0, "", note)


def test_apply_and_drift_report_unseen_keys_and_enforce_max_unseen(run_command, frame, tmp_path):
    disc.fit(frame, by="region").save("groups.json")
    changed = pl.when(pl.int_range(pl.len()) < 75).then(pl.lit("North")).otherwise("region")
    frame.with_columns(region=changed).write_csv("new.csv")
    apply_line = "apply new.csv out.csv --model groups.json"
    drift_line = "drift new.csv --model groups.json"
    for command in (apply_line, drift_line):
        status, _, error = run_command(f"{command} --max-unseen 0.2")
        assert (status, error.count("\n")) == (1, 1)
        assert "25% of the rows have a group key" in error
        assert "more than --max-unseen 0.2 allows" in error
    assert not (tmp_path / "out.csv").exists()
    for command in (f"{apply_line} --max-unseen 0.25", drift_line):
        status, _, error = run_command(command)
        assert status == 0
        assert "25% of the rows have a group key" in error


def test_drift_enforces_max_psi(run_command, frame):
    frame.with_columns(pl.col("size") + 2).write_parquet("shifted.parquet")
    frame.clear().write_parquet("empty.parquet")
    status, _, error = run_command("drift in.parquet --model bins.json --max-psi 0.25")
    assert (status, error) == (0, "")
    status, table, error = run_command("drift shifted.parquet --model bins.json --max-psi 0.25")
    assert (status, table) == (1, run_command("drift shifted.parquet --model bins.json").stdout)
    assert "the PSI of 'size' is" in error
    assert (
        "no rows to compare"
        in run_command("drift empty.parquet --model bins.json --max-psi 9").stderr
    )


@pytest.mark.parametrize("command", ["show odd.json --table", "drift odd.parquet --model odd.json"])
def test_csv_output_escapes_spreadsheet_formulas(run_command, command):
    rows = pl.DataFrame({name: [-9, -1] for name in ("=1+1", "@a", "-a", "+a", "-1")})
    rows.write_parquet("odd.parquet")
    disc.fit(rows, methods=disc.KMeans(2)).save("odd.json")
    names = {row["column"] for row in csv.DictReader(run_command(command).stdout.splitlines())}
    assert names == {"'=1+1", "'@a", "'-a", "'+a", "-1"}


def test_show_prints_utf8_despite_legacy_encoding(tmp_path):
    disc.fit(pl.DataFrame({"ΔT": [1, 9]})).save(tmp_path / "bins.json")
    command = [sys.executable, "-m", "polars_disc", "show", tmp_path / "bins.json"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert "ΔT" in subprocess.check_output(command, env=environment).decode()


def test_main_does_not_expand_glob_on_windows(run_command):
    with (
        patch("click.core.os", wraps=os) as mock_os,
        patch("click.core._expand_args", return_value=["expanded"]),
        patch("sys.argv", ["polars-disc", "fit", "*.parquet", "--model", "new.json"]),
    ):
        mock_os.name = "nt"
        mock_os.environ = os.environ
        assert commands.main() == 0


def test_fit_accepts_event_and_level_methods_by_column(run_command, frame):
    rows = frame.with_columns(
        zip=pl.format("0{}", pl.col("age") // 20), ill=(pl.col("kind") == "b").cast(pl.Int8)
    ).drop("kind", "noise")
    rows.write_csv("in.csv")
    methods = "-m zip=merge_levels -m region=fixed_levels:groups=[[north,'1'],east] -m mdlp"
    assert run_command(f"fit in.csv -t ill --event 0 --model m.json {methods}").status == 0
    fixed_levels = disc.FixedLevels([["north", "1"], "east"])
    by_column = {"zip": "merge_levels", "region": fixed_levels, ("size", "age"): "mdlp"}
    assert disc.load("m.json") == disc.fit(rows, "ill", event=0, methods=by_column)
    rows.with_columns(pl.col("region").str.to_uppercase()).write_csv("new.csv")
    status, _, error = run_command("apply new.csv out.csv --model m.json --max-unseen 0.5")
    assert status == 1
    assert "100% of the rows" in error


def test_augment_requires_folds_to_be_column(run_command, frame):
    rows = frame.select("size", y=pl.col("kind") == "c", fold=pl.int_range(pl.len()) % 3)
    rows.write_parquet("folds.parquet")
    line = "augment folds.parquet out.parquet -t y -m mdlp --encode woe --folds"
    assert "name it with --folds 'fold'" in run_command(f"{line} 5").stderr
    assert run_command(f"{line} fold").status == 0
    expected = disc.augment(rows, "y", methods="mdlp", encode="woe", folds="fold")
    assert pl.read_parquet("out.parquet").equals(expected)


def test_apply_overrides_saved_encoding(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = pl.DataFrame({"x": [1, 9]})
    rows.write_parquet("in.parquet")
    disc.fit(rows, methods=disc.Fixed([5])).with_labels("x", ["low", "high"]).save("m.json")
    arguments = ["apply", "in.parquet", "out.csv", "--model=m.json", "--encode=label"]
    assert commands.main(arguments) == 0
    assert pl.read_csv("out.csv")["x_fixed"].to_list() == ["low", "high"]
