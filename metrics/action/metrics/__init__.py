"""The action metrics, by their names in ``--metric-names``."""

from ....utils.interfaces import Metric
from ....utils.registry import Registry
from ..batch import ActionBatch

METRICS: Registry[type[Metric[ActionBatch]]] = Registry(
    "metric",
    {
        "bod": ".bounded:BoundedOnline",
        "boffd": ".bounded:BoundedOffline",
        "actionf1": ".windows:ActionF1",
        "latency": ".windows:LatencyF1",
        "point": ".windows:PointF1",
        "jaccard": ".jaccard:Jaccard",
        "frame": ".frames:FrameAccuracy",
        "early": ".frames:EarlyRecognition",
        "segmental": ".segmental:Segmental",
        "framemap": ".frame_ap:FrameAP",
        "stagemap": ".frame_ap:StageAP",
        "startap": ".segment_ap:StartAP",
        "tioumap": ".segment_ap:TemporalIouAP",
    },
    __package__,
)
