"""COCO's average precision and recall (Lin et al., ECCV 2014), as pycocotools computes them.

Most detections overlap no annotation. Only the others, the *paired* detections, have a row in the
table ``paired``, which is in the same order as ``detections``.
"""

from collections.abc import Sequence
from copy import replace

import numpy as np

from ....utils.array_types import BoolArray, FloatArray, IntArray
from ....utils.datasets import DatasetInfo
from ....utils.interfaces import Metric
from ....utils.results import CurveSpec, ValueSpec, declare_percent
from ....utils.scores import ScoreArrays, Values, stack_values
from ....utils.statistics import CLASS_INDEX, SAMPLE_INDEX, Statistics, Table, take_rows
from ...core.arrays import divide_or_default
from ...core.average_precision import argsort_by_confidence, rank_within_groups
from ...core.geometry import CandidatePairs, Geometry
from ...core.matching import match_greedily, merge_bits, pack_bits
from ...core.ragged import concatenate_ranges
from ..batch import DetectionBatch
from ..structures import Instances
from . import SANITY_SCORE, declare_pr_curve, needs_all_scores
from .options import DEFAULT_MAX_DETS, MaxDets
from .ranked_lists import CONFIDENCE, RankedDetections, Weights, list_draws, weight_rows

# The rounding must equal pycocotools': the ninth threshold is 0.8999999999999999.
THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALL_LEVELS = np.linspace(0, 1, 101)
AREA_RANGES = frozendict({"": (0, 1e10), "s": (0, 32**2), "m": (32**2, 96**2), "l": (96**2, 1e10)})
"""By key suffix. Both bounds are inclusive."""

_THRESHOLD_INDICES = frozendict({"50": 0, "75": 5})
_ALL_THRESHOLD_BITS = (1 << len(THRESHOLDS)) - 1
_RANGE_SHIFTS = len(THRESHOLDS) * np.arange(len(AREA_RANGES), dtype=np.uint64)
"""All area ranges are matched at once: range r and threshold t have bit ``shifts[r] + t``."""
_PAIRED_FLAG = 1 << len(AREA_RANGES)
"""The highest bit of a detection's ``flags``. Bit r is set if its area is in range r."""


