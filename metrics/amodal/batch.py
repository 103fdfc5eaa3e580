"""The batch that amodal metrics receive, and the segment overlaps that they share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...utils.array_types import AnyArray, FloatArray, IntArray
from ...utils.interfaces import Batch, BatchParts
from ...utils.statistics import CLASS_INDEX, SAMPLE_INDEX, Table
from ..core.contingency import compute_contingency_table
from ..core.masks import Masks
from ..core.panoptic import VOID, sum_segments_by_class
from ..parsers.label_sets import LABEL_DIVISOR, LabelSet, extract_class_ids
from .structures import AMODAL_MASK, OCCLUSION_MASK, UNLABELED, Frame, GroundTruth, Prediction

type FrameTerms = dict[str, FloatArray]  # each of shape (class_count,)
type FrameArrays = tuple[IntArray, dict[int, dict[str, Any]]]  # label image, entries by instance

_EPSILON = 1e-8  # amodal_panoptic_eval adds it to every union, which affects tiny objects.
_MAX_CELLS_PER_BATCH = 1 << 22


@dataclass(frozen=True)
class AmodalBatch(Batch):
    """Some frames of one method. Each sequence is ordered by sample index."""

    ground_truth: Sequence[Frame]
    prediction: Sequence[Frame]
    labels: LabelSet

    @property
    def sample_count(self) -> int:
        return len(self.ground_truth)

    @cached_property
    def overlaps(self) -> list[Overlaps]:
        frame_pairs = zip(self.ground_truth, self.prediction, strict=True)
        return [Overlaps(*frames, self.labels) for frames in frame_pairs]

    def build_table(self, compute_frame_terms: Callable[[Overlaps], FrameTerms]) -> Table:
        """Compute each frame's terms. Return a row per frame and class with a nonzero term."""
        frame_terms = [compute_frame_terms(overlaps) for overlaps in self.overlaps]
        terms = {name: np.stack([part[name] for part in frame_terms]) for name in frame_terms[0]}
        sample_indices, class_indices = np.nonzero(np.any(list(terms.values()), axis=0))
        columns = {name: values[sample_indices, class_indices] for name, values in terms.items()}
        return {SAMPLE_INDEX: sample_indices, CLASS_INDEX: class_indices, **columns}

    def get_sample_arrays(self, sample_index: int) -> tuple[FrameArrays, FrameArrays]:
        prediction, ground_truth = self.prediction[sample_index], self.ground_truth[sample_index]
        return _decode_frame(prediction, self.labels), _decode_frame(ground_truth, self.labels)

    def split_samples(self, worker_count: int) -> BatchParts | None:
        """Split into single frames if their contingency tables together would be too large."""
        pairs = zip(self.ground_truth, self.prediction, strict=True)
        cell_count = sum(gt.runs.segment_count * pred.runs.segment_count for gt, pred in pairs)
        if self.sample_count == 1 or cell_count <= _MAX_CELLS_PER_BATCH:
            return None
        sample_ranges = [range(index, index + 1) for index in range(self.sample_count)]
        return BatchParts(sample_ranges, self._select_frame)

    def _select_frame(self, index: int) -> AmodalBatch:
        return AmodalBatch([self.ground_truth[index]], [self.prediction[index]], self.labels)


def build_batch(ground_truth: GroundTruth, prediction: Prediction) -> AmodalBatch:
    return AmodalBatch(ground_truth.frames, prediction, ground_truth.labels)


class SegmentTable:
    """The segments of one frame. Each array has shape (segment_count,), unless noted."""

    def __init__(self, frame: Frame, areas: IntArray, labels: LabelSet) -> None:
        self.frame = frame
        self.areas = areas  # visible pixels
        self.class_ids = extract_class_ids(frame.segment_values)
        self.class_indices = labels.find_class_indices(frame.segment_values)  # or VOID
        self.instance_classes = self.class_indices[frame.instances]  # (instance_count,)
        self.is_stuff = labels.is_stuff(self.class_indices)
        self.is_thing = (self.class_indices != VOID) & (frame.segment_values >= LABEL_DIVISOR)
        self.is_scored = self.is_stuff | self.is_thing  # neither void nor crowd


class Overlaps:
    """The visible overlaps of one frame's ground-truth and predicted segments.

    Attributes:
        intersections: The contingency table, shape (gt_count, pred_count).
        gt, pred: The segments of its rows, and of its columns.
        is_same_class: Shape (gt_count, pred_count).
        is_void: Shape (gt_count,).
        void_intersections: Each predicted segment's pixels on void, shape (pred_count,).
    """

    def __init__(self, gt: Frame, pred: Frame, labels: LabelSet) -> None:
        height, width = gt.size
        self.class_count = len(labels.class_names)
        self.intersections = compute_contingency_table(gt.runs, pred.runs, height * width)
        self.gt = SegmentTable(gt, self.intersections.sum(axis=1), labels)
        self.pred = SegmentTable(pred, self.intersections.sum(axis=0), labels)
        self.is_same_class = self.gt.class_ids[:, None] == self.pred.class_ids
        self.is_void = self.gt.class_indices == VOID
        self.void_intersections = self.intersections[self.is_void].sum(axis=0)

    def compute_ious_without_void(self, gt_indices: IntArray) -> FloatArray:
        """Return IoUs of shape (len(gt_indices), pred_count), which are 0 across classes."""
        is_candidate = self.is_same_class[gt_indices] & self.pred.is_scored
        intersections = self.intersections[gt_indices] * is_candidate
        pred_areas = self.pred.areas - self.void_intersections
        return compute_iou(intersections, self.gt.areas[gt_indices, None], pred_areas)

    def sum_by_class(self, class_indices: IntArray, values: AnyArray | None = None) -> FloatArray:
        """Sum ``values``, or count, by class. Void is dropped."""
        return sum_segments_by_class(class_indices, self.class_count, values)


def compute_iou(intersections: AnyArray, areas: AnyArray, other_areas: AnyArray) -> FloatArray:
    return np.asarray(intersections / (areas + other_areas - intersections + _EPSILON))


def compute_mask_ious(
    gt_masks: Masks, gt_indices: IntArray, pred_masks: Masks, pred_indices: IntArray
) -> FloatArray:
    """Return the IoU of ``gt_masks[gt_indices[i]]`` and ``pred_masks[pred_indices[i]]``."""
    intersections = gt_masks.compute_intersections(gt_indices, pred_masks, pred_indices)
    return compute_iou(intersections, gt_masks.areas[gt_indices], pred_masks.areas[pred_indices])


def _decode_frame(frame: Frame, labels: LabelSet) -> FrameArrays:
    values = frame.segment_values.copy()
    values[values == UNLABELED] = labels.unlabeled_value
    entries = {
        value: {
            AMODAL_MASK: frame.amodal_masks.to_pixels(index),
            OCCLUSION_MASK: frame.occlusion_masks.to_pixels(index),
            "occluded": bool(frame.is_occluded[index]),
        }
        for index, value in enumerate(values[frame.instances].tolist())
    }
    return values[frame.decode_segment_indices()], entries
