"""Amodal panoptic segmentation: APQ, APC and PQ. This package implements ``Task``."""

lazy from .batch import build_batch
lazy from .diagnostics import DIAGNOSTICS
lazy from .discovery import AmodalDiscoverer as create_discoverer
lazy from .formats import FORMATS
lazy from .formats.arrays import AmodalArrayReader as create_array_reader
lazy from .metrics import METRICS
lazy from .visualization import visualize_samples

DEFAULT_FORMAT = "ampano"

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
