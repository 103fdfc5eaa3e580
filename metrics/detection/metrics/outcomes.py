"""Assigns ``DetectionEval``'s outcome to every box of all samples.

The matching is not one-to-one and ignores confidences. Each box has two best matches: among all
boxes of its sample, and among those of its label. They do not depend on the filter, so they are
computed once, and each filter costs a few mask operations.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
lazy from numpy.typing import DTypeLike

from ....utils.array_types import AnyArray, BoolArray, FloatArray, IntArray
from ...core.matching import iter_range_pairs
from ...core.ragged import compute_offsets
from ..structures import Detections, Instances
from .box_list import BoxList
from .criteria import Criterion

type Thresholds = Mapping[Any, float] | Sequence[float] | AnyArray | float
type PairLookup = Callable[[IntArray, IntArray], FloatArray]
"""Maps ground-truth and detection indices to the criterion's value for each pair."""


@dataclass(frozen=True)
class SampleBoxes:
    """The boxes of all samples, sorted by sample. Class indices refer to ``labels``."""

    gt: Instances
    pred: Detections
    sample_count: int
    labels: AnyArray

    @cached_property
    def gt_offsets(self) -> IntArray:
        return compute_offsets(np.bincount(self.gt.sample_indices, minlength=self.sample_count))

    @cached_property
    def pred_offsets(self) -> IntArray:
        return compute_offsets(np.bincount(self.pred.sample_indices, minlength=self.sample_count))


class RunningArgmax:
    """Each box's highest similarity so far, and the index of that match, or -1."""

    def __init__(self, box_count: int) -> None:
        self.similarities = np.full(box_count, -np.inf)
        self.indices = np.full(box_count, -1, np.intp)

    def update(self, rows: IntArray, indices: IntArray, similarities: FloatArray) -> None:
        """Add the pairs of box ``rows[i]`` and ``indices[i]``. Ties go to the earliest call, and
        then to the lowest index."""
        improved = np.flatnonzero(similarities > self.similarities[rows])
        rows, indices, similarities = rows[improved], indices[improved], similarities[improved]
        np.maximum.at(self.similarities, rows, similarities)
        is_best = similarities == self.similarities[rows]
        self.indices[rows[is_best]] = np.iinfo(np.intp).max
        np.minimum.at(self.indices, rows[is_best], indices[is_best])


class FilterMasks(NamedTuple):
    ignored_gt: BoolArray
    discarded_gt: BoolArray
    discarded_pred: BoolArray


