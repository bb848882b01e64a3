"""The HTML report of a scorecard, and its display in the console and in notebooks."""

import json
import re

import polars as pl
import pytest
import vl_convert

import polars_disc as disc
from tests.report.pages import Page


def render_report(scorecard, directory, holdout=None):
    """Return the HTML of the report before its footer, which precedes the bundled scripts."""
    scorecard.report(directory / "card.html", holdout=holdout)
    return (directory / "card.html").read_text("utf-8").partition("<footer")[0]


def test_report_shows_metrics_points_drift_exclusions_and_charts(scorecard, holdout, tmp_path):
    html = render_report(scorecard, tmp_path, holdout)
    metrics = scorecard.evaluate(holdout).row(0, named=True)
    assert "".join(f"<td>{metrics[name]:.3f}</td>" for name in ("auc", "gini", "ks")) in html
    expected_points = [str(points) for points in scorecard.table()["points"]]
    assert re.findall(r'<td class="points">(.*?)<', html) == expected_points
    score_psi = scorecard.drift(holdout)["psi"][0]
    assert f"score</td><td>{score_psi:.3f}</td><td>stable" in html
    assert ">noise<" in html.partition("Left out")[2]

    chart_specs = re.findall(r'<script type="application/json">(.*?)</script>', html)
    assert len(chart_specs) == 1 + len(scorecard.schema)
    svg = vl_convert.vegalite_to_svg(json.loads(chart_specs[0]))
    assert all(text in svg for text in ("ROC curve", "Calibration by band", "holdout"))


def test_report_omits_stability_without_holdout(scorecard, tmp_path):
    assert "Stability" not in render_report(scorecard, tmp_path)


def test_report_accepts_holdout_with_one_class(scorecard, holdout, tmp_path):
    assert "Stability" in render_report(scorecard, tmp_path, holdout.filter(status="good"))


def test_report_rejects_empty_holdout(scorecard, holdout, tmp_path):
    with pytest.raises(disc.DataError, match="holdout has no rows"):
        scorecard.report(tmp_path / "card.html", holdout=holdout.clear())


def test_report_escapes_html_in_names_and_levels(loans, tmp_path):
    markup = "</script><b>x"
    frame = loans.rename({"income": f"{markup}1", "noise": f"{markup}2", "status": f"{markup}3"})
    frame = frame.with_columns(pl.col("job") + markup)
    html = render_report(disc.scorecard(frame, f"{markup}3", event="bad"), tmp_path, frame)
    assert "<b>x" not in html
    assert "&lt;b&gt;x2" in html


def test_str_lists_the_points_of_every_bin(scorecard):
    text = str(scorecard)
    assert text.startswith("Scorecard: 4 of 5 columns, for the event status = bad\n")
    for label, points in scorecard.table()["label", "points"].iter_rows():
        assert f"{points}  {label}\n" in text
    assert "Left out: noise" in text


def test_repr_html_lists_points_and_escapes_names(loans):
    scorecard = disc.scorecard(loans.rename({"job": "<img>"}), "status", event="bad")
    texts_by_tag = Page(scorecard._repr_html_()).texts
    assert "img" not in texts_by_tag
    # Each table row has three cells: the column, its information value and its points.
    cells = texts_by_tag["td"]
    assert cells[::3] == list(scorecard.schema)
    lines = [line.split(maxsplit=1) for cell in cells[2::3] for line in cell.splitlines()]
    expected = scorecard.table()["points", "label"].rows()
    assert [(int(points), label) for points, label in lines] == expected
