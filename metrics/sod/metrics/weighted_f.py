"""The weighted F-measure (Margolin, Zelnik-Manor and Tal, CVPR 2014)."""

from collections.abc import Sequence
from itertools import product

import cv2
import numpy as np

from ....utils.array_types import AnyArray, IntArray
from ...core.arrays import EPS
from ..batch import LEVELS, Histograms
from ..structures import Image, Mask
from .image_mean import ImageMean

_KERNEL_RADIUS = 3
_GAUSSIAN_KERNEL = cv2.getGaussianKernel(2 * _KERNEL_RADIUS + 1, 5, cv2.CV_64F)
_MAX_DISTANCE = 200
"""From this distance on, a false positive's weight 2 − 0.5^(d/5) is within 1e-12 of 2."""
_DISCOUNTS = 0.5 ** (np.sqrt(np.arange(_MAX_DISTANCE**2 + 1)) / 5)
"""2 minus the weight, by squared distance. Distance 0 is foreground and has no false positives."""
_DISCOUNTS[[0, -1]] = 0
_MAX_EXACT_WIDTH = 30_000  # OpenCV's distance transform loses precision along longer rows.
_MAX_OFFSET = 4
"""A pixel that the kernel reaches is within √18 of the mask, so within 4 along each axis."""


def _build_offset_table() -> IntArray:
    """Return the (row, column) offsets by squared length: shape (19, 8, 2), padded with zeros.

    Of equidistant pixels, SciPy's distance transform takes the smallest column and then the
    smallest row. Published scores depend on that order.
    """
    table = np.zeros((2 * _KERNEL_RADIUS**2 + 1, 8, 2), np.int64)
    offsets = list(product(range(-_MAX_OFFSET, _MAX_OFFSET + 1), repeat=2))
    for squared_length in range(len(table)):
        ties = [(row, column) for column, row in offsets if row**2 + column**2 == squared_length]
        table[squared_length, : len(ties)] = np.reshape(ties, (-1, 2))
    return table


_OFFSET_TABLE = _build_offset_table()


class WeightedFMeasure(ImageMean, frozen=True):
    def score_image(self, mask: Mask, levels: Image, histogram: Histograms) -> float:
        background_counts, foreground_counts = histogram.counts[0]
        area = int(foreground_counts.sum())
        if not area:
            return 0.0
        weights = mask.get_derived(_ErrorWeights)
        low, high = histogram.level_ranges[0].tolist()
        fn = weights.sum_foreground_errors(levels, high) / (high - low)
        background_sum = int(background_counts @ (LEVELS - low))
        fp = (2 * background_sum - weights.sum_discounts(levels, low)) / (high - low)
        recall, precision = 1 - fn / area, (area - fn) / (area - fn + fp + EPS)
        return float(2 * recall * precision / (recall + precision + EPS))


class _ErrorWeights:
    """The part of the measure that depends only on a nonempty mask. Sums are in levels."""

    def __init__(self, mask: Image) -> None:
        box = cv2.boundingRect(mask)
        self._outer_window = outer = _build_window(box, _MAX_DISTANCE)
        self._inner_window = inner = _build_window(box, _KERNEL_RADIUS)
        distances = _compute_distances(mask[outer])
        np.square(np.minimum(distances, _MAX_DISTANCE, out=distances), out=distances)
        squared_distances = np.rint(distances, out=distances).astype(np.intp)
        self._discounts = _DISCOUNTS.take(squared_distances.ravel())

        self._mask = np.ascontiguousarray(mask[inner])
        top, left = inner[0].start - outer[0].start, inner[1].start - outer[1].start
        self._border, self._nearest = _find_border(self._mask, squared_distances[top:, left:])

    def sum_foreground_errors(self, levels: Image, max_level: int) -> float:
        errors = max_level - levels[self._inner_window]
        flat_errors = errors.reshape(-1)
        flat_errors[self._border] = flat_errors[self._nearest]
        smoothed = cv2.sepFilter2D(
            errors, cv2.CV_64F, _GAUSSIAN_KERNEL, _GAUSSIAN_KERNEL, borderType=cv2.BORDER_CONSTANT
        )
        return float(np.minimum(smoothed, errors * self._mask, out=smoothed).sum())

    def sum_discounts(self, levels: Image, min_level: int) -> float:
        return float((levels[self._outer_window] - min_level).ravel() @ self._discounts)


def _build_window(box: Sequence[int], margin: int) -> tuple[slice, slice]:
    """Convert OpenCV's (left, top, width, height), expanded by ``margin``, to slices."""
    left, top, width, height = box
    rows = slice(max(top - margin, 0), top + height + margin)
    return rows, slice(max(left - margin, 0), left + width + margin)


def _compute_distances(mask: Image) -> AnyArray:
    """Return each pixel's Euclidean distance to the foreground."""
    if mask.shape[1] > _MAX_EXACT_WIDTH:
        return _compute_distances(cv2.transpose(mask)).T.copy()
    # OpenCV's own transform is a third faster than IPP's. The setting is thread-local.
    used_ipp = cv2.ipp.useIPP()
    cv2.ipp.setUseIPP(False)
    try:
        return cv2.distanceTransform(mask ^ 1, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    finally:
        cv2.ipp.setUseIPP(used_ipp)


def _find_border(mask: Image, squared_distances: IntArray) -> tuple[IntArray, IntArray]:
    """Return the flat indices of the background pixels that the kernel reaches from the mask,
    and of the nearest foreground pixel of each."""
    width = mask.shape[1]
    dilated = cv2.dilate(mask, np.ones((2 * _KERNEL_RADIUS + 1,) * 2, np.uint8))
    border = np.flatnonzero(dilated > mask)
    rows, columns = np.divmod(border, width)
    border_distances = squared_distances[rows, columns]
    padding = _MAX_OFFSET
    padded = cv2.copyMakeBorder(mask, padding, padding, padding, padding, cv2.BORDER_CONSTANT)
    stride = padded.shape[1]
    candidates = (_OFFSET_TABLE @ (stride, 1)).take(border_distances, axis=0)
    candidates += ((rows + padding) * stride + columns + padding)[:, None]
    first_matches = padded.take(candidates).argmax(axis=1)
    return border, border + (_OFFSET_TABLE @ (width, 1))[border_distances, first_matches]
