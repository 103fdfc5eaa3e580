"""Conventions that the tracking metrics share."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from ....utils.array_types import AnyArray, FloatArray
from ...core.arrays import divide_or_default

type Threshold = Annotated[float, Meta(gt=0, le=1)]

# The inputs that a format may provide.
DENSE_BOXES = "dense_boxes"  # 2D boxes, in every frame of the video
DENSE_MASKS = "dense_masks"
TRACK_CONFIDENCES = "track_confidences"


def compute_ratio(numerator: AnyArray, denominator: AnyArray) -> FloatArray:
    """Divide by at least 1, as TrackEval does, so that 0/0 is 0."""
    return divide_or_default(numerator, np.maximum(1, denominator))
