"""Boxes and masks as arrays, for ``Evaluator("detection")``."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from ....utils.array_types import AnyArray, FloatArray
from ....utils.config import ConfigEntry
from ....utils.datasets import DatasetInfo, RequiredInputs
from ....utils.errors import format_truncated_list
from ....utils.interfaces import ArrayReader, SampleArrays
from ....utils.validation import check_binary, check_finite, check_shape
from ...core.boxes import BoxFormat, convert_box_format
from ...core.ragged import compute_offsets
from .. import structures
from ..metrics.criteria import Criterion
from ..metrics.kitti_rules import TypeColumn
from ..structures import NO_CLASS, Annotations, Detections, GroundTruth, Prediction
from . import options as format_options
from .options import ArrayOptions, BoxesOptions, InterchangeableOptions, KittiOptions
lazy from ...core.masks import Masks
lazy from ...parsers.coco_masks import compute_tight_boxes

_GT, _PRED = "truth", "prediction"
_TUPLE_KEYS = frozendict({_GT: ("labels", "boxes"), _PRED: ("labels", "scores", "boxes")})


class _SampleFields:
    """A sample's ground truth or prediction, given as a mapping or as ``DetectionEval``'s tuple."""

    def __init__(self, role: str, fields: Any) -> None:
        keys = _TUPLE_KEYS[role]
        if isinstance(fields, tuple | list) and len(fields) == len(keys):
            fields = dict(zip(keys, fields, strict=True))
        if not isinstance(fields, Mapping):
            raise ValueError(f"{role} must be a dict of {', '.join(keys)}, or such a tuple")
        self.role, self._fields = role, fields
        self.labels = labels = np.array(self["labels"]).ravel()
        if labels.dtype != np.int64:
            self.labels = structures.concatenate_labels([labels] if labels.size else [])

    def __contains__(self, key: str) -> bool:
        return self._fields.get(key) is not None

    def __getitem__(self, key: str) -> Any:
        if key not in self:
            raise ValueError(f"{self.role} needs the key {key!r}")
        return self._fields[key]

    def convert_numbers(
        self, key: str, width: int | str | None = None, default: float | None = None
    ) -> FloatArray:
        """Copy a finite number, or a row of ``width`` numbers, per label. A string is any width."""
        row_count, name = len(self.labels), f"{self.role}[{key!r}]"
        if default is not None and key not in self:
            return np.full(row_count, default, float)
        values = np.asarray(self[key]).astype(float)
        shape = (row_count,) if width is None else (row_count, width)
        if not (row_count or values.size):
            return values.reshape([0 if isinstance(length, str) else length for length in shape])
        values = values.ravel() if width is None else np.atleast_2d(values)
        check_shape(values, name, shape)
        check_finite(values, name)
        return values

    def encode_masks(self) -> SampleArrays:
        """Convert the masks to runs, which need far less memory than pixels."""
        pixels, name = np.asarray(self["masks"]), f"{self.role}['masks']"
        pixels = pixels[:, 0] if pixels.ndim == 4 and pixels.shape[1] == 1 else pixels
        if len(self.labels) or pixels.size:
            check_shape(pixels, name, (len(self.labels), "height", "width"), allow_empty=False)
        if pixels.dtype.kind == "f":
            check_binary(pixels, name)
        masks = Masks.from_pixels(list(pixels))
        return {"runs": masks.runs, "run_counts": masks.run_counts, "sizes": masks.sizes}


class DetectionArrayReader(ArrayReader[GroundTruth, Prediction]):
    max_batch_samples = 1000

    def __init__(self, config: ConfigEntry, required_inputs: RequiredInputs) -> None:
        config = config.with_defaults({"format": "coco", "path": ""})
        self._format = config.fields["format"]
        if self._format not in format_options.ARRAY_OPTION_TYPES:
            message = "has no array form; use the format coco, with boxes in pixels"
            raise config.create_error(message, "format")
        options_type = format_options.ARRAY_OPTION_TYPES[self._format]
        # The options of kitti and boxes already define some of these keys.
        keys_by_format = {"boxes": (), "kitti": ("box_format",)}
        array_keys = keys_by_format.get(self._format, ArrayOptions.__struct_fields__)
        array_config = config.without_keys(config.fields.keys() - array_keys)
        array_options = array_config.parse_options(ArrayOptions)
        self._options = options = config.without_keys(array_keys).parse_options(options_type)
        self._box_format: BoxFormat = getattr(options, "box_format", array_options.box_format)
        self._criterion = Criterion(getattr(options, "criterion", "iou"))
        self._has_masks = getattr(options, "iou_type", "") == "segm"
        classes = array_options.classes or {}
        name_by_label = classes if isinstance(classes, dict) else dict(enumerate(classes))
        names = list(name_by_label.values())
        format_options.check_unique_classes(config, names)
        self._index_by_label = {str(label): index for index, label in enumerate(name_by_label)}
        self._index_by_text = self._index_by_label | {name: i for i, name in enumerate(names)}
        self._class_names = options.classes if isinstance(options, KittiOptions) else names or None
        self.dataset = DatasetInfo(
            classes=structures.build_classes(self._class_names),
            options=options.to_recorded_options(),
            has_image_samples=True,
        )

    def convert_sample(self, prediction: Any, ground_truth: Any) -> SampleArrays:
        gt = self._convert_fields(_SampleFields(_GT, ground_truth))
        pred = self._convert_fields(_SampleFields(_PRED, prediction))
        if len(gt["class_indices"]) and len(pred["class_indices"]):
            if self._has_masks and (gt["sizes"][0] != pred["sizes"][0]).any():
                raise ValueError(
                    f"prediction['masks'] has height and width {pred['sizes'][0].tolist()} and "
                    f"truth['masks'] has {gt['sizes'][0].tolist()}; expected the same"
                )
            if not self._has_masks and gt["boxes"].shape[1] != pred["boxes"].shape[1]:
                raise ValueError(
                    f"prediction['boxes'] has shape {pred['boxes'].shape} and truth['boxes'] has "
                    f"shape {gt['boxes'].shape}; expected the same column count"
                )
            if gt["class_indices"].dtype.kind != pred["class_indices"].dtype.kind:
                raise ValueError("the labels of truth and prediction mix names and numbers")
        roles = (_GT, gt), (_PRED, pred)
        return {f"{role}.{key}": array for role, arrays in roles for key, array in arrays.items()}

    def build_inputs(self, samples: Sequence[SampleArrays]) -> tuple[GroundTruth, Prediction]:
        gt, pred = (self._concatenate_samples(role, samples) for role in (_GT, _PRED))
        annotations: Annotations
        if isinstance(options := self._options, KittiOptions):
            annotations = _pop_types(gt).build_annotations(options.classes, **gt)
            prediction = Prediction(_pop_types(pred).build_detections(options.classes, **pred))
        else:
            annotations, prediction = Annotations(**gt), Prediction(Detections(**pred))
        if self._index_by_label:
            annotations = annotations.take_rows(annotations.class_indices != NO_CLASS)
            prediction = prediction.drop_unknown_classes()
        sample_indices = np.arange(len(samples))
        ground_truth = GroundTruth(annotations, sample_indices, self._class_names, options.rules)
        return ground_truth, prediction

    def _convert_fields(self, fields: _SampleFields) -> SampleArrays:
        is_gt = fields.role == _GT
        arrays = {"class_indices": self._convert_labels(fields.labels, fields.role)}
        arrays |= (
            fields.encode_masks() if self._has_masks else {"boxes": self._convert_boxes(fields)}
        )
        if not is_gt:
            arrays["confidences"] = fields.convert_numbers("scores")
        if self._format == "kitti":
            arrays["cuboids"] = fields.convert_numbers("cuboids", width=7)
            for key in ("alphas", "truncations", "occlusions") if is_gt else ("alphas",):
                arrays[key] = fields.convert_numbers(key)
        elif is_gt:
            ignore_key = self._options.rules.ignore_key
            arrays["is_ignored"] = fields.convert_numbers(ignore_key, default=0) != 0
        # An area of NaN is replaced with that of the box or mask.
        if is_gt and self._format == "coco":
            arrays["areas"] = fields.convert_numbers("area", default=np.nan)
        elif self._has_masks and "boxes" in fields:
            boxes = convert_box_format(self._convert_boxes(fields), self._box_format, "xywh")
            arrays["areas"] = boxes[:, 2] * boxes[:, 3]
        elif self._has_masks:
            arrays["areas"] = np.full(len(fields.labels), np.nan)
        return arrays

    def _convert_labels(self, labels: AnyArray, role: str) -> AnyArray:
        options, is_text = self._options, labels.dtype.kind == "U"
        if isinstance(options, KittiOptions) and len(labels) and not is_text:
            raise ValueError(f"{role}['labels'] must be KITTI's types, such as 'Car'")
        if isinstance(options, BoxesOptions):
            labels, thresholds = labels.astype(str), options.thresholds
            if isinstance(thresholds, dict) and (missing := {*labels.tolist()} - thresholds.keys()):
                raise ValueError(f"thresholds lacks the label {min(missing)!r}")
        if not (self._index_by_label and isinstance(options, InterchangeableOptions)):
            return labels
        index_by_text = self._index_by_text if is_text else self._index_by_label
        indices = [index_by_text.get(str(label), NO_CLASS) for label in labels.tolist()]
        # VOC scores only the listed classes of any ground truth.
        is_voc, ignores_unknown = self._format == "voc", options.unknown_classes == "ignore"
        if NO_CLASS in indices and not (is_voc if role == _GT else ignores_unknown):
            label = labels[indices.index(NO_CLASS)].item()
            names = format_truncated_list(self._class_names or [], 10)
            raise ValueError(f"the {role} label {label!r} is not among the classes ({names})")
        return np.array(indices, np.intp)

    def _convert_boxes(self, fields: _SampleFields) -> FloatArray:
        boxes = fields.convert_numbers("boxes", "column_count" if self._format == "boxes" else 4)
        if len(boxes) and (message := self._criterion.describe_column_error(boxes.shape[1])):
            raise ValueError(message)
        has_corners = fields.role == _GT and self._box_format == "xyxy" and boxes.shape[1] == 4
        if has_corners and (boxes[:, 2:] < boxes[:, :2]).any():
            raise ValueError("truth['boxes'] has x2 < x1 or y2 < y1; for sizes, set box_format")
        return boxes

    def _concatenate_samples(self, role: str, samples: Sequence[SampleArrays]) -> dict[str, Any]:
        row_counts = [len(sample[f"{role}.class_indices"]) for sample in samples]
        # Empty samples are skipped, since their label dtype and box width are arbitrary.
        nonempty = list(compress(samples, row_counts)) or samples[:1]
        columns: dict[str, Any] = {
            key.partition(".")[2]: np.concatenate([sample[key] for sample in nonempty])
            for key in nonempty[0]
            if key.startswith(role)
        }
        columns["sample_indices"] = np.repeat(np.arange(len(samples)), row_counts)
        if self._has_masks:
            runs, run_counts, sizes = map(columns.pop, ("runs", "run_counts", "sizes"))
            masks = columns["masks"] = Masks(runs, compute_offsets(run_counts), sizes)
            columns["boxes"], default_areas = compute_tight_boxes(masks), masks.areas.astype(float)
        elif columns["boxes"].shape[1] == 4:
            rules_format = self._options.rules.box_format
            target_format = "xyxy" if rules_format == "pixels" else rules_format
            boxes = convert_box_format(columns["boxes"], self._box_format, target_format)
            columns["boxes"], default_areas = boxes, boxes[:, 2] * boxes[:, 3]
        if "areas" in columns:
            columns["areas"] = np.where(np.isnan(columns["areas"]), default_areas, columns["areas"])
        return columns


def _pop_types(columns: dict[str, Any]) -> TypeColumn:
    names, indices = np.unique(columns.pop("class_indices"), return_inverse=True)
    return TypeColumn(names.tolist(), indices)
