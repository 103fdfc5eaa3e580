"""Labeled temporal segments of many sequences, as flat arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
lazy from numpy.typing import NDArray

from ...utils.array_types import AnyArray, FloatArray, IntArray
from ...utils.statistics import CLASS_INDEX, SAMPLE_INDEX, Table, take_rows
from .arrays import mark_run_starts
from .ragged import compute_offsets, concatenate_ranges, find_row_index

type Runs = tuple[IntArray, IntArray]  # The class index and the length of each run of one sample.


@dataclass(frozen=True)
class Segments:
    """One row per segment. Indexing selects rows.

    Attributes:
        sample_index: The sequence.
        class_index: From 1. A value of 0 or less is background.
        start: The first frame, or the start in seconds.
        end: The last frame, inclusive, or the end in seconds.
        columns: Further columns, by name.
    """

    sample_index: IntArray
    class_index: IntArray
    start: AnyArray
    end: AnyArray
    columns: Table = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.sample_index)

    def __getitem__(self, rows: AnyArray | slice) -> Segments:
        indices = self.sample_index[rows], self.class_index[rows]
        return Segments(*indices, self.start[rows], self.end[rows], take_rows(self.columns, rows))

    @property
    def frame_count(self) -> IntArray:
        return np.asarray(self.end - self.start + 1)

    @property
    def sample_class_key(self) -> IntArray:
        """The sample index in the high 32 bits, plus the class index."""
        return (self.sample_index << 32) + self.class_index

    def build_table(self, **columns: Any) -> Table:
        """Return statistics with one row per segment. A scalar is repeated in every row."""
        table = {SAMPLE_INDEX: self.sample_index, CLASS_INDEX: self.class_index.clip(min=0)}
        for name, values in columns.items():
            table[name] = values if np.ndim(values) else np.full(len(self), values)
        return table

    def sort_by_start(self) -> Segments:
        """Sort by sample and start, keeping the order of ties."""
        return self[np.lexsort((self.start, self.sample_index))]

    def select_sample(self, sample_index: int) -> Segments:
        order, sorted_indices = self._sample_order
        start, stop = sorted_indices.searchsorted([sample_index, sample_index + 1])
        return self[order[start:stop]]

    def drop_background(self) -> Segments:
        return self[self.class_index > 0]

    def compute_sequence_lengths(self, sample_count: int) -> IntArray:
        """Return each sample's number of frames up to the end of its last segment."""
        lengths = np.zeros(sample_count, np.int64)
        np.maximum.at(lengths, self.sample_index, self.end + 1)
        return lengths

    def count_common_frames(self, other: Segments) -> IntArray:
        """Return the intersection of each row with the same row of ``other``."""
        intersection = np.minimum(self.end, other.end) - np.maximum(self.start, other.start) + 1
        return np.asarray(np.maximum(intersection, 0))

    def compute_frame_iou(self, other: Segments) -> FloatArray:
        intersection = self.count_common_frames(other)
        union = self.frame_count + other.frame_count - intersection
        return np.asarray(intersection / np.maximum(union, 1))

    def merge_overlapping(self) -> Segments:
        """Merge the segments of a class that overlap or touch, and drop empty ones.

        The result is sorted by sample, class and start.
        """
        nonempty = self[self.end >= self.start]
        segments = nonempty[np.lexsort((nonempty.start, nonempty.sample_class_key))]
        keys = segments.sample_class_key
        max_stops = np.maximum.accumulate(build_time_keys(keys, segments.end + 1))
        is_first = np.ones(len(segments), bool)
        is_first[1:] = build_time_keys(keys, segments.start)[1:] > max_stops[:-1]
        ends = max_stops.imag[np.roll(is_first, -1)].astype(np.int64) - 1
        return replace(segments[is_first], end=ends, columns={})

    @cached_property
    def _sample_order(self) -> tuple[IntArray, IntArray]:
        order = np.argsort(self.sample_index, kind="stable")
        return order, self.sample_index[order]


def build_time_keys(group_keys: IntArray, times: AnyArray) -> NDArray[np.complex128]:
    """Return keys that sort by group and then by time, for one binary search over all groups."""
    # Complex numbers sort by their real part first, and unlike an offset lose no precision.
    keys = np.empty(len(group_keys), np.complex128)
    keys.real, keys.imag = group_keys, times
    return keys


