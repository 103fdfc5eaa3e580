"""Ranks detections by confidence, in lists such as one per class or per image and class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ....utils.array_types import AnyArray, BoolArray, FloatArray, IntArray
from ....utils.datasets import DatasetInfo
from ....utils.statistics import (
    CLASS_INDEX,
    SAMPLE_INDEX,
    Statistics,
    Table,
    compute_group_means,
    take_rows,
)
from ...core.arrays import find_group_offsets
from ...core.average_precision import Ranking, argsort_by_confidence
from ...core.matching import iter_group_pairs

CONFIDENCE = "confidence"

type Weights = FloatArray | None
"""One draw's weight for each sample. None stands for all ones, and allows faster code."""


@dataclass(frozen=True)
class RankedDetections:
    """The statistics tables ``annotations`` and ``detections``, divided into lists."""

    annotations: Table
    gt_list_indices: AnyArray
    detections: Table  # Sorted stably by list and descending confidence.
    pred_list_indices: AnyArray
    group_indices: IntArray  # For each list, the mean that it enters: its image, or 0.
    group_count: int

    def __len__(self) -> int:
        return len(self.group_indices)

    @classmethod
    def rank_by_column(cls, statistics: Statistics, column: str, list_count: int) -> Self:
        gt, pred = statistics["annotations"], statistics["detections"]
        pred = take_rows(pred, argsort_by_confidence(pred[column], pred[CONFIDENCE]))
        return cls(gt, gt[column], pred, pred[column], np.zeros(list_count, np.intp), 1)

    @classmethod
    def rank_by_class(cls, statistics: Statistics, dataset: DatasetInfo) -> Self:
        return cls.rank_by_column(statistics, CLASS_INDEX, len(dataset.classes))

    @classmethod
    def rank_pooled(cls, statistics: Statistics) -> Self:
        """Build a single list of all classes."""
        tables = {
            name: table | {CLASS_INDEX: np.zeros_like(table[CLASS_INDEX])}
            for name, table in statistics.items()
        }
        return cls.rank_by_column(tables, CLASS_INDEX, 1)

    @classmethod
    def rank_by_sample(cls, statistics: Statistics, dataset: DatasetInfo) -> Self:
        """Build a list for each image and class that has an annotation."""
        gt, pred = statistics["annotations"], statistics["detections"]
        class_count = max(len(dataset.classes), 1)
        gt_keys, pred_keys = (
            table[SAMPLE_INDEX].astype(np.intp) * class_count + table[CLASS_INDEX]
            for table in (gt, pred)
        )
        list_keys, gt_list_indices = np.unique(gt_keys, return_inverse=True)
        blocks = iter_group_pairs(list_keys, pred_keys)
        list_indices, rows = map(np.concatenate, zip(*blocks, strict=True))
        pred = take_rows(pred, rows[argsort_by_confidence(list_indices, pred[CONFIDENCE][rows])])
        sample_indices = list_keys // class_count
        return cls(gt, gt_list_indices, pred, list_indices, sample_indices, len(dataset.samples))

    @cached_property
    def offsets(self) -> IntArray:
        """The first detection of each list, followed by the detection count."""
        return find_group_offsets(self.pred_list_indices, len(self))

    @cached_property
    def tie_stops(self) -> IntArray:
        """For each detection, the row after the last one of its list with equal confidence."""
        is_run_end = np.diff(self.detections[CONFIDENCE], append=np.nan) != 0
        stops = np.flatnonzero(is_run_end | (np.diff(self.pred_list_indices, append=-1) != 0)) + 1
        return np.repeat(stops, np.diff(stops, prepend=0))

    def build_ranking(self, variant_count: int = 1, suffix: str = "") -> Ranking:
        """Index the columns ``tp_bits<suffix>`` and ``ignored_bits<suffix>``."""
        return Ranking(
            self.pred_list_indices,
            self.detections[f"tp_bits{suffix}"],
            group_count=len(self),
            variant_count=variant_count,
            ignored=self.detections[f"ignored_bits{suffix}"],
            sample_indices=self.detections[SAMPLE_INDEX],
        )

    def count_annotations(self, mask: BoolArray | None, weights: Weights = None) -> FloatArray:
        """Return each list's weighted number of annotations: those in ``mask``, or all."""
        is_selected = np.ones(len(self.gt_list_indices), bool) if mask is None else mask
        row_weights = weight_rows(self.annotations, is_selected, weights)
        return np.bincount(self.gt_list_indices, row_weights, len(self)).astype(float)

    def sum_detections(self, values: AnyArray) -> FloatArray:
        """Sum a value per detection over each list."""
        return np.bincount(self.pred_list_indices, values, len(self)).astype(float)

    def average_lists(self, values_by_key: Mapping[str, FloatArray]) -> Table:
        """Average each group's defined values."""
        return {
            key: compute_group_means(self.group_indices, values, self.group_count)
            for key, values in values_by_key.items()
        }


def list_draws(sample_weights: FloatArray) -> Sequence[Weights]:
    is_unweighted = len(sample_weights) == 1 and (sample_weights == 1).all()
    return [None] if is_unweighted else list(sample_weights)


def weight_rows(table: Table, values: AnyArray, weights: Weights) -> AnyArray:
    """Multiply each row's value by the weight of its sample."""
    return values if weights is None else weights.take(table[SAMPLE_INDEX]) * values
