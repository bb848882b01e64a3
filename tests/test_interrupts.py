"""Ctrl-C stops work on threads, at the next segment or search level."""

import os
import subprocess
import sys

import pytest

SLOW_FIT_SCRIPT = """
import os
import signal
import time

import numpy as np
import polars as pl

import polars_disc as disc

class Slow(disc.Method):
    name = "slow"
    learns_from = "values"

    def find_cuts(self, counts):
        if counts.values[0] == 0:
            os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.1)
        return []

x = np.arange(200_000)
try:
    disc.fit(pl.DataFrame({"a": x, "b": x + 1, "g": x // 10}), methods=Slow(), by="g")
except KeyboardInterrupt:
    print("stopped")
"""


@pytest.mark.skipif(sys.platform == "win32", reason="a process cannot send itself Ctrl-C")
def test_sigint_cancels_multithreaded_fit():
    environment = {**os.environ, "POLARS_MAX_THREADS": "2"}
    command = [sys.executable, "-c", SLOW_FIT_SCRIPT]
    process = subprocess.run(command, env=environment, capture_output=True, timeout=60, check=True)
    assert (process.stdout, process.stderr) == (b"stopped\n", b"")
