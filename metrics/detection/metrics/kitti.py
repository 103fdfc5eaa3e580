"""KITTI's average precision and orientation similarity (Geiger, Lenz and Urtasun, CVPR 2012), as
its object devkit computes them, at 40 recall positions (Simonelli et al., ICCV 2019) and at 11."""

from collections.abc import Sequence
from copy import replace
from itertools import product

import numpy as np
from msgspec import field

from ....utils.array_types import AnyArray, BoolArray, FloatArray
from ....utils.datasets import DatasetInfo
from ....utils.errors import format_truncated_list
from ....utils.interfaces import Metric
from ....utils.results import CurveSpec, ValueSpec, declare_percent
from ....utils.scores import ScoreArrays, stack_values
from ....utils.statistics import SAMPLE_INDEX, Statistics, Table
from ...core.arrays import divide_or_default
from . import SANITY_SCORE, declare_pr_curve, needs_all_scores
from .kitti_matching import VIEWS, KittiBatch, match_frames
from .kitti_rules import LEVELS, get_iou_thresholds
from .options import MinOverlap
from .ranked_lists import RankedDetections, Weights, list_draws, weight_rows

_POSITION_COUNT = 41
_RECALLS = np.append(0, np.cumsum(np.full(_POSITION_COUNT - 1, 1 / 40)))
"""Computed by repeated addition, as in the devkit."""
_AVERAGED_POSITIONS = frozendict({40: slice(1, None), 11: slice(None, None, 4)})
_MISSING_ALPHA, _MISSING_LOCATION = -10, -1000
_LISTS_PER_BLOCK = 1 << 12


class KittiAP(Metric[KittiBatch], frozen=True):
    """``min_overlap`` is the IoU that a match must exceed, for all classes or by class name."""

    required_inputs = frozenset({"KITTI attributes"})

    min_overlap: MinOverlap = field(default_factory=dict)

    def declare_outputs(self, dataset: DatasetInfo) -> list[ValueSpec | CurveSpec]:
        suffixes = [f"{view}_{level}" for view, level in product(VIEWS, LEVELS)]
        keys = [f"AP{count}_{suffix}" for count in _AVERAGED_POSITIONS for suffix in suffixes]
        keys += [f"AOS{count}_{level}" for count in _AVERAGED_POSITIONS for level in LEVELS]
        specs = [declare_percent(key, headline=key.startswith("AP40_3D")) for key in keys]
        return [*specs, *(declare_pr_curve(f"PR_{suffix}") for suffix in suffixes)]

    def compute_statistics(self, batch: KittiBatch) -> Statistics:
        pred = batch.prediction
        is_3d = (pred.cuboids[:, 3] != _MISSING_LOCATION) & (pred.cuboids[:, :3] > 0).all(axis=1)
        frames = {
            SAMPLE_INDEX: np.arange(batch.sample_count),
            "has_detections": batch.count_by_sample(pred) > 0,
            "has_3d_boxes": batch.count_by_sample(pred, is_3d) > 0,
            "has_missing_alpha": batch.count_by_sample(pred, pred.alphas == _MISSING_ALPHA) > 0,
        }
        iou_thresholds = get_iou_thresholds(self.min_overlap, batch.class_names)
        return match_frames(batch, iou_thresholds) | {"frames": frames}

    def compute_scores(
        self, statistics: Statistics, dataset: DatasetInfo, sample_weights: FloatArray
    ) -> ScoreArrays:
        lists, frames = RankedDetections.rank_by_class(statistics, dataset), statistics["frames"]
        compute_values = _compute_all if needs_all_scores(self, dataset) else _compute_headlines
        draws = []
        for weights in list_draws(sample_weights):
            values = compute_values(lists, weights)
            is_2d_only = _is_2d_only(frames, weights)
            has_missing_alpha = weight_rows(frames, frames["has_missing_alpha"], weights).any()
            for key, array in values.items():
                if has_missing_alpha if key.startswith("AOS") else is_2d_only and "2D" not in key:
                    array.fill(np.nan)
            draws.append(values)
        scores = ScoreArrays.from_class_values(stack_values(draws), dataset.classes)
        # The benchmark has no curve over all classes.
        overall = {key: values for key, values in scores.overall.items() if values.ndim == 1}
        is_2d_only = _is_2d_only(frames, None)
        overall[SANITY_SCORE] = np.full(len(draws), _compute_sanity_score(statistics, is_2d_only))
        notice = "no detection has a 3D box, so only the 2D keys have values"
        notices = [notice] if is_2d_only else []
        gt_notices = _find_small_classes(lists, dataset.classes.names)
        return replace(scores, overall=overall, notices=notices, ground_truth_notices=gt_notices)

    def compute_sample_scores(self, statistics: Statistics, dataset: DatasetInfo) -> Table:
        lists, frames = RankedDetections.rank_by_sample(statistics, dataset), statistics["frames"]
        values = lists.average_lists(_compute_headlines(lists, None))
        is_2d_only = frames["has_detections"] & ~frames["has_3d_boxes"]
        return {key: np.where(is_2d_only, np.nan, means) for key, means in values.items()}


def _compute_headlines(lists: RankedDetections, weights: Weights) -> Table:
    curves = {name: _compute_curves(lists, weights, "3D", name) for name in LEVELS}
    return {f"AP40_3D_{name}": curve[:, 1:].mean(axis=1) for name, curve in curves.items()}


