"""Similarities between the axis-aligned 2D or 3D boxes of each frame.

Similarities can equal a threshold exactly, so the order of operations is TrackEval's: corners
first, then areas from the corners.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from ....utils.array_types import BoolArray, FloatArray, IntArray
from ...core.arrays import EPS
from ...core.boxes import compute_overlap_length, find_interval_candidates
from ...core.ragged import concatenate_ranges, split_chunks
from ...core.shapes import BoxShapes
from ..structures import Detections, FrameIndex, Pairs, Similarity, index_by_frame

type PairScorer = Callable[[IntArray, IntArray], FloatArray]
type _Candidates = Iterator[tuple[IntArray, IntArray]]

_PAIRS_PER_CHUNK = 50_000


class _Corners(NamedTuple):
    low: FloatArray
    high: FloatArray
    areas: FloatArray  # NaN for a degenerate box, so that its similarity fails every comparison

    @classmethod
    def from_index(cls, index: FrameIndex) -> _Corners:
        boxes: BoxShapes = index.get_shapes()
        low, high = boxes.split_coordinates()
        if boxes.has_side_lengths:
            high = low + high
        side_lengths = high - low
        areas = side_lengths.prod(axis=0)
        areas[(areas <= EPS) | (side_lengths <= 0).any(axis=0)] = np.nan
        return cls(low, high, areas)


class _Boxes(NamedTuple):
    """Each method scores the pairs of ``gt_rows[i]`` and ``pred_rows[i]``."""

    gt: _Corners
    pred: _Corners

    def compute_intersection(self, gt_rows: IntArray, pred_rows: IntArray) -> FloatArray:
        product = np.ones(len(gt_rows))
        for axis in range(len(self.gt.low)):
            gt_interval = self.gt.low[axis][gt_rows], self.gt.high[axis][gt_rows]
            pred_interval = self.pred.low[axis][pred_rows], self.pred.high[axis][pred_rows]
            lengths = compute_overlap_length(*gt_interval, *pred_interval)
            product *= np.maximum(lengths, 0, out=lengths)
        return product

    def compute_iou(self, gt_rows: IntArray, pred_rows: IntArray) -> FloatArray:
        intersection = self.compute_intersection(gt_rows, pred_rows)
        return intersection / (self.gt.areas[gt_rows] + self.pred.areas[pred_rows] - intersection)

    def compute_giou(self, gt_rows: IntArray, pred_rows: IntArray) -> FloatArray:
        intersection = self.compute_intersection(gt_rows, pred_rows)
        union = self.gt.areas[gt_rows] + self.pred.areas[pred_rows] - intersection
        hull = np.ones(len(gt_rows))
        for axis in range(len(self.gt.low)):
            high = np.maximum(self.gt.high[axis][gt_rows], self.pred.high[axis][pred_rows])
            hull *= high - np.minimum(self.gt.low[axis][gt_rows], self.pred.low[axis][pred_rows])
        return 0.5 * (1 + (intersection / union - (hull - union) / hull))

    def compute_coverage(self, gt_rows: IntArray, pred_rows: IntArray) -> FloatArray:
        """Return the intersection over the area of the predicted box."""
        fractions = self.compute_intersection(gt_rows, pred_rows) / self.pred.areas[pred_rows]
        fractions[np.isnan(self.gt.areas[gt_rows])] = 0
        return fractions


type _Kernel = Callable[[_Boxes, IntArray, IntArray], FloatArray]


def compute_box_iou(gt_index: FrameIndex, pred_index: FrameIndex) -> Pairs:
    return _score_overlapping_pairs(gt_index, pred_index, _Boxes.compute_iou)


def compute_box_intersections(gt_index: FrameIndex, pred_index: FrameIndex) -> Pairs:
    """Return the overlapping pairs, with the intersection area as their similarity."""
    return _score_overlapping_pairs(gt_index, pred_index, _Boxes.compute_intersection)


@np.errstate(all="ignore")
def compute_box_giou(gt_index: FrameIndex, pred_index: FrameIndex) -> Pairs:
    """Generalized IoU (Rezatofighi et al., CVPR 2019), rescaled from [-1, 1] to [0, 1]."""
    boxes = _Boxes(_Corners.from_index(gt_index), _Corners.from_index(pred_index))
    return score_frame_pairs(gt_index, pred_index, boxes.compute_giou)


@np.errstate(all="ignore")
def compute_center_similarity(gt_index: FrameIndex, pred_index: FrameIndex) -> Pairs:
    """1 - d / 2, where d is the Euclidean distance of the centers."""
    gt_centers, pred_centers = _compute_centers(gt_index), _compute_centers(pred_index)

    def compute_similarity(gt_rows: IntArray, pred_rows: IntArray) -> FloatArray:
        offsets = gt_centers.take(gt_rows, axis=1) - pred_centers.take(pred_rows, axis=1)
        return np.asarray(1 - np.linalg.norm(offsets, axis=0) / 2)

    return score_frame_pairs(gt_index, pred_index, compute_similarity)


BOX_SIMILARITIES: Mapping[str, Similarity] = frozendict(
    iou=compute_box_iou, giou=compute_box_giou, euclidean=compute_center_similarity
)


def mark_boxes_in_regions(
    detections: Detections, regions: Detections | None, min_fraction: float
) -> BoolArray:
    """Flag the boxes with more than ``min_fraction`` of their area in one region of their frame."""
    is_inside = np.zeros(len(detections), bool)
    if regions is not None and len(regions):
        region_index, index = index_by_frame(regions, detections, by_class=False)
        _, rows, fractions = _score_overlapping_pairs(region_index, index, _Boxes.compute_coverage)
        is_inside[index.source_rows[rows[fractions > min_fraction + EPS]]] = True
    return is_inside


def _compute_centers(index: FrameIndex) -> FloatArray:
    boxes: BoxShapes = index.get_shapes()
    low, second_half = boxes.split_coordinates()
    return low + second_half / 2 if boxes.has_side_lengths else (low + second_half) / 2


def score_frame_pairs(gt_index: FrameIndex, pred_index: FrameIndex, score: PairScorer) -> Pairs:
    """Score all pairs of rows within each frame."""
    frames = gt_index.frame_indices
    candidates = _iter_range_pairs(pred_index.offsets[frames], pred_index.row_counts[frames])
    return _collect_positive_pairs(candidates, score)


def _iter_range_pairs(starts: IntArray, counts: IntArray) -> _Candidates:
    """Unlike ``matching.iter_range_pairs``, this allocates no index array over all rows."""
    for chunk in split_chunks(counts, _PAIRS_PER_CHUNK):
        gt_rows = np.repeat(np.arange(chunk.start, chunk.stop), counts[chunk])
        yield gt_rows, concatenate_ranges(starts[chunk], counts[chunk])


def _collect_positive_pairs(candidates: _Candidates, score: PairScorer) -> Pairs:
    parts = []
    for gt_rows, pred_rows in candidates:
        pairs = Pairs(gt_rows, pred_rows, score(gt_rows, pred_rows))
        is_positive = pairs.similarities > 0
        parts.append(pairs if is_positive.all() else pairs.take_rows(np.flatnonzero(is_positive)))
    return Pairs.from_parts(parts)


@np.errstate(all="ignore")
def _score_overlapping_pairs(
    gt_index: FrameIndex, pred_index: FrameIndex, kernel: _Kernel
) -> Pairs:
    """Apply ``kernel`` only to the pairs that a sweep along x and a test in y leave."""
    gt, pred = _Corners.from_index(gt_index), _Corners.from_index(pred_index)
    gt_intervals = gt_index.frame_indices, gt.low[0], gt.high[0]
    pred_intervals = pred_index.frame_indices, pred.low[0], pred.high[0]
    order, starts, counts = find_interval_candidates(*gt_intervals, pred_intervals)
    pred = _Corners(*(array.take(order, axis=-1) for array in pred))

    def iter_candidates() -> _Candidates:
        for gt_rows, pred_rows in _iter_range_pairs(starts, counts):
            overlaps_in_y = pred.low[1][pred_rows] < gt.high[1][gt_rows]
            overlaps_in_y &= pred.high[1][pred_rows] > gt.low[1][gt_rows]
            indices = np.flatnonzero(overlaps_in_y)
            yield gt_rows[indices], pred_rows[indices]

    pairs = _collect_positive_pairs(iter_candidates(), partial(kernel, _Boxes(gt, pred)))
    return pairs._replace(pred_rows=order[pairs.pred_rows])
