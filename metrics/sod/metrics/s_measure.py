"""The S-measure (Fan et al., ICCV 2017), from the histograms of four quadrants."""

import numpy as np

from ....utils.array_types import FloatArray, IntArray
from ....utils.statistics import Table
from ...core.arrays import EPS
from ..batch import LEVELS, Histograms, SodBatch
from .image_mean import ImageMean
from .ratios import divide_or_zero


class SMeasure(ImageMean, frozen=True):
    def compute_terms(self, batch: SodBatch) -> Table:
        histograms = batch.histograms
        areas = histograms.pixel_counts.sum(axis=1)
        gt_mean = histograms.pixel_counts[:, 1] / areas
        pred_mean = histograms.prediction_sums.sum(axis=1) / areas
        region_scores = _compute_region_scores(batch.quadrant_counts, histograms.level_ranges)
        scores = np.maximum((_compute_object_scores(histograms) + region_scores) / 2, 0)
        scores = np.where(gt_mean == 0, 1 - pred_mean, np.where(gt_mean == 1, pred_mean, scores))
        return {self.name: scores}


def _compute_object_scores(histograms: Histograms) -> FloatArray:
    pixel_counts = histograms.pixel_counts
    means, squared_deviations = _compute_moments(histograms.counts, histograms.level_ranges)
    standard_deviations = np.sqrt(divide_or_zero(squared_deviations, pixel_counts - 1))
    means[:, 0] = 1 - means[:, 0]
    scores = 2 * means / (means**2 + 1 + standard_deviations + EPS)
    return (pixel_counts * scores).sum(axis=1) / pixel_counts.sum(axis=1)


def _compute_region_scores(quadrant_counts: IntArray, level_ranges: IntArray) -> FloatArray:
    """Return the mean of the quadrants' SSIM, weighted by area."""
    pixel_counts = quadrant_counts.sum(axis=3).astype(np.float64)
    areas = pixel_counts.sum(axis=2)
    pred_mean, pred_squares = _compute_moments(quadrant_counts.sum(axis=2), level_ranges)
    gt_mean = divide_or_zero(pixel_counts[..., 1], areas)
    gt_squares = pixel_counts[..., 0] * gt_mean
    class_means, _ = _compute_moments(quadrant_counts.reshape(-1, 8, 256), level_ranges)
    cross_products = gt_squares * (class_means[:, 1::2] - class_means[:, ::2])
    degrees_of_freedom = areas - 1 + EPS
    numerator = 4 * pred_mean * gt_mean * cross_products / degrees_of_freedom
    denominator = (pred_mean**2 + gt_mean**2) * (pred_squares + gt_squares) / degrees_of_freedom
    similarity = np.where(denominator == 0, 1, numerator / (denominator + EPS))
    return divide_or_zero((areas * similarity).sum(axis=1), areas.sum(axis=1))


def _compute_moments(counts: IntArray, level_ranges: IntArray) -> tuple[FloatArray, FloatArray]:
    """Return the mean of p and its sum of squared deviations, for each histogram in ``counts``.

    Integer levels make the sum exactly 0 for a constant region, where rounding error would
    otherwise decide between a similarity of 0 and 1.
    """
    means = divide_or_zero(counts @ LEVELS, counts.sum(axis=2))
    squared_deviations = (counts * (LEVELS - means[..., None]) ** 2).sum(axis=2)
    low, width = level_ranges[:, :1], level_ranges[:, 1:] - level_ranges[:, :1]
    return (means - low) / width, squared_deviations / width**2
