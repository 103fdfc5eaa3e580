"""The four formats as arrays, for ``Evaluator("action")``. Each sample is a whole sequence."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ....utils import validation
from ....utils.array_types import AnyArray, IntArray
from ....utils.config import ConfigEntry
from ....utils.datasets import RequiredInputs
from ....utils.errors import format_unknown_name
from ....utils.interfaces import ArrayReader, SampleArrays, SampleId
from ....utils.results import ALL
from ....utils.validation import check_binary, check_keys, convert_array, convert_finite_array
from ...core.arrays import factorize_columns, mark_run_starts
from ...core.segments import Runs, Segments, concatenate_runs, encode_runs
from ..structures import FrameScores, GroundTruth, Prediction
from . import oad
from .activitynet import drop_duplicates
from .base import DIRECTORY_KEYS, build_dataset_info, parse_dataset_options
from .framewise import LabelEncoder
from .names import RESERVED_NAME, read_class_names
from .perframe import convert_targets, find_ignored_column

_FILE_KEYS = ("path", "sequences", "subset", "export", "export_visual", "summary", *DIRECTORY_KEYS)


class _ActionArrayReader(ArrayReader[GroundTruth, Prediction]):
    max_batch_samples = 256

    def __init__(self, config: ConfigEntry, required_inputs: RequiredInputs) -> None:
        if file_keys := [key for key in _FILE_KEYS if key in config.fields]:
            raise config.create_error("applies only to files, not to arrays", file_keys[0])
        self.options = parse_dataset_options(config.with_defaults({"path": ""}), required_inputs)
        self.required_inputs = required_inputs
        self.class_names = read_class_names(config, self.options.class_names)
        self.dataset = build_dataset_info(self.options, self.class_names)

    def describe_sample(self, arrays: SampleArrays) -> str:
        parts: list[str] = [role for role in ("bounds", "frames") if role in arrays]
        if "scores" in arrays:
            parts.append(f"scores in {arrays['scores'].shape[1]} columns")
        return " and ".join(parts)

    def get_sort_key(self, sample_id: SampleId) -> str:
        return str(sample_id)

    def _convert_scores(self, values: Any, name: str) -> AnyArray:
        width = self.options.num_classes + 1 if self.options.num_classes else "column_count"
        scores = convert_finite_array(values, name, ("frame_count", width))
        if scores.shape[1] < 2:
            raise ValueError(f"{name} has shape {scores.shape}, expected at least 2 columns")
        return scores.view(np.uint8) if scores.dtype == bool else scores


class _OadArrayReader(_ActionArrayReader):
    def convert_sample(self, prediction: Any, ground_truth: Any) -> SampleArrays:
        if not isinstance(prediction, Mapping) or not prediction or prediction.keys() - oad.ROLES:
            raise ValueError(f"prediction must be a dict with any of {', '.join(oad.ROLES)}")
        arrays = {"instances": self._convert_rows(ground_truth, "truth", max_width=4)}
        if self.required_inputs.is_explicit:
            for input_name, metric_name in self.required_inputs.metric_by_input.items():
                if prediction.keys().isdisjoint(roles := oad.ROLES_BY_INPUT[input_name]):
                    raise ValueError(f"{metric_name} requires {' or '.join(roles)}")
                if input_name == "action_points" and (arrays["instances"][:, 3] < 0).any():
                    raise ValueError(f"{metric_name} requires an action point for every instance")
        if "bounds" in prediction:
            arrays["bounds"] = self._convert_rows(prediction["bounds"], "prediction['bounds']")
        if "frames" in prediction:
            name = "prediction['frames']"
            labels = validation.convert_integer_array(prediction["frames"], name, ("frame_count",))
            for class_id in (labels.min(initial=0), labels.max(initial=0)):
                if message := oad.describe_invalid_class(int(class_id), self.options.num_classes):
                    raise ValueError(f"{name}: {message}")
            arrays["frames"] = labels
        if "scores" in prediction:
            name, instances = "prediction['scores']", _build_segments([arrays["instances"]])
            arrays["scores"] = self._convert_scores(prediction["scores"], name)
            if message := oad.describe_invalid_shape(arrays["scores"], instances, "truth"):
                raise ValueError(f"{name} {message}")
        return arrays

    def build_inputs(self, samples: Sequence[SampleArrays]) -> tuple[GroundTruth, Prediction]:
        parts = _group_by_key(samples)
        instances = _build_segments(parts["instances"]).sort_by_start()
        detections = labels = scores = None
        if "bounds" in parts:
            detections = _build_segments(parts["bounds"]).sort_by_start()
        if "frames" in parts:
            lengths = np.array(list(map(len, parts["frames"])))
            labels = encode_runs(np.concatenate(parts["frames"]), lengths)
        if "scores" in parts:
            scores = FrameScores.from_matrices(parts["scores"])
        ground_truth = GroundTruth(instances, instances.compute_sequence_lengths(len(samples)))
        return ground_truth, Prediction(detections, labels, scores)

    def _convert_rows(self, values: Any, name: str, max_width: int = 3) -> IntArray:
        """Return rows of class, start, end and action point."""
        rows = validation.convert_integer_array(values, name, ("segment_count", "column_count"))
        if len(rows) and not 3 <= rows.shape[1] <= max_width:
            raise ValueError(f"{name} has shape {rows.shape}, expected rows of class, start, end")
        padded_rows = np.full((len(rows), 4), -1)
        padded_rows[:, : rows.shape[1]] = rows[:, :4]
        segments = _build_segments([padded_rows])
        for is_invalid, format_message in oad.iter_row_checks(segments, self.options.num_classes):
            if is_invalid.any():
                row = int(is_invalid.argmax())
                raise ValueError(f"{name}, row {row}: {format_message(row)}")
        return padded_rows


class _FramewiseArrayReader(_ActionArrayReader):
    def convert_sample(self, prediction: Any, ground_truth: Any) -> SampleArrays:
        arrays, encoder = {}, LabelEncoder(self.options.background_names)
        for name, values in (("truth", ground_truth), ("prediction", prediction)):
            labels = _convert_labels(values, name)
            starts = np.flatnonzero(mark_run_starts(labels))
            arrays[f"{name}_labels"] = _format_labels(labels[starts])
            arrays[f"{name}_lengths"] = np.diff(starts, append=len(labels))
            _encode_labels(encoder, arrays, name)  # Rejects invalid class names.
        length, gt_length = arrays["prediction_lengths"].sum(), arrays["truth_lengths"].sum()
        if length < gt_length:
            raise ValueError(f"prediction has {length} labels, but truth has {gt_length}")
        return arrays

    def build_inputs(self, samples: Sequence[SampleArrays]) -> tuple[GroundTruth, Prediction]:
        encoder = LabelEncoder(self.options.background_names)
        gt_runs = [_encode_labels(encoder, arrays, "truth") for arrays in samples]
        ground_truth = encoder.build_ground_truth(gt_runs, samples=())
        labels = concatenate_runs([_encode_labels(encoder, a, "prediction") for a in samples])
        return ground_truth, Prediction(labels=labels, class_names=encoder.class_names)


class _PerframeArrayReader(_ActionArrayReader):
    def convert_sample(self, prediction: Any, ground_truth: Any) -> SampleArrays:
        scores = self._convert_scores(prediction, "prediction")
        target = convert_array(ground_truth, "truth", scores.shape)
        check_binary(target, "truth")
        find_ignored_column(self.options, self.class_names, scores.shape[1])  # For its ValueError.
        return {"scores": scores, "target": target == 1}

    def build_inputs(self, samples: Sequence[SampleArrays]) -> tuple[GroundTruth, Prediction]:
        parts = _group_by_key(samples)
        scores = FrameScores.from_matrices(parts["scores"])
        ignored_class = find_ignored_column(self.options, self.class_names, scores.matrix.shape[1])
        return convert_targets(parts["target"], ignored_class), Prediction(scores=scores)


class _ActivityNetArrayReader(_ActionArrayReader):
    def convert_sample(self, prediction: Any, ground_truth: Any) -> SampleArrays:
        check_keys(ground_truth, "truth", ("segments", "labels"))
        check_keys(prediction, "prediction", ("segments", "labels", "scores"))
        arrays: SampleArrays = {}
        for name, values in (("truth", ground_truth), ("prediction", prediction)):
            labels = _format_labels(_convert_labels(values["labels"], f"{name}['labels']"))
            self._check_class_names(set(labels.tolist()))
            shape = len(labels), 2
            times = convert_finite_array(values["segments"], f"{name}['segments']", shape)
            arrays |= {f"{name}_labels": labels, f"{name}_times": times.astype(np.float64)}
        score_shape = arrays["prediction_labels"].shape
        scores = convert_finite_array(prediction["scores"], "prediction['scores']", score_shape)
        return arrays | {"confidences": scores.astype(np.float64)}

    def build_inputs(self, samples: Sequence[SampleArrays]) -> tuple[GroundTruth, Prediction]:
        parts, ignored = _group_by_key(samples), self.options.ignore_class
        labels = [np.concatenate(parts[f"{name}_labels"]) for name in ("truth", "prediction")]
        (gt_indices, pred_indices), names = factorize_columns(labels)

        def build_segments(name: str, name_indices: IntArray, **columns: AnyArray) -> Segments:
            times = parts[f"{name}_times"]
            starts, ends = np.concatenate(times).T
            rows = Segments(_list_sample_indices(times), name_indices + 1, starts, ends, columns)
            return rows if ignored is None else rows[names[name_indices] != str(ignored)]

        instances = build_segments("truth", gt_indices)
        instances = drop_duplicates(instances) if self.options.drop_duplicates else instances
        confidences = np.concatenate(parts["confidences"])
        detections = build_segments("prediction", pred_indices, confidence=confidences)
        lengths = np.zeros(len(samples), np.int64)
        ground_truth = GroundTruth(instances, lengths, class_names=names.tolist())
        return ground_truth, Prediction(detections, class_names=names.tolist())

    def _check_class_names(self, names: set[str]) -> None:
        if ALL in names:
            raise ValueError(f"the class {RESERVED_NAME}")
        known_names = self.class_names.values()
        unknown_names = names - {*known_names, str(self.options.ignore_class)}
        if known_names and unknown_names:
            raise ValueError(format_unknown_name("label", min(unknown_names), known_names))


_READER_TYPES: Mapping[str, type[_ActionArrayReader]] = frozendict(
    oad=_OadArrayReader,
    framewise=_FramewiseArrayReader,
    perframe=_PerframeArrayReader,
    activitynet=_ActivityNetArrayReader,
)


def create_array_reader(config: ConfigEntry, required_inputs: RequiredInputs) -> _ActionArrayReader:
    if (name := config.fields.get("format", "oad")) not in _READER_TYPES:
        message = format_unknown_name("array format", name, _READER_TYPES)
        raise config.create_error(message, "format")
    return _READER_TYPES[name](config, required_inputs)


def _encode_labels(encoder: LabelEncoder, arrays: SampleArrays, name: str) -> Runs:
    class_indices = map(encoder.encode_label, arrays[f"{name}_labels"].tolist())
    return np.fromiter(class_indices, np.int64), arrays[f"{name}_lengths"]


def _convert_labels(values: Any, name: str) -> AnyArray:
    return convert_array(values, name, ("label_count",), "iuUSO")


def _format_labels(labels: AnyArray) -> AnyArray:
    """Return strings of the narrowest dtype. An integer names its class as it would in a file."""
    return np.array(labels.astype(str).tolist(), str)


def _group_by_key(samples: Sequence[SampleArrays]) -> dict[str, list[AnyArray]]:
    return {key: [arrays[key] for arrays in samples] for key in samples[0]}


def _list_sample_indices(sample_rows: Sequence[AnyArray]) -> IntArray:
    return np.repeat(np.arange(len(sample_rows)), list(map(len, sample_rows)))


def _build_segments(sample_rows: Sequence[IntArray]) -> Segments:
    class_ids, starts, ends, action_points = np.concatenate(sample_rows).T
    columns = {"action_point": action_points}
    return Segments(_list_sample_indices(sample_rows), class_ids, starts, ends, columns)
