"""True positives, false positives and false negatives as boxes for the report.

One greedy matching approximates every protocol.
"""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from ...utils import visualizations
from ...utils.array_types import FloatArray
from ...utils.datasets import Sample
from ...utils.errors import InputError
from ...utils.visualizations import Box, BoxOverlay, Visualization
from ..core.average_precision import argsort_by_confidence, rank_within_groups
from ..core.boxes import convert_box_format
from ..core.geometry import CandidatePairs
from ..core.matching import iter_group_pairs
from .batch import DetectionBatch
from .formats.base import DetectionReader
from .metrics.criteria import Criterion, project_to_bev
from .metrics.kitti_matching import KittiBatch, find_overlaps
from .metrics.kitti_rules import LEVELS, get_iou_thresholds
from .metrics.options import DEFAULT_CONFIDENCE, DEFAULT_IOU, MinOverlap, get_class_thresholds
from .structures import NO_CLASS, Annotations, Detections, KittiAnnotations

_LEGEND = {
    "true positive": visualizations.TRUE_POSITIVE_COLOR,
    "false positive": visualizations.FALSE_POSITIVE_COLOR,
    "false negative": visualizations.FALSE_NEGATIVE_COLOR,
    "ignored": visualizations.IGNORED_COLOR,
}
_TP_COLOR, _FP_COLOR, _FN_COLOR, _IGNORED_COLOR = _LEGEND.values()
_COLOR_PRIORITY = (_FN_COLOR, _FP_COLOR, _TP_COLOR, _IGNORED_COLOR)
"""Errors come first, because the report may truncate the list of boxes."""

type _Candidates = tuple[Annotations, Detections, CandidatePairs, str]
"""Instances with xyxy boxes, the pairs that may match, and a description of the criterion."""


@np.errstate(over="ignore", invalid="ignore")
def visualize_samples(
    batch: DetectionBatch, samples: Sequence[Sample], reader: Any
) -> list[Visualization]:
    options = reader.dataset.options
    batch = _keep_confident_detections(batch, options.get("confidence", DEFAULT_CONFIDENCE))
    if isinstance(batch.ground_truth, KittiAnnotations):
        candidates = _pair_kitti(cast(KittiBatch, batch), options.get("min_overlap", {}))
    elif not batch.has_geometry:
        candidates = _pair_by_criterion(batch, options)
    else:
        candidates = _pair_by_iou(batch, options.get("operating_overlap", DEFAULT_IOU))
    gt, pred, pairs, description = candidates
    caption = f"The most confident detections, matched {description}"
    batch = replace(batch, ground_truth=gt, prediction=pred)
    overlays: list[Visualization] = []
    for sample, boxes in zip(samples, _build_boxes(batch, pairs), strict=True):
        size, image_path = (1.0, 1.0) if batch.rules.is_normalized else None, ""
        if isinstance(reader, DetectionReader):
            index = reader.sample_index_by_name[sample.name]
            image_path = _find_image_file(reader, index)
            if reader.image_sizes is not None and (reader.image_sizes[index] > 0).all():
                size = float(reader.image_sizes[index, 0]), float(reader.image_sizes[index, 1])
        overlays.append(BoxOverlay(boxes, _LEGEND, size, image_path, caption))
    return overlays


def _keep_confident_detections(batch: DetectionBatch, min_confidence: float) -> DetectionBatch:
    """Rank the detections, and keep at least as many per image as there are annotations."""
    gt, pred = batch.ground_truth, batch.prediction
    pred = pred.take_rows(pred.class_indices != NO_CLASS)
    pred = pred.take_rows(argsort_by_confidence(pred.sample_indices, pred.confidences))
    gt_counts = batch.count_by_sample(gt, gt.class_indices != NO_CLASS)
    is_top_ranked = rank_within_groups(pred.sample_indices) < gt_counts[pred.sample_indices]
    is_kept = is_top_ranked | (pred.confidences >= min_confidence)
    return replace(batch, prediction=pred.take_rows(is_kept))


def _pair_by_iou(batch: DetectionBatch, min_iou: float) -> _Candidates:
    gt, pred = batch.ground_truth, batch.prediction
    if batch.rules.box_format == "xywh":
        gt = replace(gt, boxes=convert_box_format(gt.boxes, "xywh", "xyxy"))
        pred = replace(pred, boxes=convert_box_format(pred.boxes, "xywh", "xyxy"))
    pairs = batch.find_pairs(np.arange(len(pred)), min_iou)
    return gt, pred, pairs, f"at IoU {min_iou:g}"


