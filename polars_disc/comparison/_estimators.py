"""The estimators that `compare` accepts by name."""

from typing import Any

lazy from sklearn import base, compose, ensemble, linear_model, neighbors, preprocessing, svm, tree

from polars_disc._utils.validation import check_argument, check_choice
from polars_disc.comparison._recipes import to_named_items
from polars_disc.errors import OptionError
lazy from polars_disc.comparison._data import CrossValidationData
lazy from polars_disc.comparison._naive_bayes import MixedNaiveBayes

ESTIMATORS = ("linear", "naive_bayes", "svm", "knn", "adaboost", "tree", "forest", "boosting")
"""The estimator names. All except "naive_bayes" also support a continuous target."""

DEFAULT_ESTIMATORS = ("linear", "forest")


def resolve_estimators(argument: object, data: CrossValidationData, seed: int) -> dict[str, Any]:
    """Convert the `estimators` argument to unfitted estimators, by name."""
    if data.task == "regression":
        builtin_estimators = make_regressors(seed)
        is_for_other_task = base.is_classifier
    else:
        builtin_estimators = make_classifiers(seed)
        is_for_other_task = base.is_regressor

    estimators = {}
    for name, item in to_named_items("estimators", argument).items():
        if isinstance(item, str):
            check_choice("an estimator", item, ESTIMATORS)
            estimator = builtin_estimators.get(item)
        else:
            is_estimator = hasattr(item, "predict") and not isinstance(item, type)
            check_argument(is_estimator, "an estimator", item, "a name or a scikit-learn estimator")
            estimator = item
        if estimator is None or is_for_other_task(estimator):
            raise OptionError(
                f"the estimator {name} does not support {data.task}, which is the task of the "
                f"target {data.target!r}; choose another estimator, or set task"
            )
        estimators[name] = estimator
    return estimators


def make_classifiers(seed: int) -> dict[str, Any]:
    """Create the named estimators for classification."""
    return {
        "linear": linear_model.LogisticRegression(max_iter=2000),
        "naive_bayes": MixedNaiveBayes(),
        "svm": svm.SVC(),
        "knn": neighbors.KNeighborsClassifier(3),
        "adaboost": ensemble.AdaBoostClassifier(random_state=seed),
        "tree": tree.DecisionTreeClassifier(random_state=seed),
        "forest": ensemble.RandomForestClassifier(random_state=seed),
        "boosting": ensemble.HistGradientBoostingClassifier(random_state=seed),
    }


def make_regressors(seed: int) -> dict[str, Any]:
    """Create the named estimators for regression."""
    return {
        "linear": linear_model.Ridge(),
        # The target is standardized because SVR's margin and penalty are in the target's units.
        "svm": compose.TransformedTargetRegressor(
            svm.SVR(), transformer=preprocessing.StandardScaler()
        ),
        "knn": neighbors.KNeighborsRegressor(3),
        "adaboost": ensemble.AdaBoostRegressor(random_state=seed),
        "tree": tree.DecisionTreeRegressor(random_state=seed),
        "forest": ensemble.RandomForestRegressor(max_features=1 / 3, random_state=seed),
        "boosting": ensemble.HistGradientBoostingRegressor(random_state=seed),
    }
