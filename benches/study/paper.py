"""Reproduce the paper's study with seven classifiers, and test its claims."""

import polars as pl

from benches.study.configurations import (
    CLASSICAL_METHODS,
    COMBINED_METHOD_NAMES,
    RECIPES,
    SINGLE_CRITERION_METHODS,
    make_paper_classifiers,
)
from benches.study.score_cache import Protocol, compute_scores
from benches.study.significance import apply_holm_correction, compute_wilcoxon_p_value
from polars_disc.comparison._recipes import BASELINE_RECIPE
from polars_disc.comparison._summary import add_gain_over_baseline

PROTOCOL = Protocol(rows=2000, columns=20, folds=3, seed=0)

_BINS_ADDED = list(CLASSICAL_METHODS)
_BINS_ALONE = [f"{name}_only" for name in CLASSICAL_METHODS]
_DMIAT_AND_BINS = [f"dmiat_paper+{name}" for name in COMBINED_METHOD_NAMES]
CLAIMS = {
    "+ D-MIAT beats originals": (["dmiat_paper"], [BASELINE_RECIPE]),
    "+ our D-MIAT beats originals": (["dmiat"], [BASELINE_RECIPE]),
    "All criteria beat one": (["dmiat_paper"], list(SINGLE_CRITERION_METHODS)),
    "+ bins beats originals": (_BINS_ADDED, [BASELINE_RECIPE]),
    "+ bins beats bins alone": (_BINS_ADDED, _BINS_ALONE),
    "+ D-MIAT + bins beats originals": (_DMIAT_AND_BINS, [BASELINE_RECIPE]),
    "+ D-MIAT + bins beats + bins": (_DMIAT_AND_BINS, COMBINED_METHOD_NAMES),
}
"""Each claim says that the first recipes have a higher mean accuracy than the second."""


def compute_mean_accuracies(frames, protocols, cache_directory):
    """Return one row for each data set, classifier and recipe, averaged over the folds."""
    all_scores = []
    for protocol in protocols:
        classifiers = make_paper_classifiers(protocol.seed)
        all_scores.append(compute_scores(frames, protocol, RECIPES, classifiers, cache_directory))
    means = (
        pl.concat(all_scores)
        .group_by("dataset", "estimator", "recipe", maintain_order=True)
        .agg(pl.col("score", "columns_added").mean())
    )
    return add_gain_over_baseline(means, "dataset", "estimator")


def build_gain_table(means):
    """Tabulate the mean accuracy of the baseline, and the mean gain of each other recipe."""
    cell_value = pl.when(pl.col("recipe") == BASELINE_RECIPE).then("score").otherwise("gain")
    gains = means.with_columns(gain=cell_value).pivot(
        "estimator", index="recipe", values="gain", aggregate_function="mean"
    )
    column_counts = means.group_by("recipe").agg(
        pl.col("columns_added").median().round().cast(pl.Int64).alias("new columns")
    )
    return gains.join(column_counts, on="recipe", maintain_order="left")


def evaluate_claims(means):
    """Test each claim for each classifier, with Holm's correction over the classifiers."""
    results = []
    for claim, (better_recipes, worse_recipes) in CLAIMS.items():
        difference = _build_mean_score(better_recipes) - _build_mean_score(worse_recipes)
        differences = (
            means.group_by("estimator", "dataset", maintain_order=True)
            .agg(difference=difference)
            .group_by("estimator", maintain_order=True)
            .agg("difference")
        )
        p_values = [compute_wilcoxon_p_value(values) for values in differences["difference"]]
        result = differences.with_columns(
            pl.col("difference").list.mean(), claim=pl.lit(claim), p=apply_holm_correction(p_values)
        )
        results.append(result)
    return pl.concat(results)


def build_claim_table(claims):
    """Tabulate the claims, with one column for each classifier."""
    cells = [
        f"{difference:+z.1f} ({_format_p_value(p_value)})"
        for difference, p_value in claims.select("difference", "p").rows()
    ]
    claims = claims.with_columns(cell=pl.Series(cells))
    return claims.pivot("estimator", index="claim", values="cell")


def _build_mean_score(recipe_names):
    return pl.col("score").filter(pl.col("recipe").is_in(recipe_names)).mean()


def _format_p_value(p_value):
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"
