"""The chart of the paper's study: the gain of each recipe group by data set and classifier."""

import altair as alt
import polars as pl

from benches.study.configurations import CLASSICAL_METHODS, COMBINED_METHOD_NAMES

_GROUP_BY_RECIPE = {
    "dmiat_paper": "Originals + D-MIAT",
    **{f"{name}_only": "Bins alone" for name in CLASSICAL_METHODS},
    **dict.fromkeys(CLASSICAL_METHODS, "Originals + bins"),
    **{f"dmiat_paper+{name}": "Originals + D-MIAT + bins" for name in COMBINED_METHOD_NAMES},
}
_AXIS_LIMIT = 12
_AXIS_TITLE = "Accuracy gained over the originals, in points"


def save_chart(means, path):
    """Save the chart in the format that the suffix of `path` names, such as .svg or .png."""
    gains = (
        means.with_columns(group=pl.col("recipe").replace_strict(_GROUP_BY_RECIPE, default=None))
        .drop_nulls("group")
        .group_by("estimator", "group", "dataset", maintain_order=True)
        .agg(pl.col("gain").mean().round(2))
    )
    header = alt.Header(labelAngle=0, labelAlign="left", labelFontWeight="bold", labelFontSize=12)
    title = alt.Title(
        "What discretized columns are worth",
        subtitle=f"Dots: data sets (at the edge if beyond ±{_AXIS_LIMIT}). Bars: means.",
    )
    chart = (
        alt.layer(*_build_layers(), data=gains)
        .properties(width=480, height=68)
        .facet(row=alt.Row("estimator:N", sort=None, title=None, header=header), spacing=10)
        .properties(title=title)
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    chart.save(path, scale_factor=1.5)


def _build_layers():
    group_order = list(dict.fromkeys(_GROUP_BY_RECIPE.values()))
    scale = alt.Scale(domain=[-_AXIS_LIMIT, _AXIS_LIMIT], clamp=True, nice=False)
    base = alt.Chart().encode(
        y=alt.Y("group:N", sort=group_order, title=None, axis=alt.Axis(ticks=False, domain=False)),
        color=alt.Color("group:N", sort=group_order, legend=None),
    )
    zero_line = alt.Chart().mark_rule(color="gray").encode(x=alt.datum(0))
    dataset_dots = base.mark_circle(size=22, opacity=0.4).encode(
        x=alt.X("gain:Q", scale=scale, title=_AXIS_TITLE)
    )
    mean_ticks = base.mark_tick(thickness=3, size=14, opacity=1).encode(
        x=alt.X("mean(gain):Q", title=_AXIS_TITLE), color=alt.value("black")
    )
    return zero_line, dataset_dots, mean_ticks
