"""Naive Bayes for a mix of numeric and categorical features."""

from typing import Self

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.naive_bayes import CategoricalNB, GaussianNB

from polars_disc._utils.arrays import AnyArray, FloatArray

# An indicator or a ramp can be constant within a class. Without a minimum variance, its
# likelihood would dominate all other features.
_VARIANCE_SMOOTHING = 1e-3


class MixedNaiveBayes(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The product of a Gaussian and a categorical naive Bayes model.

    The last `len(level_counts)` features are categorical codes, and the others are numeric.
    Each categorical feature has one more code than levels, for values not seen in training.
    """

    def __init__(self, level_counts: tuple[int, ...] = ()) -> None:
        self.level_counts = level_counts

    def fit(self, features: FloatArray, y: AnyArray) -> Self:
        """Fit one model to the numeric features and one to the categorical features."""
        self.classes_, class_counts = np.unique(y, return_counts=True)
        self.log_prior_ = np.log(class_counts / class_counts.sum())

        numeric_count = features.shape[1] - len(self.level_counts)
        self.components_ = []
        if numeric_count:
            gaussian = GaussianNB(var_smoothing=_VARIANCE_SMOOTHING)
            self.components_.append((gaussian, slice(None, numeric_count)))
        if self.level_counts:
            categorical = CategoricalNB(min_categories=np.add(self.level_counts, 1))
            self.components_.append((categorical, slice(numeric_count, None)))
        for model, columns in self.components_:
            model.fit(features[:, columns], y)
        return self

    def predict_proba(self, features: FloatArray) -> FloatArray:
        """Return the class probabilities, of shape (row_count, class_count)."""
        # Each component's joint probability includes the prior, which must count only once.
        log_likelihood = sum(
            model.predict_joint_log_proba(features[:, columns]) - self.log_prior_
            for model, columns in self.components_
        )
        probabilities: FloatArray = softmax(self.log_prior_ + log_likelihood, axis=1)
        return probabilities

    def predict(self, features: FloatArray) -> AnyArray:
        """Return the most probable class of each row."""
        class_indices = self.predict_proba(features).argmax(axis=1)
        predictions: AnyArray = self.classes_[class_indices]
        return predictions
