"""The code in the README, docs and examples runs, and the reference is complete."""

import inspect
import re
import runpy
import shlex
from pathlib import Path

import pytest

import polars_disc as disc
from polars_disc import batch
from polars_disc._cli.commands import main
from polars_disc._expr.options import BinOptions

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE_BLOCK_PATTERN = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
RELATIVE_LINK_PATTERN = re.compile(r"\]\((?!http)([^)#]*)#?([^)]*)\)")


@pytest.fixture(autouse=True)
def _empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def find_code_blocks(page):
    return CODE_BLOCK_PATTERN.findall(page.read_text("utf-8"))


def get_heading_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", list(filter(find_code_blocks, PAGES)), ids=lambda page: page.name)
def test_code_blocks_of_page_run(page):
    namespace = {"__name__": __name__}
    for language, code in find_code_blocks(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        for line in re.findall(r"^polars-disc (.*)", code, re.MULTILINE):
            assert main(shlex.split(line, comments=True)) == 0, line


@pytest.mark.parametrize(
    ("example", "expected_output"),
    [
        ("quick_start.py", "When proline > 987, cultivar = A in 44 of 44 rows"),
        ("flights.py", "│ missing           ┆ 1494 "),
        ("scorecard.py", "Scorecard: 11 of 12 columns, for the event late = true"),
        ("review_bins.py", "│ dep_delay ┆ (44, inf) or missing ┆ 0.99  ┆ 0.99    │"),
        ("find_subgroups.py", "subgroups_1: When month is 6\N{EN DASH}7 and sched_dep_time > "),
        ("draw_bins.py", "Wrote bins.png."),
    ],
)
def test_example_prints_expected_output(example, expected_output, capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", [example])
    runpy.run_path(ROOT / "examples" / example, run_name="__main__")
    assert expected_output in capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_point_to_existing_files_and_headings(page):
    for path, anchor in RELATIVE_LINK_PATTERN.findall(page.read_text("utf-8")):
        linked_path = page.parent / path if path else page
        assert linked_path.exists(), path
        if anchor:
            assert anchor in get_heading_anchors(linked_path)


def test_api_reference_mentions_every_public_name():
    members = [*vars(disc.Model), *vars(disc.Scorecard), *vars(disc.ExprNamespace)]
    public_names = [*disc.__all__, *batch.__all__]
    public_names += [name for name in members if not name.startswith("_")]
    public_names += inspect.signature(disc.fit).parameters
    documented_names = set(re.findall(r"\w+", (ROOT / "docs/api.md").read_text("utf-8")))
    assert set(public_names) - documented_names == set()


def test_expr_namespace_docstring_describes_every_shared_keyword():
    documented_names = re.findall(r"^(\w+) : ", inspect.getdoc(disc.ExprNamespace), re.MULTILINE)
    assert set(documented_names) == set(BinOptions.__annotations__)


@pytest.mark.parametrize("name", ["dmiat", "dmiat_rules", "dmiat_flag"])
def test_dmiat_expression_signature_shows_options_with_defaults(name):
    parameters = inspect.signature(getattr(disc.ExprNamespace, name)).parameters
    expected = vars(disc.DMIAT()).copy()
    if name == "dmiat_flag":
        del expected["per_class"]
    assert {option: parameters[option].default for option in expected} == expected
