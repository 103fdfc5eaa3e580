"""Error maps for the report, with instances matched as in APQ."""

from collections.abc import Sequence

import numpy as np

from ...utils import visualizations
from ...utils.array_types import BoolArray, IntArray
from ...utils.datasets import Sample
from ...utils.visualizations import ErrorMap, Visualization
from ..core.masks import Masks
from .batch import AmodalBatch, Overlaps, SegmentTable
from .metrics.apq import assign_instances

_LEGEND = {
    "void": visualizations.IGNORED_COLOR,
    "wrong stuff class": "#e9c46a",
    "true positive": visualizations.TRUE_POSITIVE_COLOR,
    "occluded false negative": "#a8ccf7",
    "occluded false positive": "#f5b5a3",
    "false negative": visualizations.FALSE_NEGATIVE_COLOR,
    "false positive": visualizations.FALSE_POSITIVE_COLOR,
}
_VOID, _WRONG_STUFF, _TP, _OCCLUDED_FN, _OCCLUDED_FP, _FN, _FP = range(1, len(_LEGEND) + 1)


def visualize_samples(
    batch: AmodalBatch, samples: Sequence[Sample], reader: object
) -> list[Visualization]:
    return [_build_error_map(overlaps) for overlaps in batch.overlaps]


def _build_error_map(overlaps: Overlaps) -> ErrorMap:
    gt, pred = overlaps.gt, overlaps.pred
    gt_indices, pred_indices, is_match = assign_instances(overlaps)
    gt_indices, pred_indices = gt_indices[is_match], pred_indices[is_match]

    pair_labels = np.zeros(overlaps.intersections.shape, np.uint8)  # By gt and pred segment.
    pair_labels[gt.is_stuff[:, None] & ~overlaps.is_same_class] = _WRONG_STUFF
    pair_labels[:, pred.is_thing] = _FP
    pair_labels[gt.is_thing] = _FN
    pair_labels[gt.frame.instances, pred.frame.instances][gt_indices, pred_indices] = _TP
    pair_labels[overlaps.is_void] = _VOID
    labels = pair_labels[gt.frame.decode_segment_indices(), pred.frame.decode_segment_indices()]

    # Errors of the visible layer take precedence over those of the occluded layer.
    is_overwritable = ~np.isin(labels, (_FN, _FP))
    fp_mask = _find_unmatched_occlusion(pred, pred_indices, gt, gt_indices)
    fn_mask = _find_unmatched_occlusion(gt, gt_indices, pred, pred_indices)
    labels[is_overwritable & fp_mask] = _OCCLUDED_FP
    labels[is_overwritable & fn_mask] = _OCCLUDED_FN
    return ErrorMap(labels, _LEGEND)


def _find_unmatched_occlusion(
    segments: SegmentTable, indices: IntArray, others: SegmentTable, other_indices: IntArray
) -> BoolArray:
    """Return the pixels in the occlusion mask of any thing in ``segments`` but not in that of its
    match. Instance ``indices[i]`` matches instance ``other_indices[i]`` of ``others``."""
    frame = segments.frame
    empty_mask = Masks.create_empty([frame.size])
    other_masks = Masks.concatenate([others.frame.occlusion_masks, empty_mask])
    match_indices = np.full(len(frame.is_occluded), -1)  # -1 selects empty_mask.
    match_indices[indices] = other_indices
    is_thing = segments.is_thing[frame.instances]
    masks = frame.occlusion_masks.take(is_thing)
    differences = masks.subtract_masks(other_masks.take(match_indices[is_thing]))
    return differences.merge_groups(np.zeros(len(differences)), [frame.size]).to_pixels(0)
