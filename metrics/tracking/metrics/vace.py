"""The VACE measures ATA and SFDA (Manohar et al., ACCV 2006), in TrackEval's variants."""

import numpy as np

from ....utils.additive_metric import AdditiveMetric
from ....utils.datasets import ClassGroup, DatasetInfo
from ....utils.results import ValueSpec, declare_count, declare_percent
from ....utils.scores import Values
from ....utils.statistics import Table
from ...core.arrays import divide_or_default
from ..batch import TrackingBatch
from .conventions import compute_ratio

_MIN_SIMILARITY = 0.5


class Vace(AdditiveMetric[TrackingBatch], frozen=True):
    def declare_outputs(self, dataset: DatasetInfo) -> list[ValueSpec]:
        return [
            ValueSpec("STDA", value_range=(0, None)),
            declare_percent("ATA", headline=True),
            ValueSpec("FDA", value_range=(0, None)),
            declare_percent("SFDA"),
            *map(declare_count, ("VACE_IDs", "VACE_GT_IDs", "num_non_empty_timesteps")),
        ]

    def compute_terms(self, batch: TrackingBatch) -> Table:
        overlap_counts = batch.links.sum_pairs(batch.pairs.similarities >= _MIN_SIMILARITY)
        row_counts = batch.gt_index.row_counts + batch.pred_index.row_counts
        frame_accuracies = divide_or_default(batch.frame_similarity_sums, row_counts / 2, 0)
        return batch.build_table(
            STDA=batch.sum_optimal_assignment(overlap_counts / batch.link_union_lengths),
            FDA=batch.sum_by_unit(batch.unit_by_frame, frame_accuracies),
            VACE_IDs=batch.sum_by_unit(batch.pred_tracks.unit_indices),
            VACE_GT_IDs=batch.sum_by_unit(batch.gt_tracks.unit_indices),
            num_non_empty_timesteps=batch.sum_by_unit(batch.unit_by_frame[row_counts > 0]),
        )

    def compute_values(self, sums: Values) -> Values:
        return {
            "ATA": divide_or_default(sums["STDA"], (sums["VACE_IDs"] + sums["VACE_GT_IDs"]) / 2),
            "SFDA": divide_or_default(sums["FDA"], sums["num_non_empty_timesteps"]),
            **sums,
        }

    def combine_classes(
        self, sums: Values, by_class: Values, group: ClassGroup, dataset: DatasetInfo
    ) -> Values:
        """The macro average of STDA and FDA omits empty classes, as that of the ratios does."""
        values = dict(super().combine_classes(sums, by_class, group, dataset))
        if group.average == "macro":
            indices = list(group.class_indices)
            class_count = np.count_nonzero(sums["num_non_empty_timesteps"][:, indices], axis=1)
            for key in ("STDA", "FDA"):
                values[key] = compute_ratio(sums[key][:, indices].sum(axis=1), class_count)
        return values
