"""Amodal panoptic quality, by its definition and as its authors' evaluator computes it."""

from typing import ClassVar

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from ....utils.additive_metric import TERMS
from ....utils.array_types import BoolArray, IntArray
from ....utils.datasets import ClassGroup, DatasetInfo
from ....utils.scores import Values
from ....utils.statistics import SAMPLE_INDEX, Statistics, Table, sum_by_group
from ..batch import FrameTerms, Overlaps, compute_iou, compute_mask_ious
from .base import AmodalMetric, compute_layer_scores

_VISIBLE_COUNT_KEYS = ("APQ_TP", "APQ_FP", "APQ_FN")
_OCCLUDED_COUNT_KEYS = ("APQ_occluded_TP", "APQ_occluded_FP", "APQ_occluded_FN")
_CROSS_CLASS_COST = 100.0


class Apq(AmodalMetric, frozen=True):
    """APQ (Mohan and Valada, CVPR 2022): the matches' IoUs over TP + FP + FN."""

    statistics_name = "apq"
    score_keys = ("APQ",)
    thing_score_keys = ("APQ_visible", "APQ_occluded")
    thing_count_keys: ClassVar[tuple[str, ...]] = _VISIBLE_COUNT_KEYS + _OCCLUDED_COUNT_KEYS

    def compute_frame_terms(self, overlaps: Overlaps) -> FrameTerms:
        rows, columns, is_match = assign_instances(overlaps)
        is_ignored = _find_ignored_predictions(overlaps)
        terms = _sum_matched_ious(overlaps, rows[is_match], columns[is_match])
        terms |= _count_outcomes(overlaps, rows[is_match], columns[is_match], is_ignored)
        terms |= _count_reference_denominators(overlaps, rows, columns, is_ignored)

        # A ground-truth stuff segment is one visible true positive, even with IoU 0.
        stuff_indices = np.flatnonzero(overlaps.gt.is_stuff)
        stuff_classes = overlaps.gt.class_indices[stuff_indices]
        stuff_ious = overlaps.compute_ious_without_void(stuff_indices).max(axis=1)
        terms["visible_iou"] += overlaps.sum_by_class(stuff_classes, stuff_ious)
        for name in ("APQ_TP", "reference_visible_count"):
            terms[name] += overlaps.sum_by_class(stuff_classes)
        return terms

    def compute_values(self, sums: Values) -> Values:
        # Unlike in PQ, false positives and false negatives are not halved.
        visible = sums["visible_iou"], np.sum([sums[key] for key in _VISIBLE_COUNT_KEYS], axis=0)
        occluded = sums["occluded_iou"], np.sum([sums[key] for key in _OCCLUDED_COUNT_KEYS], axis=0)
        counts = {key: sums[key] for key in self.thing_count_keys}
        return compute_layer_scores("APQ", visible, occluded) | counts


class ReferenceApq(Apq, frozen=True):
    """APQ as in amodal_panoptic_eval 1.0.0, whose denominators omit some errors, and whose
    class means count an undefined score as 0."""

    score_keys = ("APQ_ref",)
    thing_score_keys = ("APQ_ref_visible", "APQ_ref_occluded")
    thing_count_keys = ()

    def compute_values(self, sums: Values) -> Values:
        visible = sums["visible_iou"], sums["reference_visible_count"]
        occluded = sums["occluded_iou"], sums["reference_occluded_count"]
        return compute_layer_scores("APQ_ref", visible, occluded)

    def combine_classes(
        self, sums: Values, by_class: Values, group: ClassGroup, dataset: DatasetInfo
    ) -> Values:
        by_class = {key: np.nan_to_num(scores) for key, scores in by_class.items()}
        return super().combine_classes(sums, by_class, group, dataset)

    def compute_sample_scores(self, statistics: Statistics, dataset: DatasetInfo) -> Table:
        table = statistics[TERMS]
        class_scores = np.nan_to_num(self.compute_values(table)["APQ_ref"])
        score_sums = sum_by_group(table[SAMPLE_INDEX], class_scores, len(dataset.samples))
        return {"APQ_ref": score_sums / len(dataset.classes)}


def assign_instances(overlaps: Overlaps) -> tuple[IntArray, IntArray, BoolArray]:
    """Return the pairs of ground-truth and predicted instances with the largest sum of amodal
    IoUs, and whether each is a match. The other pairs are across classes or without overlap."""
    gt, pred = overlaps.gt.frame, overlaps.pred.frame
    is_same_class = overlaps.is_same_class[gt.instances, pred.instances]
    rows, columns = np.nonzero(is_same_class)
    ious = np.zeros(is_same_class.shape)
    ious[rows, columns] = compute_mask_ious(gt.amodal_masks, rows, pred.amodal_masks, columns)
    # APQ_ref depends on how SciPy breaks ties in exactly this cost matrix.
    rows, columns = linear_sum_assignment(np.where(is_same_class, 1 - ious, _CROSS_CLASS_COST))
    return rows, columns, ious[rows, columns] > 0


