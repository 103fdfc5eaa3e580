"""OSPA and OSPA(2), with cutoff 1, order 1 and base distance 1 - similarity.

Defined for vision by Nguyen et al., TPAMI 2023 (doi:10.1109/TPAMI.2022.3227571).
"""

from typing import ClassVar

import numpy as np

from ....utils.additive_metric import CLASS_COUNT, SAMPLE_COUNT, AdditiveMetric
from ....utils.array_types import AnyArray, FloatArray
from ....utils.datasets import DatasetInfo
from ....utils.results import ValueSpec, declare_percent
from ....utils.scores import Values
from ....utils.statistics import Table
from ...core.arrays import divide_or_default
from ..batch import TrackingBatch
from .conventions import compute_ratio


class _SetDistance(AdditiveMetric[TrackingBatch], frozen=True):
    key: ClassVar[str]

    def declare_outputs(self, dataset: DatasetInfo) -> list[ValueSpec]:
        keys = (self.key, f"{self.key}_CARD", f"{self.key}_LOC")
        return [declare_percent(key, better="lower", headline=key == self.key) for key in keys]

    def compute_values(self, sums: Values) -> Values:
        unit_counts = sums[SAMPLE_COUNT] * sums[CLASS_COUNT]
        cardinality = divide_or_default(sums["cardinality"], unit_counts)
        localization = divide_or_default(sums["localization"], unit_counts)
        return {
            self.key: cardinality + localization,
            f"{self.key}_CARD": cardinality,
            f"{self.key}_LOC": localization,
        }


class Ospa(_SetDistance, frozen=True):
    """The distance between the two sets of detections of each frame, averaged over all frames."""

    key = "OSPA"

    def compute_terms(self, batch: TrackingBatch) -> Table:
        set_sizes = batch.gt_index.row_counts, batch.pred_index.row_counts
        errors = _compute_errors(*set_sizes, batch.frame_similarity_sums)
        sums = {name: batch.sum_by_unit(batch.unit_by_frame, errors[name]) for name in errors}
        return batch.build_table(**{name: sums[name] / batch.unit_frame_counts for name in sums})


class TrackOspa(_SetDistance, frozen=True):
    """The distance between the two sets of tracks. The distance of two tracks is the mean over
    the frames in which either exists."""

    key = "OSPA2"

    def compute_terms(self, batch: TrackingBatch) -> Table:
        similarities = batch.links.sum_pairs(batch.pairs.similarities) / batch.link_union_lengths
        gt_counts = batch.sum_by_unit(batch.gt_tracks.unit_indices)
        pred_counts = batch.sum_by_unit(batch.pred_tracks.unit_indices)
        similarity_sums = batch.sum_optimal_assignment(similarities)
        return batch.build_table(**_compute_errors(gt_counts, pred_counts, similarity_sums))


def _compute_errors(gt_sizes: AnyArray, pred_sizes: AnyArray, similarity_sums: FloatArray) -> Table:
    """Return OSPA's two terms from the set sizes and the optimal assignment's total similarity."""
    min_sizes, max_sizes = np.minimum(gt_sizes, pred_sizes), np.maximum(gt_sizes, pred_sizes)
    return {
        "cardinality": compute_ratio(max_sizes - min_sizes, max_sizes),
        "localization": compute_ratio(min_sizes - similarity_sums, max_sizes),
    }
