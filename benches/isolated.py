"""Run and time baselines that cannot share our environment in a Python 3.14 subprocess.

uv installs `REQUIREMENTS` for the subprocess on first use. Arguments and results are pickled.
"""

import os
import pickle
import subprocess
import sys
import time
import warnings
from functools import cache, partial, wraps
from pathlib import Path

import polars as pl

from benches.harness import TimedResult

PYTHON_VERSION = "3.14"
REQUIREMENTS = [
    "optbinning>=1",  # Does not run on Python 3.15.
    "fimdlp>=1",  # Has no wheel for Python 3.15.
    "Orange3>=3.41",  # Requires an older scikit-learn than polars_disc does.
    f"polars=={pl.__version__}",  # Reads our pickled frames.
    "pyarrow",
]


def run_isolated(build_runner):
    """Decorate a function that prepares a baseline's runner, so that both run isolated.

    The new runner returns a `TimedResult`, whose time excludes the transfer and the setup.
    """

    @wraps(build_runner)
    def build_isolated_runner(*arguments):
        # Start the subprocess and import the baseline now, outside the benchmark's time budget.
        send_request(build_isolated_runner, arguments, should_run=False)
        return partial(send_request, build_isolated_runner, arguments, should_run=True)

    return build_isolated_runner


@cache
def start_worker():
    """Start the subprocess. It exits when its standard input closes."""
    command = [sys.executable, "-m", "uv", "run", "--quiet", "--isolated", "--no-project"]
    command += ["--python", PYTHON_VERSION]
    command += [f"--with={requirement}" for requirement in REQUIREMENTS]
    command += ["python", "-m", "benches.isolated"]
    project_directory = Path(__file__).parents[1]
    return subprocess.Popen(
        command, cwd=project_directory, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )


def send_request(function, arguments, *, should_run):
    worker = start_worker()
    try:
        pickle.dump((function, arguments, should_run), worker.stdin)
        worker.stdin.flush()
        return pickle.load(worker.stdout)
    except (BrokenPipeError, EOFError) as error:
        raise RuntimeError(f"the subprocess failed in {function.__name__}; see above") from error


def serve_requests():
    # The baselines' output goes to standard error, so that it cannot corrupt the responses.
    responses = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    while sys.stdin.buffer.peek():
        function, arguments, should_run = pickle.load(sys.stdin.buffer)
        runner = function.__wrapped__(*arguments)
        start = time.perf_counter()
        result = runner() if should_run else None
        pickle.dump(TimedResult(time.perf_counter() - start, result), responses)
        responses.flush()


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # The baselines emit many warnings.
    serve_requests()
