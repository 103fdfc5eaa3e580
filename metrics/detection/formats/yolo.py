"""YOLO's text files: one per image, with coordinates normalized by the image size."""

from copy import replace
from pathlib import Path
lazy from concurrent.futures import Executor

import numpy as np

from ....utils.array_types import IntArray
from ....utils.datasets import MissingPolicy, Sample
from ....utils.errors import InputError
from ....utils.io.table_reader import ColumnSchema, TableSchema
from ...core.boxes import convert_box_format
from ..structures import NO_CLASS, Annotations, DetectionFiles, Detections, Prediction
from . import directories
from .base import DetectionReader, ResultParser
from .directories import ImageRows, list_files_by_stem, list_samples, read_image_rows
from .options import YoloOptions, check_unique_classes

_BOX_COLUMNS = ("cx", "cy", "w", "h")
_LABEL_SCHEMA = TableSchema([ColumnSchema("class", "integer"), *map(ColumnSchema, _BOX_COLUMNS)])
_RESULT_SCHEMA = TableSchema([*_LABEL_SCHEMA.columns, ColumnSchema("score")])
_CLASS_LIST_STEM = "classes"


class YoloReader(DetectionReader[YoloOptions]):
    available_inputs = frozenset({"geometry", "crowd flags"})
    default_metrics = ("coco",)
    options_type = YoloOptions
    result_formats = ("yolo", "coco", "voc")

    def read_annotations(self, path: Path) -> tuple[list[Sample], Annotations]:
        self.class_names, image_size = self.options.classes, self.options.image_size
        check_unique_classes(self.config, self.class_names or ())
        files = list_files_by_stem(path, ".txt")
        files.pop(_CLASS_LIST_STEM, None)
        samples, self.excluded_stems = list_samples(self.config, path, files, requires_file=False)
        table, sample_indices = directories.read_label_rows(samples, _LABEL_SCHEMA)
        class_ids = table["class"]
        if class_count := len(self.class_names or ()):
            expected = f"`classes`, which names 0 to {class_count - 1}"
            table.raise_for_invalid_rows(
                (class_ids < 0) | (class_ids >= class_count),
                lambda row: f"class {class_ids[row]} is not in {expected}",
            )
        boxes = convert_box_format(table.stack_columns(*_BOX_COLUMNS), "cxcywh", "xywh")
        if image_size:
            self.image_sizes = np.tile(image_size, (len(samples), 1))
            boxes = boxes * np.tile(image_size, 2)
        self.rules = self.rules._replace(is_normalized=not image_size)
        return samples, Annotations(sample_indices, class_ids, boxes, np.zeros(len(table), bool))


class YoloResultParser(ResultParser[ImageRows]):
    def find_files(self, path: Path, missing: MissingPolicy) -> DetectionFiles:
        files, class_names = list_files_by_stem(path, ".txt"), self.files.class_names
        class_list = files.pop(_CLASS_LIST_STEM, None)
        if class_list and not class_names and not isinstance(self.reader, YoloReader):
            class_names = tuple(filter(None, map(str.strip, class_list.read_text().splitlines())))
        self.check_class_order(class_names)
        return replace(self.pair_image_files(files, missing), class_names=class_names)

    def decode_files(self, sample_indices: IntArray, executor: Executor) -> ImageRows:
        return read_image_rows(self.files.sample_files, sample_indices, _RESULT_SCHEMA)

    def build_prediction(self, decoded: ImageRows) -> Prediction:
        (table, sample_indices), options = decoded, self.options
        columns = (*_BOX_COLUMNS, "score") if options.pred_score_first else ("score", *_BOX_COLUMNS)
        confidence_column, *box_columns = columns
        boxes = options.convert_boxes(table.stack_columns(*box_columns), "cxcywh", "xywh")
        is_in_pixels = options.pred_normalized is False
        has_sizes = self.reader.image_sizes is not None
        if is_in_pixels and not has_sizes and len(table):
            raise table.create_error(0, "the box is in pixels, so the dataset needs `image_size`")
        if has_sizes and not is_in_pixels:
            boxes = self.scale_to_pixels(boxes, sample_indices, table.create_error)
        class_ids = options.shift_class_ids(table["class"])
        boxes = self.convert_to_gt_format(boxes, "xywh")
        detections = Detections(sample_indices, class_ids, boxes, table[confidence_column])
        if self.reader.class_names is None:
            return Prediction(detections)
        names = self.files.class_names or self.reader.class_names
        is_in_range = (class_ids >= 0) & (class_ids < len(names))
        index_by_id = np.array([*self.find_class_indices(names), NO_CLASS])
        class_indices = index_by_id[np.where(is_in_range, class_ids, -1)]

        def create_error(row: int, message: str) -> InputError:
            name = repr(names[class_ids[row]]) if is_in_range[row] else f"of 0 to {len(names) - 1}"
            return table.create_error(row, f"class {class_ids[row]} ({name}) {message}")

        return self.filter_detections(
            replace(detections, class_indices=class_indices), create_error
        )
