"""The tracking metrics, and the similarity functions that they and the formats use."""

from ....utils.interfaces import Metric
from ....utils.registry import Registry
from ..batch import TrackingBatch

METRICS: Registry[type[Metric[TrackingBatch]]] = Registry(
    "metric",
    {
        "hota": ".hota:Hota",
        "clear": ".clear:Clear",
        "identity": ".identity:Identity",
        "vace": ".vace:Vace",
        "ospa": ".ospa:Ospa",
        "ospa2": ".ospa:TrackOspa",
        "ideucl": ".ideucl:IdEuclidean",
        "jf": ".jf:JAndF",
        "trackmap": ".trackmap:TrackMap",
        "count": ".count:Count",
    },
    __package__,
)
