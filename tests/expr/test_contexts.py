"""A fitted expression works wherever a native one does, and each window is fitted independently."""

from contextlib import ExitStack, contextmanager
from functools import partial
from unittest.mock import patch

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal, assert_series_equal

import polars_disc as disc
from polars_disc._expr import builder, udf

X = pl.col("x")
ENGINES = ("eager", "in-memory", "streaming")

EXPRESSIONS = {
    "equal_width": lambda x, y: x.disc.equal_width(3),
    "kmeans_bins": lambda x, y: x.disc.kmeans_bins(3, missing="bin", special=2),
    "mdlp": lambda x, y: x.disc.mdlp(y),
    "optimal_mean": lambda x, y: x.disc.optimal(y, alpha=None, encode="mean"),
    "dmiat_flag": lambda x, y: x.disc.dmiat_flag(y, side="high", label=1, alpha=None),
}

# Each context applies an expression to `x` and `y`. The groups are those of `g`.
UNGROUPED_CONTEXTS = {
    "select": lambda frame, expr: frame.select(expr),
    "filter": lambda frame, expr: frame.filter(expr == expr.max()),
    "when": lambda frame, expr: frame.select(pl.when(X > 3).then(expr)),
    "reduction": lambda frame, expr: frame.select(expr.sum()),
    "struct.with_fields": lambda frame, expr: frame.select(pl.struct("g").struct.with_fields(expr)),
}
GROUP_CONTEXTS = {
    "over": lambda frame, expr: frame.select(expr.over("g")),
    "max.over": lambda frame, expr: frame.select(expr.max().over("g")),
    "agg": lambda frame, expr: aggregate_groups(frame, expr),
    "agg max": lambda frame, expr: aggregate_groups(frame, expr.max()),
    "agg sum": lambda frame, expr: aggregate_groups(frame, expr.sum()),
    "agg filter": lambda frame, expr: aggregate_groups(frame, X.filter(expr == expr.max()).sum()),
    "agg when": lambda frame, expr: aggregate_groups(frame, pl.when(X > 3).then(expr).max()),
}


def aggregate_groups(frame, expr):
    return frame.group_by("g").agg(expr).sort("g")


def make_frame(group_sizes, seed=0):
    random = np.random.default_rng(seed)
    groups = random.permutation(np.arange(len(group_sizes)).repeat(group_sizes))
    y = random.integers(0, 2, len(groups))
    x = pl.Series(random.integers(0, 5, len(groups)) + 3 * y + groups)
    return pl.DataFrame({"g": groups, "x": x.scatter(range(5, len(x), 11), None), "y": y})


def run_query(build_query, frame, engine):
    if engine == "eager":
        return build_query(frame)
    query = build_query(frame.lazy())
    result = query.collect(engine=engine)
    assert result.schema == query.collect_schema()
    return result


def fit_each_group(frame, expression, by="g"):
    """Return the frame with a column `expected`, computed by a separate query for each group."""
    groups = frame.with_row_index().partition_by(by) or [frame.with_row_index()]
    results = [group.with_columns(expected=expression) for group in groups]
    return pl.concat(results).sort("index").drop("index")


@contextmanager
def lower_size_thresholds():
    """Make groups of a few dozen rows take the code paths of large groups."""
    with ExitStack() as stack:
        stack.enter_context(patch.object(builder, "SAMPLE_START", 60))
        stack.enter_context(patch.object(udf, "CACHE_BLOCK_SIZE", 40))
        stack.enter_context(patch.object(udf, "ROWS_PER_BATCH", 50))
        yield


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", EXPRESSIONS)
@pytest.mark.parametrize("group_sizes", [(0,), (1, 20, 39, 40, 60, 61, 130)], ids=len)
def test_expression_equals_precomputed_column_in_every_context(name, engine, group_sizes):
    frame = make_frame(group_sizes)
    expression = EXPRESSIONS[name](X, pl.col("y"))
    precomputed = pl.col("expected").alias("x")
    for contexts, expected_frame in (
        (UNGROUPED_CONTEXTS, frame.with_columns(expected=expression)),
        (GROUP_CONTEXTS, fit_each_group(frame, expression)),
    ):
        assert frame.is_empty() or expected_frame["expected"].n_unique() > 1
        for context in contexts.values():
            expected = context(expected_frame, precomputed).drop("expected", strict=False)
            with lower_size_thresholds():
                result = run_query(partial(context, expr=expression), frame, engine)
            assert_frame_equal(result, expected)


@pytest.mark.parametrize("engine", ENGINES[1:])
def test_over_equals_separate_queries_around_real_size_thresholds(engine):
    thresholds = (builder.SAMPLE_START, udf.CACHE_BLOCK_SIZE)
    frame = make_frame([30, *(size + step for size in thresholds for step in (-1, 0, 1))])
    expression = X.disc.optimal("y", encode="woe")
    expected = fit_each_group(frame, expression)["expected"]
    result = run_query(lambda source: source.select(expression.over("g")), frame, engine)
    assert_series_equal(result["x"], expected, check_names=False)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", EXPRESSIONS)
def test_expression_equals_separate_queries_inside_nested_types(name, engine):
    frame = make_frame([70, 70, 70]).sort("g", maintain_order=True)
    build = EXPRESSIONS[name]
    expected = fit_each_group(frame, build(X, pl.col("y")))["expected"]
    element = build(pl.element().struct.field("x"), pl.element().struct.field("y"))
    lists = frame.group_by("g", maintain_order=True).agg(rows=pl.struct("x", "y"))
    rows = pl.col("rows")
    with lower_size_thresholds():
        for nested in (rows.list.eval(element), rows.list.to_array(70).arr.eval(element)):
            result = run_query(
                lambda source, expr=nested: source.select(expr.explode()), lists, engine
            )
            assert_series_equal(result["rows"], expected, check_names=False)

        fields = pl.struct("x", "y").struct.with_fields(build(pl.field("x"), pl.field("y")))
        result = run_query(lambda source: source.select(fields.struct.field("x")), frame, engine)
    assert_frame_equal(result, frame.select(build(X, pl.col("y"))))


