"""The AP that each error type costs, as in TIDE (Bolya et al., ECCV 2020).

An *oracle* corrects the errors of one type and no others. Each is one variant of the ranking.
"""

import numpy as np

from ....utils.array_types import BoolArray, FloatArray, IntArray
from ....utils.datasets import DatasetInfo
from ....utils.interfaces import Metric
from ....utils.results import ValueSpec, declare_count, declare_percent
from ....utils.scores import ScoreArrays
from ....utils.statistics import CLASS_INDEX, Statistics, Table, concatenate_tables, take_rows
from ...core.average_precision import Ranking, argsort_by_confidence, rank_within_groups
from ...core.geometry import CandidatePairs
from ...core.matching import match_greedily, pack_bits
from ..batch import DetectionBatch
from . import SANITY_SCORE, needs_all_scores
from .options import DEFAULT_ERROR_THRESHOLDS, DEFAULT_MAX_DETS, Iou, MaxDets
from .ranked_lists import CONFIDENCE, RankedDetections, Weights, list_draws, weight_rows

ERROR_TYPES = ("cls", "loc", "both", "dupe", "bkg", "miss")
ORACLES = (*ERROR_TYPES, "fp", "fn")
_VARIANT_COUNT = len(ORACLES) + 1
CLS, LOC, BOTH, DUPE, BKG, MISS, FP, FN, NO_ORACLE = range(_VARIANT_COUNT)
NO_ERROR = NO_ANNOTATION = -1

_RECALL_LEVELS = np.arange(101) / 100


class ErrorBreakdown(Metric[DetectionBatch], frozen=True):
    """``error_thresholds`` are the background and foreground IoU. The last of ``max_dets`` limits
    the detections per image."""

    required_inputs = frozenset({"geometry", "crowd flags"})

    max_dets: MaxDets = DEFAULT_MAX_DETS
    error_thresholds: tuple[Iou, Iou] = DEFAULT_ERROR_THRESHOLDS

    def declare_outputs(self, dataset: DatasetInfo) -> list[ValueSpec]:
        specs = [declare_percent("errors_AP", headline=True)]
        for name in ORACLES:
            is_headline = name in ERROR_TYPES
            specs.append(declare_percent(f"dAP_{name}", better="lower", headline=is_headline))
        return specs + [declare_count(f"n_{name}", better="lower") for name in ERROR_TYPES]

    def compute_statistics(self, batch: DetectionBatch) -> Statistics:
        gt, pred = batch.ground_truth, batch.prediction
        order = argsort_by_confidence(pred.sample_indices, pred.confidences)
        order = order[rank_within_groups(pred.sample_indices[order]) < self.max_dets[-1]]
        gt_errors, pred_errors = self._classify_errors(batch, order)
        detections = pred.build_table(order) | {CONFIDENCE: pred.confidences[order]}
        return {
            "annotations": take_rows(gt.build_table() | gt_errors, ~gt.is_ignored),
            "detections": _apply_oracles(detections, pred_errors, gt.class_indices),
        }

    def compute_scores(
        self, statistics: Statistics, dataset: DatasetInfo, sample_weights: FloatArray
    ) -> ScoreArrays:
        lists = RankedDetections.rank_by_class(statistics, dataset)
        ranking, draws = lists.build_ranking(_VARIANT_COUNT), list_draws(sample_weights)
        overall = concatenate_tables([_compute_gains(lists, ranking, weights) for weights in draws])
        if needs_all_scores(self, dataset):
            overall |= concatenate_tables([_count_errors(statistics, weights) for weights in draws])
        return ScoreArrays(overall | {SANITY_SCORE: overall["errors_AP"]})

    def compute_sample_scores(self, statistics: Statistics, dataset: DatasetInfo) -> Table:
        lists = RankedDetections.rank_by_sample(statistics, dataset)
        return _compute_gains(lists, lists.build_ranking(_VARIANT_COUNT), None)

    def _classify_errors(self, batch: DetectionBatch, order: IntArray) -> tuple[Table, Table]:
        """Return columns for the annotations, and for the ranked detections. ``corrected_gt`` is
        the unmatched annotation that a detection matches once its error is corrected."""
        gt, (background_iou, foreground_iou) = batch.ground_truth, self.error_thresholds
        pairs = batch.find_pairs(order, background_iou, across_classes=True)
        pred_classes = batch.prediction.class_indices[order[pairs.pred_indices]]
        is_same_class = pred_classes == gt.class_indices[pairs.gt_indices]
        is_crowd = gt.is_ignored[pairs.gt_indices]
        same_class_pairs = pairs.take_rows(is_same_class & ~is_crowd)
        candidates = same_class_pairs.take_rows(same_class_pairs.similarities >= foreground_iou)
        matches = candidates.take_rows(match_greedily(*candidates) != 0)

        same_ious, same_gt_indices = _find_best_annotations(same_class_pairs, len(order))
        other_class_pairs = pairs.take_rows(~is_same_class & ~is_crowd)
        other_ious, other_gt_indices = _find_best_annotations(other_class_pairs, len(order))
        conditions = {
            LOC: (same_ious >= background_iou) & (same_ious <= foreground_iou),
            CLS: other_ious >= foreground_iou,
            DUPE: same_ious >= foreground_iou,
            BKG: np.maximum(same_ious, other_ious) <= background_iou,
        }
        error_types = np.select(list(conditions.values()), list(conditions), BOTH)
        error_types[matches.pred_indices] = NO_ERROR
        is_crowd_pair = is_same_class & is_crowd & (pairs.similarities > foreground_iou)
        is_on_crowd = _mark_indices(pairs.pred_indices[is_crowd_pair], len(order))
        is_on_crowd &= error_types != NO_ERROR

        # Of the loc and cls errors that target one annotation, only the first can be corrected.
        is_matched = _mark_indices(matches.gt_indices, len(gt))
        correctable_rows = np.flatnonzero((error_types == LOC) | (error_types == CLS))
        targets = np.where(error_types == LOC, same_gt_indices, other_gt_indices)[correctable_rows]
        targets, first_indices = np.unique(targets, return_index=True)
        corrected = np.full(len(order), NO_ANNOTATION)
        is_unmatched = ~is_matched[targets]
        corrected[correctable_rows[first_indices[is_unmatched]]] = targets[is_unmatched]
        is_missed = ~is_matched & ~_mark_indices(targets, len(gt))
        errors = {"type": error_types, "is_on_crowd": is_on_crowd, "corrected_gt": corrected}
        return {"is_matched": is_matched, "is_missed": is_missed}, errors


