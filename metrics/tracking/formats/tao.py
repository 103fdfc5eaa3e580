"""TAO (Dave et al., ECCV 2020) and its open-world variant TAO-OW (Liu et al., CVPR 2022)."""

from collections.abc import Mapping, Sequence
from copy import replace
from functools import partial
from typing import ClassVar, Literal, NamedTuple
lazy from concurrent.futures import Executor

import numpy as np
from msgspec import Raw, Struct

from ....utils.array_types import AnyArray, BoolArray, IntArray
from ....utils.config import ConfigEntry
from ....utils.datasets import MissingPolicy, PredictionFiles, Sample
from ....utils.errors import InputError
from ....utils.io.json_columns import Field, Identifier, convert_ids, read_columns
from ....utils.io.json_reader import decode_json
from ...core.arrays import factorize_labels, find_indices
from ...core.average_precision import rank_within_groups
from ...core.shapes import BoxShapes
from ..diagnostics import BOX_OPTIONS
from ..metrics.box_similarity import BOX_SIMILARITIES
from ..structures import Detections, Prediction, SourceLocation, check_unique_ids
from . import federated
from .base import resolve_method_path
from .federated import FederatedGroundTruth, FederatedOptions
from .file_search import find_json_file
from .single_json import Category, Int32, index_unique_keys

_create_id_field = partial(Field, identifier=True)
_IMAGE_FIELDS = (*map(_create_id_field, ("id", "video_id")), Field("frame_index"))
_BOX_FIELDS = (*map(_create_id_field, ("image_id", "track_id", "category_id")), Field("bbox", 4))
_MIN_BYTES_FOR_EXECUTOR = 32 << 20  # A smaller file decodes faster than processes start.


class OpenWorldOptions(FederatedOptions, kw_only=True):
    subset: Literal["all", "known", "unknown", "distractor"] = "all"


class _Video(federated.CategoryLists, gc=False):
    id: Identifier
    name: str


class _MergedCategory(Struct, gc=False):
    id: Int32


class _Category(Category, gc=False):
    merged: list[_MergedCategory] | None = None


class _GroundTruthFile(Struct):
    videos: list[_Video]
    images: Raw
    categories: list[_Category]
    annotations: Raw


class _Images(NamedTuple):
    ids: AnyArray
    video_indices: IntArray
    frames: IntArray  # the rank of ``frame_numbers`` within the video
    frame_numbers: AnyArray


