"""Interleaved timing and Markdown output, shared by all benchmarks."""

import gc
import math
import time
from typing import NamedTuple

TABLE_HEADER = "| Work | Baseline | Time, ms | Baseline, ms | Ratio |\n|---|---|--:|--:|--:|"


class TimedResult(NamedTuple):
    """A result and its duration. A runner in a subprocess returns one, to report its own time."""

    seconds: float
    result: object


class Comparison(NamedTuple):
    """A time and the time of its baseline. It prints as a row under `TABLE_HEADER`."""

    description: str
    baseline_name: str
    seconds: float
    baseline_seconds: float

    def __str__(self):
        ratio = self.seconds / self.baseline_seconds
        ratio_text = f"{1 / ratio:,.1f}× faster" if ratio < 0.8 else f"{ratio:.2f}× as long"
        return format_row(
            self.description,
            self.baseline_name,
            format_milliseconds(self.seconds),
            format_milliseconds(self.baseline_seconds),
            ratio_text,
        )


def time_runner(runner):
    start = time.perf_counter()
    result = runner()
    seconds = time.perf_counter() - start
    return result if isinstance(result, TimedResult) else TimedResult(seconds, result)


def time_interleaved(*runners, budget_seconds=2.0, max_rounds=25):
    """Return the minimum time and the last result of each runner.

    The runners alternate, so that system noise affects all of them equally.
    """
    min_times = [math.inf] * len(runners)
    results = [None] * len(runners)
    deadline = time.perf_counter() + budget_seconds
    for round_index in range(max_rounds):
        for index, runner in enumerate(runners):
            # Free the previous result before the runner allocates the next one.
            results[index] = None
            seconds, results[index] = time_runner(runner)
            min_times[index] = min(min_times[index], seconds)
        # The first round can include imports, so it gets one more second.
        grace_seconds = 1 if round_index == 0 else 0
        if time.perf_counter() > deadline + grace_seconds:
            break
    gc.collect()
    return min_times, results


def format_milliseconds(seconds):
    if seconds >= 0.1:
        decimals = 0
    elif seconds >= 1e-3:
        decimals = 1
    else:
        decimals = 2
    return f"{seconds * 1e3:,.{decimals}f}"


def format_row(*cells):
    return f"| {' | '.join(map(str, cells))} |"
