"""The worst case of the searches that prune by bounds, as a section of `benches.headline`.

If the bounds prune nothing, a search must not take much longer than an exhaustive scan.
"""

from contextlib import ExitStack
from functools import partial
from unittest.mock import patch

import polars_disc as disc
from benches.data import MILLION, make_frame
from benches.harness import Comparison, time_interleaved
from polars_disc._search import branch_and_bound, kmeans_bounds, splitters, tails

_UNLIMITED = 10**12


def run_without_pruning(counts, starts, stops, score_thresholds, is_promising):
    # The bounds are still computed, so that their cost is included.
    branch_and_bound.run_branch_and_bound(
        counts, starts, stops, score_thresholds, lambda nodes: is_promising(nodes) | True
    )


def run_patched(runner, *patches):
    """Call `runner` with each `(module, name, value)` of `patches` applied."""
    with ExitStack() as stack:
        for module, name, value in patches:
            stack.enter_context(patch.object(module, name, value))
        return runner()


def time_searches_without_pruning():
    frame = make_frame(MILLION, distribution="noise")
    no_pruning = [
        (module, "run_branch_and_bound", run_without_pruning) for module in (splitters, tails)
    ]
    exhaustive = (branch_and_bound, "MAX_EXHAUSTIVE_TABLE_SIZE", _UNLIMITED)
    for method in ("dmiat", "mdlp", "caim", "ameva", "ur_caim"):
        fit = partial(disc.fit, frame, "y", methods=method)
        times, (model, expected_model) = time_interleaved(
            partial(run_patched, fit, *no_pruning), partial(run_patched, fit, exhaustive)
        )
        assert model.cuts("x0") == expected_model.cuts("x0")
        yield Comparison(f"`{method}`, 1M, no pruning", "an exhaustive scan", *times)

    frame = make_frame(MILLION // 10, distribution="even").drop("y")
    fit = partial(disc.fit, frame, methods=disc.KMeans(8))
    times, (model, expected_model) = time_interleaved(
        partial(run_patched, fit, (kmeans_bounds, "_LOWER_BOUND_TOLERANCE", 1.0)),
        partial(run_patched, fit, (kmeans_bounds, "MIN_NODE_COUNT", _UNLIMITED)),
    )
    assert model == expected_model
    yield Comparison("k-means, 100,000, no pruning", "the full dynamic program", *times)
