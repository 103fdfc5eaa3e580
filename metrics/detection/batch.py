"""The input of every detection metric."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...utils.array_types import AnyArray, BoolArray, FloatArray, IntArray
from ...utils.interfaces import Batch, BatchParts, NoticeCounts
from ..core.arrays import factorize_columns, find_group_offsets
from ..core.boxes import convert_box_format
from ..core.geometry import BoxGeometry, CandidatePairs, Geometry, MaskGeometry
from . import structures
from .structures import Annotations, BoxRules, Detections, GroundTruth, Instances, Prediction

_ANNOTATION_COST = 10
"""An annotation takes as much time and memory as this many detections, whose cost is 1."""
_PART_COST = 100_000
"""The temporary arrays of a part this small reuse freed memory, instead of faulting in pages."""


@dataclass(frozen=True)
class DetectionBatch[GtType: Annotations = Annotations, PredType: Detections = Detections](Batch):
    """The annotations and detections of some images.

    Attributes:
        ground_truth: One row per annotation.
        prediction: One row per detection.
        class_names: By class index.
        rules: The box format, and the meaning of ``ground_truth.is_ignored``.
        dropped_counts: For each image, the detections that were dropped for an unknown class.
        class_ids: For open classes, the id of each class index.
        needs_sanity_score: As in ``GroundTruth``.
    """

    ground_truth: GtType
    prediction: PredType
    class_names: Sequence[str]
    rules: BoxRules
    dropped_counts: IntArray
    class_ids: AnyArray | None = None
    needs_sanity_score: bool = False

    @property
    def sample_count(self) -> int:
        return len(self.dropped_counts)

    @property
    def has_geometry(self) -> bool:
        """False for center-based boxes, which may be rotated or 3D and need a ``Criterion``."""
        return self.rules.box_format != "cxcywh"

    @cached_property
    def gt_geometry(self) -> Geometry:
        return self._create_geometry(self.ground_truth)

    @cached_property
    def pred_geometry(self) -> Geometry:
        return self._create_geometry(self.prediction)

    def compute_group_keys(self, instances: Instances) -> IntArray:
        """Return an integer per row that identifies its image and class, and sorts by image."""
        keys: IntArray = instances.sample_indices * len(self.class_names) + instances.class_indices
        return keys

    def count_by_sample(self, instances: Instances, rows: BoolArray | None = None) -> IntArray:
        sample_indices = instances.sample_indices
        selected = sample_indices if rows is None else sample_indices[rows]
        return np.bincount(selected, minlength=self.sample_count)

    def find_pairs(
        self, order: IntArray, min_similarity: float, across_classes: bool = False
    ) -> CandidatePairs:
        """Pair detections with the overlapping annotations of their image and class.

        Args:
            order: The indices of the detections to pair, usually in rank order.
            min_similarity: Less similar pairs are omitted.
            across_classes: Whether the two may differ in class.

        Returns:
            Pairs whose ``pred_indices`` index ``order``.
        """
        gt_groups, pred_groups = (
            instances.sample_indices if across_classes else self.compute_group_keys(instances)
            for instances in (self.ground_truth, self.prediction)
        )
        is_crowd = self.ground_truth.is_ignored & (self.rules.ignore_key == "iscrowd")
        gt, pred, blocks = self.gt_geometry, self.pred_geometry, []
        groups = gt_groups, pred_groups[order]
        with np.errstate(over="ignore", invalid="ignore"):  # An overflowing box overlaps nothing.
            for gt_indices, ranks in gt.iter_candidates(pred, order, groups, self.sample_count):
                indices = gt_indices, order[ranks]
                rows, similarities = gt.compute_similarity(pred, indices, is_crowd, min_similarity)
                pairs = CandidatePairs(ranks[rows], gt_indices[rows], similarities)
                blocks.append(pairs.take_rows(similarities >= min_similarity))
        return CandidatePairs.concatenate_parts(blocks)

    def get_class_ids(self) -> AnyArray | None:
        return self.class_ids

    def get_sample_arrays(self, sample_index: int) -> tuple[dict[str, Any], dict[str, Any]]:
        gt_rows, pred_rows = (rows[sample_index] for rows in self._rows_by_sample)
        gt, pred = self.ground_truth.take_rows(gt_rows), self.prediction.take_rows(pred_rows)
        gt_arrays = self._convert_instances(gt)
        if isinstance(gt, structures.KittiAnnotations):
            gt_arrays |= {"truncations": gt.truncations, "occlusions": gt.occlusions}
        else:
            gt_arrays[self.rules.ignore_key] = gt.is_ignored
        if gt.areas is not None:
            gt_arrays["area"] = gt.areas
        return self._convert_instances(pred) | {"scores": pred.confidences}, gt_arrays

    def count_notices(self) -> Iterator[NoticeCounts]:
        if self.rules.box_format == "xywh":
            problem = "with a negative width or height; such a box overlaps nothing"
            for noun, instances in (("object", self.ground_truth), ("detection", self.prediction)):
                is_negative = (instances.boxes[:, 2] < 0) | (instances.boxes[:, 3] < 0)
                counts = self.count_by_sample(instances, is_negative)
                yield NoticeCounts(f"{{count:{noun}}} {problem}", counts, noun == "object")
        template = "dropped {count:detection} of a class that is not listed"
        yield NoticeCounts(template, self.dropped_counts)

    def split_samples(self, worker_count: int) -> BatchParts | None:
        cost = len(self.prediction) + _ANNOTATION_COST * len(self.ground_truth)
        part_count = cost // _PART_COST
        if part_count > worker_count:
            part_count -= part_count % worker_count
        if min(part_count, self.sample_count) < 2:
            return None
        part_size = -(-self.sample_count // part_count)
        starts = range(0, self.sample_count, part_size)
        sample_ranges = [range(self.sample_count)[start : start + part_size] for start in starts]
        gt_rows, pred_rows = self._split_rows(part_size)

        def build_part(index: int) -> DetectionBatch:
            start = starts[index]
            gt = self.ground_truth.take_rows(gt_rows[index])
            pred = self.prediction.take_rows(pred_rows[index])
            return replace(
                self,
                ground_truth=replace(gt, sample_indices=gt.sample_indices - start),
                prediction=replace(pred, sample_indices=pred.sample_indices - start),
                dropped_counts=self.dropped_counts[start : start + part_size],
            )

        return BatchParts(sample_ranges, build_part, holds_gil=self.prediction.masks is not None)

    @cached_property
    def _rows_by_sample(self) -> list[list[IntArray]]:
        return self._split_rows(1)

    def _split_rows(self, part_size: int) -> list[list[IntArray]]:
        """Return the annotation rows and the detection rows of every ``part_size`` images."""
        part_count, rows = -(-self.sample_count // part_size), []
        for instances in (self.ground_truth, self.prediction):
            # A stable sort of narrow integers is a radix sort.
            parts = (instances.sample_indices // part_size).astype(np.min_scalar_type(part_count))
            order = np.argsort(parts, kind="stable")
            rows.append(np.split(order, find_group_offsets(parts[order], part_count)[1:-1]))
        return rows

    def _create_geometry(self, instances: Instances) -> Geometry:
        if instances.masks is not None:
            return MaskGeometry(instances.masks)
        if self.rules.box_format == "cxcywh":
            raise ValueError("center-based boxes have no geometry; check has_geometry")
        with np.errstate(over="ignore", invalid="ignore"):
            return BoxGeometry(instances.boxes, self.rules.box_format)

    def _convert_instances(self, instances: Instances) -> dict[str, Any]:
        indices = instances.class_indices
        boxes: FloatArray = instances.boxes
        if self.rules.box_format == "xywh":
            boxes = convert_box_format(boxes, "xywh", "xyxy")
        labels = indices if self.class_ids is None else self.class_ids[indices]
        arrays = {"labels": labels, "boxes": boxes}
        if isinstance(instances, structures.KittiInstances):
            arrays["labels"] = instances.type_names.astype(str)
            arrays |= {"alphas": instances.alphas, "cuboids": instances.cuboids}
        if instances.masks is not None:
            pixels = [instances.masks.to_pixels(index) for index in range(len(instances))]
            arrays["masks"] = np.stack(pixels) if pixels else np.zeros((0, 0, 0), bool)
        return arrays


def build_batch(ground_truth: GroundTruth, prediction: Prediction) -> DetectionBatch:
    """Drop the annotations of skipped classes, and number open classes."""
    gt, pred = ground_truth.annotations, prediction.detections
    if prediction.skipped_classes:
        gt = gt.take_rows(~np.isin(gt.class_indices, prediction.skipped_classes))
    class_names, class_ids = ground_truth.class_names, None
    if class_names is None:
        indices, class_ids = factorize_columns([gt.class_indices, pred.class_indices])
        gt, pred = replace(gt, class_indices=indices[0]), replace(pred, class_indices=indices[1])
        class_names = list(map(str, class_ids.tolist()))
    sample_count = len(ground_truth.sample_indices)
    dropped_counts = np.bincount(prediction.dropped_sample_indices, minlength=sample_count)
    rules, needs_sanity = ground_truth.rules, ground_truth.needs_sanity_score
    return DetectionBatch(gt, pred, class_names, rules, dropped_counts, class_ids, needs_sanity)
