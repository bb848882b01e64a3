"""The recipes and classifiers of the paper's study."""

import polars_disc as disc
from polars_disc.comparison._estimators import make_classifiers
from polars_disc.comparison._recipes import BASELINE_RECIPE, Recipe

TREE_COUNT = 25
"""The number of trees in the random forest and in AdaBoost."""

CLASSICAL_METHODS = {
    method.name: method
    for method in (
        disc.EqualWidth(),
        disc.EqualFrequency(),
        disc.MDLP(),
        disc.CAIM(),
        disc.URCAIM(max_bins=None),
        disc.Ameva(max_bins=None),
        disc.CACC(max_bins=None),
        disc.HDD(),
        disc.IDD(),
        disc.ModifiedChi2(max_bins=None),
    )
}
COMBINED_METHOD_NAMES = ("caim", "mdlp", "ur_caim")
"""The methods that the paper combines with D-MIAT."""

_PAPER_OPTIONS = {"alpha": None, "per_class": True, "strongest": False}
SINGLE_CRITERION_METHODS = {
    "dmiat_entropy": disc.DMIAT(min_lift=None, **_PAPER_OPTIONS),
    "dmiat_lift1.5": disc.DMIAT(min_lift=1.5, max_entropy=None, **_PAPER_OPTIONS),
    "dmiat_lift2": disc.DMIAT(min_lift=2, max_entropy=None, **_PAPER_OPTIONS),
}
_PAPER_DMIAT = disc.DMIAT(**_PAPER_OPTIONS)


def _build_recipes():
    recipes = {BASELINE_RECIPE: Recipe()}
    dmiat_methods = SINGLE_CRITERION_METHODS | {"dmiat_paper": _PAPER_DMIAT, "dmiat": disc.DMIAT()}
    for name, method in dmiat_methods.items():
        recipes[name] = Recipe((method,))
    for name, method in CLASSICAL_METHODS.items():
        recipes[f"{name}_only"] = Recipe((method,), replace=True)
    for name, method in CLASSICAL_METHODS.items():
        recipes[name] = Recipe((method,))
    for name in COMBINED_METHOD_NAMES:
        recipes[f"dmiat_paper+{name}"] = Recipe((_PAPER_DMIAT, CLASSICAL_METHODS[name]))
    return recipes


RECIPES = _build_recipes()


def make_paper_classifiers(seed):
    """Create the counterparts of the paper's seven classifiers, with small ensembles."""
    classifiers = make_classifiers(seed)
    del classifiers["boosting"]
    for name in ("adaboost", "forest"):
        classifiers[name].set_params(n_estimators=TREE_COUNT)
    return classifiers
