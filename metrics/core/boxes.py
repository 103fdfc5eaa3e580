"""Intersections of axis-aligned and rotated boxes, for a flat list of index pairs."""

from typing import Literal, NamedTuple

import numpy as np

from ...utils.array_types import FloatArray, IntArray

type BoxFormat = Literal["xywh", "xyxy", "cxcywh"]
"""Left, top, width and height; two corners; or center, width and height."""
type BoxConvention = Literal["xywh", "xyxy", "pixels"]
"""As ``BoxFormat``; ``pixels`` is two corners that are both inside the box."""

_MIN_INTERSECTION_FRACTION = 1e-12  # Of the smaller box. A smaller intersection is round-off.


class AxisAlignedBoxes(NamedTuple):
    """Boxes as arrays of shape (box_count,).

    Each convention keeps its reference tool's arithmetic, so that an IoU equal to a threshold is
    rounded alike.
    """

    left: FloatArray
    top: FloatArray
    right: FloatArray
    bottom: FloatArray
    areas: FloatArray
    margin: float  # A side's length minus the difference of its ends: 1 for "pixels", else 0.

    @classmethod
    def from_array(cls, boxes: FloatArray, box_format: BoxConvention) -> AxisAlignedBoxes:
        """Convert an array of shape (box_count, 4)."""
        columns = map(np.ascontiguousarray, boxes.T)
        if box_format == "xywh":
            left, top, width, height = columns
            return cls(left, top, left + width, top + height, width * height, 0)
        left, top, right, bottom = columns
        margin = int(box_format == "pixels")
        areas = (right - left + margin) * (bottom - top + margin)
        return cls(left, top, right, bottom, areas, margin)

    def find_overlapping_pairs(
        self, indices: IntArray, other: AxisAlignedBoxes, other_indices: IntArray
    ) -> tuple[IntArray, FloatArray]:
        """Return each i where box ``indices[i]`` overlaps box ``other_indices[i]``, and the area.

        >>> array = np.array([[0.0, 0, 4, 2], [3, 1, 4, 2], [4, 0, 1, 1]])
        >>> boxes = AxisAlignedBoxes.from_array(array, "xywh")
        >>> boxes.find_overlapping_pairs(np.array([0, 0]), boxes, np.array([2, 1]))
        (array([1]), array([1.]))
        """
        widths = compute_overlap_length(
            self.left.take(indices),
            self.right.take(indices),
            other.left.take(other_indices),
            other.right.take(other_indices),
        )
        candidates = np.flatnonzero(widths > -self.margin)
        rows, other_rows = indices[candidates], other_indices[candidates]
        heights = compute_overlap_length(
            self.top[rows], self.bottom[rows], other.top[other_rows], other.bottom[other_rows]
        )
        kept = np.flatnonzero(heights > -self.margin)
        pairs = candidates[kept]
        return pairs, (widths[pairs] + self.margin) * (heights[kept] + self.margin)


def find_interval_candidates(
    groups: IntArray,
    lows: FloatArray,
    highs: FloatArray,
    others: tuple[IntArray, FloatArray, FloatArray],
) -> tuple[IntArray, IntArray, IntArray]:
    """Find, by a sweep, a superset of the ``others`` that overlap each interval in its group.

    ``others`` also holds groups, lows and highs. Groups are in [0, 2^31). The result is ``order``,
    ``starts`` and ``counts``: interval i has ``order[starts[i] : starts[i] + counts[i]]``.

    >>> others = np.array([0, 0, 1]), np.array([5.0, 0, 0]), np.array([9.0, 2, 9])
    >>> find_interval_candidates(np.array([0]), np.array([3.0]), np.array([6.0]), others)
    (array([1, 0, 2]), array([1]), array([1]))
    """
    other_groups, other_lows, other_highs = others
    low_keys = _pack_sweep_keys(other_groups, other_lows)
    order = np.argsort(low_keys)
    max_high_keys = np.maximum.accumulate(_pack_sweep_keys(other_groups, other_highs)[order])
    starts = np.searchsorted(max_high_keys, _pack_sweep_keys(groups, lows))
    stops = np.searchsorted(low_keys[order], _pack_sweep_keys(groups, highs), side="right")
    return order, starts, np.maximum(stops - starts, 0)


def _pack_sweep_keys(groups: IntArray, x: FloatArray) -> IntArray:
    """Return integers that sort by group, then by x."""
    # Clipped fixed-point values are below 2^30 in magnitude, so groups stay apart. Clipping and
    # rounding are monotonic, so they can only add candidates.
    keys: IntArray = (groups << 32) + (np.fmin(np.fmax(x, -1e6), 1e6) * 1024).astype(np.int64)
    return keys


def convert_box_format(
    boxes: FloatArray, source_format: BoxFormat, target_format: BoxFormat
) -> FloatArray:
    """Convert boxes of shape (box_count, 4). For equal formats, return ``boxes`` itself.

    >>> convert_box_format(np.array([[1.0, 2, 5, 4]]), "xyxy", "cxcywh").tolist()
    [[3.0, 3.0, 4.0, 2.0]]
    """
    if source_format == target_format:
        return boxes
    first, second = boxes[:, :2], boxes[:, 2:]
    sizes = second - first if source_format == "xyxy" else second
    if target_format == "cxcywh":
        centers = (first + second) / 2 if source_format == "xyxy" else first + sizes / 2
        return np.hstack([centers, sizes])
    corners = first - sizes / 2 if source_format == "cxcywh" else first
    return np.hstack([corners, sizes if target_format == "xywh" else corners + sizes])


