"""Greedy one-to-one matching, for all images and classes and up to 64 variants at once.

The input is a flat list of candidate pairs, each of a *source* (usually a detection) and a
*target* (usually a ground-truth object). Both are indexed across the whole input; objects of
different images or classes are never paired. A *variant* is one setting of the protocol, such as
an IoU threshold, and variant v is bit v of an integer.
"""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
lazy from numpy.typing import NDArray

from ...utils.array_types import AnyArray, BoolArray, IntArray
from .arrays import mark_run_starts
from .ragged import concatenate_ranges

type BitArray = NDArray[np.uint64]

MAX_VARIANTS = 64
_PAIRS_PER_BLOCK = 1 << 16
_MAX_PENDING_PAIRS = 1 << 13


def pack_bits(flags: BoolArray, dtype: type[np.unsignedinteger[Any]] = np.uint64) -> AnyArray:
    """Pack flags of shape (variant_count, item_count): bit v of item i is ``flags[v, i]``.

    >>> pack_bits(np.array([[True, False], [True, True]])).tolist()
    [3, 2]
    """
    if len(flags) > MAX_VARIANTS:
        raise ValueError(f"{len(flags)} variants do not fit in {MAX_VARIANTS} bits")
    bits = np.zeros(flags.shape[1], dtype)
    for variant, row in enumerate(flags):
        bits |= row * dtype(1 << variant)
    return bits


def unpack_bits(bits: NDArray[np.unsignedinteger[Any]], variant_count: int) -> BoolArray:
    """Invert ``pack_bits``, and return shape (variant_count, item_count)."""
    bit_masks = np.array([1 << variant for variant in range(variant_count)], bits.dtype)
    flags: BoolArray = (bits & bit_masks[:, None]) != 0
    return flags


def merge_bits(bits: BitArray, group_indices: IntArray, group_count: int) -> BitArray:
    """Return the bitwise OR of ``bits`` by group, such as by source or by target."""
    merged_bits = np.zeros(group_count, np.uint64)
    np.bitwise_or.at(merged_bits, group_indices, bits)
    return merged_bits


def iter_range_pairs(starts: IntArray, counts: IntArray) -> Iterator[tuple[IntArray, IntArray]]:
    """Pair source i with the targets ``range(starts[i], starts[i] + counts[i])``.

    Yield source and target indices in one or more blocks. A block has bounded size, so that the
    caller can filter a dense image incrementally, and never splits the pairs of one source.

    >>> sources, targets = next(iter_range_pairs(np.array([5, 0, 2]), np.array([2, 0, 1])))
    >>> sources.tolist(), targets.tolist()
    ([0, 0, 2], [5, 6, 2])
    """
    sources = np.flatnonzero(counts)
    ends = np.cumsum(counts[sources])
    block_ends = np.arange(_PAIRS_PER_BLOCK, ends[-1] if len(ends) else 0, _PAIRS_PER_BLOCK)
    for block in np.split(sources, np.searchsorted(ends, block_ends)):
        block_counts = counts[block]
        yield np.repeat(block, block_counts), concatenate_ranges(starts[block], block_counts)


def iter_group_pairs(
    source_groups: NDArray[np.integer[Any]], target_groups: NDArray[np.integer[Any]]
) -> Iterator[tuple[IntArray, IntArray]]:
    """Pair each source with every target of its group, such as ``image * class_count + class``.

    Groups may be in any order. Pairs are sorted by source and then by target, in blocks as from
    ``iter_range_pairs``.
    """
    is_sorted = (target_groups[1:] >= target_groups[:-1]).all()
    order = None if is_sorted else np.argsort(target_groups, kind="stable")
    sorted_groups = target_groups if order is None else target_groups[order]
    starts = np.searchsorted(sorted_groups, source_groups)
    counts = np.searchsorted(sorted_groups, source_groups, "right") - starts
    for sources, targets in iter_range_pairs(starts, counts):
        yield sources, targets if order is None else order[targets]


def select_best_pairs(sources: IntArray, targets: IntArray, similarities: AnyArray) -> IntArray:
    """Return each source's most similar pair, by source. Ties go to the lowest target."""
    order = _argsort_by_preference(sources, targets, similarities)
    return order[np.flatnonzero(mark_run_starts(sources[order]))]


