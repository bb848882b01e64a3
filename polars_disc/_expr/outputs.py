"""Convert fitted bins to the result of an expression: an encoding, a flag, cuts or rules."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import polars as pl

from polars_disc._binning.binning import IntervalBinning, format_reserved_labels
from polars_disc._binning.encodings import (
    STATISTIC_ENCODINGS,
    STRING_ENCODINGS,
    build_label_enum,
    check_categorical_encoding,
    encode_bins,
    encode_tail,
    get_encoded_dtype,
)
from polars_disc._binning.rules import NO_TAIL_RULES, SIDES, build_tail_rule_columns
from polars_disc._binning.state import FittedBins
from polars_disc._columns.auxiliary import TypedColumn
from polars_disc._columns.spec import ColumnSpec
from polars_disc._columns.target import Target, get_label_dtype
from polars_disc._fit.config import FitConfig
from polars_disc._search.result import RULE_METRICS
from polars_disc._utils.arrays import IndexArray
from polars_disc._utils.ragged import RaggedArray
from polars_disc._utils.validation import check_argument
from polars_disc.errors import OptionError, Parameter
from polars_disc.methods import Method
from polars_disc.typing import Label, Side


@dataclass(frozen=True)
class OutputEncoder:
    """The result of an expression as a function of its fitted bins.

    A length-preserving encoder implements `encode_bins`, which returns one value per bin for the
    rows to look up. Any other encoder implements `build_lists`, which returns one list per segment.
    """

    is_length_preserving: ClassVar[bool] = True

    method: Method

    def get_dtype(
        self, config: FitConfig, column: ColumnSpec, target: TypedColumn | None
    ) -> pl.DataType:
        """Return the dtype of a row's result or of a list's item, and check the input dtypes."""
        raise NotImplementedError

    def check_target(self, config: FitConfig, target: Target) -> None:
        """Raise `OptionError` if the result is not defined for the classes of one window."""

    def needs_statistics(self, config: FitConfig) -> bool:
        """Return whether the result depends on the rows in each bin, and not only on the cuts."""
        return config.encode in STATISTIC_ENCODINGS

    def returns_bin_index(self, config: FitConfig) -> bool:
        """Return whether the result for a regular bin is its index."""
        return False

    def encode_bins(
        self,
        config: FitConfig,
        bins: FittedBins,
        target: Target | None,
        window_ids: IndexArray | None,
    ) -> pl.Series:
        """Return the result for each bin. `window_ids` maps segments to windows in a batch."""
        raise NotImplementedError

    def build_lists(
        self, bins: FittedBins, target: Target | None, dtype: Any
    ) -> tuple[pl.Series, IndexArray]:
        """Return the concatenated lists of all segments, as `dtype`, and their offsets."""
        raise NotImplementedError


@dataclass(frozen=True)
class EncodedBins(OutputEncoder):
    """The bin of each row, in the configured encoding or as a custom label."""

    labels: Sequence[str] | None = None

    def get_dtype(
        self, config: FitConfig, column: ColumnSpec, target: TypedColumn | None
    ) -> pl.DataType:
        if column.converter is None:
            check_categorical_encoding(config.encode, column.name)
        if self.labels is not None:
            reserved_labels = format_reserved_labels(column.special_codes, column.converter)
            if config.missing == "null":
                reserved_labels.pop()
            are_unique = set(self.labels).isdisjoint(reserved_labels)
            check_argument(are_unique, "labels", self.labels, f"different from {reserved_labels}")
            return pl.Enum([*self.labels, *reserved_labels])
        converter = column.converter
        if config.encode in STRING_ENCODINGS and converter is not None:
            # The labels of fixed cuts are known before any row is read, so they can be an Enum.
            fixed_cuts = self.method.get_fixed_bins(column)
            if fixed_cuts:
                cuts = RaggedArray.from_arrays([converter.build_physical_array(fixed_cuts)])
                binning = IntervalBinning(column.special_codes, converter, cuts, column.closed)
                bin_labels = encode_bins(config.encode, binning, None, config.missing)
                return build_label_enum(binning, bin_labels)
        return get_encoded_dtype(converter, config.encode)

    def check_target(self, config: FitConfig, target: Target) -> None:
        # Other windows may have the event, so the only class here is not necessarily the event.
        if config.encode != "mean" or target.labels is None or len(target.labels) != 1:
            return
        [label] = target.labels
        if target.is_event_explicit or label in (0, 1):
            return
        hint = t"pass {Parameter('event'):name}, the class whose rate to compute"
        if not isinstance(label, str):
            hint = t"{hint}, or {Parameter('task', 'regression')} for the mean"
        raise OptionError(
            t"cannot determine the event for {Parameter('encode', 'mean')}: the target "
            t"{target.name!r} has only the class {label!r} in a group of rows; {hint}"
        )

    def returns_bin_index(self, config: FitConfig) -> bool:
        return config.encode == "index"

    def encode_bins(
        self,
        config: FitConfig,
        bins: FittedBins,
        target: Target | None,
        window_ids: IndexArray | None,
    ) -> pl.Series:
        binning = bins.binning
        if self.labels is not None:
            bin_count = int(binning.regular_bin_counts.max())
            if bin_count > len(self.labels):
                raise OptionError(
                    f"{self.method.name} gives {bin_count} bins, and labels has only "
                    f"{len(self.labels)}; give more labels, or ask for fewer bins"
                )
            # The labels of fixed bins match by position. Other labels are spread over the bins.
            is_fixed = self.method.name in ("fixed", "fixed_levels")
            labels = self.labels[:bin_count] if is_fixed else self.labels
            binning = binning.with_custom_labels(labels)
        return encode_bins(
            config.encode, binning, bins.statistics, config.missing, target, window_ids
        )


@dataclass(frozen=True)
class Flag(OutputEncoder):
    """Whether each row is in the tail of one class's D-MIAT rule."""

    side: Side
    label: Label
    criterion: str

    def get_dtype(
        self, config: FitConfig, column: ColumnSpec, target: TypedColumn | None
    ) -> pl.DataType:
        assert target is not None
        if isinstance(target.dtype, pl.Enum):
            self._check_label(target.name, target.dtype.categories.to_list())
        elif target.dtype == pl.Boolean:
            self._check_label(target.name, [False, True])
        return pl.Boolean()

    def check_target(self, config: FitConfig, target: Target) -> None:
        # A window may lack the class, but a label of another type or spelling is a user error.
        if not target.labels:
            return
        is_other_type = isinstance(target.labels[0], str) != isinstance(self.label, str)
        spellings = {str(label).strip().casefold() for label in target.labels}
        if is_other_type or str(self.label).strip().casefold() in spellings:
            self._check_label(target.name, target.labels)

    def _check_label(self, target_name: str, classes: Sequence[Label]) -> None:
        if self.label not in classes:
            raise OptionError(
                f"label={self.label!r} is not a class of {target_name!r}; "
                f"choose among {', '.join(map(repr, classes))}"
            )

    def encode_bins(
        self,
        config: FitConfig,
        bins: FittedBins,
        target: Target | None,
        window_ids: IndexArray | None,
    ) -> pl.Series:
        binning = bins.binning
        assert isinstance(binning, IntervalBinning)
        classes = _get_class_labels(target)
        tail_rules = bins.tail_rules
        cut_indices = NO_TAIL_RULES.cut_indices
        if tail_rules is not None and self.label in classes:
            criterion_index = self.method.criteria.index(self.criterion)
            is_selected = tail_rules.sides == SIDES.index(self.side)
            is_selected &= tail_rules.class_codes == classes.index(self.label)
            is_selected &= tail_rules.criterion_indices == criterion_index
            cut_indices = tail_rules.cut_indices[is_selected]
        return encode_tail(binning, cut_indices, self.side, config.missing)