def _find_ignored_predictions(overlaps: Overlaps) -> BoolArray:
    """In a frame without ground-truth instances, flag predictions with IoU > 0.5 with the void."""
    void_area = overlaps.gt.areas[overlaps.is_void].sum(keepdims=True)
    void_ious = compute_iou(overlaps.void_intersections, overlaps.pred.areas, void_area)
    gt_instance_count = len(overlaps.gt.frame.is_occluded)
    return (void_ious[overlaps.pred.frame.instances] > 0.5) & (gt_instance_count == 0)


def _sum_matched_ious(overlaps: Overlaps, rows: IntArray, columns: IntArray) -> FrameTerms:
    gt, pred = overlaps.gt, overlaps.pred
    gt_segments = rows + gt.frame.instances.start
    pred_segments = columns + pred.frame.instances.start
    intersections = overlaps.intersections[gt_segments, pred_segments]
    visible_ious = compute_iou(intersections, gt.areas[gt_segments], pred.areas[pred_segments])
    # An unoccluded ground-truth instance has an empty occlusion mask, and so adds 0.
    ious = compute_mask_ious(gt.frame.occlusion_masks, rows, pred.frame.occlusion_masks, columns)
    return {
        "visible_iou": overlaps.sum_by_class(gt.instance_classes[rows], visible_ious),
        "occluded_iou": overlaps.sum_by_class(gt.instance_classes[rows], ious),
    }


def _count_outcomes(
    overlaps: Overlaps, rows: IntArray, columns: IntArray, is_ignored: BoolArray
) -> FrameTerms:
    gt_classes, pred_classes = overlaps.gt.instance_classes, overlaps.pred.instance_classes
    is_gt_occluded = overlaps.gt.frame.is_occluded
    is_tp = np.bincount(rows, minlength=len(gt_classes)) > 0
    is_fp = ~is_ignored
    is_fp[columns] = False
    # In the occluded layer, a match with an unoccluded instance is a false positive too.
    is_occluded_fp = is_fp.copy()
    is_occluded_fp[columns] = ~is_gt_occluded[rows]
    is_occluded_fp &= overlaps.pred.frame.is_occluded
    return {
        "APQ_TP": overlaps.sum_by_class(gt_classes, is_tp),
        "APQ_FP": overlaps.sum_by_class(pred_classes, is_fp),
        "APQ_FN": overlaps.sum_by_class(gt_classes, ~is_tp),
        "APQ_occluded_TP": overlaps.sum_by_class(gt_classes, is_tp & is_gt_occluded),
        "APQ_occluded_FP": overlaps.sum_by_class(pred_classes, is_occluded_fp),
        "APQ_occluded_FN": overlaps.sum_by_class(gt_classes, ~is_tp & is_gt_occluded),
    }


def _count_reference_denominators(
    overlaps: Overlaps, rows: IntArray, columns: IntArray, is_ignored: BoolArray
) -> FrameTerms:
    """Count instances as amodal_panoptic_eval does. docs/amodal.md lists its deviations."""
    gt_classes, pred_classes = overlaps.gt.instance_classes, overlaps.pred.instance_classes
    gt, pred = overlaps.gt.frame, overlaps.pred.frame
    if rows.size:
        # It omits unassigned ground-truth instances, and predictions assigned to another class.
        is_same_class = gt_classes[rows] == pred_classes[columns]
        is_pair_occluded = gt.is_occluded[rows] | (is_same_class & pred.is_occluded[columns])
        unassigned_classes = np.delete(pred_classes, columns)
        # It reads the flag of the frame's last prediction for every unassigned one.
        is_unassigned_occluded = np.full(len(unassigned_classes), pred.is_occluded[-1])
        classes = np.concatenate([gt_classes[rows], unassigned_classes])
        is_occluded = np.concatenate([is_pair_occluded, is_unassigned_occluded])
    else:
        # If the ground truth or the prediction has no instance, it counts only the other's first.
        classes = np.concatenate([gt_classes, pred_classes[~is_ignored]])[:1]
        is_occluded = np.concatenate([gt.is_occluded, pred.is_occluded[~is_ignored]])[:1]
    return {
        "reference_visible_count": overlaps.sum_by_class(classes),
        "reference_occluded_count": overlaps.sum_by_class(classes, is_occluded),
    }
