"""Average precision of ranked detections, for all groups and up to 64 variants at once.

A *group* (usually a class) has one ranked list. In each *variant* (such as an IoU threshold; bit
v of an integer, as in ``matching``) a detection is a true positive, a false positive or ignored.
Precision is always interpolated: the maximum at that recall or a greater one. Protocols differ
in the ``recall_levels`` at which they sample it, and these must be reproduced bit for bit:

- COCO: ``np.linspace(0, 1, 101)``
- PASCAL VOC 2007: ``np.arange(11) * 0.1``
- PASCAL VOC from 2010 on, and ActivityNet: ``None``, for the area under the curve

>>> classes, confidences = np.array([0, 0, 0]), np.array([0.2, 0.9, 0.5])
>>> true_positives = np.array([1, 1, 0], np.uint64)
>>> order = argsort_by_confidence(classes, confidences)
>>> ranking = Ranking(classes[order], true_positives[order], group_count=1)
>>> ranking.compute_curves(np.array([2])).compute_average_precision().round(3).tolist()
[[0.833]]
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array

from ...utils.array_types import AnyArray, FloatArray, IntArray
from .arrays import mark_run_starts
from .matching import unpack_bits

type _Bounds = tuple[AnyArray, AnyArray]  # A cumulative count at each curve's start and each peak.

_TINY = np.finfo(float).tiny


def argsort_by_confidence(groups: IntArray, confidences: FloatArray) -> IntArray:
    """Return ``np.lexsort((-confidences, groups))``, several times faster, for groups >= 0."""
    if _is_ranked(groups, confidences):
        return np.arange(len(confidences))
    index_mask = np.uint64((1 << len(confidences).bit_length()) - 1)
    keys = _pack_sort_keys(groups, confidences, index_mask)
    keys.sort()
    order = (keys & index_mask).view(np.int64)
    # Neighbors whose truncated confidences are equal may differ in the dropped bits.
    equals_next = (keys[1:] ^ keys[:-1]) <= index_mask
    tied_ranks = np.flatnonzero(np.append(equals_next, False) | np.append(False, equals_next))
    tied = order[tied_ranks]
    if not _is_ranked(groups[tied], confidences[tied]):
        order[tied_ranks] = tied[np.lexsort((-confidences[tied], groups[tied]))]
    return order


def _pack_sort_keys(groups: IntArray, confidences: FloatArray, index_mask: np.uint64) -> AnyArray:
    """Return uint64 keys that hold, from the top: group, leading bits of -confidence, index."""
    group_bit_count = max(int(groups.max()).bit_length(), 1)
    # Unlike negation, subtraction from 0.0 maps both zeros to one bit pattern.
    float_bits = (0.0 - confidences.astype(np.float64, copy=False)).view(np.int64)
    # IEEE 754 floats sort as unsigned integers after inverting all bits of the negative ones and
    # the sign bit of the others.
    keys = (float_bits ^ ((float_bits >> 63) | np.int64(-(1 << 63)))).view(np.uint64)
    keys >>= np.uint64(group_bit_count)
    keys |= groups.astype(np.uint64) << np.uint64(64 - group_bit_count)
    keys &= ~index_mask
    keys |= np.arange(len(confidences), dtype=np.uint64)
    return keys


def rank_within_groups(groups: IntArray) -> IntArray:
    """Return each element's index within its run of equal ``groups``.

    >>> rank_within_groups(np.array([3, 3, 3, 5])).tolist()
    [0, 1, 2, 0]
    """
    return np.arange(len(groups)) - np.repeat(*_find_runs(groups))


def _find_runs(values: IntArray) -> tuple[IntArray, IntArray]:
    """Return the start index and the length of each run of equal values."""
    starts = np.flatnonzero(mark_run_starts(values))
    return starts, np.diff(starts, append=len(values))


def _is_ranked(groups: IntArray, confidences: FloatArray) -> bool:
    if (groups[1:] < groups[:-1]).any():
        return False
    return not ((confidences[1:] > confidences[:-1]) & (groups[1:] == groups[:-1])).any()


class Ranking:
    """Ranked detections, indexed once so that they can be scored under many sample weights.

    Args:
        groups: Shape (detection_count,), in the order of ``argsort_by_confidence``.
        true_positives: Unsigned; bit v is set if the detection is a true positive in variant v.
        group_count: The number of groups.
        variant_count: The number of bits in use.
        ignored: Bit v is set if the detection is neither a true nor a false positive in v.
        sample_indices: Each detection's sample. Required for ``sample_weights``.
    """

    def __init__(
        self,
        groups: IntArray,
        true_positives: AnyArray,
        *,
        group_count: int,
        variant_count: int = 1,
        ignored: AnyArray | None = None,
        sample_indices: IntArray | None = None,
    ) -> None:
        self._shape = variant_count, group_count
        all_variants = true_positives.dtype.type((1 << variant_count) - 1)
        false_positives = ~(true_positives if ignored is None else true_positives | ignored)
        false_positives &= all_variants
        # Most detections are false positives in every variant, and share one cumulative count.
        # Only the other, "mixed" ones are expanded to a (variant, detection) matrix of cells.
        is_always_fp = false_positives == all_variants
        always_fp = np.flatnonzero(is_always_fp)
        mixed = np.flatnonzero(~is_always_fp & ((true_positives | false_positives) != 0))
        # A small dtype keeps searchsorted from converting a narrow `groups` array.
        group_range = np.arange(group_count, dtype=np.min_scalar_type(-group_count))
        group_starts = np.searchsorted(groups, group_range)
        is_fp_cell = unpack_bits(false_positives.take(mixed), variant_count)
        dtype: Any = np.int32 if variant_count * max(len(groups), group_count) < 2**31 else np.int64
        cumulative_fp = np.zeros(is_fp_cell.size + 1, dtype)
        np.cumsum(is_fp_cell, dtype=dtype, out=cumulative_fp[1:])

        tp_cells = np.flatnonzero(unpack_bits(true_positives.take(mixed), variant_count))
        variant_offsets = np.searchsorted(tp_cells, np.arange(variant_count + 1) * len(mixed))
        tp_variants = np.arange(variant_count, dtype=dtype).repeat(np.diff(variant_offsets))
        tp_columns = tp_cells - tp_variants * len(mixed)
        tp_groups = groups.take(mixed).astype(dtype).take(tp_columns)
        tp_curves = tp_variants * group_count + tp_groups
        mixed_fp_counts = cumulative_fp.take(tp_cells)
        always_fp_counts = np.searchsorted(always_fp, mixed).astype(dtype).take(tp_columns)

        # A peak is the last of consecutive true positives. Under any weights it has the highest
        # precision and recall among them, so curves need no other points.
        is_peak = np.ones(len(tp_curves), bool)
        is_peak[:-1] = tp_curves[1:] != tp_curves[:-1]
        is_peak[:-1] |= np.diff(mixed_fp_counts + always_fp_counts) != 0
        peaks = np.flatnonzero(is_peak)
        self._curve_indices = tp_curves.take(peaks).astype(np.intp)
        self._curve_starts, self._peak_counts = _find_runs(self._curve_indices)
        first_tps = np.append(0, peaks + 1).take(self._curve_starts)
        curve_groups = tp_groups.take(first_tps)
        first_cells = np.searchsorted(mixed, group_starts).take(curve_groups)
        first_cells += tp_variants.take(first_tps) * len(mixed)
        always_fp_starts = np.searchsorted(always_fp, group_starts).take(curve_groups)
        self._bounds: list[_Bounds] = [
            (first_tps, peaks + 1),
            (cumulative_fp.take(first_cells), mixed_fp_counts.take(peaks)),
            (always_fp_starts, always_fp_counts.take(peaks)),
        ]
        self._weighting_inputs = None
        if sample_indices is not None:
            self._weighting_inputs = sample_indices, mixed, tp_columns, is_fp_cell, always_fp

    def compute_curves(
        self, gt_counts: AnyArray, sample_weights: FloatArray | None = None
    ) -> PrecisionRecallCurves:
        """Compute the precision-recall curve of each variant and group.

        ``gt_counts`` broadcasts to (variant_count, group_count), and is already weighted. A sample
        weight of 0 omits the sample's detections, and one of 2 lists each twice in a row.
        """
        bounds = self._bounds
        if sample_weights is not None:
            # Integer sums are several times faster. Overflow leaves their differences correct.
            integer_weights = sample_weights.astype(np.int32)
            is_integer = (integer_weights == sample_weights).all()
            weights = integer_weights if is_integer else sample_weights
            bounds = [prefix_sums.compute_bounds(weights) for prefix_sums in self._prefix_sums]
        (tp_start, tp_stop), (mixed_start, mixed_stop), (always_start, always_stop) = bounds
        tp = tp_stop - np.repeat(tp_start, self._peak_counts)
        fp_start = np.repeat(mixed_start + always_start, self._peak_counts)
        precision = tp / np.maximum(tp + mixed_stop + always_stop - fp_start, _TINY)
        gt_counts = np.broadcast_to(gt_counts, self._shape).astype(np.float64)
        curve_gt_counts = gt_counts.take(self._curve_indices[self._curve_starts])
        recall = tp / np.repeat(curve_gt_counts.clip(_TINY), self._peak_counts)
        envelope = _compute_envelope(self._curve_indices, precision)
        return PrecisionRecallCurves(
            gt_counts, self._curve_indices, self._curve_starts, recall, envelope
        )

    @cached_property
    def _prefix_sums(self) -> list[_WeightedPrefixSums]:
        assert self._weighting_inputs is not None
        sample_indices, mixed, tp_columns, is_fp_cell, always_fp = self._weighting_inputs
        detection_lists = mixed[tp_columns], mixed[np.nonzero(is_fp_cell)[1]], always_fp
        return [
            _WeightedPrefixSums(sample_indices[detections], *bounds)
            for detections, bounds in zip(detection_lists, self._bounds, strict=True)
        ]


class _WeightedPrefixSums:
    """Computes ``weights[sample_indices[:n]].sum()`` for each n in ``starts`` and ``stops``."""

    def __init__(self, sample_indices: IntArray, starts: IntArray, stops: IntArray) -> None:
        prefix_lengths, inverse = np.unique(np.append(starts, stops), return_inverse=True)
        self._starts, self._stops = np.split(inverse, [len(starts)])
        columns = sample_indices[: prefix_lengths.max(initial=0)].astype(np.int32)
        row_offsets = np.insert(prefix_lengths, 0, 0).astype(np.int32)
        # Row i counts each sample's occurrences between prefix i - 1 and prefix i.
        self._increments = csr_array(
            (np.ones(len(columns), np.int32), columns, row_offsets),
            shape=(len(prefix_lengths), columns.max(initial=0) + 1),
        )

    def compute_bounds(self, weights: AnyArray) -> _Bounds:
        sums = self._increments @ weights[: self._increments.shape[1]]
        np.cumsum(sums, dtype=sums.dtype, out=sums)
        return sums.take(self._starts), sums.take(self._stops)


@dataclass(frozen=True)
class PrecisionRecallCurves:
    """Recall and interpolated precision at the peaks of each curve.

    Results have shape (variant_count, group_count), with NaN for a group without ground truth.
    """

    _gt_counts: FloatArray
    _curve_indices: IntArray
    _curve_starts: IntArray
    _recall: FloatArray
    _precision: FloatArray

    def compute_average_precision(self, recall_levels: FloatArray | None = None) -> FloatArray:
        """Return the mean precision at ascending ``recall_levels`` in [0, 1], or else the area."""
        if recall_levels is None:
            return self._sum_by_curve(self._precision * self._diff_by_curve(self._recall))
        level_counts = self._count_new_levels(recall_levels)
        return self._sum_by_curve(self._precision * level_counts) / len(recall_levels)

    def interpolate_precision(self, recall_levels: FloatArray) -> FloatArray:
        """Return shape (variant_count, group_count, level_count), with 0 at unreached levels."""
        level_counts = self._count_new_levels(recall_levels)
        reached_counts = np.bincount(self._curve_indices, level_counts, self._gt_counts.size)
        precision = np.zeros((self._gt_counts.size, len(recall_levels)))
        is_reached = np.arange(len(recall_levels)) < reached_counts[:, None]
        precision[is_reached] = np.repeat(self._precision, level_counts)
        precision[self._gt_counts.ravel() == 0] = np.nan
        return precision.reshape(*self._gt_counts.shape, len(recall_levels))

    def compute_max_recall(self) -> FloatArray:
        recall = np.zeros(self._gt_counts.size)
        last_peaks = np.append(self._curve_starts, len(self._curve_indices))[1:] - 1
        recall[self._curve_indices[last_peaks]] = self._recall[last_peaks]
        return self._mask_undefined(recall)

    def _count_new_levels(self, recall_levels: FloatArray) -> IntArray:
        return self._diff_by_curve(_count_reached_levels(recall_levels, self._recall))

    def _diff_by_curve(self, values: AnyArray) -> AnyArray:
        differences = np.empty_like(values)
        np.subtract(values[1:], values[:-1], out=differences[1:])
        differences[self._curve_starts] = values[self._curve_starts]
        return differences

    def _sum_by_curve(self, values: FloatArray) -> FloatArray:
        sums = np.zeros(self._gt_counts.size)
        sums[self._curve_indices[self._curve_starts]] = np.add.reduceat(values, self._curve_starts)
        return self._mask_undefined(sums)

    def _mask_undefined(self, values: FloatArray) -> FloatArray:
        return np.where(self._gt_counts > 0, values.reshape(self._gt_counts.shape), np.nan)


def _count_reached_levels(recall_levels: FloatArray, recall: FloatArray) -> IntArray:
    """Return ``np.searchsorted(recall_levels, recall, "right")``, faster, from a lookup table."""
    # Each bin holds at most one level. The bin count is a power of 2, so scaling by it is exact.
    bin_count = 2 << int(1 / np.diff(recall_levels).min(initial=1)).bit_length()
    levels_below = np.searchsorted(recall_levels, np.arange(bin_count + 1) / bin_count)
    next_levels = np.append(recall_levels, np.inf)[levels_below]
    bins = (np.minimum(recall, 1) * bin_count).astype(np.intp)
    counts: IntArray = levels_below.take(bins) + (next_levels.take(bins) <= recall)
    return counts


def _compute_envelope(curve_indices: IntArray, precision: FloatArray) -> FloatArray:
    """Return, for each point, the maximum precision from there to the end of its curve."""
    # Complex numbers compare by their real part first, so the cumulative maximum restarts at each
    # curve, without the rounding that adding an offset to the precision would cause.
    keys = np.empty(len(curve_indices), np.complex128)
    keys.real, keys.imag = -curve_indices[::-1], precision[::-1]
    return np.maximum.accumulate(keys, out=keys).imag[::-1]
