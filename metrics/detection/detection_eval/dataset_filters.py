"""Filters for the info dicts of OpenPCDet: KITTI, CADC and nuScenes.

``info_path`` and ``infos`` are accepted and never opened: each sample has the same fields.
"""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from ....utils.array_types import BoolArray
from ....utils.errors import format_unknown_name
from ..metrics.kitti_rules import CLASSES, DONT_CARE, LEVELS, NEIGHBOR_TYPES, Level
from .filters import DetectionFilter, Mask, Processor, convert_to_lowercase, resolve_level_name


class _DatasetFilter(DetectionFilter):
    dataset: ClassVar[str]
    classes: ClassVar[Sequence[str]]
    """By label, from 1."""
    levels: ClassVar[Mapping[str, Any]]
    default_level: ClassVar[str]

    def __init__(
        self,
        class_name: str = "car",
        class_label: int = 1,
        difficulty: str | int | None = None,
        gt_processor: Processor = None,
        pred_processor: Processor = None,
        *,
        info_path: object = None,
        infos: object = None,
    ) -> None:
        self.class_name, self.class_label = class_name, class_label
        difficulty = self.default_level if difficulty is None else difficulty
        self.difficulty = resolve_level_name(difficulty, list(self.levels))
        name = f"{self.dataset}_{class_name.lower()}_{self.difficulty}"
        super().__init__(name, gt_processor, pred_processor)

    @classmethod
    def build_filters(
        cls,
        info_path: object = None,
        class_names: Sequence[str] | None = None,
        class_labels: Sequence[int] | None = None,
        difficulty_levels: Sequence[str | int] | None = None,
        gt_processor: Processor = None,
        pred_processor: Processor = None,
        *,
        infos: object = None,
    ) -> list[DetectionFilter]:
        """Return a filter for each class and level, by default for all of them."""
        names = cls.classes if class_names is None else class_names
        labels = [cls._get_label(name) for name in names] if class_labels is None else class_labels
        return [
            cls(name, label, level, gt_processor, pred_processor)
            for name, label in zip(names, labels, strict=True)
            for level in (cls.levels if difficulty_levels is None else difficulty_levels)
        ]

    def get_discarded_pred(self, pred: Any) -> Mask:
        return self._find_other_labels(pred["name"])

    def _find_other_labels(self, names: Any) -> BoolArray:
        name_by_label = {label: name.lower() for label, name in enumerate(self.classes, 1)}
        return np.asarray(convert_to_lowercase(names) != name_by_label.get(self.class_label))

    @classmethod
    def _get_label(cls, name: str) -> int:
        known_names = [class_name.lower() for class_name in cls.classes]
        if name.lower() not in known_names:
            raise ValueError(format_unknown_name(f"{cls.dataset} class", name, cls.classes))
        return known_names.index(name.lower()) + 1


class KITTIFilter(_DatasetFilter):
    """Reads ``name``, ``bbox``, ``occluded`` and ``truncated`` from ``gt["annos"]``."""

    dataset, classes, default_level = "kitti", CLASSES, "moderate"
    levels: ClassVar[Mapping[str, Level]] = LEVELS

    def get_ignored_gt(self, gt: Any) -> Mask:
        annos, name = gt["annos"], self.class_name.lower()
        names, level = convert_to_lowercase(annos["name"]), self.levels[self.difficulty]
        is_outside = ~level.select_objects(annos["bbox"], annos["occluded"], annos["truncated"])
        is_always_ignored = (names == NEIGHBOR_TYPES.get(name)) | (names == DONT_CARE)
        return np.asarray(((names == name) & is_outside) | is_always_ignored)

    def get_discarded_gt(self, gt: Any) -> Mask:
        return self._find_other_labels(gt["annos"]["name"])


class CADCFilter(KITTIFilter):
    """As for KITTI, but the levels limit only the occlusion."""

    dataset, classes = "cadc", ("Car", "Pedestrian", "Pickup_Truck")
    levels: ClassVar[Mapping[str, Level]] = frozendict(
        (name, level._replace(min_height=-1, max_truncation=1)) for name, level in LEVELS.items()
    )


class NuScenesFilter(_DatasetFilter):
    """Reads ``gt_names``, ``gt_boxes``, ``num_lidar_pts`` and ``num_radar_pts``."""

    max_distances: ClassVar[Mapping[str, float]] = frozendict(
        **dict.fromkeys(("car", "truck", "construction_vehicle", "bus", "trailer"), 50),
        barrier=30,
        **dict.fromkeys(("motorcycle", "bicycle", "pedestrian"), 40),
        traffic_cone=30,
    )
    """In meters from the vehicle."""
    dataset, classes, default_level = "nuscenes", tuple(max_distances), "default"
    levels: ClassVar[Mapping[str, None]] = frozendict(default=None)

    def get_ignored_gt(self, gt: Any) -> Mask:
        is_other_class = self._find_other_labels(gt["gt_names"])
        if is_other_class.all():
            return is_other_class
        x, y = np.asarray(gt["gt_boxes"], float)[:, :2].T
        max_distance = self.max_distances[self.classes[self.class_label - 1]]
        is_out_of_range = np.sqrt(x**2 + y**2) > max_distance
        is_empty = (np.ravel(gt["num_lidar_pts"]) == 0) & (np.ravel(gt["num_radar_pts"]) == 0)
        return np.asarray(is_other_class | is_out_of_range | is_empty)

    def get_discarded_gt(self, gt: Any) -> Mask:
        return self._find_other_labels(gt["gt_names"])


build_kitti_filters = KITTIFilter.build_filters
build_cadc_filters = CADCFilter.build_filters
build_nuscenes_filters = NuScenesFilter.build_filters
