"""Parsers for the HTML pages and charts under test."""

from collections import defaultdict
from html.parser import HTMLParser
from xml.etree import ElementTree

lazy import vl_convert


class Page(HTMLParser):
    """A parsed HTML page.

    `texts` maps a tag to the text nodes that follow it, with chart specifications under "chart".
    `urls` lists every `src` and `href`.
    """

    def __init__(self, html):
        super().__init__()
        self.texts = defaultdict(list)
        self.urls = []
        self._current_tag = None
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        attributes = dict(attrs)
        self._current_tag = "chart" if attributes == {"type": "application/json"} else tag
        self.texts.setdefault(self._current_tag, [])
        self.urls += [attributes[name] for name in ("src", "href") if name in attributes]

    def handle_data(self, data):
        if data.strip():
            self.texts[self._current_tag].append(data.strip())


def render_chart_texts(chart):
    """Render an Altair chart as SVG, and return its texts without zero-width spaces."""
    svg = ElementTree.fromstring(vl_convert.vegalite_to_svg(chart.to_dict()))
    return [
        "".join(element.itertext()).replace("\N{ZERO WIDTH SPACE}", "")
        for element in svg.findall(".//{*}text")
    ]
