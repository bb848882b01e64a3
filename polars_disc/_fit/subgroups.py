"""Fit `Subgroups`, whose rules combine conditions on several columns.

Value counts describe one column at a time, so this method needs a second pass over the rows:

1. Each column is prebinned into about 30 bins, by the same code as for any other method.
2. The prebin of every row and column is stored as one byte in a `BinnedMatrix`.
3. `find_subgroups` searches the matrix, and returns conditions on its codes.
4. Each condition is converted to one bin of a minimal binning. A rule can then be applied, saved
   and compiled to SQL by the same code as ordinary bins.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import cast

import numpy as np
import polars as pl

from polars_disc._binning.binning import Binning, CategoricalBinning, IntervalBinning
from polars_disc._binning.rules import Condition
from polars_disc._binning.state import (
    FittedBins,
    FittedColumn,
    MethodConfig,
    Subgroup,
    SubgroupList,
)
from polars_disc._columns.auxiliary import LABEL
from polars_disc._columns.metadata import RowMetadata
from polars_disc._columns.spec import ColumnSpec
from polars_disc._columns.target_scaler import subtract_offset
from polars_disc._compile.polars_expr import ExprCompiler
from polars_disc._counting.partitioned_frame import PartitionedFrame
from polars_disc._counting.reader import ColumnChunk
from polars_disc._counting.row_partition import RowPartition
from polars_disc._counting.value_counts import WEIGHT
from polars_disc._fit.column_batches import ChunkFitter
from polars_disc._fit.config import FitConfig
from polars_disc._fit.method_assignment import MethodSet
from polars_disc._search.subgroups.binned_matrix import BinCondition, BinnedMatrix
from polars_disc._search.subgroups.filtering import find_subgroups
from polars_disc._search.subgroups.targets import (
    SubgroupTarget,
    build_class_targets,
    build_mean_target,
)
from polars_disc._utils.arrays import AnyArray, FloatArray
from polars_disc._utils.ragged import RaggedArray
from polars_disc.errors import ColumnError
from polars_disc.methods import FixedLevels, Subgroups

_MAX_SPECIAL_CODES = 150
"""The indices of these bins, the regular prebins and the missing bin must fit in one byte."""


def substitute_prebinning_methods(
    method_sets: Mapping[ColumnSpec, MethodSet],
) -> tuple[dict[ColumnSpec, MethodSet], dict[str, Subgroups]]:
    """Replace each `Subgroups` method with the method that prebins a column for it.

    Returns
    -------
    method_sets
        The new methods of each column. A prebinning method has the name of its search.
    subgroup_methods
        The replaced methods, by name.
    """
    search_names: dict[Subgroups, str] = {}

    @cache
    def substitute_methods(method_set: MethodSet, is_categorical: bool) -> MethodSet:
        by_name = {}
        for name, method in method_set.by_name.items():
            if method.input_type != "multivariate":
                by_name[name] = method
                continue
            search = cast("Subgroups", method)
            suffix = str(len(search_names) + 1) if search_names else ""
            search_name = search_names.setdefault(search, search.name + suffix)
            by_name[search_name] = search.get_prebinning_method(is_categorical=is_categorical)
        return MethodSet(by_name)

    new_method_sets = {
        column: substitute_methods(method_set, column.converter is None)
        for column, method_set in method_sets.items()
    }
    return new_method_sets, {name: search for search, name in search_names.items()}


def fit_subgroups(
    name: str,
    method: Subgroups,
    prebinned_columns: Sequence[FittedColumn],
    source: PartitionedFrame,
    config: FitConfig,
) -> SubgroupList:
    """Search the prebinned columns for subgroups, and count the rows of each subgroup."""
    matrix, metadata, labels = _read_binned_rows(prebinned_columns, source, config)
    row_partition = RowPartition.from_all_rows(metadata)
    weights, effective_weights = _get_search_weights(metadata, row_partition)
    targets = _build_targets(metadata, labels, weights)
    scored_subgroups = find_subgroups(matrix, targets, weights, effective_weights, **vars(method))

    covers = [pl.Series(matrix.compute_cover(scored.conditions)) for scored in scored_subgroups]
    indicators = _fit_indicators(name, covers, metadata, row_partition, config)
    subgroups = []
    for scored, indicator in zip(scored_subgroups, indicators, strict=True):
        conditions = tuple(
            _convert_condition(condition, prebinned_columns[condition.column_index])
            for condition in scored.conditions
        )
        subgroups.append(Subgroup(conditions, scored.class_code, scored.p_value, indicator))
    searched_columns = tuple(prebinned.column for prebinned in prebinned_columns)
    return SubgroupList(name, MethodConfig.from_method(method), searched_columns, tuple(subgroups))


def _read_binned_rows(
    prebinned_columns: Sequence[FittedColumn], source: PartitionedFrame, config: FitConfig
) -> tuple[BinnedMatrix, RowMetadata, pl.Series]:
    """Return the prebin codes, metadata and target values of all rows, from one query."""
    auxiliary_columns = config.resolve_auxiliary_columns(source.schema)
    compiler = ExprCompiler(source.schema)
    bin_index_exprs = [
        _compile_prebin_index(compiler, prebinned).alias(str(column_index))
        for column_index, prebinned in enumerate(prebinned_columns)
    ]
    frame = source.collect([*bin_index_exprs, *auxiliary_columns.build_exprs()])

    auxiliary_values = {name: frame.drop_in_place(name) for name in auxiliary_columns.columns}
    labels = auxiliary_values[LABEL]
    metadata = RowMetadata(auxiliary_values, len(labels), auxiliary_columns)
    prebins = [prebinned.bins for prebinned in prebinned_columns]
    return _build_binned_matrix(frame, prebins, metadata.row_count), metadata, labels


def _compile_prebin_index(compiler: ExprCompiler, prebinned: FittedColumn) -> pl.Expr:
    binning = prebinned.bins.binning
    if len(binning.special_codes) > _MAX_SPECIAL_CODES:
        raise ColumnError(
            f"cannot search {prebinned.column!r} for subgroups: it has more than "
            f"{_MAX_SPECIAL_CODES} special codes; replace them with null, or leave the column out"
        )
    return compiler.compile_bin_index(prebinned.column, binning).cast(pl.UInt8)


def _build_binned_matrix(
    bin_indices: pl.DataFrame, prebins: Sequence[FittedBins], row_count: int
) -> BinnedMatrix:
    """Convert bin indices to the codes of the search, and drop them from `bin_indices`.

    The regular bins keep their indices. The next code means missing, and the one after it stands
    for all special codes.
    """
    codes = np.empty((len(prebins), row_count), np.uint8)
    bin_counts = []
    is_numeric = []
    columns_with_other_level = set()
    for column_index, bins in enumerate(prebins):
        binning = bins.binning
        bin_count = _count_used_regular_bins(bins)
        code_by_bin = np.arange(binning.offsets[-1], dtype=np.uint8)
        code_by_bin[bin_count:] = bin_count + 1
        code_by_bin[-1] = bin_count
        column_bin_indices = bin_indices.drop_in_place(str(column_index)).to_numpy()
        code_by_bin.take(column_bin_indices, out=codes[column_index], mode="clip")

        bin_counts.append(bin_count)
        is_numeric.append(isinstance(binning, IntervalBinning))
        if isinstance(binning, CategoricalBinning) and binning.other_bin_indices[0] < bin_count:
            columns_with_other_level.add(column_index)
    return BinnedMatrix(codes, bin_counts, is_numeric, columns_with_other_level)


def _count_used_regular_bins(bins: FittedBins) -> int:
    """Return the number of regular bins, excluding an empty last bin for other levels."""
    bin_count = int(bins.binning.regular_bin_counts[0])
    is_categorical = isinstance(bins.binning, CategoricalBinning)
    if is_categorical and not bins.statistics.counts[bin_count - 1].any():
        bin_count -= 1
    return max(bin_count, 1)


def _get_search_weights(
    metadata: RowMetadata, row_partition: RowPartition
) -> tuple[FloatArray | None, FloatArray | None]:
    """Return the row weights, with 0 for unlabeled rows, and the effective weights if different."""
    assert metadata.target is not None
    assert metadata.class_codes is not None
    weights: AnyArray | None = row_partition.row_sums.get(WEIGHT)
    is_labeled = metadata.class_codes < metadata.target.class_count
    if not is_labeled.all():
        weights = is_labeled * (1.0 if weights is None else weights)

    weight_units = row_partition.weight_units
    if weights is None or weight_units is None:
        return weights, None
    if metadata.target_scaler is not None:
        return weights / weight_units.per_row[0, 0], None
    return weights, weights / weight_units.per_effective_row[metadata.class_codes, 0]


def _build_targets(
    metadata: RowMetadata, labels: pl.Series, weights: FloatArray | None
) -> list[SubgroupTarget]:
    """Return the class rates or the mean to maximize. The list is empty without labeled rows."""
    assert metadata.target is not None
    assert metadata.class_codes is not None
    class_count = metadata.target.class_count
    if not (metadata.class_codes < class_count).any():
        return []
    if metadata.target_scaler is not None:
        target_values = subtract_offset(labels, metadata.target_scaler.offset).to_numpy()
        return [build_mean_target(target_values, weights)]
    # Of two classes, only the event is searched for. It has the last code.
    target_classes = range(class_count) if class_count > 2 else range(1, class_count)
    return build_class_targets(metadata.class_codes, weights, target_classes)


def _fit_indicators(
    search_name: str,
    covers: Sequence[pl.Series],
    metadata: RowMetadata,
    row_partition: RowPartition,
    config: FitConfig,
) -> list[FittedColumn]:
    """Compute the statistics of each Boolean cover, as two bins: inside and outside."""
    columns = []
    for rank in range(1, len(covers) + 1):
        column = ColumnSpec.from_dtype(f"{search_name}_{rank}", pl.Boolean(), "levels")
        columns.append(column._replace(explicit_levels=(True,)))
    chunk = ColumnChunk(dict(zip(columns, covers, strict=True)), metadata, [row_partition])
    method_sets = dict.fromkeys(columns, MethodSet({search_name: FixedLevels([True])}))
    fitted_columns = ChunkFitter(chunk, method_sets, config).fit_columns()
    return [_drop_infrequent_levels(fitted_columns[column][0]) for column in columns]


def _drop_infrequent_levels(indicator: FittedColumn) -> FittedColumn:
    """Disable the detection of unseen levels, which an indicator cannot have."""
    binning = indicator.bins.binning
    assert isinstance(binning, CategoricalBinning)
    binning = replace(binning, infrequent_levels=None)
    return indicator.with_bins(replace(indicator.bins, binning=binning))


def _convert_condition(condition: BinCondition, prebinned: FittedColumn) -> Condition:
    """Express a condition on prebin codes as one bin of a binning with as few bins as possible."""
    prebins = prebinned.bins.binning
    binning: Binning
    if isinstance(prebins, IntervalBinning):
        binning, bin_index = _build_minimal_interval_binning(condition, prebins)
    else:
        binning, bin_index = _build_minimal_categorical_binning(condition, prebins)
    if condition.condition_type == "missing":
        bin_index = int(binning.offsets[-1]) - 1
    return Condition(prebinned.column, binning, bin_index)


def _build_minimal_interval_binning(
    condition: BinCondition, prebins: IntervalBinning
) -> tuple[IntervalBinning, int]:
    """Return the binning with only the cuts that bound the condition, and the condition's bin."""
    first_code = condition.codes[0]
    last_code = condition.codes[-1]
    cut_indices = []
    if condition.condition_type != "missing":
        # Prebin `i` lies between the cuts `i - 1` and `i`. The outer prebins lack one of them.
        cut_count = len(prebins.cuts.values)
        cut_indices = [index for index in (first_code - 1, last_code) if 0 <= index < cut_count]
    cuts = RaggedArray.from_arrays([prebins.cuts.values[cut_indices]])
    bin_index = 1 if first_code > 0 else 0
    return replace(prebins, cuts=cuts), bin_index


def _build_minimal_categorical_binning(
    condition: BinCondition, prebins: CategoricalBinning
) -> tuple[CategoricalBinning, int]:
    """Return a binning of listed levels and other levels, and the condition's bin."""
    # A condition that includes the other levels is stored as the list of levels that it excludes.
    includes_other = prebins.other_bin_indices[0] in condition.codes
    if condition.condition_type == "missing":
        is_listed = np.zeros(len(prebins.levels), dtype=bool)
    else:
        is_included = np.isin(prebins.level_bin_indices.values, condition.codes)
        is_listed = ~is_included if includes_other else is_included

    infrequent_levels = None
    if prebins.infrequent_levels is not None:
        unlisted_levels = prebins.levels.filter(pl.Series(~is_listed))
        infrequent_levels = pl.concat([unlisted_levels, prebins.infrequent_levels])

    other_bin_index = 1 if is_listed.any() else 0
    binning = CategoricalBinning(
        prebins.special_codes,
        prebins.levels.filter(pl.Series(is_listed)),
        RaggedArray.from_arrays([np.zeros(is_listed.sum(), np.intp)]),
        np.array([other_bin_index]),
        infrequent_levels,
    )
    return binning, other_bin_index if includes_other else 0
