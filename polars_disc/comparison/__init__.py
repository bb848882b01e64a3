"""Cross-validation of recipes. scikit-learn is loaded only when a comparison runs."""

from polars_disc.comparison._compare import compare
from polars_disc.comparison._estimators import DEFAULT_ESTIMATORS, ESTIMATORS
from polars_disc.comparison._recipes import DEFAULT_RECIPES, RECIPES

__all__ = ["DEFAULT_ESTIMATORS", "DEFAULT_RECIPES", "ESTIMATORS", "RECIPES", "compare"]
