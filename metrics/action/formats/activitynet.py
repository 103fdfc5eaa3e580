"""The format ``activitynet``: one JSON file with segments in seconds for all videos."""

import codecs
import json
import sys
import zlib
from collections.abc import Mapping, Sequence
from copy import replace
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Any
lazy from concurrent.futures import Executor

import msgspec
import numpy as np
from msgspec import Struct

from ....utils.config import ConfigEntry
from ....utils.datasets import NO_FOLD, MissingPolicy, PredictionFiles, RequiredInputs, Sample
from ....utils.errors import InputError, format_count, format_truncated_list, format_unknown_name
from ....utils.io.files import InputFile, decode_text, list_directory
from ....utils.io.json_reader import decode_json
from ....utils.results import ALL
from ....utils.statistics import SAMPLE_INDEX, Table
from ...core.segments import Segments
from ..structures import GroundTruth, Prediction
from .base import ActionReader, OutputFiles
from .names import RESERVED_NAME, normalize_name

_DUPLICATE_TOLERANCE_SECONDS = 0.001
_RECORDED_KEYS = ("subset", "drop_duplicates", "ignore_class")


class _Annotation(Struct, gc=False):
    label: str | int
    segment: tuple[float, float]


class _Detection(_Annotation, gc=False):
    score: float


class _Video(Struct, gc=False):
    subset: str = ""
    annotations: list[_Annotation] = []


class ActivityNetReader(ActionReader):
    available_inputs = frozenset({"scored_segments", "scored_starts"})
    default_metrics = ("tioumap",)
    prediction_option_names = ("pred_durations", "pred_fps")
    holds_gil = True
    max_batch_samples = sys.maxsize

    def __init__(self, config: ConfigEntry, required_inputs: RequiredInputs) -> None:
        super().__init__(config, required_inputs)
        options, file = self.options, InputFile(self.path)
        videos: dict[str, _Video] = _read_videos(file, "database", _Video)
        names = sorted(name for name, video in videos.items() if video.subset == options.subset)
        if not names:
            subsets = sorted({repr(video.subset) for video in videos.values()})
            known = format_truncated_list(subsets, 10) or "none"
            raise InputError(file, "", f"no video is in subset {options.subset!r} (known: {known})")
        if ALL in names:
            raise InputError(file, ALL, f"the video {RESERVED_NAME}")
        self._sample_indices = {name: index for index, name in enumerate(names)}
        self._index_classes(videos, file)
        instances = self._convert_segments({name: videos[name].annotations for name in names}, file)
        self._instances = drop_duplicates(instances) if options.drop_duplicates else instances
        notices = []
        if empty := self._instances[self._instances.end <= self._instances.start]:
            affected_names = [names[index] for index in dict.fromkeys(empty.sample_index.tolist())]
            notices.append(
                f"{format_count(len(empty), 'instance')} with end <= start can overlap nothing, "
                f"in {format_truncated_list(affected_names)}"
            )
        recorded_options = {key: getattr(options, key) for key in _RECORDED_KEYS}
        samples = [Sample(name, (file,)) for name in names]
        self.dataset = self.describe_dataset(recorded_options, samples=samples, notices=notices)

    def find_predictions(self, method: ConfigEntry, missing: MissingPolicy) -> OutputFiles:
        path = self.resolve_method_path(method)
        outputs = {NO_FOLD: path}
        if path.is_dir():
            files = (Path(entry.path) for entry in list_directory(path) if not entry.is_dir())
            outputs = {file.stem: file for file in files if file.suffix.lower() == ".json"}
            if not outputs:
                raise InputError(path, "", "is a directory without any .json file")
        sample_count = len(self.dataset.samples)
        folds = {
            fold: OutputFiles(location=path, sample_files=[(InputFile(file),)] * sample_count)
            for fold, file in outputs.items()
        }
        return OutputFiles.from_folds(path, folds, output_paths=outputs)

    def read_ground_truth(self, samples: Sequence[Sample]) -> GroundTruth:
        batch_indices = {sample.name: index for index, sample in enumerate(samples)}
        return GroundTruth(
            _select_videos(self._instances, list(self._sample_indices), batch_indices),
            np.zeros(len(samples), np.int64),
            samples,
            class_names=list(self.class_names.values()),
            has_fixed_classes=True,
        )

    def read_prediction(
        self, files: PredictionFiles, ground_truth: GroundTruth, executor: Executor
    ) -> Prediction:
        file, rate = files.sample_files[0][0], files.options.pred_fps
        videos = _read_videos(file, "results", list[_Detection])
        rows = self._convert_segments(videos, file, has_scores=True)
        videos = dict.fromkeys(videos)  # Release the decoded objects before rows are copied.
        ends = rows.start + rows.end if files.options.pred_durations else rows.end
        rows = replace(rows, start=rows.start / rate, end=ends / rate)
        batch_indices = {sample.name: index for index, sample in enumerate(ground_truth.samples)}
        assigned_indices = {
            name: batch_indices[sample_name]
            for name in videos
            if name not in self._sample_indices
            and (sample_name := self._assign_sample(name)) in batch_indices
        }
        is_assigned = np.array([name in assigned_indices for name in videos], bool)
        unannotated_videos: Table = {
            SAMPLE_INDEX: np.array(list(assigned_indices.values()), np.int64),
            "name": np.array(list(assigned_indices), str),
            "detection_count": np.bincount(rows.sample_index, minlength=len(videos))[is_assigned],
        }
        return Prediction(
            _select_videos(rows, list(videos), batch_indices),
            class_names=list(self.class_names.values()),
            missing_indices=[index for name, index in batch_indices.items() if name not in videos],
            unannotated_detections=_select_videos(rows, list(videos), assigned_indices),
            unannotated_videos=unannotated_videos,
        )

    def _assign_sample(self, unannotated_video: str) -> str:
        """Hash unannotated videos to samples, so that no sample's weight applies to all."""
        samples = self.dataset.samples
        return samples[zlib.crc32(unannotated_video.encode(errors="replace")) % len(samples)].name

    def _index_classes(self, videos: Mapping[str, _Video], file: InputFile) -> None:
        """Number the labels of all subsets from 1. The ignored class gets 0."""
        video_by_label = {a.label: name for name, v in videos.items() for a in v.annotations}
        if ALL in video_by_label:
            raise InputError(file, video_by_label[ALL], f"the class {RESERVED_NAME}")
        names = [*self.class_names.values(), *sorted(map(normalize_name, video_by_label))]
        self.class_names = dict(enumerate(dict.fromkeys(names), 1))
        self._class_indices = {name: index for index, name in self.class_names.items()}
        if self.options.ignore_class is not None:
            self._class_indices[normalize_name(self.options.ignore_class)] = 0

    def _convert_segments(
        self, videos: Mapping[str, Sequence[_Annotation]], file: InputFile, has_scores: bool = False
    ) -> Segments:
        """Return the segments in file order, with ``sample_index`` as an index of ``videos``."""
        items = list(chain.from_iterable(videos.values()))
        video_indices = np.repeat(np.arange(len(videos)), list(map(len, videos.values())))

        def create_error(row: int, message: str) -> InputError:
            return InputError(file, list(videos)[video_indices[row]], message)

        labels = list(map(attrgetter("label"), items))
        indices = {name: self._class_indices.get(normalize_name(name), -1) for name in set(labels)}
        class_indices = np.fromiter(map(indices.__getitem__, labels), np.int64, len(items))
        if (class_indices < 0).any():
            row = int(class_indices.argmin())
            message = format_unknown_name("label", str(labels[row]), self._class_indices)
            raise create_error(row, message)
        times = chain.from_iterable(map(attrgetter("segment"), items))
        starts, ends = np.fromiter(times, np.float64, 2 * len(items)).reshape(-1, 2).T
        values, columns = {"start": starts, "end": ends}, {}
        if has_scores:
            values["score"] = np.fromiter(map(attrgetter("score"), items), np.float64, len(items))
            columns = {"confidence": values["score"], "file_position": np.arange(len(items))}
        for name, column in values.items():
            if not (is_finite := np.isfinite(column)).all():
                row = int(is_finite.argmin())
                raise create_error(row, f"{name} {column[row]} is not a finite number")
        return Segments(video_indices, class_indices, starts, ends, columns).drop_background()


