"""Importing and calling the package leaves the global state of the process unchanged."""

import csv
import decimal
import logging
import os
import signal
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from threadpoolctl import threadpool_info

import polars_disc as disc
from polars_disc._cli.commands import main
from polars_disc.batch import apply_files, augment_files, fit_files, scorecard_files
from polars_disc.scorecards import _regression
from polars_disc.sklearn import Augmenter
from tests.scorecards.conftest import make_loans

IMPORT_EVERY_MODULE = """
import importlib, pkgutil, sys, threading, tracemalloc
import polars, psutil

def import_every_module():
    import polars_disc
    for module in pkgutil.walk_packages(polars_disc.__path__, "polars_disc."):
        if module.name != "polars_disc.__main__":
            importlib.import_module(module.name)

# Every Polars operation constructs a Series, a DataFrame or a LazyFrame.
polars_calls = []

def record_call(code, offset):
    polars_calls.append(code.co_qualname)

monitoring = sys.monitoring
monitoring.use_tool_id(monitoring.PROFILER_ID, "test")
monitoring.register_callback(monitoring.PROFILER_ID, monitoring.events.PY_START, record_call)
for frame_type in (polars.Series, polars.DataFrame, polars.LazyFrame):
    for constructor in (frame_type.__init__, *(
        getattr(frame_type, name).__func__
        for name in ("_from_pyseries", "_from_pydf", "_from_pyldf") if hasattr(frame_type, name)
    )):
        monitoring.set_local_events(
            monitoring.PROFILER_ID, constructor.__code__, monitoring.events.PY_START
        )
import_every_module()
assert not polars_calls, polars_calls
assert threading.active_count() == 1, threading.enumerate()

# Import again with the dependencies loaded, because their threads and allocations are not ours.
for name in [name for name in sys.modules if name.startswith("polars_disc")]:
    del sys.modules[name]
thread_count = psutil.Process().num_threads()
tracemalloc.start()
import_every_module()
assert psutil.Process().num_threads() == thread_count
current_bytes, peak_bytes = tracemalloc.get_traced_memory()
assert peak_bytes - current_bytes < 8_000_000, peak_bytes - current_bytes

polars.Series([1])
assert polars_calls, "the monitor does not detect Polars operations"
"""

FIT_IN_DEFAULT_PROCESS_POOL = """
from concurrent.futures import ProcessPoolExecutor
import polars as pl
import polars_disc as disc

def run_query():
    return pl.LazyFrame({"x": [1, 2]}).group_by("x").len().collect().height

if __name__ == "__main__":
    frame = pl.DataFrame({"x": [1, 2, 8, 9]})
    with ProcessPoolExecutor(2) as pool:
        assert pool.submit(run_query).result() == 2
        assert disc.fit(frame, methods=disc.KMeans(2), executor=pool).cuts("x") == [5]
"""

USE_NAMESPACES = """
import polars as pl
import polars_disc

polars_disc.__version__  # A lazy import runs at the first use of its name.
frame = pl.DataFrame({"x": [1, 9]})
assert frame.select(pl.col("x").disc.equal_width(2))["x"].to_list() == [0, 1]
assert frame.disc.fit(methods=polars_disc.KMeans(2)).cuts("x") == [5]
assert frame.lazy().disc.fit(methods=polars_disc.KMeans(2)).cuts("x") == [5]
"""

IMPORT_PACKAGE = """
import sys
import polars_disc

loaded = {"altair", "msgspec", "pyarrow", "scipy", "sklearn", "sqlglot"} & sys.modules.keys()
assert not loaded, loaded
"""


def run_script(source, directory, *python_options):
    script = directory / "script.py"
    script.write_text(source)
    environment = os.environ | {"PYTHONPATH": str(Path(disc.__file__).parents[1])}
    command = [sys.executable, *python_options, script]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=180)


def test_import_starts_no_thread_and_runs_no_polars_operation(tmp_path):
    result = run_script(IMPORT_EVERY_MODULE, tmp_path)
    assert result.returncode == 0, result.stderr


