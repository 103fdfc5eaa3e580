"""KITTI's two matching passes, computed before the confidence thresholds are known.

The devkit repeats the matching at each of 41 thresholds, which depend on the entire dataset. But a
frame's counts change only when the threshold passes one of its own detections. So each detection
stores that change, and the counts at any threshold are the sums down to that confidence.
"""

from collections.abc import Iterator

import numpy as np

from ....utils.array_types import BoolArray, FloatArray, IntArray
from ....utils.statistics import CLASS_INDEX, Statistics, Table, concatenate_tables, take_rows
from ...core.arrays import divide_or_default
from ...core.average_precision import argsort_by_confidence, rank_within_groups
from ...core.boxes import AxisAlignedBoxes, compute_overlap_length, compute_rotated_intersections
from ...core.geometry import CandidatePairs, compute_iou
from ...core.matching import MAX_VARIANTS, iter_group_pairs, match_greedily, unpack_bits
from ..batch import DetectionBatch
from ..structures import KittiAnnotations, KittiDetections
from .kitti_rules import LEVELS
from .ranked_lists import CONFIDENCE

type KittiBatch = DetectionBatch[KittiAnnotations, KittiDetections]
type Overlaps = tuple[list[CandidatePairs], FloatArray]
"""Each view's pairs, and the largest fraction of each detection that is in one DontCare region."""

VIEWS = ("2D", "BEV", "3D")
_BEV_COLUMNS = [3, 5, 2, 1, 6]
"""The columns x, z, l, w and rotation_y of a cuboid."""


@np.errstate(over="ignore", invalid="ignore")  # An overflowing box overlaps nothing.
def match_frames(batch: KittiBatch, iou_thresholds: FloatArray) -> Statistics:
    """Match each class at its IoU threshold. Outcome columns have the axes view and level."""
    gt = batch.ground_truth
    is_counted = np.array(
        [level.select_objects(gt.boxes, gt.occlusions, gt.truncations) for level in LEVELS.values()]
    )
    overlaps = find_overlaps(gt, batch.prediction, iou_thresholds.min())
    tables = [
        _match_class(batch, overlaps, is_counted, class_index, min_iou)
        for class_index, min_iou in enumerate(iou_thresholds)
    ]
    annotations = gt.build_table() | {"is_counted": is_counted.T}
    return {
        "annotations": take_rows(annotations, gt.class_indices >= 0),
        "detections": concatenate_tables(tables),
    }


def find_overlaps(gt: KittiAnnotations, pred: KittiDetections, min_iou: float) -> Overlaps:
    """Find the pairs whose IoU exceeds ``min_iou``."""
    gt_boxes, pred_boxes = (AxisAlignedBoxes.from_array(rows.boxes, "xyxy") for rows in (gt, pred))
    gt_bev, pred_bev = (rows.cuboids[:, _BEV_COLUMNS] * [1, 1, 1, 1, -1] for rows in (gt, pred))
    dont_care_fractions = np.zeros(len(pred))
    blocks_by_view: list[list[CandidatePairs]] = [[] for _ in VIEWS]
    for gt_indices, pred_indices in iter_group_pairs(gt.sample_indices, pred.sample_indices):
        # Until the division by the union, these pairs hold intersections as their similarities.
        rows, areas = gt_boxes.find_overlapping_pairs(gt_indices, pred_boxes, pred_indices)
        pairs_2d = CandidatePairs(pred_indices[rows], gt_indices[rows], areas)
        covered_rows, _, areas = pairs_2d.take_rows(gt.is_ignored[pairs_2d.gt_indices])
        fractions = divide_or_default(areas, pred_boxes.areas[covered_rows], 0, where=areas > 0)
        np.maximum.at(dont_care_fractions, covered_rows, fractions)

        areas = compute_rotated_intersections(gt_bev, gt_indices, pred_bev, pred_indices)
        pairs_bev = CandidatePairs(pred_indices, gt_indices, areas).take_rows(areas > 0)
        gt_h, gt_w, gt_l, _, gt_y = gt.cuboids[pairs_bev.gt_indices, :5].T
        pred_h, pred_w, pred_l, _, pred_y = pred.cuboids[pairs_bev.pred_indices, :5].T
        heights = compute_overlap_length(gt_y - gt_h, gt_y, pred_y - pred_h, pred_y)
        pairs_3d = pairs_bev._replace(similarities=pairs_bev.similarities * heights)
        sizes_2d = gt_boxes.areas[pairs_2d.gt_indices], pred_boxes.areas[pairs_2d.pred_indices]
        sizes_bev = gt_l * gt_w, pred_l * pred_w
        sizes_3d = gt_l * gt_w * gt_h, pred_l * pred_w * pred_h
        views = (pairs_2d, sizes_2d), (pairs_bev, sizes_bev), (pairs_3d, sizes_3d)
        for blocks, (pairs, sizes) in zip(blocks_by_view, views, strict=True):
            ious = compute_iou(pairs.similarities, *sizes)
            blocks.append(pairs._replace(similarities=ious).take_rows(ious > min_iou))
    return list(map(CandidatePairs.concatenate_parts, blocks_by_view)), dont_care_fractions


