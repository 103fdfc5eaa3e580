"""The readers, by their names in the dataset key ``format``."""

from ....utils.interfaces import DatasetReader
from ....utils.registry import Registry
from ..structures import GroundTruth, Prediction

FORMATS: Registry[type[DatasetReader[GroundTruth, Prediction]]] = Registry(
    "format",
    {
        "oad": ".oad:OadReader",
        "framewise": ".framewise:FramewiseReader",
        "perframe": ".perframe:PerframeReader",
        "activitynet": ".activitynet:ActivityNetReader",
    },
    __package__,
)