def _compute_gains(lists: RankedDetections, ranking: Ranking, weights: Weights) -> Table:
    """Return each group's mean AP, and the gain from each oracle."""
    gt, pred = lists.annotations, lists.detections
    gt_counts = lists.count_annotations(None, weights)
    variant_counts = np.tile(gt_counts, (_VARIANT_COUNT, 1))
    variant_counts[MISS] -= lists.count_annotations(gt["is_missed"], weights)
    variant_counts[FN] = lists.count_annotations(gt["is_matched"], weights)
    curves = ranking.compute_curves(variant_counts, weights)
    precisions = curves.compute_average_precision(_RECALL_LEVELS)
    # A class whose annotations an oracle removes stays in the mean if it has detections.
    is_counted = (pred["ignored_bits"] >> NO_ORACLE & 1) == 0
    has_detections = lists.sum_detections(weight_rows(pred, is_counted, weights)) > 0
    precisions[(variant_counts == 0) & (gt_counts > 0) & has_detections] = 0
    means = lists.average_lists(dict(zip((*ORACLES, "errors_AP"), precisions, strict=True)))
    gains = {f"dAP_{name}": np.maximum(means[name] - means["errors_AP"], 0) for name in ORACLES}
    return {"errors_AP": means["errors_AP"]} | gains


def _count_errors(statistics: Statistics, weights: Weights) -> Table:
    gt, pred = statistics["annotations"], statistics["detections"]
    errors = {name: (pred, pred["error_type"] == index) for index, name in enumerate(ERROR_TYPES)}
    errors["miss"] = gt, gt["is_missed"]
    return {
        f"n_{name}": weight_rows(table, has_error, weights).sum(keepdims=True, dtype=float)
        for name, (table, has_error) in errors.items()
    }


def _find_best_annotations(pairs: CandidatePairs, pred_count: int) -> tuple[FloatArray, IntArray]:
    best = pairs.select_best()
    ious, gt_indices = np.zeros(pred_count), np.full(pred_count, NO_ANNOTATION)
    ious[best.pred_indices], gt_indices[best.pred_indices] = best.similarities, best.gt_indices
    return ious, gt_indices


def _mark_indices(indices: IntArray, length: int) -> BoolArray:
    return np.bincount(indices, minlength=length) > 0


def _apply_oracles(detections: Table, errors: Table, gt_classes: IntArray) -> Table:
    """Add each detection's outcome under each oracle. A correctable detection gets a second row in
    its annotation's class, which is ignored except under the oracle for its error type."""
    is_correctable = errors["corrected_gt"] != NO_ANNOTATION
    rows = np.repeat(np.arange(len(is_correctable)), 1 + is_correctable)
    is_copy = np.diff(rows, prepend=-1) == 0
    error_types, variants = errors["type"][rows], np.arange(_VARIANT_COUNT)[:, None]
    is_corrected = error_types == variants
    is_tp = (error_types == NO_ERROR) | (is_copy & is_corrected)
    is_ignored = ~is_tp & (is_copy | errors["is_on_crowd"][rows] | is_corrected | (variants == FP))
    detections = take_rows(detections, rows)
    detections[CLASS_INDEX][is_copy] = gt_classes[errors["corrected_gt"][is_correctable]]
    return detections | {
        "error_type": np.where(is_copy, NO_ERROR, error_types).astype(np.int8),
        "tp_bits": pack_bits(is_tp, np.uint16),
        "ignored_bits": pack_bits(is_ignored, np.uint16),
    }
