"""The records and ids of COCO files. Omitting ``segmentation`` saves most of the decoding."""

import math
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any
lazy import json

import numpy as np
from msgspec import Raw, Struct

from ...utils.array_types import AnyArray, FloatArray, IntArray
from ...utils.errors import InputError
from ...utils.io.json_columns import Identifier, convert_ids
from ..core.arrays import find_indices

MISSING_BOX = (math.nan,) * 4
UNKNOWN_ID = -1


class Rle(Struct, gc=False):
    size: tuple[float, float]
    counts: str | list[int | float]


type Polygons = list[list[float]]
type Segmentation = Polygons | Rle


class Image(Struct, gc=False):
    id: Identifier
    # Only masks and results in other formats need these, so they are validated on use.
    width: Any = None
    height: Any = None
    file_name: Any = None


class Category(Struct, gc=False):
    id: Identifier
    name: str | int


class Annotation(Struct, gc=False, kw_only=True):
    image_id: Identifier
    category_id: Identifier
    area: float | None = None
    iscrowd: bool | float = False
    id: Any = None


class BoxAnnotation(Annotation, gc=False, kw_only=True):
    bbox: tuple[float, float, float, float]


class MaskAnnotation(Annotation, gc=False, kw_only=True):
    segmentation: Segmentation


class AnnotationFile[AnnotationType: Annotation](Struct):
    images: list[Image]
    categories: list[Category]
    annotations: list[AnnotationType]


class Result(Struct, gc=False, kw_only=True):
    image_id: Identifier
    category_id: Identifier
    score: float


class BoxResult(Result, gc=False, kw_only=True):
    bbox: list[float] | None = None
    segmentation: Raw = Raw(b"null")  # Decoded only for a result without a box.


class RequiredBoxResult(Result, gc=False, kw_only=True):
    bbox: tuple[float, float, float, float]


class MaskResult(Result, gc=False, kw_only=True):
    bbox: list[float] | None = None
    segmentation: Segmentation | None = None


class CompressedRle(Struct, gc=False):
    size: tuple[int, int]
    counts: str


class CompressedMaskResult(Result, gc=False, kw_only=True):
    """A mask result in the form that detectors write."""

    bbox: tuple[float, float, float, float] = MISSING_BOX
    segmentation: CompressedRle


class IdIndex:
    """A list's ids: all integers or all strings, where 7.0 equals 7 but "7" does not."""

    def __init__(self, raw_ids: Sequence[Identifier], source: object, list_name: str) -> None:
        ids = convert_ids(raw_ids).tolist()
        first_index_by_id = dict(zip(reversed(ids), reversed(range(len(ids))), strict=True))
        if len(first_index_by_id) != len(ids) or set(map(type, ids)) not in ({int}, {str}):
            for index, value in enumerate(ids):
                location, first_index = f"{list_name}[{index}].id", first_index_by_id[value]
                if type(value) is not type(ids[0]) or isinstance(value, float):
                    message = f"is {format_id(value)}, but ids must be all integers or all strings"
                    raise InputError(source, location, message)
                if first_index != index:
                    message = f"{format_id(value)} is also the id of {list_name}[{first_index}]"
                    raise InputError(source, location, message)
        self.ids: list[Any] = sorted(ids)  # This order defines their indices.
        self.record_indices = [first_index_by_id[value] for value in self.ids]  # In the file.

    def find_indices(self, ids: AnyArray) -> IntArray:
        """Return the index of each id, or ``UNKNOWN_ID``."""
        return find_indices(np.array(self.ids, object), ids)

    def describe_type_mismatch(self, value: Any) -> str:
        """Return a hint if ``value`` is listed only as a string, or only as an integer."""
        listed_id = next((known for known in self.ids if str(known) == str(value)), None)
        if listed_id is None:
            return ""
        actual, listed = ("a string", "an integer")[:: 1 if isinstance(value, str) else -1]
        return f" (it is {actual}, and the listed id {format_id(listed_id)} is {listed})"


def map_ids(ids: AnyArray, index_by_id: Mapping[Any, int]) -> IntArray:
    """Return ``index_by_id[id]`` for each id, or ``UNKNOWN_ID``."""
    indices = np.array([*index_by_id.values(), UNKNOWN_ID])
    return indices.take(find_indices(np.array(list(index_by_id), object), ids))


def format_id(value: Any) -> str:
    """Format an id as JSON."""
    return f"{json.dumps(value.item() if isinstance(value, np.generic) else value):.60}"


def stack_rows(rows: Sequence[Sequence[float]], width: int) -> FloatArray:
    return np.fromiter(chain.from_iterable(rows), float, width * len(rows)).reshape(-1, width)
