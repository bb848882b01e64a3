import json
import math
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import homogeneity_score

import polars_disc as disc
from tests.report.pages import Page


def test_report_ranks_columns_and_includes_rules_charts_and_tables(frame, render_report):
    model = disc.fit(frame.select("noise", "age", "size", "kind"), "kind")
    page = render_report(model)
    assert page.texts["h2"] == ["size", "age", "noise"]
    assert len(page.texts["chart"]) == (model.summary()["bins"] > 1).sum()
    assert set(model.table("size")["label"]) <= set(page.texts["td"])
    assert len(page.texts["li"]) == model.rules().n_unique(["column", "side", "threshold", "label"])
    assert all(url.startswith(("data:", "#")) for url in page.urls)


def test_report_and_notebook_escape_user_strings(render_report):
    name = "<script>"
    classes = ["</script><img>", "<!--"]
    keys = ["<img>", "{{ 1 }}"]
    frame = pl.DataFrame({name: range(120), "<img>y": np.repeat(classes, 60), "<img>g": keys * 60})
    model = disc.fit(frame, "<img>y", by="<img>g")
    page = render_report(model)
    notebook = Page(model._repr_html_())
    assert "img" not in page.texts
    assert page.texts["h2"] == [name]
    assert {f"<img>g = {key}" for key in keys} <= set(page.texts["td"])
    records = json.loads(page.texts["chart"][0])["data"]["values"]
    assert {record["class"] for record in records} == set(classes)
    assert not {"img", "script"} & notebook.texts.keys()
    assert name in notebook.texts["td"]


@pytest.mark.parametrize("target", [None, "kind", "size"])
@pytest.mark.parametrize("row_count", [0, 1, 300])
def test_report_handles_degenerate_models(frame, render_report, target, row_count):
    frame = frame.head(row_count).with_columns(all_null=pl.lit(None, pl.Float64))
    model = disc.fit(frame, target, columns=["all_null", "age"], missing="bin", by="region")
    assert set(render_report(model).texts["h2"]) == {"all_null", "age"}
    assert "all_null" in " ".join(Page(model._repr_html_()).texts["p"])


def test_report_handles_model_without_columns(frame, render_report):
    assert "No columns to show." in render_report(disc.fit(frame.select("kind"))).texts["p"]


