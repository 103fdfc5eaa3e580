"""Decodes COCO's ``segmentation`` values, both RLEs and polygons, into masks."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from ...utils.array_types import FloatArray
from ...utils.errors import InputError
from ..core.masks import Masks
from ..core.polygons import MAX_COORDINATE, fill_polygons
from ..core.ragged import compute_offsets, find_row_index
from ..core.rle import MAX_PIXELS
from .coco_records import Polygons, Segmentation, stack_rows
from .rle_records import ErrorFactory, check_rle_sizes, decode_rle_counts

_MAX_SIDE_LENGTH = 1 << 20
"""Bounds the memory for a polygon, each of whose edges may cross every column."""


def decode_segmentations(
    segmentations: Sequence[Segmentation | None],
    image_sizes: FloatArray,
    create_error: ErrorFactory,
) -> Masks:
    """``image_sizes`` has the width and height of each segmentation's image, or NaN."""
    types = list(map(type, segmentations))
    if type(None) in set(types):
        raise create_error(types.index(type(None)), "is missing, but iou_type segm requires it")
    is_polygon = np.array([value_type is list for value_type in types], bool)
    rle_indices, polygon_indices = np.flatnonzero(~is_polygon), np.flatnonzero(is_polygon)
    rles: list[Any] = [segmentations[index] for index in rle_indices.tolist()]
    polygons: list[Any] = [segmentations[index] for index in polygon_indices.tolist()]

    def create_rle_error(index: int, message: str) -> InputError:
        return create_error(int(rle_indices[index]), message)

    rle_sizes = stack_rows([rle.size for rle in rles], 2)
    check_rle_sizes(rle_sizes, image_sizes[rle_indices, ::-1], create_rle_error)
    rle_masks = decode_rle_counts([rle.counts for rle in rles], rle_sizes, create_rle_error)
    polygon_masks = _rasterize_polygons(
        polygons,
        image_sizes[polygon_indices, ::-1],
        lambda index, message: create_error(int(polygon_indices[index]), message),
    )
    if not rles or not polygons:
        return polygon_masks if polygons else rle_masks
    order = np.argsort(np.append(rle_indices, polygon_indices))
    return Masks.concatenate([rle_masks, polygon_masks]).take(order)


def compute_tight_boxes(masks: Masks) -> FloatArray:
    """Return each mask's bounding box as left, top, width and height."""
    corners = masks.compute_boxes().astype(float)
    return np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])


def _rasterize_polygons(
    segmentations: Sequence[Polygons], shapes: FloatArray, create_error: ErrorFactory
) -> Masks:
    is_valid = ((shapes >= 1) & (shapes <= _MAX_SIDE_LENGTH) & (shapes % 1 == 0)).all(axis=1)
    for index in np.flatnonzero(~is_valid | (shapes.prod(axis=1) > MAX_PIXELS))[:1].tolist():
        limits = f"integers from 1 to {_MAX_SIDE_LENGTH}, with at most {MAX_PIXELS} pixels"
        raise create_error(index, f"a polygon requires its image's `width` and `height`: {limits}")
    polygons = list(chain.from_iterable(segmentations))
    mask_indices = np.repeat(np.arange(len(segmentations)), list(map(len, segmentations)))
    lengths = np.fromiter(map(len, polygons), np.int64, len(polygons))
    for index in np.flatnonzero(lengths % 2)[:1].tolist():
        message = f"a polygon has {lengths[index]} numbers, expected pairs of x and y"
        raise create_error(int(mask_indices[index]), message)
    coordinates = np.fromiter(chain.from_iterable(polygons), float, lengths.sum())
    for index in np.flatnonzero(np.abs(coordinates) > MAX_COORDINATE)[:1].tolist():
        message = f"the coordinate {coordinates[index]:g} is outside ±{MAX_COORDINATE:g}"
        raise create_error(mask_indices[find_row_index(index, compute_offsets(lengths))], message)
    sizes = shapes.astype(np.int64)
    masks = fill_polygons(coordinates.reshape(-1, 2), lengths // 2, sizes[mask_indices])
    if np.array_equal(mask_indices, np.arange(len(segmentations))):
        return masks
    return masks.merge_groups(mask_indices, sizes)
