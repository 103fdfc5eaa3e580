"""Sequences as arrays, for ``Evaluator("tracking")``: rows of boxes, or label videos."""

from collections.abc import Mapping, Sequence
from copy import replace
from typing import Any

import numpy as np

from ....utils.array_types import AnyArray
from ....utils.config import ConfigEntry
from ....utils.datasets import RequiredInputs, Sample
from ....utils.errors import InputError
from ....utils.interfaces import ArrayReader, SampleArrays, SampleId
from ....utils.io.files import InputFile
from ....utils.io.table_reader import TableSchema, convert_array_to_table
from ....utils.results import ALL
from ....utils.validation import check_range, convert_array
from ..structures import MAX_FRAME_COUNT, GroundTruth, Prediction
from . import FORMATS
from .davis import Davis, has_objects
from .mot import NO_CLASSES, MotChallenge, is_mot20
from .mot_family import MotFamily, are_class_ids
from .sequences import SequenceInfo, create_sequence_sample
from .text import SequenceTable

_FILE_OPTIONS = ("path", "sequences", "seqmap", "gt_file")
_WITH_CLASSES, _WITHOUT_CLASSES = "classes in column 8", "no classes in column 8"


def create_array_reader(config: ConfigEntry, required_inputs: RequiredInputs) -> SequenceReader:
    for key in _FILE_OPTIONS:
        if key in config.fields:
            raise config.create_error("applies only to files", key)
    format_name = str(config.fields.get("format", MotChallenge.name))
    format_type = FORMATS.resolve_name(format_name, config.source, "format")
    reader_type = format_type.select_reader_type(config)
    config = config.with_defaults({"path": "."})  # Required by the options, but never read.
    if issubclass(reader_type, MotFamily):
        return BoxRowReader(reader_type(config, required_inputs, has_files=False))
    if issubclass(reader_type, Davis):
        return LabelVideoReader(reader_type(config, required_inputs, has_files=False))
    message = "arrays require motchallenge, headtracking, personpath22, cmc or davis"
    raise config.create_error(message, "format")


class SequenceReader(ArrayReader[GroundTruth, Prediction]):
    """A sample is an entire sequence, and is scored when it is added."""

    def create_sample(self, sample_id: SampleId) -> Sample:
        return create_sequence_sample(str(sample_id))

    def get_sort_key(self, sample_id: SampleId) -> str:
        return str(sample_id)

    def check_samples(self, samples: Sequence[Sample], descriptions: Sequence[str]) -> None:
        if any(sample.name == ALL for sample in samples):
            message = "this name is reserved for the combination of all sequences"
            raise InputError(f"sample {ALL!r}", "", message)


