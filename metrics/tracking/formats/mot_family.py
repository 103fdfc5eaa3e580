"""The files of the MOT family: frame, id, box, a flag or a confidence, and column 8,
which is a class, or -1, or in MOT15 a world coordinate."""

from collections.abc import Sequence
from copy import replace
from itertools import pairwise
from typing import Any, ClassVar
lazy from concurrent.futures import Executor

import numpy as np

from ....utils.array_types import BoolArray, FloatArray
from ....utils.config import ConfigEntry
from ....utils.datasets import MissingPolicy, PredictionFiles, Sample
from ....utils.errors import InputError
from ....utils.io.files import InputFile
from ....utils.io.table_reader import ColumnSchema, TextTable, read_table
from ....utils.io.text_lines import NUMBER_PATTERN
from ...core.arrays import find_group_offsets
from ..diagnostics import BOX_OPTIONS, detect_normalized_boxes
from ..metrics.box_similarity import BOX_SIMILARITIES
from ..structures import Detections, GroundTruth, Notices, Prediction
from .base import create_classes, detect_empty_files, resolve_method_path
from .sequences import MotLayoutOptions, list_mot_sequences
from .text import SequenceTable, TextReader, create_box_schema

_ABSENT = "(none)"
CLASS = ColumnSchema("class", "category", default=_ABSENT)
_PREPROCESS_HINT = (
    "`preprocess: false` skips this check, and motchallenge's `class_names` scores other classes"
)
FLAG = ColumnSchema("flag", default="1")
_CONFIDENCE = ColumnSchema("confidence", "skipped", default="1")
PEDESTRIAN = 1
_BOX_NAMES = ("left", "top", "width", "height")
_NO_TARGETS = "the ground truth has no row of a scored class with a flag other than 0"


class MotOptions(MotLayoutOptions, kw_only=True):
    similarity: str | None = None


class MotFamily(TextReader):
    """A benchmark overrides ``apply_rules`` and ``apply_result_rules``. By default there is no
    preprocessing, and the targets are the rows whose flag is not 0.

    Attributes:
        box_columns: The columns after the frame and the id.
        similarity_names: The values of the option ``similarity``, with the default first.
        gt_columns: The ground truth's columns after the box.
        preprocess: Whether predicted classes are validated.
    """

    options_type: ClassVar[type[MotOptions]] = MotOptions
    box_columns: ClassVar[Sequence[ColumnSchema]] = tuple(map(ColumnSchema, _BOX_NAMES))
    similarity_names: ClassVar[Sequence[str]] = ("iou", "giou")
    gt_columns: Sequence[ColumnSchema] = (FLAG,)
    class_names: Sequence[str] = ("pedestrian",)
    preprocess = False
    is_multi_class = False

    def configure_dataset(self, options: MotOptions) -> None:
        self.select_similarity(self.similarity_names, options.similarity)
        if self.has_files:
            sequences = list_mot_sequences(self, options)
            self.set_sequences(sequences)
            if len(self.box_columns) == 4:
                option_names = [*self.prediction_option_names, *BOX_OPTIONS]
                if all(image_sizes := [info.image_size for info in sequences.values()]):
                    self.options["image_sizes"] = image_sizes
                    option_names.append("pred_normalized")
                self.prediction_option_names = option_names
        self.configure_rules(options)
        self.classes = create_classes(self.select_classes(self.class_names, options.classes))
        self.gt_schema = create_box_schema(*self.box_columns, *self.gt_columns)
        class_columns = (_CONFIDENCE, CLASS) if self.preprocess or self.is_multi_class else ()
        self.prediction_schema = create_box_schema(*self.box_columns, *class_columns)

    def configure_rules(self, options: Any) -> None:
        """Apply the benchmark's own options, once ``samples`` is set."""

    def find_predictions(self, method: ConfigEntry, missing: MissingPolicy) -> PredictionFiles:
        """For a single sequence, the method's path may be the file itself, under any name."""
        path = resolve_method_path(method)
        if len(self.samples) == 1 and path.suffix.lower() == ".txt" and path.is_file():
            return self.pair_files(path, {self.samples[0].name: InputFile(path)})
        return super().find_predictions(method, missing)

    def read_ground_truth(self, samples: Sequence[Sample]) -> GroundTruth:
        return self.build_ground_truth(self.read_files(self.gt_schema, samples), samples)

    def build_ground_truth(self, rows: SequenceTable, samples: Sequence[Sample]) -> GroundTruth:
        unprocessed = GroundTruth(
            samples=samples,
            detections=rows.build_detections(rows.build_boxes(self.box_columns, True)),
            frame_counts=rows.frame_counts,
            similarity=BOX_SIMILARITIES[self.options["similarity"]],
            dense_class_count=self.dense_class_count,
            target=rows.table["flag"] != 0,
            file_frame_counts=rows.count_file_frames(),
        )
        ground_truth = self.apply_rules(unprocessed, rows)
        self._check_ids(ground_truth.detections, ground_truth)
        sample_indices = ground_truth.detections.sample_indices
        if ground_truth.target is not None:
            sample_indices = sample_indices[ground_truth.target]
        is_empty = np.bincount(sample_indices, minlength=len(samples)) == 0
        return replace(ground_truth, notices={**ground_truth.notices, _NO_TARGETS: is_empty})

    def apply_rules(self, ground_truth: GroundTruth, rows: SequenceTable) -> GroundTruth:
        """Return ``ground_truth`` with the benchmark's flags, such as ``target``."""
        return ground_truth

    def read_prediction(
        self, files: PredictionFiles, ground_truth: GroundTruth, executor: Executor
    ) -> Prediction:
        rows = self.read_files(self.prediction_schema, ground_truth.samples, files)
        notices = detect_empty_files(files, rows.count_rows())
        return self.build_prediction(rows, ground_truth, notices)

    def build_prediction(
        self, rows: SequenceTable, ground_truth: GroundTruth, notices: Notices
    ) -> Prediction:
        image_sizes = None
        if rows.options.pred_normalized:
            image_sizes = np.array([info.image_size for info in rows.sequences], float)
            image_sizes = image_sizes[rows.sample_indices]
        boxes = rows.build_boxes(self.box_columns, has_side_lengths=True)
        detections = rows.build_detections(rows.options.convert_shapes(boxes, image_sizes))
        if "pred_image_size" in self.prediction_option_names and "image_sizes" not in self.options:
            notices = {**notices, **detect_normalized_boxes(detections, ground_truth)}
        frame_counts = rows.count_file_frames()
        unprocessed = Prediction(detections, file_frame_counts=frame_counts, notices=notices)
        prediction = self.apply_result_rules(unprocessed, rows, ground_truth)
        self._check_ids(detections, ground_truth)
        return prediction

    def apply_result_rules(
        self, prediction: Prediction, rows: SequenceTable, ground_truth: GroundTruth
    ) -> Prediction:
        """Return ``prediction`` with the benchmark's flags, such as ``excused``."""
        if self.preprocess:
            problem = f"is not 1, and only pedestrians are scored; {_PREPROCESS_HINT}"
            reject_classes(rows.table, parse_classes(rows.table) > PEDESTRIAN, problem)
        return prediction

    def _check_ids(self, detections: Detections, ground_truth: GroundTruth) -> None:
        if self.requires_unique_ids and not ground_truth.needs_id_check:
            detections.check_unique_ids()


