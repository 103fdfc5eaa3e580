"""BDD100K box tracking (Yu et al., CVPR 2020), in Scalabel JSON: lists of frames with labels."""

import codecs
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from operator import attrgetter
from pathlib import Path
lazy from concurrent.futures import Executor

import numpy as np
from msgspec import Struct, field

from ....utils.array_types import IntArray
from ....utils.config import ConfigEntry
from ....utils.datasets import ClassGroup, MissingPolicy, PredictionFiles, Sample
from ....utils.errors import InputError, format_unknown_name
from ....utils.io.files import InputFile
from ....utils.io.json_reader import decode_json
from ...core.arrays import split_by_group
from ...core.ragged import compute_offsets, find_row_index
from ...core.shapes import BoxShapes
from ..diagnostics import BOX_OPTIONS, detect_normalized_boxes
from ..metrics.box_similarity import BOX_SIMILARITIES, mark_boxes_in_regions
from ..structures import Detections, GroundTruth, Prediction, SourceLocation
from .base import Options, TrackingReader, create_classes, detect_empty_files, resolve_method_path
from .file_search import find_files, select_sequences
from .single_json import JsonSlice

type _FilesByName = Mapping[str, InputFile]
type _Image = tuple[InputFile, int, int, _Frame]  # file, sample index, frame rank, frame

_INTEGER = re.compile(r"-?[0-9]{1,40}")
_SUPERCATEGORIES = frozendict(
    HUMAN=("pedestrian", "rider"),
    VEHICLE=("car", "bus", "truck", "train"),
    BIKE=("motorcycle", "bicycle"),
)
_CLASSES = [*names for names in _SUPERCATEGORIES.values()]
_DISTRACTORS = ("other person", "trailer", "other vehicle")
_UNSCORED, _DISTRACTOR, _UNKNOWN = -1, -2, -3


class BddOptions(Options, kw_only=True):
    similarity: str | None = None


@dataclass(frozen=True, kw_only=True)
class BddGroundTruth(GroundTruth):
    frame_numbers: Sequence[Sequence[int]]  # each sequence's ascending ``frameIndex`` values


class _Box(Struct, gc=False):
    x1: float
    y1: float
    x2: float
    y2: float


class _Attributes(Struct, gc=False):
    crowd: bool | int | None = None
    legacy_crowd: bool | int | None = field(default=None, name="Crowd")


class _Label(Struct, gc=False):
    id: int | float | str
    category: str
    box2d: _Box
    attributes: _Attributes | None = None

    @property
    def is_crowd(self) -> bool:
        return bool(self.attributes and (self.attributes.crowd or self.attributes.legacy_crowd))


class _FrameHeader(Struct, gc=False):
    legacy_index: int | None = field(default=None, name="index")
    frame_index: int | None = field(default=None, name="frameIndex")

    @property
    def number(self) -> int:
        number = self.frame_index if self.legacy_index is None else self.legacy_index
        return -1 if number is None else number


class _Frame(_FrameHeader, gc=False):
    labels: list[_Label] | None = None


class _VideoReference(Struct, gc=False):
    name: str = field(name="videoName")


