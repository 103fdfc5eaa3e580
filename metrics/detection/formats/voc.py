"""PASCAL VOC: an XML file per image, and a text file of results per class."""

import math
from copy import replace
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
lazy from concurrent.futures import Executor

import numpy as np

from ....utils.array_types import IntArray
from ....utils.datasets import MissingPolicy, Sample
from ....utils.errors import InputError, format_truncated_list
from ....utils.io.files import InputFile
from ....utils.io.table_reader import ColumnSchema, TableSchema, read_table
from ..structures import NO_CLASS, Annotations, DetectionFiles, Detections, Prediction
from .base import EXCLUDED_IMAGE, DetectionReader, ResultParser, parse_float_or_nan
from .directories import ImageRows, find_class_by_stem, list_files_by_stem, list_samples
from .options import VocOptions, check_min_overlap_keys, check_unique_classes

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_RESULT_SCHEMA = TableSchema(
    [ColumnSchema("image", "category"), ColumnSchema("score"), *map(ColumnSchema, _CORNERS)]
)
_BOOLEANS = frozendict({"": False, "0": False, "1": True, "false": False, "true": True})
_UNKNOWN_IMAGE = -1


class _Object(NamedTuple):
    class_name: str
    is_difficult: bool
    corners: list[float]


class VocReader(DetectionReader[VocOptions]):
    available_inputs = frozenset({"geometry", "difficult flags"})
    default_metrics = ("voc",)
    options_type = VocOptions
    result_formats = ("voc", "coco", "yolo")

    def read_annotations(self, path: Path) -> tuple[list[Sample], Annotations]:
        config, options = self.config, self.options
        check_unique_classes(config, options.classes or ())
        files = list_files_by_stem(path, ".xml")
        samples, self.excluded_stems = list_samples(config, path, files)
        sizes, objects_by_image = zip(*(_read_xml(s.files[0]) for s in samples), strict=True)
        objects = [*image_objects for image_objects in objects_by_image]
        gt_names = sorted({item.class_name for item in objects})
        self.class_names, self.image_sizes = options.classes or gt_names, np.array(sizes)
        check_min_overlap_keys(config, [*self.class_names, *gt_names])
        index_by_name = self.class_index_by_name
        if unlisted_names := [name for name in gt_names if name not in index_by_name]:
            names = format_truncated_list(unlisted_names)
            self.notices = [f"the objects of {names} are outside `classes`, and not scored"]
        class_indices = [index_by_name.get(item.class_name, NO_CLASS) for item in objects]
        annotations = Annotations(
            sample_indices=np.repeat(np.arange(len(samples)), list(map(len, objects_by_image))),
            class_indices=np.array(class_indices, np.intp),
            boxes=np.array([item.corners for item in objects]).reshape(-1, 4),
            is_ignored=np.array([item.is_difficult for item in objects], bool),
        )
        return samples, annotations.take_rows(annotations.class_indices != NO_CLASS)


