"""YouTube-VIS (Yang, Fan and Xu, ICCV 2019), and datasets in its format such as OVIS."""

from collections.abc import Sequence
from copy import replace
from typing import Any, NamedTuple
lazy from concurrent.futures import Executor

import numpy as np
from msgspec import Struct

from ....utils.array_types import IntArray
from ....utils.config import ConfigEntry
from ....utils.datasets import Files, MissingPolicy, PredictionFiles, Sample
from ....utils.errors import InputError, format_count, format_truncated_list
from ....utils.io.json_columns import Identifier
from ....utils.io.json_reader import decode_json
from ...core.arrays import divide_or_default, find_indices
from ...core.average_precision import rank_within_groups
from ...core.shapes import MaskShapes
from ...parsers.rle_records import decode_rle_counts
from ..metrics.conventions import DENSE_MASKS, TRACK_CONFIDENCES
from ..metrics.mask_similarity import compute_mask_iou
from ..structures import Detections, GroundTruth, Prediction, ScoredTracks, SourceLocation
from .base import NO_DETECTIONS, Options, create_classes, resolve_method_path
from .file_search import find_json_file
from .masks import MAX_MASK_SIDE, count_empty_masks, create_error_factory, resolve_image_sizes
from .single_json import Category, Int32, JsonSlice, SingleJsonReader, index_unique_keys

_UNKNOWN_CATEGORY = "tracks of a category that the ground truth lacks are ignored: {count}"


class _Video(Struct, gc=False):
    id: Identifier
    file_names: list[str]


class _VideoReference(Struct, gc=False):
    video_id: Identifier


class _Rle(Struct, gc=False):
    size: tuple[Int32, Int32]
    counts: str | list[Any]


class _Track(Struct, gc=False):
    category_id: Int32
    segmentations: list[_Rle | list[Any] | None]


class _AnnotatedTrack(_Track, gc=False):
    iscrowd: bool | float = False
    areas: list[float | None] | None = None


class _PredictedTrack(_Track, gc=False):
    score: float


class _GroundTruthIndex(Struct):
    videos: list[_Video]
    categories: list[Category]
    annotations: list[_VideoReference]


class _Entry(NamedTuple):
    sample_index: int
    file: JsonSlice
    list_index: int
    track: Any


