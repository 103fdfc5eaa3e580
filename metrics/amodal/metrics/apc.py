"""Amodal parsing coverage."""

import numpy as np

from ....utils.scores import Values
from ..batch import FrameTerms, Overlaps, compute_mask_ious
from .base import AmodalMetric, compute_layer_scores


class Apc(AmodalMetric, frozen=True):
    """APC (Mohan and Valada, CVPR 2022): IoUs weighted by the ground-truth areas."""

    score_keys = ("APC",)
    thing_score_keys = ("APC_visible", "APC_occluded")

    def compute_frame_terms(self, overlaps: Overlaps) -> FrameTerms:
        gt, pred = overlaps.gt, overlaps.pred
        # Each segment takes the prediction with the highest visible IoU. This is not one-to-one.
        gt_indices = np.flatnonzero(gt.is_scored)
        ious = overlaps.compute_ious_without_void(gt_indices)
        best_ious, pred_indices = ious.max(axis=1), ious.argmax(axis=1)
        classes, areas = gt.class_indices[gt_indices], gt.areas[gt_indices]

        # The occluded layer of a thing is compared with that of the same prediction.
        is_covered = gt.is_thing[gt_indices] & (best_ious > 0)
        gt_instances = gt_indices[is_covered] - gt.frame.instances.start
        pred_instances = pred_indices[is_covered] - pred.frame.instances.start
        gt_masks, pred_masks = gt.frame.occlusion_masks, pred.frame.occlusion_masks
        occluded_ious = compute_mask_ious(gt_masks, gt_instances, pred_masks, pred_instances)
        occluded_coverage = occluded_ious * gt_masks.areas[gt_instances]
        return {
            "visible_coverage": overlaps.sum_by_class(classes, best_ious * areas),
            "visible_area": overlaps.sum_by_class(classes, areas),
            "occluded_coverage": overlaps.sum_by_class(classes[is_covered], occluded_coverage),
            "occluded_area": overlaps.sum_by_class(gt.instance_classes, gt_masks.areas),
        }

    def compute_values(self, sums: Values) -> Values:
        visible = sums["visible_coverage"], sums["visible_area"]
        occluded = sums["occluded_coverage"], sums["occluded_area"]
        return compute_layer_scores("APC", visible, occluded)