def match_greedily(
    sources: IntArray,
    targets: IntArray,
    similarities: AnyArray | None,
    allowed: BitArray | None = None,
    *,
    ties: Literal["first", "last"] = "first",
    is_fallback: BitArray | None = None,
    reusable: BoolArray | None = None,
) -> BitArray:
    """Match each source, in index order, to its most similar unmatched target.

    Every array has shape (pair_count,), and the pairs may be in any order. In the result, bit v
    is set if the pair matches in variant v.

    Args:
        sources: Lower indices are matched first, so index detections by descending confidence.
        targets: Each pair's target index.
        similarities: Usually IoUs. None makes all pairs equal.
        allowed: Bit v is set if the pair may match in variant v. Default: all, in one variant.
        ties: Whether equal similarities go to the lowest or to the highest target index.
        is_fallback: Bit v is set if the pair matches only when its source has no other match in
            variant v, as for an ignored object.
        reusable: Whether the target stays available after a match, as a crowd does.

    Detection 0 is below the second threshold, at which detection 1 matches instead:

    >>> sources, targets, iou = np.array([0, 1]), np.array([0, 0]), np.array([0.6, 0.9])
    >>> bits = match_greedily(sources, targets, iou, pack_bits(iou >= np.array([[0.5], [0.75]])))
    >>> unpack_bits(merge_bits(bits, sources, 2), variant_count=2).tolist()
    [[True, False], [False, True]]
    """
    allowed = np.ones(len(sources), np.uint64) if allowed is None else allowed
    pairs = _argsort_by_preference(sources, targets if ties == "first" else -targets, similarities)
    bits = allowed[pairs]
    if is_fallback is not None:
        # List each pair twice: with its regular variants, and after all of its source's pairs
        # with its fallback variants.
        fallback_bits = is_fallback[pairs]
        bits = np.concatenate([bits & ~fallback_bits, bits & fallback_bits])
        nonzero = np.flatnonzero(bits)
        pairs = np.tile(pairs, 2)[nonzero]
        order = np.argsort(sources[pairs], kind="stable")
        pairs, bits = pairs[order], bits[nonzero[order]]
    if reusable is not None:  # Each such pair gets a target of its own.
        targets = np.where(reusable, targets.max(initial=0) + np.cumsum(reusable), targets)
    source_ranks = np.cumsum(mark_run_starts(sources[pairs]))
    return merge_bits(_match_in_order(source_ranks, targets[pairs], bits), pairs, len(sources))


def _argsort_by_preference(
    sources: IntArray, tie_breakers: IntArray, similarities: AnyArray | None
) -> IntArray:
    """Return ``np.lexsort((tie_breakers, -similarities, sources))``."""
    order = np.argsort(sources, kind="stable")
    # Most sources have a single candidate, and need no further sorting.
    equals_next = np.diff(sources[order]) == 0
    ranks = np.flatnonzero(np.append(equals_next, False) | np.append(False, equals_next))
    pairs = order[ranks]
    keys = [tie_breakers[pairs]]
    if similarities is not None:
        keys.append(-similarities[pairs])
    order[ranks] = pairs[np.lexsort([*keys, sources[pairs]])]
    return order


def _match_in_order(sources: IntArray, targets: IntArray, allowed: BitArray) -> BitArray:
    """Give each pair, in order, the allowed bits that its source and target have not yet used."""
    match_bits = np.zeros_like(allowed)
    # Sources and targets become vertices of one index space, so one array holds the used bits.
    targets = targets + sources.max(initial=0) + 1
    used_bits = np.zeros(targets.max(initial=0) + 1, np.uint64)
    first_pending = np.zeros(len(used_bits), np.intp)
    for start in range(0, len(allowed), _MAX_PENDING_PAIRS):
        pending = np.arange(start, min(start + _MAX_PENDING_PAIRS, len(allowed)))
        while len(pending):
            left, right = sources[pending], targets[pending]
            free_bits = allowed[pending] & ~(used_bits[left] | used_bits[right])
            kept = np.flatnonzero(free_bits)
            pending, free_bits = pending[kept], free_bits[kept]
            left, right = left[kept], right[kept]
            # A pair that is the first pending one at both vertices depends on no other pair.
            for vertices in (left, right):
                first_pending[vertices] = len(allowed)
                np.minimum.at(first_pending, vertices, pending)
            is_ready = (first_pending[left] == pending) & (first_pending[right] == pending)
            match_bits[pending[is_ready]] = new_bits = free_bits[is_ready]
            used_bits[left[is_ready]] |= new_bits
            used_bits[right[is_ready]] |= new_bits
            pending = pending[~is_ready]
    return match_bits
