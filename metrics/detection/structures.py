"""Annotations and detections in memory: one set of columns for all images, in input order."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from ...utils.array_types import AnyArray, BoolArray, FloatArray, IntArray
from ...utils.datasets import Classes, PredictionFiles
from ...utils.results import ALL
from ...utils.statistics import CLASS_INDEX, SAMPLE_INDEX, Table
from ..core.geometry import AnyMasks

NO_CLASS = -1
CLASS_NAMED_ALL = f"{ALL}#class"
"""The record name of a class called "all", which must differ from the overall record's."""


@dataclass(frozen=True)
class Instances:
    """The columns that annotations and detections share, with one row per instance.

    Attributes:
        sample_indices: Each row's image.
        class_indices: Each row's class. For open classes, readers store the integer or string
            id here, and ``build_batch`` replaces it with an index.
        boxes: In the format of ``BoxRules.box_format``.
        areas: Overrides the geometry's area for the size ranges.
        masks: Present if masks are matched instead of boxes.
    """

    sample_indices: IntArray
    class_indices: AnyArray
    boxes: FloatArray
    _: KW_ONLY
    areas: FloatArray | None = None
    masks: AnyMasks | None = None

    def __len__(self) -> int:
        return len(self.sample_indices)

    def take_rows(self, rows: AnyArray) -> Self:
        """Select rows by indices or by a boolean mask."""
        indices = np.flatnonzero(rows) if rows.dtype == bool else rows
        columns = {name: column for name, column in vars(self).items() if column is not None}
        return replace(self, **{name: _take_rows(columns[name], indices) for name in columns})

    def select_samples(self, sample_indices: IntArray) -> Self:
        """Keep the rows of the ascending ``sample_indices``, and renumber those samples from 0."""
        selected = self.take_rows(np.isin(self.sample_indices, sample_indices))
        new_indices = sample_indices.searchsorted(selected.sample_indices)
        return replace(selected, sample_indices=new_indices)

    def build_table(self, rows: AnyArray | slice = slice(None)) -> Table:
        """Return the sample and class columns of a statistics table."""
        return {
            SAMPLE_INDEX: self.sample_indices.astype(np.int32)[rows],
            CLASS_INDEX: self.class_indices.astype(np.int32)[rows],
        }


@dataclass(frozen=True)
class Annotations(Instances):
    """Ground-truth objects. ``is_ignored`` marks crowds, difficult objects or DontCare regions."""

    is_ignored: BoolArray


@dataclass(frozen=True)
class Detections(Instances):
    """Predicted objects. VOC breaks ties in ``confidences`` by ``line_numbers``."""

    confidences: FloatArray
    line_numbers: IntArray | None = None


@dataclass(frozen=True, kw_only=True)
class KittiInstances(Instances):
    """Instances with KITTI's columns.

    Attributes:
        type_names: As in the file. A type that is not scored has the class index ``NO_CLASS``.
        alphas: The observation angles.
        cuboids: Rows of h, w, l, x, y, z and rotation_y.
    """

    type_names: AnyArray
    alphas: FloatArray
    cuboids: FloatArray


@dataclass(frozen=True, kw_only=True)
class KittiAnnotations(KittiInstances, Annotations):
    """``neighbor_class_indices`` has the class that ignores each row (Car for a Van), if any."""

    truncations: FloatArray
    occlusions: FloatArray
    neighbor_class_indices: IntArray


@dataclass(frozen=True, kw_only=True)
class KittiDetections(KittiInstances, Detections):
    """Detections with KITTI's columns."""


class BoxRules(NamedTuple):
    """How a format's columns are interpreted.

    Attributes:
        box_format: Of boxes with four numbers. "pixels" is the first and last pixel, inclusive.
        ignore_key: The format's name for ``Annotations.is_ignored``.
        is_normalized: Whether coordinates are fractions of an unknown image size.
    """

    box_format: Literal["xywh", "xyxy", "pixels", "cxcywh"]
    ignore_key: Literal["iscrowd", "difficult", "ignore"]
    is_normalized: bool = False


@dataclass(frozen=True)
class GroundTruth:
    """The annotations of some images, which are numbered from 0."""

    annotations: Annotations
    sample_indices: IntArray  # Each image's index in the dataset.
    class_names: Sequence[str] | None  # None for open classes, where every id that occurs is one.
    rules: BoxRules  # They apply to the prediction too.
    needs_sanity_score: bool = False  # Only plugins are selected, so no metric provides one.


@dataclass(frozen=True)
class Prediction:
    """One method's detections, and the image of each one that was dropped for an unknown class."""

    detections: Detections
    dropped_sample_indices: IntArray = field(default_factory=lambda: np.zeros(0, np.intp))
    skipped_classes: tuple[int, ...] = ()  # Without a result file, and so not scored.

    def drop_unknown_classes(self) -> Prediction:
        detections = self.detections
        is_unknown = detections.class_indices == NO_CLASS
        if not is_unknown.any():
            return self
        return Prediction(detections.take_rows(~is_unknown), detections.sample_indices[is_unknown])


@dataclass(frozen=True, kw_only=True)
class DetectionFiles(PredictionFiles):
    result_format: str  # May differ from the ground truth's format.
    class_names: tuple[str, ...] = ()  # By class id in these files, if not the dataset's.
    first_class_id: int | None = None  # The first class's ``category_id``. None infers it.
    is_single_file: bool = False
    # With one file per class: each file's class or NO_CLASS, and (classes with a file, classes).
    file_class_indices: tuple[int, ...] = ()
    class_coverage: tuple[int, int] | None = None


def build_classes(class_names: Sequence[str] | None) -> Classes:
    """Return the classes of ``GroundTruth.class_names``."""
    if class_names is None:
        return Classes(names_by_id={ALL: CLASS_NAMED_ALL})
    return Classes([CLASS_NAMED_ALL if name == ALL else name for name in class_names])


def concatenate_labels(parts: Sequence[AnyArray]) -> AnyArray:
    """Concatenate users' labels, which must be all integers or all strings."""
    parts = [np.array(part.tolist()) if part.dtype == object else part for part in parts]
    kinds = {part.dtype.kind for part in parts}
    if kinds and kinds <= set("SU"):
        return np.concatenate(parts, axis=None).astype(str)
    if kinds <= set("biuf"):
        labels = np.concatenate([np.zeros(0, int), *parts], axis=None)
        if np.isfinite(labels).all() and (labels == np.rint(labels)).all():
            return labels.astype(int)
    raise ValueError("labels must be all integers or all strings")


def _take_rows(column: AnyArray | AnyMasks, indices: IntArray) -> Any:
    if not isinstance(column, np.ndarray):
        return column.take(indices)
    if column.flags.f_contiguous:  # This layout saves the geometry a copy of each coordinate.
        return column.T.take(indices, axis=-1).T
    return column.take(indices, axis=0)
