"""Batches of binary masks as runs of pixels. All pixel counts are exact.

Pixels are indexed in column-major order, as in COCO: index = x * height + y. ``sizes`` holds the
height and width of each resulting mask's image, with shape (mask_count, 2). Each operation has the
fixed cost of a few NumPy calls, so pass all masks of a file at once.

>>> masks = Masks.from_rle(["421O3", [0, 6, 6]], sizes=(3, 4))
>>> masks.areas.tolist(), masks.compute_boxes().tolist()
([3, 6], [[1, 1, 3, 3], [0, 0, 2, 3]])
>>> masks.compute_intersections([0], masks, [1]).tolist()
[2]
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, repeat
from typing import Any

import numpy as np
lazy from numpy.typing import ArrayLike

from ...utils.array_types import AnyArray, BoolArray, IntArray
from .ragged import compute_offsets, concatenate_ranges, reduce_rows, split_chunks
from .rle import MAX_PIXELS, RleCounts, RleError, Runs, encode_counts, parse_lists, parse_strings

_CHUNK_SIZE = 1 << 18  # Characters or run edges per pass, so that temporaries fit the CPU cache.


@dataclass(frozen=True, eq=False)
class Masks:
    """An immutable list of masks, each with its own image size."""

    runs: Runs  # A mask's runs are ascending, non-empty and not adjacent.
    offsets: IntArray  # Shape (mask_count + 1,). Mask i has runs[offsets[i] : offsets[i + 1]].
    sizes: IntArray

    @classmethod
    def from_rle(cls, counts: Sequence[RleCounts], sizes: ArrayLike) -> Masks:
        """Parse each COCO RLE's ``counts``, or raise ``RleError``. ``sizes`` broadcasts."""
        sizes = _validate_sizes(sizes, len(counts))
        items: Sequence[Any] = counts
        is_string = np.fromiter(map(isinstance, items, repeat((str, bytes))), bool, len(items))
        string_indices, list_indices = np.flatnonzero(is_string), np.flatnonzero(~is_string)
        parts = []
        if len(string_indices):
            text, lengths = _join_strings(list(compress(items, is_string.tolist())))
            with _remap_error_index(string_indices):
                parts.append(cls.from_strings(text, lengths, sizes[string_indices]))
        lists = [items[index] for index in list_indices.tolist()]
        for chunk in split_chunks(np.fromiter(map(len, lists), np.int64), _CHUNK_SIZE):
            chunk_sizes = sizes[list_indices[chunk]]
            with _remap_error_index(list_indices[chunk]):
                runs, offsets = parse_lists(lists[chunk], chunk_sizes.prod(axis=1))
            parts.append(cls(runs, offsets, chunk_sizes)._normalize_runs())
        masks = cls.concatenate(parts)
        if len(string_indices) and len(list_indices):
            return masks.take(np.argsort(np.append(string_indices, list_indices)))
        return masks

    @classmethod
    def from_strings(cls, text: bytes, lengths: IntArray, sizes: ArrayLike) -> Masks:
        """As ``from_rle``, for concatenated strings with these ``lengths``."""
        sizes, text_offsets = _validate_sizes(sizes, len(lengths)), compute_offsets(lengths)
        parts = []
        for chunk in split_chunks(lengths, _CHUNK_SIZE):
            bounds = text_offsets[chunk.start : chunk.stop + 1]
            chunk_text = text[bounds[0] : bounds[-1]]
            pixel_counts = sizes[chunk, 0] * sizes[chunk, 1]
            with _remap_error_index(range(chunk.start, chunk.stop)):
                runs, offsets = parse_strings(chunk_text, bounds - bounds[0], pixel_counts)
            parts.append(cls(runs, offsets, sizes[chunk])._normalize_runs())
        return cls.concatenate(parts)

    @classmethod
    def from_edges(cls, edges: ArrayLike, mask_indices: ArrayLike, sizes: ArrayLike) -> Masks:
        """Build masks by the even-odd rule: a pixel is set after an odd number of edges.

        ``edges`` are pixel indices from 0 to height * width, in any order and with repeats.

        >>> Masks.from_edges([6, 4, 9, 9, 11], [0] * 5, [(3, 4)]).runs.tolist()
        [[4, 6], [11, 12]]
        """
        sizes = np.asarray(sizes, np.int64).reshape(-1, 2)
        mask_indices = np.asarray(mask_indices, np.int64)
        unclosed = np.flatnonzero(np.bincount(mask_indices) & 1)
        keys = _pack_keys(mask_indices, np.asarray(edges, np.int64))
        keys = np.concatenate([keys, _pack_keys(unclosed, sizes[unclosed].prod(axis=1))])
        keys.sort()
        return cls._from_keys(keys[0::2], keys[1::2], sizes)._normalize_runs()

    @classmethod
    def from_label_runs(
        cls, starts: IntArray, values: AnyArray, size: Sequence[int]
    ) -> tuple[AnyArray, Masks]:
        """Return the sorted unique ``values`` from ``encode_label_runs``, and a mask for each."""
        order = np.argsort(values, kind="stable")
        edges = np.append(starts, size[0] * size[1]).astype(np.int32)
        values = values[order]
        offsets = np.flatnonzero(np.r_[True, values[1:] != values[:-1], True])
        runs = np.stack([edges[order], edges[order + 1]], axis=1)
        return values[offsets[:-1]], cls(runs, offsets, np.tile(size, (len(offsets) - 1, 1)))

    @classmethod
    def from_label_images(
        cls, images: Sequence[tuple[IntArray, AnyArray]], sizes: ArrayLike
    ) -> tuple[IntArray, IntArray, Masks]:
        """Return the image index, the value and the mask of each non-zero value of each image.

        ``images`` come from ``encode_label_runs``, with values in [0, 2^31]. ``sizes`` are theirs.
        """
        sizes, empty = np.asarray(sizes, np.int64).reshape(-1, 2), np.zeros(0, np.int64)
        starts = np.concatenate([empty, *(image_starts for image_starts, _ in images)])
        values = np.concatenate([empty, *(image_values for _, image_values in images)])
        run_counts = np.array([len(image_starts) for image_starts, _ in images], np.int64)
        ends = np.roll(starts, -1)
        ends[compute_offsets(run_counts)[1:] - 1] = sizes.prod(axis=1)
        keys = _pack_keys(np.repeat(np.arange(len(images)), run_counts), values)
        order = np.flatnonzero(values)
        order = order[np.argsort(keys[order], kind="stable")]
        offsets = np.flatnonzero(np.diff(keys[order], prepend=-1, append=-2))
        image_indices, values = np.divmod(keys[order[offsets[:-1]]], 1 << 32)
        runs = np.stack([starts[order], ends[order]], axis=1).astype(np.int32)
        return image_indices, values, cls(runs, offsets, sizes[image_indices])

    @classmethod
    def from_pixels(cls, images: Sequence[AnyArray]) -> Masks:
        """Build a mask of the non-zero pixels of each 2D image."""
        parts = []
        for image in images:
            values, masks = cls.from_label_runs(*encode_label_runs(image != 0), image.shape)
            parts.append(masks.take([-1]) if values[-1] else cls.create_empty(masks.sizes))
        return cls.concatenate(parts)

    @classmethod
    def create_empty(cls, sizes: ArrayLike = ()) -> Masks:
        """Build an empty mask for each (height, width)."""
        sizes = np.asarray(sizes, np.int64).reshape(-1, 2)
        return cls(np.zeros((0, 2), np.int32), np.zeros(len(sizes) + 1, np.int64), sizes)

    @classmethod
    def concatenate(cls, parts: Sequence[Masks]) -> Masks:
        if len(parts) < 2:
            return parts[0] if parts else cls.create_empty()
        return cls(
            np.concatenate([part.runs for part in parts]),
            compute_offsets(np.concatenate([part.run_counts for part in parts])),
            np.concatenate([part.sizes for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.sizes)

    def take(self, indices: ArrayLike | slice) -> Masks:
        """Select masks by indices, which may repeat, by a boolean array or by a slice."""
        if not isinstance(indices, slice):
            indices = np.asarray(indices) if np.size(indices) else slice(0)
        run_counts = self.run_counts[indices]
        runs = self.runs.take(concatenate_ranges(self.offsets[:-1][indices], run_counts), axis=0)
        return Masks(runs, compute_offsets(run_counts), self.sizes[indices])

    @cached_property
    def run_counts(self) -> IntArray:
        return np.diff(self.offsets)

    @cached_property
    def areas(self) -> IntArray:
        # The int32 sums may overflow, but their difference fits in int32 and so is exact.
        start_sums, end_sums = (reduce_rows(np.add, edges, self.offsets) for edges in self.runs.T)
        areas: IntArray = (end_sums - start_sums).astype(np.int64)
        return areas

    @cached_property
    def extents(self) -> IntArray:
        """Shape (mask_count, 2): the first run's start and the last run's end, or zeros."""
        nonempty = np.flatnonzero(self.run_counts)
        extents = np.zeros((len(self), 2), np.int64)
        extents[nonempty, 0] = self.runs[self.offsets[nonempty], 0]
        extents[nonempty, 1] = self.runs[self.offsets[nonempty + 1] - 1, 1]
        return extents

    def compute_boxes(self) -> IntArray:
        """Return shape (mask_count, 4): min x, min y, max x + 1, max y + 1, or zeros if empty."""
        heights = self.sizes[:, 0]
        starts, ends = self.runs.T
        run_tops = starts % np.repeat(heights.astype(np.int32), self.run_counts)
        bottom = reduce_rows(np.maximum, run_tops + (ends - starts), self.offsets)
        # A run that wraps into the next column touches both the bottom and the top.
        top = np.where(bottom > heights, 0, reduce_rows(np.minimum, run_tops, self.offsets))
        left, right = self.extents[:, 0] // heights, -(-self.extents[:, 1] // heights)
        return np.stack([left, top, right, np.minimum(bottom, heights)], axis=1)

    def compute_intersections(
        self, indices: ArrayLike, other: Masks, other_indices: ArrayLike
    ) -> IntArray:
        """Count the pixels in both ``self[indices[i]]`` and ``other[other_indices[i]]``.

        The masks of a pair must have the same size. A pair with disjoint extents takes constant
        time, and any other time proportional to the run count of its mask in ``self``.
        """
        indices, other_indices = np.asarray(indices, np.int64), np.asarray(other_indices, np.int64)
        candidates = find_overlapping_extents(self.extents[indices], other.extents[other_indices])
        candidates = candidates[np.argsort(other_indices[candidates], kind="stable")]
        intersections = np.zeros(len(indices), np.int64)
        for chunk in split_chunks(2 * self.run_counts[indices[candidates]], _CHUNK_SIZE):
            pairs = candidates[chunk]
            unique_indices, inverse = np.unique(other_indices[pairs], return_inverse=True)
            queries = self.take(indices[pairs])
            intersections[pairs] = other.take(unique_indices)._count_covered(queries, inverse)
        return intersections

    def merge_groups(self, group_indices: ArrayLike, sizes: ArrayLike) -> Masks:
        """Return the union of each group's masks, which is empty for a group without masks."""
        run_groups = np.repeat(np.asarray(group_indices, np.int64), self.run_counts)
        # Sorting starts and ends independently leaves the union of the runs unchanged.
        starts, ends = (np.sort(_pack_keys(run_groups, edges)) for edges in self.runs.T)
        sizes = np.asarray(sizes, np.int64).reshape(-1, 2)
        return Masks._from_keys(*_merge_runs(starts, ends), sizes)

    def subtract_masks(self, other: Masks) -> Masks:
        """Return ``self[i] & ~other[i]`` for each i."""
        mask_indices = np.tile(np.arange(len(self)), 2)
        unions = Masks.concatenate([self, other]).merge_groups(mask_indices, self.sizes)
        # The even-odd rule computes union XOR other.
        operands = Masks.concatenate([unions, other])
        edge_masks = np.repeat(mask_indices, 2 * operands.run_counts)
        return Masks.from_edges(operands.runs.ravel(), edge_masks, self.sizes)

    def to_rle(self, index: int) -> str:
        """Return one mask's ``counts`` string, as pycocotools writes it."""
        counts = self._compute_counts(index)
        return encode_counts(counts if counts[-1] else counts[:-1])

    def to_pixels(self, index: int) -> BoolArray:
        """Return one mask as an array of shape (height, width)."""
        counts = self._compute_counts(index)
        pixels: BoolArray = np.repeat(np.arange(len(counts)) % 2 == 1, counts)
        return pixels.reshape(self.sizes[index], order="F")

    def _compute_counts(self, index: int) -> IntArray:
        return np.diff(self.take([index]).runs.ravel(), prepend=0, append=self.sizes[index].prod())

    def _count_covered(self, queries: Masks, indices: IntArray) -> IntArray:
        """Count the pixels of ``queries[i]`` that are in ``self[indices[i]]``."""
        # Over the concatenated images, the cumulative foreground area is piecewise linear with
        # slope 0 or 1. So np.interp evaluates it exactly, and fast for ascending queries.
        shifts = compute_offsets(self.sizes[:, 0] * self.sizes[:, 1] + 1).astype(np.float64)
        edges = np.repeat(shifts[:-1], 2 * self.run_counts) + self.runs.ravel()
        cumulative_areas = np.repeat(compute_offsets(self.runs[:, 1] - self.runs[:, 0]), 2)[1:-1]
        query_edges = np.repeat(shifts[indices], 2 * queries.run_counts) + queries.runs.ravel()
        covered = np.interp(query_edges, edges, cumulative_areas)
        return reduce_rows(np.add, covered[1::2] - covered[0::2], queries.offsets).astype(np.int64)

    @classmethod
    def _from_keys(cls, start_keys: IntArray, end_keys: IntArray, sizes: IntArray) -> Masks:
        runs = np.empty((len(start_keys), 2), np.int32)
        runs[:, 0], runs[:, 1] = start_keys, end_keys  # The cast to int32 drops the mask index.
        offsets = np.searchsorted(start_keys, _pack_keys(np.arange(len(sizes) + 1), 0))
        return cls(runs, offsets, sizes)

    def _normalize_runs(self) -> Masks:
        """Drop empty runs and merge adjacent ones."""
        edges = self.runs.ravel()
        if (edges[1:] != edges[:-1]).all():
            return self
        mask_indices = np.repeat(np.arange(len(self)), self.run_counts)
        starts, ends = (_pack_keys(mask_indices, edges) for edges in self.runs.T)
        is_nonempty = ends > starts
        return Masks._from_keys(*_merge_runs(starts[is_nonempty], ends[is_nonempty]), self.sizes)


def find_overlapping_extents(first: IntArray, second: IntArray) -> IntArray:
    """Return the indices of the rows in which two arrays of ``Masks.extents`` overlap."""
    return np.flatnonzero((first[:, 0] < second[:, 1]) & (second[:, 0] < first[:, 1]))


def encode_label_runs(image: AnyArray) -> tuple[IntArray, AnyArray]:
    """Return the start index and the value of each column-major run of a 2D image.

    >>> [part.tolist() for part in encode_label_runs(np.array([[5, 7, 7], [7, 7, 0]]))]
    [[0, 1, 5], [5, 7, 0]]
    """
    height, width = image.shape
    # Sorting the few run starts is faster than transposing the image.
    is_start = np.empty(image.shape, bool)
    np.not_equal(image[1:], image[:-1], out=is_start[1:])
    is_start[0, 0], is_start[0, 1:] = True, image[0, 1:] != image[-1, :-1]
    y, x = np.divmod(np.flatnonzero(is_start), width)
    starts = np.sort(x * height + y)
    x, y = np.divmod(starts, height)
    return starts, image[y, x]


def _join_strings(strings: Sequence[Any]) -> tuple[bytes, IntArray]:
    """Return the concatenation of ``str`` or ``bytes`` items, and each one's length in bytes."""
    try:
        text = "".join(strings).encode("ascii")
    except TypeError, UnicodeEncodeError:
        strings = [item.encode(errors="replace") if type(item) is str else item for item in strings]
        text = b"".join(strings)
    return text, np.fromiter(map(len, strings), np.int64, len(strings))


@contextmanager
def _remap_error_index(indices: IntArray | range) -> Iterator[None]:
    """Convert the index of an ``RleError`` in the subset ``indices`` to an index in the batch."""
    try:
        yield
    except RleError as error:
        raise RleError(indices[error.index], error.message) from None


def _pack_keys(mask_indices: AnyArray, pixel_indices: AnyArray | int) -> IntArray:
    """Return keys that sort by mask (high 32 bits), then by pixel index (low 32 bits)."""
    keys: IntArray = (mask_indices.astype(np.int64, copy=False) << 32) + pixel_indices
    return keys


def _merge_runs(starts: IntArray, ends: IntArray) -> tuple[IntArray, IntArray]:
    """Merge overlapping and adjacent runs. Both arrays must be ascending."""
    is_boundary = np.ones(len(starts) + 1, bool)
    is_boundary[1:-1] = starts[1:] > ends[:-1]
    return starts[is_boundary[:-1]], ends[is_boundary[1:]]


def _validate_sizes(sizes: ArrayLike, mask_count: int) -> IntArray:
    """Broadcast ``sizes`` to (mask_count, 2), and check each image's pixel count."""
    try:
        sides = np.asarray(sizes, np.float64).reshape(-1, 2)  # A float product cannot wrap around.
    except OverflowError:
        sides = np.clip(np.asarray(sizes, object), -1e18, 1e18).astype(np.float64).reshape(-1, 2)
    sides = np.broadcast_to(sides, (mask_count, 2))
    heights, widths = np.clip(sides, 0, MAX_PIXELS + 1).T
    is_invalid = (heights * widths < 1) | (heights * widths > MAX_PIXELS)
    if is_invalid.any():
        index = is_invalid.argmax()
        size = f"height {sides[index, 0]:.0f} and width {sides[index, 1]:.0f}"
        raise RleError(index, f"the image has {size}, expected 1 to {MAX_PIXELS} pixels")
    return sides.astype(np.int64)
