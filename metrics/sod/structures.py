"""One image's ground-truth mask and predicted map."""

from collections.abc import Callable
from typing import NamedTuple, cast

import cv2
import numpy as np

from ...utils.array_types import AnyArray
from ...utils.errors import InputError

type Image = AnyArray
"""Shape (height, width), uint8. OpenCV's annotations do not preserve the dtype."""


class Mask:
    """A ground-truth mask, which all methods share."""

    def __init__(self, gray: Image, threshold: int) -> None:
        self.pixels: Image = (gray > threshold).view(np.uint8)  # 1 is foreground.
        self.threshold = threshold
        self.is_below_threshold = not self.pixels.any() and bool(gray.any())
        self._derived: dict[object, object] = {}

    def get_derived[Derived](self, derive: Callable[[Image], Derived]) -> Derived:
        """Return ``derive(pixels)``, which is computed once for all methods and metrics."""
        if derive not in self._derived:
            self._derived[derive] = derive(self.pixels)
        return cast(Derived, self._derived[derive])


class PredictedMap(NamedTuple):
    levels: Image  # The gray values, at the size of the mask.
    original_shape: tuple[int, ...]  # The height and width before resizing.


def resize_to_mask(levels: Image, mask: Mask, is_video: bool) -> PredictedMap:
    """Resize with PySODEvalToolkit's interpolation: cubic for video, else linear."""
    if levels.shape == mask.pixels.shape:
        return PredictedMap(levels, levels.shape)
    interpolation = cv2.INTER_CUBIC if is_video else cv2.INTER_LINEAR
    resized = cv2.resize(levels, mask.pixels.shape[::-1], interpolation=interpolation)
    return PredictedMap(resized, levels.shape)


def check_mask_size(gray: Image, source: object = "") -> None:
    """Reject a mask of one pixel, for which the E-measure's denominator N − 1 is 0."""
    if gray.size == 1:
        raise InputError(source, "", "the mask has 1x1 pixels, expected at least 2 pixels")
