"""Compare the CPU time of `Augmenter` and boosting: `python -m benches.study.speed`."""

import time
from functools import partial

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from benches.harness import format_milliseconds, format_row
from benches.study.datasets import load_keel
from polars_disc.sklearn import Augmenter

KEEL_NAMES = ("bupa", "banana", "phoneme", "ring", "magic")
SYNTHETIC_SHAPES = ((200_000, 20), (5_000, 2_000))


def iter_tables():
    for name, frame in load_keel(KEEL_NAMES).items():
        yield name, StandardScaler().fit_transform(frame[:, :-1]), frame[:, -1].to_numpy()
    rng = np.random.default_rng(0)
    for row_count, column_count in SYNTHETIC_SHAPES:
        features = rng.normal(size=(row_count, column_count))
        # Five columns have nonlinear effects, two interact, and the others are noise.
        signal = np.abs(features[:, :5]).sum(axis=1) + features[:, 5] * features[:, 6]
        yield "synthetic", features, signal + rng.normal(size=row_count) > 4


def measure_cpu_seconds(runner):
    """Return the minimum of up to five runs, stopping after two seconds in total."""
    times = []
    while len(times) < 5 and sum(times) < 2:
        start = time.process_time()
        runner()
        times.append(time.process_time() - start)
    return min(times)


def main():
    print("| Table | Rows × columns | New columns | `fit` | `transform` | Regression | Boosting |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for name, features, y in iter_tables():
        augmenter = Augmenter().fit(features, y)
        augmented = augmenter.transform(features)
        runners = (
            partial(Augmenter().fit, features, y),
            partial(augmenter.transform, features),
            partial(LogisticRegression(max_iter=2000).fit, augmented, y),
            partial(HistGradientBoostingClassifier(random_state=0).fit, features, y),
        )
        times = [format_milliseconds(measure_cpu_seconds(runner)) for runner in runners]
        row_count, column_count = features.shape
        new_column_count = augmented.shape[1] - column_count
        print(format_row(name, f"{row_count:,} × {column_count:,}", new_column_count, *times))


if __name__ == "__main__":
    main()
