"""The numbers of detections and of ids, which every record has."""

from ....utils.additive_metric import AdditiveMetric
from ....utils.datasets import DatasetInfo
from ....utils.results import ValueSpec, declare_count
from ....utils.scores import Values
from ....utils.statistics import Table
from ..batch import TrackingBatch


class Count(AdditiveMetric[TrackingBatch], frozen=True):
    def declare_outputs(self, dataset: DatasetInfo) -> list[ValueSpec]:
        return [declare_count(key) for key in ("Dets", "GT_Dets", "IDs", "GT_IDs")]

    def compute_terms(self, batch: TrackingBatch) -> Table:
        return batch.build_table(
            Dets=batch.pred_counts,
            GT_Dets=batch.gt_counts,
            IDs=batch.sum_by_unit(batch.pred_tracks.unit_indices),
            GT_IDs=batch.sum_by_unit(batch.gt_tracks.unit_indices),
        )

    def compute_values(self, sums: Values) -> Values:
        return sums
