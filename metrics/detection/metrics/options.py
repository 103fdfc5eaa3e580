"""The types and defaults of the metrics' options, which the readers also validate and record."""

from collections.abc import Mapping, Sequence
from typing import Annotated

import numpy as np
from msgspec import Meta

from ....utils.array_types import FloatArray

type FiniteFloat = Annotated[float, Meta(ge=-1e300, le=1e300)]
type Iou = Annotated[float, Meta(gt=0, le=1)]
type Fraction = Annotated[float, Meta(ge=0, le=1)]
type MaxDets = Annotated[tuple[Annotated[int, Meta(ge=1, le=2**31)], ...], Meta(min_length=1)]
type MinOverlap = Fraction | dict[str, Fraction]
type PositionCount = Annotated[int, Meta(ge=1, le=100_000)]

DEFAULT_CONFIDENCE = 0.5
DEFAULT_IOU = 0.5
DEFAULT_MAX_DETS = (1, 10, 100)
DEFAULT_ERROR_THRESHOLDS = (0.1, 0.5)
DEFAULT_EPSILON = 0.1
DEFAULT_POSITION_COUNT = 100


def get_class_thresholds(option: float | Mapping[str, float], names: Sequence[str]) -> FloatArray:
    """Return the threshold of each class name. A class that ``option`` lacks has the default."""
    if isinstance(option, Mapping):
        return np.array([option.get(name, DEFAULT_IOU) for name in names], float)
    return np.full(len(names), option, float)