def compute_overlap_length(
    low: FloatArray, high: FloatArray, other_low: FloatArray, other_high: FloatArray
) -> FloatArray:
    """Return the length of the intersection of two intervals; negative if they are disjoint."""
    length: FloatArray = np.minimum(high, other_high) - np.maximum(low, other_low)
    return length


def compute_rotated_intersections(
    boxes: FloatArray, indices: IntArray, other_boxes: FloatArray, other_indices: IntArray
) -> FloatArray:
    """Return the intersection area of ``boxes[indices[i]]`` and ``other_boxes[other_indices[i]]``.

    A box is a row (center x, center y, width, height, angle), with its width along
    (cos angle, sin angle). A box with a side <= 0 overlaps nothing.

    >>> bars = np.array([[0, 0, 4, 2, 0], [0, 0, 4, 2, np.pi / 2]])
    >>> compute_rotated_intersections(bars, np.array([0, 0]), bars, np.array([0, 1])).round(9)
    array([8., 4.])
    """
    areas = np.zeros(len(indices))
    candidates = np.arange(len(indices))
    for axis in (0, 1):
        rows, other_rows = indices[candidates], other_indices[candidates]
        side_sums = np.abs(boxes[rows, 2]) + np.abs(boxes[rows, 3])
        side_sums = side_sums + other_boxes[other_rows, 2] + other_boxes[other_rows, 3]
        distances = np.abs(boxes[rows, axis] - other_boxes[other_rows, axis])
        candidates = candidates[2 * distances < side_sums]
    first, second = boxes[indices[candidates]], other_boxes[other_indices[candidates]]
    has_area = (first[:, 2:4] > 0).all(axis=1) & (second[:, 2:4] > 0).all(axis=1)
    is_aligned = (first[:, 4] == 0) & (second[:, 4] == 0)
    aligned, rotated = has_area & is_aligned, has_area & ~is_aligned
    areas[candidates[aligned]] = _intersect_aligned(first[aligned].T, second[aligned].T)
    areas[candidates[rotated]] = _intersect_rotated(first[rotated].T, second[rotated].T)
    return areas


def _intersect_aligned(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return the intersection areas of boxes of shape (5, pair_count) whose angles are 0."""
    first_ends = first[:2] - first[2:4] / 2, first[:2] + first[2:4] / 2
    second_ends = second[:2] - second[2:4] / 2, second[:2] + second[2:4] / 2
    areas: FloatArray = compute_overlap_length(*first_ends, *second_ends).clip(0).prod(axis=0)
    return areas


def _intersect_rotated(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return the intersection areas of boxes of shape (5, pair_count).

    In the first box's coordinates, clip each edge of the second to the first's x range, and
    integrate its y clamped to the first's y range. The four signed integrals sum to the area, so
    no polygon is built and there are no degenerate cases.
    """
    x, y = _compute_relative_corners(first, second)
    half_width, half_height = first[2] / 2, first[3] / 2
    next_x, next_y = np.roll(x, -1, axis=0), np.roll(y, -1, axis=0)
    start_x, stop_x = x.clip(-half_width, half_width), next_x.clip(-half_width, half_width)
    delta_x = np.where(start_x == stop_x, 1, next_x - x)
    end_ys = [y + (next_y - y) * ((end_x - x) / delta_x) for end_x in (start_x, stop_x)]
    mean_ys = _compute_clamped_mean(np.minimum(*end_ys), np.maximum(*end_ys), half_height)
    areas = ((start_x - stop_x) * mean_ys).sum(axis=0)
    max_areas = np.minimum(first[2] * first[3], second[2] * second[3])
    is_round_off = areas < _MIN_INTERSECTION_FRACTION * max_areas
    intersections: FloatArray = np.where(is_round_off, 0, np.minimum(areas, max_areas))
    return intersections


def _compute_relative_corners(
    first: FloatArray, second: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return x and y, of shape (4, pair_count), of ``second``'s corners, counterclockwise."""
    dx, dy = second[:2] - first[:2]
    cos, sin = np.cos(first[4]), np.sin(first[4])
    relative_cos, relative_sin = np.cos(second[4] - first[4]), np.sin(second[4] - first[4])
    local_x = np.array([[0.5], [-0.5], [-0.5], [0.5]]) * second[2]
    local_y = np.array([[0.5], [0.5], [-0.5], [-0.5]]) * second[3]
    x = dx * cos + dy * sin + local_x * relative_cos - local_y * relative_sin
    y = dy * cos - dx * sin + local_x * relative_sin + local_y * relative_cos
    return x, y


def _compute_clamped_mean(low: FloatArray, high: FloatArray, limit: FloatArray) -> FloatArray:
    """Return the mean of ``clip(y, -limit, limit)`` for y uniform in [low, high]."""
    span = np.where(high > low, high - low, np.inf)
    below, above = ((-limit - low) / span).clip(0, 1), ((high - limit) / span).clip(0, 1)
    inside_mean = (low.clip(-limit, limit) + high.clip(-limit, limit)) / 2
    mean: FloatArray = limit * (above - below) + (1 - above - below) * inside_mean
    return mean
