"""Panoptic quality (Kirillov et al., CVPR 2019), as in panopticapi, and its class means."""

from copy import replace
from typing import ClassVar

import numpy as np

from ...utils.additive_metric import AdditiveMetric
from ...utils.array_types import AnyArray, BoolArray, FloatArray, IntArray
from ...utils.datasets import ClassGroup, DatasetInfo
from ...utils.results import ValueSpec, declare_count, declare_percent
from ...utils.scores import ScoreArrays, Values
from ...utils.statistics import Statistics, compute_defined_mean
from .arrays import divide_or_default

VOID = -1
"""The class index of a segment that belongs to no scored class."""


class StuffThingsMetric[BatchType](AdditiveMetric[BatchType], frozen=True):
    """A metric with scores for each class, which are averaged over all classes, stuff and things.

    Attributes:
        score_keys: The scores of every class. The first is the headline.
        count_keys: The counts of every class. The record ``all`` has no counts.
        thing_score_keys, thing_count_keys: Those that only thing classes have.
    """

    score_keys: ClassVar[tuple[str, ...]]
    count_keys: ClassVar[tuple[str, ...]] = ()
    thing_score_keys: ClassVar[tuple[str, ...]] = ()
    thing_count_keys: ClassVar[tuple[str, ...]] = ()

    def declare_outputs(self, dataset: DatasetInfo) -> list[ValueSpec]:
        keys = [*(key, f"{key}_stuff", f"{key}_things") for key in self.score_keys]
        keys += self.thing_score_keys
        scores = [declare_percent(key, headline=key == keys[0]) for key in keys]
        counts = [
            declare_count(key, better="higher" if key.endswith("TP") else "lower")
            for key in self.count_keys + self.thing_count_keys
        ]
        return scores + counts

    def combine_classes(
        self, sums: Values, by_class: Values, group: ClassGroup, dataset: DatasetInfo
    ) -> Values:
        is_thing = find_thing_classes(dataset)
        means = {}
        for key in self.score_keys:
            means[key] = compute_defined_mean(by_class[key], axis=1)
            means[f"{key}_stuff"] = compute_defined_mean(by_class[key][:, ~is_thing], axis=1)
            means[f"{key}_things"] = compute_defined_mean(by_class[key][:, is_thing], axis=1)
        for key in self.thing_score_keys:
            means[key] = compute_defined_mean(by_class[key][:, is_thing], axis=1)
        return means

    def compute_scores(
        self, statistics: Statistics, dataset: DatasetInfo, sample_weights: FloatArray
    ) -> ScoreArrays:
        scores = super().compute_scores(statistics, dataset, sample_weights)
        thing_keys = self.thing_score_keys + self.thing_count_keys
        class_masks = dict.fromkeys(thing_keys, find_thing_classes(dataset))
        return replace(scores, class_masks=class_masks)


def find_thing_classes(dataset: DatasetInfo) -> BoolArray:
    """Return whether the option ``labels`` lists each class under ``things``: (class_count,)."""
    return np.isin(dataset.classes.names, list(dataset.options["labels"]["things"]))


def sum_segments_by_class(
    class_indices: IntArray, class_count: int, values: AnyArray | None = None
) -> FloatArray:
    """Sum one value per segment by class, or count the segments. Void segments are dropped.

    >>> sum_segments_by_class(np.array([1, VOID, 1]), 2).tolist()
    [0.0, 2.0]
    """
    return np.bincount(class_indices - VOID, values, class_count + 1)[1:].astype(np.float64)


def compute_panoptic_terms(
    intersections: IntArray,
    gt_classes: IntArray,
    pred_classes: IntArray,
    is_crowd: BoolArray,
    class_count: int,
) -> dict[str, FloatArray]:
    """Match the segments of one image, and sum the outcomes by class.

    Args:
        intersections: The contingency table of all pixels, shape (gt_count, pred_count).
        gt_classes: Shape (gt_count,). Class indices, or ``VOID``.
        pred_classes: Shape (pred_count,). Class indices, or ``VOID``.
        is_crowd: Shape (gt_count,).
        class_count: The number of classes.

    Returns:
        "matched_iou", "PQ_TP", "PQ_FP" and "PQ_FN", each of shape (class_count,).
    """
    gt_areas, pred_areas = intersections.sum(axis=1), intersections.sum(axis=0)
    void_intersections = intersections[gt_classes == VOID].sum(axis=0)
    unions = gt_areas[:, None] + (pred_areas - void_intersections) - intersections
    is_same_class = (gt_classes[:, None] == pred_classes) & (pred_classes != VOID)
    # With an IoU above 0.5 no segment can match twice, so no assignment is needed.
    is_match = is_same_class & ~is_crowd[:, None] & (2 * intersections > unions)
    matched_classes = gt_classes[np.nonzero(is_match)[0]]
    matched_ious = intersections[is_match] / unions[is_match]

    crowd_intersections = (intersections[is_crowd] * is_same_class[is_crowd]).sum(axis=0)
    is_ignored = 2 * (void_intersections + crowd_intersections) > pred_areas
    is_false_positive = ~is_match.any(axis=0) & ~is_ignored
    is_false_negative = ~is_match.any(axis=1) & ~is_crowd
    return {
        "matched_iou": sum_segments_by_class(matched_classes, class_count, matched_ious),
        "PQ_TP": sum_segments_by_class(matched_classes, class_count),
        "PQ_FP": sum_segments_by_class(pred_classes, class_count, is_false_positive),
        "PQ_FN": sum_segments_by_class(gt_classes, class_count, is_false_negative),
    }


def compute_panoptic_quality(sums: Values) -> dict[str, FloatArray]:
    """Return PQ, SQ and RQ from sums of ``compute_panoptic_terms``; NaN without any segment."""
    iou_sums, true_positives = sums["matched_iou"], sums["PQ_TP"]
    denominators = true_positives + sums["PQ_FP"] / 2 + sums["PQ_FN"] / 2
    # A class that has errors but no match has SQ 0, not NaN, and so stays in the mean.
    sq_denominators = np.where(true_positives > 0, true_positives, denominators)
    return {
        "PQ": divide_or_default(iou_sums, denominators),
        "SQ": divide_or_default(iou_sums, sq_denominators),
        "RQ": divide_or_default(true_positives, denominators),
    }
