"""KITTI's object labels and results: a text file per frame."""

from pathlib import Path
lazy from concurrent.futures import Executor

from ....utils.array_types import IntArray
from ....utils.datasets import MissingPolicy, Sample
from ....utils.io.table_reader import ColumnSchema, TableSchema
from ..metrics.kitti_rules import CLASSES, TypeColumn
from ..structures import Annotations, DetectionFiles, Prediction
from . import directories
from .base import DetectionReader, ResultParser
from .directories import ImageRows, list_files_by_stem, list_samples, read_image_rows
from .options import KittiOptions, check_min_overlap_keys, check_unique_classes

_BOX_COLUMNS = ("left", "top", "right", "bottom")
_CUBOID_COLUMNS = ("h", "w", "l", "x", "y", "z", "rotation_y")
_NUMBER_COLUMNS = ("truncation", "occlusion", "alpha", *_BOX_COLUMNS, *_CUBOID_COLUMNS)
_LABEL_SCHEMA = TableSchema([ColumnSchema("type", "category"), *map(ColumnSchema, _NUMBER_COLUMNS)])
_RESULT_SCHEMA = TableSchema([*_LABEL_SCHEMA.columns, ColumnSchema("score")])


class KittiReader(DetectionReader[KittiOptions]):
    available_inputs = frozenset({"KITTI attributes"})
    default_metrics = ("kitti",)
    options_type = KittiOptions
    result_formats = ("kitti",)

    def read_annotations(self, path: Path) -> tuple[list[Sample], Annotations]:
        config, options, self.class_names = self.config, self.options, self.options.classes
        check_unique_classes(config, options.classes, str.lower)
        files = list_files_by_stem(path, ".txt")
        samples, self.excluded_stems = list_samples(config, path, files)
        table, sample_indices = directories.read_label_rows(samples, _LABEL_SCHEMA)
        known_types = [*options.classes, *CLASSES, *table.categories["type"]]
        check_min_overlap_keys(config, known_types, str.lower)
        return samples, TypeColumn(table.categories["type"], table["type"]).build_annotations(
            options.classes,
            sample_indices=sample_indices,
            boxes=table.stack_columns(*_BOX_COLUMNS),
            alphas=table["alpha"],
            cuboids=table.stack_columns(*_CUBOID_COLUMNS),
            truncations=table["truncation"],
            occlusions=table["occlusion"],
        )


class KittiResultParser(ResultParser[ImageRows]):
    def find_files(self, path: Path, missing: MissingPolicy) -> DetectionFiles:
        return self.pair_image_files(list_files_by_stem(path, ".txt", "data"), missing)

    def decode_files(self, sample_indices: IntArray, executor: Executor) -> ImageRows:
        return read_image_rows(self.files.sample_files, sample_indices, _RESULT_SCHEMA)

    def build_prediction(self, decoded: ImageRows) -> Prediction:
        (table, sample_indices), options = decoded, self.options
        cuboids = table.stack_columns(*_CUBOID_COLUMNS)
        cuboids[:, :3] = cuboids[:, [options.pred_size_order.index(name) for name in "hwl"]]
        if options.pred_centered:
            cuboids[:, 4] += cuboids[:, 0] / 2  # The y axis points down.
        detections = TypeColumn(table.categories["type"], table["type"]).build_detections(
            self.reader.options.classes,
            sample_indices=sample_indices,
            boxes=options.convert_boxes(table.stack_columns(*_BOX_COLUMNS), "xyxy", "xyxy"),
            alphas=table["alpha"],
            cuboids=cuboids,
            confidences=table["score"],
        )
        return Prediction(detections)
