"""Segmental edit score and F1 (Lea et al. 2017), as MS-TCN computes them."""

from collections import defaultdict
from collections.abc import Sequence
from copy import replace
from itertools import pairwise
from typing import Annotated

import numpy as np
from msgspec import Meta

from ....utils.datasets import DatasetInfo
from ....utils.results import ValueSpec, declare_percent
from ....utils.scores import Values
from ....utils.statistics import CLASS_INDEX, SAMPLE_INDEX, Table
from ...core.arrays import divide_or_default, find_group_offsets
from ...core.matching import select_best_pairs
from ...core.segments import Segments, find_overlapping_pairs
from ..batch import ActionBatch
from .base import F1Metric, Thresholds, build_f1_terms, mark_first_candidates, split_thresholds


class Segmental(F1Metric, frozen=True):
    required_inputs = frozenset({"labels"})
    prefix = "Seg"
    overall_key = "Edit"

    segmental_overlaps: Thresholds[Annotated[float, Meta(gt=0, le=1)]] = (0.1, 0.25, 0.5)
    legacy_last_segment: bool = False

    def declare_outputs(self, dataset: DatasetInfo) -> list[ValueSpec]:
        specs = [declare_percent("Edit", headline=True)]
        for overlap in self.segmental_overlaps:
            specs += self.declare_f1_values(overlap, headline=True)
        return specs

    def compute_terms(self, batch: ActionBatch) -> Table:
        gt_runs, pred_runs = map(self._select_runs, (batch.gt_labels, batch.pred_labels))
        pred_indices, gt_indices = find_overlapping_pairs(pred_runs, gt_runs, same_class=True)
        iou = pred_runs[pred_indices].compute_frame_iou(gt_runs[gt_indices])
        best_pairs = select_best_pairs(pred_indices, gt_indices, iou)
        is_candidate = iou[best_pairs, None] >= np.array(self.segmental_overlaps)
        is_match = mark_first_candidates(gt_indices[best_pairs], is_candidate)
        transcripts = (_list_transcripts(runs, batch.sample_count) for runs in (gt_runs, pred_runs))
        # The edit score belongs to no class, so it is summed under background.
        edit_terms: Table = {
            SAMPLE_INDEX: np.arange(batch.sample_count),
            CLASS_INDEX: np.zeros(batch.sample_count, np.int64),
            "edit_score": np.array(list(map(_compute_edit_score, *transcripts, strict=True))),
            "sequence_count": np.ones(batch.sample_count),
        }
        match_terms = pred_runs[pred_indices[best_pairs]].build_table(true_positives=is_match)
        return build_f1_terms(gt_runs, pred_runs, match_terms, edit_terms)

    def compute_values(self, sums: Values) -> Values:
        f1_values = split_thresholds(super().compute_values(sums), self.segmental_overlaps)
        return {"Edit": divide_or_default(sums["edit_score"], sums["sequence_count"])} | f1_values

    def _select_runs(self, labels: Segments) -> Segments:
        if self.legacy_last_segment:
            is_last = np.diff(labels.sample_index, append=-1) != 0
            labels = replace(labels, end=labels.end - is_last)
        return labels.drop_background()


def _list_transcripts(runs: Segments, sample_count: int) -> list[list[int]]:
    """Return the class indices of each sample's runs."""
    class_indices = runs.class_index.tolist()
    offsets = find_group_offsets(runs.sample_index, sample_count).tolist()
    return [class_indices[start:stop] for start, stop in pairwise(offsets)]


def _compute_edit_score(gt_classes: Sequence[int], pred_classes: Sequence[int]) -> float:
    """Return 1 minus the Levenshtein distance divided by the longer length.

    >>> _compute_edit_score([1, 2], [1, 3, 3, 2]), _compute_edit_score([], [])
    (0.5, 1.0)
    """
    shorter, longer = sorted((gt_classes, pred_classes), key=len)
    return 1 - _compute_levenshtein_distance(shorter, longer) / max(len(longer), 1)


def _compute_levenshtein_distance(pattern: Sequence[int], text: Sequence[int]) -> int:
    """Myers' bit-vector algorithm (JACM 1999). Bit i of ``vertical_plus`` or ``vertical_minus``
    is set if the current column of the distance matrix changes by +1 or -1 after row i."""
    match_bits: dict[int, int] = defaultdict(int)
    for row, symbol in enumerate(pattern):
        match_bits[symbol] |= 1 << row
    row_mask = (1 << len(pattern)) - 1
    vertical_plus, vertical_minus = row_mask, 0
    for symbol in text:
        equal = match_bits[symbol] | vertical_minus
        diagonal_zero = (((equal & vertical_plus) + vertical_plus) ^ vertical_plus) | equal
        horizontal_plus = (vertical_minus | ~(diagonal_zero | vertical_plus)) << 1 | 1
        horizontal_minus = (diagonal_zero & vertical_plus) << 1
        vertical_plus = (horizontal_minus | ~(diagonal_zero | horizontal_plus)) & row_mask
        vertical_minus = diagonal_zero & horizontal_plus & row_mask
    return len(text) + vertical_plus.bit_count() - vertical_minus.bit_count()