class Tao(federated.FederatedReader):
    options_type: ClassVar[type[FederatedOptions]] = FederatedOptions
    prediction_option_names: Sequence[str] = (*BOX_OPTIONS, "pred_class_offset")

    def configure_dataset(self, options: FederatedOptions) -> None:
        similarity_name = self.select_similarity(("iou", "giou"), options.similarity)
        self.similarity = BOX_SIMILARITIES[similarity_name]
        if isinstance(options, OpenWorldOptions):
            self.options["subset"] = options.subset
        file = self.file = find_json_file(self.path)
        content = decode_json(file.read(), _GroundTruthFile, file)
        self._videos: list[_Video] = content.videos
        names = [video.name.replace("/", "-") for video in self._videos]
        self._index_by_name = index_unique_keys(names, file, "videos")
        video_ids = index_unique_keys([video.id for video in self._videos], file, "videos", "id")
        self._video_ids = convert_ids(list(video_ids))
        self._images = self._read_images(bytes(content.images), f"{file}: images")
        frame_counts = np.bincount(self._images.video_indices, minlength=len(names))
        self.set_videos(dict(zip(names, frame_counts, strict=True)), options.sequences)
        source = f"{file}: annotations"
        columns = read_columns(bytes(content.annotations), _BOX_FIELDS, source)
        self._annotations = self._build_detections(columns, source)
        boxes, _ = self._select_videos(self._annotations, self.samples)
        _, first_rows = federated.group_within_samples(boxes.sample_indices, boxes.track_ids)
        self.merged_ids = {old.id: new.id for new in content.categories for old in new.merged or ()}
        self.set_classes(content.categories, boxes.class_indices[first_rows], options)

    def find_predictions(self, method: ConfigEntry, missing: MissingPolicy) -> PredictionFiles:
        file = find_json_file(resolve_method_path(method))
        return PredictionFiles(location=file, sample_files=[(file,)] * len(self.samples))

    def split_batches(self) -> list[range]:
        return [range(len(self.samples))]

    def read_ground_truth(self, samples: Sequence[Sample]) -> FederatedGroundTruth:
        boxes, _ = self._select_videos(self._annotations, samples)
        is_in_subset = federated.mark_subset(boxes.class_indices, self.options.get("subset", "all"))
        videos = [self._videos[self._index_by_name[sample.name]] for sample in samples]
        return self.build_ground_truth(boxes.filter_rows(is_in_subset), samples, videos)

    def read_prediction(
        self, files: PredictionFiles, ground_truth: FederatedGroundTruth, executor: Executor
    ) -> Prediction:
        (file,) = files.sample_files[0]
        video_field = Field("video_id", default=np.nan, identifier=self._video_ids.dtype == object)
        fields = [*_BOX_FIELDS, Field("score"), video_field]
        is_parallel = file.get_size() >= _MIN_BYTES_FOR_EXECUTOR
        columns = read_columns(file.open_bytes(), fields, file, executor if is_parallel else None)
        boxes = self._build_detections(columns, file)
        video_ids, expected_ids = columns["video_id"], self._video_ids[boxes.sample_indices]
        is_present = video_ids == video_ids  # NaN marks an absent key.
        for row in np.flatnonzero(is_present & (video_ids != expected_ids))[:1]:
            message = f"expected {expected_ids[row]}, the video of image {columns['image_id'][row]}"
            raise InputError(file, f"[{row}].video_id", message)
        boxes, is_selected = self._select_videos(boxes, ground_truth.samples)
        classes = boxes.class_indices + files.options.pred_class_offset
        shapes = files.options.convert_shapes(boxes.shapes)
        detections = replace(boxes, class_indices=classes, shapes=shapes)
        return self.build_prediction(detections, columns["score"][is_selected], ground_truth)

    def _read_images(self, content: bytes, source: str) -> _Images:
        ids, video_ids, frame_numbers = read_columns(content, _IMAGE_FIELDS, source).values()
        for row in np.flatnonzero(find_indices(ids, ids) != np.arange(len(ids)))[:1]:
            raise InputError(source, f"[{row}]", f"two images have the id {ids[row]}")
        video_indices = find_indices(self._video_ids, video_ids)
        for row in np.flatnonzero(video_indices < 0)[:1]:
            raise InputError(source, f"[{row}].video_id", f"no video has the id {video_ids[row]}")
        order, frames = np.lexsort([frame_numbers, video_indices]), np.empty_like(video_indices)
        frames[order] = rank_within_groups(video_indices[order])
        return _Images(ids, video_indices, frames, frame_numbers)

    def _build_detections(self, columns: Mapping[str, AnyArray], source: object) -> Detections:
        """Validate the boxes of all videos. A sample index is the video's index in the file."""
        image_ids, track_ids, category_ids = (columns[field.name] for field in _BOX_FIELDS[:3])
        image_indices = find_indices(self._images.ids, image_ids)
        for row in np.flatnonzero(image_indices < 0)[:1]:
            message = f"the ground truth has no image with the id {image_ids.item(row)!r}"
            raise InputError(source, f"[{row}].image_id", message)
        for index, category_id in enumerate(category_ids) if category_ids.dtype == object else ():
            if type(category_id) is not int or abs(category_id) >= 2**63:
                message = f"is {category_id!r:.40}, expected a 64-bit integer"
                raise InputError(source, f"[{index}].category_id", message)
        locate_row = partial(self._locate_row, source, image_indices, track_ids)
        if track_ids.dtype == object:
            track_ids = find_indices(track_ids, track_ids)
        if self.requires_unique_ids:
            check_unique_ids(image_indices, factorize_labels(track_ids)[0], locate_row)
        videos = self._images.video_indices[image_indices]
        frames = self._images.frames[image_indices]
        shapes = BoxShapes(columns["bbox"].T, has_side_lengths=True)
        return Detections(videos, frames, track_ids, category_ids, shapes, locate_row)

    def _locate_row(
        self, source: object, image_indices: IntArray, track_ids: AnyArray, row: int
    ) -> SourceLocation:
        image = image_indices[row]
        frame = f"{self._images.frame_numbers[image]:.15g}, image {self._images.ids[image]}"
        return SourceLocation(source, f"[{row}]", frame, track_ids[row])

    def _select_videos(
        self, boxes: Detections, samples: Sequence[Sample]
    ) -> tuple[Detections, BoolArray]:
        """Return the boxes of ``samples``, and a mask of their rows in ``boxes``."""
        video_indices = [self._index_by_name[sample.name] for sample in samples]
        indices = find_indices(video_indices, np.arange(len(self._videos)))[boxes.sample_indices]
        return replace(boxes, sample_indices=indices).filter_rows(indices >= 0), indices >= 0


class TaoOpenWorld(Tao):
    options_type = OpenWorldOptions
    prediction_option_names = BOX_OPTIONS
    is_open_world = True
