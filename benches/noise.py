"""Measure how often `Optimal` and `MergeLevels` find bins in a column of pure noise.

`python -m benches.noise` takes several minutes. Each column has its own target.
"""

import numpy as np

from benches.harness import format_row
from polars_disc._counting.value_counts import TARGET_SQUARES, TARGET_SUM, ValueCounts
from polars_disc._utils.ragged import lengths_to_offsets
from polars_disc.methods import MergeLevels, Optimal

MAX_CLASS_COUNT = 10
TARGETS = {
    "2 classes": lambda rng, size: rng.integers(0, 2, size),
    "2% events": lambda rng, size: (rng.random(size) < 0.02).astype(int),
    "10 classes": lambda rng, size: rng.integers(0, 10, size),
    "10 uneven classes": lambda rng, size: np.minimum(rng.geometric(0.4, size), 10) - 1,
    "normal": lambda rng, size: rng.normal(size=size),
    "log-normal": lambda rng, size: rng.lognormal(size=size),
}

# Row count, columns per batch, and batch count. The batches limit memory use.
SIZES = ((200, 1000, 1), (6400, 250, 4), (100_000, 20, 15))


def generate_column(rng, target, row_count, level_count, is_uneven):
    """Return independent values and targets, neither of which is constant."""
    while True:
        x = rng.random(row_count)
        y = TARGETS[target](rng, row_count)
        if level_count:
            scaled = (level_count + 1) ** x - 1 if is_uneven else level_count * x
            x = scaled.astype(int)
        if np.ptp(y) and np.ptp(x):
            return x, y


def count_values(columns):
    """Convert `(x, y)` pairs to `ValueCounts`, with one segment for each pair."""
    sorted_values = []
    class_counts = []
    scaled_targets = []
    for x, y in columns:
        is_classification = y.dtype.kind == "i"
        class_indices = y if is_classification else np.zeros(len(y), dtype=int)
        order = np.lexsort((x, class_indices))
        sorted_values.append(x[order])
        class_counts.append(np.bincount(class_indices, minlength=MAX_CLASS_COUNT))
        scaled_targets.append((y[order] - y.min()) / np.ptp(y))

    class_counts = np.array(class_counts)
    class_counts = class_counts[:, class_counts.any(axis=0)]
    class_count = class_counts.shape[1]
    target_statistics = {}
    if class_count == 1:
        targets = np.concatenate(scaled_targets)
        target_statistics = {TARGET_SUM: targets, TARGET_SQUARES: targets**2}
    offsets = lengths_to_offsets(class_counts.ravel())
    values = np.concatenate(sorted_values)
    return ValueCounts.from_sorted(values, offsets, class_count, target_statistics)


def measure_false_positive_rate(
    target, row_count, level_count, column_count, is_uneven=False, seed=0, **method_options
):
    """Return the share of columns that get bins. They are numeric if `level_count` is None."""
    rng = np.random.default_rng(seed)
    counts = count_values(
        generate_column(rng, target, row_count, level_count, is_uneven) for _ in range(column_count)
    )
    if level_count:
        splits = MergeLevels(**method_options).find_batch_cuts(counts).level_sets.levels
    else:
        splits = Optimal(**method_options).find_batch_cuts(counts).cuts
    return np.mean(splits.lengths > 0)


def iter_column_types():
    yield "numbers", None, False
    for level_count in (5, 50, 500, 5000):
        yield f"{level_count:,} levels", level_count, False
        yield f"{level_count:,} uneven levels", level_count, True


def main():
    print(format_row("Column", "Rows", *TARGETS))
    print("|---|--:|" + "--:|" * len(TARGETS))
    for name, level_count, is_uneven in iter_column_types():
        for row_count, column_count, batch_count in SIZES:
            cells = []
            for target in TARGETS:
                arguments = (target, row_count, level_count, column_count, is_uneven)
                rates = [
                    measure_false_positive_rate(*arguments, seed) for seed in range(batch_count)
                ]
                cells.append(f"{np.mean(rates):.1%}")
            print(format_row(name, f"{row_count:,}", *cells), flush=True)


if __name__ == "__main__":
    main()
