"""IDF1, IDR and IDP (Ristani et al., ECCV Workshops 2016, arXiv:1609.01775)."""

from ....utils.additive_metric import AdditiveMetric
from ....utils.datasets import DatasetInfo
from ....utils.results import ValueSpec, declare_count, declare_percent
from ....utils.scores import Values
from ....utils.statistics import Table
from ..batch import TrackingBatch
from .conventions import Threshold, compute_ratio


class Identity(AdditiveMetric[TrackingBatch], frozen=True):
    """``threshold`` is the minimum similarity at which two detections can match."""

    threshold: Threshold = 0.5

    def declare_outputs(self, dataset: DatasetInfo) -> list[ValueSpec]:
        return [
            declare_percent("IDF1", headline=True),
            *map(declare_percent, ("IDR", "IDP")),
            declare_count("IDTP"),
            *(declare_count(key, better="lower") for key in ("IDFN", "IDFP")),
        ]

    def compute_terms(self, batch: TrackingBatch) -> Table:
        # The paper minimizes IDFN + IDFP. Both detection counts are fixed, so maximizing IDTP
        # gives the same assignment. Unlike in CLEAR, TrackEval subtracts no epsilon here.
        overlap_counts = batch.links.sum_pairs(batch.pairs.similarities >= self.threshold)
        tp = batch.sum_optimal_assignment(overlap_counts)
        return batch.build_table(IDTP=tp, IDFN=batch.gt_counts - tp, IDFP=batch.pred_counts - tp)

    def compute_values(self, sums: Values) -> Values:
        tp, fn, fp = sums["IDTP"], sums["IDFN"], sums["IDFP"]
        return {
            "IDF1": compute_ratio(tp, tp + fn / 2 + fp / 2),
            "IDR": compute_ratio(tp, tp + fn),
            "IDP": compute_ratio(tp, tp + fp),
            **sums,
        }
