"""The statistics of the ``DetectionEval`` library, for each class and for all classes pooled."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Literal

import numpy as np

from ....utils.array_types import BoolArray, FloatArray, IntArray
from ....utils.datasets import DatasetInfo
from ....utils.interfaces import Metric
from ....utils.results import CurveSpec, ValueSpec, declare_count, declare_percent
from ....utils.scores import ScoreArrays, stack_values
from ....utils.statistics import SAMPLE_INDEX, Statistics, Table, compute_defined_mean, take_rows
from ..batch import DetectionBatch
from . import SANITY_SCORE, declare_pr_curve, needs_all_scores, options
from . import statistics as library
from .criteria import Criterion
from .outcomes import FilterMasks, OutcomeMatcher, SampleBoxes
from .ranked_lists import CONFIDENCE, RankedDetections, Weights, list_draws

_CLASS_SPECS = (
    declare_percent("AP"),
    declare_count("TP"),
    *(declare_count(key, better="lower") for key in ("FP", "FN", "duplicates")),
    declare_percent("F1"),
    ValueSpec("F1_score"),
    declare_percent("prob_fn", better="lower"),
    declare_percent("prob_fn_bound", better="lower", value_range=(0, None)),
)


class OutcomeAP(Metric[DetectionBatch], frozen=True):
    """The options are the parameters of ``DetectionEval``."""

    required_inputs = frozenset({"center-based boxes"})

    thresholds: options.FiniteFloat | dict[str, options.FiniteFloat] = options.DEFAULT_IOU
    criterion: str = "iou"
    epsilon: options.FiniteFloat = options.DEFAULT_EPSILON
    n_positions: options.PositionCount = options.DEFAULT_POSITION_COUNT
    duplicates: Literal["fp", "tp"] = "fp"

    def declare_outputs(self, dataset: DatasetInfo) -> list[ValueSpec | CurveSpec]:
        return [declare_percent("mAP", headline=True), *_CLASS_SPECS, declare_pr_curve("PR")]

    @np.errstate(over="ignore", invalid="ignore")  # An overflowing box overlaps nothing.
    def compute_statistics(self, batch: DetectionBatch) -> Statistics:
        """One pass serves all classes, since a class filter does not affect the boxes it keeps."""
        gt, pred = batch.ground_truth, batch.prediction
        gt = gt.take_rows(np.argsort(gt.sample_indices, kind="stable"))
        pred = pred.take_rows(np.argsort(pred.sample_indices, kind="stable"))
        samples = SampleBoxes(gt, pred, batch.sample_count, np.array(batch.class_names, object))
        matcher = OutcomeMatcher(samples, Criterion(self.criterion), self.thresholds, self.epsilon)
        masks = FilterMasks(gt.is_ignored, np.zeros(len(gt), bool), np.zeros(len(pred), bool))
        gt_list, pred_list = matcher.assign_outcomes(masks)
        annotations = gt.build_table() | {"is_fn": ~(gt_list.localized & gt_list.classified)}
        detections = pred.build_table() | {
            CONFIDENCE: pred.confidences,
            "is_tp": library.find_true_positives(pred_list, self.duplicates),
            "is_duplicate": pred_list.duplicated,
        }
        return {
            "annotations": take_rows(annotations, gt_list.valid),
            "detections": take_rows(detections, pred_list.valid),
        }

    def compute_scores(
        self, statistics: Statistics, dataset: DatasetInfo, sample_weights: FloatArray
    ) -> ScoreArrays:
        draws, tables = list_draws(sample_weights), _reverse_detections(statistics)
        lists = RankedDetections.rank_by_class(tables, dataset)
        if not needs_all_scores(self, dataset):
            precisions = np.stack([self._compute_precisions(lists, weights) for weights in draws])
            return ScoreArrays({"mAP": compute_defined_mean(precisions, axis=1)})
        pooled_list = RankedDetections.rank_pooled(tables)
        by_class = stack_values([self._compute_values(lists, weights) for weights in draws])
        pooled = stack_values([self._compute_values(pooled_list, weights) for weights in draws])
        overall = {key: values[:, 0] for key, values in pooled.items()}
        overall["mAP"] = overall[SANITY_SCORE] = compute_defined_mean(by_class["AP"], axis=1)
        return ScoreArrays(overall, by_class)

    def compute_sample_scores(self, statistics: Statistics, dataset: DatasetInfo) -> Table:
        lists = RankedDetections.rank_by_sample(_reverse_detections(statistics), dataset)
        return lists.average_lists({"mAP": self._compute_precisions(lists, None)})

    def _compute_precisions(self, lists: RankedDetections, weights: Weights) -> FloatArray:
        levels = library.build_recall_levels(self.n_positions)
        curves = (
            library.interpolate_precision(is_tp, gt_count, levels)
            for _, is_tp, gt_count in _iter_lists(lists, weights)
        )
        return np.array([curve.sum() / len(levels) for curve in curves])

    def _compute_values(self, lists: RankedDetections, weights: Weights) -> Table:
        levels = library.build_recall_levels(self.n_positions)
        table = np.zeros((len(lists), len(_CLASS_SPECS)))
        curves = np.zeros((len(lists), len(levels)))
        for index, (rows, is_tp, gt_count) in enumerate(_iter_lists(lists, weights)):
            curves[index] = library.interpolate_precision(is_tp, gt_count, levels)
            tp_count = int(is_tp.sum())
            duplicate_count = lists.detections["is_duplicate"][rows].sum()
            table[index] = (
                curves[index].mean(),
                *(tp_count, len(is_tp) - tp_count, gt_count - tp_count, duplicate_count),
                *library.find_best_f1(is_tp, lists.detections[CONFIDENCE][rows], gt_count),
                *library.compute_miss_rate(gt_count - tp_count, gt_count),
            )
        keys = [spec.key for spec in _CLASS_SPECS]
        return dict(zip(keys, table.T, strict=True)) | {"PR": curves}


def _reverse_detections(statistics: Statistics) -> Statistics:
    """Of detections with equal confidence, the library ranks the last one first."""
    return statistics | {"detections": take_rows(statistics["detections"], slice(None, None, -1))}


def _iter_lists(
    lists: RankedDetections, weights: Weights
) -> Iterator[tuple[IntArray, BoolArray, int]]:
    """Yield each list's rows, repeated by weight, their true-positive flags, and TP + FN."""
    fn_counts = lists.count_annotations(lists.annotations["is_fn"], weights).astype(int).tolist()
    rows = np.arange(len(lists.pred_list_indices))
    if weights is not None:
        rows = rows.repeat(weights.astype(int).take(lists.detections[SAMPLE_INDEX]))
    is_tp = lists.detections["is_tp"].take(rows)
    offsets = rows.searchsorted(lists.offsets).tolist()
    for (start, stop), fn_count in zip(pairwise(offsets), fn_counts, strict=True):
        tp_count = int(np.count_nonzero(is_tp[start:stop]))
        yield rows[start:stop], is_tp[start:stop], tp_count + fn_count