def concatenate_runs(sample_runs: Sequence[Runs]) -> Segments:
    """Build contiguous segments from each sample's runs.

    >>> runs = concatenate_runs([(np.array([0, 3, 3]), np.array([2, 1, 4]))])
    >>> runs.class_index.tolist(), runs.start.tolist(), runs.end.tolist()
    ([0, 3], [0, 2], [1, 6])
    """
    class_indices, lengths = map(np.concatenate, zip(*sample_runs, strict=True))
    run_counts = [len(run_lengths) for _, run_lengths in sample_runs]
    sample_indices = np.repeat(np.arange(len(sample_runs)), run_counts)
    offsets = compute_offsets(lengths)[:-1]
    starts = offsets - offsets[np.searchsorted(sample_indices, sample_indices)]
    return _merge_neighbors(Segments(sample_indices, class_indices, starts, starts + lengths - 1))


def encode_runs(class_indices: IntArray, sequence_lengths: IntArray) -> Segments:
    """Run-length encode the class index of every frame of concatenated sequences."""
    offsets = compute_offsets(sequence_lengths)[:-1]
    is_start = mark_run_starts(class_indices)
    is_start[offsets[sequence_lengths > 0]] = True
    frames = np.flatnonzero(is_start)
    sample_indices = find_row_index(frames, offsets)
    starts = frames - offsets[sample_indices]
    ends = starts + np.diff(frames, append=len(class_indices)) - 1
    return Segments(sample_indices, class_indices[frames], starts, ends)


def rasterize_segments(segments: Segments, sequence_lengths: IntArray) -> Segments:
    """Return runs that cover every frame: background, overwritten by each segment in order."""
    offsets = compute_offsets(sequence_lengths)
    starts = offsets[segments.sample_index] + segments.start
    edges = np.concatenate([starts, starts + segments.frame_count, offsets])
    bounds, bound_indices = np.unique(edges, return_inverse=True)
    class_indices = np.zeros(len(bounds) - 1, np.int64)
    ranges = bound_indices[: 2 * len(segments)].reshape(2, -1).tolist()
    for start, stop, class_index in zip(*ranges, segments.class_index.tolist(), strict=True):
        class_indices[start:stop] = class_index
    sample_indices = find_row_index(bounds[:-1], offsets[:-1])
    shifts = offsets[sample_indices]
    runs = Segments(sample_indices, class_indices, bounds[:-1] - shifts, bounds[1:] - 1 - shifts)
    return _merge_neighbors(runs)


def find_overlapping_pairs(
    first: Segments, second: Segments, *, same_class: bool
) -> tuple[IntArray, IntArray]:
    """Return the row indices in ``first`` and ``second`` of all pairs that overlap or abut."""
    first_order, first_starts, first_ends = _sort_time_keys(first, same_class)
    second_order, second_starts, second_ends = _sort_time_keys(second, same_class)
    # In every pair, one segment starts within the other. Equal starts are counted once.
    first_outer, second_inner = _find_points(first_starts, first_ends, second_starts, "left")
    second_outer, first_inner = _find_points(second_starts, second_ends, first_starts, "right")
    first_indices = first_order[np.append(first_outer, first_inner)]
    return first_indices, second_order[np.append(second_inner, second_outer)]


def _merge_neighbors(runs: Segments) -> Segments:
    """Merge consecutive contiguous segments of one class."""
    runs = runs[runs.end >= runs.start]
    is_first = mark_run_starts(runs.sample_class_key)
    return replace(runs[is_first], end=runs.end[np.roll(is_first, -1)])


def _sort_time_keys(segments: Segments, by_class: bool) -> tuple[IntArray, AnyArray, AnyArray]:
    """Return the order that sorts the start keys, and the start and end keys in that order."""
    groups = segments.sample_class_key if by_class else segments.sample_index
    starts = build_time_keys(groups, segments.start)
    order = np.argsort(starts, kind="stable")
    return order, starts[order], build_time_keys(groups[order], segments.end[order])


def _find_points(
    starts: AnyArray, ends: AnyArray, sorted_points: AnyArray, start_side: Literal["left", "right"]
) -> tuple[IntArray, IntArray]:
    """Return the index of the range and of the point, for each point within each range."""
    start_indices = np.searchsorted(sorted_points, starts, start_side)
    counts = np.maximum(np.searchsorted(sorted_points, ends, "right") - start_indices, 0)
    return np.repeat(np.arange(len(starts)), counts), concatenate_ranges(start_indices, counts)
