"""Recipes, which describe the columns that are added to the input features or replace them."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

lazy from sklearn.preprocessing import SplineTransformer

from polars_disc._utils.validation import as_list, check_argument
from polars_disc.errors import OptionError
from polars_disc.functions import fit
from polars_disc.methods import METHODS, Fixed, Method, Quantiles, as_method
lazy from polars_disc.sklearn import Augmenter

type Recipes = str | Method | Sequence[Any] | Mapping[str, Any]

BASELINE_RECIPE = "originals"
_REPLACE_SUFFIX = "_only"
# `Fixed` and `Quantiles` have required parameters, so a name does not define them.
_METHOD_NAMES = tuple(
    name
    for name, method_class in METHODS.items()
    if method_class.input_type == "numbers" and method_class not in (Fixed, Quantiles)
)
_STEP_NAMES = ("augmenter", "bins", "splines", *_METHOD_NAMES)

RECIPES = (BASELINE_RECIPE, *_STEP_NAMES, *(name + _REPLACE_SUFFIX for name in _STEP_NAMES))
"""The recipe names. They can also be joined, as in "dmiat+mdlp" or "dmiat+mdlp_only"."""

DEFAULT_RECIPES = ("augmenter", "bins", "splines")


@dataclass(frozen=True)
class Recipe:
    """A sequence of steps that each produce new columns."""

    steps: tuple[Any, ...] = ()
    """Each step is a `Method`, a dict of keywords of `fit`, or a scikit-learn transformer."""
    replace: bool = False
    """Whether to drop the input features that the steps read."""


def resolve_recipes(argument: Recipes) -> dict[str, Recipe]:
    """Convert the `recipes` argument to recipes by name, with the baseline first."""
    named_items = to_named_items("recipes", argument)
    recipes = {name: _to_recipe(item) for name, item in named_items.items()}
    baseline = Recipe()
    if recipes.get(BASELINE_RECIPE, baseline) != baseline:
        raise OptionError(f"{BASELINE_RECIPE!r} names the baseline; give your recipe another name")
    return {BASELINE_RECIPE: baseline, **recipes}


def to_named_items(parameter: str, argument: object) -> dict[str, Any]:
    """Convert one item, a sequence or a mapping to a dict with a unique name for each item."""
    if isinstance(argument, Mapping):
        named_items = {str(name): item for name, item in argument.items()}
    else:
        # A scikit-learn ensemble is iterable, but it is a single estimator.
        items = [argument] if hasattr(argument, "fit") else as_list(argument)
        named_items = {}
        for item in items:
            name = item if isinstance(item, str) else " ".join(repr(item).split())
            if named_items.setdefault(name, item) != item:
                raise OptionError(
                    f"two {parameter} have the same repr, {name}; pass a dict to name them"
                )
    check_argument(bool(named_items), parameter, argument, "one or more")
    return named_items


def _to_recipe(item: object) -> Recipe:
    if isinstance(item, str):
        return _parse_recipe_name(item)
    if isinstance(item, Method):
        return Recipe((item,))
    if isinstance(item, Mapping):
        _check_fit_keywords(item)
        return Recipe((dict(item),), replace=item.get("replace") is True)
    if hasattr(item, "fit") and hasattr(item, "transform"):
        return Recipe((item,), replace=getattr(item, "replace", False) is True)

    expected = "a name, a method, a list of methods, a dict of fit's keywords or a transformer"
    check_argument(isinstance(item, list | tuple), "a recipe", item, expected)
    unique_methods = dict.fromkeys(map(as_method, as_list(item)))
    return Recipe(tuple(unique_methods))


def _parse_recipe_name(name: str) -> Recipe:
    if name == BASELINE_RECIPE:
        return Recipe()
    step_names = name.removesuffix(_REPLACE_SUFFIX).split("+")
    if not set(step_names) <= set(_STEP_NAMES):
        raise OptionError(
            f"{name!r} is not a recipe; choose among {', '.join(_STEP_NAMES)}, join several "
            f"with '+', or end with {_REPLACE_SUFFIX!r} to drop the originals"
        )
    steps = tuple(map(_make_step, dict.fromkeys(step_names)))
    return Recipe(steps, replace=name.endswith(_REPLACE_SUFFIX))


def _make_step(name: str) -> object:
    match name:
        case "bins":
            return {}
        case "augmenter":
            return Augmenter()
        case "splines":
            return SplineTransformer(knots="quantile")
        case _:
            return as_method(name)


def _check_fit_keywords(keywords: Mapping[str, Any]) -> None:
    fit_parameters = inspect.signature(fit).parameters
    allowed_names = [name for name in fit_parameters if name not in ("frame", "target", "task")]
    expected = f"one of {', '.join(allowed_names)}"
    for name in keywords:
        check_argument(name in allowed_names, "a recipe's keyword", name, expected)
    encode = keywords.get("encode")
    check_argument(encode != "bounds", "a recipe's encode", encode, "numeric or categorical")
