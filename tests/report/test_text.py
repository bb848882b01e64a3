import numpy as np
import polars as pl
from scipy.stats import binom

import polars_disc as disc
from tests.report.pages import Page


def test_repr_lists_rules_cuts_and_skipped_columns():
    frame = pl.DataFrame({"shoe": 9, "hat": 7, "age": range(40), "town": "Ur"})
    frame = frame.with_columns(ill=pl.col("age") >= 30)
    model = disc.fit(frame, "ill", methods=[disc.DMIAT(min_lift=None), "mdlp"])
    *lines, last_line = repr(model).splitlines()
    assert lines == [
        "Model: 3 columns binned by dmiat, mdlp, for the target 'ill' "
        "(2 classes; the event is true)",
        "Strongest first, by information value.",
        "",
        f"age ({model.summary()['strength'].max():.3g})",
        "  dmiat: When age > 29, ill = true in 10 of 10 rows (100%), "
        "4.0 times as often as overall.",
        "  dmiat: When age <= 29, ill = false in 30 of 30 rows (100%), "
        "1.3 times as often as overall.",
        "  mdlp: 2 bins, cut at 29",
        "    rate of ill = true by bin: 0%, 100%",
        "",
        "No bins for shoe, hat (the column is constant).",
    ]
    assert last_line.startswith("Passed over: town.")
    assert last_line in Page(model._repr_html_()).texts["br"]


def test_str_shows_most_significant_rule_of_each_side(frame):
    model = disc.fit(frame.select("age", "size", "kind"), "kind", methods="dmiat")
    rules = model.rules().unique(["rule", "label"], maintain_order=True)
    hits, row_counts, lifts = rules.select("hits", "rows", "lift").to_numpy().T
    rates = hits / row_counts
    log_likelihoods = binom.logpmf(hits, row_counts, rates)
    null_log_likelihoods = binom.logpmf(hits, row_counts, rates / lifts)
    expected = (
        rules.with_columns(log_ratio=log_likelihoods - null_log_likelihoods)
        .sort("column", "log_ratio", descending=True)
        .unique(["column", "side"], keep="first", maintain_order=True)
    )
    sentences = [line.split("When ")[1] for line in str(model).splitlines() if "When" in line]
    assert [sentence.split(",")[0] for sentence in sentences] == expected["rule"].to_list()
    assert f"rules() has {rules.height - expected.height} more rules" in str(model)


def test_str_shows_rates_of_levels_and_missing_values():
    level_counts = {"a": (7, 2000), "b\x1b[2J": (6007, 6018), None: (1, 2)}
    rows = []
    for level, (event_count, row_count) in level_counts.items():
        rows += [(level, int(index < event_count)) for index in range(row_count)]
    frame = pl.DataFrame(rows, ["job\n", "class"], orient="row")
    model = disc.fit(frame, "class", methods=disc.FixedLevels([["a"], ["b\x1b[2J"]]))
    assert str(model).splitlines()[3].startswith(r"'job\n' (")
    assert str(model).splitlines()[4:] == [
        "  fixed_levels: 3 bins, each with its rate of class = 1",
        "     0.35%  a",
        r"    99.82%  'b\x1b[2J'",
        "         -  other (no rows)",
        "  missing in 0.025% of the rows, where the rate of class = 1 is 50%",
    ]


def test_repr_truncates_and_str_does_not():
    frame = pl.DataFrame(np.random.default_rng(0).integers(0, 30, (99, 10)))
    model = disc.fit(frame, methods=disc.Fixed(range(20)))
    assert str(model).count(f"cut at {', '.join(map(str, range(20)))}") == 10
    assert repr(model).count("cut at 0, 1, 2, 3, 4, 5, 6, 7 and 12 more") == 8
    assert repr(model).endswith("print(model) shows 2 more columns.")


def test_str_names_lift_baseline_if_column_has_nulls():
    frame = pl.DataFrame({"x": [*range(100), *[None] * 100], "y": np.arange(200) >= 80})
    assert "5.0 times as often as where x is known" in str(disc.fit(frame, "y", methods="dmiat"))