class CocoAP(Metric[DetectionBatch], frozen=True):
    """``max_dets`` has the ascending limits on the detections per image and class."""

    required_inputs = frozenset({"geometry", "crowd flags"})

    max_dets: MaxDets = DEFAULT_MAX_DETS

    def declare_outputs(self, dataset: DatasetInfo) -> list[ValueSpec | CurveSpec]:
        precision_suffixes = ("", *_THRESHOLD_INDICES, *"sml")
        return [
            *(declare_percent(f"AP{suffix}", headline=True) for suffix in precision_suffixes),
            *(declare_percent(f"AR{suffix}") for suffix in (*self.max_dets, *"sml")),
            *(declare_pr_curve(f"PR{suffix}") for suffix in _THRESHOLD_INDICES),
        ]

    def compute_statistics(self, batch: DetectionBatch) -> Statistics:
        gt, pred = batch.ground_truth, batch.prediction
        order, ranks = self._rank_detections(batch)
        is_counted = _find_area_ranges(batch, gt, batch.gt_geometry) & ~gt.is_ignored
        pairs = batch.find_pairs(order, THRESHOLDS[0])
        paired_rows, outcomes = _match_pairs(pairs, is_counted, gt.is_ignored)
        flags = pack_bits(_find_area_ranges(batch, pred, batch.pred_geometry), np.uint8)[order]
        flags[paired_rows] |= _PAIRED_FLAG
        sample_indices = pred.sample_indices.astype(np.int32)[order]
        class_dtype = np.min_scalar_type(-len(batch.class_names) - 1)
        outcomes |= {SAMPLE_INDEX: sample_indices[paired_rows], "rank": ranks[paired_rows]}
        return {
            "annotations": gt.build_table() | {"is_counted": is_counted.T},
            "detections": {
                SAMPLE_INDEX: sample_indices,
                CLASS_INDEX: pred.class_indices.astype(class_dtype)[order],
                CONFIDENCE: pred.confidences[order],
                "flags": flags,
            },
            "paired": outcomes,
        }

    def compute_scores(
        self, statistics: Statistics, dataset: DatasetInfo, sample_weights: FloatArray
    ) -> ScoreArrays:
        detections, _ = _link_paired_rows(statistics)
        lists = RankedDetections.rank_by_class(statistics | {"detections": detections}, dataset)
        lists = _add_outcomes(lists, statistics["paired"])
        draws, is_complete = list_draws(sample_weights), needs_all_scores(self, dataset)
        values = {**_score_area_range(lists, suffix, draws, is_complete) for suffix in AREA_RANGES}
        if is_complete:
            values |= stack_values([self._compute_recalls(lists, weights) for weights in draws])
        # Divide by the maximum recall under max_dets, so that dense images trigger no diagnosis.
        max_recall = min(len(lists.pred_list_indices) / max(len(lists.gt_list_indices), 1), 1) or 1
        values[SANITY_SCORE] = values["AP50"] / max_recall
        return ScoreArrays.from_class_values(values, dataset.classes)

    def compute_sample_scores(self, statistics: Statistics, dataset: DatasetInfo) -> Table:
        paired = statistics["paired"]
        detections, paired_rows = _link_paired_rows(statistics)
        # Most detections follow their list's last true positive, and so cannot affect its AP.
        is_tp = np.any([paired[f"tp_bits{suffix}"] for suffix in AREA_RANGES], axis=0)
        rows = _find_list_prefixes(paired_rows[is_tp], paired["rank"][is_tp])
        tables = statistics | {"detections": take_rows(detections, rows)}
        lists = _add_outcomes(RankedDetections.rank_by_sample(tables, dataset), paired)
        means: Table = {}
        for suffix in AREA_RANGES:  # One at a time, since each has a curve per image and class.
            values = _score_area_range(lists, suffix, [None], is_complete=False)
            means |= lists.average_lists({key: array[0] for key, array in values.items()})
        return means

    def _rank_detections(self, batch: DetectionBatch) -> tuple[IntArray, IntArray]:
        """Return the detections within ``max_dets``, by image, class and rank, and their ranks."""
        keys, max_count = batch.compute_group_keys(batch.prediction), self.max_dets[-1]
        order = argsort_by_confidence(keys, batch.prediction.confidences)
        ranks = rank_within_groups(keys[order])
        is_kept = ranks < max_count
        return order[is_kept], ranks.astype(np.min_scalar_type(max_count))[is_kept]

    def _compute_recalls(self, lists: RankedDetections, weights: Weights) -> Table:
        """Return each list's AR under each limit of ``max_dets``."""
        rows = np.flatnonzero(lists.detections["tp_bits"])
        columns = {name: lists.detections[name][rows] for name in (SAMPLE_INDEX, "tp_bits", "rank")}
        tp_counts = weight_rows(columns, np.bitwise_count(columns["tp_bits"]), weights)
        gt_counts = lists.count_annotations(lists.annotations["is_counted"][:, 0], weights)
        recalls = {}
        for max_count in self.max_dets:
            kept_counts = tp_counts * (columns["rank"] < max_count)
            tp_sums = np.bincount(lists.pred_list_indices[rows], kept_counts, len(lists))
            recalls[f"AR{max_count}"] = divide_or_default(tp_sums, len(THRESHOLDS) * gt_counts)
        return recalls


def _find_area_ranges(batch: DetectionBatch, instances: Instances, geometry: Geometry) -> BoolArray:
    """Return whether each instance is in each area range, with shape (range_count, row_count)."""
    areas = geometry.areas if instances.areas is None else instances.areas
    is_inside = np.array([(areas >= low) & (areas <= high) for low, high in AREA_RANGES.values()])
    if batch.rules.is_normalized:
        is_inside[1:] = False
    return is_inside


