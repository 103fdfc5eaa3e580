"""The rules of MOTChallenge (also DanceTrack), Head Tracking, PersonPath22 and CMC."""

from collections.abc import Sequence
from copy import replace

import numpy as np

from ....utils.array_types import IntArray
from ....utils.config import ConfigEntry
from ....utils.datasets import Sample
from ....utils.errors import format_truncated_list
from ....utils.io.table_reader import ColumnSchema, TextTable
from ....utils.results import ALL
from ...core.arrays import find_indices
from ..metrics.box_similarity import mark_boxes_in_regions
from ..structures import GroundTruth, Prediction
from . import mot_family
from .base import ALL_DETECTIONS
from .mot_family import CLASS, FLAG, PEDESTRIAN, MotFamily, MotOptions
from .text import SequenceTable

_CROWD = 13
_DISTRACTORS = (2, 7, 8, 12)  # person on vehicle, static person, distractor, reflection
_MOT20_DISTRACTORS = (*_DISTRACTORS, 6)  # non-motorized vehicle
_FLAG_AND_CLASS = (ColumnSchema("flag"), ColumnSchema("class", "category"))
NO_CLASSES = "the ground truth has no classes in column 8, so it is scored without preprocessing"


def is_mot20(samples: Sequence[Sample]) -> bool:
    return bool(samples) and all(sample.name.startswith("MOT20") for sample in samples)


class PreprocessOptions(MotOptions, kw_only=True):
    preprocess: bool | None = None


class ChallengeOptions(PreprocessOptions, kw_only=True):
    benchmark: str | None = None
    class_names: dict[int, str] | None = None


class MotChallenge(MotFamily):
    name = "motchallenge"
    options_type = ChallengeOptions
    _reference_sample: Sample | None = None

    @classmethod
    def select_reader_type(cls, config: ConfigEntry) -> type[MotFamily]:
        return cls if config.fields.get("class_names") is None else MultiClassMot

    def configure_rules(self, options: ChallengeOptions) -> None:
        benchmark = (options.benchmark or ("MOT20" if is_mot20(self.samples) else "MOT17")).upper()
        self.preprocess = benchmark != "MOT15" and options.preprocess is not False
        if self.preprocess:
            self.gt_columns = (FLAG, CLASS)
        if self.preprocess and options.preprocess is None:
            self._reference_sample, self.preprocess = mot_family.detect_class_column(self.samples)
            if not self.preprocess:
                self.notices.append(NO_CLASSES)
        self.options |= {"benchmark": benchmark, "preprocess": self.preprocess}

    def apply_rules(self, ground_truth: GroundTruth, rows: SequenceTable) -> GroundTruth:
        if self._reference_sample:
            mot_family.check_class_column(rows.table, self._reference_sample, self.preprocess)
        if not self.preprocess:
            return ground_truth
        distractors = _MOT20_DISTRACTORS if self.options["benchmark"] == "MOT20" else _DISTRACTORS
        classes = mot_family.parse_classes(rows.table, max_class=_CROWD)
        is_target = (classes == PEDESTRIAN) & (rows.table["flag"] != 0)
        return replace(ground_truth, target=is_target, absorbs=np.isin(classes, distractors))


