"""Online action detection, action segmentation and temporal action localization.

Frames count from 0, and a segment includes both its ends. An *instance* is a ground-truth segment
and a *detection* a predicted one. Classes count from 1, and 0 is background. A *run* is a maximal
segment of one label. An *output* is one set of predictions; a method with *folds* has several.
"""

lazy from .batch import ActionBatch as build_batch
lazy from .diagnostics import DIAGNOSTICS
lazy from .discovery import ActionDiscoverer as create_discoverer
lazy from .export import export_results
lazy from .formats import FORMATS
lazy from .formats.arrays import create_array_reader
lazy from .metrics import METRICS
lazy from .visualization import visualize_samples

DEFAULT_FORMAT = "oad"

__all__ = [
    "DEFAULT_FORMAT",
    "DIAGNOSTICS",
    "FORMATS",
    "METRICS",
    "build_batch",
    "create_array_reader",
    "create_discoverer",
    "export_results",
    "visualize_samples",
]
