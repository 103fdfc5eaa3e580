"""Counts at a fixed and at the best confidence threshold, class confusion, and calibration."""

from functools import partial

import numpy as np

from ....utils.array_types import AnyArray, FloatArray, IntArray
from ....utils.datasets import DatasetInfo
from ....utils.interfaces import Metric
from ....utils.results import CurveSpec, ValueSpec, declare_count, declare_percent
from ....utils.scores import ScoreArrays, stack_values
from ....utils.statistics import CLASS_INDEX, SAMPLE_INDEX, Statistics, Table, take_rows
from ...core.arrays import divide_or_default
from ...core.average_precision import argsort_by_confidence
from ...core.matching import match_greedily
from ..batch import DetectionBatch
from . import SANITY_SCORE
from .options import DEFAULT_CONFIDENCE, DEFAULT_IOU, FiniteFloat, Iou
from .ranked_lists import CONFIDENCE, RankedDetections, Weights, list_draws, weight_rows

CURVE_THRESHOLDS = np.arange(101) / 100
BIN_COUNT = 10
_GT_CLASS_INDEX = f"gt_{CLASS_INDEX}"
_RATIO_LABELS = frozendict(precision="Precision", recall="Recall", F1="F1")
_BIN_LABELS = frozendict(precision="Precision", confidence="Mean confidence", count="Detections")


