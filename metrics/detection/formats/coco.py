"""COCO's JSON files: the ground truth, and results, which also apply to YOLO and VOC datasets."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, partial
from operator import attrgetter
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple, cast
lazy from concurrent.futures import Executor

import msgspec
import numpy as np

from ....utils.array_types import AnyArray, BoolArray, FloatArray, IntArray
from ....utils.config import ConfigEntry
from ....utils.datasets import MissingPolicy, Sample
from ....utils.errors import InputError, format_count
from ....utils.io import json_columns
from ....utils.io.files import InputFile, LazyFileBytes
from ....utils.io.json_columns import ChunkedList, Columns, Content, convert_ids, pack_floats
from ....utils.io.json_reader import decode_json
from ...core.geometry import AnyMasks
from ...parsers import coco_records
from ...parsers.coco_records import UNKNOWN_ID, IdIndex, Segmentation, format_id, map_ids
from ..structures import NO_CLASS, Annotations, DetectionFiles, Detections, Prediction
from .base import EXCLUDED_IMAGE, DetectionReader, ResultParser
from .options import CocoOptions
lazy from ...core.masks import Masks
lazy from ...core.packed_masks import PackedMasks
lazy from ...core.rle import RleError
lazy from ...parsers.coco_masks import compute_tight_boxes, decode_segmentations
lazy from ...parsers.rle_records import check_rle_sizes

_BOX_DECODER = msgspec.json.Decoder(list[coco_records.RequiredBoxResult])


class _Results(NamedTuple):
    """``columns`` is from ``_extract_columns``, where a missing box is NaN. Decoded masks add
    ``mask_box`` and ``mask_area``, with one row for each missing box."""

    columns: Columns
    masks: AnyMasks | None = None


class CocoReader(DetectionReader[CocoOptions]):
    available_inputs = frozenset({"geometry", "crowd flags"})
    default_metrics = ("coco",)
    options_type = CocoOptions
    result_formats = ("coco", "yolo", "voc")
    image_ids: IdIndex
    class_ids: IdIndex
    image_sizes: FloatArray

    @classmethod
    def prefetch_predictions(
        cls, config: ConfigEntry, method: ConfigEntry, executor: Executor
    ) -> object:
        with suppress(InputError):  # find_predictions reports it.
            file = InputFile(method.resolve_path(str(method.fields.get("path"))))
            if file.path.endswith(".json") and file.is_large():
                has_masks = config.fields.get("iou_type") == "segm"
                return _submit_chunks(file.open_bytes(), has_masks, executor)
        return None

    def read_annotations(self, path: Path) -> tuple[list[Sample], Annotations]:
        file, self.has_masks = InputFile(path), self.options.iou_type == "segm"
        gt_type: Any = coco_records.MaskAnnotation if self.has_masks else coco_records.BoxAnnotation
        content = decode_json(file.read(), coco_records.AnnotationFile[gt_type], file)
        if not content.images:
            raise InputError(file, "images", "is empty, so the ground truth has no images")
        self.image_ids = IdIndex([image.id for image in content.images], file, "images")
        self.class_ids = IdIndex([item.id for item in content.categories], file, "categories")
        images = [content.images[index] for index in self.image_ids.record_indices]
        self._file_names = [image.file_name for image in images]
        self.image_sizes = np.array(
            [(_parse_length(image.width), _parse_length(image.height)) for image in images]
        )
        names = [str(content.categories[index].name) for index in self.class_ids.record_indices]
        name_counts = Counter(names)
        self.class_names = [
            name if name_counts[name] == 1 else f"{name}#{class_id}"
            for name, class_id in zip(names, self.class_ids.ids, strict=True)
        ]
        self.notices = _check_annotation_ids(content.annotations)
        annotations = self._convert_annotations(content.annotations, file)
        files = (file,)
        return [Sample(str(image_id), files) for image_id in self.image_ids.ids], annotations

    @cached_property
    def sample_index_by_stem(self) -> dict[str, int]:
        index_by_stem: dict[str, int] = {}
        for index, sample in enumerate(self.dataset.samples):
            file_name = self._file_names[index]
            stem = PureWindowsPath(file_name).stem if isinstance(file_name, str) else sample.name
            if index_by_stem.setdefault(stem, index) != index:
                message = f"two have the stem {stem!r}, so only COCO results can distinguish them"
                raise InputError(sample.files[0], "images", message)
        return index_by_stem

    def list_image_file_names(self, sample_index: int) -> list[str]:
        if isinstance(file_name := self._file_names[sample_index], str):
            return [file_name.replace("\\", "/")]
        return super().list_image_file_names(sample_index)

    def _convert_annotations(self, records: Sequence[Any], file: InputFile) -> Annotations:
        def create_error(key: str, index: int, message: str) -> InputError:
            return InputError(file, f"annotations[{index}].{key}", message)

        def find_ids(key: str, known: IdIndex, list_name: str) -> IntArray:
            ids = convert_ids(list(map(attrgetter(key), records)))
            indices = known.find_indices(ids)
            for index in np.flatnonzero(indices == UNKNOWN_ID)[:1].tolist():
                message = f"{format_id(ids[index])} is not listed in `{list_name}`"
                raise create_error(key, index, message + known.describe_type_mismatch(ids[index]))
            return indices

        sample_indices = find_ids("image_id", self.image_ids, "images")
        class_indices = find_ids("category_id", self.class_ids, "categories")
        crowd_flags = np.array([record.iscrowd for record in records], float)
        for index in np.flatnonzero((crowd_flags != 0) & (crowd_flags != 1))[:1].tolist():
            raise create_error("iscrowd", index, f"is {crowd_flags[index]:g}, expected 0 or 1")
        masks = None
        if self.has_masks:
            values = [record.segmentation for record in records]
            sizes = self.image_sizes[sample_indices]
            masks = decode_segmentations(values, sizes, partial(create_error, "segmentation"))
            boxes, default_areas = compute_tight_boxes(masks), masks.areas.astype(float)
        else:
            boxes = coco_records.stack_rows([record.bbox for record in records], 4)
            default_areas = boxes[:, 2] * boxes[:, 3]
        areas = np.array([record.area for record in records], float)
        areas = np.where(np.isnan(areas), default_areas, areas)
        is_crowd = crowd_flags == 1
        return Annotations(sample_indices, class_indices, boxes, is_crowd, areas=areas, masks=masks)


class CocoResultParser(ResultParser[_Results]):
    def find_files(self, path: Path, missing: MissingPolicy) -> DetectionFiles:
        if self.reader.image_sizes is None:
            raise InputError(path, "", "has boxes in pixels, so the dataset needs `image_size`")
        self.check_class_order(self.files.class_names)
        return super().find_files(path, missing)

    def decode_files(self, sample_indices: IntArray, executor: Executor) -> _Results:
        content = self.files.sample_files[0][0].open_bytes()
        pending = self.files.prefetched
        version = content.version if isinstance(content, LazyFileBytes) else None
        if pending is None or pending.content.version != version:
            pending = _submit_chunks(content, self.reader.has_masks, executor)
        chunks = pending.collect_chunks()
        if chunks is None or None in chunks:
            return self._decode_any_records(content[:])
        columns = json_columns.concatenate_columns([chunk.columns for chunk in chunks])
        columns["sample_index"] = self._find_images(columns.pop("image_id"))
        if not self.reader.has_masks:
            return _Results(columns)
        masks = PackedMasks.concatenate([chunk.masks for chunk in chunks])
        image_shapes = self.get_image_sizes(columns["sample_index"], np.nan)[:, ::-1]
        check_rle_sizes(masks.sizes, image_shapes, partial(self._create_error, "segmentation"))
        return _Results(columns, masks)

    def build_prediction(self, decoded: _Results) -> Prediction:
        columns, areas = decoded.columns, None
        sample_indices, category_ids = columns["sample_index"], columns["category_id"]
        class_indices, known_ids = self._find_classes(self.options.shift_class_ids(category_ids))
        boxes = self.options.convert_boxes(columns["bbox"], "xywh", "xywh")
        if self.options.pred_normalized:
            boxes = self.scale_to_pixels(boxes, sample_indices, partial(self._create_error, "bbox"))
        if "mask_box" in columns:
            # As in pycocotools, a mask determines the area only if its result has no box.
            has_no_box, boxes = np.isnan(columns["bbox"][:, 0]), boxes.copy()
            areas = boxes[:, 2] * boxes[:, 3]
            boxes[has_no_box], areas[has_no_box] = columns["mask_box"], columns["mask_area"]
        boxes = self.convert_to_gt_format(boxes, "xywh")
        detections = Detections(
            sample_indices, class_indices, boxes, columns["score"], areas=areas, masks=decoded.masks
        )

        def create_error(row: int, message: str) -> InputError:
            class_id, listed_ids = category_ids[row], self.reader.class_ids
            hint = listed_ids.describe_type_mismatch(class_id) if listed_ids else ""
            return self._create_error("category_id", row, f"{format_id(class_id)}{hint} {message}")

        return self.filter_detections(detections, create_error, known_ids)

    def _decode_any_records(self, content: bytes) -> _Results:
        """Decode results with polygons, list RLEs or missing boxes, and locate any error."""
        has_masks = self.reader.has_masks
        record_type: Any = coco_records.MaskResult if has_masks else coco_records.BoxResult
        records = decode_json(content, list[record_type], self.files.location)
        for row, record in enumerate(records):
            record.bbox = record.bbox or coco_records.MISSING_BOX
            if len(record.bbox) != 4:
                raise self._create_error("bbox", row, f"has {len(record.bbox)} numbers, expected 4")
        columns = json_columns.concatenate_columns([_extract_columns(records)])
        sample_indices = columns["sample_index"] = self._find_images(columns.pop("image_id"))
        has_no_box = np.isnan(columns["bbox"][:, 0])
        if has_masks:
            rows, segmentations = np.arange(len(records)), [r.segmentation for r in records]
        else:
            rows = np.flatnonzero(has_no_box)
            segmentations = [self._decode_segmentation(records[row], row) for row in rows.tolist()]
        masks = decode_segmentations(
            segmentations,
            self.get_image_sizes(sample_indices[rows], np.nan),
            lambda index, message: self._create_error("segmentation", int(rows[index]), message),
        )
        columns |= _describe_masks(masks, has_no_box[rows])
        return _Results(columns, masks if has_masks else None)

    def _decode_segmentation(self, record: coco_records.BoxResult, row: int) -> Segmentation:
        try:
            value = decode_json(bytes(record.segmentation), Segmentation | None, "")
        except InputError as error:
            raise self._create_error("segmentation", row, str(error)) from None
        if value is None:
            message = "needs the key `bbox` or `segmentation`"
            raise InputError(self.files.location, f"[{row}]", message)
        return cast(Segmentation, value)

    def _find_images(self, ids: AnyArray) -> IntArray:
        known_ids = self.reader.image_ids
        indices = known_ids.find_indices(ids) if known_ids else map_ids(ids, self._index_stems())
        for row in np.flatnonzero(indices == UNKNOWN_ID)[:1].tolist():
            hint = known_ids.describe_type_mismatch(ids[row]) if known_ids else ""
            message = f"the ground truth has no image {format_id(ids[row])}{hint}"
            raise self._create_error("image_id", row, message)
        return indices

    def _index_stems(self) -> dict[Any, int]:
        """Map image ids to sample indices. An id is a stem, or its unambiguous integer value."""
        index_by_id: dict[Any, int] = dict.fromkeys(self.reader.excluded_stems, EXCLUDED_IMAGE)
        index_by_id |= self.reader.sample_index_by_stem
        for stem, index in list(index_by_id.items()):
            if (digits := stem.replace("_", "")).isdecimal():
                index_by_id[int(digits)] = UNKNOWN_ID if int(digits) in index_by_id else index
        return index_by_id

    def _find_classes(self, ids: AnyArray) -> tuple[IntArray, list[Any]]:
        """Return each result's class index, and the ids that have one."""
        reader = self.reader
        first_id = 0 if self.options.pred_class_ids else self.files.first_class_id
        if reader.class_ids and first_id is None:
            return reader.class_ids.find_indices(ids), reader.class_ids.ids
        names = self.files.class_names or reader.class_names
        if first_id is None:
            count = len(names) if names else reader.annotations.class_indices.max(initial=0) + 1
            # Only the id 0 proves that ids are 0-based, and only the id `count` that they are not.
            candidates = [start for start, id_ in enumerate((0, count)) if (ids == id_).any()]
            if len(ids) and len(candidates) != 1:
                message = "may be 0-based or 1-based; set `first_class_id` in the method's entry"
                raise InputError(self.files.location, "category_id", message)
            first_id = max(candidates, default=0)
        if names:
            index_by_id = dict(enumerate(self.find_class_indices(names), first_id))
        else:
            valid_ids = (v for v in set(ids.tolist()) if isinstance(v, int) and v >= first_id)
            index_by_id = {id_: id_ - first_id for id_ in valid_ids}
        known_ids = [id_ for id_, index in index_by_id.items() if index != NO_CLASS]
        return map_ids(ids, index_by_id), known_ids

    def _create_error(self, key: str, row: int, message: str) -> InputError:
        return InputError(self.files.location, f"[{row}].{key}", message)


