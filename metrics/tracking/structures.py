"""What every format is read into: flat tables of detections, and a benchmark's flags on them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...utils.array_types import AnyArray, BoolArray, FloatArray, IntArray
from ...utils.datasets import Sample
from ...utils.errors import InputError
from ..core.arrays import argsort_stable, factorize_labels, find_group_offsets, mark_run_starts
from ..core.shapes import BoxShapes

MAX_FRAME_COUNT = 100_000_000
VOID_LABEL = 255
"""Marks unlabeled pixels in a ground-truth label video."""


class SourceLocation(NamedTuple):
    """A detection's file and location, and its frame and id as that file has them."""

    source: object
    location: str
    frame: object
    track_id: object


type RowLocator = Callable[[int], SourceLocation]


@dataclass(frozen=True)
class Detections:
    """The ground truth or the prediction of a batch: one row per box or mask, in file order.

    Attributes:
        sample_indices: The sequence's index in the batch.
        frames: From 0.
        track_ids: Arbitrary labels.
        class_indices: Indices into the reader's classes. While parsing: the file's class ids.
        shapes: ``BoxShapes``, ``MaskShapes``, or any object with ``take_rows`` that the
            similarity function accepts.
        locate_row: For error messages.
    """

    sample_indices: IntArray
    frames: IntArray
    track_ids: AnyArray
    class_indices: IntArray
    shapes: Any
    locate_row: RowLocator

    def __len__(self) -> int:
        return len(self.frames)

    def take_rows(self, rows: IntArray) -> Detections:
        locate_row = self.locate_row  # The closure must not keep the other columns alive.
        return Detections(
            self.sample_indices[rows],
            self.frames[rows],
            self.track_ids[rows],
            self.class_indices[rows],
            self.shapes.take_rows(rows),
            lambda row: locate_row(rows[row]),
        )

    def filter_rows(self, is_kept: BoolArray) -> Detections:
        return self if is_kept.all() else self.take_rows(np.flatnonzero(is_kept))

    def append_rows(self, other: Detections) -> Detections:
        """Concatenate two tables of masks."""
        if not len(other) or not len(self):
            return other if len(other) else self
        row_count, locate_first, locate_second = len(self), self.locate_row, other.locate_row
        return Detections(
            np.append(self.sample_indices, other.sample_indices),
            np.append(self.frames, other.frames),
            np.append(self.track_ids, other.track_ids),
            np.append(self.class_indices, other.class_indices),
            self.shapes.append_rows(other.shapes),
            lambda row: locate_first(row) if row < row_count else locate_second(row - row_count),
        )

    def with_class(self, class_index: int) -> Detections:
        return replace(self, class_indices=np.full(len(self), class_index))

    def assign_classes(self, class_indices: IntArray) -> Detections:
        """Replace the class indices, and drop the rows whose new index is negative."""
        return replace(self, class_indices=class_indices).filter_rows(class_indices >= 0)

    def count_by_sample(self, sample_count: int) -> IntArray:
        return np.bincount(self.sample_indices, minlength=sample_count)

    @property
    def image_keys(self) -> IntArray:
        """One integer per row, which sorts by sequence and then by frame."""
        return self.sample_indices * MAX_FRAME_COUNT + self.frames

    def factorize_images(self) -> IntArray:
        """As ``image_keys``, but consecutive from 0."""
        frame_count = self.frames.max(initial=0) + 1
        return factorize_labels(self.sample_indices * frame_count + self.frames)[0]

    def check_unique_ids(self) -> None:
        """Raise for an id that occurs twice in a frame, in any classes."""
        track_indices = factorize_labels(self.track_ids)[0]
        check_unique_ids(self.factorize_images(), track_indices, self.locate_row)

    def to_mot_rows(self, boxes: BoxShapes | None = None) -> FloatArray:
        boxes = boxes or self.shapes
        ids = self._get_ids_in_range(-(2**53), 2**53)
        box_columns = [*boxes.split_coordinates()[0], *boxes.side_lengths]
        flags, classes = np.ones(len(self)), self.class_indices + 1
        return np.column_stack([self.frames + 1, ids, *box_columns, flags, classes])

    def to_label_video(self, shape: tuple[int, ...]) -> AnyArray:
        ids, masks = self._get_ids_in_range(1, 2**16 - 1), self.shapes.to_masks()
        video = np.zeros(shape, np.min_scalar_type(ids.max(initial=VOID_LABEL)))
        for row, frame in enumerate(self.frames):
            video[frame][masks.to_pixels(row)] = ids[row]
        return video

    def _get_ids_in_range(self, min_id: int, max_id: int) -> IntArray:
        """Return the track ids, renumbered from 1 if any is out of range."""
        if ((self.track_ids >= min_id) & (self.track_ids <= max_id)).all():
            return self.track_ids.astype(np.int64)
        return factorize_labels(self.track_ids)[0] + 1


