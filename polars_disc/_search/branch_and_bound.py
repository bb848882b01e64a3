"""Branch and bound over the thresholds of one long segment.

A threshold is a distinct value of the segment. It is located by a column of *value indices*: for
each class, the index in `ValueCounts.values` just past that class's values at or below the
threshold. The cumulative class counts are a lookup at these indices, so the classes never have to
be merged into one sorted array.

A *node* is a range of consecutive thresholds. Cumulative counts never decrease, so those of every
threshold in a node lie between those at its two ends. Each step of the search

1. splits some nodes into children,
2. has the caller score the last threshold of each child, and
3. keeps only the children that, by the caller's upper bound, could hold a better threshold.

A node with few values is not split: all of its thresholds are scored. A search that prunes nothing
therefore costs about as much as an exhaustive one.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from polars_disc._counting.value_counts import ValueCounts
from polars_disc._utils.arrays import AnyArray, BoolArray, IndexArray, concatenate_ranges
from polars_disc._utils.parallel import check_cancelled
from polars_disc._utils.ragged import searchsorted_segments

MAX_EXHAUSTIVE_TABLE_SIZE = 100_000
"""Up to this many classes times thresholds, scoring all at once is faster than branch and bound."""
MIN_CHILDREN_PER_NODE = 8
"""A node is split into at least about this many children."""
CHILDREN_PER_STEP = 1024
"""A step with few nodes splits them into about this many in total, as it has a fixed overhead."""


class SearchNodes(NamedTuple):
    """Disjoint ranges of thresholds, in ascending order."""

    interval_ids: IndexArray
    """Index of the root interval that contains each node."""
    max_values: AnyArray
    """The last threshold of each node."""
    start_indices: IndexArray
    """The value indices at which each node starts, of shape (class_count, node_count)."""
    stop_indices: IndexArray
    """The value indices at which each node stops, which are those of `max_values`."""

    def gather(self, node_indices: IndexArray) -> SearchNodes:
        """Return the nodes at `node_indices`."""
        return SearchNodes._make(array.take(node_indices, axis=-1) for array in self)


def iter_chunks(counts: ValueCounts) -> Iterator[tuple[int, ValueCounts]]:
    """Divide a batch into chunks, and yield the id of each chunk's first segment with its counts.

    A chunk is either consecutive segments that fit one exhaustive table, or a single long segment.
    """
    offsets = counts.segment_offsets
    max_value_count = MAX_EXHAUSTIVE_TABLE_SIZE // counts.class_count
    start = 0
    while start < counts.segment_count:
        check_cancelled()
        stop = int(offsets.searchsorted(offsets[start] + max_value_count, side="right")) - 1
        stop = max(stop, start + 1)
        yield start, counts.slice_segments(start, stop)
        start = stop


def fits_exhaustive_table(counts: ValueCounts) -> bool:
    """Return whether a chunk is small enough to score all of its thresholds."""
    value_count = len(counts.values)
    if value_count * counts.class_count <= MAX_EXHAUSTIVE_TABLE_SIZE:
        return True
    if value_count > MAX_EXHAUSTIVE_TABLE_SIZE:
        return False
    # A value that occurs in several classes is only one threshold.
    threshold_count = len(counts.merge_classes().values)
    return threshold_count * counts.class_count <= MAX_EXHAUSTIVE_TABLE_SIZE


def run_branch_and_bound(
    counts: ValueCounts,
    start_indices: IndexArray,
    stop_indices: IndexArray,
    score_thresholds: Callable[[IndexArray, AnyArray, IndexArray], None],
    is_promising: Callable[[SearchNodes], BoolArray],
) -> None:
    """Visit every threshold of some intervals that `is_promising` does not rule out.

    Parameters
    ----------
    counts
        A single segment.
    start_indices, stop_indices : ndarray of shape (class_count, interval_count)
        The value indices at the ends of disjoint, ascending intervals: the root nodes.
    score_thresholds
        Called in each step with the interval ids, values and value indices of some ascending
        thresholds. It must record the best ones. A threshold may be passed more than once.
    is_promising
        Returns, for each node, whether it could hold a threshold that beats those recorded.
    """
    max_nodes_per_step = max(
        1, MAX_EXHAUSTIVE_TABLE_SIZE // (counts.class_count * MIN_CHILDREN_PER_NODE)
    )
    interval_ids = np.arange(start_indices.shape[1])
    max_values = get_left_max_values(counts, stop_indices)
    stack = [SearchNodes(interval_ids, max_values, start_indices, stop_indices)]
    while stack:
        check_cancelled()
        nodes = stack.pop()
        node_count = len(nodes.max_values)
        if node_count > max_nodes_per_step:
            lower_half, upper_half = np.array_split(np.arange(node_count), 2)
            stack.append(nodes.gather(upper_half))
            stack.append(nodes.gather(lower_half))
            continue

        lengths = nodes.stop_indices - nodes.start_indices
        children_per_node = max(MIN_CHILDREN_PER_NODE, CHILDREN_PER_STEP // node_count)
        if lengths.sum() <= MIN_CHILDREN_PER_NODE * children_per_node * node_count:
            score_thresholds(*_list_thresholds(counts, nodes, lengths))
            continue

        children, unfinished_indices = _split_nodes(counts, nodes, lengths, children_per_node)
        score_thresholds(children.interval_ids, children.max_values, children.stop_indices)
        if len(unfinished_indices):
            children = children.gather(unfinished_indices)
            promising_indices = is_promising(children).nonzero()[0]
            if len(promising_indices):
                stack.append(children.gather(promising_indices))


def get_left_max_values(counts: ValueCounts, value_indices: IndexArray) -> AnyArray:
    """Return the largest value before each column of `value_indices`, in a single segment."""
    minimum = counts.get_min_max()[0]
    has_value = value_indices > counts.starts
    class_maxima = np.where(has_value, counts.values[value_indices - 1], minimum)
    max_values: AnyArray = class_maxima.max(axis=0)
    return max_values


def _list_thresholds(
    counts: ValueCounts, nodes: SearchNodes, lengths: IndexArray
) -> tuple[IndexArray, AnyArray, IndexArray]:
    """Return the interval id, value and value indices of every threshold in the nodes.

    `lengths`, of shape (class_count, node_count), is the number of values of each class.
    """
    values = counts.values.take(concatenate_ranges(nodes.start_indices.ravel(), lengths.ravel()))
    order = values.argsort(kind="stable")
    values = values.take(order)
    class_codes = np.arange(counts.class_count)
    value_classes = class_codes.repeat(lengths.sum(axis=1)).take(order)
    node_lengths = lengths.sum(axis=0)
    interval_ids = nodes.interval_ids.repeat(node_lengths)

    # Each value advances the index of its class by 1. The first value of a node also skips the
    # gap after the previous node.
    increments = (value_classes == class_codes[:, np.newaxis]).astype(np.intp)
    increments[:, 0] += nodes.start_indices[:, 0]
    gaps = nodes.start_indices[:, 1:] - nodes.stop_indices[:, :-1]
    increments[:, node_lengths.cumsum()[:-1]] += gaps
    value_indices = increments.cumsum(axis=1, out=increments)

    differs_from_next = values[1:] != values[:-1]
    if differs_from_next.all():
        return interval_ids, values, value_indices
    # Of a value that occurs in several classes, only the last copy has the complete indices.
    last_copies = np.append(differs_from_next, True).nonzero()[0]
    return interval_ids[last_copies], values[last_copies], value_indices.take(last_copies, axis=1)


def _split_nodes(
    counts: ValueCounts, nodes: SearchNodes, lengths: IndexArray, children_per_node: int
) -> tuple[SearchNodes, IndexArray]:
    """Split each node at evenly spaced values of each class.

    Returns the children, and the indices of those that may hold more than one threshold.
    """
    # At most half the length of the longest class, so that some interior value is always sampled.
    strides = np.minimum(lengths.sum(axis=0) // children_per_node, lengths.max(axis=0) // 2)
    strides = np.maximum(strides, 1)
    # Sample the value indices that are multiples of the stride. These are spread evenly, however
    # many classes share the node. `-(-a // b)` is division that rounds up.
    first_multiples = -(-nodes.start_indices // strides)
    sample_counts = (-(-nodes.stop_indices // strides) - first_multiples).ravel()
    sample_indices = concatenate_ranges(first_multiples.ravel(), sample_counts)
    sample_indices *= np.tile(strides, counts.class_count).repeat(sample_counts)

    max_values = np.concatenate((counts.values[sample_indices], nodes.max_values))
    max_values.sort()
    max_values = max_values[np.append(max_values[1:] != max_values[:-1], True)]
    parents = nodes.max_values.searchsorted(max_values)

    # Bisect within the parent only. Over a whole class, nearly every probe would miss the cache.
    stop_indices = searchsorted_segments(
        counts.values,
        max_values,
        nodes.start_indices.take(parents, axis=1),
        nodes.stop_indices.take(parents, axis=1),
    )
    start_indices = np.empty_like(stop_indices)
    start_indices[:, 1:] = stop_indices[:, :-1]
    first_children = parents.searchsorted(np.arange(len(strides)))
    start_indices[:, first_children] = nodes.start_indices

    children = SearchNodes(nodes.interval_ids[parents], max_values, start_indices, stop_indices)
    is_unfinished = (strides[parents] > 1) & ((stop_indices - start_indices).sum(axis=0) > 1)
    return children, is_unfinished.nonzero()[0]
