"""The base classes of detection readers, which read ground truth, and of result parsers."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from copy import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, cast
lazy from concurrent.futures import Executor

import numpy as np

from ....utils.array_types import FloatArray, IntArray
from ....utils.config import ConfigEntry
from ....utils.datasets import DatasetInfo, MissingPolicy, PredictionFiles, RequiredInputs, Sample
from ....utils.errors import InputError, format_truncated_list, format_unknown_name
from ....utils.interfaces import DatasetReader
from ....utils.io.files import InputFile
from ....utils.registry import Registry
from .. import structures
from ..diagnostics import MASK_OPTION_NAMES, PREDICTION_OPTION_NAMES, PredictionOptions
from ..metrics import METRICS
from ..structures import NO_CLASS, Annotations, DetectionFiles, Detections, GroundTruth, Prediction
from .options import DatasetOptions, MethodOptions, VocOptions
lazy from ...parsers.coco_records import IdIndex
lazy from ...parsers.rle_records import ErrorFactory
lazy from .directories import IMAGE_SUFFIXES, find_class_by_stem, list_files_by_stem

EXCLUDED_IMAGE = -2
"""The sample index of an image that has a label file, but is not in the image set."""

RESULT_PARSERS: Registry[type[ResultParser[Any]]] = Registry(
    "result format",
    {
        "coco": ".coco:CocoResultParser",
        "yolo": ".yolo:YoloResultParser",
        "voc": ".voc:VocResultParser",
        "kitti": ".kitti:KittiResultParser",
        "boxes": ".boxes:BoxesResultParser",
    },
    __package__,
)


class DetectionReader[Options: DatasetOptions](DatasetReader[GroundTruth, Prediction]):
    """Reads all annotations on construction, since they also define the images and classes."""

    prediction_options_type = PredictionOptions
    holds_gil = True
    result_formats: ClassVar[tuple[str, ...]]  # Keys of RESULT_PARSERS, this format's own first.

    class_names: Sequence[str] | None = None  # None for open classes.
    notices: Sequence[str] = ()
    excluded_stems: frozenset[str] = frozenset()  # With a label file, but not in the image set.
    image_sizes: FloatArray | None = None  # Width and height, or NaN. None if boxes are normalized.
    image_ids: IdIndex | None = None  # Only COCO has ids for images and classes.
    class_ids: IdIndex | None = None
    has_masks = False

    def __init__(self, config: ConfigEntry, required_inputs: RequiredInputs) -> None:
        self.config, self.options = config, cast(Options, config.parse_options(self.options_type))
        self.rules = self.options.rules
        self._needs_sanity_score = not any(map(METRICS.is_builtin, required_inputs.metric_names))
        path = config.resolve_path(self.options.path)
        with np.errstate(over="ignore", invalid="ignore"):  # An overflowing box overlaps nothing.
            samples, self.annotations = self.read_annotations(path)
        options = self.options.to_recorded_options()
        if self.class_names is not None:
            options["classes"] = list(self.class_names)
        self.dataset = DatasetInfo(
            samples=samples,
            classes=structures.build_classes(self.class_names),
            options=options,
            notices=self.notices,
            variant="segm" if self.has_masks else "",
            has_image_samples=True,
        )

    @abstractmethod
    def read_annotations(self, path: Path) -> tuple[list[Sample], Annotations]:
        """Read the entire ground truth, and set the attributes that apply to the format."""

    @cached_property
    def sample_index_by_name(self) -> dict[str, int]:
        return {sample.name: index for index, sample in enumerate(self.dataset.samples)}

    @cached_property
    def sample_index_by_stem(self) -> dict[str, int]:
        """By the name of the image's files, without their suffix."""
        return self.sample_index_by_name

    @cached_property
    def class_index_by_name(self) -> dict[str, int]:
        if self.class_names is None:
            return {str(id_): id_ for id_ in np.unique(self.annotations.class_indices).tolist()}
        return {name: index for index, name in enumerate(self.class_names)}

    def list_image_file_names(self, sample_index: int) -> list[str]:
        """Return the names that a sample's image file may have."""
        stem = self.dataset.samples[sample_index].name
        return [stem + text for suffix in IMAGE_SUFFIXES for text in (suffix, suffix.upper())]

    def get_prediction_option_names(self) -> Collection[str]:
        return dict.fromkeys([*self._get_option_names(name) for name in self.result_formats])

    def split_batches(self) -> list[range]:
        return [range(len(self.dataset.samples))]

    def find_predictions(self, method: ConfigEntry, missing: MissingPolicy) -> DetectionFiles:
        options, gt_format = method.parse_options(MethodOptions), self.result_formats[0]
        path = method.resolve_path(options.path)
        if options.format and options.format not in self.result_formats:
            kind = f"format for a {gt_format} ground truth"
            message = format_unknown_name(kind, options.format, self.result_formats)
            raise method.create_error(message, "format")
        result_format = options.format or self._detect_result_format(path, method)
        if options.classes and result_format == gt_format:
            message = "applies only to results in another format than the dataset's"
            raise method.create_error(message, "classes")
        if options.first_class_id is not None and not result_format == "coco" != gt_format:
            message = "applies only to COCO results on yolo or voc"
            raise method.create_error(message, "first_class_id")
        if self.has_masks and result_format != "coco":
            message = "contains boxes, but the dataset's iou_type segm requires masks"
            raise InputError(path, "", message)
        files = DetectionFiles(
            location=path,
            result_format=result_format,
            class_names=tuple(options.classes or ()),
            first_class_id=options.first_class_id,
        )
        return self._create_parser(files).find_files(path, missing)

    def read_ground_truth(self, samples: Sequence[Sample]) -> GroundTruth:
        annotations, sample_indices = self.annotations, np.arange(len(samples))
        if len(samples) < len(self.dataset.samples):
            sample_indices[:] = [self.sample_index_by_name[sample.name] for sample in samples]
            annotations = annotations.select_samples(sample_indices)
        return GroundTruth(
            annotations, sample_indices, self.class_names, self.rules, self._needs_sanity_score
        )

    def decode_predictions(
        self, files: PredictionFiles, ground_truth: GroundTruth, executor: Executor
    ) -> object:
        return self._create_parser(files).decode_files(ground_truth.sample_indices, executor)

    def read_prediction(
        self, files: PredictionFiles, ground_truth: GroundTruth, executor: Executor
    ) -> Prediction:
        assert isinstance(files, DetectionFiles)
        valid_names = self._get_option_names(files.result_format)
        for name in files.options.list_overridden_names():
            if name not in valid_names:
                message = f"does not apply to {files.result_format} results"
                raise InputError(files.location, name, f"{message} ({', '.join(valid_names)} do)")
        decoded = files.decoded or self.decode_predictions(files, ground_truth, executor)
        with np.errstate(over="ignore", invalid="ignore"):
            prediction = self._create_parser(files).build_prediction(decoded)
        detections, dropped = prediction.detections, prediction.dropped_sample_indices
        if len(selected := ground_truth.sample_indices) < len(self.dataset.samples):
            detections = detections.select_samples(selected)
            dropped = selected.searchsorted(dropped[np.isin(dropped, selected)])
        return Prediction(detections, dropped, files.skipped_classes)

    def _create_parser(self, files: PredictionFiles) -> ResultParser[Any]:
        assert isinstance(files, DetectionFiles)
        return RESULT_PARSERS[files.result_format](self, files)

    def _get_option_names(self, result_format: str) -> Sequence[str]:
        return MASK_OPTION_NAMES if self.has_masks else PREDICTION_OPTION_NAMES[result_format]

    def _detect_result_format(self, path: Path, method: ConfigEntry) -> str:
        """A JSON file is coco. Text files are named after images (yolo) or classes (voc)."""
        gt_format, suffix = self.result_formats[0], path.suffix.lower()
        if len(self.result_formats) == 1:
            return gt_format
        if path.is_file() and suffix != ".zip":
            return "coco" if suffix == ".json" else gt_format
        stems = list_files_by_stem(path, ".txt").keys()
        is_match = {
            "yolo": not stems.isdisjoint(self.sample_index_by_stem),
            "voc": any(find_class_by_stem(s, self.class_index_by_name) != NO_CLASS for s in stems),
        }
        if is_match.get(gt_format) or (gt_format != "coco" and not any(is_match.values())):
            return gt_format
        if is_match["yolo"] == is_match["voc"]:
            message = (
                f"cannot detect the format of {path}, whose .txt files should be named after "
                "either images (yolo) or classes (voc); set `format`, or give a COCO results file"
            )
            raise method.create_error(message, "path")
        return "yolo" if is_match["yolo"] else "voc"