def _parse_length(value: object) -> float:
    return float(value) if isinstance(value, (int, float)) and 0 < value < 1e18 else np.nan


def _check_annotation_ids(records: Sequence[coco_records.Annotation]) -> list[str]:
    """Return notices for ids that do not affect our scores, but break those of pycocotools."""
    ids = [record.id for record in records if type(record.id) in (int, str)]
    unique_ids, problems = set(ids), []
    if 0 in unique_ids:
        problems.append("an annotation has the id 0")
    if duplicate_count := len(ids) - len(unique_ids):
        problems.append(f"{format_count(duplicate_count, 'annotation')} with a duplicate id")
    effect = "that does not affect these scores, but pycocotools would give wrong ones"
    return [f"{problem}; {effect}" for problem in problems]


def _submit_chunks(
    content: Content, has_masks: bool, executor: Executor
) -> ChunkedList[_Results | None]:
    """Start to decode results that all have a box or, if ``has_masks``, a compressed RLE."""
    return ChunkedList(content, _decode_mask_chunk if has_masks else _decode_box_chunk, executor)


def _decode_box_chunk(chunk: bytes) -> _Results:
    return _Results(_extract_columns(_BOX_DECODER.decode(chunk)))


def _extract_columns(records: Sequence[Any]) -> Columns:
    """Literal attribute access is faster than the generic ``json_columns.read_columns``."""
    return {
        "image_id": convert_ids([record.image_id for record in records]),
        "category_id": convert_ids([record.category_id for record in records]),
        "bbox": pack_floats([*record.bbox for record in records]).reshape(-1, 4),
        "score": pack_floats([record.score for record in records]),
    }


def _decode_mask_chunk(chunk: bytes) -> _Results | None:
    """Validate the masks, and keep only their strings. Return None if any is invalid."""
    records = msgspec.json.decode(chunk, type=list[coco_records.CompressedMaskResult])
    strings = [record.segmentation.counts for record in records]
    try:
        sizes = coco_records.stack_rows([record.segmentation.size for record in records], 2)
        masks = Masks.from_rle(strings, sizes)
    except OverflowError, RleError:
        return None
    columns = _extract_columns(records)
    columns |= _describe_masks(masks, np.isnan(columns["bbox"][:, 0]))
    return _Results(columns, PackedMasks.from_strings(strings, masks))


def _describe_masks(masks: Masks, is_selected: BoolArray) -> Columns:
    if not is_selected.any():
        return {"mask_box": np.zeros((0, 4)), "mask_area": np.zeros(0)}
    masks = masks if is_selected.all() else masks.take(is_selected)
    return {"mask_box": compute_tight_boxes(masks), "mask_area": masks.areas}
