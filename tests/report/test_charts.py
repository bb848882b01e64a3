import datetime as dt
import sys

import polars as pl
import pytest

import polars_disc as disc
from tests.report.pages import render_chart_texts


def get_panel_data(chart):
    """Return a DataFrame for each panel of the first method's chart."""
    spec = chart.to_dict()
    method_spec = spec["vconcat"][0]
    frames = []
    for panel in method_spec["hconcat"]:
        source = panel.get("data") or method_spec.get("data") or spec["data"]
        frames.append(pl.DataFrame(source.get("values") or spec["datasets"][source["name"]]))
    return frames


def test_plot_counts_and_rates_equal_table(frame):
    frame = frame.with_columns(ill=pl.when(pl.col("noise") > 0.1).then(pl.col("kind") == "c"))
    model = disc.fit(frame, "ill", methods="mdlp", columns="size")
    counts, rates = get_panel_data(model.plot("size"))
    table = model.table()
    totals = counts.group_by("range").agg(pl.sum("rows"))
    assert dict(totals.rows()) == dict(table.select("label", "count").rows())
    assert set(counts["class"]) == {"false", "true", "no label"}
    assert rates["rate"].to_list() == table["share_true"].to_list()


def test_plot_shows_means_for_continuous_target_and_only_counts_without_target(frame):
    model = disc.fit(frame, "size", columns="age")
    assert get_panel_data(model.plot("age"))[1]["mean"].to_list() == model.table()["mean"].to_list()
    (counts,) = get_panel_data(disc.fit(frame, columns="age").plot("age"))
    assert counts["rows"].sum() == frame.height


def test_plot_tails_cover_rows_of_their_rules(frame):
    model = disc.fit(frame, "kind", columns="size")
    chart = model.plot("size")
    assert [spec["title"]["subtitle"] for spec in chart.to_dict()["vconcat"]] == ["dmiat", "mdlp"]
    counts, _, tails = get_panel_data(chart)
    covered = tails.join(counts, on="bin").group_by("tail", "class").agg(pl.sum("rows"))
    assert set(covered.drop("tail").rows()) == set(model.rules().select("label", "rows").rows())


def test_plot_shows_selected_group(frame):
    model = disc.fit(frame, "kind", methods="mdlp", by="region")
    chart = model.plot("size", group="north")
    assert get_panel_data(chart)[0]["rows"].sum() == (frame["region"] == "north").sum()
    assert chart.to_dict()["vconcat"][0]["title"]["subtitle"] == "mdlp; region = north"


def test_plot_pools_classes_beyond_color_count():
    frame = pl.DataFrame({"x": range(520), "y": [f"c{row // 20}" for row in range(520)]})
    counts = get_panel_data(disc.fit(frame, "y", methods="mdlp").plot("x"))[0]
    assert counts["class"].n_unique() == 10
    assert counts.filter(pl.col("class") == "17 others")["rows"].sum() == 17 * 20


@pytest.mark.parametrize(
    ("min_max", "cuts", "middle_label"),
    [
        ([0.0, 1.0], [1 / 3, 2 / 3], "(0.3333, 0.6667]"),
        ([0.0, 1e-12], [1e-12 / 3, 2e-12 / 3], "(3.333e-13, 6.667e-13]"),
        ([1e9, 1e9 + 1], [1e9 + 1 / 3, 1e9 + 2 / 3], "(1000000000.33, 1000000000.67]"),
        ([0.0, 2.0], [1.0, 1.0000000000000002], "(1, 1.0000000000000002]"),
        (
            [dt.datetime(2020, 1, 1), dt.datetime(2024, 1, 1)],
            [dt.datetime(2021, 1, 1, 8, 5, 1, 7), dt.datetime(2022, 1, 1, 9)],
            "(2021-01-01, 2022-01-01]",
        ),
    ],
)
def test_plot_shortens_cuts_but_keeps_them_distinct(min_max, cuts, middle_label):
    model = disc.fit(pl.DataFrame({"x": min_max}), methods=disc.Fixed(cuts), columns="x")
    (counts,) = get_panel_data(model.plot("x"))
    assert counts["bin"][1].replace("\n", " ") == middle_label
    assert counts["range"].to_list() == model.table()["label"].to_list()


def test_plot_renders_special_characters_as_text():
    name = "a.b[0]"
    target = 'it\'s "y"\\'
    classes = ["<script>", "constructor"]
    frame = pl.DataFrame({name: range(60), target: [classes[row // 30] for row in range(60)]})
    texts = render_chart_texts(disc.fit(frame, target).plot(name))
    assert {name, target, *classes, f"rate of{target} = constructor", "2.0×"} <= set(texts)


def test_plot_gives_long_and_reserved_levels_distinct_rows():
    similar_levels = [f"{'a' * 40}{middle}{'z' * 40}" for middle in "12"]
    for levels in (
        similar_levels,
        ["__proto__", "constructor", "a|b", "x\ny", "'); alert('", "missing"],
    ):
        method = disc.FixedLevels([[level] for level in levels])
        chart = disc.fit(pl.DataFrame({"valueOf": levels}), methods=method).plot("valueOf")
        names = get_panel_data(chart)[0]["bin"]
        assert names.n_unique() == len(levels) + 1
        assert max(len(line) for name in names for line in name.splitlines()) < 30
        assert set(names.str.replace_all("[\n\u200b]", "")) <= set(render_chart_texts(chart))


def test_plot_escapes_script_end_tag_in_column_name():
    name = "</SCRIPT><!--<img>"
    chart = disc.fit(pl.DataFrame({name: [1, 2, 8, 9]})).plot(name)
    assert "</SCRIPT" not in chart.to_html()
    assert "<!--" not in chart.to_html()
    assert name in render_chart_texts(chart)


@pytest.mark.parametrize("values", [[7.0, 7.0], [None, None], []])
def test_plot_shows_reason_for_no_cuts(values):
    frame = pl.DataFrame({"x": values, "y": ["a", "b"][: len(values)]}, {"x": float, "y": str})
    model = disc.fit(frame, "y", methods="mdlp")
    assert f"mdlp; {model.summary()['note'].item()}" in render_chart_texts(model.plot("x"))


def test_plot_raises_if_altair_is_missing(frame, monkeypatch):
    monkeypatch.setitem(sys.modules, "altair", None)
    with pytest.raises(disc.DiscError, match=r'needs altair.*pip install "\.\[plot\]"'):
        disc.fit(frame).plot("size")
