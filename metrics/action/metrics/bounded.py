"""Bounded detection: online (Mocaër, Anquetil and Kulpa 2023) and offline (Li et al. 2016)."""

import numpy as np

from ....utils.array_types import BoolArray, FloatArray, IntArray
from ....utils.datasets import DatasetInfo
from ....utils.results import CurveSpec, ValueSpec, declare_percent
from ....utils.scores import Values
from ....utils.statistics import Table
from ...core.arrays import divide_or_default
from ...core.matching import select_best_pairs
from ...core.segments import Segments, find_overlapping_pairs
from ..batch import ActionBatch
from . import base
from .base import Fraction, Thresholds, build_f1_terms, format_key, mark_first_candidates

_OFFLINE_HEADLINE = 0.6  # The overlap α of BOffD's headline.


class _BoundedDetection(base.F1Metric, frozen=True):
    required_inputs = frozenset({"segments"})

    overlaps: Thresholds[Fraction] = base.DEFAULT_OVERLAPS

    def compute_overlap(self, detections: Segments, instances: Segments) -> FloatArray:
        return detections.compute_frame_iou(instances)

    def find_matches(
        self, batch: ActionBatch, can_correct: bool
    ) -> tuple[IntArray, IntArray, BoolArray]:
        """Return detection indices, their best instances, and whether they match at each α."""
        detections, instances = batch.detections, batch.instances
        pred_indices, gt_indices = find_overlapping_pairs(detections, instances, same_class=False)
        overlaps = self.compute_overlap(detections[pred_indices], instances[gt_indices])
        best_pairs = select_best_pairs(pred_indices, gt_indices, overlaps)
        pred_indices, gt_indices = pred_indices[best_pairs], gt_indices[best_pairs]
        is_same_class = detections.class_index[pred_indices] == instances.class_index[gt_indices]
        is_correct = is_same_class[:, None] & (overlaps[best_pairs, None] > np.array(self.overlaps))
        # Without correction, a false positive also consumes its instance.
        is_candidate = is_correct if can_correct else np.ones((len(best_pairs), 1), bool)
        is_match = is_correct & mark_first_candidates(gt_indices, is_candidate)
        return pred_indices, gt_indices, is_match

    def _declare_curve(self) -> CurveSpec:
        key, x_points = f"{self.prefix}_F1", tuple(sorted(self.overlaps))
        return CurveSpec(key, y_label=f"{self.prefix} F1", x_label="Overlap α", x_points=x_points)

    def _add_f1_values(self, sums: Values, other_values: Values) -> Values:
        values = {**super().compute_values(sums), **other_values}
        curve = values[f"{self.prefix}_F1"][..., np.argsort(self.overlaps)]
        return base.split_thresholds(values, self.overlaps) | {f"{self.prefix}_F1": curve}


class BoundedOnline(_BoundedDetection, frozen=True):
    """BOD, and NTtoD: the fraction of an instance that has elapsed when it is detected."""

    prefix = "BOD"

    can_correct: bool = False

    def declare_outputs(self, dataset: DatasetInfo) -> list[ValueSpec | CurveSpec]:
        specs = []
        for overlap in self.overlaps:
            is_headline, delay_key = overlap == self.overlaps[0], format_key("NTtoD", overlap)
            specs += self.declare_f1_values(overlap, headline=is_headline)
            specs.append(declare_percent(delay_key, better="lower", headline=is_headline))
        return [*specs, self._declare_curve()]

    def compute_overlap(self, detections: Segments, instances: Segments) -> FloatArray:
        """Return the IoU of the frames from the detection's start onward."""
        union = np.maximum(detections.end, instances.end) - detections.start + 1
        return np.asarray(detections.count_common_frames(instances) / union)

    def compute_terms(self, batch: ActionBatch) -> Table:
        pred_indices, gt_indices, is_match = self.find_matches(batch, self.can_correct)
        detections, instances = batch.detections[pred_indices], batch.instances[gt_indices]
        delays = np.maximum(detections.start - instances.start, 0) / instances.frame_count
        terms = detections.build_table(true_positives=is_match, delay=is_match * delays[:, None])
        return build_f1_terms(batch.instances, batch.detections, terms)

    def compute_values(self, sums: Values) -> Values:
        mean_delay = divide_or_default(sums["delay"], sums["true_positives"])
        return self._add_f1_values(sums, {"NTtoD": mean_delay})


class BoundedOffline(_BoundedDetection, frozen=True):
    """BOffD, and the localization scores of starts (SL) and ends (EL)."""

    prefix = "BOffD"

    def declare_outputs(self, dataset: DatasetInfo) -> list[ValueSpec | CurveSpec]:
        headline = _OFFLINE_HEADLINE if _OFFLINE_HEADLINE in self.overlaps else self.overlaps[0]
        specs = []
        for overlap in self.overlaps:
            specs += self.declare_f1_values(overlap, headline=overlap == headline)
            specs += [declare_percent(format_key(key, overlap)) for key in ("SL", "EL")]
        return [*specs, self._declare_curve()]

    def compute_terms(self, batch: ActionBatch) -> Table:
        pred_indices, gt_indices, is_match = self.find_matches(batch, can_correct=True)
        detections, instances = batch.detections[pred_indices], batch.instances[gt_indices]
        durations = np.maximum(instances.end - instances.start, 1)
        terms = detections.build_table(
            true_positives=is_match,
            SL=is_match * np.exp(-abs(detections.start - instances.start) / durations)[:, None],
            EL=is_match * np.exp(-abs(detections.end - instances.end) / durations)[:, None],
        )
        return build_f1_terms(batch.instances, batch.detections, terms)

    def compute_values(self, sums: Values) -> Values:
        outcome_count = (sums["pred_count"] + sums["gt_count"])[..., None] - sums["true_positives"]
        localization = {key: divide_or_default(sums[key], outcome_count) for key in ("SL", "EL")}
        return self._add_f1_values(sums, localization)
