"""A batch of masks and maps, with the histograms that metrics share.

A map has 256 levels, so most metrics need only the number of background and foreground pixels
at each level, and no floating-point image.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from ...utils.array_types import BoolArray, FloatArray, IntArray
from ...utils.interfaces import Batch, NoticeCounts
from .structures import Image, Mask, PredictedMap

LEVELS = np.arange(256)
BELOW_THRESHOLD_NOTICE = (
    "masks with values above 0 but none above mask_threshold {threshold} count as empty: {samples}"
)
_MAX_EXACT_COUNT = 2**24  # calcHist returns float32.


@dataclass
class Histograms:
    """The level histograms of several images. Every array has one row per image."""

    counts: IntArray  # (image_count, 2, 256): the background and foreground pixels at each level.
    level_ranges: IntArray  # (image_count, 2): the levels at which p is 0 and 1.

    @cached_property
    def normalized_levels(self) -> FloatArray:
        """Shape (image_count, 256): p. Published scores depend on this order of operations."""
        low, high = self.level_ranges[:, :1] / 255, self.level_ranges[:, 1:] / 255
        return np.clip((LEVELS / 255 - low) / (high - low), 0, 1)

    @cached_property
    def max_thresholds(self) -> IntArray:
        """Shape (image_count, 256): the highest curve threshold at which a level is positive."""
        return (self.normalized_levels * 255).astype(np.int64)

    @cached_property
    def pixel_counts(self) -> FloatArray:
        """Shape (image_count, 2): the background and foreground areas."""
        return self.counts.sum(axis=2).astype(np.float64)

    @cached_property
    def prediction_sums(self) -> FloatArray:
        """Shape (image_count, 2): the sum of p over the background and over the foreground."""
        return np.asarray(np.einsum("ncl,nl->nc", self.counts, self.normalized_levels))

    @cached_property
    def absolute_errors(self) -> FloatArray:
        """Shape (image_count,): the sum of |p − G|."""
        return self.prediction_sums[:, 0] + (self.pixel_counts[:, 1] - self.prediction_sums[:, 1])

    @cached_property
    def is_above_adaptive(self) -> BoolArray:
        """Shape (image_count, 256): p ≥ min(2·mean(p), 1), compared exactly in integers."""
        level_counts, shifted_levels = self.counts.sum(axis=1), LEVELS - self.level_ranges[:, :1]
        doubled_sums = 2 * (level_counts * shifted_levels).sum(axis=1, keepdims=True)
        areas = level_counts.sum(axis=1, keepdims=True)
        is_max_level = self.level_ranges[:, 1:] == LEVELS
        return (shifted_levels * areas >= doubled_sums) | is_max_level

    @cached_property
    def is_above_half(self) -> BoolArray:
        """Shape (image_count, 256): p > 0.5."""
        return self.normalized_levels > 0.5


@dataclass
class SodBatch(Batch):
    """The input of the task's metrics. All arrays are read-only."""

    ground_truth: Sequence[Mask]  # Each image's mask.
    prediction: Sequence[PredictedMap]  # Each image's map, at the size of its mask.

    @property
    def sample_count(self) -> int:
        return len(self.ground_truth)

    def get_sample_arrays(self, sample_index: int) -> tuple[FloatArray, BoolArray]:
        """Return the map as level / 255, without normalization, and the mask as booleans."""
        mask = self.ground_truth[sample_index]
        return self.prediction[sample_index].levels / 255, mask.pixels.astype(bool)

    def count_notices(self) -> Iterable[NoticeCounts]:
        threshold = self.ground_truth[0].threshold
        template = BELOW_THRESHOLD_NOTICE.format(threshold=threshold, samples="{samples}")
        counts = np.array([mask.is_below_threshold for mask in self.ground_truth])
        return [NoticeCounts(template, counts, is_about_ground_truth=True)]

    @cached_property
    def quadrant_counts(self) -> IntArray:
        """Shape (image_count, 4, 2, 256): the histograms of the S-measure's quadrants."""
        counts = [
            count_levels(mask.get_derived(_label_quadrants), predicted_map.levels, 8)
            for mask, predicted_map in zip(self.ground_truth, self.prediction, strict=True)
        ]
        return np.stack(counts).reshape(-1, 4, 2, 256)

    @cached_property
    def histograms(self) -> Histograms:
        """The histograms of the whole images."""
        counts = self.quadrant_counts.sum(axis=1)
        is_present = counts.any(axis=1)
        low, high = is_present.argmax(axis=1), 255 - is_present[:, ::-1].argmax(axis=1)
        level_ranges = np.stack([low, high], axis=1)
        level_ranges[low == high] = 0, 255  # A constant map is not normalized.
        return Histograms(counts, level_ranges)

    def iterate_images(self) -> Iterator[tuple[Mask, Image, Histograms]]:
        """Yield each image's mask, the levels of its map, and its row of ``histograms``."""
        counts, level_ranges = self.histograms.counts, self.histograms.level_ranges
        for index, mask in enumerate(self.ground_truth):
            histogram = Histograms(counts[index, None], level_ranges[index, None])
            yield mask, self.prediction[index].levels, histogram


def count_levels(labels: Image, levels: Image, label_count: int) -> IntArray:
    """Count the pixels of each label and level, in an array of shape (label_count, 256)."""
    counts = np.zeros((label_count, 256), np.int64)
    rows_per_chunk = max(1, _MAX_EXACT_COUNT // levels.shape[1])
    for top in range(0, len(levels), rows_per_chunk):
        images = [labels[top : top + rows_per_chunk], levels[top : top + rows_per_chunk]]
        histogram = cv2.calcHist(images, [0, 1], None, [label_count, 256], [0, label_count, 0, 256])
        counts += histogram.astype(np.int64)
    return counts


def _label_quadrants(mask: Image) -> Image:
    """Label each pixel 2·quadrant + G. The quadrants meet one pixel after the mask's centroid."""
    labels = mask.copy()
    moments = cv2.moments(mask)
    if area := moments["m00"]:
        # `round` rounds half to even, as PySODMetrics does.
        labels[:, round(moments["m10"] / area) + 1 :] += 2
        labels[round(moments["m01"] / area) + 1 :] += 4
    return labels
