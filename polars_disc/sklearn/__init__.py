"""`Augmenter`, the scikit-learn transformer. It needs the `sklearn` extra."""

from polars_disc._utils.dependencies import require_extra

with require_extra("sklearn", "polars_disc.sklearn"):
    from polars_disc.sklearn.augmenter import Augmenter

__all__ = ["Augmenter"]