class ResultParser[Decoded](ABC):
    """Reads one method's ``files`` for the dataset of ``reader``, whose format may differ."""

    def __init__(self, reader: DetectionReader[Any], files: DetectionFiles) -> None:
        self.reader, self.files = reader, files
        self.options: PredictionOptions = files.options

    def find_files(self, path: Path, missing: MissingPolicy) -> DetectionFiles:
        """Complete ``self.files``. By default, ``path`` is one file for all images."""
        sample_files = [(InputFile(path),)] * len(self.reader.dataset.samples)
        return replace(self.files, sample_files=sample_files, is_single_file=True)

    @abstractmethod
    def decode_files(self, sample_indices: IntArray, executor: Executor) -> Decoded:
        """Do the work that no ``pred_*`` option affects. A file of many images is read entirely."""

    @abstractmethod
    def build_prediction(self, decoded: Decoded) -> Prediction:
        """Apply the options without modifying ``decoded``. Sample indices are the dataset's."""

    def pair_image_files(
        self, files_by_stem: Mapping[str, InputFile], missing: MissingPolicy
    ) -> DetectionFiles:
        """Implement ``find_files`` for a format with one file per image."""
        reader, index_by_stem = self.reader, self.reader.sample_index_by_stem
        sample_files: list[tuple[InputFile, ...]] = [()] * len(reader.dataset.samples)
        for stem, file in files_by_stem.items():
            if stem in index_by_stem:
                sample_files[index_by_stem[stem]] = (file,)
            elif stem not in reader.excluded_stems:
                message = f"the ground truth has no image {stem!r}"
                if reader.result_formats[0] == "yolo":
                    message += "; list images without a label file in `image_set`"
                raise InputError(file, "", message)
        if missing == "skip" and not any(sample_files):
            message = "contains no prediction for any image, so nothing is left to score"
            raise InputError(self.files.location, "", message)
        names = [f"{stem}.txt" for stem, index in index_by_stem.items() if not sample_files[index]]
        return replace(self.files, sample_files=sample_files, missing_names=names)

    def check_class_order(self, class_names: Sequence[str]) -> None:
        options = self.reader.options
        if isinstance(options, VocOptions) and not (class_names or options.classes):
            message = "has class ids, but the ground truth has names; set `classes` in id order"
            raise InputError(self.files.location, "", message)

    def find_class_indices(self, class_names: Sequence[str]) -> list[int]:
        return [self.reader.class_index_by_name.get(name, NO_CLASS) for name in class_names]

    def get_image_sizes(self, sample_indices: IntArray, default: float) -> FloatArray:
        """Return each row's image width and height, and ``default`` for an excluded image."""
        assert self.reader.image_sizes is not None
        sizes = self.reader.image_sizes[sample_indices.clip(0)]
        return np.where(sample_indices[:, None] >= 0, sizes, default)

    def scale_to_pixels(
        self, boxes: FloatArray, sample_indices: IntArray, create_error: ErrorFactory
    ) -> FloatArray:
        sizes = self.get_image_sizes(sample_indices, 1)
        for row in np.flatnonzero(~(np.minimum(*sizes.T) > 0))[:1].tolist():
            message = "the box is normalized, but the ground truth has no size for its image"
            raise create_error(row, message)
        return boxes * np.tile(sizes, 2)

    def convert_to_gt_format(self, boxes: FloatArray, box_format: str) -> FloatArray:
        """Convert between "xywh" and VOC's "pixels", whose pixel 1 has its left edge at 0."""
        if box_format == self.reader.rules.box_format:
            return boxes
        if box_format == "pixels":
            return np.hstack([boxes[:, :2] - 1, boxes[:, 2:] - boxes[:, :2] + 1])
        return np.hstack([boxes[:, :2] + 1, boxes[:, :2] + boxes[:, 2:]])

    def filter_detections(
        self, detections: Detections, create_error: ErrorFactory, known_ids: list[Any] | None = None
    ) -> Prediction:
        """Drop the rows of excluded images, and drop or reject those with ``NO_CLASS``.

        ``create_error`` prepends the row's class to a list of ``known_ids`` or else class names.
        """
        is_included = detections.sample_indices != EXCLUDED_IMAGE
        is_unknown = is_included & (detections.class_indices == NO_CLASS)
        if is_unknown.any() and self.reader.options.unknown_classes == "error":
            known = list(self.reader.class_index_by_name if known_ids is None else known_ids)
            message = (
                f"is not among the dataset's classes ({format_truncated_list(known, 10) or 'none'})"
                "; `unknown_classes: ignore` in the dataset's entry drops such detections"
            )
            raise create_error(int(is_unknown.argmax()), message)
        if not is_included.all():
            detections = detections.take_rows(is_included)
        return Prediction(detections).drop_unknown_classes()


def parse_float_or_nan(text: str | None) -> float:
    try:
        return float(text or "nan")
    except ValueError:
        return np.nan
