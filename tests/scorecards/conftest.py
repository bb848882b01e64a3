import numpy as np
import polars as pl
import pytest

import polars_disc as disc


def make_loans(row_count, seed=0):
    """Return predictors of `status` of several dtypes, with nulls, a special code and noise."""
    rng = np.random.default_rng(seed)
    income = rng.normal(size=row_count).round(2)
    age = rng.integers(18, 80, row_count)
    job_index = rng.integers(0, 4, row_count)
    owns = rng.random(row_count) < 0.4
    is_income_missing = rng.random(row_count) < 0.1
    is_age_special = rng.random(row_count) < 0.1
    income_effect = np.where(is_income_missing, 1, -income)
    age_effect = np.where(is_age_special, 1, (45 - age) / 25)
    log_odds = income_effect + age_effect + job_index / 2 - owns - 1.5
    return pl.DataFrame(
        {
            "income": pl.Series(np.where(is_income_missing, np.nan, income), nan_to_null=True),
            "age": np.where(is_age_special, -999, age),
            "job": np.array(["nurse", "clerk", "cook", "it's odd"])[job_index],
            "owns": owns,
            "noise": rng.random(row_count),
            "status": np.where(rng.logistic(size=row_count) < log_odds, "bad", "good"),
        }
    )


@pytest.fixture(scope="session")
def loans():
    return make_loans(3000)


@pytest.fixture(scope="session")
def holdout():
    return make_loans(1000, seed=1)


@pytest.fixture(scope="session")
def scorecard(loans):
    return disc.scorecard(loans, "status", event="bad", special={"age": -999})


@pytest.fixture(scope="session")
def edge_cases(scorecard):
    """Every combination of values on a cut, just above one, missing, special, extreme or unseen."""
    cuts = scorecard.bins.cuts("income")
    incomes = [*cuts, *np.nextafter(cuts, np.inf), None, np.nan, np.inf, -np.inf]
    columns = [
        pl.Series("income", incomes, pl.Float64),
        pl.Series("age", [*scorecard.bins.cuts("age"), None, -999, 200]),
        pl.Series("job", ["nurse", "cook", "it's odd", "pilot", None]),
        pl.Series("owns", [True, False, None]),
    ]
    frame = columns[0].to_frame()
    for column in columns[1:]:
        frame = frame.join(column.to_frame(), how="cross")
    return frame
