"""What the amodal metrics share."""

from ....utils.array_types import FloatArray
from ....utils.statistics import Table
from ...core.arrays import divide_or_default
from ...core.panoptic import StuffThingsMetric
from ..batch import AmodalBatch, FrameTerms, Overlaps

type Ratio = tuple[FloatArray, FloatArray]  # numerators, denominators


class AmodalMetric(StuffThingsMetric[AmodalBatch], frozen=True):
    """A metric that defines its keys, ``compute_frame_terms`` and ``compute_values``."""

    def compute_frame_terms(self, overlaps: Overlaps) -> FrameTerms:
        raise NotImplementedError(f"{type(self).__name__} must define compute_frame_terms")

    def compute_terms(self, batch: AmodalBatch) -> Table:
        return batch.build_table(self.compute_frame_terms)


def compute_layer_scores(key: str, visible: Ratio, occluded: Ratio) -> dict[str, FloatArray]:
    """Score both layers pooled, and each alone."""
    return {
        key: divide_or_default(visible[0] + occluded[0], visible[1] + occluded[1]),
        f"{key}_visible": divide_or_default(*visible),
        f"{key}_occluded": divide_or_default(*occluded),
    }
