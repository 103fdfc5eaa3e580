"""BURST (Athar et al., WACV 2023)."""

import re
from collections.abc import Iterator, Mapping, Sequence
from copy import replace
from pathlib import PurePosixPath
from typing import Any, Literal, NamedTuple
lazy from concurrent.futures import Executor

import numpy as np
from msgspec import Struct

from ....utils.config import ConfigEntry
from ....utils.datasets import ClassGroup, MissingPolicy, PredictionFiles, Sample
from ....utils.errors import InputError, format_count
from ....utils.io.json_reader import decode_json
from ...core.arrays import find_indices
from ...core.average_precision import rank_within_groups
from ...core.shapes import MaskShapes
from ...parsers.rle_records import decode_rle_counts
from ..metrics.mask_similarity import compute_bounding_box_iou, compute_mask_iou
from ..structures import Detections, Prediction, SourceLocation
from . import federated
from .base import create_classes, detect_empty_files, resolve_method_path
from .federated import FederatedGroundTruth, load_tao_classes, mark_subset
from .file_search import find_json_file
from .masks import MAX_MASK_SIDE, count_empty_masks, create_error_factory
from .single_json import Category, Int32, JsonSlice, index_unique_keys

_MISSING_FRAMES = "annotated frames that the prediction lacks are scored as empty: {count}"


class BurstOptions(federated.FederatedOptions, kw_only=True):
    mode: Literal["class_guided", "exemplar_guided", "open_world"] = "class_guided"
    subset: Literal["all", "known", "unknown"] | None = None


class _Mask(Struct, gc=False):
    rle: str


class _PredictedMask(_Mask, gc=False):
    score: float = 1.0
    category_id: Any = None


class _Video(federated.CategoryLists, gc=False):
    dataset: str
    seq_name: str
    height: Int32
    width: Int32
    annotated_image_paths: list[str]
    segmentations: list[dict[str, _Mask]]
    track_category_ids: dict[str, Int32]


class _GroundTruthFile(Struct):
    split: str
    categories: list[Category]
    sequences: list[_Video]


class _VideoName(Struct, gc=False):
    dataset: str
    seq_name: str


class _PredictionIndex(Struct):
    sequences: list[_VideoName]
    split: str | None = None


class _PredictedVideo(Struct, gc=False):
    annotated_image_paths: list[str]
    segmentations: list[dict[str, _PredictedMask]]
    track_category_ids: dict[str, Any] = {}


class _Row(NamedTuple):
    sample_index: int
    frame: int
    track_id: str
    category_id: int
    mask: Any
    source: object
    image_path: str


