"""Columns of boxes or masks, from which rows can be selected cheaply."""

from dataclasses import dataclass

import numpy as np

from ...utils.array_types import FloatArray, IntArray
from .masks import Masks


@dataclass(frozen=True)
class BoxShapes:
    """Axis-aligned boxes in 2D or 3D.

    Attributes:
        coordinates: Shape (4, box_count) or (6, box_count), as in the file: the low corner,
            then the side lengths or the high corner.
        has_side_lengths: Whether the second half holds the side lengths.
    """

    coordinates: FloatArray
    has_side_lengths: bool

    def take_rows(self, rows: IntArray) -> BoxShapes:
        return BoxShapes(self.coordinates.take(rows, axis=1), self.has_side_lengths)

    def split_coordinates(self) -> list[FloatArray]:
        return np.split(self.coordinates, 2)

    @property
    def side_lengths(self) -> FloatArray:
        low, second_half = self.split_coordinates()
        return second_half if self.has_side_lengths else second_half - low

    @property
    def areas(self) -> FloatArray:
        return np.asarray(self.side_lengths.prod(axis=0))


@dataclass(frozen=True)
class MaskShapes:
    """A view of masks. Selecting rows copies no runs.

    Attributes:
        store: The underlying masks.
        indices: Each row's index in ``store``.
        is_disjoint: Whether the masks of one image are known not to overlap.
    """

    store: Masks
    indices: IntArray
    is_disjoint: bool

    @classmethod
    def from_masks(cls, masks: Masks, is_disjoint: bool = False) -> MaskShapes:
        return cls(masks, np.arange(len(masks)), is_disjoint)

    def take_rows(self, rows: IntArray | slice) -> MaskShapes:
        return MaskShapes(self.store, self.indices[rows], self.is_disjoint)

    def replace_rows(self, rows: IntArray, submasks: Masks) -> MaskShapes:
        """Replace the mask of each of ``rows`` by a subset of its pixels."""
        indices = self.indices.copy()
        indices[rows] = len(self.store) + np.arange(len(submasks))
        return MaskShapes(Masks.concatenate([self.store, submasks]), indices, self.is_disjoint)

    def append_rows(self, other: MaskShapes) -> MaskShapes:
        is_disjoint = self.is_disjoint and other.is_disjoint
        if other.store is self.store:
            return MaskShapes(self.store, np.append(self.indices, other.indices), is_disjoint)
        indices = np.append(self.indices, other.indices + len(self.store))
        return MaskShapes(Masks.concatenate([self.store, other.store]), indices, is_disjoint)

    def to_masks(self, rows: IntArray | slice = slice(None)) -> Masks:
        return self.store.take(self.indices[rows])

    @property
    def areas(self) -> IntArray:
        return self.store.areas[self.indices]

    @property
    def sizes(self) -> IntArray:
        return self.store.sizes[self.indices]

    @property
    def run_counts(self) -> IntArray:
        return self.store.run_counts[self.indices]

    def compute_bounding_boxes(self) -> BoxShapes:
        corners = self.store.compute_boxes()[self.indices].T.astype(np.float64)
        return BoxShapes(corners, has_side_lengths=False)

    def compute_intersections(
        self, rows: IntArray, other: MaskShapes, other_rows: IntArray
    ) -> IntArray:
        """Count the pixels in both mask ``rows[i]`` and mask ``other_rows[i]`` of ``other``."""
        other_indices = other.indices[other_rows]
        return self.store.compute_intersections(self.indices[rows], other.store, other_indices)