def check_unique_ids(frames: IntArray, track_indices: IntArray, locate_row: RowLocator) -> None:
    """Raise InputError for the first row that repeats an earlier row's frame and track."""
    keys = frames * (track_indices.max(initial=0) + 1) + track_indices
    if mark_run_starts(np.sort(keys)).all():
        return
    order = np.argsort(keys, kind="stable")
    row = int(order[~mark_run_starts(keys[order])].min())
    first, second = locate_row(int((keys == keys[row]).argmax())), locate_row(row)
    message = f"id {second.track_id} occurs twice in frame {second.frame}"
    raise InputError(second.source, second.location, f"{message} (first at {first.location})")


@dataclass(frozen=True)
class FrameIndex:
    """A selection of detections, sorted by frame and otherwise in file order.

    Attributes:
        detections: The underlying table.
        source_rows: Each row's index in ``detections``.
        frame_indices: Each row's frame. The non-empty frames of a batch are numbered
            consecutively, alike for ground truth and prediction, and separately for each class.
        frame_count: The number of those frames.
    """

    detections: Detections
    source_rows: IntArray
    frame_indices: IntArray
    frame_count: int

    def __len__(self) -> int:
        return len(self.frame_indices)

    def take_rows(self, rows: IntArray) -> FrameIndex:
        source_rows, frame_indices = self.source_rows[rows], self.frame_indices[rows]
        return FrameIndex(self.detections, source_rows, frame_indices, self.frame_count)

    @cached_property
    def offsets(self) -> IntArray:
        """Frame f has the rows ``offsets[f]:offsets[f + 1]``."""
        return find_group_offsets(self.frame_indices, self.frame_count)

    @property
    def row_counts(self) -> IntArray:
        return np.diff(self.offsets)

    def get_frames(self) -> IntArray:
        """Return each row's frame within its sequence."""
        return self.detections.frames[self.source_rows]

    def get_shapes(self) -> Any:
        return self.detections.shapes.take_rows(self.source_rows)

    def with_shapes(self, shapes: object) -> FrameIndex:
        """Replace the shapes of ``detections``."""
        return replace(self, detections=replace(self.detections, shapes=shapes))

    def check_unique_ids(self, track_indices: IntArray) -> None:
        locate_row, rows = self.detections.locate_row, self.source_rows
        check_unique_ids(self.frame_indices, track_indices, lambda row: locate_row(rows[row]))


def index_by_frame(
    first: Detections, second: Detections, by_class: bool = True
) -> tuple[FrameIndex, FrameIndex]:
    """Sort two tables into common frames: by sequence, then class, then time."""
    keys = np.concatenate([first.sample_indices, second.sample_indices])
    columns = [(first.class_indices, second.class_indices)] if by_class else []
    for parts in [*columns, (first.frames, second.frames)]:
        column = np.concatenate(parts)
        keys *= column.max(initial=0) + 1
        keys += column
    frames, unique_keys = factorize_labels(keys)

    def build_index(detections: Detections, frame_indices: IntArray) -> FrameIndex:
        order = argsort_stable(frame_indices)
        return FrameIndex(detections, order, frame_indices[order], len(unique_keys))

    return build_index(first, frames[: len(first)]), build_index(second, frames[len(first) :])


class Pairs(NamedTuple):
    """The rows of two frame indexes that have a positive similarity, by ascending ``gt_rows``."""

    gt_rows: IntArray
    pred_rows: IntArray
    similarities: FloatArray

    def take_rows(self, rows: IntArray | slice) -> Pairs:
        return Pairs(self.gt_rows[rows], self.pred_rows[rows], self.similarities[rows])

    @classmethod
    def from_parts(cls, parts: Sequence[Pairs]) -> Pairs:
        empty = cls(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))
        return cls(*map(np.concatenate, zip(empty, *parts, strict=True)))


