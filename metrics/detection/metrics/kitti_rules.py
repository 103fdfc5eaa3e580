"""Which objects the KITTI benchmark counts (Geiger, Lenz and Urtasun, CVPR 2012)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ....utils.array_types import BoolArray, FloatArray, IntArray
from ..structures import NO_CLASS, KittiAnnotations, KittiDetections
from .options import MinOverlap, get_class_thresholds


class Level(NamedTuple):
    """A difficulty level. An object must be taller than ``min_height``."""

    min_height: float
    max_occlusion: float
    max_truncation: float

    def select_objects(self, boxes: Any, occlusions: Any, truncations: Any) -> BoolArray:
        """Return whether the level counts each object, from array-likes. ``boxes`` are xyxy."""
        _, top, _, bottom = np.asarray(boxes, float).reshape(-1, 4).T
        is_counted: BoolArray = bottom - top > self.min_height
        is_counted &= np.ravel(occlusions) <= self.max_occlusion
        return is_counted & (np.ravel(truncations) <= self.max_truncation)


CLASSES = ("Car", "Pedestrian", "Cyclist")
LEVELS = frozendict(easy=Level(40, 0, 0.15), moderate=Level(25, 1, 0.3), hard=Level(25, 2, 0.5))
NEIGHBOR_TYPES = frozendict(car="van", pedestrian="person_sitting")
"""A detection that matches an object of its class's neighbor type is ignored."""
DONT_CARE = "dontcare"


class TypeColumn(NamedTuple):
    """Each row's type, ``names[indices]``, which is compared case-insensitively."""

    names: Sequence[str]
    indices: IntArray

    def build_annotations(self, class_names: Sequence[str], **columns: Any) -> KittiAnnotations:
        neighbor_types = [NEIGHBOR_TYPES.get(name.lower(), "") for name in class_names]
        return KittiAnnotations(
            **columns,
            type_names=np.array(self.names, object)[self.indices],
            class_indices=self._find_types(class_names),
            neighbor_class_indices=self._find_types(neighbor_types),
            is_ignored=self._find_types([DONT_CARE]) != NO_CLASS,
        )

    def build_detections(self, class_names: Sequence[str], **columns: Any) -> KittiDetections:
        type_names = np.array(self.names, object)[self.indices]
        class_indices = self._find_types(class_names)
        return KittiDetections(**columns, type_names=type_names, class_indices=class_indices)

    def _find_types(self, known_types: Sequence[str]) -> IntArray:
        index_by_type = {name.lower(): index for index, name in enumerate(known_types) if name}
        indices = [index_by_type.get(name.lower(), NO_CLASS) for name in self.names]
        return np.array(indices, np.int64).take(self.indices)


def get_iou_thresholds(min_overlap: MinOverlap, class_names: Sequence[str]) -> FloatArray:
    """Return the IoU that a match must exceed in each class."""
    if isinstance(min_overlap, dict):
        min_overlap = {"car": 0.7} | {name.lower(): value for name, value in min_overlap.items()}
    return get_class_thresholds(min_overlap, [name.lower() for name in class_names])
