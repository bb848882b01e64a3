"""Build the output matrix of `Augmenter`, one block of rows at a time."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Protocol

import numpy as np

from polars_disc._utils.arrays import AnyArray
from polars_disc._utils.parallel import map_in_threads

BLOCK_ROWS = 1 << 15
"""Small enough that one column of a block fits in the CPU cache."""

_TRANSPOSE_BLOCK_ROWS = 512


class FeatureBlock(Protocol):
    """A group of new features: ramps, rules or the encodings of a model."""

    def __len__(self) -> int: ...

    def get_feature_names(self, input_names: Sequence[str], /) -> list[str]:
        """Return the names of the new features, given the names of the input features."""

    def transform_into(self, inputs: AnyArray, output: AnyArray, /) -> None:
        """Compute the new features from `inputs`, and write them to `output`."""


def to_fortran_order(matrix: AnyArray) -> AnyArray:
    """Return `matrix` with contiguous columns. A blocked copy is faster than `asfortranarray`."""
    if matrix.flags.f_contiguous:
        return matrix
    copy = np.empty(matrix.shape, matrix.dtype, order="F")
    for start in range(0, len(matrix), _TRANSPOSE_BLOCK_ROWS):
        rows = slice(start, start + _TRANSPOSE_BLOCK_ROWS)
        copy[rows] = matrix[rows]
    return copy


def build_output_matrix(
    inputs: AnyArray, passthrough_indices: list[int], feature_blocks: Sequence[FeatureBlock]
) -> AnyArray:
    """Return the passthrough features followed by the new features, in the dtype of `inputs`."""
    row_count, input_count = inputs.shape
    passthrough_count = len(passthrough_indices)
    column_offsets = np.cumsum([passthrough_count, *map(len, feature_blocks)])
    output = np.empty((row_count, column_offsets[-1]), inputs.dtype, order="F")

    def fill_rows(first_row: int) -> None:
        rows = slice(first_row, first_row + BLOCK_ROWS)
        input_rows = to_fortran_order(inputs[rows])
        if passthrough_count == input_count:
            output[rows, :passthrough_count] = input_rows
        else:
            output[rows, :passthrough_count] = input_rows[:, passthrough_indices]
        for block, (start, stop) in zip(feature_blocks, pairwise(column_offsets), strict=True):
            block.transform_into(input_rows, output[rows, start:stop])

    map_in_threads(fill_rows, range(0, row_count, BLOCK_ROWS), row_count=row_count)
    return output
