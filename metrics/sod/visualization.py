"""Error maps for the report."""

from collections.abc import Sequence

import numpy as np

from ...utils import visualizations
from ...utils.datasets import Sample
from ...utils.visualizations import ErrorMap, Visualization
from .batch import SodBatch
from .formats.readers import ImageReader

_LEGEND = {
    "false negative": visualizations.FALSE_NEGATIVE_COLOR,
    "false positive": visualizations.FALSE_POSITIVE_COLOR,
    "true positive": visualizations.TRUE_POSITIVE_COLOR,
}


def visualize_samples(
    batch: SodBatch, samples: Sequence[Sample], reader: object
) -> list[Visualization]:
    """Label each pixel by its outcome at p > 0.5, the threshold of the binary metrics."""
    image_paths = reader.find_source_images() if isinstance(reader, ImageReader) else {}
    error_maps: list[Visualization] = []
    for sample, (mask, levels, histogram) in zip(samples, batch.iterate_images(), strict=True):
        is_predicted = levels > histogram.level_ranges.mean()
        labels = mask.pixels + 2 * is_predicted.astype(np.uint8)
        error_maps.append(ErrorMap(labels, _LEGEND, image_paths.get(sample.name, "")))
    return error_maps
