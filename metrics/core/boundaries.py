"""The boundary F-measure of DAVIS (Perazzi et al., CVPR 2016), on run-length encoded masks.

A pixel is on a mask's boundary if the mask differs between it and its right, lower or lower
right neighbor. Neighbors outside the image are ignored.
"""

import math

import numpy as np

from ...utils.array_types import FloatArray, IntArray
from .arrays import divide_or_default
from .masks import Masks
from .ragged import concatenate_ranges, split_chunks
from .shapes import MaskShapes

type _Runs = tuple[IntArray, IntArray]  # ascending starts and ends

_TOLERANCE = 0.008  # as a fraction of the image diagonal
_RUNS_PER_CHUNK = 1 << 13


def compute_boundary_f(gt_masks: MaskShapes, pred_masks: MaskShapes) -> FloatArray:
    """Return the F-measure of the boundary pixels of each pair of masks.

    A boundary pixel is matched if the other boundary is within the tolerance.

    Args:
        gt_masks: Each must have a boundary, so be neither empty nor full.
        pred_masks: Likewise, with the same count and sizes.

    >>> pair = Masks.from_rle([[5, 2, 2, 2, 13], [9, 2, 2, 2, 2, 2, 2, 2, 1]], (4, 6))
    >>> first, second = (MaskShapes.from_masks(pair.take([index])) for index in (0, 1))
    >>> (9 * compute_boundary_f(first, second)).round(9).tolist()
    [7.0]
    """
    scores = np.zeros(len(gt_masks.indices))
    sizes, size_indices = np.unique(gt_masks.sizes, axis=0, return_inverse=True)
    costs = gt_masks.run_counts + pred_masks.run_counts
    costs += (gt_masks.areas + pred_masks.areas) // gt_masks.sizes[:, 0]
    for size_index, (height, width) in enumerate(sizes.tolist()):
        grid = _PaddedGrid(height, width)
        pair_indices = np.flatnonzero(size_indices.ravel() == size_index)
        for chunk in split_chunks(costs[pair_indices], _RUNS_PER_CHUNK):
            rows = pair_indices[chunk]
            gt_boundary = grid.find_boundary(gt_masks.to_masks(rows))
            pred_boundary = grid.find_boundary(pred_masks.to_masks(rows))
            recall = grid.compute_matched_fraction(gt_boundary, pred_boundary)
            precision = grid.compute_matched_fraction(pred_boundary, gt_boundary)
            scores[rows] = divide_or_default(2 * precision * recall, precision + recall, default=0)
    return scores


class _PaddedGrid:
    """Flat column-major indices of several images, padded so that no search within the radius
    crosses into another column or image."""

    def __init__(self, height: int, width: int) -> None:
        self.height, self.width = height, width
        self.radius = math.ceil(_TOLERANCE * math.sqrt(height**2 + width**2))
        self.column_stride = height + self.radius + 1
        self.image_stride = self.column_stride * (width + self.radius)
        # The x offsets from coarse to fine, so that most pixels are matched early.
        offsets = sorted(range(1, self.radius + 1), key=lambda dx: -(dx & -dx))  # lowest set bit
        self.disk_columns = [0, *(sign * dx for dx in offsets for sign in (1, -1))]

    def find_boundary(self, masks: Masks) -> _Runs:
        """Return the pixels whose 2 × 2 window intersects the mask but is not contained in it."""
        x, column_starts, tops, bottoms = self._split_columns(masks)
        has_left_column = np.flatnonzero(x > 0)
        in_last_column = np.flatnonzero(x == self.width - 1)  # It is its own right neighbor.

        def merge_right_neighbor(y: IntArray) -> IntArray:
            indices = column_starts + y
            shifted = indices[has_left_column] - self.column_stride
            merged = np.concatenate([indices, shifted, indices[in_last_column]])
            return np.sort(merged, kind="stable")

        starts, ends = map(merge_right_neighbor, (np.maximum(tops - 1, 0), bottoms))
        breaks = np.flatnonzero(starts[1:] > ends[:-1])
        dilated_edges = [starts[:1], starts[breaks + 1], ends[breaks], ends[-1:]]
        starts, ends = map(merge_right_neighbor, (tops, bottoms - (bottoms < self.height)))
        overlaps = np.flatnonzero(starts[1:] < ends[:-1])
        eroded_edges = [starts[overlaps + 1], ends[overlaps]]
        edges = np.sort(np.concatenate(dilated_edges + eroded_edges), kind="stable")
        nonempty_runs = np.flatnonzero(edges[0::2] < edges[1::2])
        return edges[0::2][nonempty_runs], edges[1::2][nonempty_runs]

    def compute_matched_fraction(self, boundary: _Runs, other: _Runs) -> FloatArray:
        """Return, for each image, the fraction of ``boundary`` within the radius of ``other``."""
        unmatched = pixels = concatenate_ranges(boundary[0], boundary[1] - boundary[0])
        starts, ends = np.append(other[0], np.iinfo(np.int64).max), other[1]
        for dx in self.disk_columns:
            dy = math.isqrt(self.radius**2 - dx**2)
            tops = unmatched + (dx * self.column_stride - dy)
            unmatched = unmatched[starts[np.searchsorted(ends, tops, "right")] > tops + 2 * dy]
        image_offsets = np.arange(pixels[-1] // self.image_stride + 2) * self.image_stride
        pixel_counts = np.diff(np.searchsorted(pixels, image_offsets))
        unmatched_counts = np.diff(np.searchsorted(unmatched, image_offsets))
        return divide_or_default(pixel_counts - unmatched_counts, pixel_counts)

    def _split_columns(self, masks: Masks) -> tuple[IntArray, IntArray, IntArray, IntArray]:
        """Split the runs at column ends. Return each part's x, the flat index of that column's
        first pixel, and its top and bottom y."""
        starts, ends = masks.runs.T.astype(np.int64)
        first_x = starts // self.height
        part_counts = (ends - 1) // self.height - first_x + 1
        x = concatenate_ranges(first_x, part_counts)
        image_starts = np.repeat(np.arange(len(masks)) * self.image_stride, masks.run_counts)
        tops = np.repeat(starts, part_counts) - x * self.height
        bottoms = np.repeat(ends, part_counts) - x * self.height
        column_starts = np.repeat(image_starts, part_counts) + x * self.column_stride
        return x, column_starts, np.maximum(tops, 0), np.minimum(bottoms, self.height)