class YouTubeVis(SingleJsonReader):
    available_inputs = frozenset({TRACK_CONFIDENCES, DENSE_MASKS})
    prediction_option_names = ("pred_class_offset",)

    def configure_dataset(self, options: Options) -> None:
        file = self.file = find_json_file(self.path)
        content = file.read()
        header = decode_json(content, _GroundTruthIndex, file)
        for index, video in enumerate(header.videos):
            if not video.file_names:
                raise InputError(file, f"videos[{index}].file_names", "is empty")
        names = [video.file_names[0].partition("/")[0] for video in header.videos]
        indices = index_unique_keys(names, file, "videos")
        video_ids = index_unique_keys([video.id for video in header.videos], file, "videos", "id")
        self._name_by_id = dict(zip(video_ids, names, strict=True))
        self._known_ids = [category.id for category in header.categories]
        index_unique_keys(self._known_ids, file, "categories", "id")
        frame_counts = {name: len(header.videos[indices[name]].file_names) for name in names}
        self.set_videos(frame_counts, options.sequences)
        self.classes = create_classes(self.select_categories(header.categories, options.classes))
        video_names = [self._name_by_id.get(track.video_id) for track in header.annotations]
        if None in video_names:
            index = video_names.index(None)
            message = f"no video has the id {header.annotations[index].video_id!r}"
            raise InputError(file, f"annotations[{index}].video_id", message)
        self._annotations = JsonSlice.split_by_video(file, content, video_names, "annotations")

    def find_predictions(self, method: ConfigEntry, missing: MissingPolicy) -> PredictionFiles:
        file = find_json_file(resolve_method_path(method))
        content = file.read()
        video_ids = [track.video_id for track in decode_json(content, list[_VideoReference], file)]
        video_names = [self._name_by_id.get(video_id) for video_id in video_ids]
        slices = JsonSlice.split_by_video(file, content, video_names)
        files = [(slices.get(name) or JsonSlice(file.path, name),) for name, *_ in self.samples]
        unknown_ids = [repr(video_id) for video_id in video_ids if video_id not in self._name_by_id]
        notice = (
            f"ignoring {format_count(len(unknown_ids), 'track')} whose video_id the ground truth "
            f"lacks: {format_truncated_list(list(dict.fromkeys(unknown_ids)))}"
        )
        notices = [notice] if unknown_ids else []
        return PredictionFiles(location=file, sample_files=files, notices=notices)

    def read_ground_truth(self, samples: Sequence[Sample]) -> GroundTruth:
        frame_counts = self.get_frame_counts(samples)
        files = [(file,) if (file := self._annotations.get(name)) else () for name, *_ in samples]
        entries = _decode_entries(files, _AnnotatedTrack)
        for _, file, index, track in entries:
            if track.category_id not in self._known_ids:
                message = f"no category has the id {track.category_id}"
                raise InputError(file, f"annotations[{index}].category_id", message)
        tracks = self._build_tracks(entries, frame_counts)
        image_sizes = resolve_image_sizes(tracks.detections, None, len(samples))
        for index, (*_, track) in enumerate(entries):
            tracks.is_ignored[index] = bool(track.iscrowd)
            if track.areas is not None:
                tracks.mean_areas[index] = np.mean([area for area in track.areas if area] or [0])
        tracks = tracks.filter_tracks(tracks.class_indices >= 0)
        return GroundTruth(
            samples=samples,
            detections=_renumber_tracks(tracks),
            frame_counts=frame_counts,
            similarity=compute_mask_iou,
            dense_class_count=self.dense_class_count,
            tracks=tracks,
            image_sizes=image_sizes,
            notices=count_empty_masks(tracks.detections, len(samples)),
        )

    def read_prediction(
        self, files: PredictionFiles, ground_truth: GroundTruth, executor: Executor
    ) -> Prediction:
        sample_count = len(ground_truth.samples)
        entries = _decode_entries(files.sample_files, _PredictedTrack)
        for entry in entries:
            entry.track.category_id += files.options.pred_class_offset
        tracks = self._build_tracks(entries, ground_truth.frame_counts)
        resolve_image_sizes(tracks.detections, ground_truth.image_sizes, sample_count)
        tracks.confidences[:] = [entry.track.score for entry in entries]
        is_unknown = find_indices(self._known_ids, _get_category_ids(entries)) < 0
        unknown_counts = np.bincount(tracks.sample_indices[is_unknown], minlength=sample_count)
        is_covered = np.bincount(tracks.sample_indices, minlength=sample_count) > 0
        tracks = tracks.filter_tracks(tracks.class_indices >= 0)
        notices = {NO_DETECTIONS: ~is_covered, _UNKNOWN_CATEGORY: unknown_counts}
        notices |= count_empty_masks(tracks.detections, sample_count)
        detections = _renumber_tracks(tracks)
        return Prediction(detections, tracks=tracks, is_covered=is_covered, notices=notices)

    def _build_tracks(self, entries: Sequence[_Entry], frame_counts: IntArray) -> ScoredTracks:
        """Return one track per entry, even for an entry without masks."""
        rles, track_indices, frames = [], [], []
        for track_index, (sample_index, file, list_index, track) in enumerate(entries):
            location = f"{file.list_key}[{list_index}].segmentations"
            if len(track.segmentations) != frame_counts[sample_index]:
                expected = format_count(frame_counts[sample_index], "frame")
                message = f"has {len(track.segmentations)} entries, but the video has {expected}"
                raise InputError(file, location, message)
            for frame, rle in enumerate(track.segmentations):
                if isinstance(rle, list):
                    message = "is a polygon, expected an RLE or null"
                    raise InputError(file, f"{location}[{frame}]", message)
                if rle is not None:
                    rles.append(rle)
                    track_indices.append(track_index)
                    frames.append(frame)

        def locate_row(row: int) -> SourceLocation:
            _, file, list_index, _ = entries[track_indices[row]]
            location = f"{file.list_key}[{list_index}].segmentations[{frames[row]}]"
            return SourceLocation(file, location, frames[row], list_index)

        counts, sizes = [rle.counts for rle in rles], [rle.size for rle in rles]
        masks = decode_rle_counts(counts, sizes, create_error_factory(locate_row), MAX_MASK_SIDE)
        samples = np.array([entry.sample_index for entry in entries], np.int64)
        classes = find_indices(self.class_ids, _get_category_ids(entries))
        ids, row_frames = np.array([track_indices, frames], np.int64)
        shapes = MaskShapes.from_masks(masks)
        detections = Detections(samples[ids], row_frames, ids, classes[ids], shapes, locate_row)
        volumes = np.bincount(ids, masks.areas, len(entries))
        mean_areas = divide_or_default(volumes, np.bincount(ids, masks.areas > 0, len(entries)), 0)
        confidences, is_ignored = np.zeros(len(entries)), np.zeros(len(entries), bool)
        return ScoredTracks(detections, samples, classes, mean_areas, confidences, is_ignored)


def _decode_entries(sample_files: Sequence[Files], schema: type[_Track]) -> list[_Entry]:
    return [
        _Entry(sample_index, file, list_index, track)
        for sample_index, files in enumerate(sample_files)
        for file in files
        if isinstance(file, JsonSlice)
        for list_index, track in zip(file.entry_indices, file.decode_entries(schema), strict=True)
    ]


def _get_category_ids(entries: Sequence[_Entry]) -> IntArray:
    return np.array([entry.track.category_id for entry in entries], np.int64)


def _renumber_tracks(tracks: ScoredTracks) -> Detections:
    """Return the masks, with ids that count from 0 in each video, whatever its batch."""
    track_ids = rank_within_groups(tracks.sample_indices)[tracks.detections.track_ids]
    return replace(tracks.detections, track_ids=track_ids)