def parse_classes(table: TextTable, max_class: int | None = None) -> FloatArray:
    """Return each row's class, truncated. An absent class is -1, and text is infinity."""
    classes: FloatArray = np.trunc(parse_class_tokens(table))[table["class"]]
    if max_class:
        problem = f"is not among the benchmark's classes 1..{max_class}; {_PREPROCESS_HINT}"
        reject_classes(table, ~((classes >= 1) & (classes <= max_class)), problem)
    return classes


def detect_class_column(samples: Sequence[Sample]) -> tuple[Sample | None, bool]:
    """Return the smallest non-empty sequence, and whether it has classes."""
    box_columns = [ColumnSchema(name, "skipped") for name in _BOX_NAMES]
    schema = create_box_schema(*box_columns, ColumnSchema("flag", "skipped", default="1"), CLASS)
    for sample in sorted(samples, key=lambda sample: sample.files[0].get_size()):
        table = read_table(sample.files, schema)
        if len(table):
            return sample, are_class_ids(parse_class_tokens(table))
    return None, True


def check_class_column(table: TextTable, reference: Sample, has_classes: bool) -> None:
    """Raise for a file that disagrees with the result of ``detect_class_column``."""
    token_values = parse_class_tokens(table)
    offsets = find_group_offsets(table.file_indices, len(table.sources))
    for source, (start, stop) in zip(table.sources, pairwise(offsets), strict=True):
        values = token_values[np.flatnonzero(np.bincount(table["class"][start:stop]))]
        if len(values) and are_class_ids(values) != has_classes:
            actual, expected = ("no classes", "them") if has_classes else ("classes", "none")
            message = (
                f"has {actual} in column 8, but {reference.files[0]} has {expected}; "
                "`preprocess: false` scores all sequences without them"
            )
            raise InputError(source, "", message)


def are_class_ids(values: FloatArray) -> bool:
    return bool((values != -1).any() and (values == np.trunc(values)).all())


def reject_classes(table: TextTable, is_invalid: BoolArray, problem: str) -> None:
    """Raise for the first invalid row, with its class followed by ``problem``."""

    def format_message(row: int) -> str:
        token = table.categories["class"][table["class"][row]]
        if token in (_ABSENT, ""):
            return f"a line without a class in column 8 {problem}"
        if NUMBER_PATTERN.fullmatch(token):
            return f"class {token:.40} {problem}"
        return f"non-numeric class {token!r:.40} {problem}"

    table.raise_for_invalid_rows(is_invalid, format_message)


def parse_class_tokens(table: TextTable) -> FloatArray:
    """Return the value of each distinct token of the class column."""
    tokens = ["-1" if token in (_ABSENT, "") else token for token in table.categories["class"]]
    values = [float(token) if NUMBER_PATTERN.fullmatch(token) else np.inf for token in tokens]
    return np.array(values)