def _compute_all(lists: RankedDetections, weights: Weights) -> Table:
    values = {}
    for level in LEVELS:
        orientation = _compute_curves(lists, weights, "2D", level, is_aos=True)
        for count, positions in _AVERAGED_POSITIONS.items():
            values[f"AOS{count}_{level}"] = orientation[:, positions].mean(axis=1)
        for view in VIEWS:
            precision = values[f"PR_{view}_{level}"] = _compute_curves(lists, weights, view, level)
            for count, positions in _AVERAGED_POSITIONS.items():
                values[f"AP{count}_{view}_{level}"] = precision[:, positions].mean(axis=1)
    return values


def _compute_curves(
    lists: RankedDetections, weights: Weights, view_name: str, level_name: str, is_aos: bool = False
) -> FloatArray:
    """Return precisions or orientation similarities at the devkit's confidence thresholds, with
    shape (list_count, 41)."""
    pred, view, level = lists.detections, VIEWS.index(view_name), list(LEVELS).index(level_name)
    row_weights = 1 if weights is None else weights.take(pred[SAMPLE_INDEX])
    first_pass_sums, tp_sums, fp_sums = (
        _compute_prefix_sums(pred[name][:, view, level] * row_weights)
        for name in ("is_first_pass_tp", "tp_delta", "fp_delta")
    )
    numerator_sums = tp_sums
    if is_aos:
        numerator_sums = _compute_prefix_sums(pred["orientation_delta"][:, level] * row_weights)
    gt_counts = lists.count_annotations(lists.annotations["is_counted"][:, level], weights)
    tp_counts = np.diff(first_pass_sums[lists.offsets])
    curves = np.zeros((len(lists), _POSITION_COUNT))
    nonempty = np.flatnonzero(tp_counts)
    for block in np.split(nonempty, range(_LISTS_PER_BLOCK, len(nonempty), _LISTS_PER_BLOCK)):
        tp_ranks, has_threshold = _select_thresholds(tp_counts[block], gt_counts[block])
        block_indices, positions = np.nonzero(has_threshold)
        starts = lists.offsets[block[block_indices]]
        targets = first_pass_sums[starts] + tp_ranks[has_threshold]
        # A threshold at a detection's confidence includes its ties.
        stops = lists.tie_stops[np.searchsorted(first_pass_sums, targets) - 1]
        pred_counts = tp_sums[stops] - tp_sums[starts] + fp_sums[stops] - fp_sums[starts]
        numerators = numerator_sums[stops] - numerator_sums[starts]
        curves[block[block_indices], positions] = divide_or_default(
            numerators, pred_counts, 0, where=(pred_counts > 0) & (numerators > 0)
        )
    curves[gt_counts == 0] = np.nan
    return np.maximum.accumulate(curves[:, ::-1], axis=1)[:, ::-1]


def _select_thresholds(
    tp_counts: FloatArray, gt_counts: FloatArray
) -> tuple[FloatArray, BoolArray]:
    """For each list and recall position, return the 1-based rank of the true positive that sets
    the threshold, and whether it exists. It is the first after the previous threshold whose recall
    is at least as close to the position as its successor's, or else the last."""
    tp_counts, gt_counts = tp_counts[:, None], gt_counts[:, None]
    positions = np.arange(min(_POSITION_COUNT, np.ceil(tp_counts.max(initial=0))), dtype=np.intp)
    recalls = _RECALLS[positions]
    closest = np.floor(recalls * gt_counts)
    closest += (closest + 1) / gt_counts - recalls < recalls - closest / gt_counts
    ranks = np.maximum.accumulate(closest.clip(1, tp_counts) - positions, axis=1) + positions
    return ranks, ranks <= tp_counts


def _compute_prefix_sums(values: AnyArray) -> FloatArray:
    return np.append(0.0, np.cumsum(values))


def _is_2d_only(frames: Table, weights: Weights) -> bool:
    has_detections = weight_rows(frames, frames["has_detections"], weights).any()
    return bool(has_detections and not weight_rows(frames, frames["has_3d_boxes"], weights).any())


def _compute_sanity_score(statistics: Statistics, is_2d_only: bool) -> float:
    """Return the recall, since AP is low on few objects. The 3D recall is tripled, because a
    correct monocular method has a far lower recall in 3D than in 2D."""
    gt_count = statistics["annotations"]["is_counted"][:, -1].sum()
    tp_counts = statistics["detections"]["is_first_pass_tp"][:, :, -1].sum(axis=0)
    recall_2d, _, recall_3d = divide_or_default(tp_counts, gt_count)
    return float(recall_2d if is_2d_only else min(recall_2d, 3 * recall_3d))


def _find_small_classes(lists: RankedDetections, class_names: Sequence[str]) -> list[str]:
    counts = np.array([lists.count_annotations(mask) for mask in lists.annotations["is_counted"].T])
    small_classes = [
        f"{name} {level} ({count:.0f})"
        for name, level_counts in zip(class_names, counts.T, strict=True)
        for level, count in zip(LEVELS, level_counts, strict=True)
        if 0 < count < _POSITION_COUNT
    ]
    message = "with 40 objects or fewer even perfect results score below 100%, as in the devkit"
    return [f"{message}: {format_truncated_list(small_classes)}"] if small_classes else []
