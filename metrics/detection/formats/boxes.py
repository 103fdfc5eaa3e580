"""Boxes of any dimension in one JSON or CSV file, scored by the rules of ``DetectionEval``."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple, cast
lazy from concurrent.futures import Executor

import numpy as np
from msgspec import Raw, Struct

from ....utils.array_types import AnyArray, FloatArray, IntArray
from ....utils.datasets import Sample
from ....utils.errors import InputError, format_count
from ....utils.io.files import InputFile
from ....utils.io.json_columns import Identifier, convert_ids
from ....utils.io.json_reader import decode_json
from ..diagnostics import PredictionOptions
from ..metrics.criteria import Criterion
from ..structures import Annotations, Detections, Prediction
from .base import DetectionReader, ResultParser, parse_float_or_nan
from .options import BoxesOptions

_RIGHT_EDGE_NAMES = frozenset({"x2", "xmax", "x_max", "right"})
_RESERVED_COLUMNS = ("sample", "label", "score", "ignore")


class _BoxFile(NamedTuple):
    source: InputFile
    location_by_sample: dict[str, str]  # Each sample's first location, in file order.
    sample_indices: IntArray  # Into ``location_by_sample``.
    labels: AnyArray  # As strings.
    boxes: FloatArray
    values: FloatArray  # Each detection's confidence, or each annotation's ``ignore`` flag.
    locate_row: Callable[[int], str]
    box_column_names: tuple[str, ...] = ()  # Only in CSV.

    def create_error(self, row: int, message: str) -> InputError:
        return InputError(self.source, self.locate_row(row), message)


class _JsonSample(Struct, gc=False):
    labels: list[Identifier]
    boxes: list[list[float]]


class _JsonGroundTruth(_JsonSample, gc=False):
    ignore: list[bool | float] | None = None


class _JsonPrediction(_JsonSample, gc=False):
    scores: list[float]


class BoxesReader(DetectionReader[BoxesOptions]):
    available_inputs = frozenset({"center-based boxes"})
    default_metrics = ("ap",)
    options_type = BoxesOptions
    result_formats = ("boxes",)

    def read_annotations(self, path: Path) -> tuple[list[Sample], Annotations]:
        try:
            Criterion(self.options.criterion)
        except ValueError as error:
            raise self.config.create_error(str(error), "criterion") from None
        file = InputFile(path)
        content = _read_box_file(file, has_scores=False)
        for row in np.flatnonzero((content.values != 0) & (content.values != 1))[:1].tolist():
            raise content.create_error(row, f"ignore is {content.values[row]:g}, expected 0 or 1")
        if not content.location_by_sample:
            raise InputError(file, "", "the ground truth has no samples")
        names = self.box_column_names = content.box_column_names
        has_corner_names = len(names) == 4 and names[2] in _RIGHT_EDGE_NAMES
        if has_corner_names and "box_format" not in self.config.fields:
            message = "names corners, but the default box format is cxcywh; add `box_format: xyxy`"
            raise InputError(file, "the header", message)
        boxes = _convert_boxes(content, self.options, PredictionOptions())
        is_ignored = content.values == 1
        annotations = Annotations(content.sample_indices, content.labels, boxes, is_ignored)
        return [Sample(name, (file,)) for name in content.location_by_sample], annotations


class BoxesResultParser(ResultParser[_BoxFile]):
    def decode_files(self, sample_indices: IntArray, executor: Executor) -> _BoxFile:
        reader = cast(BoxesReader, self.reader)
        content = _read_box_file(self.files.sample_files[0][0], has_scores=True)
        actual, expected = content.box_column_names, reader.box_column_names
        if actual != expected and sorted(actual) == sorted(expected):
            message = f"has {', '.join(actual)}, but the ground truth's has {', '.join(expected)}"
            raise InputError(content.source, "the header", f"{message}; the order must be equal")
        for name, location in content.location_by_sample.items():
            if name not in reader.sample_index_by_name:
                message = f"the ground truth has no sample {name!r}"
                raise InputError(content.source, location, message)
        indices = [reader.sample_index_by_name[name] for name in content.location_by_sample]
        return content._replace(sample_indices=np.array(indices, np.intp)[content.sample_indices])

    def build_prediction(self, decoded: _BoxFile) -> Prediction:
        if self.options.pred_class_offset:
            decoded = _shift_labels(decoded, self.options.pred_class_offset)
        boxes = _convert_boxes(decoded, self.reader.options, self.options)
        gt_boxes = self.reader.annotations.boxes
        if len(boxes) and len(gt_boxes) and boxes.shape[1] != gt_boxes.shape[1]:
            message = f"a box has {boxes.shape[1]} numbers, expected {gt_boxes.shape[1]}"
            raise decoded.create_error(0, f"{message} as in the ground truth")
        return Prediction(Detections(decoded.sample_indices, decoded.labels, boxes, decoded.values))


def _shift_labels(content: _BoxFile, offset: int) -> _BoxFile:
    labels, first_rows, indices = np.unique(content.labels, return_index=True, return_inverse=True)
    for label, row in zip(labels.tolist(), first_rows.tolist(), strict=True):
        if not re.fullmatch(r"-?[0-9]{1,40}", label):
            message = f"pred_class_offset requires an integer, but the label is {label!r}"
            raise content.create_error(row, message)
    shifted_labels = np.array([str(int(label) + offset) for label in labels.tolist()], str)
    return content._replace(labels=shifted_labels[indices])


def _convert_boxes(
    content: _BoxFile, dataset_options: BoxesOptions, options: PredictionOptions
) -> FloatArray:
    """Check that the options apply to the file, and return center-based boxes."""
    boxes, width = content.boxes, content.boxes.shape[1]
    criterion, thresholds = Criterion(dataset_options.criterion), dataset_options.thresholds
    if len(boxes) and (message := criterion.describe_column_error(width)):
        raise content.create_error(0, message)
    if isinstance(thresholds, dict):
        for row in np.flatnonzero(~np.isin(content.labels, list(thresholds)))[:1].tolist():
            label = str(content.labels[row])
            raise content.create_error(row, f"the dataset's `thresholds` lacks the label {label!r}")
    for name in options.list_overridden_names() if len(boxes) else ():
        expected_width = 7 if name == "pred_centered" else 4
        if name != "pred_class_offset" and width != expected_width:
            message = f"a box has {width} numbers, but {name} requires {expected_width}"
            raise content.create_error(0, message)
    if width == 7 and options.pred_centered:
        boxes = boxes.copy()
        boxes[:, 2] -= boxes[:, 5] / 2
    if width != 4:
        return boxes
    return options.convert_boxes(boxes, dataset_options.box_format, "cxcywh")


def _read_box_file(file: InputFile, has_scores: bool) -> _BoxFile:
    suffix = file.path.lower().rpartition(".")[2]
    if suffix not in ("json", "csv"):
        raise InputError(file, "", "the format boxes requires a .json or a .csv file")
    return _read_json(file, has_scores) if suffix == "json" else _read_csv(file, has_scores)


def _read_json(file: InputFile, has_scores: bool) -> _BoxFile:
    raw_samples: dict[str, Raw] = decode_json(file.read(), dict[str, Raw], file)
    names = list(raw_samples)
    samples = [_decode_sample(raw_samples[name], name, file, has_scores) for name in names]
    labels, boxes, values = ([*sample[index] for sample in samples] for index in range(3))
    sample_indices = np.repeat(np.arange(len(names)), [len(sample[0]) for sample in samples])

    def locate_row(row: int) -> str:
        first_row = sample_indices.searchsorted(sample_indices[row])
        return f"sample {names[sample_indices[row]]!r}, box [{row - first_row}]"

    width = len(boxes[0]) if boxes else 0
    for row, box in enumerate(boxes):
        if len(box) != width:
            message = f"has {format_count(len(box), 'number')}, but the first box has {width}"
            raise InputError(file, locate_row(row), message)
    label_array = np.array(list(map(str, convert_ids(labels).tolist())), str)
    box_array = np.array(boxes, float).reshape(len(boxes), width)
    columns = sample_indices, label_array, box_array, np.array(values, float)
    return _BoxFile(file, dict.fromkeys(names, ""), *columns, locate_row)


def _decode_sample(raw: Raw, name: str, file: InputFile, has_scores: bool) -> tuple[list[Any], ...]:
    schema, key = (_JsonPrediction, "scores") if has_scores else (_JsonGroundTruth, "ignore")
    try:
        sample = decode_json(bytes(raw), schema, "")
    except InputError as error:
        raise InputError(file, f"sample {name!r}", str(error)) from None
    row_count, values = len(sample.labels), getattr(sample, key)
    values = [0] * row_count if values is None else values
    for column_name, column in (("boxes", sample.boxes), (key, values)):
        if len(column) != row_count:
            message = f"`{column_name}` has length {len(column)}, but `labels` has {row_count}"
            raise InputError(file, f"sample {name!r}", message)
    return sample.labels, sample.boxes, values


def _read_csv(file: InputFile, has_scores: bool) -> _BoxFile:
    line_numbers, rows = _split_csv_rows(file)
    if not rows:
        no_rows = np.zeros(0, np.intp)
        return _BoxFile(file, {}, no_rows, no_rows.astype(str), np.zeros((0, 0)), np.zeros(0), str)
    value_column = "score" if has_scores else "ignore"
    header = _parse_header(rows.pop(0), value_column, file, line_numbers.pop(0))
    name_index, label_index, width = header.index("sample"), header.index("label"), len(header)
    names = [row[name_index].strip() if name_index < len(row) else "" for row in rows]
    labels = [row[label_index].strip() if len(row) == width else "" for row in rows]
    is_box = [True] * len(rows)
    for index in [i for i, cells in enumerate(zip(names, labels, strict=True)) if "" in cells]:
        row, location = rows[index], f"line {line_numbers[index]}"
        # A row with only a name declares a sample without boxes.
        is_box[index] = "".join(row).strip() != names[index]
        if not is_box[index]:
            continue
        if len(row) < width or "".join(row[width:]).strip():
            message = f"has {format_count(len(row), 'field')}, expected {width}"
            raise InputError(file, location, message)
        labels[index] = row[label_index].strip()
        if not (names[index] and labels[index]):
            raise InputError(file, location, f"{'label' if names[index] else 'sample'} is empty")
    first_lines = dict(zip(reversed(names), reversed(line_numbers), strict=True))
    index_by_name = {name: index for index, name in enumerate(dict.fromkeys(names))}
    line_numbers, rows = list(compress(line_numbers, is_box)), list(compress(rows, is_box))

    def parse_column(index: int, default: str = "") -> FloatArray:
        cells = [row[index] or default for row in rows]
        return _parse_numbers(cells, header[index], line_numbers, file)

    box_indices = [index for index, name in enumerate(header) if name not in _RESERVED_COLUMNS]
    boxes = np.array(list(map(parse_column, box_indices))).reshape(len(box_indices), len(rows)).T
    values = np.zeros(len(rows))
    if value_column in header:
        values = parse_column(header.index(value_column), "" if has_scores else "0")
    return _BoxFile(
        file,
        {name: f"line {first_lines[name]}" for name in index_by_name},
        np.array([index_by_name[name] for name in compress(names, is_box)], np.intp),
        np.array(list(compress(labels, is_box)), str),
        boxes,
        values,
        lambda row: f"line {line_numbers[row]}",
        tuple(header[index] for index in box_indices),
    )


def _parse_header(cells: Sequence[str], value_column: str, file: InputFile, line: int) -> list[str]:
    header = [name.strip().lower() for name in cells]
    while not header[-1]:
        header.pop()
    for name in ("sample", "label", value_column):
        if header.count(name) != 1 and (name != "ignore" or name in header):
            message = f"the header needs one column `{name}`; it has {', '.join(header):.200}"
            raise InputError(file, f"line {line}", message)
    if "" in header:
        message = f"column {header.index('') + 1} has no name; save the table without its index"
        raise InputError(file, f"line {line}", message)
    return header


def _split_csv_rows(file: InputFile) -> tuple[list[int], list[tuple[str, ...]]]:
    """Return the line numbers and cells of the non-blank rows. ``read_table`` does not apply,
    since names may contain spaces and quoted delimiters."""
    text = file.read_text()
    delimiter = max(",;\t", key=text.lstrip().partition("\n")[0].count)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    line_numbers, rows = [], []
    try:
        for row in reader:
            if row and (row[0].strip() or "".join(row).strip()):
                line_numbers.append(reader.line_num)
                rows.append(tuple(row))  # The garbage collector untracks tuples of strings.
    except csv.Error as error:
        raise InputError(file, f"line {reader.line_num}", f"not valid CSV: {error}") from None
    return line_numbers, rows


def _parse_numbers(
    cells: Sequence[str], column_name: str, line_numbers: Sequence[int], file: InputFile
) -> FloatArray:
    try:
        numbers = np.fromiter(map(float, cells), float, len(cells))
    except ValueError:
        numbers = np.fromiter(map(parse_float_or_nan, cells), float, len(cells))
    for row in np.flatnonzero(~np.isfinite(numbers))[:1].tolist():
        message = f"{column_name} {cells[row]!r:.40} is not a finite number"
        if column_name not in _RESERVED_COLUMNS and np.isnan(numbers).all():
            message += f"; every column but {', '.join(_RESERVED_COLUMNS)} is part of the box"
        raise InputError(file, f"line {line_numbers[row]}", message)
    return numbers
