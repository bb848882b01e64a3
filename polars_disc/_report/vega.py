"""The Vega-Lite theme, and serialization of specifications that contain a user's strings."""

import json
import re
from collections.abc import Mapping
from typing import Any

VEGA_CONFIG: Mapping[str, Any] = frozendict(
    view={"stroke": None},
    axis={"domain": False, "ticks": False, "gridColor": "#e6e9ed", "titleFontWeight": "normal"},
    axisX={"labelFlush": True, "labelPadding": 4, "labelSeparation": 4},
    axisY={"labelFontSize": 11, "labelPadding": 6},
    legend={"orient": "top", "titleOrient": "left", "columns": 5, "offset": 8},
    title={"anchor": "start", "subtitleColor": "#5b6572", "fontSize": 14},
)

UNSAFE_SCRIPT_PATTERN = re.compile(r"<(?=/script|!--)", re.IGNORECASE)
"""Matches a `<` that would end a script element, or change how a browser finds its end."""

# Vega fails on a key or title that is the name of a property of `Object.prototype`.
_PROTOTYPE_PROPERTY_PATTERN = re.compile(
    r'"(constructor|to(Locale)?String|valueOf|hasOwnProperty|isPrototypeOf'
    r'|propertyIsEnumerable|__\w+__)(?=")'
)


def serialize_spec(spec: Mapping[str, Any]) -> str:
    """Serialize a specification, with a zero-width space after each string that breaks Vega."""
    text = json.dumps(spec, separators=(",", ":"), allow_nan=False)
    return _PROTOTYPE_PROPERTY_PATTERN.sub("\\g<0>\N{ZERO WIDTH SPACE}", text)
