"""Compact HTML for a model or scorecard in a notebook. It needs no optional package."""

from collections.abc import Sequence
from html import escape

from polars_disc._binning.state import ModelState
from polars_disc._report.importance import get_importance_metric
from polars_disc._report.printed_model import TextSummary, build_text_summary

_CELL_STYLE = "text-align:left;vertical-align:top;white-space:pre-wrap"


def render_model_overview(state: ModelState, max_columns: int) -> str:
    """Render the abbreviated text summary of a model, with its columns as a table."""
    headings = ("column", get_importance_metric(state).name, "learned")
    return render_summary_html(build_text_summary(state, max_columns), headings)


def render_summary_html(summary: TextSummary, headings: Sequence[str]) -> str:
    """Render a text summary, with its entries as a table under three `headings`."""
    table = ""
    if summary.entries:
        rows = [_render_row("th", headings)]
        for name, importance, lines in summary.entries:
            rows.append(_render_row("td", (name, importance, "\n".join(lines))))
        table = f"<table>{''.join(rows)}</table>"
    header = _render_paragraph(summary.header)
    footer = _render_paragraph(summary.footer)
    # These classes keep MathJax from parsing the text between two dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{header}{table}{footer}</div>'


def _render_paragraph(lines: Sequence[str]) -> str:
    return f"<p>{'<br>'.join(map(escape, lines))}</p>"


def _render_row(cell_tag: str, texts: Sequence[str]) -> str:
    cells = [f'<{cell_tag} style="{_CELL_STYLE}">{escape(text)}</{cell_tag}>' for text in texts]
    return f"<tr>{''.join(cells)}</tr>"
