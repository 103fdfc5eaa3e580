"""The batch that action metrics receive."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...utils.array_types import AnyArray, IntArray
from ...utils.interfaces import Batch, NoticeCounts
from ..core.segments import Segments, rasterize_segments
from .structures import FrameScores, GroundTruth, Prediction


@dataclass(frozen=True)
class ActionBatch(Batch):
    """Some sequences. The properties derive what the files do not contain directly.

    Attributes:
        ground_truth: As read.
        prediction: One fold's output, as read.
    """

    ground_truth: GroundTruth
    prediction: Prediction

    @property
    def sample_count(self) -> int:
        return len(self.ground_truth.sequence_lengths)

    @property
    def instances(self) -> Segments:
        return self.ground_truth.instances

    @cached_property
    def detections(self) -> Segments:
        """The predicted segments, or else the runs of ``pred_labels`` without background."""
        detections = self.prediction.detections
        return self.pred_labels.drop_background() if detections is None else detections

    @property
    def scores(self) -> FrameScores:
        assert self.prediction.scores is not None
        return self.prediction.scores

    @cached_property
    def pred_labels(self) -> Segments:
        """The runs of the labels, or else of the scores' argmax, padded to the last instance."""
        labels = self.prediction.labels
        labels = self.scores.argmax_labels if labels is None else labels
        lengths = labels.compute_sequence_lengths(self.sample_count)
        if (lengths >= self.ground_truth.sequence_lengths).all():
            return labels
        return rasterize_segments(labels, np.maximum(lengths, self.ground_truth.sequence_lengths))

    @cached_property
    def gt_labels(self) -> Segments:
        """The runs of the true labels, including background."""
        if self.ground_truth.labels is not None:
            return self.ground_truth.labels
        lengths = self.pred_labels.compute_sequence_lengths(self.sample_count)
        return rasterize_segments(self.instances, lengths)

    @property
    def is_in_seconds(self) -> bool:
        """Whether the segments are in seconds, and the detections have confidences."""
        detections = self.prediction.detections
        return detections is not None and "confidence" in detections.columns

    @property
    def has_text_class_ids(self) -> bool:
        """Whether the class indices are valid only within this batch."""
        return self.ground_truth.class_names is not None and not self.ground_truth.has_fixed_classes

    def has_inputs(self, required_inputs: frozenset[str]) -> bool:
        has_scores = self.prediction.scores is not None
        action_points = self.instances.columns.get("action_point")
        has_input = {
            "segments": not self.is_in_seconds,
            "action_points": action_points is not None and (action_points >= 0).all(),
            "labels": has_scores or self.prediction.labels is not None,
            "scores": has_scores,
            "scored_starts": has_scores or self.is_in_seconds,
            "scored_segments": self.is_in_seconds,
        }
        return all(has_input.get(name, True) for name in required_inputs)

    def get_class_ids(self) -> AnyArray:
        if self.has_text_class_ids:
            return np.array(["", *self.prediction.class_names])
        parts = self.instances, self.prediction.detections, self.prediction.labels
        max_ids = [int(part.class_index.max(initial=0)) for part in parts if part is not None]
        if self.prediction.scores is not None:
            max_ids.append(self.scores.matrix.shape[1] - 1)
        return np.arange(max(*max_ids, len(self.prediction.class_names)) + 1)

    def count_notices(self) -> Iterator[NoticeCounts]:
        if self.is_in_seconds:
            sample_indices = self.detections.sample_index
            is_empty = self.detections.end <= self.detections.start
            yield NoticeCounts(
                "{count:detection} with end <= start, which can overlap nothing, in {samples}",
                np.bincount(sample_indices[is_empty], minlength=self.sample_count),
            )
        if self.prediction.labels is None:
            return
        lengths = self.prediction.labels.compute_sequence_lengths(self.sample_count)
        yield NoticeCounts(
            "padded {count:label list} with background up to the last instance: {samples}",
            lengths < self.ground_truth.sequence_lengths,
        )
        if self.prediction.scores is not None:
            yield NoticeCounts(
                "labels and scores differ in their frame counts in {count:sequence}: {samples}",
                lengths != self.scores.sequence_lengths,
            )
        if self.ground_truth.labels is not None:
            yield NoticeCounts(
                "{count:prediction} longer than the ground truth; frame metrics ignore the "
                "excess frames, and runs keep them: {samples}",
                lengths > self.ground_truth.sequence_lengths,
            )

    def get_sample_arrays(self, sample_index: int) -> tuple[Any, Any]:
        instances = self.instances.select_sample(sample_index)
        if self.is_in_seconds:
            detections = self.detections.select_sample(sample_index)
            confidences = {"scores": detections.columns["confidence"]}
            return self._build_dict(detections) | confidences, self._build_dict(instances)
        if self.ground_truth.labels is not None:
            return (
                self._label_names[_decode_runs(self.pred_labels, sample_index)],
                self._label_names[_decode_runs(self.gt_labels, sample_index)],
            )
        prediction = {}
        if self.prediction.detections is not None:
            prediction["bounds"] = _stack_bounds(self.detections.select_sample(sample_index))
        if self.prediction.labels is not None:
            prediction["frames"] = _decode_runs(self.prediction.labels, sample_index)
        if self.prediction.scores is not None:
            start, stop = self.scores.offsets[sample_index : sample_index + 2]
            prediction["scores"] = self.scores.matrix[start:stop].copy()
        if self.ground_truth.target_runs is None:
            action_points = instances.columns["action_point"]
            return prediction, np.column_stack([_stack_bounds(instances), action_points])
        target = np.zeros(prediction["scores"].shape, bool)
        runs = self.ground_truth.target_runs.select_sample(sample_index)
        for column, start, end in _stack_bounds(runs).tolist():
            target[start : end + 1, column] = True
        return prediction["scores"], target

    @cached_property
    def _label_names(self) -> AnyArray:
        """By class index, with further background names at the negative indices."""
        first_name, *other_names = self.ground_truth.background_names or [""]
        return np.array([first_name, *self.prediction.class_names, *reversed(other_names)])

    def _build_dict(self, segments: Segments) -> dict[str, AnyArray]:
        times = np.column_stack([segments.start, segments.end])
        return {"segments": times, "labels": self._label_names[segments.class_index]}


def _stack_bounds(segments: Segments) -> IntArray:
    return np.column_stack([segments.class_index, segments.start, segments.end])


def _decode_runs(labels: Segments, sample_index: int) -> IntArray:
    runs = labels.select_sample(sample_index)
    return np.repeat(runs.class_index, runs.frame_count)
