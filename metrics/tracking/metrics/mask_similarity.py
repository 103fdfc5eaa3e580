"""Similarities between the masks of each frame."""

from copy import replace

import numpy as np

from ....utils.array_types import BoolArray, FloatArray, IntArray
from ...core.arrays import argsort_stable, mark_run_starts
from ...core.masks import Masks
from ...core.ragged import compute_offsets, find_row_index, split_chunks
from ...core.shapes import MaskShapes
from ..structures import Detections, FrameIndex, Pairs, index_by_frame
from .box_similarity import compute_box_iou, score_frame_pairs

_RUNS_PER_CHUNK = 1 << 15


def compute_mask_intersections(gt_index: FrameIndex, pred_index: FrameIndex) -> Pairs:
    """Return the overlapping pairs, with the number of common pixels as their similarity."""
    gt_masks: MaskShapes = gt_index.get_shapes()
    pred_masks: MaskShapes = pred_index.get_shapes()
    if gt_masks.is_disjoint and pred_masks.is_disjoint:
        return _intersect_disjoint_masks(gt_index, gt_masks, pred_index, pred_masks)

    def count_common_pixels(gt_rows: IntArray, pred_rows: IntArray) -> FloatArray:
        return gt_masks.compute_intersections(gt_rows, pred_masks, pred_rows).astype(np.float64)

    return score_frame_pairs(gt_index, pred_index, count_common_pixels)


def compute_mask_iou(gt_index: FrameIndex, pred_index: FrameIndex) -> Pairs:
    gt_rows, pred_rows, intersections = compute_mask_intersections(gt_index, pred_index)
    area_sums = gt_index.get_shapes().areas[gt_rows] + pred_index.get_shapes().areas[pred_rows]
    return Pairs(gt_rows, pred_rows, intersections / (area_sums - intersections))


def compute_bounding_box_iou(gt_index: FrameIndex, pred_index: FrameIndex) -> Pairs:
    """Box IoU, with each mask replaced by its bounding box."""
    gt_boxes, pred_boxes = (
        index.with_shapes(index.detections.shapes.compute_bounding_boxes())
        if isinstance(index.detections.shapes, MaskShapes)
        else index
        for index in (gt_index, pred_index)
    )
    return compute_box_iou(gt_boxes, pred_boxes)


def merge_regions(regions: Detections) -> Detections:
    """Merge the regions of each frame and class into one mask, located at the first of them."""
    index, _ = index_by_frame(regions, regions.take_rows(np.zeros(0, np.int64)))
    merged = regions.take_rows(index.source_rows[mark_run_starts(index.frame_indices)])
    if len(merged) == len(regions):
        return replace(regions, shapes=replace(regions.shapes, is_disjoint=False))
    masks = index.get_shapes().to_masks().merge_groups(index.frame_indices, merged.shapes.sizes)
    return replace(merged, shapes=MaskShapes.from_masks(masks))


def mark_masks_in_regions(detections: Detections, merged_regions: Detections) -> BoolArray:
    """Flag the masks with over half of their pixels in the region of their frame and class."""
    covered_areas = np.zeros(len(detections))
    index, region_index = index_by_frame(detections, merged_regions)
    rows, _, intersections = compute_mask_intersections(index, region_index)
    covered_areas[index.source_rows[rows]] = intersections
    return np.asarray(2 * covered_areas > detections.shapes.areas)


def find_overlapping_masks(detections: Detections) -> IntArray | None:
    """Return the rows of two masks of one frame that have a common pixel, in any classes."""
    frames = detections.factorize_images()
    order = argsort_stable(frames)
    index = FrameIndex(detections, order, frames[order], int(frames.max(initial=-1)) + 1)
    shapes, pixel_counts = index.get_shapes(), _count_frame_pixels(index)
    for chunk in split_chunks(_estimate_frame_costs(index, pixel_counts), _RUNS_PER_CHUNK):
        rows = _get_frame_rows(index, chunk)
        masks = shapes.to_masks(rows)
        image_starts = compute_offsets(pixel_counts[chunk])[index.frame_indices[rows] - chunk.start]
        run_shifts = np.repeat(image_starts.astype(np.uint32), masks.run_counts)
        starts, ends = masks.runs.view(np.uint32).T + run_shifts
        next_starts = np.sort(starts)[1:]
        for pixel in next_starts[next_starts < np.sort(ends)[:-1]][:1]:
            runs = np.flatnonzero((starts <= pixel) & (pixel < ends))[:2]
            return np.asarray(order[rows][find_row_index(runs, masks.offsets)])
    return None


