"""Other libraries, as baselines.

Each `prepare_*` function does the setup and returns a runner, so that only the work is timed.
A library is imported inside its function, so that a benchmark needs only those that it runs.
This module also runs on Python 3.14 (see `isolated.py`), which has no `lazy import`.
"""

from contextlib import redirect_stdout

import numpy as np
import polars as pl

from benches.data import to_arrays
from benches.isolated import run_isolated


def prepare_sort(frame):
    """Sort each column with `np.sort`, which is the lower bound for an exact method."""
    columns = [column.to_physical().drop_nulls().to_numpy() for column in frame.drop("y")]

    def sort_columns():
        for column in columns:
            np.sort(column)

    return sort_columns


@run_isolated
def prepare_orange_mdlp(frame):
    from Orange.data import ContinuousVariable, DiscreteVariable, Domain, Table
    from Orange.preprocess.discretize import EntropyMDL

    x, y = to_arrays(frame)
    class_variable = DiscreteVariable("y", [str(label) for label in range(y.max() + 1)])
    features = [ContinuousVariable(name) for name in frame.drop("y").columns]
    table = Table.from_numpy(Domain(features, class_variable), x, y)
    return lambda: [EntropyMDL()(table, feature).compute_value.points for feature in features]


@run_isolated
def prepare_fimdlp(frame):
    from fimdlp.mdlp import FImdlp

    x, y = to_arrays(frame)

    def fit_estimator():
        FImdlp().fit(x, y)  # The estimator is not returned, because only fimdlp can unpickle it.

    return fit_estimator


def prepare_ckmeans(frame, bin_count):
    from ckmeans import ckmeans

    columns = [
        column.to_physical().drop_nulls().cast(pl.Float64).to_numpy() for column in frame.drop("y")
    ]
    return lambda: [ckmeans(column, bin_count) for column in columns]


def prepare_caimcaim(frame):
    from caimcaim import CAIMD

    x, y = to_arrays(frame)

    def fit_cuts():
        with redirect_stdout(None):
            # By default, CAIMD treats every integer-valued column as categorical.
            return CAIMD(categorical_features=[]).fit(x, y).split_scheme

    return fit_cuts


@run_isolated
def prepare_optbinning(x, y, trend):
    from optbinning import OptimalBinning

    options = {"max_n_bins": 10, "min_bin_size": 0.05, "monotonic_trend": trend}
    return lambda: OptimalBinning(**options).fit(x, y).splits


@run_isolated
def prepare_optbinning_categorical(frame):
    from optbinning import OptimalBinning

    x = frame["x0"].to_numpy()
    y = frame["y"].to_numpy()
    return lambda: OptimalBinning(dtype="categorical", max_n_bins=10).fit(x, y).splits


def _prepare_optbinning_scorecard(frame):
    """Use optbinning's defaults, our minimum IV, and the observed rate for missing values."""
    from optbinning import BinningProcess, Scorecard
    from sklearn.linear_model import LogisticRegression

    x = frame.drop("y").to_pandas()
    y = frame["y"].cast(pl.Int64).to_numpy()
    text_names = [name for name, dtype in frame.schema.items() if dtype == pl.String]

    def fit_scorecard():
        process = BinningProcess(
            list(x), categorical_variables=text_names, selection_criteria={"iv": {"min": 0.02}}
        )
        scale = {"pdo": 20, "odds": 50, "scorecard_points": 600}
        card = Scorecard(process, LogisticRegression(max_iter=1000), "pdo_odds", scale)
        return card.fit(x, y, metric_missing="empirical")

    return fit_scorecard


@run_isolated
def prepare_optbinning_scorecard_fit(frame):
    fit_scorecard = _prepare_optbinning_scorecard(frame)

    def fit_and_discard():
        fit_scorecard()  # The card is not returned, because only optbinning can unpickle it.

    return fit_and_discard


@run_isolated
def prepare_optbinning_scores(train, test):
    """Return a runner that gives the scores of the test rows and the table of points."""
    fit_scorecard = _prepare_optbinning_scorecard(train)

    def fit_and_score():
        card = fit_scorecard()
        details = card.table(style="detailed")
        table = pl.DataFrame(
            {
                "column": list(details["Variable"]),
                "count": list(details["Count"]),
                "woe": list(-details["WoE"].astype(float)),  # Its sign is the opposite of ours.
                "points": list(details["Points"]),
            }
        )
        return card.score(test.drop("y").to_pandas()), table

    return fit_and_score


def prepare_fastbinning(frame):
    """Return a runner that gives the cut points of each column."""
    from fastbinning import NumericalBinning

    x, y = to_arrays(frame)
    columns = [np.ascontiguousarray(column, dtype=np.float64) for column in x.T]
    y = y.astype(np.int32)

    def fit_cuts(column):
        bins = NumericalBinning(10, 0.05, 1.0).fit(column, y)
        return [fitted_bin.range[1] for fitted_bin in bins][:-1]

    return lambda: [fit_cuts(column) for column in columns]


def prepare_kbins(frame, strategy):
    from sklearn.preprocessing import KBinsDiscretizer

    x, _ = to_arrays(frame)
    options = {
        "encode": "ordinal",
        "strategy": strategy,
        "quantile_method": "averaged_inverted_cdf",
    }
    return lambda: KBinsDiscretizer(10, **options).fit_transform(x)
