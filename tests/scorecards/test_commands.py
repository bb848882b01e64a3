"""Fitting, applying and inspecting a scorecard on the command line."""

import io
from pathlib import Path
from typing import NamedTuple

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_disc as disc
from polars_disc._cli.commands import main


class CommandResult(NamedTuple):
    exit_status: int
    stdout: str
    stderr: str


SILENT_SUCCESS = CommandResult(exit_status=0, stdout="", stderr="")


@pytest.fixture
def run_command(loans, holdout, scorecard, tmp_path, monkeypatch, capsys):
    """A function that runs a command line in a directory with data files and saved models."""
    monkeypatch.chdir(tmp_path)
    loans.write_csv("loans.csv", separator=";")
    holdout.write_csv("holdout.csv")
    holdout.write_parquet("holdout.parquet")
    scorecard.save("card.json")
    scorecard.bins.save("bins.json")

    def run_command(command_line):
        exit_status = main(command_line.split())
        return CommandResult(exit_status, *capsys.readouterr())

    return run_command


@pytest.mark.parametrize(
    "flags", ["--event bad --special age=-999", "--bins bins.json", "--bins card.json"]
)
def test_scorecard_command_matches_scorecard_function(run_command, scorecard, flags):
    result = run_command(f"scorecard loans.csv -t status --model new/card.json {flags}")
    assert result == SILENT_SUCCESS
    columns = ["column", "count", "points"]
    assert_frame_equal(disc.load("new/card.json").table()[columns], scorecard.table()[columns])


def test_scorecard_command_forwards_every_option(run_command, holdout):
    flags = "-c age -c job -c owns --weights noise --min-iv 0.2 --points 500 --odds 9 --pdo 40"
    result = run_command(
        f"scorecard holdout.parquet -t status --event bad --model new.json {flags}"
    )
    assert result.exit_status == 0
    options = {"weights": "noise", "min_iv": 0.2, "points": 500, "odds": 9, "pdo": 40}
    columns = ["age", "job", "owns"]
    expected = disc.scorecard(holdout, "status", event="bad", columns=columns, **options)
    assert_frame_equal(disc.load("new.json").table(), expected.table())


def test_scorecard_command_warns_of_target_leakage(run_command, loans):
    loans.with_columns(recovered=pl.col("status") == "bad").write_parquet("leaky.parquet")
    result = run_command("scorecard leaky.parquet -t status --event bad --model new.json")
    assert "'recovered' is so strong" in result.stderr


@pytest.mark.parametrize("source", ["holdout.csv", "holdout.parquet"])
@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
def test_apply_command_matches_transform(run_command, scorecard, holdout, source, output):
    result = run_command(f"apply {source} {output} --model card.json --reasons 2 --prefix c_")
    assert result == SILENT_SUCCESS
    written = pl.read_csv(output) if output.endswith("csv") else pl.read_parquet(output)
    expected = scorecard.transform(holdout, reasons=2, prefix="c_")[:, -4:]
    assert_frame_equal(written[:, -4:].cast(expected.schema), expected)


def test_show_command_prints_text_sql_and_tables(run_command, scorecard):
    assert run_command("show card.json").stdout == f"{scorecard}\n"
    sql = scorecard.to_sql("sqlite", reasons=2)
    assert run_command("show card.json --sql sqlite --reasons 2").stdout == f"{sql}\n"
    assert run_command("show card.json --table").stdout == scorecard.table().write_csv()
    assert run_command("show card.json --summary").stdout == scorecard.summary().write_csv()


def test_drift_command_prints_the_table_and_checks_max_psi(run_command, scorecard, holdout):
    result = run_command("drift holdout.csv --model card.json --max-psi 0.25")
    assert result.exit_status == 0
    assert_frame_equal(pl.read_csv(io.StringIO(result.stdout)), scorecard.drift(holdout))

    holdout.with_columns(pl.col("income") - 2).write_parquet("shifted.parquet")
    result = run_command("drift shifted.parquet --model card.json --max-psi 0.25")
    assert "PSI of 'income'" in result.stderr


def test_report_command_writes_the_holdout_metrics(run_command, scorecard, holdout):
    assert run_command("report card.json card.html --holdout holdout.csv") == SILENT_SUCCESS
    auc = scorecard.evaluate(holdout)["auc"].item()
    assert f"<td>{auc:.3f}</td>" in Path("card.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("scorecard loans.csv -t job --model new.json", "two classes"),
        ("scorecard loans.csv -t status --event bad --model new.json --min-iv 9", "lower --min-iv"),
        ("scorecard loans.csv -t status --model card.json", "--overwrite"),
        ("apply loans.csv new.csv --model bins.json --reasons 1", "needs a scorecard"),
        ("report card.json new.html --weights noise", "give a holdout"),
        ("report card.json holdout.csv --holdout holdout.csv --overwrite", "holdout.csv"),
    ],
)
def test_invalid_command_prints_one_line_and_writes_no_file(run_command, command_line, message):
    original_files = {path: path.read_bytes() for path in Path().iterdir()}
    result = run_command(command_line)
    assert result.exit_status == 1
    assert result.stderr.count("\n") == 1
    assert message in result.stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == original_files
