"""Human correction effort: the estimated number of clicks that correct a binary prediction."""

from itertools import pairwise

import cv2
import numpy as np
lazy from skimage.morphology import skeletonize

from ..batch import Histograms
from ..structures import Image, Mask
from .image_mean import ImageMean

_CROSS_KERNEL = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
_RELAXATION_STEPS = 5
_POLYGON_TOLERANCE = 2.0


class CorrectionEffort(ImageMean, frozen=True):
    better = "lower"
    max_value = None

    def score_image(self, mask: Mask, levels: Image, histogram: Histograms) -> float:
        # All images below contain only 0 and 1.
        ground_truth = mask.pixels
        prediction: Image = cv2.LUT(levels, histogram.is_above_half[0].astype(np.uint8))
        union: Image = ground_truth | prediction
        eroded_union = cv2.erode(union, _CROSS_KERNEL, iterations=_RELAXATION_STEPS)
        tp = ground_truth & prediction
        fp = _remove_thin_errors(prediction & ~ground_truth, eroded_union, barrier=ground_truth)
        fn = _remove_thin_errors(ground_truth & ~prediction, eroded_union, barrier=prediction)
        fn |= mask.get_derived(_compute_skeleton) & ~prediction
        return _count_clicks(fp, adjacent=tp | fn) + _count_clicks(fn, adjacent=(tp | fp | fn) ^ 1)


def _compute_skeleton(mask: Image) -> Image:
    return np.asarray(skeletonize(mask.astype(bool)), np.uint8)  # type: ignore[no-untyped-call]


def _remove_thin_errors(errors: Image, eroded_union: Image, barrier: Image) -> Image:
    """Keep the errors that dilation from ``eroded_union`` reaches without crossing ``barrier``."""
    dilated: Image = errors & eroded_union
    passable = ~barrier
    for _ in range(_RELAXATION_STEPS):
        dilated = cv2.dilate(dilated, _CROSS_KERNEL) & passable
    return dilated & errors


def _count_clicks(errors: Image, adjacent: Image) -> int:
    """Count the polygon vertices of the boundaries between ``errors`` and ``adjacent``, plus one
    for each component of ``errors`` without such a boundary."""
    label_count, labels = cv2.connectedComponents(errors, connectivity=8)
    is_pending = cv2.dilate(adjacent, _CROSS_KERNEL).ravel()
    redrawn_labels: set[int] = set()
    vertex_count = 0
    for contour in cv2.findContours(errors, cv2.RETR_TREE, cv2.CHAIN_APPROX_NONE)[0]:
        points = contour.reshape(-1, 2)
        pixels = points[:, 1] * errors.shape[1] + points[:, 0]
        # Contours may visit a pixel several times, but it counts once.
        first_visits = np.sort(np.unique(pixels, return_index=True)[1])
        indices = first_visits[is_pending[pixels[first_visits]] > 0]
        if not indices.size:
            continue
        is_pending[pixels[indices]] = 0
        redrawn_labels.add(int(labels.flat[pixels[0]]))
        run_offsets = [0, *(np.flatnonzero(np.diff(indices) > 1) + 1), len(indices)]
        runs = [points[indices[start:stop]] for start, stop in pairwise(run_offsets)]
        if len(runs) > 1 and np.abs(runs[0][0] - runs[-1][-1]).max() <= 1:
            runs = [*runs[1:-1], np.concatenate([runs[-1], runs[0][::-1]])]
        for run in runs:
            vertex_count += len(cv2.approxPolyDP(run, _POLYGON_TOLERANCE, closed=False))
    return vertex_count + label_count - 1 - len(redrawn_labels)
