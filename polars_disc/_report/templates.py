"""Rendering of self-contained HTML pages. Every template extends `assets/base.html`."""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from polars_disc._report.number_format import format_number
from polars_disc._report.vega import UNSAFE_SCRIPT_PATTERN, VEGA_CONFIG, serialize_spec
from polars_disc._utils.dependencies import require_extra


class TableColumn(NamedTuple):
    """One column of an HTML table, for the `table` macro."""

    heading: str
    texts: Sequence[str]
    style: str = ""
    """CSS classes: `row-label` for row labels, `text` for other text, and none for numbers."""

    @property
    def is_text(self) -> bool:
        """Whether the cells may wrap."""
        return not {"row-label", "text"}.isdisjoint(self.style.split())


def render_page(template: str, *, title: str, **context: object) -> str:
    """Render a template with autoescaping.

    `template` is a file name in `assets/`, or a path with a slash relative to the package root.
    """
    with require_extra("plot", "report"):
        import jinja2

        vega_bundle = _load_vega_bundle()

    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_read_asset),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.policies["json.dumps_function"] = serialize_spec
    environment.policies["json.dumps_kwargs"] = {}
    environment.filters["format_number"] = format_number
    return environment.get_template(template).render(
        context, title=title, vega_config=VEGA_CONFIG, vega_bundle=vega_bundle
    )


def _read_asset(name: str) -> str:
    path = name if "/" in name else f"_report/assets/{name}"
    return (files("polars_disc") / path).read_text("utf-8")


@cache
def _load_vega_bundle() -> str:
    """Return the JavaScript of Vega, Vega-Lite and Vega-Embed, escaped for a script element."""
    import vl_convert

    bundle = vl_convert.javascript_bundle()  # type: ignore[call-arg]  # Its stub lacks a default.
    return UNSAFE_SCRIPT_PATTERN.sub(r"\\x3C", bundle)
