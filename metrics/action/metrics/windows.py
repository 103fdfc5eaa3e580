"""Metrics of the frame at which a detection is emitted, which is its start."""

from copy import replace
from typing import Annotated

import numpy as np
from msgspec import Meta

from ....utils.datasets import DatasetInfo
from ....utils.results import CurveSpec, ValueSpec
from ....utils.scores import Values
from ....utils.statistics import Table
from ...core.arrays import divide_or_default
from ...core.matching import match_greedily
from ...core.segments import Segments, build_time_keys, find_overlapping_pairs
from ..batch import ActionBatch
from ..structures import MAX_FRAMES
from .base import F1Metric, PooledMetric, build_f1_terms

type _FrameCount = Annotated[int, Meta(ge=0, le=MAX_FRAMES)]


class _WindowF1(F1Metric, frozen=True):
    """Matches each detection with the first unmatched instance whose window contains its start."""

    def build_windows(self, instances: Segments) -> Segments:
        raise NotImplementedError

    def declare_outputs(self, dataset: DatasetInfo) -> list[ValueSpec]:
        return self.declare_f1_values(headline=True)

    def compute_terms(self, batch: ActionBatch) -> Table:
        starts = replace(batch.detections, end=batch.detections.start)
        windows = self.build_windows(batch.instances)
        windows = windows[windows.end >= windows.start]
        pred_indices, gt_indices = find_overlapping_pairs(starts, windows, same_class=True)
        is_match = match_greedily(pred_indices, gt_indices, None) != 0
        match_terms = starts[pred_indices].build_table(true_positives=is_match)
        return build_f1_terms(batch.instances, batch.detections, match_terms)


class ActionF1(_WindowF1, frozen=True):
    """Action-based F1 (Bloom et al., G3D)."""

    required_inputs = frozenset({"segments"})
    prefix = "Action"

    start_tolerance: _FrameCount = 4

    def build_windows(self, instances: Segments) -> Segments:
        starts, tolerance = instances.start, self.start_tolerance
        return replace(instances, start=starts - tolerance, end=starts + tolerance)


class LatencyF1(_WindowF1, frozen=True):
    """Latency-aware F1 (Fothergill et al.; Nowozin and Shotton)."""

    required_inputs = frozenset({"action_points"})
    prefix = "Latency"

    latency_delta: _FrameCount = 10
    latency_from_start: bool = True

    def build_windows(self, instances: Segments) -> Segments:
        action_points = instances.columns["action_point"]
        starts = instances.start if self.latency_from_start else action_points - self.latency_delta
        return replace(instances, start=starts, end=action_points + self.latency_delta)


class PointF1(PooledMetric, frozen=True):
    """F1 of the first detection in each instance, at each frame up to its action point."""

    required_inputs = frozenset({"action_points"})
    has_class_scores = False

    point_frames: Annotated[int, Meta(ge=0, le=1000)] = 20

    def declare_outputs(self, dataset: DatasetInfo) -> list[CurveSpec]:
        x_label, x_range = "Frames from the action point", (-float(self.point_frames), 0.0)
        return [CurveSpec("Point_F1", y_label="F1", x_label=x_label, x=x_range)]

    def compute_terms(self, batch: ActionBatch) -> Table:
        instances, detections = batch.instances, batch.detections
        next_indices = np.searchsorted(
            build_time_keys(detections.sample_index, detections.start),
            build_time_keys(instances.sample_index, instances.start),
        )
        # An instance after the last detection gets a sentinel that has no class.
        pred_keys = np.append(detections.sample_class_key, -1)[next_indices]
        pred_starts = np.append(detections.start, 0)[next_indices]
        frames = instances.columns["action_point"][:, None] + np.arange(-self.point_frames, 1)
        is_same_class = pred_keys == instances.sample_class_key
        return instances.build_table(
            started_count=instances.start[:, None] <= frames,
            correct_count=is_same_class[:, None] & (pred_starts[:, None] <= frames),
        )

    def compute_values(self, sums: Values) -> Values:
        correct_count, started_count = sums["correct_count"], sums["started_count"]
        return {"Point_F1": divide_or_default(2 * correct_count, correct_count + started_count)}