def test_report_truncates_many_classes_and_groups(render_report):
    index = np.arange(2600)
    frame = pl.DataFrame({"x": index, "y": index // 100, "g": index % 25})
    page = render_report(disc.fit(frame, "y", methods=disc.EqualWidth(2), by="g"))
    assert "y = 0 (7.7%), y = 1 (7.7%), y = 2 (7.7%), 10 others" in page.texts["td"]
    assert "By group: the largest 20 of 25" in page.texts["summary"]


def test_report_lists_all_cuts_and_levels_of_group(render_report):
    frame = pl.DataFrame({"x": range(40), "t": [f"t{index:02}" for index in range(40)], "g": 1})
    levels = [frame["t"][:20].to_list()]
    methods = {"x": disc.Fixed(range(20)), "t": disc.FixedLevels(levels)}
    cells = render_report(disc.fit(frame, methods=methods, by="g")).texts["td"]
    assert f"21 bins, cut at {', '.join(map(str, range(20)))}" in cells
    assert f"2 bins\n• {', '.join(levels[0])}\n• any other level" in cells


def test_report_lists_and_escapes_all_levels(render_report):
    levels = [f"<img src={index:02}>" for index in range(30)]
    frame = pl.DataFrame({"x": levels, "passed <img>": b"."})
    page = render_report(disc.fit(frame, methods=disc.FixedLevels([levels[:20]])))
    assert {", ".join(levels[:20]), ", ".join(levels[20:])} <= set(page.texts["td"])
    assert "img" not in page.texts


def test_report_table_has_event_missing_bin_and_unweighted_rows(render_report):
    frame = pl.DataFrame({"x": [1, 1, 2, 2, None], "y": [0, 1, 1, 1, 0], "w": [49, 1, 1, 1, 49]})
    page = render_report(disc.fit(frame, "y", methods=disc.Fixed([1]), weights="w", event=0))
    assert page.texts["th"][:5] == ["bin", "rows", "weighted rows", "share", "rate of y = 0"]
    assert page.texts["td"][:5] == ["(-inf, 1]", "2", "50", "49.5%", "98.0%"]
    assert page.texts["td"][-7:-2] == ["missing", "1", "49", "48.5%", "100.0%"]


def test_report_shows_custom_labels_intervals_and_merged_bins(render_report):
    frame = pl.DataFrame({"x": [1, 18, 18, 70, None], "y": [0, 1, 0, 1, 1]})
    model = disc.fit(frame, "y", methods=disc.Fixed([18, 65]), closed="left")
    model = model.merge("x", [1, "missing"]).with_labels("x", ["young", "<b>", "constructor"])
    page = render_report(model, holdout=frame[3:])
    cells = page.texts["td"]
    label_index = cells.index("[18, 65) or missing")
    assert cells[label_index - 1 : label_index + 4] == [
        "<b>",
        "[18, 65) or missing",
        "3",
        "60.0%",
        "66.7%",
    ]
    assert cells[label_index + 6 : label_index + 10] == ["holdout", "1", "50.0%", "100.0%"]
    records = json.loads(page.texts["chart"][0])["data"]["values"]
    assert {record["bin"] for record in records} == {"young", "<b>", "constructor\u200b"}
    assert "3 bins, closed on the left, cut at 18, 65; named young" in str(model)
    assert "one bin is [18, 65) or missing" in str(model)


def test_report_distinguishes_close_means(render_report):
    frame = pl.DataFrame({"x": [1, 2, 3], "y": [51.50012, 51.50034, 51.50035]})
    cells = render_report(disc.fit(frame, "y", methods=disc.Fixed([1, 2]))).texts["td"]
    assert list(map(float, cells[3::4])) == frame["y"].to_list()


def test_summary_strength_matches_definitions(frame):
    frame = frame.with_columns(ill=pl.col("kind") == "b")

    def fit_model(target):
        return disc.fit(frame, target, methods=disc.EqualWidth(4), columns="age")

    def compute_strength(target):
        return fit_model(target).summary()["strength"].item()

    table = fit_model("ill").table()
    transformed = fit_model("ill").transform(frame)
    bins = transformed["age_equal_width"]
    means = transformed.select(pl.mean("size").over(bins.name)).to_series()
    assert compute_strength("ill") == pytest.approx(table["iv"].sum())
    assert compute_strength("kind") == pytest.approx(homogeneity_score(frame["kind"], bins))
    assert compute_strength("size") == pytest.approx(means.std(ddof=0))
    assert compute_strength(None) == pytest.approx(math.exp(table["share"].entropy()))


def test_repr_html_truncates_wide_model():
    html = disc.fit(pl.DataFrame(np.random.default_rng(0).random((30, 200))))._repr_html_()
    assert len(html) < 5000
    assert "192 more columns" in html


def test_repr_html_imports_no_optional_package():
    code = (
        "import sys, polars as pl, polars_disc as disc;"
        "disc.fit(pl.DataFrame({'x': [1, 2, 8, 9]}))._repr_html_();"
        "print({'altair', 'jinja2', 'vl_convert', 'sqlglot'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_report_writes_nothing_if_jinja2_is_missing(frame, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "jinja2", None)
    with pytest.raises(disc.DiscError, match=r'needs jinja2.*pip install "\.\[plot\]"'):
        disc.fit(frame).report(tmp_path / "bins.html")
    assert not list(tmp_path.iterdir())


def test_report_iv_terms_sum_to_column_importance(render_report):
    frame = pl.DataFrame(
        {"x": [1, 1, 2, 2, None, None], "y": [1, 0] * 3, "n": [10, 40, 20, 30, 45, 5]}
    )
    model = disc.fit(frame, "y", methods=disc.Fixed([1]), weights="n")
    events, non_events = frame["n"].to_numpy().reshape(3, 2).T / 75
    woe = np.log(events / non_events)
    page = render_report(model)
    cells = np.reshape(page.texts["td"], (3, -1))[:, -2:].astype(float)
    np.testing.assert_allclose(cells.T, [woe, (events - non_events) * woe], atol=5e-4)
    assert f"information value {(events - non_events) @ woe:.3g}" in page.texts["span"]
    assert model.table()["woe"].to_list() == pytest.approx(
        [math.log(7 / 12), math.log(14 / 9), None]
    )
