"""KITTI tracking (Geiger, Lenz and Urtasun, CVPR 2012)."""

from collections.abc import Mapping, Sequence
lazy from concurrent.futures import Executor

import numpy as np

from ....utils.array_types import IntArray
from ....utils.datasets import PredictionFiles, Sample
from ....utils.errors import format_unknown_name
from ....utils.io.table_reader import ColumnSchema, TextTable
from ...core.arrays import EPS, find_indices
from ..diagnostics import BOX_OPTIONS, detect_normalized_boxes
from ..metrics.box_similarity import BOX_SIMILARITIES, mark_boxes_in_regions
from ..structures import GroundTruth, Prediction
from .base import create_classes, detect_empty_files
from .sequences import KITTI, KittiLayoutOptions, list_kitti_sequences
from .text import TextReader, create_box_schema

_TYPES = (
    *("Car", "Car_2", "Van", "Truck", "Pedestrian", "Person", "Person_sitting"),
    *("Cyclist", "Tram", "Misc", "DontCare"),
)
_TARGET_TYPES = frozendict(car="car", car_2="car", pedestrian="pedestrian")
_DISTRACTOR_TYPES = frozendict(van="car", person="pedestrian", person_sitting="pedestrian")
_MAX_TRUNCATION, _MAX_OCCLUSION = 0, 2  # An annotation above either level is a distractor.
_MAX_EXCUSED_HEIGHT = 25  # An unmatched detection up to this height is no false positive.

_BOX = tuple(map(ColumnSchema, ("left", "top", "right", "bottom")))
_TYPE, _ANGLE = ColumnSchema("type", "category"), ColumnSchema("angle", "skipped")
_VISIBILITY = ("truncation", "occlusion")
_GT_SCHEMA = create_box_schema(_TYPE, *map(ColumnSchema, _VISIBILITY), _ANGLE, *_BOX)
_PREDICTION_SCHEMA = create_box_schema(
    _TYPE, *(ColumnSchema(name, "skipped") for name in _VISIBILITY), _ANGLE, *_BOX
)
_NEGATIVE_IDS = "rows with a negative id are dropped, as in the benchmark: {count}"


class KittiOptions(KittiLayoutOptions, kw_only=True):
    similarity: str | None = None


class Kitti(TextReader):
    options_type = KittiOptions
    first_frame = 0
    frame_count_file = "seqmap"
    prediction_option_names = (*TextReader.prediction_option_names, *BOX_OPTIONS)

    def configure_dataset(self, options: KittiOptions) -> None:
        self.select_similarity(("iou", "giou"), options.similarity)
        self.classes = create_classes(self.select_classes(("car", "pedestrian"), options.classes))
        self.set_sequences(list_kitti_sequences(self, options, KITTI))

    def read_ground_truth(self, samples: Sequence[Sample]) -> GroundTruth:
        rows = self.read_files(_GT_SCHEMA, samples)
        table = rows.table
        class_indices = self._find_class_indices(table, _TARGET_TYPES | _DISTRACTOR_TYPES)
        is_dontcare = [token.lower() == "dontcare" for token in table.categories["type"]]
        is_ignore_region = np.array(is_dontcare, bool)[table["type"]]
        is_dropped = (table["id"] < 0) & ~is_ignore_region
        is_kept = (class_indices >= 0) & ~is_dropped
        is_target = self._find_class_indices(table, _TARGET_TYPES) >= 0
        is_target &= np.trunc(table["truncation"]) <= _MAX_TRUNCATION
        is_target &= np.trunc(table["occlusion"]) <= _MAX_OCCLUSION
        boxes = rows.build_boxes(_BOX, has_side_lengths=False)
        annotations = rows.build_detections(boxes, class_indices)
        return GroundTruth(
            samples=samples,
            detections=annotations.filter_rows(is_kept),
            frame_counts=rows.frame_counts,
            similarity=BOX_SIMILARITIES[self.options["similarity"]],
            dense_class_count=self.dense_class_count,
            target=is_target[is_kept],
            absorbs=~is_target[is_kept],
            needs_id_check=self.requires_unique_ids,
            ignore_regions=annotations.filter_rows(is_ignore_region),
            file_frame_counts=rows.count_file_frames(),
            notices={_NEGATIVE_IDS: rows.count_rows(is_dropped)},
        )

    def read_prediction(
        self, files: PredictionFiles, ground_truth: GroundTruth, executor: Executor
    ) -> Prediction:
        rows = self.read_files(_PREDICTION_SCHEMA, ground_truth.samples, files)
        class_indices = self._find_class_indices(rows.table, _TARGET_TYPES)
        is_dropped = rows.table["id"] < 0
        boxes = rows.options.convert_shapes(rows.build_boxes(_BOX, has_side_lengths=False))
        all_detections = rows.build_detections(boxes, class_indices)
        detections = all_detections.filter_rows((class_indices >= 0) & ~is_dropped)
        is_small = detections.shapes.side_lengths[1] <= _MAX_EXCUSED_HEIGHT + EPS
        notices = detect_empty_files(files, rows.count_rows())
        notices |= detect_normalized_boxes(all_detections, ground_truth)
        return Prediction(
            detections,
            excused=is_small | mark_boxes_in_regions(detections, ground_truth.ignore_regions, 0.5),
            file_frame_counts=rows.count_file_frames(),
            notices={**notices, _NEGATIVE_IDS: rows.count_rows(is_dropped)},
        )

    def _find_class_indices(self, table: TextTable, class_by_type: Mapping[str, str]) -> IntArray:
        """Validate the types, and return each row's index among the scored classes, or -1."""
        tokens, known_types = table.categories["type"], {name.lower() for name in _TYPES}
        is_unknown = np.array([token.lower() not in known_types for token in tokens], bool)
        table.raise_for_invalid_rows(
            is_unknown[table["type"]],
            lambda row: format_unknown_name("type", tokens[table["type"][row]], _TYPES),
        )
        class_names = np.array([class_by_type.get(token.lower()) for token in tokens], object)
        return np.asarray(find_indices(self.classes.names, class_names)[table["type"]])