class OperatingPoint(Metric[DetectionBatch], frozen=True):
    """Counts the detections with at least ``confidence``, matched at IoU ``operating_overlap``."""

    required_inputs = frozenset({"geometry"})

    confidence: FiniteFloat = DEFAULT_CONFIDENCE
    operating_overlap: Iou = DEFAULT_IOU

    def declare_outputs(self, dataset: DatasetInfo) -> list[ValueSpec | CurveSpec]:
        specs: list[ValueSpec | CurveSpec] = []
        for prefix in ("", "best_"):
            specs.append(declare_count(f"{prefix}TP"))
            specs += [declare_count(prefix + key, better="lower") for key in ("FP", "FN")]
            for key in _RATIO_LABELS:
                specs.append(declare_percent(prefix + key, headline=not prefix or key == "F1"))
        specs.append(ValueSpec("best_confidence"))
        specs.append(declare_percent("ECE", better="lower", headline=True))
        declare_curve = partial(CurveSpec, x_label="Confidence", omit_undefined=True)
        for key, label in _RATIO_LABELS.items():
            specs.append(declare_curve(f"{key}_curve", y_label=label))
        bin_centers = 0.5 / BIN_COUNT, 1 - 0.5 / BIN_COUNT
        for key, label in _BIN_LABELS.items():
            specs.append(declare_curve(f"bin_{key}", y_label=label, x=bin_centers))
        return [*specs, CurveSpec("confusion", y_label="Boxes", x_label="Class")]

    def compute_statistics(self, batch: DetectionBatch) -> Statistics:
        """Match as COCO does. Matching in rank order makes the result valid at any threshold."""
        gt, pred = batch.ground_truth, batch.prediction
        order = argsort_by_confidence(pred.sample_indices, pred.confidences)
        pairs = batch.find_pairs(order, self.operating_overlap, across_classes=True)
        table = pred.build_table(order) | {CONFIDENCE: pred.confidences[order]}
        is_same_class = table[CLASS_INDEX][pairs.pred_indices] == gt.class_indices[pairs.gt_indices]
        matches = pairs.take_rows(is_same_class).select_matches(gt.is_ignored, ties="last")
        pred_indices, gt_indices, _ = matches
        is_tp, is_ignored = np.zeros((2, len(order)), bool)
        is_ignored[pred_indices] = gt.is_ignored[gt_indices]
        is_tp[pred_indices] = ~is_ignored[pred_indices]

        # For the confusion matrix, match false positives to false negatives of other classes.
        is_confident, is_fn = table[CONFIDENCE] >= self.confidence, ~gt.is_ignored
        is_fn[gt_indices[is_confident[pred_indices]]] = False
        is_fp = is_confident & ~is_tp & ~is_ignored
        is_error_pair = is_fp[pairs.pred_indices] & is_fn[pairs.gt_indices]
        confused = pairs.take_rows(~is_same_class & is_error_pair)
        confused = confused.take_rows(match_greedily(*confused, ties="last") != 0)
        gt_classes = table[CLASS_INDEX].copy()
        gt_classes[confused.pred_indices] = gt.class_indices[confused.gt_indices]
        table |= {"is_tp": is_tp, _GT_CLASS_INDEX: gt_classes}
        detections = take_rows(table, ~is_ignored)
        return {"annotations": gt.build_table(~gt.is_ignored), "detections": detections}

    def compute_scores(
        self, statistics: Statistics, dataset: DatasetInfo, sample_weights: FloatArray
    ) -> ScoreArrays:
        draws, has_curves = list_draws(sample_weights), dataset.resampled_keys is None
        pooled = _OutcomeCounter(RankedDetections.rank_pooled(statistics), self.confidence)
        values = stack_values([pooled.compute_values(weights, has_curves) for weights in draws])
        overall = {key: array[:, 0] for key, array in values.items()}
        if not has_curves:
            return ScoreArrays(overall)
        lists = RankedDetections.rank_by_class(statistics, dataset)
        counter = _OutcomeCounter(lists, self.confidence)
        by_class = stack_values([counter.compute_values(weights, has_curves) for weights in draws])
        confusion = np.stack([self._compute_confusion(lists, weights) for weights in draws])
        has_record = [*map(bool, dataset.classes.names), True]
        confusion = confusion[:, :, has_record]
        notice = "some confidences are outside 0 to 1, so ECE is undefined"
        return ScoreArrays(
            overall | {"confusion": confusion[:, -1], SANITY_SCORE: overall["best_F1"]},
            {**by_class, "confusion": confusion[:, :-1]},
            notices=[notice] if pooled.is_out_of_range.any() else [],
        )

    def compute_sample_scores(self, statistics: Statistics, dataset: DatasetInfo) -> Table:
        lists = RankedDetections.rank_by_column(statistics, SAMPLE_INDEX, len(dataset.samples))
        return _OutcomeCounter(lists, self.confidence).compute_values(None, has_curves=False)

    def _compute_confusion(self, lists: RankedDetections, weights: Weights) -> FloatArray:
        """Return ground-truth classes × predicted classes, with the background last on both."""
        pred, class_count = lists.detections, len(lists)
        kept_weights = weight_rows(pred, pred[CONFIDENCE] >= self.confidence, weights)
        has_annotation = pred["is_tp"] | (pred[_GT_CLASS_INDEX] != pred[CLASS_INDEX])
        rows = np.where(has_annotation, pred[_GT_CLASS_INDEX].astype(np.intp), class_count)
        matrix = np.zeros((class_count + 1, class_count + 1))
        np.add.at(matrix, (rows, pred[CLASS_INDEX]), kept_weights.astype(float))
        matrix[:-1, -1] = lists.count_annotations(None, weights) - matrix[:-1].sum(axis=1)
        return matrix


