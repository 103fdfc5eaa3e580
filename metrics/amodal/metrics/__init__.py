"""The metrics of amodal panoptic segmentation."""

from ....utils.interfaces import Metric
from ....utils.registry import Registry
from ..batch import AmodalBatch

METRICS: Registry[type[Metric[AmodalBatch]]] = Registry(
    "metric",
    {"apq": ".apq:Apq", "apq_ref": ".apq:ReferenceApq", "apc": ".apc:Apc", "pq": ".pq:Pq"},
    __package__,
)
