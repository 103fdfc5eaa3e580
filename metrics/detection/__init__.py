"""Object detection: COCO, YOLO, PASCAL VOC and KITTI files, and the ``DetectionEval`` library."""

lazy from .batch import build_batch
lazy from .diagnostics import DIAGNOSTICS
lazy from .discovery import DetectionDiscoverer as create_discoverer
lazy from .formats import FORMATS
lazy from .formats.arrays import DetectionArrayReader as create_array_reader
lazy from .metrics import METRICS
lazy from .visualization import visualize_samples

DEFAULT_FORMAT = None

__all__ = [
    "DEFAULT_FORMAT",
    "DIAGNOSTICS",
    "FORMATS",
    "METRICS",
    "build_batch",
    "create_array_reader",
    "create_discoverer",
    "visualize_samples",
]