def test_import_loads_no_lazy_dependency(tmp_path):
    result = run_script(IMPORT_PACKAGE, tmp_path)
    assert result.returncode == 0, result.stderr


def test_fit_finishes_in_a_process_pool_with_the_default_start_method(tmp_path):
    result = run_script(FIT_IN_DEFAULT_PROCESS_POOL, tmp_path)
    assert result.returncode == 0, result.stderr


def test_import_registers_namespaces_when_all_imports_are_lazy(tmp_path):
    result = run_script(USE_NAMESPACES, tmp_path, "-X", "lazy_imports=all")
    assert result.returncode == 0, result.stderr


def get_blas_thread_counts():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


def get_process_state():
    loggers = [logging.getLogger(), logging.getLogger("polars_disc")]
    return {
        "BLAS threads": get_blas_thread_counts(),
        "warning filters": list(warnings.filters),
        "csv field size limit": csv.field_size_limit(),
        "NumPy errors": np.geterr(),
        "NumPy printing": np.get_printoptions(),
        "decimal context": repr(decimal.getcontext()),
        "logging": [(logger.level, logger.propagate, list(logger.handlers)) for logger in loggers],
        "environment": dict(os.environ),
        "signal handlers": {number: signal.getsignal(number) for number in signal.valid_signals()},
        "Polars configuration": pl.Config.state(),
    }


def run_file_jobs(frame):
    model = fit_files("loans.csv", "status")
    apply_files("loans.csv", "applied.csv", model)
    augment_files("loans.csv", "augmented.parquet", "status")
    scorecard_files("loans.csv", "status", event="bad")


def run_command(frame):
    assert main(["fit", "loans.csv", "--target", "status", "--model", "model.json"]) == 0


CALLS = {
    "fit": lambda frame: disc.fit(frame.lazy(), "status", methods=["mdlp", "subgroups"]),
    "augment": lambda frame: disc.augment(frame, "status"),
    "expression": lambda frame: frame.select(pl.col("income").disc.mdlp("status").over("job")),
    "scorecard": lambda frame: disc.scorecard(frame, "status", event="bad").evaluate(frame),
    "file jobs": run_file_jobs,
    "report": lambda frame: disc.fit(frame, "status").report("report.html", holdout=frame),
    "Augmenter": lambda frame: Augmenter().fit_transform(frame["age", "noise"], frame["status"]),
    "compare": lambda frame: disc.compare(frame["age", "status"], "status", folds=2),
    "command": run_command,
}


@pytest.mark.parametrize("call", CALLS)
def test_call_leaves_process_state_unchanged(call, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = make_loans(300)
    frame.write_csv("loans.csv")
    # An earlier call may have raised the limit already, which would hide the same change.
    original_limit = csv.field_size_limit(100_000)
    try:
        expected = get_process_state()
        CALLS[call](frame)
        assert get_process_state() == expected
    finally:
        csv.field_size_limit(original_limit)


def test_overlapping_scorecard_calls_restore_the_blas_thread_count(monkeypatch):
    """The first call to enter the regression is also the first to leave it."""
    frame = make_loans(300)
    minimize_newton = _regression.minimize_newton
    first_entered = threading.Event()
    second_entered = threading.Event()

    def minimize_in_order(*args, **kwargs):
        if threading.current_thread() is threading.main_thread():
            second_entered.set()
            first_call.result(timeout=60)
        else:
            first_entered.set()
            assert second_entered.wait(timeout=60)
        return minimize_newton(*args, **kwargs)

    monkeypatch.setattr(_regression, "minimize_newton", minimize_in_order)
    with ThreadPoolExecutor(1) as pool:
        expected = get_blas_thread_counts()
        first_call = pool.submit(disc.scorecard, frame, "status", event="bad")
        assert first_entered.wait(timeout=60)
        disc.scorecard(frame, "status", event="bad")
        assert get_blas_thread_counts() == expected
