"""The conditions of rules as text."""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

from polars_disc._binning.binning import Binning, CategoricalBinning, IntervalBinning, format_level
from polars_disc._binning.rules import Condition


def format_conditions(
    conditions: Iterable[Condition], format_column_name: Callable[[str], str] = str
) -> str:
    """Format the conjunction of a rule's conditions, such as `job is cook and age > 40`."""
    texts = []
    for column, binning, bin_index in conditions:
        texts += format_segment_conditions(format_column_name(column), binning, [bin_index])
    return " and ".join(texts)


def format_segment_conditions(
    column: str, binning: Binning, bin_indices: Sequence[int]
) -> list[str]:
    """Format, for each segment, the condition that `column` is in one of its bins.

    `bin_indices` has one index per segment, relative to the start of that segment. The cuts of all
    segments are formatted in one call, so that this is fast for thousands of rules.
    """
    if isinstance(binning, CategoricalBinning):
        [bin_index] = bin_indices
        return [_format_level_condition(column, binning, bin_index)]

    cut_texts = binning.converter.format_values(binning.cuts.values.tolist())
    operators = binning.comparison_operators
    code_count = len(binning.special_codes)
    cut_ranges = pairwise(binning.cuts.offsets.tolist())
    texts = []
    for bin_index, (start, stop) in zip(bin_indices, cut_ranges, strict=True):
        cut_count = stop - start
        if bin_index > cut_count + code_count:
            texts.append(f"{column} is missing")
        elif cut_count == 0:
            texts.append(f"{column} is not missing")
        elif cut_count == 1:
            texts.append(f"{column} {operators[bin_index]} {cut_texts[start]}")
        else:
            texts.append(_format_range_condition(column, binning, slice(start, stop)))
    return texts


def _format_level_condition(column: str, binning: CategoricalBinning, bin_index: int) -> str:
    """Format a condition on a binning of two bins: the listed levels and all others."""
    if bin_index == binning.missing_bin_indices[0]:
        return f"{column} is missing"
    levels = [format_level(level) for level in binning.levels]
    if not levels:
        return f"{column} is not missing"
    is_negated = bin_index == binning.other_bin_indices[0]
    if len(levels) == 1:
        operator = "is not" if is_negated else "is"
        return f"{column} {operator} {levels[0]}"
    operator = "is none of" if is_negated else "is one of"
    return f"{column} {operator} {{{', '.join(levels)}}}"


def _format_range_condition(column: str, binning: IntervalBinning, cut_slice: slice) -> str:
    """Format the condition that a value is between the two cuts in `cut_slice`."""
    converter = binning.converter
    if not converter.dtype.is_integer():
        below_operator, above_operator = binning.comparison_operators
        lower_text, upper_text = converter.format_values(binning.cuts.values[cut_slice].tolist())
        lower_operator = above_operator.replace(">", "<")
        return f"{lower_text} {lower_operator} {column} {below_operator} {upper_text}"

    lower_cut, maximum = binning.right_closed_cuts[cut_slice].tolist()
    minimum = lower_cut + 1
    minimum_text, maximum_text = converter.format_values([minimum, maximum])
    if minimum == maximum:
        return f"{column} is {minimum_text}"
    # A dash is hard to read beside a minus sign.
    separator = " to " if minimum < 0 else "\N{EN DASH}"
    return f"{column} is {minimum_text}{separator}{maximum_text}"