def _pair_kitti(batch: KittiBatch, min_overlap: MinOverlap) -> _Candidates:
    gt, pred = batch.ground_truth, batch.prediction
    is_counted = LEVELS["hard"].select_objects(gt.boxes, gt.occlusions, gt.truncations)
    is_ignored = ~is_counted | (gt.class_indices == NO_CLASS)
    class_indices = np.maximum(gt.class_indices, gt.neighbor_class_indices)
    gt = replace(gt, class_indices=class_indices, is_ignored=is_ignored)
    gt = gt.take_rows(class_indices != NO_CLASS)
    thresholds = get_iou_thresholds(min_overlap, batch.class_names)
    (pairs_2d, _, pairs_3d), _ = find_overlaps(gt, pred, thresholds.min())
    has_3d_boxes = (pred.cuboids[:, :3] > 0).all(axis=1).any()
    pairs, view = (pairs_3d, "3D") if has_3d_boxes else (pairs_2d, "2D")
    gt_classes = gt.class_indices[pairs.gt_indices]
    is_same_class = gt_classes == pred.class_indices[pairs.pred_indices]
    pairs = pairs.take_rows(is_same_class & (pairs.similarities > thresholds[gt_classes]))
    return gt, pred, pairs, f"in {view}, level hard"


def _pair_by_criterion(batch: DetectionBatch, options: Mapping[str, Any]) -> _Candidates:
    gt, pred = batch.ground_truth, batch.prediction
    criterion = Criterion(options.get("criterion", "iou"))
    thresholds = get_class_thresholds(options.get("thresholds", DEFAULT_IOU), batch.class_names)
    blocks = []
    for gt_indices, pred_indices in iter_group_pairs(*map(batch.compute_group_keys, (gt, pred))):
        values = criterion.compute_values(gt.boxes, gt_indices, pred.boxes, pred_indices)
        pairs = CandidatePairs(pred_indices, gt_indices, criterion.sign * values)
        min_similarities = criterion.sign * thresholds[gt.class_indices[gt_indices]]
        blocks.append(pairs.take_rows(pairs.similarities > min_similarities))
    gt = replace(gt, boxes=_compute_bev_corners(gt.boxes, thresholds[gt.class_indices]))
    pred = replace(pred, boxes=_compute_bev_corners(pred.boxes, thresholds[pred.class_indices]))
    return gt, pred, CandidatePairs.concatenate_parts(blocks), f"by {criterion.name}"


def _compute_bev_corners(boxes: FloatArray, point_sizes: FloatArray) -> FloatArray:
    """Return the axis-aligned bounds in the bird's-eye view. A point is drawn as a square."""
    if not len(boxes):
        return np.zeros((0, 4))
    if boxes.shape[1] not in (4, 5, 7):
        boxes = np.column_stack([boxes[:, :2], point_sizes, point_sizes])
    x, y, w, h, angle = project_to_bev(boxes).T
    cos, sin = np.abs(np.cos(angle)), np.abs(np.sin(angle))
    bounds = np.column_stack([x, y, w * cos + h * sin, w * sin + h * cos])
    return convert_box_format(bounds, "cxcywh", "xyxy")


def _build_boxes(batch: DetectionBatch, pairs: CandidatePairs) -> list[list[Box]]:
    """Return each image's detections, and its unmatched or ignored annotations."""
    gt, pred = batch.ground_truth, batch.prediction
    pred_indices, gt_indices, _ = pairs.select_matches(gt.is_ignored, ties="first")
    colors = np.full(len(pred), _FP_COLOR)
    colors[pred_indices] = np.where(gt.is_ignored[gt_indices], _IGNORED_COLOR, _TP_COLOR)
    boxes_by_image: list[list[Box]] = [[] for _ in range(batch.sample_count)]
    for row in np.flatnonzero(gt.is_ignored | ~np.isin(np.arange(len(gt)), gt_indices)).tolist():
        left, top, right, bottom = gt.boxes[row].tolist()
        color = _IGNORED_COLOR if gt.is_ignored[row] else _FN_COLOR
        box = Box(left, top, right, bottom, color, batch.class_names[gt.class_indices[row]], True)
        boxes_by_image[gt.sample_indices[row]].append(box)
    for row, (left, top, right, bottom) in enumerate(pred.boxes.tolist()):
        text = f"{batch.class_names[pred.class_indices[row]]} {pred.confidences[row]:.2f}"
        box = Box(left, top, right, bottom, str(colors[row]), text)
        boxes_by_image[pred.sample_indices[row]].append(box)
    return [sorted(boxes, key=lambda b: _COLOR_PRIORITY.index(b.color)) for boxes in boxes_by_image]


def _find_image_file(reader: DetectionReader[Any], sample_index: int) -> str:
    """Return "" if the image is missing, or if its name points outside the image directory."""
    with suppress(InputError):
        directory = reader.config.resolve_path(reader.options.images or "", "images")
        for name in reader.list_image_file_names(sample_index):
            path = os.path.abspath(directory / name)
            if Path(path).is_relative_to(os.path.abspath(directory)) and os.path.isfile(path):
                return path
    return ""
