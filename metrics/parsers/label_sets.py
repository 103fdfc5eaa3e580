"""The option ``labels``: stuff and thing classes, and their pixel values in a label image.

As in Cityscapes, a value below 1000 is a class id, and any other is class id × 1000 + instance
number.
"""

from collections import Counter
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct

from ...utils.array_types import AnyArray, BoolArray, IntArray
from ...utils.config import ConfigEntry
from ...utils.errors import InputError, format_unknown_name
from ...utils.io.json_reader import convert_mapping, read_mapping
from ...utils.results import ALL
from ..core.panoptic import VOID

LABEL_DIVISOR = 1000
MAX_PIXEL_VALUE = 65535
MAX_THING_ID = MAX_PIXEL_VALUE // LABEL_DIVISOR
DEFAULT_LABEL_SET = "amodalSynthDrive"


class LabelSet(Struct, frozen=True):
    """Class ids by name. Class indices follow this order, with stuff before things."""

    stuff: dict[str, Annotated[int, Meta(ge=0, lt=LABEL_DIVISOR)]] = {}
    things: dict[str, Annotated[int, Meta(ge=1, le=MAX_THING_ID)]] = {}

    @property
    def class_names(self) -> list[str]:
        return [*self.stuff, *self.things]

    @property
    def class_ids(self) -> list[int]:
        return [*self.stuff.values(), *self.things.values()]

    @property
    def unlabeled_value(self) -> int:
        """A pixel value that is neither stuff nor an instance."""
        return max(set(range(LABEL_DIVISOR)) - set(self.stuff.values()), default=0)

    def find_class_indices(self, pixel_values: AnyArray) -> IntArray:
        """Return each value's class index, or ``VOID`` for other classes and the value -1."""
        index_by_id = np.full(LABEL_DIVISOR + 1, VOID)  # Index -1 is the extra element.
        index_by_id[self.class_ids] = np.arange(len(self.class_ids))
        return np.asarray(index_by_id[extract_class_ids(pixel_values)])

    def is_stuff(self, class_indices: IntArray) -> BoolArray:
        return np.asarray((class_indices != VOID) & (class_indices < len(self.stuff)))


LABEL_SETS = frozendict(
    amodalSynthDrive=LabelSet(
        stuff={
            "road": 7,
            "sidewalk": 8,
            "building": 11,
            "wall": 12,
            "fence": 13,
            "pole": 18,
            "traffic light": 19,
            "traffic sign": 20,
            "vegetation": 21,
            "terrain": 22,
            "sky": 23,
        },
        things={"person": 24, "car": 26, "truck": 27, "bus": 28, "motor": 32, "bike": 33},
    )
)


def extract_class_ids(pixel_values: AnyArray) -> IntArray:
    """Drop the instance number of each pixel value.

    >>> extract_class_ids(np.array([7, 999, 1000, 26001])).tolist()
    [7, 999, 1, 26]
    """
    is_class_id = pixel_values < LABEL_DIVISOR
    return np.where(is_class_id, pixel_values, pixel_values // LABEL_DIVISOR).astype(np.int64)


def resolve_label_set(config: ConfigEntry, value: str | dict[str, Any]) -> LabelSet:
    """Resolve the ``value`` of ``labels``: a preset's name, a mapping, or a mapping's file."""
    if isinstance(value, dict):
        return _parse_label_set(value, config.source, f"{config.location}.labels")
    if value in LABEL_SETS:
        return LABEL_SETS[value]
    if not value.lower().endswith((".json", ".yaml", ".yml")):
        message = format_unknown_name("label set", value, LABEL_SETS)
        hint = "for other data, pass a mapping of stuff and things, or its .json or .yaml file"
        raise config.create_error(f"{message}; {hint}", "labels")
    path = config.resolve_path(value, "labels")
    return _parse_label_set(read_mapping(path), path, "")


def _parse_label_set(content: dict[str, Any], source: object, location: str) -> LabelSet:
    fields = {key: value for key, value in content.items() if value is not None}
    labels = convert_mapping(fields, LabelSet, source, location)
    if not labels.class_names:
        raise InputError(source, location, "the label set has no class under stuff or things")
    if ALL in labels.class_names:
        raise InputError(source, location, f"class name {ALL!r} is reserved for the class mean")
    for kind, values in (("name", labels.class_names), ("id", labels.class_ids)):
        ((value, count),) = Counter[object](values).most_common(1)
        if count > 1:
            raise InputError(source, location, f"class {kind} {value!r} is used {count} times")
    return labels
