"""A real Dask cluster of two worker processes, on loopback."""

import os
import signal
import time
from concurrent.futures import Executor
from contextlib import suppress
from unittest.mock import patch

import polars as pl
import pytest
from distributed import Client, LocalCluster

import polars_disc as disc
from polars_disc._cli.commands import main
from polars_disc._counting.partitioned_frame import run_tasks
from polars_disc.batch import augment_files


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            env={"POLARS_MAX_THREADS": "1"},
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


class WorkerKillingExecutor(Executor):
    """Kills the worker after the first call of each of `task_names`, before it reports."""

    def __init__(self, executor, marker_directory, task_names):
        self.executor = executor
        self.marker_directory = marker_directory
        self.task_names = task_names

    def submit(self, task, *arguments):
        task_name = getattr(task, "func", task).__name__
        if task_name not in self.task_names:
            return self.executor.submit(task, *arguments)
        marker_path = self.marker_directory / task_name

        def run_and_kill_worker():
            result = task(*arguments)
            with suppress(FileExistsError):
                marker_path.touch(exist_ok=False)
                os.kill(os.getpid(), signal.SIGKILL)
            return result

        return self.executor.submit(run_and_kill_worker)


def read_directory(directory):
    return pl.read_parquet(directory / "**/*.parquet")


def test_augment_files_gives_same_result_when_workers_die(client, input_directory, tmp_path):
    options = {"by": "region", "max_candidates": 32, "columns": ["size", "age"]}
    task_names = ["_count_partition", "_write_output_file"]
    executor = WorkerKillingExecutor(client.get_executor(pure=False), tmp_path, task_names)
    cluster_model = augment_files(
        input_directory, tmp_path / "cluster", "kind", executor=executor, **options
    )
    assert all((tmp_path / name).exists() for name in task_names), "no worker was killed"
    assert cluster_model == augment_files(input_directory, tmp_path / "serial", "kind", **options)
    assert read_directory(tmp_path / "cluster").equals(read_directory(tmp_path / "serial"))
    assert len([file for file in (tmp_path / "cluster").rglob("*") if file.is_file()]) == 6


def test_fit_command_on_cluster_rereads_changed_file(client, frame, tmp_path):
    source = tmp_path / "in.csv"
    model_path = tmp_path / "bins.json"
    command = ["fit", str(source), "-t", "kind", "--model", str(model_path), "--overwrite"]
    for rows in (frame, frame.head(100)):
        rows.write_csv(source)
        assert main([*command, "--scheduler", client.scheduler.address]) == 0
        assert disc.load(model_path) == disc.fit(rows, "kind")


def test_fit_of_frame_on_cluster_equals_serial_fit(client, frame):
    for rows in (frame, frame.lazy()):
        model = disc.fit(
            rows,
            "noise",
            weights="age",
            weight_type="frequency",
            executor=client.get_executor(pure=False),
        )
        expected = disc.fit(frame, "noise", weights="age", weight_type="frequency")
        assert model.cuts("size") == expected.cuts("size")


def test_run_tasks_waits_for_running_tasks_before_raising(client, tmp_path):
    def run_task(should_fail):
        if should_fail:
            raise OSError("the disk is full")
        time.sleep(0.5)
        (tmp_path / "ended").touch()

    with pytest.raises(OSError, match="the disk is full"):
        list(run_tasks(client.get_executor(pure=False), run_task, [True, False]))
    assert (tmp_path / "ended").exists()


def test_augment_command_prints_one_line_when_task_kills_every_worker(
    client, input_directory, tmp_path, capsys
):
    def kill_worker(*_):
        os.kill(os.getpid(), signal.SIGKILL)

    file = input_directory / "region=north/part-0.parquet"
    address = client.scheduler.address
    with (
        patch("polars_disc.batch._output._write_output_file", kill_worker),
        patch.object(client.cluster.scheduler, "allowed_failures", 0),
    ):
        assert main(["augment", str(file), str(tmp_path / "out"), "--scheduler", address]) == 1
    [line] = [line for line in capsys.readouterr().err.splitlines() if "polars-disc:" in line]
    assert "every worker that tried one of the tasks died" in line
    assert list(tmp_path.iterdir()) == [input_directory]
