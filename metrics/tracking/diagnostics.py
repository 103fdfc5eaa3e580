"""The ``pred_*`` options, the hypotheses that they test, and the sanity metric."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
from msgspec import Meta

from ...utils.array_types import FloatArray, IntArray
from ...utils.datasets import NO_FOLD, DatasetInfo
from ...utils.errors import format_truncated_list
from ...utils.interfaces import Diagnostics, Findings, Hypothesis, MethodScores
from ...utils.statistics import CLASS_INDEX, SAMPLE_INDEX, Statistics, Table
from ..core.boxes import BoxFormat
from ..core.shapes import BoxShapes
from ..parsers import box_options
from .batch import TrackingBatch
from .metrics.box_similarity import compute_box_giou
from .structures import Detections, GroundTruth, Notices

type _SideLength = Annotated[float, Meta(gt=0, le=10**9)]

BOX_OPTIONS = (*box_options.BOX_LAYOUT_OPTIONS, "pred_image_size")
"""The options that ``PredictionOptions.convert_shapes`` applies."""
_NORMALIZED_BOXES = (
    "every box is within 2 pixels of the image origin, so the coordinates appear to be normalized "
    "to [0, 1]. If so, add `pred_image_size: [width, height]` to the method's entry"
)


class PredictionOptions(box_options.BoxOptions, frozen=True):
    """Boxes are normalized by ``pred_image_size``, or by each sequence's own size under
    ``pred_normalized``."""

    pred_frame_offset: box_options.IdOffset = 0
    pred_image_size: tuple[_SideLength, _SideLength] | None = None

    @np.errstate(over="ignore", invalid="ignore")
    def convert_shapes(self, boxes: BoxShapes, image_sizes: FloatArray | None = None) -> BoxShapes:
        """Convert 2D boxes to their format's convention. ``image_sizes`` is (box_count, 2)."""
        if image_sizes is None and self.pred_image_size:
            image_sizes = np.array(self.pred_image_size)
        if image_sizes is None and not self.changes_box_layout:
            return boxes
        box_format: BoxFormat = "xywh" if boxes.has_side_lengths else "xyxy"
        converted = self.convert_boxes(boxes.coordinates.T, box_format, box_format, image_sizes)
        return BoxShapes(np.ascontiguousarray(converted.T), boxes.has_side_lengths)


def detect_normalized_boxes(predictions: Detections, ground_truth: GroundTruth) -> Notices:
    """Flag the sequences whose boxes look normalized: no hypothesis can without an image size."""

    def count_right_of(detections: Detections, min_x: float) -> IntArray:
        sample_indices = detections.sample_indices[detections.shapes.coordinates[0] > min_x]
        return np.bincount(sample_indices, minlength=len(ground_truth.samples))

    is_tiny = (count_right_of(predictions, -np.inf) > 0) & (count_right_of(predictions, 2) == 0)
    if is_tiny.any():
        is_large_box = (abs(predictions.shapes.coordinates) > 2).any(axis=0)
        is_tiny[predictions.sample_indices[is_large_box]] = False
        is_tiny &= count_right_of(ground_truth.detections, 20) > 0
    return {_NORMALIZED_BOXES: is_tiny}


class TrackingDiagnostics(Diagnostics[TrackingBatch]):
    """The sanity score is the fraction of the targets that have a similar prediction."""

    def compute_statistics(self, batch: TrackingBatch) -> Statistics:
        # A GIoU of 0.5 has the similarity 0.75.
        threshold = 0.75 if batch.ground_truth.similarity is compute_box_giou else 0.5
        is_recalled = np.zeros(len(batch.gt_index), bool)
        is_recalled[batch.pairs.gt_rows[batch.pairs.similarities >= threshold]] = True
        recalled_units = batch.unit_by_frame[batch.gt_index.frame_indices[is_recalled]]
        counts = batch.build_table(
            recalled_count=batch.sum_by_unit(recalled_units),
            gt_count=batch.gt_counts,
            pred_count=batch.pred_counts,
        )
        is_covered = batch.prediction.is_covered
        uncovered = np.zeros(0, np.int64) if is_covered is None else np.flatnonzero(~is_covered)
        return {"counts": counts, "uncovered": {SAMPLE_INDEX: uncovered}}

    def compute_findings(self, method: MethodScores) -> Findings:
        statistics = method.statistics[NO_FOLD][self.statistics_name]
        counts = statistics["counts"]
        findings = Findings(notices=list(_describe_empty_classes(counts, method.dataset)))
        if gt_count := counts["gt_count"].sum():
            findings.sanity_score = float(counts["recalled_count"].sum() / gt_count)
        if uncovered_count := len(statistics["uncovered"][SAMPLE_INDEX]):
            sample_count = len(method.dataset.samples)
            findings.coverage = sample_count - uncovered_count, sample_count
        return findings

    def list_hypotheses(self, reader: object) -> list[Hypothesis]:
        return [
            *box_options.BOX_HYPOTHESES,
            Hypothesis("frame numbers appear to be too low by 1", {"pred_frame_offset": 1}),
            Hypothesis("frame numbers appear to be too high by 1", {"pred_frame_offset": -1}),
            *box_options.CLASS_OFFSET_HYPOTHESES,
        ]


def _describe_empty_classes(counts: Table, dataset: DatasetInfo) -> Iterator[str]:
    groups = np.array([sample.group for sample in dataset.samples])
    is_nonempty = counts["gt_count"] + counts["pred_count"] > 0
    for group, classes in (dataset.parts or {"": dataset.classes}).items():
        present = set(counts[CLASS_INDEX][is_nonempty & (groups == group)[counts[SAMPLE_INDEX]]])
        averaged = classes.get_overall_group().class_indices
        empty_names = [classes.names[index] for index in averaged if index not in present]
        if empty_names and len(averaged) > 1 and group in groups:
            notice = (
                f"neither the ground truth nor the prediction has any "
                f"{format_truncated_list(empty_names)}, but the class average includes empty "
                "classes, as published tables do; the option `classes` can exclude them"
            )
            yield f"{group}: {notice}" if group else notice


DIAGNOSTICS = TrackingDiagnostics()