class Cuts(OutputEncoder):
    """The cuts of each window."""

    is_length_preserving = False

    def get_dtype(
        self, config: FitConfig, column: ColumnSpec, target: TypedColumn | None
    ) -> pl.DataType:
        if column.converter is None:
            raise OptionError(f"{self.method.name} has no cuts; use fit, and the model's levels")
        return column.dtype

    def build_lists(
        self, bins: FittedBins, target: Target | None, dtype: Any
    ) -> tuple[pl.Series, IndexArray]:
        binning = bins.binning
        assert isinstance(binning, IntervalBinning)
        return binning.converter.to_logical_series(binning.cuts.values), binning.cuts.offsets


class Rules(OutputEncoder):
    """The D-MIAT rules of each window."""

    is_length_preserving = False

    def get_dtype(
        self, config: FitConfig, column: ColumnSpec, target: TypedColumn | None
    ) -> pl.DataType:
        assert target is not None
        fields: dict[str, Any] = {
            "side": pl.String,
            "threshold": column.dtype,
            "label": get_label_dtype(target.name, target.dtype, config.task),
            "criterion": pl.String,
        }
        return pl.Struct(fields | dict.fromkeys(RULE_METRICS, pl.Float64))

    def build_lists(
        self, bins: FittedBins, target: Target | None, dtype: Any
    ) -> tuple[pl.Series, IndexArray]:
        binning = bins.binning
        assert isinstance(binning, IntervalBinning)
        tail_rules = bins.tail_rules or NO_TAIL_RULES
        classes = pl.Series(_get_class_labels(target), dtype=dtype.to_schema()["label"])
        columns = build_tail_rule_columns(tail_rules, binning, classes, self.method.criteria)
        offsets = tail_rules.segment_ids.searchsorted(np.arange(len(binning.cuts) + 1))
        return pl.DataFrame(columns).to_struct(), offsets


def _get_class_labels(target: Target | None) -> Sequence[Label]:
    if target is None or target.labels is None:
        return ()
    return target.labels