class VocResultParser(ResultParser[ImageRows]):
    def find_files(self, path: Path, missing: MissingPolicy) -> DetectionFiles:
        reader, class_names = self.reader, self.reader.class_names
        if reader.image_sizes is None or class_names is None:
            message = "has pixels and class names, so the dataset needs `image_size` and `classes`"
            raise InputError(path, "", message)
        files = list_files_by_stem(path, ".txt")
        class_indices = [find_class_by_stem(stem, reader.class_index_by_name) for stem in files]
        file_by_class: dict[int, InputFile] = {}
        for index, file in zip(class_indices, files.values(), strict=True):
            if index != NO_CLASS and file_by_class.setdefault(index, file) is not file:
                duplicate = f"the class {class_names[index]!r}: {file_by_class[index]}"
                raise InputError(file, "", f"is a second file for {duplicate}")
        if missing == "skip" and not file_by_class:
            message = "contains no results for any class, so nothing is left to score"
            raise InputError(path, "", message)
        missing_classes = tuple(i for i in range(len(class_names)) if i not in file_by_class)
        return replace(
            self.files,
            sample_files=[tuple(files.values())] * len(reader.dataset.samples),
            missing_names=[f"{class_names[index]}.txt" for index in missing_classes],
            skipped_classes=missing_classes if missing == "skip" else (),
            file_class_indices=tuple(class_indices),
            class_coverage=(len(file_by_class), len(class_names)) if class_names else None,
        )

    def decode_files(self, sample_indices: IntArray, executor: Executor) -> ImageRows:
        table = read_table(self.files.sample_files[0], _RESULT_SCHEMA)
        stems, stem_indices = table.categories["image"], table["image"]
        index_by_stem = dict.fromkeys(self.reader.excluded_stems, EXCLUDED_IMAGE)
        index_by_stem |= self.reader.sample_index_by_stem
        indices = np.array([index_by_stem.get(stem, _UNKNOWN_IMAGE) for stem in stems], np.intp)
        table.raise_for_invalid_rows(
            indices[stem_indices] == _UNKNOWN_IMAGE,
            lambda row: f"the ground truth has no image {stems[stem_indices[row]]!r}",
        )
        return table, indices[stem_indices]

    def build_prediction(self, decoded: ImageRows) -> Prediction:
        table, sample_indices = decoded
        corners = table.stack_columns(*_CORNERS)
        if self.options.pred_normalized:
            boxes = self.options.convert_boxes(corners, "xyxy", "xywh")
            boxes = self.scale_to_pixels(boxes, sample_indices, table.create_error)
            boxes = self.convert_to_gt_format(boxes, "xywh")
        else:
            boxes = self.options.convert_boxes(corners, "xyxy", "xyxy")
            boxes = self.convert_to_gt_format(boxes, "pixels")
        class_indices = np.array(self.files.file_class_indices, np.intp)[table.file_indices]
        line_numbers = table.line_numbers
        detections = Detections(sample_indices, class_indices, boxes, table["score"], line_numbers)

        def create_error(row: int, message: str) -> InputError:
            stem = Path(table.sources[table.file_indices[row]].path).stem
            return table.create_error(row, f"the class in the file name {stem!r} {message}")

        return self.filter_detections(detections, create_error)


def _read_xml(file: InputFile) -> tuple[list[float], list[_Object]]:
    """Return the image's width and height, or NaN, and its objects."""
    content = file.read()
    if b"<!ENTITY" in content.replace(b"\0", b""):  # Entity expansion can exhaust the memory.
        raise InputError(file, "", "declares XML entities, which are not allowed in label files")
    try:
        root = ElementTree.fromstring(content if content.strip() else b"<annotation/>")
    except (ElementTree.ParseError, LookupError, ValueError) as error:  # Or an unknown encoding.
        raise InputError(file, "", f"not valid XML: {error}") from None
    elements = root.findall("object")
    if not elements and root.find(".//{*}bndbox") is not None:
        message = "has boxes, but no <object> without a namespace directly under its root"
        raise InputError(file, "", message)
    if not elements and root.tag != "annotation":
        raise InputError(file, "", f"is not a VOC label file: its root is <{root.tag:.60}>")
    size = root.find("size")
    texts = [None if size is None else size.findtext(tag) for tag in ("width", "height")]
    objects = [_parse_object(item, file, f"object {n}") for n, item in enumerate(elements, 1)]
    return list(map(parse_float_or_nan, texts)), objects


def _parse_object(element: ElementTree.Element, file: InputFile, location: str) -> _Object:
    name, box = element.findtext("name", "").strip(), element.find("bndbox")
    if not name or box is None:
        raise InputError(file, location, f"needs a <{'bndbox' if name else 'name'}>")
    difficult = element.findtext("difficult", "").strip()
    if difficult.lower() not in _BOOLEANS:
        raise InputError(file, location, f"<difficult> is {difficult!r:.40}, expected 0 or 1")
    texts = [box.findtext(tag) for tag in _CORNERS]
    corners = list(map(parse_float_or_nan, texts))
    for tag, text, corner in zip(_CORNERS, texts, corners, strict=True):
        if not math.isfinite(corner):
            actual = "missing" if text is None else f"{text!r:.40}"
            raise InputError(file, location, f"<{tag}> is {actual}, expected a finite number")
    return _Object(name, _BOOLEANS[difficult.lower()], corners)
