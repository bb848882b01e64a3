"""Report a missing optional dependency."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from polars_disc.errors import MissingExtraError


@contextmanager
def require_extra(extra: Literal["plot", "sklearn", "dask"], caller_name: str) -> Iterator[None]:
    """Convert an `ImportError` in the block to a `MissingExtraError` with the install command.

    `caller_name` is the function or feature that needs `extra`.
    """
    try:
        yield
    except ImportError as error:
        raise MissingExtraError(
            f"{caller_name} needs {error.name}, from the {extra} extra; "
            f'run pip install ".[{extra}]" in a clone of polars_disc'
        ) from error
