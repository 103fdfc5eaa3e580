"""The shapes that detection metrics match. A metric sees only areas and similarities."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, Protocol, Self

import numpy as np

from ...utils.array_types import BoolArray, FloatArray, IntArray
from .arrays import divide_or_default
from .boxes import AxisAlignedBoxes, BoxConvention, find_interval_candidates
from .matching import iter_group_pairs, iter_range_pairs, match_greedily, select_best_pairs
lazy from .masks import Masks
lazy from .packed_masks import PackedMasks

type AnyMasks = Masks | PackedMasks
type ArrayPair = tuple[IntArray, IntArray]
"""An array for the annotations, and one for the detections."""

_MIN_DENSITY_FOR_SWEEP = 40
"""From this many annotations per image, sorting boxes by x is faster than trying all pairs."""


class CandidatePairs(NamedTuple):
    """Pairs of a detection and an annotation, in the argument order of ``match_greedily``."""

    pred_indices: IntArray
    gt_indices: IntArray
    similarities: FloatArray

    @classmethod
    def concatenate_parts(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take_rows(self, rows: BoolArray | IntArray) -> CandidatePairs:
        pred_indices, gt_indices, similarities = self
        return CandidatePairs(pred_indices[rows], gt_indices[rows], similarities[rows])

    def select_best(self) -> CandidatePairs:
        """Keep each detection's most similar pair. Ties go to the lowest annotation index."""
        return self.take_rows(select_best_pairs(*self))

    def select_matches(
        self, is_ignored: BoolArray, ties: Literal["first", "last"]
    ) -> CandidatePairs:
        """Match greedily. An annotation with ``is_ignored`` matches any number of detections,
        but only those that have no other match."""
        reusable = is_ignored[self.gt_indices]
        fallback_bits = reusable.astype(np.uint64)
        match_bits = match_greedily(*self, ties=ties, is_fallback=fallback_bits, reusable=reusable)
        return self.take_rows(match_bits != 0)


class Geometry(Protocol):
    """The shapes of a batch's annotations or detections. Call the methods on the annotations."""

    areas: FloatArray

    def iter_candidates(
        self, detections: Self, order: IntArray, groups: ArrayPair, sample_count: int
    ) -> Iterator[ArrayPair]:
        """Yield blocks of annotation indices and of indices into ``order``.

        They include every pair of one group whose similarity is positive. ``groups`` has the
        group, such as the image and class, of each annotation and of each detection in ``order``.
        """
        return iter_group_pairs(*groups)

    def compute_similarity(
        self, detections: Self, pairs: ArrayPair, is_crowd: BoolArray, min_similarity: float
    ) -> tuple[IntArray, FloatArray]:
        """Return indices into ``pairs``, and the similarities of those pairs.

        A pair may be omitted if its similarity is 0 or below ``min_similarity``. ``is_crowd`` has
        shape (annotation_count,).
        """


class BoxGeometry(Geometry):
    """Axis-aligned boxes, compared by IoU."""

    def __init__(self, boxes: FloatArray, convention: BoxConvention) -> None:
        self.boxes = AxisAlignedBoxes.from_array(boxes, convention)
        self.areas = self.boxes.areas

    def iter_candidates(
        self, detections: Self, order: IntArray, groups: ArrayPair, sample_count: int
    ) -> Iterator[ArrayPair]:
        gt_groups, pred_groups = groups
        if len(gt_groups) <= _MIN_DENSITY_FOR_SWEEP * sample_count:
            return iter_group_pairs(gt_groups, pred_groups)
        gt, pred = self.boxes, detections.boxes
        pred_intervals = pred_groups, pred.left[order], pred.right[order] + pred.margin
        order_by_x, starts, counts = find_interval_candidates(
            gt_groups, gt.left, gt.right + gt.margin, pred_intervals
        )
        blocks = iter_range_pairs(starts, counts)
        return ((gt_indices, order_by_x[indices]) for gt_indices, indices in blocks)

    def compute_similarity(
        self, detections: Self, pairs: ArrayPair, is_crowd: BoolArray, min_similarity: float
    ) -> tuple[IntArray, FloatArray]:
        gt_indices, pred_indices = pairs
        rows, intersections = detections.boxes.find_overlapping_pairs(
            pred_indices, self.boxes, gt_indices
        )
        gt_indices, pred_areas = gt_indices[rows], detections.areas[pred_indices[rows]]
        ious = compute_iou(intersections, self.areas[gt_indices], pred_areas, is_crowd[gt_indices])
        return rows, ious


class MaskGeometry(Geometry):
    """Run-length masks, compared by IoU."""

    def __init__(self, masks: AnyMasks) -> None:
        self.masks = masks
        self.areas = masks.areas.astype(float)

    def compute_similarity(
        self, detections: Self, pairs: ArrayPair, is_crowd: BoolArray, min_similarity: float
    ) -> tuple[IntArray, FloatArray]:
        gt_indices, pred_indices = pairs
        assert isinstance(self.masks, Masks)
        gt_areas, pred_areas = self.areas[gt_indices], detections.areas[pred_indices]
        is_crowd = is_crowd[gt_indices]
        # The smaller area bounds the intersection, which excludes most pairs without decoding.
        max_ious = compute_iou(np.minimum(gt_areas, pred_areas), gt_areas, pred_areas, is_crowd)
        rows = np.flatnonzero(max_ious >= min_similarity)
        intersections = detections.masks.compute_intersections(
            pred_indices[rows], self.masks, gt_indices[rows]
        ).astype(float)
        return rows, compute_iou(intersections, gt_areas[rows], pred_areas[rows], is_crowd[rows])


def compute_iou(
    intersections: FloatArray,
    gt_areas: FloatArray,
    pred_areas: FloatArray,
    is_crowd: BoolArray | bool = False,
) -> FloatArray:
    """Divide by the union or, for a crowd, by the detection's area. No intersection gives 0."""
    denominators = np.where(is_crowd, pred_areas, pred_areas + gt_areas - intersections)
    return divide_or_default(intersections, denominators, 0, where=intersections > 0)
