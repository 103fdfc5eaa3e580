"""Overlaps and distances of box pairs. In a box, x and y are the center and z is the bottom."""

import numpy as np

from ....utils.array_types import FloatArray, IntArray
from ....utils.errors import format_unknown_name
from ...core.arrays import divide_or_default
from ...core.boxes import compute_overlap_length, compute_rotated_intersections

_OVERLAPS, _DISTANCES = ("iou", "iof"), ("euclidean", "cityblock", "cosine")
_NAMES = (
    *(kind + suffix for kind in _OVERLAPS for suffix in ("", "_2d", "_bev", "_3d")),
    *(kind + suffix for kind in _DISTANCES for suffix in ("", "_3d")),
)


class Criterion:
    """``sign`` is the factor that turns a value into a similarity, for which higher is better."""

    def __init__(self, name: str) -> None:
        if name not in _NAMES:
            raise ValueError(format_unknown_name("criterion", str(name), _NAMES))
        self.name, self.kind, self.is_3d = name, name.partition("_")[0], name.endswith("_3d")
        self.sign = 1 if self.kind in _OVERLAPS else -1
        self.axis_count = 3 if self.is_3d else 2

    def describe_column_error(self, count: int) -> str:
        """Return the error message for boxes with ``count`` columns, or "" if they are valid."""
        if self.kind in _DISTANCES:
            is_valid, expected = count >= self.axis_count, f"at least {self.axis_count}"
        elif self.is_3d:
            is_valid, expected = count == 7, "7"
        else:
            is_valid, expected = count in (4, 5, 7), "4, 5 or 7"
        return "" if is_valid else f"a box has {count} numbers, but {self.name} needs {expected}"

    def check_columns(self, boxes: FloatArray) -> None:
        if message := self.describe_column_error(boxes.shape[1]):
            raise ValueError(message)

    def compute_values(
        self, gt_boxes: FloatArray, rows: IntArray, pred_boxes: FloatArray, columns: IntArray
    ) -> FloatArray:
        """Compare ``gt_boxes[rows[i]]`` with ``pred_boxes[columns[i]]``, for each i."""
        if not len(rows):
            return np.zeros(0)
        if self.kind in _DISTANCES:
            axes = slice(self.axis_count)
            return self._compute_distances(gt_boxes[rows, axes].T, pred_boxes[columns, axes].T)
        # Convert only the range of boxes that these pairs refer to.
        gt_boxes, rows = gt_boxes[rows.min() : rows.max() + 1], rows - rows.min()
        pred_boxes = pred_boxes[columns.min() : columns.max() + 1]
        columns = columns - columns.min()
        gt_bev, pred_bev = project_to_bev(gt_boxes), project_to_bev(pred_boxes)
        values = compute_rotated_intersections(gt_bev, rows, pred_bev, columns)
        nonzero = np.flatnonzero(values)
        intersections, rows, columns = values[nonzero], rows[nonzero], columns[nonzero]
        gt_sizes, pred_sizes = gt_bev[rows, 2:4].prod(axis=1), pred_bev[columns, 2:4].prod(axis=1)
        if self.is_3d:
            (gt_z, gt_dz), (pred_z, pred_dz) = gt_boxes[rows, 2::3].T, pred_boxes[columns, 2::3].T
            intersections *= compute_overlap_length(gt_z, gt_z + gt_dz, pred_z, pred_z + pred_dz)
            gt_sizes, pred_sizes = gt_sizes * gt_dz, pred_sizes * pred_dz
        denominators = gt_sizes + pred_sizes - intersections if self.kind == "iou" else gt_sizes
        overlaps = divide_or_default(intersections, denominators, 0, where=intersections > 0)
        values[nonzero] = overlaps.clip(0, 1)
        return values

    def _compute_distances(self, points: FloatArray, other_points: FloatArray) -> FloatArray:
        if self.kind == "euclidean":
            return np.asarray(np.sqrt(np.square(points - other_points).sum(axis=0)))
        if self.kind == "cityblock":
            return np.asarray(np.abs(points - other_points).sum(axis=0))
        norms = np.linalg.norm(points, axis=0) * np.linalg.norm(other_points, axis=0)
        with np.errstate(invalid="ignore"):  # The origin has no direction, and gives NaN.
            return np.asarray(1 - ((points * other_points).sum(axis=0) / norms).clip(-1, 1))


def project_to_bev(boxes: FloatArray) -> FloatArray:
    """Return the bird's-eye view of boxes with 4, 5 or 7 columns, as (x, y, w, h, angle)."""
    if boxes.shape[1] == 4:
        return np.column_stack([boxes, np.zeros(len(boxes))])
    return boxes.take([0, 1, 3, 4, 6], axis=1) if boxes.shape[1] == 7 else boxes
