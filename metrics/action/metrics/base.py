"""The option types, result keys and matching rule that several action metrics share."""

from collections.abc import Sequence
from copy import replace
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta

from ....utils.additive_metric import AdditiveMetric, merge_terms
from ....utils.array_types import BoolArray, FloatArray, IntArray
from ....utils.datasets import DatasetInfo
from ....utils.results import ValueSpec, declare_count, declare_percent
from ....utils.scores import ScoreArrays, Values
from ....utils.statistics import Statistics, Table
from ...core.arrays import divide_or_default
from ...core.matching import MAX_VARIANTS
from ...core.segments import Segments
from ..batch import ActionBatch

type Thresholds[Item] = Annotated[tuple[Item, ...], Meta(min_length=1, max_length=MAX_VARIANTS)]
type Fraction = Annotated[float, Meta(ge=0, le=1)]

DEFAULT_OVERLAPS = (0.0, 0.2, 0.4, 0.6, 0.8, 0.95)
DEFAULT_TIOU_THRESHOLDS = tuple(np.linspace(0.5, 0.95, 10).tolist())


class PooledMetric(AdditiveMetric[ActionBatch], frozen=True):
    """An additive metric whose record ``all`` pools the sums of all classes."""

    class_average = "micro"


class F1Metric(PooledMetric, frozen=True):
    """Has the terms "gt_count", "pred_count" and, optionally per threshold, "true_positives"."""

    prefix: ClassVar[str]
    overall_key: ClassVar[str] = ""  # A further value, which is not defined for a single class.

    def declare_f1_values(
        self, threshold: float | None = None, *, headline: bool
    ) -> list[ValueSpec]:
        suffix = "" if threshold is None else format_key("", threshold)
        return [
            declare_percent(f"{self.prefix}_F1{suffix}", headline=headline),
            declare_percent(f"{self.prefix}_P{suffix}"),
            declare_percent(f"{self.prefix}_R{suffix}"),
            declare_count(f"{self.prefix}_TP{suffix}"),
            declare_count(f"{self.prefix}_FP{suffix}", better="lower"),
            declare_count(f"{self.prefix}_FN{suffix}", better="lower"),
        ]

    def compute_values(self, sums: Values) -> Values:
        tp, pred_count, gt_count = sums["true_positives"], sums["pred_count"], sums["gt_count"]
        if tp.ndim > pred_count.ndim:
            pred_count, gt_count = pred_count[..., None], gt_count[..., None]
        return {
            f"{self.prefix}_F1": divide_or_default(2 * tp, pred_count + gt_count),
            f"{self.prefix}_P": divide_or_default(tp, pred_count),
            f"{self.prefix}_R": divide_or_default(tp, gt_count),
            f"{self.prefix}_TP": tp,
            f"{self.prefix}_FP": pred_count - tp,
            f"{self.prefix}_FN": gt_count - tp,
        }

    def compute_scores(
        self, statistics: Statistics, dataset: DatasetInfo, sample_weights: FloatArray
    ) -> ScoreArrays:
        scores = super().compute_scores(statistics, dataset, sample_weights)
        by_class = {key: array for key, array in scores.by_class.items() if key != self.overall_key}
        return replace(scores, by_class=by_class)


def format_key(key: str, threshold: float) -> str:
    """Return the key of a value at one threshold.

    >>> format_key("BOD_F1", 0.0), format_key("mAP", 0.8999999999999999)
    ('BOD_F1@0', 'mAP@0.9')
    """
    return f"{key}@{threshold:g}"


def split_thresholds(values: Values, thresholds: Sequence[float]) -> dict[str, FloatArray]:
    """Give each threshold, on the last axis of ``values``, its own key."""
    return {
        format_key(key, threshold): array[..., index]
        for index, threshold in enumerate(thresholds)
        for key, array in values.items()
    }


def build_f1_terms(instances: Segments, detections: Segments, *other_terms: Table) -> Table:
    """Add "gt_count" and "pred_count" to tables of other terms."""
    counts = detections.build_table(pred_count=1), instances.build_table(gt_count=1)
    return merge_terms([*other_terms, *counts])


def mark_first_candidates(best_gt_indices: IntArray, is_candidate: BoolArray) -> BoolArray:
    """Match each instance with its first candidate, at each threshold.

    A detection competes only for its best instance, even if that is already matched. That
    choice does not depend on the threshold, so no loop over detections is needed.

    >>> mark_first_candidates(np.array([7, 7]), np.array([[True, False], [True, True]])).tolist()
    [[True, False], [False, True]]
    """
    order = np.argsort(best_gt_indices, kind="stable")
    sorted_indices, is_sorted_candidate = best_gt_indices[order], is_candidate[order]
    preceding_counts: IntArray = np.cumsum(is_sorted_candidate, axis=0) - is_sorted_candidate
    group_starts = np.searchsorted(sorted_indices, sorted_indices)
    is_first = np.empty_like(is_candidate)
    is_first[order] = is_sorted_candidate & (preceding_counts == preceding_counts[group_starts])
    return is_first