class OutcomeMatcher:
    """Finds each box's best matches, and assigns the outcomes under any filter's masks.

    ``lookup`` replaces the criterion's values. A similarity is a value times the criterion's sign.
    """

    def __init__(
        self,
        samples: SampleBoxes,
        criterion: Criterion,
        thresholds: Thresholds,
        epsilon: float,
        lookup: PairLookup | None = None,
    ) -> None:
        gt, pred = samples.gt, samples.pred
        self._samples, self._sign = samples, criterion.sign
        class_thresholds = [_get_threshold(thresholds, label) for label in samples.labels.tolist()]
        self._thresholds = self._sign * np.array(class_thresholds, float)
        self._epsilon = self._sign * epsilon
        self._gt_same, self._gt_any = RunningArgmax(len(gt)), RunningArgmax(len(gt))
        self._pred_same, self._pred_any = RunningArgmax(len(pred)), RunningArgmax(len(pred))
        starts = samples.pred_offsets[gt.sample_indices]
        counts = samples.pred_offsets[gt.sample_indices + 1] - starts
        for rows, columns in iter_range_pairs(starts, counts):
            if lookup:
                values = lookup(rows, columns)
            else:
                values = criterion.compute_values(gt.boxes, rows, pred.boxes, columns)
            similarities = self._sign * values
            self._gt_any.update(rows, columns, similarities)
            self._pred_any.update(columns, rows, similarities)
            pairs = np.flatnonzero(gt.class_indices[rows] == pred.class_indices[columns])
            self._gt_same.update(rows[pairs], columns[pairs], similarities[pairs])
            self._pred_same.update(columns[pairs], rows[pairs], similarities[pairs])

    def assign_outcomes(
        self, masks: FilterMasks, label_dtype: DTypeLike | None = None
    ) -> tuple[BoxList, BoxList]:
        """Return the paired lists of all ground-truth boxes and all detections."""
        gt, pred, labels = self._samples.gt, self._samples.pred, self._samples.labels
        dtype = labels.dtype if label_dtype is None else label_dtype
        gt_list, pred_list = BoxList(len(gt), dtype), BoxList(len(pred), dtype)
        gt_list.pair_with(pred_list)
        gt_list.gt_labels[:] = labels[gt.class_indices]
        gt_list.ignored = masks.ignored_gt | masks.discarded_gt
        pred_list.pred_labels[:] = labels[pred.class_indices]
        pred_list.pred_scores[:] = pred.confidences
        self._fill_gt_list(gt_list, pred_list)
        self._fill_pred_list(gt_list, pred_list, masks)
        return gt_list, pred_list

    def _fill_gt_list(self, gt_list: BoxList, pred_list: BoxList) -> None:
        gt_classes, pred_classes = self._samples.gt.class_indices, self._samples.pred.class_indices
        thresholds = self._select_thresholds(gt_classes, gt_list.valid)
        is_matched = gt_list.valid & (self._gt_same.similarities > thresholds)
        indices = self._select_matches(gt_list, is_matched, self._gt_same, self._gt_any)
        rows = np.flatnonzero(indices >= 0)
        gt_list.localized[rows] = (is_matched | (self._gt_any.similarities > thresholds))[rows]
        gt_list.classified[rows] = gt_classes[rows] == pred_classes[indices[rows]]
        gt_list.pred_labels[rows] = pred_list.pred_labels[indices[rows]]
        gt_list.pred_scores[rows] = pred_list.pred_scores[indices[rows]]
        gt_list.matched_idx[is_matched] = indices[is_matched]

    def _fill_pred_list(self, gt_list: BoxList, pred_list: BoxList, masks: FilterMasks) -> None:
        gt_classes, pred_classes = self._samples.gt.class_indices, self._samples.pred.class_indices
        # For each detection, the last ground-truth box that selected it, or -1.
        gt_index_by_pred = np.full(len(pred_list), -1, np.intp)
        matched_gt_rows = np.flatnonzero(gt_list.matched_idx >= 0)
        np.maximum.at(gt_index_by_pred, gt_list.matched_idx[matched_gt_rows], matched_gt_rows)
        pred_list.ignored = masks.discarded_pred & (gt_index_by_pred < 0)

        same_label, any_label = self._pred_same, self._pred_any
        has_candidate = pred_list.valid & (same_label.indices >= 0)
        thresholds = self._select_thresholds(pred_classes, has_candidate)
        is_matched = pred_list.valid & (same_label.similarities > thresholds)
        pred_list.matched_idx = self._select_matches(pred_list, is_matched, same_label, any_label)
        rows = np.flatnonzero(pred_list.matched_idx >= 0)
        gt_rows, is_matched = pred_list.matched_idx[rows], is_matched[rows]
        gt_thresholds = self._select_thresholds(gt_classes[gt_rows], ~is_matched)
        is_localized = is_matched | (any_label.similarities[rows] > gt_thresholds)
        pred_list.localized[rows] = is_localized
        pred_list.classified[rows] = pred_classes[rows] == gt_classes[gt_rows]
        pred_list.gt_labels[rows] = gt_list.gt_labels[gt_rows]
        is_on_ignored = is_localized & masks.ignored_gt[gt_rows]
        is_ignored = np.where(is_matched, gt_list.ignored[gt_rows], is_on_ignored)
        pred_list.ignored[rows] = is_ignored
        pred_list.duplicated[rows] = is_matched & ~is_ignored & (gt_index_by_pred[rows] != gt_rows)

    def _select_matches(
        self, boxes: BoxList, is_matched: BoolArray, same: RunningArgmax, any_label: RunningArgmax
    ) -> IntArray:
        """Set ``bg`` and ``loc_scores``. Return each box's best match, or -1 for background."""
        is_above_epsilon = boxes.valid & (any_label.similarities > self._epsilon)
        boxes.bg = boxes.valid & ~is_matched & ~is_above_epsilon
        similarities = np.where(is_matched, same.similarities, any_label.similarities)
        boxes.loc_scores = np.where(boxes.valid, self._sign * similarities, np.nan)
        return np.select([is_matched, is_above_epsilon], [same.indices, any_label.indices], -1)

    def _select_thresholds(self, class_indices: IntArray, is_required: BoolArray) -> FloatArray:
        thresholds: FloatArray = self._thresholds[class_indices]
        if len(missing_classes := class_indices[is_required & np.isnan(thresholds)]):
            label = self._samples.labels.tolist()[missing_classes[0]]
            raise ValueError(f"thresholds has no value for label {label!r}")
        return thresholds


def _get_threshold(thresholds: Any, label: Any) -> float:
    if isinstance(thresholds, Real):
        return float(thresholds)
    try:
        return float(thresholds[label])
    except LookupError, TypeError:
        return np.nan