def drop_duplicates(instances: Segments) -> Segments:
    """Drop instances that are too short or repeat an earlier one, as ActionFormer does."""
    tolerance = _DUPLICATE_TOLERANCE_SECONDS
    kept_by_key: dict[int, list[tuple[float, float]]] = {}
    is_kept = np.zeros(len(instances), bool)
    columns = instances.sample_class_key.tolist(), instances.start.tolist(), instances.end.tolist()
    for row, (key, start, end) in enumerate(zip(*columns, strict=True)):
        kept_times = kept_by_key.setdefault(key, [])
        is_duplicate = any(max(abs(start - s), abs(end - e)) <= tolerance for s, e in kept_times)
        if end - start >= tolerance and not is_duplicate:
            kept_times.append((start, end))
            is_kept[row] = True
    return instances[is_kept]


def _select_videos(
    segments: Segments, video_names: Sequence[str], sample_indices: Mapping[str, int]
) -> Segments:
    """Keep the videos in ``sample_indices``, and give their segments those indices."""
    new_indices = np.array([sample_indices.get(name, -1) for name in video_names], np.int64)
    renumbered = replace(segments, sample_index=new_indices[segments.sample_index])
    return renumbered[renumbered.sample_index >= 0]


def _read_videos(file: InputFile, key: str, video_type: Any) -> dict[str, Any]:
    content = file.read().removeprefix(codecs.BOM_UTF8)
    file_type = msgspec.defstruct("File", [(key, dict[str, video_type])])
    try:
        return dict(getattr(msgspec.json.decode(content, type=file_type, strict=False), key))
    except msgspec.DecodeError, UnicodeDecodeError, RecursionError:
        pass
    # Convert each video separately, so that an error names it. json.loads also accepts NaN.
    text = decode_text(content, file)
    try:
        document = json.loads(text)
    except ValueError, RecursionError:
        document = decode_json(content, Any, file)
    if not isinstance(document, dict) or not isinstance(document.get(key), dict):
        raise InputError(file, "", f"expected the key {key!r}, with a mapping by video id")
    videos = document[key].items()
    return {name: _convert_video(video, video_type, file, name) for name, video in videos}


def _convert_video(video: object, video_type: Any, file: InputFile, name: str) -> Any:
    try:
        return msgspec.convert(video, video_type, strict=False)
    except msgspec.ValidationError as error:
        message, _, json_path = str(error).partition(" - at `$")
        json_path = json_path.removesuffix("`")
        value: Any = video
        for key in filter(None, json_path.replace("[", ".").replace("]", "").split(".")):
            value = value[int(key) if isinstance(value, list) else key]
        message = f"{message[0].lower()}{message[1:]} ({value!r:.80})"
        raise InputError(file, name + json_path, message) from None