class _OutcomeCounter:
    """Counts the outcomes in each ranked list, at the confidence ``threshold`` and at the best."""

    def __init__(self, lists: RankedDetections, threshold: float) -> None:
        self._lists, self._list_indices = lists, lists.pred_list_indices.astype(np.intp)
        confidences = self._confidences = lists.detections[CONFIDENCE]
        self._is_kept = confidences >= threshold
        self.is_out_of_range = (confidences < 0) | (confidences > 1)
        self._bins = np.searchsorted(np.arange(1, BIN_COUNT) / BIN_COUNT, confidences, "right")
        # The best threshold is the confidence of a true positive, and includes all its ties.
        self._threshold_rows = np.unique(lists.tie_stops[lists.detections["is_tp"]]) - 1

    def compute_values(self, weights: Weights, has_curves: bool) -> Table:
        lists, gt_counts = self._lists, self._lists.count_annotations(None, weights)
        row_weights = weight_rows(lists.detections, np.ones(len(self._confidences)), weights)
        tp_weights = row_weights * lists.detections["is_tp"]
        tp_counts = lists.sum_detections(tp_weights * self._is_kept)
        pred_counts = lists.sum_detections(row_weights * self._is_kept)
        values = _compute_rates(tp_counts, pred_counts, gt_counts)
        bin_errors = np.abs(self._sum_bins(tp_weights - row_weights * self._confidences))
        values["ECE"] = divide_or_default(bin_errors.sum(axis=1), lists.sum_detections(row_weights))
        values["ECE"][lists.sum_detections(row_weights * self.is_out_of_range) > 0] = np.nan
        if has_curves:
            values |= self._compute_curves(row_weights, tp_weights, gt_counts)
        return values | self._find_best_threshold(row_weights, tp_weights, gt_counts)

    def _compute_curves(
        self, row_weights: FloatArray, tp_weights: FloatArray, gt_counts: FloatArray
    ) -> Table:
        passed_counts = np.searchsorted(CURVE_THRESHOLDS, self._confidences, "right")
        histograms = (
            self._sum_bins(values, passed_counts, len(CURVE_THRESHOLDS) + 1)
            for values in (tp_weights, row_weights)
        )
        tp_counts, pred_counts = (counts[:, :0:-1].cumsum(axis=1)[:, ::-1] for counts in histograms)
        rates = _compute_rates(tp_counts, pred_counts, gt_counts[:, None])
        bin_counts = self._sum_bins(row_weights)
        bin_counts[self._lists.sum_detections(row_weights * self.is_out_of_range) > 0] = np.nan
        confidence_sums = self._sum_bins(row_weights * self._confidences)
        return {f"{key}_curve": rates[key] for key in _RATIO_LABELS} | {
            "bin_precision": divide_or_default(self._sum_bins(tp_weights), bin_counts),
            "bin_confidence": divide_or_default(confidence_sums, bin_counts),
            "bin_count": bin_counts,
        }

    def _find_best_threshold(
        self, row_weights: FloatArray, tp_weights: FloatArray, gt_counts: FloatArray
    ) -> Table:
        """Return the values at the highest F1, preferring the higher of tied thresholds. A list
        without a true positive has no threshold, and keeps no detection."""
        rows = self._threshold_rows
        list_indices = self._list_indices[rows]
        starts = self._lists.offsets[list_indices]
        cumulative_sums = (np.append(0, np.cumsum(values)) for values in (tp_weights, row_weights))
        tp_counts, pred_counts = (sums[rows + 1] - sums[starts] for sums in cumulative_sums)
        half_f1 = divide_or_default(tp_counts, pred_counts + gt_counts[list_indices], 0)
        order = argsort_by_confidence(list_indices, half_f1)
        best = order[np.diff(list_indices[order], prepend=-1) != 0]
        best = best[tp_counts[best] > 0]
        table = np.array([[0], [0], [np.nan]]).repeat(len(self._lists), axis=1)
        thresholds = self._confidences[rows[best]]
        table[:, list_indices[best]] = tp_counts[best], pred_counts[best], thresholds
        values = _compute_rates(table[0], table[1], gt_counts) | {"confidence": table[2]}
        return {f"best_{key}": value for key, value in values.items()}

    def _sum_bins(
        self, values: AnyArray, bins: IntArray | None = None, bin_count: int = BIN_COUNT
    ) -> FloatArray:
        """Sum by list and bin, by default over the calibration bins."""
        cells = self._list_indices * bin_count + (self._bins if bins is None else bins)
        sums = np.bincount(cells, values, len(self._lists) * bin_count)
        return sums.astype(float).reshape(-1, bin_count)


def _compute_rates(tp_counts: FloatArray, pred_counts: FloatArray, gt_counts: FloatArray) -> Table:
    return {
        "TP": tp_counts,
        "FP": pred_counts - tp_counts,
        "FN": gt_counts - tp_counts,
        "precision": divide_or_default(tp_counts, pred_counts),
        "recall": divide_or_default(tp_counts, gt_counts),
        "F1": divide_or_default(2 * tp_counts, pred_counts + gt_counts),
    }
