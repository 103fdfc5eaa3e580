"""Track mAP: COCO's average precision on entire tracks, as in YouTube-VIS (Yang et al., ICCV 2019)
and TAO (Dave et al., ECCV 2020). It uses the detections before preprocessing."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from ....utils.array_types import AnyArray, BoolArray, FloatArray, IntArray
from ....utils.datasets import DatasetInfo
from ....utils.interfaces import Metric
from ....utils.results import CurveSpec, ValueSpec, declare_percent
from ....utils.scores import ScoreArrays
from ....utils.statistics import CLASS_INDEX, SAMPLE_INDEX, Statistics
from ...core.arrays import EPS, divide_or_default, factorize_labels
from ...core.average_precision import Ranking, argsort_by_confidence
from ...core.matching import match_greedily, merge_bits, pack_bits
from ...core.shapes import MaskShapes
from ..batch import TrackingBatch
from ..structures import Pairs, ScoredTracks, compute_track_volumes, index_by_frame
from .box_similarity import compute_box_intersections
from .conventions import TRACK_CONFIDENCES
from .mask_similarity import compute_mask_intersections

# Published scores depend on the rounding errors of these two expressions.
THRESHOLDS = np.arange(0.5, 0.96, 0.05)
_RECALL_LEVELS = np.arange(101, dtype=np.float64) * 0.01
_ALL_THRESHOLD_BITS = np.uint64((1 << len(THRESHOLDS)) - 1)

_TAO_RANGES = frozendict(area=(0, 32**2, 96**2, 1e10), time=(0, 3, 10, 1e5))
_YOUTUBE_VIS_RANGES = frozendict(area=(0, 128**2, 256**2, 1e10))


class TrackMap(Metric[TrackingBatch], frozen=True):
    """``format`` selects the limits of the small, medium and large ranges."""

    format: str = ""

    required_inputs = frozenset({TRACK_CONFIDENCES})

    @property
    def _range_limits(self) -> Mapping[str, tuple[float, ...]]:
        return _YOUTUBE_VIS_RANGES if self.format == "youtube_vis" else _TAO_RANGES

    @property
    def _range_names(self) -> list[str]:
        return ["all", *(f"{name}_{size}" for name in self._range_limits for size in "sml")]

    def declare_outputs(self, dataset: DatasetInfo) -> list[ValueSpec | CurveSpec]:
        keys = [f"{prefix}_{name}" for prefix in ("AP", "AR") for name in self._range_names]
        values = [declare_percent(key, curve=key, headline=key == "AP_all") for key in keys]
        curves = [
            CurveSpec(key, y_label=key, x_label="IoU", x=(0.5, 0.95), omit_undefined=True)
            for key in keys
        ]
        return [*values, *curves]

    def compute_statistics(self, batch: TrackingBatch) -> Statistics:
        gt_tracks, pred_tracks = batch.ground_truth.tracks, batch.prediction.tracks
        assert gt_tracks is not None
        assert pred_tracks is not None
        is_counted = self._mark_counted_tracks(gt_tracks)
        tp_bits, match_bits = _match_tracks(gt_tracks, pred_tracks, is_counted)
        can_be_false_positive = self._mark_counted_tracks(pred_tracks)
        ignored_bits = np.where(can_be_false_positive, match_bits, _ALL_THRESHOLD_BITS) & ~tp_bits
        return {
            "ground_truth": {
                SAMPLE_INDEX: gt_tracks.sample_indices,
                CLASS_INDEX: gt_tracks.class_indices,
                "is_counted": is_counted.T,
            },
            "prediction": {
                SAMPLE_INDEX: pred_tracks.sample_indices,
                CLASS_INDEX: pred_tracks.class_indices,
                "confidence": pred_tracks.confidences,
                "tp_bits": tp_bits.T.astype(np.uint16),
                "ignored_bits": ignored_bits.T.astype(np.uint16),
            },
        }

    def compute_scores(
        self, statistics: Statistics, dataset: DatasetInfo, sample_weights: FloatArray
    ) -> ScoreArrays:
        gt, pred = statistics["ground_truth"], statistics["prediction"]
        class_count, requested_keys = len(dataset.classes), dataset.resampled_keys
        # Equal confidences keep the order of the rows: by sequence, then as in the file.
        order = argsort_by_confidence(pred[CLASS_INDEX], pred["confidence"])
        by_class: dict[str, FloatArray] = {}
        for range_index, name in enumerate(self._range_names):
            if requested_keys is not None and not requested_keys & {f"AP_{name}", f"AR_{name}"}:
                continue
            ranking = Ranking(
                pred[CLASS_INDEX][order],
                pred["tp_bits"][order, range_index],
                group_count=class_count,
                variant_count=len(THRESHOLDS),
                ignored=pred["ignored_bits"][order, range_index],
                sample_indices=pred[SAMPLE_INDEX][order],
            )
            precision, recall = np.empty((2, len(sample_weights), class_count, len(THRESHOLDS)))
            for draw, weights in enumerate(sample_weights):
                gt_weights = weights[gt[SAMPLE_INDEX]] * gt["is_counted"][:, range_index]
                gt_counts = np.bincount(gt[CLASS_INDEX], gt_weights, class_count)
                is_unweighted = (weights == 1).all()
                curves = ranking.compute_curves(gt_counts, None if is_unweighted else weights)
                precision[draw] = curves.compute_average_precision(_RECALL_LEVELS).T
                recall[draw] = curves.compute_max_recall().T
            by_class |= {f"AP_{name}": precision, f"AR_{name}": recall}
        return ScoreArrays.from_class_values(by_class, dataset.classes)

    def _mark_counted_tracks(self, tracks: ScoredTracks) -> BoolArray:
        """Flag the tracks that are not ignored and in each closed range: (range, track)."""
        lengths = np.bincount(tracks.detections.track_ids, minlength=len(tracks))
        is_in_range = [np.ones(len(tracks), bool)]
        for name, limits in self._range_limits.items():
            values = tracks.mean_areas if name == "area" else lengths
            is_in_range += [(low <= values) & (values <= high) for low, high in pairwise(limits)]
        return np.array(is_in_range) & ~tracks.is_ignored


def _match_tracks(
    gt_tracks: ScoredTracks, pred_tracks: ScoredTracks, is_counted: BoolArray
) -> tuple[AnyArray, AnyArray]:
    """Return two uint64 arrays of shape (range_count, pred_track_count), with one bit per
    threshold: whether the track matches a counted ground-truth track, and whether any."""
    pairs = _compute_track_ious(gt_tracks, pred_tracks)
    candidates = np.flatnonzero(pairs.similarities >= THRESHOLDS[0] - EPS)
    gt_indices, pred_indices, ious = pairs.take_rows(candidates)
    ranks: IntArray = np.argsort(np.argsort(-pred_tracks.confidences, kind="stable"))[pred_indices]
    candidate_bits = pack_bits(ious >= THRESHOLDS[:, None] - EPS)
    tp_bits, match_bits = np.zeros((2, len(is_counted), len(pred_tracks)), np.uint64)
    for range_index, is_in_range in enumerate(is_counted):
        ignored_bits = ~is_in_range[gt_indices] * _ALL_THRESHOLD_BITS
        pair_bits = match_greedily(
            ranks, gt_indices, ious, candidate_bits, ties="last", is_fallback=ignored_bits
        )
        tp_bits[range_index] = merge_bits(pair_bits & ~ignored_bits, pred_indices, len(pred_tracks))
        match_bits[range_index] = merge_bits(pair_bits, pred_indices, len(pred_tracks))
    return tp_bits, match_bits


def _compute_track_ious(gt_tracks: ScoredTracks, pred_tracks: ScoredTracks) -> Pairs:
    """Return the pairs of tracks that overlap, with the IoU of their volumes."""
    gt, pred = gt_tracks.detections, pred_tracks.detections
    gt_index, pred_index = index_by_frame(gt, pred)
    has_masks = isinstance(gt.shapes, MaskShapes)
    intersect = compute_mask_intersections if has_masks else compute_box_intersections
    gt_rows, pred_rows, areas = intersect(gt_index, pred_index)
    keys = gt.track_ids[gt_index.source_rows[gt_rows]] * len(pred_tracks)
    links, unique_keys = factorize_labels(keys + pred.track_ids[pred_index.source_rows[pred_rows]])
    gt_indices, pred_indices = np.divmod(unique_keys, max(len(pred_tracks), 1))
    intersections = np.bincount(links, areas, len(unique_keys))
    volume_sums = compute_track_volumes(gt, len(gt_tracks))[gt_indices]
    volume_sums += compute_track_volumes(pred, len(pred_tracks))[pred_indices]
    ious = divide_or_default(intersections, volume_sums - intersections, default=0)
    return Pairs(gt_indices, pred_indices, ious)
