"""Read a saved file that may hold either a model or a scorecard."""

from polars_disc._binning.scorecard_state import ScorecardState
from polars_disc._binning.state import ModelState
from polars_disc._serialization.document import has_format, parse_json, wrap_decode_errors
from polars_disc._serialization.model import read_model_document
from polars_disc._serialization.schema import SCORECARD_FORMAT
from polars_disc._serialization.scorecard import read_scorecard_document


def deserialize_state(content: bytes, source: str) -> ModelState | ScorecardState:
    """Parse a saved model or scorecard. If invalid, raise a `FileError` that names `source`."""
    with wrap_decode_errors(source):
        document = parse_json(content)
        if has_format(document, SCORECARD_FORMAT):
            return read_scorecard_document(document, source)
        return read_model_document(document, source)
