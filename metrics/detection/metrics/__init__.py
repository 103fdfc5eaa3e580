"""The detection metrics and their shared declarations. A metric is imported when selected."""

from typing import Any

from ....utils.datasets import DatasetInfo
from ....utils.interfaces import Metric
from ....utils.registry import Registry
from ....utils.results import CurveSpec

SANITY_SCORE = "sanity_score"
"""An undeclared key of ``ScoreArrays.overall``: a lenient score that the diagnostics read."""

METRICS: Registry[type[Metric[Any]]] = Registry(
    "metric",
    {
        "coco": ".coco:CocoAP",
        "voc": ".voc:VocAP",
        "kitti": ".kitti:KittiAP",
        "ap": ".ap:OutcomeAP",
        "errors": ".errors:ErrorBreakdown",
        "operating": ".operating:OperatingPoint",
    },
    __package__,
)


def declare_pr_curve(key: str) -> CurveSpec:
    return CurveSpec(key, y_label="Precision", x_label="Recall", omit_undefined=True)


def needs_all_scores(metric: Metric[Any], dataset: DatasetInfo) -> bool:
    """Return False while only headline keys are resampled, when the others can be omitted."""
    if dataset.resampled_keys is None:
        return True
    specs = (spec for spec in metric.declare_outputs(dataset) if spec.key in dataset.resampled_keys)
    return not all(getattr(spec, "headline", False) for spec in specs)