class Burst(federated.FederatedReader):
    options_type = BurstOptions

    @classmethod
    def get_default_metrics(cls, config: ConfigEntry) -> Sequence[str]:
        return ("hota",) if config.fields.get("mode") == "open_world" else ("hota", "trackmap")

    def configure_dataset(self, options: BurstOptions) -> None:
        self._configure_mode(options)
        file = self.file = find_json_file(self.path, preferred_stem="all_classes")
        content = decode_json(file.read(), _GroundTruthFile, file)
        self._split: str = content.split
        names = index_unique_keys(map(self._get_name, content.sequences), file, "sequences")
        videos: Mapping[str, _Video] = dict(zip(names, content.sequences, strict=True))
        frame_counts = {name: len(video.segmentations) for name, video in videos.items()}
        self.set_videos(frame_counts, options.sequences)
        self._videos = {sample.name: videos[sample.name] for sample in self.samples}
        self._frames = {name: self._number_frames(name) for name in self._videos}
        self._track_categories = {name: self._select_tracks(name) for name in self._videos}
        category_ids = [*tracks.values() for tracks in self._track_categories.values()]
        distractors = load_tao_classes()["distractor"]
        categories = [category for category in content.categories if category.id not in distractors]
        self.merged_ids = {float(old): new for old, new in load_tao_classes()["merged"].items()}
        self.set_classes(categories, np.array(category_ids, np.int64), options)
        if not self.is_open_world:
            self.known_ids += distractors
            is_common = mark_subset(np.array(self.class_ids, np.int64), "known")
            common = ClassGroup("common", np.flatnonzero(is_common).tolist(), "macro")
            uncommon = ClassGroup("uncommon", np.flatnonzero(~is_common).tolist(), "macro")
            self.classes = create_classes(self.classes.names, [common, uncommon])

    def find_predictions(self, method: ConfigEntry, missing: MissingPolicy) -> PredictionFiles:
        file = find_json_file(resolve_method_path(method))
        content = file.read()
        index = decode_json(content, _PredictionIndex, file)
        if index.split not in (None, self._split):
            message = f"is {index.split!r}, but the ground truth's is {self._split!r}"
            raise InputError(file, "split", message)
        names = index_unique_keys(map(self._get_name, index.sequences), file, "sequences")
        slices = JsonSlice.split_by_video(file, content, list(names), "sequences")
        return self.pair_files(file, slices)

    def read_ground_truth(self, samples: Sequence[Sample]) -> FederatedGroundTruth:
        videos = [self._videos[sample.name] for sample in samples]
        rows = []
        for index, (sample, video) in enumerate(zip(samples, videos, strict=True)):
            categories, frames = self._track_categories[sample.name], self._frames[sample.name]
            source = self._describe_video(sample.name)
            for path, masks in zip(video.annotated_image_paths, video.segmentations, strict=True):
                rows += [
                    _Row(index, frames[path], track_id, categories[track_id], mask, source, path)
                    for track_id, mask in masks.items()
                    if track_id in categories
                ]
        ground_truth = self.build_ground_truth(_build_detections(rows, videos), samples, videos)
        image_sizes = np.array([(video.height, video.width) for video in videos], np.int64)
        notices = count_empty_masks(ground_truth.detections, len(samples))
        return replace(ground_truth, image_sizes=image_sizes, notices=notices)

    def read_prediction(
        self, files: PredictionFiles, ground_truth: FederatedGroundTruth, executor: Executor
    ) -> Prediction:
        names = [sample.name for sample in ground_truth.samples]
        rows: list[_Row] = []
        missing_counts = np.zeros(len(names), np.int64)
        for index, (name, sample_files) in enumerate(zip(names, files.sample_files, strict=True)):
            for file in sample_files:
                assert isinstance(file, JsonSlice)
                (video,) = file.decode_entries(_PredictedVideo)
                _check_image_paths(video, file)
                missing_counts[index] = len(self._frames[name].keys() - video.annotated_image_paths)
                rows += self._iter_predicted_rows(index, name, video, file)
        detections = _build_detections(rows, [self._videos[name] for name in names])
        confidences = np.array([row.mask.score for row in rows], np.float64)
        prediction = self.build_prediction(detections, confidences, ground_truth)
        notices = {**prediction.notices, _MISSING_FRAMES: missing_counts}
        notices |= count_empty_masks(detections, len(names))
        notices |= detect_empty_files(files, detections.count_by_sample(len(names)))
        return replace(prediction, is_covered=None, notices=notices)

    def _configure_mode(self, options: BurstOptions) -> None:
        self.is_open_world = options.mode == "open_world"
        self.is_exemplar_guided = options.mode == "exemplar_guided"
        if options.subset and not self.is_open_world:
            raise self.config.create_error("applies only to the mode open_world", "subset")
        self.headline_classes = () if self.is_open_world else ("common", "uncommon")
        uses_boxes = self.select_similarity(("box", "mask"), options.similarity) == "box"
        self.similarity = compute_bounding_box_iou if uses_boxes else compute_mask_iou
        self.options |= {"mode": options.mode, "subset": options.subset or "all"}

    def _get_name(self, video: _Video | _VideoName) -> str:
        return f"{self._split}-{video.dataset}-{video.seq_name}".replace("/", "-")

    def _describe_video(self, name: str) -> str:
        return f"{self.file} (video {name})"

    def _number_frames(self, name: str) -> Mapping[str, int]:
        """Return the frame of each image path, ordered by the last number in its file name."""
        video, source = self._videos[name], self._describe_video(name)
        _check_image_paths(video, source)

        def parse_frame_number(path: str) -> int:
            if not (numbers := re.findall("[0-9]{1,99}", PurePosixPath(path).stem)):
                raise InputError(source, "annotated_image_paths", f"{path!r} has no frame number")
            return int(numbers[-1])

        paths = sorted(video.annotated_image_paths, key=parse_frame_number)
        return {path: frame for frame, path in enumerate(paths)}

    def _select_tracks(self, name: str) -> dict[str, int]:
        """Return the category id of each ground-truth track of the subset that has a mask."""
        video = self._videos[name]
        track_ids = list(dict.fromkeys([*masks for masks in video.segmentations]))
        for track_id in track_ids:
            if track_id not in video.track_category_ids:
                source = self._describe_video(name)
                raise InputError(source, "track_category_ids", f"lacks the id {track_id}")
        ids = np.array([video.track_category_ids[track_id] for track_id in track_ids], np.int64)
        is_scored = mark_subset(ids, self.options["subset"]) & ~mark_subset(ids, "distractor")
        return {track_ids[index]: ids.item(index) for index in np.flatnonzero(is_scored)}

    def _iter_predicted_rows(
        self, sample_index: int, name: str, video: _PredictedVideo, file: JsonSlice
    ) -> Iterator[_Row]:
        frames = self._frames[name]
        for path, masks in zip(video.annotated_image_paths, video.segmentations, strict=True):
            for track_id, mask in masks.items() if path in frames else ():
                category_id: Any = 0
                if self.is_exemplar_guided:
                    if track_id not in self._videos[name].track_category_ids:
                        message = f"no ground-truth track has the id {track_id}"
                        raise InputError(file, f"frame {path}", message)
                    if (category_id := self._track_categories[name].get(track_id)) is None:
                        continue
                elif not self.is_open_world:
                    if (category_id := mask.category_id) is None:
                        category_id = video.track_category_ids.get(track_id)
                    is_integer = type(category_id) in (int, float) and not category_id % 1
                    if not is_integer or abs(category_id) > 2**53:
                        message = "needs an integer in `track_category_ids` or as `category_id`"
                        raise InputError(file, f"frame {path}", f"id {track_id} {message}")
                yield _Row(sample_index, frames[path], track_id, category_id, mask, file, path)


