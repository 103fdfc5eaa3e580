"""The context measure: an F-score under a Gaussian kernel with the covariance of the mask."""

import cv2
import numpy as np

from ....utils.array_types import FloatArray
from ...core.arrays import EPS
from ..batch import Histograms
from ..structures import Image, Mask
from .image_mean import ImageMean

_COVARIANCE_TRACE = 36  # The kernel's two variances sum to this, in squared pixels.


class ContextMeasure(ImageMean, frozen=True):
    def score_image(self, mask: Mask, levels: Image, histogram: Histograms) -> float:
        kernel, filtered_mask = mask.get_derived(_filter_mask)
        prediction = histogram.normalized_levels[0].take(levels)
        precision = prediction.ravel() @ filtered_mask / (histogram.prediction_sums.sum() + EPS)
        foreground_responses = _apply_kernel(prediction, kernel)[mask.pixels.view(np.bool_)]
        coverage = -np.expm1(-foreground_responses).sum()
        recall = coverage / (-np.expm1(-1) * (histogram.pixel_counts[0, 1] + EPS))
        return float(2 * precision * recall / (precision + recall + EPS))


def _filter_mask(mask: Image) -> tuple[FloatArray, FloatArray]:
    """Return the mask's kernel, and the filtered mask as a flat array."""
    kernel = _build_kernel(mask)
    return kernel, _apply_kernel(mask.astype(np.float64), kernel).ravel()


def _apply_kernel(image: FloatArray, kernel: FloatArray) -> FloatArray:
    return np.asarray(cv2.filter2D(image, -1, kernel, borderType=cv2.BORDER_REFLECT_101))


def _build_kernel(mask: Image) -> FloatArray:
    points = np.argwhere(mask)
    if len(points) <= 1:
        covariance, radii = np.eye(2) / 4, (1, 1)
    else:
        covariance = np.asarray(np.cov(points.T), np.float64)
        np.fill_diagonal(covariance, np.where(covariance.diagonal(), covariance.diagonal(), EPS))
        covariance *= _COVARIANCE_TRACE / covariance.trace()
        rows, columns = (points - points[0]).T
        cross_products = rows * columns[1] - columns * rows[1]
        if not cross_products.any():  # Collinear points have a singular covariance.
            covariance = np.diag(covariance.diagonal())
        radii = np.rint(3 * np.sqrt(covariance.diagonal())).astype(int).tolist()
    offsets = np.moveaxis(np.mgrid[-radii[0] : radii[0] + 1, -radii[1] : radii[1] + 1], 0, -1)
    squared_distances = (offsets @ np.linalg.inv(covariance) * offsets).sum(axis=2)  # Mahalanobis
    kernel = np.exp(-squared_distances / 2)
    return np.asarray(kernel / kernel.sum())