type Similarity = Callable[[FrameIndex, FrameIndex], Pairs]
type Notices = Mapping[str, AnyArray]
"""Message templates, as in ``NoticeCounts``, each with its count in every sequence."""


@dataclass(frozen=True)
class ScoredTracks:
    """The tracks of Track mAP, before preprocessing, by sequence and then in file order.

    Attributes:
        detections: Each has its track's index as its id, and its track's class.
        is_ignored: A crowd in the ground truth, or a prediction that may remain unmatched.
    """

    detections: Detections
    sample_indices: IntArray
    class_indices: IntArray
    mean_areas: FloatArray
    confidences: FloatArray
    is_ignored: BoolArray

    def __len__(self) -> int:
        return len(self.sample_indices)

    def filter_tracks(self, is_kept: BoolArray) -> ScoredTracks:
        detections = self.detections.filter_rows(is_kept[self.detections.track_ids])
        return ScoredTracks(
            replace(detections, track_ids=(np.cumsum(is_kept) - 1)[detections.track_ids]),
            self.sample_indices[is_kept],
            self.class_indices[is_kept],
            self.mean_areas[is_kept],
            self.confidences[is_kept],
            self.is_ignored[is_kept],
        )


def compute_track_volumes(detections: Detections, track_count: int) -> FloatArray:
    """Sum the areas of each track, in frame order. The ids must be track indices."""
    order = argsort_stable(detections.frames)
    areas = detections.shapes.areas[order]
    return np.bincount(detections.track_ids[order], areas, track_count).astype(np.float64)


class BoxAnnotations(NamedTuple):
    """In a mask format: the sequences that are annotated with boxes, and a box for each row."""

    is_box_sequence: BoolArray
    boxes: BoxShapes


@dataclass(frozen=True, kw_only=True)
class GroundTruth:
    """A batch's ground truth, with the benchmark's rules applied as flags.

    Attributes:
        samples: The sequences.
        detections: The targets, and all other rows that take part in the preprocessing match.
        frame_counts: Per sequence. 0 means up to the last frame in either input.
        similarity: Finds the similar pairs of each frame.
        dense_class_count: The number of classes, if each gets a record in every sequence.
            With 0, only the classes that have a detection there get one.
        target: Flags the rows that are scored. Default: all.
        absorbs: Flags the rows that remove the prediction matched to them in preprocessing.
        preprocessing_threshold: The minimum similarity of that match.
        needs_id_check: Whether to reject an id that is repeated within a frame and class after
            preprocessing. False if the reader checks the ids of both inputs itself.
        ignore_regions: For the reader, which excuses the predictions inside them.
        void_masks: The pixels that J&F clears from the predictions.
        box_annotations: For a mask format in which some sequences have only boxes.
        tracks: For Track mAP.
        file_frame_counts: The frames that each file spans, including dropped rows.
        image_sizes: For masks, each sequence's height and width; zeros where unknown.
        notices: About the ground truth.
    """

    samples: Sequence[Sample]
    detections: Detections
    frame_counts: IntArray
    similarity: Similarity
    dense_class_count: int
    target: BoolArray | None = None
    absorbs: BoolArray | None = None
    preprocessing_threshold: float = 0.5
    needs_id_check: bool = False
    ignore_regions: Detections | None = None
    void_masks: Detections | None = None
    box_annotations: BoxAnnotations | None = None
    tracks: ScoredTracks | None = None
    file_frame_counts: IntArray | None = None
    image_sizes: IntArray | None = None
    notices: Notices = frozendict()


@dataclass(frozen=True)
class Prediction:
    """A method's output for a batch, with the benchmark's rules applied as flags.

    Attributes:
        detections: All rows of the scored classes.
        excused: Flags the rows that are removed unless preprocessing matches them.
        is_ignored: Flags the rows that are removed even then.
        tracks: For Track mAP.
        is_covered: Flags the sequences with a complete result, if the files do not show that.
        file_frame_counts: As in ``GroundTruth``.
        notices: About the prediction.
    """

    detections: Detections
    excused: BoolArray | None = None
    is_ignored: BoolArray | None = None
    tracks: ScoredTracks | None = None
    is_covered: BoolArray | None = None
    file_frame_counts: IntArray | None = None
    notices: Notices = frozendict()