def _check_image_paths(video: _Video | _PredictedVideo, source: object) -> None:
    paths = video.annotated_image_paths
    index_unique_keys(paths, source, "frames", "path")
    if len(video.segmentations) != len(paths):
        message = f"has {len(video.segmentations)} entries for {format_count(len(paths), 'path')}"
        raise InputError(source, "segmentations", message)


def _build_detections(rows: Sequence[_Row], videos: Sequence[_Video]) -> Detections:
    def locate_row(index: int) -> SourceLocation:
        row = rows[index]
        return SourceLocation(row.source, "segmentations", row.image_path, row.track_id)

    integer_rows = [(row.sample_index, row.frame, row.category_id) for row in rows]
    sample_indices, frames, category_ids = np.array(integer_rows, np.int64).reshape(-1, 3).T
    ids = [row.track_id for row in rows]
    id_ranks = find_indices(np.array(sorted(set(ids)), object), np.array(ids, object))
    tracks, first_rows = federated.group_within_samples(sample_indices, id_ranks)
    track_ids = rank_within_groups(sample_indices[first_rows])[tracks]
    sizes = np.array([(video.height, video.width) for video in videos])[sample_indices]
    counts = [row.mask.rle for row in rows]
    masks = decode_rle_counts(counts, sizes, create_error_factory(locate_row), MAX_MASK_SIDE)
    shapes = MaskShapes.from_masks(masks)
    return Detections(sample_indices, frames, track_ids, category_ids, shapes, locate_row)
