"""PASCAL VOC's average precision (Everingham et al., IJCV 2010), as its devkit computes it."""

import numpy as np
from msgspec import field

from ....utils.array_types import FloatArray, IntArray
from ....utils.datasets import DatasetInfo
from ....utils.interfaces import Metric
from ....utils.results import CurveSpec, ValueSpec, declare_percent
from ....utils.scores import ScoreArrays, stack_values
from ....utils.statistics import SAMPLE_INDEX, Statistics, Table, take_rows
from ...core.average_precision import PrecisionRecallCurves, argsort_by_confidence
from ...core.geometry import CandidatePairs
from ...core.matching import match_greedily
from ..batch import DetectionBatch
from . import SANITY_SCORE, declare_pr_curve
from .options import MinOverlap, get_class_thresholds
from .ranked_lists import CONFIDENCE, RankedDetections, list_draws

_VOC_2007_LEVELS = np.arange(11, dtype=float) * 0.1
"""Computed as products, as in the devkit, so a recall of 7/10 is below the eighth level."""
_CURVE_LEVELS = np.arange(101) / 100


class VocAP(Metric[DetectionBatch], frozen=True):
    """``min_overlap`` is the minimum IoU of a match, for all classes or by class name."""

    required_inputs = frozenset({"geometry", "difficult flags"})

    min_overlap: MinOverlap = field(default_factory=dict)

    def declare_outputs(self, dataset: DatasetInfo) -> list[ValueSpec | CurveSpec]:
        specs = [declare_percent(key, headline=True) for key in ("AP", "AP11")]
        return [*specs, declare_pr_curve("PR")]

    def compute_statistics(self, batch: DetectionBatch) -> Statistics:
        gt, pred = batch.ground_truth, batch.prediction
        order = argsort_by_confidence(pred.class_indices, pred.confidences)
        # A detection can match only its most similar annotation, even if that one is taken.
        pairs = _find_candidates(batch, order).select_best()
        class_thresholds = get_class_thresholds(self.min_overlap, batch.class_names)
        thresholds = class_thresholds[gt.class_indices[pairs.gt_indices]]
        pred_indices, gt_indices, _ = pairs.take_rows(pairs.similarities >= thresholds)
        is_difficult = gt.is_ignored[gt_indices]
        is_tp, is_ignored = np.zeros((2, len(order)), np.uint8)
        is_tp[pred_indices] = (match_greedily(pred_indices, gt_indices, None) != 0) & ~is_difficult
        is_ignored[pred_indices] = is_difficult
        line_numbers = np.zeros_like(order) if pred.line_numbers is None else pred.line_numbers
        detections: Table = {
            **pred.build_table(order),
            CONFIDENCE: pred.confidences[order],
            "tp_bits": is_tp,
            "ignored_bits": is_ignored,
            "line_number": line_numbers[order],
        }
        annotations = gt.build_table() | {"is_counted": ~gt.is_ignored}
        return {"annotations": annotations, "detections": detections}

    def compute_scores(
        self, statistics: Statistics, dataset: DatasetInfo, sample_weights: FloatArray
    ) -> ScoreArrays:
        detections = statistics["detections"]
        tie_order = np.lexsort((detections[SAMPLE_INDEX], detections["line_number"]))
        tables = statistics | {"detections": take_rows(detections, tie_order)}
        lists = RankedDetections.rank_by_class(tables, dataset)
        ranking = lists.build_ranking()
        draws = []
        for weights in list_draws(sample_weights):
            gt_counts = lists.count_annotations(lists.annotations["is_counted"], weights)
            curves = ranking.compute_curves(gt_counts, weights)
            values = _compute_precisions(curves)
            if dataset.resampled_keys is None:
                values["PR"] = curves.interpolate_precision(_CURVE_LEVELS)[0]
            draws.append(values | {SANITY_SCORE: values["AP"]})
        return ScoreArrays.from_class_values(stack_values(draws), dataset.classes)

    def compute_sample_scores(self, statistics: Statistics, dataset: DatasetInfo) -> Table:
        lists = RankedDetections.rank_by_sample(statistics, dataset)
        gt_counts = lists.count_annotations(lists.annotations["is_counted"])
        curves = lists.build_ranking().compute_curves(gt_counts)
        return lists.average_lists(_compute_precisions(curves))


def _find_candidates(batch: DetectionBatch, order: IntArray) -> CandidatePairs:
    """Return the overlapping pairs and, since ``min_overlap`` may be 0, each detection paired with
    the first annotation of its image and class."""
    gt_keys, first_rows = np.unique(batch.compute_group_keys(batch.ground_truth), return_index=True)
    pred_keys = batch.compute_group_keys(batch.prediction)[order]
    pred_indices = np.flatnonzero(np.isin(pred_keys, gt_keys))
    gt_indices = first_rows[np.searchsorted(gt_keys, pred_keys[pred_indices])]
    fallback_pairs = CandidatePairs(pred_indices, gt_indices, np.zeros(len(pred_indices)))
    return CandidatePairs.concatenate_parts([batch.find_pairs(order, 0), fallback_pairs])


def _compute_precisions(curves: PrecisionRecallCurves) -> Table:
    return {
        "AP": curves.compute_average_precision()[0],
        "AP11": curves.compute_average_precision(_VOC_2007_LEVELS)[0],
    }