def _get_frame_rows(index: FrameIndex, frames: slice) -> slice:
    return slice(index.offsets[frames.start], index.offsets[frames.stop])


def _count_frame_pixels(index: FrameIndex) -> IntArray:
    """Return the image area of each frame, or 0 if ``index`` has no mask there."""
    pixel_counts, sizes = np.zeros(index.frame_count, np.int64), index.get_shapes().sizes
    pixel_counts[index.frame_indices] = sizes[:, 0] * sizes[:, 1]
    return pixel_counts


def _estimate_frame_costs(index: FrameIndex, pixel_counts: IntArray) -> IntArray:
    """The pixel term keeps the images of a chunk under 2^32 pixels in total."""
    run_counts = np.diff(compute_offsets(index.get_shapes().run_counts)[index.offsets])
    return np.asarray(run_counts + pixel_counts // (2**31 // _RUNS_PER_CHUNK) + 1)


def _intersect_disjoint_masks(
    gt_index: FrameIndex, gt_masks: MaskShapes, pred_index: FrameIndex, pred_masks: MaskShapes
) -> Pairs:
    """Intersect two inputs, in each of which the masks of a frame are disjoint, in one sweep.

    Each ground-truth mask has a range of cells, one per predicted mask of its frame. Its label
    is the start of that range, and a predicted mask's label is its rank in the frame. The sum
    of the two labels is thus the cell of the pair.
    """
    pixel_counts = np.maximum(_count_frame_pixels(gt_index), _count_frame_pixels(pred_index))
    costs = _estimate_frame_costs(gt_index, pixel_counts)
    costs += _estimate_frame_costs(pred_index, pixel_counts)
    costs += gt_index.row_counts * pred_index.row_counts
    gt_frames, pred_frames = gt_index.frame_indices, pred_index.frame_indices
    cell_offsets = compute_offsets(pred_index.row_counts[gt_frames])
    ranks = np.arange(len(pred_index)) - pred_index.offsets[pred_frames]
    parts = []
    for chunk in split_chunks(costs, _RUNS_PER_CHUNK):
        gt_rows, pred_rows = _get_frame_rows(gt_index, chunk), _get_frame_rows(pred_index, chunk)
        masks = Masks.concatenate([gt_masks.to_masks(gt_rows), pred_masks.to_masks(pred_rows)])
        frames = np.append(gt_frames[gt_rows], pred_frames[pred_rows]) - chunk.start
        first_cell = cell_offsets[gt_rows.start]
        labels = np.append(cell_offsets[gt_rows] - first_cell, ranks[pred_rows])
        areas = _count_by_label_sum(masks, compute_offsets(pixel_counts[chunk])[frames], labels)
        cells = np.flatnonzero(areas)
        rows = find_row_index(cells + first_cell, cell_offsets)
        columns = pred_index.offsets[gt_frames[rows]] + cells + first_cell - cell_offsets[rows]
        parts.append(Pairs(rows, columns, areas[cells]))
    return Pairs.from_parts(parts)


def _count_by_label_sum(masks: Masks, image_starts: IntArray, labels: IntArray) -> FloatArray:
    """Count the pixels that lie in two masks, by the sum of their labels. None may lie in three.

    A key holds a run's edge in its high bits and the label in its low 31. With starts and ends
    sorted separately, two runs are open from ``starts[i + 1]`` to ``ends[i]``, and the labels
    of all opened minus all closed runs sum to theirs.
    """
    tags = np.repeat((image_starts << 31) + labels, masks.run_counts)
    starts, ends = (np.left_shift(edges, 31, dtype=np.int64) + tags for edges in masks.runs.T)
    starts.sort()
    ends.sort()
    lengths = (ends[:-1] >> 31) - (starts[1:] >> 31)
    overlaps = np.flatnonzero(lengths > 0)
    key_sums = np.cumsum(starts - ends)[overlaps] + starts[overlaps + 1] + ends[overlaps]
    return np.bincount(key_sums & (2**31 - 1), lengths[overlaps]).astype(np.float64, copy=False)