def _match_pairs(
    pairs: CandidatePairs, is_counted: BoolArray, is_crowd: BoolArray
) -> tuple[IntArray, Table]:
    """Return the paired detections and, for each area range, the thresholds at which they match
    a counted annotation (``tp_bits``) or an ignored one (``ignored_bits``)."""
    # Multiplying by this copies the threshold bits into every range.
    range_multiplier = (np.uint64(1) << _RANGE_SHIFTS).sum()
    allowed_bits = pack_bits(pairs.similarities >= THRESHOLDS[:, None]) * range_multiplier
    ignored_bits = pack_bits(np.repeat(~is_counted, len(THRESHOLDS), axis=0))[pairs.gt_indices]
    reusable = is_crowd[pairs.gt_indices]
    match_bits = match_greedily(
        *pairs, allowed_bits, ties="last", is_fallback=ignored_bits, reusable=reusable
    )
    paired_rows, row_by_pair = np.unique(pairs.pred_indices, return_inverse=True)
    outcomes = {}
    for name, mask in (("tp_bits", ~ignored_bits), ("ignored_bits", ignored_bits)):
        bits = merge_bits(match_bits & mask, row_by_pair, len(paired_rows))
        for suffix, shift in zip(AREA_RANGES, _RANGE_SHIFTS, strict=True):
            outcomes[name + suffix] = (bits >> shift & _ALL_THRESHOLD_BITS).astype(np.uint16)
    return paired_rows, outcomes


def _link_paired_rows(statistics: Statistics) -> tuple[Table, IntArray]:
    """Return the detections with their index into ``paired``, and the paired detections' rows."""
    detections = statistics["detections"]
    paired_rows = np.flatnonzero(detections["flags"] >= _PAIRED_FLAG)
    paired_indices = np.zeros(len(detections["flags"]), np.int32)
    paired_indices[paired_rows] = np.arange(len(paired_rows))
    return detections | {"paired_index": paired_indices}, paired_rows


def _add_outcomes(lists: RankedDetections, paired: Table) -> RankedDetections:
    """Expand the columns of ``paired`` to all detections."""
    flags, outcomes = lists.detections["flags"], {}
    rows = np.flatnonzero(flags >= _PAIRED_FLAG)
    paired = take_rows(paired, lists.detections["paired_index"][rows])
    for name in ("rank", *(f"tp_bits{suffix}" for suffix in AREA_RANGES)):
        outcomes[name] = np.zeros(len(flags), paired[name].dtype)
        outcomes[name][rows] = paired[name]
    for range_index, suffix in enumerate(AREA_RANGES):
        # An unmatched detection outside the area range is ignored.
        bits = (flags & 1 << range_index == 0) * np.uint16(_ALL_THRESHOLD_BITS)
        bits[rows] = bits[rows] & ~paired[f"tp_bits{suffix}"] | paired[f"ignored_bits{suffix}"]
        outcomes[f"ignored_bits{suffix}"] = bits
    return replace(lists, detections=lists.detections | outcomes)


def _find_list_prefixes(tp_rows: IntArray, tp_ranks: IntArray) -> IntArray:
    """Return the rows of each list from its start to its last true positive."""
    starts = tp_rows - tp_ranks
    is_last = np.diff(starts, append=-1) != 0
    return concatenate_ranges(starts[is_last], tp_rows[is_last] - starts[is_last] + 1)


def _score_area_range(
    lists: RankedDetections, suffix: str, draws: Sequence[Weights], is_complete: bool
) -> Values:
    """Return the AP keys of each draw and list and, if ``is_complete``, the range's other keys."""
    ranking, parts = lists.build_ranking(len(THRESHOLDS), suffix), []
    is_counted = lists.annotations["is_counted"][:, list(AREA_RANGES).index(suffix)]
    for weights in draws:
        curves = ranking.compute_curves(lists.count_annotations(is_counted, weights), weights)
        ap_by_threshold = curves.compute_average_precision(RECALL_LEVELS)
        values = {f"AP{suffix}": ap_by_threshold.mean(axis=0)}
        if not suffix:
            values |= {f"AP{key}": ap_by_threshold[row] for key, row in _THRESHOLD_INDICES.items()}
        if is_complete and suffix:
            values[f"AR{suffix}"] = curves.compute_max_recall().mean(axis=0)
        elif is_complete:
            precision = curves.interpolate_precision(RECALL_LEVELS)
            values |= {f"PR{key}": precision[row] for key, row in _THRESHOLD_INDICES.items()}
        parts.append(values)
    return stack_values(parts)
