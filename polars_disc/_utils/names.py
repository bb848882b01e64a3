"""Names for temporary columns."""

from collections.abc import Collection


def make_unique_name(base: str, existing: Collection[str]) -> str:
    """Return `base`, with as many underscores appended as it takes to differ from `existing`."""
    name = base
    while name in existing:
        name += "_"
    return name
