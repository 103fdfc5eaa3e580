"""Average precision of detections with confidences: of their starts, and of their extent."""

from collections.abc import Sequence
from copy import replace
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta

from ....utils.array_types import FloatArray, IntArray
from ....utils.datasets import DatasetInfo
from ....utils.interfaces import Metric
from ....utils.results import ValueSpec, declare_percent
from ....utils.scores import ScoreArrays
from ....utils.statistics import (
    CLASS_INDEX,
    IS_UNANNOTATED,
    SAMPLE_INDEX,
    Statistics,
    Table,
    compute_defined_mean,
    compute_group_means,
    concatenate_tables,
    sum_by_class,
)
from ...core.arrays import divide_or_default, factorize_columns
from ...core.average_precision import Ranking, argsort_by_confidence
from ...core.matching import BitArray, match_greedily, merge_bits, pack_bits
from ...core.segments import Segments, build_time_keys, find_overlapping_pairs
from ..batch import ActionBatch
from ..structures import MAX_FRAMES, FrameRate
from . import base
from .base import Fraction, Thresholds, format_key, mark_first_candidates, split_thresholds

type _Seconds = Annotated[float, Meta(ge=0, le=MAX_FRAMES)]


class _DetectionAP(Metric[ActionBatch], frozen=True):
    key: ClassVar[str]
    recall_levels: ClassVar[FloatArray | None] = None
    reverses_ties: ClassVar[bool] = False  # At equal confidence, the later detection ranks first.

    @property
    def thresholds(self) -> Sequence[float]:
        raise NotImplementedError

    def declare_outputs(self, dataset: DatasetInfo) -> list[ValueSpec]:
        specs = [declare_percent(format_key(self.key, threshold)) for threshold in self.thresholds]
        return [declare_percent(self.key, headline=True), *specs]

    def compute_scores(
        self, statistics: Statistics, dataset: DatasetInfo, sample_weights: FloatArray
    ) -> ScoreArrays:
        detections, class_count = statistics["detections"], len(dataset.classes)
        ranking = self._rank_detections(detections, detections[CLASS_INDEX], class_count)
        sums = sum_by_class(statistics["instances"], ["gt_count"], sample_weights, class_count)
        ap = np.empty((len(sample_weights), class_count, len(self.thresholds)))
        for draw, gt_counts in enumerate(sums["gt_count"]):
            weights = None if (sample_weights[draw] == 1).all() else sample_weights[draw]
            curves = ranking.compute_curves(gt_counts, weights)
            ap[draw] = curves.compute_average_precision(self.recall_levels).T
        return ScoreArrays(self._build_values(compute_defined_mean(ap, 1)), self._build_values(ap))

    def compute_sample_scores(self, statistics: Statistics, dataset: DatasetInfo) -> Table:
        tables = statistics["instances"], statistics["detections"]
        class_count = max(len(dataset.classes), 1)
        (gt_groups, pred_groups), keys = factorize_columns(
            [t[SAMPLE_INDEX].astype(np.int64) * class_count + t[CLASS_INDEX] for t in tables]
        )
        ranking = self._rank_detections(statistics["detections"], pred_groups, len(keys))
        curves = ranking.compute_curves(np.bincount(gt_groups, minlength=len(keys)))
        ap = curves.compute_average_precision(self.recall_levels).T
        mean_ap = compute_group_means(keys // class_count, ap, len(dataset.samples))
        return self._build_values(mean_ap)

    def _rank_detections(self, detections: Table, groups: IntArray, group_count: int) -> Ranking:
        order = np.argsort(detections["file_position"], kind="stable")
        order = order[::-1] if self.reverses_ties else order
        order = order[argsort_by_confidence(groups[order], detections["confidence"][order])]
        return Ranking(
            groups[order],
            detections["match_bits"][order],
            group_count=group_count,
            variant_count=len(self.thresholds),
            sample_indices=detections[SAMPLE_INDEX][order],
        )

    def _build_values(self, ap: FloatArray) -> dict[str, FloatArray]:
        return {self.key: ap.mean(axis=-1)} | split_thresholds({self.key: ap}, self.thresholds)


class StartAP(_DetectionAP, frozen=True):
    """Point-level AP of action starts (Shou et al. 2018), as WOAD computes it."""

    required_inputs = frozenset({"scored_starts"})
    key = "Start_mAP"
    recall_levels = np.arange(11, dtype=np.float64) * 0.1

    start_offsets: Thresholds[_Seconds] = (1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0)
    fps: FrameRate | None = None

    @property
    def thresholds(self) -> Sequence[float]:
        return self.start_offsets

    def compute_statistics(self, batch: ActionBatch) -> Statistics:
        max_distances = np.array(self.start_offsets)
        if batch.is_in_seconds:
            detections = batch.detections
        else:
            assert self.fps is not None
            detections, max_distances = _detect_starts(batch), max_distances * self.fps
        instances = batch.instances[batch.instances.class_index != batch.ground_truth.ignored_class]
        gt_indices, distances = _find_nearest_starts(detections, instances)
        order = argsort_by_confidence(detections.class_index, detections.columns["confidence"])
        order = order[distances[order] <= max_distances.max()]
        is_candidate = distances[order, None] <= max_distances
        match_bits = np.zeros(len(detections), np.uint64)
        match_bits[order] = pack_bits(mark_first_candidates(gt_indices[order], is_candidate).T)
        return _build_statistics(batch, instances, detections, match_bits)


class TemporalIouAP(_DetectionAP, frozen=True):
    """Segment mAP over temporal IoU, as the ActivityNet challenge computes it."""

    required_inputs = frozenset({"scored_segments"})
    key = "mAP"
    reverses_ties = True

    tiou_thresholds: Thresholds[Fraction] = base.DEFAULT_TIOU_THRESHOLDS

    @property
    def thresholds(self) -> Sequence[float]:
        return self.tiou_thresholds

    def compute_statistics(self, batch: ActionBatch) -> Statistics:
        pred_indices, _, pair_bits = self.find_matches(batch)
        match_bits = merge_bits(pair_bits, pred_indices, len(batch.detections))
        return _build_statistics(batch, batch.instances, batch.detections, match_bits)

    def find_matches(self, batch: ActionBatch) -> tuple[IntArray, IntArray, BitArray]:
        """Return the detection and instance of each candidate pair, and a bit per threshold."""
        detections = batch.detections
        classes, confidences = detections.class_index, detections.columns["confidence"]
        order = len(detections) - 1 - argsort_by_confidence(classes[::-1], confidences[::-1])
        ranks, gt_indices, iou = self._find_candidates(detections[order], batch.instances)
        candidate_bits = pack_bits(iou >= np.array(self.tiou_thresholds)[:, None])
        pair_bits = match_greedily(ranks, gt_indices, iou, candidate_bits, ties="last")
        return order[ranks], gt_indices, pair_bits

    def _find_candidates(
        self, detections: Segments, instances: Segments
    ) -> tuple[IntArray, IntArray, FloatArray]:
        min_iou, windows = min(self.tiou_thresholds), instances
        if min_iou == 0:  # Disjoint segments of one class are candidates too.
            infinity = np.full(len(instances), np.inf)
            windows = replace(instances, start=-infinity, end=infinity)
        pred_indices, gt_indices = find_overlapping_pairs(detections, windows, same_class=True)
        pred_starts, pred_ends = detections.start[pred_indices], detections.end[pred_indices]
        gt_starts, gt_ends = instances.start[gt_indices], instances.end[gt_indices]
        intersection = np.minimum(pred_ends, gt_ends) - np.maximum(pred_starts, gt_starts)
        union = ((gt_ends - gt_starts) + (pred_ends - pred_starts)) - intersection
        iou = divide_or_default(intersection, union, 0, where=intersection > 0)
        is_candidate = iou >= min_iou
        return pred_indices[is_candidate], gt_indices[is_candidate], iou[is_candidate]


def _build_statistics(
    batch: ActionBatch, instances: Segments, detections: Segments, match_bits: BitArray
) -> Statistics:
    def build_table(segments: Segments, bits: object, is_unannotated: bool) -> Table:
        return segments.build_table(
            confidence=segments.columns["confidence"],
            file_position=segments.columns.get("file_position", 0),  # Ties keep the row order.
            match_bits=bits,
            **{IS_UNANNOTATED: is_unannotated},
        )

    tables = [build_table(detections, match_bits, False)]
    if unannotated_detections := batch.prediction.unannotated_detections:
        tables.append(build_table(unannotated_detections, np.uint64(0), True))
    gt_table = instances.build_table(gt_count=1)
    return {"instances": gt_table, "detections": concatenate_tables(tables)}


def _detect_starts(batch: ActionBatch) -> Segments:
    """Return the runs of the argmax, with the score of their first frame as the confidence."""
    runs = batch.scores.argmax_labels.drop_background()
    runs = runs[runs.class_index != batch.ground_truth.ignored_class]
    rows = batch.scores.offsets[runs.sample_index] + runs.start
    confidences = batch.scores.matrix[rows, runs.class_index].astype(np.float64)
    return replace(runs, columns={"confidence": confidences})


def _find_nearest_starts(detections: Segments, instances: Segments) -> tuple[IntArray, FloatArray]:
    """Return each detection's instance of its class with the nearest start, the first on ties,
    and the distance, which is infinite without such an instance."""
    gt_keys = build_time_keys(instances.sample_class_key, instances.start)
    gt_keys, first_indices = np.unique(gt_keys, return_index=True)
    pred_keys = build_time_keys(detections.sample_class_key, detections.start)
    next_indices = np.searchsorted(gt_keys, pred_keys)
    neighbors = np.array([next_indices - 1, next_indices])
    # The appended sentinel has no class. Index -1 and the index after the last both select it.
    keys, gt_indices = np.append(gt_keys, -1)[neighbors], np.append(first_indices, 0)[neighbors]
    distances = np.where(keys.real == pred_keys.real, abs(keys.imag - detections.start), np.inf)
    is_tie = distances[1] == distances[0]
    is_next_nearer = (distances[1] < distances[0]) | (is_tie & (gt_indices[1] < gt_indices[0]))
    return np.where(is_next_nearer, gt_indices[1], gt_indices[0]), distances.min(axis=0)
