"""Compute the scores of every data set and fold, and cache them so that a run can resume."""

import hashlib
import json
import warnings
from dataclasses import dataclass

import numpy as np
import polars as pl
from sklearn import config_context
from tqdm import tqdm

from polars_disc._utils.filesystem import write_atomically
from polars_disc.comparison._data import CrossValidationData
from polars_disc.comparison._fold import FoldEvaluator


@dataclass(frozen=True)
class Protocol:
    """The sample size, the folds and the metric of a study."""

    rows: int | None
    columns: int | None
    folds: int
    seed: int
    metric: str = "accuracy"

    def sample_data(self, frame):
        """Sample the rows and the predictors. The last column is the class."""
        *predictors, target = frame.get_columns()
        if self.columns is not None and len(predictors) > self.columns:
            rng = np.random.default_rng(self.seed)
            indices = np.sort(rng.choice(len(predictors), self.columns, replace=False))
            predictors = [predictors[index] for index in indices]
        sample = pl.DataFrame([*predictors, target])
        return CrossValidationData.from_frame(
            sample, target.name, "classification", self.rows, self.seed
        )


def compute_scores(frames, protocol, recipes, estimators, cache_directory):
    """Return one row for each data set, fold, recipe and estimator, with the score in percent."""
    cache_directory.mkdir(parents=True, exist_ok=True)
    # The cache key must include every parameter. By default, `repr` shows only changed ones.
    with config_context(print_changed_only=False):
        configuration = repr((protocol, recipes, estimators))

    records = []
    with tqdm(total=len(frames) * protocol.folds, unit="fold", disable=None) as progress_bar:
        for name, frame in frames.items():
            progress_bar.set_description(name)
            data = protocol.sample_data(frame)
            cache_key = _hash_text(configuration + data.frame.write_csv())
            splits = data.iter_splits(protocol.folds, seed=protocol.seed)
            for split_index, split in enumerate(splits):
                path = cache_directory / f"{name}-{cache_key}-{split_index}.json"
                if not path.exists():
                    scores = _score_split(data, split, recipes, estimators, protocol.metric)
                    write_atomically(path, json.dumps(scores))
                scores = json.loads(path.read_text(encoding="utf-8"))
                records += [{"dataset": name, "split": split_index, **score} for score in scores]
                progress_bar.update()
    return pl.DataFrame(records).with_columns(pl.col("score") * 100)


def _hash_text(text):
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _score_split(data, split, recipes, estimators, metric):
    evaluator = FoldEvaluator(data, split)
    with warnings.catch_warnings():
        # scikit-learn warns of a possible regression target if a small sample has many classes.
        warnings.filterwarnings("ignore", "The number of unique classes")
        return [score._asdict() for score in evaluator.iter_scores(recipes, estimators, metric)]