@pytest.mark.parametrize("engine", ENGINES)
def test_list_eval_keeps_empty_and_null_lists(engine):
    frame = pl.DataFrame({"x": [[1, 2, 8, 9], [], None, [None]]})
    bins = X.list.eval(pl.element().disc.kmeans_bins(2))
    result = run_query(lambda source: source.select(bins), frame, engine)
    assert result["x"].to_list() == [[0, 0, 1, 1], [], None, [None]]


@pytest.mark.parametrize("engine", ENGINES)
def test_cuts_of_zero_groups_give_empty_frame(engine):
    cuts = X.disc.cuts("mdlp", "y")
    result = run_query(lambda source: source.group_by("g").agg(cuts), make_frame([0]), engine)
    assert result.schema == {"g": pl.Int64, "x": pl.List(pl.Int64)}
    assert result.is_empty()


def test_selector_without_matches_gives_no_columns():
    frame = make_frame([10])
    assert_frame_equal(frame.with_columns(cs.float().disc.equal_width(2)), frame)
    assert frame.select(cs.float().disc.mdlp("y")).columns == []


TARGETS = {
    "binary": lambda random, size, group: random.integers(0, 2, size),
    "one class per group": lambda random, size, group: np.full(size, group % 2),
    "disjoint classes": lambda random, size, group: random.integers(0, 30, size) + 30 * group,
    "many integers": lambda random, size, group: random.integers(0, 500, size),
    "some fractions": lambda random, size, group: random.integers(0, 4, size) / (1 + group % 2),
}


@settings(max_examples=60)
@given(
    seed=st.integers(0, 2**32),
    target=st.sampled_from(list(TARGETS)),
    options=st.sampled_from(
        [
            {},
            {"encode": "mean"},
            {"encode": "woe"},
            {"encode": "woe", "event": 0},
            {"encode": "center", "folds": 3},
            {"encode": "label", "folds": "fold"},
            {"missing": "bin", "special": 3, "by": pl.col("x") % 2},
        ]
    ),
)
def test_over_equals_separate_queries_for_any_target(seed, target, options):
    random = np.random.default_rng(seed)
    sizes = random.choice([1, 2, 8, 40, 90], 5).tolist()
    labels = [TARGETS[target](random, size, group) for group, size in enumerate(sizes)]
    frame = make_frame(sizes, seed).sort("g").with_columns(y=np.concatenate(labels))
    frame = frame.with_columns(fold=pl.int_range(pl.len()) % 25 + 25 * pl.col("g"))
    expression = X.disc.optimal("y", alpha=None, max_bins=3, candidates=5, **options)
    try:
        expected = fit_each_group(frame, expression)["expected"]
    except disc.OptionError:
        with pytest.raises(disc.OptionError):
            frame.select(expression.over("g"))
    else:
        assert_series_equal(frame.select(expression.over("g"))["x"], expected, check_names=False)


def test_over_quantizes_each_group_of_wide_values_separately():
    frame = pl.DataFrame(
        {"g": [0, 0, 0, 1, 1, 1], "x": [1, 2, 9, 10**30, 10**30 + 8, 10**30 + 9]},
        {"g": pl.Int8, "x": pl.Int128},
    )
    assert frame.select(X.disc.kmeans_bins(2).over("g"))["x"].to_list() == [0, 0, 1, 0, 1, 1]


@pytest.mark.parametrize("integers", [[250.0], [250.0, 300.0], [250.0, 300.0, 380.0]])
def test_mean_of_float_target_is_mean_in_group_of_integers(integers):
    frame = pl.DataFrame({"g": ["a"] * len(integers) + ["b", "b"], "y": [*integers, 0.5, 1.5]})
    means = frame.with_columns(x=1).select(X.disc.optimal("y", encode="mean").over("g"))
    assert means["x"].to_list() == pytest.approx([np.mean(integers)] * len(integers) + [1, 1])


@pytest.mark.parametrize("row_count", [1, 65_535, 65_536])
def test_event_rate_is_zero_in_group_without_event(row_count):
    frame = pl.DataFrame({"g": ["a"] * row_count + ["b", "b"], "x": 1})
    frame = frame.with_columns(y=pl.Series(["no"] * (row_count + 1) + ["yes"]))
    expected = [0.0] * row_count + [0.5, 0.5]

    def compute_rates(target, **options):
        rates = X.disc.optimal(target, encode="mean", **options).over("g")
        return frame.select(rates)["x"].to_list()

    assert compute_rates(pl.col("y").cast(pl.Enum(["no", "yes"]))) == expected
    assert compute_rates(pl.col("y") == "yes") == expected
    assert compute_rates("y", event="yes") == expected
    with pytest.raises(disc.OptionError, match=r"only the class 'no'.*pass event"):
        compute_rates("y")


def test_fit_takes_last_enum_category_as_event_without_its_rows():
    frame = pl.DataFrame({"x": [1, 2], "y": pl.Series(["no"] * 2, dtype=pl.Enum(["no", "yes"]))})
    means = disc.augment(frame, "y", methods=disc.Fixed([1]), encode="mean")["x_fixed"]
    assert means.to_list() == [0.0, 0.0]