class Bdd100k(TrackingReader[BddGroundTruth]):
    options_type = BddOptions
    prediction_option_names = BOX_OPTIONS

    def configure_dataset(self, options: BddOptions) -> None:
        self.select_similarity(("iou", "giou"), options.similarity)
        class_names = self.select_classes(_CLASSES, options.classes)
        groups = [
            ClassGroup(group, [index for index, name in enumerate(class_names) if name in members])
            for group, members in _SUPERCATEGORIES.items()
        ]
        self.classes = create_classes(class_names, groups)
        source, files = _find_video_files(self.path, options.sequences)
        pattern = "{seq}.json, or its `videoName` in one file"
        names = select_sequences(options.sequences, files, source, pattern)
        self.samples = [Sample(name, (files[name],)) for name in names]

    def find_predictions(self, method: ConfigEntry, missing: MissingPolicy) -> PredictionFiles:
        names = [sample.name for sample in self.samples]
        return self.pair_files(*_find_video_files(resolve_method_path(method), names))

    def read_ground_truth(self, samples: Sequence[Sample]) -> BddGroundTruth:
        images, frame_numbers = [], []
        for sample_index, sample in enumerate(samples):
            frames = _read_frames(file := sample.files[0])
            if not frames:
                raise InputError(file, "", "has no frames")
            images += [(file, sample_index, rank, frame) for rank, frame in enumerate(frames)]
            frame_numbers.append([frame.number for frame in frames])
        annotations, labels = self._build_detections(images)
        is_crowd = np.array([label.is_crowd for label in labels], bool)
        is_region = (annotations.class_indices == _DISTRACTOR) | is_crowd
        return BddGroundTruth(
            samples=samples,
            detections=annotations.filter_rows((annotations.class_indices >= 0) & ~is_crowd),
            frame_counts=np.array([len(numbers) for numbers in frame_numbers]),
            similarity=BOX_SIMILARITIES[self.options["similarity"]],
            dense_class_count=self.dense_class_count,
            needs_id_check=self.requires_unique_ids,
            ignore_regions=annotations.filter_rows(is_region),
            frame_numbers=frame_numbers,
        )

    def read_prediction(
        self, files: PredictionFiles, ground_truth: BddGroundTruth, executor: Executor
    ) -> Prediction:
        images = []
        for sample_index, sample_files in enumerate(files.sample_files):
            for file in sample_files:
                frames = _read_frames(file)
                ranked_frames = _rank_frames(frames, ground_truth.frame_numbers[sample_index], file)
                images += [(file, sample_index, rank, frame) for rank, frame in ranked_frames]
        detections, _ = self._build_detections(images)
        row_counts = detections.count_by_sample(len(ground_truth.samples))
        detections = replace(detections, shapes=files.options.convert_shapes(detections.shapes))
        detections = detections.filter_rows(detections.class_indices >= 0)
        is_excused = mark_boxes_in_regions(detections, ground_truth.ignore_regions, 0.5)
        notices = detect_empty_files(files, row_counts)
        notices |= detect_normalized_boxes(detections, ground_truth)
        return Prediction(detections, excused=is_excused, notices=notices)

    def _build_detections(self, images: Sequence[_Image]) -> tuple[Detections, list[_Label]]:
        labels = [*(frame.labels or ()) for *_, frame in images]
        label_counts = np.array([len(frame.labels or ()) for *_, frame in images], np.int64)

        def locate_row(row: int) -> SourceLocation:
            offsets = compute_offsets(label_counts)
            file, *_, frame = images[index := find_row_index(row, offsets)]
            location = f"frame {frame.number}, labels[{row - offsets[index]}]"
            return SourceLocation(file, location, frame.number, labels[row].id)

        codes = dict.fromkeys(_CLASSES, _UNSCORED) | dict.fromkeys(_DISTRACTORS, _DISTRACTOR)
        codes |= {name: index for index, name in enumerate(self.classes.names)}
        classes = np.array([codes.get(label.category, _UNKNOWN) for label in labels], np.int64)
        for row in np.flatnonzero(classes == _UNKNOWN)[:1].tolist():
            message = format_unknown_name("category", labels[row].category, codes)
            raise InputError(*locate_row(row)[:2], message)
        positions = np.array([(index, rank) for _, index, rank, _ in images], np.int64)
        samples, frames = positions.reshape(-1, 2).T.repeat(label_counts, axis=1)
        corners = [[*map(attrgetter(f"box2d.{key}"), labels)] for key in _Box.__struct_fields__]
        boxes = BoxShapes(np.array(corners, np.float64), has_side_lengths=False)
        track_ids = np.zeros(len(labels), np.int64)
        for _, rows in split_by_group(samples):
            track_ids[rows] = _factorize_track_ids(labels[rows[0] : rows[-1] + 1])
        return Detections(samples, frames, track_ids, classes, boxes, locate_row), labels


def _rank_frames(
    frames: Sequence[_Frame], gt_numbers: Sequence[int], file: InputFile
) -> Iterable[tuple[int, _Frame]]:
    """Pair predicted and ground-truth frames: in order if their counts agree, else by number."""
    if len(frames) == len(gt_numbers):
        return enumerate(frames)
    rank_by_number = {number: rank for rank, number in enumerate(gt_numbers)}
    for frame in frames:
        if frame.number not in rank_by_number:
            span = f"{len(gt_numbers)} frames run from {gt_numbers[0]} to {gt_numbers[-1]}"
            message = f"the ground truth has no such index: its {span}"
            raise InputError(file, f"frame {frame.number}", message)
    return [(rank_by_number[frame.number], frame) for frame in frames]


def _find_video_files(path: Path, names: Sequence[str] | None) -> tuple[object, _FilesByName]:
    """Find one file per video, or split a file with all videos into one slice per video."""
    if path.suffix.lower() != ".json" or not path.is_file():
        return find_files(path, ".json", names)
    file = InputFile(path)
    content = file.read()
    if _is_blank(content):
        return path, {}
    videos = [video.name for video in decode_json(content, list[_VideoReference], file)]
    return path, JsonSlice.split_by_video(file, content, videos)


def _read_frames(file: InputFile) -> list[_Frame]:
    """Return the frames of ``file`` by ascending number."""
    content = file.read()
    if _is_blank(content):
        return []
    try:
        frames: list[_Frame] = decode_json(content, list[_Frame], file)
    except InputError as error:
        _, location, message = error.args
        if not (match := re.fullmatch(r"\[(\d+)\]\.(labels.*)", location)):
            raise
        header = decode_json(content, list[_FrameHeader], file)[int(match[1])]
        raise InputError(file, f"frame {header.number}, {match[2]}", message) from None
    for index, frame in enumerate(frames):
        if frame.legacy_index is None and frame.frame_index is None:
            raise InputError(file, f"[{index}]", "needs the key `index` or `frameIndex`")
    frames.sort(key=lambda frame: frame.number)
    for previous, frame in pairwise(frames):
        if previous.number == frame.number:
            raise InputError(file, f"frame {frame.number}", "the index appears twice")
    return frames


def _factorize_track_ids(labels: Sequence[_Label]) -> IntArray:
    """Number the ids from 0. A string of digits equals its integer."""
    raw_ids = [label.id for label in labels]
    index_by_id: dict[object, int] = {}
    index_by_raw_id = {}
    for raw_id in dict.fromkeys(raw_ids):
        track_id = int(raw_id) if isinstance(raw_id, str) and _INTEGER.fullmatch(raw_id) else raw_id
        index_by_raw_id[raw_id] = index_by_id.setdefault(track_id, len(index_by_id))
    return np.array([index_by_raw_id[raw_id] for raw_id in raw_ids], np.int64)


def _is_blank(content: bytes) -> bool:
    return not content.removeprefix(codecs.BOM_UTF8).strip()
