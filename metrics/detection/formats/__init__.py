"""The detection readers. Each module is imported when its format is used."""

from ....utils.interfaces import DatasetReader
from ....utils.registry import Registry
from ..structures import GroundTruth, Prediction

FORMATS: Registry[type[DatasetReader[GroundTruth, Prediction]]] = Registry(
    "format",
    {
        "coco": ".coco:CocoReader",
        "yolo": ".yolo:YoloReader",
        "voc": ".voc:VocReader",
        "kitti": ".kitti:KittiReader",
        "boxes": ".boxes:BoxesReader",
    },
    __package__,
)
