"""Migrations of the model format. Each rewrites a document in place as the next version."""

import ast
import json
from contextlib import suppress
from typing import Any

from polars_disc._serialization.document import Document, parse_json


def migrate_version_1(document: Document) -> None:
    """Convert version 1 to 2.

    Version 2 stores a method's options as data, records which binnings add columns, and stores the
    centers of a Decimal column as logical values.
    """
    document["passed_over"] = []
    document["subgroups"] = []
    for binning in document["binnings"]:
        segments = binning["parts"]
        criteria = [rule["criterion"] for segment in segments for rule in segment["rules"]]
        binning["options"] = _parse_method_repr(binning["options"])
        binning["options"]["criteria"] = list(dict.fromkeys(criteria))
        binning["kind"] = "intervals"
        binning["adds"] = any(segment["cuts"] for segment in segments)
        binning["closed"] = "right"
        decimal_places = binning["dtype"].get("scale")
        for segment in segments:
            if segment["means"] is None:
                del segment["means"]
            if decimal_places:
                segment["centers"] = [center / 10**decimal_places for center in segment["centers"]]


def migrate_version_2(document: Document) -> None:
    """Convert version 2 to 3, which has the weight type.

    Version 2 treated weighted counts as numbers of rows, which is what frequency weights mean.
    """
    binnings = list(document["binnings"])
    for subgroup_list in document["subgroups"]:
        binnings.extend(subgroup["flag"] for subgroup in subgroup_list["rules"])
    is_weighted = any("rows" in binning["parts"][0] for binning in binnings)
    document["weight_type"] = "frequency" if is_weighted else None


MIGRATIONS = frozendict({1: migrate_version_1, 2: migrate_version_2})
"""The migration from each version to the next."""


def _parse_method_repr(method_repr: str) -> dict[str, Any]:
    """Return the class name and keyword arguments in a method's `repr`, without evaluating it."""
    qualified_name, _, arguments = method_repr.partition("(")
    values = {}
    with suppress(SyntaxError):
        call: Any = ast.parse(f"method({arguments}", mode="eval").body
        values = {keyword.arg: _parse_argument(keyword.value) for keyword in call.keywords}
    # The round trip rejects the Python literals that a saved file cannot hold, such as 1e999.
    values = parse_json(json.dumps(values).encode())
    return {"method": qualified_name.rpartition(".")[2], "values": values}


def _parse_argument(node: ast.expr) -> Any:
    """Return a literal as its value, a sequence as a list, and anything else as its source text."""
    if isinstance(node, ast.Tuple | ast.List):
        return [_parse_argument(element) for element in node.elts]
    if isinstance(node, ast.Constant | ast.UnaryOp):
        with suppress(ValueError):
            return ast.literal_eval(node)
    return ast.unparse(node)
