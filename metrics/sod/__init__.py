"""Grayscale and binary segmentation: salient and camouflaged objects, video and co-saliency.

Notation: G is the ground-truth mask. A level is a value from 0 to 255 of the predicted map, and p
is the level after min-max normalization to 0..1. Pixel counts have background at index 0 and
foreground at index 1.
"""

lazy from .batch import SodBatch as build_batch
lazy from .diagnostics import DIAGNOSTICS
lazy from .discovery import SodDiscoverer as create_discoverer
lazy from .formats import FORMATS
lazy from .formats.arrays import SodArrayReader as create_array_reader
lazy from .metrics import METRICS
lazy from .visualization import visualize_samples

DEFAULT_FORMAT = "image"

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
