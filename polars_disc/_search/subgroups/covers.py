"""The covers of rules as bitsets, and sums of a target over them."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from polars_disc._search.subgroups.binned_matrix import BinCondition, BinnedMatrix, Conjunction
from polars_disc._search.subgroups.targets import SubgroupTarget
from polars_disc._utils.arrays import MIN_DENOMINATOR, AnyArray, BoolArray, FloatArray

type Bitset = AnyArray
"""One bit for each row, packed into uint64 words."""

_MAX_CACHED_CONDITIONS = 128


class CoverSums(NamedTuple):
    """Weighted sums over a set of rows."""

    weight: float
    target_sum: float
    target_squares: float | None = None
    """None for a class, or if the squares have not been summed."""


class CoverBitsets:
    """Compute the covers of rules by intersecting the cached covers of their conditions."""

    def __init__(self, matrix: BinnedMatrix) -> None:
        self.row_count = matrix.row_count
        self._all_rows = _pack_bits(matrix.compute_cover(()))

        @lru_cache(_MAX_CACHED_CONDITIONS)
        def compute_condition_cover(condition: BinCondition) -> Bitset:
            return _pack_bits(matrix.compute_cover((condition,)))

        self._compute_condition_cover = compute_condition_cover

    def compute_cover(self, rule: Conjunction) -> Bitset:
        """Compute the rows that meet every condition of `rule`."""
        cover = self._all_rows
        for condition in rule:
            cover = cover & self._compute_condition_cover(condition)
        return cover

    def compute_mask(self, rule: Conjunction) -> BoolArray:
        """Compute the cover of `rule` as a Boolean mask."""
        return _unpack_bits(self.compute_cover(rule), self.row_count)


class MaskedSum:
    """Sum one array over the rows of a bitset. A Boolean array needs only a population count."""

    def __init__(self, terms: AnyArray) -> None:
        self.terms = terms
        self._bitset = _pack_bits(terms) if terms.dtype == bool else None

    @staticmethod
    def from_weights(weights: FloatArray | None, row_count: int) -> MaskedSum:
        """Sum `weights`, or count rows if it is None."""
        return MaskedSum(np.ones(row_count, dtype=bool) if weights is None else weights)

    def __call__(self, cover: Bitset) -> float:
        """Compute the sum over the rows in `cover`."""
        if self._bitset is not None:
            return float(np.bitwise_count(cover & self._bitset).sum())
        return float(np.einsum("i,i", _unpack_bits(cover, len(self.terms)), self.terms))


class RuleAggregator:
    """Compute and cache the `CoverSums` of rules, for one target and one set of weights."""

    def __init__(
        self, covers: CoverBitsets, weights: FloatArray | None, target: SubgroupTarget
    ) -> None:
        self._covers = covers
        self._cache: dict[Conjunction, CoverSums] = {}
        weighted_values: AnyArray
        if target.weighted_values is None:
            weighted_values = np.zeros(covers.row_count, dtype=bool)
            weighted_values[target.row_indices] = True
        else:
            weighted_values = np.zeros(covers.row_count)
            weighted_values[target.row_indices] = target.weighted_values

        self.masked_sums = [
            MaskedSum.from_weights(weights, covers.row_count),
            MaskedSum(weighted_values),
        ]
        """One for each field of `CoverSums` that applies to the target."""
        if target.class_code is None:
            divisors = 1.0 if weights is None else np.maximum(weights, MIN_DENOMINATOR)
            self.masked_sums.append(MaskedSum(weighted_values * (weighted_values / divisors)))

    def compute_sums(self, rule: Conjunction) -> CoverSums:
        """Compute the sums over the cover of `rule`. The empty rule covers all rows."""
        if rule not in self._cache:
            cover = self._covers.compute_cover(rule)
            self._cache[rule] = CoverSums(*(masked_sum(cover) for masked_sum in self.masked_sums))
        return self._cache[rule]


def _pack_bits(mask: BoolArray) -> Bitset:
    packed_bytes = np.packbits(mask)
    padding = np.zeros(-len(packed_bytes) % 8, np.uint8)
    return np.concatenate((packed_bytes, padding)).view(np.uint64)


def _unpack_bits(bitset: Bitset, row_count: int) -> BoolArray:
    return np.unpackbits(bitset.view(np.uint8), count=row_count).view(bool)
