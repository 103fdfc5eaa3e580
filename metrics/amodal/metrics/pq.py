"""Panoptic quality."""

import numpy as np

from ....utils.scores import Values
from ...core.panoptic import VOID, compute_panoptic_quality, compute_panoptic_terms
from ..batch import FrameTerms, Overlaps
from .base import AmodalMetric


class Pq(AmodalMetric, frozen=True):
    """PQ, SQ and RQ of the visible layer (Kirillov et al., CVPR 2019)."""

    score_keys = ("PQ", "SQ", "RQ")
    count_keys = ("PQ_TP", "PQ_FP", "PQ_FN")

    def compute_frame_terms(self, overlaps: Overlaps) -> FrameTerms:
        # A bare thing class id is crowd in the ground truth, and void in a prediction.
        is_crowd = ~overlaps.gt.is_scored & ~overlaps.is_void
        gt_classes = overlaps.gt.class_indices
        pred_classes = np.where(overlaps.pred.is_scored, overlaps.pred.class_indices, VOID)
        return compute_panoptic_terms(
            overlaps.intersections, gt_classes, pred_classes, is_crowd, overlaps.class_count
        )

    def compute_values(self, sums: Values) -> Values:
        return compute_panoptic_quality(sums) | {key: sums[key] for key in self.count_keys}
