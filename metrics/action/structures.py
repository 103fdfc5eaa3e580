"""The ground truth and prediction of a batch, and the options for reading a prediction."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal, Self

import numpy as np
from msgspec import Meta, Struct

from ...utils.array_types import AnyArray, IntArray
from ...utils.datasets import Sample
from ...utils.statistics import Table
from ..core.ragged import compute_offsets
from ..core.segments import Segments, encode_runs

MAX_FRAMES = 100_000_000
MAX_CLASSES = 1_000_000

type FrameRate = Annotated[float, Meta(gt=0, le=MAX_FRAMES)]
type _ClassOffset = Annotated[int, Meta(ge=-MAX_CLASSES, le=MAX_CLASSES)]


class PredictionOptions(Struct, frozen=True):
    """Each reader applies those in its ``prediction_option_names``."""

    pred_class_offset: _ClassOffset = 0
    pred_label_offset: _ClassOffset = 0
    pred_frame_offset: Annotated[int, Meta(ge=-MAX_FRAMES, le=MAX_FRAMES)] = 0
    pred_class_last: bool = False
    pred_durations: bool = False
    pred_background: Literal["first", "last", "none"] = "first"
    pred_transpose: bool = False
    pred_stride: Annotated[int, Meta(ge=1, le=1000)] = 1
    pred_fps: FrameRate = 1.0


@dataclass(frozen=True)
class GroundTruth:
    """The annotations of some sequences.

    Attributes:
        instances: In frames, sorted by sample and start; in seconds, in file order. In ``oad``
            they have the column "action_point", which is -1 where there is none.
        sequence_lengths: In frames. In ``oad``, only up to the end of the last instance.
        samples: Empty for arrays.
        labels: In ``framewise``, the runs of all frames, including background.
        target_runs: In ``perframe``, the runs of 1 in every column, including background.
        class_names: Where labels are text, the names of class indices 1, 2 and so on.
        has_fixed_classes: Whether ``class_names`` is the dataset's complete list in every batch.
        background_names: In ``framewise``, the names of class indices 0, -1 and so on.
        ignored_class: In ``perframe``, the column whose frames are not scored.
    """

    instances: Segments
    sequence_lengths: IntArray
    samples: Sequence[Sample] = ()
    labels: Segments | None = None
    target_runs: Segments | None = None
    class_names: Sequence[str] | None = None
    has_fixed_classes: bool = False
    background_names: Sequence[str] = ()
    ignored_class: int | None = None


@dataclass(frozen=True)
class FrameScores:
    """The score matrices of all sequences, concatenated to shape (frame_count, column_count)."""

    matrix: AnyArray
    sequence_lengths: IntArray

    @classmethod
    def from_matrices(cls, matrices: Sequence[AnyArray]) -> Self:
        lengths = np.array([len(matrix) for matrix in matrices])
        dtype = np.result_type(*{matrix.dtype for matrix in matrices})
        # Each class is ranked separately, so its column is made contiguous.
        buffer = np.empty((lengths.sum(), matrices[0].shape[1]), dtype, order="F")
        return cls(np.concatenate(matrices, out=buffer), lengths)

    @cached_property
    def offsets(self) -> IntArray:
        """The first row of each sequence, followed by the row count."""
        return compute_offsets(self.sequence_lengths)

    @cached_property
    def argmax_labels(self) -> Segments:
        return encode_runs(self.matrix.argmax(axis=1), self.sequence_lengths)


@dataclass(frozen=True)
class Prediction:
    """One output for the sequences of a ``GroundTruth``: any of the first three fields.

    Attributes:
        detections: Sorted like the instances. In ``activitynet`` they have the columns
            "confidence" and, from a file, "file_position".
        labels: The runs of all frames, including background.
        scores: A score for each frame and class.
        class_names: ``GroundTruth.class_names``, then the names that only the prediction has.
        missing_indices: The samples that are scored as empty because they have no prediction.
        unannotated_detections: Those in videos without ground truth. Statistics need a sample,
            so each such video is assigned to an arbitrary one.
        unannotated_videos: The "name", "sample_index" and "detection_count" of each such video.
    """

    detections: Segments | None = None
    labels: Segments | None = None
    scores: FrameScores | None = None
    class_names: Sequence[str] = ()
    missing_indices: Sequence[int] = ()
    unannotated_detections: Segments | None = None
    unannotated_videos: Table | None = None
