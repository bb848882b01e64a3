"""Input frames for tests of edits and holdouts."""

import polars as pl


def make_binary_frame(*value_counts):
    """Build columns `x` and `y` from tuples of a value, its event count and its non-event count."""
    rows = []
    for value, event_count, non_event_count in value_counts:
        rows += [(value, 1)] * event_count
        rows += [(value, 0)] * non_event_count
    return pl.DataFrame(rows, {"x": pl.Int64, "y": pl.Int64}, orient="row")
