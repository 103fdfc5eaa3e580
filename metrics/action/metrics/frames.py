"""Metrics of each frame's label, computed on runs instead of single frames."""

import numpy as np

from ....utils.additive_metric import merge_terms
from ....utils.datasets import ClassGroup, DatasetInfo
from ....utils.results import CurveSpec, ValueSpec, declare_percent
from ....utils.scores import Values, average_classes
from ....utils.statistics import SAMPLE_INDEX, Statistics, Table, compute_group_means, sum_by_group
from ...core.arrays import divide_or_default
from ...core.segments import find_overlapping_pairs
from ..batch import ActionBatch
from .base import F1Metric, PooledMetric

_TENTHS = np.arange(1, 11)
_EARLY_Y_LABELS = frozendict(Early_Acc="Accuracy", Early_meanAcc="Mean accuracy so far")


class FrameAccuracy(F1Metric, frozen=True):
    """Accuracy over all frames, and F1 over the frames that are not background."""

    required_inputs = frozenset({"labels"})
    prefix = "Frame"
    overall_key = "Acc"

    def declare_outputs(self, dataset: DatasetInfo) -> list[ValueSpec]:
        f1_specs = self.declare_f1_values(headline=False)
        return [declare_percent("Acc", headline=True), *f1_specs, declare_percent("Frame_macroF1")]

    def compute_terms(self, batch: ActionBatch) -> Table:
        gt_runs, pred_runs = batch.gt_labels, batch.pred_labels
        gt_indices, pred_indices = find_overlapping_pairs(gt_runs, pred_runs, same_class=False)
        gt_runs, pred_runs = gt_runs[gt_indices], pred_runs[pred_indices]
        frame_counts = gt_runs.count_common_frames(pred_runs)
        correct_counts = frame_counts * (gt_runs.class_index == pred_runs.class_index)
        gt_terms = gt_runs.build_table(
            frame_count=frame_counts,
            correct_count=correct_counts,
            true_positives=correct_counts * (gt_runs.class_index > 0),
            gt_count=frame_counts * (gt_runs.class_index > 0),
        )
        pred_terms = pred_runs.build_table(pred_count=frame_counts * (pred_runs.class_index > 0))
        return merge_terms([gt_terms, pred_terms])

    def compute_values(self, sums: Values) -> Values:
        accuracy = divide_or_default(sums["correct_count"], sums["frame_count"])
        return {"Acc": accuracy, **super().compute_values(sums)}

    def combine_classes(
        self, sums: Values, by_class: Values, group: ClassGroup, dataset: DatasetInfo
    ) -> Values:
        macro_f1 = average_classes({"Frame_macroF1": by_class["Frame_F1"]}, group.class_indices)
        return {**super().combine_classes(sums, by_class, group, dataset), **macro_f1}

    def compute_sample_scores(self, statistics: Statistics, dataset: DatasetInfo) -> Table:
        rows = self.compute_sample_class_scores(statistics, dataset)
        macro_f1 = compute_group_means(rows[SAMPLE_INDEX], rows["Frame_F1"], len(dataset.samples))
        return super().compute_sample_scores(statistics, dataset) | {"Frame_macroF1": macro_f1}


class EarlyRecognition(PooledMetric, frozen=True):
    """Accuracy after observing one tenth, two tenths and so on of each instance."""

    required_inputs = frozenset({"labels"})
    has_class_scores = False

    def declare_outputs(self, dataset: DatasetInfo) -> list[CurveSpec]:
        return [
            CurveSpec(key, y_label=y_label, x_label="Observation ratio", x=(0.1, 1.0))
            for key, y_label in _EARLY_Y_LABELS.items()
        ]

    def compute_terms(self, batch: ActionBatch) -> Table:
        instances, runs = batch.instances, batch.pred_labels.drop_background()
        frame_counts = (instances.frame_count[:, None] * _TENTHS + 9) // 10  # Observed so far.
        gt_indices, run_indices = find_overlapping_pairs(instances, runs, same_class=True)
        last_frames = (instances.start[:, None] + frame_counts - 1)[gt_indices]
        starts = np.maximum(instances.start[gt_indices], runs.start[run_indices])[:, None]
        ends = runs.end[run_indices, None]
        is_last_correct = (starts <= last_frames) & (last_frames <= ends)
        correct_counts = np.maximum(np.minimum(ends, last_frames) - starts + 1, 0)
        return instances.build_table(
            gt_count=1,
            Early_Acc=sum_by_group(gt_indices, is_last_correct, len(instances)),
            Early_meanAcc=sum_by_group(gt_indices, correct_counts, len(instances)) / frame_counts,
        )

    def compute_values(self, sums: Values) -> Values:
        gt_count = sums["gt_count"][..., None]
        return {key: divide_or_default(sums[key], gt_count) for key in _EARLY_Y_LABELS}