def _match_class(
    batch: KittiBatch, overlaps: Overlaps, is_counted: BoolArray, class_index: int, min_iou: float
) -> Table:
    """Return the detections that set a threshold or change a count in this class."""
    gt, pred = batch.ground_truth, batch.prediction
    pairs_by_view, dont_care_fractions = overlaps
    is_counted = is_counted & (gt.class_indices == class_index)
    is_relevant = (gt.class_indices == class_index) | (gt.neighbor_class_indices == class_index)
    heights = np.abs(pred.boxes[:, 3] - pred.boxes[:, 1])
    is_small = np.array([heights < level.min_height for level in LEVELS.values()])
    is_valid = (pred.class_indices == class_index) & ~is_small
    is_first_pass_tp = np.zeros((len(VIEWS), len(LEVELS), len(pred)), bool)
    tp_deltas, fp_deltas = np.zeros((2, *is_first_pass_tp.shape), np.intp)
    orientation_deltas = np.zeros((len(LEVELS), len(pred)))
    for view, level in np.ndindex(len(VIEWS), len(LEVELS)):
        pairs, is_2d = pairs_by_view[view], VIEWS[view] == "2D"
        can_match = (is_valid[level] | is_small[level])[pairs.pred_indices]
        can_match &= is_relevant[pairs.gt_indices] & (pairs.similarities > min_iou)
        pred_indices, gt_indices, _ = pairs = pairs.take_rows(can_match)
        is_tp = is_valid[level, pred_indices] & is_counted[level, gt_indices]
        match_bits = match_greedily(gt_indices, pred_indices, pred.confidences[pred_indices])
        is_first_pass_tp[view, level, pred_indices[is_tp & (match_bits != 0)]] = True

        is_fp_if_unmatched = is_valid[level] & ~(is_2d & (dont_care_fractions > min_iou))
        fp_deltas[view, level] = is_fp_if_unmatched
        for rows, changed, signs in _iter_match_changes(pairs, is_valid[level], pred):
            np.add.at(tp_deltas[view, level], rows, signs * is_tp[changed])
            was_fp = is_fp_if_unmatched[pred_indices[changed]]
            np.add.at(fp_deltas[view, level], rows, -signs * was_fp)
            if is_2d:
                angles = gt.alphas[gt_indices] - pred.alphas[pred_indices]
                similarities = is_tp * (1 + np.cos(angles)) / 2
                np.add.at(orientation_deltas[level], rows, signs * similarities[changed])
    has_effect = (is_first_pass_tp | (tp_deltas != 0) | (fp_deltas != 0)).any(axis=(0, 1))
    rows = np.flatnonzero(has_effect | orientation_deltas.any(axis=0))
    outcomes: Table = {
        "is_first_pass_tp": is_first_pass_tp,
        "tp_delta": tp_deltas.astype(np.int8),
        "fp_delta": fp_deltas.astype(np.int8),
        "orientation_delta": orientation_deltas,
    }
    return pred.build_table(rows) | {
        CLASS_INDEX: np.full(len(rows), class_index, np.int32),
        CONFIDENCE: pred.confidences[rows],
        **{name: np.moveaxis(values[..., rows], -1, 0) for name, values in outcomes.items()},
    }


def _iter_match_changes(
    pairs: CandidatePairs, is_valid: BoolArray, pred: KittiDetections
) -> Iterator[tuple[IntArray, IntArray, IntArray]]:
    """Add each frame's detections in rank order. Yield the detections whose addition creates (+1)
    or removes (-1) a match, the indices of those pairs, and the signs."""
    ranked_rows, index_by_pair = np.unique(pairs.pred_indices, return_inverse=True)
    order = argsort_by_confidence(pred.sample_indices[ranked_rows], pred.confidences[ranked_rows])
    ranked_rows, index_by_pair = ranked_rows[order], np.argsort(order)[index_by_pair]
    # Variant v of a frame includes its first v + 1 detections.
    frames = pred.sample_indices[ranked_rows]
    ranks = rank_within_groups(frames)[index_by_pair]
    frame_sizes = np.bincount(frames)[frames[index_by_pair]]
    similarities = np.where(is_valid[pairs.pred_indices], pairs.similarities, -1)
    last_states = np.zeros(len(ranks), np.int8)
    max_frame_size = int(frame_sizes.max(initial=0))
    for start in range(0, max_frame_size, MAX_VARIANTS):
        active = np.flatnonzero((frame_sizes > start) & (ranks < start + MAX_VARIANTS))
        allowed_bits = ~np.uint64(0) << (ranks[active] - start).clip(0).astype(np.uint64)
        match_bits = match_greedily(
            pairs.gt_indices[active], pairs.pred_indices[active], similarities[active], allowed_bits
        )
        states = unpack_bits(match_bits, min(max_frame_size - start, MAX_VARIANTS)).view(np.int8)
        steps = np.diff(states, axis=0, prepend=last_states[None, active])
        last_states[active] = states[-1]
        variants, changed = np.nonzero(steps)
        signs, changed = steps[variants, changed].astype(np.intp), active[changed]
        frame_starts = index_by_pair[changed] - ranks[changed]
        yield ranked_rows[frame_starts + start + variants], changed, signs
