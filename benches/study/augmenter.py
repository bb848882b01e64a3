"""Compare `Augmenter` with splines and the paper's recipe, under logistic regression."""

import polars as pl

from benches.study.score_cache import Protocol, compute_scores
from benches.study.significance import compute_wilcoxon_p_value
from polars_disc.comparison._estimators import make_classifiers
from polars_disc.comparison._recipes import BASELINE_RECIPE, resolve_recipes
from polars_disc.comparison._summary import add_gain_over_baseline
from polars_disc.sklearn import Augmenter

PROTOCOL = Protocol(rows=2000, columns=None, folds=5, seed=0)
RECIPES = {
    "augmenter": "augmenter",
    "augmenter, rules=False": Augmenter(rules=False),
    "augmenter, pairs=False": Augmenter(pairs=False),
    "splines": "splines",
    "dmiat+mdlp": "dmiat+mdlp",
}


def run_study(frames, protocols, cache_directory):
    """Return tables by title: the gain on each data set, and a summary."""
    recipes = resolve_recipes(RECIPES)
    estimators = {"linear": make_classifiers(0)["linear"]}
    scores_by_seed = []
    for protocol in protocols:
        scores = compute_scores(frames, protocol, recipes, estimators, cache_directory)
        scores_by_seed.append(scores.with_columns(seed=protocol.seed))
    means = (
        add_gain_over_baseline(pl.concat(scores_by_seed), "dataset", "seed", "split")
        .filter(pl.col("recipe") != BASELINE_RECIPE)
        .group_by("recipe", "dataset", maintain_order=True)
        .agg(pl.col("gain", "columns_added").mean())
    )
    gains = means.pivot("recipe", index="dataset", values="gain")
    column_counts = means.pivot("recipe", index="dataset", values="columns_added")
    summary = [_summarize_recipe(name, gains, column_counts) for name in RECIPES]
    return {"Gain in points of accuracy": gains, "Summary": pl.DataFrame(summary)}


def _summarize_recipe(name, gains, column_counts):
    recipe_gains = gains[name]
    column_ratios = column_counts[name] / column_counts["splines"]
    return {
        "recipe": name,
        "mean gain": recipe_gains.mean(),
        "median gain": recipe_gains.median(),
        "worst": recipe_gains.min(),
        "worst on": gains["dataset"][recipe_gains.arg_min()],
        "sets losing over 1": (recipe_gains < -1).sum(),
        "% of splines' columns": 100 * column_ratios.mean(),
        "% at most": 100 * column_ratios.max(),
        "p against splines": compute_wilcoxon_p_value(recipe_gains - gains["splines"]),
    }
