"""Multi-scale IoU: the fraction of the mask's edge cells that are also edge cells of the map.

A uint8 image holds up to eight binary maps, one per bit, which are processed together.
"""

from collections.abc import Iterator

import cv2
import numpy as np

from ....utils.array_types import AnyArray, BoolArray, FloatArray
from ....utils.datasets import DatasetInfo
from ....utils.results import CurveSpec, ValueSpec
from ....utils.statistics import Table
from ..batch import LEVELS, Histograms, SodBatch
from ..structures import Image, Mask
from .image_mean import ImageMean
from .thresholds import Specs, declare_curve

_SCALE_WEIGHTS = np.array([0.5, *[1] * 8, 0.5]) / 9  # Trapezoid rule over cell sizes 1, 2, ..., 512
_BITS_BY_BYTE = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")


class MultiscaleIou(ImageMean, frozen=True):
    """``msiou`` of the levels above 128, without normalization, and ``bimsiou`` of p > 0.5."""

    def score_image(self, mask: Mask, levels: Image, histogram: Histograms) -> float:
        is_positive = histogram.is_above_half if self.name == "bimsiou" else (LEVELS > 128)[None]
        return float(mask.get_derived(_EdgeCells).score_maps(levels, is_positive)[0])


class MultiscaleIouCurve(ImageMean, frozen=True):
    """At the adaptive threshold, and at 257 thresholds, the last of which no pixel reaches."""

    def declare_outputs(self, dataset: DatasetInfo) -> Specs:
        curve = CurveSpec("msiou", y_label="Multi-scale IoU", x=(0.0, 256 / 255))
        adaptive = ValueSpec("adpmsiou", value_range=(0, 1))
        return [*declare_curve(ValueSpec("msiou", value_range=(0, 1)), curve), adaptive]

    def compute_terms(self, batch: SodBatch) -> Table:
        scores = np.empty((batch.sample_count, 258))
        for index, (mask, levels, histogram) in enumerate(batch.iterate_images()):
            is_above_threshold = histogram.max_thresholds >= np.arange(257)[:, None]
            is_positive = np.vstack([histogram.is_above_adaptive, is_above_threshold])
            scores[index] = mask.get_derived(_EdgeCells).score_maps(levels, is_positive)
        return {"adpmsiou": scores[:, 0], "msiou": scores[:, 1:]}


class _EdgeCells:
    """The grid cells that contain an edge of the mask, at each scale."""

    def __init__(self, mask: Image) -> None:
        self._cells = [np.flatnonzero(grid.view(np.bool_)) for grid in _iterate_edge_grids(mask)]
        cell_counts = np.array([len(cells) for cells in self._cells])
        # Each scale scores (intersection + 1) / (cell count + 1).
        weights = _SCALE_WEIGHTS / (cell_counts + 1)
        self._min_score, self._cell_weights = weights.sum(), np.repeat(weights, cell_counts)

    def score_maps(self, levels: Image, is_positive: BoolArray) -> FloatArray:
        """Score binary maps. ``is_positive`` has shape (map_count, 256), indexed by level."""
        scores = []
        for lookup_table in np.packbits(is_positive, axis=0, bitorder="little"):
            grids = _iterate_edge_grids(cv2.LUT(levels, lookup_table))
            edge_bits = [grid.take(cells) for grid, cells in zip(grids, self._cells, strict=True)]
            weight_by_byte = np.bincount(np.concatenate(edge_bits), self._cell_weights, 256)
            scores.append(weight_by_byte @ _BITS_BY_BYTE)
        return self._min_score + np.concatenate(scores)[: len(is_positive)]


def _iterate_edge_grids(maps: Image) -> Iterator[Image]:
    """Mark the cells that contain an edge, at each scale. The origin is the bottom right corner."""
    # An edge is where either 3×3 Sobel response is nonzero, with zero padding.
    padded = cv2.copyMakeBorder(cv2.flip(maps, -1), 1, 1, 1, 1, cv2.BORDER_CONSTANT)
    grid: AnyArray = _find_horizontal_edges(padded) | _find_horizontal_edges(padded.T).T
    yield grid
    for _ in _SCALE_WEIGHTS[1:]:
        height, width = grid.shape
        if height % 2 or width % 2:
            grid = cv2.copyMakeBorder(grid, 0, height % 2, 0, width % 2, cv2.BORDER_CONSTANT)
        rows = grid[::2] | grid[1::2]
        grid = rows[:, ::2] | rows[:, 1::2]
        yield grid


def _find_horizontal_edges(padded: Image) -> Image:
    """Compare the 1-2-1 sums of the rows above and below, by their three binary digits."""
    left, middle, right = padded[:, :-2], padded[:, 1:-1], padded[:, 2:]
    carry = left & right
    ones, twos, fours = left ^ right, middle ^ carry, middle & carry
    return (ones[:-2] ^ ones[2:]) | (twos[:-2] ^ twos[2:]) | (fours[:-2] ^ fours[2:])
