"""The config keys of each dataset format, and of a method."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal

import msgspec
from msgspec import Meta, Struct

from ....utils.config import ConfigEntry
from ....utils.errors import format_unknown_name
from ...core.boxes import BoxFormat
from ..metrics import options as metric_options
from ..metrics.options import FiniteFloat, Iou, MaxDets, MinOverlap, PositionCount
from ..structures import BoxRules
lazy from ..metrics import kitti_rules

type SideLength = Annotated[float, Meta(gt=0, le=1e9)]
type ClassNames = Annotated[list[Annotated[str, Meta(min_length=1)]], Meta(min_length=1)]


class DatasetOptions(Struct, kw_only=True):
    """``images`` is the image directory, which only the report uses."""

    rules: ClassVar[BoxRules]

    format: str
    path: str
    images: str | None = None

    def to_recorded_options(self) -> dict[str, Any]:
        """Return the options that affect the scores, as JSON values."""
        options: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(self))
        path_keys = ("path", "image_set", "images")
        return {key: value for key, value in options.items() if key not in path_keys}


class InterchangeableOptions(DatasetOptions, kw_only=True):
    """For the formats that accept each other's results: COCO, YOLO and VOC."""

    unknown_classes: Literal["error", "ignore"] = "error"
    confidence: FiniteFloat = metric_options.DEFAULT_CONFIDENCE
    operating_overlap: Iou = metric_options.DEFAULT_IOU


class CocoProtocolOptions(InterchangeableOptions, kw_only=True):
    rules = BoxRules("xywh", "iscrowd")

    max_dets: MaxDets = metric_options.DEFAULT_MAX_DETS
    error_thresholds: tuple[Iou, Iou] = metric_options.DEFAULT_ERROR_THRESHOLDS

    def __post_init__(self) -> None:
        if any(limit >= next_limit for limit, next_limit in pairwise(self.max_dets)):
            raise ValueError(f"max_dets is {[*self.max_dets]}, expected ascending limits")
        if self.error_thresholds[0] > self.error_thresholds[1]:
            actual = list(self.error_thresholds)
            raise ValueError(f"error_thresholds is {actual}, expected the lower one first")


class CocoOptions(CocoProtocolOptions, kw_only=True):
    iou_type: Literal["bbox", "segm"] = "bbox"


class YoloOptions(CocoProtocolOptions, kw_only=True):
    classes: ClassNames | None = None
    image_set: str | None = None
    image_size: tuple[SideLength, SideLength] | None = None


class VocOptions(InterchangeableOptions, kw_only=True):
    rules = BoxRules("pixels", "difficult")

    classes: ClassNames | None = None
    image_set: str | None = None
    min_overlap: MinOverlap = {}


class KittiOptions(DatasetOptions, kw_only=True):
    rules = BoxRules("xyxy", "ignore")

    classes: ClassNames = msgspec.field(default_factory=lambda: list(kitti_rules.CLASSES))
    image_set: str | None = None
    min_overlap: MinOverlap = {}


class BoxesOptions(DatasetOptions, kw_only=True):
    rules = BoxRules("cxcywh", "ignore")

    thresholds: FiniteFloat | dict[str, FiniteFloat]
    criterion: str = "iou"
    epsilon: FiniteFloat = metric_options.DEFAULT_EPSILON
    n_positions: PositionCount = metric_options.DEFAULT_POSITION_COUNT
    duplicates: Literal["fp", "tp"] = "fp"
    box_format: BoxFormat = "cxcywh"


class ArrayOptions(Struct):
    """The keys that arrays have besides those of their format's ``ARRAY_OPTION_TYPES``."""

    box_format: BoxFormat = "xyxy"
    classes: ClassNames | dict[str, str] | None = None  # Names by label, or of 0, 1, 2, ...


ARRAY_OPTION_TYPES: frozendict[str, type[DatasetOptions]] = frozendict(
    coco=CocoOptions, voc=VocOptions, kitti=KittiOptions, boxes=BoxesOptions
)


class MethodOptions(Struct, kw_only=True, frozen=True):
    """See ``DetectionFiles`` for ``classes`` and ``first_class_id``."""

    path: str
    format: str | None = None
    classes: ClassNames | None = None
    first_class_id: int | None = None


def check_unique_classes(
    config: ConfigEntry, class_names: Sequence[str], normalize: Callable[[str], str] = str
) -> None:
    for name, count in Counter(map(normalize, class_names)).most_common(1):
        if count > 1:
            raise config.create_error(f"lists {name!r} {count} times", "classes")


def check_min_overlap_keys(
    config: ConfigEntry, class_names: Sequence[str], normalize: Callable[[str], str] = str
) -> None:
    """Reject a misspelled class, which would otherwise silently keep its default threshold."""
    min_overlap = config.fields.get("min_overlap")
    for name in min_overlap if isinstance(min_overlap, dict) else ():
        if normalize(name) not in map(normalize, class_names):
            message = format_unknown_name("class", name, dict.fromkeys(class_names))
            raise config.create_error(message, "min_overlap")
