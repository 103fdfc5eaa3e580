"""The Jaccard index of the ChaLearn Looking at People challenge of 2014."""

from copy import replace

import numpy as np

from ....utils.array_types import FloatArray, IntArray
from ....utils.datasets import DatasetInfo
from ....utils.results import ValueSpec, declare_percent
from ....utils.scores import Values
from ....utils.statistics import Table, compute_group_means, sum_by_group
from ...core.arrays import divide_or_default, factorize_columns
from ...core.segments import Segments, find_overlapping_pairs
from ..batch import ActionBatch
from .base import PooledMetric


class Jaccard(PooledMetric, frozen=True):
    """``Jaccard`` follows the challenge's rules. ``Jaccard2014`` follows its script, which skips
    classes without an instance and excludes the last frame of each segment."""

    required_inputs = frozenset({"segments"})

    def declare_outputs(self, dataset: DatasetInfo) -> list[ValueSpec]:
        return [declare_percent("Jaccard", headline=True), declare_percent("Jaccard2014")]

    def compute_terms(self, batch: ActionBatch) -> Table:
        instances, detections = batch.instances, batch.detections
        gt_keys, pred_keys = instances.sample_class_key, detections.sample_class_key
        (gt_indices, _), keys = factorize_columns([gt_keys, pred_keys])
        iou = _compute_class_iou(keys, instances, detections)
        shortened = (replace(part, end=part.end - 1) for part in (instances, detections))
        script_iou = _compute_class_iou(keys, *shortened)
        script_iou[np.bincount(gt_indices, minlength=len(keys)) == 0] = np.nan
        # The columns are Jaccard and Jaccard2014.
        means = compute_group_means(keys >> 32, np.c_[iou, script_iou], batch.sample_count)
        return {"mean_iou": np.nan_to_num(means), "sequence_count": ~np.isnan(means)}

    def compute_values(self, sums: Values) -> Values:
        means = divide_or_default(sums["mean_iou"], sums["sequence_count"])
        return {"Jaccard": means[..., 0], "Jaccard2014": means[..., 1]}


def _compute_class_iou(keys: IntArray, instances: Segments, detections: Segments) -> FloatArray:
    """Return the IoU of the frames of each ``sample_class_key`` in ``keys``."""

    def sum_by_key(segments: Segments, frame_counts: IntArray) -> FloatArray:
        key_indices = np.searchsorted(keys, segments.sample_class_key)
        return sum_by_group(key_indices, frame_counts, len(keys))

    gt_runs, pred_runs = instances.merge_overlapping(), detections.merge_overlapping()
    gt_indices, pred_indices = find_overlapping_pairs(gt_runs, pred_runs, same_class=True)
    common_frames = gt_runs[gt_indices].count_common_frames(pred_runs[pred_indices])
    intersection = sum_by_key(gt_runs[gt_indices], common_frames)
    total = sum_by_key(gt_runs, gt_runs.frame_count) + sum_by_key(pred_runs, pred_runs.frame_count)
    return intersection / np.maximum(total - intersection, 1)
