"""Masks stored as RLE strings, which take a quarter of the memory of their runs.

Few of a detector's masks are near a ground-truth object, and only those are decoded again.

>>> strings, sizes = ["421O3", "066"], [(3, 4), (3, 4)]
>>> packed = PackedMasks.from_strings(strings, Masks.from_rle(strings, sizes)).take([1, 0])
>>> packed.areas, packed.compute_intersections([1], Masks.from_rle(["066"], (3, 4)), [0])
(array([6, 3]), array([2]))
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from numpy.typing import ArrayLike

from ...utils.array_types import AnyArray, BoolArray, IntArray
from .masks import Masks, find_overlapping_extents
from .ragged import compute_offsets


@dataclass(frozen=True, eq=False)
class PackedMasks:
    """A subset of the interface of ``Masks``.

    Mask i has the RLE counts ``texts[i][bounds[i, 0] : bounds[i, 1]]``. Many masks share a text,
    because one string object per mask is slow to pickle, and forked workers would copy its page.
    """

    texts: AnyArray
    bounds: IntArray
    sizes: IntArray
    areas: IntArray
    extents: IntArray

    @classmethod
    def from_strings(cls, strings: Sequence[str], decoded: Masks) -> PackedMasks:
        texts = np.array(["".join(strings)], object).repeat(len(strings))
        offsets = compute_offsets(list(map(len, strings)))
        bounds = np.column_stack([offsets[:-1], offsets[1:]])
        return cls(texts, bounds, decoded.sizes, decoded.areas, decoded.extents)

    @classmethod
    def concatenate(cls, parts: Sequence[PackedMasks]) -> PackedMasks:
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def __len__(self) -> int:
        return len(self.areas)

    def take(self, indices: Any) -> PackedMasks:
        return PackedMasks(*(column[indices] for column in vars(self).values()))

    def to_pixels(self, index: int) -> BoolArray:
        return self._decode_masks(slice(index, index + 1)).to_pixels(0)

    def compute_intersections(
        self, indices: ArrayLike, other: Masks, other_indices: ArrayLike
    ) -> IntArray:
        indices, other_indices = np.asarray(indices, np.int64), np.asarray(other_indices, np.int64)
        pairs = find_overlapping_extents(self.extents[indices], other.extents[other_indices])
        unique_indices, inverse = np.unique(indices[pairs], return_inverse=True)
        masks = self._decode_masks(unique_indices)
        intersections = np.zeros(len(indices), np.int64)
        intersections[pairs] = masks.compute_intersections(inverse, other, other_indices[pairs])
        return intersections

    def _decode_masks(self, indices: IntArray | slice) -> Masks:
        rows = zip(self.texts[indices].tolist(), *self.bounds[indices].T.tolist(), strict=True)
        return Masks.from_rle([text[start:stop] for text, start, stop in rows], self.sizes[indices])