class MultiClassMot(MotFamily):
    """MOTChallenge files in which column 8 is the class in both inputs."""

    name = "motchallenge"
    options_type = ChallengeOptions
    gt_columns = (FLAG, CLASS)
    prediction_option_names = (*MotFamily.prediction_option_names, "pred_class_offset")
    is_multi_class = True

    def configure_rules(self, options: ChallengeOptions) -> None:
        names = self._names_by_id = options.class_names or {}
        if not names:
            message = "is empty; expected a mapping such as {1: car}"
            raise self.config.create_error(message, "class_names")
        if reserved_names := {ALL, ALL_DETECTIONS} & set(names.values()):
            message = f"{reserved_names.pop()!r} is reserved for a combination of classes"
            raise self.config.create_error(message, "class_names")
        if options.preprocess:
            message = "applies to MOTChallenge's own classes, not to class_names"
            raise self.config.create_error(message, "preprocess")
        self.options["class_names"] = {str(class_id): name for class_id, name in names.items()}
        self.class_names = list(dict.fromkeys(names.values()))

    def apply_rules(self, ground_truth: GroundTruth, rows: SequenceTable) -> GroundTruth:
        class_indices = self._find_classes(rows.table, offset=0)
        class_indices[rows.table["flag"] == 0] = -1
        targets = ground_truth.detections.assign_classes(class_indices)
        ground_truth = replace(ground_truth, detections=targets, target=None)
        return replace(ground_truth, needs_id_check=self.requires_unique_ids)

    def apply_result_rules(
        self, prediction: Prediction, rows: SequenceTable, ground_truth: GroundTruth
    ) -> Prediction:
        class_indices = self._find_classes(rows.table, rows.options.pred_class_offset)
        return replace(prediction, detections=prediction.detections.assign_classes(class_indices))

    def _find_classes(self, table: TextTable, offset: int) -> IntArray:
        """Return each row's class index, or -1 for a named class that is not scored."""
        ids = [class_id - offset for class_id in self._names_by_id]
        entries = find_indices(ids, mot_family.parse_class_tokens(table))[table["class"]]
        problem = f"is not in class_names ({format_truncated_list(ids, 10)})"
        mot_family.reject_classes(table, entries < 0, problem)
        names = np.array([*self._names_by_id.values()], object)
        return np.asarray(find_indices(self.classes.names, names)[entries])


class HeadTracking(MotFamily):
    default_threshold = 0.4
    default_metrics = (*MotFamily.default_metrics, "ideucl")
    options_type = PreprocessOptions

    def configure_rules(self, options: PreprocessOptions) -> None:
        self.preprocess = self.options["preprocess"] = options.preprocess is not False
        if self.preprocess:
            self.gt_columns = (*_FLAG_AND_CLASS, ColumnSchema("visibility"))

    def apply_rules(self, ground_truth: GroundTruth, rows: SequenceTable) -> GroundTruth:
        if not self.preprocess:
            return ground_truth
        is_pedestrian = mot_family.parse_classes(rows.table, max_class=4) == PEDESTRIAN
        is_visible = is_pedestrian & (rows.table["visibility"] > 0)
        is_target = is_visible & (rows.table["flag"] > 0)
        ground_truth = replace(ground_truth, target=is_target, absorbs=~is_visible)
        return replace(ground_truth, preprocessing_threshold=0.4)


class PersonPath(MotFamily):
    gt_columns = _FLAG_AND_CLASS
    options_type = PreprocessOptions

    def configure_rules(self, options: PreprocessOptions) -> None:
        self.preprocess = self.options["preprocess"] = options.preprocess is not False

    def apply_rules(self, ground_truth: GroundTruth, rows: SequenceTable) -> GroundTruth:
        table, detections = rows.table, ground_truth.detections
        classes = mot_family.parse_classes(table, _CROWD if self.preprocess else None)
        is_person, has_flag = classes != _CROWD, table["flag"] != 0
        persons = replace(ground_truth, detections=detections.filter_rows(is_person))
        if not self.preprocess:
            return replace(persons, target=has_flag[is_person])
        return replace(
            persons,
            target=(has_flag & (classes == PEDESTRIAN))[is_person],
            absorbs=np.isin(classes[is_person], _DISTRACTORS),
            ignore_regions=detections.filter_rows(~is_person),
        )

    def apply_result_rules(
        self, prediction: Prediction, rows: SequenceTable, ground_truth: GroundTruth
    ) -> Prediction:
        prediction = super().apply_result_rules(prediction, rows, ground_truth)
        is_ignored = mark_boxes_in_regions(prediction.detections, ground_truth.ignore_regions, 0.95)
        return replace(prediction, is_ignored=is_ignored)


class Cmc(MotFamily):
    """Curtin Multi-Camera: axis-aligned 3D boxes in meters."""

    available_inputs = frozenset()
    box_columns = tuple(map(ColumnSchema, ("x", "y", "z", "size in x", "size in y", "size in z")))
    similarity_names = ("giou", "iou", "euclidean")