class BoxRowReader(SequenceReader):
    """Rows as in the files of the MOT family."""

    def __init__(self, reader: MotFamily) -> None:
        self.dataset, self._reader = reader.dataset, reader
        config = reader.config
        has_preprocessing = type(reader) is MotChallenge and reader.preprocess
        self._assumes_mot17 = has_preprocessing and not config.fields.get("benchmark")
        self._classless_reader = None  # For ground truth without classes, unless preprocess is set.
        if has_preprocessing and config.fields.get("preprocess") is None:
            config = config.without_keys(["preprocess"]).with_defaults({"preprocess": False})
            self._classless_reader = MotChallenge(config, reader.required_inputs, has_files=False)

    def convert_sample(self, prediction: Any, ground_truth: Any) -> SampleArrays:
        frame_count = 0  # Up to the last frame in either input.
        if isinstance(ground_truth, Mapping):
            if ground_truth.keys() != {"rows", "length"}:
                raise ValueError("truth must be an array, or a dict with the keys rows and length")
            frame_count = _convert_frame_count(ground_truth["length"])
            ground_truth = ground_truth["rows"]
        return {
            "ground_truth": _convert_rows(ground_truth, "truth"),
            "prediction": _convert_rows(prediction, "prediction"),
            "frame_count": np.array(frame_count),
        }

    def describe_sample(self, arrays: SampleArrays) -> str:
        rows = arrays["ground_truth"]
        if not self._classless_reader or not len(rows):
            return ""
        return _WITH_CLASSES if are_class_ids(rows[:, 7:8]) else _WITHOUT_CLASSES

    def build_inputs(self, samples: Sequence[SampleArrays]) -> tuple[GroundTruth, Prediction]:
        (arrays,) = samples
        reader = self._reader
        if self._classless_reader and self.describe_sample(arrays) == _WITHOUT_CLASSES:
            reader = self._classless_reader
        info = SequenceInfo(InputFile("truth"), int(arrays["frame_count"]), "truth['length']")

        def convert_table(rows: AnyArray, schema: TableSchema, name: str) -> SequenceTable:
            table = convert_array_to_table(rows, schema, name)
            return SequenceTable(table, np.zeros(len(rows), np.int64), [info], reader.first_frame)

        gt_rows = convert_table(arrays["ground_truth"], reader.gt_schema, "truth")
        ground_truth = reader.build_ground_truth(gt_rows, [Sample("")])
        if reader is self._classless_reader:
            notices = {**ground_truth.notices, NO_CLASSES: np.ones(1, bool)}
            ground_truth = replace(ground_truth, notices=notices)
        pred_rows = convert_table(arrays["prediction"], reader.prediction_schema, "prediction")
        return ground_truth, reader.build_prediction(pred_rows, ground_truth, {})

    def check_samples(self, samples: Sequence[Sample], descriptions: Sequence[str]) -> None:
        super().check_samples(samples, descriptions)
        if _WITH_CLASSES in descriptions and _WITHOUT_CLASSES in descriptions:
            message = f"only some ground truths have {_WITH_CLASSES}; preprocess=False ignores them"
            raise InputError("Evaluator", "", message)
        if self._assumes_mot17 and _WITHOUT_CLASSES not in descriptions and is_mot20(samples):
            raise InputError("Evaluator", "", "MOT20 has its own rules; pass benchmark='MOT20'")


class LabelVideoReader(SequenceReader):
    """Arrays of ids, of shape (frame_count, height, width), as in DAVIS."""

    def __init__(self, reader: Davis) -> None:
        self.dataset, self._reader = reader.dataset, reader

    def convert_sample(self, prediction: Any, ground_truth: Any) -> SampleArrays:
        gt_video = _convert_video(ground_truth, "truth")
        pred_video = _convert_video(prediction, "prediction")
        if gt_video.shape != pred_video.shape:
            message = f"prediction has shape {pred_video.shape}, but truth has {gt_video.shape}"
            raise ValueError(message)
        return {"ground_truth": gt_video, "prediction": pred_video}

    def describe_sample(self, arrays: SampleArrays) -> str:
        return "objects" if any(map(has_objects, arrays["ground_truth"])) else ""

    def build_inputs(self, samples: Sequence[SampleArrays]) -> tuple[GroundTruth, Prediction]:
        (arrays,) = samples
        return self._reader.convert_videos(arrays["ground_truth"], arrays["prediction"])

    def check_samples(self, samples: Sequence[Sample], descriptions: Sequence[str]) -> None:
        super().check_samples(samples, descriptions)
        if not any(descriptions):
            raise InputError("Evaluator", "", "no ground truth has an object; 255 is void")


def _convert_video(values: Any, name: str) -> AnyArray:
    video = convert_array(values, name, ("frames", "height", "width"), "biu", allow_empty=False)
    check_range(video, name, 0, 2**16 - 1)
    return np.ascontiguousarray(video, np.min_scalar_type(int(video.max())))


def _convert_rows(values: Any, name: str) -> AnyArray:
    if not (rows := np.asarray(values)).size:
        return np.zeros((0, 0))
    return convert_array(rows, name, ("box_count", "column_count"), "iuf")


def _convert_frame_count(value: Any) -> int:
    frame_count = np.asarray(value).tolist()
    if not isinstance(frame_count, int) or not 1 <= frame_count <= MAX_FRAME_COUNT:
        expected = f"a number of frames from 1 to {MAX_FRAME_COUNT:,}"
        raise ValueError(f"length is {value!r:.40}, expected {expected}")
    return frame_count
